"""From queries' weighted sums to their results, one query per SIMD lane.

The normal equations Gβ = b are solved by LDLᵀ, together with Gz = φ for the terms φ at the query,
so that the fit is φᵀβ = zᵀb. Errors δG in the sums move the fit by zᵀ·δG·β, which gives each query
an estimate of its own rounding error. A query that fails it is marked for the slower `direct` fit.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import (
    WIDTH,
    Lanes,
    first,
    load,
    load_first,
    spread,
    store,
    store_first,
    tally,
    where,
)
from steadfit._base.products import BLOCK_ROWS, scratch
from steadfit.local.engines.polynomial import (
    FEATURE,
    MULTIPLE,
    PARENT,
    QUOTIENT,
    SOURCE,
    Polynomial,
)
from steadfit.local.engines.problem import UNSOLVED, Problem, Queries, Results

BATCH = 48

EPSILON = 2.2e-16
_FIT_ERROR = 2e-10  # The estimated error allowed in a fit, as a share of y's size,
_VARIANCE_ERROR = 1e-7  # and in a variance, as a share of itself.
_PIVOT = 1e-12  # A smaller pivot, as a share of its term's sum, cannot be told from zero.
_COEFFICIENT_PIVOT = 1e-7  # Coefficients lose digits that the fit does not.
# The lines of `work`: vectors over the terms, and then G. The anchor is where coefficients are
# taken, a term's size is that of what was added up in its square, and D is that of LDLᵀ.
_AT_QUERY, _AT_ANCHOR, _SIZE, _INVERSE_D, _Z, _BETA, _GRAM = range(7)


class Layout(NamedTuple):
    """Where the parts of a batch's sums start. A line has a place for each of its queries.

    A batch opens with Σ K·w·product for every product, about an origin of the engine's choice.
    Squares, Σ K²·w²·v·product, are laid out alike in an array of their own.
    """

    targets: int  # Σ K·w·y·term, for every target and term
    noise: int  # per term: the size of what cancelled in the sum of its square
    offsets: int  # per column of the design: the query, less the origin
    size: int  # from one batch to the next
    line: int = BATCH  # from one line to the next


def layout_for(polynomial: Polynomial, targets: int, columns: int) -> Layout:
    """Where a batch keeps its sums, for a design of so many columns."""
    return _layout(len(polynomial.products), len(polynomial.pairs), targets, columns)


@lru_cache
def _layout(products: int, terms: int, targets: int, columns: int) -> Layout:
    noise = products + targets * terms
    size = noise + max(terms + columns, BLOCK_ROWS)  # A matrix product writes whole blocks.
    return Layout(products * BATCH, noise * BATCH, (noise + terms) * BATCH, size * BATCH)


@inner
def place_of(query: int, layout: Layout) -> int:
    """Where a query's first sum lies."""
    batch = np.int64(
        np.uint64(query) // np.uint64(BATCH)
    )  # Unsigned, it needs no test of its sign.
    return query + batch * (layout.size - BATCH)  # type: ignore[return-value]


@inner
def _get(work: Floats, line: int, term: int) -> Lanes:
    return load(work, line * work.shape[1] + term * WIDTH)


@inner
def _set(work: Floats, line: int, term: int, value: Lanes) -> None:
    store(work, line * work.shape[1] + term * WIDTH, value)


@compiled
def solve_normal_equations(
    problem: Problem,
    queries: Queries,
    layout: Layout,
    start: int,
    stop: int,
    sums: Floats,
    squares: Floats,
    results: Results,
) -> int:
    """Fill in the results of the queries `start:stop`. Returns how many are unsolved."""
    (products, pairs, shifts, starts), _, typical, penalty, intercept = problem
    values, variances, leverage, ranks = results
    terms, readouts, width = len(pairs), values.shape[1], len(ranks)
    extras = len(variances) + len(leverage) + len(penalty) + len(queries.own_weight)
    if terms == 2 and intercept and readouts * len(values) == 1 and not extras:
        return solve_lines(
            sums, layout, queries.flat_below, typical[0], start, stop, values[0], ranks
        )
    work, unsolved = scratch(_GRAM + terms, terms * WIDTH), 0
    floor = _COEFFICIENT_PIVOT if readouts > 1 or len(variances) > 1 else _PIVOT
    for at in range(start, stop, WIDTH):
        lane, count = place_of(at - start, layout), stop - at
        own_count = min(count, len(queries.own_weight))
        own = load_first(queries.own_weight, at, own_count)
        _evaluate_terms(products, sums, layout, lane, queries.design, at, count, work)
        _assemble(pairs, sums, layout, lane, own, work)
        mass, gross_mass = _get(work, _GRAM, 0), _get(work, _SIZE, 0)
        if len(penalty):
            _penalise(shifts, starts, penalty, mass, work)
        if not intercept:
            _set(work, _SIZE, 0, spread(0.0))
        sound, flat = _judge_mass(mass, gross_mass, queries.flat_below, at, count)
        rank = _factorise(work, terms, floor, flat)
        sound = sound & (rank >= 0.0)

        for j in range(terms):
            _set(work, _Z, j, _get(work, _AT_QUERY, j))
        influence, z_size = _substitute(work, _Z)
        store_first(leverage, at, influence, min(count, len(leverage)))
        for target in range(len(values)):
            own_sum = own * load_first(queries.own_y, target * width + at, own_count)
            for j in range(terms):
                entry = load(sums, layout.targets + (target * terms + j) * layout.line + lane)
                _set(work, _BETA, j, entry - own_sum * _get(work, _AT_QUERY, j))
            fit, beta_size = _substitute(work, _BETA)
            sound = sound & _is_accurate(fit, z_size, beta_size, typical[target], gross_mass)
            store_first(values, target * readouts * width + at, fit, count)
            for term in range(readouts - 1):
                coefficient = spread(0.0)
                for p in range(starts[term], starts[term + 1]):
                    coefficient += _shift(shifts, p, work) * _get(work, _BETA, shifts[p, SOURCE])
                store_first(values, (target * readouts + 1 + term) * width + at, coefficient, count)

        for readout in range(len(variances)):
            if readout:
                for j in range(terms):
                    _set(work, _Z, j, spread(0.0))
                for p in range(starts[readout - 1], starts[readout]):
                    _set(work, _Z, shifts[p, SOURCE], _shift(shifts, p, work))
                _substitute(work, _Z)
            variance, gross = _variance(pairs, squares, layout, lane, work)
            sound = sound & (EPSILON * gross <= _VARIANCE_ERROR * variance)
            store_first(variances, readout * width + at, variance, count)
        store_first(ranks, at, where(sound, rank, UNSOLVED), count)
        unsolved += min(count, WIDTH) - tally(sound & first(count))
    return unsolved


