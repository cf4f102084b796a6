"""All of a model's noise: Σ_y = D^(1/2) R D^(1/2), where D is σ² times the variance factors."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from bdalib.design.design import Grouping, combine, indicators, varying_columns
from bdalib.errors import ModelError
from bdalib.frame import Frame
from bdalib.noise.base import (
    Correlation,
    Noise,
    Normals,
    Observed,
    Scale,
    Sparse,
    Standardised,
    Variable,
)
from bdalib.noise.dense import Dense
from bdalib.noise.terms import Terms
from bdalib.numerics import Array
from bdalib.numerics.interpolation import condense
from bdalib.numerics.parallel import each
from bdalib.numerics.stacked import MAX_TABLE, chunks, row_blocks

# (σ (G, S), φ (size, S)) ↦ (WᵀΣ_y⁻¹W (p, p, S), log|Σ_y| (S,)), for a matrix W fixed earlier.
type Gram = Callable[[Array, Array], tuple[Array, Array]]

_MANY_STRATA = 1000
_NODE_SPACING = 0.05  # of a variance's predictor


class NoiseModel:
    """Any variance models and at most one correlation model, applied to a frame.

    Its parameters are σ, with a row for each of `sigma_groups` and fixed at 1 if `known_scale`, and
    φ, which holds each part's own in turn. Rows whose variances differ only by their fixed weights
    form a stratum.
    """

    def __init__(self, frame: Frame, noise: Noise | Sequence[Noise] | None = None) -> None:
        given: Any = [] if noise is None else noise
        listed = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(item, Noise) for item in listed):
            raise ModelError(
                f"noise must be one of bdalib.noise, such as Weights('w'), or a list of them, not "
                f"{noise}."
            )
        self.frame, parts = frame, [item.bind(frame) for item in listed]
        self.scales = [part for part in parts if isinstance(part, Scale)]
        correlations = [part for part in parts if isinstance(part, Correlation)]
        groups = [scale.sigma_groups for scale in self.scales if scale.sigma_groups is not None]
        if correlations[1:] or groups[1:]:
            raise ModelError(
                "A list of noise models can hold one correlation model and one GroupVariances at "
                "most. For a second factor of the variance, use LogVariance."
            )
        self.parts = [*self.scales, *correlations]
        self.correlation = correlations[0] if correlations else None
        self.sigma_groups = groups[0] if groups else None
        self.known_scale = any(part.known_scale for part in parts) and not groups
        self.sigma_count = len(groups[0]) if groups else int(not self.known_scale)
        self.starts = [0, *accumulate(part.size for part in self.parts)]
        self.size = self.starts[-1]

        self.weights = self._weights(frame)
        predictors = [scale.predictors(frame) for scale in self.scales]
        self.strata = combine([column for x in predictors for column in x.T], len(frame))
        self.counts = np.bincount(self.strata)
        example = np.empty(len(self.counts), dtype=int)
        example[self.strata] = np.arange(len(frame))
        self.predictors = [x[example] for x in predictors]
        #: Each stratum's row of σ.
        self.groups = groups[0].codes[example] if groups else np.zeros_like(example)
        #: Whether Σ_y is σ² times a known diagonal.
        self.fixed = len(self.counts) == 1 and self.correlation is None
        self._require_identified()

    def _weights(self, frame: Frame) -> Array:
        weights = np.ones(len(frame))
        for scale in self.scales:
            weights *= scale.weights(frame)
        return weights

    def _require_identified(self) -> None:
        """Each parameter must change the variances in a way that the others cannot."""
        if not (size := sum(scale.size for scale in self.scales)):
            return
        points = np.full((self.size, size), 0.3)
        changes = [
            self.log_variance(np.ones((self.groups.max() + 1, size)), points + step)
            for step in (0, 0.01 * np.eye(self.size, size))
        ]
        change = changes[1] - changes[0]
        if not self.known_scale:  # take out what each σ can do
            for column in change.T:
                column -= (np.bincount(self.groups, column) / np.bincount(self.groups))[self.groups]
        if np.linalg.matrix_rank(change, tol=1e-9 * np.sqrt(len(change))) < size:
            raise ModelError(
                "The variances are not identified: one of their terms repeats another, or is "
                "constant wherever σ is. Leave it out."
            )

    def split(self, phi: Array) -> list[Array]:
        """Each part's rows of φ, the correlation's last."""
        return [phi[start:stop] for start, stop in pairwise(self.starts)]

    def log_prior(self, phi: Array) -> Array:
        """The log prior density (S,) of φ."""
        densities = (part.log_prior(x) for part, x in zip(self.parts, self.split(phi), strict=True))
        return sum(densities, np.zeros(phi.shape[1]))

    def named(self, phi: Array) -> dict[str, Variable]:
        """The parameters that φ stands for. A second `phi` is `phi2`."""
        found: dict[str, Variable] = {}
        for i, (part, own) in enumerate(zip(self.parts, self.split(phi), strict=True)):
            suffix = self.suffix(i)
            for name, (values, dim, labels) in part.named(own).items():
                found[name + suffix] = Variable(values, dim and dim + suffix, labels)
        return found

    def suffix(self, index: int) -> str:
        """What tells a variance function's φ from those of earlier ones."""
        earlier = sum(bool(scale.size) for scale in self.scales[:index])
        return str(earlier + 1) if earlier and index < len(self.scales) else ""

    def log_variance(
        self, sigma: Array, phi: Array, predictors: list[Array] | None = None
    ) -> Array:
        """log D (strata, S) without the fixed weights, or the same at other predictors."""
        total, by_group = 0 * sigma[:1], 2 * np.log(sigma)
        given = self.predictors if predictors is None else predictors
        for scale, x, own in zip(self.scales, given, self.split(phi), strict=False):
            total = total + scale.log_variance(x, own)
            if scale.sigma_groups is not None:
                by_group = by_group[x[:, 0]]
        return total + by_group

    def _sds(self, sigma: Array, phi: Array) -> Callable[[Array], tuple[Array, Array]]:
        """Observed rows ↦ D^(−1/2) and log D^(1/2) there, which broadcast to (rows, S)."""

        @lru_cache(4)  # one block of rows has the strata of the last, as a rule
        def by_stratum(*strata: int) -> tuple[Array, Array]:
            log_sd = self.log_variance(sigma, phi, [x[list(strata)] for x in self.predictors]) / 2
            return np.exp(-log_sd), log_sd

        def at(rows: Array) -> tuple[Array, Array]:
            if len(self.counts) == 1:
                inverse, log_sd = by_stratum(0)
            else:
                used, places = np.unique(self.strata[rows], return_inverse=True)
                inverse, log_sd = (x[places] for x in by_stratum(*used.tolist()))
            if ((weights := self.weights[rows, None]) == 1).all():
                return inverse, log_sd
            return inverse * np.sqrt(weights), log_sd - np.log(weights) / 2

        return at

    def _scaled(self, observed: Observed, sigma: Array, phi: Array) -> Observed:
        sds = self._sds(sigma, phi)
        return lambda rows: observed(rows) * sds(rows)[0]

    def standardise(
        self, observed: Observed, sigma: Array, phi: Array, *, given_all: bool = False
    ) -> Standardised:
        """As in `Correlation`, for the whole of Σ_y."""
        sds, scaled, unit = self._sds(sigma, phi), self._scaled(observed, sigma, phi), None
        if self.correlation is not None:
            unit = self.correlation.standardise(scaled, self.split(phi)[-1], given_all=given_all)

        def at(rows: Array) -> tuple[Array, Array]:
            inverse, log_sd = sds(rows)
            z, total = unit(rows) if unit else (observed(rows) * inverse, 0)
            total += log_sd
            return z, np.broadcast_to(total, z.shape)

        return at

    def whiten(self, values: Array, sigma: Array, phi: Array) -> tuple[Array, Array]:
        """Σ_y^(−1/2) times each column of values (n, m), as (n, m, S), and log|Σ_y| (S,)."""
        inverse, log_sd = self._sds(sigma, phi)(np.arange(len(values)))
        white, shares = values[..., None] * inverse[:, None], np.zeros((len(values), 1))
        if self.correlation is not None:
            white, shares = self.correlation.whiten(white, self.split(phi)[-1])
        return white, 2 * (log_sd + shares).sum(axis=0)

    def predict(
        self, new: Frame, sigma: Array, phi: Array, observed: Observed | None, normals: Normals
    ) -> Array:
        """Errors (m, S) for new rows, given the observed errors or else afresh."""
        predictors, S = [scale.predictors(new) for scale in self.scales], sigma.shape[1]
        roots = np.sqrt(self._weights(new))[:, None]
        if self.correlation is None:
            errors = normals((len(new), S))
        else:
            scaled = observed and self._scaled(observed, sigma, phi)
            errors = self.correlation.predict(new, self.split(phi)[-1], scaled, normals)

        def rescale(rows: slice) -> None:
            sd = np.exp(self.log_variance(sigma, phi, [x[rows] for x in predictors]) / 2)
            errors[rows] *= sd if (roots[rows] == 1).all() else sd / roots[rows]

        each(rescale, row_blocks(len(new), S), "Predicting")
        return errors

    @property
    def is_sparse(self) -> bool:
        """Whether Σ_y⁻¹ has `terms`."""
        return not isinstance(self.correlation, Dense)

    def separates(self, grouping: Grouping) -> bool:
        """Whether there are terms, and none of them joins two levels of a grouping."""
        if self.correlation is None:
            return True
        own = self.correlation.grouping
        return self.is_sparse and own is not None and own.parents(grouping) is not None

    @cached_property
    def _unit_terms(self) -> Terms:
        assert isinstance(self.correlation, Sparse)
        return self.correlation.terms()

    @cached_property
    def _terms(self) -> tuple[Terms, Array]:
        root = sparse.diags_array(np.sqrt(self.weights), format="csr")
        if not isinstance(self.correlation, Sparse):
            count = len(self.counts)
            return Terms(root, root, self.strata, count), np.outer([0, 1, 1], np.arange(count))
        own = self._unit_terms
        terms = Terms(own.left @ root, own.right @ root, own.term, own.count)
        if len(self.counts) == 1:
            return terms, np.outer([1, 0, 0], np.arange(own.count))
        return terms.split(self.strata)

    @property
    def terms(self) -> Terms:
        """The fixed parts of Σ_y⁻¹."""
        return self._terms[0]

    @cached_property
    def term_groups(self) -> Array:
        """Each term's row of σ, or all zeros if some term joins two groups."""
        left, right = self.groups[self._terms[1][1:]]
        return left if np.array_equal(left, right) else 0 * left

    @cached_property
    def _log_det_weights(self) -> float:
        return float(np.log(self.weights).sum())

    def term_weights(self, sigma: Array, phi: Array) -> tuple[Array, Array]:
        """The terms' weights (T, S), and log|Σ_y| (S,)."""
        log_v = self.log_variance(sigma, phi)
        log_det = self.counts @ log_v - self._log_det_weights
        if not isinstance(self.correlation, Sparse):
            return np.exp(-log_v), log_det
        (term, left, right), root = self._terms[1], np.exp(-log_v / 2)
        weights, shares = self.correlation.term_weights(self.split(phi)[-1])
        return weights[term] * root[left] * root[right], log_det + self._unit_terms.sizes @ shares

    def log_det_by(self, grouping: Grouping) -> Callable[[Array, Array], Array]:
        """(σ, φ) ↦ each level's share (J, S) of log|Σ_y|, for a grouping that it `separates`."""
        codes, J = grouping.codes, len(grouping)
        strata = indicators(codes, J).T @ indicators(self.strata, len(self.counts))
        fixed = np.bincount(codes, np.log(self.weights))[:, None]
        if not isinstance(correlation := self.correlation, Sparse):
            return lambda sigma, phi: strata @ self.log_variance(sigma, phi) - fixed
        own = self._unit_terms
        pieces = indicators(own.levels(grouping), J).T @ indicators(own.term, own.count)

        def log_det(sigma: Array, phi: Array) -> Array:
            shares = correlation.term_weights(self.split(phi)[-1])[1]
            return strata @ self.log_variance(sigma, phi) - fixed + pieces @ shares

        return log_det

    def gram(self, W: Array) -> Gram:
        """Go through the rows of W (n, p) once, so that later evaluations need not."""
        strata, p = len(self.counts), W.shape[1]
        if isinstance(self.correlation, Dense):
            return self._dense_gram(self.correlation, W)
        smooth = self.correlation is None and len(self.scales) == self.size == 1
        if smooth and strata > min(_MANY_STRATA, MAX_TABLE // p**2):
            return self._condensed_gram(W)
        if self.terms.count * p * p > MAX_TABLE:
            return self._whitened_gram(W)
        tables = self.terms.tables(W)

        def gram(sigma: Array, phi: Array) -> tuple[Array, Array]:
            weights, log_det = self.term_weights(sigma, phi)
            return np.tensordot(tables, weights, 1), log_det

        return _in_chunks(gram, 5 * self.terms.count)

    def _whitened_gram(self, W: Array) -> Gram:
        """The plain way, which every other must equal: whiten the rows anew for each θ."""

        def gram(sigma: Array, phi: Array) -> tuple[Array, Array]:
            white, log_det = self.whiten(W, sigma, phi)
            white = np.ascontiguousarray(white.T)
            return (white @ white.mT).T, log_det

        return _in_chunks(gram, W.size)

    def _condensed_gram(self, W: Array) -> Gram:
        """A variance that is smooth in one predictor needs only a few hundred values of it."""
        x, root = self.predictors[0][self.strata, 0], np.sqrt(self.weights)[:, None]
        nodes, counts, tables = condense(x, W * root, _NODE_SPACING)

        def gram(sigma: Array, phi: Array) -> tuple[Array, Array]:
            log_v = self.log_variance(sigma, phi, [nodes[:, None]])
            too_steep = np.abs(log_v[1] - log_v[0]) > 1  # for the nodes to follow
            log_det = np.where(too_steep, np.nan, counts @ log_v - self._log_det_weights)
            return np.tensordot(tables, np.exp(-log_v), 1), log_det

        return _in_chunks(gram, 5 * len(nodes))

    def _dense_gram(self, correlation: Dense, W: Array) -> Gram:
        """Give each stratum columns of its own, so that D can be applied after R⁻¹."""
        strata, p = len(self.counts), W.shape[1]
        if strata > 1 and strata * p > correlation.MAX_COLUMNS:
            return self._whitened_gram(W)
        root = np.sqrt(self.weights)[:, None]
        unit = correlation.gram(varying_columns(self.strata, W * root, strata).toarray())

        def gram(sigma: Array, phi: Array) -> tuple[Array, Array]:
            log_v, (wide, log_det) = self.log_variance(sigma, phi), unit(self.split(phi)[-1])
            scales = np.exp(-(log_v[:, None] + log_v) / 2)
            result = np.einsum(
                "agbh...,gh...->ab...", wide.reshape(p, strata, p, strata, -1), scales
            )
            return result, log_det + self.counts @ log_v - self._log_det_weights

        return _in_chunks(gram, (strata * p) ** 2)


def _in_chunks(gram: Gram, work: int) -> Gram:
    """The same function, a few θ at a time, if each takes `work` numbers."""

    def chunked(sigma: Array, phi: Array) -> tuple[Array, Array]:
        parts = [gram(sigma[:, part], phi[:, part]) for part in chunks(sigma.shape[1], work)]
        if len(parts) == 1:
            return parts[0]
        grams, log_dets = zip(*parts, strict=True)
        return np.concatenate(grams, axis=-1), np.concatenate(log_dets)

    return chunked
