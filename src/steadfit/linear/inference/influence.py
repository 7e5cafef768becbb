"""What each row does to an M-estimate, and what a row of high leverage hides of that.

The fit bends towards such a row, which shrinks its ψ. With e its leverage beyond the ordinary, as a
share of what that could be, ψ² becomes ψ²/(1 − e)² as in HC3, plus e times the noise to be expected
there. That serves even a level with one row, whose ψ is zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled
from steadfit._base.lanes import WIDTH, load_first, spread, store_first, total
from steadfit._base.outliers import CUTOFF
from steadfit.linear.data.blocks import weights_at
from steadfit.linear.data.rows import ONES, Data, Rows
from steadfit.losses import BISQUARE, Loss, psi, psi_prime

_ORDINARY_LEVERAGE = 0.02
#: Rows with this many times the mean leverage are reported, since a sample would miss them.
_REMOTE = 30.0
#: HC3's divisor is held to this, since ψ itself is bounded.
_LEAST_DIVISOR = 0.25
#: Its power is 2, but more where ψ itself shrinks a large residual. Rare levels set this.
_REDESCENDING_POWER = 2.5
_LOG_MEAN = -0.635  # E log|Z|, for a standard normal Z.
#: The mean and the spread of a residual's size, in deviations, under fairly heavy tails.
_SIZE_MEAN, _SIZE_DEVIATION = 0.82, 0.6
_MOST_SIZE = 2.25  # A size counts for no more than this, so that one row is never evidence enough.
#: Unless some row has this many times the mean leverage, the noise that rows hide matters little.
_UNEVEN = 5.0
_FEWEST_ROWS = 40  # Fewer cannot tell noise that grows from an outlier or two.
#: A residual is tame if noise that grew as this power of the leverage would explain it.
_TAME = 0.65
#: The z values from which noise is taken to grow: that of the tame residuals alone, or that of all
#: when the tame ones are suspicious. Bad leverage points leave the tame ones ordinary.
_SURE_ALONE, _SURE_TOGETHER, _SUSPICIOUS = 2.5, 3.0, 1.25
_STEEPEST = 1.25  # The highest power.


class Influence(NamedTuple):
    """ψ and ψ′ at a fit, in the units of the rows' y."""

    theta: Floats
    loss: Loss
    sigma: float
    window: float  #: The scale at which ψ′ is read: σ, or a wider one.

    def lines(self, rows: Rows, *, squared: bool = False) -> tuple[Floats, float, float]:
        """Lines of ψ′ and of ψ or its square, and the weighted sums of ψ′ and ψ²."""
        lines, scales = np.empty((2, rows.count)), (self.sigma, self.window)
        residuals, weights = rows.residuals(self.theta), rows.compiled_weights
        return lines, *_fill(residuals, weights, *scales, *self.loss, squared, lines)

    def slopes(self, rows: Rows) -> Floats:
        return np.asarray(self.lines(rows)[0][0])

    def scores(self, rows: Rows) -> Floats:
        return np.asarray(self.lines(rows)[0][1])

    def weights(self, rows: Rows) -> Floats:
        """ψ(r)/r."""
        return self.loss.weight(rows.residuals(self.theta) / self.sigma)


@compiled
def _fill(
    residuals: Floats,
    weights: Floats,
    sigma: float,
    window: float,
    code: int,
    threshold: float,
    squared: bool,
    lines: Floats,
) -> tuple[float, float]:
    count, slopes, squares = len(residuals), spread(0.0), spread(0.0)
    for i in range(0, count, WIDTH):
        weight, residual = weights_at(weights, i, count - i), load_first(residuals, i, count - i)
        slope = psi_prime(residual * (1.0 / window), code, threshold) * (sigma / window)
        score = psi(residual * (1.0 / sigma), code, threshold) * sigma
        store_first(lines, i, slope, count - i)
        store_first(lines, count + i, score * score if squared else score, count - i)
        slopes, squares = slopes + weight * slope, squares + weight * score * score
    return float(total(slopes)), float(total(squares))


class _High(NamedTuple):
    """The rows of high leverage in one piece of the data."""

    places: Integers
    table: Floats  #: Lines of zᵀA⁻¹z, residual, ψ′, ψ, the repeats, and the weight of one.


