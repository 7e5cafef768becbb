"""The curve that `smooth` chooses, on simulated rows whose true mean is known."""

import json
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.signal import lfilter
from scipy.special import expit
from scipy.stats import gmean

from steadfit import lowess
from steadfit.local.averaged import fitting
from steadfit.local.averaged.ladder import Ladder
from steadfit.local.averaged.passes import radii_holding
from steadfit.local.curve import mean_curves

MGCV = json.loads((Path(__file__).parents[1] / "fixtures/curves.json").read_text())
GRID = np.linspace(0, 1, 200)


def mean_curve(*arguments, **settings):
    return mean_curves(*arguments, **settings)[0]


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def held(curve, truth):
    return np.mean((curve.lower <= truth) & (truth <= curve.upper))


def says(curve, words):
    return any(words in note for note in curve.notes)


def test_the_candidates_equal_weighted_least_squares():
    rng = np.random.default_rng(0)
    x, weights, variances = np.sort(rng.uniform(size=60)), *rng.uniform(0.2, 3, (2, 60))
    y, radii = np.sin(5 * x) + rng.normal(size=60), np.array([[0.2], [0.5], [3.0]]).repeat(60, 1)
    table = Ladder(x, radii, None).fit(y, weights, variances, slice(0, 3))
    for degree, rung, at in np.ndindex(3, 3, 60):
        kernel = np.clip(1 - np.abs((x - x[at]) / radii[rung, at]) ** 3, 0, None) ** 3
        design = np.vander(x - x[at], degree + 1, increasing=True)
        inverse = np.linalg.inv(design.T * (kernel * weights) @ design)
        lines = inverse @ design.T * (kernel * weights)
        exact = [lines[0] @ y, inverse[0, 0], *(lines[:2] ** 2 @ variances), 0][:4]
        if at in (0, 59):
            np.testing.assert_allclose(table[:, degree, rung, at], exact, rtol=1e-7)
        else:  # It may be interpolated, and then errs by a small share of its standard error.
            assert abs(table[0, degree, rung, at] - exact[0]) < 0.05 * np.sqrt(exact[2])


def test_independent_noise_is_smoothed_as_well_as_by_mgcv():
    x, rng, ratios, coverage = np.array(MGCV["x"]), np.random.default_rng(0), [], []
    for name, truth in MGCV["truths"].items():
        curves = [mean_curve(x, truth + 0.4 * np.array(z), x) for z in MGCV["normal"]]
        ratios.append(np.mean([rmse(c.fit, truth) for c in curves]) / MGCV["continuous"][name])
        fresh = truth + 0.4 * rng.normal(size=(8, len(x)))  # The curves above share their noise.
        coverage += [held(mean_curve(x, y, x), truth) for y in fresh]
    assert gmean(ratios) < 1.02
    assert max(ratios) < 1.25
    assert 0.93 <= np.mean(coverage) <= 0.98


def test_probabilities_are_smoothed_as_well_as_by_mgcv():
    x, ratios = np.array(MGCV["x"]), []
    for name, truth in MGCV["truths"].items():
        chance = expit(truth)
        curves = [mean_curve(x, 1.0 * (u < chance), x) for u in MGCV["uniform"]]
        ratios.append(np.mean([rmse(c.fit, chance) for c in curves]) / MGCV["binary"][name])
        assert all(curve.lower.min() > 0 and curve.upper.max() < 1 for curve in curves)
    assert gmean(ratios) < 1.1


@pytest.mark.parametrize("ones", [0, 1, 60, 200])
def test_a_probability_stays_finite_through_runs(ones):
    y = 1.0 * (np.arange(200) >= 200 - ones)
    curve = mean_curve(GRID, y, GRID, family="binomial")
    assert np.isfinite(curve[:6]).all()
    assert abs(curve.fit[20] - y[20]) < 0.02
    assert curve.upper[20] - curve.lower[20] < 0.2


