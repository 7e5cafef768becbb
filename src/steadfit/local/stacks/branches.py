"""Branches for a stack: each part goes its own way, and the results are joined again.

Arguments and results are arrays, or tuples of them. Anything else is shared by all the series.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from steadfit._base.inputs import Integers

#: A number, flag or text for one series, and a vector of them for a stack.
PerSeries = Any

_Result = TypeVar("_Result")


def branch(keys: PerSeries, function: Callable[..., _Result], *arguments: Any) -> _Result:
    """`function` of the series of each key in turn. One that is alone is no longer a stack."""
    if not isinstance(keys, np.ndarray) or not keys.ndim or (keys == keys[0]).all():
        return function(*arguments)
    parts = [np.flatnonzero(keys == key) for key in np.unique(keys)]
    return _joined(parts, [function(*take(arguments, part)) for part in parts])  # type: ignore[no-any-return]


def apart(flags: PerSeries) -> PerSeries:
    """Keys for `branch` that keep the stack together, but for the series that are flagged."""
    return flags * flags.cumsum() if np.ndim(flags) else flags


def when(
    flags: PerSeries, otherwise: _Result, function: Callable[..., _Result], *arguments: Any
) -> _Result:
    """`function(*arguments) if flags else otherwise`, series by series."""
    chosen = np.count_nonzero(flags)
    if chosen in (0, np.size(flags)):
        return function(*arguments) if chosen else otherwise
    parts = np.flatnonzero(flags), np.flatnonzero(~flags)
    return _joined(parts, [function(*take(arguments, parts[0])), take(otherwise, parts[1])])  # type: ignore[no-any-return]


def each(function: Callable[..., _Result], x: np.ndarray, *arguments: Any) -> _Result:
    """For a `function` of one series only, whose first argument is a vector."""
    if x.ndim == 1:
        return function(x, *arguments)
    return branch(np.arange(x.shape[1]), function, x, *arguments)


def shared(value: PerSeries) -> Any:
    """The one value of a key that has been branched on."""
    return value[0] if np.ndim(value) else value


def take(value: Any, members: Integers) -> Any:
    """Some series of a stack, or one as a plain series."""
    if isinstance(value, np.ndarray):
        return value.take(members if len(members) > 1 else members[0], axis=-1)
    if isinstance(value, tuple):
        return _like(value, [take(item, members) for item in value])
    return value


def _joined(parts: Sequence[Integers], values: Sequence[Any]) -> Any:
    first = values[0]
    if isinstance(first, tuple):
        return _like(first, [_joined(parts, items) for items in zip(*values, strict=True)])
    if not any(isinstance(value, np.ndarray | np.generic) or value != first for value in values):
        return first
    values = [
        np.array(value, object if isinstance(value, str) else None, copy=None) for value in values
    ]
    shape = values[0].shape[: -1 if len(parts[0]) > 1 else None]
    joined = np.empty((*shape, sum(map(len, parts))), np.result_type(*{v.dtype for v in values}))
    for part, value in zip(parts, values, strict=True):
        joined[..., part] = value if len(part) > 1 else value[..., None]
    return joined


def _like(model: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return tuple.__new__(type(model), items)
