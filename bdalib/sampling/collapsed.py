"""A Gibbs sampler for models too large, or with too many variances, to sample from the marginal.

Plain blockwise Gibbs is slow in three ways, and a sweep here has a cure for each. A batch trades
off against β, so the two are drawn together. A batch trades off against one nested in it, so
their sum is held while the share moves. A variance trades off against its coefficients, so they
are integrated out while it moves.
"""

from collections.abc import Hashable
from itertools import permutations

import numpy as np
from numpy.random import Generator

from bdalib.design.design import indicators
from bdalib.model.levels import draw_levels, level_root
from bdalib.model.model import Model
from bdalib.numerics import stacked
from bdalib.sampling.gibbs import draw_batch, draw_normal, expand
from bdalib.sampling.integrated import OneSD, SeveralSDs
from bdalib.sampling.moves import is_mild
from bdalib.sampling.noise import draw_noise
from bdalib.sampling.state import Evidence, State


class Collapsed:
    """One sweep, with what it has worked out about the model and has tuned."""

    def __init__(self, model: Model) -> None:
        self.movers: dict[Hashable, OneSD | SeveralSDs] = {}
        # σ remembers as large a share of its past as the coefficients take of the rows.
        n, used = len(model.design.y), sum(effects.size for effects in model.effects)
        alone = model.errors.fixed_diagonal and is_mild(model.sigma_prior)
        self.pull = min(used / max(n - used, 1), 0.7) if alone and 200 < n < 8 * used else 0
        self.nested = []
        for (i, outer), (j, inner) in permutations(enumerate(model.effects), 2):
            alike = outer.size < inner.size and np.array_equal(outer.Z, inner.Z)
            if alike and (parents := inner.grouping.parents(outer.grouping)) is not None:
                up = indicators(parents, len(outer.grouping)).T.tocsr()
                self.nested.append((i, j, parents, up))
        # A pair with another batch nested between them is reached through that one.
        pairs = {(i, j) for i, j, *_ in self.nested}
        indirect = {(i, k) for i, j in pairs for middle, k in pairs if middle == j}
        self.nested = [entry for entry in self.nested if entry[:2] not in indirect]

    def __call__(self, state: State, rng: Generator) -> None:
        for index in range(len(state.b)):
            self._move(index, state, data := state.evidence(index), rng)
            _draw_with_common(state, data, rng)
            if data.effects.parameters > 1:  # leapfrog steps are slow in log sd's long left tail
                expand(state, data, rng)
        for i, j, parents, up in self.nested:
            # The sums b_inner + b_outer are observations of b_outer, with the inner covariance.
            sums = state.b[j] + state.b[i][:, parents]
            root = stacked.invert(state.model.effects[j].unpack(state.theta)[0])
            precision = stacked.multiply(stacked.transpose(root), root)[:, :, None]
            h = stacked.apply(precision, np.array([up @ row for row in sums]))
            data = Evidence(i, state.model.effects[i], precision * np.diff(up.indptr)[:, None], h)
            if single := data.effects.parameters == 1:
                self._move((i, j), state, data, rng)
            draw_batch(state, data, rng)
            if not single:
                expand(state, data, rng)
            state.b[j] = sums - state.b[i][:, parents]
        draw_noise(state, rng, self.pull)

    def _move(self, step: Hashable, state: State, data: Evidence, rng: Generator) -> None:
        """The batch's variances. Each step of the sweep tunes a mover of its own."""
        if step not in self.movers:
            self.movers[step] = (OneSD if data.effects.parameters == 1 else SeveralSDs)(data)
        self.movers[step](state, data, rng)


def _draw_with_common(state: State, data: Evidence, rng: Generator) -> None:
    """β with the batch integrated out, then the batch given β."""
    F, _ = level_root(data.A, data.effects.unpack(state.theta)[0])
    B, (precision, h) = state.overlap(data.index), state.common_evidence(without=data.index)
    h -= stacked.apply(precision, state.gamma)  # so that it is the change in γ that is drawn
    precision -= B.gram(F)
    h -= B.transposed_times(stacked.apply(stacked.transpose(F), stacked.apply(F, data.h)))[:-1]
    state.gamma += (change := draw_normal(precision, h, rng))
    data.h -= B.times(change)
    state.b[data.index] = draw_levels(F, data.h, rng)
