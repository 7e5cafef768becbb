"""Gaussian-weighted sums at any number of queries, from one pass over the rows.

A Gaussian is the convolution of two narrower ones, and on so smooth an integrand the trapezoid rule
is exact to rounding. In bandwidths, with nodes g spaced δ apart and Hermite's polynomials He,

    exp(−(x − q)²/2)·(x + q − 2c)ᵏ = δ·√(2/π)·Σ_g exp(−(x − g)²)·exp(−(q − g)²)·Heₖ(2(g − c)).

So the rows' w and w·y are spread onto the nodes once, and each query reads every moment from the
nodes near it. All of it splits by axis. Space is cut into boxes, whose points share a window of
nodes, and c is the centre of the query's box: its moments are about 2c − q, its mirror image in c.

Where a column is no axis, or is so narrow beside the bandwidth that Hermite's moments would cancel,
its products are spread as fields of their own.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from steadfit._base.inputs import Booleans, Floats, Integers
from steadfit._base.threads import map_chunks
from steadfit.local.engines.gridding import AXES, START, STOP, read_sums, spread_rows
from steadfit.local.engines.normal_equations import EPSILON
from steadfit.local.engines.polynomial import FEATURE, PARENT, Polynomial

#: By the highest order of a moment: the nodes in a window, and their spacing. The rule's own error,
#: 2·exp(−π²/2δ²)·(π/δ)ᵏ, and what the window cuts off are then both near rounding.
_RULES = {2: (36, 0.375), 4: (40, 0.35), 8: (48, 0.32)}
_CELLS = 4  # Nodes across a box.
_CHUNK = 1 << 14  # Points that are sorted into their boxes at a time, in cache.
_SLAB_FLOATS = 1 << 23  # The most that threads hold of their own parts of the grid.


class Rule(NamedTuple):
    """The trapezoid rule for one Gaussian."""

    bandwidth: float
    nodes: int
    spacing: float
    cells: int = _CELLS

    @property
    def box_width(self) -> float:
        return self.cells * self.spacing * self.bandwidth

    def squared(self) -> "Rule":
        """The rule for the kernel's square, which is narrower, on the same boxes."""
        bandwidth, cells = self.bandwidth / math.sqrt(2), self.cells * 3 // 2
        return Rule(bandwidth, self.nodes + 4, self.box_width / (cells * bandwidth), cells)


def rule_for(bandwidth: float, order: int) -> Rule:
    """The rule for moments up to `order`."""
    return Rule(bandwidth, *_RULES[min(most for most in _RULES if most >= order)])


class Boxes(NamedTuple):
    """Cubes of side `width`, from the corner `low`, and `shape` of them along each axis."""

    low: Floats
    width: float
    shape: tuple[int, ...]

    def locate(self, points: Floats) -> tuple[np.ndarray, Floats]:
        """Each point's box, and its place in it from 0 to 1."""
        places = points - self.low[:, None]
        places *= 1 / self.width
        # NumPy sorts small integers in linear time.
        index = places.astype(np.min_scalar_type(math.prod(self.shape)))
        places -= index
        keys = index[0]
        for size, along in zip(self.shape[1:], index[1:], strict=True):
            keys = keys * size + along
        return keys, places

    def sort(self, points: Floats) -> tuple[Integers, Floats, Integers]:
        """The order that sorts points by box, their places so, and their runs in boxes' units."""
        keys, places = self.locate(points)
        order = keys.argsort(kind="stable")
        keys = keys.take(order)
        starts = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1])
        runs = np.zeros((len(starts), AXES + 2), np.int64)
        runs.T[AXES - len(self.shape) : AXES] = np.unravel_index(keys[starts], self.shape)
        runs[:, START], runs[:-1, STOP], runs[-1, STOP] = starts, starts[1:], len(keys)
        return order, places.take(order, axis=1), runs


class Moments:
    """Which fields are spread, and how each of a polynomial's sums is read from them.

    The columns that are `on_axis` get their powers from Hermite's polynomials.
    """

    def __init__(self, polynomial: Polynomial, on_axis: Booleans, targets: int) -> None:
        products, terms = polynomial.products, len(polynomial.pairs)
        powers = np.zeros((len(products), len(on_axis)), np.int64)
        for k in range(1, len(products)):
            powers[k] = powers[products[k, PARENT]]
            powers[k, products[k, FEATURE]] += 1
        orders = np.zeros((len(products), AXES), np.int64)
        if on_axis.any():
            orders[:, AXES - len(on_axis) :] = powers * on_axis
        own = [tuple(line) for line in (powers * ~on_axis).tolist()]

        # A field is a target, or −1 for none, and the powers of the columns that multiply it.
        fields: dict[tuple[int, tuple[int, ...]], int] = {}
        stages: dict[tuple[int, int], int] = {}
        plan = []
        for target in range(-1, targets):
            for k in range(len(products) if target < 0 else terms):
                field = fields.setdefault((target, own[k]), len(fields))
                stage = stages.setdefault((field, int(orders[k, -1])), len(stages))
                plan.append((stage, *orders[k, :-1]))
        self.fields, self.stages, self.plan = list(fields), np.array(list(stages)), np.array(plan)
        self.on_axis = on_axis
        self.highest_order = int(orders.max())
        #: For each term's square: its order, and the sum that has the same field at order 0.
        squares = polynomial.pairs.diagonal()
        self.square_orders = orders[squares].sum(axis=1)
        self.square_masses = np.array([own.index(own[k]) for k in squares])
        #: The stage of each target's own sum.
        self.target_stages = self.plan[len(products) :: terms, 0]

    def values(self, design: Floats, y: Floats, weights: Floats) -> Floats:
        """The fields at some rows, with a line of zeros if that makes their number even."""
        values = np.empty((len(self.fields) + len(self.fields) % 2, len(weights)))
        values[len(self.fields) :] = 0.0
        for line, (target, powers) in zip(values, self.fields, strict=False):
            np.multiply(weights, y[target] if target >= 0 else 1.0, out=line)
            for column, power in enumerate(powers):
                for _ in range(power):
                    line *= design[column]
        return values


