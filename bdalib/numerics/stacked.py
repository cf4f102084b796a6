"""Many small matrices at once.

The matrix axes come first and the stack last, as in (p, p, S), so that each NumPy operation
runs along a long contiguous axis. The whole engine keeps the draws on the last axis.
"""

from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from bdalib.numerics import Array

MAX_TABLE = 20_000_000  # numbers in a table that is worked out once to save time later
MEDIUM, _LARGE = 12, 40  # sizes past which BLAS wins: for two matrices, and for one


def _one_by_one(A: Array) -> bool:
    """Whether LAPACK on each matrix beats a loop over the columns of all of them."""
    return A.ndim == 3 and (len(A) > _LARGE or A.shape[2] < len(A))


def _dot(a: Array, b: Array) -> Array:
    """The sum of a·b over the first axis, as a new array."""
    if len(a) not in (1, 2):
        return np.einsum("k...,k...->...", a, b)
    total = a[0] * b[0]  # these are vectorised more widely than einsum's loops
    if len(a) == 2:
        total += a[1] * b[1]
    return total


def cholesky(A: Array) -> Array:
    """Lower factors of a stack (p, p, ...). One that is not positive definite holds NaN."""
    if _one_by_one(A):
        try:
            return np.linalg.cholesky(A.transpose(2, 0, 1)).transpose(1, 2, 0)
        except np.linalg.LinAlgError:
            if A.shape[2] == 1:
                return A * np.nan
            return np.dstack([cholesky(half) for half in np.array_split(A, 2, axis=2)])
    L = np.zeros_like(A)
    for j in range(len(A)):
        column = A[j:, j] - _dot(transpose(L[j:, :j]), L[j, :j]) if j else A[:, 0]
        np.sqrt(column[:1], out=L[j : j + 1, j])
        np.divide(column[1:], L[j, j], out=L[j + 1 :, j])
    return L


def solve(L: Array, B: Array, *, transposed: bool = False) -> Array:
    """L⁻¹B, or L⁻ᵀB, for lower triangles L (p, p, ...) and B (p, [m,] ...)."""
    p = len(L)
    x = np.empty((p, *np.broadcast_shapes(B.shape[1:], L.shape[2:])))
    if (_one_by_one(L) or (B.ndim == L.ndim == 3 and p > MEDIUM)) and x.shape == B.shape:
        for s in range(L.shape[2]):
            x[..., s] = lapack.dtrtrs(L[..., s].T, B[..., s], trans=int(not transposed))[0]
        return x
    for i in reversed(range(p)) if transposed else range(p):
        row, known = (L[i + 1 :, i], x[i + 1 :]) if transposed else (L[i, :i], x[:i])
        rest = B[i] - _dot(row, known) if len(row) else B[i]
        np.divide(rest, L[i, i], out=x[i])
    return x


def eye(like: Array) -> Array:
    """An identity matrix that broadcasts against a stack."""
    return np.eye(len(like)).reshape(like.shape[:2] + (1,) * (like.ndim - 2))


def invert(L: Array) -> Array:
    """L⁻¹ for a stack of lower triangles."""
    return solve(L, eye(L))


def inverse_and_determinant(A: Array) -> tuple[Array, Array]:
    """A⁻¹ and log|A| for a stack of positive definite matrices."""
    if len(A) == 1:
        return 1 / A, np.log(A[0, 0])
    if len(A) == 2:
        det = A[0, 0] * A[1, 1] - A[0, 1] ** 2
        inverse = A[::-1, ::-1] * (1 / det)
        inverse[0, 1] = np.negative(inverse[1, 0], out=inverse[1, 0])
        return inverse, np.log(det)
    root = invert(L := cholesky(A))
    return multiply(transpose(root), root), log_determinant(L)


def log_determinant(L: Array) -> Array:
    """log|LLᵀ| for a stack of triangles."""
    return 2 * np.log(diagonal(L)).sum(axis=0)


def lost_in_rounding(total: Array, left: Array | float) -> Array:
    """Whether a whitened sum of squares, `left` over from `total`, is too rough for a density."""
    return 1e-15 * total > 0.02 + 1e-6 * left


def multiply(A: Array, B: Array) -> Array:
    """AB for stacks of matrices."""
    if A.ndim == B.ndim == 3 and len(B) > MEDIUM:
        return (np.ascontiguousarray(B.T) @ np.ascontiguousarray(A.T)).T
    return _dot(transpose(A)[:, :, None], B[:, None])


def apply(A: Array, x: Array) -> Array:
    """Ax for a stack of matrices and a stack of vectors."""
    return _dot(transpose(A), x)


def transpose(A: Array) -> Array:
    """Aᵀ for a stack."""
    return A.swapaxes(0, 1)


def diagonal(A: Array) -> Array:
    """A writable view (p, ...) of the diagonals."""
    return np.einsum("ii...->i...", A)


@lru_cache(16)
def places(p: int) -> Array:
    """Where each element (p, p) of a symmetric matrix stands in its upper triangle, row by row."""
    index, upper = np.empty((p, p), dtype=int), np.triu_indices(p)
    index[upper] = index.T[upper] = np.arange(len(upper[0]))
    return index


def chunks(count: int, numbers_each: int, budget: int = 400_000) -> list[slice]:
    """Slices of range(count) whose working arrays stay near the size of the processor's cache.

    A stack of fewer than 32 makes NumPy's inner loops too short, so that many are taken if the
    memory is still modest.
    """
    each = max(1, numbers_each)
    step = max(1, budget // each, min(32, 20 * budget // each))
    return [slice(start, start + step) for start in range(0, count, step)]


def row_blocks(rows: int, S: int) -> list[slice]:
    """Slices of the rows of an array (rows, S), few enough that several copies fit in the cache."""
    step = max(1, 130_000 // S)
    return [slice(start, start + step) for start in range(0, rows, step)]
