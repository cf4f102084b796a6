"""The mode of a log density that is cheap to evaluate at many points at once."""

import numpy as np

from bdalib.numerics import Array
from bdalib.sampling.grid import LogDensity

_LENGTHS = np.r_[0, 2.0 ** np.arange(-7, 3)]


def find_mode(
    log_density: LogDensity, start: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The mode, and a matrix B with BBᵀ near the covariance there.

    Newton's method from the best of some scattered points. The differences are taken about one
    posterior SD apart, all in one call, so they are as good for a million rows as for ten.
    """
    d = len(start)
    scatter = start[:, None] + rng.standard_normal((d, 40 * d)) * np.linspace(0, 1.5, 40 * d)
    x, B = scatter[:, np.fmax(log_density(scatter), -np.inf).argmax()], 0.3 * np.eye(d)
    rows, columns = np.tril_indices(d, -1)
    steps = np.hstack([np.eye(d), np.eye(d)[:, rows] + np.eye(d)[:, columns]]) / 2
    stencil = np.hstack([np.zeros((d, 1)), steps, -steps])
    values = log_density(x[:, None] + B @ stencil)
    for _ in range(60):
        if not np.isfinite(values).all():
            B /= 3
            values = log_density(x[:, None] + B @ stencil)
            continue
        up, down = (values[1:] - values[0]).reshape(2, -1)
        gradient, bend = (up - down)[:d], -4 * (up + down)
        hessian = np.diag(bend[:d])
        hessian[rows, columns] = (bend[d:] - bend[rows] - bend[columns]) / 2
        curvatures, directions = np.linalg.eigh(hessian)
        change = directions / np.sqrt(np.abs(curvatures).clip(0.1, 1e4))
        B, slope = B @ change, change.T @ gradient
        B /= np.maximum(np.linalg.norm(B, axis=0) / 3, 1)
        step = B @ slope
        step /= max(1, np.abs(step).max() / 3)
        if slope @ slope < 1 and curvatures.min() > 0.2 and curvatures.max() < 8:
            return x + step, B
        # The full step is usually about the best, so its stencil goes in the same call.
        line = x[:, None] + step[:, None] * _LENGTHS
        both = log_density(np.hstack([line, (x + step)[:, None] + B @ stencil]))
        heights, values = np.fmax(both[: len(_LENGTHS)], -np.inf), both[len(_LENGTHS) :]
        if values[0] > max(heights[0], heights.max() - 0.5):
            x = x + step
        elif heights.argmax() == 0 and curvatures.max() < 8:
            break
        else:
            x = line[:, heights.argmax()]
            values = log_density(x[:, None] + B @ stencil)
    return x, B
