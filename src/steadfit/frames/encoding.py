"""How a table's columns become a model's features, in fitting and ever after.

A *column* is the table's. A *factor* is a column or a function of some, such as `log(area)`. A
*term* is a product of factors, and gives one or more *features*, the columns of the matrix. A date
counts as days since the earliest in fitting, and a category as one 0/1 feature for each level.
"""

import re
import unicodedata
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, one_of
from steadfit._base.results import new_frame
from steadfit._base.text import listing, quote
from steadfit.frames.bases import Memory
from steadfit.frames.columns import Columns, Layout
from steadfit.frames.expression import Expression
from steadfit.frames.functions import Times, as_numbers
from steadfit.frames.matrix import Part, fill_matrix
from steadfit.frames.rows import CompleteRows
from steadfit.frames.values import Labels

KINDS = ("number", "date", "duration", "category")


class Column(NamedTuple):
    """A column that the model needs."""

    name: str
    kind: str = "number"
    #: The time that counts as day 0, in nanoseconds since 1970 in UTC.
    origin: int = 0
    #: How a file had it written, so that the reader takes the next file in the same way.
    style: Mapping[str, str] = {}
    #: The time zone that its dates had in fitting, in which a formula's dates are meant.
    zone: str | None = None

    @property
    def axis(self) -> Axis:
        """How its dates or durations become days."""
        return Axis(self.kind, self.origin)


class Factor(NamedTuple):
    """An expression, with what it learnt from the rows of the fit."""

    expression: Expression
    #: How many numbers it gives for a row, unless it is a category.
    width: int = 1
    #: A category's levels, the baseline first.
    levels: tuple[str, ...] = ()
    #: The levels that only incomplete rows had.
    lost: tuple[str, ...] = ()
    constants: tuple[tuple[float, ...], ...] = ()

    def names(self, has_baseline: bool) -> list[str]:
        """The names of its features."""
        name = self.expression.name
        if self.levels:
            return [f"{name}={level}" for level in self.levels[has_baseline:]]
        return [name] if self.width == 1 else [f"{name}[{k + 1}]" for k in range(self.width)]

    def places(self, labels: Sequence[str]) -> list[int]:
        """Each label's place among `levels` and then `lost`, or −1. An exact spelling is first."""
        exact = {level: place for place, level in enumerate((*self.levels, *self.lost))}
        alike: dict[str, int] = {}
        if not exact.keys() >= set(labels):
            for level, place in exact.items():
                alike[spelling_key(level)] = -1 if spelling_key(level) in alike else place
        return [
            exact[label] if label in exact else alike.get(spelling_key(label), -1)
            for label in labels
        ]


#: A product of factors: each one's place in the list, and whether it leaves out its baseline.
Block = tuple[tuple[int, bool], ...]


class Term(NamedTuple):
    """The places of a term's factors, and the blocks of features that it adds to earlier terms'."""

    factors: tuple[int, ...]
    blocks: tuple[Block, ...]
    #: The cells of its categories, as `cells_of` numbers them, that no row of the fit was in.
    empty: tuple[int, ...] = ()


class Encoded(NamedTuple):
    """The features of those rows of a table that have them."""

    X: Floats
    rows: np.ndarray  #: Their positions in the table.
    layout: Layout
    notes: list[str]  #: On complete rows that were left out all the same.

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Values for these rows, with NaN for the table's others."""
        return self.layout.spread(values, self.rows)


class UnseenLevelError(InputError):
    """A category that no row of the fit had."""

    def __init__(self, factor: Factor, level: str, row: str) -> None:
        super().__init__(factor, level, row)
        self.factor, self.level, self.row = factor, level, row

    def __str__(self) -> str:
        known = listing([quote(level) for level in self.factor.levels])
        return (
            f"The model has not seen {quote(self.level)} in the column "
            f"{quote(self.factor.expression.name)} (row {self.row}): it knows {known}. "
            'Pass unseen="skip" to give such rows no prediction.'
        )


