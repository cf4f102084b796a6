"""Refuse a posterior that is improper, or a variance that the data cannot identify.

A posterior is improper when its density cannot be integrated as some SD goes to zero or to
infinity. There both the prior and the marginal likelihood follow powers of that SD, and the
likelihood's power is a count of dimensions.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from bdalib.design.design import Grouping, spread
from bdalib.errors import ModelError, some
from bdalib.model.model import Model
from bdalib.model.noise.correlated import Clustered
from bdalib.model.priors import InverseWishart
from bdalib.model.regression import EXACT_FIT, too_few_rows
from bdalib.numerics import Array
from bdalib.numerics.qr import EPS, Columns, centre, constant_column


class _Tail(NamedTuple):
    """An SD whose prior has infinite mass at infinity."""

    need: float  # the likelihood must fall with a greater power than this
    grouping: Grouping
    z: Array  # (n, 1)


def require_proper(model: Model) -> None:
    """Raise ModelError, with the reason, unless the model can be fitted."""
    _require_identified(model)
    tails = _improper_tails(model)
    _check_large_sds(model, tails)
    if not model.errors.known_scale:
        _check_large_sigma(model, sum(tail.need for tail in tails.values()))
        _check_small_sigma(model)


def _require_identified(model: Model) -> None:
    errors = model.errors
    intercepts = [e.grouping for e in model.effects if constant_column(e.Z) is not None]
    for grouping in intercepts:
        if len(grouping) == len(model.design.y) and not errors.known_scale:
            raise ModelError(
                f"Grouping factor {grouping.name!r} has one row per level, so its SD and σ are "
                "not identified apart. Drop the term or, if the rows' SDs are known, use KnownSD."
            )
    if isinstance(errors, Clustered):
        intercepts.append(errors.grouping)
    for a, b in combinations(intercepts, 2):
        if len(a) == len(b) and a.parents(b) is not None:
            raise ModelError(
                f"{a.name!r} and {b.name!r} group the rows in the same way, so their variances are "
                "not identified apart. Keep one of the two."
            )


def _improper_tails(model: Model) -> dict[str, _Tail]:
    """The group SDs that only the data can bound. One with infinite mass at zero is refused."""
    tails = {}
    for effects in model.effects:
        for block in effects.blocks:
            for j, k in enumerate(range(block.columns.start, block.columns.stop)):
                label = effects.batch.labels[k]
                if isinstance(block.prior, InverseWishart):
                    need = block.K - 1 - block.prior.df
                elif block.scales[j].powers[0] > -1:
                    need = block.scales[j].powers[1] + 1
                else:
                    raise ModelError(
                        f"The posterior is improper: the likelihood does not vanish as the SD of "
                        f"{label!r} goes to zero, where LogFlat has infinite mass. Use Flat or a "
                        "proper prior."
                    )
                if need >= 0:
                    tails[label] = _Tail(need, effects.grouping, effects.Z[:, [k]])
    return tails


def _added_rank(model: Model, tails: list[_Tail], enough: float) -> float:
    """rank[X₀, Z] − rank X₀, or infinity if a count shows that it exceeds `enough`."""
    norms = np.sqrt(np.hstack([np.bincount(t.grouping.codes, t.z[:, 0] ** 2) for t in tails]))
    if len(tails) == 1 and np.count_nonzero(norms) - len(model.coefficients.flat) > enough:
        return np.inf
    Z = sparse.hstack([spread(t.grouping.codes, t.z, len(t.grouping)) for t in tails], format="csc")
    X0 = model.design.X[:, model.coefficients.flat]
    Z = Z[:, norms > 0].multiply(1 / norms[norms > 0]).tocsc()
    shared = Z.T @ np.linalg.qr(centre(X0, model.design.y, constant_column(X0))[0][:, :-1])[0]
    return int((np.linalg.eigvalsh((Z.T @ Z).toarray() - shared @ shared.T) > 1e-10).sum())


def _check_large_sds(model: Model, tails: dict[str, _Tail]) -> None:
    """As a set S of SDs grows, the likelihood falls with the power rank[X₀, Z_S] − rank X₀."""
    total = sum(tail.need for tail in tails.values())
    # A set whose rank exceeds the total need is safe, and so is every set that contains it.
    doubtful: list[tuple[str, ...]] = [()]
    for label, tail in tails.items():
        if _added_rank(model, [tail], total) > total:
            continue
        for labels in [(*earlier, label) for earlier in doubtful]:
            found = _added_rank(model, [tails[name] for name in labels], total)
            if found <= (need := sum(tails[name].need for name in labels)):
                raise ModelError(
                    f"The posterior is improper: a flat prior on {some(labels)} needs at least "
                    f"{int(need) + 1} degrees of freedom beyond the common coefficients, and the "
                    f"levels give {found}. Use a proper prior, such as the default."
                )
            if found <= total:
                doubtful.append(labels)


def _check_large_sigma(model: Model, other_needs: float) -> None:
    """As σ grows, the likelihood falls with the number of its rows that β does not use up."""
    need, groups = model.sigma_prior.powers[1] + 1, model.errors.sigma_groups
    if need < 0:
        return
    n, flat = len(model.design.y), model.coefficients.flat
    if n - len(flat) <= need * model.errors.sigma_count + other_needs:
        raise ModelError(too_few_rows(n, len(flat)))
    if groups is None:
        return
    for level in np.flatnonzero(groups.counts <= len(flat) + need).tolist():
        others = model.design.X[groups.codes != level][:, flat]
        used = len(flat) and len(flat) - Columns.of(others, np.eye(len(flat))).rank(slice(None))
        if groups.counts[level] - used <= need:
            raise ModelError(_small_group(groups, level, "has too few rows to bound its σ"))


def _check_small_sigma(model: Model) -> None:
    """If r free columns fit n rows exactly, the likelihood grows as σ^(r − n) near σ = 0."""
    at_zero, errors = model.sigma_prior.powers[0], model.errors
    groupings = [(effects.grouping, effects.Z) for effects in model.effects]
    n, columns = len(model.design.y), model.coefficients.columns

    def diverges(rows: Array, power: float) -> bool:
        if not _fits_exactly(model, groupings, rows, None):
            return False
        # With rank = n every y is fitted exactly, and the likelihood stays bounded.
        anything = np.random.default_rng(0).standard_normal(len(rows))
        return power <= -1 or not _fits_exactly(model, groupings, rows, anything)

    order = np.arange(n)
    if np.isfinite(at_zero):
        if columns.fit_last_exactly() and (at_zero <= -1 or columns.rank(slice(-1)) < n):
            raise ModelError(EXACT_FIT)
        if groupings and diverges(order, at_zero):
            raise ModelError(EXACT_FIT)
        if groups := errors.sigma_groups:
            members = np.split(np.argsort(groups.codes), np.cumsum(groups.counts)[:-1])
            for level, rows in enumerate(members):
                if diverges(rows, at_zero):
                    raise ModelError(_small_group(groups, level, "can be fitted exactly"))
    if isinstance(errors, Clustered):
        groupings.append((errors.grouping, np.ones((n, 1))))
        if diverges(order, 0):
            raise ModelError(
                f"The posterior is improper: within the levels of {errors.grouping.name!r} the "
                "model fits y exactly, so the density piles up at ρ = 1. Keep one row per level."
            )


def _small_group(groups: Grouping, level: int, fault: str) -> str:
    return (
        f"The posterior is improper: level {groups.levels.tolist()[level]!r} of {groups.name!r} "
        f"(n = {groups.counts[level]}) {fault}. Merge it with another, or give 'sigma' a "
        "ScaledInvChi2 prior."
    )


def _fits_exactly(
    model: Model, groupings: list[tuple[Grouping, Array]], rows: Array, y: Array | None
) -> bool:
    """Whether the columns of X and of the batches can fit the response, or y, on these rows."""
    W = model.coefficients.W
    stored = model.design.y[rows] if y is None else y
    y = W[rows, -1] if y is None else y

    def left_over(picked: Array) -> float:
        """The residual's length, in units of what rounding could explain."""
        X, target = W[rows[picked], :-1], y[picked]
        parts = [(g.codes[rows[picked]], Z[rows[picked]]) for g, Z in groupings]
        parts = [(np.unique(codes, return_inverse=True)[1], Z) for codes, Z in parts]
        blocks = [spread(codes, Z, codes.max() + 1) for codes, Z in parts]
        if len(target) <= 400:
            A = np.hstack([X, *(block.toarray() for block in blocks)])
            A /= np.linalg.norm(A, axis=0).clip(1e-300)
            residual = target - A @ np.linalg.lstsq(A, target, rcond=1e-12)[0]
        else:
            S = sparse.hstack([sparse.csr_array(X), *blocks], format="csr")
            S = S.multiply(1 / np.sqrt(S.power(2).sum(axis=0)).clip(1e-150)).tocsr()
            residual = target - S @ lsmr(S, target, atol=1e-13, btol=1e-13, maxiter=2000)[0]
        rounding = 1e-10 * np.linalg.norm(target) + 2 * EPS * np.linalg.norm(stored[picked])
        return float(np.linalg.norm(residual) / max(rounding, 1e-300))

    # Rows that cannot be fitted settle the matter, and a few from the same levels usually do.
    def subsets() -> Iterator[Array]:
        keys = [g.codes[rows] for g, _ in sorted(groupings, key=lambda p: len(p[0]))]
        for first in range(min(2, max(1, len(keys)))):  # by the finest grouping, then the coarsest
            order = np.lexsort(keys + keys[:first]) if keys else np.arange(len(rows))
            yield from (order[:size] for size in (W.shape[1] + 30, 200) if size < len(rows))
        yield np.arange(len(rows))

    return all(left_over(picked) <= 1 for picked in subsets())
