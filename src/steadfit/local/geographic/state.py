"""A `GWRegressor` as plain arrays in the caller's row order, and the surfaces that they define."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from steadfit._base.inputs import Booleans, Floats
from steadfit._base.order import restore
from steadfit._base.progress import progress
from steadfit._base.selection import Selection
from steadfit.local.geographic.design import Design
from steadfit.local.geographic.geometry import Geometry
from steadfit.local.geographic.multiscale import Multiscale
from steadfit.local.geographic.surfaces import OneScale, Surfaces
from steadfit.local.geographic.widths import choose_widths
from steadfit.local.smoothing.smoother import Smoother, new_smoother
from steadfit.local.tuning.robustness import robustify
from steadfit.local.tuning.selection import choose

_STRETCH = 1.0000001  # As in mgwr, a span's radius reaches just past its last row.


@dataclass(eq=False)
class State:
    """What a model file holds. `widths` are each term's `parameter`, in the caller's units."""

    X: Floats
    y: Floats
    weights: Floats | None
    coordinates: tuple[int, ...]
    kernel: str
    metric: str
    is_multiscale: bool
    parameter: str  # "span" or "bandwidth"
    widths: Floats | None  # None until they are chosen.
    robustness: Floats | None = None
    #: What backfitting found: each term's coefficient at each row, in the engines' units.
    backfitted: Floats | None = None

    @property
    def places(self) -> Floats:
        return self.X[:, self.coordinates]

    @cached_property
    def features(self) -> list[int]:
        """The columns of X that get coefficients."""
        return [j for j in range(self.X.shape[1]) if j not in self.coordinates]

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry.of(self.places, self.metric)

    @cached_property
    def design(self) -> Design:
        return Design.of(self.X[:, self.features], self.is_multiscale)

    @property
    def is_fitted_term(self) -> Booleans:
        """Which terms the engines see: the intercept, and the columns that add something."""
        return np.append(True, self.design.kept)

    @property
    def unit(self) -> float:
        """A width for the engines, over the same width for the caller."""
        return 1.0 if self.parameter == "span" else self.geometry.factor

    def points(self, X: Floats) -> Floats:
        """Where rows of X lie, for the engines."""
        return self.geometry.points(X[:, self.coordinates])

    def matrix(self, X: Floats) -> Floats:
        """The engines' design for rows of X."""
        return self.design.matrix(X[:, self.features])


def tuned(state: State, iterations: int) -> tuple[State, Surfaces, Selection | None]:
    """The state with its widths and robustness weights settled, its surfaces, and the search."""
    smoother, parameter, selection = _smoother(state), state.parameter, None
    is_open = state.widths is None
    with progress(f"Choosing the {parameter}" if is_open else "Fitting"):
        if is_open:
            smoother, selection = choose(smoother, parameter, robust=iterations > 0)
            selection = selection._replace(candidates=selection.candidates / state.unit)
            widths = np.full(1 + len(state.features), _width(smoother, parameter) / state.unit)
            state = replace(state, widths=widths)
        smoother = robustify(smoother.but(robustness=None), iterations, scale="local")
    order, start = smoother.engine.order, OneScale(smoother)
    if smoother.robustness is not None:
        state = replace(state, robustness=restore(order, smoother.robustness))
    if not state.is_multiscale or smoother.terms == 1:
        return state, start, selection

    if is_open:
        chosen, coefficients = choose_widths(start, parameter)
        widths[state.is_fitted_term] = np.array(chosen) / state.unit
    else:
        coefficients = start.solve(smoother.y)
    surfaces = Multiscale(smoother, parameter, _engine_widths(state), coefficients, settle=True)
    backfitted = np.zeros((1 + len(state.features), len(order)))
    backfitted[state.is_fitted_term] = restore(order, surfaces.coefficients)
    backfitted[0] += smoother.level
    return replace(state, backfitted=backfitted), surfaces, selection


def surfaces_from(state: State) -> Surfaces:
    """The surfaces of a settled state."""
    smoother = _smoother(state)
    order = smoother.engine.order
    if state.robustness is not None:
        smoother = smoother.but(robustness=state.robustness[order])
    if state.backfitted is None:
        return OneScale(smoother)
    coefficients = state.backfitted[state.is_fitted_term].take(order, axis=1)
    coefficients[0] -= smoother.level
    return Multiscale(smoother, state.parameter, _engine_widths(state), coefficients)


def _smoother(state: State) -> Smoother:
    """All the terms in one local fit, at the median of their widths."""
    design = state.matrix(state.X)
    width = None if state.widths is None else float(np.median(_engine_widths(state)))
    return new_smoother(
        state.points(state.X),
        state.y,
        state.weights,
        state.kernel,
        degree=int(design.size > 0),
        design=design if design.size else None,
        span=width if state.parameter == "span" else None,
        bandwidth=None if state.parameter == "span" else width,
        stretch=_STRETCH,
        spherical=state.geometry.is_sphere,
    )


def _width(smoother: Smoother, parameter: str) -> float:
    return float(getattr(smoother.neighbourhood, parameter))


def _engine_widths(state: State) -> list[float]:
    assert state.widths is not None
    return list(map(float, state.widths[state.is_fitted_term] * state.unit))
