"""The one loop that runs every Gibbs sweep."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from bdalib.model.model import Draws, Model
from bdalib.numerics import Array
from bdalib.progress import progress
from bdalib.sampling.state import State

type Sweep = Callable[[State, Generator], None]


def scatter(model: Model, count: int, rng: Generator, initial_sd: float | None = None) -> State:
    """Chains at scattered starting points, or with every group SD at `initial_sd`."""
    theta = model.start[:, None] + rng.uniform(-1, 1, (len(model.start), count))
    for effects in model.effects if initial_sd else ():
        for block in effects.blocks:
            scales = np.diag(effects.basis)[block.columns, None]
            theta[block.offset : block.offset + block.K] = np.log(initial_sd / scales)
    return State(model, theta)


def settle(sweep: Sweep, state: State, rng: Generator, *, least: int) -> float:
    """Warm up for twenty autocorrelation times or 1,000 sweeps, and return that time.

    It is judged from the slowest unknown's jumps in the latest half of the sweeps. Chains that
    still drift, or that disagree, make it look long.
    """
    history: list[Array] = []
    goal = least
    while True:
        for _ in progress(range(goal - len(history)), "Warming up"):
            sweep(state, rng)
            history.append(np.vstack([state.theta, state.gamma, np.log(state.tau)]))
        recent = np.array(history[goal // 2 :])
        jumps = (np.diff(recent, axis=0) ** 2).mean(axis=(0, 2))
        memory = float(np.fmin(4 * recent.var(axis=(0, 2)) / jumps - 1, 100).max())
        if goal >= min(20 * memory, 1000):
            return memory
        goal = int(np.clip(22 * memory, 1.2 * goal, 2 * goal))


class Run:
    """Chains that warm up and then keep `size` draws in all, however long they are run for."""

    def __init__(
        self, sweep: Sweep, state: State, rng: Generator, *, warmup: int, size: int, thin: int = 1
    ) -> None:
        self.sweep, self.state, self.rng, self.size, self.thin = sweep, state, rng, size, thin
        self.length = -(-size // state.theta.shape[1])
        self.kept = [np.empty((*values.shape, self.length)) for values in self._current()]
        for _ in progress(range(warmup), "Warming up"):
            sweep(state, rng)
        state.tuning = False
        self._fill(0)

    def _current(self) -> list[Array]:
        return [self.state.theta, self.state.gamma, self.state.tau, *self.state.b]

    def _fill(self, first: int) -> None:
        # Draws are stored 16 at a time, since each store touches a new line of memory.
        recent = [np.empty((16, *values.shape)) for values in self._current()]
        for slot in progress(range(first, self.length), "Sampling"):
            for _ in range(self.thin):
                self.sweep(self.state, self.rng)
            at = (slot - first) % 16
            for store, buffer, values in zip(self.kept, recent, self._current(), strict=True):
                buffer[at] = values
                if at == 15 or slot == self.length - 1:
                    store[..., slot - at : slot + 1] = np.moveaxis(buffer[: at + 1], 0, -1)

    def lengthen(self, factor: int) -> None:
        """Make the chains `factor` times as long, and keep draws that much further apart."""
        self.thin *= factor
        old = self.length // factor
        for store in self.kept:
            store[..., :old] = store[..., self.length - 1 - factor * np.arange(old)[::-1]]
        self._fill(old)

    def draws(self) -> Draws:
        """The kept draws, chain after chain. They are not copied."""
        total = self.length * self.state.theta.shape[1]
        theta, gamma, tau, *b = (
            x.reshape(*x.shape[:-2], total)[..., : self.size] for x in self.kept
        )
        return Draws(theta, gamma, b, tau)
