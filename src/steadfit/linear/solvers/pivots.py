"""The compiled steps of a simplex method that minimises Σ wᵢ|yᵢ − zᵢθ|/2 − pullᵀθ.

At a vertex the fit passes through one row for each term: the basis. An edge lets one of those rows
go. A step takes the steepest edge, and follows it across as many rows as lower the cost (Barrodale
and Roberts 1973). Before a row takes its place, a slot of the basis holds one coefficient still.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, bits, load, pack, spread, store, tally, total, where
from steadfit.linear.data.blocks import add_products, combine_lines

VACANT = -1
#: A residual below this share of the terms that made it is rounding, and has no sign.
ROUNDING = 2.0**-46
#: An edge is level if its slope, over its length in the Gram matrix's norm, is below this.
_LEVEL = 1e-12
#: Rows are sought this many times as far along an edge as the last step went.
_REACH = 3.0
_WIDEST = 1e6  # Taking a wider dither off one row would leave its rounding in the others.


@compiled
def weighted_select(times: Floats, gains: Floats, rows: Floats, count: int, need: float) -> int:
    """Reorder the first `count` items about the earliest time by which the gains add up to `need`.

    Returns that item's place. Those before it are no later. It is the last if the gains fall short.
    """
    low, high, state = 0, count - 1, 1
    while low < high:
        state = (state * 48271) % 2147483647  # No pattern in the data can defeat random pivots.
        pivot, i, j = times[low + state % (high - low)], low, high
        while True:  # Hoare's partition, which splits equal times evenly.
            while times[i] < pivot:
                i += 1
            while times[j] > pivot:
                j -= 1
            if i >= j:
                break
            times[i], times[j] = times[j], times[i]
            gains[i], gains[j] = gains[j], gains[i]
            rows[i], rows[j] = rows[j], rows[i]
            i, j = i + 1, j - 1
        early = 0.0
        for k in range(low, j + 1):
            early += gains[k]
        if early >= need:
            high = j
        else:
            low, need = j + 1, need - early
    return low


@inner
def _dot(left: Floats, right: Floats) -> float:
    products = spread(0.0)
    for i in range(0, len(left), WIDTH):
        products += load(left, i) * load(right, i)
    return float(total(products))


@inner
def _add_multiple(target: Floats, factor: float, source: Floats) -> None:
    for i in range(0, len(target), WIDTH):
        store(target, i, load(target, i) + factor * load(source, i))


@inner
def _add_row(target: Floats, factor: float, lines: Floats, row: int) -> None:
    for j in range(len(lines)):
        target[j] += factor * lines[j, row]


@inner
def _exchange(edges: Floats, slot: int, z: Floats) -> None:
    """Put the row z in `slot`: it then moves by 1 along that edge, and not along the others."""
    inverse = 1.0 / _dot(z, edges[slot])
    for i in range(edges.shape[1]):
        edges[slot, i] *= inverse
    for k in range(len(edges)):
        if k != slot:
            _add_multiple(edges[k], -_dot(z, edges[k]), edges[slot])


@inner
def _crossings(state: Floats, moves: Floats, reach: float, found: Floats) -> tuple[int, float]:
    """List the rows that the fit meets within `reach`: when, the slope that each adds, and which.

    Returns their number, and the slope that they add in all.
    """
    size, count, added = len(moves), 0, spread(0.0)
    for i in range(0, size, WIDTH):
        side = load(state, size + i)
        distance, speed = side * load(state, i), side * load(moves, i)
        met = (speed > 0.0) & (distance <= reach * speed)
        if bits(met):
            gain = where(met, load(state, 2 * size + i) * speed, 0.0)
            store(found, count, pack(max(distance, 0.0) / speed, met))
            store(found, found.shape[1] + count, pack(gain, met))
            store(found, 2 * found.shape[1] + count, pack(load(state, 3 * size + i), met))
            count, added = count + tally(met), added + gain
    return count, total(added)


@inner
def _install(
    lines: Floats, y: Floats, basis: Integers, rows: Integers, edges: Floats, z: Floats, at: Floats
) -> None:
    """Put `rows` in the empty `basis`, and move the coefficients `at` so that it fits them."""
    for row in rows:
        if row == VACANT:
            continue
        slot, largest = 0, -1.0
        for j in range(len(lines)):
            z[j] = lines[j, row]
        for k in range(len(basis)):
            if basis[k] == VACANT and abs(_dot(z, edges[k])) > largest:
                slot, largest = k, abs(_dot(z, edges[k]))
        if largest > 0.0:
            _exchange(edges, slot, z)
            _add_multiple(at, y[row] - _dot(z, at), edges[slot])
            basis[slot] = row


@compiled
def descend(
    lines: Floats,
    y: Floats,
    weights: Floats,
    pull: Floats,
    gram: Floats,
    theta: Floats,
    basis: Integers,
    sides: Floats,
    most: int,
) -> tuple[int, Floats]:
    """Take up to `most` steps. Returns their number, and the edges, one to a line.

    `lines` holds a term to a line, padded with zeros to a multiple of `STRIP` rows. `theta`,
    `basis` and `sides` are updated in place. A side is the sign of a row's residual, or zero in the
    basis, and one within rounding of the fit keeps the side that it has. All else is computed
    afresh, so a call that takes no step proves the minimum.
    """
    (terms, size), count = lines.shape, len(y)
    width = -(-terms // WIDTH) * WIDTH
    edges = np.zeros((terms, 2 * width))  # Each edge d is followed by gram·d, to give its length.
    state, found, small = np.zeros((5, size)), np.zeros((3, size + WIDTH)), np.zeros((3, width))
    residuals, side, weight, moves = state[0], state[1], state[2], state[4]
    z, at, gradient, before = small[0], small[1], small[2], basis.copy()
    for j in range(terms):
        edges[j, j], at[j], gradient[j], basis[j] = 1.0, theta[j], pull[j], VACANT
        for k in range(terms):
            edges[j, width + k] = gram[j, k]
    _install(lines, y, basis, before, edges, z, at)

    combine_lines(lines, size, at[:terms], moves)
    for i in range(count):
        residuals[i], weight[i], state[3, i] = y[i] - moves[i], weights[i], i
        is_kept = abs(residuals[i]) <= ROUNDING * (1.0 + abs(y[i])) and sides[i] != 0.0
        side[i] = sides[i] if is_kept else np.copysign(1.0, residuals[i])
    for row in basis:
        if row != VACANT:
            side[row] = 0.0
    for i in range(size):
        moves[i] = 0.5 * weight[i] * side[i]
    add_products(lines, size, moves, gradient[:terms])

    steps, stride = 0, np.inf
    while steps < most:
        slot, steepest, need, length = VACANT, _LEVEL, 0.0, 0.0
        for k in range(terms):
            kink = 0.0 if basis[k] == VACANT else 0.5 * weight[basis[k]]
            fall = abs(_dot(gradient, edges[k])) - kink
            if fall > 0.0:
                norm = np.sqrt(abs(_dot(edges[k, :width], edges[k, width:])))
                if fall > steepest * norm:
                    slot, steepest, need, length = k, fall / norm, fall, norm
        if slot == VACANT:
            break
        sign = np.copysign(1.0, _dot(gradient, edges[slot]))
        for j in range(terms):
            z[j] = sign * edges[slot, j]
        combine_lines(lines, size, z[:terms], moves)

        reach, widening = _REACH * stride / length, 2.0
        while True:
            met, added = _crossings(state, moves, reach, found)
            if added >= need or reach == np.inf:
                break
            widening *= widening
            reach *= widening
        if met == 0:  # Only rounding can make an edge fall for ever.
            break
        place = weighted_select(found[0], found[1], found[2], met, need)
        time, entering = found[0, place], int(found[2, place])
        if time > 0.0:
            stride = time * length
        _add_multiple(residuals, -time, moves)
        _add_multiple(at, time, z)

        for k in range(place):
            row = int(found[2, k])
            _add_row(gradient, -weight[row] * side[row], lines, row)
            side[row] = -side[row]
        _add_row(gradient, -0.5 * weight[entering] * side[entering], lines, entering)
        if basis[slot] != VACANT:
            side[basis[slot]] = -sign
            _add_row(gradient, -0.5 * sign * weight[basis[slot]], lines, basis[slot])
        side[entering], residuals[entering], basis[slot] = 0.0, 0.0, entering
        for j in range(terms):
            z[j] = lines[j, entering]
        _exchange(edges, slot, z)
        steps += 1

    for j in range(terms):
        theta[j] = at[j]
    for i in range(count):
        sides[i] = side[i]
    return steps, edges


@compiled
def dither(y: Floats) -> Floats:
    """1 + |y| times numbers from −½ to ½ in no pattern, the same on every call (SplitMix64)."""
    values = np.empty(len(y))
    for i in range(len(y)):
        mixed = np.uint64(i + 1) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        size = min(1.0 + abs(y[i]), _WIDEST)
        values[i] = (np.int64(mixed >> np.uint64(11)) * 2.0**-53 - 0.5) * size
    return values
