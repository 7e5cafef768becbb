"""The file of a local regression. It holds the training rows, in the order they were given."""

from typing import Any

from steadfit._base.selection import Selection
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.families import FAMILIES
from steadfit.local.smoothing.metric import Scaling
from steadfit.local.smoothing.surface import Mesh
from steadfit.local.state import State, smoother_from
from steadfit.storage.fields import (
    POSITIVE,
    Array,
    Either,
    Flag,
    Maybe,
    Number,
    Record,
    Text,
    Whole,
)

SELECTION = Record(
    parameter=Text(),
    candidates=Array(float, "candidates", finite=False),
    scores=Array(float, "candidates", finite=False),
)
SCHEMA = Record(
    X=Array(float, "rows", "features"),
    y=Array(float, "rows"),
    weights=Maybe(Array(float, "rows", least=0)),
    robustness=Maybe(Array(float, "rows", least=0)),
    # Distances are taken in (X − centre) × factors, where a scaled column's unit is `unit` long.
    centre=Array(float, "features"),
    factors=Array(float, "features", least=0),
    unit=Number(POSITIVE),
    feature_weights=Array(float, "features", least=0),
    kernel=Text(KERNELS),
    degree=Whole(0, 2),
    span=Maybe(Number(POSITIVE)),
    radius=Maybe(Number(POSITIVE)),  # The bandwidth in those distances,
    # and in the columns' own units.
    bandwidth=Maybe(Either(Number(POSITIVE), Array(float, "features", least=0, finite=False))),
    alpha=Number(0),
    tolerance=Number(0),  # In y's units, or in the link's.
    family=Maybe(Text(tuple(FAMILIES)), "gaussian"),
    eta=Maybe(Array(float, "rows")),  # With a link, the curve at the rows.
    correlation=Maybe(Text(("auto", "ar1"))),  # What adaptive intervals allow for,
    noise_nearby=Maybe(Flag(), False),  # and whether wide spans are spared in its noise.
    bridges_gaps=Maybe(Flag(), False),  # Whether a straight line crosses each long gap.
    selection=Maybe(SELECTION),
    mesh=Maybe(
        Record(
            axis=Array(int, "cells"),
            cut=Array(float, "cells"),
            child=Array(int, "cells"),
            boxes=Array(float, "patches", 2, "features"),
            coefficients=Array(float, "patches", None, None),
        )
    ),
)


def export(model: Any) -> dict[str, Any]:
    state, selection = model.state_, model.selection_
    mesh = state.mesh
    return {
        "X": state.X,
        "y": state.y,
        "weights": state.weights,
        "robustness": state.robustness,
        "centre": state.scaling.centre,
        "factors": state.scaling.factors,
        "unit": state.scaling.unit,
        "feature_weights": model.feature_weights_,
        "kernel": state.kernel,
        "degree": state.degree,
        "span": state.span,
        "radius": state.bandwidth,
        "bandwidth": model.bandwidth_,
        "alpha": state.alpha,
        "tolerance": state.tolerance,
        "family": state.family,
        "eta": state.eta,
        "correlation": state.correlation,
        "noise_nearby": state.noise_nearby,
        "bridges_gaps": state.bridges_gaps,
        "selection": selection and selection._asdict(),
        "mesh": mesh
        and {
            "axis": mesh.axis,
            "cut": mesh.cut,
            "child": mesh.child,
            "boxes": mesh.boxes,
            "coefficients": mesh.coefficients,
        },
    }


def restore(model: Any, saved: dict[str, Any]) -> None:
    model.span_, model.bandwidth_, model.alpha_ = saved["span"], saved["bandwidth"], saved["alpha"]
    model.feature_weights_ = saved["feature_weights"]
    model.selection_ = saved["selection"] and Selection(**saved["selection"])
    model.state_ = State(
        X=saved["X"],
        y=saved["y"],
        weights=saved["weights"],
        robustness=saved["robustness"],
        scaling=Scaling(saved["centre"], saved["factors"], saved["unit"]),
        kernel=saved["kernel"],
        degree=saved["degree"],
        span=saved["span"],
        bandwidth=saved["radius"],
        alpha=saved["alpha"],
        tolerance=saved["tolerance"],
        mesh=saved["mesh"] and Mesh(**saved["mesh"]),
        family=saved["family"],
        eta=saved["eta"],
        correlation=saved["correlation"],
        noise_nearby=saved["noise_nearby"],
        bridges_gaps=saved["bridges_gaps"],
    )
    model._smoother = smoother_from(model.state_, model.n_features_in_)
