"""Tables as plain text, for summaries and the command line."""

from collections.abc import Sequence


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
