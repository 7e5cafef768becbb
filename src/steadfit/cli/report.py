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


class Page(NamedTuple):
    """What a report says, from the top down."""

    title: str
    lines: Sequence[str]
    facts: dict[str, str]
    #: What qualifies the result, and so comes before it.
    cautions: Sequence[str]
    #: The first stands above the pictures, and the others below.
    grids: Sequence[Grid]
    pictures: Sequence[Picture]
    #: How the table was read.
    notes: Sequence[str]


def write_report(file: str, page: Page) -> None:
    """Write the page. All text is escaped, and the page may run no script and fetch nothing."""
    import jinja2

    template = files(__package__).joinpath("report.html.jinja").read_text("utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    images = [(picture, _render(picture)) for picture in page.pictures]
    text = environment.from_string(template).render(
        page=page, images=images, version=steadfit.__version__
    )
    with replacing(file) as stream:
        stream.write(printable(text).encode(errors="replace"))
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
