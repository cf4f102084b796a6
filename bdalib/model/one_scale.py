"""Shortcuts through the factorisation for models with one σ and no batches."""

import numpy as np
from scipy.linalg import eigh

from bdalib.model.marginal import Factor, Marginal, residual_squares
from bdalib.model.model import Draws, Model
from bdalib.numerics import Array, stacked
from bdalib.numerics.deviates import normal
from bdalib.numerics.parallel import each


def unit_gram(model: Model) -> Array:
    """WᵀΣ_y⁻¹W (k + 1, k + 1) at σ = 1, for a model that has no other variance."""
    return model.errors.reduce(model.coefficients.W)(np.ones((1, 1)), np.empty((0, 1)))[0][..., 0]


class Diagonal:
    """The factorisation when σ is the only variance, in O(k) for each σ rather than O(k³).

    One change of basis, γ = basis @ u, makes the Gram matrices of the data and of the prior rows
    both diagonal. `data` is the first of them, if it is known already, and `precisions` (k,) are
    those of further normal priors, centred on zero.
    """

    def __init__(
        self, model: Model, data: Array | None = None, precisions: Array | float = 0
    ) -> None:
        self.model, prior = model, model.coefficients.prior_gram.copy()
        stacked.diagonal(prior)[:-1] += precisions
        data = unit_gram(model) if data is None else data
        typical, turn = model.noise_parameters(model.start[:, None])[0].item(), np.eye(len(data))
        _, self.basis = eigh(prior[:-1, :-1], (data / typical**2 + prior)[:-1, :-1])
        turn[:-1, :-1] = self.basis
        grams = [turn.T @ gram @ turn for gram in (data, prior)]
        self.diagonals = np.column_stack([np.diag(gram) for gram in grams])
        self.last_rows = np.column_stack([gram[-1, :-1] for gram in grams])
        # Where the data say nothing they leave rounding error, which a small σ would magnify.
        rounding = 1e-15 * (np.sqrt(np.diag(data)[:-1]) @ np.abs(self.basis)) ** 2
        if count := np.count_nonzero((excess := self.diagonals[:-1, 0] - rounding) <= 0):
            spare = len(excess) - model.coefficients.columns.rank(slice(-1))
            silent = excess.argsort()[: min(count, spare)]
            self.diagonals[silent, 0] = self.last_rows[silent, 0] = 0

    @staticmethod
    def applies(model: Model) -> bool:
        """Whether the model is of this kind."""
        return len(model.start) <= 1 and not model.effects and not model.errors.size

    def factor(self, sigma: Array) -> tuple[Array, Array, Array]:
        """The diagonal L, c, and the whitened y's squared length."""
        weights = np.vstack([sigma**-2, np.ones_like(sigma)])
        L = np.sqrt(self.diagonals[:-1] @ weights)
        return L, self.last_rows @ weights / L, self.diagonals[-1] @ weights

    def squares(self, u: Array) -> Array:
        """The data's sum of squared residuals (S,), at σ = 1."""
        return self.diagonals[-1, 0] + self.diagonals[:-1, 0] @ u**2 - 2 * self.last_rows[:, 0] @ u

    def log_density(self, theta: Array) -> Array:
        """log p(log σ | y) up to a constant."""
        return self.log_density_from(theta[0], *self.factor(np.exp(theta)))

    def log_density_from(self, log_sigma: Array, L: Array, c: Array, total: Array) -> Array:
        """The same, given the factor."""
        log_det = len(self.model.design.y) * log_sigma + np.log(L).sum(axis=0)
        log_prior = self.model.sigma_prior.log_density(log_sigma)
        return log_prior - log_det - 0.5 * residual_squares(total, c)

    def draw(self, theta: Array, rng: np.random.Generator) -> Draws:
        """β given each σ."""
        L, c, _ = self.factor(self.model.noise_parameters(theta)[0])
        return Draws(theta, self.basis @ ((c + normal(c.shape, rng)) / L), [], c[:0])


class ScaleFree:
    """The noise model's shape alone, with σ integrated out too, as in (14.22).

    When β is flat, σ only rescales the factor. Under a conjugate prior σ² is then scaled
    inverse-χ² given the shape.
    """

    def __init__(self, model: Model) -> None:
        assert model.sigma_prior.conjugate is not None
        self.model, self.marginal = model, Marginal(model)
        (n, k), (df, squares) = model.design.X.shape, model.sigma_prior.conjugate
        self.df, self.prior_squares = n - k + df, squares / np.exp(2 * model.start[-1])

    @staticmethod
    def applies(model: Model) -> bool:
        """Whether the model is of this kind."""
        flat = len(model.coefficients.flat) == model.design.X.shape[1] and not model.effects
        one_sigma = model.errors.sigma_count == 1 and model.errors.size > 0
        return flat and one_sigma and model.sigma_prior.conjugate is not None

    def _factor(self, shape: Array) -> Factor:
        """The factor at the starting σ, which is the unit for all the squares here."""
        theta = np.vstack([shape, np.full(shape.shape[1], self.model.start[-1])])
        return self.marginal.factor(self.model.unpack(theta))

    def log_density(self, shape: Array) -> Array:
        """log p(shape | y) up to a constant. NaN where rounding defeats it."""
        result = self.model.errors.log_prior(shape)

        def evaluate(part: slice) -> None:
            _, c, log_height, residual = self._factor(shape[:, part])
            squares = residual + self.prior_squares
            value = log_height - self.df / 2 * np.log(squares)
            lost = stacked.lost_in_rounding((c * c).sum(axis=0) * self.df / squares, self.df)
            result[part] += np.where(lost, np.nan, value)

        each(evaluate, stacked.chunks(len(result), self.marginal.work), "Evaluating")
        return result

    def draw(self, shape: Array, rng: np.random.Generator) -> Draws:
        """σ and then β, given each shape."""
        ratio = rng.chisquare(self.df, shape.shape[1])
        gamma = normal((len(self.model.coefficients.T), len(ratio)), rng)

        def solve(part: slice) -> None:
            L, c, _, residual = self._factor(shape[:, part])
            ratio[part] = np.sqrt((residual + self.prior_squares) / ratio[part])
            gamma[:, part] = stacked.solve(L, c + ratio[part] * gamma[:, part], transposed=True)

        each(solve, stacked.chunks(len(ratio), self.marginal.work), "Drawing")
        theta = np.vstack([shape, self.model.start[-1] + np.log(ratio)])
        return Draws(theta, gamma, [], gamma[:0])
