"""The seam between the solvers and the data: sums over rows.

`Rows` are in memory, and can multiply by their design Z. `Data` is all that a solver may ask for:
the sum of a function of `Rows` over however many pieces there are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.outliers import NORMAL_MEDIAN, ranked_sizes, robust_deviation
from steadfit._base.threads import map_chunks
from steadfit.linear.data import blocks
from steadfit.linear.data.frame import Frame
from steadfit.linear.ridge import triangle

_Sum = TypeVar("_Sum")
_Layout = tuple[Floats, int, Integers, Floats]
_CHUNK_VALUES = 1 << 19  # A thread's share of a pass.
_NO_WEIGHTS = frozen(np.empty(0))
#: The most coefficients for which a Gram matrix is always formed.
MAX_TERMS = 2000


def add(parts: Sequence[Any]) -> Any:
    """The sum of numbers, of arrays, or item by item of tuples of them."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], tuple):
        return tuple(add(items) for items in zip(*parts, strict=True))
    return sum(parts)


class Data(Protocol):
    """Rows in a frame, wherever they are kept."""

    frame: Frame
    count: int
    weight: float  #: The rows' total weight.
    is_wide: bool  #: Whether a Gram matrix is too large to form.
    is_sparse: bool
    is_remote: bool  #: Whether reading the rows costs more than any sum over them.

    def reduce(
        self, function: Callable[..., _Sum], *args: Any, combine: Callable[..., _Sum] = add
    ) -> _Sum:
        """`function(rows, *args)` for each piece, combined."""

    def reframe(self, frame: Frame) -> Self:
        """The same rows in another frame."""

    def sample(self) -> "Rows":
        """Some of the rows in memory, or all if they are few, with the weight of them all."""

    def sizes(self, theta: Floats, positions: Floats) -> Floats:
        """The absolute residuals at `positions` along their cumulative weight."""

    def deviation(self, theta: Floats) -> float:
        """The normalised median absolute residual."""


