"""Integrate out a batch of two terms, such as (x | g), by the formulas for 2 × 2 matrices."""

import numpy as np
from scipy import sparse

from bdalib.model.elimination import Eliminated
from bdalib.model.model import Model, Variances
from bdalib.numerics import Array
from bdalib.numerics.deviates import normal


def _elements(chol: Array) -> tuple[Array, Array]:
    """Σ₁₁, Σ₁₂ and Σ₂₂ as (3, S), and √|Σ|."""
    (first, _), (mixed, second) = chol
    return np.array([first**2, first * mixed, mixed**2 + second**2]), first * second


class TwoTerms(Eliminated):
    """With K = 2, each level's adjugates and determinants are linear in a few functions of θ.

    So they are matrix products, and little more than one division is left for each level.
    """

    def _tabulate(
        self, model: Model, Q: sparse.csr_array, rest: sparse.csr_array | None, W: Array
    ) -> None:
        (a11, a12), (_, a22) = self.A
        ones = np.ones_like(a11)
        self.determinants = np.column_stack([ones, a11, 2 * a12, a22, self.volumes])
        self.cofactors = np.array([[ones, a22], [ones, -a12]]).mT[:, self.kinds]
        # adj(A)h is formed as |R|·adj(R)C, which is exactly zero for a level with one row.
        ((r11, r12), (r21, r22)), (c1, c2) = self.R, self.C.mT
        g1, g2 = (r11 * r22 - r12 * r21) * np.array([r22 * c1 - r12 * c2, r11 * c2 - r21 * c1])
        h1, h2 = self.ZW.reshape(self.C.shape).mT
        self.means = np.reshape([h1, h2, 0 * h1, g1, 0 * h1, h1, h2, g2], (2, -1, len(r11))).mT
        if self.table is None:
            return
        # V's coefficients on σ², Σ₁₁, Σ₁₂ and Σ₂₂.
        R = self.squares.reshape(2, 2, -1, 4).transpose(3, 0, 1, 2)
        V = np.array([np.eye(2)[..., None] + 0 * R[0], R[0], R[1] + R[2], R[3]])
        adjugate = V[:, ::-1, ::-1] * np.array([[1, -1], [-1, 1]])[..., None]
        table = self.table.reshape(-1, *V.shape[1:])
        self.adjugates = np.einsum("uabk,mabk->muk", table, adjugate).reshape(-1, V.shape[-1])
        self.work = 2 * len(self.counts) + len(self.adjugates)

    def _determinant(self, Sigma: Array, root: Array) -> Array:
        """D = |I + AΣ| for each kind, with Σ in units of σ². Then |V| is σ⁴D."""
        return self.determinants @ np.vstack([np.ones_like(root), Sigma, root**2])

    def _upper(self, sigma: Array, chols: list[Array]) -> tuple[Array, Array]:
        if self.table is None:
            return super()._upper(sigma, chols)
        Sigma, root = _elements(chols[self.index] / sigma)
        D = self._determinant(Sigma, root)
        log_det = self.counts @ np.log(D) + 4 * len(self.kinds) * np.log(sigma)
        sums = (self.adjugates @ np.reciprocal(D, out=D)).reshape(4, -1, len(sigma))
        upper = np.einsum("mus,ms->us", sums[1:], Sigma) + sums[0] + self.within
        return upper / sigma**2, log_det

    def draw(self, variances: Variances, contrast: Array, rng: np.random.Generator) -> list[Array]:
        """b_j ~ N(N h / D, σ²N / D), since (A + Σ⁻¹)⁻¹ = N / D for N = Σ + |Σ|·adj(A).

        The lower factor of N / D is [[N₁₁, 0], [N₂₁, √(D|Σ|)]] / √(D N₁₁).
        """
        if len(self.counts) == 1:
            return super().draw(variances, contrast, rng)
        sigma = variances.sigma[0]
        Sigma, root = _elements(variances.chols[self.index] / sigma)
        D = self._determinant(Sigma, root).take(self.kinds, axis=0)
        N11, N21 = self.cofactors @ np.array([[Sigma[0], root**2], [Sigma[1], root**2]])
        b = self.means @ (np.vstack([Sigma, root**2])[:, None] * contrast).reshape(-1, len(sigma))
        z = normal(b.shape, rng)
        z *= sigma / np.sqrt(N11)
        z[0] *= np.sqrt(D)
        b[0] += N11 * z[0]
        b[1] += N21 * z[0]
        b /= D
        b[1] += root * z[1]
        return [b]
