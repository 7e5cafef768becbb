"""What the estimators share: scikit-learn's conventions for taking data."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.validation import column_or_1d, validate_data

from steadfit._base.inputs import Floats, as_vector, as_weights, require_finite, whole


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Validates data as scikit-learn does, but names the column of a NaN and keeps X in place."""

    #: The fitted attributes, which are what a model file holds, and the named tuples among them.
    _fitted: ClassVar[tuple[str, ...]]
    _records: ClassVar[tuple[type, ...]] = ()

    def __sklearn_is_fitted__(self) -> bool:
        return all(hasattr(self, name) for name in self._fitted)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _check_fitted(self) -> None:
        """Refuse fitted attributes that contradict each other, as those from a file may."""
        features = whole(self.n_features_in_, "n_features_in_", 1)
        if len(getattr(self, "feature_names_in_", range(features))) != features:
            raise ValueError(f"feature_names_in_ does not hold {features} names.")

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, *, check_finite: bool = True
    ) -> tuple[Any, Floats, Floats | None]:
        """X, y and the weights as float64. A caller that reads X anyway may check it there."""
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        X = self._features(X, reset=True, check_finite=check_finite)
        rows = X.shape[0]
        if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
            y = column_or_1d(y, warn=True)
        if sample_weight is not None:
            sample_weight = as_weights(sample_weight, "sample_weight", rows)
        return X, as_vector(y, "y", rows), sample_weight

    def _queries(self, X: Any) -> Any:
        """The rows to predict, as float64."""
        self._require_fitted()
        return self._features(X, reset=False, check_finite=True)

    def _features(self, X: Any, *, reset: bool, check_finite: bool) -> Any:
        # scikit-learn's validation takes longer than a small fit, so plain arrays go round it.
        is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf"
        is_plain = is_plain and not hasattr(self, "feature_names_in_")
        if is_plain and (reset or X.shape[1] == self.n_features_in_):
            self.n_features_in_: int = X.shape[1]
            X = X.astype(np.float64, copy=False)
        else:
            formats = "csr" if get_tags(self).input_tags.sparse else False
            X = validate_data(
                self,
                X,
                reset=reset,
                dtype=np.float64,
                accept_sparse=formats,
                ensure_all_finite=False,
            )
        if check_finite:
            self._require_finite(X)
        return X

    def _require_finite(self, X: Any) -> None:
        require_finite(X, "X", getattr(self, "feature_names_in_", None))
