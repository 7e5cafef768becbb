"""Percentile curves, against the true quantiles of simulated noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter

from steadfit.local.percentiles import percentile_curves

AT = np.linspace(0.005, 0.995, 99)
QUANTILES = np.array([0.05, 0.5, 0.9])
LAWS = {
    "growing noise": lambda x: stats.norm(np.sin(6 * x), 0.1 + x),
    "skewed amounts": lambda x: stats.lognorm(0.9, 0, np.exp(3 * x + np.sin(7 * x))),
    "changing shape": lambda x: stats.gamma(0.6 + 8 * x**2),
    "heavy tails": lambda x: stats.t(2, np.sin(20 * x), 0.3),
}


def curves(x, y, quantiles=QUANTILES, at=AT, **settings):
    """The fit, the slope and their bounds, each with a line for each quantile."""
    return np.swapaxes([e[:6] for e in percentile_curves(x, y, at, quantiles, **settings)[0]], 0, 1)


@pytest.mark.parametrize("name", LAWS)
def test_each_curve_holds_its_share_in_every_third_and_its_bands_cover(name):
    rng, law, runs = np.random.default_rng(0), LAWS[name], 6
    truth, shares, covered = law(AT).ppf(QUANTILES[:, None]), 0, 0
    steepness = (law(AT + 1e-6).ppf(QUANTILES[:, None]) - truth) / 1e-6
    for _ in range(runs):
        x = rng.random(5000)
        fit, lower, upper, _, least, most = curves(x, law(x).rvs(random_state=rng))
        shares += law(AT).cdf(fit).reshape(3, 3, -1).mean(axis=2) / runs
        inside = (lower <= truth) & (truth <= upper), (least <= steepness) & (steepness <= most)
        covered += np.mean(inside, axis=(1, 2)) / runs
    assert np.abs(shares - QUANTILES[:, None]).max() < 0.02
    assert covered.min() >= 0.9


def test_close_quantiles_of_few_rows_do_not_cross_and_keep_their_order():
    rng = np.random.default_rng(1)
    x, y = rng.random(60), rng.exponential(size=60)
    quantiles = np.array([0.9, 0.02, 0.5, 0.52, 0.05, 0.91])
    fit, lower, upper, *_ = curves(x, y, quantiles, np.linspace(-0.5, 1.5, 100))
    for values in (fit, lower, upper):
        assert (np.diff(values[quantiles.argsort()], axis=0) >= 0).all()
    assert (lower >= 0).all()
    assert ((lower <= fit) & (fit <= upper)).all()


@pytest.mark.parametrize("settings", [{}, {"span": 0.4}, {"degree": 2}, {"period": 1.0}])
def test_the_slope_is_that_of_the_curve(settings):
    rng = np.random.default_rng(2)
    x = rng.random(1500)
    y = rng.gamma(2, 2 + np.sin(2 * np.pi * x))
    here, there = (curves(x, y, at=AT + step, **settings) for step in (0, 1e-7))
    assert_allclose(here[3], (there[0] - here[0]) / 1e-7, atol=0.01)
    truth = stats.gamma(2, 0, 2 + np.sin(2 * np.pi * AT)).cdf(here[0])
    assert np.abs(truth - QUANTILES[:, None]).mean() < 0.025


def test_periodic_curves_meet_themselves():
    rng = np.random.default_rng(3)
    x = rng.uniform(0, 360, 800)
    found = curves(x, rng.gamma(3, 2 + np.sin(np.radians(x))), at=np.array([0, 360.0]), period=360)
    assert_allclose(found[..., 0], found[..., 1])


def test_a_curve_lies_on_a_pile_of_zeros_that_holds_its_quantile():
    rng = np.random.default_rng(4)
    x = rng.random(4000)
    fit, *_, slope, _, _ = curves(x, np.maximum(2 * x - 1 + rng.normal(size=4000), 0))
    assert_array_equal([fit[0], slope[0]], 0)
    assert_allclose(fit, np.maximum(2 * AT - 1 + stats.norm.ppf(QUANTILES)[:, None], 0), atol=0.2)


def test_counts_get_smooth_curves_between_their_steps():
    rng = np.random.default_rng(5)
    x = rng.random(4000)
    y = rng.poisson(3 + 10 * x) + 0.0
    fit = curves(x, y)[0]
    assert np.abs(fit - stats.poisson(3 + 10 * AT).ppf(QUANTILES[:, None])).max() < 1
    assert np.abs(np.diff(fit, 2)).max() < 0.02
    assert "tied values" in percentile_curves(x, y, AT, [0.5])[0][0].notes[0]


def test_two_modes_each_get_their_tail():
    rng = np.random.default_rng(6)
    x = rng.random(3000)
    y = x + rng.normal(0, 0.1, 3000) + 2 * (rng.random(3000) < 0.2 + 0.6 * x)
    fit = curves(x, y, [0.05, 0.95])[0]
    assert_allclose(fit, [AT - 0.12, AT + 2.12], atol=0.12)


def test_gross_outliers_beyond_a_curve_neither_move_it_nor_widen_its_band():
    rng = np.random.default_rng(7)
    x = rng.random(3000)
    y = np.sin(6 * x) + 0.3 * rng.normal(size=3000) + 1e6 * (rng.random(3000) < 0.05)
    fit, lower, upper, *_ = curves(x, y)
    assert_allclose(fit, np.sin(6 * AT) + 0.3 * stats.norm.ppf(QUANTILES / 0.95)[:, None], atol=0.2)
    assert (upper - lower).max() < 1


def test_the_bands_allow_for_correlated_noise():
    rng, x, covered = np.random.default_rng(8), np.linspace(0, 1, 600), []
    truth = np.sin(3 * AT) + 0.5 * stats.norm.ppf(QUANTILES)[:, None]
    for _ in range(25):
        noise = lfilter([0.4], [1, -0.6], rng.normal(size=650))[50:]
        _, lower, upper, *_ = curves(x, np.sin(3 * x) + noise)
        covered.append((lower <= truth) & (truth <= upper))
    assert np.mean(covered) >= 0.9


def test_rows_of_slight_precision_have_little_say():
    rng = np.random.default_rng(9)
    x, is_poor = rng.random(2000), np.arange(2000) % 2 == 0
    y = x + rng.normal(0, 0.1, 2000) + rng.normal(3, 3, 2000) * is_poor
    assert_allclose(curves(x, y, [0.5], weights=np.where(is_poor, 1e-4, 1))[0, 0], AT, atol=0.05)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (np.linspace(0, 1, 50), np.full(50, 7.0), 7 + 0 * AT),
        (np.linspace(0, 1, 50), np.zeros(50), 0 * AT),
        (np.linspace(0, 1, 50), np.linspace(-1, 1, 50), 2 * AT - 1),
        (np.linspace(0, 1, 200), np.linspace(0, 2, 200), 2 * AT),
    ],
)
def test_without_noise_every_percentile_is_the_data(x, y, expected):
    assert_allclose(curves(x, y)[0], np.tile(expected, (3, 1)), atol=1e-3)


@pytest.mark.parametrize("rows", [4, 5, 8, 15])
@pytest.mark.parametrize("places", [2, 1000])
def test_a_few_rows_give_finite_curves_and_a_note(rows, places):
    rng = np.random.default_rng(rows)
    x, y = np.arange(rows) % places + 0.0, rng.normal(size=rows)
    estimates = percentile_curves(x, y, x, [0.1, 0.5, 0.9])[0]
    assert np.isfinite([each[:6] for each in estimates]).all()
    assert np.abs([each.fit for each in estimates]).max() < 2 * np.abs(y).max()
    assert "too few" in estimates[0].notes[-1]


def test_a_span_too_narrow_for_its_quantile_is_widened():
    rng = np.random.default_rng(10)
    tail, median = percentile_curves(*rng.random((2, 300)), AT, [0.02, 0.5], span=0.1)[0]
    assert (tail.span, median.span) == (0.5, 0.1)
    assert "widened" in tail.notes[0]
    assert np.abs(tail.fit).max() < 0.15


def test_lone_rows_far_along_x_do_not_fling_a_curve_away():
    rng = np.random.default_rng(11)
    x = np.append(rng.random(3000), [50, 51])
    y = (100 + rng.normal(size=3002)) * (x > 0.5)
    assert curves(x, y, at=x)[0].max() < 1.5 * y.max()
