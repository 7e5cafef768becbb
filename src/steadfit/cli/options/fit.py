"""The options of `steadfit fit`."""

from typing import Annotated, Any, Literal

from typer import BadParameter, Context, Option

from steadfit.cli.options.reading import reads_table_with_categories
from steadfit.cli.options.settings import takes_settings
from steadfit.cli.options.shared import File, Json, Level, Out, Report, X, columns, command, option
from steadfit.registry import MODELS

_Model = Literal[*MODELS]  # type: ignore[valid-type]


@reads_table_with_categories
@takes_settings
def fit(
    context: Context,
    reading: Any,
    settings: dict[str, Any],
    file: File,
    y: Annotated[str | None, option("The column to explain.", "COL")] = None,
    x: X = None,
    formula: Annotated[
        str | None, option('In place of --y and --x, as in "price ~ log(area) * town".', "TEXT")
    ] = None,
    model: Annotated[
        _Model,
        Option(
            help="huber resists outliers in y, and mm also in x. ols is least squares, quantile "
            "follows a percentile, and elasticnet chooses among columns. local follows curves, "
            "and gwr lets coefficients vary by place.",
            metavar="NAME",
        ),
    ] = "huber",
    weights: Annotated[
        str | None, option("Precisions: a row of weight 4 has half the noise.", "COL")
    ] = None,
    counts: Annotated[str | None, option("How many times each row occurred.", "COL")] = None,
    cluster: Annotated[
        list[str] | None, option("Cluster the errors by one or two columns.", "COL ...")
    ] = None,
    id: Annotated[str | None, option("A column that labels the rows.", "COL")] = None,
    as_json: Json = False,
    out: Out = None,
    save: Annotated[str | None, option("Write the model, for predict.", "FILE")] = None,
    report: Report = None,
    level: Level = 0.95,
) -> None:
    """Fit a model, and print its summary and worst outliers."""
    if formula is None and y is None:
        raise BadParameter("name the column to explain, or give --formula.", param_hint="--y")
    if formula is not None and (y is not None or x):
        raise BadParameter("it takes the place of --y and --x.", param_hint="--formula")
    if weights is not None and counts is not None:
        raise BadParameter("it cannot go with --weights.", param_hint="--counts")
    work = command("fit")
    work.fit(
        file,
        reading,
        work.Roles(y, columns(x, context.args), formula, weights, counts, cluster or [], id),
        kind=model,
        settings=settings,
        level=level,
        as_json=as_json,
        out=out,
        save=save,
        report=report,
    )
