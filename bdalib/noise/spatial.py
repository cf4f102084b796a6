"""Spatial errors. One factorisation serves every nugget, and a few ranges serve every draw."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache

import numpy as np
from scipy import linalg
from scipy.linalg import lapack
from scipy.spatial.distance import cdist
from scipy.special import expit

from bdalib.errors import ModelError
from bdalib.frame import Frame
from bdalib.noise.base import Correlation, Noise, Normals, Variable
from bdalib.noise.dense import Dense, UnitGram
from bdalib.numerics import Array
from bdalib.numerics.interpolation import Axis, Interpolator
from bdalib.numerics.stacked import places
from bdalib.progress import progress

# Twelve prior SDs out, where the prior is e⁻⁷², the likelihood is held at its last value.
_LOG_RANGES = Axis(-12, 12, 0.2)
_NUGGET_LOGITS = Axis(-21, 16, 0.4)  # beyond these the likelihood is constant
_DRAWN_RANGES = Axis(-12, 12, 0.4, order=6)  # single errors need fewer digits than their likelihood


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
        R = cdist(sites, sites)
        R *= -np.exp(-phi[0]) / self.typical_range
        np.exp(R.clip(min=-200, out=R), out=R)
        R *= expit(-phi[1:]).prod()
        np.fill_diagonal(R, 1)
        return R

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

        @cache
        def reduce(log_range: float) -> tuple[Array, Array, Array]:
            """R = QTQᵀ with T tridiagonal. Returns T's two diagonals, and QᵀW."""
            R = self.matrix(self.sites, np.array([log_range]))
            packed, diagonal, beside, tau, _ = lapack.dsytrd(R.T, lower=1, lwork=32 * len(R))
            turned = lapack.dormqr("L", "T", packed[1:, :-1], tau, W[1:], 64 * p)[0]
            return diagonal, beside, np.asfortranarray(np.vstack([W[:1], turned]))

        def at_node(log_range: float, logit: float = -np.inf) -> Array:
            (diagonal, beside, turned), nugget = reduce(log_range), expit(logit)
            T = (1 - nugget) * diagonal + nugget, (1 - nugget) * beside
            pivots, _, solved, failed = lapack.dptsv(*T, turned)
            return np.append((turned.T @ solved)[upper], np.nan if failed else np.log(pivots).sum())

        axes = [_LOG_RANGES, _NUGGET_LOGITS][: self.size]
        interpolate = Interpolator(at_node, axes, len(upper[0]) + 1)

        def evaluate(phi: Array) -> tuple[Array, Array]:
            values = interpolate(phi)
            return values[places(p)], values[-1]

        return evaluate

    def _ranges(self, phi: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Some φ with no nugget, each with the draws that it serves, their weights and nuggets."""
        nuggets = expit(phi[1]) if self.nugget else 0 * phi[0]
        log_ranges, (nodes, weights) = _DRAWN_RANGES.nodes, _DRAWN_RANGES.stencil(phi[0])
        own, places = np.unique(phi[0], return_inverse=True)
        if len(own) <= len(np.unique(nodes)):  # so few that each can be exact
            log_ranges, nodes, weights = own, places[:, None], np.ones((len(places), 1))
        for node in progress(np.unique(nodes).tolist(), "Factorising"):
            draws, place = np.nonzero(nodes == node)
            yield log_ranges[node, None], draws, weights[draws, place], nuggets[draws]

    def _eigen(self, sites: Array, point: Array, nuggets: Array) -> tuple[Array, Array]:
        """R's eigenvalues (n, draws) with each nugget, and the eigenvectors that they share."""
        values, U = np.linalg.eigh(self.matrix(sites, point))
        return np.outer(values.clip(0), 1 - nuggets) + nuggets, U

    def _standardised(self, errors: Array, phi: Array, *, given_all: bool) -> tuple[Array, Array]:
        """Whitening is by the symmetric root, so it does not depend on the order of the rows."""
        z, log_sd = np.zeros((2, *errors.T.shape))
        for point, draws, weights, nuggets in self._ranges(phi):
            values, U = self._eigen(self.sites, point, nuggets)
            turned = U.T @ errors.take(draws, axis=1)
            if given_all:
                precision = U**2 @ (1 / values)
                own, log_own = U @ (turned / values) / np.sqrt(precision), -np.log(precision) / 2
            else:
                own, log_own = U @ (turned / np.sqrt(values)), np.log(values).mean(0) / 2
            z[draws] += (weights * own).T
            log_sd[draws] += np.atleast_2d(weights * log_own).T
        return z.T, log_sd.T

    def _krige(self, sites: Array, known: Array, phi: Array, normals: Normals) -> Array:
        """Simulate the old and new errors together, then correct the new by the old ones' gaps."""
        same = np.round(sites / self.typical_range, 9)  # but for rounding
        _, first, codes = np.unique(same, axis=0, return_index=True, return_inverse=True)
        (n, S), sites = known.shape, sites[first]
        smooth, rough = normals((S, len(sites))), normals((S, len(codes)))
        errors = np.zeros((S, len(codes) - n))
        for point, draws, weights, nuggets in self._ranges(phi):
            R = self.matrix(sites, point)
            field = linalg.cholesky(R, lower=True, check_finite=False) @ smooth[draws].T
            drawn = np.sqrt(1 - nuggets) * field[codes] + np.sqrt(nuggets) * rough[draws].T
            if n:
                values, U = self._eigen(self.sites, point, nuggets)
                gap = U.T @ (known.take(draws, axis=1) - drawn[:n])
                drawn[n:] += R[np.ix_(codes[n:], codes[:n])] @ U @ (gap / values) * (1 - nuggets)
            errors[draws] += (weights * drawn[n:]).T
        return np.ascontiguousarray(errors.T)
