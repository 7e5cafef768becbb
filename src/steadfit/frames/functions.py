"""Every function and operator that a formula may use. Nothing else is ever called for one."""

import ast
import inspect
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial, reduce
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import count, listing, quote
from steadfit.frames import bases
from steadfit.frames.bases import Memory
from steadfit.frames.values import Labels, label_of, to_labels, to_numbers


class Times(NamedTuple):
    """A column of dates or durations, and the axis on which it counts as days."""

    values: np.ndarray
    axis: Axis
    zone: str | None


class Function(NamedTuple):
    """`apply` takes the operands, which hold a value for each row, and then constant settings."""

    apply: Callable[..., Any]
    operands: int = 1
    #: Whether it gets its operands as they are, and not as floats.
    takes_labels: bool = False
    #: Whether it takes a `Memory` before them.
    learns: bool = False

    def bind(self, name: str, operands: int, unnamed: list[Any], named: dict[str, Any]) -> Any:
        """The settings by name, if the call has the right arguments."""
        known, skip = [], self.operands + self.learns
        if not isinstance(self.apply, np.ufunc):  # Its further arguments say where to write.
            known = list(inspect.signature(self.apply).parameters)[skip:]
        settings = dict(zip(known, unnamed, strict=False)) | named
        is_complete = operands == self.operands and len(settings) == len(unnamed) + len(named)
        if not is_complete or settings.keys() - known:
            more = f", and then {listing(known)}" if known else ""
            raise InputError(f"{name} takes {count(self.operands, 'value')}{more}.")
        return settings

    def call(self, operands: list[Any], settings: dict[str, Any], memory: Memory) -> Any:
        """The function's value."""
        if not self.takes_labels:
            operands = as_numbers(operands)
        if not self.learns:
            return self.apply(*operands, **settings)
        return self.apply(memory, *operands, **settings)


def as_numbers(operands: list[Any]) -> list[Floats]:
    """Floats for each. Dates share one origin, so that they can be subtracted and compared."""
    dates = [each for each in operands if isinstance(each, Times) and each.axis.kind == "date"]

    def number(operand: Any) -> Any:
        if isinstance(operand, Times):
            return (dates[0] if operand.axis.kind == "date" else operand).axis.days(operand.values)
        if isinstance(operand, Labels):
            return to_numbers(operand, "a column")
        if isinstance(operand, str):
            if not dates:
                raise InputError(f"{quote(operand)} is not a number.")
            return dates[0].axis.days(_instant(operand, dates[0].zone))
        if np.ndim(operand) > 1:
            raise InputError("a polynomial or spline cannot be part of a further calculation.")
        return np.asarray(operand, np.float64)

    return list(map(number, operands))


def _instant(text: str, zone: str | None) -> np.ndarray:
    """A date in a formula, in UTC. Unless it has an offset, it is meant in the column's zone."""
    try:
        is_period = re.fullmatch(r"\d{4}(-\d\d)?", text)  # A year or a month means its start.
        time = datetime.fromisoformat(f"{text}-01-01"[:10] if is_period else text)
    except ValueError:
        raise InputError(f"{quote(text)} is not a date such as '2025-03-31'.") from None
    if time.tzinfo is None and zone and zone != "UTC":
        try:
            offset = re.fullmatch(r"(?:UTC)?([-+]\d\d:\d\d)", zone)
            own = datetime.strptime(offset[1], "%z").tzinfo if offset else ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise InputError(
                f"the zone {quote(zone)} is unknown: end the date with its offset."
            ) from None
        time = time.replace(tzinfo=own)
    return np.array([time.replace(tzinfo=None) - (time.utcoffset() or timedelta())], "M8[us]")


def _categorical(memory: Memory, values: Any, ref: Any = None, levels: Any = None) -> Labels:
    """The values as categories, with the `levels` in that order and `ref` as the baseline."""
    if not isinstance(values, Labels):
        values = values.values if isinstance(values, Times) else as_numbers([values])[0]
    labels = to_labels(values, "its argument")
    if not memory.is_learning:  # The encoding knows the order by now.
        return labels
    first = [label_of(level) for level in (*_items(ref), *_items(levels))]
    if ref is not None:
        _require_levels(labels, first[:1])
    order = [level for level in dict.fromkeys([*first, *labels.levels]) if level in labels.levels]
    places = {level: place for place, level in enumerate(order)}
    moved = np.array([*(places[level] for level in labels.levels), -1])
    return Labels(moved[labels.codes], tuple(order))


