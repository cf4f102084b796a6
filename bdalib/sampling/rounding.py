"""Refuse a lasso or horseshoe that double precision cannot evaluate.

The other columns are made orthonormal, and y is cleared of them, before any cross-product is taken.
Shrunk columns must stay as they are, since their priors are on them.
"""

import numpy as np

from bdalib.errors import ConvergenceError, ModelError, some
from bdalib.model.model import Draws
from bdalib.model.priors import Horseshoe, Laplace
from bdalib.numerics import Array
from bdalib.sampling.state import State


def require_digits(squares: Array, total: Array | float) -> Array:
    """Sums of squared residuals, unless subtracting them from y's has left too few digits."""
    if np.count_nonzero(squares < 1e-12 * total) > squares.size / 10:
        raise ConvergenceError(
            "The shrunk coefficients fit y so closely, with σ under a millionth of its SD, that "
            "double precision cannot evaluate the posterior. Use Normal or flat priors."
        )
    return squares


def require_separable(state: State, draws: Draws) -> None:
    """Refuse draws that rounding may have moved by a tenth of a posterior SD.

    An error of 10⁻¹⁵ G_jj in the Gram matrix tilts the log density by that times β_j · sd(β_j).
    """
    model = state.model
    given = model.priors.coefficients.items()
    shrunk = [j for key, prior in given if isinstance(prior, Laplace | Horseshoe) for j in key]
    if not shrunk:
        return
    typical = model.noise_parameters(np.median(draws.theta, axis=1, keepdims=True))
    gram, beta = state.marginal.gram(*typical)[0][:-1, :-1, 0], draws.gamma[-len(shrunk) :]
    tilt = 1e-15 * np.diag(gram)[-len(shrunk) :] * np.sqrt(beta.var(1) * (beta**2).mean(1))
    if (tilt > 0.1).any():
        names = [model.design.encoder.names[j] for j in np.compress(tilt > 0.001, shrunk)]
        raise ModelError(
            f"The columns {some(names)} are too nearly collinear, under so vague a Laplace or "
            "Horseshoe prior, for double precision. Centre a predictor before taking its powers "
            "or products, or use a smaller scale, or Normal priors."
        )
