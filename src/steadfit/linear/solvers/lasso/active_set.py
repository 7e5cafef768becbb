"""An active-set Newton method for Σw·H_δ(r) + Σ l1ⱼ|θⱼ| + Σ l2ⱼθⱼ²/2, on a panel of columns.

With the signs of the non-zero coefficients and the rows inside δ held fixed, the cost is quadratic,
so one Newton step ends at its exact minimum. A step stops where a coefficient reaches zero, which
then leaves the active set, and one whose gradient outweighs its penalty joins. The Gram matrix and
its Cholesky factor are updated for each such change, and for each row that crosses δ.
"""

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.outliers import EPSILON
from steadfit._base.products import scratch
from steadfit.linear.data.blocks import BLOCK, LINE, add_gram
from steadfit.linear.solvers.lasso import cholesky
from steadfit.linear.solvers.lasso.panel_passes import (
    COUNTED,
    WEIGHT,
    advance,
    line_search,
    sweep,
)

#: The lines of `terms`: the coefficients, the loss's gradient, both penalties and √Σwz².
THETA, GRADIENT, L1, L2, NORM = range(5)
# With fewer rows inside than coefficients the Hessian is singular. This share of each column's
# square, added to the diagonal, turns the step into a ray along which the line search goes.
_RIDGE = 1e-11
_UPDATES = 8  # A new factor costs as much as one update for every so many columns.


@inner
def _count_rows(
    panel: Floats, rows: Floats, crossed: Floats, gram: Floats, block: Floats, changes: Floats
) -> None:
    """Put the rows that `crossed` δ into the Gram matrix, or take them out."""
    for start in range(0, len(crossed), BLOCK):
        count = min(BLOCK, len(crossed) - start)
        for place in range(BLOCK):
            changes[place] = 0.0
        for place in range(count):
            i = int(crossed[start + place])
            changes[place] = rows[WEIGHT, i] if rows[COUNTED, i] else -rows[WEIGHT, i]
            source = panel[i // BLOCK]
            for j in range(len(gram)):
                block[j, place] = source[j, i % BLOCK]
        add_gram(block, count, len(gram), changes, gram)


@inner
def _admit(terms: Floats, signs: Floats, active: Integers, size: int, most: int, tol: float) -> int:
    """Add up to `most` of the zeros whose gradients outweigh their penalties, the worst first."""
    for _ in range(most):
        worst, found = tol, -1
        for j in range(len(signs)):
            excess = abs(terms[GRADIENT, j]) - terms[L1, j]
            if not signs[j] and excess > worst * terms[NORM, j] > 0:
                worst, found = excess / terms[NORM, j], j
        if found < 0:
            break
        signs[found], active[size] = -1.0 if terms[GRADIENT, found] > 0 else 1.0, found
        size += 1
    return size


@compiled
def minimise(
    panel: Floats,
    rows: Floats,
    count: int,
    delta: float,
    terms: Floats,
    gram: Floats,
    tol: float,
    steps: int,
) -> tuple[int, bool]:
    """Take up to `steps` steps. Returns how many it took, and whether they reached the minimum.

    That is where no gradient, over its column's norm, is more than `tol` of the root mean square
    of ψ. `rows`, `terms` and `gram` agree with each other before and after.
    """
    theta, gradient, l1, l2, norms = (
        terms[THETA],
        terms[GRADIENT],
        terms[L1],
        terms[L2],
        terms[NORM],
    )
    width = len(theta)
    factor, vectors = scratch(width, width | 1), scratch(4, width)
    signs, step, solved, spare = vectors[0], vectors[1], vectors[2], vectors[3]
    block, crossed = scratch(len(gram) + 1, LINE), scratch(1, rows.shape[1] + 1)[0]
    active, factors = np.empty(width, np.int64), block[len(gram)]
    size = factored = taken = 0  # The first `factored` of the active terms are in the factor.
    for j in range(width):
        if theta[j] or (norms[j] and not l1[j]):
            signs[j], active[size] = -1.0 if theta[j] < 0 else 1.0, j
            size += 1
    length, is_blocked = 0.0, False
    while True:
        found, inside, scores, squares = advance(rows, count, delta, length, crossed)
        _count_rows(panel, rows, crossed[:found], gram, block, factors)
        factored *= found * _UPDATES <= size
        for place in range(found if factored else 0):
            i = int(crossed[place])
            for k in range(factored):
                spare[k] = np.sqrt(rows[WEIGHT, i]) * panel[i // BLOCK, active[k], i % BLOCK]
            sign = 1.0 if rows[COUNTED, i] else -1.0
            factored *= cholesky.update(factor, 0, factored, spare, sign)

        limit, is_optimal = tol * np.sqrt(scores) + 16 * EPSILON * np.sqrt(squares), True
        for k in range(size):
            j = active[k]
            is_optimal &= abs(gradient[j] + l1[j] * signs[j] + l2[j] * theta[j]) <= limit * norms[j]
        if is_optimal or not is_blocked:
            # More terms than rows inside would only have to leave again.
            before, room = size, width if l2[width - 1] else max(int(inside - size) // 2, 1)
            size = _admit(terms, signs, active, size, room, limit)
            if is_optimal and size == before:
                return taken, True
        if taken == steps:
            return taken, False
        taken += 1

        # Newton's step, without the terms at zero that it would move against their signs.
        before = -1
        while size != before:
            for k in range(factored, size):
                j = active[k]
                for m in range(k + 1):
                    spare[m] = gram[max(j, active[m]), min(j, active[m])]
                least = l2[j] + _RIDGE * norms[j] * norms[j]
                spare[k] += least
                cholesky.append(factor, k, spare, least)
            for k in range(size):
                j = active[k]
                solved[k] = -gradient[j] - l1[j] * signs[j] - l2[j] * theta[j]
            cholesky.solve(factor, size, solved)
            before = size
            for k in range(before - 1, -1, -1):
                j = active[k]
                if l1[j] and not theta[j] and (is_blocked or solved[k] * signs[j] <= 0):
                    cholesky.delete(factor, size, k, spare)
                    signs[j], step[j], size = 0.0, 0.0, size - 1
                    for m in range(k, size):
                        active[m] = active[m + 1]
            factored, is_blocked = size, False

        longest, blocker, descent, linear, quadratic = np.inf, -1, 0.0, 0.0, 0.0
        for k in range(size):
            j = active[k]
            move = step[j] = solved[k]
            linear += move * (l1[j] * signs[j] + l2[j] * theta[j])
            descent, quadratic = descent + move * gradient[j], quadratic + l2[j] * move * move
            if l1[j] and move * signs[j] < 0 and -theta[j] / move < longest:
                longest, blocker = -theta[j] / move, j
        whole = min(longest, 1.0)
        sweep(panel, rows, count, delta, step, whole, gradient, factors)
        length = line_search(rows, count, delta, (linear, quadratic), descent + linear, longest)
        if length != whole:
            sweep(panel, rows, count, delta, step[:0], length, gradient, factors)
        is_blocked = length == longest
        for k in range(size):
            j = active[k]
            theta[j] += length * step[j]
            if l1[j] and (theta[j] * signs[j] < 0 or (is_blocked and j == blocker)):
                theta[j] = 0.0
