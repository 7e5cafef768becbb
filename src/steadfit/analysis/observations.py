"""What `smooth` is given, as complete rows of floats in their groups."""

from typing import Any, NamedTuple

import numpy as np

from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, as_weights, require_aligned
from steadfit._base.labels import name_of
from steadfit._base.text import count, listing, quote
from steadfit.frames.columns import Columns
from steadfit.frames.values import Labels, library_of, read_values, to_labels, to_numbers

_NEGATIVE_WORDS = ("no", "false", "n")  # Never the event, wherever they sort.


class Observations(NamedTuple):
    """One entry for each row that was given, complete or not."""

    axis: Axis
    x: Floats  #: Along the axis: in days, if it holds times.
    y: Floats
    weights: Floats | None
    groups: Labels | None
    is_complete: np.ndarray
    event: str | None  #: What y = 1 stands for, if y has two values.
    names: dict[str, str | None]  #: Of "x", "y" and "by", where they have one.
    library: str | None  #: Whose data frames the user works with.
    notes: list[str]

    def rows_by_group(self) -> list[Integers]:
        """The complete rows of each group, which may be none, in the order of the groups."""
        rows = np.flatnonzero(self.is_complete)
        if self.groups is None:
            return [rows]
        codes = self.groups.codes[rows]
        sizes = np.bincount(codes, minlength=len(self.groups.levels))
        return np.split(rows[codes.argsort(kind="stable")], sizes.cumsum()[:-1])


def observe(x: Any, y: Any, by: Any, weights: Any, data: Any, *, as_event: bool) -> Observations:
    """Read arrays, or the columns of `data` that they name.

    With `as_event`, a y of two numbers becomes 0 and 1, as two words always do.
    """
    given = {"x": x, "y": y, "by": by, "weights": weights}
    names = {role: name_of(column) for role, column in given.items()}
    given = _from_table(given, data)
    called = {role: f"The column {quote(name)}" if name else role for role, name in names.items()}

    along = _as_vector(given["x"])
    if isinstance(read_values(along, "x"), Labels):
        raise InputError(f"{called['x']} holds text or categories, where numbers or dates go.")
    axis = Axis.of(along)
    days = axis.days(along, called["x"])
    values, event = _response(_as_vector(given["y"]), called["y"], as_event)
    groups = None if by is None else to_labels(_as_vector(given["by"]), called["by"])
    precisions = None if weights is None else to_numbers(given["weights"], called["weights"])

    columns = {"x": days, "y": values, "weights": precisions}
    columns["by"] = None if groups is None else np.where(groups.codes < 0, np.nan, 0.0)
    is_complete, notes = _complete_rows({called[k]: v for k, v in columns.items() if v is not None})
    if precisions is not None:
        is_complete &= as_weights(np.nan_to_num(precisions), "weights", len(days)) > 0
    if not is_complete.any():
        raise InputError(
            "No row has both an x and a y" + ", and a positive weight" * (weights is not None) + "."
        )
    if event is not None and event not in ("1", "true"):
        notes.append(
            f"{names['y'] or 'y'} has two values, and the curve is the chance of {quote(event)}."
        )
    library = library_of(given["x"] if data is None else data) or None
    return Observations(
        axis, days, values, precisions, groups, is_complete, event, names, library, notes
    )


def _from_table(given: dict[str, Any], data: Any) -> dict[str, Any]:
    if data is None:
        for role, column in given.items():
            if isinstance(column, str):
                raise InputError(f"{role} is the name {quote(column)}: pass its table as data=.")
        require_aligned(**given)
        return given
    table = Columns(data)
    table.load(column for column in given.values() if isinstance(column, str))
    return {role: None if c is None else table.get(c, role) for role, c in given.items()}


def _as_vector(column: Any) -> Any:
    """One column of a matrix or a frame serves as a vector."""
    if getattr(column, "shape", ())[1:] != (1,):
        return column
    return column[column.columns[0]] if hasattr(column, "columns") else column[:, 0]


def _response(column: Any, name: str, as_event: bool) -> tuple[Floats, str | None]:
    """y as floats, and what 1 stands for if it has two values."""
    values = read_values(column, name)
    if not isinstance(values, Labels):
        numbers = to_numbers(values, name)
        low, high = (
            np.fmin.reduce(numbers, initial=np.inf),
            np.fmax.reduce(numbers, initial=-np.inf),
        )
        if (
            not (as_event and -np.inf < low < high < np.inf)
            or ((numbers > low) & (numbers < high)).any()
        ):
            return numbers, None
        return np.where(np.isnan(numbers), np.nan, numbers == high), f"{high:.15g}"
    used = np.flatnonzero(np.bincount(values.codes + 1)[1:])
    words = [values.levels[code] for code in used]
    if set(words) <= {"false", "true"}:
        return to_numbers(values, name), "true"
    if len(words) != 2:
        raise InputError(
            f"{name} holds {listing([quote(word) for word in words], 4)}, but a curve needs "
            "numbers, or exactly two words."
        )
    event = int(words[1].casefold() not in _NEGATIVE_WORDS)
    return np.where(values.codes < 0, np.nan, values.codes == used[event]), words[event]


def _complete_rows(columns: dict[str, Floats]) -> tuple[np.ndarray, list[str]]:
    rows = len(next(iter(columns.values())))
    is_complete = np.ones(rows, np.bool_)
    for name, values in columns.items():
        if len(values) != rows:
            raise InputError(f"{name} has {len(values):,} values for {rows:,} rows.")
        if not (is_finite := np.isfinite(values)).all():
            if np.isinf(values).any():
                raise InputError(f"{name} contains infinity in row {np.isinf(values).argmax()}.")
            is_complete &= is_finite
    lost = rows - int(np.count_nonzero(is_complete))
    return is_complete, [f"Left out {count(lost, 'row')} with a missing value."] * bool(lost)
