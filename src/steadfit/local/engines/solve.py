"""From a batch of queries' weighted sums to their fits, one query per SIMD lane.

The normal equations Gβ = b are solved by LDLᵀ, together with Gz = φ for the terms φ at the query,
so that the fit is φᵀβ = zᵀb. Errors δG in the sums move the fit by zᵀ·δG·β, which gives each query
an estimate of its own rounding error. A query that fails it is marked for the slower `direct` fit.
"""

from typing import NamedTuple

from steadfit._base.inputs import Floats
from steadfit._base.jit import compiled, inner
from steadfit._base.lanes import WIDTH, Lanes, load, load_first, spread, store, store_first, where
from steadfit._base.products import BLOCK_ROWS, scratch
from steadfit.local.engines.polynomial import (
    FEATURE,
    MULTIPLE,
    PARENT,
    QUOTIENT,
    SOURCE,
    Polynomial,
)
from steadfit.local.engines.problem import (
    FIT,
    INFLUENCE,
    RANK,
    SLOPES,
    UNSOLVED,
    VARIANCE,
    Model,
    Queries,
)

BATCH = 48

_EPSILON = 2.2e-16
_FIT_ERROR = 2e-10  # The estimated error allowed in a fit, as a share of y's size,
_VARIANCE_ERROR = 1e-7  # and in a variance, as a share of itself.
_PIVOT = 1e-12  # A smaller pivot, as a share of its term's sum, cannot be told from zero.
_SLOPE_PIVOT = 1e-7


class Batch(NamedTuple):
    """What an engine gathers. Each array has one column per query, and its own origin."""

    sums: Floats  # Σ K·w·product for every product, then Σ K·w·y·term for every term
    noise: Floats  # per term: the size of what cancelled in the sum of its square
    squares: Floats  # Σ K²·w²·v·product
    squares_noise: Floats
    offsets: Floats  # per feature: the query, less the origin
    work: Floats


@compiled
def new_batch(polynomial: Polynomial, features: int) -> Batch:
    terms = len(polynomial.pairs)
    rows = len(polynomial.products) + terms + BLOCK_ROWS
    return Batch(
        scratch(rows, BATCH),
        scratch(terms, BATCH),
        scratch(rows, BATCH),
        scratch(terms, BATCH),
        scratch(features, BATCH),
        scratch(terms + 5, terms * WIDTH),
    )


@inner
def _get(work: Floats, i: int, j: int) -> Lanes:
    return load(work, i * work.shape[1] + j * WIDTH)


@inner
def _set(work: Floats, i: int, j: int, value: Lanes) -> None:
    store(work, i * work.shape[1] + j * WIDTH, value)


@inner
def solve(model: Model, batch: Batch, queries: Queries, start: int, stop: int, out: Floats) -> None:
    """Fill columns `start:stop` of the result table from the batch's first columns."""
    polynomial, work = model.polynomial, batch.work
    first, terms = polynomial.first, len(polynomial.pairs)
    # Below G, `work` has rows for b (later β), φ (later z), φ again, each term's size, and 1/D.
    beta, z, phi, size, reciprocal = terms, terms + 1, terms + 2, terms + 3, terms + 4
    floor = _SLOPE_PIVOT if len(out) > SLOPES else _PIVOT
    for at in range(start, stop, WIDTH):
        lane, count = at - start, stop - at
        mass = _assemble(polynomial, batch, lane)
        gross_mass = mass + load(batch.noise, lane)
        if len(queries.own_weight):
            own = load_first(queries.own_weight, at, count)
            _leave_out(work, terms, own, load_first(queries.own_y, at, count))
            mass -= own
        if len(model.penalty):
            _penalise(polynomial, model.penalty, work, mass)
        sound, rank = mass > _PIVOT * gross_mass, spread(0.0)

        for j in range(first, terms):
            pivot = _eliminate(work, first, j, terms)
            # A term that is zero in every row gets the smallest coefficient, which is zero.
            absent = _get(work, size, j) == 0.0
            sound = sound & (absent | (pivot > floor * _get(work, size, j)))
            rank += where(absent, 0.0, 1.0)
            _set(work, reciprocal, j, where(absent, 0.0, 1.0 / pivot))

        fit = influence = z_size = spread(0.0)
        beta_size = model.typical * model.typical * gross_mass
        for j in range(terms - 1, first - 1, -1):
            beta_j, z_j = _get(work, beta, j), _get(work, z, j)
            for i in range(j + 1, terms):
                beta_j -= _get(work, i, j) * _get(work, beta, i)
                z_j -= _get(work, i, j) * _get(work, z, i)
            beta_j, z_j = beta_j * _get(work, reciprocal, j), z_j * _get(work, reciprocal, j)
            _set(work, beta, j, beta_j)
            _set(work, z, j, z_j)
            fit += beta_j * _get(work, phi, j)
            influence += z_j * _get(work, phi, j)
            beta_size += beta_j * beta_j * _get(work, size, j)
            z_size += z_j * z_j * _get(work, size, j)
        allowed = (_FIT_ERROR / _EPSILON) * (model.typical + abs(fit))
        sound = sound & (z_size * beta_size <= allowed * allowed) & (allowed < 1e150)

        width = out.shape[1]
        if len(out) > INFLUENCE:
            store_first(out, INFLUENCE * width + at, influence, count)
        if len(out) == VARIANCE + 1:
            variance, gross = _variance(polynomial, batch, lane)
            sound = sound & (_EPSILON * gross <= _VARIANCE_ERROR * variance)
            store_first(out, VARIANCE * width + at, variance, count)
        for feature in range(len(out) - SLOPES):
            slope = _shifted(polynomial, work, 1 + feature) if terms > 1 else spread(0.0)
            store_first(out, (SLOPES + feature) * width + at, slope, count)
        store_first(out, FIT * width + at, fit, count)
        store_first(out, RANK * width + at, where(sound, rank, UNSOLVED), count)


