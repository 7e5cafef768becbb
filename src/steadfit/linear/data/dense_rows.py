"""The sums over rows for a NumPy array, which is never copied whole."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.threads import map_chunks
from steadfit.linear.data import blocks
from steadfit.linear.data.blocks import TOTALS, Layout
from steadfit.linear.data.coordinates import Coordinates
from steadfit.linear.data.rows import MAX_TERMS, ONES, Index, LossSums, Rows, add
from steadfit.linear.ridge import triangle
from steadfit.losses import SQUARED, Loss

_Sum = TypeVar("_Sum")
_CHUNK_VALUES = 1 << 19  # A thread's share of a pass.
_CACHED_VALUES = 1 << 16  # A block of rows that NumPy works on while it is in cache.
_LARGEST_BALANCED = 100.0  # In its columns' spreads: a row beyond this is a gross one.
_NO_GRAM, _NO_SUMS = np.empty((0, 0)), np.empty(0)


class DenseRows(Rows):
    """An array in any memory order. The passes are in `blocks`."""

    def _prepare(self) -> None:
        X, coordinates = self.X, self.coordinates
        terms = coordinates.terms
        self._padded = max(-(-terms // 4) * 4, 4)
        self.is_wide = terms > max(MAX_TERMS, self.count)
        chunks = -(-self.count // max(_CHUNK_VALUES // (terms + 4), 8 * terms, blocks.BLOCK))
        chunks += chunks % 2 * (chunks > 1)  # With an odd number, one thread of two would wait.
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
                flat, step, offsets, shifts, multipliers = self._layout
                return work((flat[start * step :], step, offsets, shifts, multipliers[rows]), rows)
            Z, terms = self.design(rows), self.coordinates.terms
            shifts = np.array([np.zeros(terms), np.ones(terms)])
            return work((frozen(Z.T.ravel()), 1, np.arange(terms) * len(Z), shifts, ONES), rows)

        return map_chunks(run, self.count, max(size, self._chunk))

    def design(self, index: Index) -> Floats:
        X, coordinates = self.X, self.coordinates
        is_gathered = X.flags.c_contiguous and not isinstance(index, slice)
        X = X.take(index, axis=0) if is_gathered and index.dtype != bool else X[index]
        multipliers = None if self.multipliers is None else self.multipliers[index]
        lines = np.empty((coordinates.terms, len(X)))
        layout = _layout(X, multipliers, coordinates, coordinates.columns)
        blocks.fill(layout, 0, len(X), len(lines), lines)
        return lines.T if coordinates.basis is None else (coordinates.basis.T @ lines).T

    def fill_panel(self, terms: Integers, panel: Floats) -> None:
        coordinates = self.coordinates
        used = coordinates.columns[terms[coordinates.intercept :] - coordinates.intercept]
        layout = _layout(self.X, self.multipliers, coordinates, used)
        for block, start in zip(panel, range(0, self.count, blocks.BLOCK), strict=True):
            blocks.fill(layout, start, min(blocks.BLOCK, self.count - start), len(terms), block)

    def sparse_columns(self, terms: Integers) -> Any:
        from scipy import sparse

        coordinates = self.coordinates
        used = coordinates.columns[terms[coordinates.intercept :] - coordinates.intercept]
        lines = np.empty((len(terms), self.count))
        layout = _layout(self.X, self.multipliers, coordinates, used)
        blocks.fill(layout, 0, self.count, len(terms), lines)
        return sparse.csr_array(lines).T

    def products(self, factors: Floats) -> Floats:
        coordinates, used = self.coordinates, self.coordinates.columns
        if np.abs(coordinates.centre * coordinates.gain).max() > blocks.FAR:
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
        terms, padded = len(theta), 0 if damping is None else self._padded
        y, weights, residuals = self.y, self.compiled_weights, self._residuals
        problem = theta, *loss, sigma, damping or 0.0

        def work(layout: Layout, rows: slice) -> tuple[Floats, Floats]:
            sums, gram = np.zeros(TOTALS + 2 * terms), np.zeros((padded, padded))
            blocks.loss_pass(layout, y[rows], weights[rows], *problem, residuals[rows], gram, sums)
            return sums, gram

        sums, gram = add(self._map(work))
        self._theta = theta.tobytes()
        return LossSums(sums, gram[:terms, :terms])

    def _subtract_fit(self, y: Floats, theta: Floats, out: Floats) -> None:
        def work(layout: Layout, rows: slice) -> None:
            problem = y[rows], ONES, theta, *SQUARED, 1.0, 0.0
            blocks.loss_pass(layout, *problem, out[rows], _NO_GRAM, _NO_SUMS)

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
            blocks.moments_pass(layout, factors, rows.start, rows.stop - rows.start, *sums)
            return sums

        matrices, products = add(self._map(work))
        return matrices[:, :terms, :terms], products

    def group_sums(self, factors: Floats, codes: Integers, count: int) -> Floats:
        factors, codes = frozen(factors), np.ascontiguousarray(codes, np.int64)

        def work(layout: Layout, rows: slice) -> Floats:
            sums = np.zeros((count, self.coordinates.terms))
            blocks.groups_pass(layout, factors[rows], codes[rows], sums)
            return sums

        # A chunk must repay the sums that it returns.
        pieces = max(self.count // (32 * count), 1 + (self.count > 8 * count))
        sums: Floats = add(self._map(work, -(-self.count // pieces)))
        return sums

    def leverages(self, inverse: Floats, least: float) -> Floats:
        leverages, inverse = np.zeros(self.count), np.ascontiguousarray(inverse)
        self._map(lambda layout, at: blocks.leverage_pass(layout, inverse, least, leverages[at]))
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


def _layout(
    X: Floats, multipliers: Floats | None, coordinates: Coordinates, used: Integers
) -> Layout:
    shifts = np.array([coordinates.centre[used], coordinates.gain[used]])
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
