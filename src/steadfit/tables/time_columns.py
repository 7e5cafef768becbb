"""Decides whether a column holds dates or times, and in which order they are written."""

import re

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.tables.dates import (
    DAY,
    Dates,
    dates_from_serials,
    read_clock,
    read_dates,
    spell_digits,
)
from steadfit.tables.table import Table, is_mostly, refuse_strays, refuse_unread

# Under these names 45322 is a date. It is not under "sales per day", nor under "time".
_DATE_NAME = re.compile(
    r"(?i:(?:\b|_)(?<!to.)(?:date|datum|fecha)(?:\b|_)|^(?:day|tag|jour|d[ií]a)$)|[a-z]Date$"
)
_TIME_NAME = re.compile(
    r"(?i)yy(?:mm|$)|ymd|^(?:(?:date|time)_?)?(?:time|stamp|month|week|period)$"
)
# One number in 30 of the right size is a valid date, so this many distinct ones are no accident.
_LEAST_UNNAMED = 4
# Under any other name, this share of the numbers must be dates for the rest to count as mistakes.
_NEARLY_ALL = 0.9
# Years of two digits go without a note only from 2000 up to this one.
_LAST_PLAIN_YEAR = 2030


def dates_in_text(table: Table, name: str, values: pl.Series, *, insist: bool) -> pl.Series | None:
    """The column as dates, or None if most of it is not and the caller does not `insist`."""
    readings = _readings(table, name, values, table.reading.dates)
    # Dates that the stated order cannot read are a mistake, not categories.
    holds_dates = insist or _any_fits(values, readings)
    if not holds_dates and table.reading.dates:
        holds_dates = _any_fits(values, _readings(table, name, values, None))
    return _settle(table, name, values, readings) if holds_dates else None


def dates_in_numbers(
    table: Table, name: str, numbers: pl.Series, *, insist: bool
) -> pl.Series | None:
    """20240131, or a spreadsheet's serial 45322, as dates. None if the numbers are neither."""
    order = table.reading.dates or table.found[name].get("dates")
    is_date = insist or bool(_DATE_NAME.search(name))
    is_named = is_date or bool(_TIME_NAME.search(name))
    if not order and re.fullmatch(r"(?i)yy(?:yy)?mmdd", name):
        order = "ymd"
    dates = None
    for text in spell_digits(numbers, order, is_named):
        readings = _readings(table, name, text, order)
        best = max((dates.values for dates in readings.values()), key=pl.Series.count)
        # Months within one year are evenly spaced numbers either way, as serial numbers can be.
        is_telling = best.n_unique() >= _LEAST_UNNAMED and (
            (best.dt.day() > 1).any() or best.dt.year().n_unique() > 1
        )
        if (is_named and is_mostly(numbers, best)) or (
            (is_telling or order) and best.count() >= _NEARLY_ALL * numbers.count()
        ):
            dates = _settle(table, name, numbers, readings)
            break
    if dates is None and (is_date or (is_named and order)):
        dates = dates_from_serials(numbers, table.sheet.is_1904)
    if dates is not None:
        table.note(f"Read the numbers in {quote(name)} as dates.")
    return dates


def times_in_text(table: Table, name: str, values: pl.Series, *, insist: bool) -> pl.Series | None:
    """The column as times of day, or as durations if any lies outside a day. None if neither."""
    if insist or values.str.contains(r"^\d\d?\.00\.\d\d$").any():  # 18.00.00 is no date.
        values = values.str.replace(r"^(\d\d?)\.(\d\d)\.(\d\d)$", "${1}:${2}:${3}")
    if not (insist or values.str.contains(r"^-?\d+:").any()):
        return None
    elapsed = read_clock(values)
    if not (insist or is_mostly(values, elapsed)):
        return None
    advice = f", or pass --category {quote(name)} if the column holds categories"
    refuse_unread(table, name, values, elapsed, "a time like the rest", advice * (not insist))
    microseconds = elapsed.dt.total_microseconds()
    is_lap = values.str.contains(r"^\d+:\d\d[.,]")
    if is_lap.any():
        fault = "could be hours and minutes, but other cells there are minutes and seconds"
        refuse_strays(table, name, values.str.contains(r"^\d+:\d\d$"), fault)
        return elapsed
    is_clock = microseconds.is_between(0, DAY, closed="left").all()
    # 06:00 speaks for itself, but 5:30 may be minutes and seconds, or a ratio.
    if values.str.contains(r"^\d:\d\d$" if is_clock else r"^-?\d+:\d\d$").any():
        table.note(f"Read {quote(name)} as hours and minutes.")
    return (microseconds * 1000).cast(pl.Time) if is_clock else elapsed


def _readings(table: Table, name: str, text: pl.Series, order: str | None) -> dict[str, Dates]:
    earliest = table.found[name].get("century", "")
    return read_dates(
        text, order, int(earliest) if re.fullmatch("[12][0-9]{3}", earliest) else None
    )


def _any_fits(values: pl.Series, readings: dict[str, Dates]) -> bool:
    return any(is_mostly(values, dates.values) for dates in readings.values())


def _settle(table: Table, name: str, values: pl.Series, readings: dict[str, Dates]) -> pl.Series:
    """The one reading that makes a date of every cell, or an error that says why there is none."""
    most = max(dates.values.count() for dates in readings.values())
    rivals = {order: dates for order, dates in readings.items() if dates.values.count() == most}
    found = table.found[name]
    if found.get("dates") in rivals:
        rivals = {found["dates"]: rivals[found["dates"]]}
    order, best = next(iter(rivals.items()))
    fault = f"in the order {table.reading.dates}" if table.reading.dates else "like the rest"
    refuse_unread(table, name, values, best.values, f"a date {fault}")
    options = " or ".join(f"--dates {order}" for order in rivals)
    for dates in rivals.values():
        differs = dates.values != best.values
        refuse_strays(table, name, differs, f"is a date in more than one order: pass {options}")
    if best.needs_order and len(rivals) == 1:
        found["dates"] = order
    if best.short_years:
        first, last = best.short_years
        if last - first == 99:
            raise InputError(
                f"The years in {quote(name)} fill a century, so two digits cannot place them: "
                "write them with four."
            )
        found.setdefault("century", str(first - (99 - last + first) // 2))
        if first < 2000 or last > _LAST_PLAIN_YEAR:
            table.note(f"Read the two-digit years in {quote(name)} as {first} to {last}.")
    return best.values
