"""One query at a time by QR: for those whose sums lost too many digits, or decide nothing.

This is where awkward neighbourhoods get their one definition:

- If no row has positive kernel weight, the nearest rows, ties included, get equal weight.
- If the rows do not determine the polynomial, lower degrees come first, and within a degree the
  smallest coefficients win.
"""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.products import scratch
from steadfit._base.threads import map_chunks
from steadfit.local.engines.polynomial import DEGREE, FEATURE, PARENT, Polynomial
from steadfit.local.engines.problem import Problem, Queries, Results, Training
from steadfit.local.engines.tree import LEAF
from steadfit.local.engines.triangle import BLOCK, STEP, fold_neighbours, orthogonalise

_CHUNK_WORK = 1 << 24  # Multiply-adds in a thread's share, were every row a neighbour,
_LONGEST_WORK = 1 << 30  # and the most between two chances to see Ctrl-C.
_CHUNK_FLOATS = 1 << 17  # A chunk's vectors stay in cache.
# A term is undetermined when the others leave less than this share of its length. A ridge
# determines every term, unless it is lost in rounding, as can columns that are not centred.
_COLLINEAR, _ROUNDING = 1e-7, 1e-13


def fit_direct(
    training: Training,
    boxes: Floats,
    queries: Queries,
    problem: Problem,
    spherical: bool,
    results: Results,
) -> None:
    """Fill in the results of every query."""
    terms = len(problem.polynomial.pairs)
    lines = terms + len(training.y)
    work = len(training.weights) * (terms * lines + 32)
    size = max(_CHUNK_WORK // work, min(64, _LONGEST_WORK // work))

    def fit_chunk(start: int, stop: int) -> None:
        some = queries.take(index := np.arange(start, stop))
        origins, triangles = _triangles(training, boxes, some, problem, spherical)
        results.put(index, solve_triangles(some, problem, origins, triangles, results))

    map_chunks(
        fit_chunk,
        len(queries.radius),
        max(min(size, _CHUNK_FLOATS // (_in_steps(terms) * lines)), 1),
    )


def _triangles(
    training: Training, boxes: Floats, queries: Queries, problem: Problem, spherical: bool
) -> tuple[Floats, Floats]:
    """Each query's origin and triangles, as `fold_neighbours` describes them."""
    count, terms, targets = len(queries.radius), len(problem.polynomial.pairs), len(training.y)
    design = queries.design if queries.design.size else queries.points
    own = np.full((count, 1 + targets), -1.0)
    if len(queries.own_weight):
        own[:, 0], own[:, 1:] = queries.own_weight, (queries.own_weight * queries.own_y).T
    room = len(training.weights) + LEAF + STEP
    origins = np.zeros((count, len(design) + targets + 1))
    triangles = np.zeros((count, 1 + bool(len(training.squares)), terms + targets, terms))
    fold_neighbours(
        *training,
        boxes,
        np.concatenate([queries.points, design]).T.copy(),
        queries.radius,
        own,
        problem.polynomial.products,
        problem.kernel,
        spherical,
        problem.intercept,
        np.empty((2, room)),
        np.empty(room, np.int64),
        scratch(terms + targets, BLOCK),
        origins,
        triangles,
    )
    return origins, triangles


@np.errstate(all="ignore")  # A query may lie so far off that its powers overflow.
def solve_triangles(
    queries: Queries, problem: Problem, origins: Floats, triangles: Floats, wanted: Results
) -> Results:
    """The results that `wanted` has room for, from what `fold_neighbours` gives."""
    polynomial, (count, _, lines, terms) = problem.polynomial, triangles.shape
    design = (queries.design if queries.design.size else queries.points).T
    origin, levels, mass = np.split(origins, [design.shape[1], -1], axis=1)
    at_query = _terms_at(polynomial, design - origin)
    at_anchor = _terms_at(polynomial, -origin) if queries.design.size else at_query

    # A line holds a term's or a target's column of R and its rows of the ridge. Carried along are
    # its column of the second R, its value at the query and its coefficients about the anchor.
    ridged, squared = len(problem.penalty), terms * (triangles.shape[1] - 1)
    depth = _in_steps(terms + ridged)
    fit = depth + _in_steps(squared + 1 + terms) - 1 - terms
    vectors = np.zeros((count, lines, fit + 1 + terms))
    source, quotient, multiple = polynomial.shifts.T
    shifted = np.repeat(np.arange(terms), np.diff(polynomial.starts))
    vectors[:, source, fit + 1 + shifted] = multiple * at_anchor[:, quotient]
    vectors[:, :terms, fit] = at_query
    vectors[:, :, :terms] = triangles[:, 0]
    if squared:
        vectors[:, :, depth : depth + terms] = triangles[:, 1]
    if ridged:
        roots = np.sqrt(mass * problem.penalty)[:, None]
        vectors[:, :, terms : 2 * terms] = roots * vectors[:, :, fit + 1 :]
    if not problem.intercept:
        vectors[:, 0] = 0.0

    degrees = polynomial.products[:terms, DEGREE]
    edges, scales = degrees.searchsorted(np.arange(degrees[-1] + 2)), np.empty((count, terms))
    threshold = _COLLINEAR if problem.intercept and not ridged else _ROUNDING
    flat = queries.flat_below**2 * mass[:, 0] if len(queries.flat_below) else np.zeros(count)
    orthogonalise(vectors, depth, edges, threshold, flat, scales)

    values = -vectors[:, terms:, fit : fit + wanted.values.shape[1]]
    values[:, :, :2] += levels[:, :, None]
    # Each readout's weights on the rows are this combination of the orthogonal lines.
    readouts = vectors[:, :terms, fit : fit + max(len(wanted.variances), 1)]
    shares = np.where(scales[:, :, None] > 0, readouts * scales[:, :, None], 0.0)
    variances = np.square(shares.swapaxes(1, 2) @ vectors[:, :terms, depth : depth + squared]).sum(
        axis=2
    )
    leverage = (shares[:, :, 0] * readouts[:, :, 0]).sum(axis=1)
    return Results(values.transpose(1, 2, 0), variances.T, leverage, (scales > 0).sum(axis=1))


def _in_steps(size: int) -> int:
    return -(-size // STEP) * STEP


def _terms_at(polynomial: Polynomial, offsets: Floats) -> Floats:
    """The terms at offsets of shape (count, columns), as (count, terms)."""
    values = np.ones((len(offsets), len(polynomial.pairs)))
    products = polynomial.products[1 : values.shape[1]]
    for _ in range(products[:, DEGREE].max(initial=0)):  # Each round makes one more degree right.
        values[:, 1:] = values[:, products[:, PARENT]] * offsets[:, products[:, FEATURE]]
    return values
