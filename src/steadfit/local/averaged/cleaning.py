"""What is done about outliers before the curve is fitted."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from steadfit._base.inputs import Booleans, Floats
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.fitting import Settings, first_fit
from steadfit.local.averaged.hermite import gradient
from steadfit.local.averaged.ladder import build_ladder
from steadfit.local.ordered.bursts import find_bursts
from steadfit.local.ordered.gross import (
    gross_rows,
    isolated,
    least_deviation,
    local_deviation,
    may_hold_gross,
    running_median,
)
from steadfit.local.ordered.series import Series, count_points, is_pooled, pool_cells, pool_ties
from steadfit.local.stacks.arrays import flagged, interp, median, pick, select
from steadfit.local.stacks.branches import PerSeries, apart, branch, when

_FEWEST_ROWS = 8  # Among fewer, nothing can be called isolated.
_PILOT_CELLS = 200
_PILOTS, _FEW_ROWS = 3, 500  # Among few rows, an outlier that one pilot kept bends it.
_SUSPECT = 3.2  # Deviations from the running median that keep a row out of the pilot curve.
_USUAL_BEND = 1.2  # Deviations. Half of pure noise's second differences are over 1.65.
_SKEWED_WITHIN = 2.5  # Deviations from zero, within which a positive y's noise must be skewed.
_ROUNDING = 1e-12  # Of y's size: the least deviation that the noise is taken to have.
_BISQUARE = 4.685  # Deviations at which a row has no weight: 95% efficient for normal noise.
_ROUNDS = 5

_Result = TypeVar("_Result")


class Rows(NamedTuple):
    """Rows in the order of x."""

    x: Floats
    y: Floats
    weights: Floats | None

    def to_spare(self, flags: Booleans) -> Booleans:
        """The flagged rows, or none if the others would leave only one x."""
        if not flags.any():
            return flags
        first, last = flags.argmin(axis=0), len(flags) - 1 - flags[::-1].argmin(axis=0)
        has_width = pick(self.x, first) < pick(self.x, last)
        return np.asarray(flags & (has_width & (len(flags) - flags.sum(axis=0) > 2)))

    def standardised(self, residuals: Floats) -> Floats:
        """Residuals as they would be at a weight of 1."""
        return residuals if self.weights is None else residuals * np.sqrt(self.weights)


def with_series(
    rows: Rows, dropped: Booleans, cells: int, use: Callable[..., _Result], *arguments: Any
) -> _Result:
    """`use(the rows that are kept, their series, *arguments)`.

    A stack is parted into those that keep one shape, for a fit on so many cells.
    """
    if dropped.any():
        if np.ptp(counts := dropped.sum(axis=0)):
            parted: Callable[..., _Result] = with_series
            return branch(counts, parted, rows, dropped, cells, use, *arguments)
        kept = ~dropped
        rows = Rows._make(None if part is None else select(part, kept) for part in rows)

    def pool(rows: Rows, *others: Any) -> _Result:
        series = pool_ties(*rows)
        return branch(apart(is_pooled(series, cells)), use, rows, series, *others)

    return branch(rows.x.ndim > 1 and count_points(rows.x), pool, rows, *arguments)


def find_gross(rows: Rows, settings: Settings, never_negative: bool) -> Booleans:
    """The gross outliers."""
    none = np.zeros(rows.x.shape, np.bool_)
    if len(rows.x) < _FEWEST_ROWS:
        return none
    rough = _rough(rows)
    return when(_is_doubtful(rows, rough), none, _gross, rows, rough, settings, never_negative)


def _gross(rows: Rows, rough: "_Rough", settings: Settings, never_negative: bool) -> Booleans:
    mean, scores, deviation = _judge(rows, rough, settings)
    sample = slice(None, None, 1 + len(mean) // 1024)
    is_near_zero = np.mean(mean[sample] < _SKEWED_WITHIN * deviation[sample], axis=0) > 0.25
    may_be_skewed = is_near_zero & never_negative
    return rows.to_spare(
        gross_rows(rows.x, rows.y, rows.y - mean, scores, rough.bursts, may_be_skewed)
    )


def follow_bulk(rows: Rows, settings: Settings) -> Rows:
    """The rows with pseudo-values for y, whose plain curve is the bisquare's M-estimate.

    A pseudo-value is the curve plus ψ(residual)/mean ψ′ (Cox, 1983). Its noise is the estimate's
    own, so the span, the correlation and the band need no rules of their own.
    """
    if len(rows.x) < _FEWEST_ROWS:
        return rows

    def refitted(rows: Rows, series: Series, period: PerSeries | None) -> Floats:
        return _pilot(series, period).mean_at(rows.x)

    rough, none = _rough(rows), np.zeros(rows.x.shape, np.bool_)
    (mean, scores, _), least = _judge(rows, rough, settings), rough.least
    for remaining in range(_ROUNDS - 1, -1, -1):
        inside = np.maximum(1 - (scores / _BISQUARE) ** 2, 0)
        slope = np.maximum(np.mean(inside * (5 * inside - 4), axis=0), 0.5)
        pseudo = rows._replace(y=mean + inside**2 * (rows.y - mean) / slope)
        if remaining:
            mean = with_series(pseudo, none, _PILOT_CELLS, refitted, settings.period)
            residuals = rows.standardised(rows.y - mean)
            scores = residuals / np.maximum(local_deviation(residuals), least)
    family = settings.family
    return pseudo._replace(y=pseudo.y.clip(family.lowest, family.highest)) if family else pseudo


class _Rough(NamedTuple):
    """What a running median shows. Residuals and their `slack` are as at a weight of 1."""

    median: Floats
    residuals: Floats
    slack: Floats
    deviation: Floats
    least: PerSeries
    bursts: Booleans


class _Verdict(NamedTuple):
    """A resistant curve at the rows, their scores about it, and the noise's deviation."""

    mean: Floats
    scores: Floats
    deviation: Floats


