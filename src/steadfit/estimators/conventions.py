"""What makes a model a scikit-learn estimator."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import column_or_1d, validate_data

from steadfit._base.inputs import (
    as_floats,
    as_table,
    is_masked,
    refuse_categories,
    refuse_dates,
    refuse_text,
    require_aligned,
)
from steadfit._base.model import Model
from steadfit._base.partitions import is_dask, paired_predictions


class Regressor(RegressorMixin, BaseEstimator, Model):  # type: ignore[misc]
    """Takes data, and raises errors, as scikit-learn does."""

    _not_fitted, _not_converged = NotFittedError, ConvergenceWarning

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The ordinary R² of the predictions for X."""
        if is_dask(X):  # Computed apart, a shuffled y and its predictions would not pair up.
            from sklearn.metrics import r2_score

            self._require_fitted()
            y, fitted, weights = paired_predictions(self, X, y, sample_weight)
            return float(r2_score(y, fitted, sample_weight=weights))
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_fitted()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _as_features(self, X: Any, reset: bool) -> Any:
        # scikit-learn's validation takes longer than a small fit, so plain arrays go round it.
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        is_plain = is_plain and not hasattr(self, "feature_names_in_")
        if is_plain and (reset or X.shape[1] == self.n_features_in_):
            return super()._as_features(X, reset)
        X = _plain(as_table(X, "X"), "X")
        if hasattr(X, "columns"):
            refuse_categories(X, "X")
        try:
            return validate_data(
                self,
                X,
                reset=reset,
                dtype=np.float64,
                accept_sparse="csr" if self._takes_sparse else False,
                ensure_all_finite=False,
            )
        except (TypeError, ValueError):
            refuse_text(X, "X")
            raise

    def _as_target(self, y: Any) -> Any:
        if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind != "c":
            return y
        return column_or_1d(_plain(as_table(y, "y"), "y"), warn=True)


def _plain(values: Any, name: str) -> Any:
    """`values` without what scikit-learn would silently take for numbers: masks and dates."""
    values = np.asarray(values) if isinstance(values, list | tuple) else values
    refuse_dates(values, name)
    return as_floats(values, name) if is_masked(values) else values
