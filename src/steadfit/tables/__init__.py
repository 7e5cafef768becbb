"""One reader for text files, workbooks and Parquet files, as people save and publish them.

A table is read in three steps. `open_table` takes the first two, and `read_table` all three.

1. Bytes to cells: `formats.read_sheet` gives a `Sheet`, whose header `layout` finds.
2. Cells to rows of data: a `Table` holds the sheet, and `margins.trim_margins` sets aside its
   blanks, units, footnotes and totals.
3. A column's cells to its values: `columns.read_column` asks what most of them are. `missing`,
   `numbers` and `dates` parse the text; `codes` and `time_columns` judge whether the numbers
   hide a -999 or a 20250331. This waits until the column is asked for, so a mess in one that
   nobody uses does no harm.

At each step a choice leaves a note, and a doubt is an error that names the option to settle it.
"""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from steadfit._base.errors import InputError
from steadfit.tables.columns import read_for_frame
from steadfit.tables.formats import read_sheet
from steadfit.tables.margins import trim_margins
from steadfit.tables.sheet import Reading
from steadfit.tables.table import Table

__all__ = ["Reading", "Table", "open_table", "read_table"]

_OPTION = re.compile(
    r"--(?P<switch>keep-totals|keep-codes)"
    r"|--(?P<name>category|dates|decimal|encoding|header|missing|sheet)"
    r"(?: (?:(?P<word>dmy|mdy|ymd|point|comma)\b"
    r"|(?P<literal>'[^']*'|-?\d+(?:\.\d+)?(?:e[-+]\d+)?)))?"
)


def open_table(
    file: str,
    reading: Reading,
    wanted: Sequence[str] = (),
    *,
    verbatim: bool = False,
    tell: Callable[[str], None] | None = None,
) -> Table:
    """The rows of data in `file`, or on standard input for "-", whatever the file's extension.

    The column names in `wanted` help to find the header. With `verbatim`, the cells of a text file
    are kept as they were typed, for writing out again. `tell` is called with each note.
    """
    name = "standard input" if file == "-" else Path(file).name
    sheet = read_sheet(file, name, reading, wanted, as_text=verbatim or reading.needs_text)
    table = Table(name, sheet, reading, tell)
    for text in sheet.notes:
        table.note(text)
    if sheet.header.is_absent and reading.header is None:
        table.note(
            f"Found no header in {name}, so its columns are 1, 2 and so on; pass "
            f"--header {sheet.header.row + 1} if that row names them."
        )
    trim_margins(table)
    if not len(table):
        raise InputError(f"There are no rows of data below the header of {name}.")
    return table


def read_table(
    path: str | os.PathLike[str],
    *,
    columns: Iterable[str | int] | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    categories: Iterable[str | int] = (),
    keep_totals: bool = False,
    keep_codes: bool = False,
) -> pl.DataFrame:
    """Read a table as the command line does, into a frame that `fit` and `smooth` take.

    Titles, units, footnotes and totals are set aside, and each column becomes numbers, dates,
    times or text, with null for a missing value. Each choice that the command line would note
    is a ``UserWarning``.

    Parameters
    ----------
    path : str or path
        A text file, a workbook (xlsx, xls, ods) or a Parquet file, plain or packed.
    columns : list of str or int, optional
        The columns to read, by name or by position from 1. The default is all.
    sheet : str or int, optional
        A workbook's sheet, or a file in a zip. The default is the first with a table.
    header : int, optional
        The row that names the columns, from 1, or 0 for none. By default it is found.
    encoding : str, optional
        For text that is not UTF-8, UTF-16 with a byte-order mark or Windows-1252.
    decimal : {"point", "comma"}, optional
        The decimal mark, if 1,234 could be either.
    dates : {"dmy", "mdy", "ymd"}, optional
        The order, if 03/04/2025 could be either.
    missing : str, float or a list of them
        More cells that mean "no value".
    categories : list of str or int
        Columns to keep as text, as they were typed.
    keep_totals, keep_codes : bool
        Read as data the rows that look like totals, and numbers such as -999.

    Returns
    -------
    polars.DataFrame of shape (rows, columns)

    Raises
    ------
    ValueError
        If a cell is unlike the rest of its column, or the file can be read in two ways. The
        message quotes the cell and names the setting that settles it.
    """
    notes: list[str] = []
    advice = ""
    try:
        reading = Reading(
            sheet=None if sheet is None else str(sheet),
            decimal={"point": ".", "comma": ","}.get(decimal or "", decimal),
            dates=dates,
            categories=_texts(categories),
            keep_totals=keep_totals,
            missing=_texts(missing),
            keep_codes=keep_codes,
            encoding=encoding,
            header=header,
        )
        wanted = () if columns is None else _texts(columns)
        table = open_table(os.path.expanduser(path), reading, wanted, tell=notes.append)
        names = table.names if columns is None else dict.fromkeys(map(table.find, wanted))
        if columns is None and len(names) > 1:
            advice = " If you do not need that column, name the others in columns=."
        frame = pl.DataFrame([read_for_frame(table, name) for name in names])
    except InputError as error:
        raise InputError(_in_python(str(error)) + advice) from None
    for text in notes:
        warnings.warn(_in_python(text), stacklevel=2)
    return frame


def _texts(values: Any) -> tuple[str, ...]:
    is_one = isinstance(values, str) or not isinstance(values, Iterable)
    return tuple(map(str, [values] if is_one else () if values is None else values))


def _in_python(message: str) -> str:
    """A message with `read_table`'s settings in place of the command line's options."""

    def setting(option: re.Match[str]) -> str:
        if option["switch"]:
            return option["switch"].replace("-", "_") + "=True"
        value = repr(option["word"]) if option["word"] else option["literal"] or ""
        return (
            f"categories=[{value}]" if option["name"] == "category" else f"{option['name']}={value}"
        )

    return _OPTION.sub(setting, message)
