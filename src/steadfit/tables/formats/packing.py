"""Unpacks a table from a .gz, .bz2, .xz or .zip file."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING

from steadfit._base.errors import InputError
from steadfit._base.text import listing, quote
from steadfit.tables.formats.limits import check_expansion
from steadfit.tables.layout import name_key

if TYPE_CHECKING:
    from zipfile import ZipFile

ZIP = b"PK\x03\x04"
_MODULES = {rb"\x1f\x8b\x08": "gzip", rb"BZh[1-9]1AY&SY": "bz2", rb"\xfd7zXZ\x00": "lzma"}
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet")
# Files that describe the data.
_ABOUT = re.compile(r"(?i)^metadata|readme|licen[cs]e|\.(?:pdf|md|names)$")
_PIECE = 1 << 22
# An unpacked file larger than this waits on disk, so that it takes no more memory than a plain one.
_IN_MEMORY = 1 << 25


@contextmanager
def unpacked(stream: IO[bytes], name: str, member: str | None) -> Iterator[tuple[IO[bytes], bool]]:
    """What a packed `stream` holds, or else itself; and whether `member` chose among files."""
    size, _, start, _ = stream.seek(0, 2), stream.seek(0), stream.read(10), stream.seek(0)
    module = next((m for signature, m in _MODULES.items() if re.match(signature, start)), None)
    packed, was_chosen = None, False
    if module:
        packed = import_module(module).open(stream)
    elif start.startswith(ZIP):
        with damage_reported(name):
            archive = open_archive(stream, name)
            if _WORKBOOK_PARTS.isdisjoint(archive.namelist()):
                file, was_chosen = _only_table(archive, name, member)
                packed = archive.open(file)
    if packed is None:
        stream.seek(0)
        yield stream, False
        return

    from tempfile import SpooledTemporaryFile

    with packed, SpooledTemporaryFile(_IN_MEMORY) as plain:
        while True:
            with damage_reported(name):
                piece = packed.read(_PIECE)
            if not piece:
                break
            check_expansion(plain.tell() + len(piece), size, name)
            plain.write(piece)
        plain.seek(0)
        yield plain, was_chosen


def open_archive(stream: IO[bytes], name: str) -> "ZipFile":
    """A zip file whose stated sizes are within the limit."""
    from zipfile import ZipFile

    size = stream.seek(0, 2)
    archive = ZipFile(stream)
    check_expansion(sum(entry.file_size for entry in archive.infolist()), size, name)
    return archive


@contextmanager
def damage_reported(name: str) -> Iterator[None]:
    """Turn what the unpacking libraries raise for a bad file into one message."""
    from lzma import LZMAError
    from zipfile import BadZipFile

    try:
        yield
    except InputError:
        raise
    # RuntimeError is for a password or an unknown method, and SyntaxError for bad XML.
    except (
        *(BadZipFile, LZMAError, zlib.error, EOFError, OSError),
        *(LookupError, RuntimeError, SyntaxError, ValueError),
    ):
        raise damaged(name) from None


def damaged(name: str) -> InputError:
    """The error for a packed file that does not open."""
    return InputError(
        f"{name} cannot be opened as a workbook or packed table: it is damaged, has a password or "
        "is another kind of file."
    )


def _only_table(archive: "ZipFile", name: str, member: str | None) -> tuple[str, bool]:
    files = [
        file
        for file in archive.namelist()
        if not file.endswith("/") and not re.search(r"(?:^|/)(?:\.[^/]|__MACOSX)", file)
    ]
    for file in files if member else ():
        path = PurePosixPath(file)
        if name_key(member or "") in map(name_key, (file, path.name, path.stem)):
            return file, True
    data = [file for file in files if not _ABOUT.search(PurePosixPath(file).name)] or files
    tables = [file for file in data if file.lower().endswith(_TABLE_SUFFIXES)] or [
        file for file in data if not _ABOUT.search(file)
    ]
    if not tables:
        raise InputError(f"{name} holds no table.")
    if len(tables) > 1:
        raise InputError(
            f"{name} holds {listing([quote(file) for file in tables])}: pick one with --sheet."
        )
    return tables[0], False
