"""A costly smooth function of one variable, evaluated at a few points and interpolated."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from bdalib import limits
from bdalib.numerics import Array

_OFFSETS = np.arange(-5, 7)
# Row i holds the powers' coefficients in the polynomial that is 1 at offset i and 0 at the rest.
_LAGRANGE = np.array([np.poly(_OFFSETS[i != _OFFSETS] - 0.5) for i in _OFFSETS])
_LAGRANGE /= np.array([np.prod(i - _OFFSETS[i != _OFFSETS]) for i in _OFFSETS])[:, None]


def _nodes(cells: Array) -> Array:
    return np.unique(np.unique(cells)[:, None] + _OFFSETS)


def _weights(place: Array) -> Array:
    """The nodes' weights (S, 12) for points at these places in their cells, from 0 to 1."""
    powers, place = np.ones((len(_OFFSETS), len(place))), place - 0.5
    for row, above in pairwise(powers[::-1]):
        np.multiply(row, place, out=above)
    return powers.T @ _LAGRANGE.T


def _stencil(u: Array, spacing: float) -> tuple[Array, Array, Array]:
    """The nodes in use, the first of them (S,) that each point takes, and its weights."""
    nodes = _nodes(cells := np.floor(u / spacing).astype(int))
    return spacing * nodes, nodes.searchsorted(cells + _OFFSETS[0]), _weights(u / spacing - cells)


def interpolate(at_node: Callable[[float], Array], u: Array, spacing: float) -> Array:
    """Values (m, S) at the points u (S,), from the twelve nearest multiples of `spacing`.

    `at_node` gives the values (m,) at a node. Only the nodes near u are asked for, so a narrow
    posterior needs few, and the caller caches what is costly.
    """
    nodes, first, weights = _stencil(u, spacing)
    columns, starts = (
        first[:, None] + np.arange(len(_OFFSETS)),
        len(_OFFSETS) * np.arange(len(u) + 1),
    )
    matrix = sparse.csr_array((weights.ravel(), columns.ravel(), starts), (len(u), len(nodes)))
    return (matrix @ np.array([at_node(node) for node in nodes.tolist()])).T.copy()


def interpolate_curves(
    at_node: Callable[[float], Callable[[Array], Array]], u: Array, spacing: float, v: Array
) -> Array:
    """The same where each node gives a curve, which takes each point's v to its values (S, m)."""
    nodes, first, weights = _stencil(u, spacing)
    total = np.empty(0)
    for i, node in enumerate(nodes.tolist()):
        near = np.flatnonzero((first <= i) & (i < first + len(_OFFSETS)))
        values = at_node(node)(v[near])
        if not i:
            total = np.zeros((len(u), values.shape[1]))
        total[near] += values * weights[near, i - first[near], None]
    return total.T.copy()


def condense(u: Array, W: Array, spacing: float) -> tuple[Array, Array, Array]:
    """Replace many rows W (n, p), each at a point u_i, by a few nodes.

    Returns the nodes, with counts and tables (p, p, nodes) such that, for any smooth f, the sums
    of f(u_i) and of f(u_i) W_i W_iᵀ are those of f(node) times its count and its table.
    """
    order, p = u.argsort(), W.shape[1]
    nodes = _nodes(cells := np.floor(u[order] / spacing).astype(int))
    what = f"{len(nodes):,} tables of {p:,} × {p:,} cross-products"
    limits.require_memory(what, len(nodes) * p * p, "Use fewer coefficients.")
    counts, tables = np.zeros(len(nodes)), np.zeros((len(nodes), p, p))
    ends = {*np.flatnonzero(np.diff(cells)) + 1, *range(0, len(u), 1 + 20_000 // p), len(u)}
    for start, stop in pairwise(sorted(ends)):
        rows, first = W[order[start:stop]], nodes.searchsorted(cells[start] + _OFFSETS[0])
        weights = _weights(u[order[start:stop]] / spacing - cells[start]).T
        counts[first : first + len(weights)] += weights.sum(axis=1)
        tables[first : first + len(weights)] += (weights[:, None] * rows.T) @ rows
    return spacing * nodes, counts, np.moveaxis(tables, 0, -1)
