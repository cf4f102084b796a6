"""The Gibbs samplers of §15.5. Each sweep is a few lines, made of the steps below it."""

import numpy as np
from numpy.random import Generator

from bdalib.model.covariance import Block
from bdalib.model.levels import draw_levels, level_root
from bdalib.model.priors import InverseWishart
from bdalib.numerics import Array, stacked
from bdalib.sampling.moves import accepted, draw_log_sd
from bdalib.sampling.noise import draw_noise
from bdalib.sampling.shrinkage import draw_shrinkage
from bdalib.sampling.state import Evidence, State


def blockwise(state: State, rng: Generator) -> None:
    """One small regression for β and one for each batch, then the variances."""
    state.gamma = draw_normal(*state.common_evidence(), rng)
    for index in range(len(state.b)):
        draw_batch(state, state.evidence(index), rng)
    draw_variances(state, rng)


def all_at_once(state: State, rng: Generator) -> None:
    """One augmented regression (15.3) for all the coefficients, then the variances."""
    drawn = state.marginal.draw(state.theta, rng, state.shrinkage)
    state.gamma, state.b = drawn.gamma, drawn.b
    draw_variances(state, rng)


def expanded(state: State, rng: Generator) -> None:
    """All at once, and then each batch is rescaled together with its SD, as in (15.9)."""
    all_at_once(state, rng)
    for index in range(len(state.b)):
        expand(state, state.evidence(index), rng)


def draw_normal(precision: Array, h: Array, rng: Generator) -> Array:
    """Draw from N(precision⁻¹h, precision⁻¹)."""
    L = stacked.cholesky(precision)
    return stacked.solve(L, stacked.solve(L, h) + rng.standard_normal(h.shape), transposed=True)


def draw_batch(state: State, data: Evidence, rng: Generator) -> None:
    """One batch's coefficients given everything else: a small regression for each level."""
    F, _ = level_root(data.A, data.effects.unpack(state.theta)[0])
    state.b[data.index] = draw_levels(F, data.h, rng)


def draw_variances(state: State, rng: Generator) -> None:
    """Every variance parameter given the coefficients."""
    for effects, b in zip(state.model.effects, state.b, strict=True):
        for block in effects.blocks:
            draw_covariance(state, block, b[block.columns], rng)
    draw_noise(state, rng)
    draw_shrinkage(state, rng)


def is_conjugate(block: Block) -> bool:
    """Whether `draw_covariance` can honour the block's prior."""
    return isinstance(block.prior, InverseWishart) or block.span.stop == block.span.start + 1


def draw_covariance(state: State, block: Block, b: Array, rng: Generator) -> None:
    """A block's variance given its coefficients b (K, J, C): inverse-χ², or inverse-Wishart."""
    K, J, C = b.shape
    squares = np.einsum("ajc,bjc->abc", b, b)
    if not isinstance(block.prior, InverseWishart):
        at = block.offset
        state.theta[at] = draw_log_sd(block.scales[0], state.theta[at], J, squares[0, 0], rng)
        return
    # Bartlett's decomposition, ordered so that the result is already a lower triangle.
    T = rng.standard_normal((K, K, C)) * np.tri(K, k=-1)[..., None]
    df = block.prior.df + J - np.arange(K)[::-1, None]
    stacked.diagonal(T)[...] = np.sqrt(rng.chisquare(df, (K, C)))
    root = stacked.cholesky(squares + (block.wishart_root @ block.wishart_root.T)[..., None])
    state.theta[block.span] = block.pack(stacked.multiply(root, stacked.invert(T)))


def expand(state: State, data: Evidence, rng: Generator) -> None:
    """Multiply each row of the batch's coefficients, and its SD, by one factor ζ.

    The likelihood of ζ is a regression through the origin of the partial residuals on the
    batch's current fit. Under a flat prior on the SD that normal is the exact conditional. Any
    other prior enters through a Metropolis correction, so expansion never changes the posterior.
    """
    b = state.b[data.index] = state.b[data.index].copy()
    for block in data.effects.blocks:
        for j, k in enumerate(range(block.columns.start, block.columns.stop)):
            shares = np.einsum("ajc,jc->ac", data.A[k] * b, b[k])
            precision, score = (
                shares[k],
                np.einsum("jc,jc->c", data.h[k], b[k]) - shares.sum(axis=0),
            )
            zeta = 1 + (score + np.sqrt(precision) * rng.standard_normal(len(score))) / precision

            current = state.theta[block.span]
            proposal, log_size = current.copy(), np.log(np.abs(zeta))
            proposal[j] += log_size
            if block.K > 1:  # a change of sign flips the correlations
                involved = np.flatnonzero((block.pairs[0] == j) | (block.pairs[1] == j))
                proposal[block.K + involved] *= np.sign(zeta)
            new, old = block.unpack(np.hstack([proposal, current]))[1].reshape(2, -1)
            keep = accepted(new - old - log_size, rng)
            state.theta[block.span] = np.where(keep, proposal, current)
            b[k] *= np.where(keep, zeta, 1)
