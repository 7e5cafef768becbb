"""Dask collections as lists of partitions. Dask is imported only once one has been passed."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_vector, refuse_dates
from steadfit._base.threads import serial, serial_blas

_FAN_IN = 16
# Dask's shuffles on disk and between workers leave the rows in the order in which they arrive.
# These begin the names of the tasks that feed such a shuffle, and of those that end it.
_SHUFFLE_INPUTS = ("zpartd", "shuffle-transfer", "hash-join-transfer")
_SHUFFLE_OUTPUTS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")


def is_dask(value: Any) -> bool:
    """Whether `value` is a Dask collection."""
    return type(value) is not np.ndarray and hasattr(type(value), "__dask_graph__")


def partitions_of(collection: Any, *, optimise: bool = True) -> list[Any]:
    """One delayed array or data frame for each run of whole rows."""
    if hasattr(collection, "chunks"):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        if any(count > 1 for count in collection.numblocks[1:]):
            collection = collection.rechunk(whole_rows)
        return list(collection.to_delayed(optimize_graph=optimise).ravel())
    # A full optimisation merges small files by the share of columns read, so X and y would differ.
    collection = collection.simplify() if optimise else collection
    return list(collection.to_delayed(optimize_graph=False))


def aligned(
    X: Any, columns: Sequence[tuple[str, Any]], labels: Sequence[Any] = ()
) -> list[tuple[Any, ...]]:
    """Each partition of X with the same rows of the named numeric `columns`, then of `labels`.

    A column may be None.
    """
    named = [*columns, *(("groups", column) for column in labels)]
    shuffles = _shuffles(X)
    for name, column in named:
        if not (column is None or np.isscalar(column) or _shuffles(column) == shuffles):
            raise InputError(
                f"The rows of X and {name} cannot be paired: a Dask shuffle (set_index, merge, "
                "sort_values) leaves rows in no fixed order, and the two do not share it. Pass "
                "columns of one Dask data frame, or call persist() on it first."
            )
    # Optimised apart, X and y would each get a shuffle of their own columns, in its own order.
    optimise = not shuffles
    parts = [partitions_of(X, optimise=optimise)]
    for place, (name, column) in enumerate(named):
        if column is None:
            parts.append([None] * len(parts[0]))
            continue
        own = partitions_of(column, optimise=optimise) if is_dask(column) else []
        known = [_known_lengths(collection) for collection in (X, column)]
        if len(own) != len(parts[0]) or (all(known) and known[0] != known[1]):
            as_numbers = partial(as_vector, name=name, check_finite=False)
            convert = as_numbers if place < len(columns) else np.asarray
            own = _cut(column, own, name, convert, known[0] or _lengths(parts[0]))
        parts.append(own)
    return list(zip(*parts, strict=True))


def _shuffles(collection: Any) -> set[str]:
    """The names of the shuffles behind a collection whose order of rows may change at each run."""
    keys = collection.__dask_graph__() if is_dask(collection) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    if not any(name.startswith(_SHUFFLE_INPUTS) for name in names):
        return set()
    return {name for name in names if any(output in name for output in _SHUFFLE_OUTPUTS)}


def _known_lengths(collection: Any) -> tuple[int, ...]:
    lengths = collection.chunks[0] if is_dask(collection) and hasattr(collection, "chunks") else ()
    return () if np.isnan(lengths).any() else tuple(lengths)


def _lengths(parts: list[Any]) -> tuple[int, ...]:
    import dask

    return tuple(dask.compute(*(dask.delayed(len)(part) for part in parts)))


def _cut(
    column: Any, parts: list[Any], name: str, convert: Callable[..., Any], lengths: tuple[int, ...]
) -> list[Any]:
    """One value per row, from Dask's `parts` or from memory, in partitions of these lengths."""
    import dask
    import dask.array as da

    if parts:
        vectors = [dask.delayed(convert)(part) for part in parts]
        array = join(vectors, _known_lengths(column) or _lengths(parts), object)
    else:
        values = np.full(sum(lengths), column) if np.isscalar(column) else column
        array = da.from_array(convert(values), chunks=-1)
    if len(array) != sum(lengths):
        raise InputError(f"{name} has {len(array)} values for {sum(lengths)} rows.")
    return partitions_of(array.rechunk((lengths,), method="tasks"), optimise=False)


