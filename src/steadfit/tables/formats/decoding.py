"""From bytes to text, in one library call."""

import codecs

import charset_normalizer

from steadfit._base.errors import InputError
from steadfit._base.text import quote


def decode(data: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding, in which "utf_8" stands for UTF-8 without a byte-order mark."""
    if encoding:
        try:
            text = data.decode(encoding).removeprefix("\ufeff")
        except LookupError:
            raise InputError(f"--encoding knows no {quote(encoding)}: try cp1251 or gbk.") from None
        except UnicodeError:
            raise InputError(f"{name} is not in {encoding}: pass another --encoding.") from None
        return text, codecs.lookup(encoding).name.replace("-", "_")
    # A table is no prose, and may mention any charset in a cell. So the library is given nothing
    # to judge, and takes the first of these encodings that fits.
    found = charset_normalizer.from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=1e9,
        preemptive_behaviour=False,
    ).best()
    if found is None:
        raise not_text(name)
    return str(found), found.encoding + "_sig" * found.bom


def not_text(name: str) -> InputError:
    """The error for bytes that make no table."""
    return InputError(
        f"{name} is not a table in UTF-8, UTF-16 with a byte-order mark or Windows-1252, nor a "
        "workbook or Parquet file: if it is text, name its encoding with --encoding."
    )
