"""Every library's columns are read alike, and results go back in the same kind of frame."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from steadfit.frames.columns import Columns

CELLS = {
    "x": [1.5, None, 3.0, 4.0],
    "n": [10, 9, None, 10],
    "town": ["York", None, " Bath", ""],
    "flag": [True, None, False, True],
    "day": [dt.date(2025, 1, 2), None, dt.date(2024, 1, 1), dt.date(2025, 1, 2)],
    "wait": [dt.timedelta(hours=6), None, dt.timedelta(1), dt.timedelta(2)],
    "money": [Decimal("1.50"), None, Decimal("2.25"), Decimal("3.00")],
}
TABLES = {
    "dict": lambda: CELLS,
    "pandas": lambda: pd.DataFrame(CELLS),
    "nullable": lambda: pd.DataFrame(CELLS).convert_dtypes(),
    "arrow-backed": lambda: pa.table(CELLS).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(CELLS),
    "lazy": lambda: pl.LazyFrame(CELLS),
    "pyarrow": lambda: pa.table(CELLS),
}


def texts(labels):
    return [labels.levels[code] if code >= 0 else None for code in labels.codes]


@pytest.mark.parametrize("kind", TABLES)
def test_every_library_gives_the_same_values(kind):
    columns = Columns(TABLES[kind]())
    assert (columns.names, len(columns)) == (list(CELLS), 4)
    np.testing.assert_array_equal(columns.read("x"), [1.5, np.nan, 3, 4])
    np.testing.assert_array_equal(columns.read("money"), [1.5, np.nan, 2.25, 3])
    np.testing.assert_array_equal(columns.numbers("flag"), [1, np.nan, 0, 1])
    np.testing.assert_array_equal(columns.read("day"), np.array(CELLS["day"], "M8[D]"))
    np.testing.assert_array_equal(columns.read("wait"), np.array(CELLS["wait"], "m8[s]"))
    assert texts(columns.read("town")) == ["York", None, "Bath", None]
    assert columns.read("flag").levels == ("false", "true")
    assert columns.labels("n").levels == ("9", "10")
    assert texts(columns.labels("n")) == ["10", "9", None, "10"]
    assert texts(columns.labels("day")) == ["2025-01-02", None, "2024-01-01", "2025-01-02"]


def test_a_categorical_column_keeps_its_own_order():
    order, cells = ["low", "mid", "high"], ["high", None, "low"]
    frame = pd.DataFrame({"g": pd.Categorical(cells, order)})
    for table in (frame, pa.table(frame), {"g": pl.Series(cells, dtype=pl.Enum(order))}):
        labels = Columns(table).read("g")
        assert (list(labels.levels), texts(labels)) == (order, cells)
    unordered = {"g": pl.Series(["b", "a"], dtype=pl.Categorical)}
    assert Columns(unordered).read("g").levels == ("a", "b")


def test_long_identifiers_stay_apart():
    ids = 2**60 + np.array([1, 0, 1])
    for column in (ids, pl.Series(ids), pd.Series(ids, dtype="Int64"), ids.tolist()):
        assert Columns({"id": column}).labels("id").codes.tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("table", "kind"),
    [
        ("dict", pd.DataFrame),
        ("pandas", pd.DataFrame),
        ("lazy", pl.DataFrame),
        ("pyarrow", pa.Table),
    ],
)
def test_results_come_back_in_the_same_kind_of_frame(table, kind):
    flags = np.ma.array([True, False, False, True], mask=[0, 1, 0, 0])
    frame = Columns(TABLES[table]()).layout.frame({"a": np.array([1, np.nan, 2, 3]), "b": flags})
    assert type(frame) is kind
    assert pa.table(frame).to_pydict() == {"a": [1, None, 2, 3], "b": [True, None, False, True]}


@pytest.mark.parametrize(
    ("table", "column", "message"),
    [
        ({"area": [1]}, "Area", "did you mean 'area'"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a", "2 columns are called 'a'"),
        ({"a": [1, 2], "b": [1, 2, 3]}, "a", "2 values for 3 rows"),
        ({"a": [1.0, "n/a"]}, "a", "mixes text, such as 'n/a'"),
        ({"a": [[1], [2]]}, "a", "neither numbers, dates nor text"),
        (pd.DataFrame({"a": [1, 2]}), pd.Series([1, 2], [1, 0]), "another index"),
        (np.ones((2, 2)), "a", "not ndarray"),
    ],
)
def test_a_column_that_cannot_be_read_is_named(table, column, message):
    with pytest.raises(ValueError, match=message):
        Columns(table).read(column)
