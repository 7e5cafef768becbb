"""Rewrites the manifest of a format 1 file in format 2, whose schema then checks it."""

from typing import Any

from steadfit.frames.masks import written
from steadfit.storage.fields import Whole

_MODELS = {"HuberRegressor": "huber", "MMRegressor": "mm", "LocalRegressor": "local"}
#: The settings that format 1 lacks, with the values that give its fits.
_IMPLIED: dict[str, dict[str, Any]] = {
    "huber": {"weight_type": "counts"},
    "mm": {"weight_type": "counts", "covariance": "lmrob"},
    "local": {"robust_scale": "global", "correlation": None},
}


def migrate(manifest: dict[str, Any]) -> dict[str, Any]:
    """`manifest` already has its arrays in place."""
    model, fitted = _MODELS[manifest["model"]], manifest["fitted"]
    names, encoding = fitted.get("feature_names_in_"), manifest.get("encoding")
    return {
        "written_by": manifest["written_by"],
        "model": model,
        "settings": _IMPLIED[model] | manifest["settings"],
        "features": fitted["n_features_in_"],
        "feature_names": names and names["strings"],
        "fitted": _local(fitted) if model == "local" else _linear(fitted),
        "encoding": None if encoding is None else _encoding(encoding),
    }


def _linear(fitted: dict[str, Any]) -> dict[str, Any]:
    """Its `covariance_` is left behind, since the root implies it."""
    known = fitted["_inference"]["fields"]
    return {
        "title": known["title"],
        "has_intercept": known["has_intercept"],
        "intercept": fitted["intercept_"],
        "coefficients": fitted["coef_"],
        "dropped": known["dropped"],
        "centre": known["centre"],
        "fit_at_centre": known["level"],
        "scale": fitted["scale_"],
        "covariance_root": known["root"],
        "no_covariance": known["obstacle"],
        "notes": [{"text": known["caution"], "terms": [], "rows": []}] if known["caution"] else [],
        "residual_quantiles": known["quantiles"],
        "rank": known["rank"],
        "weight": known["weight"],
        "rows": known["n_rows"],
        "outlier_count": known["n_outliers"],
        "outliers": fitted["_flags"],
        "r_squared": known["r_squared"],
        "iterations": fitted["n_iter_"],
        "converged": known["converged"],
    }


def _local(fitted: dict[str, Any]) -> dict[str, Any]:
    state, selection = fitted["state_"]["fields"], fitted["selection_"]
    same = ("X", "y", "weights", "robustness", "kernel", "degree", "span", "alpha", "tolerance")
    return {
        **{name: state[name] for name in same},
        **state["frame"]["fields"],
        "feature_weights": fitted["feature_weights_"],
        "radius": state["bandwidth"],
        "bandwidth": fitted["bandwidth_"],
        "selection": selection and selection["fields"],
        "mesh": state["mesh"] and state["mesh"]["fields"],
    }


def _encoding(saved: dict[str, Any]) -> dict[str, Any]:
    """There each column was one factor and one term, and an origin was in microseconds."""
    columns, factors, terms = [], [], []
    for place, old in enumerate(saved["columns"]):
        origin, style = Whole(-(2**62)).read(old["origin"], "origin", {}), {"unit": old["unit"]}
        columns.append(
            {"name": old["name"], "kind": old["kind"], "origin": 1000 * origin, "style": style}
        )
        learnt = {"width": 1, "levels": old["levels"], "lost": [], "constants": []}
        factors.append({"text": written(old["name"]), **learnt})
        block = [{"factor": place, "has_baseline": old["has_baseline"]}]
        terms.append({"factors": [place], "blocks": [block]})
    return {"target": saved["target"], "columns": columns, "factors": factors, "terms": terms}
