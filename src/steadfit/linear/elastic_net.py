"""The Huber elastic net: it checks the settings, tunes α and δ, and keeps the path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, one_of, positive, whole
from steadfit._base.progress import progress
from steadfit._base.threads import serial_blas
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference.estimate import Estimate
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.inference.summary import Summary
from steadfit.linear.model import LinearModel
from steadfit.linear.path import check_l1_ratio
from steadfit.linear.solvers.lasso.path import MAX_ITER, Path, Problem
from steadfit.linear.solvers.lasso.tuning import Tuning, candidates, tune

_NO_ERRORS = (
    "The penalty chose and shrank these estimates, so they have no standard errors, p-values or "
    "intervals."
)


class CoefficientPath(NamedTuple):
    """The fits to all the rows at falling values of α."""

    alphas: Floats
    columns: Integers  #: Those of X that are in any of the fits.
    coefs: Floats  #: Of shape (alphas, columns), in the data's units.
    spreads: Floats  #: The standard deviation of each of those columns.


class ElasticNet(LinearModel):
    """`HuberElasticNet`, which documents it, for plain arrays."""

    _takes_sparse = True
    covariance = None

    def __init__(
        self,
        *,
        alpha: float | str = "auto",
        l1_ratio: float = 1.0,
        epsilon: float = 1.345,
        delta: float | None = None,
        standardize: bool = True,
        fit_intercept: bool = True,
        weight_type: str = "auto",
        max_iter: int = MAX_ITER,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.epsilon = epsilon
        self.delta = delta
        self.standardize = standardize
        self.fit_intercept = fit_intercept
        self.weight_type = weight_type
        self.max_iter = max_iter

    def _estimate(self, data: Data, scheme: Scheme) -> Estimate:
        assert isinstance(data, Rows)
        if isinstance(self.alpha, str) and self.alpha != "auto":
            raise InputError(
                f'alpha must be "auto", zero or a positive number, not {self.alpha!r}.'
            )
        alpha = None if isinstance(self.alpha, str) else positive(self.alpha, "alpha", or_zero=True)
        delta = None if self.delta is None else positive(self.delta, "delta")
        epsilon, max_iter = positive(self.epsilon, "epsilon"), whole(self.max_iter, "max_iter", 1)
        one_of(self.standardize, "standardize", (True, False))
        problem = Problem(data, check_l1_ratio(self.l1_ratio), bool(self.standardize))
        with serial_blas(), progress("Choosing the columns"):
            tuning = tune(problem, alpha, delta, epsilon, max_iter)
            path = Path(problem, tuning.delta, problem.weights, max_iter)
            theta = self._follow(path, tuning)
        self.alpha_, self.delta_, self.selection_ = tuning.alpha, tuning.delta, tuning.selection
        kept, converged = (
            np.count_nonzero(theta[problem.free :]),
            path.converged and tuning.converged,
        )
        note = f"It keeps {kept:,} of {self.n_features_in_:,} columns."
        note += " The others are exactly zero." if kept < self.n_features_in_ else ""
        return Estimate(
            *(self._title(), data, theta, int(kept) + problem.free),
            *(max(path.steps, 1 if converged else max_iter), converged, _NO_ERRORS),
            threshold=tuning.delta / data.coordinates.noise_unit,
            notes=(note,),
        )

    def _follow(self, path: Path, tuning: Tuning) -> Floats:
        """Keep the whole path, and return θ at the α in use."""
        problem, selection = path.problem, tuning.selection
        coordinates = problem.rows.coordinates
        alphas = candidates(path, tuning.alpha) if selection is None else selection.candidates[::-1]
        thetas = np.array([path.move_to(alpha) for alpha in alphas.tolist()])
        slopes = coordinates.coefficients(thetas)[0]
        columns = np.flatnonzero(slopes.any(axis=0))
        spreads = (problem.spreads[problem.free :] / coordinates.gain)[columns]
        self.path_ = CoefficientPath(alphas.copy(), columns, slopes[:, columns], spreads)
        return np.array(thetas[np.abs(alphas - tuning.alpha).argmin()])

    def _title(self) -> str:
        chosen = "" if self.selection_ is None else " by cross-validation"
        parts = [f"alpha {self.alpha_:.3g}{chosen}", f"delta {self.delta_:.3g}"]
        if self.l1_ratio == 1:
            return f"Huber lasso ({', '.join(parts)})"
        return f"Huber elastic net (l1_ratio {self.l1_ratio:g}, {', '.join(parts)})"

    def summary(
        self, level: float = 0.95, *, names: Sequence[str] | None = None, labels: Any = None
    ) -> Summary:
        """The intercept and the columns that were kept. Their errors and p-values are all NaN.

        Parameters
        ----------
        level : float
            Plays no part, since there are no intervals.
        names : list of str, optional
            Of X's columns. By default they are a data frame's own, or x0, x1 and so on.
        labels : sequence, optional
            What the notes call each training row.
        """
        every = super().summary(level, names=names, labels=labels)
        is_kept = np.not_equal(every.estimate, 0)
        is_kept[: self._inference.has_intercept] = True
        arrays = ("estimate", "stderr", "t", "p", "lower", "upper", "freedom")
        columns = {name: getattr(every, name)[is_kept] for name in arrays}
        return replace(every, names=[every.names[j] for j in np.flatnonzero(is_kept)], **columns)

    def _row_weights(self, standardised: Floats) -> Floats:
        return np.minimum(self.delta_ / self._noise_scale() / np.abs(standardised), 1.0)
