"""The models as scikit-learn estimators. No other module imports scikit-learn.

That import takes longer than most fits, so the command line uses the models beneath.
"""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import column_or_1d, validate_data

from steadfit._base.inputs import as_floats, is_masked, refuse_dates, refuse_text
from steadfit._base.model import Model
from steadfit.linear.huber import Huber
from steadfit.linear.mm import MM
from steadfit.local.model import Local


class _Regressor(RegressorMixin, BaseEstimator, Model):  # type: ignore[misc]
    """Takes data, and raises errors, as scikit-learn does."""

    _not_fitted, _not_converged = NotFittedError, ConvergenceWarning

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = isinstance(self, Huber)
        return tags

    def _as_features(self, X: Any, reset: bool) -> Any:
        # scikit-learn's validation takes longer than a small fit, so plain arrays go round it.
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        is_plain = is_plain and not hasattr(self, "feature_names_in_")
        if is_plain and (reset or X.shape[1] == self.n_features_in_):
            return super()._as_features(X, reset)
        refuse_dates(X, "X")
        try:
            return validate_data(
                self,
                as_floats(X, "X") if is_masked(X) else X,
                reset=reset,
                dtype=np.float64,
                accept_sparse="csr" if isinstance(self, Huber) else False,
                ensure_all_finite=False,
            )
        except ValueError:
            refuse_text(X, "X")
            raise

    def _as_target(self, y: Any) -> Any:
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c":
            return y
        refuse_dates(y, "y")
        return column_or_1d(as_floats(y, "y") if is_masked(y) else y, warn=True)


class HuberRegressor(_Regressor, Huber):
    """Linear regression that resists outliers in y.

    It minimises Σ wᵢ·σ·H_ε(rᵢ/σ) + cσ/2 + (α/2)‖β‖² over the coefficients and the scale σ, where
    H_ε is the Huber loss. Without a ridge, the units of X and y do not matter. For outliers in X,
    use `MMRegressor`.

    Parameters
    ----------
    epsilon : float, default 1.345
        Where the loss turns linear, in scales. The default is 95% efficient under normal noise.
    scale : {"joint", "sklearn", "mad"}, default "joint"
        "joint" is Huber's Proposal 2, in which c = (n − p)·E[min(Z², ε²)]. "sklearn" sets c = n, as
        scikit-learn does. "mad" makes σ the normalised median absolute residual, as statsmodels'
        `RLM` and R's `rlm` do.
    delta : float, optional
        A fixed threshold in y's units. The objective is then Σ wᵢ·H_δ(rᵢ) + (α/2)‖β‖², and
        `epsilon` and `scale` play no part.
    alpha : float, default 0
        The ridge penalty. It spares the intercept.
    fit_intercept : bool, default True
    covariance : {"sandwich", "classical", None}, default "sandwich"
        "sandwich" holds when the noise varies with x. "classical" is Huber's H1. None skips it.
    max_iter : int, default 1000
        The most Newton steps. A fit that it cuts off warns.
    tol : float, default 1e-8
        The last step is one that moves the fit by less than this many scales.

    Attributes
    ----------
    coef_ : array of shape (d,)
        Zero for a column that earlier ones explain, unless there is a ridge.
    intercept_ : float
    scale_ : float
        σ, which is zero when most rows lie on one plane. With `delta` it is the normalised median
        absolute residual.
    covariance_ : array of shape (d + 1, d + 1), or None
        Of the intercept and the coefficients. It is (d, d) without an intercept.
    outliers_ : boolean array of shape (n,)
        The rows beyond 3 robust standard deviations.
    n_iter_ : int

    Examples
    --------
    >>> model = HuberRegressor().fit([[x] for x in range(8)], [0, 2, 4, 6, 8, 10, 12, 900])
    >>> model.coef_.round(9), model.outliers_.nonzero()[0]
    (array([2.]), array([7]))
    """


class MMRegressor(_Regressor, MM):
    """Linear regression that resists outliers in X as well as in y, up to half the rows.

    It is the estimator of R's `robustbase::lmrob`. An S-estimate finds the fit whose residuals have
    the least bisquare scale. A bisquare M-step at that scale then makes it efficient.

    Parameters
    ----------
    efficiency : float, default 0.95
        Relative to least squares under normal noise, from 0.3 to below 1. A lower one is biased
        less by outliers that lie near the fit.
    fit_intercept : bool, default True
    random_state : int, Generator, RandomState or None, default 0
        Seeds the search for the S-estimate.
    max_iter : int, default 1000
        The most steps in each of the two stages. A fit that it cuts off warns.
    tol : float, default 1e-8
        The last step is one that moves the fit by less than this many scales.

    Attributes
    ----------
    coef_ : array of shape (d,)
        Zero for a column that earlier ones explain.
    intercept_ : float
    scale_ : float
        The S-estimate's scale, which is zero when most rows lie on one plane.
    covariance_ : array of shape (d + 1, d + 1)
        Of the intercept and the coefficients. It is (d, d) without an intercept.
    outliers_ : boolean array of shape (n,)
        The rows beyond 3 robust standard deviations.
    n_iter_ : int
        The steps of the longer stage.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [4], [5], [6], [90], [91]]
    >>> model = MMRegressor().fit(X, [0, 2, 4, 6, 8, 10, 12, -50, -50])
    >>> model.coef_.round(9), model.outliers_.nonzero()[0]
    (array([2.]), array([7, 8]))
    """


class LocalRegressor(_Regressor, Local):
    """Local regression (LOESS): at each query, a weighted polynomial fit to the rows nearby.

    A row's weight is kernel(distance/h) × its sample weight × its robustness weight. Every fit is
    exact unless `tolerance` is set. The model keeps its training rows.

    Parameters
    ----------
    span : float, optional
        h is the distance to the nearest `span` × n rows. Above 1, h is multiplied by √span. With
        neither `span` nor `bandwidth`, the span is chosen by leave-one-out error.
    bandwidth : float, array of shape (n_features,) or "auto", optional
        A fixed h, in the columns' own units. "auto" chooses it by leave-one-out error.
    degree : {0, 1, 2}
    kernel : {"tricube", "epanechnikov", "uniform", "gaussian"}
    metric : {"standard", "euclidean", "learned"}
        How the columns are scaled for `span` and "auto": by their trimmed standard deviations, not
        at all, or also by how much y depends on each.
    alpha : float
        A ridge on the non-constant terms, in the scaled columns (with a bandwidth, in bandwidths),
        for weights that sum to 1. Left at zero, `metric="learned"` chooses it.
    robust_iterations : int
        How many times to refit with less weight on outliers.
    tolerance : float
        The error that interpolation may add to a prediction, as a share of y's standard deviation.
        It speeds up large fits with up to 3 features.

    Attributes
    ----------
    span_ : float or None
    bandwidth_ : float, array of shape (n_features,) or None
        In the columns' own units.
    alpha_ : float
    feature_weights_ : array of shape (n_features,)
        Each column's weight in the distance, with mean square 1. All 1 unless they are learned.
    selection_ : Selection or None
        The `parameter` that was chosen, its `candidates` and their leave-one-out `scores`. With
        one bandwidth per column, the candidates are in the scaled columns.
    """
