"""Gross outliers along one feature: isolated rows that the noise around them cannot explain.

Setting a row aside must not bias the mean. Where the noise is symmetric, its far tails can go at
no cost. Where it is skewed, they are part of the mean, and only rows that a wide gap parts from
the tail are set aside. Rows that depart together are a feature of the curve, and stay.
"""

import math

import numpy as np

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit.local.stacks.arrays import common, dot, flagged, interp, median, pick, places
from steadfit.local.stacks.branches import PerSeries, each, when

_WINDOW = 9  # The fewest rows in a running median. Among more rows, outliers form longer runs.
_MOST_WINDOWS = 2000
_UPPER_QUARTILE = 1.1503  # Of the size of a standard normal variable,
_QUARTILE_VARIANCE = 0.835  # and n × the variance of its logarithm in a sample of n.
_FILLED = 4.0  # The most that the upper quartile is taken to be, in medians. It is usually 1.7.
_FAR = 4.5  # Deviations, beyond which a row of symmetric noise is set aside,
_NEARER = 3.3  # and the same where such rows are many.
_UNDERSTATED = 1.3  # How much larger a score may prove than a running median makes it.
_RUN, _SHOULDER = 5, 2.0  # So many rows in a row, this many deviations to one side, are a peak,
_TIP = 0.45  # if three of them have this share of the row's height.
#: So are four rows with the first of these shares, or three with the second, if they are clear of
#: the noise. Three suffice only in a peak so faint that its other rows are lost in it.
_BROAD, _CLEAR, _FAINT = (0.12, 0.25), 2.8, 40.0
_FLANK = 9  # The rows on each side by which a row is judged.
_CODE = 1000.0  # Deviations from which a repeated value is a code for something, and no plateau.
_COMMON = 0.1  # The share of the rows that makes a value common.
_TAIL, _NORMAL_TAIL = (2.3, 4.0), 0.011  # Where a tail starts, and a normal one's share there.
_THINNING = 0.6  # The extra rows there, for each far row, that make the far ones part of the tail.
#: Outliers that together add under this share to the squared error of a curve of so many degrees
#: of freedom are left in, except any that are plainly gross.
_HARMLESS, _USUAL_FREEDOM, _PLAINLY = 0.2, 8.0, 12.0
_SKEWED, _HINT = 3.0, 0.5  # Standard errors of the skewness of the other rows.
_GAP = 7.0  # The mean spacings of the tail that make a gap. Chance gives one in e⁷.
_LEAST_GAP, _SURE_GAP = 1.3, 12.0  # Ratios below which there is no gap, and above which there is.
_LIGHT_INDEX, _SKEWED_INDEX = 0.3, 0.8  # What a tail's index is taken for, until its rows say more.
#: Of the rows past some height, the share that is past twice that height is under a half in any
#: tail that has a mean. A valley must have the first share, and no tail is taken to have less than
#: the second.
_VALLEY_SHARE, _TAIL_SHARE = 0.6, 0.25
_VALLEY_DEVIANCE = 9.0  # By which a valley's share must pass that of the tail below it.
_MOST_PAST_VALLEY = 0.065  # Of the rows.
_MOST_OF_AMOUNTS = 0.2  # Of the rows above the least y, which is often zero. Past a valley, half.
_MOST = 0.2  # The largest share of the rows that can be outliers.


