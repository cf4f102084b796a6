"""Independence Metropolis. No proposal depends on the chain, so all are evaluated in one batch."""

from typing import NamedTuple

import numpy as np

from bdalib.errors import BEYOND_PRECISION, ConvergenceError
from bdalib.numerics import Array
from bdalib.sampling.modes import LogDensity, Mode
from bdalib.sampling.proposal import Proposal, effective_size

_BURN = 10
_GOOD, _USABLE = 0.5, 0.25  # efficiencies: an importance sample's effective size over its size


class Weighted(NamedTuple):
    """Proposals (d + uniforms, N) with their importance weights (N,), the largest being 1."""

    points: Array
    weights: Array
    log_mass: float  # the estimate of the target's log integral
    log_target: Array  # (N,)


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


class Independence:
    """Samples a density of d parameters followed by `uniforms` numbers in (0, 1).

    The proposal adapts to the parameters only. It is fixed before each run, so the chains of any
    one run are exact Metropolis chains.
    """

    def __init__(
        self,
        log_density: LogDensity,
        modes: list[Mode],
        rng: np.random.Generator,
        uniforms: int = 0,
    ) -> None:
        self.log_density, self.rng, self.uniforms = log_density, rng, uniforms
        self.proposal, self.d = Proposal.around(modes), len(modes[0].centre)
        self.efficiency = 0.0
        self.recent: list[Weighted] = []
        size = (500 + 100 * self.d) * min(len(modes), 4)
        for stage in range(7):
            before, sample = self.efficiency, self.weigh(size)
            self.efficiency = effective_size(sample.weights) / size
            self.adapt()
            if self.efficiency > _GOOD or (stage > 1 and _USABLE < self.efficiency < 1.25 * before):
                break
            size += size // 4 * bool(stage)

    def weigh(self, size: int) -> Weighted:
        """Propose, and weigh against the target."""
        theta, log_q = self.proposal.draw(size, self.rng)
        points = np.vstack([theta, self.rng.uniform(1e-300, 1, (self.uniforms, size))])
        log_target = self.log_density(points)
        log_w = log_target - log_q
        # The proposal's wide parts stray beyond what rounding allows; the bulk must not.
        unknown = np.isnan(log_w)
        if unknown.all() or (self.efficiency > _USABLE and unknown.mean() > 0.15):
            raise ConvergenceError(BEYOND_PRECISION)
        log_w[unknown] = -np.inf
        if not np.isfinite(top := log_w.max()):
            raise ConvergenceError("No proposal fell where the posterior is positive.")
        weights = np.exp(log_w - top)
        sample = Weighted(points, weights, top + np.log(weights.mean()), log_target)
        self.recent = [*self.recent[-1:], sample]
        return sample

    def adapt(self) -> None:
        """Refit the proposal to the recent samples, each counting for its effective size."""
        weights = np.hstack(
            [x.weights * x.weights.sum() / (x.weights @ x.weights) for x in self.recent]
        )
        if self.d and (used := weights > 0).any():
            theta = np.hstack([x.points[: self.d] for x in self.recent])[:, used]
            log_target = np.hstack([x.log_target for x in self.recent])[used]
            self.proposal = self.proposal.refit(theta, np.log(weights[used]), log_target, self.rng)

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
        for _ in range(2):
            sample = self.weigh(int(effort * np.clip(1 / self.efficiency, 1.5, 8) * count))
            priorities = sample.weights / (1 - self.rng.random(len(sample.weights)))
            order = np.argpartition(-priorities, count)
            if (c := priorities[order[count]]) and sample.weights.sum() > min(150, count / 10):
                break
            self.adapt()
        if not c:
            raise ConvergenceError("The proposal could not be adapted to the posterior.")
        weights = np.maximum(sample.weights[survivors := np.sort(order[:count])], c)
        # Each chain starts from a survivor that is chosen by weight.
        at = np.arange(count).reshape(chains, -1)
        at[:, 0] = weights.cumsum().searchsorted(self.rng.uniform(0, weights.sum(), chains))
        at = survivors[at.clip(max=count - 1)]
        path = _metropolis(np.maximum(sample.weights[at], c), self.rng)[:, _BURN:]
        points = sample.points.take(at.take(path).ravel(), axis=1)
        if np.isnan(sample.log_target).any():
            self._require_room(points[:, :: 1 + count // 500])
        return points

    def _require_room(self, points: Array) -> None:
        """Refuse draws that come up to where rounding hides the density, and so may be cut off."""
        theta = points[: self.d]
        stretched = theta + (theta - theta.mean(axis=1, keepdims=True)) / 2
        if np.isnan(self.log_density(np.vstack([stretched, points[self.d :]]))).mean() > 0.02:
            raise ConvergenceError(BEYOND_PRECISION)
