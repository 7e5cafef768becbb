"""Geographically weighted regression and STL, written as their definitions read."""

import numpy as np


def three_surfaces(rows, seed, noise=0.5):
    """X (two coordinates, then two features), y, and a flat, a tilted and a domed coefficient."""
    rng = np.random.default_rng(seed)
    u, v = rng.uniform(0, 1, (2, rows))
    features = rng.normal(size=(rows, 2))
    dome = 1 + 64 * u * (1 - u) * v * (1 - v)
    truth = np.column_stack([np.full(rows, 3.0), 1 + 2 * (u + v), dome])
    y = truth[:, 0] + (truth[:, 1:] * features).sum(axis=1) + noise * rng.normal(size=rows)
    return np.column_stack([u, v, features]), y, truth


def distances(places, place, metric):
    if metric == "euclidean":
        return np.linalg.norm(places - place, axis=1)
    (lon, lat), (lon0, lat0) = np.radians(places.T), np.radians(place)
    half = (
        np.sin((lat - lat0) / 2) ** 2 + np.cos(lat) * np.cos(lat0) * np.sin((lon - lon0) / 2) ** 2
    )
    return 2 * 6371.0 * np.arcsin(np.sqrt(half))


def gwr_weights(
    places, design, at, span=None, bandwidth=None, kernel="bisquare", metric="euclidean", weights=1
):
    """The weight that each coefficient at each place of `at` puts on each y: (m, terms, rows)."""
    result = []
    for place in at:
        d = distances(places, place, metric)
        u = d / (bandwidth or np.sort(d)[round(span * len(d)) - 1] * 1.0000001)
        w = np.exp(-(u**2) / 2) if kernel == "gaussian" else np.maximum(1 - u**2, 0) ** 2
        root = np.sqrt(w * weights)
        result.append(np.linalg.pinv(design * root[:, None]) * root)
    return np.array(result)


def stl_loess(y, weights, at, window, degree):
    """STL's smoother, on the `window` nearest values that are not missing."""
    x = np.flatnonzero(~np.isnan(y))
    fits = []
    for t in at:
        d = np.abs(x - t)
        h = np.sort(d)[min(window, len(x)) - 1] + max(window - len(x), 0) // 2
        w = np.maximum(1 - (d / h) ** 3, 0) ** 3 * weights[x]
        w /= w.sum()
        spread = w @ (x - w @ x) ** 2
        if degree and np.sqrt(spread) > 0.001 * (len(y) - 1):
            w *= 1 + (t - w @ x) * (x - w @ x) / spread
        fits.append(w @ y[x])
    return np.array(fits)


def stl(y, period, seasonal, trend, low_pass, inner=5):
    """The trend and the season, without robustness."""
    n, level = len(y), np.zeros(len(y))
    for _ in range(inner):
        cycles = np.empty(n + 2 * period)
        for phase in range(period):
            part = (y - level)[phase::period]
            at = range(-1, len(part) + 1)
            cycles[phase::period] = stl_loess(part, np.ones(n), at, seasonal, 1)
        low = cycles
        for length in (period, period, 3):
            low = np.convolve(low, np.ones(length) / length, "valid")
        season = cycles[period:-period] - stl_loess(low, np.ones(n), range(n), low_pass, 1)
        level = stl_loess(y - season, np.ones(n), range(n), trend, 1)
    return level, season
