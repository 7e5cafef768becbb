"""The search for the S-estimate: the fit whose residuals have the least bisquare scale.

That scale has many local minima. Fits through random rows find the lowest when some draw is free
of outliers, which grows unlikely with many columns. So two Huber fits join them as starts: one to
all the rows, and one to the half that lies closest together.
"""

import numpy as np

from steadfit._base.distances import rough_squares, spread_columns
from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.threads import map_chunks
from steadfit.linear.data.blocks import STRIP
from steadfit.linear.data.rows import Rows
from steadfit.linear.solvers.huber_fit import rough_fit
from steadfit.linear.solvers.objective import solve_definite
from steadfit.linear.solvers.redescending import least_cutoff
from steadfit.linear.solvers.subsamples import improve

_TRIALS = 750
_ROUNDS = ((40, 3), (6, 200))  # How many of the best go on, and for how many steps.
_SEARCHED_ROWS = 2000
_ROWS_PER_TERM = 15
_CHUNK_PRODUCTS = 1 << 25
# Rivals within these factors of the least scale go on: a sample cannot tell them apart, and the
# search's steps stop short of the very least.
SAMPLED_MARGIN, _MARGIN = 1.1, 1.0001
_FAR_WEIGHT = 1e-3  # The far rows keep a little weight, because a rare level may have no others.
_NO_DRAWS = np.empty((0, 0), np.int64)


def candidates(data: Rows, target: float, random: np.random.Generator) -> list[Floats]:
    """The θ, best first, that may have the least scale, given that Σwχ must equal `target`."""
    rows = searched_rows(data, random)
    Z, terms = rows.design(slice(None)), rows.coordinates.terms
    lines = np.zeros((-(-terms // 4) * 4, -(-rows.count // STRIP) * STRIP + 8))
    y, weights = np.zeros((2, lines.shape[1] - 8))
    lines[:terms, : rows.count], y[: rows.count] = Z.T, rows.y
    weights[: rows.count] = 1.0 if rows.weights is None else rows.weights
    least = least_cutoff(rows, np.ones(terms))
    problem = (
        lines,
        frozen(y),
        frozen(weights),
        rows.count,
        target * rows.weight / data.weight,
        least,
    )

    def ranked(thetas: Floats, steps: int, draws: Integers = _NO_DRAWS) -> tuple[Floats, Floats]:
        cutoffs = np.empty(len(thetas))

        def work(start: int, stop: int) -> None:
            improve(*problem, draws[start:stop], thetas[start:stop], cutoffs[start:stop], steps)

        cost = rows.count * (terms + 6) ** 2 * min(steps, 30)
        map_chunks(work, len(thetas), max(1, _CHUNK_PRODUCTS // cost))
        order = cutoffs.argsort(kind="stable")
        return thetas[order], cutoffs[order]

    chances = None if rows.weights is None else rows.weights / rows.weight
    draws = random.choice(rows.count, (_TRIALS, terms + 3), p=chances)
    thetas = ranked(np.empty((_TRIALS, terms)), 1, draws)[0]
    (kept, steps), (finalists, last_steps) = _ROUNDS
    thetas = ranked(thetas[:kept], steps)[0]
    thetas, cutoffs = ranked(np.vstack([*huber_starts(rows, Z), thetas[:finalists]]), last_steps)

    margin = SAMPLED_MARGIN if rows.count < data.count else _MARGIN
    if cutoffs[0] <= least and rows.count == data.present:
        return [thetas[0]]
    best = [thetas[0]]
    for theta in thetas[1:][cutoffs[1:] < margin * max(cutoffs[0], least)]:
        if all(np.abs(Z @ (theta - other)).max() > cutoffs[0] / 2 for other in best):
            best.append(theta)
    return best


def searched_rows(data: Rows, random: np.random.Generator) -> Rows:
    """The rows of positive weight or, if they are many, a sample weighted to stand for them.

    A row's chance grows with its leverage, so that the sample holds every rare level.
    """
    terms, weights = data.coordinates.terms, data.weigh(np.ones(data.count))
    chances = np.sign(weights)
    if data.present > _SEARCHED_ROWS + 2 * _ROWS_PER_TERM * terms:
        leverages = data.leverages(solve_definite(data.gram(), np.eye(terms)), 0.0)
        share = _SEARCHED_ROWS / data.weight + _ROWS_PER_TERM * np.abs(leverages)
        chances = np.minimum(weights * share, 1.0)
    elif chances.all():
        return data
    rows = (random.random(data.count) < chances).nonzero()[0]
    return data.subset(rows, weights[rows] / chances[rows])


def huber_starts(rows: Rows, Z: Floats) -> list[Floats]:
    """Huber fits to all the rows, and with the far half all but left out."""
    distances = rough_squares(spread_columns(np.column_stack([Z, rows.y])))
    middle = np.partition(distances, rows.count // 2)[rows.count // 2]
    far = _FAR_WEIGHT * (middle + 1) / (distances + 1)
    central = rows.weigh(np.where(distances <= middle, 1.0, far))
    return [rough_fit(rows), rough_fit(rows.subset(slice(None), central))]
