"""Independence Metropolis. No proposal depends on the chain, so all are evaluated in one batch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bdalib.errors import ConvergenceError
from bdalib.numerics import Array
from bdalib.sampling.grid import BEYOND_PRECISION, LogDensity
from bdalib.sampling.mode import find_mode
from bdalib.sampling.proposal import Proposal

# Points ↦ their log density in a first row, above exact draws of other unknowns given each.
type Joint = Callable[[Array, np.random.Generator], Array]

_POWER = 0.35  # the proposal's wide part is fitted to this power of the density
_BURN = 10


class Weighted(NamedTuple):
    """Proposals (d, N) with their importance weights (N,), the largest being 1."""

    points: Array
    weights: Array
    log_mass: float  # the estimate of the target's log integral
    log_target: Array  # (N,)


class Chains(NamedTuple):
    """Draws, chain after chain."""

    points: Array  # (d + uniforms + what was drawn with them, chains·draws)
    repeats: int  # the ordered pairs of them that are one proposal, held


def _ess(weights: Array) -> float:
    """An importance sample's effective size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _metropolis(weights: Array, rng: np.random.Generator) -> Array:
    """The flat index that each chain holds after each proposal, given their weights (C, N)."""
    hurdles, path = (weights / rng.random(weights.shape)).ravel(), np.arange(weights.size)
    hurdles[:: weights.shape[1]] = np.inf  # the first of each chain
    # Few proposals are refused, so only the places where a run of refusals can start are visited.
    for held in np.flatnonzero(weights.ravel()[:-1] > hurdles[1:]).tolist():
        step = held + 1
        while path[held] == held and step < len(path) and hurdles[step] < weights.flat[held]:
            path[step], step = held, step + 1
    return path.reshape(weights.shape)


def _flattened(log_weights: Array, least: float) -> Array:
    """Weights that add to 1, made more even if they rest on fewer than `least` points."""
    weights = np.exp(log_weights - log_weights.max())
    for _ in range(20):
        if _ess(weights) >= least:
            break
        weights **= 0.7
    return weights / weights.sum()


class Independence:
    """Samples a density of d parameters followed by `uniforms` numbers in (0, 1).

    The proposal adapts to the parameters only. It is fixed before each run, so the chains of any
    one run are exact Metropolis chains.
    """

    def __init__(
        self, log_density: LogDensity, start: Array, rng: np.random.Generator, uniforms: int = 0
    ) -> None:
        self.log_density, self.rng, self.uniforms, self.d = log_density, rng, uniforms, len(start)

        def at_medians(theta: Array) -> Array:
            return log_density(np.vstack([theta, np.full((uniforms, theta.shape[1]), 0.5)]))

        mode, B = find_mode(at_medians, start, rng) if self.d else (start, np.empty((0, 0)))
        self.proposal, self.efficiency = Proposal.around(mode, B), 0.0
        size = 600 + 150 * self.d
        for stage in range(12):
            before = self.efficiency
            self._adapt(self.weigh(size))
            if self.efficiency > 0.6 or 0.15 < self.efficiency < 1.2 * before:
                break
            size += size // 3 * bool(stage)

    def weigh(self, size: int, joint: Joint | None = None) -> Weighted:
        """Propose, and weigh against the target."""
        theta, log_q = self.proposal.draw(size, self.rng)
        points = np.vstack([theta, self.rng.uniform(1e-300, 1, (self.uniforms, size))])
        if joint:
            found = joint(points, self.rng)
            log_target, points = found[0], np.vstack([points, found[1:]])
        else:
            log_target = self.log_density(points)
        log_w = log_target - log_q
        # The proposal's wide part strays beyond what rounding allows; the bulk must not.
        unknown = np.isnan(log_w)
        if unknown.all() or (self.efficiency > 0.15 and unknown.mean() > 0.05):
            raise ConvergenceError(BEYOND_PRECISION)
        log_w[unknown] = -np.inf
        if not np.isfinite(top := log_w.max()):
            raise ConvergenceError("No proposal fell where the posterior is positive.")
        weights = np.exp(log_w - top)
        return Weighted(points, weights, top + np.log(weights.mean()), log_target)

    def _adapt(self, sample: Weighted) -> None:
        """Refit the proposal."""
        self.efficiency, used = _ess(sample.weights) / len(sample.weights), sample.weights > 0
        log_w, least = np.log(sample.weights[used]), 40 + 15 * self.d
        if len(log_w) > least:
            wide = _flattened(log_w + (_POWER - 1) * sample.log_target[used], least)
            theta = sample.points[: self.d].compress(used, axis=1)
            self.proposal = Proposal.fit(theta, _flattened(log_w, least), wide)

    def run(self, chains: int, draws: int, effort: int = 1, joint: Joint | None = None) -> Chains:
        """Nearly independent draws.

        Rejection comes first: a proposal survives if its weight w exceeds uc, for a uniform u.
        Here c is the largest w/u that does not survive, so just enough do, and given c they are
        independent draws from q·min(w, c). Metropolis among them has the weights max(w, c), and
        so it stays put only at the few that exceed c.

        A proposal with a large share of the weight shows a region that the adaptation missed, in
        which a chain would stick. Then the proposal is refitted and the run repeated.
        """
        count = chains * (draws + _BURN)
        for _ in range(6):
            surplus = effort * np.clip(1.25 / self.efficiency, 1.75, 16)
            self.last = sample = self.weigh(int(surplus * count), joint)
            priorities = sample.weights / (1 - self.rng.random(len(sample.weights)))
            order = np.argpartition(-priorities, count)
            if (c := priorities[order[count]]) and sample.weights.sum() > min(200, count / 10):
                break
            self._adapt(sample)
        else:
            raise ConvergenceError("The proposal could not be adapted to the posterior.")
        weights = np.maximum(sample.weights[survivors := np.sort(order[:count])], c)
        # Each chain starts from a survivor that is chosen by weight.
        at = np.arange(count).reshape(chains, -1)
        at[:, 0] = weights.cumsum().searchsorted(self.rng.uniform(0, weights.sum(), chains))
        at = survivors[at.clip(max=count - 1)]
        path = _metropolis(np.maximum(sample.weights[at], c), self.rng)[:, _BURN:]
        stays = np.bincount(visited := at.take(path).ravel())
        points = sample.points.take(visited, axis=1)
        if np.isnan(sample.log_target).any():
            self._require_room(points[: self.d + self.uniforms, :: 1 + count // 500])
        return Chains(points, int(stays @ (stays - 1)))

    def _require_room(self, points: Array) -> None:
        """Refuse draws that come up to where rounding hides the density, and so may be cut off."""
        theta = points[: self.d]
        stretched = theta + (theta - theta.mean(axis=1, keepdims=True)) / 2
        if np.isnan(self.log_density(np.vstack([stretched, points[self.d :]]))).mean() > 0.02:
            raise ConvergenceError(BEYOND_PRECISION)

    def retry(self) -> None:
        """Adapt again, to the whole of the last run."""
        self._adapt(self.last)