class Rows(ABC):
    """Rows in memory. `y` is the target in the frame's coordinates."""

    is_remote = is_sparse = is_wide = False

    def __init__(self, X: Any, target: Floats, weights: Floats | None, frame: Frame) -> None:
        self.X, self.target, self.frame, self.count = X, target, frame, len(target)
        self.y = frozen(frame.target(target))
        self.weights = None if weights is None else frozen(weights)
        self.compiled_weights = _NO_WEIGHTS if self.weights is None else self.weights
        self.weight = float(self.count if weights is None else weights.sum())
        self._residuals = np.empty(self.count)
        self._theta: Floats | None = None  # Whose residuals those are.

    @abstractmethod
    def fitted(self, theta: Floats) -> Floats:
        """Zθ."""

    @abstractmethod
    def moments(self, factors: Floats, grams: int) -> tuple[Floats, Floats]:
        """Σv·zzᵀ for the first `grams` lines v of `factors`, and Σv·z for the others."""

    @abstractmethod
    def squares(self, factors: Floats) -> Floats:
        """The diagonal of Σv·zzᵀ."""

    @abstractmethod
    def leverages(self, inverse: Floats, least: float) -> Floats:
        """zᵀ·inverse·z for each row. One that is below `least` may be given as zero."""

    @abstractmethod
    def huber_sums(
        self, theta: Floats, epsilon: float, sigma: float, damping: float | None
    ) -> tuple[Any, ...]:
        """One array of Σwψz, Σwψr, Σwψ² and the weight inside the threshold, for ψ = clip(r/σ, ±ε).

        With a `damping`, the three blocks of `objective.Hessian` follow it.
        """

    def _huber_hessian(self, epsilon: float, sigma: float, damping: float) -> tuple[Any, ...]:
        """Those blocks by a pass of their own, at the latest residuals."""
        factors, weights = np.empty((2, self.count)), self.compiled_weights
        corner = blocks.huber_curvatures(self._residuals, weights, epsilon, sigma, damping, factors)
        if self.is_wide:
            return factors[0], self.moments(factors[1:], 0)[1][0], corner
        grams, products = self.moments(factors, 1)
        return grams[0], products[0], corner

    def residuals(self, theta: Floats) -> Floats:
        """y − Zθ, valid until the next pass."""
        if theta is not self._theta:
            self._theta = theta
            np.subtract(self.y, self.fitted(theta), out=self._residuals)
        return self._residuals

    @property
    def present(self) -> int:
        """The number of rows with a positive weight."""
        return self.count if self.weights is None else int(np.count_nonzero(self.weights))

    def weigh(self, factors: Floats) -> Floats:
        """`factors`, multiplied in place by the rows' weights."""
        if self.weights is not None:
            factors *= self.weights
        return factors

    def gram(self, factors: Floats | None = None) -> Floats:
        """Σw·v·zzᵀ for the `factors` v, which it overwrites, or for ones."""
        line = np.ones((1, self.count)) if factors is None else factors[None]
        return np.asarray(self.moments(self.weigh(line), 1)[0][0])

    def reduce(
        self, function: Callable[..., _Sum], *args: Any, combine: Callable[..., _Sum] = add
    ) -> _Sum:
        return function(self, *args)

    def reframe(self, frame: Frame) -> Self:
        return type(self)(self.X, self.target, self.weights, frame)

    def sample(self) -> "Rows":
        terms = self.frame.terms
        size = min(max(300 * terms, self.count // 32), self.count // 6)
        if self.count < 20_000 or size < 50 * terms or self.is_wide:
            return self
        # One row from each run, at a place that no period in the data follows.
        run, runs = self.count // size, np.arange(size)
        rows = runs * self.count // size + (runs * 0.6180339887498949 % 1 * run).astype(np.int64)
        weights = np.ones(size) if self.weights is None else self.weights[rows]
        if np.count_nonzero(weights) < 25 * terms:
            return self
        weights *= self.weight / weights.sum()
        return type(self)(self.X[rows], self.target[rows], weights, self.frame)

    def sizes(self, theta: Floats, positions: Floats) -> Floats:
        return ranked_sizes(self.residuals(theta), self.weights, positions)

    def deviation(self, theta: Floats) -> float:
        return robust_deviation(self.residuals(theta), self.weights)

    def structural_rank(self) -> int:
        """The highest rank that the places of the non-zero entries allow, in a wide design."""
        return self.present

    def rough_deviation(self, theta: Floats) -> float:
        """`deviation` without regard to the sizes of the weights, which spares a sort."""
        residuals = self.residuals(theta)
        sizes = np.abs(residuals if self.weights is None else residuals[self.weights > 0])
        sizes.partition(len(sizes) // 2)
        return float(sizes[len(sizes) // 2]) / NORMAL_MEDIAN


class DenseRows(Rows):
    """A NumPy array, which is never copied whole."""

    def __init__(self, X: Floats, target: Floats, weights: Floats | None, frame: Frame) -> None:
        if min(X.strides) < 0 or not X.flags.aligned:
            X = np.ascontiguousarray(X)
        super().__init__(X, target, weights, frame)
        terms, used = frame.terms, frame.columns
        self._padded = max(-(-terms // 4) * 4, 4)
        self.is_wide = terms > max(MAX_TERMS, self.count)
        chunks = -(-self.count // max(_CHUNK_VALUES // (terms + 4), 8 * terms, blocks.BLOCK))
        chunks += chunks % 2 * (chunks > 1)  # With an odd number, one thread of two would wait.
        self._chunk = -(-self.count // chunks)
        step, across = (stride // 8 for stride in X.strides)
        if X.flags.forc:
            flat = X.ravel("K")
        else:
            flat = as_strided(X, ((len(X) - 1) * step + (X.shape[1] - 1) * across + 1,), (8,))
        shifts = np.array([frame.centre[used], frame.gain[used]])
        self._layout = frozen(flat), step, used * across, shifts

    def _map(self, work: Callable[..., _Sum]) -> list[_Sum]:
        """`work(layout, rows)` for each chunk, where `layout` tells a compiled pass how to read."""

        if self.count <= self._chunk and self.frame.basis is None:
            return [work(self._layout, slice(0, self.count))]

        def run(start: int, stop: int) -> _Sum:
            flat, step, offsets, shifts = self._layout
            if self.frame.basis is None:
                return work((flat[start * step :], step, offsets, shifts), slice(start, stop))
            Z, terms = self.frame.design(self.X[start:stop]), self.frame.terms
            shifts = np.array([np.zeros(terms), np.ones(terms)])
            layout = frozen(Z.T.ravel()), 1, np.arange(terms) * len(Z), shifts
            return work(layout, slice(start, stop))

        return map_chunks(run, self.count, self._chunk)

    def fitted(self, theta: Floats) -> Floats:
        fitted = np.empty(self.count)

        def work(layout: _Layout, rows: slice) -> None:
            blocks.fitted_pass(*layout, theta, fitted[rows])

        self._map(work)
        return fitted

    def leverages(self, inverse: Floats, least: float) -> Floats:
        leverages, inverse = np.zeros(self.count), np.ascontiguousarray(inverse)

        def work(layout: _Layout, rows: slice) -> None:
            blocks.leverage_pass(*layout, inverse, least, leverages[rows])

        self._map(work)
        return leverages

    def huber_sums(
        self, theta: Floats, epsilon: float, sigma: float, damping: float | None
    ) -> tuple[Any, ...]:
        self._theta, terms, weights = theta, len(theta), self.compiled_weights
        padded = 0 if damping is None or self.is_wide else self._padded

        def work(layout: _Layout, rows: slice) -> tuple[Floats, Floats]:
            gram, out = np.zeros((padded, padded)), self._residuals[rows]
            problem = self.y[rows], weights[rows], theta, epsilon, sigma, damping or 0.0
            return blocks.huber_pass(*(*layout, *problem, out, gram)), gram

        sums, gram = add(self._map(work))
        if damping is None:
            return (sums[: terms + 3],)
        if self.is_wide:
            return sums[: terms + 3], *self._huber_hessian(epsilon, sigma, damping)
        return sums[: terms + 3], gram[:terms, :terms], sums[terms + 3 : -1], float(sums[-1])

    def moments(self, factors: Floats, grams: int) -> tuple[Floats, Floats]:
        terms, padded = self.frame.terms, self._padded

        def work(layout: _Layout, rows: slice) -> tuple[Floats, Floats]:
            sums = np.zeros((grams, padded, padded)), np.zeros((len(factors) - grams, terms))
            blocks.moments_pass(*layout, factors, rows.start, rows.stop - rows.start, *sums)
            return sums

        matrices, products = add(self._map(work))
        return matrices[:, :terms, :terms], products

    def squares(self, factors: Floats) -> Floats:
        def work(start: int, stop: int) -> Floats:
            return factors[start:stop] @ self.frame.design(self.X[start:stop]) ** 2

        sums: Floats = add(map_chunks(work, self.count, 64))
        return sums

    def triangle(self, balanced: bool) -> Floats:
        """The R of √w·Z. `balanced` shrinks huge rows, which changes no column's independence."""

        def work(start: int, stop: int) -> Floats:
            Z = self.frame.design(self.X[start:stop])
            if balanced:
                Z /= np.abs(Z).max(axis=1, initial=100.0, keepdims=True) / 100
            if self.weights is not None:
                Z *= np.sqrt(self.weights[start:stop, None])
            return triangle([Z])

        terms = self.frame.terms
        return triangle(map_chunks(work, self.count, max((1 << 16) // (terms + 1), 8 * terms)))


def weight_factor(total: float, present: int) -> float:
    """What brings the mean of the `present` positive weights up to 1, if it is below."""
    return max(1.0, present / total)


def as_repeats(weights: Floats | None) -> Floats | None:
    """`weights`, rescaled if they average below 1."""
    if weights is None:
        return None
    return weights * weight_factor(weights.sum(), int(np.count_nonzero(weights)))
