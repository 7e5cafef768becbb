"""Finds the header among a file's first rows, under any titles, and names the columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

from steadfit._base.errors import InputError
from steadfit.tables.missing import FLAG, NO_VALUE
from steadfit.tables.sheet import Header, Reading

#: The header is sought in this many rows.
HEAD_ROWS = 200
# The most rows of a header above its names, and below them.
_MORE_ROWS = 2
# A preamble may have a line or two that look like data. More than that is the data.
_MOST_DATA_ABOVE = 2

# Loosely, a number or a date: enough to tell a row of data from a row of names.
_VALUE = re.compile(rf"\W{{0,3}}\d(?:[\d\W]|[eET](?=[-+\d]))*+(?:Z|[AP]M|(?<= ){FLAG})?")
_YEAR = re.compile(r"(?:1[89]|20)\d\d")
_PATTERN = re.compile(r"\*|\^.*\$")  # To Polars such a name selects other columns.
_NO_VALUE = re.compile(NO_VALUE)

_Cells = dict[int, str]  # A row's filled cells, by column.


def tidy(name: str) -> str:
    """A name with its accents composed and its white space evened out."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return tidy(name).casefold()


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each column: 'column 3' for a blank, and 'area (2)' for a repeat."""
    given = [tidy(cell) for cell in header]
    uses, repeats = Counter(given), Counter[str]()
    names = []
    for position, own in enumerate(given, 1):
        name = stem = own or f"column {position}"
        while uses[name] > (name == own) or _PATTERN.fullmatch(name):
            repeats[stem] += 1
            name = f"{stem} ({repeats[stem]})"
        names.append(name)
    return names


def count_wanted(cells: Sequence[str], wanted: Sequence[str]) -> int:
    """How many of the `wanted` names are among `cells`. A position is no name."""
    names = {name for name in map(name_key, wanted) if not is_position(name, len(cells))}
    return len(names.intersection(map(name_key, cells))) if names else 0


def is_position(name: str, columns: int) -> bool:
    """Whether `name` counts one of so many columns, from 1."""
    return bool(re.fullmatch(r"[1-9][0-9]{0,3}", name)) and int(name) <= columns


def find_header(
    rows: Sequence[Sequence[str]], wanted: Sequence[str], reading: Reading
) -> Header | None:
    """The header of the table in `rows`, or None if they are empty.

    The names are in the row with the most `wanted` ones. Failing those, they are in the first of
    the fullest rows that have words over the columns of numbers. A table whose first row is like
    the others has no header.
    """
    head = _Head(rows, reading)
    if not head.filled:
        return None
    if reading.header:
        if reading.header - 1 not in head.filled:
            raise InputError(f"--header needs a filled row among the first {HEAD_ROWS}.")
        return head.named_by(reading.header - 1)
    if reading.header == 0:
        return head.unnamed()

    data_above = dict(zip(head.filled, accumulate(map(head.is_data, head.filled)), strict=True))

    def merit(row: int) -> tuple[int, bool, bool, int, int]:
        cells = head.filled[row]
        is_wordy = head.is_wordy(row) and data_above[row] <= _MOST_DATA_ABOVE
        # A sentence may overrun the table, and the names of groups each repeat.
        fits = max(cells) < head.length and min(Counter(cells.values()).values()) == 1
        return count_wanted(rows[row], wanted), is_wordy, fits, len(cells), -row

    best = max(head.filled, key=merit)
    if any(merit(best)[:2]):
        return head.named_by(best)
    # Names may be numbers, as in "depth, 10, 20" and "country, 2023, 2024".
    first = head.first_full_row()
    has_names = head.words(first) or head.are_years(first) or not head.numeric
    return head.named_by(first) if has_names else head.unnamed()


class _Head:
    """A file's first rows, with the width and the numeric columns that the later ones show."""

    def __init__(self, rows: Sequence[Sequence[str]], reading: Reading) -> None:
        self.rows = rows
        self.codes = set(map(name_key, reading.missing))
        self.filled: dict[int, _Cells] = {
            index: {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}
            for index, row in enumerate(rows)
            if any(map(str.strip, row))
        }
        self.sample = list(self.filled)[len(self.filled) // 2 :][-15:]
        widths = sorted(len(self.filled[row]) for row in self.sample)
        self.width = widths[len(widths) // 2] if widths else 0
        lengths = Counter(len(rows[row]) for row in self.sample)
        #: The usual number of a row's cells, where `width` is that of its filled ones.
        self.length = max(lengths, key=lengths.__getitem__, default=0)
        votes = Counter[int]()
        for row in self.sample:
            for column, cell in self.filled[row].items():
                votes[column] += 1 if _VALUE.fullmatch(cell) else -(not self._is_missing(cell))
        self.numeric = [column for column, vote in votes.items() if vote > 0]

    def _is_missing(self, cell: str) -> bool:
        return bool(_NO_VALUE.match(cell)) or cell.casefold() in self.codes

    def _over_numbers(self, row: int) -> list[str]:
        return [self.filled[row][column] for column in self.numeric if column in self.filled[row]]

    def values(self, row: int) -> list[str]:
        """The row's numbers and dates, in the numeric columns."""
        return list(filter(_VALUE.fullmatch, self._over_numbers(row)))

    def words(self, row: int) -> list[str]:
        """What else it has there, but for the markers of missing values."""
        cells = self._over_numbers(row)
        return [cell for cell in cells if not (_VALUE.fullmatch(cell) or self._is_missing(cell))]

    def is_data(self, row: int) -> bool:
        """Whether the row is full, with a value in every numeric column."""
        cells = self._over_numbers(row)
        is_full = len(self.filled[row]) >= self.width
        return is_full and bool(cells) and all(map(_VALUE.fullmatch, cells))

    def is_wordy(self, row: int) -> bool:
        """Whether the row is at least half full, with words and no values over the numbers."""
        if 2 * len(self.filled[row]) < self.width:
            return False
        if any(map(_VALUE.fullmatch, self._over_numbers(row))):
            return False
        return 2 * len(self.words(row)) >= len(self.numeric)

    def are_years(self, row: int) -> bool:
        """Whether the row has several years where the rows below it have other numbers."""

        def has_years(row: int) -> bool:
            return len(self.values(row)) > 1 and all(map(_YEAR.fullmatch, self.values(row)))

        return has_years(row) and not any(has_years(other) for other in self.sample if other > row)

    def first_full_row(self) -> int:
        """The first row that is no title: it is full, or has nothing but values."""
        return next(
            row
            for row, cells in self.filled.items()
            if len(cells) >= self.width or (self.values(row) and not self.words(row))
        )

    def unnamed(self) -> Header:
        """The header of a table that has none."""
        names = [str(position) for position in range(1, self.length + 1)]
        return Header(names, self.first_full_row(), is_absent=True)

    def named_by(self, row: int) -> Header:
        """The header whose names are in `row`, with the rows next to it that qualify them."""
        first = last = row
        while row - first < _MORE_ROWS and self._spans_columns(first - 1):
            first -= 1
        own = [tidy(cell) for cell in self.rows[row]]
        is_clear = all(own) and len(set(own)) == len(own)
        for below in [other for other in self.filled if other > row][:-1][:_MORE_ROWS]:
            if not (self._continues_header(below) or (not is_clear and self.are_years(below))):
                break
            last = below

        labels = self._labels(range(first, last + 1), row)
        uses = Counter(own)
        names = [
            name if name and uses[name] == 1 else " ".join(label)
            for name, label in zip(own, labels, strict=True)
        ]
        return Header(names, row + 1, labels, last - row, bool(self.words(row)))

    def _labels(self, rows: range, named: int) -> list[list[str]]:
        """Each column's cells in the header. A group's name is written over its first column."""
        labels: list[dict[str, None]] = [{} for _ in self.rows[named]]
        for row in rows:
            has_groups = row <= named and row < rows[-1]
            text = ""
            for column, label in enumerate(labels):
                is_in_group = has_groups and self._is_used(column)
                text = tidy(self.filled.get(row, {}).get(column, "")) or text * is_in_group
                label[text] = None
        return [list(filter(None, label)) for label in labels]

    def _is_used(self, column: int) -> bool:
        return any(column in self.filled[row] for row in self.sample)

    def _spans_columns(self, row: int) -> bool:
        """Whether a row above the names groups them. A title has only its first cell."""
        return row in self.filled and max(self.filled[row]) > 0 and not self.is_data(row)

    def _continues_header(self, row: int) -> bool:
        """Whether a row below the names has words for numbers. One, beside data, is a stray."""
        if len(self.filled[row]) > 1 and not "".join(self.filled[row].values()).strip("-–—=:"):
            return True  # A rule under the names, or units that are all blank.
        words = [word for word in self.words(row) if not word[0].isdigit()]
        if self.values(row) or not words or self.width < 2:
            return False
        return len(words) > 1 or all(column in self.numeric for column in self.filled[row])
