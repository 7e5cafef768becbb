"""The options of `steadfit compare`."""

from typing import Annotated, Any

from typer import Argument, Context, Option

from steadfit.cli.options.reading import reads_table_with_categories
from steadfit.cli.options.shared import TABLE, Json, Report, Tolerance, X, columns, command, option


@reads_table_with_categories
def compare(
    context: Context,
    reading: Any,
    file: Annotated[
        str | None, Argument(help=f"{TABLE} Default: the Boston housing data.", metavar="FILE")
    ] = None,
    y: Annotated[str | None, option("The column to explain.", "COL")] = None,
    x: X = None,
    as_json: Json = False,
    report: Report = None,
    seed: Annotated[int, Option(help="Seeds the split.", metavar="N", min=0)] = 0,
    rows: Annotated[int | None, option("Use a random sample of this many rows.", "N")] = None,
    time: Annotated[
        str | None, option("Hold out the latest rows by this column. Default: any dates.", "COL")
    ] = None,
    is_random: Annotated[
        bool, Option("--random", help="Hold out random rows, even of a time series.")
    ] = False,
    coordinates: Annotated[
        tuple[str, str] | None,
        option("The columns that place each row, for GWR. Default: any lon and lat.", "LON LAT"),
    ] = None,
    tolerance: Tolerance = None,
) -> None:
    """Rank the methods by their error on held-out rows."""
    module = command("compare")
    module.compare(
        file,
        reading,
        module.Holding(seed, rows, time, is_random),
        y=y,
        x=columns(x, context.args),
        coordinates=coordinates,
        tolerance=tolerance or 0.0,
        as_json=as_json,
        report=report,
    )
