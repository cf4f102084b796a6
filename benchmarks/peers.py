"""The other side: PyMC models of the same posteriors, and nutpie's runs on them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Self

import numpy as np
import nutpie
import pymc as pm
import xarray as xr
from threadpoolctl import threadpool_limits

import bdalib as bda
from bdalib.numerics import Array
from benchmarks.anova_peer import anova_forms
from benchmarks.draws import MEASURED, least_ess, scalars

CORES = 2  # and chains: one a core spends less on warm-up than four would
LEAST_DRAWS = 50


@dataclass(frozen=True)
class Run:
    """One run of nutpie. If it was stopped, its figures are projected to the full length."""

    draws: Array
    ess: float
    warmup_seconds: float
    sampling_seconds: float
    divergences: int
    stopped: bool

    @property
    def rate(self) -> float:
        """ESS per second."""
        return self.ess / (self.warmup_seconds + self.sampling_seconds)


@dataclass(frozen=True)
class Peer:
    """A compiled model, with the way to read our parameters off its posterior."""

    compiled: Any
    compile_seconds: float
    read: Callable[[xr.Dataset], Array]

    @classmethod
    def of(
        cls,
        build: Callable[[], pm.Model],
        names: Sequence[str] = MEASURED,
        read: Callable[[xr.Dataset], Array] = scalars,
    ) -> Self:
        """Build and compile, storing only the variables `names`."""
        start = perf_counter()
        compiled = nutpie.compile_pymc_model(build(), var_names=names)
        return cls(compiled, perf_counter() - start, read)

    @threadpool_limits.wrap(limits=1)  # the chains already fill the cores
    def run(self, seed: int, budget: float, length: int) -> Run | None:
        """`length` draws a chain, by nutpie's defaults. None if `budget` seconds give too few."""
        start, stopped = perf_counter(), False
        sampler = nutpie.sample(
            self.compiled,
            draws=length,
            chains=CORES,
            cores=CORES,
            seed=seed,
            progress_bar=False,
            blocking=False,
        )
        try:
            trace = sampler.wait(timeout=budget)
        except TimeoutError:
            # ArviZ takes a run with no draws yet for one whose axes are swapped.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                trace, stopped = sampler.abort(), True
        seconds = perf_counter() - start

        # A stopped chain is padded with draws of no steps. Time is shared out by gradients.
        steps = trace["sample_stats"]["n_steps"].to_numpy()
        if (kept := int(np.count_nonzero(steps, axis=1).min())) < LEAST_DRAWS:
            return None
        warmup = trace["warmup_sample_stats"]["n_steps"].to_numpy().sum()
        each, stretch = seconds / (warmup + steps.sum()), length / kept
        draws = self.read(trace["posterior"].to_dataset())[..., :kept]
        divergences = int(trace["sample_stats"]["diverging"].sum())
        sampling = each * steps[:, :kept].sum() * stretch
        return Run(draws, least_ess(draws) * stretch, each * warmup, sampling, divergences, stopped)


def forms(result: bda.Fit | bda.Anova) -> dict[str, Callable[[], pm.Model]]:
    """The PyMC models to try: every form that the model has."""
    if isinstance(result, bda.Anova):
        return anova_forms(result)
    if not {"sd", "tau"} & set(result.idata["posterior"]):
        return {"one form": result.to_pymc}
    return {"non-centred": result.to_pymc, "centred": partial(result.to_pymc, centered=True)}
