"""Gives a column its meaning: numbers, dates, times or categories.

The majority of the cells decides. The rest must then be missing, or the first of them is quoted
in an error: a stray word never turns numbers into categories.
"""

import re
from collections.abc import Mapping

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import listing, quote
from steadfit.frames.encoding import spelling_key
from steadfit.tables.codes import without_fill_values
from steadfit.tables.dates import DAY
from steadfit.tables.missing import MISSING, without
from steadfit.tables.numbers import CODE, changes_size
from steadfit.tables.table import Table, as_labels, is_mostly, refuse_strays, refuse_unread
from steadfit.tables.time_columns import dates_in_numbers, dates_in_text, times_in_text

__all__ = ["merge_spellings", "only_identifies_rows", "read_column", "refuse_strays"]

_ID_NAME = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uid|uuid|key|index|idx|no|nr|number|code|sku|ref)\.?$)"
    r"|[a-z](?:ID|Id)$|^#$"
    r"|(?i:^id[\W_]|^unnamed|^__index_level|^(?:row|rownames?|rowid|obs|observation|record|case"
    r"|serial|subject|patient|customer|account|invoice|ticket)$)"
)
_ANSWERS = dict.fromkeys(("yes", "y", "true", "t", "ja", "oui", "sí", "si"), 1.0)
_ANSWERS |= dict.fromkeys(("no", "n", "false", "f", "nein", "non"), 0.0)
_EXACT = 2.0**53  # Up to here a float holds every whole number.


def read_column(
    table: Table, name: str, kind: str | None = None, style: Mapping[str, str] | None = None
) -> pl.Series:
    """A column as floats, dates, times, durations or text, with null for a missing value.

    `kind` is "number", "date", "time" (as a duration) or "category". Without it the cells decide.
    `style` is what `Table.style` gave for this column of the table that a model was fitted on.
    """
    table.follow(name, style or {})
    cells = table.cells(name)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(f"The column {quote(name)} holds {cells.dtype}, which cannot be fitted.")
    if kind == "category" or (kind is None and is_named_category(table, name)):
        return as_labels(cells).alias(name)
    column = cells if cells.dtype.is_temporal() else _interpret(table, name, kind)
    if column.dtype.is_temporal():
        return _as_kind(table, column.alias(name), kind)
    if style and column.dtype == pl.Float64:
        _check_unit(table, name, style)
    return column.alias(name)


def read_for_frame(table: Table, name: str) -> pl.Series:
    """A column as `read_column` gives it, in the plainest type that holds it."""
    cells = table.cells(name)
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return cells.alias(name)
    column = read_column(table, name)
    if column.dtype == pl.String:
        is_boolean = column.is_in(["true", "false"]).all() and not is_named_category(table, name)
        return column == "true" if is_boolean else merge_spellings(table, column)
    if column.dtype == pl.Datetime and (column.dt.epoch("us") % DAY == 0).all():
        return column.cast(pl.Date)
    if column.dtype != pl.Float64 or not column.count() or not (column % 1 == 0).all():
        return column
    if (column.abs() < _EXACT).all():
        return column.cast(pl.Int64)
    # Long identifiers keep their every digit.
    digits = table.values(name).cast(pl.String).set(column.is_null(), None).alias(name)
    if not digits.str.contains(r"^-?[0-9]+$").all():
        return column
    whole = digits.cast(pl.Int64, strict=False)
    return whole if whole.count() == digits.count() else digits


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


def _is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name)) and not re.search(r"(?i)date|day|time|index|unnamed", name)


def merge_spellings(table: Table, labels: pl.Series) -> pl.Series:
    """Labels, each in its commonest spelling unless --category names the column."""
    if is_named_category(table, labels.name):
        return labels
    counts = labels.drop_nulls().alias("label").value_counts()
    counts = counts.sort("count", "label", descending=[True, False])
    usual: dict[str, str] = {}
    # A small letter before a capital is no slip: mW and MW differ.
    loose = counts["label"].filter(~counts["label"].str.contains(r"^\p{Ll}+\p{Lu}"))
    spellings = {text: usual.setdefault(spelling_key(text), text) for text in loose}
    spellings = {text: to for text, to in spellings.items() if text != to}
    if not spellings:
        return labels
    merged = [f"{quote(text)} as {quote(to)}" for text, to in spellings.items()]
    table.note(f"In {quote(labels.name)}, read {listing(merged, 4)}.")
    return labels.replace(spellings)


