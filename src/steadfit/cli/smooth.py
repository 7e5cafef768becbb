"""`steadfit smooth`: a curve and its band along one column, for each group."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import steadfit
from steadfit._base.dates import as_axis
from steadfit._base.errors import InputError
from steadfit._base.interval import check_request
from steadfit._base.text import count, grid, quote
from steadfit.cli.console import note, printable, show, working
from steadfit.cli.design import categories, complete_rows
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.local.model import Local
from steadfit.local.robustness import usual_iterations
from steadfit.storage.atomic import replacing
from steadfit.tables import Reading, open_table
from steadfit.tables.columns import read_column, refuse_strays

MAX_PANELS = 60
_MOST_OVERLAID = 6
_PRINTED_POINTS = 9


class _Curve(NamedTuple):
    label: str | None
    rows: np.ndarray  # Positions in the table.
    x: pl.Series
    y: pl.Series
    model: Any


def smooth(
    file: str,
    reading: Reading,
    *,
    x: str,
    y: str,
    by: str | None,
    settings: dict[str, Any],
    level: float,
    picture: str | None,
    out: str | None,
) -> None:
    """Print each curve at a few points, draw it, and write it at every row."""
    check_destinations([file], out=out, plot=picture)
    check_request(level)
    table = open_table(
        file, reading, [x, y, by] if by else [x, y], verbatim=bool(out or by), tell=note
    )
    x, y, by = table.find(x), table.find(y), by and table.find(by)
    if len({x, y, by}) < 3:
        raise InputError("--x, --y and --by must name different columns.")
    columns = {x: read_column(table, x), y: read_column(table, y, "number")}
    if columns[x].dtype == pl.String and table.numbers(x).count():
        columns[x] = read_column(table, x, "number")  # Padded with zeros, as 0930 is.
    if columns[x].dtype == pl.String:
        refuse_strays(table, x, columns[x].is_not_null(), "is neither a number nor a date")
    if by:
        columns[by] = read_column(table, by, "category")
    rows = complete_rows(table, columns, "Dropped")

    groups = _groups(categories(table, rows[by])) if by else [(None, np.arange(len(table)))]
    if picture and len(groups) > MAX_PANELS:
        raise InputError(f"--plot draws up to {MAX_PANELS} groups, and there are {len(groups):,}.")
    curves, texts, failures = [], [], []
    with working("Smoothing"):
        for label, members in groups:
            along, values = rows[x].gather(members), rows[y].gather(members)
            try:
                model = _fit(along, values, label, settings)
                curve = _Curve(label, members, along, values, model)
                texts.append(_describe(curve, by, level))
                curves.append(curve)
            except ValueError as error:
                failures.append((label, error))
    if not curves:
        raise failures[0][1]
    for label, failure in failures:
        note(f"No curve for {quote(label)}: {failure}")

    if out:
        results = np.full((3, len(table)), np.nan)
        with working("Finding the band at every row"):
            for curve in curves:
                results[:, curve.rows] = curve.model.predict_interval(_axis(curve.x), level)[:3]
        write_rows(table, dict(zip(("fit", "lower", "upper"), results, strict=True)), out)
    if picture:
        with working("Drawing"):
            _draw(curves, level, picture)
        note(f"Drew {count(len(curves), 'curve')} in {picture}.")
    if out != "-":
        show("\n\n".join(texts))


def _groups(labels: pl.Series) -> list[tuple[str | None, np.ndarray]]:
    members = pl.DataFrame({"label": labels}).with_row_index().group_by("label").agg("index")
    members = members.sort(pl.col("label").cast(pl.Float64, strict=False), "label")
    return [(label, np.array(rows)) for label, rows in members.iter_rows()]


def _fit(x: pl.Series, y: pl.Series, label: str | None, settings: dict[str, Any]) -> Local:
    usual = usual_iterations(y.to_numpy())
    if not usual and "robust_iterations" not in settings:
        note(
            f"{quote(label or y.name)} is mostly one value, so no row is discounted as an outlier."
        )
    return Local(**{"robust_iterations": usual, **settings}).fit(_axis(x), y.to_numpy())


def _axis(x: pl.Series) -> np.ndarray:
    return as_axis(x)[:, None]


def _describe(curve: _Curve, by: str | None, level: float) -> str:
    """The curve and its band at a few rows, from the first x to the last."""
    distinct = curve.x.unique().sort()
    places = np.linspace(0, len(distinct) - 1, _PRINTED_POINTS).round().astype(int)
    points = distinct.gather(np.unique(places))
    interval = curve.model.predict_interval(_axis(points), level)
    if points.dtype == pl.Datetime:
        is_daily = (distinct.dt.truncate("1d") == distinct).all()
        labels = points.dt.to_string("%Y-%m-%d" if is_daily else "%Y-%m-%d %H:%M:%S").to_list()
    else:
        labels = [f"{point:.10g}" for point in points]
    title = f"{by} = {curve.label}" if by else f"{curve.y.name} along {curve.x.name}"
    title += f": {count(len(curve.x), 'row')}, span {curve.model.span_:.3g}, {100 * level:g}% band"
    lines = [
        [label, *(f"{value:.6g}" for value in values)]
        for label, *values in zip(labels, *interval[:3], strict=True)
    ]
    return title + "\n" + grid([curve.x.name, "fit", "lower", "upper"], lines)


def _draw(curves: list[_Curve], level: float, file: str) -> None:
    """A few curves on one pair of axes, or more with a panel each."""
    from matplotlib.figure import Figure

    panels = 1 if len(curves) <= _MOST_OVERLAID else len(curves)
    across = int(np.ceil(np.sqrt(panels)))
    down = -(-panels // across)
    size = (8, 4.8) if panels == 1 else (3.8 * across, 2.8 * down)
    figure = Figure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(down, across, panel + 1) for panel in range(panels)]
    for index, curve in enumerate(curves):
        ax = axes[index % panels]
        label = curve.label and printable(curve.label)
        steadfit.plot.smooth(curve.x, curve.y, curve.model, level=level, label=label, ax=ax)
        ax.spines[["top", "right"]].set_visible(False)
    with replacing(file) as stream:
        figure.savefig(stream, format=Path(file).suffix[1:].lower() or "png", dpi=150)
