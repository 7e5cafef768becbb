"""`GWRegressor`, on coefficients that are flat, tilted, domed and wavy over a square."""

import io
from contextlib import redirect_stderr
from functools import partial

import numpy as np

import steadfit
from benchmarks.harness import Case, duration, figure, gap, peak_bytes, require

# Each chooses its own spans, by its own rules, so both are held to the true coefficients.
WORSE_THAN_MGWR = 0.1  # The share by which our error may exceed its error.


def cases():
    yield Case("geographic", "GWR with its search and errors, 5,000 rows, 3 features", single)
    yield Case("geographic", "Multiscale GWR with its search, 800 rows, 2 features", multiscale)
    work = "The same with classical errors"
    yield Case("geographic", work, multiscale, (True,))
    yield Case(
        "geographic-large", "GWR with its search and errors, 100,000 rows, 3 features", large
    )


def surfaces(rows, features):
    rng = np.random.default_rng(0)
    u, v = rng.uniform(size=(2, rows))
    dome, wave = 1 + 64 * u * (1 - u) * v * (1 - v), np.sin(4 * u) * np.cos(4 * v)
    truth = np.column_stack([np.full(rows, 3.0), 1 + 2 * (u + v), dome, wave])[:, : 1 + features]
    X = rng.normal(size=(rows, features))
    y = truth[:, 0] + (truth[:, 1:] * X).sum(axis=1) + 0.5 * rng.normal(size=rows)
    return np.column_stack([u, v, X]), y, truth


def fitted(X, y, **settings):
    return steadfit.GWRegressor(coordinates=[0, 1], **settings).fit(X, y)


def race(run, ours, theirs, truth, target):
    """`theirs` takes mgwr's number of jobs, of which one is at times the faster."""
    errors = {}

    def scored(name, contender):
        def call():
            with redirect_stderr(io.StringIO()):  # mgwr draws progress bars.
                estimates = contender()
            errors[name] = np.sqrt(np.mean((estimates - truth) ** 2))
            return estimates

        return call

    jobs = {"mgwr, one core": 1} | ({} if run.check else {"mgwr, all cores": -1})
    rivals = {name: scored("mgwr", partial(theirs, count)) for name, count in jobs.items()}
    row = run.race(scored("ours", ours), rivals, target=target)
    require(errors["ours"] / errors["mgwr"] - 1, WORSE_THAN_MGWR)
    return row


def single(run):
    from mgwr.gwr import GWR
    from mgwr.sel_bw import Sel_BW

    X, y, truth = surfaces(run.size(5000, 600), 3)
    data = X[:, :2], y[:, None], X[:, 2:]

    def theirs(jobs):
        neighbours = Sel_BW(*data, n_jobs=jobs).search()
        fit = GWR(*data, neighbours, n_jobs=jobs).fit()
        answers[:] = neighbours, fit.params, fit.bse
        return fit.params

    answers = []
    row = race(run, lambda: fitted(X, y).coefficients().fit, theirs, truth, 40)
    same = fitted(X, y, span=answers[0] / len(y)).coefficients(method="classical")
    require(max(gap(same.fit, answers[1]), gap(same.stderr, answers[2])), 1e-6)
    return row


def multiscale(run, with_errors=False):
    from mgwr.gwr import MGWR
    from mgwr.sel_bw import Sel_BW

    X, y, truth = surfaces(run.size(800, 300), 2)
    data = X[:, :2], y[:, None], X[:, 2:]

    def ours():
        model = fitted(X, y, multiscale=True)
        if with_errors:
            return model.coefficients(method="classical").fit
        return model.coefficients_at(X[:, :2])

    def theirs(jobs):
        search = Sel_BW(*data, multi=True, n_jobs=jobs)
        search.search()
        return MGWR(*data, search, n_jobs=jobs).fit().params if with_errors else search.params

    return race(run, ours, theirs, truth, None if with_errors else 40)


def large(run):
    X, y, truth = surfaces(run.size(100_000), 3)

    def work():
        return fitted(X, y).coefficients()

    (interval,), seconds = run.time(work)
    coverage = np.mean((interval.lower < truth) & (truth < interval.upper))
    require(1 - coverage, 0.1)
    if seconds is None:
        return {"Ran": "yes"}
    return {
        "Time": duration(seconds[0]),
        "Peak memory": f"{figure(peak_bytes(work) / 1e6)} MB",
        "Coverage of 95% intervals": f"{coverage:.1%}",
    }
