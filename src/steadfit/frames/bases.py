"""The transforms that learn from the rows: centring, polynomials and splines, as R defines them.

Each keeps what it learns in a `Memory`, so that new rows get the same transform. A basis has the
shape (width, rows), and leaves the constant to the intercept.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats

MAX_DEGREE = 20  # Past this even orthogonal polynomials swing wildly between the rows.
MAX_WIDTH = 500


class Memory:
    """The numbers that a factor's transforms learn in fitting, in the order that they ask.

    In learning, `counts` says how many times each row occurred.
    """

    def __init__(
        self, saved: Iterable[Iterable[float]] | None = None, counts: Floats | None = None
    ) -> None:
        self.is_learning, self._counts = saved is None, counts
        self.constants = [tuple(each) for each in saved or ()]
        self._asked = 0

    def recall(self, x: Floats, learn: Callable[[Floats, Floats], ArrayLike]) -> Floats:
        """What `learn` gave in fitting, for the finite values of x and their counts."""
        if self.is_learning:
            counts = np.ones(np.shape(x)) if self._counts is None else self._counts
            is_used = np.isfinite(x) & (counts > 0)
            if not is_used.any():
                raise InputError("no row has a finite value.")
            if np.shape(x) != is_used.shape:
                raise InputError("it needs a column.")
            self.constants.append(tuple(np.ravel(learn(x[is_used], counts[is_used])).tolist()))
        self._asked += 1
        return np.array(self.constants[self._asked - 1])


def number(setting: Any, name: str) -> float:
    """A setting that must be one finite number."""
    if not isinstance(setting, float) or not np.isfinite(setting):
        raise InputError(f"{name} must be a number, not {setting!r}.")
    return setting


def center(memory: Memory, x: Floats) -> Floats:
    """x less its mean."""
    return x - float(memory.recall(x, lambda x, counts: counts @ x / counts.sum())[0])


def scale(memory: Memory, x: Floats) -> Floats:
    """x in standard deviations from its mean."""

    def learn(x: Floats, counts: Floats) -> tuple[float, float]:
        total = counts.sum()
        mean = counts @ _distinct(x, 2) / total
        return mean, np.sqrt(counts @ (x - mean) ** 2 / (total - 1 if total > 1 else total))

    mean, deviation = memory.recall(x, learn)
    return np.asarray((x - mean) / deviation)


def polynomial(memory: Memory, x: Floats, degree: Any = 1.0, raw: Any = False) -> Floats:
    """Powers of x, made orthonormal over the rows by the three-term recurrence unless `raw`."""
    degree = _whole(degree, "degree", 1, MAX_DEGREE)
    if raw:
        return np.asarray(x ** np.arange(1.0, degree + 1)[:, None])

    def recur(x: Floats, steps: Floats, counts: Floats | None = None) -> Floats:
        """pₖ₊₁ = ((x − aₖ)pₖ − bₖpₖ₋₁)/bₖ₊₁, where `steps` holds a and b, and p₀ = 1/b₀.

        Given `counts`, it fills `steps` as it goes.
        """
        shifts, lengths = steps
        basis = np.zeros((degree + 2, x.size))
        basis[1] = 1 / lengths[0]
        for k in range(degree):
            if counts is not None:
                shifts[k] = (counts * x) @ basis[k + 1] ** 2
            following = (x - shifts[k]) * basis[k + 1] - lengths[k] * basis[k]
            if counts is not None:
                lengths[k + 1] = np.sqrt(counts @ following**2)
            basis[k + 2] = following / lengths[k + 1]
        return basis[2:]

    def learn(x: Floats, counts: Floats) -> Floats:
        steps = np.full((2, degree + 1), np.sqrt(counts.sum()))
        recur(_distinct(x, degree + 1), steps, counts)
        return steps

    x = center(memory, x)
    return recur(x, memory.recall(x, learn).reshape(2, degree + 1))


def b_spline(
    memory: Memory, x: Floats, df: Any = None, knots: Any = None, degree: Any = 3.0
) -> Floats:
    """R's `bs`. Beyond the rows of the fit, its last pieces go on."""
    degree = _whole(degree, "degree", 1, MAX_DEGREE)
    breaks = memory.recall(x, partial(_breaks, df, knots, degree))
    return np.asarray(_splines(breaks, degree)(x).T[1:])


