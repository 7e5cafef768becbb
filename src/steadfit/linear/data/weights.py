"""What a column of weights means: repeated rows, shares of the loss, or precisions."""

from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats

WEIGHT_TYPES = ("auto", "counts", "sampling", "precision")
_MOST_REPEATS = 2.0**53  # Beyond this every float is whole, and one more row adds nothing.


class Weighting(NamedTuple):
    """How the given weights are used."""

    kind: str = "counts"  #: "counts", "sampling" or "precision".
    factor: float = 1.0  #: What they are multiplied by.

    @property
    def is_precision(self) -> bool:
        """Whether they scale the rows themselves, and not the rows' losses."""
        return self.kind == "precision"


class WeightTotals(NamedTuple):
    """All that the choice of a `Weighting` needs to know of the weights."""

    total: float
    present: int  #: How many are positive.
    are_whole: bool


def total_weights(weights: Floats) -> WeightTotals:
    """The `WeightTotals` of some weights."""
    are_whole = bool((weights == np.rint(weights)).all())
    return WeightTotals(float(weights.sum()), int(np.count_nonzero(weights)), are_whole)


def choose_weighting(weight_type: str, weights: WeightTotals | None) -> Weighting:
    """Sampling weights are brought to average 1, and so are counts that average less."""
    if weights is None:
        return Weighting()
    if weight_type == "precision":
        return Weighting(weight_type)
    factor, is_countable = weights.present / weights.total, weights.total < _MOST_REPEATS
    if not 0 < factor < np.inf:
        raise InputError("sample_weight is too large or too small to sum: rescale it.")
    if weight_type == "auto":
        weight_type = "counts" if weights.are_whole and is_countable else "sampling"
    if weight_type == "sampling":
        return Weighting(weight_type, factor)
    if not is_countable:
        raise InputError(
            f"sample_weight sums to {weights.total:.3g}, too much to be counts of rows: rescale "
            'it, or use weight_type="sampling".'
        )
    return Weighting(weight_type, max(factor, 1.0))
