"""Tables as people save them give the clean table's values, or an error that says why not."""

import datetime as dt
import random

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from steadfit._base.errors import InputError
from steadfit.cli.design import build_design
from steadfit.tables import Reading, open_table
from steadfit.tables.columns import read_column
from steadfit.tables.formats import delimited

CLEAN = """\
région,area,price
Zürich,1200.5,3400.25
Genève,80.25,-210.5
Zürich,950,2900
Basel,2300.75,7100.5
Genève,410.5,1100
Basel,77.5,260.75
"""
X = [[0, 1, 1200.5], [1, 0, 80.25], [0, 1, 950], [0, 0, 2300.75], [1, 0, 410.5], [0, 0, 77.5]]
Y = [3400.25, -210.5, 2900, 7100.5, 1100, 260.75]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, wanted=(), verbatim=False, **options):
        path = tmp_path / "table [1].csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(str(path), Reading(**options), wanted, verbatim=verbatim)

    return read


@pytest.fixture
def column(read):
    def column(cells, separator=";", name="v", **options):
        text = f"{name}{separator}k\n" + "".join(f'"{c}"{separator}k\n' for c in cells)
        return read_column(read(text, [name], **options), name).to_list()

    return column


def design_of(table, y="price", x=()):
    return build_design(table, y, x)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        EUROPEAN,
        EUROPEAN.replace("1200", "1.200").replace("7100", "7.100").replace("2900", "2.900"),
        EUROPEAN.replace("1200", "1\xa0200").encode("cp1252"),
        CLEAN.replace("1200.5", '"1,200.5"').replace("2900", ' "2,900"'),
        CLEAN.replace("-210.5", "(210.5)"),
        CLEAN.replace("-210.5", "−210.5"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode("cp1252"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\nBasel", "\n\n,,\n  \nBasel"),
        CLEAN.replace("price", " PRICE "),
        CLEAN.replace("Genève,410", "Gene\u0300ve,410"),
        CLEAN.replace("Zürich,950", "zürich.,950"),
        "Sales, by region, 2024\nExported,2024-05-01\n\n" + CLEAN,
        "sep=;\nPlace;Figures;\n" + EUROPEAN,
        CLEAN.replace("price\n", "price\n,m²,CHF\n"),
        CLEAN + "Total,5019.5,14561\n\nSource: our books\n",
        CLEAN + ",,14561\n",
        CLEAN + "Average,836.58,2426.83\n",
        CLEAN.replace("Basel,2300", "Subtotal,2230.75,6089.75\nBasel,2300") + "Total,,14561\n",
        CLEAN.replace("price\n", "price\nAll,5019.5,14561\n"),
        CLEAN + "Basel,n/a,5\nBasel,7,\n,8,9\nBasel,#DIV/0!,3\nBasel,4\n",
    ],
)
def test_every_way_of_saving_gives_the_clean_values(read, content):
    design = design_of(read(content, ["price"]))
    assert design.encoding.features == ["région=Genève", "région=Zürich", "area"]
    assert design.X.tolist() == X
    assert design.y.tolist() == Y


def test_small_files_with_accents_decode_rightly(read):
    words = ["São", "größe", "année", "°C", "µm", "m²", "€", "Œuf", "Å", "d’Or", "ß", "É", "x"]
    rng = random.Random(0)
    for _ in range(40):
        names, label = rng.sample(words, 2), rng.choice(words)
        text = f"{names[0]};{names[1]}\n" + f"{label};1,5\n" * rng.choice([1, 3, 20])
        for encoding in ("utf-8", "utf-16", "cp1252"):
            table = read(text.encode(encoding))
            assert (table.names, table.cells(names[0])[0]) == (names, label)


