"""Gives a column its meaning: numbers, dates or categories.

The majority of the cells decides. The rest must then be missing, or the first of them is quoted
in an error: a stray word never turns numbers into categories.
"""

import re
from collections.abc import Mapping

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.frames.encoding import as_labels
from steadfit.tables.dates import dates_from_numbers, read_dates
from steadfit.tables.numbers import CODE
from steadfit.tables.table import MISSING, Table, without

_DATE_NAME = re.compile(r"(?i)(?:\b|_)(?:date|datum|fecha)(?:\b|_)")
_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uid|uuid|key|index|idx|no|nr|number|code|sku|ref)\.?$)"
    r"|[a-z](?:ID|Id)$|^#$"
    r"|(?i:^id[\W_]|^unnamed|^__index_level|^(?:row|rownames?|rowid|obs|observation|record|case"
    r"|serial|subject|patient|customer|account|invoice|ticket)$)"
)


def read_column(
    table: Table, name: str, kind: str | None = None, style: Mapping[str, str] | None = None
) -> pl.Series:
    """A column as floats, as times or as text, with null for a missing value.

    `kind` is "number", "date" or "category". Without it the cells decide.
    """
    if style and style.get("unit") and table.unit(name) not in ("", style["unit"]):
        raise InputError(
            f"The column {quote(name)} is in {quote(table.unit(name))}, but the model was fitted "
            f"on {quote(style['unit'])}."
        )
    cells = table.cells(name)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(f"The column {quote(name)} holds {cells.dtype}, which cannot be fitted.")
    if kind == "category" or (kind is None and is_named_category(table, name)):
        return as_labels(cells).alias(name)
    if cells.dtype == pl.Datetime:
        if kind == "number":
            raise InputError(f"The column {quote(name)} holds dates, where numbers are needed.")
        return cells.alias(name)

    values, numbers = table.values(name), table.numbers(name)
    if kind is None and _holds_codes(table, name):
        return without(cells, MISSING).alias(name)
    if kind == "number" or _is_mostly(values, numbers):
        _check_numbers(table, name, values, numbers, may_be_categories=kind is None)
        if kind == "date" or (kind is None and _DATE_NAME.search(name)):
            if (dates := dates_from_numbers(numbers)) is not None:
                table.note(f"Read the numbers in {quote(name)} as dates.")
                return dates.alias(name)
            if kind == "date":
                refuse_strays(table, name, values.is_not_null(), "is not a date")
        return numbers.alias(name)
    if kind == "date" or values.str.contains(r"\d.*\d").any():
        dates = _dates(table, name, values, insist=kind == "date")
        if dates is not None:
            return dates.alias(name)
    return without(cells, MISSING).alias(name)


def is_named_category(table: Table, name: str) -> bool:
    """Whether --category names this column."""
    return name in map(table.find, table.reading.categories)


def only_identifies_rows(table: Table, name: str, column: pl.Series) -> bool:
    """Whether a column is text that seldom repeats, or distinct whole numbers named like an ID."""
    if column.dtype == pl.String:
        distinct = column.drop_nulls().n_unique()
        return distinct > 0.9 * column.count() and not is_named_category(table, name)
    if column.dtype == pl.Float64 and (not table.header[name] or _ID_NAME.search(name)):
        known = column.drop_nulls()
        return bool((known % 1 == 0).all()) and known.n_unique() == len(known)
    return False


def _holds_codes(table: Table, name: str) -> bool:
    """Whether the column is all digits, and padded with zeros near its top."""
    values = table.values(name)
    if values.dtype != pl.String:
        return False
    top = values.head(int((table.row_numbers[:100] <= 100).sum()) or 100)
    return top.str.contains(f"^{CODE.pattern}$").any() and values.str.contains(r"^\d+$").all()


def _is_mostly(values: pl.Series, parsed: pl.Series) -> bool:
    """Whether half of the cells, or of the distinct cells, were parsed."""
    if 2 * parsed.count() >= values.count():
        return True
    return 2 * parsed.drop_nulls().n_unique() > values.drop_nulls().n_unique()


def _check_numbers(
    table: Table, name: str, values: pl.Series, numbers: pl.Series, *, may_be_categories: bool
) -> None:
    if values.count() and not numbers.count():
        fault = "is not a number, nor is any other cell there: choose a column of numbers"
        refuse_strays(table, name, values.is_not_null(), fault)
    if numbers.count() < values.count():
        advice = "correct or empty the cell"
        if may_be_categories:
            advice += f", or pass --category {quote(name)} if the column holds categories"
        is_stray = values.is_not_null() & numbers.is_null()
        refuse_strays(table, name, is_stray, f"is not a number like the rest: {advice}")
    refuse_strays(table, name, numbers.is_infinite(), "is infinite: correct or empty the cell")
    if values.dtype != pl.String:
        return
    parsed = table.parsed(name)
    if table.mark(name) is None:
        differs = (parsed.by_mark["."] != parsed.by_mark[","]).gather(table.positions)
        # Between tabs, a point in every cell is how programs write three decimals.
        if table.sheet.separator != "\t" or not values.str.contains(".", literal=True).all():
            refuse_strays(
                table,
                name,
                differs,
                "could have decimals or thousands: pass --decimal point or --decimal comma",
            )
    if parsed.unit == "%":
        table.note(f"Read the percentages in {quote(name)} as fractions: 50% is 0.5.")
    elif parsed.unit:
        table.note(f"Read {quote(name)} as numbers in {quote(parsed.unit)}.")


def _dates(table: Table, name: str, values: pl.Series, *, insist: bool) -> pl.Series | None:
    readings = read_dates(values, table.reading.dates)
    best = max(readings.values(), key=pl.Series.count)
    if not (insist or _is_mostly(values, best)):
        # Dates that the stated order cannot read are a mistake, not categories.
        free = read_dates(values, None).values() if table.reading.dates else ()
        if not any(_is_mostly(values, dates) for dates in free):
            return None
    is_stray = values.is_not_null() & best.is_null()
    fault = f"in the order {table.reading.dates}" if table.reading.dates else "like the rest"
    refuse_strays(table, name, is_stray, f"is not a date {fault}: correct or empty the cell")
    rivals = {order: dates for order, dates in readings.items() if dates.count() == best.count()}
    options = " or ".join(f"--dates {order}" for order in rivals)
    for dates in rivals.values():
        refuse_strays(
            table, name, dates != best, f"is a date in more than one order: pass {options}"
        )
    return best


def refuse_strays(table: Table, name: str, is_stray: pl.Series, fault: str) -> None:
    """Stop at the first marked cell, quoting it with its row."""
    if is_stray.any():
        row = int(is_stray.arg_true()[0])
        raise InputError(
            f"{quote(table.cells(name)[row])} in row {table.row_numbers[row]} of the column "
            f"{quote(name)} {fault}."
        )
