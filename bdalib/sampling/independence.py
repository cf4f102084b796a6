"""Independence Metropolis. No proposal depends on the chain, so all are evaluated in one batch."""

from typing import NamedTuple

import numpy as np

from bdalib.errors import ConvergenceError
from bdalib.numerics import Array
from bdalib.sampling.grid import BEYOND_PRECISION, LogDensity
from bdalib.sampling.mode import find_mode
from bdalib.sampling.proposal import Proposal

_POWER = 0.35  # the proposal's wide part is fitted to this power of the density
_BURN = 10


class Weighted(NamedTuple):
    """Proposals (d, N) with their importance weights (N,), the largest being 1."""

    points: Array
    weights: Array
    log_mass: float  # the estimate of the target's log integral
    log_target: Array  # (N,)


def _ess(weights: Array) -> float:
    """An importance sample's effective size."""
    return float(weights.sum() ** 2 / (weights @ weights))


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
            if self.efficiency > 0.5 or 0.15 < self.efficiency < 1.2 * before:
                break
            size += size // 3 * bool(stage)

    def weigh(self, size: int) -> Weighted:
        """Propose, and weigh against the target."""
        theta, log_q = self.proposal.draw(size, self.rng)
        points = np.vstack([theta, self.rng.uniform(1e-300, 1, (self.uniforms, size))])
        log_target = self.log_density(points)
        log_w = log_target - log_q
        # The defensive tail strays beyond what rounding allows; the bulk must not.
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

    def run(self, chains: int, draws: int, effort: int = 1) -> Array:
        """Nearly independent draws (d + uniforms, chains·draws), chain after chain.

        Rejection comes first: a proposal survives if its weight w exceeds uc, for a uniform u.
        Here c is the largest w/u that does not survive, so just enough do, and given c they are
        independent draws from q·min(w, c). Metropolis among them has the weights max(w, c), and
        so it stays put only at the few that exceed c.

        A proposal with a large share of the weight shows a region that the adaptation missed, in
        which a chain would stick. Then the proposal is refitted and the run repeated.
        """
        count = chains * (draws + _BURN)
        for _ in range(6):
            self.last = sample = self.weigh(int(count * effort * min(1.15 / self.efficiency, 16)))
            priorities = sample.weights / (1 - self.rng.random(len(sample.weights)))
            order = np.argpartition(-priorities, count)
            if (c := priorities[order[count]]) and sample.weights.sum() > min(200, count / 10):
                break
            self._adapt(sample)
        else:
            raise ConvergenceError("The proposal could not be adapted to the posterior.")
        survivors = np.sort(order[:count])
        weights = np.maximum(sample.weights[survivors], c)
        starts = self.rng.choice(count, chains, p=weights / weights.sum())
        hurdles, weights = (weights / self.rng.random(count)).tolist(), weights.tolist()
        visited = []
        for chain, current in enumerate(starts.tolist()):
            path = [
                current := i if hurdles[i] > weights[current] else current
                for i in range(chain * (draws + _BURN), (chain + 1) * (draws + _BURN))
            ]
            visited += path[_BURN:]
        return sample.points.take(survivors[visited], axis=1)

    def retry(self) -> None:
        """Adapt again, to the whole of the last run."""
        self._adapt(self.last)
