"""The compiled passes of the active-set method over a panel: some columns of Z, in blocks of rows.

`rows` holds a line for each of y, the weights, the fit, the fit's change along a step, and the
weight with which each row now counts in the Gram matrix. They are padded with zeros to whole
blocks.
"""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.jit import inner
from steadfit._base.lanes import WIDTH, Lanes, bits, load, spread, store, total, where
from steadfit._base.outliers import EPSILON
from steadfit.linear.data.blocks import BLOCK, add_products, combine_lines
from steadfit.losses import huber_slope

Y, WEIGHT, FIT, CHANGE, COUNTED = range(5)
_EXACT = 1e-9  # A line search ends when this share of the slope is left.
_GALLOP = 16.0  # The factor by which it moves while it has no bracket.
_PROBES = 300  # Enough to gallop to any length and then bisect down to rounding.


@inner
def _residuals(rows: Floats, i: int, length: float) -> Lanes:
    line = rows.shape[1]
    fit = load(rows, FIT * line + i) + length * load(rows, CHANGE * line + i)
    return load(rows, Y * line + i) - fit


@inner
def sweep(
    panel: Floats,
    rows: Floats,
    count: int,
    delta: float,
    step: Floats,
    length: float,
    gradient: Floats,
    spare: Floats,
) -> None:
    """In one reading: the fit's change along `step`, unless empty, and the gradient at `length`."""
    for j in range(len(gradient)):
        gradient[j] = 0.0
    for start in range(0, count, BLOCK):
        block, size = panel[start // BLOCK], min(BLOCK, count - start)
        if len(step):
            combine_lines(block, size, step, rows[CHANGE][start:])
        for i in range(0, BLOCK, WIDTH):
            weight = load(rows, WEIGHT * rows.shape[1] + start + i)
            store(spare, i, -weight * huber_slope(_residuals(rows, start + i, length), delta))
        add_products(block, size, spare, gradient)


@inner
def slope_at(
    rows: Floats, count: int, delta: float, penalty: tuple[float, float], length: float
) -> tuple[float, float]:
    """The cost's first two derivatives along the step. `penalty` holds the penalty's, at zero."""
    slope = curvature = spread(0.0)
    for i in range(0, count, WIDTH):
        residual, change = _residuals(rows, i, length), load(rows, CHANGE * rows.shape[1] + i)
        pull = load(rows, WEIGHT * rows.shape[1] + i) * change
        slope -= pull * huber_slope(residual, delta)
        curvature += where(abs(residual) < delta, pull * change, 0.0)
    return total(slope) + penalty[0] + length * penalty[1], total(curvature) + penalty[1]


@inner
def line_search(
    rows: Floats,
    count: int,
    delta: float,
    penalty: tuple[float, float],
    descent: float,
    longest: float,
) -> float:
    """The best length up to `longest`, or the whole step if that is nearly as good.

    `descent` is the slope at zero. It rises in straight pieces, so Newton's method finds its root
    exactly once it is in the right piece.
    """
    length, low, high = min(longest, 1.0), 0.0, np.inf
    slope, curvature = slope_at(rows, count, delta, penalty, length)
    # As the slope only rises, its values at the middle and the end bound the fall in the cost.
    middle = slope_at(rows, count, delta, penalty, length / 2)[0]
    if abs(slope) <= -descent / 4 and middle + slope <= descent / 4:
        return length
    for _ in range(_PROBES):
        low, high = (length, high) if slope < 0 else (low, length)
        if abs(slope) <= -_EXACT * descent or low >= min(longest, high * (1 - 2 * EPSILON)):
            return length
        length -= slope / curvature
        if not low < length < high:
            halfway = (low + high) / 2 if low else high / _GALLOP
            length = halfway if high < np.inf else low * _GALLOP
        length = min(length, longest)
        slope, curvature = slope_at(rows, count, delta, penalty, length)
    return low


@inner
def advance(
    rows: Floats, count: int, delta: float, length: float, crossed: Floats
) -> tuple[int, float, float, float]:
    """Move the fit by `length`, and list in `crossed` the rows that came inside δ or left.

    Returns how many did, how many are inside, Σwψ², and Σwy² over those.
    """
    line, found = rows.shape[1], 0
    inside = scores = squares = spread(0.0)
    for i in range(0, count, WIDTH):
        fit = load(rows, FIT * line + i) + length * load(rows, CHANGE * line + i)
        y, weight = load(rows, Y * line + i), load(rows, WEIGHT * line + i)
        residual = y - fit
        held, psi = where(abs(residual) < delta, weight, 0.0), huber_slope(residual, delta)
        inside, scores = inside + where(held > 0.0, 1.0, 0.0), scores + weight * psi * psi
        squares += held * y * y
        lanes = bits(abs(held - load(rows, COUNTED * line + i)) > 0.0)
        store(rows, FIT * line + i, fit)
        store(rows, COUNTED * line + i, held)
        for lane in range(WIDTH if lanes else 0):
            crossed[found] = i + lane
            found += lanes >> lane & 1
    return found, total(inside), total(scores), total(squares)
