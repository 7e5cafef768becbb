"""A fit's table of coefficients, for a terminal, a notebook or a data frame."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.results import new_frame
from steadfit._base.text import grid, in_full

_COLUMNS = ("estimate", "stderr", "t", "p", "lower", "upper")
_FORMATS = (".6g", ".4g", ".2f", ".2g", ".5g", ".5g")


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Estimates with their uncertainty. What could not be estimated is NaN, and `notes` say why.

    Attributes
    ----------
    title : str
    names : list of str
        The terms, the intercept first.
    estimate, stderr, t, p, lower, upper : arrays of shape (terms,)
        `p` is two-sided. `lower` and `upper` bound an interval at `level`.
    level : float
    scale : float
        The scale of the residuals, in y's units.
    r_squared : float
        For Huber and MM a robust R², to which outliers add nothing.
    n_outliers, n_rows : int
    notes : list of str
    freedom : array of shape (terms,)
        The degrees of freedom of each t.
    r_squared_name : str
    cutoff : float
        The size beyond which a residual is an outlier.
    quantile : array of shape (terms,), or None
        Each line's quantile, in a table of several.
    errors : str
        Their kind, in a few words: "sandwich", "HAC, 5 lags" or "clustered by firm".
    """

    title: str
    names: list[str]
    estimate: Floats
    stderr: Floats
    t: Floats
    p: Floats
    lower: Floats
    upper: Floats
    level: float
    scale: float
    r_squared: float
    n_outliers: int
    n_rows: int
    notes: list[str]
    freedom: Floats | None = None
    r_squared_name: str = "robust R-squared"
    cutoff: float = math.nan
    quantile: Floats | None = None
    errors: str = ""

    @classmethod
    def stack(cls, summaries: Sequence["Summary"], quantiles: Any) -> "Summary":
        """One table from those of several quantiles. It has no totals, and the first's title."""
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(each, name) for each in summaries])
            for name in (*_COLUMNS, "freedom")
        }
        return replace(
            summaries[0],
            **columns,
            scale=math.nan,
            r_squared=math.nan,
            cutoff=math.nan,
            names=[name for each in summaries for name in each.names],
            notes=list(dict.fromkeys(note for each in summaries for note in each.notes)),
            quantile=np.repeat(np.asarray(quantiles, np.float64), len(summaries[0].names)),
        )

    def to_frame(self, backend: str | None = None) -> Any:
        """The table as a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars", "pyarrow"}, optional
            By default pandas if it is installed. The names are in "term", after "quantile" if
            there are several. In pandas those are the index.
        """
        keys: dict[str, Any] = {} if self.quantile is None else {"quantile": self.quantile}
        keys["term"] = self.names
        frame = new_frame(keys | {name: getattr(self, name) for name in _COLUMNS}, backend)
        return frame.set_index(list(keys)) if hasattr(frame, "set_index") else frame

    def cells(self) -> list[list[str]]:
        """The table as text: a header, and then a row for each term, its name first."""
        level = f"{100 * self.level:g}%"
        table = [["", "estimate", "std. error", "t", "p", f"{level} lower", f"{level} upper"]]
        columns = [getattr(self, column).tolist() for column in _COLUMNS]
        for name, *values in zip(self.names, *columns, strict=True):
            table.append([name, *map(_number, values, _FORMATS)])
            if values[3] < 1e-16:
                table[-1][4] = "<1e-16"
        if np.isnan(self.stderr).all():
            table = [row[:2] for row in table]
        if self.quantile is not None:
            for row, cell in zip(
                table, ["quantile", *map("{:g}".format, self.quantile)], strict=True
            ):
                row.insert(1, cell)
        return table

    def totals(self) -> str:
        """The line beneath the table: the scale, R² and the outliers."""
        if math.isnan(self.scale):
            return f"{self.n_rows:,} rows."
        parts = [f"Scale {_number(self.scale, '.4g')}"]
        if not math.isnan(self.r_squared):
            parts.append(f"{self.r_squared_name} {self.r_squared:.4f}")
        parts.append(f"outliers {self.n_outliers:,} of {self.n_rows:,} rows")
        cutoff = _number(self.cutoff, ".4g")
        beyond = f" (residuals beyond {cutoff})" if self.scale and self.cutoff > 0 else ""
        return f"{', '.join(parts)}{beyond}."

    def __repr__(self) -> str:
        header, *rows = self.cells()
        notes = [textwrap.fill(note, 80, break_on_hyphens=False) for note in self.notes]
        return "\n".join([self.title, "", grid(header, rows, labels=1), "", self.totals(), *notes])

    def _repr_html_(self) -> str:
        head, *body = ([html.escape(cell) for cell in row] for row in self.cells())
        rows = "".join(
            f'<tr><th style="text-align: left">{name}</th><td>{"</td><td>".join(cells)}</td></tr>'
            for name, *cells in body
        )
        notes = "".join(f"<p>{html.escape(line)}</p>" for line in [self.totals(), *self.notes])
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table style="text-align: right">'
            f"<caption>{html.escape(self.title)}</caption>"
            f"<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead>"
            f"<tbody>{rows}</tbody></table>{notes}</div>"
        )


def _number(value: float, style: str) -> str:
    if math.isnan(value):
        return "-"
    if style == ".2f" and abs(value) >= 1e5:
        return format(value, ".3g")
    return in_full(format(value + 0.0, style))
