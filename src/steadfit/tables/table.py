"""A table's cells, with the row that each came from and the conventions they are written in."""

import copy
import difflib
import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans
from steadfit._base.text import listing, quote
from steadfit.tables.layout import is_position, name_key, tidy
from steadfit.tables.missing import NO_VALUE, without, without_codes
from steadfit.tables.numbers import Numbers, read_numbers
from steadfit.tables.sheet import Reading, Sheet

_LONGEST_NAME = 100  # To compare with a misspelt one, which takes the square of its length.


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
        self.header = dict(zip(sheet.cells.columns, map(tidy, sheet.header.names), strict=True))
        #: For each column, the conventions that were found in it or that it is to follow.
        self.found: dict[str, dict[str, str]] = defaultdict(dict)
        self._codes: dict[str, list[str]] = defaultdict(lambda: list(reading.missing))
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
        return self.positions + self.sheet.header.row + 1

    def note(self, text: str) -> None:
        """Tell the user how the table was read, now and in any report."""
        if text in self.notes:
            return
        self.notes.append(text)
        if self._tell:
            self._tell(text)

    def quietly(self) -> "Table":
        """The same rows, for a look at a column that leaves no note."""
        other = copy.copy(self)
        other.notes, other._tell = [], None
        return other

    def keep(self, rows: Booleans) -> None:
        """Narrow the table to the marked rows."""
        if not rows.all():
            self.positions = self.positions[rows]

    def find(self, name: str) -> str:
        """The column that `name` stands for: in any letter case, or by its position from 1."""
        if name in self.names:
            return name
        key, own = name_key(name), self.header
        matches = (
            [n for n in self.names if tidy(name) in (n, own[n])]
            or [n for n in self.names if key in (name_key(n), name_key(own[n]))]
            or [n for n in self.names if key in self._labels[n]]
        )
        # Positions count from the first column that holds anything.
        columns = list(own)[list(own).index(self.names[0]) :]
        if len(matches) > 1:
            places = " or ".join(str(columns.index(match) + 1) for match in matches[:8])
            raise InputError(
                f"{self.name} has {len(matches)} columns called {quote(name)}: give the position "
                f"of one, {places}."
            )
        if matches:
            return matches[0]
        if is_position(key, len(columns)) and columns[int(key) - 1] in self.names:
            return columns[int(key) - 1]
        raise InputError(f"There is no column {quote(name)} in {self.name}: {self._advice(name)}")

    @cached_property
    def _labels(self) -> dict[str, set[str]]:
        """What else each column answers to, under a header of several rows."""
        labels = self.sheet.header.labels or [[] for _ in self.header]
        return {
            name: set(map(name_key, [*label, *map(" ".join, pairwise(label)), " ".join(label)]))
            - {""}
            for name, label in zip(self.header, labels, strict=True)
        }

    def _advice(self, name: str) -> str:
        keys = {name_key(n)[:_LONGEST_NAME]: n for n in self.names}
        nearest = difflib.get_close_matches(name_key(name)[:_LONGEST_NAME], keys, n=1, cutoff=0.5)
        if "," in name and all(name_key(part) in keys for part in name.split(",")):
            return "put spaces between names, not commas."
        if self.sheet.header.is_absent:
            return f"it has no header, so give a position from 1 to {len(self.header)}."
        advice = f"it has {listing([quote(n) for n in self.names], 12)}."
        if nearest:
            advice = f"did you mean {quote(keys[nearest[0]])}?"
        may_be_garbled = self.sheet.encoding == "cp1252" or self.reading.encoding
        if may_be_garbled and not "".join([name, *self.names]).isascii():
            advice += (
                " If its names are garbled, pass --encoding, such as shift_jis, gbk or cp1251."
            )
        return advice

    def cells(self, name: str) -> pl.Series:
        """A column with its text trimmed, and null for a blank."""
        return self._rows_of(self._all_cells(name))

    def values(self, name: str) -> pl.Series:
        """A column as `cells` gives it, with null for every marker of a missing value too."""
        return self._rows_of(without(self._all_cells(name), NO_VALUE))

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
                without(self._all_cells(name), NO_VALUE),
                point_is_decimal=self.sheet.separator in (None, ",") and not is_comma_meant,
            )
        return self._numbers[name]

    def unit(self, name: str) -> str:
        """The unit or currency that a column's numbers are written with, if any."""
        return self.parsed(name).unit if self._all_cells(name).dtype == pl.String else ""

    def holds_shares(self, name: str) -> bool:
        """Whether a workbook's or Parquet file's numbers could be shown as percentages."""
        return self.sheet.separator is None and bool((self.numbers(name).abs() <= 1).all())

    def style(self, name: str) -> dict[str, str]:
        """How a column that has been read was written, so that later files can follow it."""
        style = self.found[name] | {"unit": self.unit(name)}
        if self._codes[name]:
            style["missing"] = json.dumps(self._codes[name])
        if self.reading.keep_codes:
            style["keep_codes"] = "yes"
        if self.holds_shares(name):
            style["shares"] = "yes"
        if self.sheet.separator is not None:
            is_text = self._all_cells(name).dtype == pl.String
            if (
                mark := (self.reading.decimal or self.parsed(name).mark or self.decimal)
                if is_text
                else "."
            ):
                style["decimal"] = mark
        return style

    def follow(self, name: str, style: Mapping[str, str]) -> None:
        """Read a column in an earlier table's `style`, wherever this one leaves that open."""
        # A model file may hold anything.
        allowed = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd")}
        self.found[name] |= {k: v for k, v in style.items() if v in allowed.get(k, (v,))}
        with suppress(ValueError, TypeError):
            self.add_codes(name, list(map(str, json.loads(style.get("missing", "[]")))))

    def add_codes(self, name: str, codes: Sequence[str]) -> None:
        """Take more cells of a column to mean "no value"."""
        if new := [code for code in codes if code not in self._codes[name]]:
            self._codes[name] += new
            self._tidy.pop(name, None)
            self._numbers.pop(name, None)

    def mark(self, name: str) -> str | None:
        """A text column's decimal mark: as told, or as it, the others or an earlier table show."""
        parsed = self.parsed(name)
        if self.sheet.separator is None and parsed.by_mark[","].count() == 0:
            return "."
        if self.reading.decimal or parsed.mark:
            return self.reading.decimal or parsed.mark
        if parsed.by_mark["."].equals(parsed.by_mark[","]):
            return "."
        return self.decimal or self.found[name].get("decimal")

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
            self._tidy[name] = without_codes(
                _tidy_column(self.sheet.cells[name]), self._codes[name]
            )
        return self._tidy[name]

    def _rows_of(self, column: pl.Series) -> pl.Series:
        if len(self) and self.positions[-1] - self.positions[0] == len(self) - 1:
            return column.slice(int(self.positions[0]), len(self))  # No copy.
        return column.gather(self.positions)