def _interpret(table: Table, name: str, kind: str | None) -> pl.Series:
    """A column of text or numbers as what most of its cells are."""
    values, numbers = table.values(name), table.numbers(name)
    labels = without(table.cells(name), MISSING)
    if kind is None and labels.count() and not values.count():
        return labels  # Such as ratings from * to *****.
    if is_mostly(values, numbers):
        return _read_numbers(table, name, kind)
    if kind or values.str.contains(r"\d.*\d").any():
        if (times := times_in_text(table, name, values, insist=kind == "time")) is not None:
            return times
        if kind != "number":
            dates = dates_in_text(table, name, values, insist=kind == "date")
            return labels if dates is None else dates
    if kind != "number":
        return labels
    answers = values.str.to_lowercase().replace_strict(_ANSWERS, default=None)
    if not is_mostly(values, answers):
        return _read_numbers(table, name, kind)
    refuse_strays(table, name, values.is_not_null() & answers.is_null(), "is neither yes nor no")
    seen = {answer: values.filter(answers == answer).head(1) for answer in (1, 0)}
    meanings = [f"{quote(word[0])} as {answer}" for answer, word in seen.items() if len(word)]
    table.note(f"In {quote(name)}, read {listing(meanings)}.")
    return answers


def _read_numbers(table: Table, name: str, kind: str | None) -> pl.Series:
    """Numbers, unless they turn out to be dates or padded codes."""
    values, numbers = table.values(name), table.numbers(name)
    holds_codes = kind is None and _holds_codes(table, name)
    _check_numbers(table, name, values, numbers, is_open=kind is None)
    if not holds_codes:
        numbers = without_fill_values(table, name, numbers)
    # An order's number may be made from its date, and is still none.
    if kind == "date" or (kind is None and not _is_id_name(name)):
        dates = dates_in_numbers(table, name, numbers, insist=kind == "date")
        if dates is not None:
            return dates
    if kind in ("date", "time"):
        refuse_strays(table, name, numbers.is_not_null(), f"is not a {kind}")
        return numbers.cast(pl.Datetime("us") if kind == "date" else pl.Duration("us"))
    return without(table.cells(name), MISSING) if holds_codes else numbers


def _holds_codes(table: Table, name: str) -> bool:
    """Whether the column is all digits, and padded with zeros near its top."""
    values = table.values(name)
    if values.dtype != pl.String:
        return False
    top = values.head(int((table.row_numbers[:100] <= 100).sum()) or 100)
    return top.str.contains(f"^{CODE.pattern}$").any() and values.str.contains(r"^\d+$").all()


def _check_numbers(
    table: Table, name: str, values: pl.Series, numbers: pl.Series, is_open: bool
) -> None:
    if values.count() and not numbers.count():
        fault = "is not a number, nor is any other cell there: choose a column of numbers"
        refuse_strays(table, name, values.is_not_null(), fault)
    advice = f", or pass --category {quote(name)} if the column holds categories"
    refuse_unread(table, name, values, numbers, "a number like the rest", advice * is_open)
    refuse_strays(table, name, numbers.is_infinite(), "is infinite: correct or empty the cell")
    if values.dtype != pl.String:
        return
    parsed = table.parsed(name)
    if table.mark(name) is None:
        differs = (parsed.by_mark["."] != parsed.by_mark[","]).gather(table.positions)
        # Between tabs or spaces, a point in every cell is how programs write three decimals.
        is_program = table.sheet.separator in ("\t", " ")
        if not (is_program and values.str.contains(".", literal=True).all()):
            fault = "could have decimals or thousands: pass --decimal point or --decimal comma"
            refuse_strays(table, name, differs, fault)
    if parsed.flags:
        flags = listing([quote(flag) for flag in parsed.flags])
        table.note(f"Read the numbers in {quote(name)} without the flags after them: {flags}.")
    if parsed.unit == "%":
        table.note(f"Read the percentages in {quote(name)} as fractions: 50% is 0.5.")
    elif parsed.unit:
        table.note(f"Read {quote(name)} as numbers in {quote(parsed.unit)}.")


def _as_kind(table: Table, column: pl.Series, kind: str | None) -> pl.Series:
    """Dates, times of day or durations in the form that `kind` asks for."""
    name, is_date = quote(column.name), column.dtype == pl.Datetime
    if kind is None or (kind == "date" and is_date):
        return column
    if kind == "date" or is_date:
        held = "dates" if is_date else "times"
        raise InputError(f"The column {name} holds {held}, where {kind}s are needed.")
    elapsed = column.cast(pl.Duration("us"))
    if kind == "time":
        return elapsed
    table.note(f"Read the times in {name} as seconds.")
    return elapsed.dt.total_microseconds() / 1e6


def _check_unit(table: Table, name: str, style: Mapping[str, str]) -> None:
    """Refuse numbers that are in another unit than those that a model was fitted on."""
    fitted, unit = style.get("unit", ""), table.unit(name)
    if fitted == unit or not table.values(name).count():
        return
    # A workbook holds 12% as 0.12, with no sign to show for it.
    if (unit == "%" and style.get("shares")) or (fitted == "%" and table.holds_shares(name)):
        return
    if (fitted and unit) or changes_size(fitted or unit):
        now, then = (quote(text) if text else "plain numbers" for text in (unit, fitted))
        raise InputError(
            f"The column {quote(name)} is in {now}, but the model was fitted on {then}: write "
            "both in the same way."
        )
