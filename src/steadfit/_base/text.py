"""Plain text for summaries and messages: tables, lists and counts."""

import re
from collections.abc import Sequence

_POWER = re.compile(r"[-+]?\d(?:\.\d+)?e\+(?:0\d|1[01])")


def grid(header: Sequence[str], rows: Sequence[Sequence[str]], *, labels: int = 0) -> str:
    """Aligned columns. The first `labels` are set left, and the rest right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < labels else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, *rows)
    )


def in_full(figure: str) -> str:
    """A rounded figure such as 4.484e+04 as 44840, up to a million million."""
    sign = "+" * figure.startswith("+")
    return f"{float(figure):{sign}.0f}" if _POWER.fullmatch(figure) else figure


def quote(cell: object) -> str:
    """A cell or name in quotes, cut to a readable length."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(items: Sequence[object], most: int = 8) -> str:
    """'a, b and c', or the first few and a count of the rest."""
    words = [str(item) for item in items[:most]]
    if len(items) > most:
        words.append(f"{len(items) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def count(number: int, noun: str) -> str:
    """'1 row' or '2 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
