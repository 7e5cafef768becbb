"""The seam between the solvers and the data: sums over rows.

`Rows` are in memory, and can multiply by their design Z. `Data` is all that a solver may ask for:
the sum of a function of `Rows` over however many pieces there are. Neither knows a particular loss.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from steadfit._base.inputs import Floats, Integers, frozen
from steadfit._base.order import GOLDEN
from steadfit._base.outliers import NORMAL_MEDIAN, robust_deviation
from steadfit.linear.data import blocks
from steadfit.linear.data.coordinates import Coordinates
from steadfit.linear.data.passes import score_fitted
from steadfit.linear.data.weights import Weighting
from steadfit.losses import SQUARED, Loss

_Sum = TypeVar("_Sum")
#: What one pass finds of a loss. First the totals of `blocks.score_rows`, Σwψz and perhaps Σwψ′uz.
#: Then the damped Σwψ′zzᵀ, or for a wide design each row's factor in it, or an empty array.
LossSums = tuple[Floats, Floats]
#: Some of the rows: their numbers, or a slice.
Index = Integers | slice
#: In compiled code, an empty array of weights or multipliers stands for ones.
ONES = frozen(np.empty(0))
#: The most coefficients for which a Gram matrix is always formed.
MAX_TERMS = 2000
_UNWEIGHTED = Weighting()
_SAMPLED_FROM = 20_000  # On fewer rows, a fit to a sample costs more than the passes it saves.
_WEIGHT_ROUNDING = 1e-9  # Spare weight below this share is the rounding of the weights' sum.
_FEW = 8  # Copying rows repays itself if it spares reading this many times as many.


def add(parts: Sequence[Any]) -> Any:
    """The sum of numbers, of arrays, or item by item of tuples of them."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], tuple):
        return tuple(add(items) for items in zip(*parts, strict=True))
    return sum(parts)


def one_from_each_run(count: int, size: int) -> Integers:
    """`size` of `count` rows, evenly spread, at places that follow no period in the data."""
    run, runs = count // size, np.arange(size)
    offsets: Integers = (np.modf(runs * GOLDEN)[0] * run).astype(np.int64)
    return runs * count // size + offsets


def rows_at(X: Any, index: Index) -> Any:
    """`X[index]`, by `take` where that is quicker: for row numbers in an array of whole rows."""
    has_whole_rows = isinstance(X, np.ndarray) and X.flags.c_contiguous
    if has_whole_rows and isinstance(index, np.ndarray) and index.dtype.kind == "i":
        return X.take(index, axis=0)
    return X[index]


def spare_weight(data: "Data", rank: int) -> float:
    """The residuals' degrees of freedom, or zero if there are none."""
    spare = data.weight - rank
    return spare if spare > _WEIGHT_ROUNDING * data.weight else 0.0


class Data(Protocol):
    """Rows in some coordinates, wherever they are kept."""

    coordinates: Coordinates
    weighting: Weighting
    count: int
    weight: float  #: The rows' total weight.
    is_wide: bool  #: Whether a Gram matrix is too large to form.
    is_sparse: bool
    is_remote: bool  #: Whether reading the rows costs more than any sum over them.

    @property
    def present(self) -> int:
        """The number of rows with a positive weight."""

    def reduce(
        self, function: Callable[..., _Sum], *args: Any, combine: Callable[..., _Sum] = add
    ) -> _Sum:
        """`function(rows, *args)` for each piece, combined as a tree, in the order of the rows."""

    def map_rows(self, function: Callable[..., Any], *args: Any, dtype: type = np.bool_) -> Any:
        """`function(rows, *args)`, a value for each row, as one array. On Dask it is lazy."""

    def with_coordinates(self, coordinates: Coordinates) -> Self:
        """The same rows in other coordinates."""

    def sample(self) -> "Rows":
        """Some of the rows in memory, or all if they are few, with the weight of them all."""

    def deviation(self, theta: Floats) -> float:
        """The normalised median absolute residual."""


