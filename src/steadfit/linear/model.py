"""What the robust linear estimators share once they have coefficients."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.special import stdtr, stdtrit

from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats, require_shape
from steadfit._base.interval import Interval, check_request, t_interval
from steadfit._base.model import Model
from steadfit._base.partitions import is_dask, predict_lazily
from steadfit._base.threads import map_chunks, serial_blas
from steadfit.linear.data.rank import NotFiniteError
from steadfit.linear.data.rows import Data, Rows
from steadfit.linear.inference import diagnostics
from steadfit.linear.inference.summary import Summary

NO_FREEDOM = "There are no more rows than coefficients, so no degrees of freedom remain."


class Inference(NamedTuple):
    """What predictions, intervals and the summary need beside the public attributes."""

    title: str
    has_intercept: bool
    centre: Floats  #: A point among the rows.
    level: float | None  #: The fit at `centre`, where a distant intercept would lose its digits.
    root: Floats | None  #: F, with FᵀF the covariance of the coefficients of [1, x − centre].
    obstacle: str  #: Why there is no `root`.
    caution: str  #: Why `root` may mislead.
    quantiles: Floats | None  #: Of the absolute residuals.
    dropped: Booleans
    rank: int
    weight: float
    n_rows: int
    n_outliers: int
    r_squared: float
    converged: bool


class LinearModel(Model):
    """Predictions, intervals and the summary of a robust linear fit."""

    _fitted = ("coef_", "intercept_", "scale_", "n_iter_", "covariance_", "_flags", "_inference")
    _records = (Inference,)
    max_iter: int

    @property
    def outliers_(self) -> Any:
        """Whether each training row is an outlier. After a fit on Dask it is a lazy array."""
        self._require_fitted()
        return getattr(self, "_lazy_flags", None) if self._flags is None else self._flags

    def __getstate__(self) -> dict[str, Any]:
        # The lazy flags hold the training data, or the way to it.
        return {name: item for name, item in self.__dict__.items() if name != "_lazy_flags"}

    def predict(self, X: Any) -> Any:
        """The fitted value of each row of `X`. A Dask collection gives a lazy Dask array."""
        if is_dask(X):
            self._require_fitted()
            return predict_lazily(self, X)
        return self._predict(self._queries(X))

    def predict_interval(self, X: Any, level: float = 0.95, kind: str = "confidence") -> Interval:
        """Fitted values with bounds.

        Parameters
        ----------
        X : array or data frame of shape (m, d)
        level : float
        kind : {"confidence", "prediction"}
            Bounds for the true line, or for a new observation. The second come from the residuals'
            own quantiles, so they allow for heavy tails, but not for noise that varies with x.

        Returns
        -------
        Interval
            The arrays `fit`, `lower`, `upper` and `stderr`, each of shape (m,).
        """
        check_request(level, kind)
        if is_dask(X):
            raise InputError("predict_interval takes rows in memory: map it over the partitions.")
        X, known = self._queries(X), self._inference
        root, freedom = known.root, known.weight - known.rank
        if root is None or known.quantiles is None:
            raise InputError(f"This fit has no intervals. {known.obstacle}")
        stderr = self._centred(X, lambda rows: _lengths(root[:, 0] + rows @ root[:, 1:].T))
        if kind == "prediction":
            sizes = known.quantiles, self.scale_, known.weight, known.rank
            margin = diagnostics.noise_margin(*sizes, level)
            stderr = np.hypot(stderr, margin / stdtrit(freedom, (1 + level) / 2))
        return t_interval(self._predict(X), stderr, freedom, level)

    def summary(self, level: float = 0.95) -> Summary:
        """The estimates with standard errors, t, p and intervals at `level`.

        Print it, show it in a notebook, or call its `to_frame`.
        """
        self._require_fitted()
        check_request(level)
        known, skip = self._inference, int(not self._inference.has_intercept)
        default = [f"x{column}" for column in range(len(self.coef_))]
        names = [str(name) for name in getattr(self, "feature_names_in_", default)]
        estimate, freedom = np.append(self.intercept_, self.coef_), known.weight - known.rank
        stderr = np.full(len(estimate), np.nan)
        if known.root is not None:
            stderr = _lengths(_uncentred(known.root, known.centre).T)
            stderr[1:][known.dropped] = np.nan
        estimate, stderr = estimate[skip:], stderr[skip:]
        t = estimate / np.where(stderr > 0, stderr, np.nan)
        _, lower, upper, _ = t_interval(estimate, stderr, freedom, level)
        p, terms = 2 * stdtr(freedom, -np.abs(t)), ["intercept", *names][skip:]
        totals = self.scale_, known.r_squared, known.n_outliers, known.n_rows
        table = estimate, stderr, t, p, lower, upper
        return Summary(known.title, terms, *table, level, *totals, self._notes(names))

    def _check_fitted(self) -> None:
        super()._check_fitted()
        known, features = self._inference, self.n_features_in_
        for name in ("intercept_", "scale_", "n_iter_"):
            require_shape(getattr(self, name), name)
        require_shape(known.level or 0.0, "level")
        require_shape(known.weight - known.rank, "the degrees of freedom")
        for name, value in (
            ("coef_", self.coef_),
            ("centre", known.centre),
            ("dropped", known.dropped),
        ):
            require_shape(value, name, features)
        if self._flags is not None and np.count_nonzero(self._flags) != known.n_outliers:
            raise InputError(f"outliers_ does not mark {known.n_outliers} rows.")
        if known.root is not None:
            terms = known.has_intercept + features - int(known.dropped.sum())
            require_shape(known.root, "root", terms, features + 1)
            require_shape(known.quantiles, "quantiles", len(diagnostics.LEVELS))

    def _notes(self, names: list[str]) -> list[str]:
        known, notes = self._inference, []
        if not known.converged:
            notes.append("The fit stopped before it converged.")
        if known.dropped.any():
            dropped = ", ".join(names[column] for column in known.dropped.nonzero()[0])
            notes.append(f"Constant or collinear with earlier columns, so set to zero: {dropped}.")
        if known.root is None:
            notes.append(known.obstacle)
        elif not known.root.any():
            notes.append("Most rows lie exactly on the fit, so the standard errors are zero.")
        return [*notes, known.caution] if known.caution else notes

    def _predict(self, X: Any) -> Floats:
        level = self._inference.level
        if level is None:
            return np.asarray(X @ self.coef_ + self.intercept_)
        if isinstance(X, np.ndarray):
            return self._centred(X, lambda rows: rows @ self.coef_) + level
        moved = self._inference.centre != 0
        rest = X @ np.where(moved, 0.0, self.coef_) + level
        far = X[:, moved].toarray() - self._inference.centre[moved]
        return np.asarray(far @ self.coef_[moved] + rest)

    def _centred(self, X: Any, function: Callable[[Floats], Floats]) -> Floats:
        """`function(X − centre)`, a few dense rows at a time."""

        def work(start: int, stop: int) -> Floats:
            rows = X[start:stop] if isinstance(X, np.ndarray) else X[start:stop].toarray()
            return function(rows - self._inference.centre)

        size = max(256, (1 << 16) // X.shape[1])
        with serial_blas() if X.shape[0] > size else nullcontext():
            return np.concatenate(map_chunks(work, X.shape[0], size))

    @contextmanager
    def _fitting(self, X: Any) -> Iterator[None]:
        """The numerics run in here. A NaN in X shows in their first sums, and is then named."""
        is_large = not is_dask(X) and X.size > 1 << 17
        try:
            with np.errstate(all="ignore"), serial_blas() if is_large else nullcontext():
                yield
        except NotFiniteError as error:
            if not is_dask(X):
                try:
                    self._require_finite(X)
                except ValueError as cause:
                    raise cause from None
            raise InputError(*error.args) from None

    def _store(
        self,
        title: str,
        data: Data,
        theta: Floats,
        *,
        rank: int,
        scale: float,
        deviation: float,
        bulk: float,
        quantiles: Floats | None,
        root: Floats | str,
        iterations: int,
        converged: bool,
        caution: str = "",
    ) -> None:
        """Keep a fit, given in the coordinates of `data.frame`.

        `bulk` is the scale that decides which rows count in R². `root` is a root of θ's
        covariance, or the reason that there is none.
        """
        frame, flags, lazy_flags = data.frame, None, None
        if isinstance(data, Rows):
            flags = diagnostics.flag(data, theta, deviation)
            n_outliers, n_rows, sums = _tally(data, theta, deviation, bulk, flags)
        else:
            n_outliers, n_rows, sums = data.reduce(_tally, theta, deviation, bulk)
            lazy_flags = cast("Any", data).map_flags(diagnostics.flag, theta, deviation)
        restored = frame.restore(theta)
        coef, level = restored[1:], float(restored[0] + frame.origin)
        is_distant = np.abs(coef) @ np.abs(frame.centre) > 1e3 * (abs(level) + frame.unit)
        dropped = np.ones(len(coef), dtype=np.bool_)
        dropped[frame.columns] = False

        self.coef_, self.intercept_ = coef, level - float(coef @ frame.centre)
        self.scale_, self.n_iter_ = float(scale * frame.unit), iterations
        self._flags, self._lazy_flags = flags, lazy_flags
        self.covariance_: Floats | None = None
        centred_root, skip = None, int(not frame.intercept)
        if not isinstance(root, str):
            centred_root = frame.restore(root)
            plain = _uncentred(centred_root, frame.centre)[:, skip:]
            self.covariance_ = plain.T @ plain
        elif root == NO_FREEDOM:
            self.covariance_ = np.full((len(restored) - skip,) * 2, np.nan)
        self._inference = Inference(
            title=title,
            has_intercept=frame.intercept,
            centre=frame.centre,
            level=level if is_distant else None,
            root=centred_root,
            obstacle=root if isinstance(root, str) else "",
            caution=caution,
            quantiles=None if quantiles is None else quantiles * frame.unit,
            dropped=dropped,
            rank=rank,
            weight=data.weight,
            n_rows=n_rows,
            n_outliers=n_outliers,
            r_squared=diagnostics.r_squared(sums, frame.intercept),
            converged=bool(converged),
        )
        if not converged:
            advice = "raise max_iter" if iterations >= self.max_iter else "rounding hides the way"
            message = f"The fit did not converge in {iterations} steps: {advice}."
            warnings.warn(message, self._not_converged, stacklevel=4)


def has_freedom(data: Data, rank: int) -> bool:
    """Whether there are more rows than coefficients."""
    return data.weight - rank > 1e-9 * data.weight


def _tally(
    rows: Rows, theta: Floats, deviation: float, bulk: float, flags: Booleans | None = None
) -> tuple[int, int, Floats]:
    """The number of outliers and of rows with weight, and the sums for R²."""
    flags = diagnostics.flag(rows, theta, deviation) if flags is None else flags
    return int(np.count_nonzero(flags)), rows.present, diagnostics.variation(rows, theta, bulk)


def _uncentred(root: Floats, centre: Floats) -> Floats:
    """The root for the coefficients of [1, x]."""
    plain = root.copy()
    plain[:, 0] -= root[:, 1:] @ centre
    return plain


def _lengths(rows: Floats) -> Floats:
    """Each row's length, even if its square is out of range."""
    with np.errstate(all="ignore"):
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    extreme = ~((lengths > 1e-140) & (lengths < 1e140))
    lengths[extreme] = np.hypot.reduce(rows[extreme], axis=1, initial=0.0)
    return np.asarray(lengths)
