"""From a formula and a table to the arrays that a model is fitted on."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.dates import Axis
from steadfit._base.errors import InputError
from steadfit._base.inputs import Booleans, Floats
from steadfit._base.labels import name_of
from steadfit._base.text import count, listing, quote
from steadfit.frames.bases import Memory
from steadfit.frames.coding import code_terms
from steadfit.frames.columns import Columns, Layout
from steadfit.frames.encoding import Column, Encoding, Factor, Term, cells_of, evaluate
from steadfit.frames.expression import Expression
from steadfit.frames.formula import Formula
from steadfit.frames.rows import CompleteRows
from steadfit.frames.values import Labels, to_groups, to_labels, to_numbers

MAX_FEATURES = 5_000
MAX_CATEGORY_CELLS = 500_000_000  # Rows × the features that categories become: 4 GB.
_MANY_LEVELS = 20  # More than this, if they look like numbers or dates, were hardly meant.
_FIGURES = (
    "{} holds labels, though most of it looks like numbers or dates: convert it, as read_table "
    "does, or put it in C(...) if it is meant as categories."
)


class Design(NamedTuple):
    """The complete rows of a table, as numbers."""

    X: Floats
    y: Floats
    weights: Floats | None
    encoding: Encoding
    groups: dict[str, np.ndarray]  #: Each clustering's codes, by its name.
    rows: np.ndarray  #: Their positions in the table.
    left_out: np.ndarray  #: The positions of the others.
    layout: Layout
    notes: list[str]
    has_intercept: bool  #: Whether the model is to add one.


def build_design(
    formula: Formula,
    table: Columns,
    *,
    weights: Any = None,
    are_counts: bool = False,
    clusters: Sequence[Any] = (),
    coordinates: Sequence[str] = (),
    styles: Mapping[str, Mapping[str, str]] | None = None,
) -> Design:
    """Learn the encoding from the complete rows, and apply it to them.

    Parameters
    ----------
    formula : Formula
    table : Columns
    weights : a column's name or an array, optional
    are_counts : bool
        Whether the weights are repeats, which then count in means, polynomials and knots too.
    clusters : list of names or arrays
    coordinates : list of str
        Columns of numbers that become the last features, as they are.
    styles : dict, optional
        How a file had each column written.
    """
    named = [each for each in (weights, *clusters) if isinstance(each, str)]
    used = list(dict.fromkeys([*formula.columns, *coordinates]))
    table.load(map(table.find, [*used, *formula.target.columns, *named]))
    weight = None if weights is None else table.numbers(weights, "The array of weights")
    called = "The cluster column"
    groups: dict[str, Labels] = {}
    for each in clusters:
        name = name_of(each) or "cluster"
        name += " 2" * (name in groups)
        groups[name] = to_groups(table.get(each, called), called)
    more: dict[str, Any] = {} if weight is None else {quote(name_of(weights) or "weights"): weight}
    more |= {quote(name): labels for name, labels in groups.items()}
    rows = CompleteRows(table, _kinds(formula, table, coordinates), more)
    rows.require_some()
    notes = [f"Dropped {rows.dropped()}."] if rows.gaps else []
    columns = {
        name: _learn_column(name, rows, table, (styles or {}).get(name, {})) for name in rows
    }
    rows.axes = {name: (column.axis, column.zone) for name, column in columns.items()}

    if weight is not None:
        _check_weights(rows.narrow(weight), rows)
        notes += _drop_weightless_levels(formula, rows, rows.narrow(weight) > 0)
        weight = np.array(rows.narrow(weight))
    counts = weight if are_counts else None

    y = _target(formula.target, rows, Memory(counts=counts), notes)
    expressions = [*formula.factors, *map(Expression.of_column, coordinates)]
    learnt = [_learn_factor(expression, rows, Memory(counts=counts)) for expression in expressions]
    factors = [factor for factor, _ in learnt]
    terms, has_intercept = _terms(formula, factors, len(coordinates))
    needed = [columns[name] for name in used]
    encoding = Encoding(needed, formula.target.name, factors, terms, formula.text)
    _check_features(encoding, len(y))
    values = [each for _, each in learnt]
    encoding = replace(encoding, terms=[_with_empty(t, factors, values) for t in terms])
    notes += _notes(encoding)
    X = encoding.fill(values, len(y))
    codes = {name: rows.narrow(labels).codes for name, labels in groups.items()}
    places = rows.positions, np.flatnonzero(~rows.is_complete)
    return Design(X, y, weight, encoding, codes, *places, table.layout, notes, has_intercept)


def _kinds(formula: Formula, table: Columns, coordinates: Sequence[str]) -> dict[str, str | None]:
    """A column's own type decides, unless a float would merge the numbers that `C` keeps apart."""
    kinds: dict[str, str | None] = dict.fromkeys([*formula.columns, *formula.target.columns])
    for factor in formula.factors:
        if factor.is_labelled_column and table.has_long_integers(factor.columns[0]):
            kinds[factor.columns[0]] = "category"
    return kinds | dict.fromkeys(coordinates, "number")


