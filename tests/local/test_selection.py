import numpy as np
import pytest
from naive import Naive
from scipy.signal import lfilter

from steadfit import LocalRegressor, lowess
from steadfit.local.smoothing.smoother import Smoother


def wave(seed, rows=300, features=1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, features))
    truth = np.sin(9 * X[:, 0])
    return X, truth + 0.3 * rng.normal(size=rows), truth


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


@pytest.mark.parametrize(
    ("features", "options"),
    [
        (1, {}),
        (1, {"degree": 2, "alpha": 0.01}),
        (1, {"degree": 0, "kernel": "uniform"}),
        (2, {}),
        (2, {"degree": 2, "kernel": "gaussian", "alpha": 0.01}),
        (1, {"bandwidth": "auto", "degree": 0, "kernel": "gaussian"}),
        (1, {"bandwidth": "auto", "degree": 0}),
    ],
)
def test_scores_equal_brute_force_leave_one_out(features, options):
    X, y, _ = wave(0, 70, features)
    weights = np.random.default_rng(1).uniform(0.5, 2, 70)
    model = LocalRegressor(**options).fit(X, y, weights)
    parameter, candidates, scores = model.selection_
    for candidate, score in zip(candidates, scores, strict=True):
        errors = Naive(**{**options, parameter: candidate}).fit(X, y, weights).leave_one_out()
        assert score == pytest.approx(np.average(errors**2, weights=weights), rel=1e-7)
    assert getattr(model, f"{parameter}_") == pytest.approx(candidates[scores.argmin()])


@pytest.mark.parametrize(
    "options", [{}, {"bandwidth": "auto", "kernel": "gaussian", "alpha": 0.01}]
)
@pytest.mark.parametrize("features", [1, 2])
def test_the_choice_ignores_units_and_can_be_given_back(options, features):
    X, y, _ = wave(1, features=features)
    units = np.array([1e-6, 1e5])[:features]
    model = LocalRegressor(**options).fit(X, y)
    moved = LocalRegressor(**options).fit(X * units + 3 * units, 1e4 * y - 7)
    np.testing.assert_allclose(
        moved.predict(X * units + 3 * units), 1e4 * model.predict(X) - 7, 1e-6
    )
    given = LocalRegressor(**{**options, "span": model.span_, "bandwidth": model.bandwidth_})
    np.testing.assert_allclose(given.fit(X, y).predict(X), model.predict(X), atol=1e-9)


@pytest.mark.parametrize("size", [8, 1e9])
@pytest.mark.parametrize("seed", range(3))
def test_the_choice_survives_outliers(seed, size):
    X, y, truth = wave(seed)
    y[::10] += size
    assert rmse(lowess(X[:, 0], y, span="auto"), truth) < 0.12


@pytest.mark.parametrize("features", [1, 2])
@pytest.mark.parametrize("decimals", [1, 12])
def test_the_choice_survives_duplicated_rows(features, decimals):
    X, y, _ = wave(2, features=features)
    X = X.round(decimals)
    once = LocalRegressor().fit(X, y).predict(X)
    thrice = LocalRegressor().fit(np.tile(X, (3, 1)), np.tile(y, 3)).predict(X)
    assert rmse(once, thrice) < 0.04


def test_rows_that_agree_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 12, 6000)
    chance = 0.5 + 0.4 * np.sin(2.0 * x)
    fits = lowess(x, rng.uniform(size=6000) < chance, span="auto", robust_iterations=0)
    assert rmse(fits, chance) < 0.04


@pytest.mark.parametrize(("rows", "features", "sample"), [(100_000, 1, 40_000), (6000, 2, 2000)])
def test_large_data_is_scored_on_a_sample(rows, features, sample, monkeypatch):
    scored, sites_at = [], Smoother.sites_at

    def spy(self, index, *rest):
        scored.append(index)
        return sites_at(self, index, *rest)

    monkeypatch.setattr(Smoother, "sites_at", spy)
    X, y, truth = wave(3, rows, features)
    model = LocalRegressor().fit(X, y)
    assert {len(np.unique(index)) for index in scored} == {sample}
    assert np.diff(scored[0]).max() <= 3  # It is spread over all of the rows.
    assert model.selection_.scores.min() == pytest.approx(0.3**2, rel=0.1)
    assert rmse(model.predict(X[:500]), truth[:500]) < 0.06 / (3 - features) ** 2


