"""`stl`, against statsmodels' exact fits and against rivals that interpolate."""

import numpy as np

import steadfit
from benchmarks import r
from benchmarks.harness import Case

INTERPOLATION = (
    0.02  # How far the rivals' straight lines may stray, as a share of the largest value.
)


def cases():
    long = "`stl`, 50,000 points, period 168"
    yield Case("seasonal", long, exact, (50_000, 168, False, 200))
    yield Case("seasonal", f"{long}, robust", exact, (50_000, 168, True, 200))
    yield Case("seasonal", f"{long}, 2 inner passes", interpolated)
    yield Case("seasonal", "`stl`, 600 points, period 12", exact, (600, 12, False, 5))


def series(n, period):
    rng, t = np.random.default_rng(0), np.arange(n)
    season = (3 + t / n) * np.sin(2 * np.pi * t / period)
    return 5 * np.sin(9 * t / n) + season + 0.5 * rng.standard_t(4, n)


def parts(result):
    if isinstance(result, np.ndarray):
        return result
    return np.concatenate([result.seasonal, result.trend])


def exact(run, n, period, robust, target):
    from statsmodels.tsa.seasonal import STL

    y = series(run.size(n, 1200), period)
    return run.race(
        lambda: steadfit.stl(y, period, robust=robust),
        {"statsmodels": lambda: STL(y, period, robust=robust).fit()},
        target=target,
        within=1e-4 if robust else 1e-7,
        read=parts,
    )


def interpolated(run):
    """Both rivals fit at every tenth of a window, which is R's default."""
    import stl_rs

    y = series(run.size(50_000), 168)
    jumps = {"seasonal_jump": 1, "trend_jump": 33, "low_pass_jump": 17}
    body = "stl(ts(y, frequency = 168), 7, s.degree = 1, inner = 2)$time.series[, 1:2]"
    rivals = {
        "R `stl`, interpolated": r.contender(run, y, y, body),
        "stl-rs, interpolated": lambda: stl_rs.STL(y, period=168, **jumps).fit(2, 0),
    }
    return run.race(
        lambda: steadfit.stl(y, 168, inner_iter=2),
        rivals,
        target=2,
        within=INTERPOLATION,
        read=parts,
    )
