"""Geographically weighted regression as an estimator."""

from steadfit.estimators.conventions import Regressor
from steadfit.local.geographic.model import GWR


class GWRegressor(Regressor, GWR):
    """Geographically weighted regression: a linear model whose coefficients vary by place.

    At each place it is least squares on the rows nearby, weighted by kernel(distance/h). The model
    keeps its training rows.

    Parameters
    ----------
    coordinates : list of str or int
        The names or numbers of the columns of X in which distance is taken, unscaled. The other
        columns, and an intercept, get the coefficients.
    span : float, optional
        h is the distance to the nearest `span` × n rows. With neither `span` nor `bandwidth`, the
        span is chosen by leave-one-out error.
    bandwidth : float or "auto", optional
        A fixed h, in the coordinates' units, or for "haversine" in kilometres.
    kernel : {"bisquare", "gaussian"}
        Or any other of `LocalRegressor`'s.
    metric : {"euclidean", "haversine"}
        "haversine" is the distance over the Earth, from longitude then latitude in degrees.
    robust_iterations : int
        How many times to refit with less weight on outliers.
    multiscale : bool
        Whether each term has its own span or bandwidth, fitted by backfitting. Then either may be
        a list, the intercept's first. Intervals and tests are limited to 3,000 rows.

    Attributes
    ----------
    span_, bandwidth_ : float, array of shape (terms,) or None
        Whichever was used: one for each term if `multiscale`.
    selection_ : Selection or None
        The `parameter` that was chosen for all the terms, its `candidates` and their `scores`.
        A multiscale fit starts from that choice.
    """
