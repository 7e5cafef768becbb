"""From the settings to a smoother: the scaling, the choices, robustness and the link."""

from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, as_floats, filled, one_of, positive, whole
from steadfit._base.selection import Selection
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.families import BINOMIAL, FAMILIES, GAUSSIAN, Family
from steadfit.local.ordered.correlation import CORRELATIONS
from steadfit.local.smoothing.metric import METRICS, Scaling, scaling_for, trimmed_deviations
from steadfit.local.smoothing.smoother import Smoother, new_smoother
from steadfit.local.tuning.relevance import learn_relevance
from steadfit.local.tuning.robustness import SCALES, pilot_of, robustify
from steadfit.local.tuning.scoring import Link
from steadfit.local.tuning.selection import choose, choose_with_link


class Tuned(NamedTuple):
    """With a link, the smoother is that of the working response about `eta`."""

    scaling: Scaling
    smoother: Smoother
    eta: Floats | None
    relevance: Floats
    selection: Selection | None
    bandwidth: float | Floats | None  # In the columns' own units.


class Recipe(NamedTuple):
    """The settings, as the user gave them."""

    span: Any
    bandwidth: Any
    degree: int
    kernel: str
    metric: str
    alpha: float
    robust_iterations: int
    robust_scale: str
    family: str
    correlation: str | None
    tolerance: float

    def checked(self) -> "Recipe":
        """The same settings, if they are valid and agree with each other."""
        if self.span is not None and self.bandwidth is not None:
            raise InputError("Give span or bandwidth, not both.")
        if _is_given(self.span):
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
        if self.metric == "learned" and _is_given(self.bandwidth):
            raise InputError(
                'metric="learned" scales the columns, which a given bandwidth has done already. '
                'Use a span or bandwidth="auto".'
            )
        if self.family == "binomial" and self.robust_iterations:
            raise InputError(
                'With family="binomial", robustness would reject the rarer outcome: set '
                "robust_iterations=0."
            )
        return self

    def fit(self, X: Floats, y: Floats, weights: Floats | None) -> Tuned:
        """Settle whatever was left open, for rows of positive weight."""
        features, family, eta = X.shape[1], FAMILIES[self.family], None
        family.check(y)
        if self.correlation == "ar1" and features > 1:
            raise InputError('correlation="ar1" runs along one feature, but X has several.')
        scales = self._scales(X)
        scaling = scaling_for(X, scales)

        def build(scaling: Scaling) -> Smoother:
            return new_smoother(
                scaling.points(X),
                y,
                weights,
                self.kernel,
                int(self.degree),
                span=float(self.span) if _is_given(self.span) else None,
                bandwidth=scaling.unit if _is_given(self.bandwidth) else None,
                alpha=float(self.alpha),
                unit=scaling.unit,
                tolerance=allowed_error(self.tolerance, y, family),
            )

        parameter, iterations, scale = self._open(), self.robust_iterations, self._scale()
        relevance, selection = filled(features), None
        if self.metric == "learned":
            learned = learn_relevance(
                lambda weights: build(scaling_for(X, scales / weights)),
                features,
                parameter,
                iterations,
                scale,
            )
            relevance, smoother, selection = learned
            scales = scales / relevance
            scaling = scaling_for(X, scales)
        else:
            smoother = build(scaling)

        if family == GAUSSIAN:
            if parameter and (selection is None or features == 1):
                smoother, selection = choose(
                    smoother,
                    parameter,
                    robust=iterations > 0,
                    scale=scale,
                    correlation=self.correlation,
                )
            if iterations:
                smoother = robustify(smoother.but(robustness=None), iterations, scale=scale)
        else:
            if iterations:  # Outliers are judged among the square roots, whose noise is even.
                roots = pilot_of(smoother, parameter).with_y(
                    np.sqrt(np.abs(smoother.y + smoother.level))
                )
                smoother = smoother.but(
                    robustness=robustify(roots, iterations, scale="local").robustness
                )
            link = Link.of(smoother, family)
            if parameter:
                smoother, selection = choose_with_link(smoother, parameter, link, self.correlation)
            eta = link.score(smoother)
            smoother = link.working(smoother, eta)

        tuned = Tuned(scaling, smoother, eta, relevance, selection, None)
        return self._with_own_units(tuned, scales)

    def _open(self) -> str | None:
        """The setting that is left to choose."""
        if _is_given(self.span) or _is_given(self.bandwidth):
            return None
        return "span" if self.bandwidth is None else "bandwidth"

    def _scale(self) -> str:
        if self.robust_scale != "auto":
            return self.robust_scale
        return "local" if self._open() else "global"

    def _scales(self, X: Floats) -> Floats:
        """What each column is divided by."""
        features = X.shape[1]
        if _is_given(self.bandwidth):
            return _as_bandwidths(self.bandwidth, features)
        # With one feature, only a ridge can tell how the column was scaled.
        is_moot = features == 1 and not self.alpha and self.metric != "learned"
        return filled(features) if self.metric == "euclidean" or is_moot else trimmed_deviations(X)

    def _with_own_units(self, tuned: Tuned, scales: Floats) -> Tuned:
        """Report a bandwidth, and the candidates for it, in the columns' own units."""
        bandwidth, unit = tuned.smoother.neighbourhood.bandwidth, tuned.scaling.unit
        if bandwidth is None:
            return tuned
        widths, selection = scales * (bandwidth / unit), tuned.selection
        is_one = np.asarray(self.bandwidth).ndim == 0 and widths.min() == widths.max()
        if selection:
            factor = widths[0] / bandwidth if is_one else 1 / unit
            selection = selection._replace(candidates=selection.candidates * factor)
        return tuned._replace(bandwidth=float(widths[0]) if is_one else widths, selection=selection)


def allowed_error(tolerance: float, y: Floats, family: Family) -> float:
    """The error in η that keeps a prediction's within `tolerance` × y's deviation."""
    if not tolerance:
        return 0.0
    steepest = {GAUSSIAN: 1.0, BINOMIAL: 0.25}.get(family, float(y.max()) or 1.0)
    return float(tolerance * y.std()) / steepest


def _is_given(setting: Any) -> bool:
    return not (setting is None or (isinstance(setting, str) and setting == "auto"))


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
