"""A formula as its target and its terms. formulaic's parser expands the operators."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any, NamedTuple

from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.frames.expression import Expression, parse_expression
from steadfit.frames.masks import CONSTANTS, Masks

MAX_LENGTH = 100_000  # Characters.
MAX_PRODUCTS = 100_000  # That the parser forms on the way to the terms: about a second's work.
_SPELLINGS = {"!": "not", "~": "not", "%%": "%", "as.factor": "C"}
_EXAMPLE = '"price ~ log(area) + town"'


class Formula(NamedTuple):
    """Each term is a product of factors. Main effects come first, and then the interactions."""

    #: None where the columns were listed, and no formula was written.
    text: str | None
    target: Expression
    terms: tuple[tuple[Expression, ...], ...]
    has_intercept: bool = True

    @classmethod
    def of_columns(cls, target: str, names: Sequence[str]) -> "Formula":
        """One term for each column."""
        terms = tuple((Expression.of_column(name),) for name in names)
        return cls(None, Expression.of_column(target), terms)

    @property
    def factors(self) -> list[Expression]:
        """The distinct factors of the terms."""
        return list({factor.text: factor for term in self.terms for factor in term}.values())

    @property
    def columns(self) -> list[str]:
        """The columns that the terms use."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))


def parse_formula(
    text: str,
    names: Sequence[str] = (),
    find: Callable[[str], str] = str,
    others: Callable[[Sequence[str]], Sequence[str]] = lambda used: (),
) -> Formula:
    """Parse and check a formula. Nothing in it is run.

    Parameters
    ----------
    text : str
    names : list of str
        The table's columns.
    find : function
        Gives the column that a name stands for, or raises an error.
    others : function
        Gives the columns that `.` stands for, from those that the target uses.
    """
    if not isinstance(text, str):
        raise InputError(f"The formula comes first, as text such as {_EXAMPLE}.")
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula is longer than the limit of {MAX_LENGTH:,} characters.")
    masks = Masks(names=names)
    left, tilde, right = masks.hide(text).partition("~")
    if foreign := re.search(r"!(?!=)|%%|\bas\.factor(?=\()|(?<=[(&|])\s*~", right):
        word = foreign[0].strip()
        raise InputError(f"In a formula, write {_SPELLINGS[word]!r} for {word!r}: {quote(text)}.")
    if not (left.strip() and tilde and right.strip()) or "~" in right:
        raise InputError(f"A formula has a target, ~ and terms, as in {_EXAMPLE}: {quote(text)}.")

    def expression(masked: str) -> Expression:
        if masked in masks.columns:
            return Expression.of_column(masks.columns[masked])
        return parse_expression(masks.show(masked))

    def expand(rest: tuple[str, ...]) -> list[tuple[Expression, ...]]:
        try:
            terms = _expand(right, rest)
        except InputError as error:
            raise InputError(f"The formula {quote(text)} {masks.show(str(error))}") from None
        return [tuple(map(expression, term)) for term in terms]

    # All of it is checked before any name is looked up, so that code is refused as code.
    target, terms = expression(left.strip()), expand(())
    if re.fullmatch(r"\s*\w+\s*(?:\+\s*_c\d+\s*)+", left):
        raise InputError(f"A formula has one target: for a sum, write I({target.text}).")
    found = {mask: find(name) for mask, name in masks.columns.items()}
    if found != masks.columns:
        masks.columns = found
        return parse_formula(masks.show(left + tilde + right), names, find, others)
    if re.search(r"(?<![\w.])\.(?![\w.])", right):
        terms = expand(tuple(map(masks.column, others(target.columns))))
    if any(factor.text == target.text for term in terms for factor in term):
        raise InputError(f"{quote(target.name)} is on both sides of the formula.")
    if CONSTANTS.keys() & masks.columns.values():  # Without the table, `pi` would be a number.
        text = masks.show(left + tilde + right)
    return Formula(text, target, tuple(sorted(filter(None, terms), key=len)), () in terms)


@lru_cache(maxsize=64)
def _expand(source: str, others: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """The factors of each term of a masked right-hand side. The intercept has none."""
    from formulaic.errors import FormulaicError

    parser, context = _parser(), {"__formulaic_variables_available__": others}
    try:
        tree = parser.get_ast(source, context=context)
        _check_size(tree, len(others))
        context["__formulaic_variables_used_lhs__"] = ()
        terms = parser.get_terms_from_ast(tree, context=context).root
    except InputError:
        raise
    except (
        FormulaicError,
        SyntaxError,
        ValueError,
        TypeError,
        RecursionError,
        MemoryError,
    ) as error:
        reason = str(error).splitlines()[0] if isinstance(error, FormulaicError) else ""
        advice = "A name with spaces or signs goes in backticks, as in `floor area`."
        if "|" in source:
            reason, advice = "", "It has no |: for an effect of each firm, write + C(firm)."
        raise InputError(" ".join(f"cannot be read. {reason} {advice}".split())) from None
    return tuple(
        tuple(_as_typed(factor, source) for factor in term.factors if factor.expr != "1")
        for term in terms
    )


@cache
def _parser() -> Any:
    from formulaic.parser import DefaultFormulaParser

    return DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)


def _as_typed(factor: Any, source: str) -> str:
    """The parser respaces a call, and the results should name it as the user did."""
    if factor.eval_method.value == "literal":
        raise InputError(f"has the number {factor.expr} as a term: for arithmetic, use I(...).")
    if factor.eval_method.value == "lookup":
        return str(factor.expr)
    typed = source[factor.token.source_start : factor.token.source_end + 1]
    return f"I({typed[1:]})" if typed.startswith("{") else typed


def _check_size(tree: Any, others: int) -> None:
    """Refuse at once what would take the parser for ever, such as (a + b + c)**40."""
    nodes = [tree]
    sizes: dict[int, int] = {}
    for node in nodes:
        nodes.extend(getattr(node, "args", ()))
    for node in reversed(nodes):
        symbol = node.operator.symbol if hasattr(node, "args") else ""
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        if symbol in ("**", "^"):
            power = getattr(node.args[1], "token", "")
            if not power.isdecimal() or not int(power):
                raise InputError("has a power that is no whole number: for arithmetic, use I(...).")
            if not hasattr(node.args[0], "args"):  # It would cross with itself, to no effect.
                term = f"{node.args[0].token}**{power}"
                raise InputError(f"has {term}, which crosses terms: for a power, write I({term}).")
            size = max(parts[0], 2) ** min(int(power), 64)
        elif symbol in ("*", ":"):
            size = prod(parts) + sum(parts) * (symbol == "*")
        else:
            size = sum(parts) or (max(others, 1) if symbol == "." else 1)
        if size > MAX_PRODUCTS:
            raise InputError(f"expands to more than the limit of {MAX_PRODUCTS:,} products.")
        sizes[id(node)] = size
