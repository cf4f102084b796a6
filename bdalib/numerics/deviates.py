"""Standard normal deviates in bulk, which are much of the cost of drawing many coefficients."""

from math import prod

import numpy as np

from bdalib.numerics import Array
from bdalib.numerics.stacked import chunks


def normal(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """As `rng.standard_normal`, in about half the time where NumPy has a vectorised tangent.

    This is Box and Muller's pair r·cos α and r·sin α, written in terms of t = tan(α/2).
    """
    if (count := prod(shape)) < 2000:
        return rng.standard_normal(shape)
    result = np.empty(count + count % 2)
    for part in chunks(len(result), 1, 2**15):
        r, t = rng.random(out=result[part]).reshape(2, -1)
        np.sqrt(-2 * np.log(1 - r), out=r)
        np.tan(np.pi * t, out=t)
        across = r / (0.5 + 0.5 * t * t)  # r(1 + cos α)
        np.subtract(across, r, out=r)
        t *= across
    return result[:count].reshape(shape)
