"""The sandwich for rows in clusters: Bell and McCaffrey's (2002) CR2, with their t.

The fit bends towards a cluster in proportion to its leverage, which hides its score s. In
coordinates where the Gram matrix is I, and the cluster's part of it H, CR2 restores the score as
(I − H)^(−1/2)·s. Most clusters have so little leverage that one number serves for H.
"""

from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.threads import map_chunks
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference.matrices import Covariance, root_of, term_contrasts
from steadfit.linear.inference.notes import Note
from steadfit.linear.inference.scheme import Clustering, clustering, intersection
from steadfit.linear.solvers.objective import solve_definite

PerRow = Callable[[Rows], Floats]
#: The trace of H from which a cluster gets the whole correction. Below it, that changes the
#: cluster's score by under 2.6%.
_HEAVY = 0.05
#: Past this many products, only the rows with `_REMOTE` times the mean leverage get their own.
_EXACT_PRODUCTS, _REMOTE = 1e8, 10.0
#: An eigenvalue of H this near to 1 is a direction that the cluster alone settles.
_ALONE = 1e-7
#: A term has no interval if single clusters settle this share of its variance.
_MOST_UNSEEN = 0.01
#: With few clusters a two-way meat can cancel by chance. So it keeps this many over their number
#: of what the cells alone would give.
_FEW_CLUSTERS = 6
_BLOCK_VALUES = 1 << 17  # What is gathered of the design at a time.
_ONE_CLUSTER = (
    "Clustered errors say nothing about a coefficient that rests on one cluster, such as that "
    "cluster's own level. So there is no interval for {}."
)


class _Way(NamedTuple):
    """The sums for one clustering, in coordinates where the Gram matrix is I."""

    meat: Floats
    unseen: Floats  #: The projection on the directions that single clusters settle.
    freedom: Floats  #: For each term.
    clusters: int


class _Problem(NamedTuple):
    data: Data
    scores: PerRow
    slopes: PerRow | None
    whitener: Floats  #: W, with WᵀW the inverse of the Gram matrix.
    contrasts: Floats  #: Each term's unit direction, in those coordinates.
    leverages: PerRow


def clustered(
    data: Data,
    inverse: Floats,
    scores: PerRow,
    slopes: PerRow | None,
    gram: Floats | None,
    names: Sequence[str],
) -> Covariance:
    """One-way errors, or Cameron, Gelbach and Miller's (2011) two-way: B₁ + B₂ − B₁₂."""
    gram = data.reduce(_gram, slopes) if gram is None else gram
    root = root_of(gram)
    whitener = solve_definite(gram, root)
    contrasts = whitener @ term_contrasts(data.coordinates)
    contrasts /= np.maximum(np.linalg.norm(contrasts, axis=0), 1e-300)
    leverages = _leverages(data, slopes, whitener.T @ whitener)
    problem = _Problem(data, scores, slopes, whitener, contrasts, leverages)
    divisions = [clustering(data, column) for column in range(len(names))]
    ways = [_one_way(problem, division) for division in divisions]
    if min(way.clusters for way in ways) < 2:
        raise InputError("groups must hold at least two clusters, but every row has one label.")
    meat, unseen = ways[0].meat, ways[0].unseen
    if len(ways) == 2:
        meat, unseen = _two_way(problem, intersection(data, *divisions), *ways)
    invalid = np.einsum("ij,ij->j", contrasts, unseen @ contrasts) > _MOST_UNSEEN
    if unseen.any():  # Such directions get at least the noise of independent rows.
        squares, slope = data.reduce(_totals, scores, slopes)
        meat = meat + squares / slope * unseen

    parts = [
        f"{name} ({way.clusters:,} clusters)" if name else f"{way.clusters:,} groups"
        for name, way in zip(names, ways, strict=True)
    ]
    notes = [Note(f"The errors are clustered by {' and by '.join(parts)}.")]
    if invalid.any():
        notes.append(Note(_ONE_CLUSTER, tuple(invalid.nonzero()[0].tolist())))
    freedom = np.min([way.freedom for way in ways], axis=0)
    return Covariance(root_of(meat) @ root @ inverse, freedom, tuple(notes), invalid)


def _slopes(rows: Rows, slopes: PerRow | None) -> Floats:
    return np.ones(rows.count) if slopes is None else slopes(rows)


def _gram(rows: Rows, slopes: PerRow | None) -> Floats:
    return rows.gram(_slopes(rows, slopes))


def _totals(rows: Rows, scores: PerRow, slopes: PerRow | None) -> tuple[float, float]:
    return rows.weigh(scores(rows) ** 2).sum(), rows.weigh(_slopes(rows, slopes)).sum()


