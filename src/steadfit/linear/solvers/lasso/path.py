"""The fits for one α after another, each started from the last.

A fit works on a working set: the non-zero coefficients and the zeros nearest to moving. The
gradient of all the others is then checked, and the set grows until none of them would move.
"""

import math
from functools import cached_property

import numpy as np

from steadfit._base.inputs import Floats, Integers
from steadfit.linear.data.blocks import BLOCK, LINE
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.rows import MAX_TERMS, Rows
from steadfit.linear.solvers.lasso import active_set, coordinate_descent
from steadfit.linear.solvers.lasso.active_set import GRADIENT, L1, L2, NORM, THETA
from steadfit.linear.solvers.lasso.panel_passes import FIT, WEIGHT, Y

MAX_ITER = 10_000  #: Steps for one α. Most take under ten, and a δ near zero some hundreds.
_TOL = 1e-10  # Of each gradient. The active-set method mostly ends at rounding, far below it.
_FEW_TERMS = 64  # So few are never worth screening, and nor are
_TALL, _TALL_TERMS = 10, 500  # up to this many, with so many rows for each.
_CANDIDATES, _CANDIDATE_SHARE = 32, 0.25  # The zeros in a working set, beside those that move.
_PANEL_VALUES = 1 << 22  # Columns of a sparse X are made dense up to this size,
_PANEL_FILL = 8  # or to this many times its entries.
_CALL_VALUES = 1 << 28  # The most that one compiled call reads, so that Ctrl-C is seen.
# In y's spreads, or in δ if that is larger. A y beyond this pulls no harder for lying further, and
# from here its residual still has six digits if a column of its own takes the fit all the way.
_FARTHEST = 1e9
_EXTREME = 1e150  # A penalty or a δ beyond this acts as infinity, and its products stay finite.


