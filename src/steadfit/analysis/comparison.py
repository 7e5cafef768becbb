"""Several fits side by side, as a paper prints them."""

import html
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steadfit._base.errors import InputError
from steadfit._base.inputs import whole
from steadfit._base.text import grid, quote
from steadfit.analysis.fitted import Fit
from steadfit.frames.encoding import Encoding, term_names
from steadfit.registry import entry_of

_STARS = (0.05, 0.01, 0.001)
_MOST_DECIMALS = 8  # Past this, and past _LARGEST, a number gets an exponent.
_LARGEST = 1e12
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"},
    "²": r"\textsuperscript{2}",
}
# Markup, an underscore unless it is within a word, and what would make an address a link.
_MARKDOWN = re.compile(r"[\\`*\[\]|~^$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


class _Figure(NamedTuple):
    """A cell that holds a number. Any other cell is plain text."""

    text: str
    stars: int = 0


_Cell = str | _Figure


@dataclass(frozen=True, repr=False)
class RegressionTable:
    """A table of fits. Print it, show it in a notebook, or ask for one of its formats."""

    header: Sequence[_Cell]
    estimates: Sequence[Sequence[_Cell]]
    facts: Sequence[Sequence[_Cell]]
    note: str

    def __repr__(self) -> str:
        def cells(row: Sequence[_Cell]) -> list[str]:
            # Three places are kept for the stars, so that the digits line up.
            return [_plain(row[0]), *(_plain(cell) + " " * _room(cell) for cell in row[1:])]

        rows = [cells(row) for row in (*self.estimates, *self.facts)]
        head, *lines = grid(cells(self.header), rows, labels=1).splitlines()
        rule, middle = "-" * max(map(len, (head, *lines))), len(self.estimates)
        return "\n".join([head, rule, *lines[:middle], rule, *lines[middle:], rule, self.note])

    def to_markdown(self) -> str:
        """A pipe table, as GitHub and Pandoc read it."""
        rows = [list(map(_markdown, row)) for row in (self.header, *self.estimates, *self.facts)]
        rows.insert(1, [":--", *["--:"] * (len(self.header) - 1)])
        lines = [f"| {' | '.join(row)} |" for row in rows]
        return "\n".join([*lines, "", _markdown(self.note), ""])

    def to_latex(self) -> str:
        """A `tabular`, which needs no package."""
        lines = [rf"\begin{{tabular}}{{l{'c' * (len(self.header) - 1)}}}", r"\hline"]
        for part in ([self.header], self.estimates, self.facts):
            lines += [*(" & ".join(map(_latex, row)) + r" \\" for row in part), r"\hline"]
        for note in re.split(r"(?<=\.) ", self.note):
            lines.append(
                rf"\multicolumn{{{len(self.header)}}}{{l}}{{\footnotesize {_latex(note)}}} \\"
            )
        return "\n".join([*lines, r"\end{tabular}", ""])

    def to_html(self) -> str:
        """A `<table>`."""

        def line(row: Sequence[_Cell], tag: str = "td") -> str:
            cells = "".join(f"<{tag}>{_html(cell)}</{tag}>" for cell in row[1:])
            return f'<tr><th style="text-align: left">{_html(row[0])}</th>{cells}</tr>'

        lines = [
            '<table class="tex2jax_ignore mathjax_ignore" style="text-align: right">',
            f"<thead>{line(self.header, 'th')}</thead>",
            *("<tbody>", *map(line, self.estimates), "</tbody>"),
            *("<tbody>", *map(line, self.facts), "</tbody>"),
            f'<tfoot><tr><td colspan="{len(self.header)}" style="text-align: left">'
            f"{_html(self.note)}</td></tr></tfoot>",
        ]
        return "\n".join([*lines, "</table>", ""])

    def _repr_html_(self) -> str:
        return self.to_html()


def regression_table(
    fits: Any,
    *,
    hide: str | Iterable[str] = (),
    labels: Mapping[str, str] | None = None,
    stars: bool = True,
    digits: int = 3,
) -> RegressionTable:
    """Linear fits side by side: each estimate above its standard error, and then the fits' facts.

    Parameters
    ----------
    fits : list or dict of Fit or linear estimators
        A dict's keys head the columns. A fit of several quantiles gets a column for each.
    hide : str or list of str
        Terms to show as one line of "yes", such as the `"firm"` of fixed effects.
    labels : dict, optional
        Other names to print for coefficients, hidden terms and targets.
    stars : bool
        Whether to mark p below 0.05, 0.01 and 0.001.
    digits : int
        The decimals. A small standard error gets more, so that it shows this many digits.

    Returns
    -------
    RegressionTable
        It prints as text, and has `to_markdown()`, `to_latex()` and `to_html()`. Names stay text
        in all of them.
    """
    digits, hidden = whole(digits, "digits", 1), [hide] if isinstance(hide, str) else list(hide)
    headings, columns = zip(*_columns(fits), strict=True)
    summaries = [fit.summary() for fit in columns]
    covered = {term: [_features_of(fit, term) for fit in columns] for term in hidden}
    for term, features in covered.items():
        if not any(features):
            raise InputError(f"No fit has a term {quote(term)} to hide.")

    def label(name: str) -> str:
        return str((labels or {}).get(name, name))

    cells: dict[str, list[tuple[_Cell, _Cell]]] = {}
    for place, summary in enumerate(summaries):
        left_out = {name for features in covered.values() for name in features[place]}
        for name, estimate, stderr, p in zip(
            summary.names, summary.estimate, summary.stderr, summary.p, strict=True
        ):
            if name not in left_out:
                row = cells.setdefault(name, [("", "")] * len(columns))
                row[place] = _estimate(estimate, stderr, p, digits, stars)
    estimates = []
    for name, row in cells.items():
        estimates += [[label(name), *(top for top, _ in row)], ["", *(below for _, below in row)]]

    facts: list[Sequence[_Cell]] = [
        *([label(term), *("yes" if f else "" for f in found)] for term, found in covered.items()),
        ["Target", *(label(fit.encoding_.target) for fit in columns)],
        ["Model", *map(_model, columns)],
        ["Errors", *(summary.errors for summary in summaries)],
        ["Rows", *(f"{summary.n_rows:,}" for summary in summaries)],
        ["Weights", *map(_weights, columns)],
    ]
    for kind in dict.fromkeys(summary.r_squared_name for summary in summaries):
        shares = [s.r_squared if s.r_squared_name == kind else math.nan for s in summaries]
        figures = ["" if math.isnan(share) else _Figure(f"{share:.3f}") for share in shares]
        facts.append([kind[:1].upper() + kind[1:], *figures])
    key = ", ".join(f"{'*' * k} p < {p:g}" for k, p in enumerate(_STARS, 1))
    note = "Standard errors in parentheses." + f" {key}." * stars
    return RegressionTable(["", *headings], estimates, [row for row in facts if any(row[1:])], note)


def _columns(fits: Any) -> list[tuple[str, Fit]]:
    """A heading and a fit for each column."""
    is_named = isinstance(fits, Mapping)
    if not is_named:
        fits = fits if isinstance(fits, Iterable) and not isinstance(fits, str) else [fits]
        fits = {f"({place})": fit for place, fit in enumerate(fits, 1)}
    columns: list[tuple[str, Fit]] = []
    for heading, fit in fits.items():
        if entry_of(fit):
            fit._require_fitted()
            names = getattr(fit, "feature_names_in_", [f"x{k}" for k in range(fit.n_features_in_)])
            fit = Fit(fit, getattr(fit, "encoding_", None) or Encoding.of_numbers(list(names)))
        if not (isinstance(fit, Fit) and fit.is_linear):
            kind = fit.title if isinstance(fit, Fit) else type(fit).__name__
            raise InputError(f"regression_table takes linear fits, and {heading} is {kind}.")
        for suffix, each in fit.split().items():
            own = f"{heading}{suffix.replace('_', ' ')}" if is_named else f"({len(columns) + 1})"
            columns.append((own, each))
    if not columns:
        raise InputError("regression_table needs at least one fit.")
    return columns


def _weights(fit: Fit) -> str:
    """Their kind. For counts their sum, which is the number of observations."""
    known = fit.model._settled()
    if known.weight_type != "counts":
        return str(known.weight_type)
    return "" if known.weight == known.n_rows else f"counts, {known.weight:,.0f} in all"


def _features_of(fit: Fit, name: str) -> set[str]:
    encoding = fit.encoding_
    for term in encoding.terms:
        if name in term_names([encoding.factors[place] for place in term.factors]):
            return set(encoding.features_of(term))
    return {name} & {"intercept"} if fit.model.fit_intercept else set()


def _model(fit: Fit) -> str:
    name = fit.title.removesuffix(" regression")
    return f"{name} {fit.model.quantile:g}" if hasattr(fit.model, "quantile") else name


def _estimate(estimate: float, stderr: float, p: float, digits: int, stars: bool) -> Any:
    """The two cells of a coefficient, to the same decimal place."""
    size = stderr if 0 < stderr < math.inf else abs(estimate) or 1.0
    needed = digits - 1 - math.floor(math.log10(size))
    style = f"z.{max(needed, digits) if needed >= 0 else 0}f"
    if needed > max(_MOST_DECIMALS, digits) or max(abs(estimate), size) >= _LARGEST:
        style = f"z.{digits - 1}e"
    marks = sum(p < level for level in _STARS) if stars else 0
    below = "" if np.isnan(stderr) else _Figure(f"({stderr:{style}})")
    return _Figure(format(estimate, style), int(marks)), below


def _plain(cell: _Cell) -> str:
    """On one line, with no control characters."""
    if isinstance(cell, _Figure):
        return cell.text + "*" * cell.stars
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", cell)


def _room(cell: _Cell) -> int:
    return len(_STARS) - (cell.stars + cell.text.endswith(")") if isinstance(cell, _Figure) else 0)


def _markdown(cell: _Cell) -> str:
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", _plain(cell)), quote=False)


def _latex(cell: _Cell) -> str:
    if isinstance(cell, _Figure):
        number = re.sub(r"e\+?(-?)0*(\d+)", r"$\\times 10^{\1\2}$", cell.text)
        return re.sub("^-", "$-$", number) + f"$^{{{'*' * cell.stars}}}$" * bool(cell.stars)
    text = "".join(_LATEX.get(sign, sign) for sign in _plain(cell))
    # After the \\ that ends a row, [ and * would be its arguments. -- would be a dash.
    return re.sub(r"^ ?(?=[\[*])|(?<=-)(?=-)", "{}", text)


def _html(cell: _Cell) -> str:
    if isinstance(cell, _Figure):
        return cell.text + f"<sup>{'*' * cell.stars}</sup>" * bool(cell.stars)
    return html.escape(_plain(cell))
