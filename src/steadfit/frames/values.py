"""One column of any library as numbers, times or labels.

Numbers are float64 with NaN for a gap, times are datetime64 or timedelta64 with NaT, and labels
are codes into a list of levels. No library is imported that the column does not already come from.
"""

import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.dates import as_times
from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats, as_floats, is_masked
from steadfit._base.text import quote

_TRUTHS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
_ANSWERS = {"false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0}


class Labels(NamedTuple):
    """A category for each row: `levels[code]`, or none where the code is −1."""

    codes: np.ndarray
    #: In the column's own order if it has one, and otherwise sorted. Some may be unused.
    levels: tuple[str, ...]
    #: What each level was before it became text.
    values: tuple[Any, ...] = ()


Values = np.ndarray | Labels


def library_of(data: Any) -> str:
    """The package that a table's or a column's class, or its base class, comes from."""
    return _library_of_class(type(data))  # type: ignore[arg-type]


@lru_cache(maxsize=64)
def _library_of_class(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((name for name in packages if name in ("pandas", "polars", "pyarrow")), "")


def read_values(column: Any, name: str) -> Values:
    """A column by its type: floats, times, or `Labels` for text, booleans and categories."""
    if isinstance(column, Labels):
        return column
    column = _plain(column, name)
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return as_floats(column, name)
    if isinstance(column, np.ndarray) and column.dtype.kind in "mM":
        return _times(column, name)
    if library_of(column) == "polars" and column.dtype.is_numeric():
        return np.asarray(column.cast(float).to_numpy())
    if library_of(column) == "pandas" and column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy(np.float64, na_value=np.nan))
    codes, distinct, is_ordered = _factorize(column, name)
    is_text = [isinstance(value, str | bool | np.bool_) for value in distinct]
    if is_ordered or (distinct and all(is_text)):
        return _labelled(codes, distinct, is_ordered)
    if all(map(_is_number, distinct)):
        return np.array([*map(float, distinct), np.nan]).take(codes)
    if any(is_text):
        text, other = distinct[is_text.index(True)], distinct[is_text.index(False)]
        raise InputError(
            f"{name} mixes text, such as {quote(text)}, with other values, such as {other}: "
            "correct or empty the cells that do not belong."
        )
    return _times(np.fromiter([*distinct, None], object), name).take(codes)


def to_numbers(column: Any, name: str) -> Floats:
    """A column of numbers as floats. True and yes are 1, and false and no are 0."""
    values = read_values(column, name)
    if isinstance(values, Labels):
        words = [level for level in values.levels if level.lower() not in _ANSWERS]
        if words:
            raise InputError(
                f"{name} holds categories, such as {quote(words[0])}, where numbers are needed."
            )
        answers = [_ANSWERS[level.lower()] for level in values.levels]
        return np.array([*answers, np.nan]).take(values.codes)
    if values.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations, where numbers are needed.")
    return values


def to_labels(column: Any, name: str) -> Labels:
    """A column of any type as `Labels`. Numbers and dates sort by value."""
    if isinstance(column, Labels):
        return column
    return _labelled(*_factorize(_plain(column, name), name))


def to_groups(column: Any, name: str) -> Labels:
    """`to_labels` for a caller who needs only the codes. Numbers are spared their text."""
    codes, distinct, is_ordered = _factorize(_plain(column, name), name)
    is_plain = not is_ordered and set(map(type, distinct)) <= {int, float}
    return Labels(codes, ()) if is_plain else _labelled(codes, distinct, is_ordered)


def is_missing(values: Values) -> Booleans:
    """Which rows have no value."""
    return np.asarray(values.codes < 0 if isinstance(values, Labels) else np.isnan(values))


def take(values: Values, rows: Any) -> Values:
    """The values in some rows."""
    return values._replace(codes=values.codes[rows]) if isinstance(values, Labels) else values[rows]


def label_of(value: Any) -> str:
    """A value as the text of its level, whichever library held it: 3.0 is "3", and True "true"."""
    if isinstance(value, str | bool | np.bool_):
        text = unicodedata.normalize("NFC", str(value)).strip()
        return _TRUTHS.get(text, text)
    if isinstance(value, int):
        return str(value)
    if _is_number(value):
        if float(value).is_integer():
            return str(int(value))
        short = f"{float(value):g}"  # Single precision, as in Stata's files, has 0.10000000149.
        with np.errstate(all="ignore"):
            return str(float(short)) if float(np.float32(short)) == value else str(value)
    time = as_times(np.fromiter([value], object), "A label")
    if time is not None and time.dtype.kind == "M":
        return str(np.datetime_as_string(time[0], unit="auto"))
    return str(value if time is None else time[0].item())


def _times(column: Any, name: str) -> np.ndarray:
    times = as_times(column, name)
    if times is None:
        raise InputError(f"{name} holds neither numbers, dates nor text.")
    return times


def _plain(column: Any, name: str) -> Any:
    """A NumPy array where that loses nothing, and otherwise a series that `_factorize` takes."""
    library = library_of(column)
    if library == "pandas" and column.ndim == 1:
        dtype = column.dtype
        if isinstance(dtype, np.dtype):
            return column if dtype.kind == "O" else column.values
        if not hasattr(dtype, "pyarrow_dtype"):
            return _times(column, name) if dtype.kind == "M" or hasattr(dtype, "freq") else column
        column, library = getattr(column, "array", column).__arrow_array__(), "pyarrow"
    if library == "pyarrow":
        if _is_from_pandas(column):
            return _plain(column.to_pandas(), name)
        if hasattr(column.type, "index_type"):  # A dictionary, whose order Polars would lose.
            return column
        if hasattr(column.type, "tz"):  # Polars refuses a zone such as +05:30.
            return column.to_numpy(zero_copy_only=False)
        import polars

        column, library = polars.Series(column), "polars"
    if library == "polars" and hasattr(column, "dtype"):
        return column.to_numpy() if column.dtype.is_temporal() else column
    if isinstance(column, list | tuple):  # NumPy would turn numbers among words into words.
        is_plain = set(map(type, column)) in ({float}, {int}, {int, float})
        column = np.array(column) if is_plain else np.fromiter(column, object)
    array = column if is_masked(column) else np.asarray(column)
    if array.ndim != 1:
        raise InputError(f"{name} must hold one value per row, but its shape is {array.shape}.")
    return array


def _is_from_pandas(array: Any) -> bool:
    """Whether an Arrow array holds periods or intervals, which it stores as bare numbers."""
    return str(getattr(array.type, "extension_name", "")).startswith("pandas.")


def _factorize(column: Any, name: str) -> tuple[np.ndarray, list[Any], bool]:
    """Each row's place among the distinct values, those values, and whether their order counts."""
    library = library_of(column)
    try:
        if library == "pandas":
            if hasattr(column.dtype, "categories"):
                own = getattr(column, "array", column)
                return own.codes, own.categories.tolist(), True
            codes, distinct = column.factorize()
            return codes, distinct.tolist(), False
        if library == "pyarrow":
            column = column.combine_chunks() if hasattr(column, "chunks") else column
            codes = column.indices.cast("int64").fill_null(-1).to_numpy()
            own = column.dictionary
            return (
                codes,
                own.to_pandas().tolist() if _is_from_pandas(own) else own.to_pylist(),
                True,
            )
        return _factorize_polars(column) if library == "polars" else _factorize_array(column)
    except TypeError:
        raise InputError(f"{name} holds neither numbers, dates nor text.") from None


def _factorize_polars(column: Any) -> tuple[np.ndarray, list[Any], bool]:
    import polars as pl

    if column.dtype in (pl.Int64, pl.Int32, pl.UInt32, pl.Float64) and not column.has_nulls():
        return _factorize_array(column.to_numpy())
    if column.dtype == pl.Boolean:
        return column.cast(pl.Int8).fill_null(-1).to_numpy(), [False, True], False
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return _factorize_array(np.fromiter(column.to_list(), object))
    is_ordered = column.dtype == pl.Enum
    if not is_ordered:
        column = column.cast(pl.Enum(column.unique().drop_nulls().cast(pl.String)))
    codes = column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
    return codes, column.dtype.categories.to_list(), is_ordered


def _factorize_array(array: Any) -> tuple[np.ndarray, list[Any], bool]:
    if is_masked(array):
        codes, distinct, _ = _factorize_array(array.data)
        return np.where(array.mask, -1, codes), distinct, False
    if array.dtype.kind in "biuf" and len(array):
        # Whole numbers in a short range, as years and identifiers are, need no sort.
        least, most = array.min().item(), array.max().item()
        if most - least < 4 * len(array) and abs(most) < 2**53:
            whole = array.astype(np.int64, copy=False)
            if array.dtype.kind != "f" or (whole == array).all():
                offsets = whole - int(least)
                is_used = np.bincount(offsets) > 0
                distinct = (is_used.nonzero()[0] + int(least)).astype(array.dtype).tolist()
                return (is_used.cumsum() - 1)[offsets], distinct, False
    if array.dtype.kind in "biufmM":
        found, codes = np.unique(array, return_inverse=True)
        found = found[~np.isnan(found)]  # A gap sorts last.
        codes[codes >= len(found)] = -1
        return codes, list(found) if array.dtype.kind in "mM" else found.tolist(), False
    cells = array.astype(str).tolist() if array.dtype.kind == "S" else array.tolist()
    places = dict.fromkeys(cells, -1)
    distinct = [value for value in places if not _is_gap(value)]
    places.update(zip(distinct, range(len(distinct)), strict=True))
    return np.fromiter(map(places.__getitem__, cells), np.int64, len(cells)), distinct, False


def _is_gap(value: Any) -> bool:
    """None, pandas' NA, or what differs from itself, as NaN and NaT do."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _labelled(codes: np.ndarray, distinct: Sequence[Any], is_ordered: bool) -> Labels:
    """Values that read alike are one level, and a blank is missing."""
    texts = ["" if value is None else label_of(value) for value in distinct]
    values = dict(zip(texts, distinct, strict=True))
    levels = [text for text in values if text]
    if not is_ordered:
        has_text = any(isinstance(value, str) for value in distinct)
        levels.sort(key=None if has_text else values.__getitem__)
    if levels != texts:
        places = {level: place for place, level in enumerate(levels)}
        codes = np.array([*(places.get(text, -1) for text in texts), -1], np.int32)[codes]
    return Labels(codes, tuple(levels), tuple(values[level] for level in levels))


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not isinstance(value, np.timedelta64)
