"""Writes the user's rows back out with results beside them, and guards what may be written to."""

import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl

from steadfit._base.errors import InputError
from steadfit._base.text import count, listing, quote
from steadfit.cli.console import note
from steadfit.storage.atomic import descriptor_of, replacing, watched
from steadfit.tables import Table
from steadfit.tables.layout import name_key

_SUFFIXES = {
    "--out": (".csv", ".tsv", ".txt", ".xlsx", ".parquet"),
    "--plot": (".png", ".svg", ".pdf"),
}
_SHEET_ROWS, _SHEET_TEXT = 1_048_575, 32_767
_WIDEST_COLUMN = 60
_FORMULA = r"^(?:[\s\x00]*[-+=@＋－＝＠]|[\t\r])"
# A sign, then digits and at most a unit: nothing there can call a function or name a cell.
_SIGNED_NUMBER = r"^ *(?:-+|[-+] ?\p{Sc}?[.,]?\d[\d.,'’\s]*(?:[eE][-+]?\d+)?[\p{L}\p{Sc}%°]*) *$"


def check_destinations(inputs: Collection[str | None], **outputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or would replace an input."""
    taken: dict[Path, str] = {}
    for key, file in outputs.items():
        option = f"--{key}"
        if file is None or (file, option) == ("-", "--out"):
            continue
        path = Path(file)
        if file == "-" or path.is_dir():
            raise InputError(f"{option} needs the name of a file, not {quote(file)}.")
        if any(_is_same(source, path) for source in inputs if source):
            raise InputError(f"{option} would write over the input {file}: choose another name.")
        if descriptor_of(path) is None and any(_is_same(stream, path) for stream in (1, 2)):
            raise InputError(f"{option} would replace {file}, to which the shell sends the output.")
        if not path.resolve().parent.is_dir():
            raise InputError(f"The folder {path.parent} for {option} does not exist.")
        if path.suffix and path.suffix.lower() not in _SUFFIXES.get(option, [path.suffix.lower()]):
            raise InputError(f"{option} writes {listing(_SUFFIXES[option])}, not {path.suffix}.")
        if taken.setdefault(path.resolve(), option) != option:
            raise InputError(f"{taken[path.resolve()]} and {option} both name {file}.")


def _is_same(source: str | int, path: Path) -> bool:
    with suppress(OSError):
        status = os.stat(0 if source == "-" else source)
        return path.is_file() and os.path.samestat(status, path.stat())
    return False


def write_rows(table: Table, results: Mapping[str, np.ndarray], file: str) -> None:
    """Write every row that held anything, with `results` beside those that are still in `table`."""
    sheet = table.sheet
    rows = sheet.cells.select(pl.nth(sheet.cells.get_column_index(name)) for name in table.names)
    taken = set(map(name_key, table.names))
    added = []
    for wanted, values in results.items():
        name, repeat = wanted, 1
        while name in taken:
            repeat += 1
            name = f"{wanted}_{repeat}"
        if name != wanted:
            note(f"{table.name} has a column {quote(wanted)}, so the new one is {quote(name)}.")
        column = pl.Series(name, values, nan_to_null=True)
        added.append(column.clear(rows.height).scatter(table.positions, column))
    rows = rows.hstack(added)
    if len(table.filled) < rows.height:
        rows = rows[table.filled]

    suffix = Path(file).suffix.lower()
    if file == "-":
        sys.stdout.flush()
        with watched(sys.stdout.buffer, "standard output") as stream:
            _write_text(rows, table, stream, sheet.separator, may_mark=False)
        return
    with replacing(file) as stream:
        if suffix == ".xlsx":
            _write_workbook(_typed(rows, table), stream)
        elif suffix == ".parquet":
            _typed(rows, table).write_parquet(stream)
        else:
            by_suffix = {".tsv": "\t", ".csv": ";" if sheet.separator == ";" else ","}
            _write_text(rows, table, stream, by_suffix.get(suffix, sheet.separator), may_mark=True)
    note(f"Wrote {count(rows.height, 'row')} to {file}.")


def _write_text(
    rows: pl.DataFrame, table: Table, stream: BinaryIO, separator: str | None, *, may_mark: bool
) -> None:
    """Write in the input's own dialect, with an apostrophe before any text that could run."""
    _refuse_nested(rows)
    columns = [_defused(_as_text(column)) for column in rows]
    names = _defused(pl.Series(rows.columns))
    texts = [names, *(column for column in columns if column.dtype == pl.String)]
    needs_bom = may_mark and table.sheet.needs_bom
    needs_bom = needs_bom and any(text.str.contains(r"[^\x00-\x7f]").any() for text in texts)
    pl.DataFrame(list(map(pl.Series.alias, columns, names))).write_csv(
        stream,
        separator=separator if separator in ("\t", ";", "|") else ",",
        decimal_comma=table.sheet.separator is not None and table.decimal == ",",
        include_bom=needs_bom,
    )


def _refuse_nested(rows: pl.DataFrame) -> None:
    for name, dtype in rows.schema.items():
        if dtype.is_nested() or dtype == pl.Binary:
            raise InputError(f"Only a .parquet file can hold the {dtype} in {quote(name)}.")


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    return column.cast(pl.String) if column.dtype in (pl.Categorical, pl.Enum) else column


def _defused(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    could_run = column.str.contains(_FORMULA) & ~column.str.contains(_SIGNED_NUMBER)
    return ("'" + column).zip_with(could_run, column) if could_run.any() else column


def _typed(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Give a text column the type of number or date where every cell survives the change."""
    columns = []
    for column in rows:
        if column.dtype == pl.String and column.count():
            column = _typed_column(column, table)
        columns.append(column)
    return pl.DataFrame(columns)


def _typed_column(text: pl.Series, table: Table) -> pl.Series:
    cells = text.str.strip_chars().replace("", None)
    parsed, mark = table.parsed(text.name), table.mark(text.name)
    is_code = cells.str.contains(r"^[-+]?(?:0\d|\d{16,}$)|^\+\d+$").any()
    if mark and not (parsed.unit or parsed.flags or is_code):
        numbers = parsed.by_mark[mark].gather(table.filled).alias(text.name)
        if numbers.count() == cells.count() and numbers.is_finite().all():
            is_whole = (numbers % 1 == 0).all() and (numbers.abs() < 1e15).all()
            return numbers.cast(pl.Int64) if is_whole else numbers
    if cells.str.contains(r"^\d{4}-\d\d-\d\d$").all():
        times = cells.str.to_date("%Y-%m-%d", strict=False)
    elif cells.str.contains(r"^\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?$").all():
        full = cells.str.replace(r"^.{10}$", "${0} 00:00:00")
        times = full.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
    else:
        return text
    return times if times.count() == cells.count() else text


def _write_workbook(rows: pl.DataFrame, stream: BinaryIO) -> None:
    from tempfile import TemporaryDirectory

    import xlsxwriter

    _refuse_nested(rows)
    if rows.height > _SHEET_ROWS:
        raise InputError(
            f"A workbook holds {_SHEET_ROWS:,} rows, not {rows.height:,}: write a CSV."
        )
    rows = pl.DataFrame(list(map(_fit_for_workbook, rows)))
    options = {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}
    with TemporaryDirectory(prefix="steadfit-") as folder:  # For the library's drafts.
        options |= {"constant_memory": True, "use_zip64": True}
        book = xlsxwriter.Workbook(stream, {**options, "tmpdir": folder})
        _fill_sheet(book, rows)
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


def _fill_sheet(book: Any, rows: pl.DataFrame) -> None:
    sheet = book.add_worksheet()
    # The general `write` takes "{=...}" for a formula whatever the options say.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    sheet.freeze_panes(1, 0)
    styles = [
        book.add_format({"num_format": "yyyy-mm-dd" + " hh:mm:ss" * (dtype != pl.Date)})
        if dtype in (pl.Date, pl.Datetime)
        else None
        for dtype in rows.dtypes
    ]
    for index, (name, dtype) in enumerate(rows.schema.items()):
        width = max(len(name) + 2, 20 if dtype == pl.Datetime else 12)
        sheet.set_column(index, index, min(width, _WIDEST_COLUMN))
    sheet.write_row(0, 0, rows.columns, book.add_format({"bold": True}))
    for number, row in enumerate(rows.iter_rows(), 1):
        for index, cell in enumerate(row):
            sheet.write(number, index, cell, styles[index])


def _fit_for_workbook(column: pl.Series) -> pl.Series:
    """Text in place of whatever a workbook's own types would round or cannot hold."""
    column, dtype = _as_text(column), column.dtype
    for text in (pl.Series([column.name]), *([column] if dtype == pl.String else [])):
        # A workbook counts in UTF-16, where an emoji takes two places.
        length = text.str.len_chars() + text.str.count_matches(r"[^\x00-\x{ffff}]")
        if (length > _SHEET_TEXT).any():
            raise InputError(
                f"A cell in {quote(column.name)} is too long for a workbook: write a CSV."
            )
    is_long = dtype.is_numeric() and not dtype.is_float() and (column.abs() >= 10**15).any()
    is_early = dtype in (pl.Date, pl.Datetime) and (column.dt.year() <= 1900).any()
    is_long = is_long or (dtype.is_float() and column.is_infinite().any())
    if is_long or is_early or dtype == pl.Time or getattr(dtype, "time_zone", None):
        return column.cast(pl.String)
    return column
