"""The HTML report of `steadfit fit`: its figures, tables and notes."""

import math
from typing import Any

import numpy as np
import polars as pl

from steadfit._base.text import in_full, listing
from steadfit.cli.fit_pictures import fit_pictures
from steadfit.cli.fit_results import Results
from steadfit.cli.report import Grid, Page, write_report
from steadfit.frames.encoding import Column
from steadfit.tables import Table
from steadfit.tables.columns import merge_spellings, read_column

_MOST_COLUMNS = 4  # Of x, beside an outlier. More would not fit a phone.


def write_fit_report(file: str, results: Results) -> None:
    """Write the page for one fit."""
    fit, summary, table = results.fit, results.summary, results.table
    encoding = fit.encoding_
    columns = pl.DataFrame([_as_read(table, column) for column in encoding.columns])
    link = "of" if fit.title.endswith("regression") else "for"
    model = fit.formula or f"{encoding.target} from {listing(columns.columns)}"
    is_weighted = fit.training is not None and fit.training.weights is not None
    main = _main_grid(results)
    main = main._replace(rows=[[term, *map(in_full, figures)] for term, *figures in main.rows])
    page = Page(
        title=f"{fit.title} {link} {encoding.target}",
        lines=[f"{table.name} · {model}" + " · weighted" * is_weighted, summary.title],
        facts=_facts(results),
        cautions=summary.notes,
        grids=[main, _outlier_grid(results, columns)],
        pictures=fit_pictures(results, columns),
        notes=table.notes,
    )
    write_report(file, page)


def _as_read(table: Table, column: Column) -> pl.Series:
    """The fitted rows' own dates or labels, which the model holds only as days and dummies."""
    kind = "time" if column.kind == "duration" else column.kind
    # Whatever stands apart among these rows alone was fitted as data.
    values = read_column(table, column.name, kind, table.style(column.name) | {"keep_codes": "yes"})
    return merge_spellings(table, values) if kind == "category" else values


def _facts(results: Results) -> dict[str, str]:
    fit, summary = results.fit, results.summary
    facts = {"Rows": f"{summary.n_rows:,}"}
    if results.has_outliers:
        facts["Outliers"] = f"{fit.outliers.sum():,}"
    if fit.is_linear:
        sizes = {"Scale": summary.scale, "Penalty α": getattr(fit.model, "alpha_", math.nan)}
        facts |= {name: f"{size:.4g}" for name, size in sizes.items() if not math.isnan(size)}
        if not math.isnan(summary.r_squared):
            name = summary.r_squared_name
            facts[name[0].upper() + name[1:]] = f"{summary.r_squared:.3f}"
    else:
        facts |= dict(summary.facts)
    return {name.replace("R-squared", "R²"): in_full(value) for name, value in facts.items()}


def _main_grid(results: Results) -> Grid:
    summary = results.summary
    if not results.fit.is_linear:
        title = "Coefficients, over the places" if results.fit.name == "gwr" else "Features"
        return Grid(title, [summary.header[0] or "term", *summary.header[1:]], summary.cells())
    header, *rows = summary.cells()
    # A phone shows only the first few columns, and the interval says more than t and p.
    order = sorted(range(1, len(header)), key=lambda i: header[i] in ("std. error", "t", "p"))
    rows = [[row[0], *(row[i] for i in order)] for row in rows]
    return Grid("Coefficients", ["term", *(header[i] for i in order)], rows)


def _outlier_grid(results: Results, columns: pl.DataFrame) -> Grid:
    """The worst outliers, each with its label and its x."""
    grid = results.outlier_grid()
    rows = np.searchsorted(results.table.row_numbers, [row["row"] for row in results.worst])
    if results.ids is None and (labels := _labels(results.table, columns)) is not None:
        named = zip(labels.gather(rows), grid.rows, strict=True)
        grid = Grid(grid.title, [labels.name, *grid.header], [[name, *row] for name, row in named])
    shown = [column for column in columns if column.name not in grid.header[: grid.labels]]
    shown = shown[:_MOST_COLUMNS]
    # A duration is best as the file has it.
    shown = [
        results.table.cells(c.name).alias(c.name) if c.dtype == pl.Duration else c for c in shown
    ]
    cells = [list(map(_cell, column.gather(rows))) for column in shown]
    start = grid.labels + 1  # After the label and the row's number.
    return grid._replace(
        header=[*grid.header[:start], *(column.name for column in shown), *grid.header[start:]],
        rows=[
            [*row[:start], *x, *map(in_full, row[start:])]
            for row, *x in zip(grid.rows, *cells, strict=True)
        ],
    )


def _labels(table: Table, columns: pl.DataFrame) -> pl.Series | None:
    """The first column outside the fit that gives each row a name of its own."""
    for name in table.names:
        cells = table.cells(name)
        if name in columns or cells.dtype != pl.String or cells.has_nulls():
            continue
        if not table.numbers(name).count() and cells.is_unique().all():
            return cells.alias(name)
    return None


def _cell(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
