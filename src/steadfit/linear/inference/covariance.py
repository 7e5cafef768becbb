"""The covariance of an M-estimate: least squares, Huber's, or the last step of MM."""

import numpy as np
from scipy.linalg import lapack

from steadfit._base.inputs import Floats
from steadfit.linear.data.rows import Rows
from steadfit.linear.inference.influence import Influence, hidden_noise
from steadfit.linear.inference.matrices import Covariance, lengths, root_of, term_contrasts
from steadfit.linear.inference.notes import Note
from steadfit.linear.inference.sandwich import from_scores, nonsingular, weigh_squares
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.solvers.objective import solve_definite, with_penalty
from steadfit.linear.solvers.solution import Solution
from steadfit.losses import BISQUARE, HUBER, SQUARED

#: A bread whose variance inflation factors sum to less than this is plainly not singular.
_MOST_INFLATION = 1e6
#: A bias of this many standard errors takes a 95% interval down to 94%.
_MOST_BIAS = 0.3
#: Nor is a term's interval valid if the ridge, not the data, supplies this share of its precision.
_MOST_SHRINKAGE = 0.1
_SHRUNKEN = "The ridge biases {}, so no standard error, p-value or interval is shown there."
_ALL_SHRUNKEN = (
    "The ridge biases the estimates, so no standard error, p-value or interval is shown."
)


def m_covariance(solution: Solution, scheme: Scheme, deviation: float) -> Covariance:
    """The sandwich, or the classical kind: Huber's H1, with the means of ψ′ and ψ² for each row's.

    `deviation` is the residuals' normalised median size.
    """
    data, terms, n = solution.data, len(solution.theta), solution.data.weight
    if not (solution.sigma or deviation) or not terms:
        return Covariance(np.zeros((terms, terms)))
    influence = _influence(solution, deviation)
    is_classical, is_sampled = scheme.kind == "classical", data.weighting.kind == "sampling"
    needs_meat = is_sampled if is_classical else scheme.kind != "hac" and not scheme.clusters
    bread, meat = solution.gram if solution.loss == SQUARED else None, None
    wanted = [bread is None, needs_meat]
    grams, slopes, squares = data.reduce(_sums, influence, wanted, is_classical)
    # At least one row counts as inside the threshold.
    means = max(slopes, influence.sigma / influence.window) / n, squares / n
    bread, meat = grams[0] if bread is None else bread, grams[-1] if needs_meat else None
    if is_classical:
        inside = means[0] * influence.window / influence.sigma
        correction = 1 + solution.rank / n * (1 - inside) / inside
        bread, meat = means[0] * bread, correction**2 * means[1] * (bread if meat is None else meat)

    whole, inverse = _invert(bread, solution, influence)
    hidden: Floats | float = 0.0
    remote = None
    if not (is_classical or scheme.clusters):
        hidden, remote = hidden_noise(data, influence, inverse, means, deviation, solution.rank)
    redescends = solution.loss.code == BISQUARE  # Then ψ′ can be negative, and is no weight.
    curvature = influence.weights if redescends else influence.slopes
    result = from_scores(
        *(data, whole, influence.scores, scheme, solution.rank),
        slopes=None if solution.loss == SQUARED else curvature,
        gram=None if redescends else whole,
        meat=meat,
        hidden=hidden,
        inverse=inverse,
    )
    if redescends:
        return result._replace(root=result.root * _few_rows_factor(solution, scheme))
    if solution.penalty is not None:
        ridge = with_penalty(np.zeros_like(bread), solution.penalty, influence.sigma)
        result = _with_bias(result, solution, whole, ridge)
    return Covariance(*result[:-1], remote_rows=remote)


def _invert(bread: Floats, solution: Solution, influence: Influence) -> tuple[Floats, Floats]:
    """The bread with any ridge, made nonsingular, and its inverse."""
    data, ridge, identity = solution.data, (solution.penalty, influence.sigma), np.eye(len(bread))
    bread = with_penalty(bread, *ridge)
    _, inverse, failed = lapack.dposv(bread, identity)
    if not failed and bread.diagonal().dot(inverse.diagonal()) < _MOST_INFLATION:
        return bread, inverse.T
    bread = nonsingular(bread, lambda: with_penalty(data.reduce(_reweighted, influence), *ridge))
    return bread, solve_definite(bread, identity)


