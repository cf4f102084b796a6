"""Predictions and residuals, as (rows, S) arrays: a design matrix times the draws."""

from collections.abc import Callable, Container
from functools import partial

import numpy as np
from numpy.random import Generator

from bdalib import limits
from bdalib.engine.conditionals import contrast
from bdalib.frame import Frame
from bdalib.model.model import Draws, Model
from bdalib.noise.base import Observed
from bdalib.numerics import Array, stacked
from bdalib.numerics.parallel import each, standard_normals

type Varying = tuple[Array, Array, Array]  # the rows' levels, their Z, and draws (K, J, S) of b


def require_room(rows: int, draws: Draws) -> None:
    """Refuse an array of so many rows of draws if it is too large."""
    what = f"{draws.theta.shape[1]:,} draws for each of {rows:,} rows"
    cure = "Use fewer rows at a time, or fewer draws."
    limits.require_memory(what, rows * draws.theta.shape[1], cure)


def by_rows(evaluate: Callable[[Array], Array], count: int, draws: Draws) -> Array:
    """An array (count, S), from a function of row numbers that is given a few at a time."""
    require_room(count, draws)
    result, rows = np.empty((count, draws.theta.shape[1])), np.arange(count)

    def fill(part: slice) -> None:
        result[part] = evaluate(rows[part])

    each(fill, stacked.row_blocks(*result.shape), "Evaluating")
    return result


def _regression(X: Array, beta: Array, batches: list[Varying], rows: Array) -> Array:
    """Xβ + Zb at some rows."""
    total = X[rows] @ beta
    for codes, Z, b in batches:
        for z, by_level in zip(Z[rows].T, b, strict=True):
            term = by_level[codes[rows]]
            term *= z[:, None]
            total += term
    return total


def errors(model: Model, draws: Draws, *, without: Container[int] = ()) -> Observed:
    """y − Xβ − Zb as a function of the observed rows, with some batches left out of Zb."""
    W = model.coefficients.W
    pairs = enumerate(zip(model.effects, draws.b, strict=True))
    batches = [(x.grouping.codes, -x.Z, b) for i, (x, b) in pairs if i not in without]
    return partial(_regression, W, contrast(draws.gamma), batches)


def residuals(model: Model, draws: Draws) -> Array:
    """y − Xβ − Zb at all the rows."""
    return by_rows(errors(model, draws), len(model.design.y), draws)


def whitened_residuals(model: Model, draws: Draws) -> Array:
    """Σ_y^(−1/2) times the residuals."""
    require_room(n := len(model.design.y), draws)
    white = model.noise.standardise(errors(model, draws), *model.noise_parameters(draws.theta))
    return by_rows(lambda rows: white(rows)[0], n, draws)


def predict(
    model: Model,
    draws: Draws,
    new: Frame,
    rng: Generator,
    *,
    mean: bool = False,
    conditional: bool = True,
    groups: bool = True,
    new_groups: bool = False,
) -> Array:
    """New observations at the rows of a frame, or with `mean` their expected values."""
    require_room(len(new), draws)
    sigma, phi, chols, _ = model.unpack(draws.theta)
    S, fitted = draws.theta.shape[1], new is model.design.frame
    X = model.design.X if fitted else model.design.encoder.encode(new)
    batches: list[Varying] = []
    for effects, b, chol in zip(model.effects, draws.b, chols, strict=True) if groups else ():
        levels, codes = np.unique(effects.grouping.locate(new), return_inverse=True)
        seen = 0 if new_groups else int(levels.searchsorted(len(effects.grouping)))
        if seen == len(levels):
            codes = levels[codes]
        else:
            fresh = standard_normals((len(b), len(levels) - seen, S), rng)
            b = np.hstack([b[:, levels[:seen]], stacked.apply(chol[:, :, None], fresh)])
        batches.append(
            (codes, effects.Z if fitted else effects.batch.encode(new) @ effects.basis, b)
        )
    regression = partial(_regression, X, model.coefficients.beta(draws.gamma), batches)
    conditional = conditional and groups and not fitted and model.noise.correlation is not None
    if mean and not conditional:
        return by_rows(regression, len(new), draws)
    observed = errors(model, draws) if conditional else None
    normals = np.zeros if mean else partial(standard_normals, rng=rng)
    result, rows = model.noise.predict(new, sigma, phi, observed, normals), np.arange(len(new))

    def add(part: slice) -> None:
        result[part] += regression(rows[part])

    each(add, stacked.row_blocks(*result.shape), "Predicting")
    return result
