"""The options of `steadfit smooth`."""

from typing import Annotated, Any

from steadfit.cli.options.reading import reads_table
from steadfit.cli.options.shared import Degree, File, Level, Out, Span, Y, command, given, option


@reads_table
def smooth(
    reading: Any,
    file: File,
    x: Annotated[str, option("The column of numbers or dates to go along.", "COL")],
    y: Y,
    by: Annotated[str | None, option("One curve for each value of this column.", "COL")] = None,
    plot: Annotated[str | None, option("Draw to a .png, .svg or .pdf.", "FILE")] = None,
    out: Out = None,
    span: Span = None,
    degree: Degree = None,
    robust_iterations: Annotated[
        int | None,
        option("Passes that discount outliers. Default: 3, or 0 if y is mostly one value.", "N"),
    ] = None,
    level: Level = 0.95,
) -> None:
    """Draw or write a smooth curve with its confidence band."""
    command("smooth").smooth(
        file,
        reading,
        x=x,
        y=y,
        by=by,
        settings=given(span=span, degree=degree, robust_iterations=robust_iterations),
        level=level,
        picture=plot,
        out=out,
    )
