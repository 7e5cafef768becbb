"""What a local regression settled on, and how well it fits."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.results import new_frame
from steadfit._base.text import count, grid
from steadfit.local.inference.diagnostics import AtRows, flag

_MEASURES = (
    "span",
    "bandwidth",
    "degree",
    "kernel",
    "median_absolute_residual",
    "root_mean_square_residual",
)


@dataclass(frozen=True, repr=False, eq=False)
class LocalSummary:
    """A local fit's settings, and how closely it follows its rows.

    Attributes
    ----------
    title : str
    names : list of str
        The features.
    span, bandwidth : float, array or None
        Whichever the fit used.
    degree : int
    kernel : str
    chosen : str or None
        The setting that the fit chose for itself.
    by_feature : dict of arrays
        Each feature's learned `weight`, and its `bandwidth` if they differ.
    median_absolute_residual, root_mean_square_residual : float
    scale, r_squared : float
        The residuals' standard deviation, and the share of y's variance that the fit explains.
        They count each row by its sample weight and its robustness weight. A constant y has no R².
    freedom : float
        The degrees of freedom that the fit uses: the sum of its leverages.
    n_outliers, n_rows : int
    notes : list of str
    """

    title: str
    names: list[str]
    span: float | None
    bandwidth: float | Floats | None
    degree: int
    kernel: str
    chosen: str | None
    by_feature: dict[str, Floats]
    median_absolute_residual: float
    root_mean_square_residual: float
    scale: float
    r_squared: float
    freedom: float
    n_outliers: int
    n_rows: int
    notes: list[str]

    @property
    def measures(self) -> dict[str, Any]:
        """The settings and the size of the residuals, by name."""
        return {name: getattr(self, name) for name in _MEASURES}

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


def summarise(model: Any, at_rows: AtRows, target: str = "") -> LocalSummary:
    """The summary of a `Local`, given its results at its own rows."""
    state, (fit, leverage, weights) = model.state_, at_rows
    if state.weights is not None:
        precisions = state.weights / state.weights.max()
        weights = weights * precisions / precisions.mean()
    r_squared, scale = goodness(state.y, fit, weights, leverage)
    sizes, features = np.abs(state.y - fit), model.n_features_in_
    largest = float(sizes.max()) or 1.0  # Lest a square overflow.
    by_feature = {"weight": model.feature_weights_} if model.metric == "learned" else {}
    by_feature |= {"bandwidth": model.bandwidth_} if np.ndim(model.bandwidth_) else {}
    return LocalSummary(
        title=f"Local regression {target and f'of {target} '}on {count(features, 'feature')}",
        names=list(getattr(model, "feature_names_in_", (f"x{k}" for k in range(features)))),
        span=model.span_,
        bandwidth=model.bandwidth_,
        degree=state.degree,
        kernel=state.kernel,
        chosen=model.selection_ and model.selection_.parameter,
        by_feature=by_feature,
        median_absolute_residual=float(np.median(sizes)),
        root_mean_square_residual=largest * float(np.sqrt(np.mean((sizes / largest) ** 2))),
        scale=scale,
        r_squared=r_squared,
        freedom=float(leverage.sum()),
        n_outliers=int(flag(fit, state.y, state.weights, state.family).sum()),
        n_rows=len(fit),
        notes=model._notes(),
    )


def goodness(y: Floats, fit: Floats, weights: Floats, leverage: Floats) -> tuple[float, float]:
    """R² and the scale."""
    y, fit, weights, leverage = (part[weights > 0] for part in (y, fit, weights, leverage))
    centred = y - np.average(y, weights=weights)
    size = float(np.abs(centred).max())
    if y.min() == y.max():
        return np.nan, 0.0
    left, total = ((y - fit) / size) ** 2 @ weights, (centred / size) ** 2 @ weights
    spare = weights @ (1 - leverage)
    return float(1 - left / total), size * float(np.sqrt(left / spare)) if spare > 1e-6 else np.nan
