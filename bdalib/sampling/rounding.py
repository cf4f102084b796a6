"""Refuse a lasso or horseshoe that double precision cannot evaluate.

The other columns are made orthonormal, and y is cleared of them, before any cross-product is taken.
Shrunk columns must stay as they are, since their priors are on them.
"""

import numpy as np

from bdalib.errors import ModelError, some
from bdalib.model.model import Draws, Model
from bdalib.model.priors import Horseshoe, Laplace


def require_separable(model: Model, draws: Draws) -> None:
    """Refuse draws that rounding may have moved by a tenth of a posterior SD.

    An error of 10⁻¹⁵ G_jj in the Gram matrix tilts the log density by that times β_j · sd(β_j).
    """
    given = model.priors.coefficients.items()
    shrunk = [j for key, prior in given if isinstance(prior, Laplace | Horseshoe) for j in key]
    if not shrunk:
        return
    typical = model.noise_parameters(np.median(draws.theta, axis=1, keepdims=True))
    white = model.noise.whiten(model.coefficients.W[:, -1 - len(shrunk) : -1], *typical)[0]
    beta = draws.gamma[-len(shrunk) :]
    tilt = 1e-15 * (white**2).sum(axis=(0, 2)) * np.sqrt(beta.var(1) * (beta**2).mean(1))
    if (tilt > 0.1).any():
        names = [model.design.encoder.names[j] for j in np.compress(tilt > 0.001, shrunk)]
        raise ModelError(
            f"The columns {some(names)} are too nearly collinear, under so vague a Laplace or "
            "Horseshoe prior, for double precision. Centre a predictor before taking its powers "
            "or products, or use a smaller scale, or Normal priors."
        )
