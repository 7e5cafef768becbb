"""A span for each term, by backfitting (Fotheringham, Yang and Kang, 2017).

Term j's coefficient is a local fit of one column to its partial residual: βⱼ = Aⱼ(e + xⱼβⱼ), where
e is the residual of the whole fit. The equations are linear, and GMRES solves them in far fewer
sweeps over the terms than repeating would take.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.progress import progress
from steadfit.local.engines.engine import Sites
from steadfit.local.geographic.surfaces import Hat, Surfaces, widening
from steadfit.local.smoothing.smoother import Smoother

#: Intervals need a matrix of rows × rows for each term, and time that grows as the rows cubed.
MOST_ROWS, _MOST_CELLS = 3000, 100_000_000
_TOLERANCE = 1e-9  # The change that one more sweep would make, as a share of y.
_MOST_STEPS, _MOST_RESTARTS = 400, 2  # Many collinear terms take 200 steps, and restarts stall.
_LEAK = 1e-9  # A ridge that decides how terms share what either could fit.
_CHUNK = 1024  # Queries whose weights on every row are held at once.


class Multiscale(Surfaces):
    """`widths` are the terms' values of `parameter`, which is "span" or "bandwidth".

    `coefficients` are those at the rows, for y less its level. With `settle` they are only a start.
    """

    def __init__(
        self,
        smoother: Smoother,
        parameter: str,
        widths: Sequence[float],
        coefficients: Floats,
        *,
        settle: bool = False,
    ) -> None:
        self.smoother = smoother.but(**{parameter: min(widths)})
        self.terms = [
            one_term(smoother, column).but(**{parameter: width})
            for column, width in zip(self.columns, widths, strict=True)
        ]
        self.coefficients = self.solve(smoother.y, coefficients) if settle else coefficients

    def solve(self, y: Floats, start: Floats | None = None) -> Floats:
        from scipy.sparse.linalg import LinearOperator, gmres

        shape, size = self.columns.shape, float(np.abs(y).max()) or 1.0
        with progress("Backfitting") as advance:

            def sweep(target: Floats, flat: Floats) -> Floats:
                coefficients = flat.reshape(shape).copy()
                residuals = target - np.einsum("ji,ji->i", self.columns, coefficients)
                for j, (term, sites) in enumerate(zip(self.terms, self._sites, strict=True)):
                    partial = residuals + self.columns[j] * coefficients[j]
                    coefficients[j] = _slope(term.with_y(partial), sites)
                    residuals = partial - self.columns[j] * coefficients[j]
                advance()
                return coefficients.ravel()

            # A sweep takes β to Gβ + c, so the answer solves (I − G)β = c.
            count, nothing = self.columns.size, np.zeros(len(y))
            flat, failed = gmres(
                LinearOperator((count, count), lambda b: b - sweep(nothing, b), dtype=np.float64),
                sweep(y / size, np.zeros(count)),
                None if start is None else start.ravel() / size,
                rtol=_TOLERANCE,
                restart=_MOST_STEPS,
                maxiter=_MOST_RESTARTS,
            )
        self.has_converged &= not failed
        return np.asarray(flat.reshape(shape) * size)

    def readouts(self, points: Floats, design: Floats) -> Floats:
        partials = self.residuals + self.columns * self.coefficients
        values = np.array(
            [
                _slope_at(term.with_y(y), points)
                for term, y in zip(self.terms, partials, strict=True)
            ]
        )
        values[0] += self.smoother.level + np.einsum("ji,ij->i", values[1:], design)
        return values

    def variances(
        self, points: Floats, design: Floats, of_y: Floats, *, of_coefficients: bool
    ) -> tuple[Floats, Floats]:
        partials = self._operators[1]
        terms = [term.with_y(y.T) for term, y in zip(self.terms, partials, strict=True)]
        variances = np.empty((len(terms), len(points)))
        for start in range(0, len(points), _CHUNK):
            part = slice(start, start + _CHUNK)
            fit = _slope_at(terms[0], points[part])  # The weight of each y in each query's fit.
            for j in range(1, len(terms)):
                weights = _slope_at(terms[j], points[part])
                variances[j, part] = of_y @ weights**2
                if of_coefficients:
                    self._judge_absent(terms[j], points[part], of_y, variances[j, part])
                fit += weights * design[part, j - 1]
            variances[0, part] = of_y @ fit**2
        return self.readouts(points, design), variances

    def _judge_absent(self, term: Smoother, points: Floats, of_y: Floats, out: Floats) -> None:
        """Where a column is all zero nearby, so is its coefficient: a wider fit shows the error."""
        for wider in widening(term):
            absent = np.flatnonzero(out == 0)
            if not len(absent) or not of_y.any():
                break
            weights = _slope_at(wider, points[absent])
            out[absent] = of_y @ weights**2 + (self.smoother.y @ weights) ** 2

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self.smoother.y - np.einsum("ji,ji->i", self.columns, self.coefficients))

    @cached_property
    def hat(self) -> Hat:
        (to_residuals, to_partials), weights = self._operators, self.smoother.weights
        freedoms = weights * (to_residuals**2 @ (1 / weights))
        parameters = np.array([np.trace(each) - np.trace(to_residuals) for each in to_partials])
        return Hat(1 - np.diagonal(to_residuals), freedoms, parameters)

    @cached_property
    def _sites(self) -> list[Sites]:
        return [term.sites() for term in self.terms]

    @cached_property
    def _operators(self) -> tuple[Floats, list[Floats]]:
        """The matrices that take y to the residual, and to each term's partial residual.

        With Sⱼ = xⱼAⱼ, partial residual j is (I − Sⱼ)⁻¹e, and y = e + Σ((I − Sⱼ)⁻¹ − I)e.
        """
        terms, rows = self.columns.shape
        if rows > (most := min(MOST_ROWS, int((_MOST_CELLS / terms) ** 0.5))):
            raise InputError(
                f"A multiscale fit has intervals and tests for up to {most:,} rows, and this one "
                f"has {rows:,}. Its estimates and predictions have no limit."
            )
        identity = np.eye(rows)
        inverses: list[np.ndarray] = []
        with progress("Finding the standard errors", 2 * terms) as advance:
            for term, sites in zip(self.terms, self._sites, strict=True):
                smooth = term.with_y(identity).fit(sites).fit.T
                inverses.append(np.linalg.inv(identity - (1 - _LEAK) * smooth))
                advance()
            to_residuals = np.linalg.inv(sum(inverses) - (terms - 1) * identity)
            for j in range(terms):
                inverses[j] = inverses[j] @ to_residuals
                advance()
        return to_residuals, inverses


def one_term(smoother: Smoother, column: Floats) -> Smoother:
    """The local fit of one column, with no intercept."""
    return smoother.but(design=column[None], degree=1, intercept=False)


def _slope(term: Smoother, sites: Sites) -> Floats:
    return np.asarray(term.fit(sites, "coefficients").coefficients[0])


def _slope_at(term: Smoother, points: Floats) -> Floats:
    """One term's coefficient is its fit where its column is 1."""
    return term.exact(points, design=np.ones((len(points), 1))).fit
