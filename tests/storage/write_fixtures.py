"""Writes a model file of each kind in the current format, with what each predicts.

Run `python tests/storage/write_fixtures.py` once for each new format. The files of a released
format are never written again: every later version must open them and give the same answers.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import steadfit
from steadfit.cli import run
from steadfit.storage.archive import FORMAT

FOLDER = Path(__file__).with_name(f"format{FORMAT}")


def main():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 1, (1500, 2)).round(4)
    y = (2 * X[:, 0] + X[:, 1] ** 2 + 0.1 * rng.standard_t(3, len(X))).round(4)
    FOLDER.mkdir(exist_ok=True)
    models = {
        "huber": steadfit.HuberRegressor().fit(X[:60], y[:60]),
        "mm": steadfit.MMRegressor().fit(X[:60], y[:60]),
        "local": steadfit.LocalRegressor(robust_iterations=2).fit(X[:60], y[:60], 1 + X[:60, 0]),
        "surface": steadfit.LocalRegressor(span=0.6, tolerance=0.01).fit(X, y),
        "ols": steadfit.LeastSquaresRegressor().fit(X[:60], y[:60], groups=np.arange(60) % 12),
        "quantile": steadfit.QuantileRegressor(quantile=[0.25, 0.75]).fit(X[:60], y[:60]),
        "elasticnet": steadfit.HuberElasticNet().fit(X[:60], y[:60]),
        "link": steadfit.LocalRegressor(family="binomial").fit(X[:60], y[:60] > 1.2),
        "gwr": steadfit.GWRegressor(coordinates=[0]).fit(X[:60], y[:60]),
        "multiscale": steadfit.GWRegressor(coordinates=[0], multiscale=True).fit(X[:60], y[:60]),
    }
    for name, model in models.items():
        steadfit.save(model, FOLDER / f"{name}.npz")

    days = pl.Series(np.datetime64("2024-01-01") + (300 * X[:60, 1]).astype(int))
    table = pl.DataFrame({"x": X[:60, 0], "day": days, "kind": ["a", "b", "c"] * 20, "y": y[:60]})
    with tempfile.TemporaryDirectory() as scratch:
        table.write_csv(f"{scratch}/table.csv")
        run(["fit", f"{scratch}/table.csv", "--y", "y", "--save", str(FOLDER / "encoded.npz")])
    models["encoded"] = steadfit.load(FOLDER / "encoded.npz")
    models["formula"] = steadfit.fit("y ~ ns(x, df=3) + day * C(kind, ref='b')", table)
    steadfit.save(models["formula"], FOLDER / "formula.npz")
    table.drop("y").head(5).write_csv(FOLDER / "encoded.csv")

    expected = {}
    for name, model in models.items():
        queries = model.encoding_.transform(table.head(5)) if name == "encoded" else X[-5:]
        rows = table.head(5) if name == "formula" else queries
        answers = {"X": queries, "fit": model.predict(rows)}
        if name != "elasticnet":
            answers["stderr"] = model.predict_interval(rows).stderr
        expected[name] = {key: np.asarray(value).tolist() for key, value in answers.items()}
    (FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
