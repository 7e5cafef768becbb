"""The options of `steadfit fit`."""

from typing import Annotated, Any, Literal

from typer import Context, Option

from steadfit.cli.options.reading import reads_table_with_categories
from steadfit.cli.options.settings import takes_settings
from steadfit.cli.options.shared import (
    File,
    Json,
    Level,
    Out,
    Report,
    X,
    Y,
    columns,
    command,
    option,
)


@reads_table_with_categories
@takes_settings
def fit(
    context: Context,
    reading: Any,
    settings: dict[str, Any],
    file: File,
    y: Y,
    x: X = None,
    model: Annotated[
        Literal["huber", "mm", "local"],
        Option(help="huber resists outliers in y, mm also in x, and local follows curves."),
    ] = "huber",
    weights: Annotated[str | None, option("A column of row weights.", "COL")] = None,
    as_json: Json = False,
    out: Out = None,
    save: Annotated[str | None, option("Write the model, for predict.", "FILE")] = None,
    report: Report = None,
    level: Level = 0.95,
) -> None:
    """Fit a model, and print its summary and worst outliers."""
    command("fit").fit(
        file,
        reading,
        y=y,
        x=columns(x, context.args),
        weights=weights,
        kind=model,
        settings=settings,
        level=level,
        as_json=as_json,
        out=out,
        save=save,
        report=report,
    )
