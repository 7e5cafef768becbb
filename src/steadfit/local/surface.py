"""Interpolates an exact but costly function on a mesh whose cells are checked against it.

A cell is the bounding box of some of the points to be served. It holds the tensor polynomial of
degree 4 through exact values at Chebyshev nodes. It is kept if the polynomial's highest terms are
small, if it agrees with exact values at some of its own points, and if it is no wider than a
neighbourhood, so that no feature fits between its nodes. Otherwise it is cut in two. Cells with too
few points to repay their nodes, and all the space outside the cells, stay with the exact function.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled
from steadfit._base.threads import map_chunks

MAX_FEATURES = 3

_ORDER = 5
_NODES = -np.cos(np.pi * np.arange(_ORDER) / (_ORDER - 1))
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_NODES, _ORDER - 1))
_CHECKS = 23
_MARGIN = 0.4  # The share of the allowed error that an estimate of it may reach.
_PATCH, _EXACT = -1, -2

#: Maps points (m, features) to exact values (channels, m), their allowed errors, and the radii.
Sampler = Callable[[Floats], tuple[Floats, Floats, Floats]]


class Mesh(NamedTuple):
    """A tree of cuts whose leaves are patches. Cell 0 is the root."""

    axis: Integers  # per cell: the feature that is cut, or a mark for a patch or an exact cell
    cut: Floats
    child: Integers  # the lower half, which the upper half follows, or the patch
    boxes: Floats  # (patches, 2, features)
    coefficients: Floats  # (patches, channels, terms)


def build_mesh(sample: Sampler, points: Floats) -> Mesh:
    """A mesh for points of shape (n, features), refined a level at a time."""
    features = points.shape[1]
    grid = np.array(list(product(_NODES, repeat=features)))
    cells: list[tuple[int, float, int]] = [(_EXACT, 0.0, 0)]
    boxes: list[Floats] = []
    patches: list[Floats] = []
    waiting = [(0, np.ascontiguousarray(points.T))]
    while waiting := [cell for cell in waiting if cell[1].shape[1] > 2 * (len(grid) + _CHECKS)]:
        bounds = np.array([(own.min(axis=1), own.max(axis=1)) for _, own in waiting])
        middle, half = bounds.mean(axis=1), (bounds[:, 1] - bounds[:, 0]) / 2
        checks = np.array([own[:, _spaced(own.shape[1])].T for _, own in waiting])
        nodes = np.concatenate([middle[:, None] + half[:, None] * grid, checks], axis=1)
        values, allowed, radius = (
            part.reshape(-1, *nodes.shape[:2]) for part in sample(nodes.reshape(-1, features))
        )
        relative = (checks - middle[:, None]) / np.where(half > 0, half, 1.0)[:, None]
        coefficients, tails, misses = _fit_patches(values, _MARGIN * allowed.min(axis=2), relative)
        too_wide = half.max(axis=1) > radius[0].min(axis=1)
        axes = np.where(too_wide | (tails.sum(axis=1) <= 1), half.argmax(1), tails.argmax(1))

        level, waiting = waiting, []
        for i, (cell, own) in enumerate(level):
            if not too_wide[i] and tails[i].sum() <= 1 and misses[i] <= 1:
                cells[cell] = (_PATCH, 0.0, len(patches))
                boxes.append(bounds[i])
                patches.append(coefficients[:, i])
                continue
            lower = own[axes[i]] <= middle[i, axes[i]]
            if not lower.all():
                cells[cell] = (axes[i], middle[i, axes[i]], len(cells))
                waiting += [(len(cells), own.compress(lower, axis=1))]
                waiting += [(len(cells) + 1, own.compress(~lower, axis=1))]
                cells += [(_EXACT, 0.0, 0)] * 2
    axis, cut, child = map(np.array, zip(*cells, strict=True))
    return Mesh(
        axis,
        cut,
        child,
        np.array(boxes).reshape(-1, 2, features),
        np.array(patches) if patches else np.empty((0, 0, len(grid))),
    )


def _spaced(count: int) -> Integers:
    return (2 * np.arange(_CHECKS) + 1) * count // (2 * _CHECKS)


def _fit_patches(values: Floats, allowed: Floats, checks: Floats) -> tuple[Floats, Floats, Floats]:
    """The coefficients, and as shares of the allowed error: each axis's tail, and the worst miss.

    `values` is (channels, cells, nodes then checks), and `checks` (cells, checks, features).
    """
    channels, cells, features = *values.shape[:2], checks.shape[2]
    tensor = values[:, :, :-_CHECKS].reshape(channels, cells, *[_ORDER] * features)
    basis = np.ones((cells, _CHECKS, 1))
    for feature in range(features):
        tensor = np.tensordot(tensor, _TO_COEFFICIENTS, axes=(2, 1))
        along = chebvander(checks[:, :, feature], _ORDER - 1)
        basis = (basis[..., None] * along[:, :, None]).reshape(cells, _CHECKS, -1)
    coefficients, allowed = tensor.reshape(channels, cells, -1), np.maximum(allowed, 1e-290)
    highest = [
        np.abs(tensor.take(-1, axis=2 + f)).reshape(channels, cells, -1) for f in range(features)
    ]
    tails = (np.sum(highest, axis=3) / allowed).max(axis=1).T
    errors = np.einsum("cpt,pkt->cpk", coefficients, basis) - values[:, :, -_CHECKS:]
    return coefficients, tails, (np.abs(errors).max(axis=2) / allowed).max(axis=0)


def check_mesh(mesh: Mesh, features: int) -> None:
    """Refuse a mesh from a file if reading it would leave its arrays or never end."""
    cells, patches = np.arange(len(mesh.axis)), len(mesh.boxes)
    sound = (
        features <= MAX_FEATURES
        and len(cells) > 0
        and [part.dtype.kind for part in mesh] == list("ififf")
        and mesh.axis.shape == mesh.cut.shape == mesh.child.shape == cells.shape
        and mesh.boxes.shape[1:] == (2, features)
        and mesh.coefficients.ndim == 3
        and mesh.coefficients.shape[::2] == (patches, _ORDER**features)
        and np.all((mesh.axis >= _EXACT) & (mesh.axis < features))
        and np.all((mesh.axis < 0) | ((cells < mesh.child) & (mesh.child < len(cells) - 1)))
        and np.all((mesh.axis != _PATCH) | ((mesh.child >= 0) & (mesh.child < patches)))
    )
    if not sound:
        raise ValueError("The mesh's arrays do not fit together.")


def read_mesh(mesh: Mesh, points: Floats, channels: int) -> Floats:
    """The first channels at points (m, features), with NaN where the exact function must serve."""
    out, columns = np.full((channels, len(points)), np.nan), np.ascontiguousarray(points.T)
    if len(mesh.boxes):
        map_chunks(lambda start, stop: _read(mesh, columns, start, stop, out), len(points), 1 << 14)
    return out


@compiled
def _read(mesh: Mesh, points: Floats, start: int, stop: int, out: Floats) -> None:
    features, terms = len(points), mesh.coefficients.shape[2]
    basis = np.empty(terms)
    for i in range(start, stop):
        cell = 0
        while mesh.axis[cell] >= 0:
            cell = mesh.child[cell] + (points[mesh.axis[cell], i] > mesh.cut[cell])
        patch, size, basis[0] = mesh.child[cell], 1, 1.0
        inside = mesh.axis[cell] == _PATCH
        for feature in range(features - 1 if inside else -1, -1, -1):
            low, high = mesh.boxes[patch, 0, feature], mesh.boxes[patch, 1, feature]
            inside &= low <= points[feature, i] <= high
            t = (2 * points[feature, i] - low - high) / (high - low) if high > low else 0.0
            for j in range(size):  # Chebyshev's recurrence, on the products so far.
                basis[size + j] = t * basis[j]
            for j in range(2 * size, _ORDER * size):
                basis[j] = 2 * t * basis[j - size] - basis[j - 2 * size]
            size *= _ORDER
        for channel in range(min(len(out), mesh.coefficients.shape[1]) if inside else 0):
            value = 0.0
            for j in range(terms):
                value += mesh.coefficients[patch, channel, j] * basis[j]
            out[channel, i] = value
