"""A summary's notes, which are written at the fit and get their names when they are shown."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from steadfit._base.text import listing


class Note(NamedTuple):
    """A sentence in which "{}" stands for a list of terms, or else of training rows."""

    text: str
    terms: tuple[int, ...] = ()  #: 0 is the intercept, and j + 1 is column j of X.
    rows: tuple[int, ...] = ()

    def worded(self, names: Sequence[str], labels: Any) -> str:
        """The sentence, given the name of each term, and perhaps a label for each row."""
        if self.terms:
            return self.text.replace("{}", listing([names[term] for term in self.terms], 12))
        if self.rows:
            rows = [row if labels is None else labels[row] for row in self.rows]
            return self.text.replace("{}", listing(list(dict.fromkeys(rows)), 12))
        return self.text
