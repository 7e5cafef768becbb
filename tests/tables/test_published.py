"""Tables as they are published: codes, dates, layouts, packing and workbooks."""

import bz2
import datetime as dt
import gzip
import io
import lzma
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import steadfit
from steadfit._base.errors import InputError
from steadfit.tables import Reading, margins, open_table
from steadfit.tables.columns import read_column

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

PLAIN = "x,y\n1,2.5\n2,4.5\n3,6.25\n4,8\n"
VALUES = {"x": [1, 2, 3, 4], "y": [2.5, 4.5, 6.25, 8]}
RISING = [300 + 2 * x for x in range(18)]


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return save


@pytest.fixture
def read(save):
    return lambda content, **options: steadfit.read_table(save(content), **options).to_dict(
        as_series=False
    )


def listed(cells, name="v"):
    return f"k,{name}\n" + "".join(f'{k % 7}.5,"{cell}"\n' for k, cell in enumerate(cells))


def zipped(**files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def workbook(fill, **options):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, options) as book:
        fill(book.add_worksheet("Data"), lambda code: book.add_format({"num_format": code}))
    return data.getvalue()


def ods(*rows):
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    lines = [
        row if "table-row" in row else f"<table:table-row>{row}</table:table-row>" for row in rows
    ]
    content = (
        f"<office:document-content {spaces}><office:body><office:spreadsheet>"
        f'<table:table table:name="Data">{"".join(lines)}</table:table>'
        "</office:spreadsheet></office:body></office:document-content>"
    )
    parts = {"content.xml": content, "META-INF/manifest.xml": "<manifest/>"}
    return zipped(mimetype="application/vnd.oasis.opendocument.spreadsheet", **parts)


def cell(value, kind=None, more=""):
    if kind is None and isinstance(value, str):
        start = f'<table:table-cell office:value-type="string" {more}>'
        return f"{start}<text:p>{value}</text:p></table:table-cell>"
    attribute = f"{kind}-value" if kind else "value"
    typed = f'office:value-type="{kind or "float"}" office:{attribute}="{value}"'
    return f"<table:table-cell {typed} {more}/>"


@pytest.mark.parametrize("code", [-99.99, -99, -999, -999.9, -9999, 9999, 99999])
@pytest.mark.parametrize("repeats", [1, 12, 40])
def test_fill_values_are_missing(save, code, repeats):
    path = save("x,y\n" + "".join(f"{x},{y}\n" for x, y in enumerate(RISING + [code] * repeats)))
    with pytest.warns(UserWarning, match=f"{code} in {repeats} row"):
        assert steadfit.read_table(path)["y"].to_list() == RISING + [None] * repeats
    assert steadfit.read_table(path, keep_codes=True)["y"][-1] == code


def test_one_code_does_not_hide_another(read):
    assert read(listed([-5, 3, -9999, 12, -99, 7, 9999]))["v"] == [-5, 3, None, 12, None, 7, None]


@pytest.mark.parametrize("code", [-200, -1, 999])
def test_a_doubtful_code_is_named_with_its_remedy(read, code):
    table = listed(RISING + [code] * 3)
    with pytest.raises(InputError, match=f"{code} in 3 rows .* missing={code} .* keep_codes=True"):
        read(table)
    assert read(table, missing=code)["v"] == RISING + [None] * 3
    assert read(table, keep_codes=True)["v"][-1] == code


@pytest.mark.parametrize(
    "cells",
    [
        RISING + [0] * 12,
        RISING + [500] * 12,
        [*range(1000, 9500, 500), 9999, 9999, 9999],
        [0, 0, 2174, 14084, 5178, 41310, 99999, 99999],
        [*range(20, 99, 6), 99, 99],
        [-1, -1, 0, 1, 2, 3, 4, 5],
        [-1, 1, -1, 1],
        [*range(-99, 100, 11)],
        [4.99, 9.99, 9.99, 7.49],
        [*RISING, -200],
    ],
)
def test_zeros_top_codes_and_levels_stay_data(read, cells):
    assert read(listed(cells))["v"] == cells