def blank_row(X: Any) -> Any:
    """One row of zeros with X's columns, by which an estimator can learn or check them."""
    if X.ndim != 2:
        raise InputError(f"X must have shape (rows, columns), but it has {X.ndim} dimensions.")
    refuse_dates(X, "X")
    if hasattr(X, "columns"):
        import pandas as pd

        return pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    return np.zeros((1, X.shape[1]))


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """Call `function` on this thread only: Dask runs as many tasks at once as there are cores."""
    with serial(), serial_blas():
        return function(*args)


def opaque(value: Any) -> Any:
    """`value` as one item of a graph, which goes to each worker once however many tasks use it."""
    import dask

    return dask.delayed(_Parcel(value), traverse=False, pure=False).content


class _Parcel:
    """Hides a value from Dask, which would take tuples apart in search of tasks."""

    def __init__(self, content: Any) -> None:
        self.content = content


def fold(parts: Sequence[Any], combine: Callable[[Sequence[Any]], Any]) -> Any:
    """Compute `combine(parts)` as a tree on the workers, so that the client gets one result."""
    import dask

    while len(parts) > 1:
        groups = (list(parts[start : start + _FAN_IN]) for start in range(0, len(parts), _FAN_IN))
        parts = [dask.delayed(alone)(combine, group) for group in groups]
    return parts[0].compute()


def join(parts: Sequence[Any], lengths: Sequence[float], dtype: type) -> Any:
    """Delayed vectors as one Dask array. A length that is not known is NaN."""
    import dask.array as da

    meta: Any = np.empty(0, dtype)
    pairs = zip(parts, lengths, strict=True)
    return da.concatenate([da.from_delayed(part, (length,), meta=meta) for part, length in pairs])


def predict_lazily(model: Any, X: Any) -> Any:
    """A fitted estimator's predictions for a Dask array or data frame, as a lazy Dask array.

    After a shuffle the rows have no fixed order, so a data frame gives a series with its index.
    """
    import dask

    model._queries(blank_row(X))
    light = copy.copy(model)  # A later fit must not change these predictions.
    if hasattr(light, "_flags"):
        light._flags = None  # One per training row, and no use in predicting.
    shared = opaque(light)
    if hasattr(X, "columns") and _shuffles(X):
        return X.map_partitions(_predict_series, shared, meta=(None, "float64"))
    parts = [dask.delayed(alone)(_predict, shared, part) for part in partitions_of(X)]
    return join(parts, _known_lengths(X) or [np.nan] * len(parts), np.float64)


def paired_predictions(model: Any, X: Any, y: Any, weights: Any) -> tuple[Any, Floats, Any]:
    """y, the predictions for a Dask X, and any weights, in memory and in one order."""
    import dask

    model._queries(blank_row(X))
    shared, parts = opaque(model), aligned(X, [("y", y), ("sample_weight", weights)])
    tasks = [(y, dask.delayed(alone)(_predict, shared, X), w) for X, y, w in parts]
    targets, predictions, given = zip(*dask.compute(*tasks), strict=True)
    weights = None if weights is None else np.concatenate(given)
    return np.concatenate(targets), np.concatenate(predictions), weights


def _predict_series(part: Any, model: Any) -> Any:
    import pandas as pd

    return pd.Series(alone(_predict, model, part), part.index)


def _predict(model: Any, part: Any) -> Floats:
    return np.asarray(model.predict(part)) if part.shape[0] else np.empty(0)
