"""What the models share: how they take data, and what it means to be fitted."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import (
    Floats,
    as_matrix,
    as_vector,
    as_weights,
    require_aligned,
    require_finite,
)

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


def all_or_nothing(fit: _Fit) -> _Fit:
    """A fit that fails, or is interrupted, leaves the model as it was."""

    @wraps(fit)
    def guarded(self: Any, *args: Any, **keywords: Any) -> Any:
        before = self.__dict__.copy()
        try:
            return fit(self, *args, **keywords)
        except BaseException:
            self.__dict__ = before
            raise

    return cast("_Fit", guarded)


class Model:
    """Settings in `__init__`, and results in attributes that end with an underscore."""

    #: The attributes that a fit sets.
    _fitted: ClassVar[tuple[str, ...]]
    _takes_sparse: ClassVar[bool] = False
    _not_fitted: ClassVar[type[Exception]] = InputError
    _not_converged: ClassVar[type[Warning]] = UserWarning

    n_features_in_: int

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _is_fitted(self) -> bool:
        return all(map(partial(hasattr, self), self._fitted))

    def _require_fitted(self) -> None:
        if not self._is_fitted():
            raise self._not_fitted(f"This {type(self).__name__} is not fitted yet: call fit first.")

    def _middle(self) -> Floats:
        """A point among the training rows, or NaN if the model keeps none."""
        return np.full(self.n_features_in_, np.nan)

    def _training_data(
        self, X: Any, y: Any, sample_weight: Any, *, check_finite: bool = True
    ) -> tuple[Any, Floats, Floats | None]:
        """X, y and the weights as float64. A caller that reads X anyway may check it there."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        if type(y) is not np.ndarray or sample_weight is not None:
            require_aligned(X=X, y=y, sample_weight=sample_weight)
        X = self._features(X, reset=True, check_finite=check_finite)
        rows = X.shape[0]
        if sample_weight is not None:
            sample_weight = as_weights(sample_weight, "sample_weight", rows)
        return X, as_vector(self._as_target(y), "y", rows), sample_weight

    def _queries(self, X: Any) -> Any:
        """The rows to predict, as float64."""
        self._require_fitted()
        return self._features(X, reset=False, check_finite=True)

    def _features(self, X: Any, *, reset: bool, check_finite: bool) -> Any:
        X = self._as_features(X, reset)
        if check_finite:
            self._require_finite(X)
        return X

    def _as_features(self, X: Any, reset: bool) -> Any:
        """X as float64. With `reset` it sets the model's columns, and otherwise must match them."""
        X = as_matrix(X, "X", check_finite=False)
        if reset:
            self.n_features_in_ = X.shape[1]
        if X.shape[1] != self.n_features_in_:
            raise InputError(f"X has {X.shape[1]} columns, not {self.n_features_in_}.")
        return X

    def _as_target(self, y: Any) -> Any:
        return y

    def _require_finite(self, X: Any) -> None:
        require_finite(X, "X", getattr(self, "feature_names_in_", None))
