"""Errors with a full n × n correlation matrix, which costs O(n³) to factorise."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from scipy.special import expit

from bdalib import limits
from bdalib.errors import ModelError
from bdalib.frame import Frame, covariance_factor
from bdalib.noise.base import Correlation, Noise, Normals, Observed, Standardised, Variable
from bdalib.numerics import Array
from bdalib.numerics.chebyshev import map_each
from bdalib.numerics.interpolation import Axis, Interpolator
from bdalib.numerics.stacked import places

# φ ↦ (WᵀR⁻¹W (p, p, S), log|R| (S,)), for a matrix W fixed earlier.
type UnitGram = Callable[[Array], tuple[Array, Array]]

# Twelve prior SDs out, where the prior is e⁻⁷², the likelihood is held at its last value.
_LOG_RANGES = Axis(-12, 12, 0.2)
_NUGGET_LOGITS = Axis(-21, 16, 0.4)  # beyond these the likelihood is constant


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

    def factor(self, sites: Array, phi: Array) -> Array:
        """The lower factor of that matrix, which is NaN if it is not positive definite."""
        L, failed = lapack.dpotrf(self.matrix(sites, phi).T, lower=1, overwrite_a=1)
        return L * np.nan if failed else L

    def standardise(self, observed: Observed, phi: Array, *, given_all: bool) -> Standardised:
        def solve(point: Array, errors: Array) -> tuple[Array, Array]:
            L = self.factor(self.sites, point)
            if not given_all:
                return lapack.dtrtrs(L, errors, lower=1)[0], np.log(np.diag(L))
            root = lapack.dtrtri(L, lower=1, overwrite_c=1)[0]
            sd = np.einsum("ij,ij->j", root, root) ** -0.5
            return sd[:, None] * (root.T @ (root @ errors)), np.log(sd)

        z, log_sd = map_each(solve, phi, observed(np.arange(len(self.sites))))
        return lambda rows: (z[rows], log_sd[rows])

    def gram(self, W: Array) -> UnitGram:
        """By default each φ costs a factorisation."""

        def evaluate(phi: Array) -> tuple[Array, Array]:
            grams, log_dets = [], []
            for point in phi.T:
                white = lapack.dtrtrs(L := self.factor(self.sites, point), W, lower=1)[0]
                grams.append(white.T @ white)
                log_dets.append(2 * np.log(np.diag(L)).sum())
            return np.transpose(grams), np.array(log_dets)

        return evaluate

    def distinct(self, sites: Array) -> tuple[Array, Array]:
        """The sites that have errors of their own, and each row's place among them."""
        codes = pd.MultiIndex.from_arrays(list(sites.T)).factorize()[0]
        return sites[np.unique(codes, return_index=True)[1]], codes

    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        """Kriging: one Cholesky factor of the old and new sites together."""
        _require_few(new, "Predict fewer rows at a time.")
        S = phi.shape[1]
        known = np.empty((0, S)) if observed is None else observed(np.arange(len(self.sites)))
        n = len(known)
        sites, codes = self.distinct(np.vstack([self.sites[:n], self.read(new)]))

        def krige(point: Array, given: Array) -> tuple[Array, Array]:
            L = self.factor(sites, point)
            white = linalg.solve_triangular(L[:n, :n], given[:n], lower=True, check_finite=False)
            return L[n:] @ np.vstack([white, given[n:]]), np.diag(L)[n:]

        drawn = map_each(krige, phi, np.vstack([known, normals((len(sites) - n, S))]))[0]
        return np.vstack([known, drawn])[codes[n:]]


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

    def factor(self, sites: Array, phi: Array) -> Array:
        return self.L.copy(order="F")

    def gram(self, W: Array) -> UnitGram:
        result = super().gram(W)(np.empty((0, 1)))
        return lambda phi: result

    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        rows = self.read(new)[:, 0]
        return observed(rows) if observed else self.L @ normals((len(rows), phi.shape[1]))


