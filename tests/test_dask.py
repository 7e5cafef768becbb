"""Fits and predictions on Dask collections, held to the same calls in memory."""

import os
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from steadfit import HuberRegressor, LocalRegressor, MMRegressor
from steadfit.linear.data import partitioned
from steadfit.linear.data.sources import as_data

rng = np.random.default_rng(0)
X = rng.normal(size=(6000, 3)) * [1, 1e4, 1e-3] + [0, 1e6, 0]
Y = X @ [2, 1e-4, 500] + rng.standard_t(2, 6000)
X, Y = X[Y.argsort()], np.sort(Y)  # No partition is like another.
WEIGHTS = rng.integers(0, 4, 6000) * (np.arange(6000) >= 10) / 50
CHUNKS = (0, 10, 3000, 0, 1, 2989)
NAMES = ["a", "b", "c"]


def assert_same_fit(model, X, y, weights=None):
    expected = clone(model).fit(X, y, weights)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7, atol=1e-12)
    assert_allclose(model.covariance_, expected.covariance_, rtol=1e-6, atol=1e-20)
    bounds = [fit.predict_interval(X[:9], kind="prediction") for fit in (model, expected)]
    assert_allclose(*bounds, rtol=1e-7, atol=1e-12)
    assert_array_equal(model.outliers_.compute(), expected.outliers_)
    assert model.summary().r_squared == pytest.approx(expected.summary().r_squared)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    place = {"host": "127.0.0.1", "local_directory": str(tmp_path_factory.mktemp("workers"))}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0", **place
    ) as running:
        yield running


@pytest.fixture
def folder(tmp_path):
    table = pd.DataFrame(X, columns=NAMES).assign(y=Y, note="unused")
    for part, rows in enumerate(np.split(np.arange(6000), np.cumsum(CHUNKS)[1:-1])):
        table.iloc[rows].to_parquet(tmp_path / f"{part}.parquet", index=False)
    return tmp_path


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    "settings",
    [{}, {"delta": 0.5}, {"scale": "sklearn", "alpha": 2.0}, {"covariance": "classical"}],
)
def test_sorted_uneven_and_empty_partitions(settings, weights):
    lazy = da.from_array(X, (CHUNKS, 2)), da.from_array(Y, 1700)
    assert_same_fit(HuberRegressor(**settings).fit(*lazy, weights), X, Y, weights)


