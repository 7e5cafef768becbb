"""Says in plain words what was decided about a curve."""

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.text import count, listing
from steadfit.local.averaged.fitted import Fitted
from steadfit.local.averaged.seasons import Season, find_season
from steadfit.local.families import LINK_NOTES
from steadfit.local.ordered.series import Series
from steadfit.local.stacks.arrays import dot, median
from steadfit.local.stacks.branches import PerSeries, when

NOT_ROBUST = "y has two values, so no row is an outlier: robust=True was not applied."
_MOST_STEPS = 1 << 16  # Of the series, from which the correlation is quoted.
_NARROWEST_LEVERAGE = 0.5  # The mean weight of a cell in its own fit, near the lowest rung.
_LINE_FREEDOM = 3.0  # A line has 2, and the narrower candidates always add a little.
_FEWEST_FOR_EDGES = 20  # Among fewer x, the search is so short that every choice is near an edge.


def set_aside(values: Floats) -> str:
    """The note on gross outliers."""
    farthest = values[np.argsort(-np.abs(values - median(values)), kind="stable")]
    shown = listing([f"{value:.6g}" for value in farthest[:5]])
    were = (
        "was set aside as a gross outlier"
        if len(values) == 1
        else "were set aside as gross outliers"
    )
    among = "y =" if len(values) <= 5 else "among them y ="
    return f"{count(len(values), 'row')} {were} ({among} {shown}). robust=False keeps every row."


def averaged_away(season: Season) -> str:
    """The note on a cycle that is too fine to draw."""
    return (
        f"y has a seasonal pattern that repeats about every {season.steps:.3g} steps of x, too "
        "often to draw. So the curve is the trend, through the mean of each cycle: stl would "
        "separate the two, and a short span follows the cycle."
    )


def describe(series: Series, fitted: Fitted, is_chosen: bool) -> PerSeries:
    """The notes on the link, the correlation, the search and a season, one to a line."""

    def say(is_found: bool, rho: float, rows: float, freedom: float, steps: float) -> str:
        said = [LINK_NOTES[fitted.family]] if fitted.family in LINK_NOTES else []
        if is_found:
            said.append(_correlation(rho, rows, is_chosen))
        if is_chosen and cells >= _FEWEST_FOR_EDGES:
            scale = " on the scale of the link" * (fitted.family in LINK_NOTES)
            if freedom < _LINE_FREEDOM and not is_periodic:
                said.append(
                    "The widest span in the search fits best: the curve is close to a straight "
                    f"line{scale}."
                )
            elif freedom / cells > _NARROWEST_LEVERAGE:
                said.append(
                    "The narrowest span in the search fits best: the curve follows y at almost "
                    "every x, and finer detail may be missing."
                )
        if steps:
            said.append(
                f"y has a seasonal pattern that repeats about every {steps:.3g} steps of x: "
                "stl would separate it from the trend."
            )
        return "\n".join(said)

    cells, is_periodic = len(fitted.cells.x), fitted.ladder.period is not None
    return np.frompyfunc(say, 5, 1)(
        fitted.correlation.is_found,
        when(fitted.correlation.is_found, 0.0, _neighbours_correlation, series, fitted),
        series.rows.mean(axis=0),
        fitted.blend.leverage.sum(axis=0),
        0.0 if is_periodic else find_season(series).steps,
    )


def _neighbours_correlation(series: Series, fitted: Fitted) -> PerSeries:
    x, y = series.x[:_MOST_STEPS], series.y[:_MOST_STEPS]
    residuals = (y - fitted.mean_at(x)) * np.sqrt(series.weights[:_MOST_STEPS])
    return dot(residuals[1:], residuals[:-1]) / np.maximum(dot(residuals, residuals), 1e-300)


def _correlation(rho: float, rows: float, is_chosen: bool) -> str:
    allow = "the span and the band allow" if is_chosen else "the band allows"
    if rho < 0.1 and rows > 1.5:
        return (
            "Rows with the same x are correlated: their means scatter more than independent rows' "
            f"would, and {allow} for that."
        )
    if rho < 0.1:
        return f"The noise is taken to be serially correlated, and {allow} for that."
    return (
        f"The noise is serially correlated (a correlation of about {rho:.2f} between neighbouring "
        f"rows), and {allow} for that."
    )
