import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from naive import Naive
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold

from steadfit import LocalRegressor
from steadfit.datasets import load_boston
from steadfit.local.engines.kernels import KERNELS


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("features", [1, 2])
def test_classical_intervals_equal_those_from_the_full_hat_matrix(kernel, features):
    rng = np.random.default_rng(0)
    X, queries = rng.uniform(size=(150, features)).round(2), rng.uniform(size=(20, features))
    y, weights = np.sin(5 * X[:, 0]) + rng.normal(size=150), rng.uniform(0.2, 5, 150)
    options = {"span": 0.6, "degree": 2, "kernel": kernel}
    naive, model = Naive(**options).fit(X, y, weights), LocalRegressor(**options).fit(X, y, weights)
    residual_maker = np.eye(150) - naive.hat(X)
    freedom = naive.w @ residual_maker**2 @ (1 / naive.w)
    variance = naive.w @ (residual_maker @ y) ** 2 / freedom
    spread = naive.hat(queries) ** 2 @ (1 / naive.w)
    for kind, new_row in (("confidence", 0), ("prediction", 1)):
        interval = model.predict_interval(queries, 0.9, kind, method="classical")
        stderr = np.sqrt(variance * (spread + new_row))
        np.testing.assert_allclose(interval.stderr, stderr, rtol=1e-8)
        np.testing.assert_allclose(
            interval.upper, interval.fit + stats.t.ppf(0.95, freedom) * stderr
        )


def simulate(features, noise, options, repeats=60, rows=400):
    """How often the band holds the curve, overall and where the noise is largest."""
    rng = np.random.default_rng(0)
    held = []
    queries = rng.uniform(0.02, 0.98, size=(200, features))

    def curve(X):
        return np.sin(7 * X[:, 0]) + (np.cos(4 * X[:, 1]) if features > 1 else 0)

    for _ in range(repeats):
        X = rng.uniform(size=(rows, features))
        sigma = 0.1 + 0.7 * X[:, 0] ** 2 if noise == "growing" else 0.3
        errors = rng.standard_t(3, rows) if noise == "heavy" else rng.normal(size=rows)
        band = LocalRegressor(**options).fit(X, curve(X) + sigma * errors).predict_interval(queries)
        held.append((band.lower <= curve(queries)) & (curve(queries) <= band.upper))
    return np.mean(held), np.mean(held, axis=0)[queries[:, 0] > 0.8].mean()


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize(
    ("noise", "options"),
    [
        ("even", {}),
        ("growing", {}),
        ("growing", {"degree": 2}),
        ("growing", {"kernel": "gaussian", "bandwidth": "auto"}),
        ("growing", {"robust_iterations": 2}),
        ("heavy", {"robust_iterations": 2}),
    ],
)
def test_adaptive_bands_hold_the_true_curve(features, noise, options):
    overall, noisiest = simulate(features, noise, options)
    assert 0.93 <= overall <= 0.99
    assert noisiest >= 0.90


def tables():
    yield pytest.param(*load_boston()[:2], id="boston")
    yield pytest.param(*load_diabetes(return_X_y=True), id="diabetes")
    for path in sorted((Path(__file__).parents[1] / "fixtures" / "tables").glob("*.csv")):
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        yield pytest.param(table[:, :-1], table[:, -1], id=path.stem)


@pytest.mark.parametrize(("X", "y"), list(tables()))
@pytest.mark.parametrize("robust_iterations", [0, 2])
def test_prediction_intervals_hold_held_out_rows(X, y, robust_iterations):
    held = []
    for seed in range(1 + 600 // len(y)):
        for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
            model = LocalRegressor(robust_iterations=robust_iterations).fit(X[train], y[train])
            interval = model.predict_interval(X[test], kind="prediction")
            held.extend((interval.lower <= y[test]) & (y[test] <= interval.upper))
    assert 0.93 <= np.mean(held) <= 0.97


@pytest.mark.parametrize("method", ["adaptive", "classical"])
def test_no_residual_degrees_of_freedom(method):
    X = np.arange(5.0)[:, None]
    model = LocalRegressor(span=0.7, degree=2).fit(X, [1, 3, 2, 5, 4])
    with pytest.raises(ValueError, match=r"degrees of freedom.*larger span"):
        model.predict_interval(X, method=method)


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_a_constant_target_has_intervals_of_no_width(kind):
    X = np.arange(40.0)[:, None]
    interval = LocalRegressor(span=0.5).fit(X, np.full(40, 4.2)).predict_interval(X, kind=kind)
    np.testing.assert_allclose([interval.lower, interval.upper], 4.2)


def test_bands_on_many_rows_take_linear_memory():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(100_000, 1)), rng.normal(size=100_000)
    model = LocalRegressor(span=0.3).fit(X[:500], y[:500])
    model.predict_interval(X[:500])  # Compile first.
    tracemalloc.start()
    band = model.fit(X, y).predict_interval(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500 * len(y)
    assert np.all(band.lower < band.upper)
    classical = model.predict_interval(X[:500], method="classical")
    assert np.median(classical.stderr) == pytest.approx(np.sqrt(1.4 / 30_000), rel=0.1)


def test_bands_on_tight_clusters_need_no_fits_by_qr(monkeypatch):
    monkeypatch.delattr("steadfit.local.engines.engine.fit_direct")
    rng = np.random.default_rng(0)
    X = 100 * rng.integers(0, 5, (20_000, 1)) + 1e-3 * rng.normal(size=(20_000, 1))
    band = LocalRegressor(span=0.3, degree=2).fit(X, rng.normal(size=len(X))).predict_interval(X)
    assert np.median(band.stderr) < 0.05


def test_bands_on_tight_clusters_hold_the_curve():
    rng, held = np.random.default_rng(0), []
    for _ in range(40):  # A cluster's rows are held or missed together, so one run proves little.
        X = 100 * rng.integers(0, 5, (500, 1)) + 1e-3 * rng.normal(size=(500, 1))
        model = LocalRegressor(span=0.3, degree=2).fit(X, rng.normal(size=len(X)))
        band = model.predict_interval(X[:200])
        held.append((band.lower < 0) & (band.upper > 0))
        assert np.median(band.stderr) < 0.3
    assert 0.93 <= np.mean(held) <= 0.995


def test_the_motorcycle_band_is_narrow_before_the_impact():
    mcycle = json.loads((Path(__file__).parents[1] / "fixtures/local.json").read_text())["mcycle"]
    before, after = (
        LocalRegressor().fit(mcycle["X"], mcycle["y"]).predict_interval([[8], [32]]).stderr
    )
    assert before < after / 4


def test_refitting_forgets_the_old_noise():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(100, 1)), rng.normal(size=100)
    model = LocalRegressor(span=0.5)
    before = model.fit(X, y).predict_interval(X).stderr
    np.testing.assert_allclose(model.fit(X, 10 * y).predict_interval(X).stderr, 10 * before)


@pytest.mark.parametrize("options", [{"level": 95}, {"kind": "tolerance"}, {"method": "exact"}])
def test_a_bad_request_is_named(options):
    model = LocalRegressor(span=1).fit(np.arange(9.0)[:, None], np.arange(9.0) % 2)
    with pytest.raises(ValueError, match=next(iter(options))):
        model.predict_interval([[1.0]], **options)
