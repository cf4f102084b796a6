"""A proposal that learns a posterior's shape: its skew, its bends and its changing spread."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from bdalib.numerics import Array, stacked
from bdalib.sampling.modes import Mode

_GAP, _FAR = 1.25, 1e6
_KNOTS = _GAP * np.arange(-3, 4)  # logits of the quantiles that are matched
_LEVELS, _EXTENDED = expit(_KNOTS), np.r_[-_FAR, _KNOTS, _FAR]
_DF = 4
_SHARES = np.array([0.82, 0.1, 0.08])  # of a map's three kinds of draws
_POINTS_EACH = 20  # that a map is fitted to, for each one that it needs
_POWER = 0.35  # the wide t is fitted to this power of the density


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
class Map:
    """θ_i = centre_i(z₁…z_{i−1}) + spread_i(z₁…z_{i−1}) · g_i(z_i), with g_i piecewise linear.

    Most z are logistic, so the tails are exponential. That is the true tail of log sd when an SD
    has mass near zero. Some z come from a wide t, which covers shoulders. And some θ ignore the map
    and are independent logistic variables, which reach the tails even if the map has lost them.
    """

    slopes: Array  # (2, d, d, 3): of the centres and the log spreads, on each z's features
    centres: Array  # (d, 1)
    quantiles: Array  # (d, knots + 2): g_i at the knots, extended far out
    wide: tuple[Array, Array]  # the t's centre (d,), and the lower factor of its scale matrix
    plain: tuple[Array, Array]  # the centres and scales (d, 1) of the independent variables

    @classmethod
    def around(cls, mode: Mode) -> Self:
        """A first map, a little wider than the normal approximation."""
        d, L = len(mode.centre), 0.65 * np.linalg.qr(mode.B.T, mode="r").T
        L *= np.sign(np.diag(L))
        slopes = np.zeros((2, d, d, 3))
        slopes[0, :, :, 0] = np.tril(L, -1)
        wide = np.zeros(d), 3.5 * np.eye(d)
        plain = mode.centre[:, None], 1.6 * np.linalg.norm(L, axis=1, keepdims=True)
        return cls(slopes, mode.centre[:, None], np.diag(L)[:, None] * _EXTENDED, wide, plain)

    @classmethod
    def fit(cls, theta: Array, weights: Array, wide_weights: Array) -> Self:
        """Fit the map to points (d, N) by weighted regressions, and then the t.

        Both sets of weights add to 1. The features' covariance, which starts as a slight ridge,
        is filled in as each coordinate gets its z.
        """
        d, ridge = len(theta), 0.1 * (weights @ weights)
        slopes, centres = np.zeros((2, d, d, 3)), theta @ weights[:, None]
        plain = centres.copy(), np.sqrt(0.6 * (theta - centres) ** 2 @ wide_weights[:, None])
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
        return cls(slopes, centres, quantiles, (mean, 1.2 * stacked.cholesky(scale)), plain)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points (d, size), the kinds one after another, and their log density."""
        d, (mean, root) = len(self.centres), self.wide
        _, wide, plain = rng.multinomial(size, _SHARES)
        z, others = np.split(logit(rng.random((d, size))), [size - plain], axis=1)
        t = rng.standard_normal((d, wide)) / np.sqrt(rng.chisquare(_DF, wide) / _DF)
        z[:, :wide] = mean[:, None] + root @ t
        pieces, rows = np.clip(z / _GAP + 4, 0, len(_KNOTS)).astype(int), np.arange(d)[:, None]
        anchors, rises = np.maximum(pieces, 1), self._rises[rows, pieces]
        left = self.quantiles[rows, anchors] + rises * (z - _EXTENDED[anchors])
        features = _features(z).reshape(3 * d, size - plain)
        centre, log_spread = self.slopes.reshape(2, d, 3 * d) @ features
        theta = self.centres + centre + np.exp(log_spread) * left
        log_q = self._density(theta, z, np.log(rises.prod(axis=0)) + log_spread.sum(axis=0))
        others = self.plain[0] + self.plain[1] * others
        return np.hstack([theta, others]), np.r_[log_q, self.log_density(others)]

    def log_density(self, theta: Array) -> Array:
        """That of `draw` at any points, found by running the map backwards."""
        d, size = theta.shape
        features, log_slope = np.empty((d, 3, size)), np.zeros(size)
        for i, (g, rises) in enumerate(zip(self.quantiles, self._rises, strict=True)):
            earlier = features[:i].reshape(3 * i, size)
            centre, log_spread = self.slopes[:, i, :i].reshape(2, 3 * i) @ earlier
            left = (theta[i] - self.centres[i] - centre) * np.exp(-log_spread)
            anchors = np.maximum(pieces := g[1:-1].searchsorted(left), 1)
            features[i] = _features(_EXTENDED[anchors] + (left - g[anchors]) / rises[pieces])
            log_slope += log_spread + np.log(rises)[pieces]
        return self._density(theta, features[:, 0], log_slope)

    @property
    def _rises(self) -> Array:
        return np.diff(self.quantiles) / np.diff(_EXTENDED)

    def _density(self, theta: Array, z: Array, log_slope: Array) -> Array:
        """The three kinds' log density together, given z and log |∂θ/∂z|."""
        d, (mean, root) = len(theta), self.wide
        squares = ((np.linalg.inv(root) @ (z - mean[:, None])) ** 2).sum(axis=0)
        log_t = lgamma((_DF + d) / 2) - lgamma(_DF / 2) - d / 2 * np.log(_DF * np.pi)
        log_t -= np.log(np.diag(root)).sum() + (_DF + d) / 2 * np.log1p(squares / _DF)
        plain = _log_logistic((theta - self.plain[0]) / self.plain[1]) - np.log(self.plain[1]).sum()
        kinds = np.array([_log_logistic(z) - log_slope, log_t - log_slope, plain])
        top = np.fmax.reduce(kinds)
        return top + np.log(_SHARES @ np.fmax(np.exp(kinds - top), 0))


