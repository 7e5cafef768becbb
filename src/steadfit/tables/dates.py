"""Reads dates and times in their usual spellings. Times with a zone become UTC."""

import polars as pl

#: The orders in which a date of three bare numbers can be meant.
ORDERS = ("dmy", "mdy", "ymd")

_MOMENT = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(?<day>.+?)"
    r"(?:(?:t|,? +(?:at )?)(?<hour>[01]?[0-9]|2[0-3]):(?<minute>[0-5][0-9])"
    r"(?::(?<second>[0-5][0-9](?:[.,][0-9]+)?))? ?(?<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?<east>[-+])(?<zone_hour>[0-9]{2}):?(?<zone_minute>[0-9]{2})?)?)?$"
)
_N, _YEAR, _SHORT, _MONTH = r"\d\d?", r"\d{4}", r"\d\d", r"[a-z]{3,9}"
# Each spelling's fields and its format. A month without a day means its first.
_CLEAR = [
    ((_YEAR, _N, _N), "%Y-%m-%d"),
    ((_N, _MONTH, _YEAR), "%d-%B-%Y"),
    ((_N, _MONTH, _SHORT), "%d-%B-%y"),
    ((_MONTH, _N, _YEAR), "%B-%d-%Y"),
    ((_YEAR, _MONTH, _N), "%Y-%B-%d"),
    ((_YEAR, _SHORT), "%Y-%m"),
    ((_N, _YEAR), "%m-%Y"),
    ((_MONTH, _YEAR), "%B-%Y"),
    ((_YEAR, _MONTH), "%Y-%B"),
]
_BY_ORDER = {
    "dmy": [((_N, _N, _YEAR), "%d-%m-%Y"), ((_N, _N, _SHORT), "%d-%m-%y")],
    "mdy": [((_N, _N, _YEAR), "%m-%d-%Y"), ((_N, _N, _SHORT), "%m-%d-%y")],
    "ymd": [((_SHORT, _N, _N), "%y-%m-%d")],
}


def read_dates(cells: pl.Series, order: str | None) -> dict[str, pl.Series]:
    """Tidy text read in each plausible order, or in `order` alone. Other cells are null."""
    parts = cells.str.to_lowercase().str.extract_groups(_MOMENT).struct.unnest()
    days = parts["day"].unique().drop_nulls()
    orders = [order] if order else _plausible_orders(days)
    since_midnight = parts.select(_time_of_day()).to_series()
    readings = {}
    for each in orders:
        dates = pl.DataFrame({"day": days}).select(_midnight(each)).to_series()
        midnights = parts["day"].replace_strict(days, dates, return_dtype=pl.Datetime("us"))
        readings[each] = midnights + since_midnight
    return readings


def _plausible_orders(days: pl.Series) -> list[str]:
    if days.str.contains(r"^\d\d?\.\d\d?\.\d+$").any():  # Nobody writes month.day.year.
        return ["dmy"]
    if days.str.contains(r"^\d\d-\d\d-\d\d$").any():
        return list(ORDERS)
    return ["dmy", "mdy"] if days.str.contains(r"^\d\d?\D\d\d?\D").any() else ["ymd"]


def _midnight(order: str) -> pl.Expr:
    day = (
        pl.col("day")
        .str.replace(r"(\d)(?:st|nd|rd|th)\b", "${1}")
        .str.replace(r"\bsept\b", "sep")
        .str.replace(r"^([a-z]{3})-([7-9]\d)$", "${1}-19${2}")  # Excel's Jan-99 and Jan-24.
        .str.replace(r"^([a-z]{3})-(\d\d)$", "${1}-20${2}")
        .str.replace_all(r"[-/., ]+", "-")
        .str.replace(r"^(q[1-4])-(\d{4})$", "${2}${1}")
        .str.replace(r"^(\d{4})-?(q[1-4])$", "${1}-${2}")
        .str.replace_many(["q1", "q2", "q3", "q4"], ["01", "04", "07", "10"])
    )
    return pl.coalesce(
        pl.when(day.str.contains(f"^{'-'.join(fields)}$"))
        .then(day if len(fields) == 3 else day + "-1")
        .str.to_date(spelling if len(fields) == 3 else spelling + "-%d", strict=False)
        for fields, spelling in _CLEAR + _BY_ORDER[order]
    ).cast(pl.Datetime("us"))


def _time_of_day() -> pl.Expr:
    def field(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half = pl.col("half")
    hour = pl.when(half.is_null()).then(field("hour"))
    east = pl.when(pl.col("east") == "-").then(-1).otherwise(1)
    minutes = 60 * hour.otherwise(field("hour") % 12 + 12 * (half == "pm")) + field("minute")
    minutes -= east * (60 * field("zone_hour") + field("zone_minute"))
    return ((60 * minutes + field("second")) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def dates_from_numbers(numbers: pl.Series) -> pl.Series | None:
    """20240131, or a spreadsheet's serial 45322, as dates. None if the numbers are neither."""
    known = numbers.drop_nulls()
    if known.is_empty():
        return None
    if known.is_between(10_000, 80_000).all():
        milliseconds = ((numbers - 25_569) * 86_400_000).round().cast(pl.Int64)
        return (milliseconds * 1000).cast(pl.Datetime("us"))
    if known.is_between(1800_01_01, 2200_01_01).all() and (known % 1 == 0).all():
        dates = numbers.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False)
        if dates.null_count() == numbers.null_count():
            return dates.cast(pl.Datetime("us"))
    return None
