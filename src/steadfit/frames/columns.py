"""The named columns of a pandas, Polars or PyArrow table, or of a dict."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.results import new_frame
from steadfit._base.text import count, listing, quote
from steadfit.frames.values import Labels, Values, library_of, read_values, to_labels, to_numbers

_LISTED_ROWS = 5


class Layout(NamedTuple):
    """What it takes to line results up with a table, without its contents."""

    rows: int
    library: str | None = None
    #: pandas' index, or for another table the names that messages give to its rows.
    labels: Any = None

    def frame(self, columns: Mapping[str, Any]) -> Any:
        """`columns` as a frame of the table's kind, with its index."""
        return new_frame(columns, self.library, self.labels if self.library == "pandas" else None)

    def row(self, position: int) -> str:
        """A row as its owner knows it."""
        return str(position if self.labels is None else self.labels[position])

    def describe(self, positions: np.ndarray, fault: str) -> str:
        """'2 rows <fault>: rows 3 and 8'."""
        total = len(positions)
        rows = [*map(self.row, positions[:_LISTED_ROWS]), *[""] * (total - _LISTED_ROWS)]
        listed = listing(rows, _LISTED_ROWS)
        return f"{count(total, 'row')} {fault}: row{'s' * (total > 1)} {listed}"

    def spread(self, values: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Values for some rows as values for all: NaN elsewhere, or masked if they are flags."""
        if len(positions) == self.rows:
            return values
        shape = (self.rows, *values.shape[1:])
        whole = (
            np.ma.array(np.zeros(shape, bool), mask=True)
            if values.dtype == bool
            else np.full(shape, np.nan)
        )
        whole[positions] = values
        return whole


class Columns:
    """Reads a table's columns on demand.

    Wherever a method takes a `column`, that is a name or an array with a value for each row, and
    `role` is what a message calls such an array.
    Messages call the table `name`, and its rows by their `labels` unless they have an index.
    """

    def __init__(self, data: Any, labels: Any = None, name: str = "the table") -> None:
        self._library, self._labels, self.name = library_of(data), labels, name
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, Mapping) or (self._library == "pandas" and data.ndim == 2):
            keys = list(data) if isinstance(data, Mapping) else data.columns.tolist()
        elif self._library == "polars" and hasattr(data, "collect_schema"):
            keys = data.collect_schema().names()
        elif self._library == "pyarrow" and hasattr(data, "column_names"):
            keys = data.column_names
        else:
            kind = type(data).__name__
            if "dask" in type(data).__module__:
                kind = f"Dask's {kind}: compute() it, or give its columns to HuberRegressor"
            raise InputError(
                "The data must be a pandas or Polars data frame, a PyArrow table or a dict of "
                f"columns, not {kind}."
            )
        self._data, self.names = data, [str(key) for key in keys]
        self._keys = dict(zip(self.names, keys, strict=True))
        self._index_names = data.index.names if hasattr(data, "set_index") else ()
        self._layout: Layout | None = None

    @property
    def layout(self) -> Layout:
        """The table's length, kind and index."""
        if self._layout is None:
            self.load(self.names)
            data = self._data
            if isinstance(data, Mapping):
                self._layout = _layout_of(data.values(), self._labels)
            else:
                index = data.index if self._library == "pandas" else self._labels
                self._layout = Layout(len(data), self._library, index)
        return self._layout

    def __len__(self) -> int:
        return self.layout.rows

    def load(self, names: Iterable[str]) -> None:
        """Run a lazy query, for these columns alone. Otherwise the first use runs it for all."""
        if self._library == "polars" and hasattr(self._data, "collect"):
            wanted = set(names) or set(self.names)
            self._data = self._data.drop(set(self.names) - wanted).collect()

    def find(self, name: str) -> str:
        """`name`, once it is known to be one column's, or that of a level of pandas' index."""
        if name not in self._keys and name not in self._index_names:
            nearest = [own for own in self.names if own.casefold() == name.casefold()]
            nearest = nearest or difflib.get_close_matches(name, self.names, n=1, cutoff=0.6)
            advice = f"it has {listing([quote(own) for own in self.names], 12) or 'none'}."
            advice = f"did you mean {quote(nearest[0])}?" if nearest else advice
            raise InputError(f"The table has no column {quote(name)}: {advice}")
        if len(self._keys) < len(self.names) and (repeats := self.names.count(name)) > 1:
            raise InputError(f"{repeats} columns are called {quote(name)}: rename all but one.")
        return name

    def get(self, column: Any, role: str = "The array") -> Any:
        """The column as its own library holds it."""
        rows, _, index = self.layout
        if isinstance(column, str):
            if column not in self._keys and column in self._index_names:
                return index.get_level_values(column)
            column, role = self._data[self._keys[self.find(column)]], _called(column, role)
            if not isinstance(self._data, Mapping):
                return column
        if not _is_column(column):
            return [column] * rows
        if (length := len(column.codes if isinstance(column, Labels) else column)) != rows:
            raise InputError(f"{role} has {length:,} values for {rows:,} rows.")
        own = _index_of(column)
        if own is not None and hasattr(index, "equals") and not own.equals(index):
            raise InputError(
                f"{role} has another index than the rest of the data: align it first, or pass "
                "its .to_numpy() to match the rows by position."
            )
        return column

    def read(self, column: Any, role: str = "The array") -> Values:
        """Floats, times or `Labels`, by the column's type."""
        return read_values(self.get(column, role), _called(column, role))

    def numbers(self, column: Any, role: str = "The array") -> Floats:
        """Floats from numbers or booleans, with NaN for a gap."""
        return to_numbers(self.get(column, role), _called(column, role))

    def labels(self, column: Any, role: str = "The array") -> Labels:
        """The column as categories, whatever its type."""
        return to_labels(self.get(column, role), _called(column, role))

    def zone(self, name: str) -> str | None:
        """The time zone of a column of dates, if it has one."""
        column = self.get(name)
        kind = getattr(column, "dtype", getattr(column, "type", None))
        kind = getattr(kind, "pyarrow_dtype", kind)
        zone = getattr(kind, "tz", getattr(kind, "time_zone", None))
        if kind is None or str(kind) == "object":
            zone = next((cell.tzinfo for cell in column if getattr(cell, "tzinfo", None)), None)
        return zone and str(zone)

    def is_chunked(self, name: str) -> bool:
        """Whether a column is Polars' or PyArrow's, which may hold it in pieces."""
        return self._library != "pandas" and library_of(self.get(name)) in ("polars", "pyarrow")

    def has_long_integers(self, name: str) -> bool:
        """Whether a column has numbers so large that floats cannot tell neighbours apart."""
        values = self.read(name)
        if isinstance(values, Labels) or values.dtype.kind != "f":
            return False
        return bool((np.abs(values) >= 2.0**53).any())


def _called(column: Any, role: str) -> str:
    return f"The column {quote(column)}" if isinstance(column, str) else role


def _is_column(values: Any) -> bool:
    is_sized = hasattr(values, "__len__") and getattr(values, "ndim", 1) > 0
    return is_sized and not isinstance(values, str | bytes)


def _index_of(values: Any) -> Any:
    return getattr(values, "index", None) if library_of(values) == "pandas" else None


def _layout_of(columns: Iterable[Any], labels: Any) -> Layout:
    """A dict's single values serve every row, and its pandas series lend it their index."""
    sized = [values for values in columns if _is_column(values)]
    rows = max((len(v.codes if isinstance(v, Labels) else v) for v in sized), default=1)
    index = next((own for own in map(_index_of, sized) if own is not None), None)
    return Layout(rows, None, labels) if index is None else Layout(rows, "pandas", index)
