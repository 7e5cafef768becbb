"""`fit` on the tables that people have."""

import io
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import steadfit

FORMULA = "price ~ log(area) * town + sold + poly(age, 2)"


def homes(rows=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, rows),
            "age": rng.integers(0, 90, rows),
            "town": rng.choice(["York", "Bath", "Leeds"], rows),
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(rows), "D"),
            "agent": rng.integers(25, size=rows),
            "n": rng.integers(1, 4, rows),
            "lon": rng.uniform(-2, 0, rows),
            "lat": rng.uniform(51, 54, rows),
        }
    )
    noise = 8 * rng.standard_t(3, rows)
    frame["price"] = 100 * np.log(frame.area) + 30 * (frame.town == "York") + noise
    return frame.set_axis([f"h{k}" for k in rng.permutation(rows)])


def with_gaps():
    frame = homes()
    frame.iloc[3, frame.columns.get_loc("area")] = np.nan
    frame.iloc[8, frame.columns.get_loc("town")] = None
    frame.iloc[9, frame.columns.get_loc("sold")] = pd.NaT
    frame.iloc[20, frame.columns.get_indexer(["town", "price"])] = ["Hull", np.nan]
    return frame


GAPS = [3, 8, 9, 20]


def test_it_is_the_estimator_on_the_obvious_matrix():
    frame = homes()
    result = steadfit.fit("price ~ area * town + sold", frame, epsilon=1.5)
    leeds, york, days = frame.town == "Leeds", frame.town == "York", frame.sold.dt.day_of_year - 1
    X = np.c_[frame.area, leeds, york, days, frame.area * leeds, frame.area * york]
    expected = steadfit.HuberRegressor(epsilon=1.5).fit(X, frame.price).summary()
    summary = result.summary()
    assert summary.names[2:] == [
        *("town=Leeds", "town=York", "sold", "area:town=Leeds", "area:town=York")
    ]
    np.testing.assert_allclose(summary.estimate, expected.estimate, rtol=1e-8)
    np.testing.assert_allclose(summary.stderr, expected.stderr, rtol=1e-8)
    assert isinstance(result.estimator, steadfit.HuberRegressor)
    features = result.encoding_.transform(frame)
    for predicted in (result.estimator.predict(features), result.predict(features)):
        np.testing.assert_allclose(predicted, result.predict(frame), rtol=1e-12)


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (pl.from_pandas, pl.DataFrame),
        (lambda frame: pl.from_pandas(frame).lazy(), pl.DataFrame),
        (lambda frame: pa.table(frame, None), pa.Table),
        (lambda frame: frame.to_dict("list"), pd.DataFrame),
        (lambda frame: frame.convert_dtypes(), pd.DataFrame),
    ],
    ids=["polars", "lazy", "pyarrow", "dict", "nullable"],
)
def test_every_kind_of_table_gives_the_same_fit(convert, kind):
    frame = with_gaps().drop(index=with_gaps().index[20])
    expected = steadfit.fit(FORMULA, frame, weights="n", cluster="agent")
    result = steadfit.fit(FORMULA, convert(frame), weights="n", cluster="agent")
    assert result.summary().names == expected.summary().names
    np.testing.assert_allclose(result.summary().stderr, expected.summary().stderr, rtol=1e-10)
    np.testing.assert_allclose(result.predict(convert(frame)), expected.predict(frame), rtol=1e-10)
    assert type(result.diagnostics()) is kind


