"""Each row's part in a local fit."""

from typing import Any

import numpy as np

from steadfit._base.distances import robust_distances, spread_columns
from steadfit._base.inputs import Booleans, Floats
from steadfit._base.outliers import CUTOFF, flag_outliers, robust_deviation
from steadfit.local.families import FAMILIES

#: The fit, the leverage and the robustness weight at each training row of positive weight.
AtRows = tuple[Floats, Floats, Floats]


def flag(fit: Floats, y: Floats, precisions: Floats | None, family: str = "gaussian") -> Booleans:
    """Which rows are outliers, each judged against its own noise."""
    if family != "gaussian":
        return np.asarray(np.abs(_standardised(fit, y, precisions, family)) > CUTOFF)
    if precisions is None:
        return flag_outliers(y - fit, y)
    return flag_outliers(_evened(y - fit, precisions), y, np.sign(precisions))


def diagnose(
    fit: Floats, at_rows: AtRows, X: Floats, y: Floats, precisions: Floats | None, family: str
) -> dict[str, Any]:
    """The columns of `Fit.diagnostics`."""
    precisions = np.ones(len(y)) if precisions is None else precisions
    is_present = precisions > 0
    leverage, weight = np.zeros((2, len(y)))
    _, leverage[is_present], weight[is_present] = at_rows
    distance = np.full(len(y), np.nan)
    distance[is_present] = robust_distances(spread_columns(X[is_present]))
    return {
        "fit": fit,
        "residual": y - fit,
        "standardised": _standardised(fit, y, precisions, family),
        "weight": weight,
        "leverage": leverage,
        "distance": distance,
        "outlier": flag(fit, y, precisions, family),
    }


def _standardised(fit: Floats, y: Floats, precisions: Floats | None, family: str) -> Floats:
    """Residuals in robust deviations. With a link they are deviance residuals, which are even."""
    precisions = np.ones(len(y)) if precisions is None else precisions
    residuals = FAMILIES[family].residuals(y, fit)
    evened = _evened(residuals, precisions)
    deviation = robust_deviation(evened[precisions > 0])
    if family != "gaussian" and (y == y.round()).all():
        deviation = max(deviation, 1.0)  # Among rare events, the many zeros understate the noise.
    with np.errstate(all="ignore"):  # An exact fit has no scale.
        return np.where(evened == 0, 0.0, evened / deviation)


def _evened(residuals: Floats, precisions: Floats) -> Floats:
    """Residuals as a row of the middle precision would have them."""
    return np.asarray(residuals * np.sqrt(precisions / np.median(precisions[precisions > 0])))
