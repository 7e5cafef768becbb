"""The file of a geographically weighted regression. It holds the training rows, in their order."""

from dataclasses import fields
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.selection import Selection
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.geographic.geometry import METRICS
from steadfit.local.geographic.state import State, surfaces_from
from steadfit.storage.fields import POSITIVE, Array, Flag, Maybe, Record, Text
from steadfit.storage.schemas.local import SELECTION

SCHEMA = Record(
    X=Array(float, "rows", "features"),
    y=Array(float, "rows"),
    weights=Maybe(Array(float, "rows", least=POSITIVE)),
    coordinates=Array(int, None, least=0),  # Columns of X. The others follow the intercept.
    kernel=Text(KERNELS),
    metric=Text(METRICS),
    is_multiscale=Flag(),
    parameter=Text(("span", "bandwidth")),
    widths=Array(float, "terms", least=POSITIVE),  # Each term's span or bandwidth.
    robustness=Maybe(Array(float, "rows", least=0)),
    # A multiscale fit's coefficients at the rows, for the columns as `geographic.design` has them.
    backfitted=Maybe(Array(float, "terms", "rows")),
    selection=Maybe(SELECTION),
)


def export(model: Any) -> dict[str, Any]:
    state, selection = model.state_, model.selection_
    return {field.name: getattr(state, field.name) for field in fields(State)} | {
        "coordinates": np.array(state.coordinates),
        "selection": selection and selection._asdict(),
    }


def restore(model: Any, saved: dict[str, Any]) -> None:
    parts = {field.name: saved[field.name] for field in fields(State)}
    parts["coordinates"] = tuple(saved["coordinates"].tolist())
    state = State(**parts)
    terms, columns = len(saved["widths"]), model.n_features_in_
    is_sound = len(state.y) and len(state.features) == terms - 1 == columns - len(state.coordinates)
    if not (is_sound and state.coordinates):
        raise InputError("its rows, coordinates and terms do not agree")
    model.selection_ = saved["selection"] and Selection(**saved["selection"])
    model._keep(state, surfaces_from(state))
