"""Local regression against statsmodels' lowess and KernelReg."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.nonparametric.kernel_regression import KernelReg
from statsmodels.nonparametric.smoothers_lowess import lowess as their_lowess

import steadfit

ROWS = 600
LAYOUTS = {
    "uniform": lambda rng: rng.uniform(0, 10, ROWS),
    "skewed": lambda rng: rng.lognormal(0, 1.5, ROWS),
    "clustered": lambda rng: rng.choice([0.0, 1.0, 8.0, 30.0], ROWS) + rng.normal(0, 0.05, ROWS),
}


def series(layout):
    rng = np.random.default_rng(0)
    x = LAYOUTS[layout](rng)
    return x, np.sin(np.arcsinh(x) * 2) + 0.2 * rng.standard_t(3, ROWS)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("span", [0.05, 0.3, 2 / 3, 1.0])
@pytest.mark.parametrize("iterations", [0, 1, 3])
def test_lowess_at_the_rows(layout, span, iterations):
    x, y = series(layout)
    expected = their_lowess(y, x, frac=span, it=iterations, return_sorted=False)
    fit = steadfit.lowess(x, y, span=span, robust_iterations=iterations)
    assert_allclose(fit, expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_lowess_and_the_estimator_at_new_points(layout):
    x, y = series(layout)
    at = np.quantile(x, np.linspace(0.01, 0.99, 40))
    expected = their_lowess(y, x, frac=0.3, it=3, xvals=at)
    assert_allclose(steadfit.lowess(x, y, span=0.3, at=at), expected, rtol=0, atol=1e-7)
    model = steadfit.LocalRegressor(span=0.3, robust_iterations=3).fit(x[:, None], y)
    assert_allclose(model.predict(at[:, None]), expected, rtol=0, atol=1e-7)


def test_lowess_has_the_same_defaults():
    x, y = series("uniform")
    expected = their_lowess(y, x, return_sorted=False)
    assert_allclose(steadfit.lowess(x, y), expected, rtol=0, atol=1e-7)


@pytest.mark.parametrize("features", [1, 2, 3])
@pytest.mark.parametrize(("degree", "reg_type"), [(0, "lc"), (1, "ll")])
def test_gaussian_bandwidth_matches_kernel_reg(features, degree, reg_type):
    rng = np.random.default_rng(features)
    units = np.array([1.0, 20.0, 0.1])[:features]
    X, X_new = (rng.uniform(-2, 2, (rows, features)) * units for rows in (300, 40))
    y = np.sin(X / units).sum(axis=1) + rng.normal(0, 0.2, 300)
    bandwidth = np.array([0.4, 0.7, 0.5])[:features] * units

    theirs = KernelReg(y, X, "c" * features, reg_type=reg_type, bw=bandwidth, rng=0)
    expected, expected_slopes = theirs.fit(X_new)
    model = steadfit.LocalRegressor(bandwidth=bandwidth, kernel="gaussian", degree=degree).fit(X, y)
    assert_allclose(model.predict(X_new), expected, rtol=0, atol=1e-8)
    if degree == 1:
        assert_allclose(model.slopes(X_new) * units, expected_slopes * units, rtol=0, atol=1e-8)
