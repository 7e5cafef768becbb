"""The estimators among scikit-learn's tools and the data frame libraries."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from steadfit import (
    HuberElasticNet,
    HuberRegressor,
    LeastSquaresRegressor,
    LocalRegressor,
    MMRegressor,
    QuantileRegressor,
)

MODELS = [
    HuberRegressor(),
    MMRegressor(),
    LeastSquaresRegressor(),
    QuantileRegressor(),
    LocalRegressor(),
]
rng = np.random.default_rng(0)
COLUMNS = {"<b>dose</b>": rng.normal(size=120), "age": rng.normal(size=120)}
Y = 2 * COLUMNS["<b>dose</b>"] + rng.standard_t(3, 120)


def differences(model):
    if not isinstance(model, LocalRegressor):
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "Weights are precisions, as in R."}


@parametrize_with_checks(
    [*MODELS, HuberElasticNet(), LocalRegressor(span=0.8, robust_iterations=1, tolerance=0.01)],
    expected_failed_checks=differences,
)
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("library", [pd, pl])
def test_frames_keep_their_names_through_a_pickle(model, library):
    frame, X = library.DataFrame(COLUMNS), np.column_stack(list(COLUMNS.values()))
    fitted = pickle.loads(pickle.dumps(clone(model).fit(frame, library.Series(Y))))
    assert list(fitted.feature_names_in_) == list(COLUMNS)
    assert_allclose(fitted.predict_interval(frame), clone(model).fit(X, Y).predict_interval(X))
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[["age", "<b>dose</b>"]])


@pytest.mark.parametrize(
    ("model", "name", "values"),
    [
        (HuberRegressor(), "alpha", [1e4, 0.0]),
        (MMRegressor(), "fit_intercept", [False, True]),
        (LocalRegressor(), "span", [0.05, 0.9]),
    ],
)
def test_a_grid_search_over_a_pipeline(model, name, values):
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__{name}": values}
    assert GridSearchCV(pipeline, grid).fit(pd.DataFrame(COLUMNS), Y + 9).best_index_ == 1


@pytest.mark.parametrize("model", MODELS[:2])
def test_the_summary_as_text_html_and_frames(model):
    fitted = clone(model).fit(pd.DataFrame(COLUMNS), Y)
    summary = fitted.summary(level=0.9)
    table = summary.to_frame()
    assert list(table.index) == ["intercept", *COLUMNS]
    assert_allclose(table["stderr"], np.sqrt(fitted.covariance_.diagonal()))
    assert_array_equal(summary.to_frame("polars")["estimate"][1:], fitted.coef_)
    assert "90% lower" in str(summary)
    assert f"outliers {fitted.outliers_.sum()} of 120" in str(summary)
    assert "&lt;b&gt;dose" in summary._repr_html_()


@pytest.mark.parametrize("model", MODELS)
def test_dates_text_and_masked_values_are_refused_by_name(model):
    days = np.datetime64("2025-01-01", "ms") + np.arange(120).astype("m8[D]")
    masked = np.ma.masked_greater(Y, 2)
    for X, y, cause in [
        (pd.DataFrame({"day": days}), Y, "dates or durations in column 'day'"),
        (pl.DataFrame({"age": Y, "day": days}), Y, "dates or durations in column 'day'"),
        (days[:, None], Y, "X holds dates"),
        (Y[:, None], pl.Series(days), "y holds dates"),
        (pd.DataFrame({"age": Y, "shop": "north"}), Y, "column 'shop'"),
        (masked[:, None], Y, "X contains NaN"),
        (Y[:, None], masked, "y contains NaN"),
    ]:
        with pytest.raises(ValueError, match=cause):
            clone(model).fit(X, y)
