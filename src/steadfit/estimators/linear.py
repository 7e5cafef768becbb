"""The linear estimators that come with standard errors."""

from steadfit.estimators.conventions import Regressor
from steadfit.linear.huber import Huber
from steadfit.linear.least_squares import LeastSquares
from steadfit.linear.mm import MM


class HuberRegressor(Regressor, Huber):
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
    weight_type : {"auto", "counts", "precision", "sampling"}, default "auto"
        What `sample_weight` means. "counts" are repeated rows. "precision" divides each row by its
        noise, as R does. "sampling" weights the loss, and the errors ignore the weights' overall
        size. "auto" takes whole numbers as counts, and any others as sampling weights.
    covariance : {"sandwich", "classical", "hac", None}, default "sandwich"
        "sandwich" holds when the noise varies with x, and is clustered by `fit`'s `groups`. "hac"
        is for rows in time order. "classical" is Huber's H1. None skips it.
    lags : int, optional
        For "hac". By default they are chosen from the residuals, and given in `lags_`.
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


class MMRegressor(Regressor, MM):
    """Linear regression that resists outliers in X as well as in y, up to half the rows.

    It is the estimator of R's `robustbase::lmrob`. An S-estimate finds the fit whose residuals have
    the least bisquare scale. A bisquare M-step at that scale then makes it efficient.

    Parameters
    ----------
    efficiency : float, default 0.95
        Relative to least squares under normal noise, from 0.3 to below 1. A lower one is biased
        less by outliers that lie near the fit.
    fit_intercept : bool, default True
    weight_type : {"auto", "counts", "precision", "sampling"}, default "auto"
        What `sample_weight` means. "counts" are repeated rows. "precision" divides each row by its
        noise, as R does. "sampling" weights the loss, and the errors ignore the weights' overall
        size. "auto" takes whole numbers as counts, and any others as sampling weights.
    covariance : {"sandwich", "lmrob", "hac", None}, default "sandwich"
        "sandwich" holds in small samples and for rare categories, and is clustered by `fit`'s
        `groups`. "lmrob" is R's, which does not. "hac" is for rows in time order.
    lags : int, optional
        For "hac". By default they are chosen from the residuals, and given in `lags_`.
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


class LeastSquaresRegressor(Regressor, LeastSquares):
    """Least squares, with the same errors, tests and summary as the robust estimators.

    It is the baseline to set beside them, and the estimator for the mean of y.

    Parameters
    ----------
    fit_intercept : bool, default True
    weight_type : {"auto", "counts", "precision", "sampling"}, default "auto"
        What `sample_weight` means. "counts" are repeated rows. "precision" divides each row by its
        noise, as R does. "sampling" weights the loss, and the errors ignore the weights' overall
        size. "auto" takes whole numbers as counts, and any others as sampling weights.
    covariance : {"sandwich", "classical", "hac", None}, default "sandwich"
        "sandwich" holds when the noise varies with x, as HC3 does, and is clustered by `fit`'s
        `groups`. "hac" is Newey and West's. "classical" assumes one noise level. None skips it.
    lags : int, optional
        For "hac". By default they are chosen from the residuals, and given in `lags_`.

    Attributes
    ----------
    coef_ : array of shape (d,)
        Zero for a column that earlier ones explain.
    intercept_ : float
    scale_ : float
        The residual standard error.
    covariance_ : array of shape (d + 1, d + 1), or None
        Of the intercept and the coefficients. It is (d, d) without an intercept.
    outliers_ : boolean array of shape (n,)
        The rows beyond 3 robust standard deviations.

    Examples
    --------
    >>> model = LeastSquaresRegressor().fit([[0], [1], [2], [3]], [1, 2, 5, 6])
    >>> model.coef_.round(9), round(model.intercept_, 9)
    (array([1.8]), 0.8)
    """