def _leverages(data: Data, slopes: PerRow | None, inverse: Floats) -> PerRow:
    """A function for each row's leverage. In large data, an ordinary row is given the mean."""
    terms, weight = len(inverse), data.weight
    least = 0.0 if data.count * terms**2 < _EXACT_PRODUCTS else _REMOTE * terms / weight

    def leverages(rows: Rows) -> Floats:
        found = rows.leverages(inverse, least)
        is_ordinary = found <= least
        if slopes is not None:
            found *= slopes(rows)
        found[is_ordinary] = terms / weight if least else 0.0
        return rows.weigh(found)

    if isinstance(data, Rows):
        known = leverages(data)
        return lambda rows: known
    return leverages


def _one_way(problem: _Problem, division: Clustering) -> _Way:
    data, scores, slopes, whitener, contrasts, leverages = problem
    terms = len(whitener)
    sums, traces, sizes = data.reduce(_cluster_sums, division, scores, leverages)
    is_heavy = traces > _HEAVY
    light = sums[~is_heavy] / np.sqrt(1 - traces[~is_heavy, None] / terms)
    meat, unseen = whitener @ (light.T @ light) @ whitener.T, np.zeros((terms, terms))

    shares = np.zeros((0, contrasts.shape[1]))
    if is_heavy.any():
        factors = data.reduce(_factors, division, is_heavy, slopes, combine=_merge)
        heavy, shares, alone = _adjust(sums[is_heavy] @ whitener.T, factors, whitener, contrasts)
        meat, unseen = meat + heavy.T @ heavy, alone.T @ alone
    seen = 1 - np.einsum("ij,ij->j", contrasts, unseen @ contrasts)
    clusters = int(np.count_nonzero(sizes))
    # Noise that a cluster's rows share gives a large cluster more of the variance than its leverage
    # does (Imbens and Kolesár 2016). The cube root of its size suits a share of up to a half.
    effects, others = np.cbrt(sizes), traces[~is_heavy]
    rest = np.maximum(seen - shares.sum(axis=0), 0.0) / (others.sum() or 1.0)
    freedom = _satterthwaite(shares * effects[is_heavy, None], rest, others * effects[~is_heavy])
    return _Way(meat, unseen, np.clip(freedom, 1.0, max(clusters - 1, 1)), clusters)


def _adjust(
    scores: Floats, factors: list[Floats], whitener: Floats, contrasts: Floats
) -> tuple[Floats, Floats, Floats]:
    """Heavy clusters' restored scores, shares of each variance, and directions settled alone."""
    shares = np.zeros((len(scores), contrasts.shape[1]))
    heights, batches = np.array([len(factor) for factor in factors]), []
    for height in np.unique(heights[heights > 0]):
        alike = (heights == height).nonzero()[0]
        size = _BLOCK_VALUES // (height * len(whitener)) + 1
        batches += np.split(alike, range(size, len(alike), size))

    def adjust(batch: Integers) -> Floats:
        stacked = np.array([factors[place] for place in batch])
        stacked = _times(stacked, whitener.T)
        values, turns = np.linalg.eigh(stacked @ stacked.mT)
        axes = turns.mT @ stacked  # H's eigenvectors, each as long as the root of its value.
        is_alone, left = values > 1 - _ALONE, np.sqrt(np.maximum(1 - values, _ALONE))
        # Each eigenvector's gain, less 1, over its value.
        gains = np.where(is_alone, -1 / np.maximum(values, _ALONE), 1 / (left * (1 + left)))
        scores[batch] += (gains[:, None] * (scores[batch, None] @ axes.mT) @ axes)[:, 0]
        shares[batch] = (~is_alone[:, None] @ _times(axes, contrasts) ** 2)[:, 0]
        return np.asarray(axes[is_alone] / np.sqrt(values[is_alone, None]))

    size = 1 if heights.sum() * len(whitener) > 2 * _BLOCK_VALUES else max(len(batches), 1)
    alone = map_chunks(lambda i, j: [adjust(batch) for batch in batches[i:j]], len(batches), size)
    return scores, shares, np.vstack([whitener[:0], *chain(*alone)])


def _times(stacked: Floats, matrix: Floats) -> Floats:
    """`stacked @ matrix` as one product, and not one for each cluster."""
    return (stacked.reshape(-1, len(matrix)) @ matrix).reshape(*stacked.shape[:2], -1)


