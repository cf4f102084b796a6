"""Noise models: what the errors' covariance Σ_y looks like. Pass one to `fit` as `noise=`.

A list holds any variance models and at most one correlation model. Then Σ_y = D^½ R D^½, where R is
the correlation matrix and D is σ² times the product of the variance models.
"""

from bdalib.noise.correlation import AR1, Exchangeable
from bdalib.noise.dense import Covariance
from bdalib.noise.scale import (
    GroupVariances,
    KnownSD,
    LinearVariance,
    LogVariance,
    PowerVariance,
    Weights,
)
from bdalib.noise.spatial import Spatial

__all__ = [
    "AR1",
    "Covariance",
    "Exchangeable",
    "GroupVariances",
    "KnownSD",
    "LinearVariance",
    "LogVariance",
    "PowerVariance",
    "Spatial",
    "Weights",
]
