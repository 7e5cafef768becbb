"""The estimator that chooses among many columns."""

from steadfit.estimators.conventions import Regressor
from steadfit.linear.elastic_net import ElasticNet


class HuberElasticNet(Regressor, ElasticNet):
    """A lasso or elastic net that resists outliers in y, and tunes itself.

    It minimises mean H_δ(r) + α(ρ‖β‖₁ + (1 − ρ)‖β‖²/2), where H_δ is the Huber loss, ρ is
    `l1_ratio` and β holds the coefficients of the standardised columns. X may be sparse, and may
    have far more columns than rows. `groups` in `fit` keeps rows together in the folds.

    Parameters
    ----------
    alpha : float or "auto", default "auto"
        The penalty. "auto" chooses it by five-fold cross-validation, with a robust score.
    l1_ratio : float, default 1
        From 0, a ridge, to 1, the lasso.
    epsilon : float, default 1.345
        δ in robust standard deviations of the held-out residuals. Among many outliers δ is
        narrowed further, for as long as that clearly improves those residuals.
    delta : float, optional
        A fixed δ in y's units, in place of `epsilon`.
    standardize : bool, default True
        Whether the penalty sees each column divided by its standard deviation.
    fit_intercept : bool, default True
    weight_type : {"auto", "counts", "sampling", "precision"}, default "auto"
        What `sample_weight` means, as for `HuberRegressor`.
    max_iter : int, default 10000
        The most steps for one α. A fit that it cuts off warns.

    Attributes
    ----------
    coef_ : array of shape (d,)
        In the data's units, and exactly zero for a column that is left out.
    intercept_ : float
    alpha_, delta_ : float
        As given or chosen.
    selection_ : (parameter, candidates, scores), or None
        The values of α that were tried, in ascending order, and their held-out errors.
    path_ : (alphas, columns, coefs, spreads)
        The fits to all the rows, of shape (alphas, columns), for the columns that are in any.
    scale_ : float
        The normalised median absolute residual.
    outliers_ : boolean array of shape (n,)
        The rows beyond 3 robust standard deviations.
    n_iter_ : int
        The steps along the whole path.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(60, 100))
    >>> y = np.append(900, 5 * X[1:, 7])
    >>> model = HuberElasticNet().fit(X, y)
    >>> model.coef_.round(3).nonzero()[0], model.coef_[7].round(3)
    (array([7]), np.float64(5.0))
    """
