"""Quantile regression as a scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.metrics import d2_pinball_score

from steadfit.estimators.conventions import Regressor
from steadfit.linear.quantile import Quantile


class QuantileRegressor(Regressor, Quantile):
    """Linear regression for the median of y, or for any other quantiles.

    It minimises Σ wᵢ·rᵢ·(q − [rᵢ < 0]) exactly, so the fit passes through as many rows as it has
    coefficients. Where several fits share that minimum, it takes the lowest on average.

    Parameters
    ----------
    quantile : float or sequence of k floats, default 0.5
        Each strictly between 0 and 1. Several share their work.
    fit_intercept : bool, default True
    weight_type : {"auto", "counts", "precision", "sampling"}, default "auto"
        Counts are repeated rows. Sampling weights weight the loss alike, but the errors rest on the
        number of rows. Precisions divide each row by its noise, so w is their square root. "auto"
        takes whole numbers as counts, and any others as sampling weights.
    covariance : {"sandwich", "hac", None}, default "sandwich"
        "sandwich" holds when the noise varies with x, and is clustered if `fit` is given `groups`.
        "hac" also allows for serial correlation, in rows that are in time order. None skips it.
    lags : int, optional
        For "hac". By default they are chosen from the residuals.
    max_iter : int, default 100,000
        The most simplex steps for each quantile. A fit that it cuts off warns.

    Attributes
    ----------
    coef_ : array of shape (d,), or (k, d) for a sequence of quantiles
        Zero for a column that earlier ones explain.
    intercept_ : float, or array of shape (k,)
    scale_ : float, or array of shape (k,)
        The normalised median absolute residual.
    covariance_ : array of shape (d + 1, d + 1) or (k, d + 1, d + 1), or None
        Of the intercept and the coefficients. It has d lines without an intercept.
    outliers_ : boolean array of shape (n,) or (n, k)
        The rows beyond 3 times `scale_`.
    n_iter_ : int
        The simplex steps of the quantile that took most.

    Examples
    --------
    >>> X, y = [[0], [0], [0], [1], [1], [1]], [1, 2, 3, 2, 5, 90]
    >>> QuantileRegressor(quantile=[0.25, 0.5]).fit(X, y).predict([[0], [1]])
    array([[1., 2.],
           [2., 5.]])
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The R² of the predictions for the median.

        R² would rank other quantiles by how near they lie to the mean. So for those it is the
        share of the pinball loss that the fit explains, averaged over the quantiles.
        """
        parts = self.split()
        if self._parts is None and self._quantile == 0.5:
            return float(super().score(X, y, sample_weight))
        shares = [
            d2_pinball_score(y, part.predict(X), sample_weight=sample_weight, alpha=part.quantile)
            for part in parts
        ]
        return float(np.mean(shares))
