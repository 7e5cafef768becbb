"""The sums over rows for a NumPy array, which is never copied whole."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.threads import map_chunks
from steadfit.linear.data.blocks import BLOCK, FAR, TOTALS, Layout
from steadfit.linear.data.coordinates import Coordinates
from steadfit.linear.data.passes import (
    NO_LEVERAGES,
    NO_MATRIX,
    NO_MOMENTS,
    NO_SCORES,
    NO_VECTOR,
    read_rows,
    sum_groups,
)
from steadfit.linear.data.rows import MAX_TERMS, ONES, Index, LossSums, Rows, add, rows_at
from steadfit.linear.ridge import triangle
from steadfit.losses import SQUARED, Loss

_Sum = TypeVar("_Sum")
_CHUNK_VALUES = 1 << 19  # A thread's share of a pass.
_SHARED_PRODUCTS = 1 << 25  # A Gram matrix of so many repays threads, however few its rows.
_CACHED_VALUES = 1 << 16  # A block of rows that NumPy works on while it is in cache.
_LARGEST_BALANCED = 100.0  # In its columns' spreads: a row beyond this is a gross one.


class DenseRows(Rows):
    """An array in any memory order. Its compiled code is in `passes`."""

    def _prepare(self) -> None:
        X, coordinates = self.X, self.coordinates
        terms = coordinates.terms
        self._padded = max(-(-terms // 4) * 4, 4)
        self.is_wide = terms > max(MAX_TERMS, self.count)
        chunks = -(-self.count // max(_CHUNK_VALUES // (terms + 4), 8 * terms, BLOCK))
        if chunks > 1 or self.count * terms**2 > _SHARED_PRODUCTS:
            chunks += chunks % 2  # With an odd number, one thread of two would wait.
        self._chunk = -(-self.count // max(chunks, 1))
        self._layout = _layout(X, self.multipliers, coordinates, coordinates.columns)
        self._is_one_chunk = self.count <= self._chunk and coordinates.basis is None

    def _map(self, work: Callable[[Layout, slice], _Sum], size: int = 0) -> list[_Sum]:
        """`work(layout, rows)` for each chunk, where `layout` tells a compiled pass how to read."""
        if self._is_one_chunk:
            return [work(self._layout, slice(0, self.count))]

        def run(start: int, stop: int) -> _Sum:
            rows = slice(start, stop)
            if self.coordinates.basis is None:
                return work(_from(self._layout, start), rows)
            Z, terms = self.design(rows), self.coordinates.terms
            shifts = np.array([np.zeros(terms), np.ones(terms)])
            return work((frozen(Z.T.ravel()), 1, np.arange(terms) * len(Z), shifts, ONES), rows)

        return map_chunks(run, self.count, max(size, self._chunk))

    def design(self, index: Index) -> Floats:
        X, coordinates = rows_at(self.X, index), self.coordinates
        multipliers = None if self.multipliers is None else self.multipliers[index]
        lines = np.empty((coordinates.terms, len(X)))
        _copy(_layout(X, multipliers, coordinates, coordinates.columns), len(X), len(lines), lines)
        return lines.T if coordinates.basis is None else (coordinates.basis.T @ lines).T

    def _layout_of(self, terms: Integers) -> Layout:
        free = int(self.coordinates.intercept)
        used = self.coordinates.columns[terms[free:] - free]
        return _layout(self.X, self.multipliers, self.coordinates, used)

    def fill_panel(self, terms: Integers, panel: Floats) -> None:
        layout = self._layout_of(terms)

        def work(start: int, stop: int) -> None:
            for top in range(start, stop, BLOCK):
                _copy(_from(layout, top), min(BLOCK, stop - top), len(terms), panel[top // BLOCK])

        map_chunks(work, self.count, (_CHUNK_VALUES // panel[0].size + 1) * BLOCK)

    def sparse_columns(self, terms: Integers) -> Any:
        from scipy import sparse

        lines = np.empty((len(terms), self.count))
        _copy(self._layout_of(terms), self.count, len(terms), lines)
        return sparse.csr_array(lines).T

    def products(self, factors: Floats) -> Floats:
        coordinates, used = self.coordinates, self.coordinates.columns
        if np.abs(coordinates.centre * coordinates.gain).max() > FAR:
            return super().products(factors)
        # No column is so far from zero that it must be centred first, so BLAS can read X as it is.
        factors = factors if self.multipliers is None else factors * self.multipliers
        total = factors.sum()
        plain = ((factors @ self.X - total * coordinates.centre) * coordinates.gain)[used]
        plain = np.append(total, plain) if coordinates.intercept else plain
        return np.asarray(plain if coordinates.basis is None else plain @ coordinates.basis)

    def loss_sums(self, theta: Floats, loss: Loss, sigma: float, damping: float | None) -> LossSums:
        if self.is_wide and damping is not None:
            return super().loss_sums(theta, loss, sigma, damping)
        terms, problem = len(theta), (theta, *loss, sigma, damping or 0.0)
        lines, size = (1, 0) if damping is None else (2, self._padded)

        def work(layout: Layout, y: Floats, weights: Floats, out: Floats) -> LossSums:
            sums, grams = np.zeros(TOTALS + lines * terms), np.zeros((lines - 1, size, size))
            moments = NO_MATRIX, 0, grams, sums[TOTALS:].reshape(lines, terms)
            scores = (y, weights, *problem, out, sums)
            read_rows(layout, len(y), terms, scores, moments, NO_LEVERAGES, NO_MATRIX)
            return sums, grams

        columns = self.y, self.compiled_weights, self._residuals
        if self._is_one_chunk:  # On a small table, each slice and call here shows.
            sums, grams = work(self._layout, *columns)
        else:
            sums, grams = add(self._map(lambda layout, at: work(layout, *(c[at] for c in columns))))
        self._theta = theta.tobytes()
        return sums, grams[0, :terms, :terms] if size else NO_VECTOR

    def _subtract_fit(self, y: Floats, theta: Floats, out: Floats) -> None:
        def work(layout: Layout, rows: slice) -> None:
            scores = (y[rows], ONES, theta, *SQUARED, 1.0, 0.0, out[rows], NO_VECTOR)
            count = rows.stop - rows.start
            read_rows(layout, count, len(theta), scores, NO_MOMENTS, NO_LEVERAGES, NO_MATRIX)

        self._map(work)

    def _find_residuals(self, theta: Floats) -> None:
        self._subtract_fit(self.y, np.ascontiguousarray(theta), self._residuals)
        self._theta = theta.tobytes()

    def fitted(self, theta: Floats) -> Floats:
        fitted = np.zeros(self.count)
        self._subtract_fit(frozen(fitted), -theta, fitted)
        return fitted

    def moments(self, factors: Floats, grams: int) -> tuple[Floats, Floats]:
        terms, padded = self.coordinates.terms, self._padded
        factors = np.ascontiguousarray(factors)

        def work(layout: Layout, rows: slice) -> tuple[Floats, Floats]:
            size = padded if grams else 0
            sums = np.zeros((grams, size, size)), np.zeros((len(factors) - grams, terms))
            count, moments = rows.stop - rows.start, (factors, rows.start, *sums)
            read_rows(layout, count, terms, NO_SCORES, moments, NO_LEVERAGES, NO_MATRIX)
            return sums

        matrices, products = add(self._map(work))
        return matrices[:, :terms, :terms], products

    def group_sums(self, factors: Floats, codes: Integers, count: int) -> Floats:
        factors, codes = frozen(factors), np.ascontiguousarray(codes, np.int64)

        def work(layout: Layout, rows: slice) -> Floats:
            sums = np.zeros((count, self.coordinates.terms))
            sum_groups(layout, factors[rows], codes[rows], sums)
            return sums

        # A chunk must repay the sums that it returns.
        pieces = max(self.count // (32 * count), 1 + (self.count > 8 * count))
        sums: Floats = add(self._map(work, -(-self.count // pieces)))
        return sums

    def leverages(self, inverse: Floats, least: float) -> Floats:
        leverages, inverse = np.zeros(self.count), np.ascontiguousarray(inverse)

        def work(layout: Layout, rows: slice) -> None:
            count, job = rows.stop - rows.start, (inverse, float(least), leverages[rows])
            read_rows(layout, count, len(inverse), NO_SCORES, NO_MOMENTS, job, NO_MATRIX)

        self._map(work)
        return leverages

    def squares(self, factors: Floats) -> Floats:
        def work(start: int, stop: int) -> Floats:
            return factors[start:stop] @ self.design(slice(start, stop)) ** 2

        sums: Floats = add(map_chunks(work, self.count, _CACHED_VALUES // self._padded + 8))
        return sums

    def triangle(self, balanced: bool) -> Floats:
        """The R of √w·Z. `balanced` shrinks huge rows, which changes no column's independence."""

        def work(start: int, stop: int) -> Floats:
            Z = self.design(slice(start, stop))
            if balanced:
                largest = np.abs(Z).max(axis=1, initial=_LARGEST_BALANCED, keepdims=True)
                Z /= largest / _LARGEST_BALANCED
            if self.weights is not None:
                Z *= np.sqrt(self.weights[start:stop, None])
            return triangle([Z])

        terms = self.coordinates.terms
        return triangle(map_chunks(work, self.count, max(_CACHED_VALUES // (terms + 1), 8 * terms)))


def _copy(layout: Layout, rows: int, terms: int, lines: Floats) -> None:
    read_rows(layout, rows, terms, NO_SCORES, NO_MOMENTS, NO_LEVERAGES, lines)


def _from(layout: Layout, start: int) -> Layout:
    flat, step, offsets, shifts, multipliers = layout
    return flat[start * step :], step, offsets, shifts, multipliers[start:]


def _layout(
    X: Floats, multipliers: Floats | None, coordinates: Coordinates, used: Integers
) -> Layout:
    shifts = np.array((coordinates.centre, coordinates.gain))
    shifts = shifts if len(used) == X.shape[1] else shifts.take(used, axis=1)
    return layout_of(X, used, shifts, multipliers)


def layout_of(X: Floats, used: Integers, shifts: Floats, multipliers: Floats | None) -> Layout:
    """How compiled code reads the `used` columns of X."""
    if X.flags.forc and X.flags.aligned:
        flat = X.ravel("K")
    elif min(X.strides) < 0 or not X.flags.aligned:
        return layout_of(X.copy(), used, shifts, multipliers)
    else:
        flat = as_strided(X, (int(np.dot(np.subtract(X.shape, 1), X.strides)) // 8 + 1,), (8,))
    factors = ONES if multipliers is None else frozen(multipliers)
    return frozen(flat), X.strides[0] // 8, used * (X.strides[1] // 8), shifts, factors
