"""Cuts a workbook's sheet into text cells, so that it is read by the same rules as a CSV file."""

import re
from collections.abc import Callable, Sequence

import fastexcel
import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import listing, quote
from steadfit.tables.formats.limits import check_cells, check_width
from steadfit.tables.formats.packing import damaged
from steadfit.tables.formats.survey import Block, Survey
from steadfit.tables.layout import (
    HEAD_ROWS,
    column_names,
    count_wanted,
    find_header,
    is_position,
    name_key,
)
from steadfit.tables.sheet import Header, Reading, Sheet

# A workbook holds a time or a duration as a date that many days after its first. Real dates come
# later than this, or else are whole days.
_LONGEST_DAYS = 1_000
_EARLY_DATE = r"^(?:1899|190\d)-\d\d-\d\d "
_DAY = 86_400_000  # In milliseconds.


def read_workbook(data: bytes, name: str, wanted: Sequence[str], reading: Reading) -> Sheet:
    """The named sheet, or else the first visible one that has the `wanted` columns."""
    survey = Survey(data, name)
    try:
        book = fastexcel.read_excel(data)
        title, header = _choose_sheet(book, survey, wanted, reading)
        cells = _cells(book, title, survey.check(title))
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise damaged(name) from None
    except BaseException as error:  # A panic in Rust is no Exception, and its class is private.
        if type(error).__name__ != "PanicException":
            raise
        raise damaged(name) from None
    check_cells(cells, name)
    notes: tuple[str, ...] = ()
    if reading.sheet is None and len(book.sheet_names) > 1:
        notes = (f"Read the sheet {quote(title)} of {name}; --sheet picks another.",)
    cells.columns = column_names(header.names)
    body = cells.slice(header.row)
    return Sheet(body, header, needs_bom=True, is_1904=survey.is_1904, notes=notes)


def _choose_sheet(
    book: fastexcel.ExcelReader, survey: Survey, wanted: Sequence[str], reading: Reading
) -> tuple[str, Header]:
    sheet, name = reading.sheet, survey.name
    titles = [t for t in book.sheet_names if sheet is None or name_key(t) == name_key(sheet)]
    if not titles and sheet and is_position(sheet, len(book.sheet_names)):
        titles = [book.sheet_names[int(sheet) - 1]]
    if not titles:
        sheets = listing([quote(title) for title in book.sheet_names])
        raise InputError(f"{name} has no sheet {quote(sheet)}, only {sheets}.")
    found, errors = [], []
    for title in titles:
        try:
            header = _header(book, survey, title, wanted, reading)
        except InputError as error:  # It matters only if no other sheet will do.
            errors.append(error)
            continue
        if header is None:
            continue
        absent = [n for n in wanted if not is_position(n, len(header.names))]
        absent = [n for n in absent if not count_wanted(header.words, [n])]
        # With no names to go by, a cover sheet is known by its lack of numbers.
        is_table = count_wanted(header.words, wanted) or header.is_evident or header.is_absent
        if is_table and not absent:
            return title, header
        found.append((title, header))
    if errors or not found:
        raise errors[0] if errors else InputError(f"{name} is empty.")
    return found[0]


def _header(
    book: fastexcel.ExcelReader, survey: Survey, title: str, wanted: Sequence[str], reading: Reading
) -> Header | None:
    """A sheet's header, or None if the sheet is empty or hidden."""
    blocks = survey.check(title)
    try:
        sheet = _load(book, title, "string", HEAD_ROWS)
    except fastexcel.FastExcelError as error:
        if value := re.search(r"cell error value '(.*)'", str(error)):
            raise InputError(
                f"A formula in the sheet {quote(title)} of {survey.name} shows the error "
                f"{quote(value[1])}: correct or empty its cell."
            ) from None
        raise
    if not sheet.width or (reading.sheet is None and sheet.visible != "visible"):
        return None
    check_width(sheet.width, survey.name)
    text = _by_column(_without_midnight, sheet.to_polars())
    return find_header(_with_blocks(text, sheet, blocks).fill_null("").rows(), wanted, reading)


def _load(
    book: fastexcel.ExcelReader, title: str, dtype: fastexcel.DType, rows: int | None = None
) -> fastexcel.ExcelSheet:
    return book.load_sheet(title, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)


def _cells(book: fastexcel.ExcelReader, title: str, blocks: list[Block]) -> pl.DataFrame:
    """The whole sheet as text, without the flaws of fastexcel's spelling."""
    sheet = _load(book, title, "string")
    text = _by_column(_unrounded, sheet.to_polars(), _load(book, title, "float").to_polars())
    if any(column.str.contains(_EARLY_DATE).any() for column in text):
        text = _by_column(_as_clock, text, _load(book, title, "duration").to_polars())
    return _with_blocks(_by_column(_without_midnight, text), sheet, blocks)


def _by_column(change: Callable[..., pl.Series], *frames: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame(list(map(change, *frames)))


def _unrounded(text: pl.Series, exact: pl.Series) -> pl.Series:
    """Numbers with every digit, where fastexcel gives 9 decimals."""
    was_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(was_rounded, text)


def _without_midnight(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^(\d{4}-\d\d-\d\d)[ T]00:00:00$", "${1}")


def _as_clock(text: pl.Series, elapsed: pl.Series) -> pl.Series:
    """Times and durations as 36:15:00, where fastexcel gives dates round 1900."""
    total = elapsed.dt.total_milliseconds()
    known = total.drop_nulls()
    is_days = ((known % _DAY == 0) & (known > 0)).all()
    if is_days or (known > _LONGEST_DAYS * _DAY).any():
        return text
    size = total.abs()
    hours, minutes, seconds = (
        part.cast(pl.String).str.zfill(2)
        for part in (size // 3_600_000, size // 60_000 % 60, size // 1000 % 60)
    )
    fraction = ("." + (size % 1000).cast(pl.String).str.zfill(3)).replace(".000", "")
    clock = hours + ":" + minutes + ":" + seconds + fraction
    clock = ("-" + clock).zip_with((total < 0).fill_null(False), clock)
    return clock.zip_with(total.is_not_null(), text).alias(text.name)


def _with_blocks(
    text: pl.DataFrame, sheet: fastexcel.ExcelSheet, blocks: list[Block]
) -> pl.DataFrame:
    """Give each cell its block's value. A title or footnote across the table stays one cell."""
    if not blocks:
        return text
    offset = sheet.selected_columns[0].absolute_index  # Empty columns on the left are not loaded.
    filled = text.select(pl.sum_horizontal(pl.all().is_not_null())).to_series().to_numpy()
    given = pl.Series([block.text for block in blocks], dtype=pl.String)
    values = pl.concat([given, *text.get_columns()])
    sources = np.arange(len(given), len(values)).reshape(text.width, text.height)
    for index, (rows, columns, own) in enumerate(blocks):
        top, left = rows.start, columns.start - offset
        is_inside = 0 <= top < text.height and 0 <= left < text.width
        if is_inside and (own or len(columns) == 1 or filled[top] > 1):
            source = index if own else sources[left, top]
            sources[left : left + len(columns), top : rows.stop] = source
    named = zip(sources, text.columns, strict=True)
    return pl.DataFrame([values.gather(source).alias(name) for source, name in named])
