"""Rows in groups: from labels to numbers, and an order that is sorted within each group."""

from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, is_masked
from steadfit._base.labels import missing_labels

_RADIX_GROUPS = 1 << 16  # NumPy's stable sort takes linear time on numbers below this.


def group_numbers(labels: Any, name: str, rows: int) -> Integers:
    """Each row's group, from 0 in the sorted order of the labels, or −1 where it is missing."""
    values = np.asarray(labels)
    if values.dtype.kind in "US" and not hasattr(labels, "dtype"):  # NaN in a list became "nan".
        values = np.asarray(labels, dtype=object)
    if values.shape not in ((rows,), (rows, 1)):
        raise InputError(f"{name} must hold one label for each of {rows} rows, not {values.shape}.")
    values = values.reshape(rows)
    if hasattr(labels, "isna"):
        known = ~np.asarray(labels.isna()).reshape(rows)
    else:
        known = ~missing_labels(values)
    if is_masked(labels):
        known &= ~np.ma.getmaskarray(labels).reshape(rows)
    numbers = np.full(rows, -1)
    try:
        numbers[known] = _numbers(values[known])
    except TypeError:
        raise InputError(f"{name} mixes labels that cannot be sorted together.") from None
    return numbers


def _numbers(labels: np.ndarray) -> Integers:
    if labels.dtype == object:  # Hashing is far quicker than sorting Python's objects.
        listed = labels.tolist()
        number = {label: k for k, label in enumerate(sorted(set(listed)))}
        return np.fromiter(map(number.__getitem__, listed), np.int64, len(listed))
    if labels.dtype.kind in "iu" and len(labels):
        least = labels.min()
        if int(labels.max()) - int(least) <= len(labels):
            offsets = np.subtract(labels, least, dtype=np.int64, casting="unsafe")
            numbers: Integers = (np.cumsum(np.bincount(offsets) > 0) - 1)[offsets]
            return numbers
    return np.unique(labels, return_inverse=True)[1]


def sort_within_groups(x: Floats, groups: Integers | None) -> tuple[Integers, Integers]:
    """The rows by group and then by x, with NaN last, and the groups' bounds among them.

    Rows of no group come before the first.
    """
    if groups is None:
        return x.argsort(), np.array((0, len(x)))
    bounds = np.cumsum(np.bincount(groups + 1))
    steps = np.diff(groups)
    if ((steps > 0) | ((steps == 0) & (x[1:] >= x[:-1]))).all():
        return np.arange(len(x)), bounds
    order = x.argsort()
    keys = (groups + 1).astype(np.uint16 if len(bounds) < _RADIX_GROUPS else np.int64)
    return order[keys[order].argsort(kind="stable")], bounds
