"""`steadfit predict`: a saved model's predictions beside the rows of a table."""

import copy
from typing import Any

import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import positive
from steadfit._base.interval import check_request
from steadfit._base.text import count, listing, quote
from steadfit.cli.console import note, working
from steadfit.cli.design import complete_rows
from steadfit.cli.effort import warn_if_slow
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.frames.encoding import Column, Encoding
from steadfit.storage.models import read_model
from steadfit.tables import Reading, Table, open_table
from steadfit.tables.columns import read_column, refuse_strays
from steadfit.tables.table import MISSING, without


def predict(
    model_file: str,
    file: str,
    reading: Reading,
    *,
    x: list[str],
    out: str,
    level: float | None,
    kind: str,
    tolerance: float | None,
) -> None:
    """Write the table with `prediction`, and `lower` and `upper` if there is a `level`."""
    check_destinations([model_file, file], out=out)
    if level is not None:
        check_request(level)
    model = read_model(model_file)
    is_local = hasattr(model, "state_")
    if tolerance is not None:
        if not is_local:
            raise InputError(f"--tolerance is for local models, and {model_file} is linear.")
        model = _with_tolerance(model, tolerance)

    columns = _columns(model, x)
    table = open_table(file, reading, [column.name for column in columns], verbatim=True, tell=note)
    columns = columns or _by_position(table, model.n_features_in_)
    values = {column.name: _read(table, column) for column in columns}
    rows = complete_rows(table, values, "No prediction for")
    X = Encoding(columns, "").matrix(rows)

    if is_local:
        settings = model._settings() | {"span": model.span_}
        warn_if_slow(settings, len(X), len(model.state_.y), X.shape[1], "predict fewer rows")
    with working("Predicting"):
        if level is None:
            results = {"prediction": model.predict(X)}
        else:
            fit, lower, upper, _ = model.predict_interval(X, level=level, kind=kind)
            results = {"prediction": fit, "lower": lower, "upper": upper}
    write_rows(table, results, out)


def _with_tolerance(model: Any, tolerance: float) -> Any:
    """The same fit, read within another tolerance. A copy leaves behind what was cached."""
    allowed = positive(tolerance, "--tolerance", or_zero=True) * float(model.state_.y.std())
    model = copy.copy(model)
    model.tolerance = tolerance
    model.state_ = model.state_._replace(tolerance=allowed, mesh=None)
    return model


def _columns(model: Any, x: list[str]) -> list[Column]:
    """The columns that the model needs: none if it was fitted on a bare array and `x` is empty."""
    if not hasattr(model, "feature_names_in_"):
        if x and len(set(x)) != model.n_features_in_:
            raise InputError(f"The model needs {count(model.n_features_in_, 'column')} in --x.")
        return [Column(name) for name in x]
    if x:
        raise InputError("This model knows its columns by name, so it takes no --x.")
    if hasattr(model, "encoding_"):
        return list(model.encoding_.columns)
    return [Column(name) for name in model.feature_names_in_]


def _by_position(table: Table, features: int) -> list[Column]:
    if len(table.names) != features:
        raise InputError(
            f"The model has {count(features, 'unnamed feature')} and {table.name} has "
            f"{count(len(table.names), 'column')}: give --x for each feature, in order."
        )
    names = listing([quote(name) for name in table.names])
    table.note(f"The model has no column names, so it takes {names} in that order.")
    return [Column(name) for name in table.names]


def _read(table: Table, column: Column) -> pl.Series:
    name = table.find(column.name)
    values = read_column(table, name, column.kind)
    if column.unit and table.unit(name) not in ("", column.unit):
        raise InputError(
            f"The column {quote(name)} is in {quote(table.unit(name))}, but the model was fitted "
            f"on {quote(column.unit)}."
        )
    if column.kind == "category":
        # A level may be spelled like a missing value, as NA is for North America.
        known = column.match(values)
        is_known = known.is_not_null()
        values = known.zip_with(is_known, without(values, MISSING))
        levels = listing([quote(level) for level in column.levels])
        fault = f"is a category that the model has not seen: it knows {levels}"
        refuse_strays(table, name, values.is_not_null() & ~is_known, fault)
    return values
