"""From a table to the arrays that a model is fitted on."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import count, listing, quote
from steadfit.frames.encoding import Column, Encoding, spelling_key
from steadfit.tables import Table
from steadfit.tables.columns import is_named_category, only_identifies_rows, read_column

MAX_CATEGORIES = 1_000
MAX_FEATURES = 5_000
MAX_CATEGORY_CELLS = 500_000_000  # Rows × the features that categories become: 4 GB.


class Design(NamedTuple):
    """One row for each that is left in the table."""

    X: Floats
    y: Floats
    weights: Floats | None
    encoding: Encoding


def build_design(
    table: Table, y: str, x: Sequence[str], weights: str | None = None, intercept: bool = True
) -> Design:
    """Choose and encode the columns, and narrow `table` to the rows that have them all."""
    target = table.find(y)
    extras = [target] if weights is None else [target, table.find(weights)]
    chosen = {table.find(name) for name in x}
    if target in chosen:
        raise InputError(f"The column {quote(target)} cannot be both --y and --x.")
    columns = {name: read_column(table, name, "number") for name in extras}
    if chosen:
        features = {name: read_column(table, name) for name in table.names if name in chosen}
    else:
        features = _useful_columns(table, [name for name in table.names if name not in extras])
    rows = complete_rows(table, features | columns, "Dropped")

    rows = rows.with_columns(categories(table, c) for c in rows if c.dtype == pl.String)
    encoding = Encoding(_learn(table, [rows[name] for name in features], intercept), target)
    weight = None if weights is None else rows[extras[1]].to_numpy()
    if weight is not None and weight.min() < 0:
        row = int(weight.argmin())
        raise InputError(f"The weight {weight[row]:g} in row {table.row_numbers[row]} is negative.")
    return Design(encoding.matrix(rows), rows[target].to_numpy(), weight, encoding)


def complete_rows(table: Table, columns: dict[str, pl.Series], verb: str) -> pl.DataFrame:
    """Narrow `table` and its `columns` to the rows without a gap, and say how many went."""
    rows = pl.DataFrame(columns)
    gaps = {name: column.null_count() for name, column in columns.items() if column.has_nulls()}
    if not gaps:
        return rows
    for name, missing in gaps.items():
        if missing == len(table):
            raise InputError(f"The column {quote(name)} of {table.name} has no values.")
    is_complete = rows.select(pl.all_horizontal(pl.all().is_not_null())).to_series()
    if not is_complete.any():
        names = listing([quote(name) for name in gaps])
        raise InputError(f"No row of {table.name} has a value in each of {names}.")
    lost = table.row_numbers[~is_complete.to_numpy()].tolist()
    table.note(
        f"{verb} {count(len(lost), 'row')} with a missing value in "
        f"{listing([quote(name) for name in gaps], 4)}: row{'s' * (len(lost) > 1)} "
        f"{listing(lost, 5)}."
    )
    table.keep(is_complete.to_numpy())
    return rows.filter(is_complete)


def _useful_columns(table: Table, names: list[str]) -> dict[str, pl.Series]:
    useful, sparse, identifiers = {}, [], []
    for name in names:
        # Remarks on a few rows must not cost the fit all the others.
        if 2 * table.cells(name).count() < len(table):
            sparse.append(quote(name))
            continue
        column = read_column(table, name)
        if 2 * column.count() < len(table):
            sparse.append(quote(name))
        elif only_identifies_rows(table, name, column):
            identifiers.append(quote(name))
        else:
            useful[name] = column
    if identifiers:
        table.note(f"Left out what only identifies rows: {listing(identifiers)}.")
    if sparse:
        table.note(f"Left out what is mostly empty: {listing(sparse)}.")
    if not useful:
        raise InputError(f"{table.name} has no column left to explain --y with: name one with --x.")
    return useful


def categories(table: Table, values: pl.Series) -> pl.Series:
    """Labels within the limit, each in its commonest spelling unless --category names them."""
    if (levels := values.n_unique()) > MAX_CATEGORIES:
        raise InputError(
            f"The column {quote(values.name)} has {levels:,} categories, and the limit is "
            f"{MAX_CATEGORIES:,}: choose other columns."
        )
    if is_named_category(table, values.name):
        return values
    counts = values.alias("label").value_counts().sort("count", "label", descending=[True, False])
    usual: dict[str, str] = {}
    spellings = {text: usual.setdefault(spelling_key(text), text) for text in counts["label"]}
    merged = [f"{quote(text)} as {quote(to)}" for text, to in spellings.items() if text != to]
    if not merged:
        return values
    table.note(f"In {quote(values.name)}, read {listing(merged, 4)}.")
    return values.replace(spellings)


def _learn(table: Table, features: list[pl.Series], intercept: bool) -> list[Column]:
    columns = [Column.learn(values) for values in features]
    for place, column in enumerate(columns):
        if column.kind == "number":
            columns[place] = column._replace(unit=table.unit(column.name))
        elif column.levels and not intercept:  # Its levels serve as one intercept each.
            columns[place], intercept = column._replace(has_baseline=False), True
    names = Counter(feature for column in columns for feature in column.features)
    dummies = sum(len(column.features) for column in columns if column.levels)
    if names.total() > MAX_FEATURES:
        raise InputError(
            f"The columns make {names.total():,} features, and the limit is {MAX_FEATURES:,}: "
            "choose fewer with --x."
        )
    if dummies * len(table) > MAX_CATEGORY_CELLS:
        raise InputError(
            f"{dummies:,} categories times {len(table):,} rows is past the limit of "
            f"{MAX_CATEGORY_CELLS:,}: choose fewer columns with --x."
        )
    if not names:
        raise InputError(f"Every row has the same {quote(columns[0].name)}: choose another --x.")
    if len(names) < names.total():
        raise InputError(f"Two features would be called {quote(names.most_common()[0][0])}.")
    for column in columns:
        if not column.has_baseline:
            table.note(f"Read {quote(column.name)} as categories, each with its own intercept.")
        elif len(column.levels) == 1:
            table.note(f"Left out {quote(column.name)}, which is the same in every row.")
        elif column.levels:
            table.note(
                f"Read {quote(column.name)} as {len(column.levels):,} categories, with "
                f"{quote(column.levels[0])} as the baseline."
            )
        elif column.kind == "date":
            start = np.datetime_as_string(np.datetime64(column.origin, "us"), unit="auto")
            table.note(f"Read {quote(column.name)} as days since {start}.")
    return [column for column in columns if column.features]
