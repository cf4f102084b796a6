"""Integrate out the largest batch when the errors are independent but their variances move."""

import numpy as np
from scipy import sparse

from bdalib.design.design import spread
from bdalib.model.levels import draw_levels, integrate_levels, level_root
from bdalib.model.model import Effects, Model, Variances
from bdalib.model.noise.independent import Independent
from bdalib.numerics import Array, stacked
from bdalib.numerics.parallel import each


def level_table(effects: Effects, errors: Independent, W: Array) -> sparse.csr_array:
    """The matrix that takes the strata's precisions to each Z_jᵀΣ_y⁻¹[Z W], as (K, K + p, J)."""
    both, codes, J = np.hstack([effects.Z, W]), effects.grouping.codes, len(effects.grouping)
    parts = [(errors.by_stratum @ spread(codes, z[:, None] * both, J)).T for z in effects.Z.T]
    return sparse.vstack(parts, format="csr")


class Reweighted:
    """As `Eliminated`, but each θ weighs the rows anew, so the levels' sums are formed for each."""

    def __init__(self, model: Model, index: int, W: Array) -> None:
        assert isinstance(model.errors, Independent)
        self.errors, self.index, self.whole = model.errors, index, model.errors.reduce(W)
        self.table = level_table(model.effects[index], self.errors, W)
        self.shape, self.work = model.effects[index].shape, 2 * sum(self.table.shape)

    def _sums(self, variances: Variances) -> tuple[Array, Array]:
        """Z_jᵀΣ_y⁻¹Z_j (K, K, J, S) and Z_jᵀΣ_y⁻¹W (K, p, J, S)."""
        (K, J), (sigma, shape, *_) = self.shape, variances
        both = self.table @ np.exp(-self.errors.log_variance(self.errors.traits, sigma, shape))
        both = both.reshape(K, -1, J, sigma.shape[1])
        return both[:, :K], both[:, K:]

    def gram(self, variances: Variances) -> tuple[Array, Array]:
        """WᵀV⁻¹W (p, p, S) and log|V| (S,), where V covers the noise and the batch."""
        gram, log_det = self.whole(variances.sigma, variances.shape)
        upper = gram[np.triu_indices(len(gram))]

        def integrate(part: slice) -> None:
            chol = (some := variances.at(part)).chols[self.index]
            log_det[part] += integrate_levels(upper[:, part], *self._sums(some), chol)

        each(integrate, stacked.chunks(len(log_det), self.work), "Evaluating")
        return upper[stacked.places(len(gram))], log_det

    def draw(self, variances: Variances, contrast: Array, rng: np.random.Generator) -> list[Array]:
        """The batch's coefficients, given the residuals W @ contrast."""
        A, B = self._sums(variances)
        h = np.einsum("kpjs,ps->kjs", B, contrast)
        return [draw_levels(level_root(A, variances.chols[self.index])[0], h, rng)]
