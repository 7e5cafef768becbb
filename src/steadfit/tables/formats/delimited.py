"""Cuts text files into cells.

A file of plain numbers goes straight from bytes to floats. Any other is decoded and cut into text
cells, by Polars if it keeps to RFC 4180 and by Python's more lenient parser if not. All three ways
share one layout and give the same table.
"""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import count, listing, quote
from steadfit.tables.formats.decoding import decode, not_text
from steadfit.tables.formats.dialect import SPACES, Layout, find_layout, records
from steadfit.tables.formats.limits import check_cells, check_expansion
from steadfit.tables.layout import column_names
from steadfit.tables.missing import NO_VALUE
from steadfit.tables.numbers import CODE, EITHER_WAY, changes_size
from steadfit.tables.sheet import Reading, Sheet

_HEAD_BYTES = 1 << 20
# Given a whole file, Polars holds on to most of its bytes. Blocks keep the memory flat.
_BLOCK_BYTES = 1 << 23
_PLAIN_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
# A float would round a whole number of 16 digits, which may be an identifier.
_PLAIN_NUMBER = re.compile(
    r"(?![-+]?\d{16,}+$)[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?", re.ASCII
)
_NUMBER = re.compile(r"[-+.]*\d")  # Its start.


def read_delimited(
    stream: IO[bytes], name: str, wanted: Sequence[str], reading: Reading, as_text: bool
) -> Sheet:
    """The cells of a text file: as floats if all are plain numbers, unless `as_text`."""
    if not as_text and (sheet := _read_numbers(stream, name, wanted, reading)):
        return sheet
    stream.seek(0)
    text, encoding = decode(stream.read(), name, reading.encoding)
    if text.count("\0", 0, 1000) > min(len(text), 1000) // 5:
        raise not_text(name)
    if "\r" in text:
        text = re.sub(r"\r++\n?", _line_ends, text) if "\r\r" in text else text
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    end = text.find("\n", _HEAD_BYTES, _BLOCK_BYTES) + 1 or _BLOCK_BYTES
    layout = find_layout(text[:end], name, wanted, reading)
    text = text[sum(map(len, islice(io.StringIO(text[:end]), layout.header_lines))) :]
    check_expansion(text.count("\n") * len(layout.header.names), len(text), name, "cells")
    notes: list[str] = []
    cells = _cut_strictly(text, layout)
    if cells is None:
        cells = _cut_leniently(text, layout, name, notes)
    check_cells(cells, name)
    needs_bom = encoding != "utf_8"
    return Sheet(cells, layout.header, layout.separator, encoding, needs_bom, notes=tuple(notes))


def _line_ends(run: re.Match[str]) -> str:
    return "\n" if run[0].endswith("\n") else run[0]


def _read_numbers(
    stream: IO[bytes], name: str, wanted: Sequence[str], reading: Reading
) -> Sheet | None:
    """The table as floats, or None unless every cell below the header is a plain number."""
    head = (stream.read(_HEAD_BYTES) + stream.readline(_HEAD_BYTES)).replace(b"\r\n", b"\n")
    is_cut = stream.read(1) and not head.endswith(b"\n")
    if is_cut or b"\r" in head or b"\0" in head:  # Its lines do not end where Polars looks.
        return None
    text, encoding = decode(head, name, reading.encoding)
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


def _cut_leniently(body: str, layout: Layout, name: str, notes: list[str]) -> pl.DataFrame:
    """Text cells, with a line in `notes` if any remark beside the rows was dropped."""
    width = len(layout.header.names)
    is_numbered = 2 * sum(map(_starts_with_number, layout.sample)) > len(layout.sample)
    remarks: set[str] = set()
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
                if _has_remark(cells, width):
                    remarks.add(" ".join(cells[width:]))
                    cells = cells[:width]
                cells = _placed(cells, width, is_numbered, f"Row {row} of {name}")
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
    if remarks:
        words = listing([quote(remark) for remark in sorted(remarks)])
        notes.append(f"Read the rows of {name} without the remarks after them: {words}.")
    return pl.concat(batches)


def _starts_with_number(cells: list[str]) -> bool:
    return bool(cells and _NUMBER.match(cells[0]))


def _has_remark(cells: list[str], width: int) -> bool:
    """Whether words, such as Provisional, follow a whole row of numbers."""
    words = cells[width:]
    if not words or not all(word.isalpha() and not changes_size(word) for word in words):
        return False
    return all(_NUMBER.match(cell) or re.match(NO_VALUE, cell) for cell in cells[:width])


def _placed(cells: list[str], width: int, is_numbered: bool, where: str) -> list[str]:
    """A row between spaces, where a blank cell leaves no trace and would shift the rest.

    Where the table `is_numbered`, its rows start with numbers, and so any other is a sentence.
    """
    if not cells or re.match(r"#(?:\s|#|$)", cells[0]):
        return []
    if len(cells) == width:
        return cells
    starts_with_word = not (_NUMBER.match(cells[0]) or re.match(NO_VALUE, cells[0]))
    has_number_at_an_end = _NUMBER.match(cells[0]) or _NUMBER.match(cells[-1])
    if not has_number_at_an_end or (is_numbered and starts_with_word):
        return [" ".join(cells)]  # A sentence, such as a footnote.
    raise InputError(
        f"{where} has {count(len(cells), 'cell')} between spaces, but the table has "
        f"{count(width, 'column')}: write NA for a blank, and put quotes round text with spaces."
    )
