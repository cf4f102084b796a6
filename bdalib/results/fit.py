"""`fit`, and the object that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from bdalib import limits
from bdalib.design.constraints import Constraints
from bdalib.errors import ModelError, nearest
from bdalib.frame import Frame, array
from bdalib.model.model import Model
from bdalib.model.noise.base import Noise, Variable
from bdalib.model.priors import Prior
from bdalib.model.propriety import require_proper
from bdalib.model.variables import parameters, priors_in_use, varying_coefficients
from bdalib.numerics import Array, Seed
from bdalib.results import predictive
from bdalib.results.labelled import dataset, summarise
from bdalib.sampling import methods
from bdalib.sampling.diagnostics import MIN_ESS
from bdalib.sampling.setting import sampling

if TYPE_CHECKING:
    import pymc as pm

METHODS = ("auto", *methods.SWEEPS, "nuts")


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """Draws from a posterior, with the model that they belong to. Made by `fit`."""

    formula: str
    noise: Noise | None
    model: Model
    constraints: Constraints | None
    method: str
    chains: int
    sample: methods.Sample

    @property
    def converged(self) -> bool:
        """Whether β and the variance parameters all have R-hat < 1.01 and both ESS ≥ 400.

        A run of NUTS must also have no divergences.
        """
        return self.sample.diagnostics.passed and not self.divergences

    @property
    def divergences(self) -> int:
        """How many of NUTS's draws diverged; `idata.sample_stats.diverging` says which."""
        return 0 if self.sample.diverging is None else int(self.sample.diverging.sum())

    @property
    def constraint_mass(self) -> float | None:
        """The probability of the constraints under the posterior without them (to about 1%)."""
        return self.sample.constraint_mass

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as an ArviZ DataTree, with the groups `posterior` and `observed_data`."""
        model, draws = self.model, self.sample.draws
        variables = parameters(model, draws) | varying_coefficients(model, draws)
        observed = xr.Dataset({"y": ("row", model.design.y)}, {"row": _rows(model.design.frame)})
        groups = {"posterior": dataset(variables, self.chains), "observed_data": observed}
        if (diverging := self.sample.diverging) is not None:
            groups["sample_stats"] = dataset({"diverging": Variable(diverging)}, self.chains)
        return xr.DataTree.from_dict(groups)

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """β and the variance parameters, with equal-tailed intervals (eti) and diagnostics."""
        variables = parameters(self.model, self.sample.draws)
        return summarise(variables, self.sample.diagnostics, self.chains, prob)

    def predict(
        self, new_data: Any, *, seed: Seed = None, mean: bool = False, conditional: bool = True
    ) -> xr.DataArray:
        """Draws (chain, draw, row) of new observations, on the scale of the formula's left side.

        A group that the fit has not seen gets its own coefficients from the population, shared by
        its rows. The noise uses the new rows' weights, SDs, times or coordinates.

        Args:
            mean: leave out the new noise, and return each draw's expected value.
            conditional: with correlated errors, use what the observed errors say of the new ones.
                With `mean=True, conditional=False` the result is the regression Xβ + Zb alone.
        """
        frame, rng = Frame(new_data), np.random.default_rng(seed)
        values = predictive.predict(
            self.model, self.sample.draws, frame, rng, mean=mean, conditional=conditional
        )
        return self._by_row(values, frame)

    def replicate(self, *, seed: Seed = None, new_groups: bool = False) -> xr.DataArray:
        """Replications (chain, draw, row) of the data, also kept in `idata.posterior_predictive`.

        With `new_groups`, the varying coefficients are drawn afresh as well as the errors.
        """
        frame, rng = self.model.design.frame, np.random.default_rng(seed)
        values = predictive.predict(
            self.model, self.sample.draws, frame, rng, conditional=False, new_groups=new_groups
        )
        return self._keep("posterior_predictive", values)

    def log_likelihood(self) -> xr.DataArray:
        """The pointwise log likelihood (chain, draw, row), also kept in `idata` for `az.loo`."""
        return self._keep(
            "log_likelihood", predictive.log_likelihood(self.model, self.sample.draws)
        )

    def to_pymc(self, *, centered: bool = False) -> "pm.Model":
        """The same posterior as a PyMC model, with the varying coefficients centred or not."""
        from bdalib.sampling.nuts import to_pymc

        return to_pymc(self.model, self.constraints, centered=centered)

    def _by_row(self, values: Array, frame: Frame) -> xr.DataArray:
        return dataset({"y": Variable(values, "row", _rows(frame))}, self.chains)["y"]

    def _keep(self, group: str, values: Array) -> xr.DataArray:
        result = self._by_row(values, self.model.design.frame)
        self.idata[group] = xr.DataTree(result.to_dataset())
        return result

    def __repr__(self) -> str:
        groups = [f"{len(e.grouping):,} levels of {e.grouping.name}" for e in self.model.effects]
        draws = self.sample.draws.theta.shape[1] // self.chains
        verdict = "" if self.converged else "NOT CONVERGED: "
        entries = {
            "Model": [self.formula],
            "Data": [", ".join([f"{len(self.model.design.y):,} rows", *groups])],
            "Noise": [repr(self.noise) if self.noise else "independent, with one σ"],
            "Priors": [f"{name} ~ {prior}" for name, prior in priors_in_use(self.model)],
            "Constraints": list(self.constraints.texts) if self.constraints else [],
            "Their mass": [] if self.constraint_mass is None else [f"{self.constraint_mass:.3g}"],
            "Method": [f"{self.method}: {self.sample.algorithm}, {self.chains} × {draws:,} draws"],
            "Diagnostics": f"{verdict}{self.sample.diagnostics}".split("; "),
            "Divergences": [] if self.sample.diverging is None else [f"{self.divergences:,}"],
        }
        return "\n".join(
            f"{'' if i else title:<13}{line}"
            for title, lines in entries.items()
            for i, line in enumerate(lines)
        )


def _rows(frame: Frame) -> pd.Index:
    """The frame's index as labels that a file can hold, or positions if it has repeats."""
    index = frame.table.index
    if not index.is_unique:
        return pd.RangeIndex(len(index))
    return pd.Index(
        index.to_numpy() if index.dtype.kind in "if" else [str(label) for label in index]
    )


