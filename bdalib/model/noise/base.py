"""What the engine asks of a noise model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bdalib import limits
from bdalib.design.design import Grouping
from bdalib.frame import Frame
from bdalib.numerics import Array
from bdalib.numerics.stacked import chunks

# (σ (G, S), shape (d, S)) ↦ (WᵀΣ_y⁻¹W (p, p, S), log|Σ_y| (S,)), for a matrix W fixed earlier.
type Gram = Callable[[Array, Array], tuple[Array, Array]]
# Row numbers ↦ the observed errors (rows, S) under each draw.
type Residuals = Callable[[Array], Array]
# A shape ↦ standard normal draws, or zeros when only the mean is wanted.
type Normals = Callable[[tuple[int, ...]], Array]


class Variable(NamedTuple):
    """Draws of a named parameter: (S,), or (len(labels), S) along the dimension `dim`."""

    values: Array
    dim: str | None = None
    labels: pd.Index | list[str] | None = None


class Errors(ABC):
    """A noise model applied to a frame.

    Its parameters are σ, with one row for each of `sigma_groups` and fixed at 1 if `known_scale`,
    and `size` unconstrained numbers, the shape. Zero is a sensible shape to start from.
    """

    size = 0
    known_scale = False
    fixed_diagonal = False  # whether Σ_y is σ² times a known diagonal
    reach = 40.0  # how far each way a grid first looks for the posterior
    sigma_groups: Grouping | None = None
    priors: tuple[tuple[str, str], ...] = ()  # the shape's, in words

    def __init__(self, frame: Frame, weights: Array | None = None) -> None:
        self.frame = frame
        #: The part of each row's precision that no parameter changes.
        self.weights = np.ones(len(frame)) if weights is None else weights

    @property
    def sigma_count(self) -> int:
        """The number of unknown σ's."""
        return 0 if self.known_scale else 1 if self.sigma_groups is None else len(self.sigma_groups)

    def log_prior(self, shape: Array) -> Array:
        """The log prior density (S,) of the shape. By default expit(shape) is uniform."""
        size = np.abs(shape)
        return -(size + 2 * np.log1p(np.exp(-size))).sum(axis=0)

    def named(self, shape: Array) -> dict[str, Variable]:
        """The parameters that the shape stands for."""
        return {}

    @abstractmethod
    def reduce(self, W: Array) -> Gram:
        """Go through the rows of W (n, p) once, so that later evaluations need not."""

    @abstractmethod
    def predict(
        self, new: Frame, sigma: Array, shape: Array, observed: Residuals | None, normals: Normals
    ) -> Array:
        """Errors (m, S) for new rows, given the observed errors or else afresh."""


class Noise(ABC):
    """A noise model as the user states it, by the names of columns."""

    @abstractmethod
    def bind(self, frame: Frame) -> Errors:
        """Read and check the columns."""


def products_by(codes: Array, count: int, A: Array, B: Array) -> Array:
    """The (a, b, count) sums of A_i B_iᵀ over the rows with each code."""
    what = f"{count:,} tables of {A.shape[1]:,} × {B.shape[1]:,} cross-products"
    limits.require_memory(what, count * A.shape[1] * B.shape[1], "Use fewer coefficients.")
    if count == 1:
        return (A.T @ B)[..., None]
    if count <= 16:
        sums = np.zeros((A.shape[1], B.shape[1], count))
        for part in chunks(len(A), 1, 2**14):  # so that the copies stay small
            for code in range(count):
                rows = codes[part] == code
                sums[..., code] += A[part].compress(rows, 0).T @ B[part].compress(rows, 0)
        return sums
    starts, shape = np.arange(len(A) + 1), (count, len(A))
    B = np.ascontiguousarray(B)
    return np.array([(sparse.csc_array((a, codes, starts), shape) @ B).T for a in A.T])
