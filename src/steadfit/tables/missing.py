"""The ways of writing "no value": the usual markers such as NA, and those that the user names."""

from collections.abc import Sequence

import polars as pl

#: The letters by which statistical offices mark a value as provisional, estimated and so on.
FLAG = r"[bcdefnprsuz]{1,3}"
#: Cells that mean "no value" in any column.
MISSING = (
    r"(?i)^(?:na|n/a|n\.a\.|<na>|nan|nat|null|\\n|\?|\.{1,3}|…|:|-{1,3}|–|—"
    r"|#(?:n/a|nv|name\?|(?:div/0|value|ref|num|null|spill|calc)!))$"
)
#: Those, and cells that mean it among numbers and dates. Elsewhere "none" and "**" are categories.
#: A letter in brackets, such as [x] or (D), says why an office gives no figure.
NO_VALUE = rf"{MISSING}|^(?:none|nil|missing|-nan|\*+|: ?{FLAG}|[\[(](?:[a-z]|na)[\])])$"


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
