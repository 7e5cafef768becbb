"""The commands and their options, one module each. Nothing heavy is imported until one runs."""

from typing import Annotated

import typer

import steadfit
from steadfit.cli.console import show
from steadfit.cli.options import compare, decompose, fit, predict, smooth, warm
from steadfit.cli.options.shared import ListsCommand

# Rich's help pages would take longer to load than all the rest.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
# Such a command takes `--x a b`, and finds "b" in its context.
_TAKES_LISTS = {"allow_extra_args": True}

app.command(context_settings=_TAKES_LISTS, cls=ListsCommand)(fit.fit)
app.command()(predict.predict)
app.command()(smooth.smooth)
app.command(cls=ListsCommand)(decompose.decompose)
app.command(context_settings=_TAKES_LISTS)(compare.compare)
app.command()(warm.warm)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        show(f"steadfit {steadfit.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Robust and local regression for tables. Try: steadfit compare"""
