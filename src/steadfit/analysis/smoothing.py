"""`smooth`: from columns to one curve for each group and quantile. The statistics are `local`'s."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.dates import Axis, as_times
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers, one_of, positive
from steadfit._base.interval import check_request
from steadfit._base.quantiles import as_quantiles
from steadfit._base.text import count, listing, quote
from steadfit.analysis.curve import Curve, Piece
from steadfit.analysis.groups import fit_groups
from steadfit.analysis.observations import Observations, observe
from steadfit.local.curve import Estimate, mean_curves
from steadfit.local.stacks.arrays import flagged

GRID_POINTS = 200
_STEPS = np.arange(float(GRID_POINTS))
_NAMED_GROUPS = 5  # In a note that many groups share. A skipped group is always named.


def smooth(
    x: ArrayLike | str,
    y: ArrayLike | str,
    *,
    data: Any = None,
    by: ArrayLike | str | None = None,
    weights: ArrayLike | str | None = None,
    span: float | None = None,
    degree: int | None = None,
    robust: bool | int | str = "auto",
    family: str = "auto",
    quantile: float | Sequence[float] | None = None,
    correlation: str | None = "auto",
    period: Any = None,
    level: float = 0.95,
    at: ArrayLike | None = None,
) -> Curve:
    """A smooth curve of y along x, with its confidence band and its slope.

    By default it is the mean of y, without gross outliers. It stays within the values that y can
    take, and allows for correlated noise. `notes` say what was decided. Rows with a missing value
    are left out.

    Parameters
    ----------
    x : array of shape (n,), or a column's name
        Numbers, dates, times of day or durations, in any order.
    y : array of shape (n,), or a column's name
        With two values (numbers, booleans or words), the curve is the chance of the second.
    data : data frame or dict of columns, optional
        The table whose columns are named.
    by : array of shape (n,), or a column's name, optional
        One curve for each group. A group that is too small is named in the notes and skipped.
    weights : array of shape (n,), or a column's name, optional
        The rows' precisions. A row of weight zero is absent.
    span : float, optional
        The share of the rows in each neighbourhood. By default it is chosen.
    degree : {0, 1, 2}, optional
        By default it is chosen.
    robust : {"auto", True, False} or int
        "auto" sets aside gross, isolated outliers. True follows the bulk of the rows, and a number
        does so with that many passes. False keeps every row.
    family : {"auto", "gaussian", "binomial", "poisson"}
        The link: none, the logit or the logarithm.
    quantile : float or sequence of floats, optional
        Percentile curves in place of the mean, such as [0.1, 0.5, 0.9]. They do not cross.
    correlation : {"auto", "ar1", None}
        Look for serial correlation in the noise, assume it, or assume independence.
    period : float or duration, optional
        x wraps round after this length, as hours and bearings do. For times, a number is in days.
    level : float
        The confidence level of the bands, which are pointwise.
    at : array of shape (m,), optional
        Where to read the curve, in x's terms. The default is 200 points across each group's x.

    Returns
    -------
    Curve
    """
    observed = observe(x, y, by, weights, data, as_event=takes_events(family, quantile))
    places = None if at is None else _places(observed.axis, at)
    return trace(
        observed,
        lambda rows: grid_across(observed.x[rows]) if places is None else places,
        span=span,
        degree=degree,
        robust=robust,
        family=family,
        quantile=quantile,
        correlation=correlation,
        period=period,
        level=level,
    )


def takes_events(family: str = "auto", quantile: Any = None, **_: Any) -> bool:
    """Whether these settings make a probability of a y that has two values."""
    return family in ("auto", "binomial") and quantile is None


def grid_across(x: Floats) -> Floats:
    """Where a curve is read by default."""
    low, high = x.min(), x.max()
    grid: Floats = low + _STEPS * ((high - low) / _STEPS[-1])
    grid[-1] = high
    return grid


def trace(
    observed: Observations, where: Callable[[Integers], Floats], *, level: float, **settings: Any
) -> Curve:
    """The curves of every group, each read at `where(its rows)`, for `smooth`'s settings."""
    quantile = settings.pop("quantile", None)
    quantiles = [] if quantile is None else as_quantiles(quantile)
    estimate = _estimator(observed, quantiles, _checked(observed, quantiles, level, **settings))
    groups = observed.rows_by_group()
    places = [where(rows) if len(rows) else np.empty(0) for rows in groups]
    results = fit_groups(estimate, groups, places)
    shares: Sequence[float | None] = quantiles if quantiles else (None,)
    pieces = [
        Piece(code, share, groups[code], places[code], each)
        for code, result in enumerate(results)
        if isinstance(result, list)
        for share, each in zip(shares, result, strict=True)
    ]
    if not pieces:
        raise next(
            r
            for r, rows in zip(results, groups, strict=True)
            if len(rows) and isinstance(r, InputError)
        )
    return Curve(observed, pieces, level, [*observed.notes, *_notes(observed, results)])


