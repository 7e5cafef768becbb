"""The averaged curve of a quantile, by local scoring on the pinball loss.

Near the quantile f, the working response f + (q − [y < f])/density has the true quantile as its
mean, and a variance that is known. So it is averaged as any y is (Oh, Nychka and Lee 2007).

A tail holds too few rows to show a curve's detail. So each quantile first takes what it can from
two guides that all the rows inform, the middle of y and its spread, and only the rest is smoothed.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit.local.averaged.blend import Blend, blend
from steadfit.local.averaged.cleaning import Rows, follow_bulk
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.fitting import Settings, fit_series
from steadfit.local.averaged.ladder import Ladder, span_ladder
from steadfit.local.averaged.noise import Noise
from steadfit.local.families import GAUSSIAN
from steadfit.local.ordered.correlation import INDEPENDENT, find_correlation
from steadfit.local.ordered.series import pool_ties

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
_LARGEST_SIZE = 4.0  # In spreads: a residual counts for no more in the spread.
_ROUNDING = 1e-12  # The least spread, for y of size 1.
_SAMPLED = 1 << 16  # Rows that are enough for a start and a density.
_CHOSEN, _SHAPE = slice(1, 3), slice(0, 2)  # The degrees for a curve, and for what changes slowly.


class Guides(NamedTuple):
    """What all the quantiles of one set of rows share."""

    rows: Rows
    starts: Integers  #: Each cell's first row.
    weights: Floats  #: Each cell's weight,
    counts: Floats  #: and the number of equal rows that would be worth as much.
    shares: Floats  #: Below 1 where tied rows share an error, which their number cannot remove.
    middle: Fitted
    spread: Blend  #: Of the logarithm of the residuals' size.

    @property
    def votes(self) -> Floats:
        """The cells' weights in a curve."""
        return self.weights * self.shares

    def means(self, values: Floats | Booleans) -> Floats:
        """Each cell's mean of values that belong to the rows."""
        weighted = values if self.rows.weights is None else values * self.rows.weights
        return np.add.reduceat(weighted, self.starts, dtype=np.float64) / self.weights

    def at_rows(self, values: Floats) -> Floats:
        """A curve through values at the cells, at the rows."""
        curve = self.middle._replace(blend=self.middle.blend._replace(eta=values))
        return curve.mean_at(self.rows.x)

    def average(self, means: Floats, variance: float, degrees: slice) -> Blend:
        """The curve of cells' means, for rows whose values all have this variance."""
        variances = variance * self.middle.correlation.long_run / self.counts
        return blend(self.middle.ladder, means, self.votes, variances, INDEPENDENT, degrees)


def find_guides(rows: Rows, settings: Settings) -> Guides:
    """The guides, for a y of size 1 or so. A precision weights a row's loss by its square root."""
    settings = settings._replace(family=GAUSSIAN, degrees=_CHOSEN)
    middle = fit_series(pool_ties(*follow_bulk(rows, settings)), settings)
    weights = precisions = middle.cells.rows
    starts = (weights.cumsum() - weights).astype(np.int64)
    if rows.weights is not None:
        precisions = np.add.reduceat(rows.weights, starts)
        rows = rows._replace(weights=np.sqrt(rows.weights))
        weights = np.add.reduceat(np.asarray(rows.weights), starts)
    shares = middle.cells.weights / precisions
    counts = shares * weights**2 / precisions
    guides = Guides(rows, starts, weights, counts, shares, middle, middle.blend)

    # Logarithms find the spread over any range, and a step of scoring then makes it efficient.
    sizes = np.maximum(np.abs(rows.y - middle.mean_at(rows.x)), _ROUNDING)
    logs = np.log(sizes)
    rough = guides.average(guides.means(logs), _variance(logs), _SHAPE).eta
    relative = np.minimum(sizes / np.exp(guides.at_rows(rough)), 2 * _LARGEST_SIZE)
    typical = relative.mean()
    response = rough + np.log(typical) + guides.means(relative / typical - 1)
    spread = guides.average(response, _variance(relative / typical), _CHOSEN)
    spread = spread._replace(eta=spread.eta.clip(logs.min(), logs.max()))
    return guides._replace(spread=spread)


