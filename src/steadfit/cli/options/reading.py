"""The options that settle how a table is read."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from steadfit.cli.options.shared import option, with_options

if TYPE_CHECKING:
    from steadfit.tables import Reading


def _reading(
    sheet: Annotated[str | None, option("A workbook's sheet, or a zip's file.", "NAME")] = None,
    header: Annotated[
        int | None,
        option("The row that names the columns, or 0 for none. Default: found.", "ROW", min=0),
    ] = None,
    encoding: Annotated[
        str | None, option("The text encoding, such as shift_jis, gbk or cp1251.", "NAME")
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, option("The decimal mark, if 1,234 could be either.")
    ] = None,
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, option("The order, if 03/04/2025 could be either.")
    ] = None,
    missing: Annotated[
        list[str] | None,
        option("A cell that means no value, such as -999. May be repeated.", "CODE"),
    ] = None,
    keep_codes: Annotated[
        bool, Option("--keep-codes", help="Read values such as -999 as data.")
    ] = False,
    category: Annotated[
        list[str] | None, option("Take this column's cells as categories. May be repeated.", "COL")
    ] = None,
    keep_totals: Annotated[
        bool, Option("--keep-totals", help="Read rows that look like totals as data.")
    ] = False,
) -> "Reading":
    from steadfit.tables import Reading

    return Reading(
        sheet=sheet,
        header=header,
        encoding=encoding,
        decimal={"point": ".", "comma": ",", None: None}[decimal],
        dates=dates,
        missing=tuple(missing or ()),
        keep_codes=keep_codes,
        categories=tuple(category or ()),
        keep_totals=keep_totals,
    )


#: Each gives a command these options, gathered in its argument `reading`.
reads_table = with_options("reading", _reading, without=("category",))
reads_table_with_categories = with_options("reading", _reading)
