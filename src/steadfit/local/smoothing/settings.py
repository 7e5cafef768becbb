"""The parts of a local fit: a neighbourhood, a basis and targets, and the error allowed."""

import math
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.inputs import Floats
from steadfit.local.engines.engine import Workload
from steadfit.local.engines.kernels import GAUSSIAN, KERNELS
from steadfit.local.engines.polynomial import count_terms

#: In a cost, it stands for a span that is yet to be chosen, or for a bandwidth.
USUAL_SPAN = 0.3
_SAMPLE = 256  # Rows enough to tell where y lies.


class Neighbourhood(NamedTuple):
    """Which rows count at a query, and how much. A fit needs one of `span` and `bandwidth`."""

    kernel: str
    span: float | None = None
    bandwidth: float | None = None
    stretch: float = 1.0  # A span's radius is this many times the distance to its last row.


def neighbours_in(span: float, rows: int) -> int:
    """The q of a span: h is the distance to the q-th nearest row."""
    return min(rows, max(2, math.floor(rows * min(span, 1.0) + 1e-5)))


class Basis(NamedTuple):
    """The polynomial that is fitted at each query."""

    degree: int
    mixed: bool = True  # Whether the top degree has mixed terms.
    intercept: bool = True
    alpha: float = 0.0  # The ridge, which measures coefficients in bandwidths,
    unit: float = 1.0  # or in this length if there is a span or a design.
    spare_degrees: int = 0  # How many degrees a query may give up, rather than be fitted by QR.


class Target(NamedTuple):
    """What is smoothed. With several targets, `level` and `typical` are columns."""

    y: Floats  # (rows,) or (targets, rows), less `level`, so that a large offset costs no digits.
    level: Any
    typical: Any  # The ordinary size of `y`.
    weights: Floats
    is_weighted: bool = True  # If not, the weights are all 1.


class Tolerance(NamedTuple):
    """The error that interpolation may add to a fit."""

    absolute: float = 0.0  # In y's units,
    relative: float = 0.0  # and as a share of the fit.


def location_and_size(y: Floats, movable: bool = True) -> tuple[Any, Any]:
    """Roughly where y lies, and how far it ordinarily strays. They affect only rounding.

    Without an intercept y is not `movable`, and lies at zero.
    """
    if not movable:
        spread = np.abs(y).mean(axis=-1, keepdims=y.ndim > 1)
        return 0.0 * spread, spread
    sample = y[..., :: 1 + y.shape[-1] // _SAMPLE].copy()
    sample.sort()
    middle, quarter = sample.shape[-1] // 2, sample.shape[-1] // 4
    if y.ndim == 1:
        level, size = float(sample[middle]), float(sample[-1 - quarter] - sample[quarter]) / 2
        return level, size or float(np.abs(y - level).mean())
    levels, sizes = sample[:, [middle]], (sample[:, [-1 - quarter]] - sample[:, [quarter]]) / 2
    if not sizes.all():
        sizes = np.where(sizes > 0, sizes, np.abs(y - levels).mean(axis=1, keepdims=True))
    return levels, sizes


def workload_of(
    rows: int,
    queries: int,
    dimensions: int,
    columns: int | None,
    neighbourhood: Neighbourhood,
    basis: Basis,
    spherical: bool = False,
) -> Workload:
    """What the engines are asked to price. `columns` are those of a separate design."""
    kernel, span = KERNELS.index(neighbourhood.kernel), neighbourhood.span
    width = dimensions if columns is None else columns
    sums = count_terms(width, 2 * basis.degree) + count_terms(width, basis.degree)
    reach = 1.0 if kernel == GAUSSIAN else min(span or USUAL_SPAN, 1.0)
    own_design = columns is not None
    return Workload(
        rows, queries, dimensions, kernel, sums, reach, span is None, own_design, spherical
    )
