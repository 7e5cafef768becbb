"""The curves of many groups: those of one length are stacked, and threads share the stacks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.progress import progress
from steadfit._base.threads import map_chunks

_Result = TypeVar("_Result")

_STACKED_ROWS = 30_000  # In all. More would leave the cache.
_SHARED_ROWS = 500  # From this size a stack's time is in loops that threads can share,
_HALVED_ROWS = 4000  # and from this it repays a second stack.
_PLACES_PER_ROW = 20  # Reading the curve at so many costs as much as fitting a row.
_LONGEST = 1000  # A longer group is pooled into cells, and so is fitted alone.
_ROWS_PER_SERIES = 100  # NumPy is slow on a short last axis, so long groups must be many.


def fit_groups(
    fit: Callable[[Integers, Floats], Sequence[_Result]],
    groups: Sequence[Integers],
    places: Sequence[Floats],
) -> list[_Result | InputError]:
    """Each group's result, or the reason why it has none.

    `fit` takes the rows and the places of one group, or of several side by side.
    """
    results: dict[int, _Result | InputError] = {}

    def fit_stack(codes: list[int]) -> None:
        rows, at = groups[codes[0]], places[codes[0]]
        if len(codes) > 1:
            rows = np.array([groups[code] for code in codes]).T.copy()
            at = np.array([places[code] for code in codes]).T.copy()
        try:
            if not len(rows):
                raise InputError("No complete row belongs to it.")
            results.update(zip(codes, fit(rows, at), strict=True))
        except InputError as refusal:
            if len(codes) == 1:
                results[codes[0]] = refusal
                return
            fit_stack(codes[: len(codes) // 2])  # Find the groups that are at fault.
            fit_stack(codes[len(codes) // 2 :])

    def fit_some(start: int, stop: int) -> None:
        for codes in stacks[start:stop]:
            fit_stack(codes)
            for _ in codes:
                advance()

    stacks = _stacks(groups, places)
    is_shared = sum(map(len, groups)) >= _SHARED_ROWS * len(stacks)
    with progress("Smoothing", len(groups) if len(groups) > 1 else None) as advance:
        map_chunks(fit_some, len(stacks), 1 if is_shared else len(stacks))
    return [results[code] for code in range(len(groups))]


def _stacks(groups: Sequence[Integers], places: Sequence[Floats]) -> list[list[int]]:
    alike: dict[tuple[int, int], list[int]] = {}
    for code, (rows, at) in enumerate(zip(groups, places, strict=True)):
        alike.setdefault((len(rows), len(at)), []).append(code)
    stacks = []
    for (length, read), codes in alike.items():
        work = len(codes) * (length + read // _PLACES_PER_ROW)
        parts = 2 * -(-work // (2 * _STACKED_ROWS)) if work > _HALVED_ROWS else 1
        if length > min(_LONGEST, _ROWS_PER_SERIES * len(codes) / parts):
            parts = len(codes)
        stacks += [codes[part::parts] for part in range(min(parts, len(codes)))]
    return stacks
