"""What one pass over the residuals tells: the outliers, R², and serial correlation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats, frozen
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, load_first, spread, total, where
from steadfit._base.outliers import CUTOFF, is_outlier
from steadfit.linear.data.blocks import weights_at
from steadfit.linear.data.rows import ONES, Data, Rows, add
from steadfit.linear.inference.prediction import EXACT, Residuals, sample_residuals
from steadfit.linear.solvers.objective import solve_definite
from steadfit.losses import BISQUARE_95, bisquare_weight

_CONSISTENCY = 1.207617  # E[w(Z)]/E[Z²·w(Z)] for the 95% bisquare's weight w and a normal Z.
#: Serial correlation is plain from this size, if it is also this many standard errors from zero.
_PLAIN_CORRELATION, _EVIDENCE = 0.2, 3.3
_WEAK = 0.1  # Below this R², the choice of weights can matter as much as the fit.
_SURVEYED_ROWS = 4001  # Their median is any value that plainly fills most of y.
_FEW_ROWS = 3  # Among more, a value that fills over half recurs within two rows.
_UNEXPLAINED = 1e-9  # The share of a constant's square that rounding may leave outside the columns.


class Tally(NamedTuple):
    """Sums over the rows. v is a row's weight times its residual's bisquare weight."""

    outliers: int
    moments: Floats  #: For R²: Σv, Σvy, Σvy² and Σvr².
    serial: (
        Floats  #: Σcᵢcᵢ₊₁, Σc², Σc and Σ1, for the residuals c of the rows that are no outliers.
    )
    ties: float  #: How often a y equals one of the next two.
    residuals: Residuals | None


class Survey(NamedTuple):
    """What to tally, in the rows' coordinates."""

    theta: Floats
    scale: float  #: Decides which rows count in R². Infinity counts them all.
    rows: int | None  #: The number in all the data, if a sample of the residuals is wanted.


def measure_deviation(data: Data, theta: Floats) -> float:
    """The normalised median absolute residual, or zero if that is rounding."""
    deviation = float(data.deviation(theta))
    return deviation if deviation > data.coordinates.least_scale(theta) else 0.0


