"""From what a model is given to the `Data` that a solver takes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.partitions import is_dask
from steadfit.linear.data.coordinates import choose_coordinates
from steadfit.linear.data.dense_rows import DenseRows
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.data.weights import choose_weighting, total_weights


def as_data(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    intercept: bool = True,
    weight_type: str = "counts",
    groups: Sequence[Any] = (),
) -> Data:
    """The rows of a float64 array, a CSR matrix or a Dask collection.

    In memory, y and the weights have been checked. `groups` are columns of labels, which the rows
    carry along.
    """
    if is_dask(X):
        from steadfit.linear.data.partitioned import PartitionedRows

        return PartitionedRows.survey(X, y, weights, intercept, weight_type, groups)
    return as_rows(X, y, weights, intercept=intercept, weight_type=weight_type, groups=groups)


def as_rows(
    X: Any,
    y: Floats,
    weights: Floats | None = None,
    *,
    intercept: bool = True,
    weight_type: str = "counts",
    groups: Sequence[Any] = (),
) -> Rows:
    """`as_data` for an X in memory."""
    weighting = choose_weighting(weight_type, None if weights is None else total_weights(weights))
    precisions = weights if weighting.is_precision else None
    coordinates = choose_coordinates(X, y, weights, intercept, precisions)
    if isinstance(X, np.ndarray):
        return DenseRows.of(X, y, weights, coordinates, weighting, groups)
    from steadfit.linear.data.sparse_rows import SparseRows

    return SparseRows.of(X, y, weights, coordinates, weighting, groups)
