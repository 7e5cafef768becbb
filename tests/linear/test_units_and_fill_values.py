"""No column's unit changes a linear fit, and no single y does by its size alone."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from steadfit import (
    HuberElasticNet,
    HuberRegressor,
    LeastSquaresRegressor,
    MMRegressor,
    QuantileRegressor,
)

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
ROBUST = {
    "joint": HuberRegressor(),
    "mad": HuberRegressor(scale="mad"),
    "delta": HuberRegressor(delta=1.0),
    "mm": MMRegressor(),
    "median": QuantileRegressor(),
    "quantile": QuantileRegressor(quantile=0.3),
    "lasso": HuberElasticNet(alpha=0.01, delta=1.0),
}
MODELS = ROBUST | {"ols": LeastSquaresRegressor(), "tuned": HuberElasticNet()}
FILL_VALUES = [-99999999.0, 999999999.0, 1e15, -1e20, 9.96921e36, np.finfo(float).max]


def problem(seed):
    """A tenth of outliers, and columns: two plain, a common dummy, and two of 5 rows and of 1."""
    rng = np.random.default_rng(seed)
    rows = [60, 1000, 1000, 25_000][seed % 4]
    X, rare = np.zeros((rows, 5)), rng.choice(rows, 6, replace=False)
    X[:, :2], X[:, 2] = rng.normal([0, 50], 1, (rows, 2)), rng.random(rows) < 0.3
    X[rare[:5], 3] = X[rare[5], 4] = 1
    return X, X @ [2, -1, 1, 3, 3] + rng.normal(size=rows) + 30 * (rng.random(rows) < 0.1), rng


def results(model, X, y):
    model = clone(model).fit(X, y)
    covariance = model.covariance_
    stderr = 0 * model.coef_ if covariance is None else np.sqrt(covariance.diagonal()[1:])
    return model.coef_, stderr, np.array([model.intercept_, model.scale_])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", MODELS)
def test_rescaling_any_one_column(name, seed):
    X, y, rng = problem(seed)
    expected = results(MODELS[name], X, y)
    takes_sparse = get_tags(MODELS[name]).input_tags.sparse
    for column, exponent in enumerate(rng.permutation([-18, -15, rng.uniform(-9, 9), 15, 18])):
        units = np.where(np.arange(5) == column, 10.0**exponent, 1.0)
        contain = sparse.csr_array if seed == 2 and takes_sparse else np.asarray
        coef, stderr, rest = results(MODELS[name], contain(X * units), y)
        assert_allclose(coef * units, expected[0], atol=1e-5)
        assert_allclose(stderr * units, expected[1], rtol=1e-4)
        assert_allclose(rest, expected[2], atol=1e-5)


def test_and_on_dask_where_the_sample_misses_the_rare_rows():
    X, y, _ = problem(3)
    expected, units = results(HuberRegressor(), X, y), np.array([1, 1, 1, 1e-18, 1e-200])
    coef, stderr, rest = results(HuberRegressor(), da.from_array(X * units, (9000, -1)), y)
    assert_allclose(coef * units, expected[0], atol=1e-5)
    assert_allclose((stderr * units)[:4], expected[1][:4], rtol=1e-4)
    assert_allclose(rest, expected[2], atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ROBUST)
def test_replacing_any_one_y_by_a_fill_value(name, seed):
    X, y, rng = problem(seed)
    for row in (rng.integers(len(y)), X[:, 3].argmax(), X[:, 4].argmax()):
        for fill in rng.choice(FILL_VALUES, 3, replace=False):
            is_row = np.arange(len(y)) == row
            expected = results(ROBUST[name], X, np.where(is_row, np.sign(fill) * 1e5, y))
            coef, stderr, rest = results(ROBUST[name], X, np.where(is_row, fill, y))
            assert_allclose(coef[:4], expected[0][:4], atol=1e-5)
            assert_allclose(stderr[:3], expected[1][:3], rtol=1e-3)
            assert_allclose(rest, expected[2], atol=1e-4)
            assert rest[1] > 0.5


@pytest.mark.parametrize(("quantile", "fill"), [(0.1, -1e20), (0.3, -1e20), (0.9, 9.96921e36)])
def test_a_fill_value_alone_in_its_level_of_a_tall_quantile_fit(quantile, fill):
    X, y, _ = problem(3)
    model, is_alone = QuantileRegressor(quantile=quantile), X[:, 4] == 1
    coef = results(model, X, np.where(is_alone, fill, y))[0]
    assert_allclose(coef[:4], results(model, X, y)[0][:4], atol=1e-8)
    assert coef[4] == pytest.approx(fill)
