"""Chooses each term's span or bandwidth in turn, as BRUTO does (Hastie and Tibshirani, 1990).

The other terms have already fitted some of each row's noise, so leaving a row out of one term's fit
proves little: each narrow span would make the next look better, until the fit met every row. So the
score is the whole model's AICc, which counts the other terms' parameters too.
"""

import math
from collections.abc import Sequence

import numpy as np

from steadfit._base.inputs import Floats
from steadfit._base.progress import progress
from steadfit.local.geographic.multiscale import one_term
from steadfit.local.geographic.surfaces import OneScale
from steadfit.local.smoothing.smoother import Smoother
from steadfit.local.stacks.arrays import dot
from steadfit.local.tuning.selection import HeldOut, choose

_MOST_SWEEPS = 8  # Spans that still move after so many are hopping between ties.
_SETTLED = 0.2  # A span that moves by less than this share is as good as it was.
# With no rows to spare, the penalty must still grow with the parameters, and stay finite.
_LEAST_SPARE, _MOST_PENALTY = 0.05, 200.0


def choose_widths(start: OneScale, parameter: str) -> tuple[list[float], Floats]:
    """Each term's value of `parameter`, and the coefficients at the rows after the last sweep."""
    smoother, columns = start.smoother, start.columns
    coefficients, criterion = start.solve(smoother.y), _Aicc(smoother)
    residuals, parameters = start.residuals, start.hat.parameters.copy()
    widths, robust = np.zeros(len(columns)), smoother.robustness is not None
    with progress(f"Choosing each term's {parameter}") as advance:
        for _ in range(_MOST_SWEEPS):
            before = widths.copy()
            for j, column in enumerate(columns):
                partial = residuals + column * coefficients[j]
                criterion.other_parameters = parameters.sum() - parameters[j]
                term = one_term(smoother, column).with_y(partial)
                term = choose(term, parameter, robust=robust, held_out=criterion)[0]
                fits = term.fit(term.sites(), "coefficients", "leverage")
                widths[j] = getattr(term.neighbourhood, parameter)
                coefficients[j], parameters[j] = (
                    fits.coefficients[0],
                    dot(fits.leverage, term.full_weights),
                )
                residuals = partial - fits.fit
                advance()
            if (np.abs(widths - before) <= _SETTLED * widths).all():
                break
    return widths.tolist(), coefficients


class _Aicc(HeldOut):
    """Residuals, enlarged so that the log of their mean square is the AICc of Hurvich et al."""

    other_parameters = 0.0

    def errors(self, smoothers: Sequence[Smoother]) -> list[Floats]:
        return [self._penalised(each) for each in smoothers]

    def _penalised(self, term: Smoother) -> Floats:
        fits, rows = term.fit_strictly(term.sites_at(self.index), "leverage"), len(term.y)
        own = rows * np.mean(fits.leverage * term.full_weights[self.index])
        parameters = own + self.other_parameters
        spare = max(rows / self.copies - parameters - 2, _LEAST_SPARE * rows)
        penalty = min(2 * (parameters + 1) / spare, _MOST_PENALTY)
        return np.asarray((term.y[self.index] - fits.fit) * math.exp(penalty / 2))
