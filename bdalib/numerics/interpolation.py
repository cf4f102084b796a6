"""A costly smooth function, evaluated at a few points and interpolated."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from bdalib import limits
from bdalib.numerics import Array

_ORDER = 12  # points in each polynomial


def _offsets(order: int) -> Array:
    """The nodes of a cell's polynomial, counted from the cell's lower end."""
    return np.arange(order) + 1 - order // 2


@cache
def _lagrange(order: int) -> Array:
    """Row i holds the powers' coefficients in the polynomial that is 1 at node i, 0 at the rest."""
    x = _offsets(order) - 0.5
    return np.array([np.poly(x[x != node]) / np.prod(node - x[x != node]) for node in x])


def _weights(place: Array, order: int = _ORDER) -> Array:
    """The nodes' weights (S, order) for points at these places in their cells, from 0 to 1."""
    powers, place = np.ones((order, len(place))), place - 0.5
    for row, above in pairwise(powers[::-1]):
        np.multiply(row, place, out=above)
    return powers.T @ _lagrange(order).T


class Axis(NamedTuple):
    """Evenly spaced nodes. Beyond `low` and `high` a function is held at its value there."""

    low: float
    high: float
    spacing: float
    order: int = _ORDER

    @property
    def nodes(self) -> Array:
        """All of them, with those that the outermost cells need."""
        cells, offsets = int((self.high - self.low) / self.spacing) + 1, _offsets(self.order)
        return self.low + self.spacing * np.arange(offsets[0], cells + offsets[-1])

    def stencil(self, u: Array) -> tuple[Array, Array]:
        """The nodes (S, order) around each point, and their weights."""
        cells, place = np.divmod((np.nan_to_num(u).clip(*self[:2]) - self.low) / self.spacing, 1)
        return cells.astype(int)[:, None] + np.arange(self.order), _weights(place, self.order)


class Interpolator:
    """A function of one or two variables with `size` values.

    It is called only at the nodes near the points asked for, so a narrow posterior needs few calls.
    """

    def __init__(self, function: Callable[..., Array], axes: Sequence[Axis], size: int) -> None:
        self.function, self.axes, self.nodes = function, axes, [axis.nodes for axis in axes]
        shape = [len(nodes) for nodes in self.nodes]
        limits.require_memory("the spatial sums", size * prod(shape), "Use fewer coefficients.")
        self.table, self.filled = np.empty((*shape, size)), np.zeros(shape, dtype=bool)

    def _around(self, corner: Array) -> Array:
        """The values (nodes, size) at the nodes of one cell."""
        spans = tuple(slice(i, i + axis.order) for i, axis in zip(corner, self.axes, strict=True))
        for node in corner + np.argwhere(~self.filled[spans]):
            self.table[*node] = self.function(
                *(x[i] for x, i in zip(self.nodes, node, strict=True))
            )
            self.filled[*node] = True
        return self.table[spans]

    def __call__(self, points: Array) -> Array:
        """The values (size, S) at the points (axes, S)."""
        stencils = [axis.stencil(u) for axis, u in zip(self.axes, points, strict=True)]
        corners, weights = (
            np.array([nodes[:, 0] for nodes, _ in stencils]),
            [x for _, x in stencils],
        )
        cells = np.ravel_multi_index(tuple(corners), self.filled.shape)
        order, values = cells.argsort(), np.empty((points.shape[1], self.table.shape[-1]))
        for own in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
            along = weights[-1][own] @ self._around(corners[:, own[0]])
            values[own] = np.einsum("sa,asv->sv", weights[0][own], along) if weights[1:] else along
        return values.T


def condense(u: Array, W: Array, spacing: float) -> tuple[Array, Array, Array]:
    """Replace many rows W (n, p), each at a point u_i, by a few nodes.

    Returns the nodes, with counts and tables (p, p, nodes) such that, for any smooth f, the sums
    of f(u_i) and of f(u_i) W_i W_iᵀ are those of f(node) times its count and its table.
    """
    order, p = u.argsort(), W.shape[1]
    cells, offsets = np.floor(u[order] / spacing).astype(int), _offsets(_ORDER)
    nodes = np.unique(np.unique(cells)[:, None] + offsets)
    what = f"{len(nodes):,} tables of {p:,} × {p:,} cross-products"
    limits.require_memory(what, len(nodes) * p * p, "Use fewer coefficients.")
    counts, tables = np.zeros(len(nodes)), np.zeros((len(nodes), p, p))
    ends = {*np.flatnonzero(np.diff(cells)) + 1, *range(0, len(u), 1 + 20_000 // p), len(u)}
    for start, stop in pairwise(sorted(ends)):
        rows, first = W[order[start:stop]], nodes.searchsorted(cells[start] + offsets[0])
        weights = _weights(u[order[start:stop]] / spacing - cells[start]).T
        counts[first : first + len(weights)] += weights.sum(axis=1)
        tables[first : first + len(weights)] += (weights[:, None] * rows.T) @ rows
    return spacing * nodes, counts, np.moveaxis(tables, 0, -1)
