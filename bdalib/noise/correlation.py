"""Correlated errors whose structure lets them be whitened in O(n), with no n × n matrix."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

from bdalib import limits
from bdalib.design.design import Grouping, indicators, sums_by
from bdalib.errors import ModelError, some
from bdalib.frame import Frame
from bdalib.noise.base import Correlation, Noise, Normals, Observed, Sparse, Standardised, Variable
from bdalib.noise.terms import Terms
from bdalib.numerics import Array
from bdalib.numerics.parallel import each
from bdalib.numerics.stacked import row_blocks


@dataclass(frozen=True)
class AR1(Noise):
    """cov(ε_s, ε_t) = σ² ρ^|s − t|, with ρ uniform on (−1, 1), so σ is the marginal SD.

    The column `time` holds whole numbers, in any order and with any gaps. With `by`, each level
    of that column is a series of its own, and all share σ and ρ.
    """

    time: str
    _: KW_ONLY
    by: str | None = None

    def bind(self, frame: Frame) -> Correlation:
        return Autoregressive(frame, self.time, self.by)


class Autoregressive(Sparse):
    """AR(1) errors: given the one before it, each is N(r ε_before, σ²(1 − r²)), with r = ρ^gap."""

    size = 1
    priors = (("rho", "uniform on (−1, 1)"),)

    def __init__(self, frame: Frame, time: str, by: str | None) -> None:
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
        self.gap_codes, self.distinct_gaps = pd.factorize(self.gaps, sort=True)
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

    def named(self, phi: Array) -> dict[str, Variable]:
        return {"rho": Variable(np.tanh(phi[0] / 2))}

    @staticmethod
    def _decay(phi: Array, gaps: Array) -> tuple[Array, Array]:
        """r = ρ^gap and 1 − r², each (gaps, S), the second accurate even as |ρ| nears 1."""
        log_r = gaps[:, None] * np.log1p(-2 * expit(-np.abs(phi).clip(1e-15, 700)))
        odd = np.nan_to_num(gaps, posinf=0)[:, None] % 2 == 1
        return np.where(odd & (phi < 0), -1, 1) * np.exp(log_r), -np.expm1(2 * log_r)

    def terms(self) -> Terms:
        """An innovation is ε's step plus (1 − r) times the ε before, so its square has three terms.

        Written in steps, they lose nothing to rounding as ρ nears 1.
        """
        n, follows = len(self.order), np.flatnonzero(np.isfinite(self.gaps))
        before = sparse.csr_array(
            (np.ones(len(follows)), (follows, self.order[follows - 1])), (n, n)
        )
        step, count = indicators(self.order, n) - before, len(self.distinct_gaps)
        left, right = (sparse.vstack([step, side, before], format="csr") for side in (step, before))
        term = np.concatenate([self.gap_codes + count * power for power in range(3)])
        return Terms(left, right, term, 3 * count)

    def term_weights(self, phi: Array) -> tuple[Array, Array]:
        r, left = self._decay(phi, self.distinct_gaps)
        weights = np.vstack([1 / left, 2 * (1 - r) / left, (1 - r) ** 2 / left])
        return weights, np.vstack([np.log(left), 0 * left, 0 * left])

    def _between(self, phi: Array, gaps: Array) -> tuple[Array, Array, Array]:
        """An error's mean and SD, given its neighbours at these gaps (2, m) before and after it.

        Returns each row's pair of gaps (m,), and for each pair the neighbours' weights
        (2, pairs, S) and the SD (pairs, S).
        """
        codes, pairs = pd.MultiIndex.from_arrays(list(gaps)).factorize()
        limits.require_memory("the pairs of gaps", 8 * len(pairs) * phi.size, "Use fewer draws.")
        (a, left_a), (b, left_b) = (self._decay(phi, x) for x in np.array(pairs.tolist()).T)
        total = left_a + a**2 * left_b  # 1 − a²b²
        return codes, np.array([a * left_b, b * left_a]) / total, np.sqrt(left_a * left_b / total)

    def standardise(self, observed: Observed, phi: Array, *, given_all: bool) -> Standardised:
        back = np.argsort(self.order)
        later = np.roll(self.gaps, -1) if given_all else np.full(len(back), np.inf)
        codes, weights, sd = self._between(phi, np.array([self.gaps, later])[:, back])
        shifts = (0, 1, -1) if given_all else (0, 1)
        linked = np.array([np.roll(self.order, shift)[back] for shift in shifts])
        factors, log_sd = [1 / sd, *(-weights / sd)], np.log(sd)

        def at(rows: Array) -> tuple[Array, Array]:
            needed, places = np.unique(linked[:, rows], return_inverse=True)
            errors, own = observed(needed), codes[rows]
            z, *others = (errors[place] for place in places)
            z *= factors[0][own]
            for factor, neighbour in zip(factors[1:], others, strict=False):
                neighbour *= factor[own]
                z += neighbour
            return z, log_sd[codes[rows]]

        return at

    def _neighbours(self, series: Array, times: Array) -> tuple[Array, Array]:
        """The observed rows (2, m) at or before some times and after them, and the gaps to them."""
        # Complex numbers sort by their real part first.
        after = np.searchsorted(self.series + 1j * self.times, series + 1j * times, side="right")
        places = np.array([after - 1, after])
        inside = places.clip(0, len(self.order) - 1)
        found = (inside == places) & (self.series[inside] == series)
        return self.order[inside], np.where(found, np.abs(self.times[inside] - times), np.inf)

    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        """Draw in order of time. An error depends only on its nearest known neighbour each side."""
        series, times = self._read(new)
        neighbours, gaps = self._neighbours(series, times)
        if observed is None:
            gaps[:] = np.inf
        order = np.lexsort((times, series))
        earlier, later, steps = order[:-1], order[1:], np.diff(times[order])
        follows = (series[earlier] == series[later]) & (steps < gaps[0, later])
        from_data = np.isfinite(gaps)
        from_data[0, later[follows]], gaps[0, later[follows]] = False, steps[follows]
        codes, weights, sd = self._between(phi, gaps)
        errors = normals((len(new), phi.shape[1]))

        def given_data(rows: slice) -> None:
            errors[rows] *= sd[codes[rows]]
            for side, used in enumerate(from_data[:, rows]):
                if observed and used.any():
                    known = observed(neighbours[side, rows][used])
                    errors[rows][used] += weights[side, codes[rows][used]] * known

        each(given_data, row_blocks(*errors.shape), "Predicting")
        for before, row in zip(earlier[follows], later[follows], strict=True):
            errors[row] += weights[0, codes[row]] * errors[before]
        return errors


@dataclass(frozen=True)
class Exchangeable(Noise):
    """Errors with SD σ and a correlation ρ, uniform on [0, 1), within each level of `column`."""

    column: str

    def bind(self, frame: Frame) -> Correlation:
        return Clustered(frame, self.column)


class Clustered(Sparse):
    """Exchangeable errors, split into the group means and the deviations from them."""

    grouping: Grouping
    size = 1
    priors = (("rho", "uniform on [0, 1)"),)

    def __init__(self, frame: Frame, column: str) -> None:
        self.grouping = Grouping.of(frame, (column,))
        if len(self.grouping) in (1, len(frame)):
            fault = "only one level" if len(self.grouping) == 1 else "one row per level"
            raise ModelError(f"ρ is not identified: column {column!r} has {fault}.")
        self.sizes, self.size_codes = np.unique(self.grouping.counts, return_inverse=True)

    def named(self, phi: Array) -> dict[str, Variable]:
        return {"rho": Variable(expit(phi[0]))}

    def terms(self) -> Terms:
        """One term for the rows, and one for the sums of the groups of each size."""
        n, sums = len(self.grouping.codes), indicators(self.grouping.codes, len(self.grouping)).T
        sides = sparse.vstack([sparse.eye_array(n), sums], format="csr")
        term = np.r_[np.zeros(n, dtype=int), 1 + self.size_codes]
        return Terms(sides, sides, term, 1 + len(self.sizes))

    def term_weights(self, phi: Array) -> tuple[Array, Array]:
        """A block's inverse is (I − ρ11ᵀ / (1 + (m − 1)ρ)) / (1 − ρ)."""
        within, between = expit(-phi), self._between(phi, self.sizes)
        weights = np.vstack([1 / within, -np.exp(phi) / between])
        return weights, np.log(np.vstack([within, between / within]))

    @staticmethod
    def _between(phi: Array, sizes: Array) -> Array:
        """The eigenvalue 1 + (m − 1)ρ of a block, which belongs to its mean."""
        return expit(-phi) + sizes[:, None] * expit(phi)

    def _totals(self, observed: Observed, groups: Array, S: int) -> Array:
        """The sums (groups, S) of the observed errors in some groups, which are in order."""
        codes, totals = self.grouping.codes, np.zeros((len(groups), S))
        members = np.flatnonzero(np.isin(codes, groups))
        members = members[codes[members].argsort()]
        for rows in row_blocks(len(members), S):
            places, own = np.unique(groups.searchsorted(codes[members[rows]]), return_inverse=True)
            totals[places] += sums_by(own, observed(members[rows]), len(places))
        return totals

    def standardise(self, observed: Observed, phi: Array, *, given_all: bool) -> Standardised:
        """Either way, the result is a multiple of the error plus one of its group's total."""
        sizes, within, between = self.sizes[:, None], expit(-phi), self._between(phi, self.sizes)
        if given_all:  # a row of R⁻¹, over the root of its diagonal element
            sd = np.sqrt(within * between / (between - expit(phi)))
            own, shared, log_sd = sd / within, -sd * np.exp(phi) / between, np.log(sd)
        else:
            own = within**-0.5 + 0 * sizes
            shared = (between**-0.5 - own) / sizes
            log_sd = (np.log(within) + np.log(between / within) / sizes) / 2
        totals = self._totals(observed, np.arange(len(self.grouping)), phi.shape[1])

        def at(rows: Array) -> tuple[Array, Array]:
            groups = self.grouping.codes[rows]
            size = self.size_codes[groups]
            return own[size] * observed(rows) + shared[size] * totals[groups], log_sd[size]

        return at

    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        """An error is its group's part, of variance ρ, plus a part of its own."""
        groups, codes = np.unique(self.grouping.locate(new), return_inverse=True)
        S, sizes, totals = phi.shape[1], np.zeros((len(groups), 1)), np.zeros(1)
        if observed is not None:
            seen = groups[groups < len(self.grouping)]
            sizes[: len(seen), 0], totals = (
                self.grouping.counts[seen],
                self._totals(observed, groups, S),
            )
        own = np.sqrt(expit(-phi))
        precision = sizes + np.exp(-phi)
        shared = totals / precision + own * normals((len(groups), S)) / np.sqrt(precision)
        errors = normals((len(new), S))
        for rows in row_blocks(*errors.shape):
            errors[rows] = shared[codes[rows]] + own * errors[rows]
        return errors
