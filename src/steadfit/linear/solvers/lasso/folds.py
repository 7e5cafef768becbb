"""Folds for cross-validation that depend on what the rows hold, not on their order or on chance.

The rows are sorted by y and dealt out in turn, so each fold has its share of the outliers. Copies
of a row stay together, since one would give another away. A count therefore acts as its repeats.
"""

from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit.linear.solvers.lasso.path import Problem

_FOLDS = 5
# With more distinct rows than this for each distinct x, copies are coincidences of a discrete y.
_REPLICATED = 1.5


class Folds(NamedTuple):
    """A split of the rows' weights."""

    held: Floats  #: A line for each fold: the weights that it holds out.
    units: int  #: The number of rows that differ, or of groups.


def make_folds(problem: Problem) -> Folds:
    """Up to five folds. Rows that share a label in the first of their groups stay together."""
    rows, weights = problem.rows, problem.weights
    present = weights.nonzero()[0]
    # Rows with the same mixture of their standardised columns are taken to have the same x.
    mixture = np.random.default_rng(0).random(len(problem.norms))
    keys = rows.fitted(mixture / np.where(problem.spreads > 0, problem.spreads, np.inf))
    order = present[np.lexsort((keys[present], rows.target[present]))]
    is_new = np.append(True, (np.diff(keys[order]) != 0) | (np.diff(rows.target[order]) != 0))
    # Each row has some places in the deal, before its `ends`.
    ends, places, units = is_new.cumsum(), np.ones(len(order)), int(is_new.sum())
    if rows.groups:
        labels, ends = np.unique(rows.groups[0][order], return_inverse=True)
        if len(labels) < 2:
            raise InputError("Cross-validation needs at least two groups, and there is one.")
        units = len(labels)
    elif units > _REPLICATED * len(np.unique(keys[order])):
        if rows.weights is not None and rows.weighting.kind == "counts":
            places = np.ceil(rows.weights[order])
        ends = places.cumsum()
    count = min(_FOLDS, units)
    held = np.zeros((count, rows.count))
    for fold in range(count):
        dealt = (ends - fold - 1) // count - (ends - places - fold - 1) // count
        held[fold, order] = weights[order] * (dealt / places)
    return Folds(held, units)
