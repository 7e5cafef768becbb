"""A fitted `LocalRegressor` as plain arrays, in the caller's row order: what a model file holds."""

from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_matrix, as_vector, as_weights, one_of, positive
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.polynomial import check_size
from steadfit.local.metric import Frame
from steadfit.local.smoother import Smoother, new_smoother
from steadfit.local.surface import Mesh, check_mesh


class State(NamedTuple):
    """`bandwidth` is in the frame's units, and `tolerance` in y's."""

    X: Floats
    y: Floats
    weights: Floats | None
    robustness: Floats | None
    frame: Frame
    kernel: str
    degree: int
    span: float | None
    bandwidth: float | None
    alpha: float
    tolerance: float
    mesh: Mesh | None


def smoother_from(state: State, features: int) -> Smoother:
    """Rebuild the smoother. Compiled code trusts its arrays, so a state from a file is checked."""
    X, frame = as_matrix(state.X, "X"), state.frame
    if not (features,) == X.shape[1:] == np.shape(frame.centre) == np.shape(frame.factors):
        raise InputError(f"The stored rows do not have {features} columns.")
    one_of(state.kernel, "kernel", KERNELS)
    one_of(state.degree, "degree", (0, 1, 2))
    check_size(features, state.degree)
    if state.mesh is not None:
        check_mesh(state.mesh, features)
    smoother = new_smoother(
        as_matrix(frame.points(X), "X"),
        as_vector(state.y, "y", len(X)),
        None if state.weights is None else as_weights(state.weights, "weights", len(X)),
        state.kernel,
        int(state.degree),
        span=positive(state.span, "span") if state.bandwidth is None else None,
        bandwidth=None if state.bandwidth is None else positive(state.bandwidth, "bandwidth"),
        alpha=positive(state.alpha, "alpha", or_zero=True),
        unit=positive(frame.unit, "unit"),
        tolerance=positive(state.tolerance, "tolerance", or_zero=True),
    )
    if state.robustness is None:
        return smoother
    robustness = as_weights(state.robustness, "robustness", len(X))
    return smoother.but(robustness=robustness[smoother.engine.order])
