"""Seeded inputs for the cases."""

import numpy as np
import pandas as pd
import polars as pl


def features(rows, columns, layout="Gaussian", seed=0):
    rng, shape = np.random.default_rng(seed), (rows, columns)
    match layout:
        case "Gaussian":
            return rng.standard_normal(shape)
        case "uniform":
            return rng.uniform(-3, 3, shape)
        case "skewed":
            return rng.lognormal(0, 1, shape)
        case "tied":
            return np.round(rng.uniform(-3, 3, shape) * 5) / 5
        case "clustered":
            return rng.uniform(-3, 3, (6, columns))[rng.integers(6, size=rows)] + rng.normal(
                0, 0.2, shape
            )
    raise ValueError(layout)


def linear(rows, columns, layout="Gaussian", outliers=0.1, seed=0):
    """A plane with unit noise, and a share of gross errors in y."""
    X = features(rows, columns, layout, seed)
    return X, linear_target(X, outliers, seed)


def linear_target(X, outliers=0.1, seed=0):
    rng, (rows, columns) = np.random.default_rng([seed, 1]), X.shape
    errors = (rng.random(rows) < outliers) * rng.normal(10, 20, rows)
    return 3 + X @ np.linspace(-2, 2.5, columns) + rng.standard_normal(rows) + errors


def unscaled(X):
    """The same column space, correlated, off centre, and in units from 0.01 to 1,000."""
    columns = X.shape[1]
    correlation = 0.9 ** np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
    return (X @ np.linalg.cholesky(correlation).T + 2) * np.logspace(-2, 3, columns)


def surface(rows, columns, layout="Gaussian", seed=0):
    """A smooth surface with Gaussian noise."""
    X = features(rows, columns, layout, seed)
    noise = np.random.default_rng([seed, 1]).normal(0, 0.3, rows)
    return X, np.sin(X).sum(axis=1) + 0.5 * np.cos(X[:, 0] * X[:, -1] / 2) + noise


def curve(rows, layout="uniform", seed=0):
    """A smooth curve with heavy-tailed noise, in no order."""
    x = features(rows, 1, layout, seed)[:, 0]
    return x, np.sin(x) + 0.3 * np.random.default_rng([seed, 1]).standard_t(3, rows)


def weights(rows):
    return np.random.default_rng(2).uniform(0.5, 2.5, rows)


def names(columns):
    return [f"x{j}" for j in range(columns)]


CONTAINERS = {
    "Fortran order": np.asfortranarray,
    "float32": lambda a: a.astype(np.float32),
    "pandas": lambda a: pd.Series(a) if a.ndim == 1 else pd.DataFrame(a, columns=names(a.shape[1])),
    "Polars": lambda a: pl.Series(a) if a.ndim == 1 else pl.DataFrame(a, names(a.shape[1])),
}