@pytest.mark.parametrize("separator", ",;\t")
def test_plain_numbers_skip_text_and_agree_with_the_careful_way(read, monkeypatch, separator):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)
    values = np.random.default_rng(0).normal(size=(400, 3)) * [1, 1e-12, 1e9]
    lines = [separator.join(map(repr, row)) for row in values.tolist()]
    lines[300] = separator.join(["NA", "1", "2"])
    lines[350] = separator.join(["nan", "1", ""])
    text = "Größe\r\n" + separator.join(["a", "b", "price"]) + "\r\n" + "\r\n".join(lines)
    fast, careful = read(text.encode("cp1252")), read(text, verbatim=True)
    assert set(fast.sheet.cells.dtypes) == {pl.Float64}
    assert set(careful.sheet.cells.dtypes) == {pl.String}
    for table in (fast, careful):
        design = design_of(table)
        assert np.array_equal(np.c_[design.X, design.y], np.delete(values, [300, 350], axis=0))
        assert np.array_equal(table.row_numbers, np.delete(np.arange(3, 403), [300, 350]))


def test_a_stray_word_far_down_is_quoted_with_its_row(read):
    lines = [f"{i}.5,{i * i}" for i in range(500)]
    lines[400] = "about 7,3"
    with pytest.raises(InputError, match="'about 7' in row 403 of the column 'x'"):
        design_of(read("x,price\n\n" + "\n".join(lines)))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1,200.50", "-$3", "($4.00)", "5"], [1200.5, -3, -4, 5]),
        (["1.234,5 €", "7 €"], [1234.5, 7]),
        (["12.5%", "7%"], [0.125, 0.07]),
        (["1'234.5", "12-", "１２"], [1234.5, -12, 12]),
        (["12,34,567.5", "1e3"], [1234567.5, 1000]),
        (["3 kg", "4.5 kg", "none"], [3, 4.5, None]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["02134", "10001"], ["02134", "10001"]),
        (["None", "Attached", "NA"], ["None", "Attached", None]),
    ],
)
def test_cells(column, cells, expected):
    assert column(cells) == expected


@pytest.mark.parametrize(
    "cells",
    [["$1", "$2", "€3"], ["1 kg", "2 kg", "3 lb"], ["1.5", "2.5", "3,5"], ["1%", "2%", "3"]],
)
def test_cells_in_another_unit_or_notation_are_refused(column, cells):
    with pytest.raises(InputError, match="in row 4"):
        column(cells)


@pytest.mark.parametrize(("separator", "mark"), [(",", ","), (";", ","), (";", "."), ("\t", ".")])
def test_an_ambiguous_number_names_the_option(column, separator, mark):
    cells = [f"1{mark}234", "987"]
    with pytest.raises(InputError, match=r"row 2 .* --decimal point or --decimal comma"):
        column(cells, separator)
    assert column(cells, separator, decimal=mark) == [1.234, 987]
    assert column(cells, separator, decimal="." if mark == "," else ",") == [1234, 987]


def test_another_column_settles_the_decimal_mark(read):
    assert design_of(read("a;price\n0,5;1.234\n1,25;2.500\n")).y.tolist() == [1234, 2500]
    assert design_of(read("a;price\n0.5;1.234\n1.25;2.500\n")).y.tolist() == [1.234, 2.5]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%d %B %Y"),
        *("%b %d, %Y", "%A, %B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p", "%Y%m%d"),
        "%Y-%m-%d 02:00:00.000+02:00",
    ],
)
def test_spellings_of_dates(column, spelling):
    days = [dt.datetime(2024, 3, 4), dt.datetime(2024, 12, 31)]
    assert column([day.strftime(spelling) for day in days], name="date") == days


def test_months_quarters_and_afternoons(column):
    assert column(["2024-04", "Apr 2024", "Apr-24", "Q2 2024"]) == [dt.datetime(2024, 4, 1)] * 4
    assert column(["1st Sept 2024 1:05 pm"]) == [dt.datetime(2024, 9, 1, 13, 5)]


def test_ambiguous_and_impossible_dates(column):
    cells = ["03/04/2025", "05/04/2025"]
    with pytest.raises(InputError, match="--dates dmy or --dates mdy"):
        column(cells)
    assert column(cells, dates="dmy")[0] == dt.datetime(2025, 4, 3)
    assert column(cells, dates="mdy")[0] == dt.datetime(2025, 3, 4)
    with pytest.raises(InputError, match="'2025-02-30' in row 4"):
        column(["2025-02-27", "2025-02-28", "2025-02-30"])
    with pytest.raises(InputError, match="order mdy"):
        column(["13/04/2025", "14/04/2025"], dates="mdy")


