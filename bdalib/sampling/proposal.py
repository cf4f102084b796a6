"""A proposal that learns a posterior's shape: its skew, its bends and its changing spread."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np
from scipy.special import expit

from bdalib.numerics import Array, stacked

_GAP, _FAR = 1.25, 1e6
_KNOTS = _GAP * np.arange(-3, 4)  # logits of the quantiles that are matched
_LEVELS, _EXTENDED = expit(_KNOTS), np.r_[-_FAR, _KNOTS, _FAR]
_ANCHORS = np.r_[1, 1:8]  # a knot on each piece of g
_DF = 4


def _features(z: Array) -> Array:
    """What a coordinate tells later ones: two terms for their centre and one for their spread."""
    return np.stack([z, np.sqrt(3 + z * z), np.minimum(np.maximum(z, -4), 4)], axis=-2)


def _match(x: Array, weights: Array) -> tuple[Array, Array]:
    """g at the extended knots, which takes a logistic z to the law of x, and each point's z."""
    order, z = x.argsort(), np.empty_like(x)
    x, mass, g = x[order], weights[order], np.empty(len(_EXTENDED))
    g[1:-1] = np.interp(_LEVELS, mass.cumsum() - mass / 2, x)
    g[0] = g[1] - 1.1 * (g[2] - g[1]) * _FAR / _GAP
    g[-1] = g[-2] + 1.1 * (g[-2] - g[-3]) * _FAR / _GAP
    z[order] = np.interp(x, g, _EXTENDED)
    return g, z


@dataclass(frozen=True)
class Proposal:
    """θ_i = centre_i(z₁…z_{i−1}) + spread_i(z₁…z_{i−1}) · g_i(z_i), with g_i piecewise linear.

    Most z are logistic, so the tails are exponential. That is the true tail of log sd when an SD
    has mass near zero, which a normal or t proposal fits badly. The rest come from a wide t, which
    covers the shoulders and minor modes that the map passes over, and in which a chain would stick.
    """

    slopes: Array  # (2, d, d, 3): of the centres and the log spreads, on each z's features
    centres: Array  # (d, 1)
    quantiles: Array  # (d, knots + 2): g_i at the knots, extended far out
    wide: tuple[Array, Array]  # the t's centre (d,), and the lower factor of its scale matrix
    share: float = 0.15  # of the t

    @classmethod
    def around(cls, mode: Array, B: Array) -> Self:
        """A first proposal, a little wider than the normal approximation N(mode, BBᵀ)."""
        d, L = len(mode), 0.65 * np.linalg.qr(B.T, mode="r").T
        L *= np.sign(np.diag(L))
        slopes = np.zeros((2, d, d, 3))
        slopes[0, :, :, 0] = np.tril(L, -1)
        wide = np.zeros(d), 3.5 * np.eye(d)
        return cls(slopes, mode[:, None], np.diag(L)[:, None] * _EXTENDED, wide, share=0.3)

    @classmethod
    def fit(cls, theta: Array, weights: Array, wide_weights: Array) -> Self:
        """Fit the map to points (d, N) by weighted regressions, and then the t.

        Both sets of weights add to 1. The features' covariance, which starts as a slight ridge,
        is filled in as each coordinate gets its z.
        """
        d, ridge = len(theta), 0.1 * (weights @ weights)
        slopes, centres = np.zeros((2, d, d, 3)), theta @ weights[:, None]
        quantiles, z = np.empty((d, len(_EXTENDED))), np.empty_like(theta)
        features, weighted = np.empty((2, d, 3, len(weights)))
        means, cov = np.empty((d, 3)), ridge * np.eye(3 * d).reshape(d, 3, d, 3)

        def regress(target: Array, i: int, terms: slice) -> Array:
            """The slopes on some of the earlier coordinates' features."""
            scores = (weighted[:i, terms] @ target).ravel()
            block = cov[:i, terms, :i, terms].reshape(len(scores), -1)
            return np.linalg.solve(block, scores).reshape(i, -1)

        for i, left in enumerate(theta - centres):
            if i:
                earlier = features[:i].reshape(3 * i, -1)
                slopes[0, i, :i, :2] = regress(left, i, slice(2))
                shift = np.vdot(slopes[0, i, :i], means[:i])
                left -= slopes[0, i, :i].ravel() @ earlier - shift
                centres[i] -= shift
                size = np.abs(left)
                slopes[1, i, :i, 2:] = regress(size, i, slice(2, 3)) / (weights @ size)
                left /= np.exp(slopes[1, i, :i].ravel() @ earlier)
            quantiles[i], z[i] = _match(left, weights)
            features[i] = _features(z[i])
            means[i] = features[i] @ weights
            weighted[i] = (features[i] - means[i, :, None]) * weights
            cov[: i + 1, :, i] += weighted[: i + 1] @ features[i].T
            cov[i, :, :i] = cov[:i, :, i].transpose(2, 0, 1)
        z -= (mean := z @ wide_weights)[:, None]
        scale = (z * wide_weights) @ z.T + np.eye(d)
        return cls(slopes, centres, quantiles, (mean, 1.2 * stacked.cholesky(scale)))

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points (d, size) and their log density."""
        d, (z, log_q) = len(self.centres), self._source(size, rng)
        piece = np.fmin(np.fmax(z / _GAP + 4, 0), len(_KNOTS)).astype(np.intp)
        piece += (len(_KNOTS) + 1) * np.arange(d)[:, None]
        rises = np.diff(self.quantiles) / np.diff(_EXTENDED)
        rise = rises.take(piece)
        left = rise * z + (self.quantiles[:, _ANCHORS] - rises * _EXTENDED[_ANCHORS]).take(piece)
        centre, log_spread = self.slopes.reshape(2, d, 3 * d) @ _features(z).reshape(3 * d, size)
        log_q -= np.log(rise.prod(axis=0)) + log_spread.sum(axis=0)
        return self.centres + centre + np.exp(log_spread) * left, log_q

    def _source(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The z (d, size) and their log density."""
        (mean, root), d = self.wide, len(self.centres)
        u, wide = rng.random((d, size)), np.flatnonzero(rng.random(size) < self.share)
        z = np.log(u / (1 - u))
        t = rng.standard_normal((d, len(wide))) / np.sqrt(rng.chisquare(_DF, len(wide)) / _DF)
        z[:, wide] = mean[:, None] + root @ t

        white, tails = np.linalg.inv(root) @ (z - mean[:, None]), np.exp(-np.abs(z))
        log_t = lgamma((_DF + d) / 2) - lgamma(_DF / 2) - d / 2 * np.log(_DF * np.pi)
        log_t -= np.log(np.diag(root)).sum()
        log_t -= (_DF + d) / 2 * np.log1p(np.einsum("is,is->s", white, white) / _DF)
        logistic = (tails / (1 + tails) ** 2).prod(axis=0)
        return z, np.log(self.share * np.exp(log_t) + (1 - self.share) * logistic)