@inner
def _assemble(polynomial: Polynomial, batch: Batch, lane: int) -> Lanes:
    """Lay out G, b, φ and the terms' sizes. Returns the sum of the weights."""
    work, terms, products = batch.work, len(polynomial.pairs), polynomial.products
    for i in range(terms):
        for j in range(i + 1):
            _set(work, i, j, load(batch.sums, polynomial.pairs[i, j] * BATCH + lane))
        term = spread(1.0)
        if i:
            offset = load(batch.offsets, products[i, FEATURE] * BATCH + lane)
            term = _get(work, terms + 2, products[i, PARENT]) * offset
        _set(work, terms, i, load(batch.sums, (len(products) + i) * BATCH + lane))
        _set(work, terms + 1, i, term)
        _set(work, terms + 2, i, term)
        _set(work, terms + 3, i, abs(_get(work, i, i)) + load(batch.noise, i * BATCH + lane))
    return _get(work, 0, 0)


@inner
def _leave_out(work: Floats, terms: int, weight: Lanes, y: Lanes) -> None:
    """Take a row at the query out of G and b."""
    for i in range(terms):
        share = weight * _get(work, terms + 2, i)
        _set(work, terms, i, _get(work, terms, i) - share * y)
        for j in range(i + 1):
            _set(work, i, j, _get(work, i, j) - share * _get(work, terms + 2, j))


@inner
def _penalise(polynomial: Polynomial, penalty: Floats, work: Floats, mass: Lanes) -> None:
    """Add the ridge, which acts on the coefficients about the query and not about the origin."""
    shifts, starts, terms = polynomial.shifts, polynomial.starts, len(polynomial.pairs)
    for term in range(1, terms):
        for p in range(starts[term], starts[term + 1]):
            i = shifts[p, SOURCE]
            left = penalty[term] * mass * shifts[p, MULTIPLE]
            left *= _get(work, terms + 2, shifts[p, QUOTIENT])
            added = left
            for q in range(starts[term], p + 1):
                j = shifts[q, SOURCE]
                added = left * shifts[q, MULTIPLE] * _get(work, terms + 2, shifts[q, QUOTIENT])
                _set(work, i, j, _get(work, i, j) + added)
            _set(work, terms + 3, i, _get(work, terms + 3, i) + added)


@inner
def _eliminate(work: Floats, first: int, j: int, terms: int) -> Lanes:
    """Compute column j of LD, on down through b and φ. Returns the pivot."""
    for k in range(first, j):  # Row j of L, parked above the diagonal.
        _set(work, k, j, _get(work, j, k) * _get(work, terms + 4, k))
    for i in range(j, terms + 2):
        entry = _get(work, i, j)
        for k in range(first, j):
            entry -= _get(work, i, k) * _get(work, k, j)
        _set(work, i, j, entry)
    return _get(work, j, j)


@inner
def _variance(polynomial: Polynomial, batch: Batch, lane: int) -> tuple[Lanes, Lanes]:
    """zᵀ(Σ K²w²vφφᵀ)z, and the size of what cancels in it."""
    work, terms = batch.work, len(polynomial.pairs)
    variance = gross = spread(0.0)
    for i in range(terms):
        z_i, diagonal = _get(work, terms + 1, i), polynomial.pairs[i, i] * BATCH + lane
        row = z_i * load(batch.squares, diagonal)
        gross += z_i * (row + z_i * load(batch.squares_noise, i * BATCH + lane))
        for j in range(i):
            square = load(batch.squares, polynomial.pairs[i, j] * BATCH + lane)
            row += 2.0 * _get(work, terms + 1, j) * square
        variance += z_i * row
    return variance, gross


@inner
def _shifted(polynomial: Polynomial, work: Floats, term: int) -> Lanes:
    """A term's coefficient about the query."""
    shifts, terms, coefficient = polynomial.shifts, len(polynomial.pairs), spread(0.0)
    for p in range(polynomial.starts[term], polynomial.starts[term + 1]):
        quotient = shifts[p, MULTIPLE] * _get(work, terms + 2, shifts[p, QUOTIENT])
        coefficient += quotient * _get(work, terms, shifts[p, SOURCE])
    return coefficient
