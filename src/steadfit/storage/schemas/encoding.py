"""The part of a file that says how a table's columns become the model's features."""

from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit.frames.bases import MAX_WIDTH
from steadfit.frames.encoding import KINDS, Column, Encoding, Factor, Term
from steadfit.frames.expression import parse_expression
from steadfit.frames.formula import parse_formula
from steadfit.storage.fields import Array, Flag, ListOf, MapOf, Maybe, Number, Record, Text, Whole

SCHEMA = Record(
    target=Text(),
    formula=Maybe(Text()),
    columns=ListOf(
        Record(
            name=Text(),
            kind=Text(KINDS),
            origin=Whole(-(2**80), 2**80),  # Day 0 of a date, in nanoseconds since 1970 in UTC.
            style=MapOf(Text()),  # How the file was written: its unit, decimal mark, date order...
            zone=Maybe(Text()),  # In which a formula's dates are meant. By default, UTC.
        )
    ),
    factors=ListOf(
        Record(
            text=Text(),  # As a formula has it. It is checked like one.
            width=Whole(1, 2 * MAX_WIDTH),
            levels=ListOf(Text()),  # A category's, the baseline first.
            lost=ListOf(Text()),  # Those that only incomplete rows had.
            constants=ListOf(ListOf(Number())),  # What its transforms learnt, such as knots.
        )
    ),
    terms=ListOf(
        Record(
            factors=ListOf(Whole()),  # Places in the list above.
            blocks=ListOf(ListOf(Record(factor=Whole(), has_baseline=Flag()))),
            empty=Maybe(
                ListOf(Whole()), ()
            ),  # Its cells without rows. The last factor runs fastest.
        )
    ),
    notes=Maybe(ListOf(Text()), ()),
    left_out=Maybe(Array(int, None, least=0)),  # The positions of the rows that were dropped.
)


def export(encoding: Encoding) -> dict[str, Any]:
    def factor(known: Factor) -> dict[str, Any]:
        fields = known._asdict()
        return {"text": fields.pop("expression").text, **fields}

    def term(known: Term) -> dict[str, Any]:
        blocks = [[{"factor": k, "has_baseline": skip} for k, skip in b] for b in known.blocks]
        return {"factors": known.factors, "blocks": blocks, "empty": known.empty}

    return {
        "target": encoding.target,
        "formula": encoding.formula,
        "columns": [column._asdict() for column in encoding.columns],
        "factors": list(map(factor, encoding.factors)),
        "terms": list(map(term, encoding.terms)),
    }


def restore(saved: dict[str, Any], features: list[str]) -> Encoding:
    """The encoding, if it is sound and gives these features."""
    if saved["formula"] is not None:
        parse_formula(saved["formula"])
    columns = [Column(**column) for column in saved["columns"]]
    factors, terms = list(map(_factor, saved["factors"])), list(map(_term, saved["terms"]))
    encoding = Encoding(columns, saved["target"], factors, terms, saved["formula"])
    blocks = [block for term in terms for block in term.blocks]
    # The count comes first, since a few factors can multiply into any number of names.
    if sum(map(encoding.width, blocks)) != len(features) or encoding.features != features:
        raise InputError("its encoding does not give the model's features")
    if any(place >= len(factors) for term in terms for place in term.factors):
        raise InputError("a term of its encoding has an unknown factor")
    # A trial without rows shows that the kinds, the constants and the widths suit each other.
    empty = {"number": "f8", "date": "M8[s]", "duration": "m8[s]", "category": "U1"}
    encoding.encode(
        {column.name: np.empty(0, empty[column.kind]) for column in columns} or {"": []}
    )
    return encoding


def _factor(saved: dict[str, Any]) -> Factor:
    levels, lost = tuple(saved["levels"]), tuple(saved["lost"])
    if len({*levels, *lost}) < len(levels) + len(lost):
        raise InputError(f"{saved['text']!r} has a level twice")
    constants = tuple(map(tuple, saved["constants"]))
    return Factor(parse_expression(saved["text"]), saved["width"], levels, lost, constants)


def _term(saved: dict[str, Any]) -> Term:
    blocks = (tuple((each["factor"], each["has_baseline"]) for each in b) for b in saved["blocks"])
    return Term(tuple(saved["factors"]), tuple(blocks), tuple(saved["empty"]))
