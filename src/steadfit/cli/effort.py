"""Warns of an exact local regression that will take minutes, before it starts."""

from collections.abc import Mapping
from math import comb
from typing import Any

from steadfit.cli.console import note
from steadfit.local.surface import MAX_FEATURES

_SECONDS_PER_PRODUCT = 1e-9 / 15  # For one query and one row in its reach.
_LEAST_PRODUCTS = 15  # Below this the distances and the kernel take the time.
_USUAL_SPAN = 0.3  # Stands in for a span that is yet to be chosen, or a fixed bandwidth.
_PATIENCE = 60.0


def exact_seconds(settings: Mapping[str, Any], queries: int, rows: int, features: int) -> float:
    """Roughly how long exact fits at `queries` points take, for a LocalRegressor's settings."""
    is_gaussian = settings.get("kernel") == "gaussian"
    if features == 1 and not is_gaussian:
        return 0.0
    reach = 1.0 if is_gaussian else min(settings.get("span") or _USUAL_SPAN, 1.0)
    degree = min(max(settings.get("degree", 1), 0), 2)
    products = comb(features + 2 * degree, features) + comb(features + degree, features)
    return float(queries * rows * reach * max(products, _LEAST_PRODUCTS) * _SECONDS_PER_PRODUCT)


def warn_if_slow(
    settings: Mapping[str, Any], queries: int, rows: int, features: int, otherwise: str
) -> None:
    """Point to --tolerance, or to the remedy `otherwise` where there are too many features."""
    has_mesh = features <= MAX_FEATURES
    seconds = exact_seconds(settings, queries, rows, features)
    if seconds < _PATIENCE or (has_mesh and settings.get("tolerance")):
        return
    remedy = (
        "--tolerance 0.01 is far quicker, and stays within 1% of y's standard deviation"
        if has_mesh
        else f"--tolerance helps with up to {MAX_FEATURES} features, so {otherwise}"
    )
    note(f"Exact local regression on this many rows may take {duration(seconds)}: {remedy}.")


def duration(seconds: float) -> str:
    """A long time, in round terms."""
    if seconds < 7200:
        return f"about {max(round(seconds / 60), 2)} minutes"
    return f"about {round(seconds / 3600):,} hours"