def test_incomplete_rows_are_dropped_and_counted_and_results_line_up():
    frame = with_gaps()
    result, rest = steadfit.fit(FORMULA, frame), frame.drop(index=frame.index[GAPS])
    clean, notes = steadfit.fit(FORMULA, rest), " ".join(result.summary().notes)
    np.testing.assert_allclose(result.summary().estimate, clean.summary().estimate, rtol=1e-12)
    assert "Dropped 4 rows" in notes
    assert frame.index[3] not in notes
    assert "rows 3, 8, 9 and 20" in steadfit.fit(FORMULA, frame.reset_index()).notes[0]
    assert "'Hull'" in notes

    diagnostics = result.diagnostics()
    assert diagnostics.index.equals(frame.index)
    assert list(diagnostics) == [
        *("fit", "residual", "standardised", "weight", "leverage", "distance", "outlier")
    ]
    assert diagnostics.iloc[GAPS].isna().all(axis=None)
    np.testing.assert_allclose(diagnostics.residual[rest.index], rest.price - clean.predict(rest))
    assert len(frame[diagnostics.outlier]) == result.summary().n_outliers > 0
    with pytest.warns(UserWarning, match="'Hull', which only incomplete rows had"):
        np.testing.assert_allclose(result.predict(frame), diagnostics.fit)


def test_predict_takes_raw_rows_and_names_an_unseen_level():
    frame = homes()
    result = steadfit.fit(FORMULA, frame)
    new = frame.iloc[[5, 2, 7], ::-1].drop(columns="price").assign(remark="x")
    np.testing.assert_allclose(result.predict(new), result.predict(frame)[[5, 2, 7]], rtol=1e-12)
    np.testing.assert_allclose(result.predict(new.iloc[0].to_dict()), result.predict(new)[:1])
    assert result.predict(new[:0]).shape == (0,)
    assert np.isnan(result.predict(new.assign(sold=None))).all()

    new["town"] = [new.town.iloc[0], "Hull", None]
    with pytest.raises(ValueError, match=r"not seen 'Hull' in the column 'town'.*unseen="):
        result.predict(new)
    interval = result.predict_interval(new, unseen="skip")
    assert np.isnan(interval).tolist() == [[False, True, True]] * 4
    with pytest.warns(UserWarning, match=r"'log\(area\)' is not finite"):
        assert np.isnan(result.predict(frame[:2].assign(area=[-1, 1]))).tolist() == [True, False]
    with pytest.raises(ValueError, match="'sold' must hold dates, not numbers"):
        result.predict(new.assign(sold=3))
    with pytest.raises(ValueError, match="no column 'age'"):
        result.predict(new.drop(columns="age"))