class Problem:
    """Rows, and what the penalty makes of their coefficients. The folds of a data set share it."""

    def __init__(self, rows: Rows, l1_ratio: float, standardize: bool) -> None:
        self.rows, self.l1_ratio = rows, l1_ratio
        coordinates = rows.coordinates
        self.weights = rows.weigh(np.full(rows.count, 1 / rows.weight))
        squares, self.free = rows.squares(self.weights), int(coordinates.intercept)
        if not np.isfinite(squares).all():
            raise NotFiniteError
        self.norms = np.sqrt(squares)
        #: The standard deviation of each column of Z, or without an intercept its root mean square.
        self.spreads = self.norms
        if self.free:
            ones = self.weights if rows.multipliers is None else self.weights * rows.multipliers
            means = rows.products(ones) / squares[0]
            self.spreads = np.sqrt(np.maximum(squares / squares[0] - means**2, 0))
        #: θ times this is the coefficient that is penalised, in the unit of y.
        self.sizes = np.zeros(coordinates.terms)
        self.sizes[self.free :] = self.spreads[self.free :] if standardize else coordinates.gain
        self.is_whole = len(squares) <= max(_FEW_TERMS, min(rows.count // _TALL, _TALL_TERMS))
        self.is_whole &= self.fits_panel(len(squares))

    def penalties(self, alpha: float) -> tuple[Floats, Floats]:
        """The factors of |θ| and θ²/2, for a loss in the rows' coordinates."""
        coordinates = self.rows.coordinates
        share = alpha / coordinates.precision
        l1 = self.sizes * min(share * self.l1_ratio / coordinates.unit, np.finfo(float).max)
        l2 = self.sizes * (share * (1 - self.l1_ratio)) * self.sizes
        return np.minimum(l1, _EXTREME), np.minimum(l2, _EXTREME)

    def fits_panel(self, width: int) -> bool:
        """Whether so many columns can be held dense, with their Gram matrix."""
        room = max(_PANEL_VALUES, _PANEL_FILL * self.rows.X.size)  # A sparse size counts entries.
        return width <= MAX_TERMS and width * self.rows.count <= room

    def panel(self, terms: Integers) -> Floats:
        """The columns of Z for `terms`, in blocks of rows."""
        return self._whole_panel if self.is_whole else self._new_panel(terms)

    @cached_property
    def _whole_panel(self) -> Floats:
        return self._new_panel(np.arange(len(self.norms)))

    def _new_panel(self, terms: Integers) -> Floats:
        shape = -(-self.rows.count // BLOCK), -(-len(terms) // 4) * 4, LINE
        memory = np.zeros(shape[0] * shape[1] * LINE + 8)
        start = -memory.ctypes.data // 8 % 8  # On a cache line, so that no load straddles two.
        panel = memory[start : len(memory) - 8 + start].reshape(shape)
        self.rows.fill_panel(terms, panel)
        return panel


class Path:
    """The latest fit to a `Problem`, under `weights` that sum to 1, with δ in y's units."""

    def __init__(
        self, problem: Problem, delta: float, weights: Floats, max_iter: int = MAX_ITER
    ) -> None:
        rows = problem.rows
        self.problem, self.max_iter, self.steps, self.converged = problem, max_iter, 0, True
        self._delta = min(max(delta / rows.coordinates.noise_unit, 1 / _EXTREME), _EXTREME)
        self._rows = np.zeros((5, -(-rows.count // BLOCK) * BLOCK))
        self._y, self._weights, self._fit = (self._rows[k, : rows.count] for k in (Y, WEIGHT, FIT))
        farthest = _FARTHEST * max(self._delta, 1.0)
        self._y[:], self._weights[:] = rows.y.clip(-farthest, farthest), weights
        self._clipped = ((self._y != rows.y) & (weights > 0)).nonzero()[0]
        self.theta = np.zeros(len(problem.norms))
        self._panel: Floats | None = None
        self._gradient = rows.products(-self._scores())
        self._choose(np.arange(len(self.theta) if problem.is_whole else max(problem.free, 1)))
        # Every path starts from the intercept alone.
        self._minimise(np.where(problem.sizes > 0, _EXTREME, 0.0), np.zeros(len(self.theta)))

    @property
    def residuals(self) -> Floats:
        """Of every row, in the rows' coordinates."""
        return self._y - self._fit

    def first_alpha(self) -> float:
        """The least α at which a lasso keeps every coefficient at zero."""
        coordinates, sizes = self.problem.rows.coordinates, self.problem.sizes
        pulls = np.abs(self._gradient[sizes > 0]) / sizes[sizes > 0]
        return float(pulls.max(initial=0.0)) * coordinates.unit * coordinates.precision

    def move_to(self, alpha: float) -> Floats:
        """Fit at `alpha`, and return θ."""
        solve = self._minimise if self.problem.is_whole else self._screen_and_minimise
        solve(*self.problem.penalties(alpha))
        theta, far = self.theta.copy(), self._clipped
        if len(far) and len(far := far[np.abs(self.residuals[far]) < self._delta]):
            # The huge coefficients that have followed these rows go the rest of the way.
            rows, sizes = self.problem.rows, np.abs(theta) * self.problem.norms
            huge, rest = sizes > sizes.max() / math.sqrt(_FARTHEST), rows.y[far] - self._y[far]
            theta[huge] += np.linalg.lstsq(rows.design(far)[:, huge], rest)[0]
        return theta

    def _screen_and_minimise(self, l1: Floats, l2: Floats) -> None:
        problem, is_solved = self.problem, False
        while True:
            # How far each gradient is beyond its penalty. The working set's have been dealt with.
            excess = (np.abs(self._gradient) - l1) / np.where(problem.norms, problem.norms, np.inf)
            is_kept = self.theta != 0
            is_kept[: problem.free] = True
            is_moving = excess > _TOL * np.abs(self._scores()).sum()
            is_moving[self._terms] = False
            if is_solved and not (is_moving.any() and self.converged):
                return
            if is_moving.any():
                active, moving = int(is_kept.sum()), int(is_moving.sum())
                extra = _CANDIDATES + max(int(_CANDIDATE_SHARE * active), min(moving, active // 2))
                if is_solved:  # Within one α the set only grows, so the search must end.
                    is_kept[self._terms] = True
                    extra = min(extra, _CANDIDATES + 2 * moving)
                excess[is_kept] = np.inf
                self._choose(np.sort(np.argsort(-excess)[: is_kept.sum() + extra]))
            self._minimise(l1, l2)
            is_solved = True

    def _scores(self) -> Floats:
        return np.asarray(self._weights * self.residuals.clip(-self._delta, self._delta))

    def _choose(self, terms: Integers) -> None:
        """Take `terms` as the working set."""
        problem, self._terms = self.problem, terms
        if not problem.fits_panel(len(terms)):
            self._panel, self._columns = None, problem.rows.sparse_columns(terms)
            return
        self._panel = problem.panel(terms)
        self._gram = np.zeros((self._panel.shape[1],) * 2)
        self._rows[FIT + 1 :] = 0.0  # No row is in that Gram matrix yet.
        self._state = state = np.zeros((5, len(terms)))
        state[THETA], state[GRADIENT] = self.theta[terms], self._gradient[terms]
        state[NORM] = problem.norms[terms]

    def _minimise(self, l1: Floats, l2: Floats) -> None:
        """Fit the working set, and find the gradient of every term."""
        problem, terms, steps, is_done = self.problem, self._terms, 0, False
        if self._panel is None:
            theta, loss = self.theta[terms], (self._y, self._weights, self._delta)
            steps, is_done = coordinate_descent.minimise(
                self._columns, *loss, (l1[terms], l2[terms]), theta, _TOL, self.max_iter
            )
            self._fit[:] = self._columns @ theta
        else:
            state, most = self._state, max(_CALL_VALUES // (self._panel.size + 1), 1)
            state[L1], state[L2], theta = l1[terms], l2[terms], state[THETA]
            arguments = self._panel, self._rows, len(self._y), self._delta, state, self._gram, _TOL
            while not is_done and steps < self.max_iter:
                taken, is_done = active_set.minimise(*arguments, min(most, self.max_iter - steps))
                steps += taken
        self.theta[terms] = theta
        self.steps, self.converged = self.steps + steps, self.converged and is_done
        if problem.is_whole:
            self._gradient = self._state[GRADIENT]
        else:
            self._gradient = problem.rows.products(-self._scores())
