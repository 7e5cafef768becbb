"""One reader for CSV, TSV, xlsx and Parquet files, as people save them.

A format's reader only cuts the file into cells (`delimited`, `workbook`) and finds the header
(`layout`). `margins` then sets aside the rows that are not data. A column gets its meaning only
when a command asks for it (`columns`, by way of `numbers` and `dates`), so a mess in a column that
nobody uses does no harm.
"""

import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import BinaryIO

import polars as pl

from steadfit._base.errors import InputError
from steadfit.tables.delimited import read_delimited
from steadfit.tables.layout import check_width, column_names
from steadfit.tables.margins import trim_margins
from steadfit.tables.table import Reading, Sheet, Table
from steadfit.tables.workbook import read_workbook

__all__ = ["Reading", "Table", "open_table", "read_table"]


def read_table(
    file: str, reading: Reading, wanted: Sequence[str] = (), *, verbatim: bool = False
) -> Table:
    """`open_table`, with its notes on standard error."""
    return open_table(
        file, reading, wanted, verbatim=verbatim, tell=lambda text: print(text, file=sys.stderr)
    )


def open_table(
    file: str,
    reading: Reading,
    wanted: Sequence[str] = (),
    *,
    verbatim: bool = False,
    tell: Callable[[str], None] | None = None,
) -> Table:
    """The table in `file`, or on standard input for "-", whatever the file's extension.

    The column names in `wanted` help to find the header. With `verbatim`, the cells of a text file
    are kept as they were typed, for writing out again.
    """
    name = "standard input" if file == "-" else Path(file).name
    with _open(file) as stream:
        signature = stream.read(4)
        stream.seek(0)
        if signature == b"PAR1":
            sheet = _read_parquet(stream, name)
        elif signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            sheet = read_workbook(stream.read(), name, reading.sheet, wanted)
        else:
            sheet = read_delimited(stream, name, wanted, verbatim or reading.needs_text)
    table = Table(name, sheet, reading, tell)
    for text in sheet.notes:
        table.note(text)
    trim_margins(table)
    if not len(table):
        raise InputError(f"There are no rows of data below the header of {name}.")
    return table


def _open(file: str) -> BinaryIO:
    if file == "-":
        return io.BytesIO(sys.stdin.buffer.read())
    path = Path(file)
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())  # A pipe.


def _read_parquet(stream: BinaryIO, name: str) -> Sheet:
    try:
        scan = pl.scan_parquet(stream)
        check_width(scan.collect_schema().len(), name)
        cells = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{name} is a damaged or incomplete Parquet file.") from None
    header = cells.columns
    cells.columns = column_names(header)
    return Sheet(cells, header, first_row=1)
