"""A costly smooth function of one variable, evaluated at a few points and interpolated."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from bdalib.numerics import Array

_OFFSETS = np.arange(-5, 7)
# Row i holds the powers' coefficients in the polynomial that is 1 at offset i and 0 at the rest.
_LAGRANGE = np.array([np.poly(_OFFSETS[i != _OFFSETS] - 0.5) for i in _OFFSETS])
_LAGRANGE /= np.array([np.prod(i - _OFFSETS[i != _OFFSETS]) for i in _OFFSETS])[:, None]


def _stencil(u: Array, spacing: float) -> tuple[Array, Array, Array]:
    """The nodes in use, the first of them (S,) that each point takes, and its weights (S, 12)."""
    cell = np.floor(position := u / spacing).astype(int)
    nodes = np.unique(np.unique(cell)[:, None] + _OFFSETS)
    powers = np.ones((len(_OFFSETS), len(u)))
    for row, below in pairwise(powers[::-1]):
        np.multiply(row, position - cell - 0.5, out=below)
    return spacing * nodes, nodes.searchsorted(cell + _OFFSETS[0]), powers.T @ _LAGRANGE.T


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
