"""Each SIMD primitive against NumPy, at whatever width this processor has."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from steadfit._base import lanes
from steadfit._base.lanes import WIDTH, load, store, where
from steadfit._base.order import median_abs, restore, sort_with_order
from steadfit._base.products import BLOCK_COLUMNS, multiply_add, scratch
from steadfit.local.engines.kernels import exp, squared_arc

RNG = np.random.default_rng(0)
GUARD = 7.0


def test_arithmetic_and_comparisons_work_lane_by_lane():
    @numba.njit
    def work(a, b, out):
        x, y = load(a, 0), load(b, 0)
        plain = x + y, 2 - x, x * y, x / 3.0, -x, abs(x), min(x, y), max(x, 0.0), lanes.sqrt(x)
        chosen = where((x < y) & (x >= -0.5), x, 9), where((x > y) | (x == 0), 1, y)
        for k, value in enumerate((*plain, *chosen, where(x <= y, 1, 0), lanes.spread(3))):
            store(out, k * WIDTH, value)

    (a, b), out = RNG.normal(size=(2, WIDTH)), np.empty((13, WIDTH))
    a[:3] = 0.0, b[1], np.nan
    work(a, b, out)
    with np.errstate(invalid="ignore"):
        plain = a + b, 2 - a, a * b, a / 3, -a, abs(a), np.minimum(a, b), np.maximum(a, 0), a**0.5
    chosen = np.where((a < b) & (a >= -0.5), a, 9), np.where((a > b) | (a == 0), 1, b)
    assert_array_equal(out, [*plain, *chosen, a <= b, np.full(WIDTH, 3)])


def test_partial_loads_and_stores_touch_only_their_count():
    @numba.njit
    def work(source, count, loaded, stored):
        store(loaded, 0, lanes.load_first(source, 1, count))
        lanes.store_first(stored, 1, load(source, 1), count)
        return lanes.tally(lanes.first(count))

    source = RNG.normal(size=WIDTH + 1)
    for count in range(-2, WIDTH + 3):
        loaded, stored = np.empty(WIDTH), np.full(2 * WIDTH, GUARD)
        kept = min(max(count, 0), WIDTH)
        assert work(source, count, loaded, stored) == kept
        assert_array_equal(loaded, np.where(np.arange(WIDTH) < kept, source[1:], 0))
        assert_array_equal(
            stored, [GUARD, *source[1 : 1 + kept], *[GUARD] * (2 * WIDTH - 1 - kept)]
        )


def test_every_mask_packs_counts_and_converts():
    @numba.njit
    def work(values, flags, packed):
        mask = lanes.mask_of(flags)
        store(packed, 0, lanes.pack(load(values, 0), mask))
        return lanes.bits(mask), lanes.tally(mask)

    values, packed = RNG.normal(size=WIDTH), np.empty(WIDTH)
    for flags in range(1 << WIDTH):
        expected = values[flags >> np.arange(WIDTH) & 1 == 1]
        assert work(values, flags, packed) == (flags, len(expected))
        assert_array_equal(packed[: len(expected)], expected)


def test_reductions_across_lanes():
    @numba.njit
    def work(table, out):
        a, b, c = load(table, 0), load(table, WIDTH), load(table, 2 * WIDTH)
        store(out, 0, lanes.totals(a, b, c, load(table, 3 * WIDTH)))
        return lanes.total(a), lanes.highest(b)

    for _ in range(20):
        table, out = RNG.integers(-99, 99, (4, WIDTH)) * 1.0, np.empty(WIDTH)
        assert work(table, out) == (table[0].sum(), table[1].max())
        assert_array_equal(out[:4], table.sum(axis=1))


def test_columns_are_loaded_from_part_of_a_square():
    @numba.njit
    def work(table, rows, count, out):
        for k, column in enumerate(lanes.load_columns(table, 1, table.shape[1], rows, count)):
            store(out, k * WIDTH, column)

    table, out = RNG.normal(size=(WIDTH, WIDTH + 2)), np.empty((WIDTH, WIDTH))
    for rows, count in ((WIDTH, WIDTH), (1, WIDTH), (3, 2)):
        work(table, rows, count, out)
        square = table[np.minimum(np.arange(WIDTH), rows - 1), 1:-1] * (np.arange(WIDTH) < count)
        assert_array_equal(out, square.T)


def test_the_exponential_and_the_arc_are_right_to_rounding():
    @numba.njit
    def work(x, squared, out):
        for i in range(0, len(x), WIDTH):
            store(out, i, exp(load(x, i)))
            store(out, len(x) + i, squared_arc(load(squared, i)))

    x, angles, out = (
        np.linspace(-700, 700, 4000),
        np.geomspace(1e-9, 3.1, 4000),
        np.empty((2, 4000)),
    )
    work(x, (2 * np.sin(angles / 2)) ** 2, out)
    assert_allclose(out[0], np.exp(x), rtol=1e-15)
    assert_allclose(out[1], angles**2, rtol=1e-13)


def test_the_tile_product_adds_into_its_own_columns():
    left, right = RNG.normal(size=(8, 9)), RNG.normal(size=(9, BLOCK_COLUMNS))
    out = scratch(8, BLOCK_COLUMNS + 2)
    assert out.ctypes.data % 64 == 0
    out += GUARD
    numba.njit(lambda *call: multiply_add(*call))(left, right, 8, 7, out, 1)
    assert_allclose(out, GUARD + np.pad(left[:, :7] @ right[:7], ((0, 0), (1, 1))))


@pytest.mark.parametrize("count", [1, 2, 5, 64, 65, 1000, 60_001, 60_002])
@pytest.mark.parametrize("decimals", [0, 9])
def test_medians_and_orders_are_exact(count, decimals):
    values = RNG.normal(size=count).round(decimals)
    assert median_abs(values) == np.median(np.abs(values))
    order, ordered = sort_with_order(values)
    assert_array_equal(ordered, np.sort(values))
    assert_array_equal(restore(order, np.array([ordered, -ordered])), [values, -values])