@pytest.mark.parametrize("formula", ["y ~ a * b", "y ~ a:b", "y ~ x + a + b + x:a:b"])
@pytest.mark.parametrize("cell", [("p", "u"), ("q", "w")])
@pytest.mark.parametrize("is_weightless", [False, True])
def test_a_cell_without_rows_is_not_predicted(formula, cell, is_weightless, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": list("pq") * 60, "b": list("uvw") * 40, "x": rng.normal(size=120)})
    frame["y"] = frame.x + 5 * (frame.a == "q") * (frame.b == "v") + rng.normal(size=120)
    is_empty = (frame.a == cell[0]) & (frame.b == cell[1])
    seen, weights = (frame, 1.0 - is_empty) if is_weightless else (frame[~is_empty], None)
    fitted = steadfit.fit(formula, seen, model="ols", weights=weights)
    assert fitted.diagnostics()["fit"].isna().tolist() == is_empty[seen.index].tolist()
    steadfit.save(fitted, tmp_path / "model")
    result = steadfit.load(tmp_path / "model")
    with pytest.warns(UserWarning, match="never saw together, such as 'a={}:b={}'".format(*cell)):
        predicted = result.predict(frame)
    assert np.isnan(predicted).tolist() == is_empty.tolist()
    Z = pd.get_dummies(frame.a + frame.b).to_numpy(float)[~is_empty]
    if "x" not in formula:
        means = Z @ np.linalg.lstsq(Z, frame.y[~is_empty])[0]
        np.testing.assert_allclose(predicted[~is_empty], means, rtol=1e-9)
    assert np.isnan(result.predict_interval(frame[is_empty], unseen="skip")).all()
    assert np.isfinite(steadfit.fit("y ~ a + b", frame[~is_empty]).predict(frame)).all()


def test_a_categorical_sets_the_baseline_and_its_unused_levels_go():
    frame = homes()
    frame["town"] = pd.Categorical(frame.town, ["Hull", "York", "Leeds", "Bath"])
    result = steadfit.fit("price ~ town", frame)
    assert result.summary().names == ["intercept", "town=Leeds", "town=Bath"]
    np.testing.assert_allclose(result.predict(homes()), result.predict(frame))


@pytest.mark.parametrize("model", ["huber", "mm", "ols", "quantile"])
def test_counts_are_repeats_and_weights_are_precisions(model):
    def table(frame, **options):
        summary = steadfit.fit("price ~ log(area) + town", frame, model=model, **options).summary()
        return np.array([summary.estimate, summary.stderr])

    frame = homes().reset_index(drop=True)
    repeated = table(frame.loc[frame.index.repeat(frame.n)])
    np.testing.assert_allclose(table(frame, counts="n")[0], repeated[0], rtol=1e-5)
    np.testing.assert_allclose(
        table(frame, weights=1000 * frame.n), table(frame, weights="n"), 1e-5
    )
    np.testing.assert_allclose(table(frame, weights=np.full(150, 100)), table(frame), rtol=1e-5)


def test_least_squares_and_its_tests_are_statsmodels():
    frame = homes()
    formula = "price ~ area * town + age"
    result = steadfit.fit(formula, frame, model="ols", covariance="classical", weights="n")
    theirs = smf.wls(formula, frame, weights=frame.n).fit()
    np.testing.assert_allclose(result.predict(frame), theirs.fittedvalues, rtol=1e-10)
    for ours, spelled in {
        "town": "town[T.Leeds] = 0, town[T.York] = 0",
        "town:area": "area:town[T.Leeds], area:town[T.York]",
        "town=York": "town[T.York]",
        "town=York = town=Leeds": "town[T.York] = town[T.Leeds]",
        "area = age, intercept = 300": "area = age, Intercept = 300",
        "2*(area + `area:town=York`) - age/2=1.5": "2*area + 2*area:town[T.York] - 0.5*age = 1.5",
        "area = age = 0": "area = 0, age = 0",
    }.items():
        found, expected = result.test(ours), theirs.f_test(spelled)
        assert found.df == (expected.df_num, expected.df_denom)
        np.testing.assert_allclose(
            [found.statistic, found.p], [expected.fvalue, expected.pvalue], 1e-6
        )


def test_a_term_is_found_however_it_is_spaced_or_wrapped():
    result = steadfit.fit("price ~ poly(age, 2) + C(town, ref='York') + I(area**2)", homes())
    assert result.test("poly(age,2)") == result.test("poly(age, 2)[1], poly(age, 2)[2]")
    assert result.test("town") == result.test("C(town, ref='York')")
    assert result.test("I(area ** 2)").df[0] == 1


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("rooms", "no term or coefficient 'rooms'"),
        ("town=Bath", "'town=Bath' has no coefficient"),
        ("area * age = 0", "not a list of linear restrictions"),
        ("area = area", "must restrict some coefficient"),
        ("__import__('os')", "no term or coefficient"),
        ("", "A hypothesis is"),
    ],
)
def test_a_hypothesis_that_makes_no_sense_is_refused(hypothesis, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit("price ~ area + age + town", homes()).test(hypothesis)


def test_clusters_are_names_or_arrays_and_leave_the_dot():
    frame = homes()[["price", "area", "agent", "town", "n"]]

    def errors(cluster):
        return steadfit.fit("price ~ area", frame, cluster=cluster).summary().stderr

    expected = steadfit.HuberRegressor().fit(frame[["area"]], frame.price, groups=frame.agent)
    for cluster in ("agent", ["agent"], frame.agent, [f"a{k}" for k in frame.agent]):
        np.testing.assert_allclose(errors(cluster), expected.summary().stderr, rtol=1e-9)
    for cluster in (["agent", frame.town.to_numpy()], frame[["agent", "town"]]):
        np.testing.assert_allclose(errors(cluster), errors(("agent", "town")), rtol=1e-9)
    result = steadfit.fit("price ~ .", frame, cluster="agent", weights="n")
    assert result.encoding_.features == ["area", "town=Leeds", "town=York"]


def test_levels_of_the_index_count_as_columns(tmp_path):
    frame = homes().rename(columns={"area": "pi"})
    expected = steadfit.fit("price / 2 ~ log(pi) + sold + town", frame, cluster="agent")
    indexed = frame.set_index(["agent", "sold", "town"])
    result = steadfit.fit(expected.formula, indexed, cluster="agent")
    np.testing.assert_array_equal(result.summary().stderr, expected.summary().stderr)
    steadfit.save(result, tmp_path / "m.npz")
    loaded = steadfit.load(tmp_path / "m.npz")
    np.testing.assert_array_equal(loaded.predict(indexed), expected.predict(frame))


def test_an_intercept_alone_and_a_target_of_answers():
    frame = homes().assign(dear=lambda own: np.where(own.price > 480, "Yes", "No"))
    result = steadfit.fit("dear ~ 1", frame, model="ols")
    assert result.summary().names == ["intercept"]
    np.testing.assert_allclose(result.predict(frame[:2]), (frame.price > 480).mean())


def test_the_fit_does_not_follow_later_changes_to_the_table():
    columns = {name: homes()[name].to_numpy(copy=True) for name in ("price", "area")}
    result = steadfit.fit("price ~ area", columns)
    before = result.diagnostics()
    for values in columns.values():
        values[:] = 0
    assert result.diagnostics().equals(before)


MODELS = {
    "huber": {"cluster": "agent"},
    "mm": {"weights": "n"},
    "ols": {"covariance": "hac"},
    "quantile": {"quantile": [0.25, 0.75]},
    "elasticnet": {"alpha": 0.1, "counts": "n"},
    "local": {"span": 0.9, "weights": "n"},
    "gwr": {"coordinates": ["lon", "lat"], "span": 0.8},
}


@pytest.mark.parametrize("model", MODELS)
def test_every_model_fits_and_saves_with_its_formula_and_levels(model, tmp_path):
    frame = with_gaps()
    formula = "price ~ ns(area, df=2) + C(town, ref='York') + I(sold)"
    result = steadfit.fit(formula, frame, model=model, **MODELS[model])
    new = frame.drop(index=frame.index[20])
    predicted = result.predict(new)
    assert np.isnan(predicted.reshape(149, -1)).any(axis=1).nonzero()[0].tolist() == GAPS[:3]
    fits = result.diagnostics().drop(index=frame.index[20]).filter(regex="^fit")
    np.testing.assert_allclose(fits.squeeze(axis=1), predicted, rtol=1e-9)

    steadfit.save(result, tmp_path / "m.npz")
    for again in (steadfit.load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(result))):
        assert (again.formula, again.encoding_.features) == (formula, result.encoding_.features)
        np.testing.assert_array_equal(again.predict(new), predicted)
        assert "Dropped 4 rows" in str(again)
        assert type(again.estimator) is type(result.estimator)
    if model != "elasticnet":
        intervals = (
            each.predict_interval(new) for each in (result, steadfit.load(tmp_path / "m.npz"))
        )
        np.testing.assert_array_equal(*intervals)


