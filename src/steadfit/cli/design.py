"""Chooses the columns of a file, and reads them for a formula."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.text import listing, quote
from steadfit.frames import design
from steadfit.frames.columns import Columns
from steadfit.frames.encoding import Encoding
from steadfit.frames.formula import Formula, parse_formula
from steadfit.frames.rows import CompleteRows
from steadfit.tables import Table
from steadfit.tables.columns import merge_spellings, only_identifies_rows, read_column
from steadfit.tables.missing import MISSING, without

MAX_CATEGORIES = 1_000
_EXACT = 2.0**53  # Past this a float merges neighbouring identifiers.


class Choice:
    """The columns of a table that a fit uses. Each is read once, and tells its notes once."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._read: dict[str, pl.Series] = {}
        self._labels: dict[str, pl.Series] = {}

    def read(self, name: str, kind: str | None = None) -> str:
        """Take the column that a name or a position stands for, and give its own name."""
        name = name if name in self._read else self._table.find(name)
        if name not in self._read:
            self._read[name] = read_column(self._table, name, kind)
        return name

    def read_labels(self, name: str) -> str:
        """`read`, for a column whose cells only tell groups apart, whatever they hold."""
        name = self._table.find(name)
        if self._table.cells(name).dtype == pl.String:
            labels = without(read_column(self._table, name, "category"), MISSING)
        else:
            labels = self._table.cells(name)
        self._labels[name] = labels
        return name

    def listed(self, y: str, x: Sequence[str], reserved: Sequence[str] = ()) -> Formula:
        """The formula of --y and --x, with the terms in the file's order."""
        target, chosen = self.read(y, "number"), set(map(self._table.find, x))
        if target in chosen:
            raise InputError(f"The column {quote(target)} cannot be both --y and --x.")
        names = [name for name in self._table.names if name in chosen]
        return self._read_for(Formula.of_columns(target, names or self._rest([target, *reserved])))

    def written(self, text: str, reserved: Sequence[str] = ()) -> Formula:
        """The formula of --formula."""
        table = self._table
        formula = parse_formula(
            text, table.names, table.find, lambda used: self._rest([*used, *reserved])
        )
        for name in formula.target.columns:
            self.read(name, "number" if formula.target.is_column else None)
        others = {name for f in formula.factors if not f.is_labelled_column for name in f.columns}
        for name in formula.columns:
            if name not in others and name not in self._read:
                self._read[name] = self._levels(name)
        return self._read_for(formula)

    @property
    def columns(self) -> Columns:
        """All that was read, with the file's row numbers."""
        return Columns(
            pl.DataFrame(self._labels | self._read), _row_numbers(self._table), self._table.name
        )

    @property
    def styles(self) -> dict[str, dict[str, str]]:
        """How the file has each column written."""
        return {name: self._table.style(name) for name in self._read}

    def _levels(self, name: str) -> pl.Series:
        """A column in `C(...)`: numbers or dates, for their order, unless that loses a level."""
        with suppress(InputError):  # Such as a word among numbers.
            values = read_column(self._table, name)
            if values.dtype != pl.Float64 or not (values.abs() >= _EXACT).any():
                return values
        return without(read_column(self._table, name, "category"), MISSING)

    def _read_for(self, formula: Formula) -> Formula:
        for name in map(self.read, formula.columns):
            if self._read[name].dtype == pl.String:
                self._read[name] = categories(self._table, self._read[name])
        return formula

    def _rest(self, taken: Sequence[str]) -> list[str]:
        """The other columns, but for those that are mostly empty or only identify rows."""
        table, useful, sparse, identifiers = self._table, [], [], []
        for name in table.names:
            if name in taken:
                continue
            # Remarks on a few rows must not cost the fit all the others.
            is_filled = 2 * table.cells(name).count() >= len(table)
            column = read_column(table, name) if is_filled else None
            if column is None or 2 * column.count() < len(table):
                sparse.append(quote(name))
            elif only_identifies_rows(table, name, column):
                identifiers.append(quote(name))
            else:
                useful.append(name)
                self._read.setdefault(name, column)
        if identifiers:
            table.note(f"Left out what only identifies rows: {listing(identifiers)}.")
        if sparse:
            table.note(f"Left out what is mostly empty: {listing(sparse)}.")
        if not useful:
            raise InputError(
                f"{table.name} has no column left to explain --y with: name one with --x."
            )
        return useful


class Arrays(NamedTuple):
    """One row for each that is left in the table."""

    X: Floats
    y: Floats
    weights: Floats | None
    encoding: Encoding


def build_design(table: Table, y: str, x: Sequence[str]) -> Arrays:
    """Choose and encode the columns, and narrow `table` to the rows that have them all."""
    choice = Choice(table)
    built = design.build_design(choice.listed(y, x), choice.columns)
    for note in built.notes:
        table.note(note)
    narrow(table, built.rows)
    return Arrays(*built[:4])


def _row_numbers(table: Table) -> Any:
    """As a range where they run on, which spares a large table one array."""
    numbers = table.row_numbers
    run = range(int(numbers[0]), int(numbers[-1]) + 1)
    return run if len(run) == len(numbers) else numbers


def narrow(table: Table, rows: Integers) -> None:
    """Keep the rows at these places."""
    if len(rows) < len(table):
        table.positions = table.positions[rows]


def complete_rows(table: Table, columns: dict[str, pl.Series], verb: str) -> pl.DataFrame:
    """Narrow `table` and its `columns` to the rows without a gap, and say how many went."""
    rows = CompleteRows(Columns(columns, table.row_numbers, table.name), dict.fromkeys(columns))
    rows.require_some()
    if not rows.gaps:
        return pl.DataFrame(columns)
    table.note(f"{verb} {rows.dropped()}.")
    table.keep(rows.is_complete)
    return pl.DataFrame(columns).filter(rows.is_complete)


def categories(table: Table, values: pl.Series) -> pl.Series:
    """Labels within the limit, each in its commonest spelling unless --category names them."""
    if (levels := values.n_unique() - values.has_nulls()) > MAX_CATEGORIES:
        raise InputError(
            f"The column {quote(values.name)} has {levels:,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}: choose other columns."
        )
    return merge_spellings(table, values)
