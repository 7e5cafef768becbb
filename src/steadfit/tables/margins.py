"""Sets aside the rows that are not data: blanks, units, footnotes and totals.

A totals row is known by its arithmetic, or by its label where it closes the table. A row that
only might be one stays in, and the user is told.
"""

import math
import re
from collections import Counter

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats
from steadfit._base.text import listing, quote
from steadfit.tables.layout import HEAD_ROWS
from steadfit.tables.table import Table

_ROUNDING = 1e-4  # By this share, a total may differ from the sum of its rounded terms.
_TOTAL = (
    r"(?:(?:grand|sub)[- ]?)?tota(?:ls?|le|al|ux)|sum|summe|gesamt\w*|insgesamt|合计|合計|итого"
)
_LABEL = rf"(?i)^(?:(?:{_TOTAL})(?:[ :].*)?|.+ totals?:?|(?:average|avg|mean|median|overall):?)$"
# It starts with a word, or with a footnote's number and then words.
_REMARK = re.compile(r"\D|\d\d?\W? +[^\W\d]+,? [^\W\d]")


def trim_margins(table: Table) -> None:
    """Narrow `table` to its rows of data, with a note for each other row that held anything."""
    if all(table.cells(name).has_nulls() for name in table.names):
        is_filled = np.zeros(len(table), dtype=bool)
        for name in table.names:
            is_filled |= table.cells(name).is_not_null().to_numpy()
        table.keep(is_filled)
        table.filled = table.positions
    tail = np.flatnonzero(table.positions[:HEAD_ROWS] < table.sheet.header.tail).tolist()
    _drop(table, tail, "units, or more of the header")
    if len(table) < 3:
        return
    repeats = _repeated_headers(table)
    _refuse_second_table(table, repeats)
    _drop(table, repeats, "a repeat of the header")
    numeric = [name for name in table.names if _is_numeric(table, name)]
    if numeric:
        _drop(table, _footnotes(table, numeric), "a footnote")
        if not table.reading.keep_totals:
            _drop(table, _totals(table, numeric), "totals (--keep-totals reads them as data)")


def _is_numeric(table: Table, name: str) -> bool:
    """Whether most of the cells are numbers, of those that are not missing."""
    numbers = table.numbers(name).count()
    return numbers > 0 and (2 * numbers > len(table) or 2 * numbers > table.values(name).count())


def _drop(table: Table, rows: list[int], what: str) -> None:
    if rows:
        numbers = table.row_numbers[sorted(rows)].tolist()
        table.note(f"Set aside row{'s' * (len(rows) > 1)} {listing(numbers)} as {what}.")
        keep = np.ones(len(table), dtype=bool)
        keep[rows] = False
        table.keep(keep)


def _repeated_headers(table: Table) -> list[int]:
    """The rows that spell the header again, as where files were joined."""
    named = [name for name in table.names if table.header[name]]
    if len(named) < 2 or table.sheet.header.is_absent:
        return []
    is_repeat = pl.Series([True])
    for name in named:
        cells = table.cells(name)
        if cells.dtype != pl.String:
            return []
        is_repeat = (cells == table.header[name]) & is_repeat
        if not is_repeat.any():
            return []
    return is_repeat.arg_true().to_list()


def _refuse_second_table(table: Table, repeats: list[int]) -> None:
    """A header that repeats under a title of its own starts other data, such as yearly sums."""
    for row in repeats:
        if 1 < row < len(table) - 1:
            title, *rest = (table.cells(name)[row - 1] for name in table.names)
            if all(cell is None for cell in rest) and re.match(r"[^\W\d]\S* ", str(title)):
                raise InputError(
                    f"{quote(title)} in row {table.row_numbers[row - 1]} of {table.name} starts a "
                    "second table: save each by itself, or delete that row to read them as one."
                )


