"""Cuts text files into cells.

A file of plain numbers goes straight from bytes to floats. Any other is decoded and cut into text
cells, by Polars if it keeps to RFC 4180 and by Python's more lenient parser if not. All three ways
share one layout and give the same table.
"""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO

import charset_normalizer
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import count, quote
from steadfit.tables.dialect import SPACES, Layout, find_layout, records
from steadfit.tables.layout import column_names
from steadfit.tables.limits import MAX_CELL_LENGTH, check_expansion, long_cell
from steadfit.tables.numbers import CODE, EITHER_WAY
from steadfit.tables.sheet import Reading, Sheet

_HEAD_BYTES = 1 << 20
# Given a whole file, Polars holds on to most of its bytes. Blocks keep the memory flat.
_BLOCK_BYTES = 1 << 23
_PLAIN_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
# A float would round a whole number of 16 digits, which may be an identifier.
_PLAIN_NUMBER = re.compile(
    r"(?![-+]?\d{16,}+$)[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?", re.ASCII
)
# With next to no text to judge as prose, which tables are not, the first encoding that fits wins.
_USUAL = {"cp_isolation": ["utf_8", "utf_16", "cp1252"], "steps": 1, "chunk_size": 1}


def read_delimited(
    stream: IO[bytes], name: str, wanted: Sequence[str], reading: Reading, as_text: bool
) -> Sheet:
    """The cells of a text file: as floats if all are plain numbers, unless `as_text`."""
    if not as_text and (sheet := _read_numbers(stream, name, wanted, reading)):
        return sheet
    stream.seek(0)
    text, encoding = _decode(stream.read(), name, reading.encoding)
    if "\r" in text:
        text = re.sub(r"\r++\n?", _line_ends, text) if "\r\r" in text else text
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    end = text.find("\n", _HEAD_BYTES, _BLOCK_BYTES) + 1 or _BLOCK_BYTES
    layout = find_layout(text[:end], name, wanted, reading)
    text = text[sum(map(len, islice(io.StringIO(text[:end]), layout.header_lines))) :]
    check_expansion(text.count("\n") * len(layout.header.names), len(text), name, "cells")
    cells = _cut_strictly(text, layout)
    if cells is None:
        cells = _cut_leniently(text, layout, name)
    if any((column.str.len_chars() > MAX_CELL_LENGTH).any() for column in cells):
        raise long_cell(name)
    return Sheet(cells, layout.header, layout.separator, encoding, encoding != "utf_8")


def _line_ends(run: re.Match[str]) -> str:
    return "\n" if run[0].endswith("\n") else run[0]


