"""Time and memory as the problem grows. Each measurement has a process of its own."""

import io
import resource
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import perf_counter
from timeit import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import bdalib as bda
from benchmarks.cases import CASES, Case, visits
from benchmarks.draws import least_ess, scalars
from benchmarks.tables import figure, header, row

FIRST_FIT = (
    "import bdalib as bda; "
    "bda.fit('Reaction ~ Days + (Days | Subject)', bda.data.load('lme4::sleepstudy'))"
)
MODELS: dict[str, dict[str, Any]] = {
    "varying slopes": {"formula": "y ~ x + (x | g)"},
    "weights": {"formula": "y ~ x", "noise": bda.noise.Weights("w")},
    "AR(1)": {"formula": "y ~ x", "noise": bda.noise.AR1("t")},
}
# Each model at (rows, groups) that grow tenfold.
SERIES = [
    ("varying slopes", [(10**5, 1000), (10**6, 1000), (10**7, 1000)]),
    ("varying slopes", [(20_000, 1000), (200_000, 10_000)]),
    ("varying slopes", [(10**6, 100), (10**6, 1000), (10**6, 10_000)]),
    ("weights", [(10**5, 1), (10**6, 1)]),
    ("AR(1)", [(10**5, 1), (10**6, 1)]),
]


def _wide(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((rows, columns))).add_prefix("x")
    return X.assign(y=X @ np.linspace(0, 1, columns) + rng.standard_normal(rows))


def _many_levels() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    f, g = rng.permutation(10_000) % 1000, rng.integers(50, size=10_000)
    y = rng.standard_normal(1000)[f] + rng.standard_normal(50)[g] + rng.standard_normal(10_000)
    return pd.DataFrame({"y": y, "f": f, "g": g})


_AR1 = bda.noise.AR1("t", by="g")
LARGE = {
    "InstEval": CASES["insteval"],
    "ANOVA of 18,000 rows": CASES["anova"],
    **{
        f"AR(1) and slopes, {groups:,} subjects × 5": Case(
            "y ~ t + (t | g)", partial(visits, groups, 5), _AR1
        )
        for groups in (950, 9500)
    },
    "a fixed factor of 1,000 levels and a batch": Case("y ~ C(f) + (1 | g)", _many_levels),
    "1,500 columns": Case("y ~ .", partial(_wide, 5000, 1500)),
    "40 ordered coefficients": Case(
        "y ~ .", partial(_wide, 200, 40), constraints=[f"x{j} <= x{j + 1}" for j in range(39)]
    ),
    "20 bounded on both sides": Case(
        "y ~ .",
        partial(_wide, 200, 20),
        constraints=[f"x{j} {bound}" for j in range(20) for bound in (">= 0.2", "<= 0.8")],
    ),
}


class Cost(NamedTuple):
    """What one call took. The memory is the whole process's peak, data and imports included."""

    seconds: float
    user_seconds: float  # on the processor, but not in the operating system
    gigabytes: float
    ess: float


def _alone[T](function: Callable[..., T], *args: object) -> T:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as fresh:
        return fresh.submit(function, *args).result()


def _cost(call: Callable[[], bda.Fit | bda.Anova]) -> Cost:
    bda.fit("y ~ 1", {"y": [0, 1, 3, 4]})  # imports have a row of their own
    before, start = resource.getrusage(resource.RUSAGE_SELF), perf_counter()
    result = call()
    seconds, after = perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    ess = least_ess(scalars(result.idata["posterior"].to_dataset()))
    peak = after.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return Cost(seconds, after.ru_utime - before.ru_utime, peak, ess)


def _case(name: str) -> Cost:
    return _cost(partial(LARGE[name].run, LARGE[name].load(), 1))


def _simulated(model: str, rows: int, groups: int) -> Cost:
    rng = np.random.default_rng(0)
    x, g = rng.standard_normal(rows), rng.integers(groups, size=rows)
    y = rng.normal(1, 1, groups)[g] + rng.normal(2, 0.5, groups)[g] * x + rng.standard_normal(rows)
    columns = {"y": y, "x": x, "g": g, "w": rng.uniform(0.5, 2, rows), "t": np.arange(rows)}
    return _cost(partial(bda.fit, **MODELS[model], data=pd.DataFrame(columns, copy=False), seed=1))


def _best(call: Callable[[], object]) -> float:
    return min(repeat(call, number=1, repeat=3))


