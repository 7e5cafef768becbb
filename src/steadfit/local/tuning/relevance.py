"""Learns how much y depends on each column, for `metric="learned"`.

A column's relevance is the root mean square of the fit's local slopes along it. Scaling the columns
by it narrows the neighbourhoods where y changes and widens them where it does not, which sharpens
the slopes in turn. The round with the best leave-one-out error is kept.
"""

from collections.abc import Callable

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.selection import Selection
from steadfit.local.smoothing.smoother import Smoother
from steadfit.local.tuning.robustness import robustify
from steadfit.local.tuning.selection import HeldOut, choose, search

_ROUNDS = 4
_RIDGES = np.geomspace(1e-4, 1, 9)
_FIRST_RIDGE = 1e-2
_LEAST_WEIGHT = 1e-3


def learn_relevance(
    build: Callable[[Floats], Smoother],
    features: int,
    parameter: str | None,
    iterations: int,
    scale: str,
) -> tuple[Floats, Smoother, Selection | None]:
    """The columns' weights, with mean square 1, and the tuned smoother on the weighted columns.

    `build` makes a smoother from column weights. `parameter` is the setting to choose, if any, and
    the ridge is chosen too unless the smoother has one.
    """
    relevance, alpha, robust = np.ones(features), _FIRST_RIDGE, iterations > 0
    rounds: list[tuple[float, Floats, Smoother, Selection | None]] = []
    for _ in range(_ROUNDS if features > 1 else 1):
        smoother, selection = build(relevance), None
        held_out, ridges = HeldOut(smoother), np.array([smoother.basis.alpha])
        if not smoother.basis.alpha:
            smoother, ridges = smoother.but(alpha=alpha), _RIDGES
        if parameter:
            smoother, selection = choose(
                smoother, parameter, robust=robust, held_out=held_out, scale=scale
            )
        else:
            smoother = robustify(smoother, iterations, scale=scale)
        smoother, ridge = search(smoother, held_out, "alpha", ridges, robust)
        alpha = smoother.basis.alpha
        rounds.append((ridge.scores.min(), relevance, smoother.but(robustness=None), selection))

        sloped = smoother.but(degree=max(smoother.basis.degree, 1))
        fits = sloped.fit(sloped.sites_at(held_out.index), "coefficients")
        slopes = fits.coefficients[1 : 1 + features]
        strength = relevance * np.sqrt(np.mean(slopes**2, axis=1))
        if not strength.any():
            break
        relevance = np.maximum(strength / strength.max(), _LEAST_WEIGHT)
        relevance /= np.sqrt(np.mean(relevance**2))
    return min(rounds, key=lambda tried: tried[0])[1:]
