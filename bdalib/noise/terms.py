"""A precision matrix as a weighted sum of fixed sparse matrices: Σ_y⁻¹ = Σ_t w_t(θ) M_t.

Then WᵀΣ_y⁻¹W = Σ_t w_t WᵀM_tW. The tables WᵀM_tW take one pass over the rows, and no value of θ
needs the rows again. Group variances have a term for each group, and AR(1) three for each gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from bdalib import limits
from bdalib.design.design import Grouping, indicators, products_by, varying_columns
from bdalib.numerics import Array


@dataclass(frozen=True)
class Terms:
    """Each M_t is a sum of pieces (uvᵀ + vuᵀ)/2, in which u and v combine a few rows.

    Attributes:
        left, right: the pieces' u and v, as the rows of sparse (m, n) matrices.
        term: (m,), the term that each piece belongs to, out of `count`.
    """

    left: sparse.csr_array
    right: sparse.csr_array
    term: Array
    count: int

    def _sides(self, values: Array) -> tuple[Array, Array]:
        left = self.left @ values
        return left, left if self.right is self.left else self.right @ values

    @cached_property
    def sizes(self) -> Array:
        """The number of pieces in each term."""
        return np.bincount(self.term, minlength=self.count)

    @cached_property
    def _by_term(self) -> sparse.csr_array:
        return indicators(self.term, self.count).T.tocsr()

    def tables(self, W: Array, by: Grouping | None = None) -> Array:
        """Each WᵀM_tW, (p, p, T), or each level's share of them, (p, p, J·T)."""
        codes = self.term + (self.count * self.levels(by) if by else 0)
        tables = products_by(codes, self.count * (len(by) if by else 1), *self._sides(W))
        return (tables + tables.swapaxes(0, 1)) / 2

    def squares(self, errors: Array) -> Array:
        """Each εᵀM_tε, (T, S), for errors (n, S)."""
        return self._by_term @ np.multiply(*self._sides(errors))

    def times(self, weights: Array, errors: Array) -> Array:
        """Σ_y⁻¹ε, (n, S)."""
        (left, right), weights = self._sides(errors), weights[self.term]
        if left is right:
            return self.left.T @ (weights * left)
        return (self.left.T @ (weights * right) + self.right.T @ (weights * left)) / 2

    def levels(self, grouping: Grouping) -> Array:
        """Each piece's level. No piece may join the rows of two levels."""
        first = self.left.indptr[:-1].clip(max=self.left.nnz - 1)  # an empty piece adds nothing
        return grouping.codes[self.left.indices[first]]

    def by_level(self, grouping: Grouping, Z: Array, W: Array) -> sparse.csr_array:
        """The matrix that takes the weights to each level's Z_jᵀΣ_y⁻¹W_j, as (K, p, J)."""
        levels, J = self.levels(grouping), len(grouping)
        limits.require_memory("the levels' sums", 3 * W.shape[1] * len(levels), "Drop columns.")
        (Z_left, Z_right), (W_left, W_right) = self._sides(Z), self._sides(W)
        products = (
            (u[:, None] * W_right + v[:, None] * W_left) / 2
            for u, v in zip(Z_left.T, Z_right.T, strict=True)
        )
        parts = [(self._by_term @ varying_columns(levels, x, J)).T for x in products]
        return sparse.vstack(parts, format="csr")

    def split(self, strata: Array) -> tuple["Terms", Array]:
        """The terms of D^(−1/2) R⁻¹ D^(−1/2), where D is constant within each stratum of rows.

        Also returns each new term's old one and its two strata, (3, T).
        """
        (left, on_left), (right, on_right) = (_cut(x, strata) for x in (self.left, self.right))
        pairs = on_left["piece"].value_counts() * on_right["piece"].value_counts()
        cure = "Use a variance model with fewer distinct values in each group."
        limits.require_memory("the pairs of correlated rows", 20 * pairs.sum(), cure)
        joined = on_left.merge(on_right, on="piece")
        ends = np.sort(joined[["stratum_x", "stratum_y"]].to_numpy(), axis=1)
        keys = np.vstack([self.term[joined["piece"]], ends.T])
        keys, term = np.unique(keys, axis=1, return_inverse=True)
        sides = left[joined["row_x"].to_numpy()], right[joined["row_y"].to_numpy()]
        return Terms(*sides, term.ravel(), keys.shape[1]), keys


def _cut(side: sparse.csr_array, strata: Array) -> tuple[sparse.csr_array, pd.DataFrame]:
    """Cut each row of a matrix into one row for each stratum that it touches, and list those."""
    entries, count = side.tocoo(), strata.max() + 1
    pieces, columns = entries.coords
    keys, rows = np.unique(pieces.astype(int) * count + strata[columns], return_inverse=True)
    listed = pd.DataFrame({"piece": keys // count, "stratum": keys % count})
    matrix = sparse.csr_array((entries.data, (rows, columns)), (len(keys), side.shape[1]))
    return matrix, listed.reset_index(names="row")