@inner
def solve_lines(
    sums: Floats,
    layout: Layout,
    flat_below: Floats,
    typical: float,
    start: int,
    stop: int,
    fits: Floats,
    ranks: Floats,
) -> int:
    """The same steps for the plain fit of a line, which is LOWESS, written out in registers."""
    unsolved = 0
    for at in range(start, stop, WIDTH):
        lane, count = place_of(at - start, layout), stop - at
        mass, moment = load(sums, lane), load(sums, layout.line + lane)
        square = load(sums, 2 * layout.line + lane)
        gross_mass = abs(mass) + load(sums, layout.noise + lane)
        size = abs(square) + load(sums, layout.noise + layout.line + lane)
        sound, flat = _judge_mass(mass, gross_mass, flat_below, at, count)
        rank, per_mass = _judge_pivot(mass, gross_mass, _PIVOT, spread(0.0))
        mean, level = moment * per_mass, load(sums, layout.targets + lane) * per_mass
        sloped, per_pivot = _judge_pivot(square - moment * mean, size, _PIVOT, flat)
        slope = (load(sums, layout.targets + layout.line + lane) - moment * level) * per_pivot
        offset = load(sums, layout.offsets + lane) - mean
        fit, constant = level + slope * offset, level - slope * mean
        z1 = offset * per_pivot
        z0 = per_mass - z1 * mean
        z_size = z0 * z0 * gross_mass + z1 * z1 * size
        beta_size = constant * constant * gross_mass + slope * slope * size
        sound = sound & (sloped >= 0.0) & _is_accurate(fit, z_size, beta_size, typical, gross_mass)
        store_first(fits, at, fit, count)
        store_first(ranks, at, where(sound, rank + sloped, UNSOLVED), count)
        unsolved += min(count, WIDTH) - tally(sound & first(count))
    return unsolved


@inner
def _judge_mass(
    mass: Lanes, gross_mass: Lanes, flat_below: Floats, at: int, count: int
) -> tuple[Lanes, Lanes]:
    """Whether the sum of the weights can be trusted, and the pivot below which a term is flat."""
    if not len(flat_below):
        return mass > _PIVOT * gross_mass, spread(0.0)
    deviation = load_first(flat_below, at, count)
    return (mass > _PIVOT * gross_mass) | (gross_mass == 0.0), deviation * deviation * mass


@inner
def _judge_pivot(pivot: Lanes, size: Lanes, floor: float, flat: Lanes) -> tuple[Lanes, Lanes]:
    """What a term adds to the rank, which is −∞ if its pivot is lost in rounding, and 1/pivot.

    A term that is flat, or zero in every row, gets the smallest coefficient, which is zero.
    """
    absent = (size == 0.0) | (max(pivot, floor * size) < flat)
    rank = where(absent, 0.0, where(pivot > floor * size, 1.0, -math.inf))
    return rank, where(absent, 0.0, 1.0 / pivot)


@inner
def _is_accurate(fit: Lanes, z_size: Lanes, beta_size: Lanes, typical: float, mass: Lanes) -> Lanes:
    """Whether zᵀ·δG·β and zᵀ·δb are small beside y, given the squared sizes of z and β."""
    allowed = (_FIT_ERROR / EPSILON) * (typical + abs(fit))
    error = z_size * (beta_size + typical * typical * mass)
    return (error <= allowed * allowed) & (allowed < 1e150)


