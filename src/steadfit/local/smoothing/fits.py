"""A local fit's outputs, by name."""

from steadfit._base.inputs import Floats, Integers
from steadfit.local.engines.problem import Results


class Fits:
    """One value per query, along the last axis. An output that was not asked for is an error.

    With several targets, `fit` and `coefficients` have one more axis, which comes first.
    """

    __slots__ = ("_back", "_first", "_targets", "results")

    def __init__(
        self,
        results: Results,
        back: Integers | None = None,
        *,
        several: bool = False,
        intercept: bool = True,
    ) -> None:
        """Where tied queries share a result, `back` has each one's place among the `results`."""
        self.results, self._back = results, back
        self._targets, self._first = slice(None) if several else 0, 1 if intercept else 2

    @property
    def fit(self) -> Floats:
        """The fit, less the target's level."""
        return self._spread(self.results.values[self._targets, 0])

    @property
    def rank(self) -> Floats:
        """How many terms the neighbourhood determines."""
        return self._spread(self.results.rank)

    @property
    def leverage(self) -> Floats:
        """How much of its own y a row of unit weight at the query would get back."""
        return self._asked(self.results.leverage, "leverage")

    @property
    def variance(self) -> Floats:
        """Σ lᵢ²vᵢ, for the weights l that the fit puts on y and the variances v of y."""
        return self._asked(self.results.variances[:1], "variance")[0]  # type: ignore[no-any-return]

    @property
    def coefficients(self) -> Floats:
        """(terms, queries), by degree, from the intercept less the level.

        They are taken about the query, so the first degree's are the slopes. Those of a design
        apart from the points are taken about zero.
        """
        return self._asked(self.results.values[self._targets, self._first :], "coefficients")

    @property
    def coefficient_variances(self) -> Floats:
        """(terms, queries)."""
        return self._asked(self.results.variances[self._first :], "coefficient_variances")

    def _asked(self, output: Floats, name: str) -> Floats:
        if len(self.results.rank) and not output.size:
            raise AttributeError(f"The output {name!r} was not asked for.")
        return self._spread(output)

    def _spread(self, output: Floats) -> Floats:
        return output if self._back is None else output.take(self._back, axis=-1, mode="clip")
