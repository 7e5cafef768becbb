"""Robust regression: full-batch gradient descent on the Huber loss, in plain NumPy.

As a script it plots the losses, fits standardised Boston housing, and shows what corrupting a few
prices does to the Huber fit and to least squares.
"""

from pathlib import Path

import numpy as np


def huber_derivative(a, delta):
    """H′(a): a where |a| ≤ δ, and δ·sign(a) beyond."""
    return np.clip(a, -delta, delta)


def gradient_descent(X, y, lr, num_iter, delta):
    """Take `num_iter` steps from w = 0, b = 0 down the mean of H(Xw + b − y). Returns (w, b).

    X has shape (N, d), and the targets y have shape (N,) or (N, 1).
    """
    X, y = np.asarray(X, dtype=float), np.ravel(y)
    w, b = np.zeros(X.shape[1]), 0.0
    for _ in range(num_iter):
        slopes = huber_derivative(X @ w + b - y, delta)
        w -= lr * (X.T @ slopes) / len(y)
        b -= lr * slopes.mean()
    return w, float(b)


def least_squares(X, y):
    """The (w, b) that minimise the mean of ½(Xw + b − y)²."""
    design = np.column_stack([X, np.ones(len(X))])
    solution = np.linalg.solve(design.T @ design, design.T @ y)
    return solution[:-1], float(solution[-1])


def standardise(X):
    """Each column with mean 0 and standard deviation 1."""
    return (X - X.mean(axis=0)) / X.std(axis=0)


def corrupt(y, count, seed=0):
    """A copy of y with `count` random values ten times too large, and which rows are intact."""
    intact = np.random.default_rng(seed).permutation(len(y)) >= count
    return np.where(intact, y, 10 * y), intact


def main():
    from matplotlib.figure import Figure

    from steadfit import datasets, plot

    boston = datasets.load_boston()
    X, y = standardise(boston.data), boston.target
    corrupted, intact = corrupt(y, count=10)
    fitters = {
        "Huber": lambda prices: gradient_descent(X, prices, lr=0.3, num_iter=3000, delta=2.0),
        "Least squares": lambda prices: least_squares(X, prices),
    }

    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    plot.losses(ax=left)
    right.set(xlabel="Fit to the true prices", ylabel="Fit with 10 prices corrupted")
    right.axline((0, 0), slope=1, color="grey", linewidth=1)

    print("Mean absolute error on the intact rows, in $1000s")
    print(f"{'':15}{'true prices':>13}{'10 corrupted':>14}")
    for name, fit in fitters.items():
        before, after = (X @ w + b for w, b in (fit(y), fit(corrupted)))
        errors = [np.abs(fitted - y)[intact].mean() for fitted in (before, after)]
        print(f"{name:15}{errors[0]:13.2f}{errors[1]:14.2f}")
        right.scatter(before, after, s=8, label=name)
    right.legend()

    path = Path("build/boston/q1.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=150)
    print(f"Figure: {path}")


if __name__ == "__main__":
    main()