@pytest.mark.parametrize("rho", [0.3, 0.8])
@pytest.mark.parametrize("rows", [300, 3000])
def test_correlated_noise_is_allowed_for(rho, rows):
    rng, ratios, coverage = np.random.default_rng(1), [], []
    for run in range(10):
        x = np.sort(rng.choice((1 + run % 2) * rows, rows, replace=False)) * 1.0
        truth = np.sin(7 * x / x[-1])
        y = truth + lfilter([0.4 * np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=rows))
        curve, spans = mean_curve(x, y, x), np.geomspace(0.05, 1, 12)
        best = min(rmse(lowess(x, y, span=span, robust_iterations=0), truth) for span in spans)
        ratios.append(rmse(curve.fit, truth) / best)
        coverage.append(held(curve, truth))
    assert says(curve, "serially correlated")
    assert gmean(ratios) < 1.25
    assert np.mean(coverage) >= 0.9


def test_correlation_may_fade_with_the_time_between_rows():
    rng, coverage = np.random.default_rng(1), []
    for _ in range(20):
        x = np.sort(rng.uniform(0, 200, 200))
        noise = np.linalg.cholesky(0.8 ** np.abs(x - x[:, None])) @ rng.normal(size=200)
        coverage.append(held(mean_curve(x, np.sin(x / 30) + 0.4 * noise, x), np.sin(x / 30)))
    assert np.mean(coverage) >= 0.9


@pytest.mark.parametrize("noise", [0.0, 0.002, 0.3])
def test_a_wiggly_curve_is_not_taken_for_correlation(noise):
    rng = np.random.default_rng(2)
    doppler = 3 * np.sqrt(GRID * (1 - GRID)) * np.sin(2.1 * np.pi / (GRID + 0.15))
    for truth in (doppler, np.sin(50 * GRID), np.sin(6 * GRID), 1.0 * (GRID > 0.4) - 0.5):
        y = truth + noise * rng.normal(size=200)
        looked, assumed = (mean_curve(GRID, y, GRID, correlation=how) for how in ("auto", None))
        assert rmse(looked.fit, truth) <= 1.03 * rmse(assumed.fit, truth) + 1e-9


def test_among_few_rows_local_wiggles_are_seldom_taken_for_correlation():
    rng, x = np.random.default_rng(19), np.linspace(0, 1, 100)
    doppler = 3 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.15))
    peaks = 3 * np.exp(-(((x - 0.2) / 0.03) ** 2)) + 4 * np.exp(-(((x - 0.7) / 0.02) ** 2))
    for truth in (doppler, peaks):
        curves = [mean_curve(x, truth + 0.4 * rng.normal(size=100), x) for _ in range(20)]
        assert sum(says(curve, "correlated") for curve in curves) <= 2


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, mean: rng.exponential(mean),
        lambda rng, mean: mean * rng.lognormal(-0.5, 1, len(mean)),
        lambda rng, mean: 1.0 * rng.poisson(mean),
        lambda rng, mean: 30.0 * rng.poisson(mean / 30),
        lambda rng, mean: rng.gamma(12, mean / 12),
    ],
    ids=["exponential", "lognormal", "counts", "rare", "proportional"],
)
def test_skewed_amounts_give_their_mean(draw):
    rng, coverage = np.random.default_rng(3), []
    for _ in range(12):
        x = rng.uniform(size=800)
        mean = 3 * np.exp(np.sin(5 * x))
        curve = mean_curve(x, y := draw(rng, mean), x)
        assert curve.lower.min() > 0
        assert curve.fit.mean() == pytest.approx(y.mean(), rel=0.02)
        coverage.append(held(curve, mean))
    assert says(curve, "log link")
    assert np.mean(coverage) >= 0.9


