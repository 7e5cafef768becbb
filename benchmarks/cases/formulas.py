"""`fit`, from a data frame to a summary: 29 terms, with a category and an interaction."""

import numpy as np
import pandas as pd

import steadfit
from benchmarks.harness import Case, Unavailable

NUMBERS = [f"x{k}" for k in range(10)]
FORMULA = f"y ~ {' + '.join(NUMBERS)} + town + x0:town"
# The rival's scale is the MAD, or it fits least squares, so the fits are close and not equal.
OTHER_FIT = 0.05


def cases():
    for rows, target in ((200_000, 50), (500, 5)):
        yield Case("formulas", f"Huber, {rows:,} rows, 29 terms", huber, (rows, target))
    for name, model, target in (("Least squares", "ols", 4), ("Huber", "huber", 2)):
        work = f"{name}, 1,000,000 rows, 29 terms, 5,000 clusters"
        yield Case("formulas", work, clustered, (model, target))


def table(rows, clusters=1):
    """Heavy-tailed noise, part of which each firm's rows share."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, len(NUMBERS))), columns=NUMBERS)
    town, firm = rng.integers(10, size=rows), rng.integers(clusters, size=rows)
    trend = frame.to_numpy() @ np.linspace(1, 10, len(NUMBERS)) + town * (1 + frame.x0 / 5)
    noise = rng.normal(size=clusters)[firm] / 2 + rng.standard_t(3, rows)
    return frame.assign(town=[f"town {k}" for k in town], firm=firm, y=trend + noise)


def ours(frame, **options):
    def run():
        summary = steadfit.fit(FORMULA, frame, **options).summary()
        return dict(
            zip(summary.names, zip(summary.estimate, summary.stderr, strict=True), strict=True)
        )

    return run


def renamed(estimates, errors):
    """A rival's results under our names."""
    names = estimates.index.str.replace(r"\[T\.(.*?)\]", r"=\1", regex=True).str.lower()
    return dict(zip(names, zip(estimates, errors, strict=True), strict=True))


def in_order(results):
    return np.array([results[name] for name in sorted(results)])


def huber(run, rows, target):
    from statsmodels.formula.api import rlm

    frame = table(run.size(rows))

    def theirs():
        fitted = rlm(FORMULA, frame).fit()
        return renamed(fitted.params, fitted.bse)

    rival = {"statsmodels' formula `rlm`": theirs}
    return run.race(ours(frame), rival, target=target, within=OTHER_FIT, read=in_order)


def clustered(run, model, target):
    try:
        import pyfixest
    except ImportError:
        raise Unavailable("pyfixest") from None
    frame = table(run.size(1_000_000, 20_000), run.size(5_000, 500))

    def theirs():
        tidy = pyfixest.feols(FORMULA, frame, vcov={"CRV1": "firm"}).tidy()
        return renamed(tidy["Estimate"], tidy["Std. Error"])

    return run.race(
        ours(frame, model=model, cluster="firm"),
        {"pyfixest's least squares": theirs},
        target=target,
        within=1e-4 if model == "ols" else OTHER_FIT,  # Small-sample corrections part the errors.
        read=in_order,
    )
