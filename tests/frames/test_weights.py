"""Weights and counts, where they meet a formula."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import steadfit


def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.lognormal(size=80), "n": rng.integers(0, 5, 80)})
    return frame.assign(g=np.resize(["a", "b", "c"], 80), y=np.log(frame.x) + rng.normal(size=80))


@pytest.mark.parametrize(
    "term", ["center(x)", "scale(x)", "poly(x, 3)", "bs(x, df=6)", "ns(x, df=4)", "cr(x, df=4)"]
)
def test_counts_are_repeated_rows_in_what_a_transform_learns(term):
    frame, formula = rows(), f"scale(y) ~ {term} + g"
    counted = steadfit.fit(formula, frame, counts="n", model="ols").summary()
    repeated = steadfit.fit(formula, frame.loc[frame.index.repeat(frame.n)], model="ols").summary()
    assert_allclose(counted.estimate, repeated.estimate, rtol=1e-8)
    assert_allclose(counted.stderr, repeated.stderr, rtol=1e-8)


@pytest.mark.parametrize("role", ["weights", "counts"])
def test_a_level_without_weight_is_no_baseline_and_gets_no_prediction(role):
    frame = rows()
    frame.loc[frame.g == "a", "n"] = 0
    fit = steadfit.fit("y ~ x + g", frame, **{role: "n"})
    without = steadfit.fit("y ~ x + g", frame[frame.g != "a"], **{role: "n"})
    assert fit.summary().names == ["intercept", "x", "g=c"]
    assert_allclose(fit.summary().estimate, without.summary().estimate)
    assert "Dropped 27 rows of a category whose weight is zero." in fit.notes
    assert (fit.diagnostics().fit.isna() == (frame.g == "a")).all()
    with pytest.warns(UserWarning, match="No prediction for 27 rows"):
        assert (np.isnan(fit.predict(frame)) == (frame.g == "a")).all()


def test_a_table_for_a_paper_says_how_each_fit_was_weighted():
    frame = rows()
    fits = [
        steadfit.fit("y ~ x", frame, **role) for role in ({}, {"weights": "n"}, {"counts": "n"})
    ]
    line = f"| Weights |  | precision | counts, {frame.n.sum()} in all |"
    assert line in steadfit.regression_table(fits).to_markdown()
    assert "Weights" not in str(steadfit.regression_table(fits[:1]))
