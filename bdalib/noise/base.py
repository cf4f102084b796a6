"""What a noise model is: a factor of each row's variance, or a correlation between the rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bdalib.design.design import Grouping
from bdalib.frame import Frame
from bdalib.noise.terms import Terms
from bdalib.numerics import Array

# Row numbers ↦ the observed errors (rows, S) under each draw.
type Observed = Callable[[Array], Array]
# Row numbers ↦ their errors in SDs from a conditional mean, and the logs of those SDs, (rows, S).
type Standardised = Callable[[Array], tuple[Array, Array]]
# A shape ↦ standard normal draws, or zeros when only the mean is wanted.
type Normals = Callable[[tuple[int, ...]], Array]


class Variable(NamedTuple):
    """Draws of a named parameter: (S,), or (len(labels), S) along the dimension `dim`."""

    values: Array
    dim: str | None = None
    labels: pd.Index | list[str] | None = None


class Part:
    """One factor of Σ_y, applied to a frame.

    Its parameters are φ (size, S): unconstrained numbers, for which zero is a sensible start.
    """

    size = 0
    known_scale = False  # whether it fixes σ at 1
    priors: tuple[tuple[str, str], ...] = ()  # each parameter's name, and its prior in words

    def log_prior(self, phi: Array) -> Array:
        """The log prior density (S,) of φ. By default each expit(φ) is uniform."""
        size = np.abs(phi)
        return -(size + 2 * np.log1p(np.exp(-size))).sum(axis=0)

    def draw_prior(self, S: int, rng: np.random.Generator) -> Array:
        """φ (size, S) from that prior."""
        return rng.logistic(size=(self.size, S))

    def named(self, phi: Array) -> dict[str, Variable]:
        """The parameters that φ stands for."""
        return {}


class Noise(ABC):
    """A noise model as the user states it, by the names of columns."""

    @abstractmethod
    def bind(self, frame: Frame) -> Part:
        """Read and check the columns, and return a `Scale` or a `Correlation`."""


class Scale(Part):
    """A factor v_i / w_i of row i's variance: w is fixed, and v depends on φ and on predictors."""

    sigma_groups: Grouping | None = None  # levels that each have a σ, named by the predictor

    def weights(self, frame: Frame) -> Array | float:
        """w (m,) for some rows."""
        return 1.0

    def predictors(self, frame: Frame) -> Array:
        """What v depends on, (m, t), for some rows."""
        return np.empty((len(frame), 0))

    def log_variance(self, predictors: Array, phi: Array) -> Array | float:
        """log v (m, S)."""
        return 0.0


class Correlation(Part, ABC):
    """The correlation matrix R(φ) of the rows. To add one, `dense.Dense` is the short way."""

    grouping: Grouping | None = None  # errors in different levels are independent
    variances: Array | float = 1.0  # the diagonal of R

    @abstractmethod
    def standardise(self, observed: Observed, phi: Array, *, given_all: bool) -> Standardised:
        """R^(−1/2) times the errors, with each row's share of log|R| / 2.

        With `given_all`, each error is standardised by its mean and SD given all the others.
        """

    def whiten(self, values: Array, phi: Array) -> tuple[Array, Array]:
        """R^(−1/2) times values (n, m, S), and each row's share (n, S) of log|R| / 2."""
        n, m, S = values.shape
        at = self.standardise(values.reshape(n, -1).__getitem__, np.tile(phi, m), given_all=False)
        white, log_sd = at(np.arange(n))
        return white.reshape(n, m, S), log_sd[:, :S]

    @abstractmethod
    def predict(self, new: Frame, phi: Array, observed: Observed | None, normals: Normals) -> Array:
        """Errors (m, S) of unit scale for new rows, given the observed ones or else afresh."""


class Sparse(Correlation):
    """A correlation whose inverse is a sum of small terms, so that nothing costs more than O(n)."""

    @abstractmethod
    def terms(self) -> Terms:
        """The fixed parts of R⁻¹."""

    @abstractmethod
    def term_weights(self, phi: Array) -> tuple[Array, Array]:
        """Their weights (T, S), and what each piece of a term adds to log|R| (T, S)."""