def hidden_noise(
    data: Data,
    influence: Influence,
    inverse: Floats,
    means: tuple[float, float],
    deviation: float,
    rank: int,
) -> tuple[Floats | float, Integers | None]:
    """What to add to the meat, and in memory the rows that lie far out in X.

    `means` are those of ψ′ and ψ².
    """
    average = rank / data.weight
    ordinary = max(_ORDINARY_LEVERAGE, average)
    # A narrow threshold scales every ψ′ down alike.
    least = min(ordinary, _REMOTE * average) * influence.window / influence.sigma
    search, known, remote = (influence, inverse, least), None, None
    if isinstance(data, Rows):
        known = _high_rows(data, *search)
        table, remote = known.table, known.places
    else:
        table = data.reduce(_high_table, search, combine=np.hstack)
    if not table.size:
        return 0.0, remote
    noise = ordinary, means[0] / average, means[1] / means[0] ** 2
    can_tell = deviation and data.weight >= _FEWEST_ROWS and table[0].max() * noise[1] > _UNEVEN
    growth = _growth(table, ordinary, noise[1], deviation) if can_tell else (0.0, 1.0)
    power = _REDESCENDING_POWER if influence.loss.code == BISQUARE else 2.0
    return data.reduce(_added_meat, search, known, (*noise, *growth, power)), remote


def _high_rows(rows: Rows, influence: Influence, inverse: Floats, least: float) -> _High:
    weights, is_sampled = rows.weights, rows.weighting.kind == "sampling"
    if weights is not None and is_sampled:
        reach = rows.leverages(inverse, least / (weights.max() or 1.0))
        index = (reach * weights > least).nonzero()[0]
    else:
        reach = rows.leverages(inverse, least)
        index = (reach > least).nonzero()[0]
    table = np.empty((6, len(index)))
    reach.take(index, out=table[0], mode="clip")
    rows.residuals(influence.theta).take(index, out=table[1], mode="clip")
    scales = influence.sigma, influence.window
    _fill(table[1], ONES, *scales, *influence.loss, False, table[2:4])
    table[4:] = 1.0
    if weights is not None:
        table[4 + is_sampled] = weights[index]
    return _High(index, table)


def _high_table(rows: Rows, search: tuple[Influence, Floats, float]) -> Floats:
    return _high_rows(rows, *search).table


@compiled
def _growth(
    table: Floats, ordinary: float, relative: float, deviation: float
) -> tuple[float, float]:
    """The power of the relative leverage with which the noise grows, and up to which leverage.

    The power is zero without good evidence, and is not carried beyond the middle of that evidence.

    It regresses the log of a residual's size on that of the row's leverage, each relative to the
    typical one. A row counts as far as it is free to show its noise.
    """
    mass = products = squares = every = every_variance = tame = tame_variance = 0.0
    for i in range(table.shape[1]):
        reach, repeats, weight = table[0, i], table[4, i], table[5, i]
        if reach * weight > ordinary and reach * relative > 1.0:
            x, free = math.log(reach * relative), max(1.0 - reach * weight * table[2, i], 0.01)
            size, say = abs(table[1, i]) / (deviation * math.sqrt(free)), x * min(free, 1.0)
            y = max(math.log(size + 1e-9) - _LOG_MEAN, -2.0)
            products, squares = products + repeats * say * y, squares + repeats * say * x
            mass += repeats * say
            excess = repeats * say * (min(size, _MOST_SIZE) - _SIZE_MEAN) / _SIZE_DEVIATION
            every, every_variance = every + excess, every_variance + repeats * say * say
            if size < CUTOFF * math.exp(_TAME * x):
                tame, tame_variance = tame + excess, tame_variance + repeats * say * say
    if products <= 0.0 or tame <= 0.0:
        return 0.0, 1.0
    every, tame = every / math.sqrt(every_variance), tame / math.sqrt(tame_variance)
    margin = max(tame - _SURE_ALONE, min(every - _SURE_TOGETHER, tame - _SUSPICIOUS))
    trust = min(max(2.0 * margin, 0.0), 1.0)
    return trust * min(products / squares, _STEEPEST), math.exp(squares / mass)


def _added_meat(
    rows: Rows,
    search: tuple[Influence, Floats, float],
    known: _High | None,
    noise: tuple[float, ...],
) -> Floats | float:
    high, factors = known or _high_rows(rows, *search), np.zeros(rows.count)
    arguments: tuple[Any, ...] = high.table, high.places, *noise, factors
    if not _add_squares(*arguments):
        return 0.0
    # `gram` applies one weight itself.
    return rows.gram(rows.weigh(factors) if rows.weighting.kind == "sampling" else factors)


@compiled
def _add_squares(
    table: Floats,
    index: Integers,
    ordinary: float,
    relative: float,
    variance: float,
    growth: float,
    furthest: float,
    power: float,
    factors: Floats,
) -> bool:
    """Set `factors` to what each row's ψ² lacks. Returns whether any lacks something."""
    is_any = False
    for i in range(len(index)):
        reach, slope, score = table[0, i], table[2, i], table[3, i]
        excess = min((reach * table[5, i] * slope - ordinary) / (1.0 - ordinary), 1.0)
        if excess > 0.0:
            place = min(max(reach * relative, 1.0), furthest)
            noise = variance * place ** (2 * growth) if growth else variance
            divisor = max(1.0 - excess, _LEAST_DIVISOR)
            factors[index[i]] = (
                score * score * (divisor**-power - 1) + excess * slope * slope * noise
            )
            is_any = True
    return is_any
