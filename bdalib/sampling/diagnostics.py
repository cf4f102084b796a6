"""R-hat and effective sample sizes, from ArviZ."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri

from bdalib.model.noise.base import Variable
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


@cache
def _normal_scores(count: int) -> Array:
    """The normal scores of the ranks 1, 1.5, 2, …, count."""
    return ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))


def _scores(ordered: Array) -> Array:
    """The normal scores of sorted values, with ties at their average rank."""
    scores, rises = _normal_scores(len(ordered)), ordered[1:] != ordered[:-1]
    if rises.all():
        return scores[::2]
    starts = np.concatenate([[True], rises, [True]]).nonzero()[0]
    return scores[starts[:-1] + starts[1:] - 1].repeat(starts[1:] - starts[:-1])


def _transform(values: Array) -> Array:
    """The normal scores of the distances from the median and of the values, and the two tails."""
    result, n = np.empty((4, len(values))), len(values)
    order = values.argsort()
    ordered = values[order]
    distances = np.abs(ordered - (ordered[n // 2 - 1] + ordered[n // 2]) / 2)
    folded = distances.argsort(kind="stable")  # which only has to merge two sorted runs
    result[0][order[folded]], result[1][order] = _scores(distances[folded]), _scores(ordered)
    result[2:] = values <= ordered[[(n - 1) // 20, 19 * (n - 1) // 20], None]
    return result


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """The rank-normalised split R-hat, and the bulk and tail ESS, of each scalar."""

    labels: list[str]
    halves: Array  # (scalars, 2·chains, draws / 2)
    repeats: float = np.inf  # the ordered pairs of draws that are not independent, if known

    @classmethod
    def of(cls, variables: Mapping[str, Variable], chains: int, *, repeats: float = np.inf) -> Self:
        """Diagnose draws that are stored chain after chain."""
        labels, x = flatten(variables)
        x = x.reshape(len(x), chains, -1)
        half = x.shape[2] // 2
        return cls(labels, np.concatenate([x[..., :half], x[..., -half:]], axis=1), repeats)

    @cached_property
    def _moved(self) -> Array:
        """ArviZ counts a constant as perfectly mixed. Here it is a chain that never moved."""
        x = self.halves
        return ((x != x[..., :1]).any(axis=2) & np.isfinite(x).all(axis=2)).all(axis=1)

    @cached_property
    def _values(self) -> tuple[Array, Array]:
        """R-hat (2, scalars) and ESS (3, scalars), equal to ArviZ's defaults.

        Ranking is done here, once for all five, because on a small model ArviZ's own ranking would
        take longer than the sampling.
        """
        from arviz_stats.base import array_stats

        x = self.halves
        r_hat, ess = np.full((2, len(x)), np.inf), np.zeros((3, len(x)))
        for part in chunks(len(moved := np.flatnonzero(self._moved)), 4 * x[0].size):
            series = np.stack([_transform(x[i].ravel()) for i in moved[part]], axis=1)
            series = series.reshape(4, -1, *x.shape[1:])
            r_hat[:, moved[part]] = array_stats.rhat(series[:2], method="identity")
            ess[:, moved[part]] = array_stats.ess(series[1:], method="identity")
        return r_hat, ess

    @cached_property
    def r_hat(self) -> Array:
        """The larger of those for location and for scale."""
        return self._values[0].max(axis=0)

    @cached_property
    def ess_bulk(self) -> Array:
        """That of the normal scores."""
        return self._values[1][0]

    @cached_property
    def ess_tail(self) -> Array:
        """The smaller of those for the 5% and 95% quantiles."""
        return self._values[1][1:].min(axis=0)

    @property
    def least_ess(self) -> float:
        """The smallest bulk or tail ESS."""
        return float(min(self.ess_bulk.min(), self.ess_tail.min()))

    @property
    def passed(self) -> bool:
        """Whether R-hat < 1.01 and both ESS ≥ 400, for every scalar.

        Four chains of 1,000 independent draws fail only if a χ²₇ exceeds 77, a chance below 10⁻¹³.
        With 200 `repeats` a variance is at worst doubled, and then only if all lie in one tail.
        For such draws the figures are not computed until they are asked for.
        """
        if self.repeats <= 200 and self.halves.shape[1] >= 8 and self.halves.shape[2] >= 500:
            return bool(self._moved.all())
        return bool(self.r_hat.max() < MAX_RHAT and self.least_ess >= MIN_ESS)

    def __str__(self) -> str:
        worst = self.r_hat.argmax(), self.ess_bulk.argmin(), self.ess_tail.argmin()
        return (
            f"R-hat ≤ {self.r_hat.max():.3f} ({self.labels[worst[0]]}); "
            f"bulk ESS ≥ {self.ess_bulk.min():.0f} ({self.labels[worst[1]]}); "
            f"tail ESS ≥ {self.ess_tail.min():.0f} ({self.labels[worst[2]]})"
        )
