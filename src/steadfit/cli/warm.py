"""`steadfit warm`: fills the compile cache, for an image or a shared install.

Each job makes small calls that between them reach every compiled function of its part.
"""

import os
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from scipy import sparse

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.progress import progress
from steadfit.cli.ahead import can_cache, local_fits, running, sample_table
from steadfit.cli.console import show
from steadfit.linear.data.rows import MAX_TERMS
from steadfit.registry import MODELS


def warm() -> None:
    """Run the jobs side by side, each in a process of its own."""
    if not can_cache():
        raise InputError("No folder takes compiled code: set NUMBA_CACHE_DIR to one that does.")
    with ExitStack() as stack, progress("Compiling", len(JOBS)) as advance:
        is_shared = (os.cpu_count() or 1) > 1
        waits = [stack.enter_context(running(job)) if is_shared else None for job in JOBS]
        for job, wait in zip(JOBS, waits, strict=True):
            if wait is None or wait():  # A job that failed elsewhere says why here.
                job()
            advance()
    show("Everything is compiled for this machine.")


def _curves() -> None:
    for rows in (40, 3000):
        X, y = sample_table(rows, 1)
        for x in (X[:, 0], X[:, 0].round(1)):
            steadfit.lowess(x, y)
            steadfit.lowess(x, y, span="auto")
            steadfit.lowess(x, y, span=0.1, degree=2, at=[0.5, 9.0])
            steadfit.lowess(x, np.column_stack([y, y]))
            steadfit.smooth(x, y)
            steadfit.smooth(x, y, span=0.5, robust=True, correlation="ar1")
            steadfit.smooth(x, y > 1, by=np.arange(rows) % 2)
            steadfit.smooth(x, y, quantile=0.5)
    steadfit.lowess(X[:, 0], y[:, None].repeat(8, axis=1), degree=2)
    steadfit.lowess(*sample_table(60_000, 1))
    steadfit.stl(y, 12, robust=True)


def _linear_fits() -> None:
    for rows in (60, 30_000):
        X, y = sample_table(rows, 3)
        X[:, 1] = np.arange(rows) < 3
        for name in ("huber", "mm", "ols", "quantile"):
            for groups in (None, np.arange(rows) % 20):
                model = MODELS[name].model().fit(X, y, groups=groups)
                model.summary()
                model.predict_interval(X, kind="confidence" if name == "quantile" else "prediction")
            model.diagnostics(X, y)
        for groups in (None, np.arange(rows) % 20):
            steadfit.HuberRegressor().fit(sparse.csr_array(X), y, groups=groups).summary()


def _surfaces() -> None:
    local = MODELS["local"].model
    X, y = sample_table(300, 3)
    local_fits(3)
    local(span=0.5).fit(X[:20], y[:20]).predict(X)
    steadfit.lrls(X, X, y, [1e-3, 1.0])
    local(metric="learned", robust_iterations=1).fit(X, y).predict_interval(X, kind="prediction")
    MODELS["gwr"].model(coordinates=[0, 1], multiscale=True).fit(X, y).coefficients()
    X, y = sample_table(30_000, 2)
    local(span=0.5, tolerance=0.1).fit(X, y).predict(X)
    for columns in (X, X[:, :1]):
        local(bandwidth=0.2, kernel="gaussian").fit(columns, y).predict_interval(columns)


def _paths_and_formulas() -> None:
    for rows, columns in ((100, 3), (30, 60)):
        X, y = sample_table(rows, columns)
        MODELS["elasticnet"].model().fit(X, y).summary()
        steadfit.huber_path(X, y, [0.1, 1e-4], 1.0, l1_ratio=0.5)
    columns = sparse.eye_array(MAX_TERMS + 1, format="csr")  # Too many for a dense panel.
    steadfit.huber_path(columns, np.arange(MAX_TERMS + 1.0), [1e-6], 1.0, l1_ratio=0.0)
    steadfit.gradient_descent(X, y, 0.01, 2, 1.0)
    steadfit.huber_loss(y, 1.0)


JOBS: tuple[Callable[[], None], ...] = (_curves, _linear_fits, _surfaces, _paths_and_formulas)
