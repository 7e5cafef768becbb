"""The commands and their options. Nothing heavy is imported until a command runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.cli.console import show

if TYPE_CHECKING:
    from steadfit.tables import Reading

# Rich's help pages would take longer to load than all the rest.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _option(help: str, metavar: str | None = None) -> Any:
    return Option(help=help, metavar=metavar, show_default=False)


_TABLE = "A CSV, TSV, xlsx or Parquet file, or - for standard input."
File = Annotated[str, Argument(help=_TABLE, metavar="FILE")]
Y = Annotated[str, _option("The column to explain.", "COL")]
X = Annotated[
    list[str] | None,
    _option("Columns that explain it. Default: all that do not just identify rows.", "COL ..."),
]
Out = Annotated[
    str | None,
    _option("Write the rows with the results to a .csv, .tsv, .xlsx or .parquet, or -.", "FILE"),
]
Report = Annotated[str | None, _option("Write a self-contained HTML report.", "FILE")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Level = Annotated[float, Option(help="The confidence level.", metavar="P")]
Span = Annotated[
    float | None, _option("Local: the share of rows in each fit. Default: chosen.", "S")
]
Degree = Annotated[int | None, _option("Local: degree 0, 1 or 2. Default: 1.", "N")]
Tolerance = Annotated[
    float | None,
    _option("Local: go faster, within this share of sd(y), such as 0.01. Default: exact.", "T"),
]
Sheet = Annotated[str | None, _option("The sheet of a workbook.", "NAME")]
Decimal = Annotated[
    Literal["point", "comma"] | None, _option("The decimal mark, if 1,234 could be either.")
]
Dates = Annotated[
    Literal["dmy", "mdy", "ymd"] | None, _option("The order, if 03/04/2025 could be either.")
]
Category = Annotated[
    list[str] | None, _option("Take this column's cells as categories. May be repeated.", "COL")
]
KeepTotals = Annotated[
    bool, Option("--keep-totals", help="Read rows that look like totals as data.")
]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        show(f"steadfit {steadfit.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Robust and local regression for tables. Try: steadfit compare"""


@app.command(context_settings={"allow_extra_args": True})
def fit(
    context: typer.Context,
    file: File,
    y: Y,
    x: X = None,
    model: Annotated[
        Literal["huber", "mm", "local"],
        Option(help="huber resists outliers in y, mm also in x, and local follows curves."),
    ] = "huber",
    weights: Annotated[str | None, _option("A column of row weights.", "COL")] = None,
    as_json: Json = False,
    out: Out = None,
    save: Annotated[str | None, _option("Write the model, for predict.", "FILE")] = None,
    report: Report = None,
    level: Level = 0.95,
    epsilon: Annotated[
        float | None, _option("Huber: the threshold, in scales. Default: 1.345.", "E")
    ] = None,
    delta: Annotated[float | None, _option("Huber: a fixed threshold, in y's units.", "D")] = None,
    scale: Annotated[
        Literal["joint", "mad", "sklearn"] | None, _option("Huber: the scale. Default: joint.")
    ] = None,
    covariance: Annotated[
        Literal["sandwich", "classical"] | None, _option("Huber: the errors. Default: sandwich.")
    ] = None,
    alpha: Annotated[float | None, _option("Huber, local: a ridge. Default: 0.", "A")] = None,
    no_intercept: Annotated[
        bool, Option("--no-intercept", help="Huber, MM: fit through the origin.")
    ] = False,
    efficiency: Annotated[
        float | None, _option("MM: efficiency on clean data. Default: 0.95.", "E")
    ] = None,
    seed: Annotated[int | None, _option("MM: seeds its subsamples. Default: 0.", "N")] = None,
    span: Span = None,
    bandwidth: Annotated[
        str | None, _option("Local: a fixed reach in the columns' units, or auto.", "H")
    ] = None,
    degree: Degree = None,
    kernel: Annotated[
        Literal["tricube", "epanechnikov", "uniform", "gaussian"] | None,
        _option("Local: the weight function. Default: tricube."),
    ] = None,
    metric: Annotated[
        Literal["standard", "euclidean", "learned"] | None,
        _option("Local: how columns are scaled. Default: standard."),
    ] = None,
    robust_iterations: Annotated[
        int | None, _option("Local: passes that discount outliers. Default: 0.", "N")
    ] = None,
    tolerance: Tolerance = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    category: Category = None,
    keep_totals: KeepTotals = False,
) -> None:
    """Fit a model, and print its summary and worst outliers."""
    reach: str | float | None = bandwidth
    if bandwidth not in (None, "auto"):
        try:
            reach = float(bandwidth)
        except ValueError:
            raise InputError(f"--bandwidth is a number or auto, not {quote(bandwidth)}.") from None
    settings = _given(
        epsilon=epsilon,
        delta=delta,
        scale=scale,
        covariance=covariance,
        alpha=alpha,
        fit_intercept=False if no_intercept else None,
        efficiency=efficiency,
        random_state=seed,
        span=span,
        bandwidth=reach,
        degree=degree,
        kernel=kernel,
        metric=metric,
        robust_iterations=robust_iterations,
        tolerance=tolerance,
    )
    _command("fit").fit(
        file,
        _reading(sheet, decimal, dates, category, keep_totals),
        y=y,
        x=_columns(x, context.args),
        weights=weights,
        kind=model,
        settings=settings,
        level=level,
        as_json=as_json,
        out=out,
        save=save,
        report=report,
    )