def test_waves_of_cases_have_one_positive_peak():
    cases = (
        "15 13 21 16 16 15 36 45 53 114 155 189 254 740 649 615 636 1841 860 965 684 321 267 182"
    )
    days = np.arange(200.0)
    mean = 3 + 400 * np.exp(-((days - 120) ** 2) / 200)
    epidemic = np.random.default_rng(9).negative_binomial(20, 20 / (20 + mean))
    for y, low, high in ((np.array(cases.split(), float), 700, 1400), (1.0 * epidemic, 360, 450)):
        curve = mean_curve(days[: len(y)], y, days[: len(y)])
        top = curve.fit[curve.fit > 30]
        assert curve.lower.min() > 0
        assert low < top.max() < high
        assert np.count_nonzero(np.diff(np.sign(np.diff(top)))) == 1


@pytest.mark.parametrize("size", [12, 1e3, 1e300])
@pytest.mark.parametrize("rows", [100, 1500])
def test_gross_outliers_cost_little(size, rows):
    rng, ratios = np.random.default_rng(4), []
    for _ in range(8):
        x = rng.uniform(size=rows)
        clean = np.sin(7 * x) + 0.2 * rng.normal(size=rows)
        spoilt = clean + 0.2 * size * (np.arange(rows) < rows // 20)
        plain, curve = (mean_curve(x, y, x) for y in (clean, spoilt))
        ratios.append(rmse(curve.fit, np.sin(7 * x)) / rmse(plain.fit, np.sin(7 * x)))
    assert set(range(rows // 20)) <= set(curve.set_aside.tolist())
    assert says(curve, f"{len(curve.set_aside)} rows were set aside")
    assert gmean(ratios) < 1.3


@pytest.mark.parametrize(
    ("rows", "width", "height"), [(200, 1.5, 5), (3000, 1.5, 5), (100_000, 12, 0.4)]
)
def test_a_narrow_peak_is_kept_and_adjacent_outliers_are_not(rows, width, height):
    x = np.arange(float(rows))
    truth = height * np.exp(-(((x - 0.7 * rows) / width) ** 2) / 2)
    y = truth + 0.1 * np.random.default_rng(5).normal(size=rows)
    y[40:43] += [5, 7, 6]
    curve = mean_curve(x, y, x)
    assert curve.set_aside.tolist() == [40, 41, 42]
    assert curve.fit.max() == pytest.approx(height, rel=0.2)
    assert np.abs(curve.fit[: rows // 2]).max() < 0.15


@pytest.mark.parametrize(
    "heights", [[20] * 5, [300] * 5, [57, 35, 25, 21, 33], [30, -20, 25, 40, -50], [12] * 9]
)
@pytest.mark.parametrize("start", [2, 90])
def test_a_burst_of_outliers_is_set_aside(heights, start):
    y = np.sin(7 * GRID) + 0.2 * np.random.default_rng(16).normal(size=200)
    y[start : start + len(heights)] += 0.2 * np.array(heights)
    curve = mean_curve(GRID, y, GRID)
    assert curve.set_aside.tolist() == list(range(start, start + len(heights)))
    assert np.abs(curve.fit - np.sin(7 * GRID)).max() < 0.3
    assert np.abs(lowess(GRID, y, span="auto") - np.sin(7 * GRID)).max() < 0.3


@pytest.mark.parametrize("rows", [slice(5), slice(-5, None), slice(1, 6)])
@pytest.mark.parametrize("height", [4, 1e9])
def test_a_burst_at_an_end_is_set_aside_and_a_steep_end_is_not(rows, height):
    rng = np.random.default_rng(23)
    y = np.sin(7 * GRID) + 0.2 * rng.normal(size=200)
    for steep in (1 / (GRID + 0.002), 50 * np.exp(80 * (GRID - 1))):
        assert not len(mean_curve(GRID, y + steep, GRID).set_aside)
    y[rows] += height * rng.uniform(1, 2, 5)
    for curve in (mean_curve(GRID, y, GRID).fit, lowess(GRID, y, span="auto")):
        assert np.abs(curve - np.sin(7 * GRID)).max() < 0.5


@pytest.mark.parametrize("height", [10, 40, 1000])
@pytest.mark.parametrize(
    "shape",
    [lambda u: np.exp(-5 * u**2), lambda u: 1 - np.abs(u), lambda u: 1 - u**2],
    ids=["bell", "tent", "arch"],
)
def test_a_peak_of_seven_rows_is_kept(shape, height):
    x = np.arange(100.0)
    peak = height * np.maximum(shape((x - 60) / 4), 0)
    for seed in range(3):
        y = 5 * np.sin(x / 20) + peak + np.random.default_rng(seed).normal(size=100)
        curve = mean_curve(x, y, x)
        assert not len(curve.set_aside)
        assert curve.fit[60] - 5 * np.sin(3) > 0.6 * height


def test_outliers_that_overlap_a_skewed_tail_cost_little():
    rng, ratios = np.random.default_rng(17), []
    for _ in range(6):
        x = rng.uniform(size=2000)
        mean = 3 * np.exp(np.sin(5 * x))
        clean = rng.exponential(mean)
        spoilt = np.r_[rng.uniform(50, 200, 80), clean[80:]]
        ratios.append(np.divide(*(rmse(mean_curve(x, y, x).fit, mean) for y in (spoilt, clean))))
    assert gmean(ratios) < 1.3


@pytest.mark.parametrize("rows", [100, 600, 4000])
@pytest.mark.parametrize("share", [0.1, 0.3])
def test_mostly_zero_amounts_keep_their_mean(rows, share):
    rng, kept = np.random.default_rng(18), []
    for _ in range(8):
        x = rng.uniform(size=rows)
        y = (rng.uniform(size=rows) < share) * rng.exponential(np.exp(np.sin(5 * x)))
        kept.append(mean_curve(x, y, x).fit.mean() / y.mean())
    assert np.mean(kept) == pytest.approx(1, abs=0.02)


def test_robust_follows_the_bulk_or_keeps_every_row():
    rng = np.random.default_rng(6)
    x = rng.uniform(size=2000)
    y = np.sin(6 * x) + 0.2 * rng.normal(size=2000) + 2 * (rng.uniform(size=2000) < 0.1)
    assert rmse(mean_curve(x, y, x, robust=True).fit, np.sin(6 * x)) < 0.03
    assert mean_curve(x, y, x, robust=False).fit.mean() == pytest.approx(y.mean(), abs=0.01)


def test_a_gap_holds_no_dive_and_a_wide_band():
    x = np.array([0, 20, 40, 60, 80, 100, 140, 180, 220, 900, 980, 1140.0])
    y = np.array([0.91, 0.9, 0.85, 0.83, 0.78, 0.75, 0.6, 0.48, 0.24, 0.19, 0.16, 0.12])
    curve = mean_curve(x, y, np.linspace(220, 900, 69))
    assert 0.17 < curve.fit.min() < curve.fit.max() < 0.3
    widths = curve.upper - curve.lower
    assert widths[34] > 2 * max(widths[0], widths[-1])


def test_few_distinct_x_give_a_smooth_curve_in_any_row_order():
    table = sm.datasets.randhie.load_pandas().data
    x, y = table.disea.to_numpy(), table.mdvis.to_numpy(float)
    curve = mean_curve(x, y, 58 * GRID)
    assert curve.lower.min() > 0
    assert 0 < np.diff(curve.fit).min() < np.diff(curve.fit).max() < 0.2
    order = y.argsort()
    np.testing.assert_allclose(mean_curve(x[order], y[order], 58 * GRID).fit, curve.fit, rtol=1e-6)


@pytest.mark.parametrize("settings", [{}, {"span": 0.3}, {"family": "poisson"}, {"robust": True}])
def test_slopes_are_the_derivative_and_their_intervals_hold(settings):
    rng, coverage, truth = np.random.default_rng(7), [], 6 * np.cos(6 * GRID)
    for _ in range(10):
        x = rng.uniform(size=400)
        curve = mean_curve(x, 3 + np.sin(6 * x) + 0.3 * rng.normal(size=400), GRID, **settings)
        assert rmse(curve.slope[1:-1], np.gradient(curve.fit, GRID)[1:-1]) < 0.05
        widths = curve.upper - curve.lower
        assert np.median(np.abs(np.diff(widths, 2))) < 0.01 * widths.mean()
        coverage.append((curve.slope_lower <= truth) & (truth <= curve.slope_upper))
    assert np.mean(coverage) >= 0.9


@pytest.mark.parametrize("settings", [{}, {"span": 0.4}])
def test_a_periodic_curve_meets_itself(settings):
    rng = np.random.default_rng(8)
    x, at = rng.uniform(-360, 720, 400), np.array([0, 360, 1e-4, 360 - 1e-4, 40.0])
    y = 7 + 2 * np.cos(np.radians(x - 40)) + rng.normal(size=400)
    curve = mean_curve(x, y, at, period=360, **settings)
    assert np.ptp(np.array(curve[:6])[:, :4], axis=1).max() < 1e-4
    assert curve.fit[-1] == pytest.approx(9, abs=0.4)


def test_precision_weights_help_and_their_size_does_not_matter():
    rng = np.random.default_rng(9)
    x, weights = rng.uniform(size=600), 10 ** rng.uniform(-2, 1, 600)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=600) / np.sqrt(weights)
    weighted, huge, plain = (
        mean_curve(x, y, x, weights=w) for w in (weights, 1e300 * weights, None)
    )
    assert rmse(weighted.fit, np.sin(6 * x)) < 0.5 * rmse(plain.fit, np.sin(6 * x))
    np.testing.assert_allclose(huge[:6], weighted[:6], atol=1e-7)


@pytest.mark.parametrize("passes", [0, 2])
def test_a_given_span_is_the_exact_local_regression(passes):
    rng = np.random.default_rng(10)
    x = rng.uniform(size=300)
    y = np.sin(6 * x) + 0.2 * rng.standard_t(3, 300)
    curve = mean_curve(x, y, GRID, span=0.35, degree=2, robust=passes)
    exact = lowess(x, y, span=0.35, degree=2, robust_iterations=passes, at=GRID)
    np.testing.assert_allclose(curve.fit, exact, atol=1e-9)
    assert (curve.span, curve.degree) == (0.35, 2)


@pytest.mark.parametrize("factor", [1e-18, 3.7, 1e18])
def test_units_do_not_matter(factor):
    rng = np.random.default_rng(11)
    x = rng.uniform(size=300)
    for y in (np.sin(6 * x) + 0.3 * rng.normal(size=300), rng.exponential(1 + x)):
        plain, scaled = mean_curve(x, y, GRID), mean_curve(x / factor, y * factor, GRID / factor)
        np.testing.assert_allclose(np.array(scaled[:3]) / factor, plain[:3], atol=1e-6)
        np.testing.assert_allclose(np.array(scaled[3:6]) / factor**2, plain[3:6], atol=1e-5)


def test_pooling_moves_the_curve_by_a_small_share_of_its_error(monkeypatch):
    rng = np.random.default_rng(12)
    x = rng.uniform(size=5000)
    y = np.sin(9 * x) + 0.3 * rng.normal(size=5000)
    pooled = mean_curve(x, y, GRID)
    monkeypatch.setattr(fitting, "CELLS", 5000)
    exact = mean_curve(x, y, GRID)
    assert 0 < np.max(np.abs(pooled.fit - exact.fit) / (exact.upper - exact.fit)) < 0.15


@pytest.mark.parametrize(("cycles", "noise", "error"), [(300, 0.3, 0.05), (2, 1e-4, 1e-5)])
def test_pooling_does_not_limit_the_detail(cycles, noise, error):
    rng = np.random.default_rng(13)
    x = rng.uniform(size=100_000)
    truth = np.sin(2 * np.pi * cycles * x)
    curve = mean_curve(x, truth + noise * rng.normal(size=len(x)), x)
    assert rmse(curve.fit, truth) < error
    assert held(curve, truth) >= 0.9


def test_a_season_is_named_and_averaged_away_if_it_cannot_be_drawn():
    days = np.arange(730.0)
    trend, week = np.sin(days / 200), np.where(days % 7 < 2, 2.5, -1)
    y = trend + week + 0.3 * np.random.default_rng(14).normal(size=730)
    curve = mean_curve(days, y, days)
    assert says(curve, "every 7 steps")
    assert says(curve, "stl")
    assert rmse(curve.fit, trend) < 0.06
    assert rmse(mean_curve(days, y, days, span=0.006).fit, trend + week) < 0.8
    assert not says(mean_curve(days, y - week, days), "season")


@pytest.mark.parametrize("settings", [{}, {"span": 0.2}, {"period": 365.0}, {"family": "poisson"}])
def test_the_curve_does_not_depend_on_where_it_is_read(settings):
    days = np.arange(730.0)
    y = 9 + np.sin(days / 200) + np.sin(days) + 0.3 * np.random.default_rng(15).normal(size=730)
    everywhere = np.array(mean_curve(days, y, days, **settings)[:6])
    for places in ([333], slice(None, None, 4)):
        part = mean_curve(days, y, days[places], **settings)
        np.testing.assert_allclose(part[:6], everywhere[:, places], atol=1e-9)


@pytest.mark.parametrize("seed", range(60))
def test_awkward_tables_give_finite_ordered_bounds(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([4, 5, 9, 30])
    x = [np.arange(rows) % 2, rng.lognormal(0, 4, rows), np.r_[rng.uniform(size=rows - 1), 1e9]]
    y = [np.zeros(rows), np.full(rows, -3.3), rng.poisson(0.4, rows), rng.lognormal(0, 5, rows)]
    settings = [{}, {"robust": True}, {"span": 0.01}, {"period": 0.7}, {"correlation": "ar1"}]
    x, y = 1.0 * x[seed % 3], 1.0 * y[seed % 4]
    curve = mean_curve(x, y, np.ptp(x) * (3 * GRID - 1), **settings[seed % 5])
    assert np.isfinite(curve[:6]).all()
    assert np.all((curve.lower <= curve.fit) & (curve.fit <= curve.upper))


@pytest.mark.parametrize(
    ("x", "y", "settings", "cause"),
    [
        ([1, 2, 3], [1, 2, 3], {}, "at least 4 rows"),
        ([1, 1, 1, 1], [1, 2, 3, 4], {}, "x is the same"),
        ([1, 2, 3, 4], [1, 2, -3, 4], {"family": "poisson"}, "zero or more"),
        ([1, 2, 3, 4], [0, 1, 2, 1], {"family": "binomial"}, "between 0 and 1"),
        ([1, 2, 3, 4, 5], [1, 2, 1e300, 4, 3], {"robust": False}, "too far"),
        ([1, 2, 3, 4], [1, 2, 3, 4], {"robust": "yes"}, "robust"),
    ],
)
def test_what_cannot_be_smoothed_is_named(x, y, settings, cause):
    with pytest.raises(ValueError, match=cause):
        mean_curve(np.array(x, float), np.array(y, float), GRID, **settings)


@pytest.mark.parametrize("size", [0.5, 2.0, 11.3, 39.0, 80.0])
def test_a_radius_holds_its_share_of_the_ranks(size):
    rng = np.random.default_rng(21)
    x, ranks = np.sort(rng.uniform(size=20)), rng.uniform(1, 3, 20).cumsum()
    radii = radii_holding(x[None], ranks[None], np.array([[size]]), x[None])[0, 0]
    size = min(size, np.ptp(ranks))
    starts = np.append(ranks[ranks < ranks[-1] - size], ranks[-1] - size)
    left, right = np.interp(starts, ranks, x), np.interp(starts + size, ranks, x)
    between = np.interp(x, (left + right) / 2, (right - left) / 2)
    np.testing.assert_allclose(radii, np.max([between, right[0] - x, x - left[-1]], axis=0))
