"""`steadfit compare`: the methods ranked on rows that none of them saw.

Every setting of a ranked method is chosen on the training rows. The sweep over τ shows how a
bandwidth trades the two losses, and stays out of the ranking because its best τ saw the answers.
"""

from collections.abc import Callable
from functools import partial
from importlib.resources import as_file, files
from typing import Any, NamedTuple

import numpy as np

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import count, grid
from steadfit.cli.console import note, show, show_json, working
from steadfit.cli.design import build_design
from steadfit.cli.effort import warn_if_slow
from steadfit.cli.outputs import check_destinations
from steadfit.cli.report import Grid, Picture, write_report
from steadfit.linear.huber import Huber
from steadfit.linear.mm import MM
from steadfit.local.model import Local
from steadfit.tables import Reading, Table, open_table

_HELD_OUT = 0.3
_LEAST_ROWS = 10
_SWEEP_QUERIES = 1_000  # On each side of the split.
_SWEEP_STEPS = 17
_TRACK = 36  # The width of the chart, in characters.


class _Score(NamedTuple):
    method: str
    mae: float
    rmse: float
    median: float


class _Sweep(NamedTuple):
    tau: Floats
    training: Floats
    validation: Floats


def compare(
    file: str | None,
    reading: Reading,
    *,
    y: str | None,
    x: list[str],
    seed: int,
    most_rows: int | None,
    tolerance: float,
    as_json: bool,
    report: str | None,
) -> None:
    """Print the ranking and the sweep, and write them as a report."""
    check_destinations([file], report=report)
    if file and not y:
        raise InputError("Name the column to explain with --y.")
    y = y or "MEDV"
    table = open_table(file, reading, [y, *x], tell=note) if file else _boston(reading)
    X, target, _, encoding = build_design(table, y, x)
    order = np.random.default_rng(seed).permutation(len(X))
    order = order if most_rows is None else order[: max(most_rows, 0)]
    if len(order) < _LEAST_ROWS:
        raise InputError(f"Comparing takes at least {_LEAST_ROWS} rows, not {len(order)}.")
    held, train = np.split(order, [round(_HELD_OUT * len(order))])
    split = X[train], target[train], X[held], target[held]

    settings = {"tolerance": tolerance}
    warn_if_slow(settings, len(order), len(train), X.shape[1], "take a sample with --rows")
    scores, predictions = _rank(*split, tolerance)
    with working("Sweeping the bandwidth"):
        sweep = _sweep(*split)

    source = (
        f"{table.name}: {encoding.target} from {count(X.shape[1], 'feature')}, fitted on "
        f"{len(train):,} rows with {len(held):,} held out"
    )
    ranking = Grid(
        "Held-out error, ranked by mean absolute error",
        ["method", "mean abs.", "RMSE", "median abs."],
        [[f"{k}. {s.method}", *(f"{v:#.4g}" for v in s[1:])] for k, s in enumerate(scores, 1)],
    )
    caption = "Half the mean squared error of Gaussian local regression on standardised features"
    if len(train) > _SWEEP_QUERIES:
        caption += f", measured at up to {_SWEEP_QUERIES:,} rows on each side"
    if report:
        best = scores[0].method
        curve = partial(steadfit.plot.validation_curve, *sweep)
        scatter = partial(_draw_held_out, predictions[best], target[held])
        pictures = [
            Picture("Loss against the bandwidth τ", caption + ".", curve),
            Picture("Held-out rows", f"As predicted by the best method: {best}.", scatter),
        ]
        facts = {"Best method": best, "Mean absolute error": f"{scores[0].mae:.4g}"}
        facts |= {"Training rows": f"{len(train):,}", "Held-out rows": f"{len(held):,}"}
        title = f"Methods compared for {encoding.target}"
        write_report(report, title, source, facts, [ranking], pictures, table.notes)
    if as_json:
        ranks = [score._asdict() for score in scores]
        counts = {"rows": len(order), "held_out": len(held)}
        show_json(counts | {"ranking": ranks, "sweep": sweep._asdict()})
    else:
        table_text = grid(ranking.header, ranking.rows, labels=1)
        show(f"{source}\n\n{ranking.title}\n{table_text}\n")
        show(f"Training and validation loss against the bandwidth τ\n{_chart(sweep)}\n{caption}.")


