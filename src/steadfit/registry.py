"""The one list of models, for `fit`, model files and the command line. It imports none of them."""

from pkgutil import resolve_name
from typing import Any, NamedTuple

from steadfit._base.errors import InputError


class Entry(NamedTuple):
    """What is known of a model without loading it."""

    name: str  #: As `fit(model=)`, `--model` and model files give it.
    title: str
    estimator_name: str  #: Its public class, which adds scikit-learn's conventions.
    home: str  #: Its plain class, as "module:name" within steadfit.
    schema: str  #: The module of `storage.schemas` that says what its file holds.

    @property
    def model(self) -> Any:
        """The plain class."""
        return resolve_name(f"steadfit.{self.home}")

    @property
    def estimator(self) -> Any:
        """The public class. This imports scikit-learn."""
        return resolve_name(f"steadfit:{self.estimator_name}")


MODELS = {
    entry.name: entry
    for entry in (
        Entry("huber", "Huber regression", "HuberRegressor", "linear.huber:Huber", "linear"),
        Entry("mm", "MM regression", "MMRegressor", "linear.mm:MM", "linear"),
        Entry(
            "quantile",
            "Quantile regression",
            "QuantileRegressor",
            "linear.quantile:Quantile",
            "quantile",
        ),
        Entry(
            "ols",
            "Least squares",
            "LeastSquaresRegressor",
            "linear.least_squares:LeastSquares",
            "linear",
        ),
        Entry(
            "elasticnet",
            "Huber elastic net",
            "HuberElasticNet",
            "linear.elastic_net:ElasticNet",
            "elastic_net",
        ),
        Entry("local", "Local regression", "LocalRegressor", "local.model:Local", "local"),
        Entry(
            "gwr",
            "Geographically weighted regression",
            "GWRegressor",
            "local.geographic.model:GWR",
            "geographic",
        ),
    )
}


def entry_named(name: str) -> Entry:
    """The model that a user names."""
    if not isinstance(name, str) or name not in MODELS:
        raise InputError(f"model must be one of {', '.join(map(repr, MODELS))}, not {name!r}.")
    return MODELS[name]


def entry_of(model: Any) -> Entry | None:
    """The entry of a plain model or an estimator. A subclass from elsewhere has none."""
    kind = type(model)
    if not kind.__module__.startswith("steadfit."):
        return None
    names = kind.__name__, f"{kind.__module__.removeprefix('steadfit.')}:{kind.__name__}"
    return next((e for e in MODELS.values() if e.estimator_name in names or e.home in names), None)


def as_estimator(model: Any) -> Any:
    """A plain model as its public estimator, with the same settings and the same fit."""
    entry = entry_of(model)
    assert entry is not None
    estimator = object.__new__(entry.estimator)
    estimator.__dict__.update(model.__dict__)
    return estimator
