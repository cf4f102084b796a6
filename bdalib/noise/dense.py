"""Errors with a full n × n correlation matrix, which costs O(n³) to factorise."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.linalg import lapack

from bdalib import limits
from bdalib.errors import ModelError
from bdalib.frame import Frame, covariance_factor
from bdalib.noise.base import Correlation, Noise, Normals, Observed, Standardised
from bdalib.numerics import Array
from bdalib.progress import progress

# φ ↦ (WᵀR⁻¹W (p, p, S), log|R| (S,)), for a matrix W fixed earlier.
type UnitGram = Callable[[Array], tuple[Array, Array]]


class Dense(Correlation):
    """A correlation that is given by its matrix. Everything else follows from a Cholesky factor.

    A new correlation model needs `read`, `matrix`, and the attributes of `Part`.
    """

    MAX_COLUMNS = 64  # of a `gram` with separate columns for each of several variances

    def __init__(self, frame: Frame) -> None:
        _require_few(frame, "Average the rows within cells, or use a varying intercept.")
        self.sites = self.read(frame)

    @abstractmethod
    def read(self, frame: Frame) -> Array:
        """What the correlations depend on, (m, ·), for some rows: their times or places."""

    @abstractmethod
    def matrix(self, sites: Array, phi: Array) -> Array:
        """The correlations (m, m) among some sites, at one value of φ (size,)."""

    def _factors(self, sites: Array, phi: Array) -> Iterator[tuple[int | slice, Array]]:
        """Each draw with its lower factor of R, which is NaN if R is not positive definite."""
        for s in progress(range(phi.shape[1]), "Factorising"):
            L, failed = lapack.dpotrf(self.matrix(sites, phi[:, s]).T, lower=1, overwrite_a=1)
            yield s, L * np.nan if failed else L

    def whiten(self, values: Array, phi: Array) -> tuple[Array, Array]:
        white, log_sd = np.empty_like(values), np.empty((len(values), phi.shape[1]))
        for s, L in self._factors(self.sites, phi):
            solved = lapack.dtrtrs(L, values[..., s].reshape(len(L), -1), lower=1)[0]
            white[..., s], log_sd.T[s] = solved.reshape(white[..., s].shape), np.log(np.diag(L))
        return white, log_sd

    def standardise(self, observed: Observed, phi: Array, *, given_all: bool) -> Standardised:
        errors = observed(np.arange(len(self.sites)))
        z, log_sd = self._standardised(errors, phi, given_all=given_all)
        return lambda rows: (z[rows], log_sd[rows])

    def _standardised(self, errors: Array, phi: Array, *, given_all: bool) -> tuple[Array, Array]:
        if not given_all:
            white, log_sd = self.whiten(errors[:, None], phi)
            return white[:, 0], log_sd
        product, diagonal = np.empty_like(errors), np.empty_like(errors)
        for s, L in self._factors(self.sites, phi):
            root = lapack.dtrtri(L, lower=1)[0]
            product[:, s], diagonal.T[s] = root.T @ (root @ errors[:, s]), (root**2).sum(axis=0)
        return product / np.sqrt(diagonal), -np.log(diagonal) / 2

    def gram(self, W: Array) -> UnitGram:
        """By default each φ costs a factorisation."""

        def evaluate(phi: Array) -> tuple[Array, Array]:
            white, log_sd = self.whiten(np.repeat(W[..., None], phi.shape[1], axis=2), phi)
            return (white.T @ white.T.mT).T, 2 * log_sd.sum(axis=0)

        return evaluate

    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        _require_few(new, "Predict fewer rows at a time.")
        known = observed(np.arange(len(self.sites))) if observed else np.empty((0, phi.shape[1]))
        sites = np.vstack([self.sites[: len(known)], self.read(new)])
        return self._krige(sites, known, phi, normals)

    def _krige(self, sites: Array, known: Array, phi: Array, normals: Normals) -> Array:
        """Errors at the sites after those of `known`, from one Cholesky factor for each draw."""
        codes = pd.MultiIndex.from_arrays(list(sites.T)).factorize()[0]
        (n, S), sites = known.shape, sites[np.unique(codes, return_index=True)[1]]
        errors = np.vstack([known, normals((len(sites) - n, S))])
        for s, L in self._factors(sites, phi):
            white = linalg.solve_triangular(L[:n, :n], known[:, s], lower=True, check_finite=False)
            errors[n:, s] = L[n:] @ np.r_[white, errors[n:, s]]
        return errors[codes[n:]]


def _require_few(frame: Frame, cure: str) -> None:
    what = "rows with spatial errors, or any other dense correlation"
    limits.require_at_most(what, len(frame), limits.MAX_SPATIAL_ROWS, cure)


@dataclass(frozen=True, eq=False)
class Covariance(Noise):
    """Σ_y = σ² matrix, as in (14.16); with `known_scale`, Σ_y = matrix, as in (14.11)."""

    matrix: Any = field(repr=False)
    _: KW_ONLY
    known_scale: bool = False

    def bind(self, frame: Frame) -> Correlation:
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


class Known(Dense):
    """R = LLᵀ is given, so one factor serves every draw. A row's site is its number."""

    def __init__(self, frame: Frame, L: Array, *, known_scale: bool) -> None:
        self.frame, self.L, self.known_scale = frame, L, known_scale
        self.sites, self.variances = self.read(frame), (L**2).sum(axis=1)

    def read(self, frame: Frame) -> Array:
        if frame is not self.frame:
            raise ModelError(
                "A covariance matrix says nothing about new rows. For the regression line, predict "
                "with mean=True and conditional=False; for new observations, use regress, whose "
                "predict takes their covariances."
            )
        return np.arange(len(frame))[:, None]

    def matrix(self, sites: Array, phi: Array) -> Array:
        return self.L @ self.L.T

    def _factors(self, sites: Array, phi: Array) -> Iterator[tuple[int | slice, Array]]:
        yield slice(None), self.L

    def gram(self, W: Array) -> UnitGram:
        result = super().gram(W)(np.empty((0, 1)))
        return lambda phi: result

    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        rows = self.read(new)[:, 0]
        return observed(rows) if observed else self.L @ normals((len(rows), phi.shape[1]))
