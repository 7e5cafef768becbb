"""`steadfit decompose`: a column as trend, season and remainder."""

from typing import Any

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import count, grid, listing
from steadfit.analysis.decomposition import Decomposition, stl
from steadfit.cli.console import note, show
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.cli.pictures import save_figure
from steadfit.cli.report import Grid, Page, Picture, write_report
from steadfit.tables import Reading, open_table
from steadfit.tables.columns import read_column
from steadfit.tables.table import refuse_strays


def decompose(
    file: str,
    reading: Reading,
    *,
    x: str | None,
    y: str,
    settings: dict[str, Any],
    picture: str | None,
    out: str | None,
    report: str | None,
) -> None:
    """Print the size of each part, draw the parts, and write them at every row."""
    check_destinations([file], out=out, plot=picture, report=report)
    if x is None and "period" not in settings:
        raise InputError("Give --x, the column of dates, or --period if there is none.")
    table = open_table(file, reading, [x, y] if x else [y], verbatim=bool(out), tell=note)
    x, y = x and table.find(x), table.find(y)
    if x == y:
        raise InputError("--x and --y must name different columns.")
    dates = read_column(table, x).alias(x) if x else None
    if x and dates is not None and dates.dtype == pl.String:
        refuse_strays(table, x, dates.is_not_null(), "is neither a number nor a date")
    try:
        result = stl(read_column(table, y, "number").alias(y), dates=dates, **settings)
    except InputError as error:
        raise InputError(str(error).replace("Give the period", "Give --period")) from None
    for line in result.notes:
        note(line)

    title = f"{y} along {x}" if x else y
    facts, sizes = _facts(result, settings["robust"]), _sizes(result)
    if out:
        write_rows(table, result.components(), out)
    if picture:
        from matplotlib.figure import Figure

        save_figure(_draw(result, Figure(layout="constrained")), picture)
        note(f"Drew the parts in {picture}.")
    if report:
        caption = "The values, and the parts that add up to them. Each has its own scale."
        parts = Picture("The parts", caption, lambda ax: _draw(result, ax.figure))
        page = Page(title, [table.name], facts, result.notes, [sizes], [parts], table.notes)
        write_report(report, page)
    if out != "-":
        show(f"{title}: " + ", ".join(f"{name.lower()} {text}" for name, text in facts.items()))
        show("\n" + grid(sizes.header, sizes.rows, labels=1))


def _facts(result: Decomposition, is_robust: bool) -> dict[str, str]:
    facts = {
        "Values": f"{np.count_nonzero(~np.isnan(result.remainder)):,}",
        "Period" if len(result.periods) == 1 else "Periods": listing(result.periods),
    }
    if is_robust:
        facts["Outliers"] = count(int(np.sum(result.weights == 0)), "value") + " with no weight"
    return facts


def _sizes(result: Decomposition) -> Grid:
    """Each part's range, and its strength: 1 − var(remainder) / var(part + remainder)."""
    rows = []
    for name, part in result.components().items():
        sizes = [f"{size(part):.6g}" for size in (np.nanmin, np.nanmax, np.nanstd)]
        total = np.nanvar(part + result.remainder)
        strength = max(0.0, 1 - np.nanvar(result.remainder) / total) if total else 0.0
        rows.append([name, *sizes, "" if name == "remainder" else f"{strength:.3f}"])
    return Grid("The size of each part", ["", "lowest", "highest", "std. dev.", "strength"], rows)


def _draw(result: Decomposition, figure: Any) -> Any:
    panels = 1 + len(result.components())
    figure.clear()
    figure.set_size_inches(8, 1.6 * panels)
    result.plot(figure.subplots(panels, sharex=True))
    return figure
