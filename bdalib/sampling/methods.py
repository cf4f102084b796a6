"""Choose a sampler for a model, run it, and judge the draws."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bdalib.design.constraints import Constraints
from bdalib.errors import ConvergenceError, ModelError, some
from bdalib.model.elimination import eliminable
from bdalib.model.marginal import Marginal
from bdalib.model.model import Draws, Model
from bdalib.model.noise.independent import Independent
from bdalib.model.one_scale import Diagonal, ScaleFree
from bdalib.model.priors import Horseshoe
from bdalib.model.variables import parameters
from bdalib.numerics import Array
from bdalib.sampling import driver, gibbs
from bdalib.sampling.collapsed import Collapsed
from bdalib.sampling.diagnostics import Diagnostics
from bdalib.sampling.grid import sample_grid
from bdalib.sampling.independence import Independence
from bdalib.sampling.lasso import Lasso
from bdalib.sampling.rounding import require_separable
from bdalib.sampling.shrinkage import shrunk
from bdalib.sampling.truncated import Truncated

SWEEPS = {
    "blockwise": gibbs.blockwise,
    "all-at-once": gibbs.all_at_once,
    "expanded": gibbs.expanded,
}
MAX_MARGINAL_PARAMETERS = 12  # beyond this a fitted proposal is no longer close enough
MAX_THINNING = 256
_ATTEMPTS = 6


class Sample(NamedTuple):
    """Draws stored chain after chain, with how they were made and how good they are."""

    draws: Draws
    algorithm: str
    diagnostics: Diagnostics
    constraint_mass: float | None = None
    diverging: Array | None = None  # (S,), from NUTS


def judge(
    model: Model, draws: Draws, algorithm: str, chains: int, *, repeats: float = np.inf
) -> Sample:
    """Attach the diagnostics of β and the variance parameters."""
    diagnostics = Diagnostics.of(parameters(model, draws), chains, repeats=repeats)
    return Sample(draws, algorithm, diagnostics)


def auto(
    model: Model, constraints: Constraints | None, chains: int, draws: int, rng: Generator
) -> Sample:
    """Return the first sample that passes its diagnostics, from ever longer or different runs."""
    can_sweep = not constraints and (isinstance(model.errors, Independent) or not model.effects)
    attempts = []
    if constraints:
        attempts.append(_constrained(model, constraints, chains, draws, rng))
    elif not can_sweep or _marginal_is_cheap(model):
        attempts.append(_from_marginal(model, chains, draws, rng))
    elif Lasso.applies(model):  # two runs at most, and then Gibbs
        attempts.append(islice(_from_sweeps(_leapfrog, model, chains, draws, rng), 2))
    if (can_sweep and len(model.start) > 1) or model.coefficients.shrunk or not attempts:
        attempts.append(_from_sweeps(_gibbs, model, chains, draws, rng))
    for attempt in attempts:
        try:
            for sample in attempt:
                if sample.diagnostics.passed:
                    return sample
            raise ConvergenceError(
                f"No run reached R-hat < 1.01 and ESS ≥ 400. The last had {sample.diagnostics}. "
                "Ask for more draws, or use tighter priors or a simpler model."
            )
        except ConvergenceError:
            if attempt is attempts[-1]:
                raise
    raise AssertionError("there is always an attempt")


def _marginal_is_cheap(model: Model) -> bool:
    """Whether factorising for each proposal costs less than Gibbs sweeps."""
    if model.coefficients.shrunk or len(model.start) > MAX_MARGINAL_PARAMETERS:
        return False
    if not model.effects:
        return True
    first, k = eliminable(model), model.design.X.shape[1]
    dense = k + sum(effects.size for i, effects in enumerate(model.effects) if i not in first)
    return dense <= max(64, k)


def _from_marginal(model: Model, chains: int, draws: int, rng: Generator) -> Iterator[Sample]:
    marginal: Marginal | Diagonal | ScaleFree
    start = model.start
    if ScaleFree.applies(model):
        marginal, start = ScaleFree(model), start[:-1]
    else:
        marginal = Diagonal(model) if Diagonal.applies(model) else Marginal(model)
    if (d := len(start)) <= 1:
        for _ in range(_ATTEMPTS):
            theta, algorithm = np.empty((0, size := chains * draws)), "exact draws"
            if d:
                theta = sample_grid(marginal.log_density, start[0], size, rng, model.errors.reach)
                algorithm = "a grid on the marginal"
            yield judge(model, marginal.draw(theta, rng), algorithm, chains, repeats=0)
        return
    sampler = Independence(marginal.log_density, start, rng)
    for effort in range(1, _ATTEMPTS + 1):
        # Each proposal brings its coefficients, if even the largest surplus of them is not many.
        if isinstance(marginal, Marginal) and effort * marginal.width * chains * draws < 2e6:
            points, repeats = sampler.run(chains, draws, effort, marginal.density_and_draws)
            drawn = marginal.complete(points[:d], points[d:], rng)
        else:
            points, repeats = sampler.run(chains, draws, effort)
            drawn = marginal.draw(points, rng)
        algorithm = "independence Metropolis on the marginal"
        yield judge(model, drawn, algorithm, chains, repeats=repeats)
        sampler.retry()


def _constrained(
    model: Model, constraints: Constraints, chains: int, draws: int, rng: Generator
) -> Iterator[Sample]:
    marginal = Marginal(model)
    truncated = Truncated(marginal, constraints)
    sampler = Independence(truncated.log_density, model.start, rng, truncated.rank)
    # The mass is a ratio of two integrals. When it is large, the same points serve for both.
    free = Independence(marginal.log_density, model.start, rng).weigh(20_000)
    uniforms = rng.uniform(1e-300, 1, (truncated.rank, 20_000))
    log_share = truncated.log_density(np.vstack([free.points, uniforms]))
    log_share -= marginal.log_density(free.points)
    used = free.weights > 0
    mass = np.average(np.exp(log_share[used]), weights=free.weights[used])
    if mass < 0.05:
        mass = np.exp(sampler.weigh(20_000).log_mass - free.log_mass)
    for effort in range(1, _ATTEMPTS + 1):
        drawn = truncated.draw(sampler.run(chains, draws, effort).points, rng)
        sample = judge(model, drawn, "independence Metropolis inside the constraints", chains)
        yield sample._replace(constraint_mass=min(float(mass), 1.0))
        sampler.retry()


class _Plan(NamedTuple):
    sweep: driver.Sweep
    algorithm: str
    work: int  # roughly, the numbers that one chain's sweep goes through
    least: int = 32  # sweeps of warm-up


def _leapfrog(model: Model) -> _Plan:
    work = model.design.X.shape[1] ** 2 // 10
    return _Plan(Lasso(model), "Hamiltonian moves within Gibbs", work, 24)


def _gibbs(model: Model) -> _Plan:
    k = model.design.X.shape[1]
    work = k**3 // 40 + sum(e.size * (e.shape[0] ** 2 + k) for e in model.effects)
    if model.effects:
        leapfrogs = any(e.parameters > 1 for e in model.effects)  # which need time to be tuned
        return _Plan(Collapsed(model), "collapsed Gibbs", work, 64 if leapfrogs else 32)
    if any(isinstance(prior, Horseshoe) for prior, _ in model.coefficients.shrunk):
        return _Plan(shrunk, "collapsed Gibbs", work)
    return _Plan(gibbs.all_at_once, "Gibbs", work)


def _from_sweeps(
    plan: Callable[[Model], _Plan], model: Model, chains: int, draws: int, rng: Generator
) -> Iterator[Sample]:
    """Each chain is several shorter ones end to end, which NumPy runs at once."""
    sweep, algorithm, work, least = plan(model)
    work += len(model.start) + len(model.design.y) * (not model.errors.fixed_diagonal)
    lanes = min(int(np.clip(8000 // (work + 1), 4, 32)), max(1, draws // 30))
    state = driver.scatter(model, chains * lanes, rng)
    memory = driver.settle(sweep, state, rng, least=least)
    # With many short chains warm-up is much of the work, and thinning makes more of it.
    thin = int(np.clip(round(memory * (0.8 if lanes > 4 else 0.3)), 1, 16))
    run = driver.Run(sweep, state, rng, warmup=0, size=chains * draws, thin=thin)
    while True:
        require_separable(state, run.draws())
        sample = judge(model, run.draws(), algorithm, chains)
        yield sample
        if run.thin >= MAX_THINNING or not np.isfinite(state.theta).all():
            return
        run.lengthen(int(np.clip(np.ceil(1000 / max(sample.diagnostics.least_ess, 1)), 2, 4)))


def teaching(
    model: Model,
    method: str,
    chains: int,
    draws: int,
    rng: Generator,
    *,
    warmup: int,
    initial_sd: float | None,
) -> Sample:
    """Run one of the samplers of §15.5 as it is, and return whatever it gives."""
    if not isinstance(model.errors, Independent) and (model.effects or method == "blockwise"):
        raise ModelError(f"method={method!r} needs independent errors here. Use method='auto'.")
    if model.coefficients.shrunk and method == "blockwise":
        raise ModelError("method='blockwise' cannot honour shrinkage priors. Use method='auto'.")
    for effects in model.effects:
        for block in effects.blocks:
            if not gibbs.is_conjugate(block):
                raise ModelError(
                    f"method={method!r} cannot honour the prior {block.prior} on "
                    f"{some(effects.batch.labels[block.columns])}, which is not conjugate. Give "
                    f"{effects.grouping.name!r} an InverseWishart prior, or use method='auto'."
                )
    state = driver.scatter(model, chains, rng, initial_sd)
    drawn = driver.Run(SWEEPS[method], state, rng, warmup=warmup, size=chains * draws).draws()
    require_separable(state, drawn)
    return judge(model, drawn, f"{method} Gibbs", chains)
