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
