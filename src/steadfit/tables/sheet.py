"""What goes into a format's reader, and what comes out."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import quote


@dataclass(frozen=True)
class Reading:
    """The options that settle what a file leaves open."""

    sheet: str | None = None
    decimal: str | None = None
    dates: str | None = None
    categories: tuple[str, ...] = ()
    keep_totals: bool = False
    missing: tuple[str, ...] = ()
    keep_codes: bool = False
    encoding: str | None = None
    header: int | None = None  # Its row, from 1, or 0 for none.

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal is point or comma, not {quote(self.decimal)}.")
        if self.dates not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"--dates is dmy, mdy or ymd, not {quote(self.dates)}.")
        if self.header is not None and (type(self.header) is not int or self.header < 0):
            raise InputError(f"--header is a row's number, or 0 for none, not {self.header!r}.")

    @property
    def needs_text(self) -> bool:
        """Whether plain numbers could mean something else under these options."""
        return self.decimal == "," or bool(self.categories)


class Header(NamedTuple):
    """Where a table starts, and what its columns are called."""

    #: Each column's name, which may be blank or repeated.
    names: list[str]
    #: The number of rows down to that of the names. With no such row, the number above the data.
    row: int = 0
    #: Each column's cells in all the rows of the header. It answers to any of them.
    labels: list[list[str]] | None = None
    #: The number of rows below the names that still belong to the header, such as units.
    tail: int = 0
    #: Whether words stand over columns of numbers, which shows that the row is a header.
    is_evident: bool = False
    #: Whether the names are only the columns' positions.
    is_absent: bool = False

    @property
    def words(self) -> list[str]:
        """All that the columns answer to."""
        return [*self.names, *(text for label in self.labels or () for text in label)]


class Sheet(NamedTuple):
    """What a format's reader finds: every row below the names, empty ones included."""

    cells: pl.DataFrame  # Its names are tidy and distinct.
    header: Header
    separator: str | None = None  # None unless the file is text.
    encoding: str | None = None  # As Python names it.
    needs_bom: bool = False  # Whether its owner's tools need a mark to recognise UTF-8.
    is_1904: bool = False  # Whether a workbook counts its days from 1904.
    notes: tuple[str, ...] = ()
