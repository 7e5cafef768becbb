"""From a file's bytes to a `Sheet` of cells, in the format that its first bytes show.

`packing` unpacks it. `delimited` cuts text, after `decoding`, at the separator that `dialect`
finds. `workbook` reads a spreadsheet, after a `survey` of its XML. All keep within `limits`.
"""

import io
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl

from steadfit._base.errors import InputError
from steadfit.tables.formats.delimited import read_delimited
from steadfit.tables.formats.limits import check_expansion, check_width
from steadfit.tables.formats.packing import ZIP, unpacked
from steadfit.tables.layout import column_names
from steadfit.tables.sheet import Header, Reading, Sheet

_XLS = b"\xd0\xcf\x11\xe0"


def read_sheet(
    file: str, name: str, reading: Reading, wanted: Sequence[str], as_text: bool
) -> Sheet:
    """The cells of `file`, which messages call `name`. Without `as_text`, they may be floats."""
    with _open(file) as source, unpacked(source, name, reading.sheet) as (stream, was_chosen):
        signature = stream.read(4)
        stream.seek(0)
        if signature == b"PAR1":
            return _read_parquet(stream if stream is source else io.BytesIO(stream.read()), name)
        if signature in (ZIP, _XLS):
            from steadfit.tables.formats.workbook import read_workbook

            within = replace(reading, sheet=None) if was_chosen else reading
            return read_workbook(stream.read(), name, wanted, within)
        return read_delimited(stream, name, wanted, reading, as_text)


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
