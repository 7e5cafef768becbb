"""Locally reweighted least squares, in plain NumPy.

As a script it holds out 30% of Boston housing, and plots the training and validation loss against
the bandwidth τ.
"""

from pathlib import Path

import numpy as np


def l2(A, B):
    """The (M, N) squared distances between the rows of A, (M, d), and the rows of B, (N, d)."""
    centre = np.mean(A, axis=0)  # ‖a‖² + ‖b‖² − 2aᵀb loses digits far from the origin.
    A, B = A - centre, B - centre
    return np.maximum((A**2).sum(axis=1)[:, None] + (B**2).sum(axis=1) - 2 * A @ B.T, 0.0)


def softmax(scores):
    """exp(scores), scaled to sum to 1. With the maximum subtracted, the sum is at least 1."""
    powers = np.exp(scores - scores.max())
    return powers / powers.sum()


def LRLS(test_datum, x_train, y_train, tau, lam=1e-5):
    """Predict at one point, from a ridge fit that weights the training rows near it.

    The datum has shape (d,), (d, 1) or (1, d), x_train (N, d), and y_train (N,) or (N, 1).
    """
    x, X, y = np.ravel(test_datum), np.asarray(x_train, dtype=float), np.ravel(y_train)
    a = softmax(-l2(x[None, :], X)[0] / (2 * tau**2))
    XtA = X.T * a
    w = np.linalg.solve(XtA @ X + lam * np.eye(len(x)), XtA @ y)
    return float(x @ w)


def split(rows, val_frac, seed=0):
    """The indices of the training rows and of the validation rows, drawn at random."""
    order = np.random.default_rng(seed).permutation(rows)
    held_out = round(val_frac * rows)
    return order[held_out:], order[:held_out]


def run_validation(x, y, taus, val_frac):
    """The training losses and the validation losses: for each τ, the mean of ½(ŷ − y)²."""
    x, y = np.asarray(x, dtype=float), np.ravel(y)
    train, validation = split(len(y), val_frac)
    x_train, y_train = x[train], y[train]
    fits = np.array([[LRLS(datum, x_train, y_train, tau) for datum in x] for tau in taus])
    losses = 0.5 * (fits - y) ** 2
    return losses[:, train].mean(axis=1), losses[:, validation].mean(axis=1)


def main():
    from matplotlib.figure import Figure

    from steadfit import datasets, plot

    boston = datasets.load_boston()
    x = np.column_stack([np.ones(len(boston.data)), boston.data])
    taus = np.logspace(1, 3, 200)
    train_losses, validation_losses = run_validation(x, boston.target, taus, val_frac=0.3)

    best = validation_losses.argmin()
    print(f"Best tau: {taus[best]:.1f}")
    print(f"Training loss {train_losses[best]:.3f}, validation loss {validation_losses[best]:.3f}")

    figure = Figure(figsize=(6.5, 4), layout="constrained")
    plot.validation_curve(taus, train_losses, validation_losses, ax=figure.subplots())
    path = Path("build/boston/q2.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)
    print(f"Figure: {path}")


if __name__ == "__main__":
    main()
