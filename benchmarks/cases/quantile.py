"""`QuantileRegressor` with its standard errors, against rivals that compute none."""

import numpy as np
import statsmodels.api as sm

import steadfit
from benchmarks import data, r, rivals
from benchmarks.harness import Case, peak_bytes

QUANTILE = 0.9
EXACT, APPROXIMATE = 1e-6, 0.05  # pfn stops at a duality gap, and conquer smooths the loss.
IN_R = {
    "R `rq.fit`": ("quantreg", "coef(quantreg::rq.fit(cbind(1, X), y, {}))"),
    "R `rq.fit`, pfn": ("quantreg", 'coef(quantreg::rq.fit(cbind(1, X), y, {}, method = "pfn"))'),
    "R `conquer`": ("conquer", "conquer::conquer(X, y, {})$coeff"),
}


def cases():
    for rival, rows, columns, target, within in (
        ("R `rq.fit`, pfn", 1_000_000, 20, 10, EXACT),
        ("R `conquer`", 1_000_000, 20, 4, APPROXIMATE),
        ("R `rq.fit`", 1000, 5, 1, EXACT),
    ):
        work = f"One quantile, {rows:,} × {columns}, against {rival}"
        yield Case("quantile", work, against_r, (rival, rows, columns, target, within))
    yield Case("quantile", "One quantile, 100,000 × 20, against statsmodels", against_statsmodels)
    yield Case("quantile", "19 quantiles, 100,000 × 20", several)
    yield Case("memory", "One quantile, 1,000,000 × 20", memory)


def plane(run, rows, columns):
    """Unit noise alone: with gross errors in a tenth of the rows, the 0.9 quantile is in a gap."""
    return data.linear(run.size(rows, 20_000), columns, outliers=0)


def ours(X, y, quantile=QUANTILE):
    return lambda: rivals.coefficients(steadfit.QuantileRegressor(quantile=quantile).fit(X, y))


def against_r(run, rival, rows, columns, target, within):
    X, y = plane(run, rows, columns)
    package, body = IN_R[rival]
    theirs = {rival: r.contender(run, X, y, body.format(QUANTILE), package)}
    return run.race(ours(X, y), theirs, target=target, within=within)


def against_statsmodels(run):
    X, y = plane(run, 100_000, 20)
    model = sm.QuantReg(y, sm.add_constant(X))
    theirs = {"statsmodels `QuantReg`": lambda: model.fit(QUANTILE).params}
    return run.race(ours(X, y), theirs, target=30, within=1e-3)


def several(run):
    X, y = plane(run, 100_000, 20)
    quantiles = np.arange(1, 20) / 20

    def together():
        model = steadfit.QuantileRegressor(quantile=quantiles).fit(X, y)
        return np.column_stack([model.intercept_, model.coef_])

    theirs = {"steadfit, one at a time": lambda: [ours(X, y, q)() for q in quantiles]}
    return run.race(together, theirs, target=2, within=1e-10)


def memory(run):
    X, y = plane(run, 1_000_000, 20)
    fit = ours(X, y)
    fit()
    return run.limit(peak_bytes(fit) / X.nbytes, 1, "× the size of X")
