"""Opens a file, and hands it to the reader for the format that its first bytes show."""

import io
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl

from steadfit._base.errors import InputError
from steadfit.tables.delimited import read_delimited
from steadfit.tables.layout import column_names
from steadfit.tables.limits import check_expansion, check_width
from steadfit.tables.margins import trim_margins
from steadfit.tables.packing import ZIP, unpacked
from steadfit.tables.sheet import Header, Reading, Sheet
from steadfit.tables.table import Table

_XLS = b"\xd0\xcf\x11\xe0"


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
    are kept as they were typed, for writing out again. `tell` is called with each note.
    """
    name = "standard input" if file == "-" else Path(file).name
    with _open(file) as source, unpacked(source, name, reading.sheet) as (stream, was_chosen):
        signature = stream.read(4)
        stream.seek(0)
        if signature == b"PAR1":
            sheet = _read_parquet(stream if stream is source else io.BytesIO(stream.read()), name)
        elif signature in (ZIP, _XLS):
            from steadfit.tables.workbook import read_workbook

            within = replace(reading, sheet=None) if was_chosen else reading
            sheet = read_workbook(stream.read(), name, wanted, within)
        else:
            sheet = read_delimited(stream, name, wanted, reading, verbatim or reading.needs_text)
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


def _open(file: str) -> IO[bytes]:
    if file == "-":
        if sys.stdin is None:
            raise InputError("Standard input is closed.")
        return io.BytesIO(sys.stdin.buffer.read())
    path = Path(file)
    return path.open("rb") if path.is_file() else io.BytesIO(path.read_bytes())  # A pipe.


def _read_parquet(stream: IO[bytes], name: str) -> Sheet:
    size, _ = stream.seek(0, io.SEEK_END), stream.seek(0)
    try:
        scan = pl.scan_parquet(stream)
        width = scan.collect_schema().len()
        check_width(width, name)
        check_expansion(scan.select(pl.len()).collect().item() * width, size, name, "cells")
        cells = scan.collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{name} is a damaged or incomplete Parquet file.") from None
    header = Header(cells.columns)
    cells.columns = column_names(header.names)
    return Sheet(cells, header)