class GaussTransform:
    """The rows' fields on a grid, from which sums are read."""

    def __init__(self, boxes: Boxes, rule: Rule, moments: Moments) -> None:
        self.boxes, self.rule, self.moments = boxes, rule, moments
        dimensions, missing = len(boxes.shape), AXES - len(boxes.shape)
        nodes = (np.arange(rule.nodes) - (rule.nodes - 1) / 2) * rule.spacing
        self._factors = np.ones((AXES, rule.nodes))
        self._factors[missing:] = np.exp(-(nodes**2))
        orders = np.arange(moments.highest_order + 1)
        hermite = hermevander(2 * nodes, orders[-1]).T * rule.bandwidth ** orders[:, None]
        self._hermite = np.ones((AXES, *hermite.shape))
        self._hermite[missing:] = (
            hermite * self._factors[-1] * rule.spacing * math.sqrt(2 / math.pi)
        )
        sizes = [(count - 1) * rule.cells + rule.nodes for count in boxes.shape]
        fields = len(moments.fields) + len(moments.fields) % 2
        self._grid = np.zeros((fields, *[1] * missing, *sizes))

        # What a term's square is off by, in roundings: per unit of the query's own weight, from the
        # rule and from cancellation, and per unit of the window's, from what is cut off.
        order, edge = moments.square_orders, ((rule.nodes - rule.cells + 1) / 2) * rule.spacing
        aliasing = 2 * math.exp(-((math.pi / rule.spacing) ** 2) / 2) / EPSILON
        unit = rule.bandwidth**order
        self._near_noise = unit * (aliasing * (math.pi / rule.spacing) ** order + 2.5**order)
        cut_off = 3 * math.exp(-(edge**2)) / EPSILON * (2 * edge + 1) ** order
        self._far_noise = unit * cut_off * (rule.spacing / math.sqrt(math.pi)) ** dimensions

    def spread(
        self, points: Floats, design: Floats, origin: Floats, y: Floats, weights: Floats
    ) -> None:
        """Add rows, whose design is taken about `origin`."""
        rule, axis = self.rule, AXES - len(points)
        has_columns = any(any(powers) for _, powers in self.moments.fields)

        def spread_chunk(start: int, stop: int) -> tuple[int, Floats]:
            order, places, runs = self.boxes.sort(points[:, start:stop])
            offsets = design[:, start:stop] - origin[:, None] if has_columns else design
            fields = self.moments.values(offsets, y[:, start:stop], weights[start:stop])
            runs[:, :AXES] *= rule.cells
            lowest, shape = int(runs[0, axis]), list(self._grid.shape)
            runs[:, axis] -= lowest
            shape[1 + axis] = runs[-1, axis] + rule.nodes
            slab, fields = np.zeros(shape), fields.take(order, axis=1)
            spread_rows(places, fields, runs, self._factors, rule.spacing, rule.cells, slab)
            return lowest, slab

        # Threads spread onto slabs of their own, which are added in a fixed order.
        step = _CHUNK * max(_SLAB_FLOATS // self._grid.size, 4)
        for first in range(0, len(weights), step):
            for lowest, slab in map_chunks(
                lambda i, j, first=first: spread_chunk(first + i, first + j),  # type: ignore[misc]
                min(step, len(weights) - first),
                _CHUNK,
            ):
                part = self._grid.swapaxes(0, 1 + axis)[lowest : lowest + slab.shape[1 + axis]]
                part += slab.swapaxes(0, 1 + axis)

    def read(
        self, places: Floats, runs: Integers, typical: Floats, sums: Floats, noise: Floats
    ) -> None:
        """Fill the first lines of `sums` for sorted queries, and the `noise` of each term."""
        rule, moments, runs = self.rule, self.moments, runs.copy()
        runs[:, :AXES] *= rule.cells
        sizes = np.empty((len(runs), len(moments.stages)))
        read_sums(
            self._grid, places, runs, self._hermite, rule.spacing, rule.cells, moments.stages,
            moments.plan, sums, sizes,
        )  # fmt: skip
        # A y far larger than the typical one leaks in from beyond the window like so much weight.
        with np.errstate(all="ignore"):
            stages = moments.target_stages
            excess = sizes[:, stages] / (sizes[:, :1] * typical[: len(stages)])
        excess = np.fmax.reduce(excess, axis=1, initial=1.0)
        lengths = runs[:, STOP] - runs[:, START]
        for term, mass in enumerate(moments.square_masses):
            line = np.abs(sums[mass, : noise.shape[1]], out=noise[term])
            line *= self._near_noise[term]
            line += (self._far_noise[term] * excess * sizes[:, moments.plan[mass, 0]]).repeat(
                lengths
            )
