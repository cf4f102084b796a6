"""Integrate out the largest batch, and one that it is nested in, before the dense factorisation."""

import numpy as np
from scipy import sparse

from bdalib import limits
from bdalib.design.design import spread
from bdalib.errors import ModelError
from bdalib.model.levels import draw_levels, integrate_levels, level_root
from bdalib.model.model import Model, Variances
from bdalib.model.noise.base import products_by
from bdalib.model.noise.independent import Independent
from bdalib.numerics import Array, stacked
from bdalib.numerics.parallel import each


def eliminable(model: Model) -> list[int]:
    """With independent errors the largest batch, and with fixed weights one it is nested in."""
    if not (model.effects and isinstance(model.errors, Independent)):
        return []
    lead, *others = sorted(range(len(model.effects)), key=lambda i: -model.effects[i].size)
    inner = model.effects[lead].grouping
    outer = [i for i in others if inner.parents(model.effects[i].grouping) is not None]
    return [lead, *outer[: model.errors.fixed_diagonal]]


class Eliminated:
    """The Gram matrix of the other columns, W, once one batch is integrated out.

    Each level's weighted Z_j is split as Q_j R_j. Across Q_j the rows have covariance σ²I. Along
    it they are K numbers C_j with covariance V_j = σ²I + R_j ΛΛᵀ R_jᵀ. The two parts' Gram
    matrices add, so nothing cancels however large the batch's SDs are. Levels with the same R_j
    are of one kind and share V_j, and a balanced design has only one kind.
    """

    def __init__(self, model: Model, index: int, others: list[int]) -> None:
        self.index, lead, weights = index, model.effects[index], model.errors.weights
        (K, J), codes, root = lead.shape, lead.grouping.codes, np.sqrt(weights)[:, None]
        Z, W = lead.Z * root, model.coefficients.W * root
        norms = np.sqrt((Z**2).mean(axis=0))
        if K > 1 and np.linalg.cond((Z / norms).T @ (Z / norms)) > 1e11:
            raise ModelError(
                f"The terms that vary by {lead.grouping.name!r} are nearly collinear. Centre the "
                "predictors: uncorrelated slopes, and priors given on them, depend on the origin."
            )
        A = products_by(codes, J, Z, Z).reshape(K * K, J).T
        A, self.kinds, self.counts = np.unique(A, axis=0, return_inverse=True, return_counts=True)
        values, vectors = np.linalg.eigh(A.reshape(-1, K, K) / np.outer(norms, norms))
        seen = values > 1e-14 * values[:, -1:]
        lengths = np.sqrt(np.where(seen, values, 1))[:, None]
        R = (norms[:, None] * vectors * lengths * seen[:, None]).T  # (K, K, kinds)
        to_Q = (vectors * seen[:, None] / lengths / norms[:, None])[self.kinds]
        Q = spread(codes, np.einsum("nk,nkl->nl", Z, to_Q[codes]), J)
        self.A, self.R = A.T.reshape(K, K, -1), R[:, :, self.kinds]
        self.squares = np.einsum("ack,bdk->abkcd", R, R).reshape(-1, K * K)
        self.volumes = (values * seen).prod(axis=1) * (norms**2).prod()  # each kind's |A|
        self.spare_rows, self.fixed = len(W) - K * J, -np.log(weights).sum()

        C = Q.T @ W
        W -= Q @ C
        self.within, rest = W.T @ W, None
        if others:  # their columns stay sparse, and come first
            blocks = [model.effects[i].matrix for i in others]
            rest = sparse.hstack(blocks, format="csr").multiply(root).tocsr()
            along, mixed = (Q.T @ rest).toarray(), rest.T @ W
            across = (rest.T @ rest).toarray() - along.T @ along
            self.within, C = (
                np.block([[across, mixed], [mixed.T, self.within]]),
                np.hstack([along, C]),
            )
        p = len(self.within)
        self.C = C.reshape(K, J, p)
        self.ZW = np.einsum("abj,ajp->bjp", self.R, self.C).reshape(K * J, p)
        self.work, self.shapes = 2 * self.A.size + p * p, {index: lead.shape}

        # The Gram matrix is symmetric, so only its upper triangle is tabulated.
        self.table = self.adjugates = None
        self.upper = upper = np.triu_indices(p)
        self.within = self.within[upper][:, None]
        if len(A) * (K * p) ** 2 <= 2e7:
            flat = self.C.transpose(1, 0, 2).reshape(J, K * p)
            table = products_by(self.kinds, len(A), flat, flat).reshape(K, p, K, p, -1)
            self.table = table.transpose(1, 3, 0, 2, 4)[upper].reshape(len(upper[0]), -1)
        self._tabulate(model, Q, rest, W)

    def _tabulate(
        self, model: Model, Q: sparse.csr_array, rest: sparse.csr_array | None, W: Array
    ) -> None:
        """The tables of `_upper`. It may use the sparse columns and the dense ones across Q."""
        if len(self.A) != 2 or self.table is None:
            return
        # V's coefficients on σ², Σ₁₁, Σ₁₂ and Σ₂₂.
        R = self.squares.reshape(2, 2, -1, 4).transpose(3, 0, 1, 2)
        V = np.array([np.eye(2)[..., None] + 0 * R[0], R[0], R[1] + R[2], R[3]])
        adjugate = V[:, ::-1, ::-1] * np.array([[1, -1], [-1, 1]])[..., None]
        table = self.table.reshape(-1, *V.shape[1:])
        self.adjugates = np.einsum("uabk,mabk->muk", table, adjugate).reshape(-1, V.shape[-1])
        traces = V[1:, 0, 0] + V[1:, 1, 1]
        self.determinants = np.column_stack([V[0, 0, 0], *traces, self.volumes])
        self.work = 2 * len(self.counts) + len(self.adjugates)

    def _inverse(self, sigma: Array, chols: list[Array]) -> tuple[Array, Array]:
        """V⁻¹ (K, K, kinds, S) for each kind, and the sum (S,) of the levels' log|V_j|."""
        chol, K = chols[self.index], len(self.A)
        Sigma = stacked.multiply(chol, stacked.transpose(chol))
        V = (self.squares @ Sigma.reshape(K * K, -1)).reshape(K, K, -1, len(sigma))
        stacked.diagonal(V)[...] += sigma**2
        inverse, det = stacked.inverse_and_determinant(V)
        return inverse, self.counts @ det

    def _between(self, inverse: Array) -> Array:
        """The upper triangle of Σ C_jᵀV_j⁻¹C_j."""
        (K, J, p), S = self.C.shape, inverse.shape[-1]
        if self.table is not None:
            return self.table @ inverse.reshape(-1, S)
        gram = np.empty((len(self.upper[0]), S))
        for s in range(S):
            solved = stacked.apply(inverse[:, :, self.kinds, s, None], self.C)
            gram[:, s] = (self.C.reshape(K * J, p).T @ solved.reshape(K * J, p))[self.upper]
        return gram

    def _upper(self, sigma: Array, chols: list[Array]) -> tuple[Array, Array]:
        """The Gram matrix's upper triangle, and what the levels add to the log determinant."""
        if self.adjugates is None:
            inverse, log_det = self._inverse(sigma, chols)
            return self._between(inverse) + self.within / sigma**2, log_det
        # For K = 2, V's adjugate and determinant are linear in a few functions of θ. The sums over
        # levels then become matrix products with 1/|V_j|, which is all that each level costs.
        chol = chols[self.index]
        Sigma = stacked.multiply(chol, stacked.transpose(chol))
        terms = np.array([sigma**2, Sigma[0, 0], Sigma[0, 1], Sigma[1, 1]])
        det = self.determinants @ np.vstack([terms * sigma**2, (chol[0, 0] * chol[1, 1]) ** 2])
        log_det = self.counts @ np.log(det)
        sums = (self.adjugates @ np.reciprocal(det, out=det)).reshape(4, -1, len(sigma))
        return np.einsum("mus,ms->us", sums, terms) + self.within / sigma**2, log_det

    def gram(self, variances: Variances) -> tuple[Array, Array]:
        """WᵀV⁻¹W (p, p, S) and log|V| (S,), where V covers the noise and what is eliminated."""
        sigma = variances.sigma[0]
        parts = stacked.chunks(len(sigma), self.work)
        found = each(
            lambda part: self._upper(sigma[part], variances.at(part).chols), parts, "Evaluating"
        )
        upper, log_det = (np.concatenate(x, axis=-1) for x in zip(*found, strict=True))
        return upper[stacked.places(self.C.shape[2])], log_det + 2 * self.spare_rows * np.log(
            sigma
        ) + self.fixed

    def _own(self, sigma: Array, chols: list[Array], h: Array, z: Array) -> None:
        """Turn z into the largest batch's coefficients, given h = ZᵀΣ_y⁻¹(y − everything else)."""
        F = level_root(self.A[..., None], chols[self.index], sigma**-2)[0]
        F = F if len(self.counts) == 1 else F.take(self.kinds, axis=2)
        z[...] = draw_levels(F, h.reshape(z.shape), z)

    def _draw(self, sigma: Array, chols: list[Array], contrast: Array, *z: Array) -> None:
        self._own(sigma, chols, self.ZW @ (contrast / sigma**2), z[0])

    def draw(self, variances: Variances, contrast: Array, white: list[Array]) -> dict[int, Array]:
        """The eliminated coefficients (K, J, S) by batch, given the residuals W @ contrast.

        They are written over `white`, which holds standard normals in `shapes`.
        """

        def fill(part: slice) -> None:
            sigma, _, chols, _ = variances.at(part)
            self._draw(sigma[0], chols, contrast[:, part], *(z[..., part] for z in white))

        each(
            fill,
            stacked.chunks(contrast.shape[1], self.work + 2 * self.A.size + 2 * len(self.ZW)),
            "Drawing",
        )
        return dict(zip(self.shapes, white, strict=True))