def _checked(
    observed: Observations,
    quantiles: list[float],
    level: float,
    span: Any = None,
    degree: Any = None,
    robust: Any = "auto",
    family: Any = "auto",
    correlation: Any = "auto",
    period: Any = None,
) -> dict[str, Any]:
    """The settings for each group. A bad one is the caller's fault, and must skip no group."""
    check_request(level)
    one_of(degree, "degree", (None, 0, 1, 2))
    one_of(family, "family", ("auto", "gaussian", "binomial", "poisson"))
    one_of(correlation, "correlation", ("auto", "ar1", None))
    is_passes = isinstance(robust, int | np.integer | np.bool_) and robust >= 0
    if not is_passes:
        one_of(robust, "robust", ("auto", True, False))
    settings = {
        "span": None if span is None or str(span) == "auto" else positive(span, "span"),
        "degree": degree,
        "family": "binomial"
        if observed.event and takes_events(family, quantiles or None)
        else family,
        "correlation": correlation,
        "period": None if period is None else _period(observed, period),
        "level": level,
    }
    y = observed.y[observed.is_complete] if family in ("binomial", "poisson") else np.zeros(1)
    if y.min() < 0 or (family == "binomial" and y.max() > 1):
        allowed = "from 0 to 1" if family == "binomial" else "zero or more"
        raise InputError(
            f'family="{family}" needs a y that is {allowed}, not {y.min():g} to {y.max():g}.'
        )
    return settings if quantiles else settings | {"robust": robust}


def _estimator(
    observed: Observations, quantiles: list[float], settings: dict[str, Any]
) -> Callable[[Integers, Floats], list[list[Estimate]]]:
    """From groups' rows and places to each one's curves, with NaN at a place that is missing."""

    def estimate(rows: Integers, at: Floats) -> list[list[Estimate]]:
        taken = slice(None) if rows.shape == observed.x.shape else rows
        x, y, is_known = observed.x[taken], observed.y[taken], np.ones(len(at), np.bool_)
        is_known[flagged(np.isnan(at))] = False
        weights = None if observed.weights is None else observed.weights[taken]
        places = at if is_known.all() and len(at) else np.concatenate([at[is_known], x[:1]])
        if quantiles:
            from steadfit.local.percentiles import percentile_curves

            found = percentile_curves(x, y, places, quantiles, weights=weights, **settings)
        else:
            found = [[each] for each in mean_curves(x, y, places, weights=weights, **settings)]
        if places is at:
            return found
        return [[_with_gaps(each, is_known) for each in curves] for curves in found]

    return estimate


def _with_gaps(estimate: Estimate, is_known: np.ndarray) -> Estimate:
    filled: dict[str, Any] = {}
    for name in Curve.VALUES:
        filled[name] = np.full(len(is_known), np.nan)
        filled[name][is_known] = getattr(estimate, name)[:-1]
    return estimate._replace(**filled)


def _places(axis: Axis, at: Any) -> Floats:
    places = axis.days([at] if np.ndim(at) == 0 else at, "at")
    if np.isinf(places).any():
        raise InputError(f"at contains infinity in row {np.isinf(places).argmax()}.")
    return places


def _period(observed: Observations, period: Any) -> float:
    kind = observed.axis.kind
    if as_times([period], "period") is not None:
        if kind == "number":
            raise InputError("period is a duration, but x holds plain numbers.")
        return positive(float(Axis("duration").days([period], "period")[0]), "period")
    days = positive(period, "period")
    if kind == "duration" and days > 1 >= np.ptp(observed.x[observed.is_complete]):
        raise InputError(
            f"x holds times within one day, and period={days:g} is in days: use 1 for a whole day."
        )
    return days


def _notes(observed: Observations, results: Sequence[list[Estimate] | InputError]) -> list[str]:
    """Each distinct note once, with the groups that it concerns."""
    concerned: dict[tuple[str, str], dict[int, None]] = {}
    for code, result in enumerate(results):
        if isinstance(result, InputError):
            concerned.setdefault(("No curve for", str(result)), {})[code] = None
            continue
        for note in (note for estimate in result for note in estimate.notes):
            concerned.setdefault(("For", note), {})[code] = None
    if observed.groups is None:
        return [note for _, note in concerned]
    notes, fitted = [], sum(isinstance(result, list) for result in results)
    for (opening, note), codes in concerned.items():
        labels = [quote(observed.groups.levels[code]) for code in codes]
        if opening == "For" and len(codes) == fitted:
            notes.append(note)
        elif opening == "For" and len(codes) > _NAMED_GROUPS:
            notes.append(
                f"For {count(len(codes), 'group')} ({listing(labels, _NAMED_GROUPS)}): {note}"
            )
        else:
            notes.append(f"{opening} {listing(labels, len(labels))}: {note}")
    return notes
