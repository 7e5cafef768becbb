"""What `steadfit fit` shows of a fit: as text, as JSON, and as columns beside the rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from steadfit._base.text import grid
from steadfit.analysis.fitted import Fit
from steadfit.cli.report import Grid
from steadfit.tables import Table

_WORST = 10
_BY_TERM = ("span", "bandwidth", "minimum", "median", "maximum", "negative", "positive")  # GWR's.


class Results:
    """A fit, the table narrowed to its rows, and what --id calls each of those."""

    def __init__(self, fit: Fit, table: Table, level: float, ids: pl.Series | None) -> None:
        assert fit.training is not None
        self.fit, self.table, self.level, self.ids, self.y = fit, table, level, ids, fit.training.y
        summary = fit.summary(level, labels=None if ids is None else ids.to_numpy())
        # The notes on the table have gone to standard error already.
        self.summary = replace(summary, notes=summary.notes[len(fit.notes) :])
        # Most rows lie far from some quantile, so a fit of several names no outliers.
        self.has_outliers = len(fit.split()) == 1
        self.worst = self._worst() if self.has_outliers else []

    def columns(self) -> dict[str, np.ndarray]:
        """What --out adds to the rows."""
        columns: dict[str, np.ndarray] = {}
        for suffix, fit in self.fit.split().items():
            own = {"fit": fit.fitted, "residual": self.y - fit.fitted}
            own |= {"outlier": fit.outliers} if self.has_outliers else {}
            columns |= {name + suffix: values for name, values in own.items()}
        if self.fit.name == "gwr" and self.fit.training:
            local = self.fit.model.coefficients(self.fit.training.X).fit
            names = [f"coefficient_{name}" for name in self.summary.names]
            columns |= zip(names, local.T, strict=True)
        return columns

    def as_text(self) -> str:
        """The summary, and the worst outliers."""
        outliers = self.outlier_grid()
        if not outliers.rows:
            return str(self.summary)
        listed = grid(outliers.header, outliers.rows, labels=outliers.labels)
        return f"{self.summary}\n\n{outliers.title}\n{listed}"

    def as_json(self) -> dict[str, Any]:
        """The same as plain values."""
        fit, summary, encoding = self.fit, self.summary, self.fit.encoding_
        answer: dict[str, Any] = {"model": fit.name, "target": encoding.target}
        answer |= {"formula": fit.formula} if fit.formula else {}
        answer |= {"features": encoding.features, "rows": len(self.table)}
        answer["rows_left_out"] = len(self.table.filled) - len(self.table)
        if fit.is_linear:
            answer |= self._linear()
        elif fit.name == "gwr":
            for key in _BY_TERM:
                values = getattr(summary, key)
                answer[key] = (
                    None if values is None else dict(zip(summary.names, values, strict=True))
                )
            answer |= {"scale": summary.scale}
        else:
            answer |= summary.measures | {"feature_weights": fit.model.feature_weights_}
        if not fit.is_linear:
            answer |= {"r_squared": summary.r_squared, "degrees_of_freedom": summary.freedom}
        answer["outliers"] = int(fit.outliers.sum()) if self.has_outliers else None
        answer["worst_outliers"] = self.worst
        return answer | {"notes": [*self.table.notes, *summary.notes]}

    def outlier_grid(self) -> Grid:
        """The worst outliers as a table."""
        total = int(self.fit.outliers.sum())
        title = f"The worst {_WORST} of {total:,} outliers" if total > _WORST else "Outliers"
        styles = {"value": ".10g", "fit": ".6g", "residual": "+.6g"}
        rows = [
            [format("" if v is None else v, styles.get(key, "")) for key, v in row.items()]
            for row in self.worst
        ]
        ids = [] if self.ids is None else [self.ids.name]
        header = [*ids, "row", self.fit.encoding_.target, "fit", "residual"]
        return Grid(title, header, rows, labels=len(ids))

    def write_report(self, file: str) -> None:
        """The HTML page."""
        from steadfit.cli.fit_report import write_fit_report

        write_fit_report(file, self)

    def _worst(self) -> list[dict[str, Any]]:
        rows = np.flatnonzero(self.fit.outliers)
        fitted = self.fit.fitted[rows]
        sizes, weights = np.abs(self.y[rows] - fitted), self.fit._rows()[2]
        if weights is not None and getattr(self.fit.model, "weight_type", None) != "counts":
            sizes *= np.sqrt(weights[rows])  # As they were judged: against each row's own noise.
        order = np.argsort(-sizes, kind="stable")[:_WORST]
        rows, fitted = rows[order], fitted[order]
        columns: dict[str, Any] = {} if self.ids is None else {"id": self.ids.gather(rows)}
        columns |= {"row": self.table.row_numbers[rows], "value": self.y[rows], "fit": fitted}
        return pl.DataFrame(columns | {"residual": self.y[rows] - fitted}).to_dicts()

    def _linear(self) -> dict[str, Any]:
        """Each figure by its term's name. Several quantiles give a list of figures for each."""
        model, features = self.fit.model, self.fit.encoding_.features
        intercept = "(intercept)" if "intercept" in features else "intercept"
        names = [intercept] * model.fit_intercept + features
        summaries = [self.summary]
        if not self.has_outliers:
            summaries = [fit.summary(self.level) for fit in self.fit.split().values()]

        def gathered(key: str) -> Any:
            values = np.array([getattr(summary, key) for summary in summaries], np.float64).T
            return values[..., 0] if self.has_outliers else values

        answer = {"quantile": model.quantile} if hasattr(model, "quantile") else {}
        answer |= {"alpha": model.alpha_} if hasattr(model, "alpha_") else {}
        estimates = np.c_[np.atleast_1d(model.intercept_), np.atleast_2d(model.coef_)].T
        estimates = estimates[-len(names) :, 0 if self.has_outliers else slice(None)]
        answer["coefficients"] = dict(zip(names, estimates, strict=True))
        for key in ("stderr", "lower", "upper", "p"):
            # The elastic net has no errors, and its summary lacks the columns that it left out.
            values = [None] * len(names) if self.fit.name == "elasticnet" else gathered(key)
            answer[key] = dict(zip(names, values, strict=True))
        return answer | {key: gathered(key) for key in ("scale", "r_squared")}
