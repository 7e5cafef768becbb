"""`GWRegressor` against mgwr and a naive version, and on awkward maps."""

import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from naive_places import gwr_weights, three_surfaces
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import steadfit
from steadfit import GWRegressor

MGWR = json.loads((Path(__file__).parents[1] / "fixtures/geographic.json").read_text())


def gwr(X, y, weights=None, **settings):
    return GWRegressor(coordinates=[0, 1], **settings).fit(X, y, weights)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X[:, 2:]])


def rmse(estimates, truth):
    return np.sqrt(np.mean((estimates - truth) ** 2, axis=0))


@pytest.mark.parametrize("theirs", MGWR["georgia"]["fits"], ids=lambda fit: str(fit["settings"]))
def test_equals_mgwr_on_georgia(theirs):
    data, settings = MGWR["georgia"], theirs["settings"]
    model = gwr(np.column_stack([data[settings["metric"]], data["X"]]), data["y"], **settings)
    ours, summary = model.coefficients(method="classical"), model.summary(method="classical")
    assert_allclose(ours.fit[::8], theirs["coefficients"], rtol=0, atol=1e-7)
    assert_allclose(ours.stderr[::8], theirs["stderr"], rtol=1e-6)
    assert summary.freedom == pytest.approx(theirs["parameters"])
    assert summary.r_squared == pytest.approx(theirs["r_squared"])
    assert_allclose(summary.positive + summary.negative, theirs["significant"], atol=0.02)


@pytest.mark.parametrize("settings", [{"span": 0.2}, {"bandwidth": 0.2, "kernel": "gaussian"}])
def test_weighted_fits_at_new_places_equal_the_naive_ones(settings):
    X, y, _ = three_surfaces(200, 0)
    X[:, 2] = 2000 + 5 * X[:, 2]
    weights, new = np.random.default_rng(1).uniform(0.2, 3, 200), X[:30] + 0.03
    model = gwr(X, y, weights, **settings)
    naive = gwr_weights(X[:, :2], with_ones(X), new[:, :2], weights=weights, **settings)
    ours = model.coefficients(new, method="classical")
    assert_allclose(ours.fit, naive @ y, rtol=1e-7)
    assert_allclose(model.coefficients_at(new[:, :2]), ours.fit)
    to_fit = np.einsum("mt,mtn->mn", with_ones(new), naive)
    assert_allclose(model.predict(new), to_fit @ y, rtol=1e-8)
    scale = ours.stderr / np.sqrt(naive**2 @ (1 / weights))
    assert_allclose(scale, scale[0, 0], rtol=1e-6)
    band = model.predict_interval(new, method="classical")
    assert_allclose(band.stderr, scale[0, 0] * np.sqrt(to_fit**2 @ (1 / weights)), rtol=1e-6)


def test_the_date_line_is_no_edge():
    X, y, _ = three_surfaces(300, 0)
    X[:, :2] = X[:, :2] * [120, 100] - [60, 50]
    across = X.copy()
    across[:, 0] = (X[:, 0] + 360) % 360 - 180
    model = gwr(across, y, metric="haversine", bandwidth=4000)
    naive = gwr_weights(X[:, :2], with_ones(X), X[:, :2], bandwidth=4000, metric="haversine")
    assert_allclose(model.coefficients().fit, naive @ y, atol=1e-8)
    assert gwr(across, y, metric="haversine").span_ == gwr(X, y, metric="haversine").span_
    assert 1000 < gwr(across, y, metric="haversine", bandwidth="auto").bandwidth_ < 4000


def test_the_chosen_span_is_near_the_best():
    X, y, truth = three_surfaces(600, 0)

    def error(**settings):
        return rmse(gwr(X, y, **settings).coefficients_at(X[:, :2]), truth).sum()

    assert error() < 1.1 * min(error(span=k / 600) for k in (15, 22, 33, 50, 75, 110))


