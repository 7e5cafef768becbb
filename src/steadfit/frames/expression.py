"""One factor of a formula, such as `log(area)`: checked, and then computed without `eval`.

Python's parser gives the syntax tree. That is copied into a tree of columns, constants and calls of
the functions that `functions` lists, and whatever has no place there is refused. Nothing is
computed until the whole of it has been copied.
"""

import ast
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.text import quote
from steadfit.frames.bases import Memory
from steadfit.frames.functions import FUNCTIONS, OPERATORS, Function
from steadfit.frames.masks import CONSTANTS, Masks, unquoted, written

MAX_LENGTH = 2_000  # Characters in a factor, with each name taken as a short word.
_MAX_DEPTH = 100  # Far below Python's limit on recursion.


class _Lookup(NamedTuple):
    column: str


class _Call(NamedTuple):
    function: Function
    operands: tuple[Any, ...]
    settings: dict[str, Any]


class Expression(NamedTuple):
    """A factor that has passed the check."""

    text: str  #: As a formula has it.
    name: str  #: As the results have it: `town` for `C(town)`, and with no backticks.
    columns: tuple[str, ...]
    tree: Any

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        """A column as it is."""
        return cls(written(name), name, (name,), _Lookup(name))

    def __reduce__(self) -> Any:
        return parse_expression, (self.text,)

    @property
    def is_column(self) -> bool:
        """Whether it is a column as it is."""
        return isinstance(self.tree, _Lookup)

    @property
    def is_labelled_column(self) -> bool:
        """Whether it is `C` of a column."""
        is_c = isinstance(self.tree, _Call) and self.tree.function is FUNCTIONS["C"]
        return is_c and isinstance(self.tree.operands[0], _Lookup)

    def evaluate(self, columns: Mapping[str, Any], memory: Memory) -> Any:
        """Floats of shape (rows,) or (width, rows), `Times` or `Labels`."""

        def value(node: Any) -> Any:
            if isinstance(node, _Call):
                return node.function.call(list(map(value, node.operands)), node.settings, memory)
            return columns[node.column] if isinstance(node, _Lookup) else node

        try:
            with np.errstate(all="ignore"):
                return value(self.tree)
        except InputError as error:
            raise InputError(f"In {quote(self.text)}: {error}") from None


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    """`text` as an expression, if it holds only columns, constants and the listed functions."""
    masks = Masks()
    # R's & and | bind as Python's `and` and `or` do, and not as Python's & and |.
    source = re.sub(r"\s+", " ", masks.hide(text)).strip()
    if len(source) > MAX_LENGTH:
        raise InputError(f"{quote(text)} is longer than the limit of {MAX_LENGTH:,} characters.")
    logical = re.sub(r"&+", " and ", re.sub(r"\|+", " or ", source))
    try:
        syntax = ast.parse(logical, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise InputError(f"{quote(text)} is not a term that a formula can hold.") from None
    try:
        tree = _Copier(masks).copy(syntax, 0)
    except InputError as error:
        raise InputError(f"In {quote(text)}: {error}") from None
    if not masks.columns:
        raise InputError(f"{quote(text)} uses no column.")
    if isinstance(syntax, ast.Call) and tree.function is FUNCTIONS["C"]:
        source = ast.get_source_segment(logical, syntax.args[0]) or source
    return Expression(text, masks.show(source, str), tuple(masks.columns.values()), tree)


class _Copier(NamedTuple):
    masks: Masks

    def copy(self, node: ast.AST, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise InputError(f"it is nested more than {_MAX_DEPTH} deep.")
        match node:
            case ast.Name(id=mask) if mask in self.masks.columns:
                return _Lookup(self.masks.columns[mask])
            case ast.Call(func=called, args=arguments, keywords=keywords):
                return self._call(called, arguments, keywords, depth)
            case ast.UnaryOp(op=operator, operand=operand):
                operands = [operand]
            case ast.BinOp(left=left, op=operator, right=right):
                operands = [left, right]
            case ast.BoolOp(op=operator, values=operands):
                pass
            case ast.Compare(left=left, ops=[ast.In() | ast.NotIn() as test], comparators=[items]):
                settings = {"items": self._constant(items)}
                return _Call(OPERATORS[type(test)], (self.copy(left, depth + 1),), settings)
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                operands = [left, right]
            case ast.List() | ast.Tuple():
                raise self._refusal(node)
            case _:
                return self._constant(node)
        if type(operator) not in OPERATORS:
            raise self._refusal(node)
        copies = tuple(self.copy(operand, depth + 1) for operand in operands)
        return _Call(OPERATORS[type(operator)], copies, {})

    def _call(
        self, called: ast.expr, arguments: list[ast.expr], keywords: list[ast.keyword], depth: int
    ) -> _Call:
        name = ast.unparse(called)
        function = FUNCTIONS.get(re.sub(r"^(?:np|numpy)\.", "", name))
        if function is None:
            raise InputError(
                f"{quote(self.masks.show(name))} is not among the functions that a formula may "
                f"call, which are {', '.join(FUNCTIONS)}."
            )
        operands = tuple(self.copy(each, depth + 1) for each in arguments[: function.operands])
        unnamed = [self._constant(each) for each in arguments[function.operands :]]
        named = {str(each.arg): self._constant(each.value) for each in keywords}
        return _Call(function, operands, function.bind(name, len(operands), unnamed, named))

    def _constant(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=bool() as truth):
                return truth
            case ast.Constant(value=int() | float()):
                return float(ast.unparse(node))  # A whole number too long for a float is infinite.
            case ast.Name(id=mask) if mask in self.masks.strings:
                return unquoted(self.masks.strings[mask])
            case ast.Name() | ast.Attribute() if ast.unparse(node) in CONSTANTS:
                return CONSTANTS[ast.unparse(node)]
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as number):
                return -self._constant(number)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return tuple(map(self._constant, items))
            case ast.Call(func=ast.Name(id="c"), args=items, keywords=[]):  # R's list.
                return tuple(map(self._constant, items))
            # The baseline as statsmodels' formulas choose it.
            case (
                ast.Call(func=ast.Name(id="Treatment"), args=[level], keywords=[])
                | ast.Call(
                    func=ast.Name(id="Treatment"), args=[], keywords=[ast.keyword(value=level)]
                )
            ):
                return self._constant(level)
            case ast.Name(id=mask) if mask in self.masks.columns:
                name = quote(self.masks.columns[mask])
                raise InputError(f"{name} must be a number, or text in quotes.")
        raise self._refusal(node)

    def _refusal(self, node: ast.AST) -> InputError:
        return InputError(
            f"{quote(self.masks.show(ast.unparse(node)))} is not allowed. A formula holds only "
            "columns, numbers, arithmetic, comparisons and its own functions."
        )
