"""Outliers of any size, noise that varies, and columns in any units."""

import numpy as np
import pytest

from steadfit import LocalRegressor, lowess


@pytest.mark.parametrize(("rows", "runs"), [(50, 50), (100, 40), (1000, 10)])
def test_a_chosen_span_has_no_spikes(rows, runs):
    rng, spikes = np.random.default_rng(0), 0
    for run in range(runs):
        x = np.sort(rng.uniform(0, 10, rows)) if run % 2 else np.linspace(0, 10, rows)
        noise, spoilt = (0.01, 0.1, 0.3)[run % 3], rng.choice(rows, rows // 20, replace=False)
        y = np.sin(x) + noise * rng.normal(size=rows)
        y[spoilt] = (10, -1e9, 10 ** rng.uniform(1, 6, len(spoilt)), 4, 999)[run % 5]
        spikes += np.abs(lowess(x, y, span="auto") - np.sin(x)).max() > 0.7 + noise
    assert not spikes


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize("row", [0, 3, 100])
@pytest.mark.parametrize("fill", [999_999_999, -1e300])
def test_one_huge_y_does_not_end_robustness(fill, row, iterations):
    x = np.linspace(0, 10, 200)
    y = np.sin(x) + 0.1 * np.random.default_rng(row).normal(size=200)
    y[row] = fill
    model = LocalRegressor(span=0.2, degree=2, robust_iterations=iterations).fit(x[:, None], y)
    curve = lowess(x, y, span=0.2, degree=2, robust_iterations=iterations)
    assert np.abs(curve - np.sin(x)).max() < 0.4
    assert np.sqrt(np.mean((curve - np.sin(x)) ** 2)) < 0.06
    np.testing.assert_allclose(model.predict(x[:, None]), curve, atol=1e-9)


def test_the_band_holds_where_the_noise_is_largest():
    rng, x, held = np.random.default_rng(0), np.linspace(0, 1, 200), []
    mean = 100 + 5000 * np.exp(-((x - 0.5) ** 2) / 0.0128)
    for _ in range(40):
        y = mean * (1 + 0.2 * rng.normal(size=200))
        band = LocalRegressor(robust_iterations=3).fit(x[:, None], y).predict_interval(x[:, None])
        held.append(((band.lower <= mean) & (mean <= band.upper))[90:110])
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("features", [1, 2])
def test_the_local_scale_spares_noisy_rows_and_finds_quiet_outliers(features):
    rng = np.random.default_rng(1)
    X = rng.uniform(size=(900, features))
    is_loud = X[:, 0] > 0.7
    y = X[:, 0] + np.where(is_loud, 1.0, 0.02) * rng.normal(size=900)
    y[outliers := np.flatnonzero(X[:, 0] < 0.5)[:5]] += 0.5
    local, overall, default = (
        LocalRegressor(span=0.3, robust_iterations=3, robust_scale=scale)
        .fit(X, y)
        .state_.robustness
        for scale in ("local", "global", "auto")
    )
    assert not local[outliers].any()
    assert np.mean(local[X[:, 0] > 0.8] == 0) < 0.03 < 0.5 < np.mean(overall[is_loud] == 0)
    np.testing.assert_array_equal(default, overall)


def test_a_chosen_span_can_be_given_back_with_the_local_scale():
    rng = np.random.default_rng(2)
    X = rng.uniform(size=(200, 1))
    y = np.sin(7 * X[:, 0]) + 0.2 * rng.standard_t(2, 200)
    chosen = LocalRegressor(robust_iterations=3).fit(X, y)
    given = LocalRegressor(span=chosen.span_, robust_iterations=3, robust_scale="local").fit(X, y)
    np.testing.assert_allclose(given.predict(X), chosen.predict(X), atol=1e-10)
    np.testing.assert_allclose(lowess(X[:, 0], y, span="auto"), chosen.predict(X), atol=1e-10)


def test_a_chosen_gaussian_bandwidth_is_robust_on_many_rows():
    rng = np.random.default_rng(3)
    X = rng.uniform(size=(6000, 2))
    y = np.sin(6 * X[:, 0]) + 0.3 * rng.normal(size=6000)
    y[-200:] = 50
    model = LocalRegressor(bandwidth="auto", kernel="gaussian", robust_iterations=2).fit(X, y)
    band, truth = model.predict_interval(X[:500]), np.sin(6 * X[:500, 0])
    assert np.abs(band.fit - truth).mean() < 0.05
    assert np.mean((band.lower <= truth) & (truth <= band.upper)) > 0.9


def test_a_two_valued_y_gets_no_passes_by_default():
    x = np.arange(100.0)
    assert lowess(x, x % 10 == 0)[20:80] == pytest.approx(0.1, abs=0.02)
    assert not lowess(x, x % 10 == 0, robust_iterations=3).round(9).any()


def table(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(150, 1 + seed % 3))
    if seed % 3 == 2:
        X[:, 2] *= rng.uniform(size=150) < 0.08  # A column that is mostly zero.
    return rng, X, np.sin(4 * X[:, 0]) + X[:, -1] + 0.1 * rng.normal(size=150)


SETTINGS = [
    {},
    {"span": 0.6, "degree": 2},
    {"bandwidth": "auto", "kernel": "gaussian"},
    {"alpha": 0.01},
]


@pytest.mark.parametrize("seed", range(24))
def test_rescaling_a_column_changes_nothing(seed):
    rng, X, y = table(seed)
    factors = np.ones(X.shape[1])
    factors[-1 if seed % 2 else 0] = 10 ** (rng.choice([-1, 1]) * rng.uniform(9, 18))
    model = LocalRegressor(robust_iterations=2 * (seed >= 12), **SETTINGS[seed % 4])
    plain = model.fit(X, y).predict_interval(X)
    np.testing.assert_allclose(
        model.fit(X * factors, y).predict_interval(X * factors), plain, atol=1e-6
    )


@pytest.mark.parametrize("seed", range(24))
def test_a_fill_value_changes_little(seed):
    rng, X, y = table(seed)
    row, model = rng.integers(150), LocalRegressor(robust_iterations=3, **SETTINGS[seed % 4])
    others = np.arange(150) != row
    clean = model.fit(X[others], y[others]).predict(X[others])
    y[row] = rng.choice([-999, 9999, 999_999_999, 9.96921e36, -3.4e38, 1e300])
    band = model.fit(X, y).predict_interval(X[others])
    assert np.sqrt(np.mean((band.fit - clean) ** 2)) < 0.06
    assert np.median(band.stderr) < 0.1


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_the_size_of_the_weights_changes_nothing(size):
    rng, X, y = table(0)
    weights, model = rng.uniform(0.5, 2, 150), LocalRegressor(robust_iterations=2)
    plain = model.fit(X, y, weights).predict_interval(X)
    np.testing.assert_allclose(model.fit(X, y, size * weights).predict_interval(X), plain, 1e-9)
    assert np.isfinite(model.summary().r_squared)
