"""From a solver's answer to what a model keeps: coefficients in the data's units, and a record."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.blas import dasum

from steadfit._base.inputs import Booleans, Floats
from steadfit.linear.data.coordinates import Coordinates
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference import residuals
from steadfit.linear.inference.breakdown import Excerpt, steering
from steadfit.linear.inference.matrices import Covariance
from steadfit.linear.inference.notes import Note
from steadfit.linear.inference.prediction import Residuals, measure_noise
from steadfit.linear.inference.record import Inference
from steadfit.linear.inference.scheme import Scheme

ROBUST, ORDINARY = "robust R-squared", "R-squared"
#: An intercept is distant if the slopes carry it this many times the fit's size from the rows.
_DISTANT = 1e3
_SHARE_ROUNDING = 1e-12  # Of one sum of weights over another.
_WEIGHTS = {
    "counts": "The weights are counts: each row stands for that many.",
    "precision": "The weights are precisions: each residual counts times the root of its weight.",
    "sampling": "The weights are sampling weights: their overall size plays no part.",
}
_SERIAL = (
    "Neighbouring residuals are autocorrelated ({:.2f}), and these errors assume that they are "
    "not. If the rows are in time order use HAC errors, and if they come in groups, clustered ones."
)
_COMMON = "One value ({:g}) fills {:.0%} of y"
_COLLAPSED = (
    ", so the fit follows that value and takes the other rows for outliers. It has no R-squared, "
    "errors or intervals. For the mean of y, use least squares."
)
_DRAWN = ", which draws a robust fit towards it and away from the mean of y."


class Estimate(NamedTuple):
    """A fit, in the coordinates of its data."""

    title: str
    data: Data
    theta: Floats
    rank: int
    iterations: int
    converged: bool
    covariance: Covariance | str  #: Or why there is none.
    scale: float | None = None  #: By default the deviation.
    deviation: float | None = None  #: From `measure_deviation`, if that has been called.
    r_squared: float | None = None  #: The model's own, in place of the one that is named.
    r_squared_name: str = ROBUST
    notes: tuple[str | Note, ...] = ()
    predictive: bool = True  #: Whether to keep what prediction intervals need.
    r_squared_scale: float | None = None  #: Which rows count in it. By default the deviation.
    threshold: float = 0.0  #: Huber's, in the units of the residuals.
    broken: Floats | None = None  #: As in `Inference`.
    excerpt: Excerpt | None = None  #: To be checked for rows that steer the fit.


class Pending(NamedTuple):
    """The work that waits until a summary, a prediction interval or a file needs it."""

    residuals: Residuals | None
    scale: float | None
    excerpt: Excerpt | None
    coordinates: Coordinates

    def noise(self, known: Inference) -> Inference:
        if self.residuals is None:
            return known
        origin, unit = self.coordinates.origin, self.coordinates.unit
        with np.errstate(all="ignore"):
            noise = measure_noise(self.residuals, origin, unit, self.scale)
        return known._replace(noise=noise)

    def notes(self, known: Inference) -> Inference:
        if self.excerpt is None:
            return known
        with np.errstate(all="ignore"):
            return known._replace(notes=(*steering(self.excerpt), *known.notes))


class Kept(NamedTuple):
    """A fit in the data's own units."""

    coef: Floats
    intercept: float
    scale: float
    flags: Any  #: The outliers: an array, or on Dask a lazy one.
    inference: Inference
    pending: Pending