def _learn_column(
    name: str, rows: CompleteRows, table: Columns, style: Mapping[str, str]
) -> Column:
    if rows.kinds[name] != "date":
        return Column(name, rows.kinds[name], style=style)
    origin = Axis.of(rows.narrow(rows.whole(name)).min(keepdims=True)).origin
    return Column(name, "date", origin, style, table.zone(name))


def _target(target: Expression, rows: CompleteRows, memory: Memory, notes: list[str]) -> Floats:
    values, name = evaluate(target, rows, memory), quote(target.name)
    if target.is_column and rows.kinds[target.name] == "date":
        raise InputError(f"The target {name} holds dates, where numbers are needed.")
    if isinstance(values, Labels):
        try:
            y = to_numbers(values, f"The target {name}")
        except InputError as error:
            example = f"I({target.text} == {quote(values.levels[values.codes[0]])})"
            raise InputError(f"{error} For a 0/1 target, write {example}.") from None
        notes.append(f"Read {name} as 1 for {quote(values.levels[values.codes[y.argmax()]])}.")
        return y
    if callable(values):
        return np.array(values()[0])  # The fit must not change if the table does.
    if len(values) > 1:
        raise InputError(f"The target {name} must be one number for each row.")
    _require_finite(target, values, rows)
    return np.array(values[0])


def _learn_factor(expression: Expression, rows: CompleteRows, memory: Memory) -> tuple[Factor, Any]:
    """The factor, and its values as `Encoding.fill` takes them."""
    values = evaluate(expression, rows, memory)
    if callable(values):
        return Factor(expression), values
    if not isinstance(values, Labels):
        _require_finite(expression, values, rows)
        return Factor(expression, len(values), constants=tuple(memory.constants)), values
    if values.codes.min() < 0:
        _require_finite(expression, np.where(values.codes < 0, np.nan, 0)[None], rows)
    is_used = np.bincount(values.codes, minlength=len(values.levels)) > 0
    levels = tuple(level for level, used in zip(values.levels, is_used, strict=True) if used)
    lost: tuple[str, ...] = ()
    if rows.lacks_some and (expression.is_column or expression.is_labelled_column):
        whole = to_labels(rows.whole(expression.columns[0]), expression.name)
        codes, known = np.unique(whole.codes[~rows.is_complete]), set(levels)
        lost = tuple(whole.levels[k] for k in codes if k >= 0 and whole.levels[k] not in known)
    codes = values.codes if is_used.all() else (is_used.cumsum() - 1)[values.codes]
    return Factor(expression, 1, levels, lost, tuple(memory.constants)), codes


def _require_finite(expression: Expression, values: Floats, rows: CompleteRows) -> None:
    is_finite = np.asarray(np.isfinite(values).all(axis=0))
    if not is_finite.all():
        where = rows.describe(~is_finite, "of the table")
        raise InputError(
            f"{quote(expression.text)} is infinite or undefined in {where}. Leave such rows out, "
            "or change the formula."
        )


def _check_weights(weights: Floats, rows: CompleteRows) -> None:
    if weights.min() < 0:
        row = rows.layout.row(rows.positions[weights.argmin()])
        raise InputError(f"The weight {weights.min():g} in row {row} is negative.")
    if not weights.any():
        raise InputError("The weight is zero in every complete row.")


def _drop_weightless_levels(
    formula: Formula, rows: CompleteRows, has_weight: Booleans
) -> list[str]:
    """Drop each level or cell that has no weight, lest it become a baseline or be predicted."""
    is_idle, codes = np.zeros(len(has_weight), np.bool_), {}
    for expression in () if has_weight.all() else formula.factors:
        if isinstance(values := evaluate(expression, rows, Memory()), Labels):
            codes[expression.text] = values.codes.astype(np.int64) + 1
    for term in formula.terms if codes else ():
        cells = np.zeros(len(has_weight), np.int64)
        for more in (codes[factor.text] for factor in term if factor.text in codes):
            cells = cells * (more.max() + 1) + more
        is_idle |= ~np.isin(cells, cells[has_weight])
    rows.exclude(is_idle)
    dropped = count(int(is_idle.sum()), "row")
    return [f"Dropped {dropped} of a category whose weight is zero."] if is_idle.any() else []


