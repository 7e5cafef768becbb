"""Damaged and odd files give a table or a message, and never a number that is not in them."""

import datetime as dt
import gzip
import io
import os
import random
import re
import unicodedata
import zipfile
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

import steadfit
from steadfit._base.errors import InputError
from steadfit.tables import Reading, open_table
from steadfit.tables.columns import read_column
from steadfit.tables.dates import read_clock, read_dates
from steadfit.tables.numbers import read_numbers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

#: Set STEADFIT_FUZZ=20 for a search twenty times as long.
EFFORT = int(os.environ.get("STEADFIT_FUZZ", 1))
TEXTS = [
    "x,y\n1,2.5\n2,4.5\n3,-6.25\n4,8\n5,-999\n",
    'Title\n\nday;who;sum\n;;CHF\n3.4.2024;"a;b";1.234,5\n13.4.2024;c;7,25\nTotal;;1241,75\n',
    '# note\n# t  who  v\n06:00  "a b"  3.9\n07:30  c  ***\n08:15  d  4.25\n',
    ",A,,B\nyear,lo,hi,lo\n20211229,1%,$2,3 p\n20211230,4%,$5,6\n20211231,7%,(8),9\n",
    "3/31/55\t1\tyes\n3/31/60\t2\tno\n3/31/89\t5\tno\n",
]
PIECES = [*",;\t| \n\r\"'#.-+:%$()/*\0\x1f", "\n\n", "NA", "x^", "é", "²", "\ufeff", "7", "00", "k"]
OPTIONS = [{}] * 6 + [{"header": 0}, {"header": 2}, {"decimal": ","}, {"dates": "ymd"}]
OPTIONS += [{"missing": ["7", "k"]}, {"columns": [2]}, {"columns": ["y"]}, {"categories": [1]}]


def significant(digits):
    return re.sub(r"\D", "", digits).strip("0")


def digits_of(number):
    return significant(f"{Decimal(repr(number)):f}")


def mutated(rng, text, pieces):
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        start = rng.randrange(len(text) + 1)
        stop = start + rng.choice([0, 0, 1, 1, 5, 30])
        text = text[:start] + rng.choice([*pieces, text[:0], text[stop : stop + 9]]) + text[stop:]
    return text


def attempt(path, content, **options):
    path.write_bytes(content)
    try:
        return steadfit.read_table(path, **options)
    except InputError:
        return None
    except BaseException as error:
        error.add_note(f"While reading {content!r} with {options}")
        raise


def test_text_files(tmp_path):
    rng, read = random.Random(0), 0
    for _ in range(120 * EFFORT):
        text = mutated(rng, rng.choice(TEXTS), PIECES)
        options = rng.choice(OPTIONS)
        frame = attempt(tmp_path / "t", text.encode(), **options)
        if frame is None:
            continue
        read += 1
        runs = [re.sub(r"\D", "", run) for run in re.findall(r"[0-9][0-9.,'\" ]*", text)]
        for column in frame.select(pl.selectors.numeric()):
            for number in column.drop_nulls():
                assert not digits_of(number) or any(digits_of(number) in run for run in runs), text
        if options:
            continue
        table = open_table(str(tmp_path / "t"), Reading())
        for name in table.names:
            try:
                read_column(table, name, rng.choice(["number", "date", "time", "category"]))
                table.style(name)
            except InputError:
                continue
    assert read > 24 * EFFORT


def test_workbooks_and_packed_files(tmp_path):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["g", "t", "y"])
        sheet.merge_range("A2:A4", "a")
        sheet.write_column("B2", [0.25, 0.5, 0.75], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column("C2", [1.5, 2.5, 4])
    with zipfile.ZipFile(data) as book:
        parts = {name: book.read(name).decode() for name in book.namelist()}
    rng, read = random.Random(0), 0
    for _ in range(40 * EFFORT):
        name = rng.choice(["xl/worksheets/sheet1.xml"] * 4 + ["xl/workbook.xml"])
        changed = io.BytesIO()
        with zipfile.ZipFile(changed, "w") as book:
            for part, xml in parts.items():
                pieces = ["9999", "ZZ", "-", "0", '"', "<", ":", "e99"]
                book.writestr(part, mutated(rng, xml, pieces) if part == name else xml)
        read += attempt(tmp_path / "t", changed.getvalue()) is not None
        packed = rng.choice([data.getvalue(), gzip.compress(TEXTS[0].encode(), mtime=0)])
        attempt(tmp_path / "t", mutated(rng, packed, [b"\0", b"\xff", b"\x01"]))
    assert read > 3 * EFFORT


def test_a_number_has_the_digits_and_the_sign_of_its_cell():
    rng = random.Random(0)
    pieces = [*"0123456789" * 3, *".,' -−+()$%*k²½①:/", " p", "１", "000"]
    cells = ["".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(20_000 * EFFORT)]
    read = 0
    for marked in ("", "%", "$", "k"):
        group = [
            cell for cell in cells if (marked in cell if marked else not set(cell) & set("%$k"))
        ]
        for numbers in read_numbers(pl.Series(group), point_is_decimal=False).by_mark.values():
            for cell, number in zip(group, numbers, strict=True):
                if number:
                    read += 1
                    typed = "".join(str(unicodedata.decimal(c, "")) for c in cell)
                    assert digits_of(number) == significant(typed) or len(typed) > 15, cell
                    assert number > 0 or set(cell) & set("-−("), cell
    assert read > 5_000 * EFFORT


def test_a_date_or_time_has_the_fields_of_its_cell():
    rng = random.Random(0)
    seeds = ["2024-03-31", "3/4/25", "31 Mar 2025", "13.04.2024", "36:15:00", "6:30"]
    cells = [mutated(rng, rng.choice(seeds), [*"0129-/.: "]) for _ in range(3_000 * EFFORT)]
    read = 0
    for dates in read_dates(pl.Series(cells), None).values():
        for cell, day in zip(cells, dates.values.dt.date().to_physical(), strict=True):
            if day is not None and ":" not in cell and day > -719_000:
                read += 1
                date = dt.date(1970, 1, 1) + dt.timedelta(day)
                fields = {int(field) for field in re.findall(r"\d+", cell)}
                assert fields & {date.year, date.year % 100} or f"{date:%m%d}" in cell, cell
                assert date.day in fields | {1} or f"{date:%m%d}" in cell, cell
    for cell, span in zip(cells, read_clock(pl.Series(cells)), strict=True):
        if span is not None and "." not in cell:
            fields = [*map(int, cell.strip("- ").split(":")), 0]
            assert abs(span) == dt.timedelta(hours=fields[0], minutes=fields[1], seconds=fields[2])
    assert read > 100 * EFFORT
