"""R-hat and effective sample sizes from ArviZ, and the test that every default run must pass."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from bdalib.errors import ConvergenceError
from bdalib.noise.base import Variable
from bdalib.numerics import Array
from bdalib.numerics.stacked import chunks

MAX_RHAT = 1.01
MIN_ESS = 400


def flatten(variables: Mapping[str, Variable]) -> tuple[list[str], Array]:
    """One label, such as 'beta[x]', and one row of draws for each scalar."""
    labels = [
        label
        for name, v in variables.items()
        for label in ([name] if v.labels is None else [f"{name}[{item}]" for item in v.labels])
    ]
    return labels, np.vstack([v.values for v in variables.values()])


def _normal_scores(x: Array) -> Array:
    """Each scalar's draws replaced by the normal quantiles of their ranks, with ties averaged.

    ArviZ would rank each scalar three times, which takes seconds for a thousand coefficients.
    """
    size, scores = x[0].size, np.empty(x.shape)
    by_rank = ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))  # in steps of a half
    for i, values in enumerate(x):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        scores[i] = by_rank[2 * counts.cumsum() - counts - 1][places]
    return scores


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The rank-normalised split R-hat, and the bulk and tail ESS, of each scalar.

    The tail ESS is the smaller of those of the 5% and 95% quantiles, as Vehtari et al. (2021)
    define it. ArviZ's own default takes other quantiles; it gives these with `prob=(0.05, 0.95)`.
    """

    labels: list[str]
    r_hat: Array
    ess_bulk: Array
    ess_tail: Array

    @classmethod
    def of(cls, variables: Mapping[str, Variable], chains: int) -> Self:
        """Diagnose draws that are stored chain after chain."""
        from arviz_stats.base import array_stats

        labels, x = flatten(variables)
        x, half = x.reshape(len(x), chains, -1), x.shape[1] // chains // 2
        # ArviZ counts a constant as perfectly mixed. Here it is a chain that never moved.
        ranges = np.array([np.ptp(x[..., :half], axis=2), np.ptp(x[..., -half:], axis=2)])
        moved = ((ranges > 0) & np.isfinite(ranges)).all(axis=(0, 2))
        r_hat, (bulk, tail), x = np.full(len(x), np.inf), np.zeros((2, len(x))), x[moved]
        # R-hat compares the halves of chains, or the quarters of a lone one.
        halves = np.concatenate([x[..., :half], x[..., -half:]], axis=1)
        for part in chunks(len(x), x[:1].size):
            rows, scores = np.flatnonzero(moved)[part], _normal_scores(halves[part])
            folded = np.abs(halves[part] - np.median(halves[part], axis=(1, 2), keepdims=True))
            both = np.array([scores, _normal_scores(folded)])
            if chains == 1:
                both = both[..., : half // 2 * 2].reshape(2, len(rows), 4, -1)
            r_hat[rows] = array_stats.rhat(both, method="identity").max(axis=0)
            ends = np.quantile(x[part], (0.05, 0.95), axis=(1, 2), keepdims=True)
            sizes = array_stats.ess(np.array([scores, *(halves[part] <= ends)]), method="identity")
            bulk[rows], tail[rows] = sizes[0], sizes[1:].min(axis=0)
        return cls(labels, r_hat, bulk, tail)

    @property
    def least_ess(self) -> float:
        """The smallest bulk or tail ESS."""
        return float(min(self.ess_bulk.min(), self.ess_tail.min()))

    @property
    def passed(self) -> bool:
        """Whether R-hat < 1.01 and both ESS ≥ 400, for every scalar."""
        return bool(self.r_hat.max() < MAX_RHAT and self.least_ess >= MIN_ESS)

    def __str__(self) -> str:
        worst = self.r_hat.argmax(), self.ess_bulk.argmin(), self.ess_tail.argmin()
        return (
            f"R-hat ≤ {self.r_hat.max():.3f} ({self.labels[worst[0]]}); "
            f"bulk ESS ≥ {self.ess_bulk.min():.0f} ({self.labels[worst[1]]}); "
            f"tail ESS ≥ {self.ess_tail.min():.0f} ({self.labels[worst[2]]})"
        )


def verified[R](samplers: Iterable[Iterable[R]], diagnose: Callable[[R], Diagnostics]) -> R:
    """The first run that passes. Each sampler offers a few ever longer runs, and may give up."""
    failure = ConvergenceError("There is no sampler for this model.")
    for runs in samplers:
        try:
            for run in runs:
                if (diagnostics := diagnose(run)).passed:
                    return run
                failure = ConvergenceError(
                    f"No run reached R-hat < {MAX_RHAT} and ESS ≥ {MIN_ESS}. The last had "
                    f"{diagnostics}. Ask for more draws, or use a simpler model, or priors on the "
                    "scale of the data."
                )
        except ConvergenceError as error:
            failure = error
    raise failure
