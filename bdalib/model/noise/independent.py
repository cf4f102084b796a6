"""Independent errors with unequal variances: Σ_y is diagonal, and whitening costs O(n)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from bdalib.design.design import Grouping, spread
from bdalib.design.formula import parse_terms
from bdalib.design.matrix import Encoder
from bdalib.errors import ModelError
from bdalib.frame import Frame, array
from bdalib.model.noise.base import Errors, Gram, Noise, Normals, Residuals, Variable, products_by
from bdalib.numerics import Array
from bdalib.numerics.lattice import condense
from bdalib.numerics.stacked import chunks


class Independent(Errors):
    """Errors with var(ε_i) = v_i / weight_i, where v_i depends on the parameters.

    A subclass says which `traits` of a row its v depends on. Rows with the same traits form a
    stratum, and the likelihood needs only each stratum's sums. Here there is one, with v = σ².
    """

    def __init__(self, frame: Frame, traits: Array | None = None) -> None:
        super().__init__(frame, self.read_weights(frame))
        traits = self.read_traits(frame) if traits is None else traits
        self.strata = np.zeros(len(frame), dtype=int)
        for trait in traits.T:
            codes, values = pd.factorize(trait, sort=True)
            self.strata = pd.factorize(self.strata * len(values) + codes, sort=True)[0]
        self.counts = np.bincount(self.strata)
        self.traits = np.empty((len(self.counts), traits.shape[1]), dtype=traits.dtype)
        self.traits[self.strata] = traits
        self.fixed_diagonal = len(self.counts) == 1

    @cached_property
    def by_stratum(self) -> sparse.csr_array:
        """The matrix (strata, n) of weighted sums over the rows that share a variance."""
        return spread(self.strata, self.weights[:, None], len(self.counts)).T.tocsr()

    def read_weights(self, frame: Frame) -> Array:
        """The fixed weights (m,) of some rows."""
        return np.ones(len(frame))

    def read_traits(self, frame: Frame) -> Array:
        """The traits (m, t) of some rows."""
        return np.empty((len(frame), 0))

    def log_variance(self, traits: Array, sigma: Array, shape: Array) -> Array:
        """log v, as an array that broadcasts to (m, S)."""
        return 2 * np.log(sigma)

    def sds(self, frame: Frame, sigma: Array, shape: Array) -> Iterator[tuple[slice, Array]]:
        """The errors' SDs (rows, S), a few rows at a time."""
        traits, scales = self.read_traits(frame), self.read_weights(frame)[:, None] ** -0.5
        for rows in chunks(len(frame), 4 * sigma.shape[1]):
            yield rows, np.exp(0.5 * self.log_variance(traits[rows], sigma, shape)) * scales[rows]

    def predict(
        self, new: Frame, sigma: Array, shape: Array, observed: Residuals | None, normals: Normals
    ) -> Array:
        errors = normals((len(new), sigma.shape[1]))
        for rows, sd in self.sds(new, sigma, shape):
            errors[rows] *= sd
        return errors

    def reduce(self, W: Array) -> Gram:
        W = W * np.sqrt(self.weights)[:, None]
        p, traits, counts, table = W.shape[1], self.traits, self.counts, None
        fixed, few = -np.log(self.weights).sum(), len(counts) * p * p <= 2e7
        if smooth := self.size == 1 and (len(counts) > 1000 or not few):
            nodes, counts, table = condense(traits[self.strata, 0], W, 0.05)
            traits = nodes[:, None]
        elif few:
            table = products_by(self.strata, len(counts), W, W)
        flat = None if table is None else table.reshape(p * p, -1)

        def gram(sigma: Array, shape: Array) -> tuple[Array, Array]:
            result, log_det = np.empty((p * p, S := sigma.shape[1])), np.empty(S)
            for draws in chunks(S, 5 * len(counts)):
                log_v = self.log_variance(traits, sigma[:, draws], shape[:, draws])
                log_det[draws] = counts @ log_v + fixed
                if smooth:  # the nodes cannot follow a variance that changes faster than this
                    log_det[draws][np.abs(log_v[1] - log_v[0]) > 1] = np.nan
                precision = np.exp(np.negative(log_v, out=log_v), out=log_v)
                if flat is not None:
                    result[:, draws] = np.dot(flat, precision)
                    continue
                for s, root in enumerate(np.sqrt(precision).T, draws.start):
                    white = W * root[self.strata, None]
                    result[:, s] = (white.T @ white).ravel()
            return result.reshape(p, p, S), log_det

        return gram


@dataclass(frozen=True)
class Weights(Noise):
    """var(ε_i) = σ²/w_i, the diagonal case of (14.16), with the weights in `column`."""

    column: str

    def bind(self, frame: Frame) -> Errors:
        return _Weighted(frame, self.column, known_scale=False)


@dataclass(frozen=True)
class KnownSD(Noise):
    """sd(ε_i) is known, as in (14.11), and stands in the column `column`. The model has no σ."""

    column: str

    def bind(self, frame: Frame) -> Errors:
        return _Weighted(frame, self.column, known_scale=True)