def test_named_codes_match_any_spelling(read):
    table = "a;b;c\n1,5;M;x\n-7,0;2;unknown\n-7;3;y\n2,5;m;x\n"
    assert read(table, missing=[-7, "M", "unknown"]) == {
        "a": [1.5, None, None, 2.5],
        "b": [None, 2, 3, None],
        "c": ["x", None, "y", "x"],
    }


@pytest.mark.parametrize("cells", [["3-star", "5-star"], ["6-MP", "control"], ["mW", "MW", "MW"]])
def test_labels_stay_labels(read, cells):
    assert read(listed(cells))["v"] == cells


def test_markers_and_flags(read):
    cells = ["1.5", "***", "..", ":", ": c", "3.9 p", "4 e", "5*", "6 (p)", "#SPILL!", "7"]
    with pytest.warns(UserWarning, match="without the flags"):
        assert read(listed(cells))["v"] == [1.5, *[None] * 4, 3.9, 4, 5, 6, None, 7]
    assert read(listed(["1 p", "2 ep", "3 p"]))["v"] == [1, 2, 3]
    assert read(listed(["*", "***", "**"]))["v"] == ["*", "***", "**"]
    with pytest.raises(InputError, match="'2 d' in row 4"):
        read(listed(["30 s", "45 s", "2 d"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["200", "500", "800", "1k", "2k"],
        ["200", "1k", "2k", "3k"],
        ["900", "$1.2M", "$2M"],
        ["5", "1 bn", "2 bn"],
        ["11", "12²", "13"],
        ["11", "1½", "13"],
        ["11", "10⁻³", "13"],
    ],
)
def test_no_number_is_read_at_another_size(read, cells):
    with pytest.raises(InputError, match="not a number like the rest"):
        read(listed(cells))


NEW_YEAR = [dt.date(2021, 12, 29) + dt.timedelta(days) for days in range(6)]


@pytest.mark.parametrize(
    ("name", "spelling", "order"),
    [
        *((name, "%Y%m%d", None) for name in ("YYYYMMDD", "day", "time", "v")),
        ("v", "%Y%m%d", "ymd"),
        ("v", "%Y%m%d%H", None),
        ("v", "%Y%m%d%H%M", None),
        ("v", "%d%m%Y", "dmy"),
        ("date", "%m%d%Y", None),
        ("yymmdd", "%y%m%d", None),
    ],
)
def test_dates_written_as_numbers(read, name, spelling, order):
    assert read(listed([day.strftime(spelling) for day in NEW_YEAR], name), dates=order)[name] == (
        NEW_YEAR
    )


def test_months_serials_and_numbers_that_are_no_dates(read):
    months = read(listed([202111, 202112, 202201], "month"))["month"]
    assert months == [dt.date(2021, 11, 1), dt.date(2021, 12, 1), dt.date(2022, 1, 1)]
    serials = list(range(44559, 44565))
    assert read(listed(serials, "day"))["day"] == NEW_YEAR
    assert read(listed(serials, "time"), dates="ymd")["time"] == NEW_YEAR
    for name in ("sales per day", "time", "days", "year to date"):
        assert read(listed(serials, name))[name] == serials
    people = [20211229, 20345678, 19999999, 20500000, 20761234]
    assert read(listed(people))["v"] == people
    with pytest.raises(InputError, match="'20210230' in row 4"):
        read(listed([20210227, 20210228, 20210230], "date"))


@pytest.mark.parametrize("years", [(1955, 1990), (1930, 2020), (1995, 2005), (2010, 2041)])
@pytest.mark.parametrize("spelling", ["3/31/%y", "31-Mar-%y", "Mar-%y"])
def test_two_digit_years_form_one_run(read, years, spelling):
    cells = [dt.date(year, 3, 31).strftime(spelling) for year in range(*years)]
    assert [day.year for day in read(listed(cells))["v"]] == list(range(*years))


def test_a_run_of_years_is_noted_and_a_full_century_refused(read):
    with pytest.warns(UserWarning, match="as 1955 to 1989"):
        read(listed([f"3/31/{year}" for year in range(55, 90)]))
    with pytest.raises(InputError, match="write them with four"):
        read(listed([f"3/31/{year:02d}" for year in range(100)]))


def test_times_durations_and_answers(read, save):
    times = read(listed(["06:00", "6:30 PM", "12:00:30 am"]))["v"]
    assert times == [dt.time(6), dt.time(18, 30), dt.time(0, 0, 30)]
    spans = read(listed(["36:15:00", "-0:30:00", "1:23.5"]))["v"]
    assert [span.total_seconds() for span in spans] == [130_500, -1800, 83.5]
    table = open_table(save("t,ok\n0:01:30,Yes\n0:02:00,no\n0:02:10,\n"), Reading())
    assert read_column(table, "t", "number").to_list() == [90, 120, 130]
    assert read_column(table, "ok", "number").to_list() == [1, 0, None]
    assert "'Yes' as 1 and 'no' as 0" in table.notes[-1]


@pytest.mark.parametrize(
    ("fitted", "new", "expected"),
    [
        (["13/04/2025", "14/04/2025"], "03/04/2025", dt.datetime(2025, 4, 3)),
        (["04/13/2025", "04/14/2025"], "03/04/2025", dt.datetime(2025, 3, 4)),
        (["3/31/20", "3/31/99", "3/31/60", "3/31/40"], "3/31/21", dt.datetime(1921, 3, 31)),
        (["1,5", "2,25"], "1,234", 1.234),
        (["1,234.5", "2.25"], "1,234", 1234),
        ([*RISING, -99], "-99", None),
        (["12%", "15%"], "13%", 0.13),
        (["12%", "15%"], "12", "fitted on '%'"),
        (["12", "15"], "12%", "fitted on plain numbers"),
        (["1k", "2k"], "1500", "fitted on 'k'"),
        (["$1", "$2"], "€2", "fitted on '\\$'"),
        (["$1", "$2"], "2", 2),
    ],
)
def test_a_later_file_follows_the_fitted_ones_style(save, fitted, new, expected):
    table = open_table(save(listed(fitted)), Reading())
    kind = "date" if read_column(table, "v").dtype == pl.Datetime else "number"
    later = open_table(save(f'k,v\nk,"{new}"\n'), Reading(), ["v"])
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            read_column(later, "v", kind, table.style("v"))
    else:
        assert read_column(later, "v", kind, table.style("v")).to_list() == [expected]


@pytest.mark.parametrize(
    "content",
    [
        '# Made by "us, in 2024; by hand\n#\n  x     y\n  1   2.5\n  2   4.5\n  3  6.25\n  4  8\n',
        "# two words\n" + PLAIN.replace(",", " "),
        "# Results, 2024\n# x y\n" + PLAIN[4:].replace(",", " \t ") + "# the end\n",
        PLAIN.replace(",", "  ").replace(".", ","),
        PLAIN.replace(",", " ") + "Source: our own books\n",
        '# a; b; "c\n' + PLAIN,
        "My data\n" + PLAIN.replace(",", ", "),
        "My data\n" + PLAIN.replace(",", "\t"),
        PLAIN.replace("y\n", "y\nm,kg\navg,max\n"),
        "| x | y |\n|---|--:|\n"
        + "".join(f"|{row}|\n" for row in PLAIN.split()[1:]).replace(",", "|"),
        PLAIN.replace("3,", "x,y\n3,"),
        gzip.compress(PLAIN.encode()),
        bz2.compress(PLAIN.encode("utf-16")),
        lzma.compress(PLAIN.encode()),
        zipped(**{"data/t.csv": PLAIN, "README.txt": "Hello", "__MACOSX/._t.csv": "?"}),
        ods(
            cell("x") + cell("y"),
            *(cell(x) + cell(y) for x, y in zip(*VALUES.values(), strict=True)),
        ),
    ],
    ids=range(16),
)
def test_layouts_and_packings(read, content):
    assert read(content) == VALUES
    assert read(content, columns=["Y", 1]) == VALUES


def test_spaces_with_quotes_row_names_and_blanks(read):
    assert read('town  n\n"New York, NY"  1\nBath   2\n') == {
        "town": ["New York, NY", "Bath"],
        "n": [1, 2],
    }
    assert read('"a" "b"\n"1" 5 7\n"2" 6 9\n', columns=["a", "b"]) == {"a": [5, 6], "b": [7, 9]}
    with pytest.raises(InputError, match=r"Row 3 .* write NA for a blank"):
        read("a b c\n1 2 3\n4   6\n7 8 9\n1 5 9\n")
    assert read('1.5   8\t"a b"\n2.5   4\t"c"\n') == {
        "1": [1.5, 2.5],
        "2": [8, 4],
        "3": ["a b", "c"],
    }
    assert read("All rows below are means, by month\n" + PLAIN.replace(",", "  ")) == VALUES
    assert read("way\n100 km\n120 km\n") == {"way": [100, 120]}
    assert read("price\n1,5\n2,25\n") == {"price": [1.5, 2.25]}


@pytest.mark.parametrize("separator", [",", ";", "\t", "   "])
@pytest.mark.parametrize("title", ["", "# A comment, of sorts, on top\n"])
def test_without_a_header_columns_are_counted(read, separator, title):
    rows = title + "a,1,2\nb,NA,NA\nc,3,6.5\nd,4,8\n".replace(",", separator)
    expected = {"1": list("abcd"), "2": [1, None, 3, 4], "3": [2, None, 6.5, 8]}
    with pytest.warns(UserWarning, match="no header"):
        assert read(rows) == expected
    assert read(rows, columns=[2]) == {"2": expected["2"]}


def test_numbers_as_names(read):
    assert read("land,2023,2024\na,1,2\nb,3,5\n")["2024"] == [2, 5]
    assert read("land,2023,2024\na,1,2\nb,3,5\nc,,\nd,4,4\n")["2024"] == [2, 5, None, 4]
    assert read("depth,10,20\n1,1,2\n2,3,5\n")["20"] == [2, 5]
    assert read("0,1\n5,6\n7,9\n", header=1) == {"0": [5, 7], "1": [6, 9]}
    assert read("a,b\nc,d\n", header=0) == {"1": ["a", "c"], "2": ["b", "d"]}


def test_repeated_names_and_headers_of_several_rows(read):
    twice = "x,y,y\n1,2,3\n4,5,7\n"
    assert read(twice, columns=["x", 3]) == {"x": [1, 4], "y (2)": [3, 7]}
    with pytest.raises(InputError, match="position of one, 2 or 3"):
        read(twice, columns=["y"])
    stacked = "Weather\n,Heat,,Rain,\nyear,min,max,min,max\n,C,C,mm,mm\n1,2,3,4,5\n2,6,7,8,9\n"
    for name in ("rain min", "Rain min mm", 4):
        assert list(read(stacked, columns=["year", name]).values()) == [[1, 2], [4, 8]]
    assert list(read("A,A,B,B\nw,x,y,z\n1,2,3,4\n5,6,7,9\n")) == list("wxyz")
    years = ",People,People\nland,2020,2021\na,5,6\nb,7,9\n"
    assert read(years) == {"land": ["a", "b"], "People 2020": [5, 7], "People 2021": [6, 9]}
    prices = "Price,Close,High\nTicker,AB,AB\nDate,,\n2024-01-02,5,6\n2024-01-03,7,9\n"
    assert read(prices, columns=["Date", "Close"])["Close"] == [5, 7]


@pytest.mark.parametrize(
    ("encoding", "name"), [("shift_jis", "価格"), ("gbk", "价格"), ("cp1251", "цена")]
)
def test_legacy_encodings(read, encoding, name):
    content = PLAIN.replace("y", name).encode(encoding)
    assert read(content, encoding=encoding)[name] == VALUES["y"]
    with pytest.raises(InputError, match="encoding="):
        read(content, columns=[name])
    with pytest.raises(InputError, match="is not in utf-8"):
        read(content, encoding="utf-8")


def test_names_that_polars_takes_for_patterns(read):
    assert read("*,^k$\na,1\nb,2\n", columns=["*", "^k$"]) == {
        "* (1)": ["a", "b"],
        "^k$ (1)": [1, 2],
    }


def test_a_category_called_total_costs_no_pass_for_each_row(read, monkeypatch):
    passes, match = [], margins._sums_matched
    monkeypatch.setattr(margins, "_sums_matched", lambda *given: passes.append(1) or match(*given))
    rows = "".join(f"Women,{i}.5\nTotal,{i}.25\nMen,{i}\n" for i in range(500))
    assert len(read("sex,rate\n" + rows)["rate"]) == 1500
    assert len(passes) < 5


@pytest.mark.parametrize("start", ["", "# encoding: cp1252\n", "# charset=windows-1252\n"])
def test_a_file_that_mentions_a_charset_is_still_utf_8(read, start):
    assert read(start + "Größe,°C\n1,2\n3,5\n") == {"Größe": [1, 3], "°C": [2, 5]}


SIGNED = [-7.5, -3.25, -0.5, 1.25, 2, 4.5, 6.75, 9]


@pytest.mark.parametrize(
    ("data", "codes"),
    [
        ([0.05, 0.08, 0.11, 0.19, 0.22, 0.6], [-0.99, -0.99]),
        (SIGNED, [9.96921e36]),
        (SIGNED, [1e20, 1e20, -3.4028235e38]),
        ([19.99, 49.99, 249.99, 999.99], [-999]),
    ],
)
def test_small_nines_and_the_fills_of_gridded_data(read, data, codes):
    assert read(listed(data + codes))["v"] == data + [None] * len(codes)


def test_a_code_is_not_hidden_by_its_neighbours(read):
    with pytest.warns(UserWarning, match="Kept -888 in 2 rows"):
        assert read(listed([*SIGNED, -888, -888, -999]))["v"] == [*SIGNED, -888, -888, None]
    with pytest.raises(InputError, match=r"missing=-99\.9 .* columns="):
        read(listed([*range(-60, 70, 3), -99.9, -99.9]))


@pytest.mark.parametrize(
    "cells",
    [
        [1999, 2499, 2999, 3499, 9999],
        [199, 249, 299, 349, 999, 999],
        [19.99, 49.99, 249.99, 999.99, -99.99],
        [0.01, 0.02, 0.03, 0.05, 0.1, 0.99, 0.99],
        [2e21, 6e24, 2e27, 2e30],
    ],
)
def test_prices_and_large_measures_are_no_codes(read, cells):
    assert read(listed(cells))["v"] == list(map(pytest.approx, cells))


def test_seasons_and_identifiers_are_no_dates(read):
    for years in (range(2001, 2011), range(2005, 2016), range(1997, 2003)):
        seasons = [f"{year}-{(year + 1) % 100:02d}" for year in years]
        assert read(listed(seasons))["v"] == seasons
    assert read(listed(["2010-11", "2010-12"]))["v"] == [dt.date(2010, 11, 1), dt.date(2010, 12, 1)]
    numbers = list(range(20210101, 20210125))
    assert read(listed(numbers, "student_id"))["student_id"] == numbers


def test_times_with_points_and_times_in_doubt(read):
    assert read(listed(["18.00.00", "10.10.10"]))["v"] == [dt.time(18), dt.time(10, 10, 10)]
    with pytest.warns(UserWarning, match="as hours and minutes"):
        read(listed(["5:30", "6:10"]))
    with pytest.raises(InputError, match="categories="):
        read(listed(["1:10", "1:20", "1:100"]))
    with pytest.warns(UserWarning, match="as 2028 to 2047"):
        read(listed([f"3/31/{year}" for year in range(28, 48)]))


def test_a_weather_stations_record(read):
    record = (
        "Seaside\nEstimates have a * after them.\n yyyy  tmax    sun\n       degC  hours\n"
        " 2020   8.4    ---\n 2021   9.1*  51.5\n 2022   7.0   60.5#\n 2023   8.0   48.0#\n"
        " 2024   6.5   70.0#  Provisional\n 2025   7.5    ---  Provisional\nSite closed in 2025\n"
    )
    with pytest.warns(UserWarning, match="remarks after them: 'Provisional'"):
        table = read(record)
    assert table["tmax"] == [8.4, 9.1, 7, 8, 6.5, 7.5]
    assert table["sun"] == [None, 51.5, 60.5, 48, 70, None]
    with pytest.raises(InputError, match="Row 5"):
        read("x y\n1 200\n2 500\n3 800\n4 1 million\n")


def test_names_above_units_in_comments(read):
    buoy = "#YY WSPD GST\n#yr m/s m/s\n2020 1.5 2.5\n2021 3.5 4.5\n"
    assert list(read(buoy)) == ["YY", "WSPD", "GST"]


def test_an_offices_shorthand_and_numbered_footnotes(read):
    table = "land,y\na,1.5 bep\nb,[x]\nc,(D)\nd,2.5\ne,4\n1. Figures are provisional,\n"
    assert read(table) == {"land": list("abcde"), "y": [1.5, None, None, 2.5, 4]}


def test_a_code_that_columns_share_is_not_fitted_among_negatives(read):
    rows = [*zip(SIGNED, RISING, strict=False), (-200, -200), (-200, -200)]
    table = "T;CO\n" + "".join(f"{a};{b}\n".replace(".", ",") for a, b in rows)
    with pytest.raises(InputError, match="missing=-200"):
        read(table, columns=["T"])


def test_a_second_table_is_not_joined_to_the_first(read):
    with pytest.raises(InputError, match=r"'Annual sums' in row 7 .* second table"):
        read(PLAIN + "\nAnnual sums\n" + PLAIN, columns=["y"])


def test_a_zip_of_a_table_and_its_metadata(read):
    assert read(zipped(**{"gdp.csv": PLAIN, "Metadata_Country.csv": "k\n1\n"})) == VALUES


def test_a_body_that_looks_compressed(read):
    assert read("term,y\nx^2,1\nx^3,2\n") == {"term": ["x^2", "x^3"], "y": [1, 2]}


def test_a_zip_of_several_tables(read):
    both = zipped(**{"a.csv": "k\n1\n", "b.csv": PLAIN})
    with pytest.raises(InputError, match=r"'a\.csv' and 'b\.csv'"):
        read(both)
    assert read(both, sheet="b") == VALUES
    with pytest.raises(InputError, match="damaged"):
        read(gzip.compress(PLAIN.encode())[:-9])


@pytest.mark.parametrize("is_1904", [False, True])
def test_a_workbooks_times_serials_and_merged_cells(read, is_1904):
    def fill(sheet, style):
        sheet.merge_range("B1:G1", "A title")
        sheet.write_row("B2", ["at", "took", "date", "since", "shop", "y"])
        for i in range(4):
            sheet.write(2 + i, 1, i / 4, style("hh:mm"))
            sheet.write(2 + i, 2, 1.25 + 30 * i, style("[h]:mm:ss"))
            sheet.write(2 + i, 3, 44559 + i - 1462 * is_1904)
            sheet.write_datetime(2 + i, 4, dt.date(1904, 2, 1 + i), style("yyyy-mm-dd"))
            sheet.write(2 + i, 6, i * i)
        sheet.merge_range("F3:F5", "north")
        sheet.write("F6", "south")
        sheet.merge_range("B7:G7", "Source: us")

    assert read(workbook(fill, date_1904=is_1904)) == {
        "at": [dt.time(6 * i) for i in range(4)],
        "took": [dt.timedelta(1.25 + 30 * i) for i in range(4)],
        "date": NEW_YEAR[:4],
        "since": [dt.date(1904, 2, 1 + i) for i in range(4)],
        "shop": ["north"] * 3 + ["south"],
        "y": [0, 1, 4, 9],
    }


def test_the_same_in_an_ods_file(read):
    start = cell("2021-12-29", "date") + cell("PT06H30M00S", "time") + cell("PT36H00M00S", "time")
    content = ods(
        cell("day") + cell("at") + cell("took") + cell("y"),
        start + cell(1.23456789012e-7, more='table:number-rows-spanned="2"'),
        start + "<table:covered-table-cell/>",
        '<table:table-row table:number-rows-repeated="1048000">'
        '<table:table-cell table:number-columns-repeated="1024"/></table:table-row>',
    )
    expected = {
        "day": NEW_YEAR[0],
        "at": dt.time(6, 30),
        "took": dt.timedelta(1.5),
        "y": 1.23456789012e-7,
    }
    assert read(content) == {name: [value] * 2 for name, value in expected.items()}


def test_a_spilled_formula_is_named(read):
    def fill(sheet, _):
        sheet.write_column("A1", ["y", 1, 2])
        sheet.write_formula("A4", "=1/0", None, "#DIV/0!")

    with zipfile.ZipFile(io.BytesIO(workbook(fill))) as book:
        parts = {name: book.read(name).replace(b"#DIV/0!", b"#SPILL!") for name in book.namelist()}
    with pytest.raises(InputError, match=r"sheet 'Data' .* '#SPILL!'"):
        read(zipped(**parts))


def test_limits_are_refusals(read):
    def stray(sheet, _):
        sheet.write_column("A1", ["y", 1, 2])
        sheet.write("XFD1048576", "x")

    def essays(sheet, _):
        sheet.write_column("A1", ["y", *["word " * 6000] * 3000])

    def formatted(sheet, style):
        sheet.write_column("A1", ["y", 1, 2])
        sheet.write_blank("XFD1048576", None, style("0.0"))

    assert read(workbook(formatted)) == {"y": [1, 2]}
    gap = '<table:table-row table:number-rows-repeated="1000000"/>'
    far = ods(cell("y"), gap, '<table:table-cell table:number-columns-repeated="999"/>' + cell(1))
    zeros = gzip.compress(b"0\n" * (1 << 19), 9) * 80
    flat = io.BytesIO()
    pl.select(pl.repeat(True, 70_000_000)).write_parquet(flat)
    for content, message in [
        (workbook(stray), "reaches to cell XFD1048576"),
        (far, "reaches to cell ALL1000002"),
        (workbook(essays), "expands past the limit"),
        (ods(cell("word " * 6000, more='table:number-columns-repeated="3000"')), "expands past"),
        (zeros, "expands past the limit"),
        (flat.getvalue(), "expands past the limit"),
        (",".join(f"c{i}" for i in range(4000)) + "\n1" * 30_000, "expands past the limit"),
        ("x,y\n1," + "9" * 1_000_001, "limit of 1,000,000 characters"),
        (PLAIN + "1,2\n" * 300 + "1,a" + "9" * 1_000_000, "limit of 1,000,000 characters"),
        (PLAIN + "5," + "1" * 200_000 + "x\n", "in row 6"),
    ]:
        with pytest.raises(InputError, match=message):
            read(content)


def test_the_frames_types(save):
    rows = [
        f"{i},{i}.5,{10**18 + i},{10**20 + i},0{i}123,{'TRUE' if i else 'FALSE'},{town}"
        for i, town in enumerate(["Bath", "bath", "Bath", "York"])
    ]
    path = save("\n".join(["n,x,id,long,zip,ok,town", *rows]))
    frame = steadfit.read_table(path)
    kinds = [pl.Int64, pl.Float64, pl.Int64, pl.String, pl.String, pl.Boolean, pl.String]
    assert frame.dtypes == kinds
    assert frame.row(1) == (1, 1.5, 10**18 + 1, str(10**20 + 1), "01123", True, "Bath")
    assert steadfit.read_table(path, categories=["n", 7]).row(1)[::6] == ("1", "bath")
    with pytest.raises(InputError, match="dates='dmy' or dates='mdy'"):
        steadfit.read_table(save(listed(["03/04/2025", "05/04/2025"])))
    assert np.array_equal(steadfit.read_table(save(PLAIN))["y"], VALUES["y"])