def keep(estimate: Estimate, scheme: Scheme) -> Kept:
    """Tally the residuals, decide what the fit may claim, and return to the data's units."""
    data, theta, covariance = estimate.data, estimate.theta, estimate.covariance
    coordinates, deviation = data.coordinates, estimate.deviation
    if deviation is None:
        deviation = residuals.measure_deviation(data, theta)
    scale = deviation if estimate.scale is None else estimate.scale
    is_robust = estimate.r_squared_name != ORDINARY
    cutoff = residuals.outlier_cutoff(data, theta, deviation, estimate.rank)
    is_predictive = estimate.predictive and not isinstance(covariance, str)
    reach = (estimate.r_squared_scale or deviation) if is_robust else math.inf
    survey = residuals.Survey(theta, reach, data.count if is_predictive else None)
    flags = data.map_rows(residuals.flag, theta, cutoff)
    known_flags = flags if isinstance(data, Rows) else None
    tally = data.reduce(residuals.tally, survey, cutoff, known_flags, combine=residuals.merge)

    notes = [Note(note) if isinstance(note, str) else note for note in estimate.notes]
    r_squared, (value, share) = estimate.r_squared, residuals.commonest(data, tally.ties)
    if r_squared is None:
        r_squared = residuals.r_squared(data, theta, tally.moments, is_robust, estimate.threshold)
    invalid, broken = _invalid(estimate), estimate.broken
    is_collapsed = not (scale and deviation)
    if share > 1 - _SHARE_ROUNDING:
        notes, r_squared = [Note("y is constant, so there is no R-squared."), *notes], math.nan
    elif share > 0.5 and is_robust and (is_collapsed or estimate.r_squared_name == ROBUST):
        notes.insert(
            0, Note(_COMMON.format(value, share) + (_COLLAPSED if is_collapsed else _DRAWN))
        )
        if is_collapsed:
            r_squared, invalid = math.nan, np.ones(1 + len(coordinates.centre), np.bool_)
            theta, broken = _without_rounding(data, theta), np.eye(1, len(invalid))
    if not isinstance(covariance, str):
        notes += covariance.notes
        is_shown = deviation and (invalid is None or not invalid.all())
        rho = residuals.serial_correlation(tally.serial)
        if is_shown and rho and scheme.kind != "hac" and not scheme.clusters:
            notes.append(Note(_SERIAL.format(rho)))
    kind = data.weighting.kind
    if kind != "counts" or data.weight != data.present:
        notes.append(Note(_WEIGHTS[kind]))

    coef, intercept, level = in_units(coordinates, theta)
    dropped = np.zeros(len(coef), np.bool_)
    if len(coordinates.columns) < len(coef):
        dropped = ~np.isin(np.arange(len(coef)), coordinates.columns)
    errors = None if isinstance(covariance, str) else covariance
    inference = Inference(
        title=estimate.title,
        has_intercept=coordinates.intercept,
        centre=coordinates.centre,
        level=level,
        dropped=dropped,
        rank=estimate.rank,
        weight=data.weight,
        n_rows=data.present,
        n_outliers=tally.outliers,
        r_squared=r_squared,
        converged=bool(estimate.converged),
        root=None if errors is None else coordinates.restore(errors.root),
        obstacle=covariance if isinstance(covariance, str) else "",
        freedom=errors and errors.freedom,
        invalid=invalid,
        bias=None if errors is None or errors.bias is None else coordinates.restore(errors.bias),
        broken=broken,
        notes=tuple(notes),
        r_squared_name=estimate.r_squared_name,
        cutoff=cutoff * coordinates.noise_unit,
        weight_type=kind,
        lags=errors and errors.lags,
        errors="" if errors is None else scheme.described(errors.lags),
    )
    scale = float(scale * coordinates.noise_unit)
    own_scale = None if kind == "precision" else scale
    pending = Pending(tally.residuals, own_scale, estimate.excerpt, coordinates)
    return Kept(coef, intercept, scale, flags, inference, pending)


def in_units(coordinates: Coordinates, theta: Floats) -> tuple[Floats, float, float | None]:
    """The slopes, the intercept and, if that is distant, the fit at the rows' centre."""
    restored = coordinates.restore(theta)
    coef, level = restored[1:], float(restored[0] + coordinates.origin)
    is_distant = dasum(coef * coordinates.centre) > _DISTANT * (abs(level) + coordinates.unit)
    return coef, level - float(coef.dot(coordinates.centre)), level if is_distant else None


def _invalid(estimate: Estimate) -> Booleans | None:
    """The terms whose errors the covariance or a breakdown rules out."""
    invalid = None if isinstance(estimate.covariance, str) else estimate.covariance.invalid
    if estimate.broken is None:
        return invalid
    return np.asarray(estimate.broken.any(axis=0) | (False if invalid is None else invalid))


def _without_rounding(data: Data, theta: Floats) -> Floats:
    """A fit that is constant but for rounding, as the constant."""
    plain, intercept = data.coordinates.unmix(theta), data.coordinates.intercept
    least = data.coordinates.least_scale(theta)
    if data.coordinates.basis is not None or np.abs(plain[intercept:]).max(initial=0) > 4 * least:
        return theta
    return np.where(np.abs(theta) > 4 * least, theta, 0.0)
