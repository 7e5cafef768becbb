"""Chooses the pictures for the report of a fit. All mark the outliers that its table lists."""

from functools import partial

import numpy as np
import polars as pl

import steadfit
from steadfit.cli.fit_results import Results
from steadfit.cli.report import Picture
from steadfit.plot import rows as draw

_MOST_CURVES = 6  # One for each level of a category.
_MOST_MAPS = 6


def fit_pictures(results: Results, columns: pl.DataFrame) -> list[Picture]:
    """The fit, then its residuals, then how it was tuned. `columns` are those of its rows."""
    fit = results.fit
    y = pl.Series(fit.encoding_.target, results.y)
    pictures = [*_of_the_fit(results, columns, y), *_maps(results, columns)]
    if results.has_outliers and y.n_unique() > 2:
        pictures += _of_the_residuals(results, columns)
    if fit.name == "elasticnet":
        caption = "Terms enter as the penalty weakens."
        pictures.append(Picture("The path", caption, partial(steadfit.plot.path, fit)))
    if fit.name != "gwr" and (selection := getattr(fit.model, "selection_", None)):
        choice = partial(steadfit.plot.selection, fit.model)
        setting = "penalty" if fit.name == "elasticnet" else selection.parameter
        pictures.append(Picture(f"Choosing the {setting}", "Lower is better.", choice))
    return pictures


def _categories(results: Results) -> set[str]:
    """The columns that the fit takes as categories, as it takes the numbers in C(year)."""
    factors = results.fit.encoding_.factors
    return {name for factor in factors if factor.levels for name in factor.expression.columns}


def _of_the_fit(results: Results, columns: pl.DataFrame, y: pl.Series) -> list[Picture]:
    """Curves along the one column that is no category, or else y against the fit."""
    fit = results.fit
    marks = fit.outliers if results.has_outliers else np.zeros(len(y), np.bool_)
    names = _categories(results)
    groups = pl.DataFrame([column for column in columns if column.name in names])
    axes = pl.DataFrame([column for column in columns if column.name not in names])
    curves = groups.n_unique() if groups.width else 1
    if (
        axes.width == 1
        and groups.width < 2
        and curves <= (_MOST_CURVES if results.has_outliers else 1)
    ):
        x, by = axes.to_series(), groups.to_series() if groups.width else None
        curve = partial(draw.curves, fit, x, y, by, marks, results.level)
        has_band = not fit.is_linear or np.isfinite(results.summary.stderr).any()
        caption = f"With its {100 * results.level:g}% confidence band." if has_band else ""
        return [Picture("The fit", caption, curve)]
    return [
        Picture(
            f"The fit at quantile {suffix[1:]}" if suffix else "The fit",
            "A row lies on the line where its fit is exact.",
            partial(draw.against_fit, part.fitted, y, marks),
        )
        for suffix, part in list(fit.split().items())[:_MOST_MAPS]
    ]


def _maps(results: Results, columns: pl.DataFrame) -> list[Picture]:
    fit = results.fit
    if fit.name == "gwr":
        if len(fit.model.coordinates) != 2:
            return []
        terms = list(enumerate(results.summary.names))
        return [
            Picture(
                f"The coefficient of {name}" if term else "The intercept",
                "Places far from any row are blank.",
                partial(steadfit.plot.surface, fit, term),
            )
            for term, name in [*terms[1:], terms[0]][:_MOST_MAPS]
        ]
    is_plane = columns.width == 2 and not _categories(results)
    if not (is_plane and results.has_outliers and min(map(pl.Series.n_unique, columns)) > 1):
        return []
    caption = "The fit over the two columns, with the rows as dots."
    return [Picture("The map", caption, partial(draw.plane, fit, columns))]


def _of_the_residuals(results: Results, columns: pl.DataFrame) -> list[Picture]:
    fit = results.fit
    caption = "A bend shows a missed trend, and a fan shows uneven noise."
    if fit.training is not None and fit.training.weights is not None:
        caption += " Outliers are judged with the rows' weights."
    pictures = [Picture("Residuals", caption, partial(steadfit.plot.residuals, fit))]
    for dates in [column for column in columns if column.dtype == pl.Datetime][:1]:
        caption = "Long runs on one side show that the errors are correlated."
        in_time = partial(draw.residuals, dates, results.y - fit.fitted, fit.outliers)
        pictures.append(Picture("Residuals in time", caption, in_time))
    if fit.name != "quantile":
        caption = "Points leave the line where the tails are not a normal distribution's."
        pictures.append(Picture("Normal quantiles", caption, partial(steadfit.plot.quantiles, fit)))
    spread = [column for column in columns if column.name not in _categories(results)]
    if fit.is_linear and any(column.n_unique() > 2 for column in spread):
        caption = "Rows to the right lie far out in x. If also high or low, they can steer a fit."
        pictures.append(
            Picture("The outlier map", caption, partial(steadfit.plot.outlier_map, fit))
        )
    return pictures