def _log_logistic(z: Array) -> Array:
    size = np.abs(z)
    return -size.sum(axis=0) - 2 * np.log((1 + np.exp(-size)).prod(axis=0))


def effective_size(weights: Array) -> float:
    """An importance sample's effective size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _flattened(log_weights: Array, least: float) -> Array:
    """Weights that add to 1, made more even if they rest on fewer than `least` points."""
    weights = softmax(log_weights)
    for _ in range(20):
        if effective_size(weights) >= least:
            break
        weights **= 0.7
    return weights / weights.sum()


@dataclass(frozen=True)
class Proposal:
    """A mixture of maps, one for each mode."""

    maps: list[Map]
    masses: Array

    @classmethod
    def around(cls, modes: list[Mode]) -> Self:
        """A first proposal, from the modes' normal approximations."""
        return cls([Map.around(mode) for mode in modes], softmax([m.log_mass for m in modes]))

    @property
    def shares(self) -> Array:
        """Each map's share of the draws. A light one gets enough to be weighed well."""
        return 0.8 * self.masses + 0.2 / len(self.maps)

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent points (d, size) and their log density."""
        counts, points, log_q = rng.multinomial(size, self.shares), [], []
        for source, count in zip(self.maps, counts, strict=True):
            theta, own = source.draw(count, rng)
            parts = [own if other is source else other.log_density(theta) for other in self.maps]
            points.append(theta)
            log_q.append(np.logaddexp.reduce(np.log(self.shares)[:, None] + parts))
        order = rng.permutation(size)
        return np.hstack(points).take(order, axis=1), np.hstack(log_q)[order]

    def refit(
        self, theta: Array, log_w: Array, log_target: Array, rng: np.random.Generator
    ) -> Self:
        """A step of EM on weighted points: each map is fitted to those that it accounts for."""
        least, claims = 40 + 15 * len(theta), np.zeros((1, len(log_w)))
        if self.maps[1:]:
            claims = np.log(self.shares)[:, None] + [m.log_density(theta) for m in self.maps]
            claims -= np.logaddexp.reduce(claims)
        maps = list(self.maps)
        for i, claim in enumerate(claims):
            if np.count_nonzero(own := claim > -8) > least:
                log_own = (log_w + claim)[own]
                wide = _flattened(log_own + (_POWER - 1) * log_target[own], least)
                weights = _flattened(log_own, least)
                # Points of little weight are thinned out, and those that stay count for more.
                chance = np.minimum(1, _POINTS_EACH * least * (weights + wide) / 2)
                kept = rng.random(len(chance)) < chance
                both = np.array([weights, wide])[:, kept] / chance[kept]
                maps[i] = Map.fit(
                    theta[:, own].compress(kept, axis=1), *(x / x.sum() for x in both)
                )
        return type(self)(maps, softmax(logsumexp(log_w + claims, axis=1)))