def _regress() -> tuple[float, float]:
    from statsmodels.api import WLS

    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((10**6, 20)), rng.uniform(0.5, 2, 10**6)
    X[:, 0] = 1
    y = X.sum(axis=1) + rng.standard_normal(len(w)) / np.sqrt(w)
    ours, theirs = partial(bda.regress, X, y, weights=w), lambda: WLS(y, X, w).fit()
    np.testing.assert_allclose(ours().beta_hat, theirs().params, rtol=1e-9)
    return _best(lambda: ours().V_beta), _best(lambda: theirs().cov_params())


def _afterwards(name: str) -> dict[str, float]:
    """What a reader does with a fit. A plot's time includes rendering it."""
    frame = CASES[name].load()
    fit = CASES[name].run(frame, 1)
    assert isinstance(fit, bda.Fit)
    term = fit.model.effects[0].batch.labels[0]
    plots = {
        "groups": partial(bda.plots.groups, fit, term),
        "shrinkage": partial(bda.plots.shrinkage, fit, term),
        "predictive_check": partial(bda.plots.predictive_check, fit),
    }
    calls: dict[str, Callable[[], object]] = {
        "summary": fit.summary,
        "log_likelihood": fit.log_likelihood,
        "predict": partial(fit.predict, frame),
        **{
            f"predict {m:,}": partial(fit.predict, frame.sample(m, replace=True))
            for m in (1000, 10**4)
        },
        **{
            key: lambda plot=plot: plot().figure.savefig(io.BytesIO())
            for key, plot in plots.items()
        },
    }
    return {key: _best(call) for key, call in calls.items()}


def _questions(rows: int) -> dict[str, float]:
    """The fit, and then the everyday questions about it."""
    frame = visits(rows // 10, 10)
    frame["arm"] = pd.Categorical(frame["g"] % 4)
    call = partial(bda.fit, "y ~ t * arm + (1 | g)", frame, noise=_AR1, seed=1)
    fit = call()
    calls: dict[str, Callable[[], object]] = {
        "fit": call,
        "means": partial(fit.means, "arm"),
        "contrasts": partial(fit.contrasts, "arm"),
        "predict(groups=False)": partial(fit.predict, groups=False, mean=True),
        "predict()": fit.predict,
        "residuals(whitened=True)": partial(fit.residuals, whitened=True),
        "log_likelihood()": fit.log_likelihood,
        "log_likelihood(by=)": partial(fit.log_likelihood, by="g"),
        "plots.residuals": partial(bda.plots.residuals, fit),
        "plots.effect": partial(bda.plots.effect, fit, "t", by="arm"),
        "writing rows × draws numbers": partial(np.ones, (rows, 4000)),
        "drawing as many normals": partial(np.random.default_rng(0).standard_normal, (rows, 4000)),
    }
    return {key: _best(call) for key, call in calls.items()}


def report() -> None:
    """Print every table."""
    header("Case", "Seconds", "User time (s)", "Peak memory (GB)", "Least bulk ESS")
    for name in LARGE:
        row(name, *map(figure, _alone(_case, name)))

    costs = "Seconds", "User time (s)", "Peak memory (GB)"
    header("Simulated", "Rows", "Groups", *costs, "Time ×", "User time ×", "Memory ×")
    for model, sizes in SERIES:
        before = None
        for rows, groups in sizes:
            cost = _alone(_simulated, model, rows, groups)[:3]
            growth = map(figure, np.divide(cost, before)) if before else [""] * 3
            row(model, f"{rows:,}", f"{groups:,}", *map(figure, cost), *growth)
            before = cost

    ours, theirs = _alone(_regress)
    header("Task", "Seconds")
    row("`regress` with weights, 1,000,000 × 20", figure(ours))
    row("statsmodels' WLS on the same", f"{figure(theirs)} ({figure(theirs / ours)}×)")
    first = _best(partial(subprocess.run, [sys.executable, "-c", FIRST_FIT], check=True))
    row("`import bdalib` and sleepstudy, in a new process", figure(first))

    for i, name in enumerate(["sleepstudy", "radon", "election", "hsb82", "gmat"]):
        seconds = _alone(_afterwards, name)
        if not i:
            header("Seconds for", *seconds)
        row(name, *map(figure, seconds.values()))

    small, large = (_alone(_questions, rows) for rows in (100, 100_000))
    header("Seconds for", "100 rows", "100,000 rows")
    for key in small:
        row(key, figure(small[key]), figure(large[key]))