@dataclass(frozen=True)
class Encoding:
    """The way from a table to a model's features.

    Attributes
    ----------
    columns : list of Column
        What a table must hold.
    target : str
    features : list of str
    formula : str or None
    """

    columns: Sequence[Column]
    target: str
    factors: Sequence[Factor]
    terms: Sequence[Term]
    formula: str | None = None

    @classmethod
    def of_numbers(cls, names: Sequence[str]) -> "Encoding":
        """Columns of numbers, each a feature as it is."""
        factors = [Factor(Expression.of_column(name)) for name in names]
        terms = [Term((place,), (((place, False),),)) for place in range(len(names))]
        return cls([Column(name) for name in dict.fromkeys(names)], "", factors, terms)

    @cached_property
    def features(self) -> list[str]:
        """The names of the model's features, in order."""
        return [name for term in self.terms for name in self.features_of(term)]

    def width(self, block: Block) -> int:
        """How many features a block has."""
        factors = [(self.factors[place], has_baseline) for place, has_baseline in block]
        return prod(len(f.levels) - skip if f.levels else f.width for f, skip in factors)

    def features_of(self, term: Term) -> list[str]:
        """A term's features. Within a block the first factor varies fastest, as in R."""
        return [
            ":".join(reversed(names)) if block else "intercept"
            for block in term.blocks
            for names in product(*(self.factors[place].names(skip) for place, skip in block[::-1]))
        ]

    def transform(self, table: Any) -> Any:
        """The features for the rows of `table`, ready for the estimator's `predict`.

        Parameters
        ----------
        table : pandas or Polars data frame, PyArrow table or dict of columns
            Holds each of `columns` by name. Dates must have a date or datetime type.

        Returns
        -------
        polars.DataFrame of shape (rows, features)
            A row that is incomplete, or that the model cannot serve, is null throughout.
        """
        return new_frame(dict(zip(self.features, self.matrix(table).T, strict=True)), "polars")

    def matrix(self, table: Any) -> Floats:
        """`transform` as an array, with NaN for null."""
        encoded = self.encode(table)
        for note in encoded.notes:
            warnings.warn(note, stacklevel=3)
        return encoded.spread(encoded.X)

    def encode(self, table: Any, unseen: str = "error") -> Encoded:
        """The features of the rows that are complete, and that the model can serve."""
        one_of(unseen, "unseen", ("error", "skip"))
        table = table if isinstance(table, Columns) else Columns(table)
        table.load(table.find(column.name) for column in self.columns)
        rows = CompleteRows(table, {column.name: column.kind for column in self.columns})
        rows.axes = {column.name: (column.axis, column.zone) for column in self.columns}
        values, notes = [], []
        is_served = np.ones(len(rows.positions), np.bool_)
        for factor in self.factors:
            value = evaluate(factor.expression, rows, Memory(factor.constants))
            width = 0 if isinstance(value, Labels) else 1 if callable(value) else len(value)
            if width != (0 if factor.levels else factor.width):
                raise InputError(f"{quote(factor.expression.text)} is not what it was in fitting.")
            if factor.levels:
                value, faults = _recoded(factor, value, rows, unseen)
            else:
                is_finite = True if callable(value) else np.isfinite(value).all(axis=0)
                faults = {f"where {quote(factor.expression.name)} is not finite": is_finite}
            for fault, is_sound in faults.items():
                if not np.all(is_sound):
                    notes.append(f"No prediction for {rows.describe(~is_sound, fault)}.")
                    is_served &= is_sound
            values.append(value)
        for term in (term for term in self.terms if term.empty):
            is_empty = is_served & np.isin(cells_of(term, self.factors, values)[0], term.empty)
            if is_empty.any():
                cell = name_cell(term, self.factors, values, int(is_empty.argmax()))
                fault = f"whose categories the fit never saw together, such as {cell}"
                notes.append(f"No prediction for {rows.describe(is_empty, fault)}.")
                is_served &= ~is_empty
        X = self.fill(values, len(is_served))
        if notes:
            return Encoded(X[is_served], rows.positions[is_served], table.layout, notes)
        return Encoded(X, rows.positions, table.layout, notes)

    def fill(self, values: Sequence[Any], rows: int) -> Floats:
        """The matrix, from what `evaluate` gave for each factor, with codes for a category."""

        def part(place: int, has_baseline: bool) -> Part:
            factor = self.factors[place]
            if factor.levels:
                return Part(values[place], len(factor.levels) - has_baseline, int(has_baseline))
            return Part(values[place], factor.width)

        blocks = [[part(*each) for each in block] for term in self.terms for block in term.blocks]
        return fill_matrix(blocks, rows)


