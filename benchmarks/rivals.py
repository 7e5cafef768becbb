"""One adapter per Python rival. Each returns {name: callable}, with its fastest fair settings.

Linear fits answer with the intercept and then the slopes, and local fits with their predictions.
"""

import runpy
import warnings
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import fastloess
import fastlowess
import kernelsmooth
import numpy as np
import statsmodels.api as sm
from renewable_huber import RenewableHuberRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import HuberRegressor, Ridge
from statsmodels.nonparametric.kernel_regression import KernelReg

from benchmarks.harness import Unavailable

BOSTON = Path(__file__).parents[1] / "examples" / "boston"
q1, q2 = (SimpleNamespace(**runpy.run_path(str(BOSTON / name))) for name in ("q1.py", "q2.py"))
# With these, fastlowess and fastloess compute Cleveland's definition, as R does.
CLEVELAND = {"boundary_policy": "noboundary", "scaling_method": "mar"}


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def numpy_descent(X, y, *settings):
    return {"NumPy (`q1.py`)": lambda: np.append(*q1.gradient_descent(X, y, *settings))}


def numpy_lrls(X_new, X, y, taus):
    return {"NumPy (`q2.py`)": lambda: [[q2.LRLS(x, X, y, tau) for x in X_new] for tau in taus]}


def sklearn_ridge(X, y, weights, lam):
    model = Ridge(lam, fit_intercept=False, solver="cholesky")
    return {"scikit-learn `Ridge`": lambda: model.fit(X, y, weights).coef_}


def sklearn_huber(X, y, weights=None, **settings):
    def fit():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return coefficients(HuberRegressor(**settings).fit(X, y, weights))

    return {"scikit-learn": fit}


def statsmodels_rlm(X, y):
    design = sm.add_constant(X)
    return {"statsmodels `RLM`": lambda: sm.RLM(y, design).fit().params}


def renewable_huber(X, y, delta):
    if not find_spec("_renewable_huber_native_cpu"):
        raise Unavailable("needs renewable-huber-native-cpu")
    model = RenewableHuberRegressor(tau=delta, backend="native_cpu", n_jobs=-1)
    return {"renewable-huber (Rust)": lambda: coefficients(model.fit(X, y))}


def kernelsmooth_fit(X_new, X, y, tau, degree=1):
    kind = kernelsmooth.LocalLinearRegression if degree else kernelsmooth.KernelRegression
    # It divides each column by its standard deviation, so the bandwidths are divided likewise.
    model = kind(list(tau / X.std(axis=0, ddof=1)), diag_cov=True)
    return {"kernelsmooth": lambda: model.fit(X, y).predict(X_new)}


def statsmodels_search(X, y):
    return {"statsmodels `KernelReg`": lambda: KernelReg(y, X, "c" * X.shape[1], rng=0).fit()[0]}


def statsmodels_lowess(x, y, span, at=None):
    def smooth():
        return sm.nonparametric.lowess(y, x, frac=span, xvals=at, return_sorted=False)

    return {"statsmodels": smooth}


def fast_lowess(x, y, span, *, exact, weights=None):
    """With threads and without, since small inputs are faster without."""

    def smoother(parallel):
        model = fastlowess.Lowess(
            span, delta=0.0 if exact else None, parallel=parallel, **CLEVELAND
        )
        return lambda: model.fit(x, y, weights).y

    name = "fastlowess, exact" if exact else "fastlowess, approximate"
    return {name: smoother(True)} | ({name + ", serial": smoother(False)} if len(x) <= 1000 else {})


def fast_loess(X, y, span, degree, *, exact=True, kernel="tricube", iterations=0, weights=None):
    model = fastloess.Loess(
        span + (kernel == "uniform") * 1.001 / len(y),  # It leaves out the window's farthest row.
        iterations=iterations + 1,  # It counts the first fit.
        weight_function=kernel,
        degree=("constant", "linear", "quadratic")[degree],
        dimensions=X.shape[1],
        distance_metric="euclidean",
        surface_mode="direct" if exact else "interpolation",
        **CLEVELAND,
    )
    return {
        "fastloess, exact" if exact else "fastloess": lambda: model.fit(X.ravel(), y, weights).y
    }
