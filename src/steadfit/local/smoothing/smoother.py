"""A local regression with every setting decided: what the public interfaces evaluate.

It turns a span or bandwidth into radii, applies the robustness weights, and hands the rest to an
engine. Values per training row are in the engine's order.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, filled
from steadfit._base.order import gather, restore
from steadfit.local.engines.choice import engine_for, least_seconds
from steadfit.local.engines.engine import Engine, Sites
from steadfit.local.engines.kernels import KERNELS
from steadfit.local.engines.polynomial import DEGREE, polynomial
from steadfit.local.engines.problem import (
    NO_COLUMNS,
    NO_VALUES,
    Problem,
    Queries,
    Results,
    Training,
    as_compiled,
)
from steadfit.local.smoothing.fits import Fits
from steadfit.local.smoothing.interpolation import ON_A_MESH, mesh_for, read_results
from steadfit.local.smoothing.interpolation import VARIANCE_SLACK as VARIANCE_SLACK
from steadfit.local.smoothing.settings import (
    USUAL_SPAN,
    Basis,
    Neighbourhood,
    Target,
    Tolerance,
    location_and_size,
    neighbours_in,
    workload_of,
)
from steadfit.local.smoothing.surface import MAX_FEATURES, Mesh

_EVERY_ROW = slice(None)
_PARTS: dict[str, Any] = {
    "target": Target,
    "neighbourhood": Neighbourhood,
    "basis": Basis,
    "tolerance": Tolerance,
}
_PART_OF = {setting: name for name, part in _PARTS.items() for setting in part._fields}


@dataclass(eq=False, slots=True)
class Smoother:
    """Make one with `new_smoother`, and change a setting with `but`: never in place."""

    engine: Engine
    target: Target
    neighbourhood: Neighbourhood
    basis: Basis
    design: Floats | None = None  # (columns, rows), if the polynomial is not in the points.
    robustness: Floats | None = None
    tolerance: Tolerance = Tolerance()  # noqa: RUF009  (a tuple)
    _prepared: tuple[Problem, Training] | None = field(default=None, init=False, repr=False)

    def but(self, **changes: Any) -> "Smoother":
        """A copy with other fields, or other settings within them. Any other name is an error."""
        fields: dict[str, Any] = {name: getattr(self, name) for name in self.__match_args__}
        for name, value in changes.items():
            if part := _PART_OF.get(name):
                fields[part] = fields[part]._replace(**{name: value})
            else:
                fields[name] = value
        return Smoother(**fields)

    def with_y(self, y: Floats, weights: Floats | None = None) -> "Smoother":
        """A copy for other targets, and other weights if given. It can use the same sites."""
        level, typical = location_and_size(y, self.basis.intercept)
        weighting = self.target[3:] if weights is None else (weights, True)
        return self.but(target=Target(np.subtract(y, level, order="C"), level, typical, *weighting))

    @property
    def y(self) -> Floats:
        return self.target.y

    @property
    def level(self) -> Any:
        return self.target.level

    @property
    def typical(self) -> Any:
        return self.target.typical

    @property
    def weights(self) -> Floats:
        return self.target.weights

    @property
    def full_weights(self) -> Floats:
        """Sample weight × robustness weight."""
        if self.robustness is None:
            return self.weights
        return self.weights * self.robustness if self.target.is_weighted else self.robustness

    @property
    def neighbours(self) -> int:
        """The number of rows in a span."""
        assert self.neighbourhood.span is not None
        return neighbours_in(self.neighbourhood.span, len(self.weights))

    @property
    def terms(self) -> int:
        """The number of coefficients."""
        return len(self._prepare()[0].polynomial.pairs) - (not self.basis.intercept)

    @property
    def is_linear(self) -> bool:
        """Whether time is linear in the rows at any span. The rows are then in sorted order."""
        return self.engine.is_linear

    @property
    def interpolates(self) -> bool:
        """Whether a mesh can save time. The uniform kernel's surface has steps, so it gets none."""
        if not any(self.tolerance) or self.is_linear or self.design is not None:
            return False
        return len(self.engine.points) <= MAX_FEATURES and self.neighbourhood.kernel != "uniform"

    def seconds(self, queries: int) -> float:
        """Roughly how long exact fits at so many queries take on one core."""
        dimensions, rows = self.engine.points.shape
        columns = None if self.design is None else len(self.design)
        work = workload_of(rows, queries, dimensions, columns, self.neighbourhood, self.basis)
        return self.engine.seconds(work)

    def require_squares(self) -> None:
        """Refuse a y whose squared errors a float cannot hold."""
        if self.typical and not 1e-140 < self.typical < 1e140:
            raise InputError(
                f"y varies by about {self.typical:.0e}, too extreme to square: rescale it."
            )

    def sites(
        self,
        points: Floats | None = None,
        design: Floats | None = None,
        radius: Floats | None = None,
    ) -> Sites:
        """The neighbourhoods of the training rows, or of points that the engine has arranged.

        Along one feature, a `radius` must not let either end of the window move backwards.
        """
        if points is None:
            return Sites(*self._locate(self.engine.distinct, radius)[:2], _EVERY_ROW)
        assert (design is None) == (self.design is None)
        return self._locate(points, radius, NO_COLUMNS if design is None else design)

    def sites_at(self, rows: Integers, own_weight: Floats | None = None) -> Sites:
        """Those of some rows, in ascending order. Each row's fit leaves out `own_weight` of it."""
        points = self.engine.points.take(rows, axis=1)
        own = NO_VALUES if own_weight is None else np.ascontiguousarray(own_weight)
        return Sites(*self._locate(points, None, NO_COLUMNS, own)[:2], rows)

    def fit(self, sites: Sites, *outputs: str, variances: Floats | None = None) -> Fits:
        """The exact fits at the sites, with the named outputs of `Fits`.

        `variances` are those of the rows' y, and by default 1/weights. Where robustness weights
        leave too few rows to determine the polynomial, the fit does without them. Leave-one-out
        fits are spared that rule, since they only rank candidates.
        """
        sites = self._complete(sites)
        results = self._results(sites, outputs, variances)
        if self.robustness is not None and not len(sites.queries.own_weight):
            short = (results.rank < self.terms).nonzero()[0]
            if len(short):
                plain = self.but(robustness=None)
                again = plain._results(self._subset(sites, short), outputs, variances)
                better = (again.rank > results.rank[short]).nonzero()[0]
                results.put(short[better], again.take(better))
        return self._fits(results, sites)

    def fit_strictly(self, sites: Sites, *outputs: str, variances: Floats | None = None) -> Fits:
        """Like `fit`, but with the robustness weights everywhere, whatever rank they leave."""
        return self._fits(self._results(self._complete(sites), outputs, variances), sites)

    def exact(
        self,
        points: Floats | None,
        *outputs: str,
        variances: Floats | None = None,
        design: Floats | None = None,
    ) -> Fits:
        """`fit` at points (m, dimensions) with a `design` (m, columns), or at the training rows."""
        if points is None:
            return self.fit(self.sites(), *outputs, variances=variances)
        if self.engine.keeps_order or len(points) <= self.engine.unordered_queries:
            columns = None if design is None else as_compiled(design.T)
            return self.fit(
                self.sites(as_compiled(points.T), columns), *outputs, variances=variances
            )
        order, arranged = self.engine.arrange(points)
        columns = None if design is None else design.T.take(order, axis=1)
        fits = self.fit(self.sites(arranged, columns), *outputs, variances=variances)
        fits.results = Results(*(restore(order, p) if p.size else p for p in fits.results))
        return fits

    def values(
        self,
        points: Floats | None,
        *outputs: str,
        variances: Floats | None = None,
        design: Floats | None = None,
        mesh: Mesh | None = None,
    ) -> Fits:
        """Like `exact`, but within the tolerance: from `mesh`, or from one made for the points."""
        if not self.interpolates or self.y.ndim > 1 or not ON_A_MESH.issuperset(outputs):
            return self.exact(points, *outputs, variances=variances, design=design)
        points = self.engine.points.T if points is None else points
        results = read_results(
            mesh or self.mesh(points, *outputs, variances=variances), points, outputs
        )
        missing = np.flatnonzero(np.isnan(results.rank))
        if len(missing):
            results.put(missing, self.exact(points[missing], *outputs, variances=variances).results)
        return Fits(results)

    def mesh(self, points: Floats, *outputs: str, variances: Floats | None = None) -> Mesh:
        """A mesh that serves the points, and others like them, within the tolerance."""
        return mesh_for(self, points, outputs, variances)

    def radius(self, points: Floats) -> Floats:
        """The h of each point that the engine has arranged."""
        _, span, bandwidth, stretch = self.neighbourhood
        if span is None:
            return filled(points.shape[1], float(bandwidth))  # type: ignore[arg-type]
        radius = self.engine.distance(points, self.neighbours)
        if span > 1 or stretch != 1:
            radius *= stretch * math.sqrt(max(span, 1.0))
        return radius

    def _locate(
        self,
        points: Floats,
        radius: Floats | None,
        design: Floats = NO_COLUMNS,
        own_weight: Floats = NO_VALUES,
    ) -> Sites:
        radius = self.radius(points) if radius is None else radius
        queries = Queries(points, radius, design, NO_VALUES, own_weight)
        return self.engine.sites(queries, KERNELS.index(self.neighbourhood.kernel))

    def _subset(self, sites: Sites, index: Integers) -> Sites:
        kernel = KERNELS.index(self.neighbourhood.kernel)
        return self.engine.sites(sites.queries.take(index), kernel)

    def _complete(self, sites: Sites) -> Sites:
        """Sites at training rows take their design, and the y that they leave out, from here."""
        queries, plan, rows = sites
        if rows is not None and self.design is not None:
            queries = queries._replace(design=np.ascontiguousarray(self.design[:, rows]))
        if len(queries.own_weight):
            queries = queries._replace(own_y=np.array(self.y[..., rows], ndmin=2, order="C"))
        return sites if queries is sites.queries else Sites(queries, plan, rows)

    def _prepare(self) -> tuple[Problem, Training]:
        if self._prepared is None:
            basis, (kernel, _, bandwidth, _) = self.basis, self.neighbourhood
            columns = self.engine.points if self.design is None else self.design
            terms, penalty = polynomial(len(columns), basis.degree, basis.mixed), NO_VALUES
            if basis.alpha:
                degrees = terms.products[: len(terms.pairs), DEGREE]
                unit = bandwidth if bandwidth and self.design is None else basis.unit
                penalty = basis.alpha * unit ** (2.0 * degrees) * (degrees > 0)
            typical = np.array(self.typical, np.float64).reshape(-1)
            problem = Problem(terms, KERNELS.index(kernel), typical, penalty, basis.intercept)
            self._prepared = problem, self._training(NO_VALUES)
        return self._prepared

    def _training(self, squares: Floats) -> Training:
        y = self.y if self.y.ndim > 1 else self.y[None]
        return self.engine.training(y, self.full_weights, squares, self.design)

    def _results(self, sites: Sites, outputs: tuple[str, ...], variances: Floats | None) -> Results:
        problem, training = self._prepare()
        if "variance" in outputs or "coefficient_variances" in outputs:
            assert not len(sites.queries.own_weight), "A leave-one-out fit has no variance."
            if variances is not None:
                training = self._training(self.full_weights**2 * variances)
            else:
                robustness = 1.0 if self.robustness is None else self.robustness
                training = self._training(self.weights * robustness**2)
        spare = self.basis.spare_degrees
        results = self.engine.fit(training, sites, problem, outputs, fallback=not spare)
        if spare and len(hard := results.unsolved()):
            lower = self.but(degree=self.basis.degree - 1, spare_degrees=spare - 1)
            results.put(hard, lower._results(self._subset(sites, hard), outputs, variances))
        return results

    def _fits(self, results: Results, sites: Sites) -> Fits:
        back = self.engine.back if sites.rows is _EVERY_ROW else None
        return Fits(results, back, several=self.y.ndim > 1, intercept=self.basis.intercept)


