"""Reads dates, times and durations in their usual spellings. Times with a zone become UTC."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

#: The orders in which a date of three bare numbers can be meant.
ORDERS = ("dmy", "mdy", "ymd")
DAY = 86_400_000_000  # In microseconds.

_MOMENT = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?<day>.{1,40}?)"
    r"(?:(?:t|,? +(?:at )?)(?<hour>[01]?[0-9]|2[0-4]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?<east>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_CLOCK = (
    r"^(?<sign>-?)(?:(?<hour>[0-9]{1,6}):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<half>[ap]m)?"
    r"|(?<lap_minute>[0-9]{1,3}):(?<lap_second>[0-5][0-9][.,][0-9]+))$"
)
_N, _YEAR, _SHORT, _MONTH = r"\d\d?", r"\d{4}", r"\d\d", r"[a-z]{3,9}"
_Spelling = tuple[tuple[str, ...], str]
# Each spelling's fields and its format. A month without a day means its first.
_CLEAR: list[_Spelling] = [
    ((_YEAR, _N, _N), "%Y-%m-%d"),
    ((_N, _MONTH, _YEAR), "%d-%B-%Y"),
    ((_N, _MONTH, _SHORT), "%d-%B-%y"),
    ((_MONTH, _N, _YEAR), "%B-%d-%Y"),
    ((_YEAR, _MONTH, _N), "%Y-%B-%d"),
    ((_YEAR, _SHORT), "%Y-%m"),
    ((_N, _YEAR), "%m-%Y"),
    ((_MONTH, _YEAR), "%B-%Y"),
    ((_YEAR, _MONTH), "%Y-%B"),
    ((_SHORT, _MONTH), "%y-%B"),
]
_BY_ORDER: dict[str, list[_Spelling]] = {
    "dmy": [((_N, _N, _YEAR), "%d-%m-%Y"), ((_N, _N, _SHORT), "%d-%m-%y")],
    "mdy": [((_N, _N, _YEAR), "%m-%d-%Y"), ((_N, _N, _SHORT), "%m-%d-%y")],
    "ymd": [((_SHORT, _N, _N), "%y-%m-%d")],
}
# Between 1927 and 2119. A spreadsheet counts its days from the last but one of 1899.
_SERIALS, _SERIAL_OF_1970, _DAYS_TO_1904 = (10_000, 80_000), 25_569, 1_462


class Dates(NamedTuple):
    """A column read in one order. A cell that is no date is null."""

    values: pl.Series
    #: Whether some cell depends on the order.
    needs_order: bool = False
    #: The first and last of the years that were written with two digits, if any were.
    short_years: tuple[int, int] | None = None


def read_dates(
    cells: pl.Series, order: str | None, earliest: int | None = None
) -> dict[str, Dates]:
    """Tidy text read in each plausible order, or in `order` alone.

    Years of two digits fall in the century from `earliest`, or else form one run.
    """
    parts = cells.str.to_lowercase().str.extract_groups(_MOMENT).struct.unnest()
    days = parts["day"].drop_nulls().unique()
    places = parts["day"].cast(pl.Enum(days)).to_physical().cast(pl.Int64)
    since_midnight = parts.select(_as_duration(_seconds() - _zone_seconds())).to_series()
    dashed = days.clear(len(days)) if _are_seasons(days) else _dashed(days)
    readings = {}
    for each in [order] if order else _plausible_orders(days):
        spellings = _CLEAR + _BY_ORDER[each]
        short = _parse(dashed, [spelling for spelling in spellings if "%y" in spelling[1]])
        short, years = _in_one_run(short, earliest)
        full = _parse(dashed, [spelling for spelling in spellings if "%Y" in spelling[1]])
        dates = full.fill_null(short).cast(pl.Datetime("us"))
        midnights = dates.gather(places)
        needs_order = _parse(dashed, _BY_ORDER[each]).count() > 0
        readings[each] = Dates(midnights + since_midnight, needs_order, years)
    return readings


def _are_seasons(days: pl.Series) -> bool:
    """Whether these are years such as 2009-10 and 2010-11, which look like months."""
    years = days.str.extract_groups(r"^[0-9]{2}([0-9]{2})[-/]([0-9]{2})$").struct.unnest()
    first, second = years.cast(pl.Int64)
    return first.count() > 1 and bool(((first + 1) % 100 == second).all())


def _plausible_orders(days: pl.Series) -> list[str]:
    if days.str.contains(r"^\d\d?\.\d\d?\.\d+$").any():  # Nobody writes month.day.year.
        return ["dmy"]
    if days.str.contains(r"^\d\d-\d\d-\d\d$").any():
        return list(ORDERS)
    return ["dmy", "mdy"] if days.str.contains(r"^\d\d?\D\d\d?\D").any() else ["ymd"]


def _dashed(days: pl.Series) -> pl.Series:
    """Each day's fields with dashes between them, and a quarter as its first month."""
    return (
        days.str.replace(r"^\d\d\W+[a-z]+$", "")  # 25 Mar has no year.
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
        .str.replace(r"\bsept\b", "sep")
        .str.replace(r"^([a-z]{3})-(\d\d)$", "${2}-${1}")  # Excel's Jan-99.
        .str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
        .str.replace(r"^(\d{4})-?m(\d\d)$", "${1}-${2}")
        .str.replace(r"^(\d{4})[年](\d\d?)月(\d\d?)日$", "${1}-${2}-${3}")
        .str.replace_all(r"[-/., ]+", "-")
        .str.replace(r"^(q[1-4])-(\d{4})$", "${2}${1}")
        .str.replace(r"^(\d{4})-?(q[1-4])$", "${1}-${2}")
        .str.replace_many(["q1", "q2", "q3", "q4"], ["01", "04", "07", "10"])
    )


