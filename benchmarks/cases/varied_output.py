"""Plots, model files and the other commands."""

import io
import pickle

import numpy as np
from matplotlib.figure import Figure

import steadfit
from benchmarks import data
from benchmarks.cases.commands import STEADFIT, launch, process, write_table
from steadfit import plot

FIT = "fit", "table.csv", "--y", "y", "--model"
COMMANDS = {
    "fit --model mm": (*FIT, "mm"),
    "fit --model local": (*FIT, "local"),
    "fit --report": (*FIT, "huber", "--report", "report.html"),
    "predict": ("predict", "model.npz", "table.csv", "--out", "predicted.csv"),
    "smooth --plot": ("smooth", "table.csv", "--x", "x0", "--y", "y", "--plot", "smooth.png"),
    "compare": ("compare", "table.csv", "--y", "y"),
}


def rows():
    for name in ("points", "band", "smooth", "robust_fit", "residuals", "quantiles"):
        yield f"`plot.{name}`, 1,000,000 rows", large_plot, name
    for name in ("selection", "validation_curve", "losses"):
        yield f"`plot.{name}`", small_plot, name
    yield "`save` and `load`, local, 100,000 × 3", round_trip
    for name in COMMANDS:
        yield f"`steadfit {name}`, CSV of 2,000 × 3", command, name


def rendered(draw):
    """A contender that draws on a new Axes and makes the PNG."""

    def render():
        figure, file = Figure(), io.BytesIO()
        draw(figure.add_subplot())
        figure.savefig(file, format="png")
        return file.tell()

    return render


def large_plot(run, name):
    X, y = data.linear(run.size(1_000_000, 20_000), 1)
    x, model = X[:, 0], steadfit.HuberRegressor().fit(X, y)
    special = {"points": (x, y), "smooth": (x, y), "band": (x, model.predict_interval(X))}
    ours = rendered(lambda ax: getattr(plot, name)(*special.get(name, (model, X, y)), ax=ax))
    rival = {"Matplotlib, the bare points": rendered(lambda ax: ax.plot(x, y, ".", markersize=2))}
    return run.race(ours, rival, target=1 if name == "points" else None)


def small_plot(run, name):
    taus = np.logspace(1, 3, 200)
    arguments = {
        "selection": (steadfit.LocalRegressor().fit(*data.surface(300, 1)),),
        "validation_curve": (taus, np.log(taus), np.log(taus) + 100 / taus),
        "losses": (),
    }
    ours = rendered(lambda ax: getattr(plot, name)(*arguments[name], ax=ax))
    rival = {"Matplotlib, one line": rendered(lambda ax: ax.plot(taus, taus))}
    return run.race(ours, rival, target=None)


def round_trip(run):
    X, y = data.surface(run.size(100_000), 3)
    model, path = steadfit.LocalRegressor(span=0.3).fit(X, y), run.folder / "model.npz"

    def ours():
        steadfit.save(model, path)
        return steadfit.load(path)

    def pickled():
        (file := run.folder / "model.pickle").write_bytes(pickle.dumps(model))
        return pickle.loads(file.read_bytes())

    return run.race(
        ours, {"pickle": pickled}, target=None, within=0, read=lambda copy: copy.predict(X[:20])
    )


def command(run, name):
    write_table(run, *data.surface(run.size(2000, 200), 3))
    if name == "predict":
        launch(run, STEADFIT, *FIT, "huber", "--save", "model.npz")
    rival = {"`steadfit fit --model huber`": process(run, STEADFIT, *FIT, "huber")}
    return run.race(process(run, STEADFIT, *COMMANDS[name]), rival, target=None, read=len)
