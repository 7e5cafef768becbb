"""The geographic model: it checks the settings, tunes the surfaces and keeps their state."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_matrix, one_of, positive, whole
from steadfit._base.interval import Interval, check_request, t_interval
from steadfit._base.model import Model, all_or_nothing
from steadfit._base.order import restore
from steadfit._base.partitions import is_dask, predict_lazily
from steadfit._base.progress import progress
from steadfit._base.text import listing, quote
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.polynomial import check_size
from steadfit.local.geographic.errors import METHODS, Errors
from steadfit.local.geographic.geometry import METRICS
from steadfit.local.geographic.state import State, surfaces_from, tuned
from steadfit.local.geographic.summary import GeographicSummary, summarise
from steadfit.local.geographic.surfaces import Surfaces

_CHUNK = 1 << 16  # Queries between two steps of the progress bar.


class GWR(Model):
    """`GWRegressor`, which documents it, for plain arrays."""

    _fitted = ("span_", "bandwidth_", "selection_", "state_")

    def __init__(
        self,
        *,
        coordinates: Sequence[str | int],
        span: float | Sequence[float] | None = None,
        bandwidth: float | str | Sequence[float] | None = None,
        kernel: str = "bisquare",
        metric: str = "euclidean",
        robust_iterations: int = 0,
        multiscale: bool = False,
    ) -> None:
        self.coordinates = coordinates
        self.span = span
        self.bandwidth = bandwidth
        self.kernel = kernel
        self.metric = metric
        self.robust_iterations = robust_iterations
        self.multiscale = multiscale

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Keep the rows, choose whatever was left open, and find the robustness weights.

        Sample weights are precisions: their overall size changes nothing, a span counts rows, and
        a row of weight zero is absent.
        """
        self._check_settings()
        if is_dask(X):
            raise InputError("GWRegressor keeps its rows in memory: fit it on X.compute().")
        rows, target, weights = self._training_data(X, y, sample_weight)
        coordinates = self._find_coordinates()
        check_size(max(self.n_features_in_ - len(coordinates), 1), 1)
        kept = np.ones(len(rows), bool) if weights is None else weights > 0
        state = State(
            rows[kept],
            target[kept],
            None if weights is None else weights[kept],
            coordinates,
            self.kernel,
            self.metric,
            bool(self.multiscale),
            *self._given_widths(1 + self.n_features_in_ - len(coordinates)),
        )
        state, surfaces, self.selection_ = tuned(state, self.robust_iterations)
        if not surfaces.has_converged:
            message = "Backfitting did not converge: some terms are nearly collinear."
            warnings.warn(message, self._not_converged, stacklevel=3)
        self._keep(state, surfaces)
        return self

    def predict(self, X: ArrayLike) -> Any:
        """The fit at each row of X, as an array of shape (m,). For Dask input it is lazy."""
        if is_dask(X):
            self._require_fitted()
            return predict_lazily(self, X)
        queries = self._queries(X)
        return self._readouts(self.state_.points(queries), self.state_.matrix(queries))[0]

    def coefficients_at(self, places: ArrayLike) -> Floats:
        """The coefficients alone, as (m, terms), at places of shape (m, coordinates)."""
        self._require_fitted()
        state, places = self.state_, as_matrix(places, "places")
        if places.shape[1] != len(state.coordinates):
            raise InputError(f"places must have {len(state.coordinates)} columns.")
        readouts = self._readouts(state.geometry.points(places), state.design.at_zero(len(places)))
        return state.design.in_own_units(readouts)

    def coefficients(
        self, X: ArrayLike | None = None, level: float = 0.95, method: str = "adaptive"
    ) -> Interval:
        """The local coefficients, with pointwise intervals.

        Parameters
        ----------
        X : array of shape (m, n_features), optional
            Only its coordinates matter. The default is the training rows of positive weight.
        level : float
        method : {"adaptive", "classical"}
            "adaptive" allows for smoothing bias and for noise that varies by place. "classical"
            is mgwr's: one noise level, and no bias.

        Returns
        -------
        Interval
            `fit`, `lower`, `upper` and `stderr`, each of shape (m, terms), the intercept first.
        """
        check_request(level)
        one_of(method, "method", METHODS)
        self._require_fitted()
        rows = self.state_.X if X is None else self._queries(X)
        return t_interval(*self._coefficients(rows, method), level)

    def predict_interval(
        self, X: ArrayLike, level: float = 0.95, kind: str = "confidence", method: str = "adaptive"
    ) -> Interval:
        """Pointwise intervals at each row of X, as an `Interval` of arrays of shape (m,).

        `kind` is "confidence" for the true mean, or "prediction" for a new row of average weight.
        `method` is as for `coefficients`.
        """
        check_request(level, kind)
        one_of(method, "method", METHODS)
        queries = self._queries(X)
        points, design = self.state_.points(queries), self.state_.matrix(queries)
        return t_interval(*self._errors.fits(points, design, method, kind == "prediction"), level)

    def summary(
        self, level: float = 0.95, *, names: Sequence[str] | None = None, method: str = "adaptive"
    ) -> GeographicSummary:
        """Each coefficient's range and span, and where it differs from zero.

        `level` holds for each term's whole map, `names` are those of X's columns, and `method` is
        as for `coefficients`.
        """
        check_request(level)
        one_of(method, "method", METHODS)
        return summarise(self, self.term_names(names), level, method)

    def term_names(self, names: Sequence[str] | None = None) -> list[str]:
        """The coefficients' names, from those of X's columns."""
        columns = self._column_names(names)
        return ["intercept", *(columns[j] for j in self.state_.features)]

    def coordinate_names(self, names: Sequence[str] | None = None) -> list[str]:
        """The coordinates' names, from those of X's columns."""
        columns = self._column_names(names)
        return [columns[j] for j in self.state_.coordinates]

    def __getstate__(self) -> dict[str, Any]:
        derived = ("_surfaces", "_errors")
        return {key: value for key, value in self.__dict__.items() if key not in derived}

    @cached_property
    def _surfaces(self) -> Surfaces:
        return surfaces_from(self.state_)

    @cached_property
    def _errors(self) -> Errors:
        return Errors(self._surfaces)

    def _keep(self, state: State, surfaces: Surfaces) -> None:
        assert state.widths is not None
        widths = state.widths.copy() if state.is_multiscale else float(state.widths[0])
        self.span_ = widths if state.parameter == "span" else None
        self.bandwidth_ = None if state.parameter == "span" else widths
        self.state_, self._surfaces = state, surfaces
        self.__dict__.pop("_errors", None)

    def _coefficients(self, X: Floats, method: str) -> tuple[Floats, Floats, float]:
        """The estimates, their standard errors and the degrees of freedom."""
        points, design = self.state_.points(X), self.state_.design
        values, stderr, freedom = self._errors.coefficients(points, design.at_zero(len(X)), method)
        return design.in_own_units(values), design.in_own_units(stderr), freedom

    def _at_rows(self) -> tuple[Floats, Floats, Floats]:
        """The fit, leverage (NaN past its limit) and robustness weight of each training row."""
        surfaces, y = self._surfaces, self.state_.y
        order, robustness = surfaces.smoother.engine.order, self.state_.robustness
        try:
            leverages = restore(order, surfaces.hat.leverages)
        except InputError:
            leverages = np.full(len(y), np.nan)
        fits = y - restore(order, surfaces.residuals)
        return fits, leverages, np.ones(len(y)) if robustness is None else robustness

    def _readouts(self, points: Floats, design: Floats) -> Floats:
        # Queries that lie close together share their work, so chunks are cut from sorted ones.
        if len(points) <= _CHUNK:
            return self._surfaces.readouts(points, design)
        order = self._surfaces.smoother.engine.arrange(points)[0]
        readouts = np.empty((1 + design.shape[1], len(points)))
        with progress("Predicting", -(-len(points) // _CHUNK)) as advance:
            for chunk in np.split(order, range(_CHUNK, len(order), _CHUNK)):
                readouts[:, chunk] = self._surfaces.readouts(points[chunk], design[chunk])
                advance()
        return readouts

    def _column_names(self, names: Sequence[str] | None) -> list[str]:
        self._require_fitted()
        if names is None:
            numbered = [f"x{j}" for j in range(self.n_features_in_)]
            names = getattr(self, "feature_names_in_", numbered)
        if len(names) != self.n_features_in_:
            raise InputError(f"names must name each of X's {self.n_features_in_} columns.")
        return list(map(str, names))

    def _find_coordinates(self) -> tuple[int, ...]:
        names, count = list(getattr(self, "feature_names_in_", ())), self.n_features_in_
        given = self.coordinates
        found = []
        for column in given if np.ndim(given) else [given]:
            if isinstance(column, str):
                if column not in names:
                    known = f"it has {listing([*map(quote, names)], 12)}" if names else None
                    advice = known or "its columns have no names, so give their numbers"
                    raise InputError(f"coordinates: X has no column {quote(column)}: {advice}.")
                found.append(names.index(column))
            elif isinstance(column, int | np.integer) and -count <= column < count:
                found.append(int(column) % count)
            else:
                raise InputError(
                    f"coordinates must name or number columns of X, which has {count} feature(s), "
                    f"not {column!r}."
                )
        if not found or len(set(found)) < len(found):
            raise InputError(f"coordinates must be one or more different columns, not {given!r}.")
        return tuple(found)

    def _given_widths(self, terms: int) -> tuple[str, Floats | None]:
        """Which of span and bandwidth applies, and each term's unless they are to be chosen."""
        parameter = "span" if self.bandwidth is None else "bandwidth"
        given = getattr(self, parameter)
        if given is None or (isinstance(given, str) and given == "auto"):
            return parameter, None
        if not np.ndim(given):
            return parameter, np.full(terms, positive(given, parameter))
        if not self.multiscale or len(given) != terms:
            raise InputError(
                f"{parameter} must be one number or, with multiscale=True, one for each of the "
                f"{terms} terms, the intercept's first."
            )
        return parameter, np.array([positive(width, parameter) for width in given])

    def _check_settings(self) -> None:
        if self.span is not None and self.bandwidth is not None:
            raise InputError("Give span or bandwidth, not both.")
        one_of(self.kernel, "kernel", KERNELS)
        one_of(self.metric, "metric", METRICS)
        whole(self.robust_iterations, "robust_iterations")
        one_of(self.multiscale, "multiscale", (False, True))
