"""Cuts CSV and TSV files into cells.

A file of plain numbers goes straight from bytes to floats. Any other is decoded and cut into text
cells, by Polars if it keeps to RFC 4180 and by Python's more lenient parser if not. All three ways
share one layout and give the same table.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO, NamedTuple

import charset_normalizer
import polars as pl

from steadfit._base.errors import InputError
from steadfit.tables.layout import (
    HEAD_ROWS,
    check_width,
    column_names,
    find_header,
    name_key,
    no_header,
)
from steadfit.tables.numbers import CODE, EITHER_WAY
from steadfit.tables.table import Sheet

# In order of preference, since a file of semicolons may have as many decimal commas. The last
# occurs in no text, and stands for a single column.
_SEPARATORS = "\t;|,\x1f"
_HEAD_BYTES = 1 << 20
# Given a whole file, Polars holds on to most of its bytes. Blocks keep the memory flat.
_BLOCK_BYTES = 1 << 23
_PLAIN_MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null")
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)


class _Layout(NamedTuple):
    separator: str
    header: list[str]
    header_row: int  # Counted from 1, as a spreadsheet does.
    header_lines: int  # The lines down to the header's end: more than its row if cells wrap.
    sample: list[list[str]]


def read_delimited(stream: BinaryIO, name: str, wanted: Sequence[str], as_text: bool) -> Sheet:
    """The cells of a text file: as floats if all are plain numbers, unless `as_text`."""
    if not as_text and (sheet := _read_numbers(stream, name, wanted)):
        return sheet
    stream.seek(0)
    text, is_plain_utf8 = _decode(stream.read(), name)
    if "\r" in text:
        text = re.sub(r"\r+\n", "\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n")
        text = text.replace("\r", "\n")
    head = text[: text.find("\n", _HEAD_BYTES) + 1 or None]
    layout = _find_layout(head, name, wanted)
    start = sum(map(len, islice(io.StringIO(head), layout.header_lines)))
    text = text[start:]
    cells = _cut_strictly(text, layout)
    if cells is None:
        cells = _cut_leniently(text, layout, name)
    return Sheet(cells, layout.header, layout.header_row + 1, layout.separator, not is_plain_utf8)


def _decode(data: bytes, name: str) -> tuple[str, bool]:
    """The text, and whether it was UTF-8 without a byte-order mark."""
    # Tables look like noise to the library's tests of prose, so none is rejected or ranked by
    # them: of the encodings that fit, the one that joins the most bytes into characters wins.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1e9
    )
    match = max(matches, key=lambda match: match.multi_byte_usage, default=None)
    if match is None or str(match).count("\0", 0, 1000) > min(len(data), 1000) // 5:
        raise InputError(
            f"{name} is not a table in UTF-8, UTF-16 with a byte-order mark or Windows-1252, "
            "nor an xlsx or Parquet file."
        )
    return str(match), match.encoding == "utf_8" and not match.bom


def _records(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Each row's cells, and the number of lines read so far."""
    csv.field_size_limit(1 << 30)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    return ((cells, reader.line_num) for cells in reader)


def _find_layout(head: str, name: str, wanted: Sequence[str]) -> _Layout:
    """The separator under which a header shows and the most rows are as wide as it is."""
    if not head.strip(_SEPARATORS + ' \n"'):
        raise InputError(f"{name} is empty.")
    keys = set(map(name_key, wanted))
    options = []
    for separator in _SEPARATORS:
        if separator not in head and separator != _SEPARATORS[-1]:
            continue
        records = list(islice(_records(head, separator), HEAD_ROWS))
        rows = [cells for cells, _ in records]
        widths = Counter(len(cells) for cells in rows if any(cells))
        check_width(max(widths, key=widths.__getitem__, default=0), name)
        index = find_header(rows, wanted)
        if index is not None:
            header, body = rows[index], [cells for cells in rows[index + 1 :] if cells]
            if (
                separator == "\t"
                and body
                and all(len(c) == len(header) + 1 and c[-1] for c in body)
            ):
                header = ["", *header]  # R writes no name above its row names.
            hits = len(keys.intersection(map(name_key, header)))
            agreeing = widths[len(header)] if len(header) > 1 else 0
            layout = _Layout(separator, header, index + 1, records[index][1], rows[index + 1 :])
            options.append(((hits, agreeing), layout))
    if not options:
        raise no_header(name)
    layout = max(options, key=lambda option: option[0])[1]
    check_width(len(layout.header), name)
    return layout


