"""The rows of a table that have a value in each of some columns."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans
from steadfit._base.text import count, listing, quote
from steadfit.frames.columns import Columns
from steadfit.frames.functions import Times
from steadfit.frames.values import Labels, Values, is_missing, take

_HELD = {"number": "numbers", "date": "dates", "duration": "durations"}


class CompleteRows(Mapping[str, Any]):
    """Each column's values in the complete rows, by name: floats, `Times` or `Labels`.

    Parameters
    ----------
    table : Columns
    kinds : dict
        For each column's name, the kind that it must be, or None for whatever it is.
    more : dict
        Further values that a row must have, by what a message calls them.
    """

    def __init__(
        self,
        table: Columns,
        kinds: Mapping[str, str | None],
        more: Mapping[str, Values] | None = None,
    ) -> None:
        self._table, self.layout = table, table.layout
        self._kept: dict[str, Values] = {}
        self.kinds: dict[str, str] = {}
        #: The axis and the time zone of the dates and durations. The caller sets them.
        self.axes: dict[str, tuple[Axis, str | None]] = {}
        #: Which rows lack a value, for each column with a gap.
        self.gaps: dict[str, Booleans] = {}
        for name, kind in kinds.items():
            values = self._read(name, kind)
            self.kinds[name] = _kind_of(values)
            self._find_gaps(quote(name), values)
            # Such numbers may be a copy, and to keep them all would double the memory.
            if self.kinds[name] != "number" or not table.is_chunked(name):
                self._kept[name] = values
        for called, values in (more or {}).items():
            self._find_gaps(called, values)
        self.is_complete = np.ones(len(table), np.bool_)
        for gap in self.gaps.values():
            self.is_complete &= ~gap
        self.positions = np.flatnonzero(self.is_complete) if self.gaps else np.arange(len(table))

    @property
    def lacks_some(self) -> bool:
        """Whether any row of the table is left out."""
        return len(self.positions) < self.layout.rows

    def exclude(self, is_marked: Booleans) -> None:
        """Count the marked ones of the complete rows as incomplete."""
        self.is_complete[self.positions[is_marked]] = False
        self.positions = self.positions[~is_marked]

    def __getitem__(self, name: str) -> Any:
        values = self.narrow(self.whole(name))
        is_time = self.kinds[name] in ("date", "duration")
        return Times(np.asarray(values), *self.axes[name]) if is_time else values

    def __iter__(self) -> Iterator[str]:
        return iter(self.kinds)

    def __len__(self) -> int:
        return len(self.kinds)

    def whole(self, name: str) -> Values:
        """A column's values in every row."""
        return self._kept[name] if name in self._kept else self._table.numbers(name)

    def narrow(self, values: Values) -> Any:
        """Those of a whole column's values that are in the complete rows."""
        return take(values, self.positions) if self.lacks_some else values

    def describe(self, is_marked: Booleans, fault: str) -> str:
        """'2 rows <fault>: rows 3 and 8', for a mark on each complete row."""
        return self.layout.describe(self.positions[is_marked], fault)

    def dropped(self) -> str:
        """'2 rows with a missing value in 'a': rows 3 and 8'."""
        fault = f"with a missing value in {listing(list(self.gaps), 4)}"
        rows = np.flatnonzero(~self.is_complete)
        # A model file keeps this note, and an index may hold people's names or numbers.
        if self.layout.library == "pandas" and not hasattr(self.layout.labels, "step"):
            return f"{count(len(rows), 'row')} {fault}"
        return self.layout.describe(rows, fault)

    def require_some(self) -> None:
        """Refuse a table without one complete row."""
        if not self.layout.rows:
            raise InputError("The table has no rows.")
        if len(self.positions):
            return
        for called, gap in self.gaps.items():
            if gap.all():
                raise InputError(f"The column {called} of {self._table.name} has no values.")
        names = listing(list(self.gaps))
        raise InputError(f"No row of {self._table.name} has a value in each of {names}.")

    def _read(self, name: str, kind: str | None) -> Values:
        if kind == "category":
            return self._table.labels(name)
        if kind == "number":
            return self._table.numbers(name)
        values = self._table.read(name)
        if kind is None or kind == _kind_of(values):
            return values
        if is_missing(values).all():  # A column with no values has no type of its own.
            return np.full(self.layout.rows, "NaT", "M8[s]" if kind == "date" else "m8[s]")
        held = "text" if isinstance(values, Labels) else _HELD[_kind_of(values)]
        raise InputError(
            f"The column {quote(name)} must hold {_HELD[kind]}, not {held}: convert it, as "
            "read_table does."
        )

    def _find_gaps(self, called: str, values: Values) -> None:
        if not isinstance(values, Labels) and values.dtype.kind == "f":
            with np.errstate(all="ignore"):
                if math.isfinite(values.sum()):
                    return
            if np.isinf(values).any():
                row = self.layout.row(int(np.isinf(values).argmax()))
                raise InputError(f"The column {called} is infinite in row {row}.")
        if (gap := is_missing(values)).any():
            self.gaps[called] = gap


def _kind_of(values: Values) -> str:
    if isinstance(values, Labels):
        return "category"
    return {"M": "date", "m": "duration"}.get(values.dtype.kind, "number")
