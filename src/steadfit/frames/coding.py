"""Which levels of each category a term needs, so that no feature repeats earlier ones.

A category with all its levels is a constant plus its contrasts with the baseline. Multiplied out, a
term is a sum of products of contrasts, one for each subset of its categories. The term keeps the
subsets that no earlier term has, and joins them again where it can. This is patsy's rule. It agrees
with R's wherever R's gives a matrix of full rank.
"""

from collections.abc import Collection, Sequence
from itertools import combinations

from steadfit._base.errors import InputError
from steadfit.frames.encoding import Term

MAX_CROSSED = 10  # Categories in one term, which has 2 to that power of subsets.


def code_terms(
    terms: Sequence[tuple[int, ...]], categories: Collection[int], has_intercept: bool
) -> list[Term]:
    """The blocks of each term, given as the places of its factors."""
    spanned: set[frozenset[int]] = {frozenset()} if has_intercept else set()
    coded = []
    for factors in terms:
        crossed = [place for place in factors if place in categories]
        if not crossed:
            coded.append(Term(factors, (tuple((k, False) for k in factors),)))
            spanned.add(frozenset(factors))
            continue
        if len(crossed) > MAX_CROSSED:
            raise InputError(f"A term may cross up to {MAX_CROSSED} categories.")
        numbers = frozenset(factors).difference(crossed)
        codings: list[dict[int, bool]] = []  # For each category, whether it has a baseline.
        for size in range(len(crossed) + 1):
            for subset in combinations(crossed, size):
                if numbers.union(subset) not in spanned:
                    spanned.add(numbers.union(subset))
                    codings.append(dict.fromkeys(subset, True))
        blocks = tuple(
            tuple((k, coding.get(k, False)) for k in factors if k in numbers or k in coding)
            for coding in _joined(codings)
        )
        coded.append(Term(factors, blocks))
    return coded


def _joined(codings: list[dict[int, bool]]) -> list[dict[int, bool]]:
    """A product, and the same times a category's contrasts, are it times all of the levels."""
    place = 0
    while place < len(codings):
        short = codings[place]
        for long in codings[place + 1 :]:
            if len(long) == len(short) + 1 and long.items() > short.items():
                (extra,) = long.keys() - short.keys()
                if long[extra]:
                    long[extra] = False
                    del codings[place]
                    place = 0
                    break
        else:
            place += 1
    return codings
