"""The file of a quantile fit: a linear fit for each quantile."""

from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.quantiles import as_quantiles
from steadfit.storage.fields import Flag, ListOf, Number, Record
from steadfit.storage.schemas import linear

SCHEMA = Record(
    is_one=Flag(),  # Whether the quantile was a number, and not a sequence.
    fits=ListOf(Record(quantile=Number(0, 1), fit=linear.SCHEMA)),
)


def export(model: Any) -> dict[str, Any]:
    fits = [{"quantile": part.quantile, "fit": linear.export(part)} for part in model.split()]
    return {"is_one": model._parts is None, "fits": fits}


def restore(model: Any, saved: dict[str, Any]) -> None:
    quantiles = as_quantiles([each["quantile"] for each in saved["fits"]])
    if saved["is_one"] and len(quantiles) > 1:
        raise InputError("it holds more fits than quantiles")
    parts = [model._with({"_quantile": quantile}) for quantile in quantiles]
    for part, each in zip(parts, saved["fits"], strict=True):
        linear.restore(part, each["fit"])
    if len({(np.shape(part._flags), np.shape(part.covariance_)) for part in parts}) > 1:
        raise InputError("its quantiles were not fitted to the same rows")
    model._hold([part._own() for part in parts], saved["is_one"])
