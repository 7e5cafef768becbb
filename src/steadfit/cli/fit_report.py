"""The HTML report of `steadfit fit`."""

from functools import partial
from typing import Any, NamedTuple

import polars as pl

import steadfit
from steadfit._base.inputs import Floats
from steadfit.cli.report import Grid, Picture, write_report


def write_fit_report(file: str, results: Any) -> None:
    """The page for a `fit_results.Results`."""
    fit, summary, plot = results.fit, results.summary, steadfit.plot
    encoding = fit.encoding_
    if fit.is_linear:
        columns = summary.estimate, summary.stderr, summary.lower, summary.upper
        rows = [
            [name, *(f"{value:.5g}" for value in values), "<0.001" if p < 1e-3 else f"{p:.3f}"]
            for name, p, *values in zip(summary.names, summary.p, *columns, strict=True)
        ]
        header = ["term", "estimate", "std. error", "lower", "upper", "p"]
        first = Grid(f"Coefficients, with {100 * results.level:g}% intervals", header, rows)
        facts = {"Rows": f"{summary.n_rows:,}", "Outliers": f"{summary.n_outliers:,}"}
        facts |= {"Scale": f"{summary.scale:.4g}", "Robust R²": f"{summary.r_squared:.3f}"}
    else:
        first, facts = Grid("Features", summary.header, summary.cells()), dict(summary.facts)

    X = pl.DataFrame(fit.training.X[:, :2], encoding.features[:2], orient="row")
    shown = _Predicted(fit.fitted), X, pl.Series(encoding.target, results.y)
    pictures = [
        Picture(
            "The fit",
            "An outlier lies over 3 robust standard deviations from it.",
            partial(plot.robust_fit, *shown),
        ),
        Picture(
            "Residuals",
            "A bend shows a missed trend, and a fan shows uneven noise.",
            partial(plot.residuals, *shown),
        ),
        Picture(
            "Normal quantiles",
            "Points leave the line where the tails are not a normal distribution's.",
            partial(plot.quantiles, *shown),
        ),
    ]
    if selection := getattr(fit.model, "selection_", None):
        draw = partial(plot.selection, fit.model)
        pictures.append(Picture(f"Choosing the {selection.parameter}", "Lower is better.", draw))
    title, notes = f"{fit.title} of {encoding.target}", [*results.table.notes, *summary.notes]
    grids = [first, results.outlier_grid()]
    write_report(file, title, results.table.name, facts, grids, pictures, notes)


class _Predicted(NamedTuple):
    """Stands in for the model, so that no picture pays for the fit at every row again."""

    fitted: Floats

    def predict(self, X: Any) -> Floats:
        return self.fitted
