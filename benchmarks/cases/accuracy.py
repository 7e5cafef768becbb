"""Held-out error of `LocalRegressor(metric="learned")` on small tables, with nothing tuned."""

from functools import cache
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadfit
from benchmarks.harness import Case, figure, verdict

FOLDER = Path(__file__).parents[2] / "tests" / "fixtures" / "tables"


def read(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


# The noise of Friedman's second and third problems is about a third of their signal's spread.
TABLES = {
    "Boston": lambda: steadfit.datasets.load_boston()[:2],
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True),
    "Friedman 1": lambda: datasets.make_friedman1(1000, noise=1.0, random_state=0),
    "Friedman 2": lambda: datasets.make_friedman2(1000, noise=125.0, random_state=0),
    "Friedman 3": lambda: datasets.make_friedman3(1000, noise=0.1, random_state=0),
    **{path.stem: lambda path=path: read(path) for path in sorted(FOLDER.glob("*.csv"))},
}


def cases():
    for name in TABLES:
        yield Case("accuracy", name, one_table, (name,))
    yield Case("accuracy", "Geometric mean", all_tables)


@cache
def errors(name, rows, folds):
    X, y = (part[:rows] for part in TABLES[name]())
    models = {
        "steadfit": steadfit.LocalRegressor(metric="learned"),
        "Gradient boosting": HistGradientBoostingRegressor(random_state=0),
        "Random forest": RandomForestRegressor(random_state=0),
        "k-nearest": make_pipeline(StandardScaler(), KNeighborsRegressor()),
    }
    split = KFold(folds, shuffle=True, random_state=0)
    return {
        label: np.sqrt(np.mean((cross_val_predict(model, X, y, cv=split) - y) ** 2))
        for label, model in models.items()
    }


def row(run, rmse, target):
    ratio = rmse["steadfit"] / rmse["Gradient boosting"]
    if not np.isfinite(ratio):
        raise ValueError("a prediction is not finite")
    if run.check:
        return {"Ran": "yes"}
    return {
        **{label: figure(value) for label, value in rmse.items()},
        "Ratio to boosting": f"{ratio:.3f}",
        "Target": f"at most {target}",
        "Met": verdict(ratio <= target),
    }


def sizes(run):
    return (100, 2) if run.check else (None, 5)


def one_table(run, name):
    return row(run, errors(name, *sizes(run)), 1.1)


def all_tables(run):
    tables = [errors(name, *sizes(run)) for name in TABLES]
    means = {label: np.exp(np.mean([np.log(t[label]) for t in tables])) for label in tables[0]}
    return row(run, means, 0.97)
