"""Finds the header among a file's first rows, under any titles, and names the columns."""

import re
import unicodedata
from collections.abc import Sequence

from steadfit._base.errors import InputError

MAX_COLUMNS = 5_000
#: The header is sought in this many rows.
HEAD_ROWS = 200

# Loosely, a number or a date: enough to tell a row of data from a row of names.
_VALUE = re.compile(r"[^\w]{0,3}\d(?:[\d\W]|[eET](?=[-+\d]))*Z?")


def check_width(columns: int, name: str) -> None:
    """Refuse a table that is too wide."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def tidy(name: str) -> str:
    """A name with its accents composed and its white space evened out."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def name_key(name: str) -> str:
    """What two spellings of one column name have in common."""
    return tidy(name).casefold()


def column_names(header: Sequence[str]) -> list[str]:
    """A distinct name for each column: 'column 3' for a blank, and 'area (2)' for a repeat."""
    given = [tidy(cell) for cell in header]
    reserved = set(given)
    names: dict[str, None] = {}
    for position, own in enumerate(given, 1):
        name = stem = own or f"column {position}"
        repeat = 1
        while name in names or (name != own and name in reserved):
            repeat += 1
            name = f"{stem} ({repeat})"
        names[name] = None
    return list(names)


def find_header(rows: Sequence[Sequence[str]], wanted: Sequence[str]) -> int | None:
    """The index of the row that names the columns, or None if no row does.

    That is the row with the most `wanted` names. Failing those, it is the first of the fullest
    rows that have words over the columns of numbers.
    """
    filled = {
        index: {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}
        for index, row in enumerate(rows)
        if any(map(str.strip, row))
    }
    if not filled:
        return None
    sample = list(filled.values())[len(filled) // 2 :][-15:]
    width = sorted(map(len, sample))[len(sample) // 2]
    votes: dict[int, int] = {}
    for cells in sample:
        for column, cell in cells.items():
            votes[column] = votes.get(column, 0) + (1 if _VALUE.fullmatch(cell) else -1)
    numeric = [column for column, vote in votes.items() if vote > 0]
    keys = set(map(name_key, wanted))

    def merit(index: int) -> tuple[int, bool, int, int]:
        cells = filled[index]
        above = [cells[column] for column in numeric if column in cells]
        is_wordy = 2 * len(cells) >= width and 2 * len(above) >= len(numeric)
        is_wordy = is_wordy and not any(map(_VALUE.fullmatch, above))
        return len(keys.intersection(map(name_key, cells.values()))), is_wordy, len(cells), -index

    best = max(filled, key=merit)
    if any(merit(best)[:2]):
        return best
    # Names may be numbers, as in "country, 2023, 2024".
    first = next(index for index, cells in filled.items() if len(cells) >= width)
    return None if all(map(_VALUE.fullmatch, filled[first].values())) else first


def no_header(name: str) -> InputError:
    """The error for a table whose columns have no names."""
    return InputError(f"{name} has no header: add a first row that names the columns.")
