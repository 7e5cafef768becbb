"""Draws docs/smooth.png, the README's picture. Run it from anywhere in a checkout."""

import json
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

import steadfit
from steadfit import plot

ROOT = Path(__file__).resolve().parents[1]
STYLE = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "legend.frameon": False,
}


def draw_motorcycle(ax):
    """The crash test of Silverman (1985), from R's MASS::mcycle."""
    mcycle = json.loads((ROOT / "tests/fixtures/local.json").read_text())["mcycle"]
    X, y = np.array(mcycle["X"]), np.array(mcycle["y"])
    plot.smooth(X[:, 0], y, steadfit.LocalRegressor(degree=2).fit(X, y), ax=ax)
    ax.set(title="LocalRegressor: its own span, and a 95% band that follows the noise")
    ax.set(xlabel="Time in a motorcycle crash test (ms)", ylabel="Head acceleration (g)")


def draw_outliers(ax):
    rng = np.random.default_rng(3)
    x = np.append(rng.uniform(0, 10, 100), rng.normal(9, 0.7, 18))
    y = np.append(2 + 1.5 * x[:100] + rng.normal(0, 0.9, 100), rng.normal(1.5, 1.2, 18))
    plot.robust_fit(steadfit.MMRegressor().fit(x[:, None], y), x[:, None], y, ax=ax)
    ends = [x.min(), x.max()]
    ax.plot(ends, np.polyval(np.polyfit(x, y, 1), ends), "--", color="C1", label="Least squares")
    ax.set(title="MMRegressor: the line that most rows follow", xlabel="x (simulated)")
    ax.legend(loc="upper left")


def main():
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(11, 3.8), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=(1.25, 1))
        draw_motorcycle(left)
        draw_outliers(right)
        figure.savefig(ROOT / "docs/smooth.png", dpi=140)


if __name__ == "__main__":
    main()