def test_collinear_columns_and_a_level_that_the_sample_misses():
    wide = np.column_stack([X, X[:, 0], np.arange(6000) // 3 == 1000])
    assert_same_fit(HuberRegressor().fit(da.from_array(wide, (900, -1)), Y), wide, Y)


@pytest.mark.parametrize("y", [Y, np.round(Y / 3), 2 * X[:, 0] + 9.0 * (np.arange(6000) % 50 == 0)])
def test_quantiles_stay_exact_when_the_client_takes_few_residuals(monkeypatch, y):
    monkeypatch.setattr(partitioned, "_MOST_RESIDUALS", 30)
    features = X if len(set(y)) > 1000 else np.sign(X[:, :1])
    assert_same_fit(HuberRegressor().fit(da.from_array(features, (2500, -1)), y), features, y)


def test_a_parquet_folder_on_a_cluster(cluster, folder):
    with Client(cluster):
        table = dd.read_parquet(folder)
        model = HuberRegressor().fit(table[NAMES], table["y"])
        frame = pd.DataFrame(X, columns=NAMES)
        assert_same_fit(model, frame, Y)
        assert_allclose(model.predict(table[NAMES]).compute(), model.predict(frame))
    assert pickle.loads(pickle.dumps(model)).outliers_ is None


def test_a_worker_that_ends_during_a_fit(cluster, tmp_path):
    def read(block):
        with open(tmp_path / "reads", "ab") as log:
            log.write(b".")
        if (tmp_path / "reads").stat().st_size > 14 and not (tmp_path / "ended").exists():
            (tmp_path / "ended").touch()
            os._exit(1)
        return block

    with Client(cluster):
        lazy = da.from_array(X, (1000, -1)).map_blocks(read, meta=X[:0])
        assert_same_fit(HuberRegressor().fit(lazy, da.from_array(Y, 1000)), X, Y)
    assert (tmp_path / "ended").exists()


@pytest.mark.parametrize("model", [HuberRegressor(), MMRegressor(), LocalRegressor(span=0.3)])
def test_predictions_are_lazy_and_the_model_is_in_the_graph_once(cluster, model):
    model.fit(X, Y)
    lazy = model.predict(da.from_array(X[:200], ((0, *[5] * 40), -1)))
    assert lazy.shape == (200,)
    graph = dict(dask.optimize(lazy)[0].dask)
    sizes = sorted(len(pickle.dumps(task)) for task in graph.values())
    assert sizes[-2] < 2000
    with Client(cluster):
        assert_allclose(lazy.compute(), model.predict(X[:200]))


def test_what_cannot_be_distributed_is_refused():
    lazy, holed = da.from_array(X, (2000, -1)), X.copy()
    holed[4005, 1] = np.nan
    for model, arguments, cause in [
        (HuberRegressor(scale="mad"), (lazy, Y), 'scale="mad"'),
        (MMRegressor(), (lazy, Y), "in memory"),
        (LocalRegressor(), (lazy, Y), "in memory"),
        (HuberRegressor(), (lazy, Y[1:]), "y has 5999 values"),
        (HuberRegressor(), (lazy, Y, 0 * Y), "zero in every row"),
        (HuberRegressor(), (lazy[:0], Y[:0]), "no rows"),
        (HuberRegressor(), (da.from_array(holed, 2000), Y), "partition 2, X contains NaN in row 5"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments)


TABLE = pd.DataFrame(X, columns=NAMES).assign(
    y=Y, w=1 + np.arange(6000) % 3, g=np.random.default_rng(1).integers(0, 40, 6000)
)
SHUFFLES = {
    "set_index": lambda table: table.set_index("g"),
    "sort_values": lambda table: table.sort_values("g"),
    "merge": lambda table: table.merge(
        dd.from_pandas(pd.DataFrame({"g": range(40), "other": 1.0}), 3), broadcast=False
    ),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_columns_stay_paired_after_a_shuffle(shuffle):
    table = SHUFFLES[shuffle](dd.from_pandas(TABLE, 6))
    expected = HuberRegressor().fit(X, Y, TABLE["w"])
    model = HuberRegressor().fit(table[NAMES], table["y"], table["w"])
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    both = table.assign(fit=model.predict(table[NAMES])).compute()
    assert_allclose(both["fit"], model.predict(both[NAMES]))
    residuals = (table["y"] - model.predict(table[NAMES])).compute()
    assert_allclose(np.sort(residuals), np.sort(Y - expected.predict(X)), atol=1e-6)
    for weights, in_memory in ((None, None), (table["w"], TABLE["w"])):
        score = model.score(table[NAMES], table["y"], weights)
        assert score == pytest.approx(expected.score(X, Y, in_memory))


def test_and_after_a_shuffle_between_workers(cluster):
    with Client(cluster):
        table = SHUFFLES["merge"](dd.from_pandas(TABLE, 4))
        model = HuberRegressor(covariance=None).fit(table[NAMES], table["y"])
    assert_allclose(model.coef_, HuberRegressor().fit(X, Y).coef_, rtol=1e-7)


@pytest.mark.parametrize("ways", [["firm"], ["firm", "g"]])
def test_clustered_errors_between_workers_after_a_shuffle(cluster, ways):
    whole = TABLE.assign(firm=[f"firm {i % 70}" for i in range(6000)])
    expected = HuberRegressor().fit(X, Y, groups=whole[ways])
    with Client(cluster):
        table = dd.from_pandas(whole, 4).sort_values("a")
        model = HuberRegressor().fit(table[NAMES], table["y"], groups=table[ways])
    assert_allclose(model.covariance_, expected.covariance_, rtol=1e-6)
    assert_allclose(model.summary().upper, expected.summary().upper, rtol=1e-6)


def test_columns_that_were_shuffled_apart_are_refused_until_they_are_persisted():
    table = dd.from_pandas(TABLE, 6).set_index("g")
    for y in (table["y"].to_dask_array(), Y):
        with pytest.raises(ValueError, match="X and y cannot be paired"):
            HuberRegressor().fit(table[NAMES].to_dask_array(), y)
    table = table.persist()
    model = HuberRegressor().fit(table[NAMES].to_dask_array(), table["y"].to_dask_array())
    assert_allclose(model.coef_, HuberRegressor().fit(X, Y).coef_, rtol=1e-7)


@pytest.mark.parametrize("lazy", [False, True])
def test_labels_are_cut_with_the_partitions(lazy):
    labels = np.array([f"firm {g}" for g in TABLE["g"]], dtype=object)
    groups = da.from_array(labels, 1700) if lazy else labels
    data = as_data(da.from_array(X, (CHUNKS, -1)), Y, groups=[groups])
    carried = data.reduce(lambda rows: rows.groups[0], combine=np.concatenate)
    assert_array_equal(carried, labels)
