"""A search along a step for a point near the least of a convex function."""

from collections.abc import Callable
from typing import NamedTuple

_ARMIJO = 1e-4  # The share of the promised fall that a step must give (Nocedal and Wright).
_PROBES = 60  # Enough to halve a bracket down to rounding.
_MARGIN = 1e-3  # A probe keeps this share of the bracket from its ends, so that it shrinks.
_LEGIBLE = 100  # Costs guide a probe only if they differ by this many times their rounding.


class Probe(NamedTuple):
    """The function at some share of the step."""

    length: float
    cost: float
    slope: float


def is_acceptable(start: Probe, probe: Probe, rounding: float) -> bool:
    """Wolfe's conditions. A negative slope alone proves a fall, which `rounding` may hide."""
    has_fallen = probe.cost <= start.cost + _ARMIJO * probe.length * start.slope + rounding
    return probe.slope <= 0 or (has_fallen and probe.slope <= -start.slope / 2)


def zoom(look: Callable[[float], Probe], start: Probe, end: Probe, rounding: float) -> float:
    """An acceptable length short of `end`, where three quarters of the slope have gone."""
    low, high = start, end
    for attempt in range(_PROBES):
        probe = look(_interpolate(low, high, rounding, at_kink=attempt % 2 == 1))
        if probe.slope >= start.slope / 4 and is_acceptable(start, probe, rounding):
            return probe.length
        low, high = (probe, high) if probe.slope < 0 else (low, probe)
    return low.length


def _interpolate(low: Probe, high: Probe, rounding: float, at_kink: bool) -> float:
    """Where to look between two probes.

    The slope is taken to rise along a ramp, centred where the tangents meet. That is exact for a
    parabola. The centre itself is exact for a kink.
    """
    width, rise = high.length - low.length, high.slope - low.slope
    centre = 0.5
    if rise * width > _LEGIBLE * rounding:
        centre = (high.slope * width - (high.cost - low.cost)) / (rise * width)
    centre = min(max(centre, _MARGIN), 1 - _MARGIN)
    if not at_kink:
        centre += min(centre, 1 - centre) * (-2 * low.slope / rise - 1)
    return low.length + width * centre
