"""The terms of a local polynomial, and the distinct products that its normal equations need.

A monomial is a sorted tuple of features: () is 1 and (0, 0, 2) is x₀²x₂. Monomials are numbered by
degree, the terms first, and each is an earlier one times a feature, so one multiply builds it.
"""

import math
from collections import Counter
from functools import lru_cache
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Integers

MAX_TERMS = 1000
PARENT, FEATURE, DEGREE = range(3)
SOURCE, QUOTIENT, MULTIPLE = range(3)


class Polynomial(NamedTuple):
    """Tables for compiled code."""

    #: (products, 3): each monomial's PARENT, the FEATURE that multiplies it, and its DEGREE.
    products: Integers
    #: (terms, terms): the number of the product of two terms.
    pairs: Integers
    #: Moving the origin by δ makes coefficient a the sum, over the rows `starts[a]:starts[a + 1]`
    #: of `shifts`, of MULTIPLE × monomial QUOTIENT at δ × the old coefficient SOURCE.
    shifts: Integers
    starts: Integers


def count_terms(features: int, degree: int) -> int:
    """The number of coefficients of a full polynomial."""
    return math.comb(features + degree, degree)


def check_size(features: int, degree: int) -> None:
    """Refuse a polynomial too large to fit at every query."""
    terms = count_terms(features, degree)
    if terms > MAX_TERMS:
        raise InputError(
            f"A polynomial of degree {degree} in the {features:,} columns of X has {terms:,} "
            f"terms, and the limit is {MAX_TERMS:,}. Use fewer columns or a lower degree."
        )


@lru_cache(maxsize=16)
def polynomial(features: int, degree: int, mixed: bool = True) -> Polynomial:
    """The polynomial of `degree`. Without `mixed`, its top degree holds pure powers only."""
    terms = [
        term
        for order in range(degree + 1)
        for term in combinations_with_replacement(range(features), order)
        if mixed or order < degree or len(set(term)) == 1
    ]
    number = {term: k for k, term in enumerate(terms)}

    def enrol(monomial: tuple[int, ...]) -> int:
        if monomial not in number:
            enrol(monomial[:-1])
            number[monomial] = len(number)
        return number[monomial]

    pairs = np.array([[enrol(tuple(sorted(a + b))) for b in terms] for a in terms])
    products = [(number[m[:-1]], m[-1] if m else 0, len(m)) for m in number]

    # The binomial theorem: each way to pick some of a term's factors leaves the others as δ's.
    ways: Counter[tuple[int, int, int]] = Counter()
    for source, term in enumerate(terms):
        for size in range(len(term) + 1):
            for picked in combinations(range(len(term)), size):
                kept = tuple(term[i] for i in picked)
                others = tuple(f for i, f in enumerate(term) if i not in picked)
                ways[number[kept], source, number[others]] += 1
    table = np.array([(*key, count) for key, count in sorted(ways.items())])
    starts = np.searchsorted(table[:, 0], np.arange(len(terms) + 1))
    return Polynomial(np.array(products), pairs, table[:, 1:].copy(), starts)
