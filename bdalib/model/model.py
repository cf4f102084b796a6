"""A design, a noise model and priors, with the variance parameters laid out as one vector θ."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from bdalib.design.design import Batch, Design, Grouping, spread
from bdalib.design.formula import parse
from bdalib.errors import ModelError
from bdalib.frame import Frame
from bdalib.model.assign import Assigned, assign_block
from bdalib.model.coefficients import Coefficients
from bdalib.model.covariance import Block
from bdalib.model.noise.base import Errors, Noise
from bdalib.model.noise.independent import Independent
from bdalib.model.priors import HalfT, LogFlat, Prior, ScalePrior
from bdalib.numerics import Array


@dataclass(frozen=True)
class Effects:
    """A batch with its prior. The engine's coefficients b are those of the columns `Z`.

    Default priors are set on centred and scaled predictors, so Z = batch.Z @ basis, and
    basis @ b are the coefficients as written.
    """

    batch: Batch
    blocks: tuple[Block, ...]
    basis: Array  # (K, K)
    Z: Array  # (n, K)

    @property
    def grouping(self) -> Grouping:
        """The levels that the coefficients vary over."""
        return self.batch.grouping

    @property
    def shape(self) -> tuple[int, int]:
        """(K, J)."""
        return self.Z.shape[1], len(self.grouping)

    @property
    def size(self) -> int:
        """K·J, the number of coefficients."""
        return self.Z.shape[1] * len(self.grouping)

    @property
    def span(self) -> slice:
        """The batch's part of θ."""
        return slice(self.blocks[0].span.start, self.blocks[-1].span.stop)

    @property
    def parameters(self) -> int:
        """The length of that part."""
        return self.span.stop - self.span.start

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The batch's columns of the whole design matrix, (n, K·J)."""
        return spread(self.grouping.codes, self.Z, len(self.grouping))

    def unpack(self, theta: Array) -> tuple[Array, Array]:
        """Λ (K, K, S), block diagonal, and the log prior (S,), from the whole of θ."""
        if len(self.blocks) == 1:
            return self.blocks[0].unpack(theta[self.span])
        chol, log_prior = np.zeros((*self.basis.shape, theta.shape[1])), np.zeros(theta.shape[1])
        for block in self.blocks:
            chol[block.columns, block.columns], density = block.unpack(theta[block.span])
            log_prior += density
        return chol, log_prior


class Variances(NamedTuple):
    """The variance parameters at S values of θ."""

    sigma: Array  # (G, S)
    shape: Array  # (d, S), the noise model's
    chols: list[Array]  # each batch's Λ, (K, K, S)
    log_prior: Array  # (S,), as a density of θ

    def at(self, part: slice) -> "Variances":
        """Some of the S."""
        chols = [chol[..., part] for chol in self.chols]
        return Variances(self.sigma[:, part], self.shape[:, part], chols, self.log_prior[part])


class Draws(NamedTuple):
    """S values of all the unknowns, in the engine's terms."""

    theta: Array  # (d, S)
    gamma: Array  # (k, S)
    b: list[Array]  # each batch's coefficients, (K, J, S)
    tau: Array  # (horseshoes, S)


@dataclass(frozen=True)
class Model:
    """y ~ N(Xβ + Zb, Σ_y) with all its priors.

    θ holds the noise model's shape, then each batch's blocks, then log σ unless it is known.
    """

    design: Design
    errors: Errors
    coefficients: Coefficients
    effects: tuple[Effects, ...]
    sigma_prior: ScalePrior
    priors: Assigned
    start: Array  # (d,), a rough guess at θ

    @classmethod
    def build(
        cls,
        formula: str,
        data: Any,
        noise: Noise | None = None,
        priors: Mapping[Any, Prior] | None = None,
    ) -> Self:
        """Read the data through a formula."""
        frame = Frame(data)
        names = [name for name in frame.table.columns if isinstance(name, str)]
        design = Design.of(parse(formula, names), frame)
        if not isinstance(noise, Noise | None):
            raise ModelError(
                f"noise must be one of bdalib.noise, such as Weights('w'), not {noise}."
            )
        return cls.of(design, Independent(frame) if noise is None else noise.bind(frame), priors)

    @classmethod
    def of(cls, design: Design, errors: Errors, priors: Mapping[Any, Prior] | None) -> Self:
        """Match the user's priors to the model, and fill in the defaults."""
        assigned = Assigned.of(priors or {}, design, known_scale=errors.known_scale)
        coefficients = Coefficients.of(design, errors.weights, assigned.coefficients)
        y, weights = design.y, errors.weights
        y_scale = float(y.std() or np.sqrt((1 / weights).mean()))

        effects, start = [], [0.0] * errors.size
        for batch in design.batches:
            blocks, basis = [], np.eye(batch.Z.shape[1])
            for columns in batch.blocks:
                block, basis[columns, columns], guess = assign_block(
                    assigned, batch, columns, y_scale, offset=len(start)
                )
                blocks.append(block)
                start += guess
            effects.append(Effects(batch, tuple(blocks), basis, batch.Z @ basis))

        # 1/σ is improper when the coefficients are free to fit y exactly.
        sigma_scale = np.sqrt((weights * (y - np.average(y, weights=weights)) ** 2).mean()) or 1.0
        saturated = len(coefficients.flat) < len(y) == coefficients.columns.rank(slice(-1))
        flexible = bool(effects or coefficients.shrunk or saturated)
        sigma_prior = assigned.sigma or (HalfT(3, sigma_scale) if flexible else LogFlat())
        start += [np.log(max(coefficients.spread, 1e-12 * sigma_scale))] * errors.sigma_count
        return cls(
            design, errors, coefficients, tuple(effects), sigma_prior, assigned, np.array(start)
        )

    @cached_property
    def sigma_span(self) -> slice:
        """The part of θ that holds log σ."""
        return slice(len(self.start) - self.errors.sigma_count, len(self.start))

    def noise_parameters(self, theta: Array) -> tuple[Array, Array]:
        """σ (G, S) and the noise model's shape."""
        known = self.errors.known_scale
        sigma = np.ones((1, theta.shape[1])) if known else np.exp(theta[self.sigma_span])
        return sigma, theta[: self.errors.size]

    def unpack(self, theta: Array) -> Variances:
        """What θ (d, S) stands for."""
        sigma, shape = self.noise_parameters(theta)
        parts = [effects.unpack(theta) for effects in self.effects]
        log_prior = self.errors.log_prior(shape) + sum(density for _, density in parts)
        log_prior += self.sigma_prior.log_density(theta[self.sigma_span]).sum(axis=0)
        return Variances(sigma, shape, [chol for chol, _ in parts], log_prior)
