"""What a column is called, and which of its labels are missing."""

from typing import Any

import numpy as np

from steadfit._base.inputs import Booleans


def name_of(column: Any) -> str | None:
    """A column's name, or that of a pandas or Polars column. A Dask array's is only a token."""
    name = column if isinstance(column, str) else getattr(column, "name", None)
    return None if name is None or hasattr(column, "chunks") else str(name) or None


def missing_labels(labels: np.ndarray) -> Booleans:
    """Which of a vector are None, NaN, NaT or pandas' NA."""
    if labels.dtype != object:
        return np.asarray(labels != labels)
    # pandas' NA is not even unequal to itself.
    missing = (v is None or type(v).__name__ == "NAType" or v != v for v in labels.tolist())
    return np.fromiter(missing, np.bool_, len(labels))