class Nested(Eliminated):
    """The same with an outer batch gone too. The inner one never links two of its levels."""

    def __init__(self, model: Model, index: int, outer: int, others: list[int]) -> None:
        self.outer = outer
        super().__init__(model, index, others)

    def _tabulate(
        self, model: Model, Q: sparse.csr_array, rest: sparse.csr_array | None, W: Array
    ) -> None:
        """Tabulate Z_oᵀV⁻¹[Z_o W] by outer level o, as a linear function of V_j⁻¹ and σ⁻²."""
        outer, (K, J, p) = model.effects[self.outer], self.C.shape
        (M, levels), kinds = outer.shape, len(self.counts)
        self.parents = np.asarray(model.effects[self.index].grouping.parents(outer.grouping))
        Z = outer.Z * np.sqrt(model.errors.weights)[:, None]
        along = (Q.T @ Z).reshape(K, J, M)
        Z -= Q @ along.reshape(K * J, M)
        by_level = spread(outer.grouping.codes, Z, levels).T
        crossed = [] if rest is None else [(by_level @ rest).toarray()]
        within = np.hstack([by_level @ Z, *crossed, by_level @ W])
        within = within.reshape(M, levels, M + p).transpose(0, 2, 1).reshape(-1, 1)
        self.ZZ = np.einsum("abj,ajm->bmj", self.R, along)[..., None]

        limits.require_memory("the nested sums", 3 * K * K * M * (M + p) * J, "Drop some terms.")
        values = np.einsum("cjm,djq->mqcdj", along, np.concatenate([along, self.C], axis=2))
        rows = levels * np.arange(M * (M + p))[:, None, None] + self.parents
        columns = kinds * np.arange(K * K)[:, None] + self.kinds
        i, j = (index.ravel() for index in np.broadcast_arrays(rows, columns))
        table = sparse.csr_array((values.ravel(), (i, j)), (within.size, K * K * kinds))
        table = sparse.hstack([table, sparse.csr_array(within)], format="csr")
        self.outer_table = table.toarray() if table.shape[1] <= 64 else table
        self.work += 2 * within.size
        self.shapes[self.outer] = outer.shape

    def _outer(self, sigma: Array, inverse: Array) -> tuple[Array, Array]:
        """Z_oᵀV⁻¹Z_o (M, M, levels, S) and Z_oᵀV⁻¹W (M, p, levels, S)."""
        both = self.outer_table @ np.vstack([inverse.reshape(-1, len(sigma)), sigma**-2])
        M, levels = self.shapes[self.outer]
        both = both.reshape(M, -1, levels, len(sigma))
        return both[:, :M], both[:, M:]

    def _upper(self, sigma: Array, chols: list[Array]) -> tuple[Array, Array]:
        inverse, log_det = self._inverse(sigma, chols)
        upper = self._between(inverse) + self.within / sigma**2
        return upper, log_det + integrate_levels(
            upper, *self._outer(sigma, inverse), chols[self.outer]
        )

    def _draw(self, sigma: Array, chols: list[Array], contrast: Array, *z: Array) -> None:
        A, B = self._outer(sigma, self._inverse(sigma, chols)[0])
        F = level_root(A, chols[self.outer])[0]
        z[1][...] = outer = draw_levels(F, np.einsum("mpos,ps->mos", B, contrast), z[1])
        h = self.ZW @ (contrast / sigma**2)
        h -= stacked.apply(self.ZZ, (outer / sigma**2)[:, self.parents]).reshape(h.shape)
        self._own(sigma, chols, h, z[0])
