"""One self-contained HTML page of tables and pictures."""

import base64
import io
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import steadfit
from steadfit.cli.console import note, printable
from steadfit.storage.atomic import replacing


class Grid(NamedTuple):
    """A table of text. Its first `labels` columns are words, and the rest numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1


class Picture(NamedTuple):
    """A caption, and a function that draws on the `ax` that it is given as a keyword."""

    title: str
    caption: str
    draw: Callable[..., Any]


def write_report(
    file: str,
    title: str,
    source: str,
    facts: dict[str, str],
    grids: Sequence[Grid],
    pictures: Sequence[Picture],
    notes: Sequence[str],
) -> None:
    """Write the page. All text is escaped, and the page may run no script and fetch nothing."""
    import jinja2

    template = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(template).render(
        title=title,
        source=source,
        facts=facts,
        grids=[grid for grid in grids if grid.rows],
        pictures=[(picture, _render(picture)) for picture in pictures],
        notes=notes,
        version=steadfit.__version__,
    )
    with replacing(file) as stream:
        stream.write(printable(page).encode(errors="replace"))
    note(f"Wrote the report to {file}.")


def _render(picture: Picture) -> str:
    """A PNG, whose size does not grow with the rows, in Base64."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4.8, 3.5), layout="constrained")
    ax = figure.add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    picture.draw(ax=ax)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=200)
    return base64.b64encode(image.getvalue()).decode()
