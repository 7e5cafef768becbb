"""`steadfit predict`: a saved model's predictions beside the rows of a table."""

from typing import Any

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.interval import check_request
from steadfit._base.text import count, listing, quote
from steadfit.analysis.fitted import Fit
from steadfit.cli.console import note, working
from steadfit.cli.design import complete_rows, narrow
from steadfit.cli.outputs import check_destinations, write_rows
from steadfit.frames.columns import Columns
from steadfit.frames.encoding import Column, Encoding, UnseenLevelError
from steadfit.storage.models import read_model
from steadfit.tables import Reading, Table, open_table
from steadfit.tables.columns import read_column
from steadfit.tables.missing import MISSING, without


def predict(
    model_file: str,
    file: str,
    reading: Reading,
    *,
    x: list[str],
    out: str,
    level: float | None,
    kind: str | None,
    unseen: str,
    tolerance: float | None,
) -> None:
    """Write the table with `prediction`, and `lower` and `upper` if there is a `level`."""
    check_destinations([model_file, file], out=out)
    if level is not None:
        check_request(level)
    model, encoding, *_ = read_model(model_file)
    if tolerance is not None:
        if not hasattr(model, "tolerance"):
            raise InputError(f"--tolerance is for --model local, and {model_file} is not one.")
        model = model._with_tolerance(tolerance)

    encoding = _named_columns(model, encoding, x)
    wanted = [column.name for column in encoding.columns] if encoding else []
    table = open_table(file, reading, wanted, verbatim=True, tell=note)
    fit = Fit(model, encoding or _by_position(table, model.n_features_in_))
    X = _features(table, fit.encoding_, unseen)
    if fit.name == "local":
        from steadfit.cli.effort import warn_if_slow

        settings = model._settings() | {"span": model.span_}
        warn_if_slow(settings, len(X), len(model.state_.y), X.shape[1], "predict fewer rows")

    if fit.name == "quantile" and level is not None:
        kind = _kind_for_quantiles(kind, level)
    kind = kind or "prediction"
    results: dict[str, np.ndarray] = {}
    with working("Predicting"):
        for suffix, each in fit.split().items():
            found = (
                [each.model.predict(X)]
                if level is None
                else each.model.predict_interval(X, level, kind)
            )
            names = (name + suffix for name in ("prediction", "lower", "upper"))
            results |= zip(names, found, strict=False)
    write_rows(table, results, out)


def _kind_for_quantiles(kind: str | None, level: float) -> str:
    """Such a model bounds only its quantiles, which the user must not take for the default."""
    tail = (1 - level) / 2
    remedy = f"To bound a new observation, fit with --quantile {tail:g} {1 - tail:g} and predict."
    if kind == "prediction":
        raise InputError(f"A quantile model has no --kind prediction. {remedy}")
    if kind is None:
        note(f"The bounds are for the fitted quantile itself. {remedy}")
    return "confidence"


def _named_columns(model: Any, encoding: Encoding | None, x: list[str]) -> Encoding | None:
    """How the model finds its columns: None if it was fitted on a bare array and `x` is empty."""
    if not hasattr(model, "feature_names_in_"):
        if x and len(set(x)) != model.n_features_in_:
            raise InputError(f"The model needs {count(model.n_features_in_, 'column')} in --x.")
        return Encoding.of_numbers(x) if x else None
    if x:
        raise InputError("This model knows its columns by name, so it takes no --x.")
    return encoding or Encoding.of_numbers(list(model.feature_names_in_))


def _by_position(table: Table, features: int) -> Encoding:
    if len(table.names) != features:
        raise InputError(
            f"The model has {count(features, 'unnamed feature')} and {table.name} has "
            f"{count(len(table.names), 'column')}: give --x for each feature, in order."
        )
    names = listing([quote(name) for name in table.names])
    table.note(f"The model has no column names, so it takes {names} in that order.")
    return Encoding.of_numbers(table.names)


def _features(table: Table, encoding: Encoding, unseen: str) -> np.ndarray:
    """The matrix of the rows that can be predicted, with `table` narrowed to them."""
    values = {column.name: _read(table, column, encoding) for column in encoding.columns}
    rows = complete_rows(table, values, "No prediction for") if values else {"": table.positions}
    try:
        encoded = encoding.encode(Columns(rows, table.row_numbers), unseen)
    except UnseenLevelError as error:
        raise InputError(
            f"{quote(error.level)} in row {error.row} of the column "
            f"{quote(error.factor.expression.name)} is a category that the model has not seen: it "
            f"knows {listing([quote(level) for level in error.factor.levels])}. "
            "--unseen skip gives such rows no prediction."
        ) from None
    for text in encoded.notes:
        table.note(text)
    if not len(encoded.rows):
        raise InputError(f"No row of {table.name} can be predicted.")
    narrow(table, encoded.rows)
    return encoded.X


def _read(table: Table, column: Column, encoding: Encoding) -> pl.Series:
    """A column, read as the file of the fit was."""
    kind = "time" if column.kind == "duration" else column.kind
    values = read_column(table, table.find(column.name), kind, style=column.style)
    if kind != "category":
        return values
    # A level may be spelled like a missing value, as NA is for North America.
    labels = values.unique().drop_nulls().to_list()
    known = [
        label
        for factor in encoding.factors
        if column.name in factor.expression.columns
        for label, place in zip(labels, factor.places(labels), strict=True)
        if place >= 0
    ]
    return values.zip_with(values.is_in(known), without(values, MISSING))
