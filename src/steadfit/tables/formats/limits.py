"""The limits on a table, which keep a small file from taking all the memory."""

import polars as pl

from steadfit._base.errors import InputError

MAX_COLUMNS = 5_000
MAX_CELL_LENGTH = 1_000_000
#: Any file may expand to this many bytes. Past it, real tables pack far less than 100 to 1.
FREE_EXPANSION = 1 << 26
MAX_RATIO = 100
MAX_EXPANSION = 1 << 32
#: A sheet takes memory for each cell from A1 to its far corner, filled or not. Past this many, a
#: tenth of them must be filled.
FREE_EXTENT = 5_000_000
MAX_EXTENT = 50_000_000


def check_width(columns: int, name: str) -> None:
    """Refuse a table that is too wide."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def check_cells(text: pl.DataFrame, name: str) -> None:
    """Refuse a cell that is too long."""
    if any((column.str.len_chars() > MAX_CELL_LENGTH).any() for column in text):
        raise long_cell(name)


def long_cell(name: str) -> InputError:
    """The error for a cell that is too long."""
    return InputError(
        f"{name} has a cell past the limit of {MAX_CELL_LENGTH:,} characters: shorten it, or "
        "close the quote that opens it."
    )


def check_expansion(expanded: int, size: int, name: str, unit: str = "bytes") -> None:
    """Refuse a file of `size` bytes that would grow to `expanded` bytes or cells."""
    limit = min(max(FREE_EXPANSION, MAX_RATIO * size), MAX_EXPANSION)
    if expanded > limit:
        raise InputError(
            f"{name} expands past the limit of {limit:,} {unit} for a file of its size: save its "
            "rows of data as a plain CSV file."
        )


def check_extent(rows: int, columns: int, filled: int, name: str) -> None:
    """Refuse a sheet that reaches too far, as one stray cell can make it."""
    limit = min(max(FREE_EXTENT, 10 * filled), MAX_EXTENT)
    if rows * columns > limit:
        raise InputError(
            f"{name} reaches to cell {_letters(columns)}{rows}, which makes {rows * columns:,} "
            f"cells, and the limit is {limit:,}: delete any stray cell, or save the table as CSV."
        )
    check_width(columns, name)


def _letters(column: int) -> str:
    before, last = divmod(column - 1, 26)
    return (_letters(before) if before else "") + chr(ord("A") + last)
