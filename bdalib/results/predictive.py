"""The posterior predictive distribution and the pointwise log likelihood, as (rows, S) arrays."""

from functools import partial

import numpy as np
from numpy.random import Generator
from scipy import sparse

from bdalib import limits
from bdalib.design.design import spread
from bdalib.errors import ModelError
from bdalib.frame import Frame
from bdalib.model.model import Draws, Model
from bdalib.model.noise.independent import Independent
from bdalib.numerics import Array, stacked

type Term = tuple[Array | sparse.csr_array, Array]  # columns, and their coefficients' draws


def _require_room(rows: int, draws: Draws) -> None:
    what = f"{draws.theta.shape[1]:,} draws for each of {rows:,} rows"
    limits.require_memory(
        what, rows * draws.theta.shape[1], "Use fewer rows at a time, or fewer draws."
    )


def _add(total: Array, terms: list[Term]) -> Array:
    """Add the products to `total`, a few rows at a time, so that no second copy of it is made."""
    terms = [(columns, np.ascontiguousarray(values)) for columns, values in terms]
    for rows in stacked.chunks(*total.shape):
        for columns, values in terms:
            total[rows] += columns[rows] @ values
    return total


def residuals(model: Model, draws: Draws, rows: Array | slice) -> Array:
    """y − Xβ − Zb at some of the observed rows."""
    W = model.coefficients.W[rows]
    _require_room(len(W), draws)
    S = draws.theta.shape[1]
    terms: list[Term] = [(W, np.vstack([-draws.gamma, np.ones(S)]))]
    for effects, b in zip(model.effects, draws.b, strict=True):
        terms.append((-effects.matrix[rows], b.reshape(-1, S)))
    return _add(np.zeros((len(W), S)), terms)


def predict(
    model: Model,
    draws: Draws,
    new: Frame,
    rng: Generator,
    *,
    mean: bool = False,
    conditional: bool = True,
    new_groups: bool = False,
) -> Array:
    """New observations at the rows of a frame, or with `mean` their expected values."""
    _require_room(len(new), draws)
    sigma, shape, chols, _ = model.unpack(draws.theta)
    S = draws.theta.shape[1]
    terms: list[Term] = [(model.design.encoder.encode(new), model.coefficients.beta(draws.gamma))]
    for effects, known, chol in zip(model.effects, draws.b, chols, strict=True):
        levels, codes = np.unique(effects.grouping.locate(new), return_inverse=True)
        seen = 0 if new_groups else np.searchsorted(levels, len(effects.grouping))
        fresh = rng.standard_normal((len(known), len(levels) - seen, S))
        b = np.concatenate(
            [known[:, levels[:seen]], stacked.apply(chol[:, :, None], fresh)], axis=1
        )
        Z = spread(codes, effects.batch.encode(new) @ effects.basis, len(levels))
        terms.append((Z, b.reshape(-1, S)))
    conditional = conditional and not isinstance(model.errors, Independent)
    if mean and not conditional:
        return _add(np.zeros((len(new), S)), terms)
    observed = partial(residuals, model, draws) if conditional else None
    normals = np.zeros if mean else rng.standard_normal
    return _add(model.errors.predict(new, sigma, shape, observed, normals), terms)


def log_likelihood(model: Model, draws: Draws) -> Array:
    """log p(y_i | all the parameters) for each observed row."""
    if not isinstance(model.errors, Independent):
        raise ModelError(
            "The pointwise log likelihood needs independent errors: with correlated ones the "
            "likelihood is not a product over rows. Compare predictions on held-out rows instead."
        )
    result = residuals(model, draws, slice(None))
    for rows, sd in model.errors.sds(model.design.frame, *model.noise_parameters(draws.theta)):
        result[rows] = -0.5 * (result[rows] / sd) ** 2 - np.log(np.sqrt(2 * np.pi) * sd)
    return result
