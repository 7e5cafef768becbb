"""The local model: it checks the settings, tunes a smoother and keeps its state."""

import copy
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
from steadfit._base.text import count
from steadfit.local.correlation import CORRELATIONS
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.polynomial import check_size
from steadfit.local.families import BINOMIAL, FAMILIES, GAUSSIAN, LINK_NOTES, Family
from steadfit.local.intervals import Bands, for_new_rows, through_link
from steadfit.local.metric import METRICS, Scaling, scaling_for, trimmed_deviations
from steadfit.local.noise import averages_by_bandwidth
from steadfit.local.relevance import learn_relevance
from steadfit.local.robustness import SCALES, pilot_of, robustify
from steadfit.local.scoring import Link
from steadfit.local.selection import choose, choose_with_link
from steadfit.local.serial import find_serial
from steadfit.local.smoother import Smoother, new_smoother
from steadfit.local.state import State, smoother_from
from steadfit.local.summary import LocalSummary, goodness


class Local(Model):
    """`LocalRegressor`, which documents it, for plain arrays."""

    _fitted = ("span_", "bandwidth_", "alpha_", "feature_weights_", "selection_", "state_")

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
        robust_scale: str = "auto",
        family: str = "gaussian",
        correlation: str | None = "auto",
        tolerance: float = 0.0,
    ) -> None:
        self.span = span
        self.bandwidth = bandwidth
        self.degree = degree
        self.kernel = kernel
        self.metric = metric
        self.alpha = alpha
        self.robust_iterations = robust_iterations
        self.robust_scale = robust_scale
        self.family = family
        self.correlation = correlation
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

        family, eta = FAMILIES[self.family], None
        family.check(target)
        if self.correlation == "ar1" and rows.shape[1] > 1:
            raise InputError('correlation="ar1" runs along one feature, but X has several.')

        scaling, smoother = self._tune(rows, target, weights)
        if family == GAUSSIAN:
            smoother = robustify(smoother, self.robust_iterations, scale=self._robust_scale())
        else:
            link = Link.of(smoother, family)
            smoother = smoother.but(robustness=self._count_robustness(smoother))
            eta = link.score(smoother)
            smoother = link.working(smoother, eta)
        robustness = smoother.robustness
        (_, span, bandwidth, _), basis = smoother.neighbourhood, smoother.basis
        self.span_, self.alpha_ = span, basis.alpha
        self.state_ = State(
            rows,
            target,
            weights,
            None if robustness is None else restore(smoother.engine.order, robustness),
            scaling,
            self.kernel,
            basis.degree,
            span,
            bandwidth,
            basis.alpha,
            smoother.tolerance.absolute,
            smoother.mesh(smoother.engine.points.T) if smoother.interpolates else None,
            self.family,
            None if eta is None else restore(smoother.engine.order, eta),
            self.correlation,
            averages_by_bandwidth(smoother),
        )
        self.__dict__.pop("_bands", None)
        self._smoother = smoother
        return self

    def predict(self, X: ArrayLike) -> Any:
        """The fit at each row of X, as an array of shape (m,). For Dask input it is lazy."""
        if is_dask(X):
            self._require_fitted()
            return predict_lazily(self, X)
        points = self._points(X)
        return self._family.mean(self._predict(points))

    def slopes(self, X: ArrayLike) -> Floats:
        """The local polynomial's gradient at each row of X, in the data's units: (m, n_features).

        Slopes are never interpolated, and with degree 0 they are zero. With a link, they are those
        of the mean.
        """
        points = self._points(X)
        if not self.state_.degree:
            return np.zeros(points.shape)
        fits = self._smoother.exact(points, "coefficients")
        gain = self._family.variance(self._family.mean(fits.fit + self._smoother.level))
        return (gain * fits.coefficients[1 : 1 + points.shape[1]]).T * self.state_.scaling.factors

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
            "adaptive" allows for smoothing bias, for noise that varies with x, and for serial
            correlation. "classical" is R's: one noise level, and none of the rest.

        Returns
        -------
        Interval
            `fit`, `lower`, `upper` and `stderr`, each of shape (m,).
        """
        check_request(level, kind)
        one_of(method, "method", ("adaptive", "classical"))
        points = self._points(X)
        interval = self._bands.adaptive if method == "adaptive" else self._bands.classical
        fit, family, is_new_row = self._predict(points), self._family, kind == "prediction"
        if family == GAUSSIAN:
            return interval(points, fit, level, is_new_row)
        band, noise = through_link(interval(points, fit, level, False), family), self._bands.noise
        if not is_new_row:
            return band
        dispersion = noise.at(points) if method == "adaptive" and noise.variance else noise.variance
        return for_new_rows(band, family, dispersion, self.state_.y, level)

    def summary(self) -> LocalSummary:
        """The span or bandwidth, the degree, R², the degrees of freedom, the scale and notes."""
        self._require_fitted()
        state, (fit, leverage, robustness) = self.state_, self._at_rows()
        weights = robustness * (1 if state.weights is None else state.weights / state.weights.max())
        if state.weights is not None:
            weights /= np.mean(state.weights / state.weights.max())
        r_squared, scale = goodness(state.y, fit, weights, leverage)
        settings = self.span_, self.bandwidth_, state.degree, state.kernel
        return LocalSummary(
            len(fit), *settings, r_squared, float(leverage.sum()), scale, self._notes()
        )

    def _notes(self) -> list[str]:
        """What qualifies the fit, in sentences."""
        state, selection = self.state_, self.selection_
        notes = [LINK_NOTES[self._family]] if self._family in LINK_NOTES else []
        if state.robustness is not None and (rejected := np.count_nonzero(state.robustness == 0)):
            notes.append(f"Robustness gave no weight to {count(rejected, 'row')}.")
        if find_serial(self._smoother, state.correlation):
            chosen = f"the {selection.parameter} and " if selection else ""
            notes.append(f"The noise is correlated along x, which {chosen}the intervals allow for.")
        if selection and len(selection.scores) > 1:
            best = int(selection.scores.argmin())
            if best in (0, len(selection.scores) - 1):
                edge = "widest" if best else "narrowest"
                notes.append(f"The {edge} {selection.parameter} in the search fits best.")
        return notes

    def _at_rows(self) -> tuple[Floats, Floats, Floats]:
        """The fit, the leverage and the robustness weight of each row of positive weight."""
        smoother, state = self._smoother, self.state_
        fits, order = smoother.values(None, "leverage"), smoother.engine.order
        eta = restore(order, fits.fit + smoother.level)
        if smoother.interpolates:  # `predict` reads the stored mesh.
            eta = self._predict(state.scaling.points(state.X))
        robustness = np.ones(len(eta)) if state.robustness is None else state.robustness
        return (
            self._family.mean(eta),
            restore(order, fits.leverage * smoother.full_weights),
            robustness,
        )

    def _with_tolerance(self, tolerance: float) -> Self:
        """The same fit, read within another tolerance. A copy leaves behind what was cached."""
        allowed = _allowed(
            positive(tolerance, "tolerance", or_zero=True), self.state_.y, self._family
        )
        other = copy.copy(self)
        other.tolerance, other.state_ = (
            tolerance,
            self.state_._replace(tolerance=allowed, mesh=None),
        )
        return other

    def _middle(self) -> Floats:
        return np.asarray(np.median(self.state_.X, axis=0))

    @property
    def _family(self) -> Family:
        return FAMILIES[self.state_.family]

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_smoother", "_bands")
        return {key: value for key, value in self.__dict__.items() if key not in derived}

    @cached_property
    def _smoother(self) -> Smoother:
        return smoother_from(self.state_, self.n_features_in_)

    @cached_property
    def _bands(self) -> Bands:
        state = self.state_
        return Bands(self._smoother, self._family, state.correlation, state.noise_by_bandwidth)

    def _points(self, X: ArrayLike) -> Floats:
        queries = self._queries(X)
        return self.state_.scaling.points(queries)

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
        one_of(self.robust_scale, "robust_scale", SCALES)
        one_of(self.family, "family", tuple(FAMILIES))
        one_of(self.correlation, "correlation", CORRELATIONS)
        positive(self.tolerance, "tolerance", or_zero=True)
        if self.metric == "learned" and not (self.bandwidth is None or _is_auto(self.bandwidth)):
            raise InputError(
                'metric="learned" scales the columns, which a given bandwidth has done already. '
                'Use a span or bandwidth="auto".'
            )
        if self.family == "binomial" and self.robust_iterations:
            raise InputError(
                'With family="binomial", robustness would reject the rarer outcome: set '
                "robust_iterations=0."
            )

    def _robust_scale(self) -> str:
        if self.robust_scale != "auto":
            return self.robust_scale
        is_given = any(not (each is None or _is_auto(each)) for each in (self.span, self.bandwidth))
        return "global" if is_given else "local"

    def _count_robustness(self, smoother: Smoother) -> Floats | None:
        """With the log link, outliers are judged among the square roots, where noise is even."""
        if not self.robust_iterations:
            return None
        roots = pilot_of(smoother).with_y(np.sqrt(np.maximum(smoother.y + smoother.level, 0)))
        return robustify(roots, self.robust_iterations, scale="local").robustness

    def _tune(self, X: Floats, y: Floats, weights: Floats | None) -> tuple[Scaling, Smoother]:
        """Scale the columns and settle the smoothing. Sets the attributes that report them."""
        features, family = X.shape[1], FAMILIES[self.family]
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
            scaling = scaling_for(X, scales / relevance)
            return new_smoother(
                scaling.points(X),
                y,
                weights,
                self.kernel,
                int(self.degree),
                span=span,
                bandwidth=scaling.unit if is_fixed else None,
                alpha=float(self.alpha),
                unit=scaling.unit,
                tolerance=_allowed(self.tolerance, y, family),
            )

        relevance, selection = np.ones(features), None
        if self.metric == "learned":
            iterations = self.robust_iterations
            relevance, smoother, selection = learn_relevance(build, features, parameter, iterations)
        else:
            smoother = build(relevance)
        if parameter and family != GAUSSIAN:
            smoother = smoother.but(robustness=self._count_robustness(smoother))
            link = Link.of(smoother, family)
            smoother, selection = choose_with_link(smoother, parameter, link, self.correlation)
        elif parameter and (self.metric != "learned" or features == 1):
            smoother, selection = choose(
                smoother,
                parameter,
                robust=self.robust_iterations > 0,
                scale=self._robust_scale(),
                correlation=self.correlation,
            )

        scaling = scaling_for(X, scales / relevance)
        self.feature_weights_, self.selection_ = relevance, selection
        self.bandwidth_: float | Floats | None = None
        if (bandwidth := smoother.neighbourhood.bandwidth) is not None:
            widths = scales / relevance * (bandwidth / scaling.unit)
            is_one = np.asarray(self.bandwidth).ndim == 0 and widths.min() == widths.max()
            self.bandwidth_ = float(widths[0]) if is_one else widths
            if selection:
                scale = (widths[0] / bandwidth) if is_one else 1 / scaling.unit
                self.selection_ = selection._replace(candidates=selection.candidates * scale)
        return scaling, smoother.but(robustness=None)

    def _ignores_scale(self) -> bool:
        """With one feature, only a ridge can tell how the column was scaled."""
        return not self.alpha and self.metric != "learned"


def _allowed(tolerance: float, y: Floats, family: Family) -> float:
    """The error in η that keeps a prediction's within `tolerance` × y's deviation."""
    if not tolerance:
        return 0.0
    steepest = {GAUSSIAN: 1.0, BINOMIAL: 0.25}.get(family, float(y.max()) or 1.0)
    return float(tolerance * y.std()) / steepest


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
