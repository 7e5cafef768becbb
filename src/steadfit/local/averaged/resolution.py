"""Whether pooling the points into cells has cost a curve anything, so that it needs finer ones."""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.local.averaged.blend import Blend, missed_features
from steadfit.local.families import GAUSSIAN, Family
from steadfit.local.ordered.correlation import Correlation, is_smooth
from steadfit.local.ordered.series import Cells, Series

_LEVERAGE = 0.2  # Of a cell in its own fit, above which the narrowest windows are winning.
_BEND = 0.25  # The standard errors by which the curve's bend within a cell may move its mean.
_FEW_CELLS = 12  # So many may fail, since those at the ends always have high leverage.
_UNEXPLAINED = 0.02  # The correlation of neighbouring residuals that starts a search.
_LOUDEST = 4.0  # In looking for narrow features, the noise's greatest multiple of its median.
_RARER = 1.4  # Points are so many more than cells that they must lie this much farther off.
_NARROWEST, _WIDEST, _FAR = 8, 128, 5.5  # Runs of points, and the deviations of their mean.
_MOST_FEATURES = 20


def is_blurred(cells: Cells, blend: Blend) -> bool:
    """Whether the curve wants narrower windows than the cells allow, or bends much within them."""
    is_pooled = cells.points > 1
    # A cell's mean is off by f″w²/24, and f″w² is the second difference of even cells.
    widths, slopes = np.gradient(cells.x), np.gradient(blend.eta, cells.x)
    bend = np.abs(np.gradient(slopes, cells.x)) * widths**2 / 24
    fails = (blend.leverage > _LEVERAGE) | (bend > _BEND * blend.stderr)
    return bool(np.count_nonzero(fails & is_pooled) > _FEW_CELLS)


def scores_of(
    series: Series, cells: Cells, mean: Floats, variances: Floats, family: Family
) -> Floats:
    """The points' standardised residuals."""
    if family == GAUSSIAN:  # A feature adds to the noise that is measured around it.
        variances = np.minimum(variances, _LOUDEST * np.median(variances))
    scores = series.y - mean
    scores *= np.sqrt(series.weights / variances.repeat(cells.points.astype(np.int64)))
    return scores


def hidden_size(series: Series, scores: Floats, size: int) -> int:
    """A larger number of cells at which the residuals show as a smooth curve, or else zero."""
    chance = 4 / np.sqrt(len(scores))
    if scores[1:] @ scores[:-1] <= max(_UNEXPLAINED, chance) * (scores @ scores):
        return 0
    x, found = series.x, 0
    while len(x) > size:
        if is_smooth(x, scores, np.ones(len(x))):
            found = len(x)
        pairs = len(x) // 2 * 2
        x, scores = ((part[:pairs:2] + part[1:pairs:2]) / 2 for part in (x, scores))
    return 2 * found


def narrow_features(scores: Floats, correlation: Correlation) -> Integers:
    """A point in each of the features that are too narrow for the cells, if they are few."""
    scores = scores / np.sqrt(correlation.long_run)
    points = np.flatnonzero(missed_features(scores / _RARER))
    found, heights, sums, width = [points], [np.abs(scores[points]) * np.sqrt(3)], scores, 1
    while width < _WIDEST:
        pairs, width = len(sums) // 2 * 2, 2 * width
        sums = (sums[:pairs:2] + sums[1:pairs:2]) / np.sqrt(2)
        if width >= _NARROWEST:
            far = np.flatnonzero(np.abs(sums) > _FAR)
            found.append(far * width + width // 2)
            heights.append(np.abs(sums[far]))
    points = np.concatenate(found)[np.argsort(-np.concatenate(heights))]
    features: list[int] = []
    while len(points) and len(features) <= _MOST_FEATURES:
        features.append(points[0])
        points = points[np.abs(points - points[0]) > _WIDEST]
    return np.array(features if len(features) <= _MOST_FEATURES else [], np.int64)
