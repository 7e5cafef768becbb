"""Hides a formula's names and strings from the parsers.

A column may be called `floor area`, `Sepal.Length` or `yield`, and a level may hold a bracket.
Neither formulaic's parser nor Python's takes all of those, so each sees a plain word in its place.
"""

import ast
import re
from collections.abc import Callable, Collection
from math import pi

from steadfit._base.errors import InputError

#: The words that are no column's name, unless they are in backticks.
CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False, "pi": pi, "np.pi": pi}
_RESERVED = {*CONSTANTS, "and", "or", "not", "in"}

# \w lacks the marks that are the vowels of Hindi and Thai, or accents typed apart.
_WORD = r"[^\W\d][\w.\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u109f\u1780-\u17d3]*"
_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_PIECE = re.compile(
    rf"`(?P<quoted>(?:[^`]|``)*)`|Q\(\s*(?P<looked_up>{_STRING})\s*\)|(?P<string>{_STRING})"
    r"|(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"  # A number, lest its exponent pass for a name.
    rf"|(?P<word>{_WORD})(?P<use>\s*(?:\(|=(?!=)))?|\^|#"
)
_MASK = re.compile(r"\b_[cs]\d+\b")


def written(name: str) -> str:
    """A column's name as a formula has it: in backticks unless it is one plain word."""
    is_plain = re.fullmatch(_WORD, name) and name not in _RESERVED
    return name if is_plain else "`" + name.replace("`", "``") + "`"


class Masks:
    """The words that stand in for one text's names and strings.

    A reserved word that is among `names` means that column.
    """

    def __init__(self, names: Collection[str] = ()) -> None:
        self._reserved = _RESERVED.difference(names)
        self._masks: dict[tuple[str, str], str] = {}
        self.columns: dict[str, str] = {}
        self.strings: dict[str, str] = {}

    def hide(self, text: str) -> str:
        """`text` with its masks on, and with R's `^` as `**`."""
        return _PIECE.sub(self._hidden, text)

    def column(self, name: str) -> str:
        """The mask of a column."""
        mask = self._masks.setdefault(("c", name), f"_c{len(self._masks)}")
        self.columns[mask] = name
        return mask

    def show(self, masked: str, spell: Callable[[str], str] = written) -> str:
        """The reverse of `hide`, with each name as `spell` gives it."""

        def shown(match: re.Match[str]) -> str:
            mask = match[0]
            return (
                spell(self.columns[mask]) if mask in self.columns else self.strings.get(mask, mask)
            )

        return _MASK.sub(shown, masked)

    def _hidden(self, piece: re.Match[str]) -> str:
        if piece["string"]:
            mask = self._masks.setdefault(("s", piece[0]), f"_s{len(self._masks)}")
            self.strings[mask] = piece[0]
            return mask
        if piece["quoted"] is not None:
            return self.column(piece["quoted"].replace("``", "`"))
        if piece["looked_up"]:
            return self.column(unquoted(piece["looked_up"]))
        if piece["word"] and not piece["use"] and piece["word"] not in self._reserved:
            return self.column(piece["word"])
        if piece["use"]:
            return piece["word"] + piece["use"].strip() if "(" in piece["use"] else piece[0]
        if piece[0] == "#":  # Python would take the rest for a comment.
            raise InputError("A name with # in it goes in backticks, as in `order #`.")
        return "**" if piece[0] == "^" else piece[0]


def names_in(text: str) -> list[str]:
    """The columns that a formula mentions, whether or not it is sound."""
    masks = Masks()
    masks.hide(text)
    return list(masks.columns.values())


def unquoted(string: str) -> str:
    """The text that a quoted string stands for."""
    try:
        return str(ast.literal_eval(string))
    except (SyntaxError, ValueError):
        return string[1:-1]
