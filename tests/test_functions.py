"""The textbook functions, and the order statistics beneath the fits."""

from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
import q1
import q2
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from steadfit import datasets, gradient_descent, huber_derivative, huber_loss, lrls, weighted_ridge
from steadfit._base.order import median_abs, sort_with_order

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(20, 3)), rng.normal(size=20)


@pytest.mark.parametrize(
    "residual", [2.5, -1, [], [[-3, 0.5], [1.5, 1e200]], np.arange(-9, 9)[::2]]
)
def test_the_huber_loss_and_its_derivative(residual):
    assert_allclose(
        huber_loss(residual, 1.5), special.huber(1.5, residual), rtol=1e-15, strict=True
    )
    assert_array_equal(huber_derivative(residual, 1.5), np.clip(residual, -1.5, 1.5), strict=True)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (31, 2), (64, 9), (33, 70), (150_001, 13)])
def test_gradient_descent_equals_plain_numpy(rows, columns):
    rng = np.random.default_rng(rows)
    problem = rng.normal(size=(rows, columns)), rng.standard_t(2, rows), 0.05, 7, 0.8
    expected = np.append(*q1.gradient_descent(*problem))
    assert_allclose(np.append(*gradient_descent(*problem)), expected, rtol=1e-10, atol=1e-15)


def test_gradient_descent_warns_when_the_cost_rises():
    with pytest.warns(RuntimeWarning, match="lower lr"):
        gradient_descent(1000 * X, Y, 1.0, 10, 1.0)


@pytest.mark.parametrize("lam", [0.0, 2.0])
@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("rows", [12, 30_000])
def test_weighted_ridge_equals_a_stacked_least_squares(rows, offset, lam):
    rng = np.random.default_rng(1)
    X, y, a = rng.normal(offset, 1, (rows, 4)), rng.normal(size=rows), rng.integers(0, 4, rows)
    stacked = np.vstack([X * np.sqrt(a)[:, None], np.sqrt(lam) * np.eye(4)])
    expected = np.linalg.lstsq(stacked, np.append(y * np.sqrt(a), np.zeros(4)))[0]
    assert_allclose(weighted_ridge(X, y, a, lam), expected, rtol=1e-9)


def test_weighted_ridge_keeps_digits_that_the_normal_equations_lose():
    powers, truth = np.arange(21.0)[:, None] ** np.arange(8), [Fraction(1, 2**k) for k in range(8)]
    y = [float(sum(int(p) * c for p, c in zip(row, truth, strict=True))) for row in powers]
    assert_allclose(weighted_ridge(powers, y, np.ones(21)), np.array(truth, float), rtol=1e-7)


def test_weighted_ridge_gives_the_shortest_of_many_solutions():
    twice = np.column_stack([X, X[:, 0]])
    assert_allclose(weighted_ridge(twice, Y, np.ones(20)), np.linalg.pinv(twice) @ Y)


def lrls_by_qr(queries, X, y, tau, lam=1e-5):
    fits = []
    for query in queries:
        roots = np.sqrt(q2.softmax(-((X - query) ** 2).sum(axis=1) / (2 * tau**2)))
        Q, R = np.linalg.qr(np.vstack([X * roots[:, None], np.sqrt(lam) * np.eye(X.shape[1])]))
        fits.append(query @ np.linalg.solve(R, Q[: len(y)].T @ (y * roots)))
    return fits


def test_lrls_equals_qr_on_raw_boston():
    boston, taus = datasets.load_boston(), np.logspace(-3, 7, 21)
    X, (train, _) = np.column_stack([np.ones(506), boston.data]), q2.split(506, 0.3)
    problem = X[::2], X[train], boston.target[train]
    expected = [lrls_by_qr(*problem, tau) for tau in taus]
    assert_allclose(lrls(*problem, taus), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("queries", [1, 200])
def test_lrls_on_rows_that_are_ordered_or_not(queries):
    rng = np.random.default_rng(2)
    X, y = rng.uniform(size=(3000, 2)), rng.normal(size=3000)
    assert_allclose(lrls(X[:queries], X, y, 0.02), lrls_by_qr(X[:queries], X, y, 0.02), atol=1e-8)


@pytest.mark.parametrize("lam", [0, 1e-5])
def test_every_positive_tau_gives_a_finite_answer(lam):
    assert np.isfinite(lrls(X + 0.1, X, Y, [5e-324, 1e-200, 1e-9, 1e200, 1e308], lam)).all()


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, np.asfortranarray, pd.DataFrame, pl.DataFrame]
)
def test_any_container_gives_the_same_answers(convert):
    assert_allclose(lrls(convert(X), convert(X), Y, 1.0), lrls(X, X, Y, 1.0))
    assert_allclose(weighted_ridge(convert(X), Y, Y**2), weighted_ridge(X, Y, Y**2))
    assert_allclose(*(gradient_descent(rows, Y, 0.1, 5, 1)[0] for rows in (convert(X), X)))


CALLS = {
    huber_loss: {"residual": Y, "delta": 1.0},
    huber_derivative: {"residual": Y, "delta": 1.0},
    gradient_descent: {"X": X, "y": Y, "lr": 0.1, "num_iter": 3, "delta": 1.0},
    weighted_ridge: {"X": X, "y": Y, "weights": Y**2, "lam": 0.0},
    lrls: {"X_new": X, "X": X, "y": Y, "tau": 1.0, "lam": 0.0},
}
FAULTS = {
    "residual": [np.append(Y, np.nan), "text"],
    "X": [X[:0], X[:, 0], np.where(X > 1, np.nan, X), np.where(X > 1, np.inf, X)],
    "X_new": [X[:, :2], X * np.nan],
    "y": [Y[1:], Y * np.inf],
    "weights": [Y, Y[1:] ** 2, 0 * Y],
    "delta": [0, -1, np.nan],
    "tau": [0, [1, -1], np.inf],
    "lr": [0, None],
    "num_iter": [-1, 2.5],
    "lam": [-1],
}


@pytest.mark.parametrize(
    ("function", "name"), [(function, name) for function in CALLS for name in CALLS[function]]
)
def test_a_bad_argument_is_named(function, name):
    for value in FAULTS[name]:
        with pytest.raises(ValueError, match=f"^{name} "):
            function(**CALLS[function] | {name: value})


DRAWS = {
    "uniform": lambda n: rng.uniform(-1, 1, n),
    "tied": lambda n: rng.integers(-3, 3, n).astype(float),
    "descending": lambda n: -np.arange(float(n)),
    "one far value": lambda n: np.append(rng.normal(size=n - 1), 1e15),
    "skewed": lambda n: rng.lognormal(0, 8, n),
}


@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
@pytest.mark.parametrize("count", [1, 2, 9, 8191, 8192, 300_001])
def test_sorting_and_medians_equal_numpys(draw, count):
    values = draw(count)
    order, ordered = sort_with_order(values)
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(values[order], ordered)
    assert_array_equal(np.sort(order), np.arange(count))
    assert median_abs(values) == pytest.approx(np.median(np.abs(values)), rel=1e-15)