def is_mostly(values: pl.Series, parsed: pl.Series) -> bool:
    """Whether half of the cells, or of the distinct cells, were parsed."""
    if 2 * parsed.count() >= values.count():
        return True
    return 2 * parsed.drop_nulls().n_unique() > values.drop_nulls().n_unique()


def refuse_strays(table: Table, name: str, is_stray: pl.Series, fault: str) -> None:
    """Stop at the first marked cell, quoting it with its row."""
    if is_stray.any():
        row = int(is_stray.arg_true()[0])
        raise InputError(
            f"{quote(as_labels(table.cells(name)[row : row + 1])[0])} in row "
            f"{table.row_numbers[row]} of the column {quote(name)} {fault}."
        )


def refuse_unread(
    table: Table, name: str, values: pl.Series, parsed: pl.Series, kind: str, advice: str = ""
) -> None:
    """Stop at the first of the `values` that was not `parsed` as `kind`, and say what to do."""
    if parsed.count() < values.count():
        is_stray = values.is_not_null() & parsed.is_null()
        if is_stray[0]:
            advice += ", or give --header the row above the data"
        fault = f"is not {kind}: correct the cell, or name it with --missing if it means no value"
        refuse_strays(table, name, is_stray, fault + advice)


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


def _tidy_column(column: pl.Series) -> pl.Series:
    """A column as numbers, UTC dates, times or trimmed text, if it can be any of them."""
    dtype = column.dtype
    if dtype.is_float():
        return column.fill_nan(None) if column.is_nan().any() else column
    if dtype.is_numeric() or dtype.is_nested() or dtype in (pl.Binary, pl.Time):
        return column
    if dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us").cast(pl.Datetime("us"))
    if dtype == pl.Duration:
        return column.cast(pl.Duration("us"))
    return as_labels(column)
