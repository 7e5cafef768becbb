"""The losses and every sum over rows, held to their formulas on each kind of data."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from steadfit import losses
from steadfit.linear.data.sources import as_data
from steadfit.linear.solvers.objective import Objective, evaluate

LOSSES = [losses.SQUARED, losses.huber(1.3), losses.bisquare(2.5)]
KINDS = {
    "C": np.asarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "sparse": sparse.csr_array,
    "dask": lambda X: da.from_array(X, (400, -1)),
}
rng = np.random.default_rng(0)
X = rng.normal(5, 2, (603, 10)) * (rng.random((603, 10)) < np.linspace(0.2, 1, 10))
Y, WEIGHTS = X.sum(axis=1) + rng.standard_t(2, 603), rng.integers(0, 4, 603).astype(float)
THETA = rng.normal(0, 0.2, 11)


def written_out(data, weight_type):
    """Z, y and the weights, as `data` should read them."""
    c = data.coordinates
    Z, y = np.column_stack([np.ones(603), (X - c.centre) * c.gain]), (Y - c.origin) / c.unit
    if weight_type == "counts":
        return Z, y, WEIGHTS
    roots = np.sqrt(WEIGHTS / c.precision)
    return Z * roots[:, None], y * roots, np.sign(WEIGHTS)


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_agrees_with_its_derivatives(loss):
    u, h = np.linspace(-4.01, 4.02, 37), 1e-6
    assert_allclose((loss.value(u + h) - loss.value(u - h)) / (2 * h), loss.psi(u), atol=1e-8)
    assert_allclose((loss.psi(u + h) - loss.psi(u - h)) / (2 * h), loss.psi_prime(u), atol=1e-8)
    assert_allclose(loss.weight(u) * u, loss.psi(u), atol=1e-15)
    assert (loss.value(0.0), loss.psi_prime(0.0), loss.weight(0.0)) == (0, 1, 1)


@pytest.mark.parametrize("weight_type", ["counts", "precision"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_pass_is_its_formula_for_every_loss(kind, weight_type):
    data = as_data(KINDS[kind](X), Y, WEIGHTS, weight_type=weight_type)
    Z, y, w = written_out(data, weight_type)
    u = (y - Z @ THETA) / 0.7
    for loss in LOSSES:
        point = evaluate(data, Objective(loss, 5.0), THETA, 0.7, 0.25)
        psi, slope = loss.psi(u), loss.psi_prime(u)
        assert point.cost == pytest.approx(0.7 * (w @ loss.value(u) + 2.5))
        assert point.scale_gradient == pytest.approx(2.5 - w @ (u * psi - loss.value(u)))
        assert_allclose(point.gradient, -(w * psi) @ Z)
        assert_allclose(point.hessian.gram, Z.T * w * (0.75 * slope + 0.25 * loss.weight(u)) @ Z)
        assert_allclose(point.hessian.cross, (w * slope * u) @ Z)


@pytest.mark.parametrize("weight_type", ["counts", "precision"])
@pytest.mark.parametrize("kind", list(KINDS)[:-1])
def test_the_other_sums_are_their_formulas(kind, weight_type):
    rows = as_data(KINDS[kind](X), Y, WEIGHTS, weight_type=weight_type)
    Z, y, w = written_out(rows, weight_type)
    codes, some = np.arange(603) * 7 % 13, np.array([600, 3, 3, 77])
    assert_allclose(rows.group_sums(y, codes, 13), (np.eye(13)[codes].T * y) @ Z)
    assert_allclose(rows.products(y), y @ Z)
    assert_allclose(rows.design(some), Z[some])
    assert_allclose(rows.subset(some).gram(), Z[some].T * w[some] @ Z[some], atol=1e-12)
    assert_allclose(rows.sparse_columns(np.array([0, 2, 9])).toarray(), Z[:, [0, 2, 9]])
    assert_allclose(rows.squares(w), w @ Z**2)
    assert_allclose(rows.leverages(np.eye(11), 0.0), (Z**2).sum(axis=1))


@pytest.mark.parametrize("kind", ["C", "sparse"])
def test_residuals_follow_a_theta_that_is_changed_in_place(kind):
    rows, theta = as_data(KINDS[kind](X), Y), THETA.copy()
    Z, y, _ = written_out(rows, "counts")
    rows.residuals(theta)
    theta *= 2
    assert_allclose(rows.residuals(theta), y - Z @ theta)
