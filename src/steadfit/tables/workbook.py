"""Cuts a workbook's sheet into text cells, so that it is read by the same rules as a CSV file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import listing, quote
from steadfit.tables.layout import (
    HEAD_ROWS,
    check_width,
    column_names,
    find_header,
    name_key,
    no_header,
)
from steadfit.tables.table import Sheet

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_workbook(data: bytes, name: str, sheet: str | None, wanted: Sequence[str]) -> Sheet:
    """The named sheet, or else the first visible one that has the `wanted` columns."""
    import fastexcel

    try:
        book = fastexcel.read_excel(data)
        title, text, index = _choose_sheet(book, name, sheet, wanted)
        exact = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError:
        raise InputError(
            f"{name} cannot be opened as a workbook: it is damaged, has a password or is another "
            "kind of file."
        ) from None
    notes: tuple[str, ...] = ()
    if sheet is None and len(book.sheet_names) > 1:
        notes = (f"Read the sheet {quote(title)} of {name}; --sheet picks another.",)
    cells = pl.DataFrame(map(_restore, text, exact)).slice(index)
    header = [cell or "" for cell in cells.row(0)]
    cells.columns = column_names(header)
    return Sheet(cells.slice(1), header, index + 2, needs_bom=True, notes=notes)


def _choose_sheet(
    book: "ExcelReader", name: str, sheet: str | None, wanted: Sequence[str]
) -> tuple[str, pl.DataFrame, int]:
    """A sheet's title, its cells and the index of its header."""
    titles = [t for t in book.sheet_names if sheet is None or name_key(t) == name_key(sheet)]
    if not titles:
        sheets = listing([quote(title) for title in book.sheet_names])
        raise InputError(f"{name} has no sheet {quote(sheet)}, only {sheets}.")
    found = []
    is_empty = True
    for title in titles:
        loaded = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
        if not loaded.width or (sheet is None and loaded.visible != "visible"):
            continue
        is_empty = False
        check_width(loaded.width, name)
        text = loaded.to_polars()
        rows = text.head(HEAD_ROWS).fill_null("").rows()
        index = find_header(rows, wanted)
        if index is not None:
            found.append((title, text, index))
            if set(map(name_key, wanted)) <= set(map(name_key, rows[index])):
                return found[-1]
    if not found:
        raise InputError(f"{name} is empty.") if is_empty else no_header(name)
    return found[0]


def _restore(text: pl.Series, exact: pl.Series) -> pl.Series:
    """Undo fastexcel's spelling, which rounds numbers to 9 decimals and gives dates a midnight."""
    was_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    text = exact.cast(pl.String).zip_with(was_rounded, text)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
