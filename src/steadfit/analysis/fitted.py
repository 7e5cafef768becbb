"""`Fit`: a fitted model that speaks in a table's terms."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, as_floats
from steadfit._base.interval import Interval, check_request
from steadfit.analysis.hypotheses import restrictions
from steadfit.frames.columns import Layout
from steadfit.frames.design import Design
from steadfit.frames.encoding import Encoded, Encoding
from steadfit.frames.values import library_of
from steadfit.registry import as_estimator, entry_of


class Fit:
    """A fitted model, with the way from a table to its features. `steadfit.fit` makes one.

    Attributes
    ----------
    formula : str
    estimator : HuberRegressor, or whichever estimator the model has
        It takes the features that `encoding_.transform` gives.
    encoding_ : Encoding
        The `target`, the `columns` that a table must hold, and the `features` that they become.
    notes : list of str
        What was dropped, and how the columns were read.
    """

    def __init__(
        self,
        model: Any,
        encoding: Encoding,
        notes: Sequence[str] = (),
        left_out: Integers | None = None,
        training: Design | None = None,
    ) -> None:
        entry = entry_of(model)
        assert entry is not None
        #: The estimator without scikit-learn, which takes longer to import than most fits take.
        self.model = model
        self.name, self.title = entry.name, entry.title
        self.encoding_, self.formula, self.notes = encoding, encoding.formula, list(notes)
        #: The positions of the rows that were dropped.
        self.left_out = np.zeros(0, np.int64) if left_out is None else left_out
        #: The rows that were fitted. A model file does not keep them.
        self.training = training

    @cached_property
    def estimator(self) -> Any:
        """The same fit as a scikit-learn estimator."""
        return as_estimator(self.model)

    @property
    def is_linear(self) -> bool:
        """Whether the model has one set of coefficients, and is not local."""
        return hasattr(self.model, "coef_")

    def summary(self, level: float = 0.95, *, labels: Any = None) -> Any:
        """The estimator's summary, with the notes on the table.

        For a linear model it has `names`, `estimate`, `stderr`, `t`, `p`, `lower`, `upper` and
        `notes`. Print it, show it in a notebook, or call its `to_frame`. The notes call each row
        that was fitted by its entry in `labels`, or by default as the table does.
        """
        check_request(level)
        if self.is_linear:
            rows = _RowNames(self.training.layout if self.training else Layout(0), self.left_out)
            summary = self.model.summary(level, labels=rows if labels is None else labels)
        elif self.name == "gwr":
            summary = self.model.summary(level)
        else:
            from steadfit.local.inference.summary import summarise

            summary = summarise(self.model, self._at_rows, self.encoding_.target)
        if self.name != "local" and "intercept" in self.encoding_.features:
            summary = replace(summary, names=self._apart(summary.names))
        return replace(summary, notes=[*self.notes, *summary.notes])

    def _apart(self, names: list[str]) -> list[str]:
        """The intercept as "(intercept)", since a column has its name."""
        terms = len(names) // len(self.split())
        if not getattr(self.model, "fit_intercept", True):
            return names
        return [name if place % terms else "(intercept)" for place, name in enumerate(names)]

    def predict(self, new: Any, *, unseen: str = "error") -> Floats:
        """A prediction for each row of a table.

        Parameters
        ----------
        new : data frame, PyArrow table or dict of columns
            Holds the formula's columns as they were given to `fit`, among any others.
        unseen : {"error", "skip"}
            What becomes of a row with a category that the fit never saw.

        Returns
        -------
        array of shape (rows,), or (rows, quantiles) for several quantiles
            On the scale of the formula's left side. It is NaN where a row is incomplete or skipped,
            or has levels that an interaction never saw together.
        """
        encoded = self._encode(new, unseen)
        return _spread(encoded, self.model.predict(_rows_to_ask(encoded)))

    def predict_interval(
        self,
        new: Any,
        level: float = 0.95,
        kind: str = "confidence",
        *,
        unseen: str = "error",
        **options: Any,
    ) -> Interval:
        """Predictions with bounds.

        Parameters
        ----------
        new, unseen
            As for `predict`.
        level : float
        kind : {"confidence", "prediction"}
            Bounds for the true fit, or for a new observation.
        **options
            For the estimator's `predict_interval`, such as a local fit's `method`.

        Returns
        -------
        Interval
            `fit`, `lower`, `upper` and `stderr`, each shaped as `predict`'s result.
        """
        encoded = self._encode(new, unseen)
        interval = self.model.predict_interval(_rows_to_ask(encoded), level, kind, **options)
        return Interval(*(_spread(encoded, part) for part in interval))

    def coefficients(
        self, new: Any = None, level: float = 0.95, method: str = "adaptive"
    ) -> Interval:
        """A GWR's coefficients at each row of `new`, or of the data: arrays of (rows, terms)."""
        if not hasattr(self.model, "coefficients"):
            raise InputError("Only GWR's coefficients vary by row: these are in summary().")
        if new is None:
            interval = self.model.coefficients(None, level, method)
            if self.training is None:
                return Interval(*interval)
            *_, weights = self._rows()
            rows = self.training.rows if weights is None else self.training.rows[weights > 0]
            return Interval(*(self.training.layout.spread(part, rows) for part in interval))
        encoded = self._encode(new, "error")
        interval = self.model.coefficients(_rows_to_ask(encoded), level, method)
        return Interval(*(_spread(encoded, part) for part in interval))

    def test(self, hypothesis: str | Sequence[str]) -> Any:
        """A Wald F test, on the fit's covariance.

        Parameters
        ----------
        hypothesis : str or list of str
            A term, such as ``"town"``, all of whose coefficients are zero. Or linear restrictions
            on coefficients, such as ``"a = b, 2*c + d = 1"`` or ``"town=Bath = town=York"``.

        Returns
        -------
        WaldTest
            `statistic`, `df` (of the numerator and the denominator) and `p`. For several quantiles,
            a list with one for each.
        """
        if not hasattr(self.model, "wald_test"):
            raise InputError(f"{self.title} has no coefficients to test.")
        R, values = restrictions(hypothesis, self.encoding_, self.model.fit_intercept)
        tests = [fit.model.wald_test(R, values) for fit in self.split().values()]
        return tests if np.ndim(self.model.coef_) == 2 else tests[0]

    def diagnostics(self) -> Any:
        """How each row bears on the fit, as a frame like the data, row for row.

        Returns
        -------
        data frame
            `fit`, `residual`, `standardised` (the residual in scales), `weight` (the robustness
            weight), `leverage`, `distance` (a robust one, from the bulk of X) and `outlier`. They
            are missing in a row that was dropped. Several quantiles give `fit_0.1` and so on.
        """
        X, y, weights = self._rows()
        assert self.training is not None
        columns: dict[str, np.ndarray] = {}
        for suffix, fit in self.split().items():
            if self.is_linear:
                found = fit.model.diagnostics(X, y, weights)._asdict()
            else:
                from steadfit.local.inference.diagnostics import diagnose

                found = diagnose(self.fitted, self._at_rows, X, y, weights, self._family)
            columns |= {name + suffix: values for name, values in found.items()}
        layout, rows = self.training.layout, self.training.rows
        return layout.frame({name: layout.spread(values, rows) for name, values in columns.items()})

    def split(self) -> dict[str, "Fit"]:
        """A fit for each of several quantiles, by a suffix such as "_0.1", or itself by ""."""
        if np.ndim(getattr(self.model, "coef_", 0)) < 2:
            return {"": self}
        fits: dict[str, Fit] = {}
        for model in self.model.split():
            model.feature_names_in_ = self.model.feature_names_in_
            suffix = f"_{model.quantile:g}"
            suffix += f"_{len(fits) + 1}" * (suffix in fits)  # One that was given twice.
            fits[suffix] = Fit(model, self.encoding_, self.notes, self.left_out, self.training)
        return fits

    @cached_property
    def fitted(self) -> Floats:
        """The fit at each row of `training`."""
        X, _, weights = self._rows()
        if self.is_linear or (weights is not None and not weights.all()):
            return np.asarray(self.model.predict(X))
        return np.asarray(self._at_rows[0])

    @cached_property
    def outliers(self) -> np.ndarray:
        """Whether each row of `training` is an outlier."""
        if self.is_linear:
            return np.asarray(self.model.outliers_)
        from steadfit.local.inference.diagnostics import flag

        return flag(self.fitted, *self._rows()[1:], self._family)

    @property
    def _family(self) -> str:
        return str(getattr(self.model, "family", "gaussian"))

    def __repr__(self) -> str:
        return f"<Fit: {self.title} of {self.formula or self.encoding_.target}>"

    def __str__(self) -> str:
        return f"{self.formula or self.encoding_.target}\n{self.summary()}"

    @cached_property
    def _at_rows(self) -> tuple[Floats, Floats, Floats]:
        """A local model's fit, leverage and robustness weight at its rows."""
        return self.model._at_rows()  # type: ignore[no-any-return]

    def _rows(self) -> tuple[Floats, Floats, Floats | None]:
        if self.training is None:
            raise InputError("A model file does not keep the table's rows: fit it again for this.")
        return self.training[:3]

    def _encode(self, new: Any, unseen: str) -> Encoded:
        if self._holds_features(new):
            X = as_floats(new, "new")
            rows = np.flatnonzero(~np.isnan(X).any(axis=1))
            return Encoded(X[rows], rows, Layout(len(X)), [])
        encoded = self.encoding_.encode(new, unseen)
        for note in encoded.notes if unseen == "error" else ():
            warnings.warn(note, stacklevel=3)
        return encoded

    def _holds_features(self, new: Any) -> bool:
        """Whether `new` is what `encoding_.transform` or `encoding_.matrix` gave."""
        features = self.encoding_.features
        if isinstance(new, np.ndarray):  # Unless it might hold x, where the feature is log(x).
            names = [column.name for column in self.encoding_.columns]
            is_clear = names == features or len(names) != len(features)
            return is_clear and new.shape[1:] == (len(features),)
        if library_of(new) != "polars" or hasattr(new, "collect"):
            return False
        return getattr(new, "columns", ()) == features and all(d.is_float() for d in new.dtypes)


class _RowNames:
    """What the table calls each row that was fitted. After loading, that is its position."""

    def __init__(self, layout: Layout, left_out: Integers) -> None:
        self._layout, self._fitted_before = layout, left_out - np.arange(len(left_out))

    def __getitem__(self, row: int) -> str:
        return self._layout.row(row + int(self._fitted_before.searchsorted(row, "right")))


def _rows_to_ask(encoded: Encoded) -> Floats:
    """A model takes no empty matrix, so one row stands in, and `_spread` drops its answer."""
    return encoded.X if len(encoded.X) else np.zeros((1, encoded.X.shape[1]))


def _spread(encoded: Encoded, values: Floats) -> Floats:
    return encoded.spread(values[: len(encoded.X)])
