"""The default curve of `smooth` and its band, against mgcv's fastest fit."""

import numpy as np
from scipy.special import expit

import steadfit
from benchmarks import r
from benchmarks.harness import Case, Disagreement

GRID = np.linspace(0.01, 0.99, 200)
BAM = """
x <- X[, 1]
model <- mgcv::bam(y ~ s(x, k = 40, bs = "cr"), family = {family}, discrete = TRUE)
band <- predict(model, data.frame(x = seq(0.01, 0.99, length.out = 200)), se.fit = TRUE)
model$family$linkinv(band$fit)
"""


def cases():
    for rows in (2000, 100_000, 1_000_000):
        for kind, family in (("continuous", "gaussian"), ("0/1", "binomial")):
            yield Case("curves", f"`smooth`, {rows:,} rows, {kind}", curve, (rows, family))
    for label, sizes, settings in (
        ("40 rows", (40, 40), {}),
        ("20 to 200 rows", (20, 200), {}),
        ("40 rows, a given span", (40, 40), {"span": 0.5}),
        ("40 rows, 3 quantiles", (40, 40), {"quantile": [0.1, 0.5, 0.9]}),
    ):
        yield Case("curves", f"`smooth`, 1,000 groups of {label}", grouped, (sizes, settings))


def grouped(run, sizes, settings):
    rng, count = np.random.default_rng(0), run.size(1000, 30)
    lengths = rng.integers(*sizes, count, endpoint=True)
    by, x = np.arange(count).repeat(lengths), rng.uniform(size=lengths.sum())
    y = np.sin(8 * x + by) + 0.4 * rng.normal(size=len(x))
    groups = np.split(np.array([x, y]), lengths.cumsum()[:-1], axis=1)

    def one_by_one():
        return np.concatenate([steadfit.smooth(*group, **settings).fit for group in groups])

    return run.race(
        lambda: steadfit.smooth(x, y, by=by, **settings).fit,
        {"steadfit, one at a time": one_by_one},
        within=1e-5,
    )


def curve(run, rows, family):
    """The methods differ, so each curve is held to the true one, within a few standard errors."""
    rng, rows = np.random.default_rng(0), run.size(rows, 2000)
    x = rng.uniform(size=rows)

    def mean(x):
        eta = np.sin(8 * x) + x
        return eta if family == "gaussian" else expit(eta)

    y = mean(x) + 0.4 * rng.normal(size=rows)
    if family == "binomial":
        y = 1.0 * (rng.uniform(size=rows) < mean(x))

    def checked(fit):
        if np.sqrt(np.mean((fit - mean(GRID)) ** 2)) > 3 / np.sqrt(rows):
            raise Disagreement("the curve is far from the true one")
        return fit

    theirs = {"mgcv `bam`": r.contender(run, x, y, BAM.format(family=family), "mgcv")}
    return run.race(
        lambda: steadfit.smooth(x, y, at=GRID).fit, theirs, target=2, within=0.15, read=checked
    )
