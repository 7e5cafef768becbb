"""`LocalRegressor` with a logit or a log link."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import expit

from steadfit import LocalRegressor, load, save

FAMILIES = {"binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def draw(family, seed, features=1, rows=500):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(rows, features))
    eta = 1.5 * np.sin(6 * X[:, 0])
    if family == "poisson":
        return X, 1.0 * rng.poisson(np.exp(eta)), np.exp(eta)
    return X, 1.0 * (rng.uniform(size=rows) < expit(eta)), expit(eta)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_widest_fit_is_the_generalised_linear_model(family):
    X, y, _ = draw(family, 0, 2)
    model = LocalRegressor(span=1.0, kernel="uniform", family=family).fit(X, y)
    glm = sm.GLM(y, sm.add_constant(X), FAMILIES[family]).fit()
    # y is pulled towards its mean by a quarter of a row in 500.
    np.testing.assert_allclose(model.predict(X), glm.fittedvalues, rtol=3e-3)
    gain = FAMILIES[family].variance(glm.fittedvalues)
    np.testing.assert_allclose(model.slopes(X), np.outer(gain, glm.params[1:]), rtol=5e-3)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("features", [1, 2])
def test_intervals_hold_the_mean_and_new_rows(family, features):
    means, rows = [], []
    for seed in range(24 // features):
        X, y, mean = draw(family, seed, features)
        model = LocalRegressor(family=family).fit(X[:350], y[:350])
        band, wide = model.predict_interval(X), model.predict_interval(X, kind="prediction")
        assert 0 < band.lower.min() < band.upper.max() < (1 if family == "binomial" else np.inf)
        assert np.mean((band.fit - mean) ** 2) < 0.4 * mean.var()
        means.append((band.lower <= mean) & (mean <= band.upper))
        rows.append(((wide.lower <= y) & (y <= wide.upper))[350:])
    assert 0.92 <= np.mean(means) <= 0.995
    assert np.mean(rows) >= 0.95


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ones", [0, 30])
def test_runs_of_zeros_stay_finite(family, ones):
    X, y = np.arange(100.0)[:, None], 1.0 * (np.arange(100) >= 100 - ones)
    for span in (None, 0.1):
        band = LocalRegressor(span=span, family=family).fit(X, y).predict_interval(X)
        assert np.isfinite(band).all()
        assert 0 < band.fit[10] < 0.02


def test_robust_counts_ignore_a_fill_value():
    X, y, mean = draw("poisson", 1)
    y = np.random.default_rng(0).poisson(20 * mean) * 1.0
    y[:5] = 999_999
    fit = LocalRegressor(family="poisson", robust_iterations=3).fit(X, y).predict(X)
    assert np.abs(fit / (20 * mean) - 1).mean() < 0.06


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_model_keeps_its_link(family, tmp_path):
    X, y, _ = draw(family, 2)
    model = LocalRegressor(family=family).fit(X, y, np.linspace(1, 2, len(y)))
    save(model, tmp_path / "model.steadfit")
    loaded = load(tmp_path / "model.steadfit")
    np.testing.assert_allclose(loaded.predict_interval(X), model.predict_interval(X), 1e-10)
    assert "link" in str(loaded.summary())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"family": "binomial"}, "between 0 and 1"),
        ({"family": "poisson"}, "zero or more"),
        ({"family": "binomial", "robust_iterations": 1}, "rarer outcome"),
        ({"family": "gamma"}, "family"),
    ],
)
def test_a_wrong_family_is_named(options, cause):
    with pytest.raises(ValueError, match=cause):
        LocalRegressor(**options).fit(np.arange(9.0)[:, None], np.arange(9.0) - 1)


@pytest.mark.parametrize("level", [0.05, 5.0])
def test_outliers_are_judged_by_their_deviance(level):
    rng = np.random.default_rng(20)
    X = rng.uniform(size=(1000, 1))
    y = rng.poisson(level * np.exp(3 * X[:, 0]))
    y[:3] += round(60 * level) + 10
    model = LocalRegressor(span=0.5, family="poisson").fit(X, y)
    assert 3 <= model.summary().n_outliers <= 10
