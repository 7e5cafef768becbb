"""STL's smoother: the rules of Cleveland et al. (1990) for windows, on the sliding engine.

A window is a number of values. Missing values are no rows, so a window reaches past them, and the
fit is still made at their times.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.threads import map_chunks, thread_count
from steadfit.local.engines.series import Windows, fit_windows, nearest_radius, windows

#: STL fits no slope where the times in a window deviate by less than this share of the series.
_FLAT_BELOW = 1e-3
_LEAST_SHARE, _MOST_SHARE = 8000, 1 << 21  # Queries for one thread at a time.


class Window(NamedTuple):
    """How many values a fit uses, its degree, and the distance from one fit to the next."""

    length: int
    degree: int
    jump: int


class Loess:
    """Smooths series whose values are `present`, of shape (series, n), any number of times.

    With a `period` it smooths each cycle-subseries (all the Januaries, say) on its own, and the
    result runs on for one period at each end. `cut` values were taken out of each series, and count
    towards its length.
    """

    def __init__(self, present: Booleans, window: Window, period: int = 0, cut: int = 0) -> None:
        series, n = present.shape
        stride, margin = max(period, 1), int(period > 0)
        cycles = -(-n // stride)
        self._period = period
        self._width = n + 2 * period

        # A segment is one series at one phase. Its step 0 is the margin, if it has one.
        self._shape = series * stride, cycles + 2 * margin
        lengths = np.tile((n - np.arange(stride) + stride - 1) // stride, series)
        held = np.zeros((series, self._shape[1] * stride), bool)
        held[:, period : period + n] = present
        held = held.reshape(series, -1, stride).transpose(0, 2, 1).reshape(self._shape)
        counts = held.sum(axis=1)
        is_complete = counts.sum() == present.size
        self._slots = np.flatnonzero(held)
        self._rows: Integers | None = None
        if period or not is_complete:
            places = np.arange(-period, (cycles + margin) * stride).reshape(-1, stride).T
            self._rows = (places + n * np.arange(series)[:, None, None]).take(self._slots)

        steps = np.broadcast_to(np.arange(self._shape[1], dtype=np.float64), self._shape)
        x, bounds = steps[held], _bounds(counts)
        self._asked: Booleans | None = None
        if is_complete and window.jump == 1:
            at, asked = steps.ravel(), np.full(len(counts), self._shape[1])
        else:
            self._asked = _worth_fitting(held, lengths, margin, window)
            at, asked = steps[self._asked], self._asked.sum(axis=1)
        at_bounds = _bounds(asked)
        radius = nearest_radius(x, bounds, at, at_bounds, window.length)
        if counts.min() < window.length:
            radius += np.repeat(np.maximum(window.length - counts, 0) // 2, asked)
        flat_below = np.repeat(_FLAT_BELOW * (lengths + cut // stride - 1), asked)
        self._shares = _shared(windows(x, bounds, at, at_bounds, radius, flat_below, window.degree))
        self._ones = np.ones(len(x))
        self._fits: Floats = np.empty(len(at))

    def arrange(self, values: Floats) -> Floats:
        """The values that are present, in the engine's order."""
        return values.ravel() if self._rows is None else values.take(self._rows)

    def smooth(self, values: Floats, weights: Floats | None = None) -> Floats:
        """The fit at every time, good until the next call. `weights` are `arrange`d."""
        y, fits = self.arrange(values), self._fits
        given, shares = self._ones if weights is None else weights, self._shares
        if len(shares) == 1:
            fit_windows(shares[0], y, given, fits)
        else:
            map_chunks(lambda i, _: fit_windows(shares[i], y, given, fits), len(shares), 1)
        if self._asked is not None or (weights is not None and np.isnan(fits.sum())):
            fits = self._completed(fits, y)
        if not self._period:
            return fits.reshape(self._shape)
        series = len(values)
        fits = fits.reshape(series, self._period, -1).transpose(0, 2, 1).reshape(series, -1)
        fits = fits[:, : self._width]
        # A phase that was never observed takes its values from those on either side.
        return fits if self._asked is None else _bridged(fits)

    def _completed(self, fits: Floats, y: Floats) -> Floats:
        """A value for every step: its fit, y itself if no row had weight, or a straight line."""
        if self._asked is None:
            grid = fits
            empty = np.isnan(fits.take(self._slots))
        else:
            grid = np.full(self._asked.size, np.nan)
            grid[self._asked.ravel()] = fits
            empty = np.isnan(grid.take(self._slots)) & self._asked.take(self._slots)
        grid[self._slots[empty]] = y[empty]
        return _bridged(grid.reshape(self._shape))


def _shared(whole: Windows) -> list[Windows]:
    """The work in even shares: one for each thread, or more if each would outlast a Ctrl-C."""
    queries = whole.table.shape[1]
    if queries < 2 * _LEAST_SHARE:
        return [whole]
    count = max(min(thread_count(), queries // _LEAST_SHARE), queries // _MOST_SHARE)
    cuts = np.searchsorted(whole.segments[:, 0], queries * np.arange(1, count) / count)
    return [whole._replace(segments=part) for part in np.split(whole.segments, cuts)]


def _bounds(counts: Integers) -> Integers:
    return np.concatenate([[0], np.cumsum(counts)])


def _beside(known: Booleans) -> tuple[Integers, Integers]:
    """Along each line, the nearest known place at or before each place, and at or after it.

    Where there is none, they are −1 and the line's length.
    """
    places = np.arange(known.shape[1])
    before = np.maximum.accumulate(np.where(known, places, -1), axis=1)
    after = np.minimum.accumulate(np.where(known, places, len(places))[:, ::-1], axis=1)
    return before, after[:, ::-1]


def _worth_fitting(held: Booleans, lengths: Integers, margin: int, window: Window) -> Booleans:
    """The steps that get a fit of their own.

    Inside a gap longer than the window, a fit would see one side only, and follow its slope far
    from the data. So would one that is over half a window past the last value.
    """
    steps, (before, after) = np.arange(held.shape[1]), _beside(held)
    is_first, is_last = before < 0, after == len(steps)
    beyond = np.where(is_first, after - steps, steps - before)
    asked = np.where(
        is_first | is_last, beyond <= window.length // 2, after - before - 1 <= window.length
    )
    asked &= ~(is_first & is_last)
    if window.jump > 1:
        is_end = (steps < margin) | (steps - margin >= lengths[:, None] - 1)
        asked &= ((steps - margin) % window.jump == 0) | is_end | (steps == after * is_first)
    return asked


def _bridged(lines: Floats) -> Floats:
    """Replace each NaN from the straight line across its gap, or at an end by the nearest value."""
    unknown = np.isnan(lines)
    if not unknown.any():
        return lines
    gappy = np.flatnonzero(unknown.any(axis=1) & ~unknown.all(axis=1))
    line, place = np.nonzero(unknown[gappy])
    before, after = (side[line, place] for side in _beside(~unknown[gappy]))
    before = np.where(before < 0, after, before)
    after = np.where(after == lines.shape[1], before, after)
    line, share = gappy[line], (place - before) / np.maximum(after - before, 1)
    lines[line, place] = lines[line, before] + share * (lines[line, after] - lines[line, before])
    return lines
