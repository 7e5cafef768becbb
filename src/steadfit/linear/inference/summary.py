"""A fit's table of coefficients, for a terminal, a notebook or a data frame."""

import html
import textwrap
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from steadfit._base.inputs import Floats, one_of
from steadfit._base.text import grid

_COLUMNS = ("estimate", "stderr", "t", "p", "lower", "upper")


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
        A robust R², to which outliers add nothing.
    n_outliers, n_rows : int
    notes : list of str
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

    def to_frame(self, backend: str | None = None) -> Any:
        """The table as a data frame.

        Parameters
        ----------
        backend : {"pandas", "polars"}, optional
            By default pandas if it is installed. The names are pandas' index, and Polars' first
            column. Both are called "term".
        """
        one_of(backend, "backend", (None, "pandas", "polars"))
        backend = backend or ("pandas" if find_spec("pandas") else "polars")
        columns = {"term": self.names} | {name: getattr(self, name) for name in _COLUMNS}
        frame = import_module(backend).DataFrame(columns)
        return frame.set_index("term") if backend == "pandas" else frame

    def __repr__(self) -> str:
        header, *rows = self._cells()
        notes = [textwrap.fill(note, 80) for note in self.notes]
        return "\n".join([self.title, "", grid(header, rows, labels=1), "", self._totals(), *notes])

    def _repr_html_(self) -> str:
        head, *body = ([html.escape(cell) for cell in row] for row in self._cells())
        rows = "".join(
            f'<tr><th style="text-align: left">{name}</th><td>{"</td><td>".join(cells)}</td></tr>'
            for name, *cells in body
        )
        notes = "".join(f"<p>{html.escape(line)}</p>" for line in [self._totals(), *self.notes])
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><table style="text-align: right">'
            f"<caption>{html.escape(self.title)}</caption>"
            f"<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead>"
            f"<tbody>{rows}</tbody></table>{notes}</div>"
        )

    def _cells(self) -> list[list[str]]:
        level = f"{100 * self.level:g}%"
        table = [["", "estimate", "std. error", "t", "p", f"{level} lower", f"{level} upper"]]
        formats = (".6g", ".4g", ".2f", ".2g", ".5g", ".5g")
        for row, name in enumerate(self.names):
            values = [getattr(self, column)[row] for column in _COLUMNS]
            table.append([name, *map(_number, values, formats)])
            if self.p[row] < 1e-16:
                table[-1][4] = "<1e-16"
        return table

    def _totals(self) -> str:
        return (
            f"Scale {self.scale:.4g}, robust R-squared {self.r_squared:.4f}, "
            f"outliers {self.n_outliers:,} of {self.n_rows:,} rows."
        )


def _number(value: float, style: str) -> str:
    if np.isnan(value):
        return "-"
    return format(value + 0.0, ".3g" if style == ".2f" and abs(value) >= 1e5 else style)
