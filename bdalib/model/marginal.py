"""The one factorisation. It gives the marginal density of θ and exact draws of the coefficients.

Order the columns as [Z, X, y], whiten the rows, append the priors as rows (14.24), (15.3), and
take the Cholesky factor of the Gram matrix. Its diagonal holds |V_β|, its last row holds β̂, and
what is left of y is the residual sum of squares: all that (14.15) needs.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bdalib import limits
from bdalib.model.elimination import Eliminated, eliminable
from bdalib.model.model import Draws, Model, Variances
from bdalib.model.nested import Nested
from bdalib.model.reweighted import Reweighted
from bdalib.model.two_terms import TwoTerms
from bdalib.numerics import Array, stacked
from bdalib.numerics.deviates import normal
from bdalib.numerics.parallel import draw_each, each


class Factor(NamedTuple):
    """Given θ, the coefficients are N(L⁻ᵀc, L⁻ᵀL⁻¹)."""

    L: Array  # (p, p, S)
    c: Array  # (p, S)
    log_height: Array  # (S,): the constant and the determinants of (14.15)
    residual: Array  # (S,): the whitened residuals' sum of squares

    @property
    def log_likelihood(self) -> Array:
        """log p(y | θ), the restricted likelihood if β is flat."""
        return self.log_height - 0.5 * self.residual


class Marginal:
    """A model with its data reduced once, so that nothing here costs O(n) per draw."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.first = first = eliminable(model)
        self.rest = [i for i in range(len(model.effects)) if i not in first]
        others, W = [model.effects[i] for i in self.rest], model.coefficients.W
        self.starts = np.cumsum([0, *(effects.size for effects in others)])
        self.width = width = self.starts[-1] + W.shape[1]
        cure = "Use method='auto', with independent errors."
        limits.require_at_most(
            "coefficients in one dense block", width - 1, limits.MAX_COLUMNS, cure
        )
        self.work = width**2
        self.levels: Eliminated | Reweighted | None = None
        if first and model.errors.fixed_diagonal:
            lead = model.effects[first[0]]
            limits.require_memory("the table of crossed levels", lead.size * width, cure)
            if len(first) == 2:
                self.levels = Nested(model, first[0], first[1], self.rest)
            else:
                kind = TwoTerms if lead.shape[0] == 2 and lead.size * width < 2e7 else Eliminated
                self.levels = kind(model, first[0], self.rest)
            return
        limits.require_memory("the dense design matrix", len(W) * width, cure)
        if others:
            W = np.hstack([*(effects.matrix.toarray() for effects in others), W])
        if first:
            self.levels = Reweighted(model, first[0], W)
        else:
            self.gram = model.errors.reduce(W)

    def factor(self, variances: Variances, shrinkage: Array | None = None) -> Factor:
        """Factorise. `shrinkage` (m, S) adds prior precisions on the last m coefficients."""
        sigma, shape, chols, _ = variances
        if self.levels is None:
            gram, log_det = self.gram(sigma, shape)
        else:
            gram, log_det = self.levels.gram(variances)
        common = self.starts[-1]
        gram[common:, common:] += self.model.coefficients.prior_gram[..., None]
        if shrinkage is not None:
            stacked.diagonal(gram)[-1 - len(shrinkage) : -1] += shrinkage
        for i, start in zip(self.rest, self.starts, strict=False):
            K, J = self.model.effects[i].shape
            root = stacked.invert(chols[i])
            own = gram[start : start + K * J, start : start + K * J]
            by_level = np.einsum("ajbjs->jabs", own.reshape(K, J, K, J, -1, copy=False))  # a view
            by_level += stacked.multiply(stacked.transpose(root), root)
            log_det = log_det + J * stacked.log_determinant(chols[i])
        total = gram[-1, -1].copy()
        gram[-1, -1] = 2 * total + 1  # only c is wanted from y's row, so its pivot is made safe
        full = stacked.cholesky(gram)
        L, c = full[:-1, :-1], full[-1, :-1]
        log_det = log_det + stacked.log_determinant(L)
        value = self.model.coefficients.log_constant - 0.5 * log_det
        # SDs some million times apart leave only rounding error in a pivot.
        lost = (stacked.diagonal(L) ** 2 < 1e-14 * stacked.diagonal(gram)[:-1]).any(axis=0)
        return Factor(L, c, np.where(lost, np.nan, value), residual_squares(total, c))

    def log_density(self, theta: Array) -> Array:
        """log p(θ | y) up to a constant, (S,), as in (14.15). NaN where rounding defeats it."""
        return self.density_and_draws(theta, None)[0]

    def density_and_draws(
        self, theta: Array, rng: Generator | None, shrinkage: Array | None = None
    ) -> Array:
        """The log density in a first row, above a draw of the dense coefficients given each θ.

        A draw costs little beside the factor. Without `rng` there are none.
        """
        S, variances = theta.shape[1], self.model.unpack(theta)
        result = np.empty((1, S)) if rng is None else normal((self.width, S), rng)

        def evaluate(part: slice) -> None:
            extra = None if shrinkage is None else shrinkage[:, part]
            L, c, *_ = factor = self.factor(variances.at(part), extra)
            result[0, part] = factor.log_likelihood + variances.log_prior[part]
            if rng is not None:
                result[1:, part] = stacked.solve(L, c + result[1:, part], transposed=True)

        each(evaluate, stacked.chunks(S, self.work), "Evaluating")
        return result

    def draw(self, theta: Array, rng: Generator, shrinkage: Array | None = None) -> Draws:
        """All the coefficients from p(β, b | θ, y), one draw for each θ."""
        return self.complete(theta, self.density_and_draws(theta, rng, shrinkage)[1:], rng)

    def complete(self, theta: Array, drawn: Array, rng: Generator) -> Draws:
        """The same, given draws of the dense coefficients."""
        S, effects = theta.shape[1], self.model.effects
        *others, gamma = np.split(drawn, self.starts[1:])
        b = {i: x.reshape(*effects[i].shape, S) for i, x in zip(self.rest, others, strict=True)}
        if (levels := self.levels) is not None:
            variances, contrast = self.model.unpack(theta), np.vstack([-drawn, np.ones(S)])

            def given(part: slice, stream: Generator) -> list[Array]:
                return levels.draw(variances.at(part), contrast[:, part], stream)

            shapes = [effects[i].shape for i in self.first]
            work = levels.work + 3 * sum(effects[i].size for i in self.first)
            b.update(zip(self.first, draw_each(given, shapes, S, work, rng), strict=True))
        return Draws(theta, gamma, [b[i] for i in range(len(b))], np.empty((0, S)))


def residual_squares(total: Array, c: Array) -> Array:
    """The residual sum of squares, or NaN where the subtraction leaves only rounding error."""
    residual = total - np.einsum("is,is->s", c, c)
    return np.where(stacked.lost_in_rounding(total, residual), np.nan, residual)
