"""A Gibbs sampler for models too large, or with too many variances, to sample from the marginal.

Plain blockwise Gibbs is slow in three ways, and a sweep here has a cure for each. A batch trades
off against β, so the two are drawn together. A batch trades off against one nested in it, so
their sum is held while the share moves. A variance trades off against its coefficients, so they
are rescaled together or, for a covariance matrix, integrated out.
"""

from functools import partial
from itertools import permutations

import numpy as np
from numpy.random import Generator

from bdalib.design.design import spread
from bdalib.model.levels import draw_levels, level_root
from bdalib.model.model import Model
from bdalib.numerics import Array, stacked
from bdalib.sampling.gibbs import draw_batch, draw_covariance, draw_normal, expand
from bdalib.sampling.moves import Hamiltonian, Slope, is_mild
from bdalib.sampling.noise import draw_noise
from bdalib.sampling.state import Evidence, State


class Collapsed:
    """One sweep, with what it has worked out about the model and has tuned."""

    def __init__(self, model: Model) -> None:
        self.movers = {
            index: Hamiltonian(effects.span.stop - effects.span.start)
            for index, effects in enumerate(model.effects)
            if any(block.span.stop > block.span.start + 1 for block in effects.blocks)
        }
        # σ remembers as large a share of its past as the coefficients take of the rows.
        n, used = len(model.design.y), sum(effects.size for effects in model.effects)
        alone = model.errors.fixed_diagonal and is_mild(model.sigma_prior)
        self.pull = min(used / max(n - used, 1), 0.7) if alone and 200 < n < 8 * used else 0
        self.nested = []
        for (i, outer), (j, inner) in permutations(enumerate(model.effects), 2):
            alike = outer.size < inner.size and np.array_equal(outer.Z, inner.Z)
            if alike and (parents := inner.grouping.parents(outer.grouping)) is not None:
                up = spread(parents, np.ones((len(parents), 1)), len(outer.grouping)).T.tocsr()
                self.nested.append((i, j, parents, up))
        # A pair with another batch nested between them is reached through that one.
        pairs = {(i, j) for i, j, *_ in self.nested}
        indirect = {(i, k) for i, j in pairs for middle, k in pairs if middle == j}
        self.nested = [entry for entry in self.nested if entry[:2] not in indirect]

    def __call__(self, state: State, rng: Generator) -> None:
        for index in range(len(state.b)):
            data = state.evidence(index)
            if mover := self.movers.get(index):
                target, span = partial(_integrated, state.theta, data), data.effects.span
                state.theta[span] = mover.move(target, state.theta[span], rng, tuning=state.tuning)
            _draw_with_common(state, data, rng)
            self._interweave(state, data, rng)
        for i, j, parents, up in self.nested:
            # The sums b_inner + b_outer are observations of b_outer, with the inner covariance.
            sums = state.b[j] + state.b[i][:, parents]
            root = stacked.invert(state.model.effects[j].unpack(state.theta)[0])
            precision = stacked.multiply(stacked.transpose(root), root)[:, :, None]
            h = stacked.apply(precision, np.array([up @ row for row in sums]))
            data = Evidence(i, state.model.effects[i], precision * np.diff(up.indptr)[:, None], h)
            draw_batch(state, data, rng)
            self._interweave(state, data, rng)
            state.b[j] = sums - state.b[i][:, parents]
        draw_noise(state, rng, self.pull)

    def _interweave(self, state: State, data: Evidence, rng: Generator) -> None:
        """Single SDs given their coefficients, and then every SD together with them."""
        if data.index not in self.movers:
            for block in data.effects.blocks:
                draw_covariance(state, block, state.b[data.index][block.columns], rng)
        expand(state, data, rng)


def _draw_with_common(state: State, data: Evidence, rng: Generator) -> None:
    """β with the batch integrated out, then the batch given β."""
    F, _ = level_root(data.A, data.effects.unpack(state.theta)[0])
    B, (precision, h) = state.overlap(data.index), state.common_evidence(without=data.index)
    h -= stacked.apply(precision, state.gamma)  # so that it is the change in γ that is drawn
    precision -= B.gram(F)
    h -= B.transposed_times(stacked.apply(stacked.transpose(F), stacked.apply(F, data.h)))[:-1]
    state.gamma += (change := draw_normal(precision, h, rng))
    data.h -= B.times(change)
    state.b[data.index] = draw_levels(F, data.h, rng.standard_normal(size=tuple(data.h.shape)))


def _integrated(theta: Array, data: Evidence, part: Array) -> Slope:
    """The log density of the batch's part of θ, with its b integrated out, and the gradient."""
    (d, C), step = part.shape, 1e-6
    # The map from θ to Λ and the prior is cheap, so its derivatives are differences.
    nearby = np.tile(theta[: data.effects.span.stop], d + 1)
    nearby[-d:] = (part[:, None] + step * np.eye(d, d + 1, 1)[..., None]).reshape(d, -1)
    chols, priors = data.effects.unpack(nearby)
    chols, priors = chols.reshape(*chols.shape[:2], d + 1, C), priors.reshape(d + 1, C)
    F, L = level_root(data.A, chols[:, :, 0])
    white = stacked.apply(F, data.h)

    def value() -> Array:
        return priors[0] + 0.5 * ((white**2).sum(axis=0) - stacked.log_determinant(L)).sum(axis=0)

    # The derivative with respect to Λ is Λ⁻ᵀ(Λ⁻¹SΛ⁻ᵀ − JI), where S = Σ E[b_j b_jᵀ].
    (K, J), mean = data.effects.shape, stacked.apply(stacked.transpose(F), white)
    rows = np.concatenate([F, mean[None]]).transpose(3, 1, 0, 2).reshape(C, K, -1)
    root = stacked.invert(chols[:, :, 0]).transpose(2, 0, 1)
    slope = root.mT @ (root @ (rows @ rows.mT) @ root.mT - J * np.eye(K))
    linear = np.einsum("cab,abdc->dc", slope, chols - chols[:, :, :1]) + priors
    return value, (linear[1:] - linear[0]) / step
