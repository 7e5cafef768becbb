"""The choice of α by cross-validation, and of δ from the scale of the held-out residuals.

With more columns than rows there is no unpenalised fit to take a scale from. So the scale starts as
that of y itself, and each round of cross-validation gives the next, until it settles.
"""

import math
from collections.abc import Iterator, Sequence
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
_FIRST_RIDGE = 100.0  # A ridge of so many times a column's variance leaves 1% of its effect.
_CAP = 4.0  # In scales. A held-out residual beyond this is an outlier, and counts no more.
_SETTLED = 1.2  # A scale within this factor of the last changes the efficiency by about 2%.
_ROUNDS = 12  # Each takes the scale down threefold or more, until it meets the noise.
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
    scale: float  #: Of the held-out residuals at the best α.
    converged: bool


def tune(
    problem: Problem, alpha: float | None, delta: float | None, epsilon: float, max_iter: int
) -> Tuning:
    """Whichever of α and δ is None."""
    if alpha is not None and delta is not None:
        return Tuning(alpha, delta, None, True)
    folds, (scale, is_tied) = make_folds(problem), _scale_of_y(problem)
    least = _LEAST_SCALE * scale
    for _ in range(_ROUNDS):
        threshold = epsilon * scale if delta is None else delta
        alphas = candidates(Path(problem, threshold, problem.weights, max_iter), alpha)
        if folds.units < 2 or not alphas[0]:  # No α would change anything.
            return Tuning(alpha or 0.0, threshold, None, True)
        found = _cross_validate(problem, folds, alphas, threshold, scale, max_iter, alpha is None)
        # Where one value fills most of y, the median residual would fall to zero with the fit.
        if is_tied or scale <= _SETTLED * max(found.scale, least):
            break
        scale = max(found.scale, least)
    if alpha is not None:
        return Tuning(alpha, threshold, None, found.converged)
    best = float(found.selection.candidates[::-1][found.selection.scores[::-1].argmin()])
    return Tuning(best, threshold, found.selection, found.converged)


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
    problem: Problem,
    folds: Folds,
    alphas: Floats,
    delta: float,
    scale: float,
    max_iter: int,
    is_search: bool,
) -> _Round:
    """Score `alphas` in turn until the score has stopped falling, or else only the last.

    The score is √(2·mean H_δ) of the held-out residuals, capped: a robust root mean square.
    """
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
        best = residuals if score < min(scores) or not is_search else best
        scores.append(score)
        is_crowded = np.count_nonzero(paths[0].theta) > _CROWDED * folds.units
        is_far = is_crowded or place >= _LEAST_DECADES * _PER_DECADE
        if is_search and is_far and place - last_gain >= _PATIENCE:
            break
    tried = alphas[: len(scores) - 1][::-1].copy()
    return _Round(
        Selection("alpha", tried, scale * np.array(scores[:0:-1])),
        robust_deviation(best, weights) * unit * scale,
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
