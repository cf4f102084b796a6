"""The lasso without its scales: the posterior of β is log-concave, so leapfrog steps suit it."""

from functools import partial

import numpy as np
from numpy.random import Generator

from bdalib.errors import ConvergenceError
from bdalib.model.model import Model
from bdalib.model.one_scale import Diagonal, unit_gram
from bdalib.model.priors import Laplace
from bdalib.numerics import Array
from bdalib.sampling.grid import BEYOND_PRECISION
from bdalib.sampling.moves import Hamiltonian, Slope, draw_log_sd, lattice_step
from bdalib.sampling.rounding import require_digits
from bdalib.sampling.state import State


class Lasso:
    """A sweep that moves β given σ in O(k²), and then draws σ.

    Let w_j be β_j over its prior's scale. The steps are taken in coordinates x that would be
    standard normal if each prior exp(−|w_j|) were exp(−q_j w_j²/2). Warm-up sets q_j to
    1/(1 + E|w_j|), which has the prior's variance near zero and the prior's slope far from it.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.rates = model, np.zeros((len(model.coefficients.T), 1))
        for prior, rows in model.coefficients.shrunk:
            self.rates[rows] = 1 / prior.scale
        k, n, self.data = len(self.rates), len(model.design.y), unit_gram(model)
        self.mover = Hamiltonian(k, standard=True, length=2.3, goal=0.88)  # the tails are long
        # The gradient rounds off each |w_j| to allow longer steps, but less so when there are many.
        self.sharpness = 1.8 * np.cbrt(k)
        # With coefficients for many of the rows, β pins σ down. Then σ also moves with x held.
        self.crowded = not model.errors.known_scale and 4 * k > n

    @staticmethod
    def applies(model: Model) -> bool:
        """Whether all the shrinkage priors are Laplace, and σ is the only variance."""
        kinds = {type(prior) for prior, _ in model.coefficients.shrunk}
        return kinds == {Laplace} and Diagonal.applies(model)

    def __call__(self, state: State, rng: Generator) -> None:
        model, theta, first = self.model, state.theta, not self.mover.moves
        if state.tuning and self.mover.moves in (0, 1, 3, 7, 15):
            self._approximate(np.ones_like(self.rates) if first else self.rates * state.gamma)
        L, c, _ = self.normal.factor(model.noise_parameters(theta)[0])

        def target(x: Array) -> Slope:
            w = self.scaled @ (u := (x + c) / L)
            slope = (self.normal_part @ u - self.scaled.T @ np.tanh(self.sharpness * w)) / L
            return lambda: self._log_ratio(w) - (x * x).sum(axis=0) / 2, slope - x

        x = rng.normal(np.zeros_like(c)) if first else L * (self.inverse @ state.gamma) - c
        x = self.mover.move(target, x, rng, tuning=state.tuning)
        if self.crowded:
            spacing = 0.7 * len(model.design.y) ** rng.uniform(-0.5, 0, x.shape[1])
            theta[0] = lattice_step(partial(self._holding, x), theta[0], spacing, rng)
            L, c, _ = self.normal.factor(np.exp(theta))
        state.gamma = self.normal.basis @ (u := (x + c) / L)
        if not model.errors.known_scale:
            squares = require_digits(self.normal.squares(u)[None], self.normal.diagonals[-1, 0])
            state.theta = draw_log_sd(model.sigma_prior, theta, len(model.design.y), squares, rng)

    def _approximate(self, w: Array) -> None:
        self.q = 1 / (1 + np.abs(w).mean(axis=1, keepdims=True))
        try:
            self.normal = Diagonal(self.model, self.data, (self.q * self.rates**2)[:, 0])
        except ValueError as error:  # the priors vanish in rounding, and the data are singular
            raise ConvergenceError(BEYOND_PRECISION) from error
        self.inverse, self.scaled = np.linalg.inv(self.normal.basis), self.rates * self.normal.basis
        self.normal_part = self.scaled.T @ (self.q * self.scaled)
        self.mover.variance = np.ones_like(self.rates)

    def _log_ratio(self, w: Array) -> Array:
        """The log of the Laplace densities over the normal ones."""
        return (self.q / 2 * w * w - np.abs(w)).sum(axis=0)

    def _holding(self, x: Array, log_sigma: Array) -> Array:
        """The log density of log σ (m, C), given x (k, C)."""
        L, c, total = self.normal.factor(np.exp(log_sigma.reshape(1, -1)))
        w = self.scaled @ ((np.tile(x, len(log_sigma)) + c) / L)
        value = self.normal.log_density_from(log_sigma.ravel(), L, c, total) + self._log_ratio(w)
        return np.where(np.isnan(value), -np.inf, value).reshape(log_sigma.shape)
