"""What follows from a regression quantile: its covariance, and its share of the loss explained."""

from collections.abc import Sequence

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import sort_with_order
from steadfit.linear.data.rows import Rows
from steadfit.linear.inference.matrices import Covariance, term_contrasts
from steadfit.linear.inference.notes import Note
from steadfit.linear.inference.sandwich import from_scores
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.inference.sparsity import Leverages, estimate_density, high_leverages
from steadfit.linear.solvers.quantile_fit import Problem, Vertex

_FEWEST_BEYOND = 2.0  # Rows beyond the quantile, for each term, that the errors need.
_MANY_TIES = 0.05  # The share of the rows on the fit from which y is plainly not continuous.
_REMOTE = 5.0  # Times the mean leverage: such rows cost the terms that rest on them freedom.
_ROW_FREEDOM = 0.5  # What a row tells of the noise's size, in degrees of freedom.
_ROWS_AT_ONCE = 4096
_THIN = (
    "Only about {:.2g} rows lie beyond quantile {:g}, too few for its errors and intervals to be "
    "trusted."
)
_TIED = (
    "At quantile {:g}, {:.0%} of the rows lie exactly on the fit. Its errors suppose a continuous "
    "y, and are only a rough guide."
)


class Sandwich:
    """The covariance of each quantile of one problem."""

    def __init__(self, problem: Problem, scheme: Scheme) -> None:
        rows, self.scheme = problem.rows, scheme
        self.high, self.squares = high_leverages(problem), problem.gram
        self.freedom = _freedom(problem, self.high)
        if rows.weighting.kind == "sampling":
            self.squares = rows.gram(problem.weights.copy())

    def covariance(self, vertex: Vertex, deviation: float) -> Covariance:
        """Whatever the noise, ψ has the variance q(1 − q), so only the bread is estimated."""
        (problem, quantile, theta, *_), terms = vertex, len(vertex.theta)
        rows = problem.rows
        density = estimate_density(vertex, self.high, deviation) if terms else None
        if density is None:
            return Covariance(np.zeros((terms, terms)))
        bread = rows.gram(density.values) + density.pooled * problem.gram
        result = from_scores(
            *(rows, bread, lambda _: _scores(vertex, density.tied), self.scheme, terms),
            gram=problem.gram,
            meat=quantile * (1 - quantile) * self.squares,
        )
        notes, beyond = [], rows.weight * min(quantile, 1 - quantile)
        if beyond < _FEWEST_BEYOND * len(theta):
            notes.append(Note(_THIN.format(beyond, quantile)))
        if np.count_nonzero(problem.weights[density.tied]) > 2 * terms:
            share = problem.weights[density.tied].sum() / rows.weight
            notes += [Note(_TIED.format(quantile, share))] * bool(share > _MANY_TIES)
        freedom = self.freedom if result.freedom is None else result.freedom
        return result._replace(notes=(*result.notes, *notes), freedom=freedom)


def _freedom(problem: Problem, high: Leverages) -> Floats | None:
    """Satterthwaite's degrees of freedom for each term, if some rest on a few rows."""
    rows, terms = problem.rows, len(problem.gram)
    remote = high.rows[high.values > _REMOTE * terms / rows.weight]
    if not len(remote):
        return None
    contrasts = term_contrasts(rows.coordinates)
    pulls = problem.inverse @ contrasts
    variances = np.maximum((contrasts * pulls).sum(axis=0), 1e-300)
    squares = np.zeros(len(variances))
    for some in np.array_split(remote, 1 + len(remote) // _ROWS_AT_ONCE):
        shares = (rows.design(some) @ pulls) ** 2 / variances
        squares += problem.weights[some] @ shares**2
    return np.maximum(1 / (squares / _ROW_FREEDOM + 1 / (rows.weight - terms)), 1.0)


def _scores(vertex: Vertex, tied: Integers) -> Floats:
    """ψ = q − [r < 0]. The rows on the fit share the value that brings Σw·ψ nearest to zero."""
    quantile, weights = vertex.quantile, vertex.problem.weights
    scores = quantile - (vertex.problem.rows.residuals(vertex.theta) < 0)
    scores[tied] = 0.0
    if ties := weights[tied].sum():
        scores[tied] = np.clip(-(weights * scores).sum() / ties, quantile - 1, quantile)
    return np.asarray(scores)


def pinball_loss(residuals: Floats, weights: Floats | None, quantile: float) -> float:
    """Σ w·r·(q − [r < 0])."""
    losses = residuals if weights is None else residuals * weights
    return float(quantile * losses.sum() - np.minimum(losses, 0.0).sum())


def constant_losses(rows: Rows, quantiles: Sequence[float]) -> dict[float, float]:
    """Each quantile's loss about the best constant: the yardstick of Koenker and Machado's R²."""
    if rows.weights is None and rows.multipliers is None:
        y = np.sort(rows.y)
        return {q: pinball_loss(y - y[int(q * len(y))], None, q) for q in quantiles}
    order, y = sort_with_order(rows.coordinates.target(rows.target))
    weights = rows.weigh(np.ones(len(y)) if rows.multipliers is None else rows.multipliers.copy())
    weights = weights[order]
    cumulative = weights.cumsum()
    levels = y[cumulative.searchsorted(np.multiply(quantiles, cumulative[-1]))]
    return {q: pinball_loss(y - c, weights, q) for q, c in zip(quantiles, levels, strict=True)}