def _influence(solution: Solution, deviation: float) -> Influence:
    """A narrow threshold holds little but the rows that the fit has drawn in.

    Their density is then taken from a wider window, as for a regression on the median (Powell
    1991).
    """
    theta, loss, sigma = solution.theta, solution.loss, solution.sigma
    least = solution.data.coordinates.least_scale(theta)
    if loss.code == HUBER and sigma * loss.threshold < deviation / 2:
        sigma, width = max(sigma, least), deviation * min(1.0, 3 * solution.data.weight ** (-1 / 3))
        return Influence(theta, loss, sigma, max(sigma, width / loss.threshold))
    sigma = max(sigma, least / 256)
    return Influence(theta, loss, sigma, sigma)


def _sums(
    rows: Rows, influence: Influence, wanted: list[bool], is_classical: bool
) -> tuple[Floats, float, float]:
    """Those of the bread and the meat that are `wanted`, and the sums of ψ′ and ψ²."""
    lines, slopes, squares = influence.lines(rows, squared=True)
    if is_classical:
        lines.fill(1.0)
    if rows.weights is not None:
        rows.weigh(lines[0])
        weigh_squares(rows, lines[1])
    lines = lines[1 - wanted[0] : 1 + wanted[1]]
    return rows.moments(lines, len(lines))[0] if len(lines) else np.empty(0), slopes, squares


def _reweighted(rows: Rows, influence: Influence) -> Floats:
    """The Gram matrix under Huber's weights, which are never zero."""
    reach = influence.window * min(influence.loss.threshold, 1e100)
    weights = reach / np.maximum(np.abs(rows.residuals(influence.theta)), reach)
    return rows.gram(weights * (influence.sigma / influence.window))


def _few_rows_factor(solution: Solution, scheme: Scheme) -> float:
    """With few rows to a term, MM rejects good rows, and so understates the noise of the rest.

    The leverage's correction holds a factor 1 + f, with f = p/(n − p). Simulations of 20 to 100
    rows with up to 8 features ask for 1 + 4f³ in its place.
    """
    f = min(solution.rank / (solution.data.weight - solution.rank), 2.0)
    return float(np.sqrt((1 + 4 * f**3) / (1 if scheme.clusters else 1 + f)))


def _with_bias(result: Covariance, solution: Solution, whole: Floats, ridge: Floats) -> Covariance:
    """Add the ridge's bias, which is a Newton step towards the fit without it."""
    # A trace of the ridge stays, for directions that the data leaves open.
    bias = solve_definite(whole - 0.999 * ridge, ridge @ solution.theta)
    contrasts = term_contrasts(solution.data.coordinates)
    stderr, spread = lengths((result.root @ contrasts).T), solve_definite(whole, contrasts.T).T
    shrinkage = (spread * (ridge @ spread)).sum(axis=0)
    invalid = shrinkage > _MOST_SHRINKAGE * (spread * contrasts).sum(axis=0)
    if (np.abs(bias @ contrasts) > _MOST_BIAS * stderr).any():
        invalid, note = np.ones_like(invalid), Note(_ALL_SHRUNKEN)
    elif invalid.any():
        note = Note(_SHRUNKEN, tuple(invalid.nonzero()[0].tolist()))
    else:
        return result
    invalid = invalid if result.invalid is None else invalid | result.invalid
    return result._replace(bias=bias, invalid=invalid, notes=(*result.notes, note))


def lmrob_covariance(start: Solution, end: Solution) -> Covariance:
    """That of Croux, Dhaene and Hoorelbeke (2003), which R's `lmrob` reports.

    It is the plain sandwich, with terms for the uncertainty of the S-estimate's scale.
    """
    rows, terms, sigma = end.data, len(end.theta), end.sigma
    assert isinstance(rows, Rows)
    if not (sigma and terms):
        return Covariance(np.zeros((terms, terms)))
    u, highest, n = rows.residuals(start.theta) / sigma, start.loss.threshold**2 / 6, rows.weight
    chi = start.loss.value(u) / highest
    scale_slope = rows.weigh(start.loss.psi(u) * u).sum() / highest / n
    scale_variance = weigh_squares(rows, chi**2 - 0.25).sum() / n
    influence = Influence(end.theta, end.loss, sigma, sigma)
    slopes, scores = influence.lines(rows)[0]
    factors = [
        rows.weigh(slopes.copy()),
        weigh_squares(rows, scores**2),
        rows.weigh(slopes * rows.residuals(end.theta) / scale_slope),
        weigh_squares(rows, scores * chi),
    ]
    (bread, meat), (a, v) = rows.moments(np.array(factors), 2)
    bread = nonsingular(bread, lambda: _reweighted(rows, influence))
    meat = meat + (scale_variance * np.outer(a, a) - np.outer(a, v) - np.outer(v, a)) / n
    return Covariance(root_of(meat) @ solve_definite(bread, np.eye(terms)))