def _decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text, and its encoding: "utf_8" stands for UTF-8 without a byte-order mark."""
    text = None
    if encoding:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
            encoding = codecs.lookup(encoding).name.replace("-", "_")
        except LookupError:
            raise InputError(f"--encoding knows no {quote(encoding)}: try cp1251 or gbk.") from None
        except UnicodeError:
            raise InputError(f"{name} is not in {encoding}: pass another --encoding.") from None
    elif found := charset_normalizer.from_bytes(data, threshold=1e9, **_USUAL).best():  # type: ignore[arg-type]
        text, encoding = str(found), found.encoding + "_sig" * found.bom
    if text is None or encoding is None or text.count("\0", 0, 1000) > min(len(text), 1000) // 5:
        raise InputError(
            f"{name} is not a table in UTF-8, UTF-16 with a byte-order mark or Windows-1252, nor "
            "a workbook or Parquet file: if it is text, name its encoding with --encoding."
        )
    return text, encoding


def _read_numbers(
    stream: IO[bytes], name: str, wanted: Sequence[str], reading: Reading
) -> Sheet | None:
    """The table as floats, or None unless every cell below the header is a plain number."""
    head = (stream.read(_HEAD_BYTES) + stream.readline(_HEAD_BYTES)).replace(b"\r\n", b"\n")
    is_cut = stream.read(1) and not head.endswith(b"\n")
    if is_cut or b"\r" in head or b"\0" in head:  # Its lines do not end where Polars looks.
        return None
    text, encoding = _decode(head, name, reading.encoding)
    layout = find_layout(text, name, wanted, reading)
    cells = {cell for row in layout.sample for cell in row}.difference(_PLAIN_MISSING)
    if not cells or not all(map(_PLAIN_NUMBER.fullmatch, cells)) or any(map(CODE.fullmatch, cells)):
        return None
    shows_point = any("." in cell and not EITHER_WAY.fullmatch(cell) for cell in cells)
    if layout.separator == SPACES or (layout.separator != "," and not shows_point):
        return None

    stream.seek(0)
    for _ in range(layout.header_lines):
        stream.readline()
    blocks, width = [], len(layout.header.names)
    try:
        while block := _next_block(stream):
            if width > 100:  # Only then can its blank lines outweigh the file.
                check_expansion(block.count(b"\n") * width, len(block), name, "cells")
            blocks.append(_parse(block, layout, pl.Float64, null_values=list(_PLAIN_MISSING)))
    except (pl.exceptions.PolarsError, OSError):
        return None
    return Sheet(pl.concat(blocks), layout.header, layout.separator, encoding)


def _next_block(stream: IO[bytes]) -> bytes:
    """Whole lines, read in one piece so that they are copied once."""
    start = stream.tell()
    stream.seek(_BLOCK_BYTES, io.SEEK_CUR)
    size = _BLOCK_BYTES + len(stream.readline())
    stream.seek(start)
    return stream.read(size)


def _parse(
    data: bytes,
    layout: Layout,
    dtype: type[pl.DataType],
    *,
    null_values: list[str] | None = None,
    skip_lines: int = 0,
) -> pl.DataFrame:
    return pl.read_csv(
        data,
        has_header=False,
        separator=layout.separator,
        schema=dict.fromkeys(column_names(layout.header.names), dtype),
        null_values=null_values,
        skip_lines=skip_lines,
    )


def _cut_strictly(body: str, layout: Layout) -> pl.DataFrame | None:
    """Text cells, or None if the rows are ragged or a quote stands in the middle of a cell."""
    inner = f'[^\n"{re.escape(layout.separator)}]'
    if layout.separator != SPACES and not re.search(f'"(?<={inner}")(?={inner})', body):
        with suppress(pl.exceptions.PolarsError):
            # Polars takes bytes that start with "x^" for compressed ones, so a line goes first.
            return _parse(b"-\n" + body.encode(), layout, pl.String, skip_lines=1)
    return None


def _cut_leniently(body: str, layout: Layout, name: str) -> pl.DataFrame:
    width = len(layout.header.names)
    schema = dict.fromkeys(column_names(layout.header.names), pl.String)

    def rows() -> Iterator[list[str]]:
        # A quote that never closes would swallow the rest of the file, this mark included.
        end = "\x00end"
        cut = records(body.removesuffix("\n") + "\n" + end, layout.separator, name)
        for row, (cells, _) in enumerate(cut, layout.header.row + 1):
            if cells == [end]:
                return
            if cells and cells[-1].endswith("\n" + end):
                raise InputError(f"Row {row} of {name} opens a quote that is never closed.")
            if layout.separator == SPACES:
                cells = _placed(cells, width, f"Row {row} of {name}")
            if any(map(str.strip, cells[width:])):
                raise InputError(
                    f"Row {row} of {name} has {len(cells)} cells, but the table has "
                    f"{count(width, 'column')}: put quotes round any cell that holds the separator."
                )
            yield cells[:width] + [""] * (width - len(cells))

    remaining = rows()
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(remaining, 500_000 // width)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches)


def _placed(cells: list[str], width: int, where: str) -> list[str]:
    """A row between spaces, where a blank cell leaves no trace and would shift the rest."""
    if not cells or re.match(r"#(?:\s|#|$)", cells[0]):
        return []
    if len(cells) == width:
        return cells
    if not any(cell.lstrip("-+.")[:1].isdigit() for cell in (cells[0], cells[-1])):
        return [" ".join(cells)]  # A sentence, such as a footnote.
    raise InputError(
        f"{where} has {count(len(cells), 'cell')} between spaces, but the table has "
        f"{count(width, 'column')}: write NA for a blank, and put quotes round text with spaces."
    )
