"""What is done about outliers before the curve is fitted."""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import median_abs
from steadfit.local.averaged.fitting import Fitted, Settings, first_fit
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
from steadfit.local.ordered.series import pool_cells, pool_ties

_FEWEST_ROWS = 8  # Among fewer, nothing can be called isolated.
_PILOT_CELLS = 200
_PILOTS, _FEW_ROWS = 3, 500  # Among few rows, an outlier that one pilot kept bends it.
_SUSPECT = 3.2  # Deviations from the running median that keep a row out of the pilot curve.
_USUAL_BEND = 1.2  # Deviations. Half of pure noise's second differences are over 1.65.
_SKEWED_WITHIN = 2.5  # Deviations from zero, within which a positive y's noise must be skewed.
_ROUNDING = 1e-12  # Of y's size: the least deviation that the noise is taken to have.
_BISQUARE = 4.685  # Deviations at which a row has no weight: 95% efficient for normal noise.
_ROUNDS = 5


class Rows(NamedTuple):
    """Rows in the order of x."""

    x: Floats
    y: Floats
    weights: Floats | None

    def without(self, rows: Integers) -> "Rows":
        """The other rows, unless they would leave only one x."""
        if not len(rows):
            return self
        kept = np.ones(len(self.x), bool)
        kept[rows] = False
        others = Rows(
            self.x[kept], self.y[kept], None if self.weights is None else self.weights[kept]
        )
        return others if len(others.x) > 2 and others.x[0] < others.x[-1] else self

    def standardised(self, residuals: Floats) -> Floats:
        """Residuals as they would be at a weight of 1."""
        return residuals if self.weights is None else residuals * np.sqrt(self.weights)


def without_gross(rows: Rows, settings: Settings, never_negative: bool) -> tuple[Rows, Integers]:
    """The rows less their gross outliers, and the places of those."""
    none = np.empty(0, np.int64)
    if len(rows.x) < _FEWEST_ROWS or _is_plainly_clean(rows, rough := _rough(rows)):
        return rows, none
    mean, scores, deviation = _judge(rows, rough, settings)
    sample = slice(None, None, 1 + len(mean) // 1024)
    is_near_zero = bool(np.mean(mean[sample] < _SKEWED_WITHIN * deviation[sample]) > 0.25)
    aside = gross_rows(
        rows.x, rows.y, rows.y - mean, scores, rough.bursts, never_negative and is_near_zero
    )
    kept = rows.without(aside)
    return kept, aside[: len(rows.x) - len(kept.x)]


def follow_bulk(rows: Rows, settings: Settings) -> Rows:
    """The rows with pseudo-values for y, whose plain curve is the bisquare's M-estimate.

    A pseudo-value is the curve plus ψ(residual)/mean ψ′ (Cox, 1983). Its noise is the estimate's
    own, so the span, the correlation and the band need no rules of their own.
    """
    if len(rows.x) < _FEWEST_ROWS:
        return rows
    rough = _rough(rows)
    (mean, scores, _), least = _judge(rows, rough, settings), rough.least
    for remaining in range(_ROUNDS - 1, -1, -1):
        inside = np.maximum(1 - (scores / _BISQUARE) ** 2, 0)
        slope = max(float(np.mean(inside * (5 * inside - 4))), 0.5)
        pseudo = rows._replace(y=mean + inside**2 * (rows.y - mean) / slope)
        if remaining:
            mean = _pilot(pseudo, settings).mean_at(rows.x)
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
    least: float
    bursts: Integers


def _rough(rows: Rows) -> _Rough:
    (median, slack), least = running_median(rows.x, rows.y), _least(rows.y)
    residuals = rows.standardised(rows.y - median)
    deviation = np.maximum(local_deviation(residuals), least)
    own = deviation if rows.weights is None else deviation / np.sqrt(rows.weights)
    bursts = find_bursts(rows.x, rows.y, own)
    return _Rough(median, residuals, rows.standardised(slack), deviation, least, bursts)


def _is_plainly_clean(rows: Rows, rough: _Rough) -> bool:
    """Whether no row comes near being set aside, so that no pilot curve is needed to tell."""
    scores = np.copysign(rough.slack, rough.residuals)
    scores += rough.residuals
    scores /= rough.deviation
    if len(rough.bursts) or may_hold_gross(scores):
        return False
    # The deviation must be the noise's, and not that of wiggles which the median missed.
    at = np.arange(1, len(rows.x) - 1, 1 + len(rows.x) // 1024)
    bends = rows.y[at - 1] - 2 * rows.y[at] + rows.y[at + 1]
    bends /= (
        rough.deviation[at]
        if rows.weights is None
        else rough.deviation[at] / np.sqrt(rows.weights[at])
    )
    return bool(np.count_nonzero(np.abs(bends) > _USUAL_BEND) > len(at) / 2)


def _judge(rows: Rows, rough: _Rough, settings: Settings) -> tuple[Floats, Floats, Floats]:
    """A resistant curve at the rows, their scores about it, and the noise's deviation."""
    median, residuals, slack, deviation, least, bursts = rough
    suspects = _suspects(rows, median, residuals / (deviation + slack / 2), bursts)
    for _ in range(_PILOTS):
        pilot = _pilot(rows.without(suspects), settings)
        mean = pilot.mean_at(rows.x)
        residuals = rows.standardised(rows.y - mean)
        deviation = np.maximum(local_deviation(residuals, bursts), least)
        scores = residuals / deviation
        # A suspect is judged by a curve that never saw it, and whose own error therefore counts.
        doubt = _doubt(pilot, rows.x[suspects])
        scores[suspects] /= np.hypot(1, doubt / deviation[suspects])
        if len(median) > _FEW_ROWS:
            break
        before, suspects = suspects, _suspects(rows, mean, scores, bursts)
        if set(suspects.tolist()) <= set(before.tolist()):
            break
    return mean, scores, deviation


def _doubt(pilot: Fitted, x: Floats) -> Floats:
    """How far the pilot may be off at x: more between its cells, and far more beyond them."""
    curve = pilot.curve
    index, share, beyond = located = curve.locate(x)
    widths, doubts = np.diff(curve.x)[index], curve.doubts()[index]
    bends = np.abs(gradient(curve.free, curve.x))
    bend = np.maximum(bends[index], bends[index + 1])
    between = doubts * widths * share * (1 - share)
    outside = np.abs(beyond * curve.values_and_slopes(*located)[1]) + bend * beyond**2 / 2
    return np.asarray(np.interp(x, pilot.cells.x, pilot.blend.stderr) + between + outside)


def _suspects(rows: Rows, curve: Floats, scores: Floats, bursts: Integers) -> Integers:
    far = np.flatnonzero(np.abs(scores) > _SUSPECT)
    found = isolated(far, rows.x, rows.y, rows.y - curve, scores, bursts)
    return np.union1d(found, bursts) if len(bursts) else found  # A median follows a long burst.


def _least(y: Floats) -> float:
    """The least deviation that the noise is taken to have."""
    size = float(median_abs(y[:: 1 + len(y) // 64].copy()))
    return max(least_deviation(y), _ROUNDING * (1 + size))


def _pilot(rows: Rows, settings: Settings) -> Fitted:
    series = pool_ties(*rows)
    cells = pool_cells(series, _PILOT_CELLS)
    return first_fit(series, cells, build_ladder(cells, settings.period), Settings())[0]
