"""What the errors assume about the rows: independent, in clusters, or in a series."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Integers
from steadfit._base.labels import missing_labels, name_of
from steadfit._base.partitions import is_dask
from steadfit._base.text import count
from steadfit.linear.data.rows import Data, Rows

#: Integer labels are counted in a table, without a sort, if it has up to this many places a row.
_PLACES_PER_ROW = 4


class Scheme(NamedTuple):
    """Which covariance to form. The labels of the clusters travel with the rows."""

    kind: str | None = "sandwich"
    lags: int | None = None  #: For "hac". None chooses them.
    clusters: tuple[str, ...] = ()  #: A name, perhaps empty, for each column of `Rows.groups`.

    @property
    def errors(self) -> str:
        """The kind of errors, as a title gives it."""
        name = "clustered" if self.clusters else "HAC" if self.kind == "hac" else self.kind
        return f"{name} errors" if self.kind else ""

    def described(self, lags: int | None) -> str:
        """The kind of errors, for a cell of a table."""
        if self.clusters:
            named = all(self.clusters)
            return f"clustered by {' and '.join(self.clusters)}" if named else "clustered"
        return (self.kind or "") if lags is None else f"HAC, {count(lags, 'lag')}"


class Clustering(NamedTuple):
    """One division of the rows. Some of its `count` codes may be unused."""

    codes: Callable[[Rows], Integers]
    count: int  # type: ignore[assignment]


def label_columns(groups: Any) -> list[tuple[str, Any]]:
    """The name and the labels of each of the one or two columns in `groups`."""
    if groups is None:
        return []
    if isinstance(groups, Mapping):
        columns = [(str(name), labels) for name, labels in groups.items()]
    elif hasattr(groups, "columns"):
        names = getattr(groups, "column_names", groups.columns)
        columns = [(str(name), groups[name]) for name in names]
    elif isinstance(groups, list | tuple) and 0 < len(groups) <= 2 and np.ndim(groups[0]):
        columns = [(name_of(labels) or "", labels) for labels in groups]
    elif not hasattr(groups, "shape") and not hasattr(groups, "to_pylist"):
        return label_columns(np.array(groups, dtype=object))
    elif len(getattr(groups, "shape", ())) == 2:
        columns = [("", groups[:, column]) for column in range(groups.shape[1])]
    else:
        columns = [(name_of(groups) or "", groups)]
    if not 1 <= len(columns) <= 2:
        raise InputError(f"groups must have one or two columns of labels, not {len(columns)}.")
    return columns


def as_codes(labels: Any, rows: int) -> Integers:
    """Labels in memory as small integers from zero, equal where the labels are."""
    if is_dask(labels):
        raise InputError("groups is a Dask collection, and X is not: compute it first.")
    if hasattr(labels, "factorize"):  # pandas hashes them, and marks a missing one as −1.
        labels = labels.factorize()[0]
        _refuse_missing(labels < 0)
    elif hasattr(labels, "rank") and hasattr(labels, "is_null"):  # Polars.
        labels = labels.to_physical()
        labels = labels if labels.dtype.is_numeric() else labels.rank("dense")
    labels = np.asarray(labels)
    if labels.shape != (rows,):
        raise InputError(f"groups must hold a label for each of {rows} rows, not {labels.shape}.")
    _refuse_missing(missing_labels(labels))
    return _encode(labels)


def _refuse_missing(is_missing: Any) -> None:
    if is_missing.any():
        raise InputError(f"groups has no label in row {is_missing.argmax()}.")


def _encode(labels: Any) -> Integers:
    if labels.dtype.kind in "biu" and 0 <= labels.min() <= labels.max() < len(labels):
        return np.ascontiguousarray(labels, np.int64)
    if labels.dtype.kind in "iu":
        low = labels.min()
        if int(labels.max()) - int(low) < _PLACES_PER_ROW * len(labels):
            places = labels.astype(np.int64) - low.astype(np.int64)
            return np.asarray((np.bincount(places) > 0).cumsum()[places] - 1)
    if labels.dtype == object:
        seen: dict[Any, int] = {}
        codes = (seen.setdefault(label, len(seen)) for label in labels.tolist())
        return np.fromiter(codes, np.int64, len(labels))
    return np.unique(labels, return_inverse=True)[1].astype(np.int64, copy=False)


def clustering(data: Data, column: int) -> Clustering:
    """The clusters that a column of the rows' `groups` names."""
    return _clustering(data, partial(_labels, column))


def intersection(data: Data, first: Clustering, second: Clustering) -> Clustering:
    """The cells in which two clusterings cross."""
    return _clustering(data, partial(_cells, first, second))


def _labels(column: int, rows: Rows) -> Any:
    return rows.groups[column]


def _cells(first: Clustering, second: Clustering, rows: Rows) -> Integers:
    return first.codes(rows) * second.count + second.codes(rows)


def _clustering(data: Data, labels: Callable[[Rows], Any]) -> Clustering:
    if isinstance(data, Rows):
        codes = _encode(labels(data))
        return Clustering(lambda rows: codes, int(codes.max()) + 1)
    levels = data.reduce(_levels, labels, combine=_union)
    return Clustering(partial(_look_up, labels, levels), len(levels))


def _sortable(labels: Any) -> Any:
    return labels.astype(str) if labels.dtype == object else labels


def _levels(rows: Rows, labels: Callable[[Rows], Any]) -> Any:
    if missing_labels(labels(rows)).any():
        raise InputError("groups has no label in some rows.")
    return np.unique(_sortable(labels(rows)))


def _union(parts: Sequence[Any]) -> Any:
    return np.unique(np.concatenate(parts))


def _look_up(labels: Callable[[Rows], Any], levels: Any, rows: Rows) -> Integers:
    return np.asarray(levels.searchsorted(_sortable(labels(rows))), np.int64)
