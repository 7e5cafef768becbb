"""The averaged curve of a quantile, by local scoring on the pinball loss.

Near the quantile f, the working response f + (q − [y < f])/density has the true quantile as its
mean, and a variance that is known. So it is averaged as any y is (Oh, Nychka and Lee 2007).

A tail holds too few rows to show a curve's detail. So each quantile first takes what it can from
two guides that all the rows inform, the middle of y and its spread, and only the rest is smoothed.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.averaged.blend import Blend, blend
from steadfit.local.averaged.cleaning import Rows, follow_bulk
from steadfit.local.averaged.fitting import Fitted, Settings, fit_series
from steadfit.local.averaged.ladder import Ladder, span_ladder
from steadfit.local.averaged.noise import Noise
from steadfit.local.correlation import INDEPENDENT, Correlation, find_correlation
from steadfit.local.families import GAUSSIAN
from steadfit.local.series import pool_ties

#: The share taken of each round's step. The loss has kinks, so whole steps would not settle.
_STEPS = (0.8, 0.8, 0.6, 0.5, 0.4, 0.3)
_WIDEST_WINDOW = 0.15  # The most of the rows on each side of the curve that give its density,
_TAIL = 0.6  # the most of those beyond the quantile,
_FEWEST_INSIDE = 2.5  # and the fewest rows.
_UNEVEN = 3.0  # The factor by which the noise's shape may change its density along x.
_LARGEST_SIZE = 4.0  # In spreads: a residual counts for no more in the spread.
_ROUNDING = 1e-12  # The least spread, for y of size 1.
_SAMPLED = 1 << 15  # Rows that are enough to find the ends of a window.
_SHAPE = slice(0, 2)  # The degrees for what changes slowly.


class Guides(NamedTuple):
    """What all the quantiles of one set of rows share."""

    rows: Rows
    starts: Integers  #: Each cell's first row.
    weights: Floats  #: Each cell's weight,
    counts: Floats  #: and the number of equal rows that would be worth as much.
    middle: Fitted
    spread: Fitted  #: Of the logarithm of the residuals' size.

    def means(self, values: Floats) -> Floats:
        """Each cell's mean of values that belong to the rows."""
        weighted = values if self.rows.weights is None else values * self.rows.weights
        return np.add.reduceat(weighted, self.starts, dtype=np.float64) / self.weights

    def at_rows(self, values: Floats) -> Floats:
        """A curve through values at the cells, at the rows."""
        return _with_curve(self.middle, values).mean_at(self.rows.x)

    def average(self, means: Floats, variance: float, degrees: slice) -> Blend:
        """The curve of cells' means, for rows whose values all have this variance."""
        variances = variance * self.middle.correlation.long_run / self.counts
        return blend(self.middle.ladder, means, self.weights, variances, INDEPENDENT, degrees)


def find_guides(rows: Rows, settings: Settings) -> Guides:
    """The guides, for a y of size 1 or so. A precision weights a row's loss by its square root."""
    settings = settings._replace(family=GAUSSIAN, degrees=slice(1, 3))
    middle = fit_series(pool_ties(*follow_bulk(rows, settings)), settings)
    counts = middle.cells.rows
    starts, weights = (counts.cumsum() - counts).astype(np.int64), counts
    if rows.weights is not None:
        weights = np.add.reduceat(np.sqrt(rows.weights), starts)
        counts = weights**2 / np.add.reduceat(rows.weights, starts)
        rows = rows._replace(weights=np.sqrt(rows.weights))
    guides = Guides(rows, starts, weights, counts, middle, middle)

    # Logarithms find the spread over any range, and a step of scoring then makes it efficient.
    sizes = np.maximum(np.abs(rows.y - middle.mean_at(rows.x)), _ROUNDING)
    logs = np.log(sizes)
    rough = guides.average(guides.means(logs), _variance(logs), _SHAPE).eta
    relative = np.minimum(sizes / np.exp(guides.at_rows(rough)), 2 * _LARGEST_SIZE)
    typical = relative.mean()
    response = rough + np.log(typical) + guides.means(relative / typical - 1)
    spread = guides.average(response, _variance(relative / typical), slice(1, 3))
    return guides._replace(spread=middle._replace(blend=spread))


