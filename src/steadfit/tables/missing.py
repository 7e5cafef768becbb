"""The ways of writing "no value": markers such as NA, and numbers such as -999."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

#: The letters by which statistical offices mark a value as provisional, estimated and so on.
FLAG = r"[bcdefnprsuz]{1,2}"
#: Cells that mean "no value" in any column.
MISSING = (
    r"(?i)^(?:na|n/a|n\.a\.|<na>|nan|nat|null|\\n|\?|\.{1,3}|…|:|-{1,3}|–|—"
    r"|#(?:n/a|nv|name\?|(?:div/0|value|ref|num|null|spill|calc)!))$"
)
#: Those, and cells that mean it among numbers and dates. Elsewhere "none" and "**" are categories.
NO_VALUE = rf"{MISSING}|^(?:none|nil|missing|-nan|\*+|: ?{FLAG})$"

_NINES = re.compile(r"-?9\.?9[9.]*")
# How many times the size of every other value a code is. Amounts that are top-coded at 99,999
# come nearer than this.
_FAR = 2.5
# Fewer distinct values than this are levels, such as -1, 0 and 1, whose gaps say nothing.
_LEAST_DISTINCT = 5


class Code(NamedTuple):
    """A number that stands apart from its column as a code for "no value" would."""

    value: float
    rows: int
    verdict: Literal["sure", "likely", "possible"]

    @property
    def text(self) -> str:
        """The number as it would be typed."""
        return f"{self.value:.15g}"


def without(cells: pl.Series, markers: str) -> pl.Series:
    """Text with null in place of the cells that match `markers`."""
    if cells.dtype != pl.String:
        return cells
    is_marker = cells.str.contains(markers)
    return cells.set(is_marker, None) if is_marker.any() else cells


def without_codes(cells: pl.Series, codes: Sequence[str]) -> pl.Series:
    """Cells with null in place of the `codes`, where -999 also stands for -999.0."""
    if not codes or not (cells.dtype == pl.String or cells.dtype.is_numeric()):
        return cells
    typed = pl.Series(codes, dtype=pl.String).str.strip_chars().str.to_lowercase()
    if cells.dtype == pl.String:
        is_code = cells.str.to_lowercase().is_in(typed.implode())
        is_code |= _plain(cells).is_in(_plain(typed).drop_nulls().implode())
    else:
        precision = pl.Float32 if cells.dtype == pl.Float32 else pl.Float64
        is_code = cells.cast(precision).is_in(_plain(typed).drop_nulls().cast(precision).implode())
    return cells.clear(len(cells)).zip_with(is_code.fill_null(False), cells)


def _plain(text: pl.Series) -> pl.Series:
    # A comma before three digits may separate thousands, and 1,000 is not the code 1.
    text = text.str.replace(r",(\d\d?|\d{4,})$", ".${1}").str.replace("−", "-")
    return text.cast(pl.Float64, strict=False)


def suspect_codes(numbers: pl.Series) -> Iterator[Code]:
    """The codes at the two ends of a column, from the outside in."""
    ends = [end for end in (numbers.min(), numbers.max()) if isinstance(end, float)]
    if not any(_is_nines(end) or (end < 0 and end.is_integer()) for end in ends):
        return
    values, counts = np.unique(numbers.drop_nulls().to_numpy(), return_counts=True)
    # One code must not hide another, as -99 would hide -999.
    is_other = np.ones(len(values), dtype=bool)
    for inwards in (range(len(values)), range(len(values) - 1, -1, -1)):
        for index in inwards:
            if not _is_nines(values[index]):
                break
            is_other[index] = False
    for index in sorted({0, *np.flatnonzero(~is_other).tolist()}):
        others = values[is_other & (values != values[index])]
        if len(others) and (code := _judge(float(values[index]), int(counts[index]), others)):
            yield code


def _is_nines(value: float) -> bool:
    return bool(_NINES.fullmatch(f"{value:.7g}" if abs(value) < 1e6 else f"{value:.15g}"))


def _judge(value: float, rows: int, others: np.ndarray) -> Code | None:
    """Weigh the value's spelling, its repeats, and its distance from the sorted `others`."""
    low, high = others[0], others[-1]
    gap = max(low - value, value - high)
    is_varied = len(others) >= _LEAST_DISTINCT
    is_far = abs(value) > _FAR * max(-low, high) or (is_varied and gap > 2 * (high - low))
    is_only_negative = value < 0 <= low
    if _is_nines(value):
        if (is_far and (value < 0 or value > 999)) or (is_only_negative and value <= -99):
            return Code(value, rows, "sure")
    elif not (value < 0 and value.is_integer() and is_varied):
        return None
    if rows < 2:
        return None
    stands_out = is_only_negative and is_varied and gap > 5 * np.median(np.diff(others[:10]))
    if stands_out or (is_far and _is_nines(value)):
        return Code(value, rows, "likely")
    return Code(value, rows, "possible") if is_far else None
