"""Errors with a full n × n covariance matrix, which costs O(n³) to factorise."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.interpolate import BSpline, make_interp_spline
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from scipy.special import expit

from bdalib import limits
from bdalib.errors import ModelError
from bdalib.frame import Frame, covariance_factor
from bdalib.model.noise.base import Errors, Gram, Noise, Normals, Residuals, Variable
from bdalib.numerics import Array
from bdalib.numerics.lattice import interpolate, interpolate_curves
from bdalib.progress import progress

_SPACING = 0.2  # of the log ranges at which the correlation matrix is factorised
_LOGITS = np.linspace(-24, 16, 121)  # of the nugget; beyond them the likelihood is constant


@dataclass(frozen=True, eq=False)
class Covariance(Noise):
    """Σ_y = σ² matrix, as in (14.16); with `known_scale`, Σ_y = matrix, as in (14.11)."""

    matrix: Any = field(repr=False)
    _: KW_ONLY
    known_scale: bool = False

    def bind(self, frame: Frame) -> Errors:
        matrix = self.matrix
        if isinstance(matrix, pd.DataFrame):
            if not any(matrix.index.equals(i) for i in (frame.table.index, frame.given_index)):
                raise ModelError(
                    "The index of the covariance matrix disagrees with the data's. Reindex it, or "
                    "pass a plain array to pair the rows by position."
                )
            if set(matrix.columns) == set(matrix.index) and matrix.index.is_unique:
                matrix = matrix[matrix.index]
        if not frame.kept.all() and np.shape(matrix) == (len(frame.kept),) * 2:
            matrix = np.asarray(matrix)[np.ix_(frame.kept, frame.kept)]
        L = covariance_factor(matrix, "The covariance matrix", len(frame))
        return Known(frame, L, known_scale=self.known_scale)


class Known(Errors):
    """Errors σLz, for a known lower triangle L and standard normal z."""

    def __init__(self, frame: Frame, L: Array, *, known_scale: bool) -> None:
        super().__init__(frame, 1 / (L**2).sum(axis=1))
        self.L, self.known_scale = L, known_scale

    def reduce(self, W: Array) -> Gram:
        white = linalg.solve_triangular(self.L, W, lower=True)
        unit, log_det = (white.T @ white)[..., None], 2 * np.log(np.diag(self.L)).sum()
        return lambda sigma, _: (unit / sigma**2, log_det + 2 * len(self.L) * np.log(sigma[0]))

    def predict(
        self, new: Frame, sigma: Array, shape: Array, observed: Residuals | None, normals: Normals
    ) -> Array:
        if new is not self.frame:
            raise ModelError(
                "A covariance matrix says nothing about new rows. For the regression line, predict "
                "with mean=True and conditional=False; for new observations, use regress, whose "
                "predict takes their covariances."
            )
        return sigma * (self.L @ normals((len(new), sigma.shape[1])))


@dataclass(frozen=True)
class Spatial(Noise):
    """Errors with SD σ and correlation (1 − nugget) exp(−distance/range) between two rows.

    Distances are Euclidean in the columns `coordinates`. The prior on log range is normal with
    SD 1, centred on a third of the median distance. The nugget is uniform on [0, 1], or absent.
    """

    coordinates: Sequence[str] | str
    _: KW_ONLY
    nugget: bool = False

    def bind(self, frame: Frame) -> Errors:
        names = [self.coordinates] if isinstance(self.coordinates, str) else list(self.coordinates)
        return Field(frame, names, nugget=self.nugget)


class Field(Errors):
    """Spatial errors. The shape is log(range / typical range), then the nugget's logit."""

    reach = 3.5  # each far range costs a factorisation

    def __init__(self, frame: Frame, names: list[str], *, nugget: bool) -> None:
        super().__init__(frame)
        cure = "Average the rows within cells, or use a varying intercept for regions."
        limits.require_at_most(
            "rows with spatial errors", len(frame), limits.MAX_SPATIAL_ROWS, cure
        )
        self.names, self.nugget, self.size = names, nugget, 1 + nugget
        self.sites = self._read(frame)
        self.distances = cdist(self.sites, self.sites)
        if not self.distances.any():
            raise ModelError(f"The range is not identified: all rows have the same {names}.")
        if not nugget and (shared := (self.distances == 0).sum(axis=1) > 1).any():
            raise ModelError(
                f"The covariance is singular: {frame.rows(shared)} have repeated coordinates. "
                "Use nugget=True."
            )
        self.typical_range = np.median(self.distances[self.distances > 0]) / 3
        on_range = ("range", f"log-normal with median {self.typical_range:.4g} and log SD 1")
        self.priors = (on_range, ("nugget", "uniform on [0, 1]"))[: self.size]

    def _read(self, frame: Frame) -> Array:
        return np.array([frame.numbers(name) for name in self.names]).reshape(-1, len(frame)).T

    def log_prior(self, shape: Array) -> Array:
        return -0.5 * shape[0] ** 2 + super().log_prior(shape[1:])

    def named(self, shape: Array) -> dict[str, Variable]:
        named = {"range": Variable(self.typical_range * np.exp(shape[0]))}
        return named | ({"nugget": Variable(expit(shape[1]))} if self.nugget else {})

    def _kernel(self, distances: Array, log_range: float) -> Array:
        # Correlations below 1e-87 change nothing, and their products would be slow subnormals.
        return np.exp(np.maximum(distances * (-np.exp(-log_range) / self.typical_range), -200))

    def reduce(self, W: Array) -> Gram:
        n, p = W.shape
        tables = 100 * p * p * (len(_LOGITS) if self.nugget else 1)
        limits.require_memory(f"spatial sums for {p:,} columns", tables, "Use fewer coefficients.")

        @cache
        def whitened(node: float) -> Array:
            L, failed = lapack.dpotrf(self._kernel(self.distances, node).T, lower=1, overwrite_a=1)
            white = lapack.dtrtrs(L, W, lower=1)[0]
            return np.append(white.T @ white, np.nan if failed else 2 * np.log(L.diagonal()).sum())

        @cache
        def by_nugget(node: float) -> BSpline:
            """Along the kernel's eigenvectors a nugget is diagonal, so every nugget is cheap."""
            values, vectors = linalg.eigh(self._kernel(self.distances, node), driver="evd")
            variance = expit(_LOGITS) + values.clip(0)[:, None] * expit(-_LOGITS)
            rows = W.T @ vectors
            grams = (rows * (1 / variance.T)[:, None]) @ rows.T
            table = np.column_stack([grams.reshape(-1, p * p), np.log(variance).sum(axis=0)])
            return make_interp_spline(_LOGITS, table, k=7, check_finite=False)

        def gram(sigma: Array, shape: Array) -> tuple[Array, Array]:
            # Twelve prior SDs out, the likelihood is held at its last value: the prior is e⁻⁷².
            log_range = shape[0].clip(-12, 12)
            if self.nugget:
                logit = shape[1].clip(_LOGITS[0], _LOGITS[-1])
                result = interpolate_curves(by_nugget, log_range, _SPACING, logit)
            else:
                result = interpolate(whitened, log_range, _SPACING)
            return result[:-1].reshape(p, p, -1) / sigma**2, result[-1] + 2 * n * np.log(sigma[0])

        return gram

    def predict(
        self, new: Frame, sigma: Array, shape: Array, observed: Residuals | None, normals: Normals
    ) -> Array:
        """Kriging: one Cholesky factor of the old and new sites together, for each draw."""
        cure = "Predict fewer rows at a time."
        limits.require_at_most(
            "new rows with spatial errors", len(new), limits.MAX_SPATIAL_ROWS, cure
        )
        known = np.empty((0, sigma.shape[1]))
        if observed is not None:
            known = observed(np.arange(len(self.sites))) / sigma
        n = len(known)
        sites = np.vstack([self.sites[:n], self._read(new)])
        position = np.arange(len(sites))
        if not self.nugget:  # rows at one site then share one error
            position = pd.MultiIndex.from_arrays(list(sites.T)).factorize()[0]
            sites = sites[np.unique(position, return_index=True)[1]]
        distances = cdist(sites, sites)
        errors = np.vstack([known, normals((len(sites) - n, sigma.shape[1]))])
        for s in progress(range(shape.shape[1]), "Predicting"):
            log_range, *logit = shape[:, s]
            correlation = self._kernel(distances, log_range) * (expit(-logit[0]) if logit else 1)
            np.fill_diagonal(correlation, 1)
            L = linalg.cholesky(correlation, lower=True, check_finite=False)
            white = linalg.solve_triangular(L[:n, :n], known[:, s], lower=True, check_finite=False)
            errors[n:, s] = L[n:] @ np.r_[white, errors[n:, s]]
        return sigma * errors[position[n:]]
