"""Warns of an exact local regression that will take minutes, before it starts."""

from collections.abc import Mapping
from typing import Any

from steadfit.cli.console import note
from steadfit.local.smoothing.smoother import estimate_seconds
from steadfit.local.smoothing.surface import MAX_FEATURES

_PATIENCE = 60.0


def exact_seconds(settings: Mapping[str, Any], queries: int, rows: int, features: int) -> float:
    """Roughly how long exact fits at `queries` points take, for a LocalRegressor's settings."""
    return estimate_seconds(
        rows,
        features,
        queries,
        kernel=settings.get("kernel", "tricube"),
        degree=min(max(settings.get("degree", 1), 0), 2),  # The model refuses any other.
        span=settings.get("span"),
        bandwidth_given=settings.get("bandwidth") is not None,
    )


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