def commonest(data: Data, ties: float) -> tuple[float, float]:
    """The value that fills most of y, if one does, and its share of the weight.

    Without `ties` among near rows none can, unless weights make it so.
    """
    if not ties and data.weight == data.count > _FEW_ROWS and data.weighting.kind == "counts":
        return 0.0, 0.0
    rows = data if isinstance(data, Rows) else data.sample()
    some = slice(None, None, rows.count // _SURVEYED_ROWS | 1)
    values = rows.target[some]
    order = values.argsort()
    cumulative = (
        np.ones(len(order)) if rows.weights is None else rows.weights[some][order]
    ).cumsum()
    value = float(values[order[cumulative.searchsorted(cumulative[-1] / 2)]])
    return value, data.reduce(_weight_at, value) / data.weight


def _weight_at(rows: Rows, value: float) -> float:
    is_equal = rows.target == value
    return float(np.count_nonzero(is_equal) if rows.weights is None else rows.weights @ is_equal)


def outlier_cutoff(data: Data, theta: Floats, deviation: float, rank: int) -> float:
    """The size beyond which a residual is an outlier, in the rows' coordinates."""
    if data.weighting.is_precision and data.weight > rank:
        # The most precise rows are fitted almost exactly, which shrinks the median residual.
        deviation *= (data.weight / (data.weight - rank)) ** 0.5
    return max(CUTOFF * deviation, data.coordinates.largest_rounding(theta))


def flag(rows: Rows, theta: Floats, cutoff: float) -> Booleans:
    """The outliers among `rows`."""
    residuals = rows.residuals(theta)
    return is_outlier(residuals, rows.target, rows.weights, cutoff, rows.coordinates.unit)


def tally(rows: Rows, survey: Survey, cutoff: float, flags: Booleans | None = None) -> Tally:
    theta, scale, count = survey
    flags = flag(rows, theta, cutoff) if flags is None else flags
    reach = max(BISQUARE_95 * scale, 4 * rows.coordinates.least_scale(theta))
    ones = ONES if rows.multipliers is None else frozen(rows.multipliers)
    sums = _sums(rows.residuals(theta), rows.y, rows.compiled_weights, ones, reach, cutoff)
    sample = None if count is None else sample_residuals(rows, theta, count)
    return Tally(int(np.count_nonzero(flags)), sums[:4], sums[4:8], sums[8], sample)


def merge(parts: Sequence[Tally]) -> Tally:
    *sums, samples = zip(*parts, strict=True)
    sample = samples[0] and Residuals(*map(np.concatenate, zip(*samples, strict=True)))
    outliers, moments, serial, ties = map(add, sums)
    return Tally(outliers, moments, serial, ties, sample)


@compiled
def _sums(
    residuals: Floats, y: Floats, weights: Floats, ones: Floats, reach: float, cutoff: float
) -> Floats:
    """A `Tally`'s sums, end to end. Under precisions `ones` is the scaled constant column."""
    mass = linear = squares = unexplained = lagged = own = plain = kept = ties = spread(0.0)
    for i in range(0, len(y), WIDTH):
        left = len(y) - i
        weight, one = weights_at(weights, i, left), weights_at(ones, i, left)
        residual = load_first(residuals, i, left)
        is_kept = where(abs(residual) < cutoff, weight, 0.0) > 0.0
        c, after = where(is_kept, residual, 0.0), load_first(residuals, i + 1, left - 1)
        is_paired = where(abs(after) < cutoff, weights_at(weights, i + 1, left - 1), 0.0) > 0.0
        lagged += where(is_paired, c * after, 0.0)
        own, plain, kept = own + c * c, plain + c, kept + where(is_kept, 1.0, 0.0)
        value = load_first(y, i, left)
        gap = min(
            abs(value - load_first(y, i + 1, left - 1)), abs(value - load_first(y, i + 2, left - 2))
        )
        ties += where(gap > 0.0, 0.0, weight)
        weight *= bisquare_weight(residual * (1.0 / reach))
        mass, linear = mass + weight * one * one, linear + weight * one * value
        squares, unexplained = (
            squares + weight * value * value,
            unexplained + weight * residual * residual,
        )
    sums = np.zeros(9)
    sums[0], sums[1], sums[2], sums[3] = (
        total(mass),
        total(linear),
        total(squares),
        total(unexplained),
    )
    sums[4], sums[5], sums[6], sums[7] = total(lagged), total(own), total(plain), total(kept)
    sums[8] = total(ties)
    return sums


def r_squared(
    data: Data, theta: Floats, moments: Floats, is_robust: bool, threshold: float
) -> float:
    """The ordinary R², or the robust one of Renaud and Victoria-Feser (2010), as in `lmrob`.

    Theirs takes the residuals to be unrelated to the fit under the bisquare's weights. A Huber fit
    to a very skewed y is far from that, and then gets the weights of its own `threshold`.
    """
    is_centred, factor = _spans_constant(data), _CONSISTENCY if is_robust else 1.0

    def share(mass: float, linear: float, squares: float, unexplained: float) -> float:
        if unexplained <= EXACT**2 * mass:
            return 1.0
        explained = max(squares - is_centred * linear**2 / mass - unexplained, 0.0)
        return explained / (explained + factor * unexplained)

    found = share(*moments.tolist())
    if found < _WEAK and threshold:
        return max(found, share(*data.reduce(_huber_sums, theta, threshold)))
    return found


def _huber_sums(rows: Rows, theta: Floats, threshold: float) -> tuple[float, ...]:
    residuals, ones = rows.residuals(theta), 1.0 if rows.multipliers is None else rows.multipliers
    weights = rows.weigh(threshold / np.maximum(np.abs(residuals), threshold))
    terms = ones * ones, ones * rows.y, rows.y**2, residuals**2
    return tuple(float((weights * term).sum()) for term in terms)


def _spans_constant(data: Data) -> bool:
    """Whether the columns hold an intercept, as a constant or a full set of dummies does."""
    if data.coordinates.intercept or data.is_wide or not data.coordinates.terms:
        return data.coordinates.intercept
    rows = data.sample()
    ones = np.ones(rows.count) if rows.multipliers is None else rows.multipliers
    factors = rows.weigh(np.array([np.ones(rows.count), ones]))
    (gram,), (products,) = rows.moments(factors, 1)
    return bool(
        products @ solve_definite(gram, products) > (1 - _UNEXPLAINED) * (factors[1] @ ones)
    )


def serial_correlation(sums: Floats) -> float:
    """That of neighbouring residuals, if it is plainly there, and otherwise zero."""
    lagged, squares, plain, rows = sums.tolist()
    if not rows:
        return 0.0
    level = plain**2 / rows
    rho = (lagged - level) / (squares - level) if squares > level else 0.0
    return rho if abs(rho) > max(_PLAIN_CORRELATION, _EVIDENCE / rows**0.5) else 0.0
