"""`steadfit fit`: one model on one table, with its summary and its worst outliers."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.interval import check_request
from steadfit._base.text import count, grid
from steadfit.cli.console import note, show, show_json, working
from steadfit.cli.design import Design, build_design
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.cli.report import Grid, Picture, write_report
from steadfit.tables import Reading, Table, open_table

_MODELS = {
    "huber": ("steadfit.linear.huber:Huber", "Huber regression"),
    "mm": ("steadfit.linear.mm:MM", "MM regression"),
    "local": ("steadfit.local.model:Local", "Local regression"),
}
_OPTION_NAMES = {"fit_intercept": "no-intercept", "random_state": "seed"}
_WORST = 10


class _Fit(NamedTuple):
    table: Table
    design: Design
    model: Any
    summary: Any  # None for a local model.
    fitted: Floats
    residuals: Floats
    outliers: np.ndarray

    @property
    def worst(self) -> list[tuple[int, float, float, float]]:
        """The largest outliers' row numbers, values, fits and residuals."""
        rows = np.flatnonzero(self.outliers)
        rows = rows[np.argsort(-np.abs(self.residuals[rows]), kind="stable")[:_WORST]]
        columns = self.table.row_numbers, self.design.y, self.fitted, self.residuals
        return list(zip(*(column[rows].tolist() for column in columns), strict=True))


def fit(
    file: str,
    reading: Reading,
    *,
    y: str,
    x: list[str],
    weights: str | None,
    kind: str,
    settings: dict[str, Any],
    level: float,
    as_json: bool,
    out: str | None,
    save: str | None,
    report: str | None,
) -> None:
    """Fit, write the files that were asked for, and print the result."""
    check_destinations([file], out=out, save=save, report=report)
    check_request(level)
    if as_json and out == "-":
        raise InputError("--json and --out - cannot share standard output.")
    with ThreadPoolExecutor(1) as loader:  # Polars reads without the GIL, so code loads meanwhile.
        loading = loader.submit(_new_model, kind, settings)
        table = open_table(file, reading, [y, *x], verbatim=out is not None, tell=note)
        design = build_design(table, y, x, weights, settings.get("fit_intercept", True))
    model = loading.result()
    if kind == "local":
        from steadfit.cli.effort import warn_if_slow

        rows, features = design.X.shape
        passes = 1 + max(model.robust_iterations, 0)
        warn_if_slow(settings, passes * rows, rows, features, "choose fewer columns or --model mm")
    with working("Fitting"):
        result = _fit(table, design, model, level)

    if out:
        added = {"fit": result.fitted, "residual": result.residuals, "outlier": result.outliers}
        write_rows(table, added, out)
    if save:
        steadfit.save(model, save)
        note(
            f"Saved the model to {save}" + (", with its training rows." if kind == "local" else ".")
        )
    title = f"{_MODELS[kind][1]} of {design.encoding.target}"
    if report:
        with working("Drawing"):
            _report(result, title, level, report)
    if as_json:
        show_json(_as_json(result, kind))
    elif out != "-":
        show(_as_text(result, title))


def _new_model(kind: str, settings: dict[str, Any]) -> Any:
    model = resolve_name(_MODELS[kind][0])
    for name in settings:
        if name not in model()._settings():
            option = _OPTION_NAMES.get(name, name.replace("_", "-"))
            raise InputError(f"--{option} does not apply to --model {kind}.")
    return model(**settings)


def _fit(table: Table, design: Design, model: Any, level: float) -> _Fit:
    X, y, weights, encoding = design
    fitted = model.fit(X, y, weights).predict(X)
    model.feature_names_in_ = np.array(encoding.features, dtype=object)
    model.encoding_ = encoding
    residuals = y - fitted
    if hasattr(model, "summary"):
        return _Fit(table, design, model, model.summary(level), fitted, residuals, model.outliers_)
    from steadfit._base.outliers import flag_outliers

    outliers = flag_outliers(residuals, y, weights)
    return _Fit(table, design, model, None, fitted, residuals, outliers)


def _local_measures(result: _Fit) -> dict[str, Any]:
    model = result.model
    return {
        "span": model.span_,
        "bandwidth": model.bandwidth_,
        "degree": model.degree,
        "kernel": model.kernel,
        "median_absolute_residual": float(np.median(np.abs(result.residuals))),
        "root_mean_square_residual": float(np.sqrt(np.mean(result.residuals**2))),
    }