@inner
def _evaluate_terms(
    products: Integers,
    sums: Floats,
    layout: Layout,
    lane: int,
    design: Floats,
    at: int,
    count: int,
    work: Floats,
) -> None:
    """The terms at the query, and at the anchor: zero if the queries have a design, else there."""
    _set(work, _AT_QUERY, 0, spread(1.0))
    _set(work, _AT_ANCHOR, 0, spread(1.0))
    for i in range(1, len(work) - _GRAM):
        parent, column = products[i, PARENT], products[i, FEATURE]
        offset = load(sums, layout.offsets + column * layout.line + lane)
        _set(work, _AT_QUERY, i, _get(work, _AT_QUERY, parent) * offset)
        offset -= load_first(design, column * design.shape[1] + at, min(count, design.size))
        _set(work, _AT_ANCHOR, i, _get(work, _AT_ANCHOR, parent) * offset)


@inner
def _assemble(
    pairs: Integers, sums: Floats, layout: Layout, lane: int, own: Lanes, work: Floats
) -> None:
    """Lay out the terms' sizes, and G less a row of weight `own` at the query."""
    for i in range(len(pairs)):
        share, entry = own * _get(work, _AT_QUERY, i), own
        for j in range(i + 1):
            entry = load(sums, pairs[i, j] * layout.line + lane)
            _set(work, _GRAM + i, j, entry - share * _get(work, _AT_QUERY, j))
        _set(work, _SIZE, i, abs(entry) + load(sums, layout.noise + i * layout.line + lane))


@inner
def _shift(shifts: Integers, p: int, work: Floats) -> Lanes:
    """How much of a coefficient about the origin goes into one about the anchor."""
    return shifts[p, MULTIPLE] * _get(work, _AT_ANCHOR, shifts[p, QUOTIENT])


@inner
def _penalise(
    shifts: Integers, starts: Integers, penalty: Floats, mass: Lanes, work: Floats
) -> None:
    """Add the ridge, which acts on the coefficients about the anchor and not about the origin."""
    for term in range(1, len(penalty)):
        for p in range(starts[term], starts[term + 1]):
            i = shifts[p, SOURCE]
            left = added = penalty[term] * mass * _shift(shifts, p, work)
            for q in range(starts[term], p + 1):
                j, added = shifts[q, SOURCE], left * _shift(shifts, q, work)
                _set(work, _GRAM + i, j, _get(work, _GRAM + i, j) + added)
            _set(work, _SIZE, i, _get(work, _SIZE, i) + added)


@inner
def _factorise(work: Floats, terms: int, floor: float, flat: Lanes) -> Lanes:
    """Replace G by LD, with Lᵀ above it. Returns the rank, or less than 0 if a pivot is unsafe."""
    rank = spread(0.0)
    for j in range(terms):
        for k in range(j):
            _set(work, _GRAM + k, j, _get(work, _GRAM + j, k) * _get(work, _INVERSE_D, k))
        for i in range(_GRAM + j, _GRAM + terms):
            entry = _get(work, i, j)
            for k in range(j):
                entry -= _get(work, i, k) * _get(work, _GRAM + k, j)
            _set(work, i, j, entry)
        pivot, size = _get(work, _GRAM + j, j), _get(work, _SIZE, j)
        added, reciprocal = _judge_pivot(pivot, size, floor, flat if j else spread(0.0))
        _set(work, _INVERSE_D, j, reciprocal)
        rank += added
    return rank


@inner
def _substitute(work: Floats, line: int) -> tuple[Lanes, Lanes]:
    """Replace a vector by x = G⁻¹ × it. Returns φᵀx, and Σ xⱼ² × the size of term j."""
    terms = len(work) - _GRAM
    for j in range(1, terms):
        entry = _get(work, line, j)
        for k in range(j):
            entry -= _get(work, _GRAM + k, j) * _get(work, line, k)
        _set(work, line, j, entry)
    value = size = spread(0.0)
    for j in range(terms - 1, -1, -1):
        entry = _get(work, line, j) * _get(work, _INVERSE_D, j)
        for i in range(j + 1, terms):
            entry -= _get(work, _GRAM + j, i) * _get(work, line, i)
        _set(work, line, j, entry)
        value += entry * _get(work, _AT_QUERY, j)
        size += entry * entry * _get(work, _SIZE, j)
    return value, size


@inner
def _variance(
    pairs: Integers, squares: Floats, layout: Layout, lane: int, work: Floats
) -> tuple[Lanes, Lanes]:
    """zᵀ(Σ K²w²vφφᵀ)z, and the size of what cancels in it."""
    variance = gross = spread(0.0)
    for i in range(len(pairs)):
        z = _get(work, _Z, i)
        row = z * load(squares, pairs[i, i] * layout.line + lane)
        gross += z * (row + z * load(squares, layout.noise + i * layout.line + lane))
        for j in range(i):
            row += 2.0 * _get(work, _Z, j) * load(squares, pairs[i, j] * layout.line + lane)
        variance += z * row
    return variance, gross
