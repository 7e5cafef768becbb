"""Results as a data frame, in whichever library the user has."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from steadfit._base.inputs import is_masked, one_of


def new_frame(columns: Mapping[str, Any], backend: str | None = None, index: Any = None) -> Any:
    """A data frame of `columns`, by default pandas' if it is installed and otherwise Polars'.

    Parameters
    ----------
    columns : dict of arrays or lists of one length
        NaN, NaT, None and a masked value all become the library's own missing value.
    backend : {"pandas", "polars", "pyarrow"}, optional
    index : pandas index, or the name of one of `columns`, optional
        Only pandas has an index.
    """
    one_of(backend, "backend", (None, "pandas", "polars", "pyarrow"))
    backend = backend or ("pandas" if find_spec("pandas") else "polars")
    library = import_module(backend)
    if backend == "pyarrow":
        return library.table({k: library.array(v, from_pandas=True) for k, v in columns.items()})
    if backend == "polars":
        return library.DataFrame([_polars_series(library, *item) for item in columns.items()])
    series = {name: _pandas_array(library, values) for name, values in columns.items()}
    if isinstance(index, str):
        return library.DataFrame(series).set_index(index)
    return library.DataFrame(series, index=index)


def _has_mask(values: Any) -> bool:
    return is_masked(values) and values.mask.ndim > 0


def _pandas_array(pandas: Any, values: Any) -> Any:
    if _has_mask(values) and values.dtype == bool:
        return pandas.arrays.BooleanArray(values.data, values.mask)
    return values


def _polars_series(polars: Any, name: str, values: Any) -> Any:
    kind = values.dtype.kind if hasattr(getattr(values, "dtype", None), "kind") else ""
    if kind == "O":
        return polars.Series(name, values.tolist())
    if kind in ("m", "M") and not values.dtype.str.endswith(("[ms]", "[us]", "[ns]", "M8[D]")):
        values = values.astype(f"{kind}8[us]")  # Polars has no other units.
    if _has_mask(values):
        return polars.Series(name, values.data).scatter(values.mask.nonzero()[0], None)
    return polars.Series(name, values, nan_to_null=True)
