"""Tells a number that stands for "no value", such as -999, from one that is data.

A code is spelt like one (nines, or a negative whole number), and lies apart from the rest.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import count, quote
from steadfit.tables.missing import without_codes
from steadfit.tables.table import Table

_NINES = re.compile(r"-?(?:0\.99|9\.?9)[9.]*")
# How many times the size of every other value a code is. Amounts that are top-coded at 99,999
# come nearer than this.
_FAR = 2.5
# Fewer distinct values than this are levels, such as -1, 0 and 1, whose gaps say nothing.
_LEAST_DISTINCT = 5
# Gridded data fill their gaps with 1e20, 9.96921e36 or the lowest float32. Nothing that is
# measured is so large, and also this many times the rest.
_FILL, _FILL_RATIO = 1e20, 1e10

_Verdict = Literal["missing", "ask", "keep"]


class _Code(NamedTuple):
    value: float
    rows: int
    verdict: _Verdict


def without_fill_values(table: Table, name: str, numbers: pl.Series) -> pl.Series:
    """A column's numbers with null in place of its codes. A doubtful one is an error."""
    if table.reading.keep_codes or table.found[name].get("keep_codes"):
        return numbers
    found = []
    for value, rows, verdict in _suspects(numbers):
        where = f"{value:.15g} in {count(rows, 'row')} of {quote(name)}"
        option = f"--missing {value:.15g} if it means no value"
        if verdict == "ask" or (verdict == "keep" and _is_shared(table, name, value)):
            raise InputError(
                f"{where} stands apart from the other values: pass {option}, or --keep-codes if "
                "it is data."
            )
        if verdict == "missing":
            table.note(f"Read {where} as missing; --keep-codes keeps it.")
            found.append(repr(value))
        else:
            table.note(f"Kept {where} as data: pass {option}.")
    table.add_codes(name, found)
    return without_codes(numbers, found)


def _is_shared(table: Table, name: str, value: float) -> bool:
    """Whether another column has the same lowest value, as the file's code would be."""
    return any(table.numbers(other).min() == value for other in table.names if other != name)


def _suspects(numbers: pl.Series) -> Iterator[_Code]:
    """The values at the two ends of a column that may be codes."""
    ends = [end for end in (numbers.min(), numbers.max()) if isinstance(end, float)]
    if not any(_is_nines(end) or _is_negative_whole(end) or abs(end) >= _FILL for end in ends):
        return
    values, counts = np.unique(numbers.drop_nulls().to_numpy(), return_counts=True)
    # One code must not hide another, so each is judged against what lies within them all.
    low, high = 0, len(values)
    while low < high and _is_nines(values[low]):
        low += 1
    while low < high and _is_nines(values[high - 1]):
        high -= 1
    if high - low > 1 and abs(values[high - 1]) >= _FILL:
        high -= 1
    if high - low > 1 and _judge(values[low], counts[low], values[low + 1 : high]):
        low += 1
    for index in (*range(low), *range(high, len(values))) if low < high else ():
        value, rows = float(values[index]), int(counts[index])
        if verdict := _judge(value, rows, values[low:high]):
            yield _Code(value, rows, verdict)


def _judge(value: float, rows: int, others: Floats) -> _Verdict | None:
    """Weigh the value's spelling, its repeats, and its distance from the sorted `others`."""
    low, high = others[0], others[-1]
    size, gap = max(-low, high), max(low - value, value - high)
    if abs(value) >= _FILL and abs(value) > _FILL_RATIO * size > 0:
        return "missing"
    is_varied = len(others) >= _LEAST_DISTINCT
    is_far = abs(value) > _FAR * size or (is_varied and gap > 2 * (high - low))
    is_only_negative = value < 0 <= low
    # Below the rest by five of the steps between the lowest of them.
    stands_out = is_varied and low - value > 5 * np.median(np.diff(others[:10]))

    if _is_nines(value) and not _is_price(value, others):
        if is_far and (value < -1 or value > 999):
            return "missing"
        if is_only_negative and (value <= -99 or (rows > 1 and stands_out and value % 1)):
            return "missing"
        is_suspect = is_far or (stands_out and (is_only_negative or value <= -99))
        return "ask" if rows > 1 and is_suspect else None
    if rows > 1 and is_varied and _is_negative_whole(value):
        return "ask" if is_only_negative and stands_out else "keep" if is_far else None
    return None


def _is_nines(value: float) -> bool:
    text = f"{value:.7g}" if abs(value) < 1e6 else f"{value:.15g}"
    return bool(_NINES.fullmatch(text)) and not 0 < value < 1


def _is_negative_whole(value: float) -> bool:
    return value < 0 and value % 1 == 0


def _is_price(value: float, others: Floats) -> bool:
    """Whether nines are at home here, as 999.99 is among 19.99 and 249.99."""
    sample = others[-20:]
    ending_in_nine = sum(f"{other:.7g}".endswith("9") for other in sample)
    is_priced = len(sample) > 2 and ending_in_nine > 0.8 * len(sample)
    return is_priced and value > -999 and abs(value) < 10 * others[-1]
