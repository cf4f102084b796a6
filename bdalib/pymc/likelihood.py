"""The noise model as a likelihood of the PyMC model in context."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor
from scipy.spatial.distance import cdist

from bdalib.errors import ModelError
from bdalib.noise.compose import NoiseModel
from bdalib.noise.correlation import Autoregressive, Clustered
from bdalib.noise.dense import Known
from bdalib.noise.scale import Linear, LogLinear, Power
from bdalib.noise.spatial import Field
from bdalib.numerics import Array


def observe(noise: NoiseModel, y: Array, mean: Tensor, sigma: Tensor) -> list[Tensor]:
    """Add y and the noise model's own parameters. Returns the latter as the φ of θ."""
    sd, phi = _row_sds(noise, sigma)
    if noise.correlation is None:
        pm.Normal("y", mean, sd, observed=y)
        return phi
    sd = sd * np.ones(len(y))
    match noise.correlation:
        case Autoregressive() as series:
            log_density, own = _autoregressive(series, (y - mean) / sd)
        case Clustered() as groups:
            log_density, own = _exchangeable(groups, (y - mean) / sd)
        case Field() as field:
            correlation, own = _spatial(field)
            pm.MvNormal("y", mean, cov=sd[:, None] * correlation * sd, observed=y)
            return phi + own
        case Known() as known:
            pm.MvNormal("y", mean, chol=sd[:, None] * known.L, observed=y)
            return phi
        case other:
            raise ModelError(f"{type(other).__name__} has no PyMC form. Use method='auto'.")
    pm.Potential("y", log_density - pt.log(sd).sum())
    return phi + own


def _row_sds(noise: NoiseModel, sigma: Tensor) -> tuple[Tensor, list[Tensor]]:
    sd, phi = sigma if noise.sigma_groups is None else sigma[noise.sigma_groups.codes], []
    for i, (scale, by_stratum) in enumerate(zip(noise.scales, noise.predictors, strict=True)):
        x, name = by_stratum[noise.strata], f"phi{noise.suffix(i)}"
        if isinstance(scale, LogLinear):
            phi.append(pm.Normal(f"{name}_standardised", 0, scale.prior_sd, shape=scale.size))
            pm.Deterministic(name, phi[-1] / scale.scale, dims=f"phi_term{noise.suffix(i)}")
            sd = sd * pt.exp(x @ phi[-1] / 2)
        elif isinstance(scale, Power):
            share, log_w = pm.Uniform(name, 0, 1), x[:, 0]
            phi.append(pm.math.logit(share))
            linear = isinstance(scale, Linear)
            sd = sd * pt.sqrt(
                1 - share + share * np.exp(-log_w) if linear else pt.exp(-share * log_w)
            )
    return sd if (noise.weights == 1).all() else sd / np.sqrt(noise.weights), phi


def _autoregressive(series: Autoregressive, errors: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Each error given the one before it. `pm.AR` allows neither gaps nor several series."""
    rho = pm.Uniform("rho", -1, 1)
    follows = np.isfinite(series.gaps)
    gaps, codes = np.unique(np.where(follows, series.gaps, 1).astype(int), return_inverse=True)
    r = (rho**gaps)[codes] * follows
    given = pm.Normal.dist(r * errors[np.roll(series.order, 1)], pt.sqrt(1 - r**2))
    return pm.logp(given, errors[series.order]).sum(), [2 * pt.arctanh(rho)]


def _exchangeable(groups: Clustered, errors: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The group means of the errors, and the n − J dimensions of deviations from them."""
    rho = pm.Uniform("rho", 0, 1)
    codes, sizes = groups.grouping.codes, groups.grouping.counts
    means = pt.zeros(len(sizes))[codes].inc(errors) / sizes
    own = pt.sqrt(1 - rho)
    between = pm.logp(pm.Normal.dist(0, pt.sqrt(rho + (1 - rho) / sizes)), means)
    within = pm.logp(pm.Normal.dist(means[codes], own), errors)
    return between.sum() + within.sum() + len(sizes) * pt.log(own), [pm.math.logit(rho)]


def _spatial(field: Field) -> tuple[Tensor, list[Tensor]]:
    reach = pm.LogNormal("range", np.log(field.typical_range), 1)
    correlation = pt.exp(-cdist(field.sites, field.sites) / reach)
    phi = [pt.log(reach / field.typical_range)]
    if field.nugget:
        nugget = pm.Uniform("nugget", 0, 1)
        correlation = (1 - nugget) * correlation + nugget * np.eye(len(field.sites))
        phi.append(pm.math.logit(nugget))
    return correlation, phi
