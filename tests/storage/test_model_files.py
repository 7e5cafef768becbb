"""Model files give back the same model, or a clear error."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

import steadfit
from steadfit import HuberRegressor, LocalRegressor, MMRegressor

FIXTURES = Path(__file__).with_name("format1")
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(size=(80, 2)), columns=["größe", "b"])
y = 2 * X["größe"] + X["b"] ** 2 + 0.1 * rng.standard_t(3, 80)


def altered(name, path, change):
    """A copy of a fixture after `change(manifest, arrays)`."""
    arrays = dict(np.load(FIXTURES / f"{name}.npz"))
    manifest = json.loads(arrays.pop("steadfit").tobytes())
    change(manifest, arrays)
    np.savez(path, steadfit=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)
    return path


@pytest.mark.parametrize(
    "model",
    [
        HuberRegressor(),
        HuberRegressor(delta=0.2, alpha=0.1, fit_intercept=False, covariance="classical"),
        MMRegressor(efficiency=np.float64(0.9)),
        LocalRegressor(),
        LocalRegressor(span=0.7, degree=2, robust_iterations=2),
        LocalRegressor(bandwidth=[0.3, np.inf], kernel="gaussian"),
        LocalRegressor(bandwidth="auto", metric="learned"),
    ],
    ids=repr,
)
def test_a_round_trip_changes_nothing(model, tmp_path):
    model.fit(X, y, sample_weight=np.resize([1.0, 2.0, 0.0], 80))
    steadfit.save(model, tmp_path / "model")
    loaded = steadfit.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert list(loaded.feature_names_in_) == ["größe", "b"]
    assert np.array_equal(loaded.predict(X + 0.01), model.predict(X + 0.01))
    for kind in ("confidence", "prediction"):
        assert np.array_equal(*(each.predict_interval(X, 0.9, kind) for each in (loaded, model)))
    if hasattr(model, "summary"):
        assert str(loaded.summary()) == str(model.summary())
    else:
        assert np.array_equal(loaded.slopes(X), model.slopes(X))


def test_a_model_without_a_covariance(tmp_path):
    model = HuberRegressor(covariance=None).fit(X, y)
    steadfit.save(model, tmp_path / "m.npz")
    assert np.array_equal(steadfit.load(tmp_path / "m.npz").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.parent.glob("format*/*.npz")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_every_format_opens_and_saves_again(file, tmp_path):
    expected = json.loads(file.with_name("expected.json").read_text())[file.stem]
    steadfit.save(steadfit.load(file), tmp_path / "again.npz")
    table = pl.read_csv(file.with_name("encoded.csv"), try_parse_dates=True)
    for model in map(steadfit.load, (file, tmp_path / "again.npz")):
        queries = table if file.stem == "formula" else expected["X"]
        queries = model.encoding_.transform(table) if file.stem == "encoded" else queries
        np.testing.assert_allclose(model.predict(queries), expected["fit"], rtol=1e-9)
        if "stderr" in expected:
            interval = model.predict_interval(queries)
            np.testing.assert_allclose(interval.fit, expected["fit"], rtol=1e-9)
            np.testing.assert_allclose(interval.stderr, expected["stderr"], rtol=1e-7)


def test_an_encoding_is_saved_again_until_the_model_is_refitted(tmp_path):
    model = steadfit.load(FIXTURES / "encoded.npz")
    steadfit.save(model, tmp_path / "m.npz")
    assert steadfit.load(tmp_path / "m.npz").encoding_ == model.encoding_
    steadfit.save(model.fit(X, y), tmp_path / "m.npz")
    assert not hasattr(steadfit.load(tmp_path / "m.npz"), "encoding_")


def test_save_refuses_what_it_cannot_load(tmp_path):
    with pytest.raises(NotFittedError):
        steadfit.save(HuberRegressor(), tmp_path / "m.npz")
    with pytest.raises(TypeError, match="not dict"):
        steadfit.save({}, tmp_path / "m.npz")
    assert not list(tmp_path.iterdir())


def test_foreign_truncated_and_newer_files(tmp_path):
    path = tmp_path / "m.npz"
    np.savez(path, weights=np.ones(3))
    whole = (FIXTURES / "local.npz").read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(steadfit.load(FIXTURES / "local.npz").state_.y.tobytes()) + 1] ^= 1
    cases = [(content, "not a steadfit") for content in (path.read_bytes(), b"", pickle.dumps(1))]
    cases += [(content, "damaged") for content in (whole[:100], whole[:-9], flipped)]
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            steadfit.load(path)
    with pytest.raises(ValueError, match=r"format 3, .* upgrade"):
        steadfit.load(altered("huber", path, lambda manifest, _: manifest.update(format=3)))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("huber", lambda m, a: m.update(model="save")),
        ("huber", lambda m, a: m["settings"].update(unknown=1)),
        ("huber", lambda m, a: m["fitted"].pop("coef_")),
        ("huber", lambda m, a: m["fitted"].update(n_features_in_=3)),
        ("huber", lambda m, a: m["fitted"].update(intercept_="text")),
        ("huber", lambda m, a: m["fitted"].update(coef_={"record": "Popen", "fields": {}})),
        ("huber", lambda m, a: a.update(coef_=a["coef_"].astype(object))),
        ("huber", lambda m, a: a["coef_"].fill(np.nan)),
        ("huber", lambda m, a: m["fitted"]["_inference"]["fields"].update(weight=-1)),
        ("huber", lambda m, a: m["fitted"]["_inference"]["fields"].update(title=None)),
        ("encoded", lambda m, a: m["encoding"]["columns"].pop()),
        ("encoded", lambda m, a: m["encoding"]["columns"][0].update(kind="code")),
        ("local", lambda m, a: m["fitted"]["state_"]["fields"].update(degree=9)),
        ("surface", lambda m, a: a["state_.mesh.child"].fill(10**6)),
    ],
)
def test_inconsistent_files_are_refused(tmp_path, name, change):
    with pytest.raises(ValueError, match="damaged model file"):
        steadfit.load(altered(name, tmp_path / "m.npz", change))


@pytest.mark.parametrize("name", ["huber", "mm", "local", "surface"])
def test_a_shortened_array_is_refused_or_changes_no_answer(tmp_path, name):
    for key in set(np.load(FIXTURES / f"{name}.npz")) - {"steadfit"}:
        path = altered(name, tmp_path / "m.npz", lambda _, a, k=key: a.update({k: a[k][:-1]}))
        try:
            model = steadfit.load(path)
        except ValueError:
            continue
        interval = model.predict_interval(EXPECTED[name]["X"])
        np.testing.assert_allclose(interval.stderr, EXPECTED[name]["stderr"], 1e-7, err_msg=key)
        np.testing.assert_allclose(interval.fit, EXPECTED[name]["fit"], 1e-9, err_msg=key)


def test_a_file_that_inflates_is_refused_unread(tmp_path):
    arrays = dict(np.load(FIXTURES / "huber.npz")) | {"coef_": np.zeros(2_000_000)}
    np.savez_compressed(tmp_path / "m.npz", **arrays)
    with pytest.raises(ValueError, match="far more than its own size"):
        steadfit.load(tmp_path / "m.npz")
