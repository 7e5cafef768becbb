"""How a table's columns become a model's features.

Numbers stay as they are. A date becomes days since the earliest one seen in fitting. A category
becomes one 0/1 feature for each level but the first. The command line saves the encoding with
the model, and `load` hands it back as `model.encoding_`.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats

KINDS = ("number", "date", "category")
_DAY = 86_400_000_000  # In microseconds.


class Column(NamedTuple):
    """One column's part in the features."""

    name: str
    kind: str = "number"
    #: A category's levels, the baseline first.
    levels: tuple[str, ...] = ()
    #: The time that counts as day 0, in microseconds since 1970 in UTC.
    origin: int = 0
    #: Whether the first level is left to the intercept.
    has_baseline: bool = True
    #: The unit or currency that the numbers were written with.
    unit: str = ""

    @property
    def features(self) -> list[str]:
        """The names of the features that this column becomes."""
        if self.kind == "category":
            return [f"{self.name}={level}" for level in self.levels[self.has_baseline :]]
        return [self.name]

    @classmethod
    def learn(cls, values: pl.Series) -> "Column":
        """The encoding of a column of floats, times or labels without gaps."""
        if values.dtype == pl.String:
            return cls(values.name, "category", tuple(values.unique().sort()))
        if values.dtype == pl.Datetime:
            return cls(values.name, "date", origin=values.dt.epoch("us").sort()[0])
        return cls(values.name)

    def match(self, labels: pl.Series) -> pl.Series:
        """The level that each label stands for, or null. An exact spelling comes first."""
        by_key: dict[str, str | None] = {}
        for level in self.levels:
            by_key[spelling_key(level)] = None if spelling_key(level) in by_key else level
        distinct = labels.unique().drop_nulls()
        exact = set(self.levels)
        levels = [text if text in exact else by_key.get(spelling_key(text)) for text in distinct]
        return labels.replace_strict(distinct, levels, default=None, return_dtype=pl.String)

    def encode(self, values: pl.Series) -> list[pl.Series]:
        """The features as floats, with null where the value is missing."""
        if self.kind == "number":
            return [values.cast(pl.Float64).alias(self.name)]
        if self.kind == "date":
            if values.dtype not in (pl.Date, pl.Datetime):
                raise InputError(f"The column {self.name!r} must hold dates, not {values.dtype}.")
            return [((values.dt.epoch("us") - self.origin) / _DAY).alias(self.name)]
        labels = as_labels(values)
        codes = self.match(labels).cast(pl.Enum(self.levels)).to_physical()
        if codes.null_count() > labels.null_count():
            unseen = labels.filter(codes.is_null()).drop_nulls()[0]
            raise InputError(f"The model has not seen {unseen!r} in the column {self.name!r}.")
        return [
            (codes == code).cast(pl.Float64).alias(feature)
            for code, feature in enumerate(self.features, int(self.has_baseline))
        ]


@dataclass(frozen=True)
class Encoding:
    """The columns that a model was fitted on, and the name of its target."""

    columns: Sequence[Column]
    target: str

    @property
    def features(self) -> list[str]:
        """The names of the model's features, in order."""
        return [feature for column in self.columns for feature in column.features]

    def transform(self, table: Any) -> pl.DataFrame:
        """The features for the rows of `table`, ready for the model's `predict`.

        Parameters
        ----------
        table : pandas or Polars data frame, or dict of columns
            Holds each of `columns` by name. Dates must have a date or datetime type.

        Returns
        -------
        polars.DataFrame of shape (rows, features)
        """
        features = []
        for column in self.columns:
            if column.name not in table:
                raise InputError(f"The table has no column {column.name!r}.")
            features += column.encode(_as_series(table[column.name]))
        return pl.DataFrame(features)

    def matrix(self, table: Any) -> Floats:
        """`transform` as an array in row order."""
        return self.transform(table).to_numpy(order="c")

    def to_json(self) -> dict[str, Any]:
        """The encoding as a model file holds it."""
        return {"target": self.target, "columns": [column._asdict() for column in self.columns]}

    @classmethod
    def from_json(cls, saved: Any) -> "Encoding":
        """The reverse of `to_json`, for a file that may hold anything."""
        columns = [Column(**{**item, "levels": tuple(item["levels"])}) for item in saved["columns"]]
        for name, kind, levels, origin, has_baseline, unit in columns:
            is_text = all(isinstance(text, str) for text in (name, unit, *levels))
            is_time = type(origin) is int and abs(origin) < 1 << 62
            has_levels = type(has_baseline) is bool and len(set(levels)) == len(levels)
            has_levels = has_levels and (len(levels) > has_baseline) == (kind == "category")
            if not (is_text and is_time and has_levels and kind in KINDS):
                raise InputError(f"the encoding of the column {name!r} makes no sense")
        return cls(columns, str(saved["target"]))


def as_labels(values: pl.Series) -> pl.Series:
    """Values as trimmed text with composed accents, and null for a blank."""
    if values.dtype.is_float() and (values % 1 == 0).all():  # pandas' integers with gaps.
        values = values.cast(pl.Int64, strict=False)
    text = values.cast(pl.String)
    # Most columns need none of the work below, and one search finds that out.
    if not text.str.contains(r"^$|^ | $|[^ -~]|^(?:T(?:rue|RUE)|F(?:alse|ALSE))$").any():
        return text
    return (
        text.str.normalize("NFC")
        .str.replace_all(r"^[\s\x00\x{feff}\x{200b}]+|[\s\x00\x1a\x{200b}]+$", "")
        .replace(["", "True", "TRUE", "False", "FALSE"], [None, "true", "true", "false", "false"])
    )


def spelling_key(label: str) -> str:
    """What "North", "north" and "NORTH." share. In a code such as "a" or "AaBb", case counts."""
    if re.fullmatch(r"(?i).|(?:(.)\1)+", label):
        return label
    label = re.sub(r"^(-?\d+)\.0$", r"\1", label)  # As pandas writes whole numbers beside a gap.
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def _as_series(values: Any) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return pl.Series(array.astype("datetime64[us]"))
    if array.dtype != object:
        return pl.Series(array, nan_to_null=True)
    if hasattr(values, "isna"):  # pandas has missing values of its own.
        array = np.where(values.isna(), np.array(None), array)
    return pl.Series(array.tolist(), strict=False)
