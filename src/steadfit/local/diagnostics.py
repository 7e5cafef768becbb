"""Each row's part in a local fit."""

from typing import Any

import numpy as np

from steadfit._base.distances import robust_distances, spread_columns
from steadfit._base.inputs import Booleans, Floats
from steadfit._base.outliers import flag_outliers, robust_deviation

#: The fit, the leverage and the robustness weight at each training row of positive weight.
AtRows = tuple[Floats, Floats, Floats]


def flag(fit: Floats, y: Floats, precisions: Floats | None) -> Booleans:
    """Which rows are outliers, each judged against its own noise."""
    if precisions is None:
        return flag_outliers(y - fit, y)
    return flag_outliers(_evened(y - fit, precisions), y, np.sign(precisions))


def diagnose(
    fit: Floats, at_rows: AtRows, X: Floats, y: Floats, precisions: Floats | None
) -> dict[str, Any]:
    """The columns of `Fit.diagnostics`."""
    precisions = np.ones(len(y)) if precisions is None else precisions
    is_present, evened = precisions > 0, _evened(y - fit, precisions)
    leverage, weight = np.zeros((2, len(y)))
    _, leverage[is_present], weight[is_present] = at_rows
    distance = np.full(len(y), np.nan)
    distance[is_present] = robust_distances(spread_columns(X[is_present]))
    with np.errstate(all="ignore"):  # An exact fit has no scale.
        standardised = np.where(evened == 0, 0.0, evened / robust_deviation(evened[is_present]))
    return {
        "fit": fit,
        "residual": y - fit,
        "standardised": standardised,
        "weight": weight,
        "leverage": leverage,
        "distance": distance,
        "outlier": flag(fit, y, precisions),
    }


def _evened(residuals: Floats, precisions: Floats) -> Floats:
    """Residuals as a row of the middle precision would have them."""
    return np.asarray(residuals * np.sqrt(precisions / np.median(precisions[precisions > 0])))
