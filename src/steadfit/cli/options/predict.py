"""The options of `steadfit predict`."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from steadfit.cli.options.reading import reads_table
from steadfit.cli.options.shared import File, Out, Tolerance, command, option


@reads_table
def predict(
    reading: Any,
    model: Annotated[str, Argument(help="A file from fit --save.", metavar="MODEL")],
    file: File,
    out: Out = None,
    interval: Annotated[
        float | None, option("Add lower and upper bounds at this level, such as 0.95.", "P")
    ] = None,
    kind: Annotated[
        Literal["prediction", "confidence"] | None,
        option("Bounds for a new observation, or for the fit. Default: the first, if it has them."),
    ] = None,
    unseen: Annotated[
        Literal["error", "skip"], Option(help="For a category that the model has not seen.")
    ] = "error",
    x: Annotated[
        list[str] | None,
        option("For a model without column names: each feature's column, in order.", "COL"),
    ] = None,
    tolerance: Tolerance = None,
) -> None:
    """Add a saved model's predictions to the rows of a table."""
    command("predict").predict(
        model,
        file,
        reading,
        x=x or [],
        out=out or "-",
        level=interval,
        kind=kind,
        unseen=unseen,
        tolerance=tolerance,
    )