@pytest.mark.parametrize("options", [{}, {"bandwidth": "auto", "kernel": "gaussian"}])
def test_serial_correlation_is_not_taken_for_signal(options):
    rng, x = np.random.default_rng(0), np.linspace(0, 3, 300)
    held, errors = [], []
    for _ in range(10):
        y = np.sin(3 * x) + lfilter([0.24], [1, -0.6], rng.normal(size=300))
        band = LocalRegressor(**options).fit(x[:, None], y).predict_interval(x[:, None])
        naive = LocalRegressor(correlation=None, **options).fit(x[:, None], y).predict(x[:, None])
        held.append((band.lower <= np.sin(3 * x)) & (np.sin(3 * x) <= band.upper))
        fits = band.fit, lowess(x, y, span="auto"), naive
        errors.append([rmse(fit, np.sin(3 * x)) for fit in fits])
    assert np.mean(held) >= 0.9
    assert np.mean(errors, axis=0)[:2].max() < 0.75 * np.mean(errors, axis=0)[2]


def test_assumed_correlation_needs_one_feature():
    with pytest.raises(ValueError, match="one feature"):
        LocalRegressor(correlation="ar1").fit(*wave(0, 50, 2)[:2])


def test_few_distinct_x_make_no_steps():
    rng = np.random.default_rng(0)
    x, at = rng.integers(0, 6, 3000), np.linspace(0, 5, 501)
    curve = lowess(x, np.sin(x) + 0.1 * rng.normal(size=3000), span="auto", at=at)
    assert np.abs(np.diff(curve)).max() < 0.05
    assert np.abs(curve - np.sin(at)).max() < 0.15


def test_a_learned_metric_needs_room_to_act():
    with pytest.raises(ValueError, match=r"learned.*bandwidth"):
        LocalRegressor(metric="learned", bandwidth=0.3).fit(*wave(0, 50, 2)[:2])


def test_an_exact_line_gets_the_widest_span():
    X = wave(4)[0]
    assert LocalRegressor().fit(X, 3 * X[:, 0] + 1).span_ == 1


@pytest.mark.parametrize(
    "options", [{}, {"span": 0.3}, {"bandwidth": "auto"}, {"robust_iterations": 2}]
)
def test_the_learned_metric_finds_the_relevant_column(options):
    X, y, truth = wave(5, 600, 5)
    model = LocalRegressor(metric="learned", **options).fit(X[:400], y[:400])
    plain = LocalRegressor(**options).fit(X[:400], y[:400])
    assert model.feature_weights_[0] > 4 * model.feature_weights_[1:].max()
    assert model.alpha_ > 0
    assert rmse(model.predict(X[400:]), truth[400:]) < 0.6 * rmse(
        plain.predict(X[400:]), truth[400:]
    )


def test_a_given_ridge_is_kept():
    X, y, _ = wave(6, 100, 3)
    assert LocalRegressor(metric="learned", alpha=0.123).fit(X, y).alpha_ == 0.123


@pytest.mark.parametrize("side", [1, -1])
def test_a_chosen_span_crosses_a_long_gap_without_a_dive(side):
    x = side * np.array([0, 20, 40, 60, 80, 100, 140, 180, 220, 900, 980, 1140.0])
    y = np.array([0.91, 0.9, 0.85, 0.83, 0.78, 0.75, 0.6, 0.48, 0.24, 0.19, 0.16, 0.12])
    at, model = side * np.linspace(220, 900, 69), LocalRegressor().fit(x[:, None], y)
    for curve in (model.predict(at[:, None]), lowess(x, y, span="auto", at=at)):
        np.testing.assert_allclose(curve, np.linspace(curve[0], curve[-1], 69))
        assert 0.17 < curve.min() < curve.max() < 0.32
    chord = np.diff(model.predict(at[[0, -1], None])) / (at[-1] - at[0])
    np.testing.assert_allclose(model.slopes(at[30:31, None])[0], chord)


def test_a_gap_is_bridged_alike_for_one_query_and_for_many():
    rng = np.random.default_rng(22)
    x = rng.uniform(size=600) + 3 * (np.arange(600) % 3 == 0)
    model = LocalRegressor().fit(x[:, None], np.sin(9 * x) + 0.1 * rng.normal(size=600))
    at = np.linspace(-0.1, 4.1, 50)[:, None]
    assert np.abs(model.predict(at[3:-3])).max() < 1.2
    np.testing.assert_allclose(model.predict(at), [model.predict([one])[0] for one in at])
