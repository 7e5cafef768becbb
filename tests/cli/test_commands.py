"""The commands, run as a user runs them."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import steadfit
from steadfit.cli import effort, run

HOSTILE = "<script>$\\frac$"


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds homes.csv. Returns standard output and error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEADFIT_TRACEBACK", "")
    homes().to_csv("homes.csv", index=False)

    def cli(line, *more, fails=False):
        status = run([*line.split(), *more])
        out, err = capsys.readouterr()
        assert bool(status) == fails, err
        if fails:
            assert out == ""
            assert err.splitlines()[-1].startswith("Error: ")
            assert "has a fault" not in err
        return out, err

    return cli


def homes():
    rng = np.random.default_rng(0)
    area, region = rng.uniform(40, 200, 90).round(1), np.resize(["north", "south", "east"], 90)
    days = rng.permutation(90) * 4
    price = 50 + 3 * area - 40 * (region == "south") + 0.1 * days + rng.normal(0, 5, 90)
    price[[7, 30]] += [900, -400]
    sold = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    columns = {"sold": sold, "region": region, "area": area, "price": price.round(2)}
    return pd.DataFrame({"id": [f"{i:05d}" for i in range(90)], **columns})


def features(frame):
    days = (frame.sold - pd.Timestamp("2024-01-01")).dt.days
    return np.c_[days, frame.region == "north", frame.region == "south", frame.area]


def rows_of(text, **dialect):
    return list(csv.DictReader(io.StringIO(text), **dialect))


@pytest.mark.parametrize(("kind", "name"), [("huber", "HuberRegressor"), ("mm", "MMRegressor")])
def test_json_holds_the_librarys_coefficients_in_file_order(cli, kind, name):
    out, err = cli(f"fit homes.csv --y PRICE --model {kind} --json")
    result = json.loads(out)
    model = getattr(steadfit, name)().fit(features(homes()), homes().price)
    assert result["rows"] == 90
    terms = ["intercept", "sold", "region=north", "region=south", "area"]
    assert list(result["coefficients"]) == terms
    expected = [model.intercept_, *model.coef_]
    np.testing.assert_allclose(list(result["coefficients"].values()), expected, rtol=1e-9)
    assert [outlier["row"] for outlier in result["worst_outliers"][:2]] == [9, 32]
    assert "only identifies rows: 'id'" in err
    chosen = json.loads(cli("fit homes.csv --y price --x area sold --no-intercept --json")[0])
    assert list(chosen["coefficients"]) == ["sold", "area"]


def test_the_summary_names_terms_and_outliers(cli):
    out, _ = cli("fit homes.csv --y price")
    assert "region=south" in out
    assert any(line.split()[:2] == ["9", f"{homes().price[7]:.10g}"] for line in out.splitlines())


def test_counts_reach_the_model(cli):
    frame = homes().assign(n=np.resize([1, 2, 5], 90))
    frame.to_csv("w.csv", index=False)
    result = json.loads(cli("fit w.csv --y price --counts n --json")[0])
    model = steadfit.HuberRegressor().fit(features(frame), frame.price, frame.n)
    assert result["coefficients"]["area"] == pytest.approx(model.coef_[-1], rel=1e-9)


@pytest.mark.parametrize("options", ["huber", "mm", "local --span 0.8 --robust-iterations 2"])
def test_a_saved_model_predicts_alike_in_the_shell_and_in_python(cli, options):
    cli(f"fit homes.csv --y price --save m.npz --out fitted.csv --model {options}")
    new = homes().iloc[5:9, ::-1].drop(columns="price")
    new.rename(columns=str.upper).to_csv("new.tsv", sep="\t", index=False)
    rows = rows_of(cli("predict m.npz new.tsv --interval 0.9")[0], delimiter="\t")
    predicted = np.array(
        [[float(row[k]) for row in rows] for k in ("prediction", "lower", "upper")]
    )
    np.testing.assert_allclose(predicted[0], pd.read_csv("fitted.csv").fit[5:9], rtol=1e-9)
    assert [row["ID"] for row in rows] == list(new.id)

    model = steadfit.load("m.npz")
    for frame in (new, pl.from_pandas(new), new.to_dict("list")):
        interval = model.predict_interval(model.encoding_.transform(frame), 0.9, "prediction")
        np.testing.assert_allclose(interval[:3], predicted, rtol=1e-12)
    with pytest.raises(ValueError, match="not seen 'west' in the column 'region'"):
        model.encoding_.transform(new.assign(region="west"))


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("--weights n", {"weights": "n"}),
        ("--model ols --cluster shop region", {"model": "ols", "cluster": ["shop", "region"]}),
        ("--model mm --counts 6", {"model": "mm", "counts": "n"}),
        ("--covariance hac --lags 3", {"covariance": "hac", "lags": 3}),
        ("--model quantile --quantile 0.8", {"model": "quantile", "quantile": 0.8}),
        ("--model elasticnet --alpha 0.1", {"model": "elasticnet", "alpha": 0.1}),
        ("--model local --span 0.9", {"model": "local", "span": 0.9}),
        ("--model gwr --coordinates shop n", {"model": "gwr", "coordinates": ["shop", "n"]}),
    ],
)
def test_the_command_is_a_shell_over_fit(cli, options, settings):
    frame = homes().assign(n=np.resize([1, 2, 5, 3, 4], 90), shop=np.arange(90) // 4)
    frame.loc[4, "area"] = np.nan
    frame.to_csv("t.csv", index=False)
    expected = steadfit.fit("price ~ log(area) + C(region, ref='south') + sold", frame, **settings)
    line = f"fit t.csv {options} --json --out o.csv --save m.npz --formula"
    answer = json.loads(cli(line, "Price ~ log(AREA) + C(region, ref='south') + `2`")[0])
    assert (answer["features"], answer["rows"]) == (expected.encoding_.features, 89)
    if expected.is_linear:
        for key, field in (("coefficients", "estimate"), ("stderr", "stderr")):
            found = np.array(list(answer[key].values()), float)
            np.testing.assert_allclose(found, getattr(expected.summary(), field), rtol=1e-7)
    predicted = pd.read_csv(io.StringIO(cli("predict m.npz t.csv")[0])).prediction
    for found in (pd.read_csv("o.csv").fit, predicted, steadfit.load("m.npz").predict(frame)):
        np.testing.assert_allclose(found, expected.predict(frame), rtol=1e-7)


def test_several_quantiles_get_a_column_each(cli):
    line = "fit homes.csv --y price --x area --model quantile --quantile 0.1 0.9 --save m.npz"
    answer = json.loads(cli(f"{line} --json --out o.csv")[0])
    model = steadfit.QuantileRegressor(quantile=[0.1, 0.9]).fit(homes()[["area"]], homes().price)
    assert answer["coefficients"]["area"] == pytest.approx(model.coef_[:, 0])
    rows = pd.read_csv(io.StringIO(cli("predict m.npz homes.csv --interval 0.9")[0]))
    np.testing.assert_allclose(rows["prediction_0.9"], pd.read_csv("o.csv")["fit_0.9"])
    assert (rows["upper_0.1"] > rows["prediction_0.1"]).all()


def test_id_labels_the_outliers_and_is_no_feature(cli):
    homes().assign(id=np.arange(90) // 2 + 1000).to_csv("t.csv", index=False)
    answer = json.loads(cli("fit t.csv --y price --id id --json")[0])
    assert "id" not in answer["features"]
    assert [(row["id"], row["row"]) for row in answer["worst_outliers"][:2]] == [
        ("1003", 9),
        ("1015", 32),
    ]
    assert "\n00007 " in cli("fit homes.csv --y price --id id")[0]


def test_predict_reads_a_file_as_the_fit_did(cli, tmp_path):
    rows = "".join(
        f"{k}/01/2024;{k % 7},5;{k % 5}%;{3 * k + k % 7 + k % 5}\n" for k in range(1, 29)
    )
    (tmp_path / "t.csv").write_text("day;size;share;y\n" + rows)
    cli("fit t.csv --y y --save m.npz")
    (tmp_path / "new.csv").write_text("day;size;share\n02/03/2024;1,500;2%\n")
    predicted = cli("predict m.npz new.csv")[0].split(";")[-1]
    assert float(predicted.replace(",", ".")) == pytest.approx(3 * 62 + 1 + 2)
    (tmp_path / "new.csv").write_text("day;size;share\n02/03/2024;1,5;12\n")
    assert "fitted on '%'" in cli("predict m.npz new.csv", fails=True)[1]


def test_a_category_of_incomplete_rows_gets_no_prediction(cli):
    frame = homes()
    frame.loc[3, ["region", "price"]] = "west", np.nan
    frame.loc[5, ["region", "area"]] = "centre", np.nan
    frame.to_csv("t.csv", index=False)
    assert "'centre' and 'west'" in cli("fit t.csv --y price --save m.npz")[1]
    out, err = cli("predict m.npz t.csv")
    assert [k for k, row in enumerate(rows_of(out)) if not row["prediction"]] == [3, 5]
    assert "'west', which only incomplete rows had in fitting: row 5" in err


def test_predict_names_an_unseen_category_and_keeps_incomplete_rows(cli, tmp_path):
    cli("fit homes.csv --y price --x region --x area --save m.npz")
    (tmp_path / "new.csv").write_text("area,region\n50,South\n,north\n60,west\n")
    assert "'west' in row 4" in cli("predict m.npz new.csv", fails=True)[1]
    skipped = rows_of(cli("predict m.npz new.csv --unseen skip")[0])
    assert [bool(row["prediction"]) for row in skipped] == [True, False, False]
    (tmp_path / "new.csv").write_text("area,region\n50,South\n,north\n50,south\n")
    first, gap, last = (row["prediction"] for row in rows_of(cli("predict m.npz new.csv")[0]))
    assert (first, gap) == (last, "")
    assert float(first) > 0


def test_models_from_python_work_by_name_or_by_position(cli):
    frame = homes().assign(rooms=np.resize([1, 2, 3, 4], 90))
    X = frame[["rooms", "area"]]
    named = steadfit.HuberRegressor().fit(X, frame.price)
    steadfit.save(named, "named.npz")
    steadfit.save(steadfit.HuberRegressor().fit(X.to_numpy(), frame.price), "bare.npz")
    frame.to_csv("all.csv", index=False)
    X.to_csv("two.csv", index=False)
    for line in ("named.npz all.csv", "bare.npz two.csv", "bare.npz all.csv --x rooms --x area"):
        predicted = [float(row["prediction"]) for row in rows_of(cli(f"predict {line}")[0])]
        np.testing.assert_allclose(predicted, named.predict(X), rtol=1e-9)
    assert "give --x" in cli("predict bare.npz all.csv", fails=True)[1]


AWKWARD = """\
code;account;fit;=note;x;y
007;12345678901234567890;a;=1+1;-1,5;-2,9
008;12345678901234567891;b;@SUM(A1);-0,5;-1,1
009;12345678901234567892;c;-2+A1;0,5;n/a
010;12345678901234567893;d;{=A1};1,5;3,1
011;12345678901234567894;e;+x;2,5;4,9
012;12345678901234567895;f;-;3,5;7,2
"""


def test_out_keeps_every_row_and_cell_and_runs_no_formula(cli, tmp_path):
    (tmp_path / "in.csv").write_text(AWKWARD)
    _, err = cli("fit in.csv --y y --x x --out out.csv")
    assert "Dropped 1 row" in err
    assert "'fit_2'" in err
    rows = rows_of((tmp_path / "out.csv").read_text(), delimiter=";")
    given = rows_of(AWKWARD, delimiter=";")
    for name in ("code", "account", "fit", "x", "y"):
        assert [row[name] for row in rows] == [row[name] for row in given]
    assert [row["'=note"] for row in rows] == ["'=1+1", "'@SUM(A1)", "'-2+A1", "{=A1}", "'+x", "-"]
    assert (rows[2]["fit_2"], rows[2]["outlier"]) == ("", "")
    total = sum(float(rows[0][name].replace(",", ".")) for name in ("fit_2", "residual"))
    assert total == pytest.approx(-2.9)

    cli("fit in.csv --y y --x x --out out.xlsx")
    cells = list(openpyxl.load_workbook("out.xlsx").active.iter_rows())
    assert {cell.data_type for row in cells for cell in row} <= set("snb")
    assert [cell.value for cell in cells[1][:5]] == ["007", given[0]["account"], "a", "=1+1", -1.5]

    cli("fit homes.csv --y price --out out.parquet")
    row = pl.read_parquet("out.parquet").row(7, named=True)
    assert (row["id"], row["sold"], row["outlier"]) == ("00007", homes().sold[7].date(), True)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit homes.csv --y prise", "did you mean 'price'?"),
        ("fit homes.csv", "--y"),
        ("fit absent.csv --y price", "absent.csv: No such file"),
        ("fit homes.csv --y region", "'north' in row 2"),
        ("fit homes.csv --y price --x price", "both --y and --x"),
        ("fit homes.csv --y price --span 0.3", "--span does not apply to --model huber"),
        ("fit homes.csv --y price --model lasso", "huber"),
        ("fit homes.csv --y price --epsilon -1", "epsilon"),
        ("fit homes.csv --y price --level 95", "between 0 and 1"),
        ("fit homes.csv --y price --out ./homes.csv", "write over the input"),
        ("fit homes.csv --y price --report link.csv", "write over the input"),
        ("fit homes.csv --y price --out a.csv --save a.csv", "both name"),
        ("fit homes.csv --y price --out nowhere/a.csv", "does not exist"),
        ("fit homes.csv --y price --out a.docx", "not .docx"),
        ("predict homes.csv homes.csv", "not a steadfit model file"),
        ("fit homes.csv --formula price~area --y price", "takes the place of --y"),
        ("fit homes.csv --formula price~aera", "did you mean 'area'?"),
        ("fit homes.csv --formula price~open('made','w')", "not among the functions"),
        ("fit homes.csv --y price --weights area --counts area", "cannot go with --weights"),
        ("fit --y price homes.csv --x area --cluster id region sold", "one or two"),
        ("fit homes.csv --y price --lags 3", "goes with --covariance hac"),
        ("fit homes.csv --y price --model local --cluster id", "--cluster does not apply"),
        ("fit homes.csv --y price --model gwr", "needs --coordinates"),
        ("fit homes.csv --y price --model quantile --quantile 90", "quantile"),
        ("compare homes.csv", "--y"),
    ],
)
def test_a_mistake_gets_a_sentence_and_changes_no_file(cli, tmp_path, line, message):
    (tmp_path / "link.csv").symlink_to("homes.csv")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli(line, fails=True)[1]
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_failed_write_leaves_the_old_file(cli, tmp_path):
    homes().assign(essay="x" * 40_000).to_csv("long.csv", index=False)
    (tmp_path / "out.xlsx").write_text("old")
    assert "too long" in cli("fit long.csv --y price --x area --out out.xlsx", fails=True)[1]
    assert (tmp_path / "out.xlsx").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("command", ["fit", "fit --model local", "compare"])
def test_reports_stand_alone_and_escape_text(cli, tmp_path, command):
    homes().rename(columns={"price": HOSTILE, "area": "<b>"}).to_csv("h.csv", index=False)
    cli(f"{command} h.csv --report r.html --x <b> --y", HOSTILE)
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:image/png') >= 2


def test_compare_on_boston(cli):
    result = json.loads(cli("compare --json")[0])
    assert (result["rows"], result["held_out"]) == (506, 152)
    errors = {score["method"]: score["mae"] for score in result["ranking"]}
    assert {"Least squares", "Huber", "MM", "Local"} <= set(errors)
    assert list(errors.values()) == sorted(errors.values())

    X, y, *_ = steadfit.datasets.load_boston()
    held, train = np.split(np.random.default_rng(0).permutation(506), [152])
    design = np.c_[np.ones(506), X]
    missed = y[held] - design[held] @ np.linalg.lstsq(design[train], y[train])[0]
    assert errors["Least squares"] == pytest.approx(np.abs(missed).mean(), rel=1e-9)
    sweep = result["sweep"]
    assert sweep["validation"][-1] == pytest.approx(np.mean(missed**2) / 2, rel=0.01)
    assert 0 < np.argmin(sweep["validation"]) < len(sweep["tau"]) - 1
    assert "best" in cli("compare homes.csv --y price")[0]


def test_a_long_exact_job_points_to_tolerance_first(cli, monkeypatch):
    assert effort.exact_seconds({"span": 0.3}, 10**6, 10**6, 2) > 60
    assert effort.exact_seconds({"span": 0.3}, 10**7, 10**7, 1) < 60
    line = "fit homes.csv --y price --x area sold --model local --span 0.5 --save m.npz"
    assert "--tolerance" not in cli(line)[1]
    monkeypatch.setattr(effort, "_PATIENCE", 1e-9)
    assert "--tolerance 0.01" in cli(line)[1]
    assert "--tolerance 0.01" in cli("predict m.npz homes.csv")[1]
    assert "--tolerance" not in cli("predict m.npz homes.csv --tolerance 0.01")[1]
    assert "--tolerance" not in cli(line + " --tolerance 0.01")[1]
    assert steadfit.load("m.npz").tolerance == 0.01


def test_standard_input_and_the_guard_on_it(cli, tmp_path):
    def shell(*more):
        with (tmp_path / "homes.csv").open() as table:
            command = [sys.executable, "-m", "steadfit", "fit", "-", "--y", "price", *more]
            return subprocess.run(command, stdin=table, capture_output=True, text=True)

    assert json.loads(shell("--json").stdout)["rows"] == 90
    refused = shell("--out", "homes.csv")
    assert refused.returncode == 1
    assert "write over the input" in refused.stderr


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from steadfit.cli import run; run(['--help']); run(['fit', '--help']);"
        "heavy = {'numpy', 'polars', 'numba', 'sklearn', 'matplotlib', 'rich'} & set(sys.modules);"
        "sys.exit(', '.join(heavy) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "--tolerance" in done.stdout


def test_without_an_intercept_every_level_has_its_own(cli, tmp_path):
    (tmp_path / "t.csv").write_text("g,y\n" + "a,9\na,11\nb,19\nb,21\n" * 5)
    answer = json.loads(cli("fit t.csv --y y --no-intercept --json --save m.npz")[0])
    assert answer["coefficients"] == pytest.approx({"g=a": 10, "g=b": 20})
    predicted = pl.read_csv(io.StringIO(cli("predict m.npz t.csv")[0]))["prediction"]
    np.testing.assert_allclose(predicted[:4], [10, 10, 20, 20])


def test_predict_checks_units_and_knows_whole_numbers_with_a_point(cli, tmp_path):
    rows = "".join(f"{i} km,{i % 3},{2 * i + i % 3}\n" for i in range(1, 30))
    (tmp_path / "t.csv").write_text("way,store,y\n" + rows)
    cli("fit t.csv --y y --category store --save m.npz")
    (tmp_path / "new.csv").write_text("way,store\n100,2.0\n")
    assert float(cli("predict m.npz new.csv")[0].split(",")[-1]) == pytest.approx(202)
    (tmp_path / "new.csv").write_text("way,store\n100 mi,2\n")
    assert "fitted on 'km'" in cli("predict m.npz new.csv", fails=True)[1]


def test_tables_from_r_and_lists_with_the_wrong_separator(cli, tmp_path):
    rows = "".join(f'"car {i}"\t{i}\t{3 * i}\n' for i in range(9))
    (tmp_path / "r.tsv").write_text('"x"\t"y"\n' + rows)
    assert json.loads(cli("fit r.tsv --y y --json")[0])["coefficients"]["x"] == pytest.approx(3)
    assert "not commas" in cli("fit homes.csv --y price --x area,region", fails=True)[1]


@pytest.mark.parametrize(
    "levels", [["4", "6", "rotary"], ["2", "9", "10"], [str(10**17 + k) for k in range(3)]]
)
def test_a_column_in_c_is_read_as_its_levels(cli, levels):
    homes().assign(kind=np.resize(levels, 90)).to_csv("kinds.csv", index=False)
    out, _ = cli("fit kinds.csv --formula price~C(kind) --json --out fits.csv --save m.npz")
    assert json.loads(out)["features"] == [f"kind={level}" for level in levels[1:]]
    predicted = pd.read_csv(io.StringIO(cli("predict m.npz kinds.csv")[0])).prediction
    np.testing.assert_allclose(predicted, pd.read_csv("fits.csv").fit)


def test_the_bounds_of_a_quantile_model_say_what_they_are(cli):
    cli("fit homes.csv --y price --x area --model quantile --save m.npz")
    _, err = cli("predict m.npz homes.csv --interval 0.9")
    assert "for the fitted quantile itself" in err
    assert cli("predict m.npz homes.csv --interval 0.9 --kind confidence")[1] == ""
    _, err = cli("predict m.npz homes.csv --interval 0.9 --kind prediction", fails=True)
    assert "--quantile 0.05 0.95" in err


def test_the_worst_outliers_are_ranked_against_their_own_noise(cli):
    homes().assign(w=np.where(np.arange(90) == 7, 0.01, 1)).to_csv("w.csv", index=False)
    line = "fit w.csv --y price --x area --x region --json"
    for more, rows in (([], [9, 32]), (["--weights", "w"], [32, 9])):
        assert [row["row"] for row in json.loads(cli(line, *more)[0])["worst_outliers"]] == rows


def test_a_quantile_given_twice_is_fitted_twice(cli):
    out, _ = cli("fit homes.csv --y price --x area --model quantile --quantile .5 .5 --json")
    first, second = json.loads(out)["coefficients"]["area"]
    assert first == pytest.approx(second)


def test_a_local_fit_of_yes_and_no_points_to_the_binomial_family(cli):
    homes().assign(sale=np.resize(["Yes", "No", "No"], 90)).to_csv("sales.csv", index=False)
    line = "fit sales.csv --y sale --x area --model local --span 0.8"
    assert "family binomial" in cli(line)[1]
    assert "family binomial" not in cli(line, "--family", "gaussian")[1]
