"""`steadfit compare`: the methods ranked on rows that none of them saw."""

import re
from contextlib import suppress
from functools import partial
from importlib.resources import as_file, files
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import steadfit
from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats
from steadfit._base.text import count, grid, in_full, quote
from steadfit.analysis import ranking
from steadfit.analysis.ranking import Split, Sweep
from steadfit.cli.ahead import compiling_local_fits
from steadfit.cli.console import note, show, show_json, working
from steadfit.cli.design import build_design, complete_rows
from steadfit.cli.effort import warn_if_slow
from steadfit.cli.outputs import check_destinations
from steadfit.cli.report import Grid, Page, Picture, write_report
from steadfit.frames.encoding import Encoding
from steadfit.tables import Reading, Table, open_table
from steadfit.tables.columns import read_column

_TRACK = 36  # The width of the chart, in characters.
_BINS = 10  # Of predicted probabilities.
_HEADINGS = {"brier": "Brier score", "log_loss": "log loss"}
_HEADINGS |= {"mae": "mean abs.", "rmse": "RMSE", "median": "median abs."}
# Numbers under these names are times, if they run in order. A month may go round, and a year not.
_YEAR = re.compile(r"(?i)year|jahr|année|año")
_STEP = re.compile(r"(?i)t|time|timestamp|day|week|month|quarter|period")
_PLACE = re.compile(r"(?i)lon|lng|long|longitude"), re.compile(r"(?i)lat|latitude")


class Holding(NamedTuple):
    """Which rows to compare on, and which of them to hold out."""

    seed: int
    most_rows: int | None
    time: str | None
    is_random: bool


def compare(
    file: str | None,
    reading: Reading,
    holding: Holding,
    *,
    y: str | None,
    x: list[str],
    coordinates: tuple[str, str] | None,
    tolerance: float,
    as_json: bool,
    report: str | None,
) -> None:
    """Print the ranking and the sweep, and write them as a report."""
    check_destinations([file], report=report)
    if file and not y:
        raise InputError("Name the column to explain with --y.")
    if holding.time and holding.is_random:
        raise InputError("--time and --random hold out different rows: give one.")
    y, x = y or "MEDV", x and [*x, *(coordinates or ())]
    table = open_table(file, reading, [y, *x], tell=note) if file else _boston(reading)
    X, target, _, encoding = build_design(table, y, x)
    times = None if holding.is_random else _times(table, encoding, holding.time)
    if times is not None and times.has_nulls():
        is_known = times.is_not_null().to_numpy()
        times = complete_rows(table, {times.name: times}, "Dropped").to_series()
        X, target = X[is_known], target[is_known]
    order = np.random.default_rng(holding.seed).permutation(len(X))
    order = order if holding.most_rows is None else order[: max(holding.most_rows, 0)]
    split = ranking.hold_out(
        X, target, order, None if times is None else times.to_physical().to_numpy()
    )
    trained, held = len(split.y), len(split.y_held)

    remedy = "take a sample with --rows"
    warn_if_slow({"tolerance": tolerance}, len(order), trained, X.shape[1], remedy)
    places = _places(table, encoding, X, coordinates)
    scores, predictions, cautions = _rank(split, tolerance, places)
    with working("Sweeping the bandwidth"):
        sweep = ranking.sweep_bandwidth(split)

    source = (
        f"{table.name}: {encoding.target} from {count(X.shape[1], 'feature')}, fitted on "
        f"{trained:,} rows with "
    ) + (f"{held:,} held out" if times is None else f"the latest {held:,} by {times.name} held out")
    keys = list(_HEADINGS)[:2] if split.is_binary else list(_HEADINGS)[2:]
    measure = "Brier score" if split.is_binary else "mean absolute error"
    ranks = Grid(
        f"Held-out error, ranked by {measure}",
        ["method", *(_HEADINGS[key] for key in keys)],
        [
            [f"{k}. {s['method']}", *(in_full(f"{s[key]:#.4g}").removesuffix(".") for key in keys)]
            for k, s in enumerate(scores, 1)
        ],
    )
    caption = "Half the mean squared error of Gaussian local regression on standardised features"
    if trained > ranking.SWEEP_QUERIES:
        caption += f", measured at up to {ranking.SWEEP_QUERIES:,} rows on each side"
    if report:
        best = scores[0]["method"]
        curve = partial(steadfit.plot.validation_curve, *sweep)
        draw = _draw_calibration if split.is_binary else _draw_held_out
        scatter = partial(draw, predictions[best], split.y_held)
        pictures = [
            Picture("Loss against the bandwidth τ", caption + ".", curve),
            Picture("Held-out rows", f"As predicted by the best method: {best}.", scatter),
        ]
        facts = {"Best method": best, measure.capitalize(): ranks.rows[0][1]}
        facts |= {"Training rows": f"{trained:,}", "Held-out rows": f"{held:,}"}
        title = f"Methods compared for {encoding.target}"
        write_report(report, Page(title, [source], facts, cautions, [ranks], pictures, table.notes))
    if as_json:
        answer: dict[str, Any] = {
            "rows": len(order),
            "held_out": held,
            "time": None if times is None else times.name,
        }
        answer |= {"ranked_by": keys[0], "ranking": scores, "sweep": sweep._asdict()}
        show_json(answer | {"notes": [*table.notes, *cautions]})
    else:
        show(f"{source}\n\n{ranks.title}\n{grid(ranks.header, ranks.rows, labels=1)}\n")
        show(f"Training and validation loss against the bandwidth τ\n{_chart(sweep)}\n{caption}.")


