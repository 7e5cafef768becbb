"""The file of a linear fit. It holds no row of the data."""

from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit.linear.inference.diagnostics import LEVELS
from steadfit.linear.model import Inference
from steadfit.storage.fields import POSITIVE, Array, Flag, Maybe, Number, Record, Text, Whole

SCHEMA = Record(
    title=Text(),
    has_intercept=Flag(),
    intercept=Number(),
    coefficients=Array(float, "features"),
    dropped=Array(bool, "features"),  # Collinear columns, whose coefficients are zero.
    centre=Array(float, "features"),  # A point among the rows,
    fit_at_centre=Maybe(Number()),  # and the fit there, if the intercept is too far to give it.
    scale=Number(0),
    covariance=Maybe(Array(float, "terms", "terms", finite=False)),
    # F, with FᵀF the covariance of the coefficients of [1, x − centre].
    covariance_root=Maybe(Array(float, "kept", "features+1")),
    no_covariance=Text(),  # Why there is none.
    caution=Text(),
    residual_quantiles=Maybe(Array(float, len(LEVELS), least=0)),  # Of their sizes.
    rank=Whole(),
    weight=Number(POSITIVE),
    rows=Whole(1),
    outlier_count=Whole(),
    outliers=Maybe(Array(bool, None)),
    r_squared=Number(finite=False),
    iterations=Whole(),
    converged=Flag(),
)


def export(model: Any) -> dict[str, Any]:
    known = model._inference
    return {
        "title": known.title,
        "has_intercept": known.has_intercept,
        "intercept": model.intercept_,
        "coefficients": model.coef_,
        "dropped": known.dropped,
        "centre": known.centre,
        "fit_at_centre": known.level,
        "scale": model.scale_,
        "covariance": model.covariance_,
        "covariance_root": known.root,
        "no_covariance": known.obstacle,
        "caution": known.caution,
        "residual_quantiles": known.quantiles,
        "rank": known.rank,
        "weight": known.weight,
        "rows": known.n_rows,
        "outlier_count": known.n_outliers,
        "outliers": model._flags,
        "r_squared": known.r_squared,
        "iterations": model.n_iter_,
        "converged": known.converged,
    }


def restore(model: Any, saved: dict[str, Any]) -> None:
    _check(saved)
    model.coef_, model.intercept_ = saved["coefficients"], saved["intercept"]
    model.scale_, model.n_iter_ = saved["scale"], saved["iterations"]
    model.covariance_, model._flags = saved["covariance"], saved["outliers"]
    model._inference = Inference(
        title=saved["title"],
        has_intercept=saved["has_intercept"],
        centre=saved["centre"],
        level=saved["fit_at_centre"],
        root=saved["covariance_root"],
        obstacle=saved["no_covariance"],
        caution=saved["caution"],
        quantiles=saved["residual_quantiles"],
        dropped=saved["dropped"],
        rank=saved["rank"],
        weight=saved["weight"],
        n_rows=saved["rows"],
        n_outliers=saved["outlier_count"],
        r_squared=saved["r_squared"],
        converged=saved["converged"],
    )


def _check(saved: dict[str, Any]) -> None:
    """Refuse fields that contradict each other."""
    flags, root = saved["outliers"], saved["covariance_root"]
    if flags is not None and np.count_nonzero(flags) != saved["outlier_count"]:
        raise InputError("its outliers are not as many as it says")
    if root is not None:
        kept = saved["has_intercept"] + np.count_nonzero(~saved["dropped"])
        has_freedom = saved["weight"] > saved["rank"]
        if len(root) != kept or saved["residual_quantiles"] is None or not has_freedom:
            raise InputError("its covariance does not suit its coefficients and rows")
