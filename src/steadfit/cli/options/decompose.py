"""The options of `steadfit decompose`."""

from typing import Annotated, Any

from typer import Option

from steadfit.cli.options.reading import reads_table
from steadfit.cli.options.shared import File, Out, Report, command, given, option


@reads_table
def decompose(
    reading: Any,
    file: File,
    y: Annotated[str, option("The column to split.", "COL")],
    x: Annotated[
        str | None, option("The column of dates. Default: the rows are evenly spaced.", "COL")
    ] = None,
    period: Annotated[
        list[int] | None,
        option("The steps in a cycle, or in several. Default: usual for the dates.", "N ..."),
    ] = None,
    seasonal: Annotated[
        str | None,
        option("The cycles in each seasonal fit: odd, or 'periodic'. Default: 7.", "N"),
    ] = None,
    trend: Annotated[
        int | None, option("The values in each fit of the trend: odd. Default: found.", "N")
    ] = None,
    robust: Annotated[bool, Option("--robust", help="Give outliers less weight.")] = False,
    plot: Annotated[str | None, option("Draw to a .png, .svg or .pdf.", "FILE")] = None,
    out: Out = None,
    report: Report = None,
) -> None:
    """Split a series into trend, season and remainder."""
    command("decompose").decompose(
        file,
        reading,
        x=x,
        y=y,
        settings=given(
            period=period[0] if period and len(period) == 1 else period or None,
            seasonal=int(seasonal) if seasonal and seasonal.isdecimal() else seasonal,
            trend=trend,
            robust=robust,
        ),
        picture=plot,
        out=out,
        report=report,
    )
