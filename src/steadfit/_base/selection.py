"""What a model shows of a setting that it chose for itself."""

from typing import NamedTuple

from steadfit._base.inputs import Floats


class Selection(NamedTuple):
    """The candidates that were tried, in ascending order, and their scores. Lower is better."""

    parameter: str
    candidates: Floats
    scores: Floats
