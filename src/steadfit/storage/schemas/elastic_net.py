"""The file of a Huber elastic net: a linear fit, with its path and how α was chosen."""

from typing import Any

from steadfit._base.errors import InputError
from steadfit._base.selection import Selection
from steadfit.linear.elastic_net import CoefficientPath
from steadfit.storage.fields import POSITIVE, Array, Maybe, Number, Record
from steadfit.storage.schemas import linear

SCHEMA = Record(
    **linear.SCHEMA.fields,
    alpha=Number(0),
    delta=Number(POSITIVE),
    selection=Maybe(
        Record(candidates=Array(float, "tried", least=0), scores=Array(float, "tried"))
    ),
    path=Record(
        alphas=Array(float, "alphas", least=0),
        columns=Array(int, "entered", least=0),  # Those of X that are in any fit on the path,
        coefs=Array(float, "alphas", "entered"),  # their coefficients,
        spreads=Array(float, "entered", least=0),  # and their standard deviations.
    ),
)


def export(model: Any) -> dict[str, Any]:
    chosen, path = model.selection_, model.path_
    return linear.export(model) | {
        "alpha": model.alpha_,
        "delta": model.delta_,
        "selection": chosen and {"candidates": chosen.candidates, "scores": chosen.scores},
        "path": {
            "alphas": path.alphas,
            "columns": path.columns,
            "coefs": path.coefs,
            "spreads": path.spreads,
        },
    }


def restore(model: Any, saved: dict[str, Any]) -> None:
    linear.restore(model, saved)
    chosen, path = saved["selection"], saved["path"]
    if (path["columns"] >= len(model.coef_)).any():
        raise InputError("its path names a column that it lacks")
    model.alpha_, model.delta_ = saved["alpha"], saved["delta"]
    model.selection_ = chosen and Selection("alpha", chosen["candidates"], chosen["scores"])
    model.path_ = CoefficientPath(path["alphas"], path["columns"], path["coefs"], path["spreads"])
