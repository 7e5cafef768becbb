"""Results as a data frame, in whichever library the user has."""

from collections.abc import Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from steadfit._base.inputs import one_of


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


def _pandas_array(pandas: Any, values: Any) -> Any:
    if hasattr(values, "mask") and getattr(values.mask, "ndim", 0) and values.dtype == bool:
        return pandas.arrays.BooleanArray(values.data, values.mask)
    return values


def _polars_series(polars: Any, name: str, values: Any) -> Any:
    dtype = getattr(values, "dtype", None)
    kind = getattr(dtype, "kind", "")
    if kind == "O":
        return polars.Series(name, values.tolist())
    if kind in ("m", "M") and not dtype.str.endswith(("[ms]", "[us]", "[ns]", "M8[D]")):
        values = values.astype(f"{kind}8[us]")  # Polars has no other units.
    if getattr(getattr(values, "mask", None), "ndim", 0):
        return polars.Series(name, values.data).scatter(values.mask.nonzero()[0], None)
    return polars.Series(name, values, nan_to_null=True)