def running_median(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """A resistant curve at sorted x, and how far an outlier nearby could have moved it."""
    stride = max(len(x) // _MOST_WINDOWS, 1)
    size = min(max(2 * round(math.log2(len(x))) - 3, _WINDOW), (len(x) - 1) // 2 | 1)
    medians = np.sort(
        y[np.arange(0, len(y) - size + 1, stride)[:, None] + np.arange(size)], axis=1
    )[:, size // 2]
    centres = x[size // 2 :: stride][: len(medians)]
    # The ends carry on along the line through the nearest medians.
    reach, ends = min(size // 2, len(medians) - 1), []
    for end, near, far in ((x[0], 0, reach), (x[-1], -1, -1 - reach)):
        run = centres[far] - centres[near]
        lever = np.minimum((centres[near] - end) / np.where(run, run, np.inf), 3.0)
        ends.append(medians[near] - lever * (medians[far] - medians[near]))
    centres, medians = (
        np.concatenate([x[:1], centres, x[-1:]]),
        np.concatenate([ends[:1], medians, ends[1:]]),
    )
    steps = np.abs(medians[1:] - medians[:-1]) / stride
    steps = np.concatenate([steps[:1], steps, steps[-1:]])
    slack = np.maximum(steps[:-1], steps[1:])
    return interp(x, centres, medians), interp(x, centres, slack)


def local_deviation(residuals: Floats, ignored: Booleans | None = None) -> Floats:
    """The noise's deviation around each row, from upper quartiles of the residuals' sizes."""
    count = len(residuals)
    if ignored is not None and ignored.any():
        return each(_deviation_without, residuals, ignored)
    size = min(count, max(20, min(round(0.8 * math.sqrt(count)), 200)))
    starts = np.linspace(0, count - size, min(2 * count // size, 400)).astype(np.int64)
    blocks = np.sort(np.abs(residuals[starts[:, None] + np.arange(size)]), axis=1)
    quartiles, medians = blocks[:, (3 * size - 1) // 4], blocks[:, size // 2]
    # By chance, outliers can fill a quarter of a block.
    is_filled = (quartiles > _FILLED * medians) & (medians > 0)
    quartiles = np.where(is_filled, _FILLED * medians, quartiles) / _UPPER_QUARTILE
    if not quartiles.all():  # Where most rows are equal, the others are the noise.
        others = median(np.abs(residuals), residuals != 0)
        quartiles = np.where(quartiles, quartiles, np.where(residuals.any(axis=0), others, 1.0))
    # Blocks differ by chance too, so they are smoothed and drawn towards their middle.
    logs, chance = np.log(quartiles), _QUARTILE_VARIANCE / size
    padded, middle = logs.take(np.arange(-2, len(logs) + 2), axis=0, mode="clip"), median(logs)
    pairs = padded[1:] + padded[:-1]
    departures = (pairs[:-3] + pairs[1:-2] + pairs[2:-1] + pairs[3:]) / 8 - middle
    scatter = np.maximum(dot(departures, departures) / len(logs), 1e-300)
    kept = np.maximum(1 - 0.7 * chance / scatter, 0.0)
    logs = np.maximum(middle + kept * departures, logs - 2 * math.sqrt(chance))
    return interp(places(residuals), common(starts + (size - 1) / 2, logs), np.exp(logs))


def _deviation_without(residuals: Floats, ignored: Booleans) -> Floats:
    count, others = len(residuals), np.flatnonzero(~ignored)
    if not _RUN <= count - len(others) < count / 2:  # Fewer cannot fill a quartile.
        return local_deviation(residuals)
    return np.asarray(np.interp(np.arange(count), others, local_deviation(residuals[others])))


def least_deviation(y: Floats) -> PerSeries:
    """Where one value is common, as zero is among counts, the usual step from it is noise."""
    sample = np.sort(y[:: 1 + len(y) // 20_000], axis=0)
    if not (sample[2:] == sample[:-2]).any():
        return 0.0
    is_new, count = (
        np.concatenate([sample[:1] == sample[:1], sample[1:] != sample[:-1]]),
        len(sample),
    )
    runs = places(sample) - np.maximum.accumulate(places(sample) * is_new) + 1
    steps = np.sort(np.abs(sample - pick(sample, runs.argmax(axis=0))), axis=0)
    others = count - runs.max(axis=0).astype(np.int64)
    is_common = (others <= (1 - _COMMON) * count) & (count - others > 2) & (others > 2)
    return np.where(is_common, pick(steps, others // 4 - others) / 2, 0.0)[()]


def isolated(
    flags: Booleans, x: Floats, y: Floats, residuals: Floats, scores: Floats, bursts: Booleans
) -> Booleans:
    """Those of the flagged rows that are in `bursts`, or stand apart as no peak or step does."""
    if not flags.any():
        return flags
    last, middle, step = len(x) - 1, _RUN - 1, x[0].size
    x, y, residuals, scores = x.ravel(), y.ravel(), residuals.ravel(), scores.ravel()
    along, series = np.divmod(rows := np.flatnonzero(flags), step)
    mirrored = np.abs(along[:, None] + np.arange(-_FLANK, _FLANK + 1)) % (2 * last)
    around = (last - np.abs(last - mirrored)) * step + series[:, None]
    heights = _heights(x, y, around) / residuals[rows, None]
    own, unit = heights[:, [middle]], 1 / np.abs(scores[rows, None])
    tip = _run_length(heights > _TIP * own)
    is_peak = (tip >= 3) & (_run_length(heights > np.maximum(_SHOULDER * unit, 0.02 * own)) >= _RUN)
    # Shorter runs are peaks too, unless they are bursts. An end row's neighbours count twice.
    four, three = (_run_length(heights > np.maximum(_CLEAR * unit, part * own)) for part in _BROAD)
    is_faint = (heights < _FAINT * unit).all(axis=1)
    is_short = ((four >= 4) & (tip >= 3)) | (is_faint & (three >= 3) & (tip >= 2))
    is_peak |= is_short & (along > 1) & (along < last - 1)

    # A row that is level with its flanks has only been missed by the curve, if those beside it
    # are missed too, or if it lies in line with them.
    beside = around[:, [_FLANK - 1, _FLANK + 1]]
    is_missed = (np.abs(scores[beside]) > np.abs(scores[rows, None]) / 3).all(axis=1)
    is_in_line = np.abs(y[rows] - y[beside].mean(axis=1)) < np.abs(residuals[rows]) / 3
    is_between = np.sign(y[rows, None] - y[beside]).prod(axis=1) < 0
    is_level = (own[:, 0] < 0.5) & (is_missed | is_in_line | is_between)
    is_code = (y[beside] == y[rows, None]).any(axis=1) & (np.abs(scores[rows]) > _CODE)
    found = np.zeros(flags.shape, np.bool_)
    found.flat[rows] = bursts.flat[rows] | is_code | ~(is_peak | is_level)
    return found


def _heights(x: Floats, y: Floats, around: Integers) -> Floats:
    """The middle rows' heights above the line through the medians of the five at each end."""
    left, right = (np.sort(y[part], axis=1)[:, [2]] for part in (around[:, :5], around[:, -5:]))
    start, near = x[around[:, [2]]], around[:, 5:-5]
    run = x[around[:, [-3]]] - start
    along = np.divide(x[near] - start, run, out=np.full(near.shape, 0.5), where=run > 0)
    return np.asarray(y[near] - left - along.clip(0, 1) * (right - left))


def _run_length(flags: Booleans) -> Integers:
    """In each line, the length of the run through the middle, which is taken to be set."""
    middle = flags.shape[1] // 2
    sides = flags[:, middle + 1 :], flags[:, middle - 1 :: -1]
    return np.asarray(1 + sum(side.cumprod(axis=1).sum(axis=1) for side in sides))


def gross_rows(
    x: Floats,
    y: Floats,
    residuals: Floats,
    scores: Floats,
    bursts: Booleans,
    may_be_skewed: PerSeries,
) -> Booleans:
    """The rows to set aside. `scores` are the residuals in units of the local deviation."""
    (nearer, cutoff), sizes = _cutoffs(len(scores)), np.abs(scores)
    is_far, none = sizes > cutoff, np.zeros(x.shape, np.bool_)
    if not is_far.any():
        return none
    flags = isolated(sizes > nearer, x, y, residuals, scores, bursts)
    has_far = (flags & is_far).any(axis=0)
    return when(has_far, none, each, _outside_tails, y, scores, flags, may_be_skewed)


def _outside_tails(y: Floats, scores: Floats, flags: Booleans, may_be_skewed: bool) -> Booleans:
    """Those of the flagged rows that are no part of the noise's tails."""
    count, rows, cutoff = len(scores), np.flatnonzero(flags), _cutoffs(len(scores))[1]
    sample = scores[:: 1 + count // 50_000]
    skew, found = _skewness(sample), []
    amounts = int(np.count_nonzero(y != y.min()))
    # Near a floor of zero a hint of skew is enough, and so are many rows on the floor.
    may_be_skewed = may_be_skewed and (skew > _HINT or amounts < count * (1 - _COMMON))
    for side in (1, -1):
        near = rows[side * scores[rows] > 0]
        far = near[side * scores[near] > cutoff]
        if not len(far):
            continue
        # A tail of the noise thins out steadily, and outliers leave its start as thin as ever.
        start = np.mean((side * sample > _TAIL[0]) & (side * sample < _TAIL[1])) * count
        excess, chance = (
            start - _NORMAL_TAIL * count,
            math.sqrt(_NORMAL_TAIL * count**2 / len(sample)),
        )
        is_long = excess > 1 + max(2 * chance, _THINNING * len(far))
        is_skewed = side * skew > _SKEWED and (excess > 2 * chance or side * skew > 2 * _SKEWED)
        if is_long or is_skewed or (may_be_skewed and side > 0):
            index = _SKEWED_INDEX if may_be_skewed else _LIGHT_INDEX
            tail = side * scores
            most = _MOST_OF_AMOUNTS * amounts
            valley = _valley(tail, cutoff, min(most / 2, _MOST_PAST_VALLEY * count))
            beyond = _past_gap(tail, far, cutoff, index, most), far[tail[far] > valley]
            found.append(max(beyond, key=len))
        else:  # Once outliers are common, a nearer row is likelier one of them than noise.
            found.append(near if len(far) >= max(2, count / 200) else far)
    rows = np.sort(np.concatenate(found))
    rows = rows[_worth_removing(scores[rows], count)]
    is_gross = np.zeros(count, np.bool_)
    is_gross[rows] = len(rows) <= _MOST * count
    return is_gross


def may_hold_gross(scores: Floats) -> PerSeries:
    """Whether `gross_rows` could find any, if a better curve made these scores a little larger."""
    is_far = np.abs(scores) > _cutoffs(len(scores))[1] / _UNDERSTATED
    rows = flagged(is_far)
    far = np.where(is_far[rows], _UNDERSTATED * scores[rows], 0.0)
    return _worth_removing(far, len(scores)).any(axis=0)


def _cutoffs(count: int) -> tuple[float, float]:
    """The scores that make a row an outlier: where outliers are common, and anywhere."""
    caution = 1 + 8 / count + (16 / count) ** 2  # Few rows tell the deviation poorly.
    return _NEARER * caution, max(_FAR * caution, math.sqrt(2 * math.log(100 * count)))


def _worth_removing(scores: Floats, count: int) -> Booleans:
    """Of outliers among `count` rows: all, or if together they do little harm, the plain ones."""
    sizes = scores.clip(-1e50, 1e50)
    harm = dot(sizes, sizes) + sizes.sum(axis=0) ** 2 / _USUAL_FREEDOM
    return np.asarray((np.abs(sizes) > _PLAINLY) | (harm >= _HARMLESS * count))


def _skewness(scores: Floats) -> float:
    """The skewness of the ordinary rows, in standard errors."""
    bulk = scores[np.abs(scores) <= _NEARER]
    bulk = bulk - bulk.mean()
    squares = bulk * bulk
    return float(dot(squares, bulk) / max(squares.mean(), 1e-100) ** 1.5 / math.sqrt(6 * len(bulk)))


def _past_gap(scores: Floats, far: Integers, cutoff: float, prior: float, most: float) -> Integers:
    """The far rows above the lowest gap in the upper tail: `most` at most, unless it is vast.

    In a Pareto tail, k × the log-ratio of the k-th largest value to the next is exponential, with
    the same mean for every k. Lighter tails only make the top spacings smaller.
    """
    far = far[np.argsort(-scores[far])]
    near = scores[(scores > 1) & (scores <= cutoff)]
    tail = np.log(np.r_[scores[far], -np.sort(-near)[:50], 1.0])
    drops, last = -np.diff(tail), 0
    for k in np.flatnonzero(drops[: len(far)] > math.log(_LEAST_GAP)):
        below = tail[k + 1 : k + 42]
        index = (np.sum(below - below[-1]) + 4 * prior) / (len(below) + 3)  # Hill's, steadied.
        if (k < most and drops[k] * min(k + 1, 4) > _GAP * index) or drops[k] > math.log(_SURE_GAP):
            last = int(k) + 1
    return far[:last]


def _valley(scores: Floats, cutoff: float, most: float) -> float:
    """The score at which the tail has died out and a second population begins, or infinity.

    Among many rows the two overlap, and leave no gap. But the count of the rows beyond a height
    then almost stops falling, as no single tail's does.
    """
    tail = np.sort(scores[scores > 0.5]) + 1  # A skewed amount's mean is about one deviation.
    if not len(tail) or tail[-1] <= cutoff + 1:
        return math.inf
    heights = (cutoff + 1) * 2 ** np.arange(0.25, 6, 0.25)
    beyond, half, quarter = len(tail) - tail.searchsorted(heights / np.array([[1], [2], [4]]))
    within = half - beyond
    share = (beyond + 1e-9) / (half + 1e-6)
    usual = np.clip((within + 1) / (quarter - beyond + 2), _TAIL_SHARE, 0.99)
    deviance = 2 * (beyond * np.log(share / usual) + within * np.log((1 - share) / (1 - usual)))
    is_valley = (share > np.maximum(usual, _VALLEY_SHARE)) & (deviance > _VALLEY_DEVIANCE)
    is_valley &= beyond <= most
    if not is_valley.any():
        return math.inf
    is_deepest = is_valley & (share > share[is_valley].max() - 0.05)
    return float(heights[is_deepest.argmax()] / math.sqrt(2) - 1)