def _boston(reading: Reading) -> Table:
    with as_file(files("steadfit.datasets") / "boston.csv") as path:
        table = open_table(str(path), reading, tell=note)
    table.name = "Boston housing"
    return table


def _times(table: Table, encoding: Encoding, given: str | None) -> pl.Series | None:
    """The column that orders the rows in time, if they are a series."""
    if given:
        times = read_column(table, table.find(given))
        if times.dtype == pl.String:
            raise InputError(f"--time needs dates or numbers, and {quote(times.name)} has neither.")
        return times
    features = [column.name for column in encoding.columns]
    steps = []
    for name in dict.fromkeys([*features, *table.names]):
        if name == encoding.target:
            continue
        with suppress(InputError):  # A mess in a column that nobody uses does no harm.
            times = read_column(table.quietly(), name)
            if times.has_nulls() or times.n_unique() < 3:
                continue
            if times.dtype == pl.Datetime:
                return _announced(table, times)
            if times.dtype == pl.Float64 and (
                _YEAR.fullmatch(name)
                or (_STEP.fullmatch(name) and (times.is_sorted() or times.reverse().is_sorted()))
            ):
                steps.append(times)
    return _announced(table, steps[0]) if steps else None


def _announced(table: Table, times: pl.Series) -> pl.Series:
    table.note(
        f"Held out the latest rows by {quote(times.name)}, since a row's neighbours in time would "
        "give it away; --random holds out random ones."
    )
    return times


def _places(
    table: Table, encoding: Encoding, X: Floats, given: tuple[str, str] | None
) -> dict[str, Any] | None:
    """The settings for a geographically weighted regression, if the features have places."""
    features = encoding.features
    known = [next(filter(name.fullmatch, features), "") for name in _PLACE]
    names = list(map(table.find, given)) if given else known
    if not set(names) <= set(features):
        if given:
            raise InputError("--coordinates needs two columns of numbers among the features.")
        return None
    columns = list(map(features.index, names))
    is_globe = names == known and bool((np.abs(X[:, columns]) <= [360, 90]).all())
    return {"coordinates": columns, "metric": "haversine" if is_globe else "euclidean"}


def _rank(
    split: Split, tolerance: float, places: dict[str, Any] | None
) -> tuple[list[dict[str, Any]], dict[str, Floats], list[str]]:
    """Each method's scores, best first; its predictions; and why any other is missing."""
    scores: list[dict[str, Any]] = []
    predictions, cautions = {}, []
    if split.is_binary:
        cautions.append(
            "The target is 0 or 1, so each prediction is scored as a probability. Robust models "
            "are left out: to them the rarer answer is an outlier."
        )
    with compiling_local_fits(split.X.shape[1]) as wait:
        for name, run in ranking.methods(split, tolerance, places).items():
            try:
                with working(name):
                    if name.startswith("Local"):
                        wait()
                    predictions[name] = run()
                scores.append({"method": name} | ranking.scores(predictions[name], split))
            except InputError as error:
                cautions.append(f"{name} is not ranked: {error}")
    for text in cautions:
        note(text)
    key = "brier" if split.is_binary else "mae"
    return sorted(scores, key=lambda s: (np.isnan(s[key]), s[key])), predictions, cautions


def _chart(sweep: Sweep) -> str:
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


def _draw_calibration(predicted: Floats, observed: Floats, *, ax: Any) -> None:
    """The share of ones among rows of a like probability, which should lie on the line."""
    bins = np.array_split(np.argsort(predicted), max(min(_BINS, len(predicted) // _BINS), 1))
    ax.axline((0, 0), slope=1, color="0.6")
    shares = [(predicted[rows].clip(0, 1).mean(), observed[rows].mean()) for rows in bins]
    ax.plot(*zip(*shares, strict=True), marker="o")
    ax.set(xlabel="Predicted probability", ylabel="Share of ones")
