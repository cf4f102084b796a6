"""Gibbs steps for the lasso and the horseshoe, which are normal given a scale for each β_j."""

from functools import partial

import numpy as np
from numpy.random import Generator

from bdalib.model.priors import Laplace
from bdalib.numerics import Array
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
    gumbel = -np.log(rng.standard_exponential(options.shape))
    scores, z, chains = np.log(options) + 2 * gumbel, rng.standard_normal((k, C)), np.arange(C)
    for j in reversed(range(k)):
        h = L[j, j] * (c[j] - np.einsum("ic,ic->c", L[j + 1 :, j], gamma[j + 1 :]))
        precision = L[j, j] ** 2
        if (i := j - first) >= 0:
            totals = np.maximum(precision - options[i, 0], 0) + options[i]
            chosen = (scores[i] - np.log(totals) + h * h / totals).argmax(axis=0), chains
            precision, state.shrinkage[i] = totals[chosen], options[i][chosen]
        gamma[j] = h / precision + z[j] / np.sqrt(precision)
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
    tails = np.log1p(np.exp(2 * log_tau)[:, None] * precision).sum(axis=1)
    return (len(precision) + 1) * log_tau - tails - np.log1p(np.exp(2 * log_tau) / scale**2)