class _Weighted(Independent):
    def __init__(self, frame: Frame, column: str, *, known_scale: bool) -> None:
        self.column, self.known_scale = column, known_scale
        super().__init__(frame)

    def read_weights(self, frame: Frame) -> Array:
        if self.known_scale:
            return frame.positive(self.column, "Known SDs") ** -2
        return frame.positive(self.column, "The weights")


@dataclass(frozen=True)
class PowerVariance(Noise):
    """var(ε_i) = σ² w_i^(−φ) in (14.20), with φ uniform on [0, 1] and w scaled to product 1."""

    column: str

    def bind(self, frame: Frame) -> Errors:
        return Power(frame, self.column)


@dataclass(frozen=True)
class LinearVariance(Noise):
    """var(ε_i) = σ²(1 − φ + φ/w_i) in (14.20), with φ and w as in PowerVariance."""

    column: str

    def bind(self, frame: Frame) -> Errors:
        return Linear(frame, self.column)


class Power(Independent):
    size = 1
    priors = (("phi", "uniform on [0, 1]"),)

    def __init__(self, frame: Frame, column: str) -> None:
        self.column = column
        self.log_mean = np.log(frame.positive(column, "The weights")).mean()
        super().__init__(frame)
        if len(self.counts) == 1:
            raise ModelError(
                f"φ is not identified: the weights in column {column!r} are all equal. Leave the "
                "noise model out."
            )

    def read_traits(self, frame: Frame) -> Array:
        return np.log(frame.positive(self.column, "The weights"))[:, None] - self.log_mean

    def log_variance(self, traits: Array, sigma: Array, shape: Array) -> Array:
        return 2 * np.log(sigma) - traits * expit(shape)

    def named(self, shape: Array) -> dict[str, Variable]:
        return {"phi": Variable(expit(shape[0]))}


class Linear(Power):
    def log_variance(self, traits: Array, sigma: Array, shape: Array) -> Array:
        return 2 * np.log(sigma) + np.log(expit(-shape) + expit(shape) * np.exp(-traits))


@dataclass(frozen=True)
class GroupVariances(Noise):
    """One σ_j for each level of the column `column`, as in (14.23)."""

    column: str

    def bind(self, frame: Frame) -> Errors:
        return _Grouped(frame, self.column)


class _Grouped(Independent):
    sigma_groups: Grouping

    def __init__(self, frame: Frame, column: str) -> None:
        self.sigma_groups = Grouping.of(frame, (column,))
        super().__init__(frame)

    def read_traits(self, frame: Frame) -> Array:
        groups = self.sigma_groups
        codes = groups.codes if frame is self.frame else groups.locate(frame)
        if (unseen := codes >= len(groups)).any():
            raise ModelError(
                f"Column {groups.name!r} has new levels in {frame.rows(unseen)}. Each level has "
                "a σ of its own, so nothing is known of theirs. Predict with mean=True."
            )
        return codes[:, None]

    def log_variance(self, traits: Array, sigma: Array, shape: Array) -> Array:
        return 2 * np.log(sigma[traits[:, 0]])


@dataclass(frozen=True)
class LogVariance(Noise):
    """log var(ε_i) = log σ² + (x_i − x̄)·φ, for the terms x of a formula such as "~ log(income)".

    Each slope φ_j, times the SD of its term, has the prior N(0, prior_sd²).
    """

    formula: str
    _: KW_ONLY
    prior_sd: float = 1.0

    def bind(self, frame: Frame) -> Errors:
        if array(self.prior_sd, "The prior_sd of LogVariance", ()) <= 0:
            raise ModelError(f"The prior_sd of LogVariance must be positive, not {self.prior_sd}.")
        return LogLinear(frame, self.formula, self.prior_sd)


class LogLinear(Independent):
    def __init__(self, frame: Frame, formula: str, prior_sd: float) -> None:
        self.encoder, terms = Encoder.learn(parse_terms(formula), frame)
        self.names, terms = list(self.encoder.names[1:]), terms[:, 1:]
        self.size, self.prior_sd = len(self.names), prior_sd
        self.priors = (("phi × the SD of its term", f"Normal(mean=0, sd={prior_sd:g})"),)
        if self.encoder.names[:1] != ("Intercept",) or not self.size or not np.ptp(terms, 0).all():
            raise ModelError(
                f"LogVariance({formula!r}) is not identified: keep the intercept, which is log σ², "
                "and add only terms that vary."
            )
        self.mean, self.scale = terms.mean(axis=0), terms.std(axis=0)
        super().__init__(frame, (terms - self.mean) / self.scale)

    def read_traits(self, frame: Frame) -> Array:
        return (self.encoder.encode(frame)[:, 1:] - self.mean) / self.scale

    def log_variance(self, traits: Array, sigma: Array, shape: Array) -> Array:
        return np.c_[traits, np.ones(len(traits))] @ np.vstack([shape, 2 * np.log(sigma)])

    def log_prior(self, shape: Array) -> Array:
        return -0.5 * (shape**2).sum(axis=0) / self.prior_sd**2

    def named(self, shape: Array) -> dict[str, Variable]:
        return {"phi": Variable(shape / self.scale[:, None], "phi_term", self.names)}
