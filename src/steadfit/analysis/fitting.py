"""`fit`: from a formula and a table to any of the models."""

import inspect
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.text import listing, quote
from steadfit.analysis.fitted import Fit
from steadfit.frames.columns import Columns
from steadfit.frames.design import Design, build_design
from steadfit.frames.formula import Formula, parse_formula
from steadfit.registry import Entry, entry_named

__all__ = ["Fit", "Plan", "fit", "setting_names"]

_BINARY = (
    "{} is 0 or 1, and local least squares can leave that range: for probabilities, choose the "
    "family binomial."
)


def fit(
    formula: str,
    data: Any,
    *,
    model: str = "huber",
    weights: Any = None,
    counts: Any = None,
    cluster: Any = None,
    **settings: Any,
) -> Fit:
    """Fit a model to a table, by a formula.

    Rows with a missing value are dropped, and the summary counts them.

    Parameters
    ----------
    formula : str
        Such as ``"price ~ log(area) * town + poly(age, 2)"``. Text and categorical columns become
        0/1 terms, and dates become days. ``C(town, ref="York")`` chooses the baseline, ``- 1``
        removes the intercept, ``.`` is every other column, and backticks go round a name with
        spaces. It may call only the functions that steadfit lists, and is never run as code.
    data : pandas or Polars data frame, PyArrow table or dict of columns
    model : {"huber", "mm", "quantile", "ols", "elasticnet", "local", "gwr"}
    weights : a column's name or an array, optional
        Precisions: a row of weight 4 has half the noise. Their overall size does not matter.
    counts : a column's name or an array, optional
        How many times each row occurred.
    cluster : a column's name or an array, or a list of two, optional
        The errors allow for any correlation among the rows that share a value.
    **settings
        Those of the model's estimator, such as ``quantile=0.9`` or ``covariance="hac"``. GWR needs
        ``coordinates``, the names of the columns that place each row.

    Returns
    -------
    Fit

    Examples
    --------
    >>> homes = {"area": [50, 60, 70, 80, 90, 100], "town": ["Bath", "York"] * 3}
    >>> homes["price"] = [150, 160, 210, 220, 270, 280]
    >>> result = fit("price ~ area + town", homes)
    >>> result.summary().names
    ['intercept', 'area', 'town=York']
    >>> result.predict({"town": ["York"], "area": [75]}).round(9)
    array([205.])
    """
    plan = Plan(model, settings, weights=weights, counts=counts, cluster=cluster)
    table = Columns(data)
    plan.check_clusters(table)

    def others(used: Sequence[str]) -> list[str]:
        return [name for name in table.names if name not in (*used, *plan.named)]

    return plan.fit(plan.design(parse_formula(formula, table.names, table.find, others), table))


class Plan:
    """A model with its settings, and the columns that are no terms: all that needs no table.

    `fit` is `Plan.design` and then `Plan.fit`. The command line has things to say between them.
    """

    def __init__(
        self,
        model: str,
        settings: dict[str, Any],
        *,
        weights: Any = None,
        counts: Any = None,
        cluster: Any = None,
    ) -> None:
        self.entry, self.settings = entry_named(model), dict(settings)
        self.known = setting_names(self.entry)
        self.clusters = _as_list(cluster)
        self.weights = counts if weights is None else weights
        self.coordinates = _as_list(settings.get("coordinates"))
        for name in settings:
            if name not in self.known:
                raise InputError(
                    f"model={model!r} has no setting {name!r}: it has {listing(self.known, 20)}."
                )
        if weights is not None and counts is not None:
            raise InputError("Give weights, which are precisions, or counts, but not both.")
        if counts is not None and ("span" in self.known or "weight_type" in settings):
            kind = "A local fit" if "span" in self.known else "weight_type"
            raise InputError(f"{kind} takes weights, and not counts.")
        if self.weights is not None and "weight_type" in self.known:
            self.settings.setdefault("weight_type", "counts" if weights is None else "precision")
        if self.clusters and "span" in self.known:
            raise InputError(f"{self.entry.title} has no clustered errors.")
        if "coordinates" in self.known and not (
            self.coordinates and all(isinstance(name, str) for name in self.coordinates)
        ):
            raise InputError("GWR needs coordinates: the names of the columns that place each row.")

    @property
    def named(self) -> list[str]:
        """The columns that are no terms, and that `.` leaves out."""
        columns = self.weights, *self.clusters, *self.coordinates
        return [column for column in columns if isinstance(column, str)]

    def check_clusters(self, table: Columns) -> None:
        """Tell a list of columns from a list of labels."""
        is_names = all(isinstance(each, str) and each in table.names for each in self.clusters)
        is_labels = len(self.clusters) > 2 and not is_names and np.ndim(self.clusters[0]) == 0
        if is_labels and (
            len(self.clusters) == len(table) or not isinstance(self.clusters[0], str)
        ):
            self.clusters = [self.clusters]

    def design(self, formula: Formula, table: Columns, styles: Any = None) -> Design:
        """The complete rows of `table`, as numbers."""
        if len(self.clusters) > 2:
            raise InputError(
                f"Errors are clustered by one or two columns, not {len(self.clusters)}."
            )
        if not self.settings.get("fit_intercept", True):
            formula = formula._replace(has_intercept=False)
        if not formula.has_intercept and "fit_intercept" not in self.known:
            raise InputError(f"{self.entry.title} always has an intercept.")
        # A coordinate measures distance. It gets a coefficient too only as I(name).
        terms = [t for t in formula.terms if len(t) > 1 or t[0].name not in self.coordinates]
        if not (terms or self.coordinates or "covariance" in self.known):
            target = quote(formula.target.name)
            raise InputError(f"{self.entry.title} needs a column to explain {target} with.")
        design = build_design(
            formula._replace(terms=tuple(terms)),
            table,
            weights=self.weights,
            are_counts=self.settings.get("weight_type") == "counts",
            clusters=self.clusters,
            coordinates=self.coordinates,
            styles=styles,
        )
        is_unchosen = "family" in self.known and "family" not in self.settings
        if is_unchosen and ((design.y == 0) | (design.y == 1)).all():
            design.notes.append(_BINARY.format(quote(formula.target.name)))
        return design

    def fit(self, design: Design) -> Fit:
        """The model, fitted."""
        settings, features = dict(self.settings), design.encoding.features
        if "fit_intercept" in self.known:
            settings["fit_intercept"] = design.has_intercept
        if self.coordinates:
            settings["coordinates"] = list(range(len(features)))[-len(self.coordinates) :]
        model = self.entry.model(**settings)
        groups = {"groups": design.groups} if design.groups else {}
        model.fit(design.X, design.y, design.weights, **groups)
        model.feature_names_in_ = np.array(features, dtype=object)
        return Fit(model, design.encoding, design.notes, design.left_out, design)


@cache
def setting_names(entry: Entry) -> list[str]:
    """The settings that a model takes."""
    return list(inspect.signature(entry.model).parameters)


def _as_list(columns: Any) -> list[Any]:
    """One column, or several side by side, as a list of names or arrays."""
    if columns is None:
        return []
    if len(getattr(columns, "shape", ())) == 2:
        is_array = isinstance(columns, np.ndarray)
        return list(columns.T) if is_array else [columns[n] for n in Columns(columns).names]
    return list(columns) if isinstance(columns, list | tuple) else [columns]