def _rough(rows: Rows) -> _Rough:
    (middle, slack), least = running_median(rows.x, rows.y), _least(rows.y)
    residuals = rows.standardised(rows.y - middle)
    deviation = np.maximum(local_deviation(residuals), least)
    own = deviation if rows.weights is None else deviation / np.sqrt(rows.weights)
    bursts = find_bursts(rows.x, rows.y, own)
    return _Rough(middle, residuals, rows.standardised(slack), deviation, least, bursts)


def _is_doubtful(rows: Rows, rough: _Rough) -> PerSeries:
    """Whether any row comes near being set aside, so that a pilot curve is needed to tell."""
    scores = np.copysign(rough.slack, rough.residuals)
    scores += rough.residuals
    scores /= rough.deviation
    # The deviation must be the noise's, and not that of wiggles which the median missed.
    at = np.arange(1, len(rows.x) - 1, 1 + len(rows.x) // 1024)
    bends = rows.y[at - 1] - 2 * rows.y[at] + rows.y[at + 1]
    bends /= (
        rough.deviation[at]
        if rows.weights is None
        else rough.deviation[at] / np.sqrt(rows.weights[at])
    )
    is_wiggly = (np.abs(bends) > _USUAL_BEND).sum(axis=0) <= len(at) / 2
    return is_wiggly | rough.bursts.any(axis=0) | may_hold_gross(scores)


def _judge(rows: Rows, rough: _Rough, settings: Settings) -> _Verdict:
    scores = rough.residuals / (rough.deviation + rough.slack / 2)
    suspects = _suspects(rows, rough.median, scores, rough.bursts)
    pilots = 1 if len(rows.x) > _FEW_ROWS else _PILOTS
    return _by_pilots(rows, rough, suspects, settings.period, pilots)


def _by_pilots(
    rows: Rows, rough: _Rough, suspects: Booleans, period: PerSeries | None, pilots: int
) -> _Verdict:
    """By a pilot without the suspects, and by more while each one finds new suspects."""
    given = rows, rough, suspects, period
    verdict = with_series(rows, rows.to_spare(suspects), _PILOT_CELLS, _by_pilot, *given)
    if pilots == 1:
        return verdict
    now = _suspects(rows, verdict.mean, verdict.scores, rough.bursts)
    has_new = (now & ~suspects).any(axis=0)
    return when(has_new, verdict, _by_pilots, rows, rough, now, period, pilots - 1)


def _by_pilot(
    _: Rows, kept: Series, rows: Rows, rough: _Rough, suspects: Booleans, period: PerSeries | None
) -> _Verdict:
    pilot = _pilot(kept, period)
    mean = pilot.mean_at(rows.x)
    residuals = rows.standardised(rows.y - mean)
    deviation = np.maximum(local_deviation(residuals, rough.bursts), rough.least)
    scores = residuals / deviation
    if len(some := flagged(suspects)):
        # A suspect is judged by a curve that never saw it, and whose own error therefore counts.
        scores[some] /= np.hypot(1, suspects[some] * _doubt(pilot, rows.x[some]) / deviation[some])
    return _Verdict(mean, scores, deviation)


def _doubt(pilot: Fitted, x: Floats) -> Floats:
    """How far the pilot may be off at x: more between its cells, and far more beyond them."""
    curve = pilot.curve
    index, share, beyond = located = curve.locate(x)
    bends = np.abs(gradient(curve.free, curve.x))
    bend = pick(np.maximum(bends[:-1], bends[1:]), index)
    between = pick(curve.doubts() * (curve.x[1:] - curve.x[:-1]), index) * share * (1 - share)
    outside = np.abs(beyond * curve.values_and_slopes(*located)[1]) + bend * beyond**2 / 2
    return np.asarray(interp(x, pilot.cells.x, pilot.blend.stderr) + between + outside)


def _suspects(rows: Rows, curve: Floats, scores: Floats, bursts: Booleans) -> Booleans:
    found = isolated(np.abs(scores) > _SUSPECT, rows.x, rows.y, rows.y - curve, scores, bursts)
    return found | bursts  # A median follows a long burst.


def _least(y: Floats) -> PerSeries:
    """The least deviation that the noise is taken to have."""
    size = median(np.abs(y[:: 1 + len(y) // 64]))
    return np.maximum(least_deviation(y), _ROUNDING * (1 + size))


def _pilot(series: Series, period: PerSeries | None) -> Fitted:
    cells = pool_cells(series, _PILOT_CELLS)
    return first_fit(series, cells, build_ladder(cells, period), Settings())[0]
