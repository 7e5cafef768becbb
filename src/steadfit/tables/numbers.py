"""Reads numbers as people write them: 1,234.5 and 1.234,5 and (12) and $3 and 4 kg."""

import re
from typing import NamedTuple

import polars as pl

from steadfit.tables.missing import FLAG

#: A number that is a thousand times larger if its mark separates thousands.
EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
#: Digits padded with zeros, such as a postcode or an account.
CODE = re.compile(r"0\d{3,}")

_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|(?:USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY) )"
_PARTS = (
    rf"^(?<sign>[-+]?) ?(?<currency>{_CURRENCY}?) ?(?<inner>-?)"
    r"(?<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?(?:[eE][-+]?[0-9]+)?)(?<after>-?)"
    r" ?(?<unit>(?:[%\p{Sc}]|[\p{L}°][\p{L}/]{0,7}[23]?)?)$"
)
# A percent sign, or a word for thousands or millions: a bare number among these is ambiguous.
_MULTIPLIER = re.compile(
    r"(?i)(?:[A-Z]{0,2}[^\w%]|[A-Z]{3}(?=.))?"
    r"(?:%|[kmbgt]|mm|mn|bn|tn|mio|mrd|mln|mil|tsd|thous\w*|[mb]illions?|lakhs?|cr|crores?|[万億亿千])"
    r"[$€£¥]?"
)
_FLAGGED = rf"^(?<number>.*[0-9%]) ?(?<flag> {FLAG}|\({FLAG}\)|\[{FLAG}\]|[*†‡#]+)$"
# Raised, lowered and fractional digits, which would become ordinary ones. The unit m² may stay.
_SMALL_DIGIT = r"(?:^|[\P{L}eE])\p{No}"


class Numbers(NamedTuple):
    """A column of text read with each decimal mark. A cell that is no number is null."""

    by_mark: dict[str, pl.Series]
    #: For each mark, how many cells can be read with it alone.
    votes: dict[str, int]
    unit: str = ""
    #: The marks, such as "p" for provisional, that followed some of the numbers.
    flags: tuple[str, ...] = ()

    @property
    def mark(self) -> str | None:
        """The decimal mark that this column shows, if it shows one."""
        return max(self.votes, key=self.votes.__getitem__) if any(self.votes.values()) else None


def read_numbers(cells: pl.Series, *, point_is_decimal: bool) -> Numbers:
    """Read tidy text both ways. With `point_is_decimal`, 1.234 is no evidence of thousands."""
    plain = cells.cast(pl.Float64, strict=False)
    if plain.null_count() == cells.null_count():
        dotted = cells.filter(cells.str.contains(".", literal=True))
        if dotted.is_empty():
            return Numbers({".": plain, ",": plain}, {".": 0, ",": 0})
        if point_is_decimal or not dotted.str.contains(f"^{EITHER_WAY.pattern}$").all():
            return Numbers({".": plain, ",": plain.clear(len(plain))}, {".": len(dotted), ",": 0})

    # Columns of words repeat themselves, and are done with after a look at their distinct cells.
    if not cells.unique().str.contains(r"\d").any():
        return Numbers({".": plain, ",": plain}, {".": 0, ",": 0})
    cells = cells.set(cells.str.contains(_SMALL_DIGIT), None).str.normalize("NFKC")
    cells, flags = _without_flags(cells)
    parts = (
        cells.str.replace_many(["−", "–", "’"], ["-", "-", "'"])
        .str.replace(r"^(\p{Sc}?) ?\((.+)\)$", "-${1}${2}")
        .str.extract_groups(_PARTS)
        .struct.unnest()
        .with_columns(unit=pl.col("currency").str.strip_chars() + pl.col("unit"))
    )
    unit, shares_unit = _common_unit(parts["unit"])
    minuses = sum((pl.col(part) == "-").cast(pl.Int8) for part in ("sign", "inner", "after"))
    is_hyphen = (pl.col("after") == "-") & pl.col("unit").str.contains(r"^\p{L}+$")  # 5-star
    factor = pl.when(shares_unit & (minuses < 2) & ~is_hyphen).then(1 - 2 * minuses)
    suffix = "e-2" if unit == "%" else ""
    both = parts.select(
        (factor * _value(mark, group, suffix)).alias(mark) for mark, group in (".,", ",.")
    )
    point, comma = both["."], both[","]
    for_point = point.is_not_null() & comma.is_null()
    if point_is_decimal:
        for_point |= parts["digits"].str.contains(r"^\d*\.\d+$") & point.is_not_null()
    votes = {".": int(for_point.sum()), ",": int((comma.is_not_null() & point.is_null()).sum())}
    return Numbers({".": point, ",": comma}, votes, unit, flags)


def changes_size(unit: str) -> bool:
    """Whether a number with this unit may be a multiple of the same number without it."""
    return bool(_MULTIPLIER.fullmatch(unit))


def _without_flags(cells: pl.Series) -> tuple[pl.Series, tuple[str, ...]]:
    """Drop the flag in "3.9 p". Where every number has letters after it, they may be units."""
    is_flagged = cells.str.contains(_FLAGGED) & ~cells.str.contains(" (?:bn|cr)$")
    if not is_flagged.any():
        return cells, ()
    number, flag = cells.str.extract_groups(_FLAGGED).struct.unnest()
    flags = flag.filter(is_flagged).str.strip_chars().unique().sort()
    is_provisional = len(flags) > 1 and flags.is_in(["p", "e"]).any()
    if not (is_provisional or cells.str.contains(r"[0-9%*†‡#)\]]$").any()):
        return cells, ()
    return number.zip_with(is_flagged.fill_null(False), cells), tuple(flags)


def _common_unit(units: pl.Series) -> tuple[str, pl.Expr]:
    """The unit or currency that most cells carry, and which cells agree with it."""
    counts = units.drop_nulls().value_counts().sort("count", "unit", descending=[True, False])
    unit = counts["unit"][0] if len(counts) else ""
    # A bare 5 among percentages could be 5% or 500%, and among 2k and 3k it could be 5 or 5k.
    return unit, pl.col("unit").is_in([unit] if changes_size(unit) else [unit, ""])


def _value(mark: str, group: str, suffix: str) -> pl.Expr:
    """The digits as a float, where they are well formed for this decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+"
    if group == ",":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # Lakhs and crores.
    digits = pl.col("digits")
    is_valid = digits.str.contains(rf"^(?:\d*|{grouped})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$")
    bare = digits.str.replace_many([group, "'", " ", mark], ["", "", "", "."]) + suffix
    return pl.when(is_valid).then(bare.cast(pl.Float64, strict=False))
