"""What every estimator's `predict_interval` returns."""

from typing import NamedTuple

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, one_of, positive


class Interval(NamedTuple):
    """Fitted values with their bounds, one entry per row.

    `stderr` is the standard error behind the bounds: the fit's for a confidence interval, and a
    new observation's about the fit for a prediction interval.
    """

    fit: Floats
    lower: Floats
    upper: Floats
    stderr: Floats


def check_request(level: float, kind: str = "confidence") -> None:
    """Refuse a `level` or `kind` that names no interval."""
    if positive(level, "level") >= 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    one_of(kind, "kind", ("confidence", "prediction"))


def t_interval(fit: Floats, stderr: Floats, freedom: float | Floats, level: float) -> Interval:
    """`fit` ± Student's t quantile on `freedom` degrees of freedom × `stderr`."""
    from scipy.special import stdtrit  # Slow to import, and most fits need no interval.

    margin = stdtrit(freedom, (1 + level) / 2) * stderr
    return Interval(fit, fit - margin, fit + margin, stderr)
