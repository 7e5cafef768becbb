"""What makes a model a scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import column_or_1d, validate_data

from steadfit._base.inputs import as_floats, is_masked, refuse_dates, refuse_text
from steadfit._base.model import Model
from steadfit.linear.huber import Huber


class Regressor(RegressorMixin, BaseEstimator, Model):  # type: ignore[misc]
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
