"""Ranks the models by their error on rows that none of them saw.

Every setting of a ranked model is chosen on the training rows. The sweep over τ shows how a
bandwidth trades the two losses, and stays out of the ranking because its best τ saw the answers.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit.local.lrls import lrls
from steadfit.registry import MODELS

HELD_OUT = 0.3
SWEEP_QUERIES = 1_000  # On each side of the split.
_LEAST_ROWS = 10
_SWEEP_STEPS = 17
# With fewer features there is nothing for a penalty to choose among.
_LEAST_TO_PENALISE = 3


class Split(NamedTuple):
    """The rows to fit, and those held out, each in random order."""

    X: Floats
    y: Floats
    X_held: Floats
    y_held: Floats

    @property
    def is_binary(self) -> bool:
        """Whether y is 0 or 1, so that a prediction is a probability."""
        return set(np.unique(np.r_[self.y, self.y_held]).tolist()) == {0, 1}


class Sweep(NamedTuple):
    """Half the mean squared error on each side of the split, for each bandwidth."""

    tau: Floats
    training: Floats
    validation: Floats


def hold_out(X: Floats, y: Floats, order: np.ndarray, times: Floats | None = None) -> Split:
    """Hold out the first of the rows in `order`, or those with the latest `times`."""
    if len(order) < _LEAST_ROWS:
        raise InputError(f"Comparing takes at least {_LEAST_ROWS} rows, not {len(order)}.")
    share = round(HELD_OUT * len(order))
    is_held = np.arange(len(order)) < share
    if times is not None:
        # The rows of one moment stay together, at the cut that comes nearest to the share.
        moments, counts = np.unique(times[order], return_counts=True)
        later = len(order) - counts.cumsum()[:-1]
        if not len(later):
            raise InputError("All the rows have the same time, so none are the latest.")
        is_held = times[order] > moments[np.abs(later - share).argmin()]
    return Split(X[order[~is_held]], y[order[~is_held]], X[order[is_held]], y[order[is_held]])


def methods(
    split: Split, tolerance: float, places: dict[str, Any] | None
) -> dict[str, Callable[[], Floats]]:
    """For each model that applies, a function that fits it and predicts the held-out rows.

    `places` are the settings of a geographically weighted regression, if the rows have places.
    """

    def fitted(name: str, **settings: Any) -> Floats:
        return np.asarray(MODELS[name].model(**settings).fit(*split[:2]).predict(split.X_held))

    def least_squares() -> Floats:
        train, held = _standardised(split.X, split.X_held)
        return np.asarray(held @ np.linalg.lstsq(train, split.y)[0])

    features = split.X.shape[1]
    chosen: dict[str, Callable[[], Floats]] = {"Least squares": least_squares}
    local = partial(fitted, "local", tolerance=tolerance)
    if split.is_binary:  # To a robust model the rarer answer is an outlier.
        chosen["Overall share"] = lambda: np.full(len(split.y_held), split.y.mean())
        chosen["Local logistic"] = partial(local, family="binomial")
    else:
        chosen["Huber"] = partial(fitted, "huber", covariance=None)
        chosen["MM"] = partial(fitted, "mm")
        chosen["Median (quantile)"] = partial(fitted, "quantile", covariance=None)
        if features >= _LEAST_TO_PENALISE:
            chosen["Huber elastic net"] = partial(fitted, "elasticnet")
        chosen["Local"] = local
        if features > 1:
            chosen["Local, learned metric"] = partial(local, metric="learned")
    if places:
        chosen["Geographically weighted"] = partial(fitted, "gwr", **places)
    return chosen


def scores(predicted: Floats, split: Split) -> dict[str, float]:
    """The errors at the held-out rows, the one to rank by first."""
    measures = {}
    if split.is_binary:
        predicted = predicted.clip(0, 1)
        # No fit to n rows can be surer than about 1 in n, and one sure miss must not cost infinity.
        likelihoods = np.where(split.y_held == 1, predicted, 1 - predicted).clip(0.5 / len(split.y))
        measures["brier"] = np.mean((split.y_held - predicted) ** 2)
        measures["log_loss"] = -np.log(likelihoods).mean()
    errors = np.abs(split.y_held - predicted)
    measures |= {"mae": errors.mean(), "rmse": np.sqrt(np.mean(errors**2))}
    return {name: float(value) for name, value in measures.items()} | {
        "median": float(np.median(errors))
    }


def sweep_bandwidth(split: Split) -> Sweep:
    """The losses of Gaussian local regression on standardised features."""
    X, y, X_held, y_held = split
    train, held = _standardised(X, X_held[:SWEEP_QUERIES])
    # From well below the distance between neighbouring rows to well above the data's width.
    features = X.shape[1]
    narrowest = 10 ** np.floor(np.log10(0.3 * np.sqrt(features) * len(X) ** (-1 / features)))
    taus = np.geomspace(narrowest, max(1e3 * narrowest, 10), _SWEEP_STEPS)
    seen = train[:SWEEP_QUERIES]
    fits = lrls(np.r_[seen, held], train, y - y.mean(), taus) + y.mean()
    fits = fits.clip(0, 1) if split.is_binary else fits
    losses = (fits - np.r_[y[:SWEEP_QUERIES], y_held[:SWEEP_QUERIES]]) ** 2 / 2
    return Sweep(taus, losses[:, : len(seen)].mean(axis=1), losses[:, len(seen) :].mean(axis=1))


def _standardised(X: Floats, X_held: Floats) -> tuple[Floats, Floats]:
    """Both sets in the training rows' standard units, after a column of ones."""
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    train, held = (np.c_[np.ones(len(rows)), (rows - centre) / spread] for rows in (X, X_held))
    return train, held
