"""The local model: it checks the settings, tunes a smoother and keeps its state."""

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_floats, one_of, positive, whole
from steadfit._base.interval import Interval, check_request
from steadfit._base.model import Model, all_or_nothing
from steadfit._base.order import restore
from steadfit._base.partitions import is_dask, predict_lazily
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.polynomial import check_size
from steadfit.local.intervals import Bands
from steadfit.local.metric import METRICS, Frame, frame_for, trimmed_deviations
from steadfit.local.relevance import learn_relevance
from steadfit.local.robustness import robustify
from steadfit.local.selection import Selection, choose
from steadfit.local.smoother import Smoother, new_smoother
from steadfit.local.state import State, smoother_from
from steadfit.local.surface import Mesh


class Local(Model):
    """`LocalRegressor`, which documents it, for plain arrays."""

    _fitted = ("span_", "bandwidth_", "alpha_", "feature_weights_", "selection_", "state_")
    _records = (Selection, State, Frame, Mesh)

    def __init__(
        self,
        *,
        span: float | None = None,
        bandwidth: ArrayLike | None = None,
        degree: int = 1,
        kernel: str = "tricube",
        metric: str = "standard",
        alpha: float = 0.0,
        robust_iterations: int = 0,
        tolerance: float = 0.0,
    ) -> None:
        self.span = span
        self.bandwidth = bandwidth
        self.degree = degree
        self.kernel = kernel
        self.metric = metric
        self.alpha = alpha
        self.robust_iterations = robust_iterations
        self.tolerance = tolerance

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows, choose whatever was left open, and find the robustness weights.

        Sample weights are precisions: their overall size changes nothing, a span counts rows, and
        a row of weight zero is absent.
        """
        self._check_parameters()
        if is_dask(X):
            raise InputError("LocalRegressor keeps its rows in memory: fit it on X.compute().")
        rows, target, weights = self._training_data(X, y, sample_weight)
        check_size(rows.shape[1], self.degree)
        if weights is None:
            rows, target = rows.copy(), target.copy()
        else:
            rows, target, weights = (part[weights > 0] for part in (rows, target, weights))

        frame, smoother = self._tune(rows, target, weights)
        smoother = robustify(smoother, self.robust_iterations)
        robustness = smoother.robustness
        (_, span, bandwidth, _), basis = smoother.neighbourhood, smoother.basis
        self.span_, self.alpha_ = span, basis.alpha
        self.state_ = State(
            rows,
            target,
            weights,
            None if robustness is None else restore(smoother.engine.order, robustness),
            frame,
            self.kernel,
            basis.degree,
            span,
            bandwidth,
            basis.alpha,
            smoother.tolerance.absolute,
            smoother.mesh(smoother.engine.points.T) if smoother.interpolates else None,
        )
        self.__dict__.pop("_bands", None)
        self._smoother = smoother
        return self

    def predict(self, X: ArrayLike) -> Any:
        """The fit at each row of X, as an array of shape (m,). For Dask input it is lazy."""
        if is_dask(X):
            self._require_fitted()
            return predict_lazily(self, X)
        return self._predict(self._points(X))

    def slopes(self, X: ArrayLike) -> Floats:
        """The local polynomial's gradient at each row of X, in the data's units: (m, n_features).

        Slopes are never interpolated, and with degree 0 they are zero.
        """
        points = self._points(X)
        if not self.state_.degree:
            return np.zeros(points.shape)
        coefficients = self._smoother.exact(points, "coefficients").coefficients
        return coefficients[1 : 1 + points.shape[1]].T * self.state_.frame.factors

    def predict_interval(
        self, X: ArrayLike, level: float = 0.95, kind: str = "confidence", method: str = "adaptive"
    ) -> Interval:
        """Pointwise intervals at each row of X.

        Parameters
        ----------
        X : array of shape (m, n_features)
        level : float
        kind : {"confidence", "prediction"}
            For the true curve, or for a new row of average weight.
        method : {"adaptive", "classical"}
            "adaptive" allows for smoothing bias and for noise that varies with x. "classical" is
            R's: one noise level, and no bias.

        Returns
        -------
        Interval
            `fit`, `lower`, `upper` and `stderr`, each of shape (m,).
        """
        check_request(level, kind)
        one_of(method, "method", ("adaptive", "classical"))
        points = self._points(X)
        interval = self._bands.adaptive if method == "adaptive" else self._bands.classical
        return interval(points, self._predict(points), level, kind == "prediction")

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_smoother", "_bands")
        return {key: value for key, value in self.__dict__.items() if key not in derived}

    @cached_property
    def _smoother(self) -> Smoother:
        return smoother_from(self.state_, self.n_features_in_)

    @cached_property
    def _bands(self) -> Bands:
        return Bands(self._smoother)

    def _check_fitted(self) -> None:
        super()._check_fitted()
        self._smoother = smoother_from(self.state_, self.n_features_in_)

    def _points(self, X: ArrayLike) -> Floats:
        queries = self._queries(X)
        return self.state_.frame.points(queries)

    def _predict(self, points: Floats) -> Floats:
        fits: Floats = self._smoother.values(points, mesh=self.state_.mesh).fit
        return fits + self._smoother.level

    def _check_parameters(self) -> None:
        if self.span is not None and self.bandwidth is not None:
            raise InputError("Give span or bandwidth, not both.")
        if self.span is not None and not _is_auto(self.span):
            positive(self.span, "span")
        one_of(self.degree, "degree", (0, 1, 2))
        one_of(self.kernel, "kernel", KERNELS)
        one_of(self.metric, "metric", METRICS)
        positive(self.alpha, "alpha", or_zero=True)
        whole(self.robust_iterations, "robust_iterations")
        positive(self.tolerance, "tolerance", or_zero=True)

    def _tune(self, X: Floats, y: Floats, weights: Floats | None) -> tuple[Frame, Smoother]:
        """Scale the columns and settle the smoothing. Sets the attributes that report them."""
        features = X.shape[1]
        is_fixed = self.bandwidth is not None and not _is_auto(self.bandwidth)
        span = None if self.span is None or _is_auto(self.span) else float(self.span)
        open_parameter = "bandwidth" if _is_auto(self.bandwidth) else "span"
        parameter = None if is_fixed or span else open_parameter
        if is_fixed:
            scales = _as_bandwidths(self.bandwidth, features)
        elif self.metric == "euclidean" or (features == 1 and self._ignores_scale()):
            scales = np.ones(features)
        else:
            scales = trimmed_deviations(X)

        def build(relevance: Floats) -> Smoother:
            frame = frame_for(X, scales / relevance)
            return new_smoother(
                frame.points(X),
                y,
                weights,
                self.kernel,
                int(self.degree),
                span=span,
                bandwidth=frame.unit if is_fixed else None,
                alpha=float(self.alpha),
                unit=frame.unit,
                tolerance=self.tolerance and float(self.tolerance * y.std()),
            )

        relevance, selection = np.ones(features), None
        if self.metric == "learned" and not is_fixed:
            relevance, smoother, selection = learn_relevance(
                build, features, parameter, self.robust_iterations
            )
        elif parameter:
            smoother, selection = choose(
                build(relevance), parameter, robust=self.robust_iterations > 0
            )
        else:
            smoother = build(relevance)

        frame = frame_for(X, scales / relevance)
        self.feature_weights_, self.selection_ = relevance, selection
        self.bandwidth_: float | Floats | None = None
        if (bandwidth := smoother.neighbourhood.bandwidth) is not None:
            widths = scales / relevance * (bandwidth / frame.unit)
            is_one = np.asarray(self.bandwidth).ndim == 0 and widths.min() == widths.max()
            self.bandwidth_ = float(widths[0]) if is_one else widths
            if selection:
                scale = (widths[0] / bandwidth) if is_one else 1 / frame.unit
                self.selection_ = selection._replace(candidates=selection.candidates * scale)
        return frame, smoother.but(robustness=None)

    def _ignores_scale(self) -> bool:
        """With one feature, only a ridge can tell how the column was scaled."""
        return not self.alpha and self.metric != "learned"


def _is_auto(setting: Any) -> bool:
    return isinstance(setting, str) and setting == "auto"


def _as_bandwidths(bandwidth: Any, features: int) -> Floats:
    """One positive bandwidth per column. With an infinite one, the fit is global along it."""
    if np.ndim(bandwidth) == 0:
        return np.full(features, positive(bandwidth, "bandwidth"))
    widths = as_floats(bandwidth, "bandwidth")
    if widths.shape != (features,) or not (widths > 0).all():
        raise InputError(
            f'bandwidth must be "auto", a positive number or {features} of them, not {bandwidth!r}.'
        )
    return widths