def _two_way(
    problem: _Problem, cells: Clustering, first: _Way, second: _Way
) -> tuple[Floats, Floats]:
    """The meat, held above a floor in every direction, and the unseen directions."""
    data, sizes = problem.data, problem.data.reduce(_sizes, cells)
    count = np.count_nonzero(sizes)
    for inner, outer in ((first, second), (second, first)):
        if inner.clusters == count:  # Each lies within one of the others, and so adds nothing.
            return outer.meat, outer.unseen
    # Most cells of a panel hold one row, and a Gram matrix sums those without a line for each.
    places = np.where(sizes > 1, (sizes > 1).cumsum() - 1, -1)
    alone, sums = data.reduce(_cell_sums, cells, places, problem.scores)
    overlap = problem.whitener @ (alone + sums.T @ sums) @ problem.whitener.T
    overlap *= count / (count - 1)
    floor = min(_FEW_CLUSTERS / min(first.clusters, second.clusters), 1.0) * overlap
    values, vectors = np.linalg.eigh(first.meat + second.meat - overlap - floor)
    return floor + vectors * np.maximum(values, 0.0) @ vectors.T, first.unseen + second.unseen


def _sizes(rows: Rows, cells: Clustering) -> Integers:
    codes = cells.codes(rows)
    return np.bincount(
        codes if rows.weights is None else codes[rows.weights > 0], None, cells.count
    )


def _cell_sums(
    rows: Rows, cells: Clustering, places: Integers, scores: PerRow
) -> tuple[Floats, Floats]:
    """The meat of the rows that have a cell to themselves, and the other cells' Σ w·ψ·z."""
    psi, codes, count = rows.weigh(scores(rows)), places[cells.codes(rows)], int(places.max()) + 1
    alone = rows.moments(np.where(codes < 0, psi * psi, 0.0)[None], 1)[0][0]
    if not count:
        return alone, np.zeros((0, len(alone)))
    return alone, rows.group_sums(np.where(codes < 0, 0.0, psi), np.maximum(codes, 0), count)


def _satterthwaite(heavy: Floats, rest: Floats, light: Floats) -> Floats:
    """Each term's degrees of freedom, from each cluster's share s of its variance.

    For one term alone they are 1/(Σs² + (Σt)² − Σt²) with t = s²/(1 − s), which is one less than
    the number of clusters if those are alike. A light cluster's part is `light` times `rest`.
    """
    whole = np.maximum(heavy.sum(axis=0) + rest * light.sum(), 1e-100)
    shares, light_squares = heavy / whole, (rest / whole) ** 2 * (light @ light)
    t = shares**2 / np.maximum(1 - shares, _ALONE)
    crossed = (t.sum(axis=0) + light_squares) ** 2 - (t**2).sum(axis=0)
    return np.asarray(1 / np.maximum((shares**2).sum(axis=0) + light_squares + crossed, 1e-300))


def _cluster_sums(
    rows: Rows, division: Clustering, scores: PerRow, leverages: PerRow
) -> tuple[Floats, Floats, Floats]:
    """Each cluster's Σ w·ψ·z, leverage and weight."""
    codes, count = division.codes(rows), division.count
    sums = rows.group_sums(rows.weigh(scores(rows)), codes, count)
    leverage, weight = (np.bincount(codes, each, count) for each in (leverages(rows), rows.weights))
    return sums, np.asarray(leverage), np.asarray(weight)


def _factors(
    rows: Rows, division: Clustering, is_heavy: Booleans, slopes: PerRow | None
) -> list[Floats]:
    """For each heavy cluster, an F with FᵀF its part of the Gram matrix."""
    codes, roots = division.codes(rows), np.sqrt(rows.weigh(_slopes(rows, slopes)))
    members, count = (is_heavy[codes] & (roots > 0)).nonzero()[0], np.count_nonzero(is_heavy)
    # NumPy sorts narrow integers by radix.
    places = (is_heavy.cumsum() - 1).astype(np.min_scalar_type(count))[codes[members]]
    members, factors = members[places.argsort(kind="stable")], []
    bounds = [0, *np.bincount(places, minlength=count).cumsum().tolist()]
    size, first, block = max(_BLOCK_VALUES // rows.coordinates.terms, 1), 0, np.empty((0, 0))
    for start, stop in pairwise(bounds):
        pieces = [np.empty((0, rows.coordinates.terms))]
        while start < stop:
            if start >= first + len(block):
                first, index = start, members[start : start + size]
                block = rows.design(index) * roots[index, None]
            pieces.append(_stack([block[start - first : stop - first]]))
            start = min(stop, first + len(block))
        factors.append(pieces[1] if len(pieces) == 2 else _stack(pieces))
    return factors


def _stack(factors: Sequence[Floats]) -> Floats:
    """One factor for the sum of several Gram matrices, with no more lines than columns."""
    lines = factors[0] if len(factors) == 1 else np.vstack(factors)
    return lines if len(lines) <= lines.shape[1] else root_of(lines.T @ lines)


def _merge(parts: Sequence[list[Floats]]) -> list[Floats]:
    return [_stack(factors) for factors in zip(*parts, strict=True)]