def _boston(reading: Reading) -> Table:
    with as_file(files("steadfit.datasets") / "boston.csv") as path:
        table = open_table(str(path), reading, tell=note)
    table.name = "Boston housing"
    return table


def _rank(
    X: Floats, y: Floats, X_held: Floats, y_held: Floats, tolerance: float
) -> tuple[list[_Score], dict[str, Floats]]:
    def by(model: Any) -> Callable[[], Floats]:
        return lambda: model.fit(X, y).predict(X_held)

    def least_squares() -> Floats:
        train, held = _standardised(X, X_held)
        return np.asarray(held @ np.linalg.lstsq(train, y)[0])

    methods = {
        "Least squares": least_squares,
        "Huber": by(Huber(covariance=None)),
        "MM": by(MM()),
        "Local": by(Local(tolerance=tolerance)),
    }
    if X.shape[1] > 1:
        learned = Local(metric="learned", tolerance=tolerance)
        methods["Local, learned metric"] = by(learned)
    scores, predictions = [], {}
    for name, run in methods.items():
        try:
            with working(name):
                predictions[name] = run()
        except ValueError as error:
            note(f"{name} is not ranked: {error}")
            continue
        errors = np.abs(y_held - predictions[name])
        rmse = np.sqrt(np.mean(errors**2))
        scores.append(_Score(name, float(errors.mean()), float(rmse), float(np.median(errors))))
    return sorted(scores, key=lambda score: score.mae), predictions


def _standardised(X: Floats, X_held: Floats) -> tuple[Floats, Floats]:
    """Both sets in the training rows' standard units, after a column of ones."""
    centre, spread = X.mean(axis=0), np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
    train, held = (np.c_[np.ones(len(rows)), (rows - centre) / spread] for rows in (X, X_held))
    return train, held


def _sweep(X: Floats, y: Floats, X_held: Floats, y_held: Floats) -> _Sweep:
    train, held = _standardised(X, X_held[:_SWEEP_QUERIES])
    # From well below the distance between neighbouring rows to well above the data's width.
    features = X.shape[1]
    narrowest = 10 ** np.floor(np.log10(0.3 * np.sqrt(features) * len(X) ** (-1 / features)))
    taus = np.geomspace(narrowest, max(1e3 * narrowest, 10), _SWEEP_STEPS)
    seen = train[:_SWEEP_QUERIES]
    fits = steadfit.lrls(np.r_[seen, held], train, y - y.mean(), taus) + y.mean()
    losses = (fits - np.r_[y[:_SWEEP_QUERIES], y_held[:_SWEEP_QUERIES]]) ** 2 / 2
    return _Sweep(taus, losses[:, : len(seen)].mean(axis=1), losses[:, len(seen) :].mean(axis=1))


def _chart(sweep: _Sweep) -> str:
    """One line per τ, in equal steps of log τ, with the two losses marked along it."""
    best = int(sweep.validation.argmin())
    top = min(max(sweep.training.max(), sweep.validation.max()), 4 * sweep.validation[best]) or 1.0
    lines = grid(
        ["τ", "training", "validation"],
        [[f"{tau:.3g}", f"{a:.4g}", f"{b:.4g}"] for tau, a, b in zip(*sweep, strict=True)],
    ).splitlines()
    lines[0] += "  0" + f"{top:.3g}".rjust(_TRACK)
    for step, losses in enumerate(zip(sweep.training, sweep.validation, strict=True)):
        track = ["."] * (_TRACK + 1)
        for mark, loss in zip("tv", losses, strict=True):
            place = round(_TRACK * min(loss / top, 1))
            track[place] = ">" if loss > top else mark if track[place] == "." else "*"
        lines[step + 1] += "  " + "".join(track) + "  best" * (step == best)
    return "\n".join([*lines, "t training, v validation, * both, > off the scale."])


def _draw_held_out(predicted: Floats, observed: Floats, *, ax: Any) -> None:
    steadfit.plot.points(predicted, observed, ax=ax)
    ax.axline((observed.mean(),) * 2, slope=1)
    ax.set(xlabel="Predicted", ylabel="Observed")
