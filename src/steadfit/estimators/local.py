"""Local regression as an estimator."""

from steadfit.estimators.conventions import Regressor
from steadfit.local.model import Local


class LocalRegressor(Regressor, Local):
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
    kernel : {"tricube", "epanechnikov", "bisquare", "uniform", "gaussian"}
    metric : {"standard", "euclidean", "learned"}
        How the columns are scaled for `span` and "auto": by their trimmed standard deviations, not
        at all, or also by how much y depends on each.
    alpha : float
        A ridge on the non-constant terms, in the scaled columns (with a bandwidth, in bandwidths),
        for weights that sum to 1. Left at zero, `metric="learned"` chooses it.
    robust_iterations : int
        How many times to refit with less weight on outliers.
    robust_scale : {"auto", "global", "local"}
        Whether a residual is judged against the median of them all, as in R, or against the noise
        near it. "auto" is global for a given span or bandwidth, and local for a chosen one.
    family : {"gaussian", "binomial", "poisson"}
        "binomial" fits a y from 0 to 1 with a logit link, and "poisson" a y that is never negative
        with a log link. Predictions, slopes and intervals are in y's own terms.
    correlation : {"auto", "ar1", None}
        With one feature: look for serial correlation in the noise, assume it, or assume none. A
        chosen span or bandwidth and the adaptive intervals allow for it.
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
