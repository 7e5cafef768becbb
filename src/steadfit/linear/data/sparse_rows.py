"""The sums over rows for a sparse X, which is never made dense."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled
from steadfit._base.threads import map_chunks
from steadfit.linear.data.blocks import BLOCK
from steadfit.linear.data.rows import MAX_TERMS, Index, Rows, add

_CHUNK_ENTRIES = 1 << 17  # A thread's share of a pass.


class SparseRows(Rows):
    """A CSR matrix. Centring at most doubles its entries."""

    is_sparse = True

    def _prepare(self) -> None:
        X, coordinates = self.X, self.coordinates
        used, ones = coordinates.columns, sparse.csr_array(np.ones((self.count, 1)))
        Z = sparse.csr_array(X if len(used) == X.shape[1] else X[:, used])
        Z = Z - ones @ sparse.csr_array(coordinates.centre[None, used])
        Z.data *= coordinates.gain[used][Z.indices]
        self.Z = Z = sparse.hstack([ones, Z], format="csr") if coordinates.intercept else Z
        Z.sum_duplicates()  # Or SciPy would sort the entries later, under the compiled passes.
        if self.multipliers is not None:
            Z.data *= self.multipliers.repeat(np.diff(Z.indptr))
        terms = coordinates.terms
        self.is_wide = terms > MAX_TERMS
        self._layout = Z.indptr.astype(np.uint64), Z.indices.astype(np.uint32), Z.data
        # A chunk must repay the sums that it returns.
        entries = max(_CHUNK_ENTRIES, 8 * terms if self.is_wide else terms**2)
        self._chunk = -(-self.count // (1 + Z.nnz // entries))

    def design(self, index: Index) -> Floats:
        return np.asarray(self.Z[index].toarray(order="F"))

    def fill_panel(self, terms: Integers, panel: Floats) -> None:
        entries = self.sparse_columns(terms).tocoo()
        panel[entries.row // BLOCK, entries.col, entries.row % BLOCK] = entries.data

    def sparse_columns(self, terms: Integers) -> Any:
        return self._by_column[:, terms]

    @cached_property
    def _by_column(self) -> Any:
        return self.Z.tocsc()

    def fitted(self, theta: Floats) -> Floats:
        fitted = np.empty(self.count)
        map_chunks(lambda i, j: _fit(*self._layout, theta, i, j, fitted), self.count, self._chunk)
        return fitted

    def group_sums(self, factors: Floats, codes: Integers, count: int) -> Floats:
        members = sparse.csc_array((factors, codes, np.arange(self.count + 1)), (count, self.count))
        return np.asarray((members.tocsr() @ self.Z).toarray())

    def moments(self, factors: Floats, grams: int) -> tuple[Floats, Floats]:
        terms = self.coordinates.terms

        def work(start: int, stop: int) -> tuple[Floats, Floats]:
            sums = np.zeros((grams, terms, terms)), np.zeros((len(factors) - grams, terms))
            _add_moments(*self._layout, factors, start, stop, *sums)
            return sums

        halves, products = add(map_chunks(work, self.count, self._chunk))
        return halves + halves.transpose(0, 2, 1), products

    def leverages(self, inverse: Floats, least: float) -> Floats:
        leverages, inverse = np.zeros(self.count), np.ascontiguousarray(inverse)
        map_chunks(
            lambda i, j: _lever(*self._layout, inverse, i, j, leverages), self.count, self._chunk
        )
        return leverages

    def squares(self, factors: Floats) -> Floats:
        return np.asarray(factors @ self.Z.power(2))

    def structural_rank(self) -> int:
        present = self.Z if self.weights is None else self.Z[self.weights > 0]
        return int(csgraph.structural_rank(sparse.csr_matrix(present)))


@compiled
def _fit(
    starts: Integers,
    columns: Integers,
    values: Floats,
    theta: Floats,
    start: int,
    stop: int,
    fitted: Floats,
) -> None:
    for i in range(start, stop):
        fit = 0.0
        for a in range(starts[i], starts[i + 1]):
            fit += values[a] * theta[columns[a]]
        fitted[i] = fit


@compiled
def _lever(
    starts: Integers,
    columns: Integers,
    values: Floats,
    inverse: Floats,
    start: int,
    stop: int,
    leverages: Floats,
) -> None:
    for i in range(start, stop):
        for a in range(starts[i], starts[i + 1]):
            share = values[a] * inverse[columns[a], columns[a]]
            for b in range(starts[i], a):
                share += 2 * values[b] * inverse[columns[a], columns[b]]
            leverages[i] += share * values[a]


@compiled
def _add_moments(
    starts: Integers,
    columns: Integers,
    values: Floats,
    factors: Floats,
    start: int,
    stop: int,
    halves: Floats,
    products: Floats,
) -> None:
    """As `moments`, but each Gram matrix is one of `halves` plus its transpose."""
    for k in range(len(halves)):
        for i in range(start, stop):
            for a in range(starts[i], starts[i + 1]):
                share, j = factors[k, i] * values[a], columns[a]
                halves[k, j, j] += share * values[a] / 2
                for b in range(starts[i], a):
                    halves[k, j, columns[b]] += share * values[b]
    for k in range(len(products)):
        for i in range(start, stop):
            factor = factors[len(halves) + k, i]
            for a in range(starts[i], starts[i + 1]):
                products[k, columns[a]] += factor * values[a]
