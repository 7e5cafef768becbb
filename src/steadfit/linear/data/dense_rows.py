"""The sums over rows for a NumPy array, which is never copied whole."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.threads import map_chunks
from steadfit.linear.data import blocks
from steadfit.linear.data.blocks import TOTALS, Layout
from steadfit.linear.data.rows import MAX_TERMS, ONES, Index, LossSums, Rows, add
from steadfit.linear.ridge import triangle
from steadfit.losses import SQUARED, Loss

_Sum = TypeVar("_Sum")
_CHUNK_VALUES = 1 << 19  # A thread's share of a pass.
_QR_VALUES = 1 << 16  # A block of rows is factorised while it is in cache.
_LARGEST_BALANCED = 100.0  # In its columns' spreads: a row beyond this is a gross one.
_NO_GRAM, _NO_SUMS = np.empty((0, 0)), np.empty(0)


class DenseRows(Rows):
    """An array in any memory order. The passes are in `blocks`."""

    def _prepare(self) -> None:
        if min(self.X.strides) < 0 or not self.X.flags.aligned:
            self.X = np.ascontiguousarray(self.X)
        X, coordinates = self.X, self.coordinates
        terms, used = coordinates.terms, coordinates.columns
        self._padded = max(-(-terms // 4) * 4, 4)
        self.is_wide = terms > max(MAX_TERMS, self.count)
        chunks = -(-self.count // max(_CHUNK_VALUES // (terms + 4), 8 * terms, blocks.BLOCK))
        chunks += chunks % 2 * (chunks > 1)  # With an odd number, one thread of two would wait.
        self._chunk = -(-self.count // max(chunks, 1))
        step, across = X.strides[0] // 8, X.strides[1] // 8
        if X.flags.forc:
            flat = X.ravel("K")
        else:
            flat = as_strided(X, ((len(X) - 1) * step + (X.shape[1] - 1) * across + 1,), (8,))
        shifts = np.array([coordinates.centre[used], coordinates.gain[used]])
        multipliers = ONES if self.multipliers is None else frozen(self.multipliers)
        self._layout: Layout = frozen(flat), step, used * across, shifts, multipliers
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
        Z = self.coordinates.design(self.X[index])
        if self.multipliers is not None:
            Z *= self.multipliers[index, None]
        return Z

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

        sums: Floats = add(map_chunks(work, self.count, 64))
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
        return triangle(map_chunks(work, self.count, max(_QR_VALUES // (terms + 1), 8 * terms)))
