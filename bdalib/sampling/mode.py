"""The mode of a log density that is cheap to evaluate at many points at once."""

import numpy as np

from bdalib.numerics import Array
from bdalib.sampling.grid import LogDensity


def find_mode(
    log_density: LogDensity, start: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The mode, and a matrix B with BBᵀ near the covariance there.

    Newton's method from the best of some scattered points. The differences are taken about one
    posterior SD apart, all in one call, so they are as good for a million rows as for ten.
    """
    d = len(start)

    def best(points: Array) -> Array:
        return points[:, np.nan_to_num(log_density(points), nan=-np.inf).argmax()]

    scatter = rng.standard_normal((d, 40 * d)) * np.linspace(0, 1.5, 40 * d)
    x, B = best(start[:, None] + scatter), 0.3 * np.eye(d)
    rows, columns = np.tril_indices(d, -1)
    steps = np.hstack([np.eye(d), np.eye(d)[:, rows] + np.eye(d)[:, columns]]) / 2
    for _ in range(60):
        values = log_density(x[:, None] + B @ np.hstack([np.zeros((d, 1)), steps, -steps]))
        if not np.isfinite(values).all():
            B /= 3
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
        if slope @ slope < 0.5 and curvatures.min() > 0.2 and curvatures.max() < 8:
            return x + step, B
        before, x = x, best(x[:, None] + step[:, None] * np.r_[0, 2.0 ** np.arange(-7, 3)])
        if (x == before).all() and curvatures.max() < 8:
            break
    return x, B
