"""Correlated errors whose structure lets them be whitened in O(n), with no n × n matrix."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from bdalib.design.design import Grouping, sums_by
from bdalib.errors import ModelError, some
from bdalib.frame import Frame
from bdalib.model.noise.base import Errors, Gram, Noise, Normals, Residuals, Variable, products_by
from bdalib.numerics import Array


@dataclass(frozen=True)
class AR1(Noise):
    """cov(ε_s, ε_t) = σ² ρ^|s − t|, with ρ uniform on (−1, 1), so σ is the marginal SD.

    The column `time` holds whole numbers, in any order and with any gaps. With `by`, each level
    of that column is a series of its own, and all share σ and ρ.
    """

    time: str
    _: KW_ONLY
    by: str | None = None

    def bind(self, frame: Frame) -> Errors:
        return Autoregressive(frame, self.time, self.by)


class Autoregressive(Errors):
    """AR(1) errors: given the one before it, each is N(r ε_before, σ²(1 − r²)), with r = ρ^gap."""

    size = 1
    priors = (("rho", "uniform on (−1, 1)"),)

    def __init__(self, frame: Frame, time: str, by: str | None) -> None:
        super().__init__(frame)
        self.time, self.grouping = time, Grouping.of(frame, (by,)) if by is not None else None
        series, times = self._read(frame)
        #: The rows in order of series and time, and each one's distance from the one before.
        self.order = np.lexsort((times, series))
        self.series, self.times = series[self.order], times[self.order]
        self.gaps = np.where(
            np.diff(self.series, prepend=-1), np.inf, np.diff(self.times, prepend=0)
        )
        if (repeated := self.gaps == 0).any():
            raise ModelError(
                f"Column {time!r} has repeated times within a series: "
                f"{some(np.unique(self.times[repeated]).astype(int).tolist())}. If there are "
                "several series, name the column that tells them apart with by=."
            )
        steps = self.gaps[np.isfinite(self.gaps)].astype(int)
        if not len(steps):
            raise ModelError(f"ρ is not identified: no level of {by!r} has more than one row.")
        if (step := np.gcd.reduce(steps)) % 2 == 0:
            raise ModelError(
                f"The sign of ρ is not identified: every gap in column {time!r} is a multiple of "
                f"{step}. Count time in steps of {step}, by dividing with // {step}."
            )

    def _read(self, frame: Frame) -> tuple[Array, Array]:
        times = frame.numbers(self.time)
        if (fractional := times != np.round(times)).any():
            raise ModelError(
                f"AR(1) times must be whole numbers, but column {self.time!r} is not in "
                f"{frame.rows(fractional)}. Count time in steps, or use Spatial([{self.time!r}])."
            )
        series = np.zeros(len(frame), int) if self.grouping is None else self.grouping.locate(frame)
        return series, times

    def named(self, shape: Array) -> dict[str, Variable]:
        return {"rho": Variable(np.tanh(shape[0] / 2))}

    @staticmethod
    def _decay(shape: Array, gaps: Array) -> tuple[Array, Array]:
        """r = ρ^gap and 1 − r², each (gaps, S), the second accurate even as |ρ| nears 1."""
        log_r = gaps[:, None] * np.log1p(-2 * expit(-np.abs(shape).clip(1e-15, 700)))
        odd = np.nan_to_num(gaps, posinf=0)[:, None] % 2 == 1
        return np.where(odd & (shape < 0), -1, 1) * np.exp(log_r), -np.expm1(2 * log_r)

    def reduce(self, W: Array) -> Gram:
        codes, gaps = pd.factorize(self.gaps, sort=True)
        counts, W = np.bincount(codes), W.take(self.order, axis=0)
        before = np.roll(W, 1, axis=0)
        W -= before  # the innovation is this step plus (1 − r) times the row before
        mixed = products_by(codes, len(gaps), W, before)
        squares = [products_by(codes, len(gaps), A, A) for A in (W, before)]
        table = np.concatenate([squares[0], mixed + mixed.swapaxes(0, 1), squares[1]], axis=2)

        def gram(sigma: Array, shape: Array) -> tuple[Array, Array]:
            r, left = self._decay(shape, gaps)
            variance = sigma**2 * left
            weights = np.vstack([(1 - r) ** power / variance for power in range(3)])
            return np.tensordot(table, weights, 1), counts @ np.log(variance)

        return gram

    def predict(
        self, new: Frame, sigma: Array, shape: Array, observed: Residuals | None, normals: Normals
    ) -> Array:
        """Draw in order of time. An error depends only on its nearest known neighbour each side."""
        series, times = self._read(new)
        errors = normals((len(new), sigma.shape[1]))
        last = None
        for i in np.lexsort((times, series)):
            gaps, neighbours = np.full(2, np.inf), np.zeros((2, sigma.shape[1]))
            if observed is not None:
                start, stop = np.searchsorted(self.series, [series[i], series[i] + 1])
                after = start + np.searchsorted(self.times[start:stop], times[i], side="right")
                for side, j in enumerate([after - 1, after]):
                    if start <= j < stop:
                        gaps[side] = abs(self.times[j] - times[i])
                        neighbours[side] = observed(self.order[j : j + 1])[0]
            if last is not None and series[last] == series[i] and times[i] - times[last] < gaps[0]:
                gaps[0], neighbours[0] = times[i] - times[last], errors[last]
            (a, b), (left_a, left_b) = self._decay(shape, gaps)
            total = left_a + a**2 * left_b  # 1 − a²b²
            mean = (a * left_b * neighbours[0] + b * left_a * neighbours[1]) / total
            errors[i] = mean + sigma[0] * np.sqrt(left_a * left_b / total) * errors[i]
            last = i
        return errors


@dataclass(frozen=True)
class Exchangeable(Noise):
    """Errors with SD σ and a correlation ρ, uniform on [0, 1), within each level of `column`."""

    column: str

    def bind(self, frame: Frame) -> Errors:
        return Clustered(frame, self.column)


class Clustered(Errors):
    """Exchangeable errors, split into the group means and the deviations from them."""

    size = 1
    priors = (("rho", "uniform on [0, 1)"),)

    def __init__(self, frame: Frame, column: str) -> None:
        super().__init__(frame)
        self.grouping = Grouping.of(frame, (column,))
        if len(self.grouping) in (1, len(frame)):
            fault = "only one level" if len(self.grouping) == 1 else "one row per level"
            raise ModelError(f"ρ is not identified: column {column!r} has {fault}.")

    def named(self, shape: Array) -> dict[str, Variable]:
        return {"rho": Variable(expit(shape[0]))}

    def reduce(self, W: Array) -> Gram:
        codes, sizes, J = self.grouping.codes, self.grouping.counts[:, None], len(self.grouping)
        means = sums_by(codes, W, J) / sizes
        within = W - means[codes]
        distinct, kinds, counts = np.unique(sizes[:, 0], return_inverse=True, return_counts=True)
        between = products_by(kinds, len(distinct), sizes * means, means)
        table = np.dstack([within.T @ within, between])
        # The deviations have the variance that a mean of "zero rows" would: σ²(1 − ρ).
        distinct, counts = np.r_[0, distinct], np.r_[len(W) - J, counts]

        def gram(sigma: Array, shape: Array) -> tuple[Array, Array]:
            variance = sigma**2 * (expit(-shape) + distinct[:, None] * expit(shape))
            return np.tensordot(table, 1 / variance, 1), counts @ np.log(variance)

        return gram

    def predict(
        self, new: Frame, sigma: Array, shape: Array, observed: Residuals | None, normals: Normals
    ) -> Array:
        """An error is its group's part, of variance σ²ρ, plus a part of its own."""
        groups, codes = np.unique(self.grouping.locate(new), return_inverse=True)
        sizes, totals = np.zeros((len(groups), 1)), np.zeros((len(groups), sigma.shape[1]))
        rows = np.flatnonzero(np.isin(self.grouping.codes, groups))
        if observed is not None and len(rows):
            members = np.searchsorted(groups, self.grouping.codes[rows])
            sizes[:, 0] = np.bincount(members, minlength=len(groups))
            totals = sums_by(members, observed(rows), len(groups))
        own = sigma * np.sqrt(expit(-shape))
        precision = sizes + np.exp(-shape)
        shared = totals / precision + own * normals(totals.shape) / np.sqrt(precision)
        return shared[codes] + own * normals((len(new), sigma.shape[1]))