@pytest.mark.parametrize("settings", [{}, {"robust_iterations": 2}, {"multiscale": True}])
def test_intervals_cover(settings):
    held = []
    for seed in range(4):
        X, y, truth = three_surfaces(600, seed)
        model, mean = gwr(X[:400], y[:400], **settings), (with_ones(X) * truth).sum(axis=1)
        pairs = [
            (model.coefficients(X), truth),
            (model.predict_interval(X[400:]), mean[400:]),
            (model.predict_interval(X[400:], kind="prediction"), y[400:]),
        ]
        held.append(np.hstack([((i.lower < v) & (v < i.upper)).mean(axis=0) for i, v in pairs]))
        assert (pairs[0][0].stderr.mean(axis=0) < 3 * rmse(pairs[0][0].fit, truth)).all()
    assert np.mean(held, axis=0).min() >= 0.9


def test_the_summary_finds_real_effects_and_no_others():
    X, y, _ = three_surfaces(500, 0)
    table = pd.DataFrame(X, columns=["lon", "lat", "a", "b"])
    table["noise"] = np.random.default_rng(5).normal(size=500)
    summary = GWRegressor(coordinates=["lon", "lat"]).fit(table, y).summary()
    assert summary.names == ["intercept", "a", "b", "noise"]
    assert (summary.positive[:2] > 0.9).all()
    assert not summary.significant[:, 3].any()
    assert summary.to_frame().loc["a", "maximum"] == summary.maximum[1] > 4
    assert "above 0" in str(summary)


@pytest.mark.parametrize("multiscale", [False, True])
def test_robustness_resists_outliers(multiscale):
    X, y, truth = three_surfaces(500, 0)
    clean = rmse(gwr(X, y, multiscale=multiscale).coefficients_at(X[:, :2]), truth).sum()
    y[::15] += 40
    model = gwr(X, y, robust_iterations=3, multiscale=multiscale)
    assert rmse(model.coefficients_at(X[:, :2]), truth).sum() < 1.35 * clean


@pytest.mark.parametrize("settings", [{"span": 0.1}, {}, {"multiscale": True}])
def test_constant_and_collinear_columns_give_finite_results(settings):
    X, y, _ = three_surfaces(300, 0)
    east, copy = X[:, 0] > 0.5, np.where(X[:, 1] > 0.5, 2 * X[:, 2], X[:, 3] ** 2)
    X = np.column_stack([X, east, copy, np.full(300, 7.0), X[:, 2] - X[:, 3]])
    model = gwr(X, y + east, **settings)
    coefficients = model.coefficients()
    assert np.isfinite([*coefficients]).all()
    assert np.isfinite([*model.predict_interval(X + 0.01)]).all()
    assert rmse(model.predict(X), y + east) < 0.7
    assert (coefficients.stderr[:, 3] > 0).all()
    assert not coefficients.fit[:, 5:].any()
    assert "'x6' and 'x7'" in " ".join(model.summary().notes)


def test_rows_that_share_a_place_are_left_out_one_at_a_time():
    X, y, _ = three_surfaces(240, 0)
    X[:, :2] = X[:40, :2].repeat(6, axis=0)
    selection, design = gwr(X, y).selection_, with_ones(X)
    for span, score in zip(selection.candidates[-8:], selection.scores[-8:], strict=True):
        hat = np.einsum("mt,mtn->mn", design, gwr_weights(X[:, :2], design, X[:, :2], span))
        assert score == pytest.approx(np.mean(((y - hat @ y) / (1 - hat.diagonal())) ** 2))


@pytest.mark.parametrize("multiscale", [False, True])
def test_coordinates_alone_and_an_exact_fit(multiscale):
    X, y, _ = three_surfaces(100, 0)
    model = gwr(X[:, :2], y, span=0.3, multiscale=multiscale)
    naive = gwr_weights(X[:, :2], np.ones((100, 1)), X[:, :2], 0.3)
    assert_allclose(model.coefficients().fit, naive @ y)
    summary = gwr(X, 1 + 2 * X[:, 2], multiscale=multiscale).summary()
    assert_allclose(summary.median, [1, 2, 0], atol=1e-7)
    assert_array_equal(summary.positive + summary.negative, [1, 1, 0])


