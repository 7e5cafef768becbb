"""The part of a file that says how a table's columns become the model's features."""

from typing import Any

from steadfit._base.errors import InputError
from steadfit.frames.encoding import KINDS, Column, Encoding
from steadfit.storage.fields import Flag, ListOf, Record, Text, Whole

SCHEMA = Record(
    target=Text(),
    columns=ListOf(
        Record(
            name=Text(),
            kind=Text(KINDS),
            levels=ListOf(Text()),  # A category's, the baseline first.
            origin=Whole(-(2**62)),  # Day 0 of a date, in microseconds since 1970 in UTC.
            has_baseline=Flag(),
            unit=Text(),
        )
    ),
)


def export(encoding: Encoding) -> dict[str, Any]:
    return {"target": encoding.target, "columns": [column._asdict() for column in encoding.columns]}


def restore(saved: dict[str, Any]) -> Encoding:
    columns = [Column(**item | {"levels": tuple(item["levels"])}) for item in saved["columns"]]
    for column in columns:
        has_levels = len(column.levels) > column.has_baseline
        if len(set(column.levels)) < len(column.levels) or has_levels != (
            column.kind == "category"
        ):
            raise InputError(f"the encoding of the column {column.name!r} makes no sense")
    return Encoding(columns, saved["target"])