def fit_quantile(guides: Guides, quantile: float, settings: Settings, span: float | None) -> Fitted:
    """The averaged curve or, for a `span`, the local polynomial of the lowest degree allowed."""
    middle, spread = guides.middle, np.exp(guides.spread.blend.eta)
    scales = guides.at_rows(spread).clip(min=spread.min() / 2)
    residuals = (guides.rows.y - middle.mean_at(guides.rows.x)) / scales
    curve = middle.blend.eta + spread * np.quantile(_sample(residuals), quantile)
    scoring = _Scoring(guides, quantile, scales, settings.correlation)
    is_guided = span is None and settings.degrees == slice(1, 3)
    average = scoring.settle(curve, middle.ladder, slice(1, 3), is_guided=True)
    if not is_guided:
        ladder = middle.ladder if span is None else span_ladder(middle.cells, span, settings.period)
        degrees = slice(settings.degrees.start, settings.degrees.start + 1)
        own = scoring.settle(average.eta, ladder, degrees, is_guided=False)
        bias = own.eta - average.eta  # As far as the data show it.
        tilt = np.gradient(bias, ladder.x)
        average = own._replace(
            stderr=np.hypot(own.stderr, bias), slope_stderr=np.hypot(own.slope_stderr, tilt)
        )
        middle = middle._replace(ladder=ladder)
    noise = Noise(middle.noise.variances, 4 * scoring.half * len(scales))
    return middle._replace(blend=average, noise=noise, correlation=scoring.correlation)


class _Scoring:
    """The rounds for one quantile. `scales` is the spread at the rows."""

    def __init__(
        self, guides: Guides, quantile: float, scales: Floats, setting: str | None
    ) -> None:
        self.guides, self.quantile, self.scales = guides, quantile, scales
        half = min(_WIDEST_WINDOW, _TAIL * min(quantile, 1 - quantile))
        self.half = min(max(half, _FEWEST_INSIDE / len(scales)), 0.45)
        self.is_correlated = guides.middle.correlation.is_found
        self.correlation: Correlation = INDEPENDENT

    def settle(self, curve: Floats, ladder: Ladder, degrees: slice, *, is_guided: bool) -> Blend:
        """From `curve` at the cells to the quantile's curve."""
        guides, quantile = self.guides, self.quantile
        for attempt, share in enumerate(_STEPS):
            residuals = (guides.rows.y - guides.at_rows(curve)) / self.scales
            if attempt in (0, 2):
                sparsity = self._sparsity(residuals)
            response = curve + sparsity * (quantile - guides.means(residuals < 0))
            variances = quantile * (1 - quantile) * sparsity**2 / guides.counts
            if self.is_correlated and attempt in (0, 2):
                cells = guides.middle.cells._replace(y=response)
                self.correlation = find_correlation(cells, variances, "ar1")
            weights = guides.weights / sparsity
            guided = self._guided(response, variances) if is_guided else np.zeros((3, 1))
            rest = blend(
                ladder, response - guided[0], weights, variances, self.correlation, degrees
            )
            curve = curve + (share if attempt or is_guided else 1) * (guided[0] + rest.eta - curve)
        # The guides and the rest are fitted to the same rows, so their errors overlap.
        return rest._replace(
            eta=curve,
            stderr=np.maximum(rest.stderr, guided[1]),
            slope_stderr=np.maximum(rest.slope_stderr, guided[2]),
        )

    def _sparsity(self, residuals: Floats) -> Floats:
        """One over the density of y at the curve, in each cell."""
        guides, centre = self.guides, float(np.clip(self.quantile, self.half, 1 - self.half))
        low, top = np.quantile(_sample(residuals), [centre - self.half, centre + self.half])
        share = 2 * self.half
        inside = guides.means((residuals >= low) & (residuals <= top)) / share
        shape = guides.average(inside, 1 / share - 1, _SHAPE).eta.clip(1 / _UNEVEN, _UNEVEN)
        spread = np.exp(guides.spread.blend.eta)
        return np.asarray(np.maximum(spread * (top - low) / (share * shape), _ROUNDING))

    def _guided(self, response: Floats, variances: Floats) -> Floats:
        """The mixture of the guides that is nearest, its standard error, and that of its slope."""
        middle, logs = self.guides.middle.blend, self.guides.spread.blend
        spread, roots = np.exp(logs.eta), variances**-0.5
        guides = np.column_stack([middle.eta, spread, np.ones(len(spread))])
        weighted = guides * roots[:, None]
        lengths = np.linalg.norm(weighted, axis=0) + _ROUNDING
        mixture = np.linalg.lstsq(weighted / lengths, response * roots, rcond=1e-8)[0] / lengths
        a, b = mixture[0], mixture[1] * spread
        stderr = np.hypot(a * middle.stderr, b * logs.stderr)
        slope_stderr = np.hypot(a * middle.slope_stderr, b * logs.slope_stderr)
        return np.array([guides @ mixture, stderr, slope_stderr])


def _with_curve(fitted: Fitted, values: Floats) -> Fitted:
    return fitted._replace(blend=fitted.blend._replace(eta=values))


def _sample(values: Floats) -> Floats:
    return values[:: len(values) // _SAMPLED | 1]


def _variance(values: Floats) -> float:
    """That of the noise in values along x, from the steps between neighbours."""
    return float(np.mean(np.diff(values) ** 2) / 2 + _ROUNDING)
