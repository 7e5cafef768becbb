"""All that follows from a linear fit: predictions, intervals, the summary and tests."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy.special import stdtr, stdtrit

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.interval import Interval, check_request, t_interval
from steadfit._base.model import Model
from steadfit._base.partitions import is_dask, predict_lazily
from steadfit._base.threads import map_chunks, serial_blas
from steadfit.linear.inference.estimate import Estimate, Pending, keep
from steadfit.linear.inference.matrices import uncentred
from steadfit.linear.inference.record import NO_FREEDOM, Inference, WaldTest
from steadfit.linear.inference.scheme import Scheme
from steadfit.linear.inference.summary import Summary


class FittedLinear(Model):
    """Reads the coefficients and the record that `LinearModel` keeps."""

    _fitted = ("coef_", "intercept_", "scale_", "n_iter_", "_flags", "_inference")

    coef_: Floats
    intercept_: float
    scale_: float
    _lazy_flags: Any = None
    _pending: Pending | None = None
    #: Gives the rest of a fit that has stored only what `predict` needs.
    _later: tuple[Callable[[], Estimate], Scheme] | None = None

    @cached_property
    def _inference(self) -> Inference:
        return cast("Inference", self._finished("_inference"))

    @cached_property
    def _flags(self) -> Any:
        """The outliers, unless they are lazy."""
        return self._finished("_flags")

    def _finished(self, name: str) -> Any:
        if (later := self._later) is not None:
            with np.errstate(all="ignore"):
                estimate, scheme = later
                kept = keep(estimate(), scheme)
            self.__dict__.update(
                _pending=kept.pending, _inference=kept.inference, _flags=kept.flags, _later=None
            )
        if name not in self.__dict__:
            raise AttributeError(name)
        return self.__dict__[name]

    def _is_fitted(self) -> bool:
        return self._later is not None or super()._is_fitted()

    def _settled(self, *, notes: bool = True, noise: bool = True) -> Inference:
        """The record, with these parts of the pending work done."""
        self._finished("_inference")
        state = self.__dict__.copy()  # Another thread may be doing the same.
        pending, known = state.get("_pending"), state["_inference"]
        if pending is not None:
            if notes:
                known, pending = pending.notes(known), pending._replace(excerpt=None)
            if noise:
                known, pending = pending.noise(known), pending._replace(residuals=None)
            is_done = pending.excerpt is None and pending.residuals is None
            self.__dict__.update(_inference=known, _pending=None if is_done else pending)
        return cast("Inference", known)

    def __getstate__(self) -> dict[str, Any]:
        # Neither the pending work nor the lazy flags may go: they hold training rows.
        done: dict[str, Any] = {}
        if self._later is not None or "_inference" in self.__dict__:
            done = {"_inference": self._settled(), "_pending": None}
        state = self.__dict__ | done
        state.pop("_lazy_flags", None)
        return state

    @property
    def outliers_(self) -> Any:
        """Whether each training row is an outlier. After a fit on Dask it is a lazy array."""
        self._require_fitted()
        return self._lazy_flags if self._flags is None else self._flags

    @property
    def covariance_(self) -> Floats | None:
        """That of the intercept, if there is one, and the coefficients."""
        self._require_fitted()
        known = self._inference
        skip = int(not known.has_intercept)
        if known.root is None:
            terms = 1 + len(known.centre) - skip
            return np.full((terms, terms), np.nan) if known.obstacle == NO_FREEDOM else None
        with np.errstate(all="ignore"):
            root = uncentred(known.root, known.centre)[:, skip:]
            return root.T @ root

    @property
    def lags_(self) -> int | None:
        """The lags of HAC errors, as given or chosen."""
        self._require_fitted()
        return self._inference.lags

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
            own quantiles, so they allow for heavy tails, and for noise that grows with the fit.

        Returns
        -------
        Interval
            The arrays `fit`, `lower`, `upper` and `stderr`, each of shape (m,). The last three are
            NaN where the summary says that the fit has broken down.
        """
        check_request(level, kind)
        if is_dask(X):
            raise InputError("predict_interval takes rows in memory: map it over the partitions.")
        X, known = self._queries(X), self._settled(notes=False, noise=kind == "prediction")
        if known.root is None or (kind == "prediction" and known.noise is None):
            raise InputError(f"This fit has no {kind} intervals. {known.obstacle}")
        fitted, (stderr, each) = self._predict(X), self._centred(X, known.fit_error).T
        freedom = known.weight - known.rank
        if kind == "confidence":
            return t_interval(fitted, stderr, freedom if known.freedom is None else each, level)
        assert known.noise is not None
        reach = stdtrit(freedom, (1 + level) / 2)
        if known.freedom is not None:
            stderr = stderr * stdtrit(each, (1 + level) / 2) / reach
        margin = known.noise.margin(fitted, known.weight, known.rank, level)
        return t_interval(fitted, np.hypot(stderr, margin / reach), freedom, level)

    def summary(
        self, level: float = 0.95, *, names: Sequence[str] | None = None, labels: Any = None
    ) -> Summary:
        """The estimates with standard errors, t, p and intervals at `level`.

        Print it, show it in a notebook, or call its `to_frame`.

        Parameters
        ----------
        level : float
        names : list of str, optional
            Of X's columns. By default they are a data frame's own, or x0, x1 and so on.
        labels : sequence, optional
            What the notes call each training row. By default it is the position, from 0.
        """
        self._require_fitted()
        check_request(level)
        known, features = self._settled(noise=False), len(self.coef_)
        if names is None:
            names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(features)])
        if len(names) != features:
            raise InputError(f"names must hold {features} names, not {len(names)}.")
        terms, shown = ["intercept", *map(str, names)], slice(int(not known.has_intercept), None)
        estimate = np.append(self.intercept_, self.coef_)[shown]
        stderr, freedom = known.term_stderr()[shown], known.term_freedom()[shown]
        t = estimate / np.where(stderr > 0, stderr, np.nan)
        _, lower, upper, _ = t_interval(estimate, stderr, freedom, level)
        return Summary(
            known.title,
            terms[shown],
            estimate,
            stderr,
            t,
            2 * stdtr(freedom, -np.abs(t)),
            lower,
            upper,
            level,
            self.scale_,
            known.r_squared,
            known.n_outliers,
            known.n_rows,
            notes=known.worded_notes(terms, labels),
            freedom=freedom,
            r_squared_name=known.r_squared_name,
            cutoff=known.cutoff,
            errors=known.errors,
        )

    def wald_test(self, restrictions: Any, values: Any = 0.0) -> WaldTest:
        """The Wald F test that `restrictions @ estimate = values`, on the fit's covariance.

        Parameters
        ----------
        restrictions : array of shape (tests, terms)
            Its columns are the summary's terms. A line that others imply is ignored.
        values : number or array of shape (tests,)

        Returns
        -------
        WaldTest
            `statistic`, `df` (the numerator's and the denominator's) and `p`.
        """
        self._require_fitted()
        estimate = np.append(self.intercept_, self.coef_)
        return self._inference.wald_test(estimate, restrictions, values)

    def _middle(self) -> Floats:
        known = self._inference
        return known.centre if known.has_intercept else super()._middle()

    def _predict(self, X: Any) -> Floats:
        level = None if self._later else self._inference.level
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
