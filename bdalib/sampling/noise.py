"""The Gibbs step for the noise model's parameters."""

from functools import partial

import numpy as np
from numpy.random import Generator

from bdalib.numerics import Array
from bdalib.sampling.moves import draw_log_sd, lattice_step, overrelax_log_sd
from bdalib.sampling.rounding import require_digits
from bdalib.sampling.state import State


def draw_noise(state: State, rng: Generator, pull: float = 0) -> None:
    """σ and the noise model's shape, given all the coefficients. `pull` overrelaxes σ."""
    model, theta, errors = state.model, state.theta, state.model.errors
    if errors.known_scale:
        return
    n, groups = len(model.design.y), errors.sigma_groups
    if model.effects or groups is not None:
        squares = state.squares()
        misfit = partial(_misfit_by_stratum, state, squares)
    else:
        misfit = partial(_misfit_from_gram, state)

    def log_density(row: int, points: Array) -> Array:
        trial = np.tile(theta, len(points))
        trial[row] = points.ravel()
        sigma, shape = model.noise_parameters(trial)
        value = errors.log_prior(shape) - 0.5 * sum(misfit(sigma, shape))
        return np.reshape(value, points.shape)

    for row in range(errors.size):  # the spacing ranges from the tightest a shape can be to wide
        spacing = 0.7 * n ** rng.uniform(-0.5, 0, theta.shape[1])
        theta[row] = lattice_step(partial(log_density, row), theta[row], spacing, rng)
    if groups is None:
        shape = theta[: errors.size] if errors.size else np.empty((0, 1))
        squares = misfit(np.ones((1, shape.shape[1])), shape)[0][None]
    counts = n if groups is None else groups.counts[:, None]
    span = model.sigma_span
    if pull and not state.tuning:
        theta[span] = overrelax_log_sd(model.sigma_prior, theta[span], n, squares, pull, rng)
        return
    theta[span] = draw_log_sd(model.sigma_prior, theta[span], counts, squares, rng)


def _misfit_by_stratum(
    state: State, squares: Array, sigma: Array, shape: Array
) -> tuple[Array, Array]:
    """εᵀΣ_y⁻¹ε and log|Σ_y|, for parameters that run through the chains a whole number of times."""
    log_v = state.errors.log_variance(state.errors.traits, sigma, shape)
    squares = np.tile(squares, max(1, sigma.shape[1] // squares.shape[1]))
    return (squares * np.exp(-log_v)).sum(axis=0), state.errors.counts @ log_v


def _misfit_from_gram(state: State, sigma: Array, shape: Array) -> tuple[Array, Array]:
    """The same without batches, for any noise model and without a pass over the rows."""
    (gram, log_det), c = state.marginal.gram(sigma, shape), state.contrast()
    if sigma.shape[1] == 1:
        squares = (gram[..., 0] @ c * c).sum(axis=0)
    else:
        c = np.tile(c, sigma.shape[1] // c.shape[1])
        squares = (np.einsum("ijs,js->is", gram, c) * c).sum(axis=0)
    return require_digits(squares, gram[-1, -1]), log_det