def test_only_identifiers_and_sparse_remarks_are_left_out(read):
    rows = [
        f"{i},{100 + i},name {chr(65 + i)},{i + 1},{'check' * (i < 2)},{i % 5}" for i in range(9)
    ]
    table = read("\n".join([",Order ID,who,day,remark,price", *rows]))
    assert design_of(table).encoding.features == ["day"]
    assert "'column 1', 'Order ID' and 'who'" in table.notes[0]
    assert len(table) == 9


def test_data_that_only_resembles_totals_is_kept(read):
    firms = read("firm,price\nTotal,5\nShell,7\nTotal,6\nBP,9\nTotal,4\n")
    assert len(firms) == 5
    assert "check for totals" in firms.notes[0]
    assert len(read("x,price\n1,1\n2,2\n3,3\n")) == 3
    assert len(read("x,price\n" + "".join(f"{i},{2**i}\n" for i in range(20)))) == 20
    assert len(read(CLEAN + "Total,5019.5,14561\n", keep_totals=True)) == 7


def test_named_categories_are_taken_as_typed(read):
    table = read("zone,price\n1,5\nNA,7\n2,6\n1,9\n", categories=("ZONE",))
    assert design_of(table).encoding.features == ["zone=2", "zone=NA"]
    genes = read("gene,price\n" + "AA,5\nAa,7\naa,6\n" * 2)
    assert design_of(genes).encoding.features == ["gene=Aa", "gene=aa"]


def test_workbooks_keep_every_digit_and_their_row_numbers(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Cover").write_column("A1", ["Read me", "first"])
        sheet, day = book.add_worksheet("Data"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.write("B2", "Title")
        sheet.write_row("B4", ["when", "tiny", "price"])
        for i in range(3):
            sheet.write_datetime(4 + i, 1, dt.datetime(2024, 3, 1 + i), day)
            sheet.write_row(4 + i, 2, [1.23456789e-12 * 2**i, 1.234 + i])
    table = open_table(str(tmp_path / "book.xlsx"), Reading(decimal=","), ["price"])
    design = design_of(table)
    assert design.X.tolist() == [[i, 1.23456789e-12 * 2**i] for i in range(3)]
    assert design.y.tolist() == [1.234, 2.234, 3.234]
    assert table.row_numbers.tolist() == [5, 6, 7]


def test_parquet_types(tmp_path):
    pl.DataFrame(
        {
            "when": [dt.date(2024, 1, day) for day in (1, 3, 4, 9)],
            "kind": pl.Series(["a", "b", "a", "b"], dtype=pl.Categorical),
            "new": [True, False, False, True],
            "price": pl.Series([1, 2, float("nan"), 4], dtype=pl.Float32, strict=False),
        }
    ).write_parquet(tmp_path / "t.parquet")
    design = design_of(open_table(str(tmp_path / "t.parquet"), Reading()))
    assert design.encoding.features == ["when", "kind=b", "new=true"]
    assert design.X.tolist() == [[0, 0, 1], [2, 1, 0], [8, 1, 1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,price\n", "no rows of data"),
        ("1,2\n3,4\n", "no header, so give a position"),
        ("x,prize\n1,2\n", "did you mean 'prize'"),
        ("x,price,price\n1,2,3\n", "2 columns called 'price'"),
        ("x,price\n1,2\n1,200,3\n4,5\n", "Row 3 .* has 3 cells"),
        ('x,price\n1,2\n"3,4\n5,6\n', "Row 3 .* never closed"),
        ("x,price\n1,2\n2,3\n3,4\n4,5\n5,inf\n", "'inf' in row 6"),
        ("x,price\n1,\n2,\n", "'price' .* has no values"),
        (bytes(range(256)), "is not a table"),
        (b"PK\x03\x04 cut short", "cannot be opened as a workbook"),
        (b"PAR1 cut short", "damaged or incomplete Parquet"),
        (",".join(f"c{i}" for i in range(6000)) + "\n" + "1," * 6000, "the limit is 5,000"),
        ("x,price\n" + "".join(f"a{i % 1100},{i}\n" for i in range(3300)), "1,100 categories"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_tables_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        design_of(read(content, ["price"]))