@pytest.mark.parametrize("theirs", MGWR["multiscale"], ids=lambda fit: str(fit["seed"]))
def test_multiscale_equals_mgwr_at_its_spans_and_is_as_good_at_ours(theirs):
    X, y, truth = three_surfaces(400, theirs["seed"])
    model = gwr(X, y, multiscale=True)
    assert model.span_[0] > 3 * model.span_[2]
    assert rmse(model.coefficients_at(X[:, :2]), truth).sum() < 1.05 * sum(theirs["rmse"])
    model = gwr(X, y, multiscale=True, span=np.array(theirs["neighbours"]) / 400)
    ours = model.coefficients(method="classical")
    assert_allclose(ours.fit[::16], theirs["coefficients"], atol=0.02)  # mgwr stops early.
    assert_allclose(ours.stderr[::16], theirs["stderr"], rtol=0.05)


def test_multiscale_solves_its_equations():
    X, y, _ = three_surfaces(90, 0)
    X[:, 3] += 2  # Near enough to the intercept that plain backfitting would crawl.
    spans, places, design = (0.9, 0.5, 0.2), X[:, :2], with_ones(X)
    smooth = [gwr_weights(places, design[:, [j]], places, spans[j])[:, 0] for j in range(3)]
    system = np.block([[each * column for column in design.T] for each in smooth])
    for j in range(0, 270, 90):
        system[j : j + 90, j : j + 90] = np.eye(90)
    naive = np.linalg.solve(system, np.vstack(smooth)).reshape(3, 90, 90)
    ours = gwr(X, y, multiscale=True, span=spans).coefficients(method="classical")
    assert_allclose(ours.fit, (naive @ y).T, atol=1e-6)
    hat = np.einsum("it,tin->in", design, naive)
    variance = np.sum((y - hat @ y) ** 2) / (90 - np.trace(hat))
    assert_allclose(ours.stderr, np.sqrt(variance * (naive**2).sum(axis=2)).T, rtol=1e-4)


def test_multiscale_refuses_intervals_past_its_limit_and_still_summarises():
    X, y, _ = three_surfaces(3001, 0)
    model = gwr(X, y, multiscale=True, span=0.03)
    with pytest.raises(ValueError, match="up to 3,000 rows"):
        model.coefficients()
    assert "up to 3,000 rows" in model.summary().notes[0]
    assert model.summary().r_squared > 0.95


def test_memory_is_linear_in_the_rows():
    X, y, _ = three_surfaces(6000, 0)
    gwr(X[:200], y[:200], span=0.3).coefficients()
    tracemalloc.start()
    gwr(X, y, span=0.02).coefficients()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1500 * len(X)


@pytest.mark.parametrize("multiscale", [False, True])
def test_files_pickles_and_clones_give_the_same_results(multiscale, tmp_path):
    X, y, _ = three_surfaces(150, 0)
    settings = {"metric": "haversine", "robust_iterations": 1, "multiscale": multiscale}
    model = gwr(X, y, 1 + np.arange(150) % 3, **settings)
    steadfit.save(model, tmp_path / "model")
    for other in (
        steadfit.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(model)),
        clone(model).fit(X, y, 1 + np.arange(150) % 3),
    ):
        assert_array_equal(other.span_, model.span_)
        assert_allclose(other.predict(X + 0.01), model.predict(X + 0.01), rtol=1e-10)
        assert_allclose(other.coefficients().stderr, model.coefficients().stderr, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"coordinates": ["lon", "lat"]}, "no column 'lon'"),
        ({"coordinates": [0, 9]}, "not 9"),
        ({"coordinates": [1, 1]}, "different columns"),
        ({"span": 0.5, "bandwidth": 1.0}, "not both"),
        ({"span": [0.5, 0.2, 0.1]}, "multiscale=True"),
        ({"span": -1}, "positive"),
        ({"metric": "haversine"}, "longitude, then latitude.*is no latitude"),
        ({"metric": "haversine", "coordinates": [0]}, "two coordinates"),
        ({"kernel": "box"}, "kernel must be"),
    ],
)
def test_errors_name_their_cause(settings, message):
    X, y, _ = three_surfaces(50, 0)
    with pytest.raises(ValueError, match=message):
        GWRegressor(**{"coordinates": [0, 1]} | settings).fit(120 * X, y)


@parametrize_with_checks(
    [GWRegressor(coordinates=[0])],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Weights are precisions, as in R."
    },
)
def test_the_estimator_checks(estimator, check):
    check(estimator)
