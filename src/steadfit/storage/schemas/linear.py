"""The file of a linear fit. It holds no row of the data."""

import math
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit.linear.data.weights import WEIGHT_TYPES
from steadfit.linear.inference.notes import Note
from steadfit.linear.inference.prediction import LEVELS, Noise
from steadfit.linear.inference.record import Inference
from steadfit.storage.fields import (
    POSITIVE,
    Array,
    Flag,
    ListOf,
    Maybe,
    Number,
    Record,
    Text,
    Whole,
)

SCHEMA = Record(
    title=Text(),
    has_intercept=Flag(),
    intercept=Number(),
    coefficients=Array(float, "features"),
    dropped=Array(bool, "features"),  # Collinear columns, whose coefficients are zero.
    centre=Array(float, "features"),  # A point among the rows,
    fit_at_centre=Maybe(Number()),  # and the fit there, if the intercept is too far to give it.
    scale=Number(0),
    # F, with FᵀF the covariance of the coefficients of [1, x − centre].
    covariance_root=Maybe(Array(float, "kept", "features+1")),
    no_covariance=Text(),  # Why there is none.
    # For the intercept and each coefficient: the degrees of freedom, unless they are the weight
    # less the rank; whether there is no valid interval; and the bias, in the root's coordinates.
    freedom=Maybe(Array(float, "features+1", least=POSITIVE)),
    invalid=Maybe(Array(bool, "features+1")),
    bias=Maybe(Array(float, "features+1")),
    # A row has no interval if a line of this times [1, x] is not zero.
    broken=Maybe(Array(float, None, "features+1")),
    errors=Maybe(Text(), ""),  # Their kind, in a few words.
    lags=Maybe(Whole()),
    residual_quantiles=Maybe(Array(float, len(LEVELS), least=0)),  # Of their sizes,
    noise_scale=Maybe(Number(0)),  # their scale, unless it is `scale`,
    noise_knots=Maybe(Array(float, "knots")),  # and the factors on both at some fitted values.
    noise_factors=Maybe(Array(float, "knots", least=0)),
    notes=Maybe(ListOf(Record(text=Text(), terms=ListOf(Whole()), rows=ListOf(Whole()))), ()),
    weight_type=Maybe(Text(WEIGHT_TYPES[1:]), "counts"),
    outlier_cutoff=Maybe(Number(0, finite=False), math.nan),
    r_squared_name=Maybe(Text(), "robust R-squared"),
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
    known = model._settled()
    quantiles, noise_scale, knots, factors = known.noise or (None,) * 4
    return {
        "title": known.title,
        "has_intercept": known.has_intercept,
        "intercept": model.intercept_,
        "coefficients": model.coef_,
        "dropped": known.dropped,
        "centre": known.centre,
        "fit_at_centre": known.level,
        "scale": model.scale_,
        "covariance_root": known.root,
        "no_covariance": known.obstacle,
        "freedom": known.freedom,
        "invalid": known.invalid,
        "bias": known.bias,
        "broken": known.broken,
        "errors": known.errors,
        "lags": known.lags,
        "residual_quantiles": quantiles,
        "noise_scale": noise_scale,
        "noise_knots": knots,
        "noise_factors": factors,
        "notes": [
            {"text": text, "terms": list(terms), "rows": list(rows)}
            for text, terms, rows in known.notes
        ],
        "weight_type": known.weight_type,
        "outlier_cutoff": known.cutoff,
        "r_squared_name": known.r_squared_name,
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
    model._flags, noise = saved["outliers"], None
    if saved["residual_quantiles"] is not None:
        scale = saved["scale"] if saved["noise_scale"] is None else saved["noise_scale"]
        noise = Noise(
            saved["residual_quantiles"], scale, saved["noise_knots"], saved["noise_factors"]
        )
    notes = [Note(n["text"], tuple(n["terms"]), tuple(n["rows"])) for n in saved["notes"]]
    model._inference = Inference(
        title=saved["title"],
        has_intercept=saved["has_intercept"],
        centre=saved["centre"],
        level=saved["fit_at_centre"],
        root=saved["covariance_root"],
        obstacle=saved["no_covariance"],
        freedom=saved["freedom"],
        invalid=saved["invalid"],
        bias=saved["bias"],
        broken=saved["broken"],
        errors=saved["errors"],
        lags=saved["lags"],
        noise=noise,
        notes=tuple(notes),
        weight_type=saved["weight_type"],
        cutoff=saved["outlier_cutoff"],
        r_squared_name=saved["r_squared_name"],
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
        if len(root) != kept or saved["weight"] <= saved["rank"]:
            raise InputError("its covariance does not suit its coefficients and rows")
    knots = saved["noise_knots"]
    if knots is not None and (len(knots) < 2 or (np.diff(knots) < 0).any()):
        raise InputError("its noise_knots do not rise")
    if any(term > len(saved["centre"]) for note in saved["notes"] for term in note["terms"]):
        raise InputError("a note names a term that it lacks")
