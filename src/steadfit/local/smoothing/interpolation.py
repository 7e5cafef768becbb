"""A smoother's outputs on a mesh: the error that each is allowed, and where a mesh may be tried."""

from typing import TYPE_CHECKING

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.order import restore
from steadfit.local.engines.problem import NO_VALUES, Results
from steadfit.local.smoothing.surface import Mesh, build_mesh, read_mesh

if TYPE_CHECKING:
    from steadfit.local.smoothing.smoother import Smoother

#: The relative error allowed in an interpolated leverage or variance.
VARIANCE_SLACK = 0.02

_CHANNELS = ("fit", "rank", "leverage", "variance")  # A mesh holds the first few of these.
ON_A_MESH = frozenset(_CHANNELS)
_RANK_SLACK = 0.25  # Where the rank changes, the surface jumps.
# Further than this share of the radius from every row, in a gap or between the values of a rounded
# X, a fit hangs on a few rows and can bend anywhere between the points that are checked.
_NEAR_A_ROW = 0.15
_GAUSSIAN_NEAR = 1.0  # Its radius is only one deviation of the kernel.


def mesh_for(
    smoother: "Smoother", points: Floats, outputs: tuple[str, ...], variances: Floats | None
) -> Mesh:
    """A mesh of the outputs for points of shape (m, features)."""
    engine, channels = smoother.engine, _channels(outputs)
    near = _GAUSSIAN_NEAR if smoother.neighbourhood.kernel == "gaussian" else _NEAR_A_ROW

    def smooth_over(nodes: Floats, radius: Floats) -> Floats:
        return np.where(engine.distance(nodes, 1) <= near * radius, radius, 0.0)

    def sample(nodes: Floats) -> tuple[Floats, Floats, Floats]:
        order, arranged = engine.arrange(nodes)
        sites = smoother.sites(arranged)
        fits = smoother.fit(sites, *channels[2:], variances=variances)
        table = restore(order, np.array([getattr(fits, name) for name in channels]))
        allowed, (absolute, relative) = VARIANCE_SLACK * np.abs(table), smoother.tolerance
        allowed[0], allowed[1] = (
            absolute + relative * np.abs(table[0] + smoother.level),
            _RANK_SLACK,
        )
        return table, allowed, restore(order, smooth_over(arranged, sites.queries.radius))

    def radii(nodes: Floats) -> Floats:
        order, arranged = engine.arrange(nodes)
        return restore(order, smooth_over(arranged, smoother.radius(arranged)))

    return build_mesh(sample, radii, points)


def read_results(mesh: Mesh, points: Floats, outputs: tuple[str, ...]) -> Results:
    """The outputs at points (m, features), with NaN where the exact fit must serve."""
    table = read_mesh(mesh, points, len(_channels(outputs)))
    leverage = table[2] if "leverage" in outputs else NO_VALUES
    return Results(table[None, :1], table[3:], leverage, table[1])


def _channels(outputs: tuple[str, ...]) -> tuple[str, ...]:
    return _CHANNELS[: 1 + max(map(_CHANNELS.index, ("rank", *outputs)))]
