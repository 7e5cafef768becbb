"""A hypothesis in words, as the matrix R and the values v of Rβ = v."""

import ast
import re
from itertools import pairwise, permutations
from typing import Any

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import listing, quote
from steadfit.frames.encoding import Encoding, term_names

_ARITHMETIC = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?![\w.])|[-+*/(),=\s]")
_MOST_REORDERED = 4  # A term of up to this many factors may be named in any order.


def restrictions(hypothesis: Any, encoding: Encoding, has_intercept: bool) -> tuple[Floats, Floats]:
    """R and v, with a column of R for the intercept, if there is one, and for each feature."""
    if isinstance(hypothesis, list | tuple):
        hypothesis = ", ".join(map(str, hypothesis))
    if not isinstance(hypothesis, str) or not hypothesis.strip():
        raise InputError('A hypothesis is a term, such as "town", or restrictions such as "a = b".')
    known = _coefficients_by_name(encoding, has_intercept)
    # A level without a coefficient, such as the baseline, is neither its term nor an equation.
    for factor in encoding.factors:
        for level in {*factor.levels, *factor.lost} - {"0"}:  # g=0 says that g has no effect.
            known.setdefault(f"{factor.expression.name}={level}", [])
    try:
        masked, named = _masked(hypothesis, known)
    except InputError as error:  # poly(x,2) is poly(x, 2).
        try:
            squeezed = {_squeezed(name): places for name, places in known.items()}
            masked, named = _masked(_squeezed(hypothesis), squeezed)
        except InputError:
            raise error from None
    size, lines = has_intercept + len(encoding.features), []
    for restriction in masked.split(","):
        sides = [
            _combination(side, named, size, hypothesis) for side in re.split("==?", restriction)
        ]
        for left, right in pairwise(sides if len(sides) > 1 else [*sides, np.zeros((1, size + 1))]):
            if len(left) != len(right) and min(len(left), len(right)) > 1:
                raise InputError(f"{quote(hypothesis)} compares terms of different sizes.")
            lines.append(left - right)
    table = np.concatenate(lines)
    if not (len(table) and table[:, :-1].any(axis=1).all() and np.isfinite(table).all()):
        raise InputError(f"Each part of {quote(hypothesis)} must restrict some coefficient.")
    return table[:, :-1], -table[:, -1]


def _coefficients_by_name(encoding: Encoding, has_intercept: bool) -> dict[str, list[int]]:
    """The places of the coefficients that each term's name, and each feature's, stands for."""
    known = {name: [0] for name in ("Intercept", "(intercept)", "intercept") if has_intercept}
    start = int(has_intercept)
    for term in encoding.terms:
        stop = start + len(encoding.features_of(term))
        factors = [encoding.factors[place] for place in term.factors]
        for order in permutations(factors) if len(factors) <= _MOST_REORDERED else [factors]:
            for name in term_names(order):
                known[name] = list(range(start, stop))
        start = stop
    return known | {name: [k] for k, name in enumerate(encoding.features, int(has_intercept))}


def _squeezed(text: str) -> str:
    """Without backticks or spaces, except beside an =, where `g = 1` is not `g=1`."""
    return re.sub(r"(?<![=\s])\s+(?![=\s])|`", "", text)


def _masked(hypothesis: str, known: dict[str, list[int]]) -> tuple[str, dict[str, list[int]]]:
    """The hypothesis with a plain word for each name. Names hold anything, so the longest wins."""
    names = sorted((name for name in known if name and name in hypothesis), key=len, reverse=True)
    pattern = re.compile(rf"(`?)({'|'.join(map(re.escape, names)) or '(?!)'})\1(?![\w.:\[])")
    pieces, named, place = [], {}, 0
    while place < len(hypothesis):
        if match := pattern.match(hypothesis, place):
            pieces.append(f" b{place} ")
            named[f"b{place}"] = known[match[2]]
            if not known[match[2]]:
                raise InputError(
                    f"{quote(match[2])} has no coefficient. If it is the baseline, the other "
                    "levels' coefficients are their differences from it: compare them with 0."
                )
            is_level = len(known[match[2]]) > 1 and re.match(r"=\S", hypothesis[match.end() :])
            if is_level and not re.match(r"=0(?![\w.])|==", hypothesis[match.end() :]):
                match = None  # A level that the fit never saw.
        elif match := _ARITHMETIC.match(hypothesis, place):
            pieces.append(match[0])
        if not match:
            word = re.split(r"\s|,", hypothesis[:place])[-1]
            word += re.split(r"\s|,", hypothesis[place:])[0]
            own = {places[0]: quote(name) for name, places in known.items() if len(places) == 1}
            raise InputError(
                f"The fit has no term or coefficient {quote(word)}: it has "
                f"{listing(list(own.values()), 12)}."
            )
        place = match.end()
    return "".join(pieces), named


def _combination(source: str, named: dict[str, list[int]], size: int, hypothesis: str) -> Floats:
    """One side, with a line for each coefficient of a term: its multipliers, then the constant."""

    def value(node: ast.AST) -> Any:
        match node:
            case ast.Name(id=mask):
                return (np.arange(size + 1) == np.array(named[mask])[:, None]).astype(np.float64)
            case ast.Constant(value=int() | float()):
                return np.append(np.zeros(size), float(ast.unparse(node)))[None]
            case ast.UnaryOp(op=sign, operand=operand):
                return -value(operand) if isinstance(sign, ast.USub) else value(operand)
            case ast.BinOp(op=ast.Add() | ast.Sub() as sign):
                left, right = value(node.left), value(node.right)
                return left + right if isinstance(sign, ast.Add) else left - right
            case ast.BinOp(op=ast.Mult() | ast.Div() as operator):
                left, right = value(node.left), value(node.right)
                if isinstance(operator, ast.Mult) and right[:, :-1].any():
                    left, right = right, left
                if not right[:, :-1].any():
                    return left * (right[0, -1] ** (1 if isinstance(operator, ast.Mult) else -1))
        raise ValueError

    try:
        with np.errstate(all="ignore"):
            return np.asarray(value(ast.parse(" ".join(source.split()), mode="eval").body))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(
            f'{quote(hypothesis)} is not a list of linear restrictions, such as "a = b, 2*c = 1".'
        ) from None
