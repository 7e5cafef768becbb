"""A stack of series gets what each of them would get alone."""

import numpy as np
import pytest

from steadfit import smooth
from steadfit.analysis import groups
from steadfit.local.stacks.arrays import common, interp, median, rank
from steadfit.local.stacks.branches import apart, branch, each, when

KINDS = (
    "plain",
    "even",
    "tied",
    "replicates",
    "nearly-tied",
    "correlated",
    "even correlated",
    "even season",
    "positive",
    "even counts",
    "binary",
    "outliers",
    "positive outliers",
    "burst",
    "even peak",
    "line",
    "constant",
)
SETTINGS = (
    {},
    {"weights": True},
    {"robust": True},
    {"span": 0.4},
    {"span": 0.6, "robust": 2, "degree": 2, "weights": True},
    {"period": 5.0},
    {"period": 5.0, "span": 0.5},
    {"correlation": "ar1", "degree": 1},
    {"robust": False, "at": [1, np.nan, 9, 3]},
    {"quantile": 0.8},
    {"quantile": 0.3, "span": 0.5, "weights": True, "period": 5.0},
)


def series(kind, rows, rng):
    kind, steps = kind.split(), np.arange(rows)
    x = steps * 6 / rows + rng.integers(5) if "even" in kind else np.sort(rng.uniform(0, 6, rows))
    noise = rng.normal(size=rows)
    if "tied" in kind:
        x = x.round(rng.integers(2))
    if "replicates" in kind:
        x, noise = steps // 4 * 24 / rows, noise + rng.normal(0, 1.5, rows)[steps // 4]
    if "nearly-tied" in kind:
        x[1] = x[0] + 1e-13
    if "correlated" in kind:
        noise = np.convolve(noise, 0.7 ** steps[:20])[:rows]
    y = np.sin(x * rng.uniform(0.2, 3)) + noise * rng.choice([0.01, 0.1, 0.3, 1])
    if "season" in kind:
        y += 2 * np.sin(steps * 2 * np.pi / rng.choice([4, 12, 7.3]))
    if "positive" in kind:
        y = np.exp(y)
    if "counts" in kind:
        y = rng.poisson(np.exp(y - 1)) * 1.0
    if "binary" in kind:
        y = (y > rng.normal(size=rows)) * 1.0
    if "outliers" in kind:
        y[rng.choice(rows, rng.integers(1, 4))] += rng.choice([5, 50, 1e6])
    if "burst" in kind:
        y[rng.integers(rows - 4) :][:4] += 30
    if "peak" in kind:
        y += 8 * np.exp(-(((steps - rows // 2) / 2) ** 2))
    if "line" in kind:
        y = 2 * x - 3
    if "constant" in kind:
        y[:] = rng.integers(-1, 3)
    order = rng.permutation(rows)
    return x[order], y[order]


@pytest.mark.parametrize(
    ("rows", "copies", "settings"),
    [(5, 3, {}), (12, 3, {}), (100, 3, {}), (260, 2, {}), *((40, 4, each) for each in SETTINGS)],
    ids=str,
)
def test_each_group_equals_the_single_call(rows, copies, settings):
    rng = np.random.default_rng(rows)
    # About an exact line, the spread that shapes a percentile is itself rounding error.
    kinds = [kind for kind in KINDS if kind != "line" or "quantile" not in settings]
    x, y = np.array([series(kind, rows, rng) for kind in kinds * copies]).swapaxes(0, 1)
    weights = rng.uniform(0.2, 3, x.shape) if "weights" in settings else None
    by = np.arange(len(x)).repeat(rows)
    flat = None if weights is None else weights.ravel()
    together = smooth(x.ravel(), y.ravel(), by=by, **settings | {"weights": flat})
    assert len(together._pieces) == len(x)
    for k, piece in enumerate(together._pieces):
        if len(set(y[k])) == 2 and set(y[k]) != {0, 1}:  # Only a whole column can be an event.
            continue
        own = settings | {"weights": None if weights is None else weights[k]}
        alone, stacked = smooth(x[k], y[k], **own)._pieces[0].estimate, piece.estimate
        size = np.nanmax(np.abs(alone[:6]), axis=1, keepdims=True) + 1e-3
        np.testing.assert_allclose(stacked[:6] / size, alone[:6] / size, rtol=0, atol=1e-6)
        assert (stacked.notes, stacked.degree) == (alone.notes, alone.degree)
        assert stacked.span == pytest.approx(alone.span)
        assert stacked.set_aside.tolist() == alone.set_aside.tolist()


def test_groups_of_one_length_share_their_calls(monkeypatch):
    sizes = []
    fit = lambda rows, at: sizes.append(rows.shape) or [None] * rows[0].size  # noqa: E731
    rows = [np.arange(length) for length in (40, 7, 40, 1001, 1001, 40)]
    monkeypatch.setattr(groups, "_SHARED_ROWS", np.inf)
    groups.fit_groups(fit, rows, [np.zeros(200)] * 6)
    assert sizes == [(40, 3), (7,), (1001,), (1001,)]


def test_a_group_that_cannot_be_fitted_fails_no_other_in_its_stack():
    rng = np.random.default_rng(0)
    x, y = rng.uniform(size=(2, 9, 30))
    x[2], y[6, 0] = 1.0, 1e300
    curve = smooth(x.ravel(), y.ravel(), by=np.arange(9).repeat(30), robust=False)
    assert set(curve.group) == {0, 1, 3, 4, 5, 7, 8}
    assert (
        "No curve for '2': x is the same in all 30 rows: a curve needs two values." in curve.notes
    )
    assert any(note.startswith("No curve for '6': y holds 1e+300") for note in curve.notes)
    np.testing.assert_allclose(curve.fit[-200:], smooth(x[8], y[8], robust=False).fit, rtol=1e-9)


@pytest.mark.parametrize("robust", ["auto", True])
@pytest.mark.parametrize("seed", range(5))
def test_rounding_error_is_not_called_correlated_noise(seed, robust):
    x = np.random.default_rng(seed).uniform(0, 6, 40)
    for y in (2 * x - 3, np.full(40, 0.1)):
        assert not any("correlated" in note for note in smooth(x, y, robust=robust).notes)


def test_searches_along_a_stack_are_numpys():
    rng = np.random.default_rng(0)
    x, y = np.sort(rng.integers(0, 20, (15, 6)), axis=0) / 2, rng.normal(size=(15, 6))
    at, flags = rng.integers(-4, 44, (50, 6)) / 4, rng.random((15, 6)) < 0.6
    for k in range(6):
        assert rank(x, at)[:, k].tolist() == x[:, k].searchsorted(at[:, k]).tolist()
        assert interp(at, x, y)[:, k] == pytest.approx(np.interp(at[:, k], x[:, k], y[:, k]))
        shared = interp(common(at[:, 0], x), x, y)
        assert shared[:, k] == pytest.approx(np.interp(at[:, 0], x[:, k], y[:, k]))
        assert median(y, flags)[k] == pytest.approx(np.median(y[flags[:, k], k]))


def test_branches_put_each_series_back_in_its_place():
    x, flags, shapes = np.arange(10.0).reshape(2, 5), np.array([0, 1, 0, 1, 0], bool), []

    def describe(x):
        shapes.append(x.shape)
        return -x, x.sum(axis=0), "stack" if x.ndim > 1 else "alone"

    negated, sums, ways = branch(apart(flags), describe, x)
    assert shapes == [(2, 3), (2,), (2,)]
    assert (negated.tolist(), sums.tolist()) == ((-x).tolist(), [5, 7, 9, 11, 13])
    assert ways.tolist() == ["stack", "alone", "stack", "alone", "stack"]
    assert when(flags, 0.0, np.negative, x[1]).tolist() == [0, -6, 0, -8, 0]
    assert each(np.ptp, x * x).tolist() == [25, 35, 45, 55, 65]
