"""Refuse data that some variance can fit exactly by going to zero.

Let a variance v apply to n rows, on which the free columns have rank r. If they fit those rows
exactly, the likelihood grows as v^((r − n)/2) near v = 0. The posterior is then improper unless the
prior vanishes fast enough there.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, islice

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from bdalib.design.design import Grouping, combine
from bdalib.errors import ModelError, some
from bdalib.model.model import Model
from bdalib.model.regression import EXACT_FIT
from bdalib.noise.correlation import Autoregressive, Clustered
from bdalib.noise.spatial import Field
from bdalib.numerics import Array
from bdalib.numerics.qr import EPS

_DENSE_ROWS = 400
_MOST_UNIONS = 3000


def refuse_exact_fits(model: Model) -> None:
    """Raise ModelError if the density piles up without bound at the edge of some parameter."""
    free = [(effects.grouping.codes, effects.Z) for effects in model.effects]
    n, columns = len(model.design.y), model.coefficients.columns
    power = model.sigma_prior.powers[0]
    if np.isfinite(power) and not model.noise.known_scale:
        if columns.fit_last_exactly() and (power <= -1 or columns.rank(slice(-1)) < n):
            raise ModelError(EXACT_FIT)
        if free and _surplus(model, free, np.arange(n)) >= power + 1:
            raise ModelError(EXACT_FIT)
        if model.noise.sigma_groups is not None:
            _check_groups(model, model.noise.sigma_groups, free, power)
    for codes, signs, least, fault in _edges_of_correlation(model):
        # At the edge the rows with one code share one error, which is then a free coefficient.
        if _surplus(model, [*free, (codes, signs[:, None])], np.arange(n)) >= least:
            raise ModelError(f"The posterior is improper: {fault}")


def _edges_of_correlation(model: Model) -> Iterator[tuple[Array, Array, int, str]]:
    """Each way in which R becomes singular, and the surplus of rows that makes that improper.

    With a uniform prior on the parameter, a surplus of two rows makes the density diverge. For ρ
    one is refused too, since σ is then free to follow it.
    """
    correlation, n = model.noise.correlation, len(model.design.y)
    scale = model.noise.weights**-0.5
    if isinstance(correlation, Clustered | Autoregressive):
        groups = correlation.grouping
        codes = np.zeros(n, dtype=int) if groups is None else groups.codes
        where = "the series" if groups is None else f"the levels of {groups.name!r}"
        fault = f"within {where} the model fits y exactly, so the density piles up at ρ ="
        yield codes, scale, 1, f"{fault} 1. Keep one row for each."
        if isinstance(correlation, Autoregressive):
            signs = (-1.0) ** correlation.times[np.argsort(correlation.order)]
            yield codes, scale * signs, 1, f"{fault} −1. The errors only alternate in sign."
    elif isinstance(correlation, Field) and correlation.nugget:
        codes = combine(correlation.sites.T, n)
        if (repeated := np.bincount(codes)[codes] > 1).any():
            fault = f"{model.design.frame.rows(repeated)} repeat one another at the same sites"
            yield (
                codes,
                scale,
                2,
                f"{fault}, so the density piles up at no nugget. Drop the copies.",
            )


def _check_groups(
    model: Model, groups: Grouping, free: list[tuple[Array, Array]], power: float
) -> None:
    """Each σ of a set of groups can go to zero together, and each brings its own prior mass."""
    members = np.split(np.argsort(groups.codes), np.cumsum(groups.counts)[:-1])

    @cache
    def surplus_of(levels: frozenset[int]) -> float:
        return _surplus(model, free, np.concatenate([members[x] for x in sorted(levels)]))

    exact = []
    for level in range(len(groups)):
        if (surplus := surplus_of(frozenset([level]))) >= power + 1:
            raise ModelError(small_group(groups, level, "can be fitted exactly"))
        if surplus >= 0:
            exact.append(level)
    # A set can be fitted exactly only if each part of it can, so each pair that can is extended.
    seen: set[frozenset[int]] = set()
    for pair in islice(combinations(exact, 2), _MOST_UNIONS):
        if any(union.issuperset(pair) for union in seen):
            continue
        union: list[int] = []
        for level in [*pair, *(x for x in exact if x not in pair)]:
            surplus = surplus_of(frozenset([*union, level]))
            if surplus < 0 and level in pair:
                break
            union += [level] if surplus >= 0 else []
            if surplus >= len(union) * (power + 1):
                raise ModelError(
                    f"The posterior is improper: levels {some(groups.levels[union].tolist())} of "
                    f"{groups.name!r} can all be fitted exactly at once, so their σ's pile up at "
                    "zero. Merge them with others, or give 'sigma' a ScaledInvChi2 prior."
                )
        seen |= {frozenset(union)} if union[1:] else set()


def small_group(groups: Grouping, level: int, fault: str) -> str:
    """The refusal for one level of `GroupVariances`."""
    return (
        f"The posterior is improper: level {groups.levels.tolist()[level]!r} of {groups.name!r} "
        f"(n = {groups.counts[level]}) {fault}. Merge it with another, or give 'sigma' a "
        "ScaledInvChi2 prior."
    )


def _surplus(model: Model, free: list[tuple[Array, Array]], rows: Array) -> float:
    """n − r if X and the `free` columns by level fit y exactly on some rows, and otherwise −∞."""
    W = model.coefficients.W

    def solve(rows: Array, y: Array) -> tuple[bool, float]:
        """Whether y is fitted to within rounding, and the rank if the system is small."""
        values, places = [W[rows, :-1]], [np.arange(W.shape[1] - 1) + 0 * rows[:, None]]
        width = W.shape[1] - 1
        for codes, Z in free:
            levels, own = np.unique(codes[rows], return_inverse=True)
            values.append(Z[rows])
            places.append(width + own[:, None] * Z.shape[1] + np.arange(Z.shape[1]))
            width += len(levels) * Z.shape[1]
        entries, columns = np.hstack(values).ravel(), np.hstack(places).ravel()
        entries /= np.sqrt(np.bincount(columns, entries**2)).clip(1e-150)[columns]
        starts = np.linspace(0, len(entries), len(rows) + 1).round().astype(int)
        A = sparse.csr_array((entries, columns, starts), (len(rows), width))
        if len(rows) <= _DENSE_ROWS:
            solution, _, rank, _ = np.linalg.lstsq(A.toarray(), y, rcond=1e-12)
        else:
            solution, rank = lsmr(A, y, atol=1e-13, btol=1e-13, maxiter=2000)[0], np.nan
        rounding = 1e-10 * np.linalg.norm(y) + 2 * EPS * np.linalg.norm(model.design.y[rows])
        return bool(np.linalg.norm(y - A @ solution) <= rounding), rank

    # Rows that cannot be fitted settle the matter, and a few from the same levels usually do.
    keys = [codes[rows] for codes, _ in sorted(free, key=lambda pair: pair[0].max())]
    for first in range(min(2, max(1, len(keys)))):  # by the finest grouping, then the coarsest
        order = rows[np.lexsort(keys + keys[:first])] if keys else rows
        for few in (order[:size] for size in (W.shape[1] + 30, 200) if size < len(rows)):
            if not solve(few, W[few, -1])[0]:
                return -np.inf
    exact, rank = solve(rows, W[rows, -1])
    if not exact:
        return -np.inf
    if np.isnan(rank):  # with rank = n any y is fitted exactly; otherwise assume the worst
        return 0 if solve(rows, np.random.default_rng(0).standard_normal(len(rows)))[0] else np.inf
    return len(rows) - rank
