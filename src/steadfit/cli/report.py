"""One self-contained HTML page of tables and pictures."""

import base64
import io
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import steadfit
from steadfit.cli.console import note, printable
from steadfit.storage.atomic import replacing

# Below this, a tick is best in full: it may be a year.
_LARGE_TICK = 20_000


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
    for each in figure.axes:  # A colour bar is one too.
        _shorten_ticks(each.xaxis)
        _shorten_ticks(each.yaxis)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=200)
    return base64.b64encode(image.getvalue()).decode()


def _shorten_ticks(side: Any) -> None:
    """Write 250k and 1.2M, where the digits would collide or a 1e6 would stand in the corner."""
    from matplotlib.ticker import ScalarFormatter

    low, high = sorted(side.get_view_interval())
    size = max(-low, high)
    is_plain = type(side.get_major_formatter()) is ScalarFormatter
    # Over a narrow range the ticks need all their digits, or an offset.
    if is_plain and _LARGE_TICK <= size < 1e15 and high - low > size / 100:
        power = (len(f"{size:.0f}") - 1) // 3
        unit = ("k", "M", "bn", "tn")[min(power, 4) - 1]
        scale = 1000 ** min(power, 4)
        side.set_major_formatter(lambda value, _: f"{value / scale:g}{unit}" if value else "0")
