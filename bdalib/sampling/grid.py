"""Independent draws of one parameter, from a grid."""

from collections.abc import Callable

import numpy as np

from bdalib.errors import ConvergenceError
from bdalib.numerics import Array

type LogDensity = Callable[[Array], Array]  # (d, S) ↦ (S,)

BEYOND_PRECISION = (
    "The posterior reaches variances so far apart that double precision cannot evaluate it. "
    "It may be improper, or nearly so: use proper priors on the SDs, or a simpler model."
)


def sample_grid(
    log_density: LogDensity, start: float, size: int, rng: np.random.Generator, reach: float = 40
) -> Array:
    """Zoom in until the mass covers hundreds of cells, then draw cells. Returns (1, size).

    The first look extends `reach` each way. It is widened, up to 40, while mass lies at its edge.
    """
    low, high, cells = start - reach, start + reach, int(6.4 * reach)
    while True:
        points, width = np.linspace(low, high, cells, retstep=True)
        values = np.concatenate([[np.nan], log_density(points[None]), [np.nan]])
        values -= np.fmax.reduce(values)
        if reach < 40 and not values[[1, -2]].max() < -20:
            return sample_grid(log_density, start, size, rng, 2 * reach if reach < 5 else 40)
        unknown, reach = np.isnan(values), 40
        if unknown.all() or (values[1:-1][unknown[:-2] | unknown[2:]] > -8).any():
            raise ConvergenceError(BEYOND_PRECISION)
        held = np.flatnonzero(values[1:-1] > -20)
        if len(held) >= 400 or cells > 10**5:
            break
        low, high = points[held[0]] - 2 * width, points[held[-1]] + 2 * width
        cells = 256 if np.ptp(held) < 20 else int(600 * (np.ptp(held) + 5) / len(held))
    mass = np.exp(values[1:-1][held])
    chosen = rng.permutation(points[held].repeat(rng.multinomial(size, mass / mass.sum())))
    return (chosen + width * rng.uniform(-0.5, 0.5, size))[None]
