"""Interpolates an exact but costly function on a mesh whose cells are checked against it.

A cell is the bounding box of some of the points to be served. It holds the tensor polynomial of
degree 4 through exact values at Chebyshev nodes. It is kept if the polynomial's highest terms are
small, if it agrees with exact values at other points, and if it is no wider than a
neighbourhood, so that no feature fits between its nodes. Otherwise it is cut in two. A radius of
zero marks a place that no check can vouch for, so cells shrink away from it. Cells with too few
points to repay their nodes, and all the space outside the cells, stay with the exact function.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from steadfit._base.errors import InputError
from steadfit._base.inputs import Floats, Integers
from steadfit._base.jit import compiled
from steadfit._base.threads import map_chunks

MAX_FEATURES = 3

_ORDER = 5
_NODES = -np.cos(np.pi * np.arange(_ORDER) / (_ORDER - 1))
_TO_COEFFICIENTS = np.linalg.inv(chebvander(_NODES, _ORDER - 1))
_CHECKS = 12  # At a cell's own points, and as many again all over its box, where it may have gaps.
_SCATTERED = (
    2
    * ((0.5 + np.outer(np.arange(1, _CHECKS + 1), [0.8191725134, 0.6710436067, 0.5497004779])) % 1)
    - 1
)
# The shares of the allowed error that the highest terms, and a miss at a check, may reach. A smooth
# surface misses by less than those terms. A rough one misses by more between the checks.
_TAIL_SHARE, _MISS_SHARE = 0.5, 0.17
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


def build_mesh(sample: Sampler, radii: Callable[[Floats], Floats], points: Floats) -> Mesh:
    """A mesh for points of shape (n, features), refined a level at a time."""
    features = points.shape[1]
    grid = np.array(list(product(_NODES, repeat=features)))
    cells: list[tuple[int, float, int]] = [(_EXACT, 0.0, 0)]
    boxes: list[Floats] = []
    patches: list[Floats] = []
    waiting = [(0, np.ascontiguousarray(points.T))]
    while waiting := [cell for cell in waiting if cell[1].shape[1] > 2 * (len(grid) + _CHECKS)]:
        bounds = np.array([(own.min(axis=1), own.max(axis=1)) for _, own in waiting])
        checks = np.array([own[:, _spaced(own.shape[1])].T for _, own in waiting])
        kept, axes = _try_patches(sample, radii, grid, bounds, checks)

        level, waiting = waiting, []
        for i, (cell, own) in enumerate(level):
            if i in kept:
                cells[cell] = (_PATCH, 0.0, len(patches))
                boxes.append(bounds[i])
                patches.append(kept[i])
                continue
            middle = bounds[i, :, axes[i]].mean()
            lower = own[axes[i]] <= middle
            if not lower.all():
                cells[cell] = (axes[i], middle, len(cells))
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


def _try_patches(
    sample: Sampler, radii: Callable[[Floats], Floats], grid: Floats, bounds: Floats, checks: Floats
) -> tuple[dict[int, Floats], Integers]:
    """The coefficients of the cells that pass, and the axis across which to cut each of the rest.

    The tests run from cheap to dear, each on the cells that passed the last.
    """
    middle, half = bounds.mean(axis=1), (bounds[:, 1] - bounds[:, 0]) / 2
    axes, features = half.argmax(axis=1), half.shape[1]

    def exact(points: Floats) -> list[Floats]:
        parts = sample(points.reshape(-1, features))
        return [part.reshape(-1, *points.shape[:2]) for part in parts]

    corners = middle[:, None] + half[:, None] * grid[(np.abs(grid) == 1).all(axis=1)]
    narrowest = radii(corners.reshape(-1, features)).reshape(len(half), -1).min(axis=1)
    tried = np.flatnonzero(half.max(axis=1) <= narrowest)
    if not len(tried):
        return {}, axes
    values, allowed, radius = exact(middle[tried, None] + half[tried, None] * grid)
    allowed = np.maximum(allowed.min(axis=2), 1e-290)
    coefficients, tails = _interpolate(values, _TAIL_SHARE * allowed, features)
    is_narrow, is_smooth = half[tried].max(axis=1) <= radius[0].min(axis=1), tails.sum(axis=1) <= 1
    axes[tried] = np.where(is_narrow & ~is_smooth, tails.argmax(axis=1), axes[tried])
    passed = is_narrow & is_smooth
    tried, coefficients, allowed = tried[passed], coefficients[:, passed], allowed[:, passed]
    if not len(tried):
        return {}, axes
    checks = np.hstack([checks, middle[:, None] + half[:, None] * _SCATTERED[:, :features]])
    relative = (checks - middle[:, None]) / np.where(half > 0, half, 1.0)[:, None]
    values, _, radius = exact(checks[tried])
    errors = np.einsum("cpt,pkt->cpk", coefficients, _basis(relative[tried])) - values
    passed = (np.abs(errors).max(axis=2) <= _MISS_SHARE * allowed).all(axis=0)
    passed &= radius[0].all(axis=1) | ~half[tried].any(axis=1)
    return dict(zip(tried[passed], coefficients[:, passed].swapaxes(0, 1), strict=True)), axes


def _interpolate(values: Floats, allowed: Floats, features: int) -> tuple[Floats, Floats]:
    """Coefficients from (channels, cells, nodes), and each axis's top terms over `allowed`."""
    shape = values.shape[:2]
    tensor = values.reshape(*shape, *[_ORDER] * features)
    for _ in range(features):
        tensor = np.tensordot(tensor, _TO_COEFFICIENTS, axes=(2, 1))
    highest = [np.abs(tensor.take(-1, axis=2 + f)).reshape(*shape, -1) for f in range(features)]
    return tensor.reshape(*shape, -1), (np.sum(highest, axis=3) / allowed).max(axis=1).T


def _basis(points: Floats) -> Floats:
    """The tensor polynomials at (cells, points, features), which lie within ±1."""
    basis = np.ones((*points.shape[:2], 1))
    for feature in range(points.shape[2]):
        along = chebvander(points[:, :, feature], _ORDER - 1)
        basis = (basis[..., None] * along[:, :, None]).reshape(*points.shape[:2], -1)
    return basis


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
        raise InputError("The mesh's arrays do not fit together.")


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
