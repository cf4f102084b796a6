"""The one loop that runs every Gibbs sweep."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from bdalib.errors import BEYOND_PRECISION, ConvergenceError
from bdalib.model.model import Draws, Model
from bdalib.model.priors import Horseshoe
from bdalib.numerics import Array
from bdalib.progress import progress

LONGEST_MEMORY = 100  # sweeps, which is what chains that disagree are said to have


class State(NamedTuple):
    """All the unknowns of C chains."""

    theta: Array  # (d, C)
    gamma: Array  # (k, C)
    b: list[Array]  # each batch's coefficients, (K, J, C)
    tau: Array  # (horseshoes, C)
    shrinkage: Array  # (m, C): the prior precision of each lasso or horseshoe coefficient


class Sweep(Protocol):
    """One round of updates. It may change how it works only while `tuning`."""

    def __call__(self, state: State, rng: Generator, *, tuning: bool) -> State: ...


def initial(model: Model, theta: Array) -> State:
    """Chains at some values of θ, with the coefficients at a first fit."""
    shrunk, ones = model.coefficients.shrunk, np.ones(theta.shape[1])
    scales = [prior.scale for prior, rows in shrunk for _ in range(rows.start, rows.stop)]
    horseshoes = [prior.scale for prior, _ in shrunk if isinstance(prior, Horseshoe)]
    b = [np.zeros((*effects.shape, len(ones))) for effects in model.effects]
    gamma = np.zeros((len(model.coefficients.T), len(ones)))
    return State(theta, gamma, b, np.outer(horseshoes, ones), np.outer(scales, ones) ** -2)


def scatter(model: Model, count: int, rng: Generator) -> State:
    """Chains at scattered starting points."""
    return initial(model, model.start[:, None] + rng.uniform(-1, 1, (len(model.start), count)))


def states(sweep: Sweep, state: State, rng: Generator, *, tuning: bool) -> Iterator[State]:
    """The state after each sweep, without end."""
    while True:
        yield (state := sweep(state, rng, tuning=tuning))


def settle(sweep: Sweep, state: State, rng: Generator, *, least: int) -> tuple[State, float]:
    """Warm up for twelve autocorrelation times or 1,000 sweeps. Also returns that time.

    It is judged from the slowest unknown's jumps in the latest half of the sweeps. Chains that
    still drift, or that disagree, make it look long.
    """
    history: list[Array] = []
    goal = least
    while True:
        for _ in progress(range(goal - len(history)), "Warming up"):
            state = sweep(state, rng, tuning=True)
            history.append(np.vstack([state.theta, state.gamma, np.log(state.tau)]))
        recent = np.array(history[goal // 2 :])
        if not np.isfinite(recent).all():
            raise ConvergenceError(BEYOND_PRECISION)
        jumps = (np.diff(recent, axis=0) ** 2).mean(axis=(0, 2))
        memory = float(np.fmin(4 * recent.var(axis=(0, 2)) / jumps - 1, LONGEST_MEMORY).max())
        if goal >= min(12 * memory, 1000):
            return state, memory
        goal = int(np.clip(13 * memory, 1.2 * goal, 2 * goal))


def branch(sweep: Sweep, state: State, rng: Generator, copies: int, *, sweeps: int) -> State:
    """Copy each chain, and run the copies until they have parted. They stay side by side."""
    theta, gamma, tau, shrinkage, *b = (
        x.repeat(copies, axis=-1)
        for x in (state.theta, state.gamma, state.tau, state.shrinkage, *state.b)
    )
    parting = states(sweep, State(theta, gamma, b, tau, shrinkage), rng, tuning=False)
    return next(islice(parting, sweeps, None))


class Chains:
    """Chains that keep `size` draws in all, however long they are run for."""

    def __init__(
        self, sweep: Sweep, state: State, rng: Generator, size: int, thin: int = 1
    ) -> None:
        self.states, self.size, self.thin = states(sweep, state, rng, tuning=False), size, thin
        self.length = -(-size // state.theta.shape[1])
        self.kept = [np.empty((*values.shape, self.length)) for values in _stored(state)]
        self._fill(0)

    def _fill(self, first: int) -> None:
        # Draws are stored 16 at a time, since each store touches a new line of memory.
        for slot in progress(range(first, self.length, 16), "Sampling"):
            stop = self.thin * min(16, self.length - slot)
            recent = [_stored(x) for x in islice(self.states, self.thin - 1, stop, self.thin)]
            for store, values in zip(self.kept, zip(*recent, strict=True), strict=True):
                store[..., slot : slot + 16] = np.moveaxis(np.array(values), 0, -1)

    def lengthen(self, factor: int) -> None:
        """Make the chains `factor` times as long, and keep draws that much further apart."""
        self.thin *= factor
        old = self.length // factor
        for store in self.kept:
            store[..., :old] = store[..., self.length - 1 - factor * np.arange(old)[::-1]]
        self._fill(old)

    def draws(self) -> Draws:
        """The kept draws, chain after chain. They are not copied."""
        total = self.length * self.kept[0].shape[1]
        theta, gamma, tau, *b = (x.reshape(*x.shape[:-2], total) for x in self.kept)
        return Draws(theta, gamma, b, tau).at(slice(self.size))


def _stored(state: State) -> list[Array]:
    return [state.theta, state.gamma, state.tau, *state.b]
