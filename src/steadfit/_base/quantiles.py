"""The `quantile` setting, which a linear fit and a curve share."""

from numbers import Real
from typing import Any

import numpy as np

from steadfit._base.errors import InputError


def as_quantiles(setting: Any) -> list[float]:
    """A number or a sequence of them as a list, each strictly between 0 and 1."""
    given = np.asarray(setting, dtype=object)
    quantiles = given.ravel().tolist()
    is_valid = all(isinstance(q, (float, Real)) and 0 < float(q) < 1 for q in quantiles)
    if not (is_valid and quantiles and given.ndim <= 1):
        raise InputError(
            "quantile must be a number between 0 and 1, such as 0.9, or a list of them, "
            f"not {setting!r}."
        )
    return [float(quantile) for quantile in quantiles]
