"""The sliding engine's last try before QR on every row: windows that hold a few tight clusters.

Sums about one origin cannot see a curve within clusters that are far narrower than their distance.
Each cluster's sums about its own edge can. Their Cholesky factor stands for the cluster's rows, so
QR needs only a few rows for each cluster, however many it has.
"""

import math
from itertools import pairwise

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.products import scratch
from steadfit.local.engines import running_sums
from steadfit.local.engines.direct import solve_triangles
from steadfit.local.engines.normal_equations import BATCH, EPSILON, layout_for
from steadfit.local.engines.problem import UNSOLVED, Problem, Queries, Results, Training
from steadfit.local.engines.windows import cut_windows, new_cuts

_WIDE_GAP = 1 / 32  # Of the radius: a gap that parts two clusters.
_PIVOT = 1e-13  # A smaller pivot, as a share of its term's size, is rounding.
_GRAM_ERROR = 1e-9  # The error allowed in the normal equations, in the metric that they define.
_PAIRS_PER_CLUSTER = 30_000  # Of queries and rows: QR gets through as many in a cluster's time.


@np.errstate(all="ignore")  # A singular triangle fails the test of its error.
def fit_clusters(
    training: Training, queries: Queries, origins: Floats, problem: Problem, wanted: Results
) -> Results | None:
    """The results that `wanted` has room for, some perhaps UNSOLVED, unless QR would be quicker."""
    x, at, terms = training.points[0], queries.points[0], len(problem.polynomial.pairs)
    low, high = x.searchsorted(at - queries.radius), x.searchsorted(at + queries.radius, "right")
    low, high = np.minimum.accumulate(low[::-1])[::-1], np.maximum.accumulate(high)
    rows = x[low[0] : high[-1]]
    reach = queries.radius[at.searchsorted(rows[1:]).clip(max=len(at) - 1)]
    edges = low[0] + np.r_[0, 1 + np.flatnonzero(np.diff(rows) > _WIDE_GAP * reach), len(rows)]
    if len(edges) * _PAIRS_PER_CLUSTER > (high - low).sum():
        return None

    # Queries come last, so that each step of a factorisation is one operation on all of them.
    triangles = np.zeros((1 + bool(len(training.squares)), terms, terms + len(training.y), len(at)))
    mass, doubts = np.zeros(len(at)), []
    for start, stop in pairwise(edges):
        first = high.searchsorted(start - 1, "right")
        near = np.arange(first, low.searchsorted(stop, "right"))
        if not len(near):
            continue
        some, cluster, part = queries.take(near), slice(start, stop), slice(first, near[-1] + 1)
        own_origins = origins[near].clip(x[start], x[stop - 1])
        shift = _shift(own_origins - origins[near], terms)
        for which, triangle in enumerate(triangles):
            gram, sizes = _gram(training, cluster, some, own_origins, problem, which + 1)
            if not which:
                mass[part] += gram[0, 0]
                doubts.append((part, np.sqrt(sizes)[:, None] * shift))
            for row in _cholesky(gram, sizes):
                row[:terms] = np.einsum("km,kjm->jm", row[:terms], shift)
                _rotate_in(triangle[..., part], row)

    error = np.zeros(len(at))
    for part, lines in doubts:
        error[part] += EPSILON * _whitened_squares(triangles[0, ..., part], lines)
    table = np.column_stack([origins, np.zeros((len(at), len(training.y))), mass])
    results = solve_triangles(queries, problem, table, triangles.transpose(3, 0, 2, 1), wanted)
    return results._replace(rank=np.where(error <= _GRAM_ERROR, results.rank, UNSOLVED))


def _gram(
    training: Training,
    cluster: slice,
    queries: Queries,
    origins: Floats,
    problem: Problem,
    exponent: int,
) -> tuple[Floats, Floats]:
    """A cluster's [G, b] as (terms, terms + targets, queries), and the sizes of its terms."""
    x, at, pairs = training.points[0, cluster], queries.points[0], problem.polynomial.pairs
    weights = (training.weights if exponent == 1 else training.squares)[cluster]
    layout, terms, cuts = layout_for(problem.polynomial, 1, 1), len(pairs), new_cuts(len(at))
    cut_windows(x, at, queries.radius, False, 0, len(at), cuts)
    sums = scratch(-(-len(at) // BATCH) * layout.size // BATCH, BATCH)
    gram = np.empty((terms, terms + len(training.y), len(at)))
    for target, y in enumerate(training.y):
        running_sums.gather(
            x, y[cluster], weights, at, queries.radius, origins, cuts, problem.kernel, exponent,
            layout, scratch(*running_sums.STATE_SHAPE), 0, len(at), sums,
        )  # fmt: skip
        lines = sums.reshape(-1, layout.size // BATCH, BATCH).swapaxes(0, 1)
        lines = lines.reshape(len(lines), -1)[:, : len(at)]
        gram[:, terms + target] = lines[layout.targets // BATCH :][:terms]
    gram[:, :terms] = lines[pairs]
    sizes = np.abs(lines[pairs.diagonal()]) + lines[layout.noise // BATCH :][:terms]
    if len(queries.own_weight):
        own = queries.own_weight * (origins == at)
        gram[0, 0] -= own
        gram[0, terms:] -= own * queries.own_y
    return gram, sizes


def _shift(offsets: Floats, terms: int) -> Floats:
    """(k, j, queries): the coefficient of vᵏ in (v + offset)ʲ."""
    powers = np.arange(terms)
    binomials = np.array([[math.comb(j, k) for j in powers] for k in powers])
    table = np.cumprod([np.ones(len(offsets)), *[offsets] * (terms - 1)], axis=0)
    return np.asarray(binomials[:, :, None] * table[np.abs(powers - powers[:, None])])


def _cholesky(gram: Floats, sizes: Floats) -> Floats:
    """Rows that have the same [G, b], in its place. A pivot that is rounding gives zeros."""
    for j, row in enumerate(gram):
        row[:j] = 0.0
        row *= np.where(row[j] > _PIVOT * sizes[j], row[j] ** -0.5, 0.0)
        gram[j + 1 :] -= row[j + 1 : len(gram), None] * row
    return gram


def _rotate_in(triangle: Floats, row: Floats) -> None:
    """Update the R of a QR factorisation with one more row, by Givens rotations."""
    for j, line in enumerate(triangle):
        length = np.sqrt(line[j] ** 2 + row[j] ** 2)
        cosine, sine = (np.where(length > 0, a[j] / length, b) for a, b in ((line, 1), (row, 0)))
        line[j:], row[j:] = cosine * line[j:] + sine * row[j:], cosine * row[j:] - sine * line[j:]


def _whitened_squares(triangle: Floats, lines: Floats) -> Floats:
    """Σ ‖line·R⁻¹‖² over the lines, which are overwritten."""
    for j in range(len(triangle)):
        lines[:, j] /= triangle[j, j]
        lines[:, j + 1 :] -= lines[:, j, None] * triangle[j, j + 1 : len(triangle)]
    return np.asarray(np.square(lines).sum(axis=(0, 1)))