def new_smoother(
    points: Floats,
    y: Floats,
    weights: Floats | None,
    kernel: str,
    degree: int,
    *,
    design: Floats | None = None,
    span: float | None = None,
    bandwidth: float | None = None,
    stretch: float = 1.0,
    spherical: bool = False,
    intercept: bool = True,
    alpha: float = 0.0,
    unit: float = 1.0,
    tolerance: float = 0.0,
    queries: int | None = None,
) -> Smoother:
    """A smoother of y, of shape (rows,) or (targets, rows), whose weights are all positive.

    Distance is taken between `points` (rows, dimensions), as an angle if they are `spherical` unit
    vectors. The polynomial is in the points, or in `design` (rows, columns). `queries` is the
    number of fits that will be made, if it is known. The rest are as in `settings`.
    """
    neighbourhood = Neighbourhood(kernel, span, bandwidth, stretch)
    basis = Basis(degree, True, intercept, alpha, unit)
    assert intercept or design is not None, "A polynomial about the query needs its intercept."
    (rows, dimensions), columns = points.shape, None if design is None else design.shape[1]
    work = workload_of(rows, queries or rows, dimensions, columns, neighbourhood, basis, spherical)
    engine = engine_for(points, work)

    def arranged(values: Floats) -> Floats:
        if engine.keeps_order:
            return values.copy()
        return gather(values, engine.order) if values.ndim == 1 else values.take(engine.order, 1)

    y = y if engine.keeps_order else arranged(y)
    level, typical = location_and_size(y, intercept)
    y = np.subtract(y, level, out=None if engine.keeps_order else y, order="C")
    if weights is None:
        target = Target(y, level, typical, filled(rows), is_weighted=False)
    else:
        weights = arranged(weights) / weights.max()
        target = Target(y, level, typical, weights / weights.mean())
    if design is not None:
        design = arranged(design.T)
    return Smoother(engine, target, neighbourhood, basis, design, None, Tolerance(tolerance))


def estimate_seconds(
    rows: int,
    features: int,
    queries: int,
    *,
    kernel: str = "tricube",
    degree: int = 1,
    span: float | None = None,
    bandwidth_given: bool = False,
) -> float:
    """Roughly how long exact fits take on one core, before there is a smoother to ask."""
    neighbourhood = Neighbourhood(kernel, None if bandwidth_given else span or USUAL_SPAN)
    return least_seconds(workload_of(rows, queries, features, None, neighbourhood, Basis(degree)))