def fit_quantile(guides: Guides, quantile: float, settings: Settings, span: float | None) -> Fitted:
    """The averaged curve or, for a `span`, the local polynomial of the lowest degree allowed."""
    scoring, middle = _Scoring(guides, quantile), guides.middle
    ladder = scoring.ladder()
    average = scoring.settle(scoring.start, ladder, _CHOSEN, scoring.prior)
    if span is not None or settings.degrees != _CHOSEN:
        ladder = ladder if span is None else span_ladder(middle.cells, span, settings.period)
        degrees = slice(settings.degrees.start, settings.degrees.start + 1)
        own = scoring.settle(average.eta, ladder, degrees, None)
        bias = own.eta - average.eta  # As far as the data show it.
        tilt = np.gradient(bias, ladder.x)
        average = own._replace(
            stderr=np.hypot(own.stderr, bias), slope_stderr=np.hypot(own.slope_stderr, tilt)
        )
    correlation = scoring.correlation._replace(is_found=middle.correlation.is_found)
    noise = Noise(
        middle.noise.variances, np.full(ladder.x.shape, 4 * scoring.half * len(guides.rows.y))
    )
    return Fitted(middle.cells, ladder, average, GAUSSIAN, noise, correlation)


class _Scoring:
    """The rounds for one quantile, and the curve at the cells from which they start.

    `prior` is the mixture of the guides that is expected, or None if they are no guide.
    """

    def __init__(self, guides: Guides, quantile: float) -> None:
        (x, y, _), self.guides, self.quantile = guides.rows, guides, quantile
        self.tail, self.correlation = min(quantile, 1 - quantile), INDEPENDENT
        half = min(_WIDEST_WINDOW, _TAIL * self.tail)
        self.half = min(max(half, _FEWEST_INSIDE / len(y)), 0.45)
        self.blocks = int(np.clip(len(y) * self.half / _FEWEST_INSIDE, 1, _MOST_BLOCKS))

        self.spread = np.exp(guides.spread.eta)
        self.scales = guides.at_rows(self.spread).clip(min=self.spread.min() / 2)
        standard = (y - guides.middle.mean_at(x)) / self.scales
        multiple = float(np.quantile(_sample(standard), quantile))
        slack = _BEYOND_Y * np.ptp(y)
        self.range = y.min() - slack, y.max() + slack
        self.start = (guides.middle.blend.eta + multiple * self.spread).clip(*self.range)
        self.prior: Floats | None = np.array([1.0, multiple])
        # Where y has two modes, say, each block's own quantile is nearer than the guides are.
        (plain,) = self._by_block(y, [quantile])
        if self._is_nearer(plain, guides.at_rows(self.start)):
            self.start, self.prior = guides.means(plain), None
            self.spread, self.scales = np.ones(len(self.spread)), np.ones(len(y))

    def ladder(self) -> Ladder:
        """The rungs whose windows reach enough rows beyond the quantile to be nearly normal."""
        cells, ladder, *_ = self.guides.middle
        correlation = self.guides.middle.correlation
        before = np.append(0, cells.rows.cumsum())
        last = cells.x.searchsorted(cells.x + ladder.radii)
        held = (before[last] - before[cells.x.searchsorted(cells.x - ladder.radii)]) @ cells.rows
        needed = _FEWEST_BEYOND / self.tail * max(correlation.long_run / correlation.cell, 1)
        narrow = np.count_nonzero(held < needed * before[-1])
        return ladder._replace(radii=ladder.radii[min(narrow, len(held) - 1) :])

    def settle(self, curve: Floats, ladder: Ladder, degrees: slice, prior: Floats | None) -> Blend:
        """From `curve` at the cells to the quantile's curve."""
        guides, quantile, middle = self.guides, self.quantile, self.guides.middle
        sparsity: Floats
        for attempt, share in enumerate(_STEPS):
            residuals = guides.rows.y - guides.at_rows(curve)
            if attempt in _REMEASURED:
                sparsity = self._sparsity(residuals)
            response = curve + sparsity * (quantile - guides.means(residuals < 0))
            variances = quantile * (1 - quantile) * sparsity**2 / guides.counts
            if attempt in _REMEASURED and middle.correlation.long_run > 1:
                cells = middle.cells._replace(y=response)
                self.correlation = find_correlation(cells, variances, "ar1")
            guided = np.zeros((3, 1)) if prior is None else self._mix(response, variances, prior)
            weights = guides.votes / sparsity
            rest = blend(
                ladder, response - guided[0], weights, variances, self.correlation, degrees
            )
            curve = curve + share * ((guided[0] + rest.eta).clip(*self.range) - curve)
        # The guides and the rest are fitted to the same rows, so their errors overlap.
        return rest._replace(
            eta=curve,
            stderr=np.maximum(rest.stderr, guided[1]),
            slope_stderr=np.maximum(rest.slope_stderr, guided[2]),
        )

    def _is_nearer(self, curve: Floats, other: Floats) -> bool:
        """Whether `curve` at the rows has plainly less pinball loss, on the y between the two."""
        y = self.guides.rows.y
        low, top = np.minimum(curve, other), np.maximum(curve, other)
        y = y.clip(low, top)  # So gross outliers have no say.
        own, theirs = ((y - each) @ (self.quantile - (y < each)) for each in (curve, other))
        return bool(_HANDICAP * own < theirs)

    def _by_block(self, values: Floats, levels: list[float]) -> Floats:
        """For each level, the quantile of `values` in each row's block of neighbouring rows."""
        edges = np.linspace(0, len(values), self.blocks + 1).astype(np.int64)
        size = len(values) // self.blocks
        sampled = values[edges[:-1, None] + np.arange(0, size, size * self.blocks // _SAMPLED | 1)]
        found = np.quantile(sampled, levels, axis=1, method="weibull")
        return found.repeat(np.diff(edges), axis=1)

    def _sparsity(self, residuals: Floats) -> Floats:
        """One over the density of y at the curve, in each cell (Siddiqui 1960)."""
        guides, centre = self.guides, float(np.clip(self.quantile, self.half, 1 - self.half))
        standard, ends = residuals / self.scales, [centre - self.half, centre + self.half]
        low, middle, top = np.quantile(_sample(standard), [ends[0], centre, ends[1]])
        reach = _LOPSIDED * min(middle - low, top - middle) or top - low
        low, top = self._by_block(standard.clip(middle - reach, middle + reach), ends)
        logs = guides.means(np.log(np.maximum(top - low, _ROUNDING) / (2 * self.half)))
        # The logarithm of a sum of k spacings has the variance 1/k, and lies 1/2k too low.
        variance = 1 / (2 * self.half)
        logs += variance * self.blocks / (2 * min(len(residuals), _SAMPLED))
        variance *= max(len(residuals) / _SAMPLED, 1)
        return np.asarray(self.spread * np.exp(guides.average(logs, variance, _SHAPE).eta))

    def _mix(self, response: Floats, variances: Floats, prior: Floats) -> Floats:
        """The mixture of the guides that is nearest, its standard error, and that of its slope."""
        middle, logs = self.guides.middle.blend, self.guides.spread
        precisions = 1 / (variances * self.correlation.long_run)
        lines = np.array([middle.eta, self.spread, response])
        lines -= (lines @ precisions / precisions.sum())[:, None]
        sums = lines[:2] * precisions @ lines.T
        firmness = (_DOUBT * np.maximum(np.abs(prior), 1)) ** -2.0 + _ROUNDING * sums.diagonal()
        a, b = np.linalg.solve(sums[:, :2] + np.diag(firmness), sums[:, 2] + firmness * prior)
        stderr = np.hypot(a * middle.stderr, b * self.spread * logs.stderr)
        slope_stderr = np.hypot(a * middle.slope_stderr, b * self.spread * logs.slope_stderr)
        return np.array([a * middle.eta + b * self.spread, stderr, slope_stderr])


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLED | 1]


def _variance(values: Floats) -> float:
    """That of the noise in values along x, from the steps between neighbours."""
    return float(np.mean(np.diff(values) ** 2) / 2 + _ROUNDING)
