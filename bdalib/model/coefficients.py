"""The common coefficients β: their priors as extra rows, in a basis that is safe to square."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from bdalib.design.design import Design
from bdalib.model.priors import Horseshoe, Laplace, MvNormal, Normal, Prior
from bdalib.model.regression import require_full_rank
from bdalib.numerics import Array
from bdalib.numerics.qr import Columns, centre, constant_column


@dataclass(frozen=True)
class Coefficients:
    """The change of variables β = offset + Tγ, and the augmented regression (14.24) in terms of γ.

    Cross-products square the condition number. So T makes the columns of the augmented X nearly
    orthonormal and the offset takes a first fit out of y, after which nothing is lost by
    working with Gram matrices.

    Attributes:
        W: [XT, y − X·offset], (n, k + 1).
        prior_gram: the Gram matrix (k + 1, k + 1) of the normal priors' rows, in the same basis.
        flat: the columns of X whose priors are flat.
        shrunk: each lasso or horseshoe prior with its rows of γ. These come last, and there γ = β.
        columns: the weighted [X y], for questions of rank.
        residual_sd: the SD of the weighted residuals.
        extreme_sds: that SD if all the priors were flat, and if they all held β at their means.
        log_constant: what T and the normal priors' own constants add to log p(y | θ).
    """

    W: Array
    T: Array
    offset: Array
    prior_gram: Array
    flat: Array
    shrunk: tuple[tuple[Laplace | Horseshoe, slice], ...]
    columns: Columns
    residual_sd: float
    extreme_sds: tuple[float, float]
    log_constant: float

    @classmethod
    def of(cls, design: Design, weights: Array, priors: Mapping[tuple[int, ...], Prior]) -> Self:
        """Choose the basis. `priors` is keyed by columns of X."""
        n, k = design.X.shape
        normal = {key: p for key, p in priors.items() if isinstance(p, Normal | MvNormal)}
        sparse = {key: p for key, p in priors.items() if isinstance(p, Laplace | Horseshoe)}
        informed, last = ([j for key in keys for j in key] for keys in (normal, sparse))
        flat = np.delete(np.arange(k), informed + last)

        ones = constant_column(design.X)
        A, U = centre(design.X, design.y, ones if ones in flat else None)
        columns = Columns.of(A * np.sqrt(weights)[:, None], U)
        require_full_rank(columns, flat, design.encoder.names, n)

        rows = np.zeros((len(informed), k + 1))
        for key, prior in normal.items():
            at = [informed.index(j) for j in key]
            rows[np.ix_(at, key)], rows[at, k] = prior.rows(len(key))

        # Orthonormalise the unshrunk columns, and take them out of the shrunk ones and of y.
        # Prior rows and their columns go first, which keeps QR stable however tight they are.
        order, free = [*informed, *flat, *last, k], k - len(last)
        scale = float(np.linalg.norm(columns.R[:, k])) / np.sqrt(n) or 1.0
        R = np.linalg.qr(np.vstack([rows, columns.R / scale])[:, order], mode="r")
        basis = np.eye(k + 1)
        basis[:free, free:] = -R[:free, free:]
        basis[:free] = solve_triangular(R[:free, :free], basis[:free])
        basis = basis[np.argsort(order)]

        residual_sd = float(np.linalg.norm(columns.R @ basis[:, k]) / np.sqrt(n))
        held = np.zeros(k + 1)
        held[informed], held[k] = -np.linalg.solve(rows[:, informed], rows[:, k]), 1
        sds = [columns.R[-1, -1] / np.sqrt(n)] * 2
        if len(flat) < k:
            left = np.column_stack([columns.R[:, flat], columns.R @ held])
            sds[1] = np.linalg.qr(left, mode="r")[-1, -1] / np.sqrt(n)
        ends = free + np.cumsum([0, *map(len, sparse)])
        shrunk = tuple(zip(sparse.values(), map(slice, ends[:-1], ends[1:]), strict=True))
        constant = np.linalg.slogdet(rows[:, informed])[1] + np.linalg.slogdet(basis)[1]
        constant -= 0.5 * (n - len(flat)) * np.log(2 * np.pi)
        full, rows = U @ basis, rows @ basis
        return cls(
            A @ basis,
            full[:k, :k],
            -full[:k, k],
            rows.T @ rows,
            flat,
            shrunk,
            columns,
            residual_sd,
            (abs(sds[0]) * (n > k), abs(sds[1])),
            constant,
        )

    def beta(self, gamma: Array) -> Array:
        """β (k, S) from γ (k, S)."""
        return self.offset[:, None] + self.T @ gamma