class Rows(ABC):
    """Rows in memory. `y` is the `target` in the coordinates.

    Under precisions, each row's z and y are read times its multiplier, which evens out the noise.
    """

    is_remote = is_sparse = is_wide = False

    def __init__(
        self,
        X: Any,
        target: Floats,
        weights: Floats | None,
        coordinates: Coordinates,
        multipliers: Floats | None = None,
        weighting: Weighting = _UNWEIGHTED,
        groups: Sequence[Any] = (),
    ) -> None:
        self.X, self.target, self.coordinates, self.count = X, target, coordinates, len(target)
        self.multipliers, self.weighting = multipliers, weighting
        self.groups = tuple(np.asarray(labels) for labels in groups)
        y = coordinates.target(target)
        self.y = frozen(y if multipliers is None else np.multiply(y, multipliers, out=y))
        self.weights = None if weights is None else frozen(weights)
        self.compiled_weights = ONES if self.weights is None else self.weights
        self.weight = float(self.count if weights is None else weights.sum())
        self._residuals = np.empty(self.count)
        self._theta: bytes | None = None  # The value of the θ whose residuals those are.
        self._prepare()

    @classmethod
    def of(
        cls,
        X: Any,
        target: Floats,
        weights: Floats | None,
        coordinates: Coordinates,
        weighting: Weighting,
        groups: Sequence[Any] = (),
    ) -> Self:
        """Rows with their `weights` as the user gave them."""
        multipliers = None
        if weights is not None and weighting.is_precision:
            multipliers = np.sqrt(weights) / np.sqrt(coordinates.precision)
            weights = None if weights.all() else np.sign(weights)
        elif weights is not None and weighting.factor != 1:
            weights = weights * weighting.factor
        return cls(X, target, weights, coordinates, multipliers, weighting, groups)

    @abstractmethod
    def _prepare(self) -> None:
        """Work out how X will be read, and whether it `is_wide`."""

    @abstractmethod
    def design(self, index: Index) -> Floats:
        """The z of some rows, as a dense array in Fortran order."""

    @abstractmethod
    def fill_panel(self, terms: Integers, panel: Floats) -> None:
        """Set `panel[b, j, i]` to term `terms[j]` of z in row i of block b.

        The terms are in order and include any intercept. There must be no basis.
        """

    @abstractmethod
    def sparse_columns(self, terms: Integers) -> Any:
        """The same columns of Z as a CSC matrix."""

    @abstractmethod
    def fitted(self, theta: Floats) -> Floats:
        """Zθ."""

    @abstractmethod
    def moments(self, factors: Floats, grams: int) -> tuple[Floats, Floats]:
        """Σv·zzᵀ for the first `grams` lines v of `factors`, and Σv·z for the others."""

    @abstractmethod
    def group_sums(self, factors: Floats, codes: Integers, count: int) -> Floats:
        """Σv·z over the rows of each code, from 0 to `count` − 1, a line for each."""

    @abstractmethod
    def squares(self, factors: Floats) -> Floats:
        """The diagonal of Σv·zzᵀ."""

    @abstractmethod
    def leverages(self, inverse: Floats, least: float) -> Floats:
        """zᵀ·inverse·z for each row. One that is below `least` may be given as zero."""

    def products(self, factors: Floats) -> Floats:
        """Σv·z for the `factors` v."""
        return np.asarray(self.moments(factors[None], 0)[1][0])

    def loss_sums(self, theta: Floats, loss: Loss, sigma: float, damping: float | None) -> LossSums:
        """The sums for a loss and its gradient and, with a `damping`, for its Hessian."""
        factors, totals = self._score(theta, loss, sigma, damping or 0.0)
        if damping is None:
            return np.append(totals, self.products(factors[1])), np.empty(0)
        if self.is_wide:
            return np.append(totals, self.moments(factors[1:], 0)[1]), factors[0]
        grams, products = self.moments(factors, 1)
        return np.append(totals, products), grams[0]

    def _score(
        self, theta: Floats, loss: Loss, sigma: float, damping: float
    ) -> tuple[Floats, Floats]:
        """The factors and totals of `blocks.score_rows`. It keeps the residuals."""
        factors, totals = np.empty((3, self.count)), np.zeros(blocks.TOTALS)
        rows, outputs = (self.y, self.compiled_weights), (self._residuals, totals)
        score_fitted(self.fitted(theta), (*rows, theta, *loss, sigma, damping, *outputs), factors)
        self._theta = theta.tobytes()
        return factors, totals

    def residuals(self, theta: Floats) -> Floats:
        """y − Zθ: to be read only, and valid until the next pass."""
        if theta.tobytes() != self._theta:
            self._find_residuals(theta)
        return self._residuals

    def _find_residuals(self, theta: Floats) -> None:
        self._score(theta, SQUARED, 1.0, 0.0)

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
        rows, line = self, self.weigh(np.ones(self.count) if factors is None else factors)
        if factors is not None and self.count > _SAMPLED_FROM:
            is_used = line != 0
            if 0 < _FEW * np.count_nonzero(is_used) < self.count:
                used = is_used.nonzero()[0]
                rows, line = self.subset(used), line[used]
        return np.asarray(rows.moments(line[None], 1)[0][0])

    def subset(self, index: Index, weights: Floats | None = None) -> Self:
        """Some of the rows, with their own weights or with these."""
        if weights is None and self.weights is not None:
            weights = self.weights[index]
        multipliers = None if self.multipliers is None else self.multipliers[index]
        rest = self.coordinates, multipliers, self.weighting, [each[index] for each in self.groups]
        return type(self)(rows_at(self.X, index), self.target[index], weights, *rest)

    def with_y(self, y: Floats) -> Self:
        """The same design with another `y`, which is already in the coordinates."""
        rows = copy.copy(self)
        rows.y, rows._residuals, rows._theta = frozen(y), np.empty(self.count), None
        return rows

    def reduce(
        self, function: Callable[..., _Sum], *args: Any, combine: Callable[..., _Sum] = add
    ) -> _Sum:
        return function(self, *args)

    def map_rows(self, function: Callable[..., Any], *args: Any, dtype: type = np.bool_) -> Any:
        return function(self, *args)

    def with_coordinates(self, coordinates: Coordinates) -> Self:
        rest = coordinates, self.multipliers, self.weighting, self.groups
        return type(self)(self.X, self.target, self.weights, *rest)

    def sample(self) -> "Rows":
        # Enough rows to put θ near and the Hessian within a few percent, at a small cost.
        terms = self.coordinates.terms
        size = min(max(300 * terms, self.count // 32), self.count // 6)
        if self.count < _SAMPLED_FROM or size < 50 * terms or self.is_wide:
            return self
        rows = one_from_each_run(self.count, size)
        weights = np.ones(size) if self.weights is None else self.weights[rows]
        if np.count_nonzero(weights) < 25 * terms:
            return self
        return self.subset(rows, weights * (self.weight / weights.sum()))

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
