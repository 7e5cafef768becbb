"""The summary and the diagnostics of a local fit, which has no coefficients to show."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._base.distances import robust_distances, spread_columns
from steadfit._base.inputs import Booleans, Floats
from steadfit._base.outliers import flag_outliers, robust_deviation
from steadfit._base.results import new_frame
from steadfit._base.text import count, grid
from steadfit.frames.encoding import Encoding
from steadfit.local.summary import goodness

#: The fit, the leverage and the robustness weight at each training row of positive weight.
AtRows = tuple[Floats, Floats, Floats]


@dataclass(frozen=True, repr=False, eq=False)
class LocalSummary:
    """A local fit's settings, and how closely it follows its rows.

    Attributes
    ----------
    title : str
    names : list of str
        The features.
    measures : dict
        The span or bandwidth, the degree, the kernel and the size of the residuals.
    chosen : str or None
        The measure that the fit chose for itself.
    by_feature : dict of arrays
        Each feature's learned `weight`, and its `bandwidth` if they differ.
    r_squared : float
        The share of y's variance that the fit explains. A robust fit counts rows by their weights.
    freedom : float
        The degrees of freedom that the fit uses: the sum of its leverages.
    n_outliers, n_rows : int
    notes : list of str
    """

    title: str
    names: list[str]
    measures: dict[str, Any]
    chosen: str | None
    by_feature: dict[str, Floats]
    r_squared: float
    freedom: float
    n_outliers: int
    n_rows: int
    notes: list[str]

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The figures for the whole fit, each with its label."""
        facts = [("Rows", f"{self.n_rows:,}"), ("Outliers", f"{self.n_outliers:,}")]
        for key, value in self.measures.items():
            if value is not None and np.ndim(value) == 0:
                text = value if isinstance(value, str) else f"{value:.4g}"
                label = key.replace("_", " ").capitalize()
                facts.append((label, text + " (chosen)" * (key == self.chosen)))
        sizes = ("R-squared", self.r_squared, ".4f"), ("Degrees of freedom", self.freedom, ",.1f")
        return facts + [(label, format(v, style)) for label, v, style in sizes if not math.isnan(v)]

    @property
    def header(self) -> list[str]:
        """The headings of `cells`."""
        return ["feature", *self.by_feature]

    def cells(self) -> list[list[str]]:
        """A row for each feature, if the fit sets any apart."""
        lines = zip(self.names, *self.by_feature.values(), strict=True)
        return [[name, *(f"{value:.4g}" for value in values)] for name, *values in lines if values]

    def to_frame(self, backend: str | None = None) -> Any:
        """The features as a data frame of `backend`: by default pandas', if that is installed."""
        return new_frame({"term": self.names, **self.by_feature}, backend, "term")

    def __repr__(self) -> str:
        width = max(len(label) for label, _ in self.facts)
        lines = [self.title, *(f"{label:<{width}}  {text}" for label, text in self.facts)]
        lines += [textwrap.fill(note, 80) for note in self.notes]
        if self.by_feature:
            lines += ["", "Features", grid(self.header, self.cells(), labels=1)]
        return "\n".join(lines)


def summarise(model: Any, at_rows: AtRows, encoding: Encoding) -> LocalSummary:
    """The summary of a `Local`."""
    (fit, leverage, robustness), y, weights = at_rows, model.state_.y, model.state_.weights
    residuals, shares = y - fit, robustness if weights is None else robustness * weights
    measures = {
        "span": model.span_,
        "bandwidth": model.bandwidth_,
        "degree": model.state_.degree,
        "kernel": model.kernel,
        "median_absolute_residual": float(np.median(np.abs(residuals))),
        "root_mean_square_residual": float(np.sqrt(np.mean(residuals**2))),
    }
    by_feature = {"weight": model.feature_weights_} if model.metric == "learned" else {}
    by_feature |= {"bandwidth": model.bandwidth_} if np.ndim(model.bandwidth_) else {}
    features = count(len(encoding.features), "feature")
    return LocalSummary(
        title=f"Local regression of {encoding.target} on {features}",
        names=encoding.features,
        measures=measures,
        chosen=model.selection_ and model.selection_.parameter,
        by_feature=by_feature,
        r_squared=goodness(y, fit, shares, leverage)[0],
        freedom=float(leverage.sum()),
        n_outliers=int(flag(fit, y, weights).sum()),
        n_rows=len(y),
        notes=model._notes(),
    )


def flag(fit: Floats, y: Floats, precisions: Floats | None) -> Booleans:
    """Which rows are outliers, each judged against its own noise."""
    if precisions is None:
        return flag_outliers(y - fit, y)
    return flag_outliers(_evened(y - fit, precisions), y, np.sign(precisions))


def diagnose(
    fit: Floats, at_rows: AtRows, X: Floats, y: Floats, precisions: Floats | None
) -> dict[str, Any]:
    """The columns of `Fit.diagnostics`."""
    precisions = np.ones(len(y)) if precisions is None else precisions
    is_present, evened = precisions > 0, _evened(y - fit, precisions)
    leverage, weight = np.zeros((2, len(y)))
    _, leverage[is_present], weight[is_present] = at_rows
    distance = np.full(len(y), np.nan)
    distance[is_present] = robust_distances(spread_columns(X[is_present]))
    with np.errstate(all="ignore"):  # An exact fit has no scale.
        standardised = np.where(evened == 0, 0.0, evened / robust_deviation(evened[is_present]))
    return {
        "fit": fit,
        "residual": y - fit,
        "standardised": standardised,
        "weight": weight,
        "leverage": leverage,
        "distance": distance,
        "outlier": flag(fit, y, precisions),
    }


def _evened(residuals: Floats, precisions: Floats) -> Floats:
    """Residuals as a row of the middle precision would have them."""
    return np.asarray(residuals * np.sqrt(precisions / np.median(precisions[precisions > 0])))
