"""Robust and local regression: exact answers, fast, with honest intervals.

Each name is imported on first use, so a program pays only for what it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit import datasets as datasets
    from steadfit import plot as plot
    from steadfit._base.interval import Interval as Interval
    from steadfit.estimators import HuberRegressor as HuberRegressor
    from steadfit.estimators import LocalRegressor as LocalRegressor
    from steadfit.estimators import MMRegressor as MMRegressor
    from steadfit.linear.descent import gradient_descent as gradient_descent
    from steadfit.linear.ridge import weighted_ridge as weighted_ridge
    from steadfit.local.lowess import lowess as lowess
    from steadfit.local.lrls import lrls as lrls
    from steadfit.losses import huber_derivative as huber_derivative
    from steadfit.losses import huber_loss as huber_loss
    from steadfit.storage.models import load as load
    from steadfit.storage.models import save as save

__version__ = "0.1.0"

_SUBMODULES = ("datasets", "plot")
_HOMES = {
    "HuberRegressor": "estimators",
    "Interval": "_base.interval",
    "LocalRegressor": "estimators",
    "MMRegressor": "estimators",
    "gradient_descent": "linear.descent",
    "huber_derivative": "losses",
    "huber_loss": "losses",
    "load": "storage.models",
    "lowess": "local.lowess",
    "lrls": "local.lrls",
    "save": "storage.models",
    "weighted_ridge": "linear.ridge",
}
__all__ = [*_HOMES, *_SUBMODULES]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"steadfit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"steadfit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__all__)
