"""`steadfit smooth`: a shell over `steadfit.smooth` for a table's columns."""

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.interval import check_request
from steadfit._base.text import count
from steadfit.analysis.curve import Curve, describe, spaced
from steadfit.analysis.observations import Observations, observe
from steadfit.analysis.smoothing import GRID_POINTS, grid_across, takes_events, trace
from steadfit.cli.console import note, show, working
from steadfit.cli.design import categories, complete_rows
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.cli.pictures import save_figure
from steadfit.tables import Reading, Table, open_table
from steadfit.tables.columns import read_column, refuse_strays

_PRINTED_POINTS = 9


def smooth(
    file: str,
    reading: Reading,
    *,
    columns: dict[str, str],
    settings: dict[str, Any],
    level: float,
    slopes: bool,
    picture: str | None,
    out: str | None,
) -> None:
    """Print each curve at a few points, draw it, and write it at every row.

    `columns` names "x" and "y", and perhaps "by" and "weights".
    """
    check_destinations([file], out=out, plot=picture)
    check_request(level)
    verbatim = bool(out) or "by" in columns
    table = open_table(file, reading, list(columns.values()), verbatim=verbatim, tell=note)
    observed = _observe(table, columns, as_event=takes_events(**settings))

    def places(rows: Integers) -> Floats:
        """The grid to draw, then the points to print, then the rows to write: all in one fit."""
        x = observed.x[rows]
        distinct = np.unique(x)
        printed = distinct[spaced(len(distinct), _PRINTED_POINTS)]
        return np.concatenate([grid_across(x), printed, x if out else []])

    curve = trace(observed, places, level=level, **settings)
    for text in curve.notes:
        note(text)
    if out:
        write_rows(table, _at_rows(curve, len(table), slopes), out)
    if picture:
        drawn = [piece.take(slice(GRID_POINTS)) for piece in curve._pieces]
        with working("Drawing"):
            _draw(Curve(observed, drawn, level, []), picture)
        note(f"Drew {count(len(drawn), 'curve')} in {picture}.")
    if out != "-":
        printed = [p.take(slice(GRID_POINTS, -len(p.rows) if out else None)) for p in curve._pieces]
        show("\n\n".join(describe(observed, piece, level) for piece in printed))


def _observe(table: Table, columns: dict[str, str], *, as_event: bool) -> Observations:
    names = {role: table.find(name) for role, name in columns.items()}
    if len(set(names.values())) < len(names):
        raise InputError("--x, --y, --by and --weights must name different columns.")
    kinds = {"by": "category", "weights": "number"}
    values = {name: read_column(table, name, kinds.get(role)) for role, name in names.items()}
    x, y, by = names["x"], names["y"], names.get("by")
    if values[x].dtype == pl.String and table.numbers(x).count():
        values[x] = read_column(table, x, "number")  # Padded with zeros, as 0930 is.
    if values[x].dtype == pl.String:
        refuse_strays(table, x, values[x].is_not_null(), "is neither a number nor a date")
    if values[y].dtype == pl.String and not table.numbers(y).count():
        values[y] = categories(table, values[y])
    if values[y].dtype != pl.String or values[y].drop_nulls().n_unique() != 2:
        values[y] = read_column(table, y, "number")
    rows = complete_rows(table, values, "Dropped")
    if by:
        groups = categories(table, rows[by])
        order = pl.DataFrame({"label": groups.unique()}).sort(
            pl.col("label").cast(pl.Float64, strict=False), "label"
        )
        rows = rows.with_columns(groups.cast(pl.Enum(order["label"])))
    return observe(x, y, by, names.get("weights"), rows, as_event=as_event)


def _at_rows(curve: Curve, rows: int, slopes: bool) -> dict[str, Floats]:
    """Several quantiles get columns of their own, such as `fit_0.9`."""
    is_several = len({piece.quantile for piece in curve._pieces}) > 1
    results: dict[str, Floats] = {}
    for piece in curve._pieces:
        for name in Curve.VALUES[: None if slopes else 3]:
            key = f"{name}_{piece.quantile:g}" if is_several else name
            if key not in results:
                results[key] = np.full(rows, np.nan)
            results[key][piece.rows] = getattr(piece.estimate, name)[-len(piece.rows) :]
    return results


def _draw(curve: Curve, file: str) -> None:
    from matplotlib.figure import Figure

    from steadfit.plot.curves import draw_figure

    figure = draw_figure(curve, partial(Figure, figsize=(8, 4.8), layout="constrained")).figure
    assert isinstance(figure, Figure)
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    save_figure(figure, file)
