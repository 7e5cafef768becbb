"""Chooses the engine, by asking each what the work would cost."""

import math

from steadfit._base.inputs import Floats
from steadfit.local.engines.engine import Engine, Workload
from steadfit.local.engines.grid import GridEngine
from steadfit.local.engines.sliding import SlidingEngine
from steadfit.local.engines.tiled import TiledEngine

ENGINES: tuple[type[Engine], ...] = (SlidingEngine, GridEngine, TiledEngine)


def engine_for(points: Floats, workload: Workload) -> Engine:
    """The quickest engine, on points of shape (rows, dimensions).

    One that is linear always wins: a smoother may later be given any span and any queries.
    """
    best, least = ENGINES[-1], math.inf
    for engine in ENGINES:
        if (seconds := engine.seconds(workload)) < least:
            best, least = engine, 0.0 if engine.is_linear else seconds
    return best(points, workload)


def least_seconds(workload: Workload) -> float:
    """Roughly how long the quickest engine takes on one core."""
    return min(engine.seconds(workload) for engine in ENGINES)