def _items(setting: Any) -> tuple[Any, ...]:
    return setting if isinstance(setting, tuple) else () if setting is None else (setting,)


def _require_levels(labels: Labels, wanted: list[str]) -> None:
    present = [labels.levels[code] for code in np.unique(labels.codes) if code >= 0]
    for level in wanted:
        if level not in present:
            levels = listing([quote(each) for each in present])
            raise InputError(f"no complete row has {quote(level)}. The levels are {levels}.")


def _is_in(is_wanted: bool, memory: Memory, values: Any, items: Any) -> Floats:
    if isinstance(values, Labels):
        wanted = [label_of(item) for item in _items(items)]
        if memory.is_learning:
            _require_levels(values, wanted)
        found = np.array([level in wanted for level in values.levels] + [False])[values.codes]
        return np.asarray(found == is_wanted, np.float64)
    numbers, *targets = as_numbers([values, *_items(items)])
    return np.where(np.isnan(numbers), np.nan, np.isin(numbers, targets) == is_wanted)


def _equals(is_wanted: bool, memory: Memory, left: Any, right: Any) -> Floats:
    if isinstance(left, str):
        left, right = right, left
    if isinstance(left, Labels) and isinstance(right, str):
        return _is_in(is_wanted, memory, left, right)
    if isinstance(left, Labels) and isinstance(right, Labels):
        left, right = (np.array(each.levels)[each.codes] for each in (left, right))
        return np.asarray((left == right) == is_wanted, np.float64)
    return _truth(np.equal if is_wanted else np.not_equal, *as_numbers([left, right]))


def _truth(test: np.ufunc, *operands: Floats) -> Floats:
    """1 or 0, or NaN where an operand is undefined."""
    is_undefined = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(
        is_undefined, np.nan, test(*operands) if test.nin == 1 else reduce(test, operands)
    )


def _log(x: Floats, base: Any = None) -> Floats:
    return np.asarray(np.log(x) if base is None else np.log(x) / np.log(bases.number(base, "base")))


def _where(test: Floats, yes: Floats, no: Floats) -> Floats:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))


_ELEMENTWISE = (
    *("log2", "log10", "log1p", "exp", "expm1", "sqrt", "square", "power", "abs", "sign"),
    *("floor", "ceil", "minimum", "maximum", "sin", "cos", "tan", "tanh", "arcsinh"),
)
FUNCTIONS = {
    "C": Function(_categorical, takes_labels=True, learns=True),
    "I": Function(lambda x: x),
    "log": Function(_log),
    **{name: Function(getattr(np, name), getattr(np, name).nin) for name in _ELEMENTWISE},
    "clip": Function(lambda x, low, high: np.clip(x, low, high), 3),
    "where": Function(_where, 3),
    "center": Function(bases.center, learns=True),
    "scale": Function(bases.scale, learns=True),
    "poly": Function(bases.polynomial, learns=True),
    "bs": Function(bases.b_spline, learns=True),
    "ns": Function(bases.natural_spline, learns=True),
    "cr": Function(bases.cubic_regression_spline, learns=True),
}
# R's names for the same things.
_R = {"factor": "C", "asinh": "arcsinh", "pmin": "minimum", "pmax": "maximum", "ifelse": "where"}
FUNCTIONS |= {alias: FUNCTIONS[name] for alias, name in _R.items()}

_ARITHMETIC = {
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
}
_TESTS = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Not: np.logical_not,
}
_MATCHES = {
    ast.Eq: partial(_equals, True),
    ast.NotEq: partial(_equals, False),
    ast.In: partial(_is_in, True),
    ast.NotIn: partial(_is_in, False),
}
OPERATORS: dict[type, Function] = {
    **{kind: Function(apply) for kind, apply in _ARITHMETIC.items()},
    **{kind: Function(partial(_truth, test)) for kind, test in _TESTS.items()},
    **{kind: Function(apply, takes_labels=True, learns=True) for kind, apply in _MATCHES.items()},
}
