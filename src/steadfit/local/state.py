"""A fitted `LocalRegressor` as plain arrays, in the caller's row order: what a model file holds."""

from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_matrix, as_vector, as_weights, one_of, positive
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.polynomial import check_size
from steadfit.local.families import FAMILIES, GAUSSIAN
from steadfit.local.smoothing.metric import Scaling
from steadfit.local.smoothing.smoother import Smoother, new_smoother
from steadfit.local.smoothing.surface import Mesh, check_mesh
from steadfit.local.tuning.scoring import Link


class State(NamedTuple):
    """`bandwidth` is in the scaled columns' units, and `tolerance` in y's or in the link's."""

    X: Floats
    y: Floats
    weights: Floats | None
    robustness: Floats | None
    scaling: Scaling
    kernel: str
    degree: int
    span: float | None
    bandwidth: float | None
    alpha: float
    tolerance: float
    mesh: Mesh | None
    family: str
    eta: Floats | None  # With a link: the curve at the rows, about which y is linearised.
    correlation: str | None
    noise_nearby: bool
    bridges_gaps: bool


def smoother_from(state: State, features: int) -> Smoother:
    """Rebuild the smoother. Compiled code trusts its arrays, so a state from a file is checked."""
    X, scaling = as_matrix(state.X, "X"), state.scaling
    if not (features,) == X.shape[1:] == np.shape(scaling.centre) == np.shape(scaling.factors):
        raise InputError(f"The stored rows do not have {features} columns.")
    one_of(state.kernel, "kernel", KERNELS)
    one_of(state.degree, "degree", (0, 1, 2))
    check_size(features, state.degree)
    if state.mesh is not None:
        check_mesh(state.mesh, features)
    smoother = new_smoother(
        as_matrix(scaling.points(X), "X"),
        as_vector(state.y, "y", len(X)),
        None if state.weights is None else as_weights(state.weights, "weights", len(X)),
        state.kernel,
        int(state.degree),
        span=positive(state.span, "span") if state.bandwidth is None else None,
        bandwidth=None if state.bandwidth is None else positive(state.bandwidth, "bandwidth"),
        alpha=positive(state.alpha, "alpha", or_zero=True),
        unit=positive(scaling.unit, "unit"),
        tolerance=positive(state.tolerance, "tolerance", or_zero=True),
    )
    order = smoother.engine.order
    if state.robustness is not None:
        smoother = smoother.but(
            robustness=as_weights(state.robustness, "robustness", len(X))[order]
        )
    if (family := FAMILIES[state.family]) == GAUSSIAN:
        return smoother
    family.check(state.y)
    if state.eta is None:
        raise InputError("The curve on the scale of the link is missing.")
    return Link.of(smoother, family).working(smoother, as_vector(state.eta, "eta", len(X))[order])