def _read_numbers(stream: BinaryIO, name: str, wanted: Sequence[str]) -> Sheet | None:
    """The table as floats, or None unless every cell below the header is a plain number."""
    head = (stream.read(_HEAD_BYTES) + stream.readline(_HEAD_BYTES)).replace(b"\r\n", b"\n")
    if b"\r" in head or b"\0" in head:  # Its lines do not end at the byte that Polars looks for.
        return None
    layout = _find_layout(_decode(head, name)[0], name, wanted)
    cells = {cell for row in layout.sample for cell in row}.difference(_PLAIN_MISSING)
    if not cells or not all(map(_PLAIN_NUMBER.fullmatch, cells)) or any(map(CODE.fullmatch, cells)):
        return None
    shows_point = any("." in cell and not EITHER_WAY.fullmatch(cell) for cell in cells)
    if layout.separator != "," and not shows_point:
        return None

    stream.seek(0)
    for _ in range(layout.header_lines):
        stream.readline()
    blocks = []
    try:
        while block := _next_block(stream):
            blocks.append(_parse(block, layout, pl.Float64, _PLAIN_MISSING))
    except pl.exceptions.PolarsError:
        return None
    return Sheet(pl.concat(blocks), layout.header, layout.header_row + 1, layout.separator)


def _next_block(stream: BinaryIO) -> bytes:
    """Whole lines, read in one piece so that they are copied once."""
    start = stream.tell()
    stream.seek(_BLOCK_BYTES, io.SEEK_CUR)
    size = _BLOCK_BYTES + len(stream.readline())
    stream.seek(start)
    return stream.read(size)


def _parse(
    data: bytes, layout: _Layout, dtype: type[pl.DataType], missing: Sequence[str] = ()
) -> pl.DataFrame:
    return pl.read_csv(
        data,
        has_header=False,
        separator=layout.separator,
        schema=dict.fromkeys(column_names(layout.header), dtype),
        null_values=list(missing) or None,
    )


def _cut_strictly(body: str, layout: _Layout) -> pl.DataFrame | None:
    """Text cells, or None if the rows are ragged or a quote stands in the middle of a cell."""
    inner = f'[^\n"{re.escape(layout.separator)}]'
    if not re.search(f'"(?<={inner}")(?={inner})', body):
        with suppress(pl.exceptions.PolarsError):
            return _parse(body.encode(), layout, pl.String)
    return None


def _cut_leniently(body: str, layout: _Layout, name: str) -> pl.DataFrame:
    width = len(layout.header)
    schema = dict.fromkeys(column_names(layout.header), pl.String)

    def rows() -> Iterator[list[str]]:
        # A quote that never closes would swallow the rest of the file, this mark included.
        end = "\x1e"
        records = _records(body.removesuffix("\n") + "\n" + end, layout.separator)
        for row, (cells, _) in enumerate(records, layout.header_row + 1):
            if cells == [end]:
                return
            if cells and cells[-1].endswith("\n" + end):
                raise InputError(f"Row {row} of {name} opens a quote that is never closed.")
            if any(map(str.strip, cells[width:])):
                raise InputError(
                    f"Row {row} of {name} has {len(cells)} cells, but the header has {width}: "
                    "put quotes round any cell that holds the separator."
                )
            yield cells[:width] + [""] * (width - len(cells))

    remaining = rows()
    batches = [pl.DataFrame(schema=schema)]
    while batch := list(islice(remaining, 50_000)):
        batches.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(batches)
