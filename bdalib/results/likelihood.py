"""Log densities of single rows and of whole groups, for cross-validation."""

from collections.abc import Callable
from itertools import combinations_with_replacement, pairwise

import numpy as np

from bdalib.design.design import Grouping, indicators, sums_by
from bdalib.engine.conditionals import contrast
from bdalib.engine.levels import level_root
from bdalib.errors import ModelError
from bdalib.model.model import Draws, Model
from bdalib.numerics import Array, stacked
from bdalib.numerics.parallel import each
from bdalib.results.predictive import by_rows, errors, require_room

# Some draws ↦ each level's Gram matrix (K + 1, K + 1, J, S) of the whitened Z and errors.
type Sums = Callable[[Draws], Array]

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_MOST_SUMS = 2_000_000  # over the levels, held at one time
_TABLE_PER_ROW = 300  # numbers; a larger table is no quicker than the rows


def by_row(model: Model, draws: Draws) -> Array:
    """Each row's log density (n, S), given all the parameters and the other rows."""
    require_room(n := len(model.design.y), draws)
    constant = model.design.response.log_jacobian()[:, None] - _LOG_ROOT_2PI
    parameters = model.noise_parameters(draws.theta)
    standardised = model.noise.standardise(errors(model, draws), *parameters, given_all=True)

    def evaluate(rows: Array) -> Array:
        z, log_sd = standardised(rows)
        z *= z
        z *= -0.5
        z -= log_sd
        return z + constant[rows]

    return by_rows(evaluate, n, draws)


def by_group(model: Model, draws: Draws, groups: Grouping) -> Array:
    """Each group's log density (J, S), with its own coefficients integrated out.

    Those are the coefficients of the batches nested in it. They go one batch at a time, the finest
    first. Any other batch is shared with other groups, and is held at its draws.
    """
    own = [i for i, x in enumerate(model.effects) if x.grouping.parents(groups) is not None]
    own.sort(key=lambda i: -len(model.effects[i].grouping))
    chain = [*(model.effects[i].grouping for i in own), groups]
    _require_separate(model, chain)
    require_room(len(groups), draws)
    steps = [indicators(np.asarray(a.parents(b)), len(b)).T for a, b in pairwise(chain)]
    Z = np.hstack([np.empty((len(groups.codes), 0)), *(model.effects[i].Z for i in own)])
    S, finest, p = draws.theta.shape[1], chain[0], model.coefficients.W.shape[1]
    parts = stacked.chunks(S, len(finest) * (Z.shape[1] + 1) ** 2, budget=_MOST_SUMS)
    numbers = len(finest) * model.noise.terms.count * (Z.shape[1] + p) ** 2
    if len(own) == len(model.effects) and numbers < _TABLE_PER_ROW * len(Z):
        sums = _from_tables(model, finest, Z)
    else:
        sums = _from_rows(model, finest, Z, own, min(parts[0].stop, S))
    log_det, result = model.noise.log_det_by(finest), np.empty((len(groups), S))

    def fill(part: slice) -> None:
        sigma, phi, chols, _ = model.unpack((some := draws.at(part)).theta)
        gram = sums(some)
        gram[-1, -1] += log_det(sigma, phi)  # it adds to the squares, and goes along with them
        for i, up in zip(own, steps, strict=True):
            K = len(chols[i])
            F, L = level_root(gram[:K, :K], chols[i])
            explained = stacked.multiply(F, gram[:K, K:])
            gram = gram[K:, K:] - stacked.multiply(stacked.transpose(explained), explained)
            gram[-1, -1] += stacked.log_determinant(L)
            gram = np.array([[up @ x for x in row] for row in gram])
        result[:, part] = -gram[0, 0] / 2

    each(fill, parts, "Evaluating")
    constant = model.design.response.log_jacobian()[:, None] - _LOG_ROOT_2PI
    result += sums_by(groups.codes, constant, len(groups))
    return result


def _from_rows(model: Model, levels: Grouping, Z: Array, own: list[int], S: int) -> Sums:
    """Whiten Z and the errors, a few rows at a time."""
    order, size, blocks = levels.codes.argsort(stable=True), Z.shape[1] + 1, []
    for part in stacked.row_blocks(len(order), S):
        first, last = (codes := levels.codes[order[part]])[[0, -1]]
        add_up = indicators(codes - first, last + 1 - first).T.tocsr()
        blocks.append((order[part], slice(first, last + 1), add_up))

    def sums(draws: Draws) -> Array:
        parameters = model.noise_parameters(draws.theta)
        columns = [*(z[:, None].__getitem__ for z in Z.T), errors(model, draws, without=own)]
        whiteners = [model.noise.standardise(column, *parameters) for column in columns]
        gram = np.zeros((size, size, len(levels), draws.theta.shape[1]))
        for rows, span, add_up in blocks:
            white = [whiten(rows)[0] for whiten in whiteners]
            for a, b in combinations_with_replacement(range(size), 2):
                gram[a, b, span] += add_up @ (white[a] * white[b])
                gram[b, a, span] = gram[a, b, span]
        return gram

    return sums


def _from_tables(model: Model, levels: Grouping, Z: Array) -> Sums:
    """With no other batch the errors are Wc, so one pass over the rows serves all the draws."""
    K, p, J, terms = Z.shape[1], model.coefficients.W.shape[1], len(levels), model.noise.terms
    tables = terms.tables(np.hstack([Z, model.coefficients.W]), levels)
    tables = tables.reshape(K + p, K + p, J, terms.count)
    a, b = np.triu_indices(p)
    ZZ, ZW = tables[:K, :K].copy(), np.moveaxis(tables[:K, K:], 1, 2).reshape(K, J, p * terms.count)
    WW = tables[K + a, K + b].swapaxes(0, 1).reshape(J, -1)

    def sums(draws: Draws) -> Array:
        w, c = (
            model.noise.term_weights(*model.noise_parameters(draws.theta))[0],
            contrast(draws.gamma),
        )
        pairs, S = c[a] * c[b] * (2 - (a == b))[:, None], c.shape[1]
        gram = np.empty((K + 1, K + 1, J, S))
        gram[:K, :K] = ZZ @ w
        gram[:K, K] = gram[K, :K] = ZW @ (c[:, None] * w).reshape(-1, S)
        gram[K, K] = WW @ (pairs[:, None] * w).reshape(-1, S)
        return gram

    return sums


def _require_separate(model: Model, chain: list[Grouping]) -> None:
    name, sigmas = chain[-1].name, model.noise.sigma_groups
    if any(inner.parents(outer) is None for inner, outer in pairwise(chain)):
        fault = "two of the batches inside it are crossed"
    elif not model.noise.is_sparse:
        fault = "the errors have one correlation matrix for all the rows"
    elif not model.noise.separates(chain[0]):
        fault = f"the errors are correlated between the levels of {chain[0].name!r}"
    elif sigmas is not None and sigmas.parents(chain[-1]) is not None:
        fault = "its σ has no population to be drawn from"
    else:
        return
    raise ModelError(
        f"A level of {name!r} cannot be left out here: {fault}. Leave out by=, or refit without "
        "the level and predict it."
    )
