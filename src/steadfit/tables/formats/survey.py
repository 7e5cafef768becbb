"""Reads from a workbook's XML what fastexcel does not tell: how far each sheet reaches, which
cells are merged, an ods file's times, and the year from which days are counted.

The reach must be known first, since fastexcel takes memory for every cell within it.
"""

import io
import posixpath
import re
from collections.abc import Iterator
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.tables.formats.limits import check_expansion, check_extent
from steadfit.tables.formats.packing import ZIP, damage_reported, open_archive

_PIECE = 1 << 23
_SHORT_TEXT = 200  # With its tags. The limit on cells bounds what texts this short come to.
_ADDRESS = r"([A-Z]{1,3})([0-9]{1,9})"
# A cell's tag, unless it closes at once and so holds only a format.
_FILLED_CELL = rf"""<(?:\w+:)?c\s(?:[^<>]*\s)?r=["']{_ADDRESS}["'](?:[^<>]*[^<>/])?>\s*<[^/]"""
_MERGE = rf"""<(?:\w+:)?mergeCell\s+ref=["']{_ADDRESS}:{_ADDRESS}"""
_SHARED_TEXT = r"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>[0-9]{1,9}"""
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_TIME = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}time-value"


class Block(NamedTuple):
    """Cells, counted from 0, that share one value: `text`, or that of the first if merged."""

    rows: range
    columns: range
    text: str | None = None


class Survey:
    """An xlsx or ods file's structure. An old xls file cannot reach far, and is not surveyed."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.is_1904 = False
        self._size = len(data)
        self._parts: dict[str, str] = {}
        self._blocks: dict[str, list[Block]] = {}
        if not data.startswith(ZIP):
            return
        with damage_reported(name):
            self._archive = open_archive(io.BytesIO(data), name)
            files = self._archive.namelist()
            if "xl/workbook.bin" in files:
                raise InputError(f"{name} is a binary workbook: save it as xlsx.")
            if "content.xml" in files:  # All its sheets are loaded as it opens.
                self._blocks = dict(_survey_ods(self._archive.open("content.xml"), name, len(data)))
            else:
                self._parts, self.is_1904 = _list_xlsx(self._archive)
                self._lengths = _text_lengths(self._archive)

    def check(self, title: str) -> list[Block]:
        """Refuse a sheet that reaches too far, and return its blocks."""
        if title in self._parts and title not in self._blocks:
            with damage_reported(self.name), self._archive.open(self._parts[title]) as part:
                name = _sheet_name(title, self.name)
                blocks, text = _survey_xlsx(part, name, self._lengths)
            check_expansion(text, self._size, name)
            self._blocks[title] = blocks
        return self._blocks.get(title, [])


def _sheet_name(title: str, name: str) -> str:
    return f"The sheet {quote(title)} of {name}"


def _list_xlsx(archive: ZipFile) -> tuple[dict[str, str], bool]:
    """Each sheet's file in the archive, and whether the 1904 system is in use."""
    files = {file.lower().replace("\\", "/"): file for file in archive.namelist()}
    book = ElementTree.fromstring(archive.read(files["xl/workbook.xml"]))
    links = ElementTree.fromstring(archive.read(files["xl/_rels/workbook.xml.rels"]))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    parts = {}
    for sheet in book.iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        target = targets.get(link, "").lower()
        for path in (posixpath.normpath(posixpath.join("xl", target)), target):
            if path.lstrip("/") in files:
                parts[sheet.get("name", "")] = files[path.lstrip("/")]
    is_1904 = any(s.get("date1904") in ("1", "true") for s in book.iterfind("{*}workbookPr"))
    return parts, is_1904


def _text_lengths(archive: ZipFile) -> pl.Series:
    """The length of each text, which the file holds once however many cells show it."""
    files = [file for file in archive.namelist() if file.lower().endswith("sharedstrings.xml")]
    texts = archive.read(files[0]).split(b"si>")[1:] if files else []
    return pl.Series([len(text) for text in texts[::2]], dtype=pl.Int64)


def _survey_xlsx(part: IO[bytes], name: str, lengths: pl.Series) -> tuple[list[Block], int]:
    """A sheet's blocks, and the bytes of its long texts in all.

    The XML is searched as text, since a parser in Python would take longer than the reading.
    """
    rows = columns = filled = size = 0
    lengths = lengths * (lengths > _SHORT_TEXT)
    blocks, rest = [], b""
    while piece := part.read(_PIECE):
        text = pl.Series([(rest + piece).decode("latin-1")])
        rest = piece[-200:]  # A tag may straddle two pieces. Seeing it twice does no harm.
        tags = text.str.extract_all(_FILLED_CELL)[0]
        if len(tags):
            letters, numbers = tags.str.extract_groups(f"r=.{_ADDRESS}").struct.unnest()
            rows = max(rows, numbers.cast(pl.Int64).sort()[-1])
            columns = max(columns, *map(_column, letters.unique()))
            filled += len(tags)
        if lengths.sum():
            shown = text.str.extract_all(_SHARED_TEXT)[0].str.extract(r"(\d+)$").cast(pl.Int64)
            size += int(lengths.gather(shown.filter(shown < len(lengths))).sum())
        for tag in text.str.extract_all(_MERGE)[0]:
            (left, top), (right, bottom) = re.findall(_ADDRESS, tag)
            across = range(_column(left) - 1, _column(right))
            blocks.append(Block(range(int(top) - 1, int(bottom)), across))
    check_extent(rows, columns, filled, name)
    return blocks, size


def _column(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _survey_ods(content: IO[bytes], name: str, packed: int) -> Iterator[tuple[str, list[Block]]]:
    """Each sheet's title and blocks. One element may stand for many rows or cells."""

    def times(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_TABLE}number-{what}", 1))

    row = rows = columns = filled = size = 0
    blocks: list[Block] = []
    for _, element in ElementTree.iterparse(content):
        if element.tag == _TABLE + "table-row":
            column, below = 0, row + times(element, "rows-repeated")
            for cell in element:
                after = column + times(cell, "columns-repeated")
                if len(cell) or any("value" in key for key in cell.attrib):
                    rows, columns, filled = below, max(columns, after), filled + 1
                    size += (below - row) * (after - column) * sum(map(len, cell.itertext()))
                    if time := re.fullmatch(r"(-?)PT(\d+)H(\d+)M([\d.]+)S", cell.get(_TIME, "")):
                        text = "{}{}:{:0>2}:{:0>2}".format(*time.groups())
                        blocks.append(Block(range(row, below), range(column, after), text))
                    down, across = times(cell, "rows-spanned"), times(cell, "columns-spanned")
                    if down * across > 1:
                        blocks.append(Block(range(row, row + down), range(column, column + across)))
                column = after
            row = below
            element.clear()
        elif element.tag == _TABLE + "table":
            title = element.get(_TABLE + "name", "")
            check_extent(rows, columns, filled, _sheet_name(title, name))
            check_expansion(size, packed, name)
            yield title, blocks
            row = rows = columns = filled = 0
            blocks = []
