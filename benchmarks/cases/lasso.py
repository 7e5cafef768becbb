"""`huber_path` against skglm, which is warm-started along the same alphas."""

import warnings

import numpy as np

import steadfit
from benchmarks import data
from benchmarks.harness import Case, Disagreement, Unavailable

DELTA = 1.345
SKGLM_TOL = 1e-6  # Of its gradients. Ours are met to 1e-10.


def cases():
    for rows, columns in ((200, 10), (20_000, 200), (500, 5000)):
        work = f"`huber_path`, 50 alphas, {rows:,} × {columns:,}"
        yield Case("lasso", work, path, (rows, columns))


def path(run, rows, columns):
    X = data.features(run.size(rows, 200), run.size(columns, 250))
    y = data.linear_target(X[:, :10])
    largest = np.abs(X.T @ np.clip(y - np.median(y), -DELTA, DELTA)).max() / len(y)
    alphas = largest * np.geomspace(1, 1e-2 if columns > rows else 1e-3, 50)
    costs = []

    def read(answer):
        """Each fit's objective. Ours is read first, and no rival's may be lower."""
        coefs, intercepts = answer
        losses = steadfit.huber_loss(y - intercepts[:, None] - coefs @ X.T, DELTA)
        costs.append(losses.mean(axis=1) + alphas * np.abs(coefs).sum(axis=1))
        if (costs[0] > costs[-1] * (1 + 1e-8)).any():
            raise Disagreement("our objective is above the rival's")
        return costs[-1]

    return run.race(
        lambda: steadfit.huber_path(X, y, alphas, DELTA),
        skglm_path(X, y, alphas),
        target=5,
        within=1e-3,
        read=read,
    )


def skglm_path(X, y, alphas):
    try:
        from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers
    except ImportError as error:
        raise Unavailable("skglm") from error
    X = np.asfortranarray(X)

    def fit():
        solver = solvers.AndersonCD(tol=SKGLM_TOL, fit_intercept=True, warm_start=True)
        model = GeneralizedLinearEstimator(datafits.Huber(DELTA), penalties.L1(1.0), solver)
        coefs, intercepts = [], []
        with warnings.catch_warnings(action="ignore"):
            for alpha in alphas:
                model.penalty.alpha = alpha
                coefs.append(model.fit(X, y).coef_.copy())
                intercepts.append(model.intercept_)
        return np.array(coefs), np.array(intercepts)

    few = np.asfortranarray(X[:20, :3]), y[:20]  # skglm compiles in each process: not its time.
    GeneralizedLinearEstimator(datafits.Huber(DELTA), penalties.L1(1e-3)).fit(*few)
    return {"skglm": fit}