@app.command()
def predict(
    model: Annotated[str, Argument(help="A file from fit --save.", metavar="MODEL")],
    file: File,
    out: Out = None,
    interval: Annotated[
        float | None, _option("Add lower and upper bounds at this level, such as 0.95.", "P")
    ] = None,
    kind: Annotated[
        Literal["prediction", "confidence"],
        Option(help="Bounds for a new observation, or for the fit."),
    ] = "prediction",
    x: Annotated[
        list[str] | None,
        _option("For a model without column names: each feature's column, in order.", "COL"),
    ] = None,
    tolerance: Tolerance = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    keep_totals: KeepTotals = False,
) -> None:
    """Add a saved model's predictions to the rows of a table."""
    _command("predict").predict(
        model,
        file,
        _reading(sheet, decimal, dates, None, keep_totals),
        x=x or [],
        out=out or "-",
        level=interval,
        kind=kind,
        tolerance=tolerance,
    )


@app.command()
def smooth(
    file: File,
    x: Annotated[str, _option("The column of numbers or dates to go along.", "COL")],
    y: Y,
    by: Annotated[str | None, _option("One curve for each value of this column.", "COL")] = None,
    plot: Annotated[str | None, _option("Draw to a .png, .svg or .pdf.", "FILE")] = None,
    out: Out = None,
    span: Span = None,
    degree: Degree = None,
    robust_iterations: Annotated[
        int | None,
        _option("Passes that discount outliers. Default: 3, or 0 if y is mostly one value.", "N"),
    ] = None,
    level: Level = 0.95,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    keep_totals: KeepTotals = False,
) -> None:
    """Draw or write a smooth curve with its confidence band."""
    _command("smooth").smooth(
        file,
        _reading(sheet, decimal, dates, None, keep_totals),
        x=x,
        y=y,
        by=by,
        settings=_given(span=span, degree=degree, robust_iterations=robust_iterations),
        level=level,
        picture=plot,
        out=out,
    )


@app.command(context_settings={"allow_extra_args": True})
def compare(
    context: typer.Context,
    file: Annotated[
        str | None, Argument(help=f"{_TABLE} Default: the Boston housing data.", metavar="FILE")
    ] = None,
    y: Annotated[str | None, _option("The column to explain.", "COL")] = None,
    x: X = None,
    as_json: Json = False,
    report: Report = None,
    seed: Annotated[int, Option(help="Seeds the split.", metavar="N", min=0)] = 0,
    rows: Annotated[int | None, _option("Use a random sample of this many rows.", "N")] = None,
    tolerance: Tolerance = None,
    sheet: Sheet = None,
    decimal: Decimal = None,
    dates: Dates = None,
    category: Category = None,
    keep_totals: KeepTotals = False,
) -> None:
    """Rank the methods by their error on held-out rows."""
    _command("compare").compare(
        file,
        _reading(sheet, decimal, dates, category, keep_totals),
        y=y,
        x=_columns(x, context.args),
        seed=seed,
        most_rows=rows,
        tolerance=tolerance or 0.0,
        as_json=as_json,
        report=report,
    )


def _command(name: str) -> Any:
    return import_module(f"steadfit.cli.{name}")


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _columns(x: list[str] | None, more: list[str]) -> list[str]:
    """`--x a b` is `--x a --x b`."""
    if more and not x:
        raise InputError(
            f"{quote(more[0])} follows no option: put quotes round a name with spaces."
        )
    return [*(x or []), *more]


def _reading(
    sheet: str | None,
    decimal: str | None,
    dates: str | None,
    categories: list[str] | None,
    keep_totals: bool,
) -> "Reading":
    from steadfit.tables import Reading

    mark = {"point": ".", "comma": ",", None: None}[decimal]
    return Reading(sheet, mark, dates, tuple(categories or ()), keep_totals)