def _footnotes(table: Table, numeric: list[str]) -> list[int]:
    """The last rows, if they have words in the first column and nothing beside them."""
    first, *others = table.names
    rows = []
    for row in range(len(table) - 1, max(len(table) - 20, 1), -1):
        if not others or any(table.cells(name)[row] is not None for name in others):
            break
        cell = table.values(first)[row]
        is_remark = isinstance(cell, str) and _REMARK.match(cell)
        # Among other words, a single one is a row whose numbers are missing.
        if not is_remark or table.numbers(first)[row] is not None:
            break
        if first not in numeric and cell.isalnum():
            break
        rows.append(row)
    return rows


def _totals(table: Table, numeric: list[str]) -> list[int]:
    labels = _labels(table)
    suspects = sorted({0, len(table) - 1, *labels})
    columns = [table.numbers(name) for name in numeric]
    is_data = np.ones(len(table), dtype=bool)

    uses = Counter(labels.values())
    # A closing label is enough, unless the same label also names rows of data.
    for row in range(len(table) - 1, 1, -1):
        if row not in labels or uses[labels[row]] > 1:
            break
        is_data[row] = False

    doubts = []
    start = summed = 0
    # Sums of the data so far, which spare a table with many rows called Total a pass for each.
    since_top, since_start = np.zeros((2, len(columns)))
    for row in suspects:
        if not is_data[row]:
            continue
        more = np.array([column[summed:row].sum() for column in columns])
        with np.errstate(all="ignore"):  # A column may hold infinities.
            since_top, since_start, summed = since_top + more, since_start + more, row
        cells = np.array([column[row] for column in columns], dtype=np.float64)
        # Subtotals cover the rows since the last total, and a grand total covers all the data.
        spans = (
            {(start, row): since_start, (0, row): since_top} if row else {(1, len(table)): cells}
        )
        near = [span for span, total in spans.items() if np.isclose(total, cells, _ROUNDING).any()]
        sums = max(
            (_sums_matched(columns, row, is_data, *s, row in labels) for s in near), default=0
        )
        if sums and (row in labels or 2 * sums >= np.count_nonzero(~np.isnan(cells))):
            is_data[row] = False
            start = summed = row + 1
            since_start = np.zeros(len(columns))
        elif sums or row in labels:
            doubts.append(row)
    if doubts:
        named = {quote(labels[row]) for row in doubts if row in labels}
        table.note(
            f"Kept row{'s' * (len(doubts) > 1)} {listing(table.row_numbers[doubts].tolist())} as "
            f"data, but check for totals: "
            + (f"see {listing(sorted(named))}." if named else "a cell is the sum of its column.")
        )
    return np.flatnonzero(~is_data).tolist()


def _labels(table: Table) -> dict[int, str]:
    """The rows in which a cell reads like "Total", with that cell."""
    labels: dict[int, str] = {}
    for name in table.names:
        cells = table.cells(name)
        if cells.dtype == pl.String and table.numbers(name).count() < cells.count():
            rows = cells.str.contains(_LABEL).arg_true()
            labels |= zip(rows.to_list(), cells.gather(rows).to_list(), strict=True)
    return labels


def _sums_matched(
    columns: list[pl.Series], row: int, is_data: Booleans, start: int, stop: int, labelled: bool
) -> int:
    """In how many columns `row` holds the sum of the data from `start` to `stop`."""
    whole = is_data[start:stop].all()
    matched = 0
    for column in columns:
        total = column[row]
        terms = column[start:stop] if whole else column[start:stop].filter(is_data[start:stop])
        if total and math.isfinite(total) and abs(terms.sum() - total) <= _ROUNDING * abs(total):
            matched += _is_no_accident(terms.drop_nulls().to_numpy(), total, labelled)
    return matched


def _is_no_accident(terms: Floats, total: float, labelled: bool) -> bool:
    """Whether a near match is a sum: whole numbers must be exact, and small ones prove little."""
    if np.all(terms % 1 == 0) and terms.sum() != total:
        return False
    return labelled or bool(np.count_nonzero(terms) >= 4 and abs(total) > np.abs(terms).max())
