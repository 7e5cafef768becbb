"""The inner and outer loops of STL (Cleveland et al., 1990), and MSTL's loop over periods.

Arrays have shape (series, n), and the series are fitted side by side.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats
from steadfit._base.order import median_abs
from steadfit._base.progress import progress
from steadfit.local.seasonal.filters import Filter, Smooth, cut_for
from steadfit.local.seasonal.loess import Loess, Window
from steadfit.local.seasonal.settings import Season
from steadfit.local.smoothing.settings import location_and_size
from steadfit.losses import bisquare

_BLOCK = 1 << 17  # Values in the series that are fitted together, so that they stay in cache.
_ROUNDING = 1e-14  # The least cut-off, as a share of y's size: smaller residuals are rounding.
_ALL_IN, _ALL_OUT = 0.001, 0.999  # Shares of the cut-off at which STL's weights become 1 and 0.


class Parts(NamedTuple):
    """`seasonal` has shape (periods, series, n). `weights` are the last robustness weights."""

    trend: Floats
    seasonal: Floats
    weights: Floats


def decompose(y: Floats, seasons: Sequence[Season], rounds: int) -> Parts:
    """Split series in which NaN is missing. Several seasons are fitted in turn, `rounds` times."""
    if y.size <= _BLOCK:
        return _decompose(y, seasons, rounds)
    size, blocks = max(1, _BLOCK // y.shape[1]), []
    with progress("Decomposing", -(-len(y) // size) if len(y) > size else None) as advance:
        for start in range(0, len(y), size):
            blocks.append(_decompose(y[start : start + size], seasons, rounds))
            advance()
    return Parts(*(np.concatenate(part, axis=-2) for part in zip(*blocks, strict=True)))


def _decompose(y: Floats, seasons: Sequence[Season], rounds: int) -> Parts:
    present = ~np.isnan(y)
    units = np.array([location_and_size(a[held]) for a, held in zip(y, present, strict=True)])
    level, size = units[:, :1], np.where(units[:, 1:] > 0, units[:, 1:], 1.0)
    rest = (y - level) / size
    seasonal = np.zeros((len(seasons), *y.shape))
    shortest_first = sorted(range(len(seasons)), key=lambda j: seasons[j].period)
    fitters = [_Stl(present, season) for season in seasons]
    for _ in range(rounds if len(seasons) > 1 else 1):
        for j in shortest_first:
            rest += seasonal[j]
            trend, seasonal[j], weights = fitters[j].fit(rest)
            rest -= seasonal[j]
    seasonal *= size
    return Parts(trend * size + level, seasonal, np.ones(y.shape) if weights is None else weights)


class _Stl:
    """STL at one period, for series with these values `present`."""

    def __init__(self, present: Booleans, season: Season) -> None:
        self.present, self.season = present, season
        self.cycles = _Step(present, season.seasonal, season.period)
        self.low_pass = _low_pass(present.shape, season.low_pass, season.period)
        self.trend = _Step(present, season.trend)

    def fit(self, y: Floats) -> tuple[Floats, Floats, Floats | None]:
        """The trend, the season, and the robustness weights that they were fitted with."""
        trend, seasonal = self._inner_loop(y, np.zeros(y.shape), None)
        weights = None
        for _ in range(self.season.outer):
            weights = _robustness(y - trend - seasonal, self.present)
            trend, seasonal = self._inner_loop(y, trend, weights)
        if self.season.is_periodic:
            seasonal = _same_each_cycle(seasonal, self.season.period)
        return trend, seasonal, weights

    def _inner_loop(
        self, y: Floats, trend: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats]:
        period = self.season.period
        smooth_cycles, smooth_trend = self.cycles.under(weights), self.trend.under(weights)
        for _ in range(self.season.inner):
            cycles = smooth_cycles(y - trend)
            seasonal = cycles[:, period:-period] - self.low_pass(cycles)
            trend = smooth_trend(y - seasonal)
        return trend, seasonal


class _Step:
    """The smoother of the trend, or with a `period` that of the cycle-subseries."""

    def __init__(self, present: Booleans, window: Window, period: int = 0) -> None:
        self.present, self.window, self.period = present, window, period
        self._loess: Loess | None = None

    def under(self, weights: Floats | None) -> Smooth:
        """The smoother with these robustness weights."""
        present, window, stride = self.present, self.window, max(self.period, 1)
        if weights is None and window.jump == 1 and present.all():
            reach = window.length // 2 * stride
            if cut := cut_for(present.shape, reach, stride):
                short = Loess(present[:, cut:], window, self.period, cut)
                return Filter(short.smooth, present.shape, cut, reach)
        loess = self._loess = self._loess or Loess(present, window, self.period)
        return partial(loess.smooth, weights=None if weights is None else loess.arrange(weights))


def _low_pass(shape: tuple[int, int], window: Window, period: int) -> Smooth:
    """What is not seasonal in the smoothed cycles, which are a period longer at each end."""
    (series, n), reach = shape, window.length // 2 + period
    cut = cut_for(shape, reach, 1) if window.jump == 1 else 0
    loess = Loess(np.ones((series, n - cut), bool), window, cut=cut)

    def smooth(cycles: Floats) -> Floats:
        return loess.smooth(_moving_averages(cycles, period))

    return Filter(smooth, (series, n + 2 * period), cut, reach) if cut else smooth


def _moving_averages(values: Floats, period: int) -> Floats:
    """Averages of `period`, `period` and 3 values in turn, which lose a period at each end."""
    totals = np.zeros((len(values), values.shape[1] + 1))
    for _ in range(2):
        end = values.shape[1] + 1
        np.add.accumulate(values, axis=1, out=totals[:, 1:end])
        values = totals[:, period:end] - totals[:, : end - period]
    result = values[:, :-2] + values[:, 1:-1]
    result += values[:, 2:]
    result *= 1 / (3 * period * period)
    return result


def _robustness(residuals: Floats, present: Booleans) -> Floats:
    """Bisquare weights, zero from six median residuals on."""
    medians = [median_abs(line[held]) for line, held in zip(residuals, present, strict=True)]
    cutoff = 6 * np.array(medians)[:, None]
    shares = np.abs(residuals) / np.maximum(cutoff, _ROUNDING)
    weights: Floats = bisquare(1.0).weight(shares.ravel()).reshape(shares.shape)
    weights[shares <= _ALL_IN] = 1.0
    weights[shares > _ALL_OUT] = 0.0
    return weights


def _same_each_cycle(seasonal: Floats, period: int) -> Floats:
    """Each phase's mean, at every time of that phase."""
    series, n = seasonal.shape
    phases = np.arange(n) % period
    padded = np.pad(seasonal, ((0, 0), (0, -n % period)))
    means = padded.reshape(series, -1, period).sum(axis=1) / np.bincount(phases)
    return np.asarray(means[:, phases])
