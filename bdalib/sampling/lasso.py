"""The lasso without its scales: the posterior of β is log-concave, so leapfrog steps suit it."""

import numpy as np
from numpy.random import Generator

from bdalib.model.model import Model
from bdalib.model.one_scale import Diagonal
from bdalib.model.priors import Laplace
from bdalib.numerics import Array
from bdalib.sampling.moves import Hamiltonian, Slope, draw_log_sd
from bdalib.sampling.state import State


class Lasso:
    """A sweep that moves β given σ in O(k²), and then draws σ.

    The steps are taken in coordinates x that would be standard normal if each Laplace prior were
    the normal with its variance.
    """

    def __init__(self, model: Model) -> None:
        self.rates = np.zeros((len(model.coefficients.T), 1))
        for prior, rows in model.coefficients.shrunk:
            self.rates[rows] = 1 / prior.scale
        self.normal = Diagonal(model, self.rates[:, 0] ** 2 / 2)
        self.inverse, self.scaled = np.linalg.inv(self.normal.basis), self.rates * self.normal.basis
        self.mover = Hamiltonian(len(self.rates), standard=True, length=2.8)  # the tails are long

    @staticmethod
    def applies(model: Model) -> bool:
        """Whether all the shrinkage priors are Laplace, and σ is the only variance."""
        kinds = {type(prior) for prior, _ in model.coefficients.shrunk}
        return kinds == {Laplace} and Diagonal.applies(model)

    def __call__(self, state: State, rng: Generator) -> None:
        model, normal = state.model, self.normal
        L, c, _ = normal.factor(model.noise_parameters(state.theta)[0])

        def target(x: Array) -> Slope:
            w = self.scaled @ ((x + c) / L)  # each β over its prior's scale
            slope = self.scaled.T @ (w / 2 - np.tanh(5 * w))  # rounded off, to allow longer steps
            return lambda: (w * w / 4 - np.abs(w) - x * x / 2).sum(axis=0), slope / L - x

        x = L * (self.inverse @ state.gamma) - c if self.mover.moves else np.zeros_like(c)
        u = (self.mover.move(target, x, rng, tuning=state.tuning) + c) / L
        state.gamma = normal.basis @ u
        if not model.errors.known_scale:
            n, squares = len(model.design.y), normal.squares(u)[None]
            state.theta = draw_log_sd(model.sigma_prior, state.theta, n, squares, rng)
