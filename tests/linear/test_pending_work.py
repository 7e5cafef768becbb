"""A fit puts off some work, and holds rows for it. They never leave it, and never change."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import steadfit
from steadfit import HuberRegressor, LeastSquaresRegressor, MMRegressor

MODELS = [HuberRegressor, MMRegressor, LeastSquaresRegressor]
NEW = np.arange(12.0).reshape(4, 3)


def table(rows=400):
    """Its first rows steer a Huber fit, so the summary needs the rows for its notes too."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y = X.sum(axis=1) + rng.normal(size=rows)
    X[: rows // 10, 0] += 30
    return X, y, rng.uniform(1, 2, rows)


def results(model):
    bounds = model.predict_interval(NEW, kind="prediction")
    return str(model.summary()), model.covariance_.tolist(), np.array(bounds).tolist()


def float_arrays(item):
    """Those that can be reached from `item`, past a model's own rule for pickling."""
    buffers = []
    pickle.dumps(vars(item), protocol=5, buffer_callback=buffers.append)
    return [np.asarray(each) for each in buffers if memoryview(each).format == "d"]


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path)


def through_a_model_file(model, path):
    steadfit.save(model, path)
    return steadfit.load(path)


COPIES = {
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "copy": lambda model, _: copy.copy(model),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "joblib": through_joblib,
    "file": through_a_model_file,
}


@pytest.mark.parametrize("way", COPIES)
def test_a_copy_has_the_results_and_none_of_the_rows(way, tmp_path):
    X, y, _ = table(2000)
    model = HuberRegressor().fit(X, y)
    assert max(each.size for each in float_arrays(model)) >= X.size
    other = COPIES[way](model, tmp_path / "model")
    values = np.concatenate([each.ravel() for each in float_arrays(other)])
    assert len(values) < len(y) / 2
    assert np.isin(values, np.append(X, y)).sum() <= X.shape[1]  # The centre may be a median.
    assert results(other) == results(HuberRegressor().fit(X, y))
    assert "steer" in results(other)[0]


@pytest.mark.parametrize("rows", [400, 6000])
@pytest.mark.parametrize("weight_type", [None, "sampling", "precision"])
@pytest.mark.parametrize("make", MODELS)
def test_overwriting_the_data_afterwards_changes_nothing(make, weight_type, rows):
    def fitted(X, y, weights):
        return make(weight_type=weight_type or "auto").fit(X, y, weight_type and weights)

    arrays, expected = table(rows), fitted(*table(rows))
    model = fitted(*arrays)
    for array in arrays:
        array[:] = np.nan
    assert results(model) == results(expected)
    assert_array_equal(model.outliers_, expected.outliers_)


def test_nor_does_overwriting_a_sparse_matrix():
    X, y, _ = table()
    matrix = sparse.csr_array(X)
    expected, model = results(HuberRegressor().fit(matrix, y)), HuberRegressor().fit(matrix, y)
    matrix.data[:] = y[:] = np.nan
    assert results(model) == expected


@pytest.mark.parametrize("first", [400, 6000])
@pytest.mark.parametrize("second", [300, 7000])
@pytest.mark.parametrize("is_asked", [False, True])
def test_a_second_fit_keeps_nothing_of_the_first(first, second, is_asked):
    model, fresh = HuberRegressor().fit(*table(first)[:2]), HuberRegressor().fit(*table(second)[:2])
    if is_asked:
        model.summary()
    model.fit(*table(second)[:2])
    assert_array_equal(model.outliers_, fresh.outliers_)
    assert results(model) == results(fresh)


def test_threads_that_ask_at_once_agree():
    X, y, _ = table()
    asks = [
        lambda model: str(model.summary()),
        lambda model: model.covariance_.tolist(),
        results,
        lambda model: results(pickle.loads(pickle.dumps(model))),
    ]
    expected, start = [ask(HuberRegressor().fit(X, y)) for ask in asks], Barrier(len(asks))

    def together(ask, model):
        start.wait()
        return ask(model)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(asks)) as pool:
            for _ in range(20):
                model = HuberRegressor().fit(X, y)
                assert list(pool.map(together, asks, [model] * len(asks))) == expected
    finally:
        sys.setswitchinterval(interval)