def _as_json(result: _Fit, kind: str) -> dict[str, Any]:
    encoding, summary = result.design.encoding, result.summary
    answer: dict[str, Any] = {
        "model": kind,
        "target": encoding.target,
        "features": encoding.features,
        "rows": len(result.table),
        "rows_left_out": len(result.table.filled) - len(result.table),
    }
    if summary is None:
        answer |= _local_measures(result) | {"feature_weights": result.model.feature_weights_}
    else:
        intercept = "(intercept)" if "intercept" in encoding.features else "intercept"
        names = [intercept] * result.model.fit_intercept + encoding.features
        columns = {"coefficients": summary.estimate}
        columns |= {name: getattr(summary, name) for name in ("stderr", "lower", "upper", "p")}
        answer |= {key: dict(zip(names, values, strict=True)) for key, values in columns.items()}
        answer |= {"scale": summary.scale, "r_squared": summary.r_squared}
    keys = ("row", "value", "fit", "residual")
    answer["outliers"] = int(result.outliers.sum())
    answer["worst_outliers"] = [dict(zip(keys, row, strict=True)) for row in result.worst]
    return answer | {"notes": [*result.table.notes, *(summary.notes if summary else ())]}


def _facts(result: _Fit) -> dict[str, str]:
    facts = {"Rows": f"{len(result.table):,}", "Outliers": f"{result.outliers.sum():,}"}
    if result.summary is not None:
        scale, r_squared = result.summary.scale, result.summary.r_squared
        return facts | {"Scale": f"{scale:.4g}", "Robust R²": f"{r_squared:.3f}"}
    for key, value in _local_measures(result).items():
        if value is not None and np.ndim(value) == 0:
            name = key.replace("_", " ").capitalize()
            facts[name] = value if isinstance(value, str) else f"{value:.4g}"
            if result.model.selection_ and key == result.model.selection_.parameter:
                facts[name] += " (chosen)"
    return facts


def _feature_grid(result: _Fit) -> Grid:
    """What a local model has in place of coefficients, if it sets any feature apart."""
    model, columns = result.model, {}
    if model.metric == "learned":
        columns["weight"] = model.feature_weights_
    if np.ndim(model.bandwidth_):
        columns["bandwidth"] = model.bandwidth_
    lines = zip(result.design.encoding.features, *columns.values(), strict=True)
    rows = [[name, *(f"{value:.4g}" for value in values)] for name, *values in lines if values]
    return Grid("Features", ["feature", *columns], rows)


def _outlier_grid(result: _Fit) -> Grid:
    total = int(result.outliers.sum())
    title = f"The worst {_WORST} of {total:,} outliers" if total > _WORST else "Outliers"
    rows = [
        [str(row), f"{value:.10g}", f"{fitted:.6g}", f"{residual:+.6g}"]
        for row, value, fitted, residual in result.worst
    ]
    return Grid(title, ["row", result.design.encoding.target, "fit", "residual"], rows, labels=0)


def _as_text(result: _Fit, title: str) -> str:
    grids = [_outlier_grid(result)]
    if result.summary is None:
        facts = _facts(result)
        width = max(map(len, facts))
        lines = [f"{name:<{width}}  {value}" for name, value in facts.items()]
        features = count(len(result.design.encoding.features), "feature")
        parts = ["\n".join([f"{title} on {features}", *lines])]
        grids.insert(0, _feature_grid(result))
    else:
        parts = [str(result.summary)]
    parts += [f"{g.title}\n{grid(g.header, g.rows, labels=g.labels)}" for g in grids if g.rows]
    return "\n\n".join(parts)


def _report(result: _Fit, title: str, level: float, file: str) -> None:
    design, summary, plot = result.design, result.summary, steadfit.plot
    if summary is None:
        first = _feature_grid(result)
    else:
        columns = summary.estimate, summary.stderr, summary.lower, summary.upper
        rows = [
            [name, *(f"{value:.5g}" for value in values), "<0.001" if p < 1e-3 else f"{p:.3f}"]
            for name, p, *values in zip(summary.names, summary.p, *columns, strict=True)
        ]
        header = ["term", "estimate", "std. error", "lower", "upper", "p"]
        first = Grid(f"Coefficients, with {100 * level:g}% intervals", header, rows)

    X = pl.DataFrame(design.X[:, :2], design.encoding.features[:2], orient="row")
    shown = _Predicted(result.fitted), X, pl.Series(design.encoding.target, design.y)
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
    if selection := getattr(result.model, "selection_", None):
        draw = partial(plot.selection, result.model)
        pictures.append(Picture(f"Choosing the {selection.parameter}", "Lower is better.", draw))
    notes = [*result.table.notes, *(summary.notes if summary else ())]
    grids = [first, _outlier_grid(result)]
    write_report(file, title, result.table.name, _facts(result), grids, pictures, notes)


class _Predicted(NamedTuple):
    """Stands in for the model, so that no picture pays for the fit at every row again."""

    fitted: Floats

    def predict(self, X: Any) -> Floats:
        return self.fitted