def require_counts(**counts: tuple[object, int]) -> None:
    """Refuse arguments that are not whole numbers of at least their given least value."""
    for name, (value, least) in counts.items():
        if not isinstance(value, Integral) or int(value) < least:
            raise ModelError(f"{name} must be a whole number, at least {least}, not {value!r}.")


@sampling()
def fit(
    formula: str,
    data: Any,
    *,
    noise: Noise | None = None,
    priors: Mapping[Any, Prior] | None = None,
    constraints: str | Sequence[str] | None = None,
    method: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: Seed = None,
    warmup: int | None = None,
    initial_sd: float | None = None,
    centered: bool = False,
) -> Fit:
    """Draw from the posterior of y ~ N(Xβ + Zb, Σ_y), the model of (14.11) and (15.3).

    Args:
        formula: such as "Reaction ~ Days + (Days | Subject)". A formula is code: its terms are
            evaluated as Python, so never take one from someone you do not trust.
        data: a pandas or polars data frame, or a dict of columns. It is not changed.
        noise: the form of Σ_y, from `bdalib.noise`. By default it is σ²I.
        priors: priors from `bdalib.priors`, keyed by what they are on. By default β is flat and
            p(σ) ∝ 1/σ. With batches or shrinkage, σ and the SDs are half-t and correlations LKJ(2).
        constraints: linear inequalities on the coefficients, such as ["x1 >= 0", "x2 <= x3"].
        method: "auto" returns only draws with R-hat < 1.01 and ESS ≥ 400. The methods of §15.5,
            "blockwise", "all-at-once", "expanded" and "nuts", return what they got, flagged.
        draws: the number of draws kept from each chain.
        chains: the number of chains.
        seed: an integer or a NumPy generator.
        warmup: the iterations to discard first, for the methods of §15.5 (default 500).
        initial_sd: where the Gibbs methods start every group SD.
        centered: whether "nuts" samples the varying coefficients themselves.

    Raises:
        ModelError: the data or the model cannot be used, or the posterior is improper.
        ConvergenceError: "auto" could not verify its draws.
    """
    if method not in METHODS:
        raise ModelError(f"There is no method {method!r}. {nearest(method, METHODS)}")
    burn = 500 if warmup is None else warmup
    require_counts(draws=(draws, 8), chains=(chains, 1), warmup=(burn, 0))
    if method == "auto" and chains * draws < 1.5 * MIN_ESS:
        raise ModelError(
            f"method='auto' verifies an ESS of {MIN_ESS}, so chains × draws must be at least "
            f"{1.5 * MIN_ESS:g}, not {chains * draws}."
        )
    for name, given, usable in [
        ("warmup", warmup is not None, method != "auto"),
        ("initial_sd", initial_sd is not None, method in methods.SWEEPS),
        ("centered", centered, method == "nuts"),
    ]:
        if given and not usable:
            raise ModelError(f"{name} has no effect with method={method!r}. Leave it out.")
    if initial_sd is not None and array(initial_sd, "initial_sd", ()) <= 0:
        raise ModelError(f"initial_sd must be positive, not {initial_sd}.")

    model = Model.build(formula, data, noise, priors)
    region = Constraints.parse(constraints, model.design.encoder.names) if constraints else None
    shrunk = model.coefficients.shrunk
    if model.effects and (region or shrunk):
        raise ModelError(
            "Constraints, Laplace and Horseshoe are not supported with varying terms such as "
            "(1 | g). Use Normal priors, or make the group an ordinary factor."
        )
    if region and (shrunk or method != "auto"):
        raise ModelError(
            "Constraints are not supported with Laplace or Horseshoe priors, or with a method "
            "other than 'auto'."
        )
    unknowns = len(model.start) + model.design.X.shape[1] + sum(e.size for e in model.effects)
    what = f"{chains * draws:,} draws of {unknowns:,} parameters"
    limits.require_memory(what, chains * draws * unknowns, "Ask for fewer draws.")
    require_proper(model)

    rng = np.random.default_rng(seed)
    if method == "auto":
        sample = methods.auto(model, region, chains, draws, rng)
    elif method == "nuts":
        from bdalib.sampling.nuts import sample_nuts

        sample = sample_nuts(model, chains, draws, rng, warmup=burn, centered=centered)
    else:
        sample = methods.teaching(
            model, method, chains, draws, rng, warmup=burn, initial_sd=initial_sd
        )
    return Fit(formula, noise, model, region, method, chains, sample)
