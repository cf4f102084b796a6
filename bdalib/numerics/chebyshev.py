"""Apply to each draw a linear map that depends smoothly on its parameters, and is costly to make.

The maps at a grid of Chebyshev nodes stand in for those of the thousands of draws.
"""

from collections.abc import Callable
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from bdalib.numerics import Array
from bdalib.progress import progress

# (a point (d,), columns (n, r)) ↦ the map there times the columns (m, r), and a vector (m,)
type Map = Callable[[Array, Array], tuple[Array, Array]]

_TOLERANCE = 1e-3  # for results of about unit size, whose Monte Carlo error is some 0.02


def map_each(function: Map, points: Array, values: Array) -> tuple[Array, Array]:
    """Both results (m, S), for each of the points (d, S) with its own column of values (n, S).

    An interpolation is used only if it agrees with the exact results at some of the points, which
    include the outermost.
    """
    distinct = np.unique(points, axis=1).shape[1]
    tested = np.r_[points.argmin(axis=1), points.argmax(axis=1), : min(8, distinct)]
    for density in (2.5, 4, 7):
        counts = 4 + np.ceil(density * np.ptp(points, axis=1) / 2).astype(int)
        if counts.prod() > distinct / 4:
            break
        found = _interpolated(function, points, values, counts)
        exact = _exact(function, points[:, tested], values[:, tested])
        if np.allclose([x[:, tested] for x in found], exact, rtol=0, atol=_TOLERANCE):
            return found
    return _exact(function, points, values)


def _exact(function: Map, points: Array, values: Array) -> tuple[Array, Array]:
    distinct, codes = np.unique(points, axis=1, return_inverse=True)
    mapped, vectors = [], []
    for code in progress(range(distinct.shape[1]), "Factorising"):
        columns, vector = function(distinct[:, code], values[:, codes == code])
        mapped.append(columns)
        vectors.append(vector)
    return np.hstack(mapped)[:, codes.argsort(stable=True).argsort()], np.transpose(vectors)[
        :, codes
    ]


def _interpolated(
    function: Map, points: Array, values: Array, counts: Array
) -> tuple[Array, Array]:
    axes, weights = [], np.ones((1, points.shape[1]))
    for x, count in zip(points, counts, strict=True):
        middle, half, nodes = (x.max() + x.min()) / 2, np.ptp(x) / 2 or 1, chebpts1(count)
        at_nodes, at_points = (chebvander(u, count - 1).T for u in (nodes, (x - middle) / half))
        weights = (weights[:, None] * np.linalg.solve(at_nodes, at_points)).reshape(-1, len(x))
        axes.append(middle + half * nodes)

    # Residuals span only as many directions as there are coefficients, so few columns serve.
    lengths, directions = np.linalg.eigh(values @ values.T)
    basis = directions[:, lengths >= 1e-13 * lengths[-1]]
    coordinates, nodes = basis.T @ values, np.array(list(product(*axes)))
    mapped, vectors, step = 0, [], 1 + 256 // len(coordinates)
    for start in progress(range(0, len(nodes), step), "Factorising"):
        columns, some = zip(*(function(x, basis) for x in nodes[start : start + step]), strict=True)
        shares = weights[start : start + step, None] * coordinates
        mapped += np.hstack(columns) @ shares.reshape(-1, points.shape[1])
        vectors += some
    return np.asarray(mapped), np.transpose(vectors) @ weights
