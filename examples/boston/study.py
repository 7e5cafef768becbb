"""The Boston housing study: measure, draw and typeset it with the library's fast functions.

The write-up takes every number from the `results.json` written here, and asserts each claim that
it makes about them, so it fails to build if one stops being true.
"""

import argparse
import inspect
import json
import re
import shutil
from pathlib import Path

import matplotlib
import numpy as np
import q1
import q2
import typst
from matplotlib.figure import Figure

import steadfit
from steadfit import plot

HERE = Path(__file__).resolve().parent
DESCENT = {"lr": 0.3, "num_iter": 3000, "delta": 2.0}
CORRUPTED, CORRUPTED_COUNTS = 10, range(0, 51, 2)
TAUS, LAM, VAL_FRAC, SPLITS = np.logspace(1, 3, 200), 1e-5, 0.3, 30
WIDE_TAUS = np.logspace(-3, 7, 101)
STYLE = {
    "axes.prop_cycle": matplotlib.cycler(color=["#1f5f99", "#d1711b", "#2a8a6b", "#b8323c"]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "STIXGeneral",
    "font.size": 10,
    "legend.frameon": False,
    "mathtext.fontset": "stix",
    "svg.hashsalt": "boston",
}


def panels(figures, name, count=2):
    """The axes of a new figure as wide as the page's text."""
    figures[name] = Figure(figsize=(6.6, 2.45), layout="constrained")
    return figures[name].subplots(1, count)


def draw_losses(figures):
    left, right = panels(figures, "losses")
    deltas = (1.0, DESCENT["delta"])
    plot.losses(deltas, ax=left).set(xlabel="Prediction $y$, for $t = 0$")
    a = left.lines[0].get_xdata()
    right.plot(a, a, color=left.lines[0].get_color(), linestyle="--")
    for delta in deltas:
        right.plot(a, steadfit.huber_derivative(a, delta), linewidth=2)
    right.set(xlabel="Prediction $y$, for $t = 0$", ylabel="Slope of the loss")


def least_squares(X, t):
    *w, b = steadfit.weighted_ridge(np.column_stack([X, np.ones(len(t))]), t, np.ones(len(t)))
    return np.array(w), b


def measure_descent(X, t, figures):
    """Gradient descent on the true prices, against the exact optimum and against q1.py."""
    lr, delta = DESCENT["lr"], DESCENT["delta"]

    def cost(w, b):
        return steadfit.huber_loss(X @ w + b - t, delta).mean()

    w, b = steadfit.gradient_descent(X, t, **DESCENT)
    exact = steadfit.HuberRegressor(delta=delta).fit(X, t)
    lowest = cost(exact.coef_, exact.intercept_)
    steps = np.unique(np.geomspace(1, DESCENT["num_iter"], 60).round().astype(int))
    costs = [cost(*steadfit.gradient_descent(X, t, lr, step, delta)) for step in steps]

    left, right = panels(figures, "descent")
    left.semilogx(steps, costs, linewidth=2, label="Gradient descent")
    left.axhline(lowest, color="grey", linestyle="--", linewidth=1, label="Minimum")
    left.set(xlabel="Steps", ylabel="Cost", ylim=(0, None))
    left.legend()
    plot.robust_fit(exact, X, t, ax=right)
    right.set(xlabel=r"Fitted price (\$1000s)", ylabel=r"True price (\$1000s)")
    right.legend(loc="lower right", handlelength=1, borderaxespad=0)

    design, theta = np.column_stack([X, np.ones(len(t))]), np.append(w, b)
    return {
        **DESCENT,
        "curvature": np.linalg.eigvalsh(design.T @ design / len(t))[-1],
        "first_cost": cost(np.zeros_like(w), 0.0),
        "last_cost": cost(w, b),
        "beyond_delta": np.mean(np.abs(X @ w + b - t) > delta),
        "outliers": exact.outliers_.sum(),
        "outliers_above": (exact.outliers_ & (t > exact.predict(X))).sum(),
        "gap_to_optimum": np.abs(theta - np.append(exact.coef_, exact.intercept_)).max(),
        "gap_to_q1": np.abs(theta - np.append(*q1.gradient_descent(X, t, **DESCENT))).max(),
    }


def measure_corruption(X, t, figures):
    """What prices ten times too large do to the Huber fit and to least squares."""
    fitters = {
        "Huber": lambda prices: steadfit.gradient_descent(X, prices, **DESCENT),
        "Least squares": lambda prices: least_squares(X, prices),
    }
    left, right = panels(figures, "corruption")
    left.axline((20, 20), slope=1, color="grey", linewidth=0.8, zorder=0)
    results = {"count": CORRUPTED}
    for order, (name, fit) in enumerate(fitters.items()):
        corrupted, intact = q1.corrupt(t, CORRUPTED)
        fits = fit(t), fit(corrupted)
        before, after = (X @ w + b for w, b in fits)
        results[name] = {
            "coefficients": [np.append(w, b) for w, b in fits],
            "errors": [np.abs(fitted - t)[intact].mean() for fitted in (before, after)],
            "moved": np.abs(after - before).mean(),
        }
        left.scatter(before, after, s=6, alpha=0.7, linewidths=0, label=name, zorder=2 - order)

        errors = []
        for count in CORRUPTED_COUNTS:
            corrupted, intact = q1.corrupt(t, count)
            w, b = fit(corrupted)
            errors.append(np.abs(X @ w + b - t)[intact].mean())
        right.plot(CORRUPTED_COUNTS, errors, linewidth=2, label=name)
    left.set(xlabel="Fit to the true prices", ylabel=f"Fit with {CORRUPTED} prices corrupted")
    right.set(xlabel="Corrupted prices", ylabel="Mean error on intact rows", ylim=(0, None))
    left.legend(markerscale=2, handletextpad=0.1)
    right.legend()
    return results


def loss(fits, y):
    return np.mean(0.5 * (fits - y) ** 2, axis=-1)


def measure_sweep(X, y, figures):
    """Training and validation loss against τ on q2.py's split."""
    train, held = q2.split(len(y), VAL_FRAC)
    fits = steadfit.lrls(X, X[train], y[train], TAUS, LAM)
    losses = np.array([loss(fits[:, rows], y[rows]) for rows in (train, held)])
    plot.validation_curve(TAUS, *losses, ax=panels(figures, "sweep", 1)).set(ylim=(0, None))

    best, checked = losses[1].argmin(), np.linspace(0, len(TAUS) - 1, 20).astype(int)
    naive = np.array(q2.run_validation(X, y, TAUS[checked], VAL_FRAC))
    return {
        "train_rows": len(train),
        "validation_rows": len(held),
        "best_tau": TAUS[best],
        "best": losses[:, best],
        "first": losses[:, 0],
        "last": losses[:, -1],
        "training_rises": (np.diff(losses[0]) > 0).all(),
        "near_best": TAUS[losses[1] <= 1.05 * losses[1, best]][[0, -1]],
        "checked_taus": len(checked),
        "gap_to_q2": np.abs(naive / losses[:, checked] - 1).max(),
    }


def measure_splits(X, y, figures):
    """How the validation curve and its best τ vary with the split."""
    curves = []
    for seed in range(SPLITS):
        train, held = q2.split(len(y), VAL_FRAC, seed)
        curves.append(loss(steadfit.lrls(X[held], X[train], y[train], TAUS, LAM), y[held]))
    curves = np.array(curves)
    best_taus, lowest, median = TAUS[curves.argmin(axis=1)], curves.min(1), np.median(curves, 0)

    ax = panels(figures, "splits", 1)
    ax.semilogx(TAUS, curves.T, color="C1", linewidth=0.6, alpha=0.4)
    ax.plot(TAUS, median, color="C1", linewidth=2.5, label="Median over the splits")
    ax.plot(best_taus, lowest, "o", color="black", markersize=3, label="Each split's best")
    ax.set(xlabel="Bandwidth τ", ylabel="Validation loss", ylim=(0, 2 * curves[:, -1].max()))
    ax.set_xticks(ticks := [10, 20, 50, 100, 200, 500, 1000], ticks)
    ax.legend(loc="upper right")
    return {
        "count": SPLITS,
        "best_tau": np.quantile(best_taus, [0, 0.25, 0.5, 0.75, 1]),
        "lowest": np.quantile(lowest, [0, 0.5, 1]),
        "common_tau": TAUS[median.argmin()],
        "common_excess": np.median(curves[:, median.argmin()] / lowest - 1),
        "common_wins": (curves[:, median.argmin()] < curves[:, -1]).sum(),
    }


def measure_limits(X, y, figures):
    """The predictions for tiny and huge τ, against the two limits' closed forms."""
    train, held = q2.split(len(y), VAL_FRAC)
    distances = q2.l2(X, X[train])
    nearest = train[distances.argmin(axis=1)]
    limits = {
        "zero": y[nearest] * (X * X[nearest]).sum(1) / ((X[nearest] ** 2).sum(1) + LAM),
        "infinity": X @ steadfit.weighted_ridge(X[train], y[train], 1 / len(train), LAM),
    }

    def describe(fit):
        gaps = {f"gap_to_{name}": np.abs(fit - limit).max() for name, limit in limits.items()}
        return {"train": loss(fit[train], y[train]), "validation": loss(fit[held], y[held]), **gaps}

    def rows_in_play(tau):
        """1/Σa² for the median validation row: k when k rows share the weight equally."""
        return np.median([1 / np.sum(q2.softmax(-d / (2 * tau**2)) ** 2) for d in distances[held]])

    fits = steadfit.lrls(X, X[train], y[train], WIDE_TAUS, LAM)
    sweep = [{"tau": tau, **describe(fit)} for tau, fit in zip(WIDE_TAUS, fits, strict=True)]
    results = {name: describe(limit) for name, limit in limits.items()}

    ax = panels(figures, "limits", 1)
    ax.axvspan(TAUS[0], TAUS[-1], color="0.93", label="Range of 2(c)")
    for part in ("train", "validation"):
        label = "Training" if part == "train" else "Validation"
        ax.semilogx(WIDE_TAUS, [row[part] for row in sweep], linewidth=2, label=label)
        ax.plot(WIDE_TAUS[-30:], [results["infinity"][part]] * 30, "k:", linewidth=1.2)
        ax.plot(WIDE_TAUS[:20], [results["zero"][part]] * 20, "k:", linewidth=1.2)
    ax.lines[-1].set_label("Predicted limits")
    ax.set(xlabel="Bandwidth τ", ylabel="Mean loss", xticks=WIDE_TAUS[::10])
    ax.legend(loc="upper right")

    peak = max(sweep, key=lambda row: row["validation"])
    return {
        **results,
        "decades": [{**row, "rows": rows_in_play(row["tau"])} for row in sweep[::10]],
        "peak": {**peak, "rows": rows_in_play(peak["tau"])},
        "ties": (np.diff(np.sort(distances)[:, :2]) == 0).sum(),
        "condition": np.linalg.cond(X[train].T @ X[train] / len(train) + LAM * np.eye(X.shape[1])),
        "farthest": np.sqrt(distances.min(axis=1).max()),
        "spread": np.sort(X.var(axis=0))[-2:].sum() / X.var(axis=0).sum(),
        "widest": X.var(axis=0).argsort()[:-3:-1] - 1,
    }


def measure(figures):
    """Every number in the write-up. Its figures go into `figures`, by name."""
    boston = steadfit.datasets.load_boston()
    standardised, y = q1.standardise(boston.data), boston.target
    with_ones = np.column_stack([np.ones(len(y)), boston.data])
    draw_losses(figures)
    return {
        "rows": len(y),
        "names": boston.feature_names,
        "descent": measure_descent(standardised, y, figures),
        "corruption": measure_corruption(standardised, y, figures),
        "sweep": measure_sweep(with_ones, y, figures),
        "splits": measure_splits(with_ones, y, figures),
        "limits": measure_limits(with_ones, y, figures),
        "code": {
            function.__name__: re.sub(r'(?s) *""".*?"""\n', "", inspect.getsource(function))
            for function in (q1.gradient_descent, q2.softmax, q2.LRLS)
        },
    }


def report(results):
    descent, corruption, sweep, splits, limits = (
        results[part] for part in ("descent", "corruption", "sweep", "splits", "limits")
    )
    huber, squares = corruption["Huber"]["errors"], corruption["Least squares"]["errors"]
    print(f"""\
Huber gradient descent on standardised Boston housing
  Cost after {descent["num_iter"]} steps: {descent["last_cost"]:.4f}, \
from {descent["first_cost"]:.2f}
  Mean error on intact rows when {corruption["count"]} prices are corrupted:
    Huber {huber[0]:.2f} -> {huber[1]:.2f}, least squares {squares[0]:.2f} -> {squares[1]:.2f}
  q1.py's coefficients agree to {descent["gap_to_q1"]:.0e}

Locally reweighted least squares
  Best tau: {sweep["best_tau"]:.0f}, with training loss {sweep["best"][0]:.2f} \
and validation loss {sweep["best"][1]:.2f}
  Over {splits["count"]} splits: median {splits["best_tau"][2]:.0f}, \
from {splits["best_tau"][0]:.0f} to {splits["best_tau"][-1]:.0f}
  tau = {WIDE_TAUS[0]:g} is within {limits["decades"][0]["gap_to_zero"]:.0e} \
of the nearest-row formula
  tau = {WIDE_TAUS[-1]:g} is within {limits["decades"][-1]["gap_to_infinity"]:.0e} \
of one global ridge fit
  q2.py's losses agree to a relative {sweep["gap_to_q2"]:.0e}, \
at {sweep["checked_taus"]} of the {len(TAUS)} values of tau
""")


def main(arguments=None):
    parser = argparse.ArgumentParser(description="Run the Boston study and typeset its write-up.")
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "build" / "boston")
    parser.add_argument("--update", action="store_true", help="also replace the committed PDF")
    options = parser.parse_args(arguments)
    out, figures = options.out, {}
    out.mkdir(parents=True, exist_ok=True)

    with matplotlib.rc_context(STYLE):
        results = measure(figures)
        for name, figure in figures.items():
            figure.savefig(out / f"{name}.svg", metadata={"Date": None})
    (out / "results.json").write_text(json.dumps(results, default=lambda value: value.tolist()))
    report(results)

    pdf = out / "hw3_writeup.pdf"
    typst.compile(shutil.copy(HERE / "hw3_writeup.typ", out), str(pdf), ignore_system_fonts=True)
    print(f"Figures:  {out / '*.svg'}\nWrite-up: {pdf}")
    if options.update:
        print(f"Updated:  {shutil.copy(pdf, HERE)}")


if __name__ == "__main__":
    main()
