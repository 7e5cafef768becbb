"""A table's cells, with the row that each came from and the conventions they are written in."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans
from steadfit._base.text import listing, quote
from steadfit.frames.encoding import as_labels
from steadfit.tables.layout import name_key, tidy
from steadfit.tables.numbers import Numbers, read_numbers

#: Cells that mean "no value", in lower case. "none" is often a category, so it counts only among
#: numbers and dates.
MISSING = (
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "\\n"),
    *("?", ".", "..", "-", "--", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"),
)
_NO_VALUE = (*MISSING, "none", "nil", "missing", "-nan")


@dataclass(frozen=True)
class Reading:
    """The options that settle what a file leaves open."""

    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    categories: tuple[str, ...] = ()
    keep_totals: bool = False
    missing: tuple[str, ...] = ()
    keep_codes: bool = False
    encoding: str | None = None
    header: int | None = None

    @property
    def needs_text(self) -> bool:
        """Whether plain numbers could mean something else under these options."""
        return self.decimal == "," or bool(self.categories)


class Sheet(NamedTuple):
    """What a format's reader finds: every row below the header, empty ones included."""

    cells: pl.DataFrame
    header: list[str]  # As typed. The names of `cells` are tidy and distinct.
    first_row: int
    separator: str | None = None  # None unless the file is text.
    needs_bom: bool = False  # Whether its owner's tools need a mark to recognise UTF-8.
    notes: tuple[str, ...] = ()


class Table:
    """The rows of data in a sheet. Columns are tidied and parsed on demand, once."""

    def __init__(
        self, name: str, sheet: Sheet, reading: Reading, tell: Callable[[str], None] | None = None
    ) -> None:
        self.name, self.sheet, self.reading, self._tell = name, sheet, reading, tell
        #: The positions in the sheet of the rows that are data.
        self.positions = np.arange(sheet.cells.height)
        #: The positions of the rows that hold anything, data or not.
        self.filled = self.positions
        self.notes: list[str] = []
        self.header = dict(zip(sheet.cells.columns, map(tidy, sheet.header), strict=True))
        self._tidy: dict[str, pl.Series] = {}
        self._numbers: dict[str, Numbers] = {}
        self.names = [
            name for name, own in self.header.items() if own or self.cells(name).count() > 0
        ]

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def row_numbers(self) -> np.ndarray:
        """Each row's number in the file, as a spreadsheet would show it."""
        return self.positions + self.sheet.first_row

    def note(self, text: str) -> None:
        """Tell the user how the table was read, now and in any report."""
        self.notes.append(text)
        if self._tell:
            self._tell(text)

    def keep(self, rows: Booleans) -> None:
        """Narrow the table to the marked rows."""
        if not rows.all():
            self.positions = self.positions[rows]

    def find(self, name: str) -> str:
        """The column that `name` stands for, whatever its letter case."""
        matches = [n for n in self.names if tidy(name) in (n, self.header[n])] or [
            n for n in self.names if name_key(name) in (name_key(n), name_key(self.header[n]))
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(
                f"{self.name} has {len(matches)} columns called {quote(name)}: rename all but one."
            )
        keys = {name_key(n): n for n in self.names}
        nearest = difflib.get_close_matches(name_key(name), keys, n=1, cutoff=0.5)
        if "," in name and all(name_key(part) in keys for part in name.split(",")):
            advice = "put spaces between names, not commas."
        elif len(keys) == 1 and name_key(name) in next(iter(keys)).replace('"', "").split():
            advice = "separate its columns with commas, semicolons or tabs, not spaces."
        elif nearest:
            advice = f"did you mean {quote(keys[nearest[0]])}?"
        else:
            advice = f"it has {listing([quote(n) for n in self.names], 12)}."
        raise InputError(f"There is no column {quote(name)} in {self.name}: {advice}")

    def cells(self, name: str) -> pl.Series:
        """A column with its text trimmed, and null for a blank."""
        return self._rows_of(self._all_cells(name))

    def values(self, name: str) -> pl.Series:
        """A column as `cells` gives it, with null for every marker of a missing value too."""
        return self._rows_of(without(self._all_cells(name), _NO_VALUE))

    def numbers(self, name: str) -> pl.Series:
        """A column as floats, with null for whatever is no number."""
        cells = self._all_cells(name)
        if cells.dtype == pl.String:
            return self._rows_of(self.parsed(name).by_mark[self.mark(name) or "."])
        is_number = cells.dtype.is_numeric()
        return self._rows_of(
            cells.cast(pl.Float64) if is_number else pl.Series(dtype=pl.Float64).clear(len(cells))
        )

    def parsed(self, name: str) -> Numbers:
        """A text column of the whole sheet, read with each decimal mark."""
        if name not in self._numbers:
            # A workbook's numbers have a point whatever its owner's are shown with.
            is_comma_meant = self.reading.decimal == "," and self.sheet.separator is not None
            self._numbers[name] = read_numbers(
                without(self._all_cells(name), _NO_VALUE),
                point_is_decimal=self.sheet.separator in (None, ",") and not is_comma_meant,
            )
        return self._numbers[name]

    def unit(self, name: str) -> str:
        """The unit or currency that a column's numbers are written with, if any."""
        return self.parsed(name).unit if self._all_cells(name).dtype == pl.String else ""

    def style(self, name: str) -> dict[str, str]:
        """How a column was written, so that later files can be read in the same way."""
        return {"unit": self.unit(name)}

    def mark(self, name: str) -> str | None:
        """A text column's decimal mark: as told, as it shows, or as the other columns show."""
        parsed = self.parsed(name)
        if self.sheet.separator is None and parsed.by_mark[","].count() == 0:
            return "."
        if self.reading.decimal or parsed.mark:
            return self.reading.decimal or parsed.mark
        return "." if parsed.by_mark["."].equals(parsed.by_mark[","]) else self.decimal

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark of the file as a whole, if its columns of numbers agree on one."""
        if self.reading.decimal:
            return self.reading.decimal
        marks = set()
        for name in self.names:
            if self._all_cells(name).dtype == pl.String:
                parsed = self.parsed(name)
                if parsed.mark and 2 * parsed.by_mark[parsed.mark].count() > len(self):
                    marks.add(parsed.mark)
        return marks.pop() if len(marks) == 1 else None

    def _all_cells(self, name: str) -> pl.Series:
        if name not in self._tidy:
            self._tidy[name] = _tidy_column(self.sheet.cells[name])
        return self._tidy[name]

    def _rows_of(self, column: pl.Series) -> pl.Series:
        if len(self) and self.positions[-1] - self.positions[0] == len(self) - 1:
            return column.slice(int(self.positions[0]), len(self))  # No copy.
        return column.gather(self.positions)


def without(cells: pl.Series, markers: tuple[str, ...]) -> pl.Series:
    """Text with null in place of the `markers`, in any letter case."""
    if cells.dtype != pl.String:
        return cells
    short = cells.filter(~cells.str.contains(r"^-?\d")).unique()
    found = short.filter(short.str.to_lowercase().is_in(markers))
    return cells if found.is_empty() else cells.set(cells.is_in(found.implode()), None)


def _tidy_column(column: pl.Series) -> pl.Series:
    """A column as numbers, as UTC times or as trimmed text, if it can be any of them."""
    dtype = column.dtype
    if dtype.is_float():
        return column.fill_nan(None) if column.is_nan().any() else column
    if dtype.is_numeric() or dtype.is_nested() or dtype == pl.Binary:
        return column
    if dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us").cast(pl.Datetime("us"))
    if dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    return as_labels(column)