def natural_spline(memory: Memory, x: Floats, df: Any = None, knots: Any = None) -> Floats:
    """R's `ns`: cubic pieces, which go on as straight lines beyond the rows of the fit."""
    return _natural(x, memory.recall(x, partial(_breaks, df, knots, 1)))


def cubic_regression_spline(memory: Memory, x: Floats, df: Any = None) -> Floats:
    """The curves of mgcv's and patsy's `cr`: `df` knots, spread evenly over the distinct x."""
    shares = np.linspace(0, 1, _whole(df, "df", 3, MAX_WIDTH))
    breaks = memory.recall(
        x, lambda x, _: np.quantile(np.unique(_distinct(x, len(shares))), shares)
    )
    return _natural(x, breaks)


def _natural(x: Floats, breaks: Floats) -> Floats:
    splines, ends = _splines(breaks, 3), breaks[[0, -1]]
    # The combinations that have no curvature at either end.
    straight = np.linalg.qr(splines(ends, 2).T[1:], mode="complete").Q[:, 2:]
    inside = np.clip(x, *ends)
    basis, beyond = splines(inside), np.flatnonzero(x != inside)
    basis[beyond] += (x - inside)[beyond, None] * splines(inside[beyond], 1)
    return np.asarray(straight.T @ basis.T[1:])


def _splines(breaks: Floats, degree: int) -> Any:
    """A function from x to the values of all the B-splines on these breaks, or a derivative's."""
    from scipy.interpolate import BSpline

    if len(breaks) > MAX_WIDTH + 2:
        raise InputError(f"a spline may have up to {MAX_WIDTH} knots.")
    return BSpline(np.pad(breaks, degree, "edge"), np.eye(len(breaks) + degree - 1), degree)


def _breaks(df: Any, knots: Any, least: int, x: Floats, counts: Floats) -> Floats:
    """The range of x, with `knots` between, or as many quantiles as `df` asks beyond `least`."""
    low, high = _distinct(x, 2).min(), x.max()
    if knots is None:
        pieces = 1 if df is None else _whole(df, "df", least, MAX_WIDTH) - least + 1
        # Ties put several quantiles on one value, and the curve could break there.
        return np.unique([low, *_quantiles(x, counts, np.arange(1, pieces) / pieces), high])
    if df is not None:
        raise InputError("give df or knots, not both.")
    inner = [number(knot, "a knot") for knot in (knots if isinstance(knots, tuple) else [knots])]
    if not all(low < knot < high for knot in inner):
        raise InputError(f"the knots must lie between {low:g} and {high:g}.")
    return np.array([low, *sorted(inner), high])


def _quantiles(x: Floats, counts: Floats, shares: Floats) -> Floats:
    """What `np.quantile` would give if each x were repeated by its count."""
    if (counts == 1).all():
        return np.quantile(x, shares)
    order = x.argsort()
    x, ends = x[order], counts[order].cumsum() / min(counts.min(), 1)
    part, rank = np.modf(shares * (ends[-1] - 1))
    below, above = x.take(ends.searchsorted([rank, rank + 1], "right"), mode="clip")
    return np.asarray(below + part * (above - below))


def _distinct(x: Floats, least: int) -> Floats:
    """x, if it has at least this many values."""
    if len(np.unique(x[:1000])) < least and (found := len(np.unique(x))) < least:
        raise InputError(f"it needs {least} distinct values, and the rows have {found}.")
    return x


def _whole(setting: Any, name: str, least: int, most: int) -> int:
    if not isinstance(setting, float) or setting % 1 or not least <= setting <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most}.")
    return int(setting)
