"""The options that several commands take, and the means to declare them once."""

import inspect
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from steadfit._base.errors import InputError
from steadfit._base.text import quote

Command = Callable[..., None]


def option(help: str, metavar: str | None = None, **more: Any) -> Any:
    """An option whose help says what its default is."""
    return Option(help=help, metavar=metavar, show_default=False, **more)


TABLE = "A CSV, TSV, xlsx, ods or Parquet file, or - for standard input."
File = Annotated[str, Argument(help=TABLE, metavar="FILE")]
Y = Annotated[str, option("The column to explain.", "COL")]
X = Annotated[
    list[str] | None,
    option("Columns that explain it. Default: all that do not just identify rows.", "COL ..."),
]
Out = Annotated[
    str | None,
    option("Write the rows with the results to a .csv, .tsv, .xlsx or .parquet, or -.", "FILE"),
]
Report = Annotated[str | None, option("Write a self-contained HTML report.", "FILE")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Level = Annotated[float, Option(help="The confidence level.", metavar="P")]
Span = Annotated[float | None, option("The share of rows in each local fit. Default: chosen.", "S")]
Degree = Annotated[int | None, option("Local: degree 0, 1 or 2. Default: 1.", "N")]
Tolerance = Annotated[
    float | None,
    option("Local: go faster, within this share of sd(y), such as 0.01. Default: exact.", "T"),
]


def with_options(
    name: str, gather: Callable[..., Any], without: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Give a command the options that `gather` declares, and pass it their result as `name`."""
    group = [p for p in inspect.signature(gather).parameters.values() if p.name not in without]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def expanded(**values: Any) -> None:
            gathered = gather(**{parameter.name: values.pop(parameter.name) for parameter in group})
            command(**values, **{name: gathered})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != name]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *group)]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {p.name: p.annotation for p in parameters}
        return expanded

    return decorate


class ListsCommand(TyperCommand):
    """Takes `--cluster a b` for `--cluster a --cluster b`, where the help shows "COL ..."."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = {name: p for p in self.params for name in p.opts if name.startswith("-")}
        spelled, last, owed, has_file = [], "", 0, False
        for word in args:
            name, _, value = word.partition("=")
            if owed:  # The values of the last option.
                owed -= 1
            elif name in options:
                is_whole = value or getattr(options[name], "is_flag", False)
                last, owed = name, 0 if is_whole else options[name].nargs
            elif not has_file:
                last, has_file = "", True
            elif last and str(options[last].metavar).endswith("...") and not word.startswith("-"):
                spelled.append(last)
            spelled.append(word)
        return super().parse_args(ctx, spelled)


def command(name: str) -> Any:
    """The module that does a command's work."""
    return import_module(f"steadfit.cli.{name}")


def given(**settings: Any) -> dict[str, Any]:
    """The settings that the user gave. The rest keep their defaults in the library."""
    return {name: value for name, value in settings.items() if value is not None}


def columns(x: list[str] | None, more: list[str]) -> list[str]:
    """`--x a b` is `--x a --x b`."""
    if more and not x:
        raise InputError(
            f"{quote(more[0])} follows no option: put quotes round a name with spaces."
        )
    return [*(x or []), *more]
