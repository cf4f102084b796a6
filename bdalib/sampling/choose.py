"""Choose the samplers for a model. Each offers a few ever longer runs, until one is verified."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from bdalib import limits
from bdalib.design.constraints import Constraints
from bdalib.engine.conditionals import MANY_COLUMNS, Tables
from bdalib.engine.diagonal import Diagonal
from bdalib.engine.marginal import Engine, Marginal, dense_size
from bdalib.model.model import Draws, Model
from bdalib.model.variables import parameters
from bdalib.numerics import Array
from bdalib.sampling import driver
from bdalib.sampling.collapsed import Collapsed
from bdalib.sampling.grid import sample_grid
from bdalib.sampling.independence import Independence
from bdalib.sampling.jumps import RandomWalk, link_modes
from bdalib.sampling.lasso import Lasso
from bdalib.sampling.modes import LogDensity, Mode, find_modes
from bdalib.sampling.rounding import require_separable
from bdalib.sampling.shear import Shear
from bdalib.sampling.starts import starts
from bdalib.sampling.truncated import Truncated
from bdalib.sampling.verify import Diagnostics, verified

FEW_PARAMETERS = 16  # up to here a fitted proposal beats Gibbs, with one σ
FEW_WITH_SIGMAS = 36  # and up to here if the rest are the σ's of groups
MOST_PARAMETERS = 64  # and up to here it is worth a try when Gibbs fails
SMALL_BLOCK = 64  # dense coefficients, beside a batch, that are cheap to factorise for each draw
MAX_THINNING = 128
_ATTEMPTS = 4
_MASS_POINTS = 20_000
_SWEEP_NUMBERS = 64_000  # with more in each chain's step, further copies of it save no time
_WARMED = 4  # separate warm-ups for each chain
_LEAST_WARMUP = 32  # sweeps
_WORTH_OF_A_DRAW = 0.3  # in effective draws, which the first thinning aims at
_AIMED_ESS = 1000  # of a run that is made longer
_LEAST_LENGTH = 30  # draws from one copy


class Sample(NamedTuple):
    """Draws stored chain after chain, with how they were made and how good they are."""

    draws: Draws
    algorithm: str
    diagnostics: Diagnostics
    constraint_mass: float | None = None
    diverging: Array | None = None  # (S,), from NUTS

    @classmethod
    def of(cls, model: Model, draws: Draws, algorithm: str, chains: int) -> Self:
        """Attach the diagnostics of β and the variance parameters."""
        return cls(draws, algorithm, Diagnostics.of(parameters(model, draws), chains))


class Request(NamedTuple):
    """What every sampler is asked for."""

    model: Model
    constraints: Constraints | None
    chains: int
    draws: int
    rng: Generator


type Sampler = Callable[[Request], Iterator[Sample]]


def samplers(model: Model, constraints: Constraints | None) -> list[Sampler]:
    """The samplers to try, in order."""
    d, dense = len(model.start), dense_size(model)
    small = dense <= (SMALL_BLOCK if model.effects else MANY_COLUMNS)
    few = d - model.noise.sigma_count < FEW_PARAMETERS and d <= FEW_WITH_SIGMAS
    can_sweep = Tables.apply_to(model) and model.noise.is_sparse
    if model.coefficients.shrunk:
        return [gibbs]
    if constraints:
        large = model.effects and can_sweep and not (small and few)
        return [rejection, truncated] if large else [truncated]
    if d <= 1 and (small or not model.effects):
        return [grid]
    if (few and small) or (not can_sweep and d <= MOST_PARAMETERS):
        return [independence, gibbs]
    return [gibbs, independence] if small and d <= MOST_PARAMETERS else [gibbs]


def auto(request: Request) -> Sample:
    """The first run that passes its diagnostics."""
    runs = (sampler(request) for sampler in samplers(request.model, request.constraints))
    return verified(runs, lambda sample: sample.diagnostics)


def grid(request: Request) -> Iterator[Sample]:
    """Independent draws, when θ is one number or none."""
    model, _, chains, draws, rng = request
    engine: Engine = (
        Diagonal(model, Tables(model).unit_gram) if Diagonal.applies(model) else Marginal(model)
    )
    for _ in range(_ATTEMPTS):
        theta, algorithm = np.empty((0, chains * draws)), "exact draws"
        if len(model.start):
            theta = sample_grid(engine.log_density, model.start[0], chains * draws, rng)
            algorithm = "a grid on the marginal"
        yield Sample.of(model, engine.draw(theta, rng), algorithm, chains)


def _modes(log_density: LogDensity, model: Model, rng: Generator) -> list[Mode]:
    if not len(model.start):
        return [Mode(model.start, np.eye(0), 0)]
    return find_modes(log_density, starts(model), rng)


def _runs(samplers: list[Independence], chains: int, draws: int) -> Iterator[Array]:
    """Half of the chains come from each sampler, so that R-hat shows what only one has found."""
    shares = [len(part) for part in np.array_split(range(chains), len(samplers))]
    for effort in (1, 2, 4):
        yield np.hstack(
            [x.run(count, draws, effort) for x, count in zip(samplers, shares, strict=True)]
        )
        latest = [sampler.recent[-1] for sampler in samplers]
        for sampler in samplers:
            sampler.recent = latest
            sampler.adapt()


def independence(request: Request) -> Iterator[Sample]:
    """Independence Metropolis on the marginal density of θ."""
    model, _, chains, draws, rng = request
    engine = Marginal(model)
    modes = _modes(engine.log_density, model, rng)
    shear = Shear([]) if modes[1:] else Shear.at(model, modes[0].centre)
    back = shear.inverse

    def log_density(points: Array) -> Array:
        theta, log_jacobian = back(points)
        return engine.log_density(theta) + log_jacobian

    if shear.blocks:
        modes = find_modes(log_density, shear(modes[0].centre[:, None])[0], rng)
    halves = [Independence(log_density, modes, rng) for _ in range(min(chains, 2))]
    for points in _runs(halves, chains, draws):
        drawn = engine.draw(back(points)[0], rng)
        yield Sample.of(model, drawn, "independence Metropolis on the marginal", chains)


def truncated(request: Request) -> Iterator[Sample]:
    """The same, with the constrained directions of β drawn from truncated normals."""
    model, constraints, chains, draws, rng = request
    assert constraints is not None
    marginal = Marginal(model)
    engine = Truncated(marginal, constraints)

    def at_medians(theta: Array) -> Array:
        return engine.log_density(np.vstack([theta, np.full((engine.rank, theta.shape[1]), 0.5)]))

    engine.anchor(modes := _modes(at_medians, model, rng))
    inside = [
        Independence(engine.log_density, modes, rng, engine.rank) for _ in range(min(chains, 2))
    ]
    # The mass is a ratio of two integrals. When it is large, the same points serve for both.
    free = Independence(marginal.log_density, _modes(marginal.log_density, model, rng), rng)
    whole = free.weigh(int(_MASS_POINTS * (1 - 0.8 * free.efficiency)))
    for points in _runs(inside, chains, draws):
        mass = np.mean([np.exp(x.recent[-1].log_mass - whole.log_mass) for x in inside])
        if mass > 0.5:
            uniforms = rng.uniform(1e-300, 1, (engine.rank, len(whole.weights)))
            used = whole.weights > 0
            log_share = engine.log_density(np.vstack([whole.points, uniforms])) - whole.log_target
            mass = np.average(np.exp(log_share[used]), weights=whole.weights[used])
        algorithm = "independence Metropolis inside the constraints"
        sample = Sample.of(model, engine.draw(points, rng), algorithm, chains)
        yield sample._replace(constraint_mass=min(float(mass), 1.0))


def rejection(request: Request) -> Iterator[Sample]:
    """Those draws of Gibbs that meet the constraints, if a tenth or more do."""
    model, constraints, chains, draws, _ = request
    assert constraints is not None
    mass, size = 1.0, chains * draws
    for _ in range(_ATTEMPTS):
        surplus = int(1.15 * draws / mass)
        numbers = chains * surplus * sum(effects.size for effects in model.effects)
        if mass < 0.1 or 8 * numbers > limits.MAX_ARRAY_BYTES:
            return
        free = verified([gibbs(request._replace(draws=surplus))], lambda x: x.diagnostics).draws
        kept = np.flatnonzero(constraints.hold(model.coefficients.beta(free.gamma)))
        mass = max(len(kept), 1) / (chains * surplus)
        if len(kept) >= size:
            sample = Sample.of(
                model, free.at(kept[:size]), "collapsed Gibbs, with rejection", chains
            )
            yield sample._replace(constraint_mass=mass)


def gibbs(request: Request) -> Iterator[Sample]:
    """A few chains warm up. Each is then copied, and the copies, end to end, make up the draws.

    NumPy runs them all at once, at little more than the cost of one.
    """
    model, _, chains, draws, rng = request
    kind = Lasso if Lasso.suits(model) else Collapsed if Tables.apply_to(model) else RandomWalk
    sweep: driver.Sweep
    sweep = plain = kind(model)
    theta, pieces = starts(model), max(1, draws // _LEAST_LENGTH)
    each = max(min(_WARMED, pieces), -(-theta.shape[1] // chains))
    state = driver.scatter(model, chains * each, rng)
    leapfrogs = any(effects.parameters > 1 for effects in model.effects)  # which need tuning
    least = _LEAST_WARMUP * (2 if leapfrogs else 1)
    if len(theta) and theta.shape[1] > 1:
        state.theta[:, : theta.shape[1]] = theta
        if model.coefficients.extreme_sds[0]:
            # Let the data win first, in the chains with a small σ.
            state.shrinkage[:, state.theta[-1] < model.start[-1] - 0.1] *= 1e-12
        (sweep, state), least = link_modes(model, sweep, state, rng), _LEAST_WARMUP
    state, memory = driver.settle(sweep, state, rng, least=least)
    if memory >= driver.LONGEST_MEMORY and len(theta):  # chains still on their way hid a mode
        sweep, state = link_modes(model, plain, state, rng)
        state, memory = driver.settle(sweep, state, rng, least=least)
    copies = min(pieces, _SWEEP_NUMBERS // _numbers_in_a_step(model)) // each
    if copies > 1:
        state = driver.branch(sweep, state, rng, copies, sweeps=round(3 * memory) + 2)
    thin = int(np.clip(round(_WORTH_OF_A_DRAW * memory), 1, 16))
    run = driver.Chains(sweep, state, rng, chains * draws, thin)
    while True:
        require_separable(model, run.draws())
        yield (sample := Sample.of(model, run.draws(), "collapsed Gibbs", chains))
        factor = np.ceil(_AIMED_ESS / max(sample.diagnostics.least_ess, 1))
        if run.thin * factor > 4 * MAX_THINNING or run.thin >= MAX_THINNING:
            return
        run.lengthen(int(np.clip(factor, 2, 4)))


def _numbers_in_a_step(model: Model) -> int:
    """Roughly, those that one chain goes through for one batch."""
    (n, k), effects = model.design.X.shape, model.effects
    factorising = min(k, MANY_COLUMNS) ** 3 // 40
    levels = sum(x.size * (x.shape[0] ** 2 + k) for x in effects)
    return 1 + (factorising + levels + n * (not model.noise.fixed)) // max(1, len(effects))
