"""Coordinates for a covariance matrix that the data show to be nearly singular.

When one coefficient is almost a fixed combination of the others, the posterior of the SDs and
correlations is a thin curved sheet, which no proposal fits. Replace that coefficient by what is
left of it after the regression on the others, and the sheet becomes an ordinary cloud.
"""

from typing import NamedTuple, Self

import numpy as np

from bdalib.model.covariance import Block
from bdalib.model.model import Model
from bdalib.numerics import Array, stacked

_LITTLE_LEFT = 0.1  # of a coefficient's SD, given the earlier ones


class Shear(NamedTuple):
    """The map Λ ↦ TΛ of some blocks. Each T is a unit lower triangle, so it keeps volumes."""

    blocks: list[tuple[Block, Array]]

    @classmethod
    def at(cls, model: Model, theta: Array) -> Self:
        """The shear that takes those regressions out, as they are at one θ (d,)."""
        blocks = []
        for block in (block for effects in model.effects for block in effects.blocks):
            chol = block.unpack(theta[block.span, None])[0][..., 0]
            if (little := np.diag(chol) < _LITTLE_LEFT * np.linalg.norm(chol, axis=1)).any():
                T = np.where(little[:, None], np.linalg.inv(chol / np.diag(chol)), np.eye(block.K))
                blocks.append((block, T))
        return cls(blocks)

    @property
    def inverse(self) -> Self:
        """The way back."""
        return type(self)([(block, np.linalg.inv(T)) for block, T in self.blocks])

    def __call__(self, theta: Array) -> tuple[Array, Array]:
        """The images (d, S) of some points, and the log Jacobian (S,)."""
        moved, log_jacobian = theta.copy(), np.zeros(theta.shape[1])
        for block, T in self.blocks:
            before = block.unpack(theta[block.span])[0]
            packed = block.pack(after := np.tensordot(T, before, 1))
            moved[block.offset : block.offset + len(packed)] = packed
            log_jacobian += _log_volume(block, before) - _log_volume(block, after)
        return moved, log_jacobian


def _log_volume(block: Block, chol: Array) -> Array:
    """log |∂Λ/∂θ|, which is the sum of the logs of what is left of each row at each column."""
    left = (chol[:, ::-1] ** 2).cumsum(axis=1)[:, ::-1]
    return np.log(np.vstack([left[block.pairs], stacked.diagonal(left)])).sum(axis=0) / 2
