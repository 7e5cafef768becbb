"""The options of `steadfit smooth`."""

from typing import Annotated, Any, Literal

from typer import Option

from steadfit._base.errors import InputError
from steadfit.cli.options.reading import reads_table
from steadfit.cli.options.shared import File, Level, Out, Span, Y, command, given, option


@reads_table
def smooth(
    reading: Any,
    file: File,
    x: Annotated[str, option("The column of numbers, dates or times to go along.", "COL")],
    y: Y,
    by: Annotated[str | None, option("One curve for each value of this column.", "COL")] = None,
    weights: Annotated[str | None, option("A column of the rows' precisions.", "COL")] = None,
    plot: Annotated[str | None, option("Draw to a .png, .svg or .pdf.", "FILE")] = None,
    out: Out = None,
    slopes: Annotated[
        bool, Option("--slopes", help="Add the slope and its band to --out.")
    ] = False,
    quantile: Annotated[
        list[float] | None, option("A percentile curve, such as 0.9. May be repeated.", "Q")
    ] = None,
    span: Span = None,
    degree: Annotated[int | None, option("0, 1 or 2. Default: chosen.", "N")] = None,
    robust: Annotated[
        Literal["auto", "yes", "no", "true", "false"] | None,
        option(
            "auto sets gross outliers aside, yes follows the bulk, no keeps every row.",
            "auto|yes|no",
        ),
    ] = None,
    robust_iterations: Annotated[
        int | None, option("Follow the bulk of the rows, with this many passes.", "N", min=0)
    ] = None,
    family: Annotated[
        Literal["auto", "gaussian", "binomial", "poisson"] | None,
        option("The link. Default: one that keeps the curve within y's range."),
    ] = None,
    correlation: Annotated[
        Literal["auto", "ar1", "none"] | None,
        option("Look for correlated noise (the default), assume it, or rule it out."),
    ] = None,
    period: Annotated[
        float | None, option("x wraps round after this length: in days, for dates and times.", "P")
    ] = None,
    level: Level = 0.95,
) -> None:
    """Draw or write a smooth curve with its confidence band."""
    if robust is not None and robust_iterations is not None:
        raise InputError("Give --robust or --robust-iterations, not both.")
    settings = given(
        span=span,
        degree=degree,
        robust=robust_iterations if robust in (None, "auto") else robust in ("yes", "true"),
        family=family,
        quantile=quantile or None,
        period=period,
    )
    command("smooth").smooth(
        file,
        reading,
        columns=given(x=x, y=y, by=by, weights=weights),
        settings=settings
        | {"correlation": None if correlation == "none" else correlation or "auto"},
        level=level,
        slopes=slopes,
        picture=plot,
        out=out,
    )
