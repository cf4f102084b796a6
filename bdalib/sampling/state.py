"""The state of several Gibbs chains, and the sums that their conditional distributions need."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import permutations

import numpy as np
from scipy import sparse

from bdalib.model.marginal import Marginal
from bdalib.model.model import Effects, Model
from bdalib.model.noise.base import Gram
from bdalib.model.noise.independent import Independent
from bdalib.model.priors import Horseshoe
from bdalib.model.reweighted import level_table
from bdalib.numerics import Array, stacked
from bdalib.sampling.overlap import ByChain, Shared

type _Products = dict[Hashable, tuple[Array, Array]]


def _reused(known: _Products, key: Hashable, b: Array, product: Callable[[Array], Array]) -> Array:
    """A product with a batch's coefficients b, kept until a step replaces those."""
    if key not in known or known[key][0] is not b:
        known[key] = b, product(b)
    return known[key][1]


@dataclass
class Evidence:
    """What is known of one batch, given the rest: the likelihood exp(hᵀb − bᵀAb/2) by level."""

    index: int
    effects: Effects
    A: Array  # (K, K, J, C), from the data Z_jᵀΣ_y⁻¹Z_j
    h: Array  # (K, J, C), from the data Z_jᵀΣ_y⁻¹(y − everything else)


class State:
    """All the unknowns of C chains, which the step functions change.

    The data are cross-tabulated once. When the noise is a fixed diagonal, no step then goes
    back to the rows.
    """

    def __init__(self, model: Model, theta: Array) -> None:
        self.model, self.theta, C = model, theta, theta.shape[1]
        coefficients = model.coefficients
        self.gamma = np.zeros((len(coefficients.T), C))
        #: Each batch's coefficients. A step replaces these arrays, and never writes into them.
        self.b = [np.zeros((*effects.shape, C)) for effects in model.effects]
        #: The prior precision of each coefficient under a lasso or horseshoe, given its scale.
        scales = [p.scale for p, rows in coefficients.shrunk for _ in range(rows.start, rows.stop)]
        self.shrinkage = np.outer(scales, np.ones(C)) ** -2
        horseshoes = [p.scale for p, _ in coefficients.shrunk if isinstance(p, Horseshoe)]
        self.tau = np.outer(horseshoes, np.ones(C))
        self.tuning = True
        self._noise_at = b"never"
        self._products: _Products = {}

    @cached_property
    def marginal(self) -> Marginal:
        """The factorisation that draws all the coefficients at once."""
        return Marginal(self.model)

    @cached_property
    def errors(self) -> Independent:
        """The noise model, which must be independent for everything below."""
        assert isinstance(self.model.errors, Independent)
        return self.model.errors

    @cached_property
    def _tables(self) -> list[Shared | sparse.csr_array]:
        """Each batch's sums Z_jᵀΣ_y⁻¹[Z X y], as functions of the strata's precisions."""
        tables = []
        for effects in self.model.effects:
            table, (K, J) = (
                level_table(effects, self.errors, self.model.coefficients.W),
                effects.shape,
            )
            tables.append(
                Shared.of(table.toarray().reshape(K, -1, J))
                if self.errors.fixed_diagonal
                else table
            )
        return tables

    @cached_property
    def _crossed(self) -> dict[tuple[int, int], Array | sparse.csr_array]:
        """The weighted cross-products of each pair of batches, dense if small and well filled."""
        pairs = permutations(enumerate(effects.matrix for effects in self.model.effects), 2)
        tables = {(i, j): A.T.multiply(self.errors.weights).tocsr() @ B for (i, A), (j, B) in pairs}
        return {
            pair: x.toarray() if np.prod(x.shape) < min(15 * x.nnz, 2e7) else x
            for pair, x in tables.items()
        }

    @cached_property
    def _gram(self) -> Gram:
        return self.errors.reduce(self.model.coefficients.W)

    def _weigh(self) -> None:
        """Bring the sums up to date with the noise parameters, if those have changed."""
        noise = self.model.noise_parameters(self.theta)
        if (at := noise[0].tobytes() + noise[1].tobytes()) == self._noise_at:
            return
        self._noise_at, self._G = at, self._gram(*noise)[0]
        self._precision = np.exp(-self.errors.log_variance(self.errors.traits, *noise))
        self._B: list[ByChain | Shared] = []
        self._projections: _Products = {}
        for table, b in zip(self._tables, self.b, strict=True):
            K, J, _ = b.shape
            if isinstance(table, Shared):
                self._B.append(table.scaled(self._precision[0]))
            else:
                both = np.ascontiguousarray((table @ self._precision).T)
                self._B.append(ByChain.of(both.reshape(len(both), K, -1, J)))

    def contrast(self) -> Array:
        """The vector c with [X y]c = y − Xγ."""
        return np.concatenate([-self.gamma, np.ones((1, self.theta.shape[1]))])

    def _product(self, i: int, j: int) -> Array:
        """A cross-table times batch j's coefficients."""
        table, C = self._crossed[i, j], self.theta.shape[1]
        return _reused(self._products, (i, j), self.b[j], lambda b: table @ b.reshape(-1, C))

    def _on_common(self, index: int) -> Array:
        """[X y]ᵀΣ_y⁻¹ times one batch's fit."""
        return _reused(self._projections, index, self.b[index], self._B[index].transposed_times)

    def _from_others(self, index: int, others: Iterable[int]) -> Array | float:
        """Z_jᵀΣ_y⁻¹ times the fit of some other batches."""
        effects = self.model.effects
        if not (others := [i for i in others if i != index]):
            return 0.0
        if self.errors.fixed_diagonal:
            total = reduce(np.add, (self._product(index, i) for i in others)) * self._precision
        else:
            fit = sum(effects[i].matrix @ self.b[i].reshape(effects[i].size, -1) for i in others)
            precision = self._precision[self.errors.strata] * self.errors.weights[:, None]
            total = effects[index].matrix.T @ (fit * precision)
        return total.reshape(self.b[index].shape)

    def overlap(self, index: int) -> ByChain | Shared:
        """How one batch overlaps with X and y."""
        self._weigh()
        return self._B[index]

    def evidence(self, index: int) -> Evidence:
        """What the data say of one batch."""
        self._weigh()
        h = self._B[index].times(self.contrast())
        h -= self._from_others(index, range(len(self.b)))
        return Evidence(index, self.model.effects[index], self._B[index].A, h)

    def common_evidence(self, without: int | None = None) -> tuple[Array, Array]:
        """The precision (k, k, C) of γ, and that times its mean, with one batch set to zero."""
        self._weigh()
        gram = self._G + self.model.coefficients.prior_gram[..., None]
        h = gram[:-1, -1]
        for index in range(len(self.b)):
            if index != without:
                h -= self._on_common(index)[:-1]
        return gram[:-1, :-1], h

    def squares(self) -> Array:
        """Each stratum's weighted sum of squared residuals, (strata, C)."""
        c = self.contrast()
        if self.errors.fixed_diagonal:
            self._weigh()
            total = before = np.einsum("klc,kc,lc->c", self._G, c, c)
            for index, b in enumerate(self.b):
                own = stacked.apply(self._B[index].A, b)
                if index:
                    own += 2 * self._from_others(index, range(index))
                total = (
                    total
                    + np.einsum("ajc,ajc->c", b, own)
                    - 2 * (c * self._on_common(index)).sum(axis=0)
                )
            if (total > 1e-6 * before).all():  # otherwise the subtraction has lost too many digits
                return total / self._precision
        residual = self.model.coefficients.W @ c
        for effects, b in zip(self.model.effects, self.b, strict=True):
            residual -= effects.matrix @ b.reshape(-1, b.shape[2])
        return self.errors.by_stratum @ residual**2