def test_notes_name_the_same_rows_after_loading(tmp_path):
    frame = with_gaps().reset_index(drop=True)
    frame.loc[[4, 10, 11, 21, 22, 23], ["area", "price"]] = 3000, 0
    result = steadfit.fit("price ~ area + town + sold", frame)
    steadfit.save(result, tmp_path / "m.npz")
    assert "4, 10, 11, 21, 22 and 23" in " ".join(result.summary().notes)
    assert str(steadfit.load(tmp_path / "m.npz")) == str(result)


def test_dates_left_as_text_are_not_taken_for_a_category_each():
    with pytest.raises(ValueError, match="'sold' holds labels, though most of it looks like"):
        steadfit.fit("price ~ sold", homes().astype({"sold": str}))


def test_a_wide_local_fit_has_the_figures_of_least_squares():
    frame = homes()
    local = steadfit.fit("price ~ area + age", frame, model="local", span=2, kernel="uniform")
    theirs = smf.ols("price ~ area + age", frame).fit()
    summary = local.summary()
    found = summary.r_squared, summary.freedom, summary.scale
    np.testing.assert_allclose(found, [theirs.rsquared, 3, theirs.scale**0.5], rtol=1e-9)
    np.testing.assert_allclose(local.diagnostics().leverage, theirs.get_influence().hat_matrix_diag)
    assert local.diagnostics().outlier.sum() == summary.n_outliers > 0