@dataclass(frozen=True)
class Spatial(Noise):
    """Errors with SD σ and correlation (1 − nugget) exp(−distance/range) between two rows.

    Distances are Euclidean in the columns `coordinates`. The prior on log range is normal with
    SD 1, centred on a third of the median distance. The nugget is uniform on [0, 1], or absent.
    """

    coordinates: Sequence[str] | str
    _: KW_ONLY
    nugget: bool = False

    def bind(self, frame: Frame) -> Correlation:
        names = [self.coordinates] if isinstance(self.coordinates, str) else list(self.coordinates)
        return Field(frame, names, nugget=self.nugget)


class Field(Dense):
    """Spatial errors. φ is log(range / typical range), then the nugget's logit."""

    def __init__(self, frame: Frame, names: list[str], *, nugget: bool) -> None:
        self.names, self.nugget, self.size = names, nugget, 1 + nugget
        super().__init__(frame)
        distances = cdist(self.sites, self.sites)
        if not distances.any():
            raise ModelError(f"The range is not identified: all rows have the same {names}.")
        if not nugget and (shared := (distances == 0).sum(axis=1) > 1).any():
            raise ModelError(
                f"The covariance is singular: {frame.rows(shared)} have repeated coordinates. "
                "Use nugget=True."
            )
        self.typical_range = np.median(distances[distances > 0]) / 3
        on_range = ("range", f"log-normal with median {self.typical_range:.4g} and log SD 1")
        self.priors = (on_range, ("nugget", "uniform on [0, 1]"))[: self.size]

    def read(self, frame: Frame) -> Array:
        return np.array([frame.numbers(name) for name in self.names]).reshape(-1, len(frame)).T

    def matrix(self, sites: Array, phi: Array) -> Array:
        # Correlations below e⁻²⁰⁰ change nothing, and their products would be slow subnormals.
        R = np.exp(np.maximum(cdist(sites, sites) * -np.exp(-phi[0]) / self.typical_range, -200))
        R *= expit(-phi[1:]).prod()
        np.fill_diagonal(R, 1)
        return R

    def distinct(self, sites: Array) -> tuple[Array, Array]:
        return (sites, np.arange(len(sites))) if self.nugget else super().distinct(sites)

    def log_prior(self, phi: Array) -> Array:
        return -0.5 * phi[0] ** 2 + super().log_prior(phi[1:])

    def draw_prior(self, S: int, rng: np.random.Generator) -> Array:
        return np.vstack([rng.standard_normal(S), super().draw_prior(S, rng)[1:]])

    def named(self, phi: Array) -> dict[str, Variable]:
        named = {"range": Variable(self.typical_range * np.exp(phi[0]))}
        return named | ({"nugget": Variable(expit(phi[1]))} if self.nugget else {})

    def gram(self, W: Array) -> UnitGram:
        """Interpolated between ranges, each of which costs one factorisation for all nuggets."""
        p, upper = W.shape[1], np.triu_indices(W.shape[1])
        nuggets = expit(_NUGGET_LOGITS.nodes) if self.nugget else np.zeros(1)

        def at_range(log_range: float) -> Array:
            # R = QTQᵀ with T tridiagonal, and a nugget only adds to T's diagonal.
            R = self.matrix(self.sites, np.array([log_range]))
            reduced = lapack.dsytrd(R.T, lower=1, lwork=32 * len(R), overwrite_a=1)
            packed, diagonal, beside, tau, _ = reduced
            turned = lapack.dormqr("L", "T", packed[1:, :-1], tau, W[1:], 64 * p)[0]
            turned, rows = np.vstack([W[:1], turned]), []
            for nugget in nuggets:
                T = (1 - nugget) * diagonal + nugget, (1 - nugget) * beside
                pivots, _, solved, failed = lapack.dptsv(*T, turned)
                log_det = np.nan if failed else np.log(pivots).sum()
                rows.append(np.append((turned.T @ solved)[upper], log_det))
            return np.array(rows)

        axes = [_LOG_RANGES, _NUGGET_LOGITS][: self.size]
        interpolate = Interpolator(at_range, axes, len(upper[0]) + 1)

        def evaluate(phi: Array) -> tuple[Array, Array]:
            values = interpolate(phi)
            return values[places(p)], values[-1]

        return evaluate
