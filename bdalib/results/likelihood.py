"""Log densities of single rows and of whole groups, for cross-validation."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, pairwise

import numpy as np
from scipy import sparse

from bdalib.design.design import Grouping, indicators, sums_by
from bdalib.engine.levels import level_root
from bdalib.errors import ModelError
from bdalib.model.model import Draws, Model
from bdalib.numerics import Array, stacked
from bdalib.numerics.parallel import each
from bdalib.results.predictive import by_rows, errors, require_room

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_MOST_SUMS = 4_000_000  # over the levels, held at one time


def by_row(model: Model, draws: Draws) -> Array:
    """Each row's log density (n, S), given all the parameters and the other rows."""
    require_room(n := len(model.design.y), draws)
    constant = model.design.response.log_jacobian()[:, None] - _LOG_ROOT_2PI
    parameters = model.noise_parameters(draws.theta)
    standardised = model.noise.standardise(errors(model, draws), *parameters, given_all=True)

    def evaluate(rows: Array) -> Array:
        z, log_sd = standardised(rows)
        return constant[rows] - 0.5 * z**2 - log_sd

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
    Z = [z[:, None] for i in own for z in model.effects[i].Z.T]
    S, finest, size = draws.theta.shape[1], chain[0], len(Z) + 1
    parts = stacked.chunks(S, len(finest) * size**2, budget=_MOST_SUMS)
    blocks = list(_blocks(finest, min(parts[0].stop, S)))
    result = np.empty((len(groups), S))

    def fill(part: slice) -> None:
        sigma, phi, chols, _ = model.unpack((some := draws.at(part)).theta)
        columns = [*(z.__getitem__ for z in Z), errors(model, some, without=own)]
        whiteners = [model.noise.standardise(column, sigma, phi) for column in columns]
        gram = np.zeros((size, size, len(finest), sigma.shape[1]))
        for rows, levels, add_up in blocks:
            white, log_sds = zip(*(whiten(rows) for whiten in whiteners), strict=True)
            for a, b in combinations_with_replacement(range(size), 2):
                gram[a, b, levels] += add_up @ (white[a] * white[b])
                gram[b, a, levels] = gram[a, b, levels]
            # Log determinants add to the errors' squares, and so are carried along with them.
            gram[-1, -1, levels] += 2 * (add_up @ log_sds[-1])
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


def _blocks(grouping: Grouping, S: int) -> Iterator[tuple[Array, slice, sparse.csr_array]]:
    """A few rows at a time, with their levels and the matrix that adds them up by level."""
    order = grouping.codes.argsort(stable=True)
    for part in stacked.row_blocks(len(order), S):
        codes = grouping.codes[order[part]]
        first, stop = codes[0], codes[-1] + 1
        yield order[part], slice(first, stop), indicators(codes - first, stop - first).T.tocsr()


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
