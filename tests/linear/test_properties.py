"""What must hold of every fit, on seeded random problems."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats
from sklearn.base import clone

from steadfit import HuberRegressor, MMRegressor

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 10**6)
MODELS = [HuberRegressor(), HuberRegressor(scale="sklearn"), MMRegressor()]


def problem(seed, rows=None):
    """Correlated columns in unlike units, heavy tails and some gross outliers."""
    rng = np.random.default_rng(seed)
    columns = int(rng.integers(1, 9))
    rows = rows or int(rng.integers(15 * columns + 30, 400))
    X = rng.normal(size=(rows, columns)) + rng.uniform(0, 3) * rng.normal(size=(rows, 1))
    y = X @ rng.normal(size=columns) + rng.standard_t(4, rows)
    y += (rng.random(rows) < rng.uniform(0, 0.15)) * rng.normal(30, 10, rows)
    return X * 10 ** rng.uniform(-3, 3, columns), y, rng


@seeded
@given(
    seeds,
    st.sampled_from(["joint", "sklearn", "mad", "delta"]),
    st.sampled_from([0.0, 0.5]),
    st.booleans(),
    st.sampled_from([None, 30_000]),
)
def test_huber_meets_its_optimality_conditions(seed, rule, alpha, intercept, rows):
    X, y, _ = problem(seed, rows)
    setting = {"delta": 0.7} if rule == "delta" else {"scale": rule}
    model = HuberRegressor(alpha=alpha, fit_intercept=intercept, **setting).fit(X, y)
    r, (n, d) = y - model.predict(X), X.shape
    psi = np.clip(r, -0.7, 0.7) if rule == "delta" else np.clip(r / model.scale_, -1.345, 1.345)
    assert np.all(np.abs(X.T @ psi - alpha * model.coef_) < 1e-8 * np.abs(X).sum(axis=0))
    assert abs(psi.mean()) < 1e-8 if intercept else model.intercept_ == 0
    if rule == "joint":
        inside = integrate.quad(lambda z: z * z * stats.norm.pdf(z), -1.345, 1.345)[0]
        expected = inside + 2 * 1.345**2 * stats.norm.sf(1.345)
        assert psi @ psi == pytest.approx((n - d - intercept) * expected, rel=1e-7)
    elif rule == "sklearn":
        assert psi @ psi == pytest.approx(n, rel=1e-7)
    else:
        assert model.scale_ == pytest.approx(np.median(np.abs(r)) / stats.norm.ppf(0.75), rel=1e-7)
    assert_array_equal(model.outliers_, np.abs(r) > 3 * np.median(np.abs(r)) / stats.norm.ppf(0.75))


@seeded
@given(seeds, st.sampled_from([None, 5000]))
def test_mm_meets_its_estimating_equations(seed, rows):
    X, y, _ = problem(seed, rows)
    model = MMRegressor().fit(X, y)
    u = np.clip((y - model.predict(X)) / model.scale_ / 4.685061, -1, 1)
    Z = np.column_stack([np.ones(len(y)), X])
    assert np.all(np.abs(Z.T @ (u * (1 - u * u) ** 2)) < 1e-9 * np.abs(Z).sum(axis=0))


@seeded
@given(seeds, st.sampled_from([None, 30_000]))
def test_the_sandwich_is_its_formula(seed, rows):
    X, y, _ = problem(seed, rows)
    model, Z = HuberRegressor().fit(X, y), np.column_stack([np.ones(len(y)), X])
    u = (y - model.predict(X)) / model.scale_
    psi, inside, (n, p) = np.clip(u, -1.345, 1.345), np.abs(u) <= 1.345, Z.shape
    half = np.linalg.solve(Z[inside].T @ Z[inside], Z.T)
    least = max(0.02, p / n)
    excess = inside * np.maximum((Z.T * half).sum(axis=0) - least, 0) / (1 - least)
    noise = (
        psi**2 / np.maximum(1 - excess, 0.25) ** 2 + excess * np.mean(psi**2) / inside.mean() ** 2
    )
    expected = model.scale_**2 * (half * noise) @ half.T * n / (n - p)
    units = np.outer(*[np.sqrt(expected.diagonal())] * 2)
    assert_allclose(model.covariance_ / units, expected / units, atol=1e-6)


@seeded
@given(seeds, st.sampled_from(MODELS))
def test_units_shifts_and_row_order_change_nothing(seed, model):
    X, y, rng = problem(seed)
    plain = model.fit(X, y).predict_interval(X, kind="prediction")
    flags, order, unit = model.outliers_, rng.permutation(len(y)), 10 ** rng.uniform(-8, 8)
    moved = (X + 1e3 * X.std(axis=0)) * 10 ** rng.uniform(-8, 8, X.shape[1])
    other = model.fit(moved[order], (y[order] + 500) * unit)
    bounds = other.predict_interval(moved, kind="prediction")[:3]
    assert_allclose(np.array(bounds) / unit - 500, plain[:3], atol=1e-6)
    assert_array_equal(other.outliers_, flags[order])


@seeded
@given(seeds, st.sampled_from([*MODELS, HuberRegressor(scale="mad", covariance="classical")]))
def test_weights_are_repeated_rows(seed, model):
    X, y, rng = problem(seed)
    counts = rng.integers(0, 4, len(y))
    repeated = clone(model).fit(X.repeat(counts, axis=0), y.repeat(counts))
    model.fit(X, y, counts)
    for kind in ("confidence", "prediction"):
        expected = repeated.predict_interval(X, kind=kind)
        assert_allclose(model.predict_interval(X, kind=kind), expected, atol=1e-6)
    assert_array_equal(model.outliers_.repeat(counts), repeated.outliers_)


@seeded
@given(seeds, st.sampled_from([sparse.csr_matrix, sparse.csc_array, np.asfortranarray]))
def test_the_container_changes_nothing(seed, container):
    X, y, rng = problem(seed)
    X[rng.random(X.shape) < 0.6] = 0
    expected = HuberRegressor().fit(X, y).predict_interval(X)
    model = HuberRegressor().fit(container(X), y)
    assert_allclose(model.predict_interval(container(X)), expected, atol=1e-7)


def test_huber_with_a_huge_epsilon_is_least_squares():
    X, y, _ = problem(1)
    Z = np.column_stack([np.ones(len(y)), X])
    expected = Z @ np.linalg.lstsq(Z, y)[0]
    assert_allclose(HuberRegressor(epsilon=1e6).fit(X, y).predict(X), expected, atol=1e-8)


@pytest.mark.parametrize("order", "CF")
def test_huber_does_not_copy_x(order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(100_000, 40)), order=order)
    y = X[:, 0] + rng.normal(size=len(X))
    HuberRegressor().fit(X[:500], y[:500])
    tracemalloc.start()
    HuberRegressor().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("model", [HuberRegressor(), MMRegressor()])
@pytest.mark.parametrize("noise", ["gaussian", "t3", "growing"])
def test_95_percent_intervals_cover_93_to_97(model, noise):
    rng, held = np.random.default_rng(0), []

    def draw(rows):
        X = rng.uniform(0, 2, (rows, 2))
        errors = rng.standard_t(3, rows) if noise == "t3" else rng.normal(size=rows)
        truth = 1 + X @ [2, -1]
        return X, truth, truth + errors * (0.2 + X[:, 0] if noise == "growing" else 1)

    for _ in range(400):
        X, _, y = draw(200)
        model.fit(X, y)
        X, truth, y = draw(50)
        line, rows = model.predict_interval(X), model.predict_interval(X, kind="prediction")
        held.append(
            [
                abs(truth - line.fit) <= line.upper - line.fit,
                abs(y - rows.fit) <= rows.upper - rows.fit,
            ]
        )
    assert_allclose(np.mean(held, axis=(0, 2)), 0.95, atol=0.02)


@pytest.mark.parametrize("rows", [1, 2, 3, 5, 10, None])
def test_huber_intervals_cover_rare_levels_and_skewed_columns(rows):
    rng, held = np.random.default_rng(0), []
    for _ in range(1000):
        rare = np.arange(200) < rows if rows else rng.lognormal(0, 1.5, 200)
        X = np.column_stack([rng.normal(size=200), rare])
        summary = HuberRegressor().fit(X, rng.normal(size=200)).summary()
        held.append(summary.lower[2] < 0 < summary.upper[2])
    assert 0.93 <= np.mean(held) <= 0.97
