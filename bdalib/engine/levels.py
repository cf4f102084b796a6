"""One batch's posterior given the rest. Its levels share no rows, so it is J small problems."""

import numpy as np

from bdalib.numerics import Array, stacked


def level_root(A: Array, chol: Array, scale: Array | float = 1.0) -> tuple[Array, Array]:
    """Given data of precision A_j (K, K, J, S) on b_j ~ N(0, ΛΛᵀ), the posterior of each b_j.

    A is multiplied by `scale` (S,) first, and its last axis may have length 1.
    Returns F (K, K, J, S), with FᵀF = (A_j + (ΛΛᵀ)⁻¹)⁻¹, and the lower factor of I + ΛᵀA_jΛ.
    Λ is never inverted, so an SD near zero does no harm.
    """
    chol_T = stacked.transpose(chol)[:, :, None]
    scaled = chol_T * np.sqrt(scale)
    M = stacked.multiply(stacked.multiply(scaled, A), stacked.transpose(scaled))
    stacked.diagonal(M)[...] += 1
    return stacked.solve(L := stacked.cholesky(M), chol_T), L


def integrate_levels(upper: Array, A: Array, B: Array, chol: Array, counts: Array) -> Array:
    """Take the batch out of a Gram matrix of W, and return what it adds to the log determinant.

    `upper` is that matrix's upper triangle, and is changed. B_j is Z_jᵀΣ_y⁻¹W, (K, p, J, S).
    Each A_j stands for `counts` (J,) levels in the determinant.
    """
    F, L = level_root(A, chol)
    FB, p, total = stacked.multiply(F, B), B.shape[1], upper[-1].copy()
    if p > stacked.MEDIUM:
        rows = np.ascontiguousarray(FB.transpose(3, 1, 0, 2)).reshape(len(total), p, -1)
        upper -= (rows @ rows.mT)[:, *np.triu_indices(p)].T
    else:
        for i, start in enumerate(np.diag(stacked.places(p))):
            upper[start : start + p - i] -= np.einsum("kjs,kqjs->qs", FB[:, i], FB[:, i:])
    # The subtraction loses as many digits as the batch's SDs dwarf the noise.
    lost = (stacked.diagonal(L).max(axis=(0, 1)) > 1e6) | stacked.lost_in_rounding(total, upper[-1])
    return np.where(lost, np.nan, counts @ stacked.log_determinant(L))


def draw_levels(F: Array, h: Array, rng: np.random.Generator) -> Array:
    """b ~ N(FᵀF h, FᵀF), (K, J, S), for h = ZᵀΣ_y⁻¹(y − the rest)."""
    white = stacked.apply(F, h)
    white += rng.standard_normal(h.shape)
    return stacked.apply(stacked.transpose(F), white)