def cells_of(term: Term, factors: Sequence[Factor], values: Sequence[Any]) -> tuple[Any, int]:
    """Each row's combination of the levels of a term's categories, and how many there can be."""
    cells, size = 0, 1
    for place in term.factors:
        if levels := len(factors[place].levels):
            cells, size = cells * levels + values[place].astype(np.int64), size * levels
    return cells, size


def name_cell(term: Term, factors: Sequence[Factor], values: Sequence[Any], row: int) -> str:
    """A row's levels of the categories in a term."""
    crossed = (place for place in term.factors if factors[place].levels)
    return quote(":".join(factors[place].names(False)[values[place][row]] for place in crossed))


def term_names(factors: Sequence[Factor]) -> set[str]:
    """What a user may call a product: as the results have it, as it was typed, or with `C`."""
    names = [factor.expression.name for factor in factors]
    texts = [factor.expression.text for factor in factors]
    with_c = [f"C({name})" if f.levels else name for f, name in zip(factors, names, strict=True)]
    return set(map(":".join, (names, texts, with_c)))


def evaluate(expression: Expression, rows: CompleteRows, memory: Memory) -> Any:
    """`Labels`, floats of shape (width, rows), or a function that gives a plain column's."""
    if expression.is_column and rows.kinds[expression.name] == "number":
        return lambda: rows[expression.name][None]  # So that no two are copied at one time.
    value = expression.evaluate(rows, memory)
    if isinstance(value, Times):
        value = as_numbers([value])[0]
    if isinstance(value, Labels):
        return value
    if np.shape(value)[-1:] != (len(rows.positions),):
        raise InputError(f"{quote(expression.text)} does not give a value for each row.")
    return np.atleast_2d(value)


def _recoded(factor: Factor, labels: Labels, rows: CompleteRows, unseen: str) -> tuple[Any, Any]:
    """The fit's codes for new labels, and which rows are free of each fault."""
    codes = np.array([*factor.places(labels.levels), -1])[labels.codes]
    if unseen == "error" and (codes < 0).any():
        row = int(np.argmax(codes < 0))
        level = labels.levels[labels.codes[row]] if labels.codes[row] >= 0 else "nan"
        raise UnseenLevelError(factor, level, rows.layout.row(rows.positions[row]))
    faults, name = {}, quote(factor.expression.name)
    for is_sound, fault in (
        (codes >= 0, "which the model has not seen"),
        (codes < len(factor.levels), "which only incomplete rows had in fitting"),
    ):
        if not is_sound.all():
            found = [quote((*labels.levels, "nan")[k]) for k in np.unique(labels.codes[~is_sound])]
            faults[f"whose {name} is {listing(found, 4)}, {fault}"] = is_sound
    return np.where((codes < 0) | (codes >= len(factor.levels)), 0, codes), faults


def spelling_key(label: str) -> str:
    """What "North", "north" and "NORTH." share. In a code such as "a" or "AaBb", case counts."""
    if re.fullmatch(r"(?i).|(?:(.)\1)+", label):
        return label
    label = re.sub(r"^(-?\d+)\.0$", r"\1", label)  # As pandas writes whole numbers beside a gap.
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")
