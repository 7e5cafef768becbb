"""A local regression with every setting decided: what the public interfaces evaluate.

It turns a span or bandwidth into radii, applies the robustness weights, and keeps the engines'
order out of sight. Values per training row are in the engine's order.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.order import gather, restore
from steadfit.local.engines.choice import Engine, Sites, TiledEngine, engine_for
from steadfit.local.engines.kernels import UNIFORM
from steadfit.local.engines.polynomial import DEGREE, polynomial
from steadfit.local.engines.problem import ABSENT, FIT, RANK, Model, Queries, Rows, unsolved_in
from steadfit.local.surface import MAX_FEATURES, Mesh, build_mesh, read_mesh

#: The relative error allowed in an interpolated leverage or variance.
VARIANCE_SLACK = 0.02


@dataclass(eq=False)
class Smoother:
    """Give one of `span` and `bandwidth` before fitting anything. Change a setting with `but`."""

    engine: Engine
    y: Floats  # Less `level`, so that a large offset costs no digits.
    level: float
    typical: float  # The ordinary size of `y`.
    weights: Floats
    kernel: int
    degree: int
    is_weighted: bool
    span: float | None = None
    bandwidth: float | None = None
    alpha: float = 0.0
    unit: float = 1.0  # With a span, the length in which `alpha` measures the coefficients.
    mixed: bool = True  # Whether the top degree has mixed terms.
    spare_degrees: int = 0  # How many degrees a query may give up, rather than be fitted by QR.
    robustness: Floats | None = None
    tolerance: float = 0.0  # The error that interpolation may add to a fit, in y's units,
    slack: float = 0.0  # and as a share of the fit.
    _model: Model | None = None
    _rows: Rows | None = None

    def but(self, **changes: Any) -> "Smoother":
        """A copy with other settings."""
        other = object.__new__(Smoother)
        other.__dict__ = self.__dict__ | changes
        other._rows, other._model = None, self._model if changes.keys() == {"robustness"} else None
        return other

    @property
    def neighbours(self) -> int:
        """The q of the span: h is the distance to the q-th nearest row."""
        assert self.span is not None
        rows = len(self.y)
        return min(rows, max(2, math.floor(rows * min(self.span, 1.0) + 1e-5)))

    @property
    def full_weights(self) -> Floats:
        """Sample weight × robustness weight."""
        if self.robustness is None:
            return self.weights
        return self.weights * self.robustness if self.is_weighted else self.robustness

    @property
    def interpolates(self) -> bool:
        """Whether a mesh can save time. The uniform kernel's surface has steps, so it gets none."""
        if not (self.tolerance or self.slack):
            return False
        suits = isinstance(self.engine, TiledEngine) and len(self.engine.points) <= MAX_FEATURES
        return suits and self.kernel != UNIFORM

    @property
    def model(self) -> Model:
        """What the engine fits at each query."""
        if self._model is None:
            terms = polynomial(len(self.engine.points), self.degree, mixed=self.mixed)
            penalty = ABSENT
            if self.alpha:
                degrees, unit = (
                    terms.products[: len(terms.pairs), DEGREE],
                    self.bandwidth or self.unit,
                )
                penalty = self.alpha * unit ** (2.0 * degrees) * (degrees > 0)
            self._model = Model(terms, self.kernel, penalty, self.typical)
        return self._model

    def require_squares(self) -> None:
        """Refuse a y whose squared errors a float cannot hold."""
        if self.typical and not 1e-140 < self.typical < 1e140:
            raise InputError(
                f"y varies by about {self.typical:.0e}, too extreme to square: rescale it."
            )

    def sites(self, points: Floats, own_weight: Floats = ABSENT, own_y: Floats = ABSENT) -> Sites:
        """The neighbourhoods of points that are in the engine's order."""
        if self.span is None:
            radius = np.full(points.shape[1], self.bandwidth)
        else:
            radius = self.engine.distance(points, self.neighbours)
            if self.span > 1:
                radius *= math.sqrt(self.span)
        return self.engine.sites(Queries(points, radius, ABSENT, own_weight, own_y), self.kernel)

    def fit(self, sites: Sites, height: int = RANK + 1, variances: Floats | None = None) -> Floats:
        """The exact result table at the sites, its fits less `level`.

        A table that ends with VARIANCE needs the `variances` of the rows' y.
        """
        if variances is None:
            rows = self._rows = self._rows or self.engine.rows(self.y, self.full_weights)
        else:
            rows = self.engine.rows(self.y, self.full_weights, self.full_weights**2 * variances)
        model = self.model
        table = self.engine.fit(rows, sites, model, height, insist=not self.spare_degrees)
        if self.spare_degrees and len(hard := unsolved_in(table)):
            lower = self.but(degree=self.degree - 1, spare_degrees=self.spare_degrees - 1)
            again = self.engine.sites(sites.queries.take(hard), self.kernel)
            table[:, hard] = lower.fit(again, height, variances)
        if self.robustness is not None and not len(sites.queries.own_weight):
            short = (table[RANK] < len(model.polynomial.pairs)).nonzero()[0]
            if len(short):  # Leave-one-out fits are spared this: they only rank the candidates.
                self._drop_robustness(sites.queries, short, table, variances)
        return table

    def _drop_robustness(
        self, queries: Queries, short: Integers, table: Floats, variances: Floats | None
    ) -> None:
        """Where robustness weights leave too few rows to determine the fit, do without them."""
        queries, plain = queries.take(short), self.but(robustness=None)
        again = plain.fit(self.engine.sites(queries, self.kernel), len(table), variances)
        better = again[RANK] > table[RANK, short]
        table[:, short[better]] = again[:, better]

    def exact(
        self, points: Floats | None, height: int = RANK + 1, variances: Floats | None = None
    ) -> Floats:
        """The result table at points of shape (m, features), or at the training rows."""
        if points is None:
            sites = self.sites(self.engine.distinct)
            return self.expand(self.fit(sites, height, variances))
        order, arranged = self.engine.arrange(points)
        return restore(order, self.fit(self.sites(arranged), height, variances))

    def expand(self, values: Floats) -> Floats:
        """From values at the engine's distinct points to values at the rows."""
        return values if self.engine.back is None else values.take(self.engine.back, axis=-1)

    def values(
        self,
        points: Floats | None,
        height: int = RANK + 1,
        variances: Floats | None = None,
        mesh: Mesh | None = None,
    ) -> Floats:
        """Like `exact`, but within the tolerance: from `mesh`, or from one made for the points."""
        if not self.interpolates:
            return self.exact(points, height, variances)
        points = self.engine.points.T if points is None else points
        table = read_mesh(mesh or self.mesh(points, height, variances), points, height)
        missing = np.flatnonzero(np.isnan(table[FIT]))
        if len(missing):
            table[:, missing] = self.exact(points[missing], height, variances)
        return table

    def mesh(self, points: Floats, height: int = RANK + 1, variances: Floats | None = None) -> Mesh:
        """A mesh that serves the points, and others like them, within the tolerance."""

        def sample(nodes: Floats) -> tuple[Floats, Floats, Floats]:
            order, arranged = self.engine.arrange(nodes)
            sites = self.sites(arranged)
            table = restore(order, self.fit(sites, height, variances))
            allowed = VARIANCE_SLACK * np.abs(table)
            allowed[FIT] = self.tolerance + self.slack * np.abs(table[FIT] + self.level)
            allowed[RANK] = 0.25  # Where the rank changes, the surface jumps.
            return table, allowed, restore(order, sites.queries.radius)

        def radii(nodes: Floats) -> Floats:
            order, arranged = self.engine.arrange(nodes)
            return restore(order, self.sites(arranged).queries.radius)

        return build_mesh(sample, radii, points)


def new_smoother(
    points: Floats, y: Floats, weights: Floats | None, kernel: int, degree: int, **settings: Any
) -> Smoother:
    """A smoother for points of shape (rows, features), whose weights are all positive."""
    engine = engine_for(points, kernel)
    y = gather(y, engine.order)
    level, typical = location_and_size(y)
    y -= level
    is_weighted = weights is not None
    if weights is None:
        weights = np.ones(len(y))
    else:
        weights = weights[engine.order] / weights.max()
        weights /= weights.mean()
    return Smoother(engine, y, level, typical, weights, kernel, degree, is_weighted, **settings)


def location_and_size(y: Floats) -> tuple[float, float]:
    """Roughly where y lies, and how far it ordinarily strays. They affect only rounding."""
    sample = y[:: 1 + len(y) // 256].copy()
    sample.sort()
    quarter, level = len(sample) // 4, float(sample[len(sample) // 2])
    size = float(sample[-1 - quarter] - sample[quarter]) / 2
    return level, size or float(np.abs(y - level).mean())
