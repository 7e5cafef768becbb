"""The models' settings as options of `steadfit fit`."""

from typing import Annotated, Any, Literal

from typer import Option

from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.cli.options.shared import Degree, Span, Tolerance, given, option, with_options

_RENAMED = {"fit_intercept": "no-intercept", "random_state": "seed"}


def option_for(setting: str) -> str:
    """The option that stands for a model's setting."""
    return "--" + _RENAMED.get(setting, setting.replace("_", "-"))


def _settings(
    no_intercept: Annotated[
        bool, Option("--no-intercept", help="Linear: fit through the origin.")
    ] = False,
    covariance: Annotated[
        Literal["sandwich", "classical", "lmrob", "hac"] | None,
        option("Linear: the errors. hac is for rows in time order. Default: sandwich."),
    ] = None,
    lags: Annotated[
        int | None, option("With --covariance hac: its lags. Default: chosen.", "N")
    ] = None,
    epsilon: Annotated[
        float | None, option("Huber, elasticnet: the threshold, in scales. Default: 1.345.", "E")
    ] = None,
    delta: Annotated[
        float | None, option("Huber, elasticnet: a fixed threshold, in y's units.", "D")
    ] = None,
    scale: Annotated[
        Literal["joint", "mad", "sklearn"] | None, option("Huber: the scale. Default: joint.")
    ] = None,
    alpha: Annotated[
        str | None,
        option("Huber, local: a ridge, by default 0. Elasticnet: the penalty, or auto.", "A"),
    ] = None,
    l1_ratio: Annotated[
        float | None, option("Elasticnet: the lasso's share of the penalty. Default: 1.", "R")
    ] = None,
    efficiency: Annotated[
        float | None, option("MM: efficiency on clean data. Default: 0.95.", "E")
    ] = None,
    seed: Annotated[int | None, option("MM: seeds its subsamples. Default: 0.", "N")] = None,
    quantile: Annotated[
        list[str] | None,
        option("Quantile: which, such as 0.9, or several. Default: 0.5.", "Q ..."),
    ] = None,
    span: Span = None,
    bandwidth: Annotated[
        str | None, option("Local, GWR: a fixed reach in the columns' units, or auto.", "H")
    ] = None,
    degree: Degree = None,
    kernel: Annotated[
        Literal["tricube", "bisquare", "epanechnikov", "uniform", "gaussian"] | None,
        option("Local, GWR: the weight function. Default: tricube, or for GWR bisquare."),
    ] = None,
    metric: Annotated[
        Literal["standard", "euclidean", "learned", "haversine"] | None,
        option(
            "Local: how columns are scaled, by default standard. GWR: euclidean, or haversine "
            "for degrees of longitude and latitude."
        ),
    ] = None,
    family: Annotated[
        Literal["gaussian", "binomial", "poisson"] | None,
        option("Local: binomial for a probability, poisson for counts. Default: gaussian."),
    ] = None,
    correlation: Annotated[
        Literal["auto", "ar1", "none"] | None,
        option("Local: look for correlated noise (the default), assume it, or rule it out."),
    ] = None,
    robust_scale: Annotated[
        Literal["auto", "global", "local"] | None,
        option("Local: judge a residual against all the noise, or that near it. Default: auto."),
    ] = None,
    robust_iterations: Annotated[
        int | None, option("Local, GWR: passes that discount outliers. Default: 0.", "N")
    ] = None,
    tolerance: Tolerance = None,
    coordinates: Annotated[
        tuple[str, str] | None, option("GWR: the columns that place each row.", "LON LAT")
    ] = None,
    multiscale: Annotated[
        bool, Option("--multiscale", help="GWR: give each term its own span.")
    ] = False,
) -> dict[str, Any]:
    settings = given(
        fit_intercept=False if no_intercept else None,
        covariance=covariance,
        lags=lags,
        epsilon=epsilon,
        delta=delta,
        scale=scale,
        alpha=_number_or_auto(alpha, "--alpha"),
        l1_ratio=l1_ratio,
        efficiency=efficiency,
        random_state=seed,
        quantile=_quantiles(quantile) if quantile else None,
        span=span,
        bandwidth=_number_or_auto(bandwidth, "--bandwidth"),
        degree=degree,
        kernel=kernel,
        metric=metric,
        family=family,
        correlation=correlation,
        robust_scale=robust_scale,
        robust_iterations=robust_iterations,
        tolerance=tolerance,
        coordinates=coordinates,
        multiscale=multiscale or None,
    )
    return settings | {"correlation": None} if correlation == "none" else settings


def _number_or_auto(text: str | None, name: str) -> float | str | None:
    try:
        return text if text in (None, "auto") else float(text)
    except ValueError:
        raise InputError(f"{name} is a number or auto, not {quote(text)}.") from None


def _quantiles(texts: list[str]) -> float | list[float]:
    try:
        numbers = [float(part) for text in texts for part in text.split(",")]
    except ValueError:
        raise InputError(
            f"--quantile takes numbers such as 0.9, not {quote(','.join(texts))}."
        ) from None
    return numbers[0] if len(numbers) == 1 else numbers


#: Gives a command these options, gathered in its argument `settings`.
takes_settings = with_options("settings", _settings)
