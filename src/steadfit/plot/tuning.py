"""How a setting was chosen, and what the losses look like."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import as_vector, positive
from steadfit.losses import huber_loss
from steadfit.plot.canvas import CURVE_POINTS, GREY, axes, mark_lowest


def selection(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each span, bandwidth or alpha that a `Fit` or an estimator tried."""
    tried = getattr(getattr(model, "model", model), "selection_", None)
    if tried is None:
        raise InputError(
            "This model chose no span, bandwidth or alpha: leave the span out, or give "
            'bandwidth="auto" or alpha="auto".'
        )
    parameter, candidates, scores = tried
    order = np.argsort(candidates)
    score = "Held-out error (robust RMS)" if parameter == "alpha" else "Estimated error"
    ax = axes(ax, parameter.capitalize(), score)
    ax.plot(candidates[order], scores[order], marker="o", markersize=3)
    mark_lowest(ax, candidates, scores, parameter)
    return ax


def validation_curve(
    taus: ArrayLike, train_loss: ArrayLike, validation_loss: ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw training and validation loss against the bandwidth τ on a log axis, and the best τ."""
    taus = as_vector(taus, "taus")
    positive(float(taus.min(initial=np.inf)), "every value of taus")
    train = as_vector(train_loss, "train_loss", len(taus), check_finite=False)
    validation = as_vector(validation_loss, "validation_loss", len(taus), check_finite=False)
    order = np.argsort(taus)
    ax = axes(ax, "Bandwidth τ", "Mean loss")
    ax.plot(taus[order], train[order], linewidth=2, label="Training")
    ax.plot(taus[order], validation[order], linewidth=2, label="Validation")
    mark_lowest(ax, taus, validation, "τ")
    return ax


def losses(deltas: Sequence[float] = (1.0,), *, ax: Axes | None = None) -> Axes:
    """Draw the squared loss, and the Huber loss for each δ, against the residual."""
    widths = [positive(delta, "delta") for delta in np.atleast_1d(deltas)]
    residual = np.linspace(-3, 3, 2 * CURVE_POINTS + 1) * max(widths, default=1.0)
    ax = axes(ax, "Residual", "Loss")
    ax.plot(residual, residual**2 / 2, color=GREY, linestyle="--", label="Squared")
    for delta in widths:
        ax.plot(residual, huber_loss(residual, delta), linewidth=2, label=f"Huber, δ = {delta:g}")
    ax.legend(loc="upper center")
    return ax
