"""How each coefficient varies over the places, for a terminal, a notebook or a data frame."""

import textwrap
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.interval import t_interval
from steadfit._base.results import new_frame
from steadfit._base.text import count, grid, listing, quote

if TYPE_CHECKING:
    from steadfit.local.geographic.model import GWR

_ROUNDING = 1e-10  # As a share of y.


@dataclass(frozen=True, repr=False, eq=False)
class GeographicSummary:
    """Each coefficient's range over the training places, and where it differs from zero.

    Attributes
    ----------
    title : str
    names : list of str
        The terms, the intercept first.
    span, bandwidth : array of shape (terms,), or None
        Whichever the fit used.
    minimum, median, maximum : arrays of shape (terms,)
    significant : array of shape (n, terms)
        At each training row: 1 where the coefficient is above zero, −1 where it is below, and 0
        where it may be zero, after allowing for the many tests. NaN if there are no tests.
    negative, positive : arrays of shape (terms,)
        The share of places with each sign.
    alpha : array of shape (terms,)
        The size of each single test.
    level : float
    freedom : float
        The effective number of parameters: the sum of the leverages.
    scale, r_squared : float
        The residuals' standard deviation, and the share of y's variance that the fit explains.
        A robust fit counts rows by their weights.
    n_rows : int
    notes : list of str
    """

    title: str
    names: list[str]
    span: Floats | None
    bandwidth: Floats | None
    minimum: Floats
    median: Floats
    maximum: Floats
    significant: Floats
    alpha: Floats
    level: float
    freedom: float
    scale: float
    r_squared: float
    n_rows: int
    notes: list[str]

    @property
    def negative(self) -> Floats:
        return np.asarray(np.maximum(-self.significant, 0).mean(axis=0) + 0.0)

    @property
    def positive(self) -> Floats:
        return np.asarray(np.maximum(self.significant, 0).mean(axis=0))

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The figures for the whole fit, each with its label."""
        return [
            ("Rows", f"{self.n_rows:,}"),
            ("Effective parameters", _number(self.freedom, ",.1f")),
            ("Scale", _number(self.scale, ".4g")),
            ("R-squared", _number(self.r_squared, ".4f")),
        ]

    @property
    def header(self) -> list[str]:
        """The headings of `cells`."""
        return ["", self._width, "minimum", "median", "maximum", "below 0", "above 0"]

    def cells(self) -> list[list[str]]:
        """The table as text, a row for each term."""
        styles = (".4g", ".5g", ".5g", ".5g", ".0%", ".0%")
        rows = zip(self.names, *self._columns().values(), strict=True)
        return [[name, *map(_number, values, styles)] for name, *values in rows]

    def to_frame(self, backend: str | None = None) -> Any:
        """The table as a data frame of `backend`: by default pandas', if that is installed."""
        return new_frame({"term": self.names} | self._columns(), backend, "term")

    def __repr__(self) -> str:
        table = grid(self.header, self.cells(), labels=1)
        lines = [textwrap.fill(line, 80) for line in (self.totals(), *self.notes)]
        return "\n".join([self.title, "", table, "", *lines])

    def totals(self) -> str:
        """`facts` as a sentence."""
        (_, rows), (_, freedom), (_, scale), (_, r_squared) = self.facts
        return f"Scale {scale}, R-squared {r_squared}, {freedom} effective parameters, {rows} rows."

    @property
    def _width(self) -> str:
        return "bandwidth" if self.span is None else "span"

    def _columns(self) -> dict[str, Any]:
        names = (self._width, "minimum", "median", "maximum", "negative", "positive")
        return {name: getattr(self, name) for name in names}


def summarise(model: "GWR", names: list[str], level: float, method: str) -> GeographicSummary:
    """Each term's tests share 1 − level over its effective parameters.

    That is the rule of da Silva and Fotheringham (2016), and of Yu et al. (2020) for several spans.
    """
    state, surfaces = model.state_, model._surfaces
    alpha, freedom, scale = np.full(len(names), np.nan), np.nan, np.nan
    try:
        errors = model._errors
    except InputError as error:
        estimates = model.coefficients_at(state.places)
        significant, notes = np.full(estimates.shape, np.nan), [str(error)]
    else:
        estimates, stderr, degrees = model._coefficients(state.X, method)
        parameters = np.ones(len(names))
        parameters[state.is_fitted_term] = surfaces.hat.parameters
        alpha = (1 - level) / np.maximum(parameters, 1.0)
        _, lower, upper, _ = t_interval(estimates, stderr, degrees, 1 - alpha)  # type: ignore[arg-type]
        # An exact fit leaves coefficients of rounding error, with errors of less.
        noise = state.design.in_own_units(np.full((len(surfaces.columns), 1), _ROUNDING))
        noise *= np.abs(state.y).max()
        significant = (lower > noise) * 1.0 - (upper < -noise)
        freedom, scale = float(surfaces.hat.leverages.sum()), errors.noise.variance**0.5
        notes = [
            "Below 0 and above 0 are the shares of places where a coefficient differs from zero, "
            f"at the {100 * level:g}% level after allowing for the many tests."
        ]

    if left_out := [quote(name) for name in np.array(names)[~state.is_fitted_term]]:
        notes.append(f"Held at zero, as constant or made of earlier terms: {listing(left_out)}.")
    if short := surfaces.undetermined:
        notes.append(
            f"At {count(short, 'place')} a column is constant or collinear among the neighbours, "
            "so its coefficient there is the smallest that fits."
        )
    if state.robustness is not None:
        notes.append(f"Outliers with no weight: {np.count_nonzero(state.robustness == 0):,}.")
    title = "Multiscale geographically" if state.is_multiscale else "Geographically"
    unit = " in km" if state.geometry.is_sphere and state.parameter == "bandwidth" else ""
    return GeographicSummary(
        title=f"{title} weighted regression, {state.kernel} kernel{unit}",
        names=names,
        span=state.widths if state.parameter == "span" else None,
        bandwidth=None if state.parameter == "span" else state.widths,
        minimum=estimates.min(axis=0),
        median=np.median(estimates, axis=0),
        maximum=estimates.max(axis=0),
        significant=significant,
        alpha=alpha,
        level=level,
        freedom=freedom,
        scale=scale,
        r_squared=_r_squared(
            surfaces.smoother.y, surfaces.residuals, surfaces.smoother.full_weights
        ),
        n_rows=len(state.y),
        notes=notes,
    )


def _r_squared(y: Floats, residuals: Floats, weights: Floats) -> float:
    size = np.abs(y).max() or 1.0
    total = weights @ ((y - np.average(y, weights=weights)) / size) ** 2
    return float(1 - weights @ (residuals / size) ** 2 / total) if total else np.nan


def _number(value: float, style: str) -> str:
    return "-" if np.isnan(value) else format(value + 0.0, style)
