"""One batch's posterior given the rest. Its levels share no rows, so it is J small problems."""

import numpy as np

from bdalib.numerics import Array, stacked
from bdalib.numerics.deviates import normal


def _sandwich(A: Array, chol: Array) -> Array:
    """ΛᵀA_jΛ (K, K, J, S), by whichever order of products is fastest for the shapes."""
    (K, _, J, tables), S = A.shape, chol.shape[-1]
    if 1 < K <= 4 and tables == 1:
        pairs = np.einsum("cas,dbs->abcds", chol, chol).reshape(K, K, K * K, S)
        return A.reshape(K * K, J).T @ pairs
    if K <= 2:
        chol = chol[:, :, None]
        if K == 1:
            return A * chol**2
        return stacked.multiply(stacked.transpose(chol), stacked.multiply(A, chol))
    chol_T = chol.transpose(2, 1, 0).copy()
    half = chol_T @ A.reshape(K, K * J, tables).transpose(2, 0, 1).copy()
    return (chol_T[:, None] @ half.reshape(S, K, K, J)).transpose(1, 2, 3, 0).copy()


def level_root(A: Array, chol: Array, scale: Array | float = 1.0) -> tuple[Array, Array]:
    """Given data of precision A_j (K, K, J, S) on b_j ~ N(0, ΛΛᵀ), the posterior of each b_j.

    A is multiplied by `scale` (S,) first, and its last axis may have length 1.
    Returns F (K, K, J, S), with FᵀF = (A_j + (ΛΛᵀ)⁻¹)⁻¹, and the lower factor of I + ΛᵀA_jΛ.
    Λ is never inverted, so an SD near zero does no harm.
    """
    M, chol_T = _sandwich(A, chol * np.sqrt(scale)), stacked.transpose(chol)[:, :, None]
    stacked.diagonal(M)[...] += 1
    if chol.shape[-1] < 32:  # NumPy is slow to broadcast along so short an axis
        chol_T = np.repeat(chol_T, A.shape[2], axis=2)
    return stacked.solve(L := stacked.cholesky(M), chol_T), L


def integrate_levels(upper: Array, A: Array, B: Array, chol: Array) -> Array:
    """Take the batch out of a Gram matrix of W, and return what it adds to the log determinant.

    `upper` is that matrix's upper triangle, and is changed. B_j is Z_jᵀΣ_y⁻¹W, (K, p, J, S).
    """
    F, L = level_root(A, chol)
    FB, p, total = stacked.multiply(F, B), B.shape[1], upper[-1].copy()
    for i, start in enumerate(np.diag(stacked.places(p))):
        upper[start : start + p - i] -= np.einsum("kjs,kqjs->qs", FB[:, i], FB[:, i:])
    # The subtraction loses as many digits as the batch's SDs dwarf the noise.
    lost = (stacked.diagonal(L).max(axis=(0, 1)) > 1e6) | stacked.lost_in_rounding(total, upper[-1])
    return np.where(lost, np.nan, stacked.log_determinant(L).sum(axis=0))


def draw_levels(F: Array, h: Array, rng: np.random.Generator) -> Array:
    """b ~ N(FᵀF h, FᵀF), (K, J, S), for h = ZᵀΣ_y⁻¹(y − the rest)."""
    white = stacked.apply(F, h)
    white += normal(h.shape, rng)
    return stacked.apply(stacked.transpose(F), white)