def _terms(formula: Formula, factors: list[Factor], extra: int) -> tuple[list[Term], bool]:
    """The terms, the last `extra` factors among them, and whether the model adds an intercept."""
    own = len(factors) - extra
    places = {factor.expression.text: place for place, factor in enumerate(factors[:own])}
    products = [tuple(places[factor.text] for factor in term) for term in formula.terms]
    categories = {place for place, factor in enumerate(factors) if factor.levels}
    terms = code_terms(products, categories, formula.has_intercept)
    terms += [Term((place,), (((place, False),),)) for place in range(own, len(factors))]
    if terms:
        return terms, formula.has_intercept
    if not formula.has_intercept:
        raise InputError("The formula leaves nothing to fit, not even an intercept.")
    return [Term((), ((),))], False  # A model needs a feature, so the intercept is one.


def _with_empty(term: Term, factors: list[Factor], values: list[Any]) -> Term:
    """Nothing determines the fit in a cell without rows, and so it must not be predicted."""
    if sum(bool(factors[place].levels) for place in term.factors) < 2:
        return term
    cells, size = cells_of(term, factors, values)
    return term._replace(
        empty=tuple(np.flatnonzero(np.bincount(cells, minlength=size) == 0).tolist())
    )


def _check_features(encoding: Encoding, rows: int) -> None:
    factors, total, dummies = encoding.factors, 0, 0
    for block in (block for term in encoding.terms for block in term.blocks):
        width = encoding.width(block)
        total += width
        dummies += width * any(factors[k].levels for k, _ in block)
    for factor in factors if encoding.formula else ():
        if 2 * len(factor.levels) > rows and _looks_like_figures(factor):
            raise InputError(_FIGURES.format(quote(factor.expression.name)))
    widest = max(factors, key=lambda factor: len(factor.levels), default=None)
    advice = "choose fewer columns."
    if widest and len(widest.levels) > _MANY_LEVELS:
        advice = f"{quote(widest.expression.name)} alone has {len(widest.levels):,} categories."
    if total > MAX_FEATURES and (dummies or total > len(encoding.columns)):
        raise InputError(
            f"The columns make {total:,} features, and the limit is {MAX_FEATURES:,}: {advice}"
        )
    if dummies * rows > MAX_CATEGORY_CELLS:
        raise InputError(
            f"{dummies:,} categories times {rows:,} rows is past the limit of "
            f"{MAX_CATEGORY_CELLS:,}: {advice}"
        )
    if not total:
        name = quote(factors[0].expression.name)
        raise InputError(f"Every row has the same {name}: choose another column.")
    names = encoding.features
    if len(set(names)) < len(names):
        raise InputError(
            f"Two features would be called {quote(Counter(names).most_common()[0][0])}."
        )


def _looks_like_figures(factor: Factor) -> bool:
    """Whether a column of many levels is numbers or dates that were left as text."""
    if not factor.expression.is_column or len(factor.levels) <= _MANY_LEVELS:
        return False
    sample = factor.levels[:: len(factor.levels) // _MANY_LEVELS]
    figures = sum(bool(re.fullmatch(r"[-+]?\d[\d.,:/ T-]*", level)) for level in sample)
    return 2 * figures > len(sample)


def _notes(encoding: Encoding) -> list[str]:
    """How the categories and dates were read."""
    notes = []
    blocks = [block for term in encoding.terms for block in term.blocks]
    with_baseline = {place for block in blocks for place, skip in block if skip}
    for place, factor in enumerate(encoding.factors):
        name, levels = quote(factor.expression.name), factor.levels
        if factor.lost:
            lost = listing([quote(level) for level in factor.lost])
            notes.append(f"In {name}, only dropped rows have {lost}, so the fit lacks that.")
        if not levels:
            continue
        if ((place, False),) in blocks:
            notes.append(f"Read {name} as categories, each with its own intercept.")
        elif place not in with_baseline:
            notes.append(f"Read {name} as {len(levels):,} categories.")
        elif len(levels) == 1:
            notes.append(f"Left out {name}, which is the same in every row.")
        else:
            baseline = f"with {quote(levels[0])} as the baseline"
            notes.append(f"Read {name} as {len(levels):,} categories, {baseline}.")
        if encoding.formula and _looks_like_figures(factor):
            notes.append(_FIGURES.format(name))
    as_days = {
        name
        for factor in encoding.factors
        for name in factor.expression.columns
        if not factor.levels
    }
    for column in encoding.columns:
        if column.kind == "date" and column.name in as_days:
            start = np.datetime_as_string(column.axis.values(np.zeros(1))[0], unit="auto")
            notes.append(f"Read {quote(column.name)} as days since {start}.")
        elif column.kind == "duration" and column.name in as_days:
            notes.append(f"Read {quote(column.name)} as a number of days.")
    return notes