def _parse(dashed: pl.Series, spellings: Sequence[_Spelling]) -> pl.Series:
    day = pl.col("day")
    date = pl.coalesce(
        pl.when(day.str.contains(f"^{'-'.join(fields)}$"))
        .then(day if len(fields) == 3 else day + "-1")
        .str.to_date(spelling if len(fields) == 3 else spelling + "-%d", strict=False)
        for fields, spelling in spellings
    )
    return pl.DataFrame({"day": dashed}).select(date).to_series()


def _in_one_run(dates: pl.Series, earliest: int | None) -> tuple[pl.Series, tuple[int, int] | None]:
    """Move dates by whole centuries, so that their years lie as close together as they can."""
    if not dates.count():
        return dates, None
    parsed = dates.dt.year()
    if earliest is None:
        seen = np.unique(parsed.drop_nulls().to_numpy() % 100)
        gaps = (seen - np.roll(seen, 1) - 1) % 100
        # A run starts after a gap, and has its middle between 1950 and 2050. Where scattered
        # years leave two gaps of a like size, the past is likelier than the future.
        starts = seen + np.where(seen + (99 - gaps) / 2 < 50, 2000, 1900)
        earliest = int(starts[2 * gaps >= gaps.max()].min())
    years = earliest + (parsed - earliest) % 100
    moved = dates.dt.offset_by((years - parsed).cast(pl.String) + "y")
    known = years.drop_nulls().sort()
    return moved, (known[0], known[-1])


def read_clock(cells: pl.Series) -> pl.Series:
    """06:00, 6:00 pm, 36:15:00 and a lap's 1:23.4 as durations. Other cells are null."""
    parts = cells.str.to_lowercase().str.extract_groups(_CLOCK).struct.unnest()
    seconds = _seconds() + 60 * _field("lap_minute") + _field("lap_second")
    signed = pl.when(pl.col("sign") == "-").then(-seconds).when(pl.col("sign") == "").then(seconds)
    return parts.select(_as_duration(signed)).to_series()


def _field(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)


def _seconds() -> pl.Expr:
    half = pl.col("half")
    on_dial = _field("hour") % 12 + 12 * (half == "pm")
    hour = pl.when(half.is_null()).then(_field("hour")).otherwise(on_dial)
    return 3600 * hour + 60 * _field("minute") + _field("second")


def _zone_seconds() -> pl.Expr:
    east = pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    return east * (3600 * _field("zone_hour") + 60 * _field("zone_minute"))


def _as_duration(seconds: pl.Expr) -> pl.Expr:
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def dates_from_serials(numbers: pl.Series, is_1904: bool) -> pl.Series | None:
    """A spreadsheet's 45322 as a date, or None if the numbers are not all of that size."""
    if not numbers.count() or not numbers.is_between(*_SERIALS).all():
        return None
    days = numbers - _SERIAL_OF_1970 + _DAYS_TO_1904 * is_1904
    return ((days * 86_400_000).round().cast(pl.Int64) * 1000).cast(pl.Datetime("us"))


def spell_digits(numbers: pl.Series, order: str | None, is_named: bool) -> list[pl.Series]:
    """The ways in which whole numbers such as 20240131 could be dates, as text for `read_dates`.

    The year comes first, in full, unless the column `is_named` as dates or an `order` is given.
    """
    top = numbers.drop_nulls().head(100)
    if top.is_empty() or not ((top % 1 == 0) & (top > 10_000)).all():
        return []
    whole = numbers.cast(pl.Int64, strict=False)
    digits = whole.set((whole != numbers).fill_null(False), None).cast(pl.String)
    year, two = r"(1[89]\d\d|2[01]\d\d)", r"(\d\d)"
    forms = {
        f"{year}{two}{two}": "$1-$2-$3",
        f"{year}{two}{two}{two}": "$1-$2-$3 $4:00",
        f"{year}{two}{two}{two}{two}": "$1-$2-$3 $4:$5",
        f"{year}{two}{two}{two}{two}{two}": "$1-$2-$3 $4:$5:$6",
        f"{year}{two}": "$1-$2",
    }
    if is_named or order:
        forms[rf"(\d\d?){two}{year}"] = "$1/$2/$3"
    if is_named and order:
        forms[f"{two}{two}{two}"] = "$1-$2-$3"
    spellings = []
    for pattern, spelling in forms.items():
        padded = digits.str.zfill(6) if pattern == two * 3 else digits
        if 2 * padded.drop_nulls().head(100).str.contains(f"^{pattern}$").sum() > len(top):
            spellings.append(
                padded.str.replace(f"^{pattern}$", re.sub(r"\$(\d)", r"${\1}", spelling))
            )
    return spellings
