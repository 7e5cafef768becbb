"""The averaged curve of a quantile, by local scoring on the pinball loss.

Near the quantile f, the working response f + (q − [y < f])/density has the true quantile as its
mean, and a variance that is known. So it is averaged as any y is (Oh, Nychka and Lee 2007).

A tail holds too few rows to show a curve's detail. So each quantile first takes what it can from
two guides that all the rows inform, the middle of y and its spread, and only the rest is smoothed.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.averaged.blend import Blend, blend
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.guides import CHOSEN, ROUNDING, SHAPE, Guides
from steadfit.local.averaged.hermite import gradient
from steadfit.local.averaged.ladder import Ladder, rows_within, span_ladder
from steadfit.local.averaged.noise import Noise
from steadfit.local.averaged.reading import Reading, read_average
from steadfit.local.families import GAUSSIAN
from steadfit.local.ordered.correlation import INDEPENDENT, Correlation, find_correlation
from steadfit.local.stacks.arrays import dot
from steadfit.local.stacks.branches import PerSeries, branch, shared, when

#: The share taken of each round's step. The loss has kinks, so whole steps would not settle.
_STEPS = (1.0, 0.8, 0.6, 0.5, 0.4, 0.3)
_REMEASURED = (0, 2)  # The rounds that measure the density and the correlation.
_WIDEST_WINDOW = 0.15  # The most of the rows on each side of the curve that give its density,
_TAIL = 0.6  # the most of those beyond the quantile,
_FEWEST_INSIDE = 2.5  # and the fewest rows.
_LOPSIDED = 6.0  # Those rows reach at most this many times as far on one side: the rest are gross.
_MOST_BLOCKS = 60  # Of rows, each with its own measure of the density.
_FEWEST_BEYOND = 10.0  # Rows beyond the quantile, in the narrowest window.
_BEYOND_Y = 0.1  # The share of y's range by which a curve may leave it, as at a steep end.
_HANDICAP = 2.0  # Blocks follow their own noise, so their loss must be less by this factor.
_DOUBT = 0.3  # How far a guide's share in a curve may be from what is expected, in proportion.
_ON_CURVE = 1e-9  # In spreads. So near a row is half below the curve, whatever the rounding says.
_SAMPLED = 1 << 16  # Rows that are enough for a start and a density.


class _Scoring(NamedTuple):
    """What the rounds for one quantile share."""

    guides: Guides
    quantile: float
    half: float  # The share of the rows on each side of the curve that give its density.
    blocks: int
    spread: Floats  # At the cells,
    scales: Floats  # and at the rows.
    limits: tuple[PerSeries, PerSeries]


def read_quantile(
    guides: Guides, quantile: float, degrees: slice, span: float | None, at: Floats
) -> Reading:
    """The averaged curve or, for a `span`, the local polynomial of the lowest degree allowed."""
    (x, y, _), tail = guides.rows, min(quantile, 1 - quantile)
    half = min(max(min(_WIDEST_WINDOW, _TAIL * tail), _FEWEST_INSIDE / len(y)), 0.45)
    blocks = int(np.clip(len(y) * half / _FEWEST_INSIDE, 1, _MOST_BLOCKS))
    spread = np.exp(guides.spread.eta)
    scales = np.maximum(guides.at_rows(spread), spread.min(axis=0) / 2)
    multiple = np.quantile(_sample((y - guides.middle.mean_at(x)) / scales), quantile, axis=0)
    slack = _BEYOND_Y * np.ptp(y, axis=0)
    limits = y.min(axis=0) - slack, y.max(axis=0) + slack
    scoring = _Scoring(guides, quantile, half, blocks, spread, scales, limits)
    start = (guides.middle.blend.eta + multiple * spread).clip(*limits)
    # Where y has two modes, say, each block's own quantile is nearer than the guides are.
    (plain,) = _by_block(y, [quantile], blocks)
    is_plain = _is_nearer(y, quantile, plain, guides.at_rows(start))

    def read(
        key: PerSeries,
        scoring: _Scoring,
        start: Floats,
        multiple: PerSeries,
        plain: Floats,
        at: Floats,
    ) -> Reading:
        narrow, is_plain = divmod(int(shared(key)), 2)
        if is_plain:
            start, multiple = scoring.guides.means(plain), None
            scoring = scoring._replace(spread=np.ones(start.shape), scales=np.ones(plain.shape))
        return read_average(_fit(scoring, start, multiple, narrow, degrees, span), at)

    key = 2 * _narrow_rungs(guides.middle, tail) + is_plain
    return branch(key, read, key, scoring, start, multiple, plain, at)


def _narrow_rungs(middle: Fitted, tail: float) -> PerSeries:
    """How many rungs have too few rows beyond the quantile in a window to be nearly normal."""
    cells, radii, correlation = middle.cells, middle.ladder.radii, middle.correlation
    needed = _FEWEST_BEYOND / tail * np.maximum(correlation.long_run / correlation.cell, 1)
    is_narrow = rows_within(cells, radii, None) < needed * cells.rows.sum(axis=0)
    return np.minimum(is_narrow.sum(axis=0), len(radii) - 1)


def _fit(
    scoring: _Scoring,
    start: Floats,
    multiple: PerSeries | None,
    narrow: int,
    degrees: slice,
    span: float | None,
) -> Fitted:
    middle = scoring.guides.middle
    ladder = middle.ladder._replace(radii=middle.ladder.radii[narrow:])
    average, correlation = _settle(scoring, start, ladder, CHOSEN, multiple)
    if span is not None or degrees != CHOSEN:
        ladder = ladder if span is None else span_ladder(middle.cells, span, ladder.period)
        lowest = slice(degrees.start, degrees.start + 1)
        own, correlation = _settle(scoring, average.eta, ladder, lowest, None)
        bias = own.eta - average.eta  # As far as the data show it.
        tilt = gradient(bias, ladder.x)
        average = own._replace(
            stderr=np.hypot(own.stderr, bias), slope_stderr=np.hypot(own.slope_stderr, tilt)
        )
    freedom = np.full(start.shape, 4 * scoring.half * len(scoring.scales))
    noise = Noise(middle.noise.variances, freedom)
    return Fitted(middle.cells, ladder, average, GAUSSIAN, noise, correlation)


def _settle(
    scoring: _Scoring, curve: Floats, ladder: Ladder, degrees: slice, multiple: PerSeries | None
) -> tuple[Blend, Correlation]:
    """From `curve` at the cells to the quantile's curve.

    It is expected to be the middle plus a `multiple` of the spread, or else they are no guide.
    """
    guides, quantile, middle = scoring.guides, scoring.quantile, scoring.guides.middle
    is_correlated = np.greater(middle.correlation.long_run, 1)
    level = _ON_CURVE * scoring.scales
    sparsity: Floats
    for attempt, share in enumerate(_STEPS):
        residuals = guides.rows.y - guides.at_rows(curve)
        if attempt in _REMEASURED:
            sparsity = _sparsity(scoring, residuals)
        below = guides.means(residuals < -level) + guides.means(residuals < level)
        response = curve + sparsity * (quantile - below / 2)
        variances = quantile * (1 - quantile) * sparsity**2 / guides.counts
        if attempt in _REMEASURED:
            cells = middle.cells._replace(y=response)
            correlation = when(
                is_correlated, INDEPENDENT, find_correlation, cells, variances, "ar1"
            )
        guided = np.zeros(3)
        if multiple is not None:
            guided = _mix(scoring, response, 1 / (variances * correlation.long_run), multiple)
        weights = guides.votes / sparsity
        rest = blend(ladder, response - guided[0], weights, variances, correlation, degrees)
        curve = curve + share * ((guided[0] + rest.eta).clip(*scoring.limits) - curve)
    # The guides and the rest are fitted to the same rows, so their errors overlap.
    stderr, slope_stderr = (
        np.maximum(rest.stderr, guided[1]),
        np.maximum(rest.slope_stderr, guided[2]),
    )
    return rest._replace(eta=curve, stderr=stderr, slope_stderr=slope_stderr), correlation


def _is_nearer(y: Floats, quantile: float, curve: Floats, other: Floats) -> PerSeries:
    """Whether `curve` at the rows has plainly less pinball loss, on the y between the two."""
    y = y.clip(np.minimum(curve, other), np.maximum(curve, other))  # So gross outliers have no say.
    own, theirs = (dot(y - each, quantile - (y < each)) for each in (curve, other))
    return _HANDICAP * own < theirs


def _by_block(values: Floats, levels: list[float], blocks: int) -> Floats:
    """For each level, the quantile of `values` in each row's block of neighbouring rows."""
    edges, size = np.linspace(0, len(values), blocks + 1).astype(np.int64), len(values) // blocks
    sampled = values[edges[:-1, None] + np.arange(0, size, size * blocks // _SAMPLED | 1)]
    return np.quantile(sampled, levels, axis=1, method="weibull").repeat(np.diff(edges), axis=1)


def _sparsity(scoring: _Scoring, residuals: Floats) -> Floats:
    """One over the density of y at the curve, in each cell (Siddiqui 1960)."""
    guides, quantile, half, blocks, spread, scales, _ = scoring
    standard, centre = residuals / scales, min(max(quantile, half), 1 - half)
    ends = [centre - half, centre + half]
    low, middle, top = np.quantile(_sample(standard), [ends[0], centre, ends[1]], axis=0)
    reach = _LOPSIDED * np.minimum(middle - low, top - middle)
    reach = np.where(reach, reach, top - low)
    low, top = _by_block(standard.clip(middle - reach, middle + reach), ends, blocks)
    logs = guides.means(np.log(np.maximum(top - low, ROUNDING) / (2 * half)))
    # The logarithm of a sum of k spacings has the variance 1/k, and lies 1/2k too low.
    variance = 1 / (2 * half)
    logs += variance * blocks / (2 * min(len(residuals), _SAMPLED))
    variance *= max(len(residuals) / _SAMPLED, 1)
    return np.asarray(spread * np.exp(guides.average(logs, variance, SHAPE).eta))


def _mix(scoring: _Scoring, response: Floats, precisions: Floats, multiple: PerSeries) -> Floats:
    """The mixture of the guides that is nearest, its standard error, and that of its slope."""
    middle, logs, spread = scoring.guides.middle.blend, scoring.guides.spread, scoring.spread
    lines = np.array([middle.eta, spread, response])
    lines -= (dot(lines, precisions) / precisions.sum(axis=0))[:, None]
    (mm, ms, my), (_, ss, sy) = (dot(lines, line * precisions) for line in lines[:2])
    # Ridge regression, towards the middle plus that multiple of the spread.
    on_middle = _DOUBT**-2 + ROUNDING * mm
    on_spread = (_DOUBT * np.maximum(np.abs(multiple), 1)) ** -2.0 + ROUNDING * ss
    mm, my, ss, sy = mm + on_middle, my + on_middle, ss + on_spread, sy + on_spread * multiple
    b = (sy - ms / mm * my) / (ss - ms / mm * ms)
    a = (my - ms * b) / mm
    stderr = np.hypot(a * middle.stderr, b * spread * logs.stderr)
    slope_stderr = np.hypot(a * middle.slope_stderr, b * spread * logs.slope_stderr)
    return np.array([a * middle.eta + b * spread, stderr, slope_stderr])


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLED | 1]
