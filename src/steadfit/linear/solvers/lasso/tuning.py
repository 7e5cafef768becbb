"""The choice of α by cross-validation, and of δ from the scale of the held-out residuals.

With more columns than rows there is no unpenalised fit to take a scale from. So the scale starts as
that of y itself, and each round of cross-validation gives the next, until it settles.

Outliers each pull with a force of δ, which spoils the fit and so keeps that scale high. Where there
are many, a narrower δ is therefore tried too.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.outliers import NORMAL_MEDIAN, SLACK, robust_deviation
from steadfit._base.selection import Selection
from steadfit._base.threads import map_chunks
from steadfit.linear.solvers.lasso.folds import Folds, make_folds
from steadfit.linear.solvers.lasso.path import Path, Problem
from steadfit.losses import huber

_PER_DECADE = 16  # Candidates. The score is flat enough near its least for steps of 15%.
# The search ends after so many candidates without a gain of this share, provided that it has gone
# down three decades, or that the fits keep a column for every three rows and can only get worse.
_PATIENCE, _GAIN = 8, 1e-4
_LEAST_DECADES, _MOST_DECADES, _CROWDED = 3, 8, 1 / 3
# With so many rows those crowded fits cost the most, and their scores are smooth enough to trust
# after fewer candidates.
_SMOOTH_FROM, _SHORT_PATIENCE = 200, 3
_BREAKDOWN = 1.25  # Such fits have begun to follow outliers once they score so much worse.
_FIRST_RIDGE = 100.0  # A ridge of so many times a column's variance leaves 1% of its effect.
_CAP = 4.0  # In scales. A held-out residual beyond this is an outlier, and counts no more.
_SETTLED = 1.2  # A scale within this factor of the last changes the efficiency by about 2%.
# With this share of outliers, δ is narrowed by this factor while the scale then falls by this one.
_MANY_OUTLIERS, _NARROWING, _CLEAR_GAIN = 0.02, 2.5, 1.1
_ROUNDS = 20  # Most take the scale down threefold or more, until it meets the noise.
_LEAST_SCALE = 1e-6  # As a share of y's own. Without noise, the scale would fall for ever.
_THREADED_FROM = 30_000  # Values in X, from which a fold's fit outlasts a thread's waking.


class Tuning(NamedTuple):
    """The settings for the final fit."""

    alpha: float
    delta: float
    selection: Selection | None
    converged: bool


class _Round(NamedTuple):
    selection: Selection
    delta: float
    scale: float  #: Of the held-out residuals at the best α,
    outliers: float  #: and the share of them that lie beyond the cap.
    converged: bool


def tune(
    problem: Problem, alpha: float | None, delta: float | None, epsilon: float, max_iter: int
) -> Tuning:
    """Whichever of α and δ is None."""
    if alpha is not None and delta is not None:
        return Tuning(alpha, delta, None, True)
    folds, (scale, is_tied) = make_folds(problem), _scale_of_y(problem)
    least, threshold = _LEAST_SCALE * scale, epsilon * scale if delta is None else delta
    if folds.units < 2 or not Path(problem, threshold, problem.weights).first_alpha():
        return Tuning(alpha or 0.0, threshold, None, True)  # No α would change anything.
    search = partial(_cross_validate, problem, folds, alpha, max_iter)
    found = search(threshold, scale)
    # Where one value fills most of y, the median residual would fall to zero with the fit.
    for _ in range(0 if is_tied else _ROUNDS):
        if scale > _SETTLED * max(found.scale, least):
            scale = max(found.scale, least)
            found = search(min(epsilon * scale, found.delta) if delta is None else delta, scale)
            continue
        if delta is not None or found.outliers < _MANY_OUTLIERS or found.scale <= least:
            break
        narrower = search(found.delta / _NARROWING, found.scale)
        if narrower.scale > found.scale / _CLEAR_GAIN:
            break
        found, scale = narrower, found.scale
    if alpha is not None:
        return Tuning(alpha, found.delta, None, found.converged)
    best = float(found.selection.candidates[::-1][found.selection.scores[::-1].argmin()])
    return Tuning(best, found.delta, found.selection, found.converged)


def candidates(start: Path, last: float | None) -> Floats:
    """Falling values of α: from where the columns have no effect, down to `last` if it is given."""
    problem, first = start.problem, start.first_alpha()
    ratio, is_penalised = problem.l1_ratio, problem.sizes > 0
    if first and ratio < 1:
        variance = np.mean((problem.norms[is_penalised] / problem.sizes[is_penalised]) ** 2)
        ridge = _FIRST_RIDGE * float(variance) * problem.rows.coordinates.precision / (1 - ratio)
        first = min(first / ratio, ridge) if ratio else ridge
    alphas = first * np.logspace(0, -_MOST_DECADES, _MOST_DECADES * _PER_DECADE + 1)
    return alphas if last is None else np.append(alphas[alphas > last], last)


def _scale_of_y(problem: Problem) -> tuple[float, bool]:
    """Its MAD, and whether that had to leave out a value that fills most of it."""
    rows = problem.rows
    weights = rows.weigh(np.ones(rows.count))
    halves = [0.5 - SLACK, 0.5 + SLACK]
    lower, upper = np.quantile(rows.target, halves, weights=weights, method="inverted_cdf")
    distances = rows.target - (lower / 2 + upper / 2)
    if rows.multipliers is not None:
        distances *= rows.multipliers * math.sqrt(rows.coordinates.precision)
    if scale := robust_deviation(distances, rows.weights):
        return scale, False
    weights *= distances != 0
    return (robust_deviation(distances, weights) * NORMAL_MEDIAN if weights.any() else 1.0), True


def _cross_validate(
    problem: Problem, folds: Folds, alpha: float | None, max_iter: int, delta: float, scale: float
) -> _Round:
    """Score ever smaller values of α, down to `alpha`, or until the score has stopped falling.

    The score is √(2·mean H_δ) of the held-out residuals, capped: a robust root mean square.
    """
    alphas = candidates(Path(problem, delta, problem.weights, max_iter), alpha)
    training = [problem.weights - held for held in folds.held]
    paths = [Path(problem, delta, each / each.sum(), max_iter) for each in training]
    tested = [held.nonzero()[0] for held in folds.held]
    weights = np.concatenate([held[rows] for held, rows in zip(folds.held, tested, strict=True)])
    unit = problem.rows.coordinates.noise_unit / scale
    loss, scores, best, last_gain = huber(delta / scale), [math.inf], np.empty(0), 0
    for place in _follow(paths, alphas):
        residuals = np.concatenate(
            [p.residuals[rows] for p, rows in zip(paths, tested, strict=True)]
        )
        score = math.sqrt(2 * weights @ loss.value(np.minimum(np.abs(residuals) * unit, _CAP)))
        last_gain = place if score < (1 - _GAIN) * min(scores) else last_gain
        best = residuals if score < min(scores) or alpha is not None else best
        scores.append(score)
        is_crowded = np.count_nonzero(paths[0].theta) > _CROWDED * folds.units
        is_far = is_crowded or place >= _LEAST_DECADES * _PER_DECADE
        has_broken_down = is_crowded and score > _BREAKDOWN * min(scores)
        patience = _SHORT_PATIENCE if is_crowded and folds.units >= _SMOOTH_FROM else _PATIENCE
        if alpha is None and (has_broken_down or (is_far and place - last_gain >= patience)):
            break
    tried, deviation = alphas[: len(scores) - 1][::-1].copy(), robust_deviation(best, weights)
    return _Round(
        Selection("alpha", tried, scale * np.array(scores[:0:-1])),
        delta,
        deviation * unit * scale,
        float(weights @ (np.abs(best) > _CAP * deviation)),
        all(path.converged for path in paths),
    )


def _follow(paths: Sequence[Path], alphas: Floats) -> Iterator[int]:
    """Move every path to each α in turn, and yield its place."""
    size = 1 if paths[0].problem.rows.X.size >= _THREADED_FROM else len(paths)
    for place, alpha in enumerate(alphas.tolist()):

        def move(start: int, stop: int, alpha: float = alpha) -> None:
            with np.errstate(all="ignore"):
                for path in paths[start:stop]:
                    path.move_to(alpha)

        map_chunks(move, len(paths), size)
        yield place
