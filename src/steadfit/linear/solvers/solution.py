"""What every solver returns."""

from typing import NamedTuple

from steadfit._base.inputs import Floats
from steadfit.linear.data.rows import Data
from steadfit.losses import Loss


class Solution(NamedTuple):
    """A minimum of Σwσρ(r/σ) + θᵀPθ/2, in the coordinates of `data`."""

    data: Data  #: The rows that were given, perhaps in better coordinates.
    rank: int
    theta: Floats
    sigma: float  #: Zero for an exact fit.
    loss: Loss
    penalty: Floats | None  #: P: a matrix or a diagonal.
    iterations: int
    converged: bool
    gram: Floats | None = None  #: Σw·zzᵀ, if the solver came by it.
