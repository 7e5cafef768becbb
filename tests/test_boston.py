"""The Boston study: the two plain programs, their agreement with the library, and the write-up."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import q1
import q2
import study
import typst
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import steadfit

BOSTON = steadfit.datasets.load_boston()
X, Y = np.column_stack([np.ones(506), BOSTON.data]), BOSTON.target
STANDARDISED = q1.standardise(BOSTON.data)


def test_one_step_of_descent_by_hand():
    # The residuals are -0.5 and -10, so the slopes are -0.5 and -1.
    w, b = q1.gradient_descent([[1.0], [2.0]], [0.5, 10.0], lr=0.1, num_iter=1, delta=1.0)
    assert_allclose([*w, b], [0.125, 0.075])


def test_a_step_follows_the_gradient_of_the_cost():
    def cost(theta):
        return steadfit.huber_loss(STANDARDISED @ theta[:-1] + theta[-1] - Y, 2.0).mean()

    start, end = (np.append(*q1.gradient_descent(STANDARDISED, Y, 0.3, n, 2.0)) for n in (40, 41))
    gradient = [(cost(start + h) - cost(start - h)) / 2e-6 for h in 1e-6 * np.eye(14)]
    assert_allclose((start - end) / 0.3, gradient, atol=1e-7)


@pytest.mark.parametrize("y", [Y, Y[:, None]], ids=["flat", "column"])
def test_descent_agrees_with_the_library(y):
    naive, fast = (f.gradient_descent(STANDARDISED, y, 0.1, 300, 1.5) for f in (q1, steadfit))
    assert_allclose(np.append(*naive), np.append(*fast), rtol=0, atol=1e-11)


@pytest.mark.parametrize("offset", [0.0, 1e9])
def test_l2_is_the_matrix_of_squared_distances(offset):
    A, B = X[:7] + offset, X[:40] + offset
    assert_allclose(q2.l2(A, B), cdist(A, B, "sqeuclidean"), rtol=0, atol=1e-8)
    assert q2.l2(A, B).min() >= 0


@pytest.mark.parametrize("datum_shape", [(14,), (14, 1), (1, 14)])
@pytest.mark.parametrize("y_shape", [(505,), (505, 1)])
def test_lrls_takes_every_shape_and_returns_a_float(datum_shape, y_shape):
    fit = q2.LRLS(X[0].reshape(datum_shape), X[1:], Y[1:].reshape(y_shape), 100.0)
    assert type(fit) is float
    assert fit == pytest.approx(steadfit.lrls(X[:1], X[1:], Y[1:], 100.0)[0], abs=1e-6)


def test_lrls_reaches_both_limits():
    x, rows, y = np.array([1.0, 0.9]), np.array([[1.0, 0], [1, 1], [1, 3]]), np.array([2.0, 5, 4])
    assert q2.LRLS(x, rows, y, 1e-6, lam=0.5) == pytest.approx(5 * 1.9 / 2.5)
    ridge = steadfit.weighted_ridge(rows, y, np.full(3, 1 / 3), 0.5)
    assert q2.LRLS(x, rows, y, 1e9, lam=0.5) == pytest.approx(x @ ridge)


def test_validation_is_seeded_and_agrees_with_the_library():
    taus = [30.0, 100.0, 1000.0]
    train, held = q2.split(506, 0.3)
    assert (len(held), sorted([*train, *held])) == (152, list(range(506)))
    errors = 0.5 * (steadfit.lrls(X, X[train], Y[train], taus) - Y) ** 2
    losses = q2.run_validation(X, Y, taus, 0.3)
    assert_allclose(losses, [errors[:, train].mean(1), errors[:, held].mean(1)], rtol=1e-6)
    assert_array_equal(losses, q2.run_validation(X, Y[:, None], taus, 0.3))


def test_importing_the_programs_does_nothing(tmp_path):
    folder = str(Path(q1.__file__).parent)
    script = f"import sys; sys.path.insert(0, {folder!r}); import q1, q2"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("program", "says"), [(q1, "Least squares"), (q2, "Best tau")])
def test_the_programs_run(program, says, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    logspace = np.logspace
    monkeypatch.setattr(np, "logspace", lambda start, stop, count: logspace(start, stop, 5))
    program.main()
    assert says in capsys.readouterr().out
    assert (tmp_path / f"build/boston/{program.__name__}.png").read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    study.main(["--out", str(out)])
    return out, json.loads((out / "results.json").read_text())


def test_the_study_agrees_with_the_programs_and_the_limits(built):
    out, results = built
    assert (out / "hw3_writeup.pdf").read_bytes().startswith(b"%PDF")
    assert results["descent"]["gap_to_q1"] < 1e-10
    assert results["sweep"]["gap_to_q2"] < 1e-5
    assert results["limits"]["decades"][0]["gap_to_zero"] < 1e-6
    assert results["limits"]["decades"][-1]["gap_to_infinity"] < 1e-6


def test_the_write_up_refuses_numbers_that_contradict_it(built):
    out, results = built
    wrong = {**results, "sweep": {**results["sweep"], "training_rises": False}}
    (out / "results.json").write_text(json.dumps(wrong))
    with pytest.raises(typst.TypstError, match="assertion failed"):
        typst.compile(str(out / "hw3_writeup.typ"), ignore_system_fonts=True)
