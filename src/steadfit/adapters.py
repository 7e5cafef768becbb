"""`smooth` inside other plotting libraries, which stay optional.

geom_smooth(method=steadfit.adapters.plotnine_smooth, method_args={"span": 0.3})
so.Plot(table, x="day", y="sold").add(so.Line(), steadfit.adapters.SeabornSmooth())
"""

import warnings
from functools import cache
from typing import Any

import numpy as np

from steadfit._base.errors import InputError, TooFewRowsError
from steadfit.analysis.curve import Curve
from steadfit.analysis.smoothing import smooth


def plotnine_smooth(data: Any, xseq: Any, params: dict[str, Any]) -> Any:
    """A `method` for plotnine's `geom_smooth`.

    It takes `smooth`'s settings from `method_args`, and follows `level`, `se` and the `weight`
    aesthetic. plotnine's own `span` always has a value, so give the span in `method_args`.
    """
    settings = {"level": params["level"], "weights": data.get("weight")} | params["method_args"]
    curve = _curve_or_none(data["x"], data["y"], at=np.asarray(xseq), **settings)
    return _as_frame(curve, "x", "y", has_band=params["se"])


@cache
def _seaborn_smooth() -> type:
    from seaborn.objects import Stat

    class SeabornSmooth(Stat):  # type: ignore[misc]
        """A `Stat` for `seaborn.objects`: the curve for `Line`, and its bounds for `Band`.

        It takes `smooth`'s settings as keywords.
        """

        def __init__(self, **settings: Any) -> None:
            self.settings = settings

        def __call__(self, data: Any, groupby: Any, orient: str, scales: Any) -> Any:
            value = "y" if orient == "x" else "x"

            def one_group(rows: Any) -> Any:
                settings = {"weights": rows.get("weight")} | self.settings
                curve = _curve_or_none(rows[orient], rows[value], **settings)
                return _as_frame(curve, orient, value, has_band=True)

            return groupby.apply(data, one_group)

    return SeabornSmooth


def __getattr__(name: str) -> Any:
    if name == "SeabornSmooth":  # Its base class needs seaborn.
        return _seaborn_smooth()
    raise AttributeError(f"module 'steadfit.adapters' has no attribute {name!r}")


def __dir__() -> list[str]:
    return ["SeabornSmooth", "plotnine_smooth"]


def _curve_or_none(x: Any, y: Any, **settings: Any) -> Curve | None:
    """One group's curve in y's own units. A group that is too small must not cost the picture."""
    if np.size(settings.get("quantile", 0.5)) > 1:
        raise InputError("A layer draws one quantile: add a layer for each.")
    if y.nunique() == 2 and not y.dropna().isin((0, 1)).all():
        settings = {"family": "gaussian"} | settings
    try:
        return smooth(x, y, **settings)
    except TooFewRowsError as refusal:
        warnings.warn(f"No curve for a group of {len(x)} rows: {refusal}", stacklevel=2)
        return None


def _as_frame(curve: Curve | None, along: str, value: str, *, has_band: bool) -> Any:
    import pandas as pd

    names = {along: "x", value: "fit"} | (
        {f"{value}min": "lower", f"{value}max": "upper"} if has_band else {}
    )
    return pd.DataFrame({key: getattr(curve, name, np.empty(0)) for key, name in names.items()})
