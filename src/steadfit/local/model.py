"""The local model: it keeps a tuned smoother's state, and answers in the data's own terms."""

from __future__ import annotations

import copy
from functools import cached_property
from operator import attrgetter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, one_of, positive
from steadfit._base.interval import Interval, check_request
from steadfit._base.model import Model, all_or_nothing
from steadfit._base.order import restore
from steadfit._base.partitions import is_dask, predict_lazily
from steadfit._base.text import count
from steadfit.local.engines.polynomial import check_size
from steadfit.local.families import FAMILIES, GAUSSIAN, LINK_NOTES, Family
from steadfit.local.inference.intervals import Bands, for_new_rows, through_link
from steadfit.local.inference.noise import is_costly
from steadfit.local.inference.summary import LocalSummary, summarise
from steadfit.local.smoothing.gaps import bridges
from steadfit.local.smoothing.smoother import Smoother
from steadfit.local.state import State, smoother_from
from steadfit.local.tuning.recipe import Recipe, allowed_error
from steadfit.local.tuning.serial import find_serial

_SETTINGS = attrgetter(*Recipe._fields)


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
        recipe = Recipe._make(_SETTINGS(self)).checked()
        if is_dask(X):
            raise InputError("LocalRegressor keeps its rows in memory: fit it on X.compute().")
        rows, target, weights = self._training_data(X, y, sample_weight)
        check_size(rows.shape[1], self.degree)
        if weights is None:
            rows, target = rows.copy(), target.copy()
        else:
            rows, target, weights = (part[weights > 0] for part in (rows, target, weights))

        scaling, smoother, eta, relevance, selection, widths = recipe.fit(rows, target, weights)
        self.feature_weights_, self.selection_, self.bandwidth_ = relevance, selection, widths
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
            is_costly(smoother),
            selection is not None and selection.parameter == "span",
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
        eta, slopes = fits.fit + self._smoother.level, fits.coefficients[1 : 1 + points.shape[1]]
        if self._bridges_gaps:
            inside, values, chords = bridges(self._smoother, points, self._unbridged)
            eta[inside], slopes[0, inside] = values, chords
        gain = self._family.variance(self._family.mean(eta))
        return (gain * slopes).T * self.state_.scaling.factors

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
        return summarise(self, self._at_rows())

    def _notes(self) -> list[str]:
        """What qualifies the fit, in sentences."""
        state, selection = self.state_, self.selection_
        notes = [LINK_NOTES[self._family]] if self._family in LINK_NOTES else []
        if state.robustness is not None and (rejected := int(np.sum(state.robustness == 0))):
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
        allowed = allowed_error(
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
        return Bands(self._smoother, self._family, state.correlation, state.noise_nearby)

    def _points(self, X: ArrayLike) -> Floats:
        queries = self._queries(X)
        return self.state_.scaling.points(queries)

    @property
    def _bridges_gaps(self) -> bool:
        return self.state_.bridges_gaps and self._smoother.is_linear

    def _predict(self, points: Floats) -> Floats:
        eta = self._unbridged(points)
        if self._bridges_gaps:
            inside, values, _ = bridges(self._smoother, points, self._unbridged)
            eta[inside] = values
        return eta

    def _unbridged(self, points: Floats) -> Floats:
        eta = self._smoother.values(points, mesh=self.state_.mesh).fit
        eta += self._smoother.level
        return eta