def test_coordinates_measure_distance_whether_or_not_the_formula_has_them():
    frame, settings = homes(), {"coordinates": ["lon", "lat"], "span": 0.6}
    X = frame[["area", "lon", "lat"]]
    expected = steadfit.GWRegressor(**settings).fit(X, frame.price).coefficients()
    for formula in ("price ~ area", "price ~ lat + area + lon", "price ~ ."):
        result = steadfit.fit(formula, X.assign(price=frame.price), model="gwr", **settings)
        np.testing.assert_allclose(result.coefficients(), expected, rtol=1e-9)


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own.update(formula="price ~ I(open('made', 'w'))"),
        lambda own: own["factors"][0].update(text="open('made', 'w')"),
        lambda own: own["factors"][0].update(text="log(price)"),
        lambda own: own["factors"][1]["levels"].pop(),
        lambda own: own["factors"][3].update(constants=[[0.0], [1.0]]),
        lambda own: own["columns"][1].update(kind="number"),
        lambda own: own["columns"].pop(),
        lambda own: own["terms"][0]["blocks"][0][0].update(factor=9),
    ],
)
def test_an_altered_formula_is_refused_on_loading(change, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steadfit.save(steadfit.fit(FORMULA, homes()), "m.npz")
    arrays = dict(np.load(io.BytesIO((tmp_path / "m.npz").read_bytes())))
    manifest = json.loads(arrays.pop("steadfit").tobytes())
    change(manifest["encoding"])
    np.savez("m.npz", steadfit=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
    with pytest.raises(ValueError, match="damaged model file"):
        steadfit.load("m.npz")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "lasso"}, "model must be one of"),
        ({"span": 0.3}, "model='huber' has no setting 'span'"),
        ({"weights": "n", "counts": "n"}, "not both"),
        ({"weights": "lon"}, r"in row h\d+ is negative"),
        ({"weights": "town"}, "holds categories"),
        ({"weights": [1, 2]}, "2 values for 150 rows"),
        ({"weights": homes().n.sort_index()}, "another index"),
        ({"cluster": ["agent", "town", "n"]}, "one or two"),
        ({"cluster": "agnet"}, "did you mean 'agent'"),
        ({"model": "local", "cluster": "agent"}, "no clustered errors"),
        ({"model": "local", "counts": "n"}, "not counts"),
        ({"model": "gwr"}, "needs coordinates"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        steadfit.fit("price ~ area", homes(), **options)


def test_only_a_formula_imports_formulaic_and_only_the_estimator_scikit_learn(tmp_path):
    homes().to_csv(tmp_path / "t.csv", index=False)
    script = """
import sys, steadfit, steadfit.cli
def loaded(): print("loaded", *sorted({"pandas", "formulaic", "sklearn"} & set(sys.modules)))
steadfit.cli.run("fit t.csv --y price --cluster agent --save m.npz --out o.csv".split())
steadfit.cli.run("predict m.npz t.csv --out o.csv".split())
loaded()
steadfit.fit("y ~ x", {"x": [1, 2, 3, 5], "y": [2, 4, 7, 9]}).summary()
loaded()
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines()[-2:] == ["loaded", "loaded formulaic pandas"], done.stderr


def test_a_bare_array_is_not_taken_for_transformed_features():
    frame = homes()
    with pytest.raises(ValueError, match="not ndarray"):
        steadfit.fit("price ~ log(area)", frame).predict(frame[["area"]].to_numpy())
    plain = steadfit.fit("price ~ area", frame)
    assert (plain.predict(frame[["area"]].to_numpy()) == plain.predict(frame)).all()


def test_the_baseline_of_two_numbered_levels_is_not_read_as_an_equation():
    frame = homes().assign(sex=np.resize([1, 2], 150), treated=np.resize([0, 0, 1], 150))
    fit = steadfit.fit("price ~ C(sex) + C(treated) + town", frame)
    with pytest.raises(ValueError, match="'sex=1' has no coefficient"):
        fit.test("sex=1")
    assert fit.test("treated=0") == fit.test("treated")
    assert fit.test(["C(town)", "sex"]) == fit.test("town, sex=2")


@pytest.mark.parametrize("settings", [{}, {"model": "quantile", "quantile": [0.3, 0.6]}])
def test_a_column_called_intercept_is_told_from_the_intercept(settings):
    fit = steadfit.fit(
        "price ~ intercept", homes().rename(columns={"age": "intercept"}), **settings
    )
    assert fit.summary().names == ["(intercept)", "intercept"] * len(fit.split())


def test_single_precision_levels_are_named_as_they_were_typed():
    frame = homes().assign(dose=np.resize(np.float32([0.1, 0.2, 0.7]), 150))
    for data in (frame, pl.from_pandas(frame)):
        fit = steadfit.fit("price ~ C(dose, ref=0.2)", data)
        assert fit.summary().names == ["intercept", "dose=0.1", "dose=0.7"]
        assert fit.predict({"dose": [0.1]}) == fit.predict(frame)[0]


def test_pandas_periods_and_intervals_are_the_same_in_pyarrow():
    frame = homes().assign(
        month=lambda f: f.sold.dt.to_period("M"), band=lambda f: pd.cut(f.age, 3)
    )
    one, other = (steadfit.fit("price ~ month + band", d) for d in (frame, pa.table(frame)))
    assert str(one.summary().to_frame()) == str(other.summary().to_frame())


@pytest.mark.parametrize("name", ["मूल्य", "พื้นที่", "a\u0302ge"])
def test_a_word_with_vowel_marks_needs_no_backticks(name):
    fit = steadfit.fit(f"price ~ {name} + log({name})", homes().rename(columns={"area": name}))
    assert fit.summary().names == ["intercept", name, f"log({name})"]


@pytest.mark.parametrize(
    ("term", "ours"),
    [("I(!n)", "not"), ("I(~n)", "not"), ("I(n %% 2)", "%"), ("as.factor(n)", "C")],
)
def test_another_packages_spelling_is_answered_with_ours(term, ours):
    with pytest.raises(ValueError, match=f"write '{ours}' for"):
        steadfit.fit(f"price ~ {term}", homes())


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo", "America/New_York", "+05:30"])
@pytest.mark.parametrize("start", ["2024-03-01", "2024-03"])
def test_a_date_in_a_formula_is_meant_in_the_columns_zone(zone, start, tmp_path):
    time = pd.date_range("2024-02-28", periods=96, freq="h", tz=zone)
    frame = pd.DataFrame({"time": time, "y": 1.0 * (time >= "2024-03-01")})
    others = [pa.table(frame), frame.to_dict("list"), frame.set_index("time")]
    for data in [frame, *others, *([] if zone == "+05:30" else [pl.from_pandas(frame)])]:
        steadfit.save(steadfit.fit(f"y ~ I(time >= '{start}')", data, model="ols"), tmp_path / "m")
        assert steadfit.load(tmp_path / "m").predict(frame) == pytest.approx(frame.y, abs=1e-9)
