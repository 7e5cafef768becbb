"""Local regression against R's loess(surface="direct"), as recorded by fixtures/make_local.R."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import steadfit

FIXTURE = json.loads((Path(__file__).parents[1] / "fixtures" / "local.json").read_text())
# R rounds the robustness weights that are near 0 or 1. Its four iterations include the first fit.
TOLERANCE = {"gaussian": 1e-8, "symmetric": 1e-4}
ITERATIONS = {"gaussian": 0, "symmetric": 3}


def cases(wanted=lambda case: True):
    name = "{}-{features}d-degree{degree}-span{span}-{family}-weighted{weighted}"
    chosen = [
        pytest.param(FIXTURE[table], case, id=name.format(table, **case))
        for table in ("simulated", "mcycle")
        for case in FIXTURE[table]["cases"]
        if wanted(case)
    ]
    return pytest.mark.parametrize(("table", "case"), chosen)


def inputs(table, case):
    X, X_new = (np.array(table[key])[:, : case["features"]] for key in ("X", "X_new"))
    return X, np.array(table["y"]), table["weights"] if case["weighted"] else None, X_new


def settings(case):
    iterations = ITERATIONS[case["family"]]
    return {"span": case["span"], "degree": case["degree"], "robust_iterations": iterations}


def assert_matches(at_rows, at_new, y, case):
    tolerance = TOLERANCE[case["family"]] * y.std(ddof=1)
    assert_allclose(at_rows, case["fitted"], rtol=0, atol=tolerance)
    assert_allclose(at_new, case["predicted"], rtol=0, atol=tolerance)


@cases()
def test_estimator_matches_loess(table, case):
    X, y, weights, X_new = inputs(table, case)
    model = steadfit.LocalRegressor(**settings(case)).fit(X, y, sample_weight=weights)
    assert_matches(model.predict(X), model.predict(X_new), y, case)


@cases(lambda case: case["features"] == 1)
def test_lowess_matches_loess(table, case):
    X, y, weights, X_new = inputs(table, case)
    at_rows = steadfit.lowess(X[:, 0], y, weights=weights, **settings(case))
    at_new = steadfit.lowess(X[:, 0], y, weights=weights, at=X_new[:, 0], **settings(case))
    assert_matches(at_rows, at_new, y, case)


@cases(lambda case: "se_fit" in case)
def test_classical_intervals_match_loess(table, case):
    X, y, _, X_new = inputs(table, case)
    model = steadfit.LocalRegressor(**settings(case)).fit(X, y)
    band = model.predict_interval(X_new, method="classical")
    assert_allclose(band.stderr, case["se_fit"], rtol=1e-6)

    wider = model.predict_interval(X_new, kind="prediction", method="classical")
    assert_allclose(wider.stderr, np.hypot(case["se_fit"], case["residual_scale"]), rtol=1e-6)

    # R's df, δ₁²/δ₂, needs the whole n × n smoother. Ours is its δ₁, for a slightly wider band.
    quantile = (band.upper - band.fit) / band.stderr
    assert_allclose(quantile, stats.t.ppf(0.975, case["one_delta"]), rtol=1e-6)
    assert (quantile >= stats.t.ppf(0.975, case["df"])).all()
