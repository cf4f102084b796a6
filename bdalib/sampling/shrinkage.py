"""Gibbs steps for the lasso and the horseshoe, which are normal given a scale for each β_j."""

from functools import partial

import numpy as np
from numpy.random import Generator

from bdalib.model.priors import Laplace
from bdalib.numerics import Array, stacked
from bdalib.sampling.moves import lattice_step
from bdalib.sampling.noise import draw_noise
from bdalib.sampling.state import State

_CANDIDATES = 3


def shrunk(state: State, rng: Generator) -> None:
    """A sweep that draws each β_j together with its scale.

    A small scale keeps β_j small, which keeps the scale small: the trap of §15.5. But solving
    Lᵀβ = c + z from the bottom up draws each β_j with the earlier ones integrated out, and its own
    prior enters only through the pivot. So just before, its scale can be drawn with β_j integrated
    out too, by choosing among the current one and a few from the prior.
    """
    L, c, *_ = state.marginal.factor(state.model.unpack(state.theta), state.shrinkage)
    (k, C), gamma, first = c.shape, state.gamma, len(c) - len(state.shrinkage)
    options = np.concatenate([state.shrinkage[:, None], _from_prior(state, rng)], axis=1)
    pivots, z = stacked.diagonal(L)[:, None], rng.standard_normal((k, C))
    variances = 1 / (np.maximum(pivots[first:] ** 2 - options[:, :1], 0) + options)
    gains, noises = pivots[first:] * variances, z[first:, None] * np.sqrt(variances)
    # Twice each option's log odds, less the part that waits for the later β. With Gumbel noise
    # added, the largest is a draw.
    scores = np.log(options * variances / rng.standard_exponential(options.shape) ** 2)
    chains, slopes = np.arange(C), pivots[first:] * gains
    for j in reversed(range(k)):
        if (i := j - first) < 0:
            gamma[j] = (c[j] + z[j]) / L[j, j]
        else:
            chosen = C * (scores[i] + c[j] ** 2 * slopes[i]).argmax(axis=0) + chains
            gamma[j] = (c[j] * gains[i] + noises[i]).take(chosen)
            state.shrinkage[i] = options[i].take(chosen)
        c[:j] -= L[j, :j] * gamma[j]
    draw_noise(state, rng)
    draw_shrinkage(state, rng)


def _from_prior(state: State, rng: Generator) -> Array:
    """Prior draws (m, candidates, C) of each shrunk coefficient's precision."""
    taus, drawn = iter(state.tau), []
    for prior, rows in state.model.coefficients.shrunk:
        shape = rows.stop - rows.start, _CANDIDATES, state.theta.shape[1]
        if isinstance(prior, Laplace):
            drawn.append(0.5 / prior.scale**2 / rng.standard_exponential(shape))
        else:
            drawn.append(1 / (next(taus) * np.tan(np.pi / 2 * rng.random(shape))) ** 2)
    return np.concatenate(drawn)


def draw_shrinkage(state: State, rng: Generator) -> None:
    """Each coefficient's own prior variance, for priors that are scale mixtures of normals."""
    taus = iter(state.tau)
    for prior, rows in state.model.coefficients.shrunk:
        beta, first = state.gamma[rows], len(state.gamma) - len(state.shrinkage)
        precision = state.shrinkage[rows.start - first : rows.stop - first]
        if isinstance(prior, Laplace):  # the variance is exponential, so this is inverse Gaussian
            precision[:] = rng.wald((prior.scale / np.abs(beta)).clip(1e-300), 1) / prior.scale**2
            continue
        # A half-Cauchy is a gamma mixture of gammas on the precision, and both are conjugate.
        tau = next(taus)
        rate = rng.standard_exponential(beta.shape) / (precision + tau**-2)
        precision[:] = rng.standard_exponential(beta.shape) / (rate + beta**2 / 2)
        log_density = partial(_log_global_scale, prior.scale, precision)
        spacing = 0.8 / np.sqrt(len(beta))
        tau[:] = np.exp(lattice_step(log_density, np.log(tau), spacing, rng, mirror=True))


def _log_global_scale(scale: float, precision: Array, log_tau: Array) -> Array:
    """The density of log τ given each coefficient's scale τλ_j, which is HalfCauchy(τ)."""
    terms = np.exp(-2 * log_tau) + precision[:, None]
    tails = np.log(terms, out=terms).sum(axis=0) + np.log1p(np.exp(2 * log_tau) / scale**2)
    return (1 - len(precision)) * log_tau - tails
