"""The quantile model: one fit for each quantile, and what it takes to show several as one."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, whole
from steadfit._base.interval import Interval
from steadfit._base.quantiles import as_quantiles
from steadfit._base.text import count
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference.diagnostics import Diagnostics
from steadfit.linear.inference.estimate import Estimate
from steadfit.linear.inference.pinball import Sandwich, constant_losses, pinball_loss
from steadfit.linear.inference.record import WaldTest
from steadfit.linear.inference.residuals import measure_deviation
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.inference.summary import Summary
from steadfit.linear.model import LinearModel
from steadfit.linear.solvers.quantile_fit import Vertex, fit_quantiles, pose


class Quantile(LinearModel):
    """`QuantileRegressor`, which documents it, for plain arrays."""

    _fitted = (*LinearModel._fitted, "_quantile")  # type: ignore[assignment]
    _quantile: float  #: That of the fit, whatever the setting has become since.
    #: After a fit of several quantiles, what each one's own model holds.
    _parts: list[dict[str, Any]] | None = None

    def __init__(
        self,
        *,
        quantile: float | Sequence[float] = 0.5,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        covariance: str | None = "sandwich",
        lags: int | None = None,
        max_iter: int = 100_000,
    ) -> None:
        self.quantile = quantile
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.covariance = covariance
        self.lags = lags
        self.max_iter = max_iter

    def _check_settings(self) -> None:
        super()._check_settings()
        as_quantiles(self.quantile)
        whole(self.max_iter, "max_iter", 1)

    def _fit(self, data: Data, scheme: Scheme) -> None:
        assert isinstance(data, Rows)
        quantiles, problem = as_quantiles(self.quantile), pose(data)
        rank, yardsticks = len(problem.gram), constant_losses(data, quantiles)
        obstacle = self._obstacle(problem.rows, rank, scheme)
        sandwich = None if obstacle else Sandwich(problem, scheme)

        def estimate(vertex: Vertex) -> Estimate:
            rows, quantile, theta = vertex.problem.rows, vertex.quantile, vertex.theta
            deviation = measure_deviation(rows, theta)
            loss = pinball_loss(rows.residuals(theta), rows.weights, quantile)
            return Estimate(
                _title(f"quantile {quantile:g}", scheme.errors),
                *(rows, theta, rank, min(max(vertex.steps, 1), self.max_iter), vertex.converged),
                obstacle if sandwich is None else sandwich.covariance(vertex, deviation),
                deviation=deviation,
                r_squared=1 - loss / (yardsticks[quantile] or np.nan),
                r_squared_name="pseudo R-squared",
                predictive=False,
            )

        def keep(vertex: Vertex) -> dict[str, Any]:
            part = self._with({"_quantile": vertex.quantile})
            part._store(estimate(vertex), scheme)
            return part._own()

        parts = fit_quantiles(problem, quantiles, self.max_iter, keep)
        self._hold(parts, is_one=np.ndim(self.quantile) == 0)

    def _own(self) -> dict[str, Any]:
        """What belongs to one quantile's fit."""
        return {name: getattr(self, name) for name in self._fitted}

    def _with(self, attributes: dict[str, Any]) -> Self:
        """A model of one quantile, with the same settings and columns."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | attributes
        other.quantile, other._parts = other._quantile, None
        return other

    def _hold(self, parts: list[dict[str, Any]], is_one: bool) -> None:
        self.__dict__.update({name: parts[0][name] for name in self._fitted})
        self._parts = None if is_one else parts
        if not is_one:
            for name in ("coef_", "intercept_", "scale_"):
                setattr(self, name, np.array([part[name] for part in parts]))
            self.n_iter_ = max(part["n_iter_"] for part in parts)

    def split(self) -> list[Self]:
        """A fitted model for each quantile, in the order given."""
        self._require_fitted()
        return [self._with(part) for part in self._parts or [{}]]

    @property
    def outliers_(self) -> Any:
        """Whether each training row is an outlier, with a column for each of several quantiles."""
        if self._parts is None:
            return super().outliers_
        return np.column_stack([part.outliers_ for part in self.split()])

    @property
    def covariance_(self) -> Floats | None:
        """That of the intercept and the coefficients, stacked for several quantiles."""
        if self._parts is None:
            return super().covariance_
        each = [part.covariance_ for part in self.split()]
        return None if each[0] is None else np.array(each)

    def _predict(self, X: Any) -> Floats:
        if self._parts is None:
            return super()._predict(X)
        if all(part["_inference"].level is None for part in self._parts):
            return np.asarray(X @ self.coef_.T + self.intercept_)
        return np.column_stack([part._predict(X) for part in self.split()])

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence") -> Interval:
        """Fitted quantiles, with confidence bounds for them.

        Parameters
        ----------
        X : array or data frame of shape (m, d)
        level : float
        kind : {"confidence"}

        Returns
        -------
        Interval
            The arrays `fit`, `lower`, `upper` and `stderr`, each of shape (m,), or (m, k) for k
            quantiles.
        """
        if kind == "prediction":
            raise InputError(
                'A quantile fit has no kind="prediction": the bounds for a new observation are '
                "quantiles themselves, so fit quantile=[0.025, 0.975] and predict."
            )
        if self._parts is None:
            return super().predict_interval(X, level, kind)
        each = [part.predict_interval(X, level, kind) for part in self.split()]
        return Interval(*map(np.column_stack, zip(*each, strict=True)))

    def summary(
        self, level: float = 0.95, *, names: Sequence[str] | None = None, labels: Any = None
    ) -> Summary:
        """The estimates with standard errors, t, p and intervals at `level`.

        Several quantiles follow one another in one table, whose `quantile` tells its lines apart.
        `names` are those of X's columns, and `labels` what the notes call each training row.
        """
        if self._parts is None:
            return super().summary(level, names=names, labels=labels)
        each = [part.summary(level, names=names, labels=labels) for part in self.split()]
        table = Summary.stack(each, [part["_quantile"] for part in self._parts])
        first = f"quantile {self._quantile:g}"
        title = table.title.replace(first, count(len(each), "quantile"))
        # Notes that differ only in a figure in brackets are given once.
        notes = {re.sub(r"\(.*?\)", "", note): note for note in table.notes}
        return replace(table, title=title, notes=list(notes.values()))

    def wald_test(self, restrictions: Any, values: Any = 0.0) -> WaldTest:
        """The Wald F test that `restrictions @ estimate = values`, for a fit of one quantile."""
        self._require_one("A test")
        return super().wald_test(restrictions, values)

    def diagnostics(self, X: Any, y: Any, sample_weight: Any = None) -> Diagnostics:
        """Each row's part in a fit of one quantile, given the rows and weights that were fitted."""
        self._require_one("A diagnosis of the rows")
        return super().diagnostics(X, y, sample_weight)

    def _require_one(self, subject: str) -> None:
        if self._parts is not None:
            raise InputError(f"{subject} is of one quantile: take one of the models of split().")


def _title(*details: str) -> str:
    return f"Quantile regression ({', '.join(filter(None, details))})"
