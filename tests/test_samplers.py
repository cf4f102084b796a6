"""Each sampler's parts against a plain version, or against a target whose answer is known."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bdalib as bda
from bdalib import check, noise, priors
from bdalib.design.design import products_by
from bdalib.engine.conditionals import Conditionals, Tables
from bdalib.model.model import Model
from bdalib.noise.base import Variable
from bdalib.numerics import interpolation, parallel, stacked
from bdalib.sampling import choose, driver, independence
from bdalib.sampling.integrated import OneSD, _integrated
from bdalib.sampling.modes import Mode, find_modes
from bdalib.sampling.proposal import Proposal
from bdalib.sampling.setting import sampling
from bdalib.sampling.shear import Shear
from bdalib.sampling.verify import Diagnostics


def grouped(n, groups, seed=0):
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.normal(size=n), np.arange(n) % groups
    y = x + rng.normal(size=groups)[g] + 0.7 * rng.normal(size=n)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "t": np.arange(n)})


def by_chain(values):
    return np.moveaxis(values.reshape(len(values), 4, -1), 0, -1)


@pytest.mark.parametrize("seed", range(12))
def test_diagnostics_equal_arviz_with_ties_and_odd_lengths(seed):
    rng = np.random.default_rng(seed)
    x = rng.standard_t(2, (rng.integers(2, 6), rng.integers(30, 300))).cumsum(axis=1) % 7
    x = x.round(seed % 2 * 12)
    ours = Diagnostics.of({"x": Variable(x.ravel())}, len(x))
    theirs = az.rhat(x), az.ess(x), az.ess(x, method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(np.ravel([ours.r_hat, ours.ess_bulk, ours.ess_tail]), theirs, 1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_skipping_to_the_refusals_equals_the_plain_metropolis_loop(seed):
    weights = np.maximum(np.random.default_rng(seed).lognormal(0, 1.5, (3, 200)), 1)
    u, plain = np.random.default_rng(9).random(weights.shape).ravel(), []
    for i, weight in enumerate(weights.ravel()):
        plain.append(i if i % 200 == 0 or u[i] < weight / weights.flat[plain[-1]] else plain[-1])
    assert independence._metropolis(weights, np.random.default_rng(9)).ravel().tolist() == plain


def nearly_singular():
    """Simulated curves that all start from almost the same point."""
    rng, g, t = np.random.default_rng(0), np.arange(240) // 8, np.arange(240) % 8 / 7
    y = rng.normal(2, 1, 30)[g] * t + rng.normal(0, 1, 30)[g] * t**2 + rng.normal(0, 0.03, 240)
    return Model.build("y ~ t + (t + I(t**2) | g)", {"y": y, "t": t, "g": g})


def test_a_shear_has_an_inverse_and_the_jacobian_of_its_differences():
    model, rng = nearly_singular(), np.random.default_rng(1)
    shear = Shear.at(model, model.start + np.r_[0, 0, 0, 1, -2, 3, 0])
    assert shear.blocks
    for theta in rng.normal(size=(5, 7, 1)):
        moved, log_jacobian = shear(theta)
        np.testing.assert_allclose(shear.inverse(moved)[0], theta, atol=1e-9)
        slopes = (shear(theta + 1e-6 * np.eye(7))[0] - shear(theta - 1e-6 * np.eye(7))[0]) / 2e-6
        assert log_jacobian == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-5)


def test_sheared_draws_agree_with_gibbs(monkeypatch):
    model, made = nearly_singular(), []
    at = Shear.at
    monkeypatch.setattr(Shear, "at", lambda *given: made.append(at(*given)) or made[-1])
    request = choose.Request(model, None, 4, 500, np.random.default_rng(0))
    with sampling():
        ours, theirs = (next(sampler(request)) for sampler in (choose.independence, choose.gibbs))
    assert made[0].blocks
    check.same(*(by_chain(x.draws.theta) for x in (ours, theirs)), what="θ", source="Gibbs")


def test_a_stack_s_factors_survive_one_matrix_that_has_none():
    rng = np.random.default_rng(0)
    roots = np.tril(rng.normal(size=(9, 50, 50))) / 50 + np.eye(50)
    A = np.moveaxis(roots @ roots.mT, 0, -1).copy()
    A[3, 3, 4] = -1
    L = np.moveaxis(stacked.cholesky(A), -1, 0)
    assert np.isnan(L[4]).all()
    np.testing.assert_allclose(np.delete(L, 4, 0), np.delete(roots, 4, 0), atol=1e-12)


def banana(theta):
    """log of an exponential, then a normal about its square root with a spread that changes."""
    return stats.loggamma.logpdf(theta[0], 1) + stats.norm.logpdf(
        theta[1], np.exp(theta[0] / 2), 1 + np.tanh(theta[0]) / 2
    )


def adapted_to_banana(seed):
    rng = np.random.default_rng(seed)
    return independence.Independence(banana, find_modes(banana, np.zeros((2, 1)), rng), rng)


@pytest.mark.parametrize("adapted", [True, False])
def test_independence_metropolis_keeps_its_target_under_a_good_or_a_poor_proposal(adapted):
    with sampling():
        sampler = adapted_to_banana(0)
        if not adapted:
            sampler.proposal = Proposal.around([Mode(np.array([0.7, 0.0]), 0.8 * np.eye(2), 0)])
        x, y = sampler.run(4, 10_000)
    stays = np.unique(x, return_counts=True)[1]
    assert adapted or stays @ (stays - 1) > 10_000
    normal = [stats.norm.ppf(stats.loggamma.cdf(x, 1)), (y - np.exp(x / 2)) / (1 + np.tanh(x) / 2)]
    for q in (0.02, 0.5, 0.98):
        check.mc(by_chain(np.array(normal)), [stats.norm.ppf(q)] * 2, stat=q, what="z", source="Φ")


@pytest.mark.parametrize("mixed", [False, True])
def test_a_proposal_reports_its_own_density(mixed):
    """Importance weights then average to the target's integral, which is 1."""
    with sampling():
        sampler = adapted_to_banana(1)
        other = Proposal.around([Mode(np.array([-2.0, 1.0]), np.eye(2), 0)])
        mixture = Proposal(sampler.proposal.maps + other.maps, np.array([0.4, 0.6]))
        theta, log_q = (mixture if mixed else sampler.proposal).draw(200_000, sampler.rng)
        weights = np.exp(banana(theta) - log_q)
    check.mc(weights.reshape(4, -1), 1, what="the mean weight", source="the normalised target")


@pytest.mark.parametrize("seed", range(4))
def test_condensed_rows_give_the_same_sums(seed):
    rng = np.random.default_rng(seed)
    u, W, slope = rng.standard_t(5, 9000), rng.normal(size=(9000, 3)), rng.uniform(-6, 6)
    nodes, counts, tables = interpolation.condense(u, W, 0.05)
    np.testing.assert_allclose(counts @ np.cos(nodes), np.cos(u).sum(), rtol=1e-10)
    np.testing.assert_allclose(tables @ np.exp(slope * nodes), W.T * np.exp(slope * u) @ W, 1e-8)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_products_by_code_equal_the_plain_sums(count):
    rng = np.random.default_rng(count)
    codes, A, B = rng.integers(count, size=40_000), *rng.normal(size=(2, 40_000, 3))
    plain = np.einsum("ia,ib,ic->abc", A, B[:, :2], np.eye(count)[codes])
    np.testing.assert_allclose(products_by(codes, count, A, B[:, :2]), plain, atol=1e-9)


def test_condensing_is_refused_past_the_memory_limit():
    with pytest.raises(bda.ModelError, match="Too large for memory"):
        interpolation.condense(np.linspace(0, 15, 400), np.ones((400, 1500)), 0.05)


def evidence_in(model, state):
    return Conditionals(Tables(model), state.theta).evidence(0, state.gamma, state.b)


@pytest.mark.parametrize(
    "prior", [priors.LKJ(1), priors.InverseWishart(5, 1), priors.ScaledInverseWishart()]
)
def test_the_collapsed_gradient_is_the_density_s(prior):
    rng, model = (
        np.random.default_rng(0),
        Model.build("y ~ (x + z | g)", grouped(90, 9), None, {"g": prior}),
    )
    state = driver.scatter(model, 3, rng)
    data, part = evidence_in(model, state), state.theta[model.effects[0].span]
    step = 1e-5 * rng.normal(size=part.shape)
    up, down = (_integrated(state.theta, data, part + sign * step)[0]() for sign in (1, -1))
    gradient = _integrated(state.theta, data, part)[1]
    np.testing.assert_allclose((gradient * step).sum(axis=0), (up - down) / 2, rtol=1e-3)


@pytest.mark.parametrize("prior", [priors.HalfCauchy(0.3), priors.InverseWishart(3, 2)])
def test_one_sd_follows_its_law_given_the_levels_estimates(prior):
    """Some levels are of one kind, and one says nothing."""
    data, rng = grouped(33, 7), np.random.default_rng(0)
    data = data.assign(u=np.where(data["g"] > 0, 1 + (data["g"] == 3), 0), s=0.8)
    model = Model.build("y ~ 0 + (0 + u | g)", data, noise.KnownSD("s"), {"g": prior})
    state = driver.scatter(model, 4000, rng)
    move = OneSD(evidence := evidence_in(model, state))
    assert len(move.counts) == 4
    with sampling():
        for sweep in range(50):
            state.theta[:] = move(state.theta, evidence, rng, tuning=sweep < 20)

    levels, sd = data[data["g"] > 0].groupby("g"), np.linspace(1e-4, 12, 20_000)
    u, count = levels["u"].first().to_numpy(), levels.size().to_numpy()
    spread = np.sqrt(sd[:, None] ** 2 + 0.8**2 / count / u**2)
    density = stats.norm.pdf(levels["y"].mean() / u, 0, spread).prod(axis=1)
    wishart = isinstance(prior, priors.InverseWishart)
    density *= sd * stats.invgamma.pdf(sd**2, 1.5) if wishart else stats.cauchy.pdf(sd / 0.3)
    levels = np.interp(np.exp(state.theta[0]), sd, density.cumsum() / density.sum())
    assert stats.kstest(levels, "uniform").pvalue > 1e-4


@pytest.mark.parametrize("prior", [priors.HalfT(3, 0.4), priors.ScaledInvChi2(5, 2)])
def test_a_prior_s_slope_is_that_of_its_density(prior):
    log_sd = np.linspace(-1, 3, 4001)
    differences = np.gradient(prior.log_density(log_sd), log_sd, edge_order=2)
    np.testing.assert_allclose(prior.slope(np.exp(log_sd)), differences, rtol=1e-4, atol=1e-4)


def test_the_lasso_with_more_columns_than_rows_agrees_with_gibbs():
    rng, names = np.random.default_rng(0), tuple("abcdefgh")
    data = pd.DataFrame(rng.normal(size=(7, 8)), columns=names)
    data["y"] = 3 * data["a"] + rng.normal(size=7)
    given = {names: priors.Laplace(0.5), "sigma": priors.ScaledInvChi2(4, 1)}
    fast = bda.fit("y ~ .", data, priors=given, draws=4000, seed=1)
    slow = bda.fit("y ~ .", data, priors=given, method="all-at-once", chains=40, draws=800, seed=1)
    for name in ("beta", "sigma"):
        for stat in (0.1, 0.5, 0.9):
            a, b = fast.idata.posterior[name], slow.idata.posterior[name]
            check.same(a, b, stat=stat, what=name, source="Gibbs")


@pytest.mark.parametrize("scale", [1e3, 1e5])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_lasso_under_a_vague_prior_learns_nothing_of_sigma(scale, seed):
    """Rounding error, where the data say nothing, must not make a mode at a tiny σ."""
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(15, 26))).add_prefix("x")
    given = {tuple(data)[1:]: priors.Laplace(scale), "sigma": priors.HalfNormal(1)}
    fit = bda.fit("x0 ~ .", data, priors=given, seed=seed)
    mean = -(np.euler_gamma + np.log(2)) / 2
    check.mc(np.log(fit.idata.posterior["sigma"]), mean, what="log σ", source="the prior")


def test_a_lasso_keeps_what_nearly_collinear_columns_do_say():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(300, 100))
    data = pd.DataFrame(3e6 * rng.normal(size=(300, 1)) + Z).add_prefix("x")
    y, given = rng.normal(size=300), {tuple(data): priors.Laplace(10)}
    beta = bda.fit("y ~ .", data.assign(y=y), priors=given, seed=1).idata.posterior["beta"]
    plain = bda.regress(np.c_[np.ones(300), data], y)
    np.testing.assert_allclose(
        beta.std(["chain", "draw"]), np.sqrt(plain.s2 * plain.V_beta.diagonal()), 0.15
    )


@pytest.mark.parametrize("method", ["auto", "all-at-once"])
@pytest.mark.parametrize("prior", [priors.Laplace(1e6), priors.Horseshoe(1)])
def test_shrunk_columns_that_rounding_cannot_tell_apart_are_refused(prior, method):
    data = grouped(300, 2).assign(a=lambda d: 1e7 * d["z"] + d["x"], b=lambda d: 1e7 * d["z"])
    with pytest.raises(bda.ModelError, match="'a', 'b' are too nearly collinear"):
        bda.fit("y ~ t + a + b", data, priors={("a", "b"): prior}, method=method, seed=1)


def test_threads_change_no_draw(monkeypatch):
    data, pools = grouped(3000, 1000), []
    pool = parallel.ThreadPoolExecutor
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", lambda n: pools.append(n) or pool(n))
    two = bda.fit("y ~ x + (x | g)", data, seed=1).idata.posterior
    monkeypatch.setattr(parallel, "ThreadPoolExecutor", lambda n: pool(1))
    assert set(pools) == {2}
    assert two.identical(bda.fit("y ~ x + (x | g)", data, seed=1).idata.posterior)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("ratio", [5e5, 1e6])
def test_a_posterior_is_not_cut_off_where_rounding_hides_its_marginal(ratio, seed):
    data, means = grouped(200, 20).assign(k=np.arange(200) % 3), np.linspace(-1, 1, 20)
    data["y"] += ratio * means[data["g"]] / means.std(ddof=1)
    fit = bda.fit("y ~ x + (1 | g)", data, noise=noise.GroupVariances("k"), seed=seed)
    # The groups' means are all but known, which leaves one normal sample of 20.
    sd, prior = ratio * np.linspace(0.3, 4, 2000), fit.model.effects[0].blocks[0].scales[0]
    density = stats.t.pdf(sd / prior.scale, 3) * sd**-19 * np.exp(-19 * (ratio / sd) ** 2 / 2)
    mean = np.average(sd, weights=density)
    check.mc(fit.idata.posterior["sd"][..., 0], mean, what="the SD", source="quadrature")


def test_a_level_with_one_row_keeps_its_digits_when_the_sds_dwarf_sigma():
    data, rng = grouped(200, 20), np.random.default_rng(1)
    data.loc[:9, "g"] = np.arange(100, 110)
    intercepts, slopes = 1e6 * rng.normal(size=(2, 110))[:, data["g"]]
    data["y"] += intercepts + slopes * data["x"]
    fit = bda.fit("y ~ x + (x | g)", data, seed=1)
    errors = fit.predict(data[:10], mean=True) - data["y"][:10].to_numpy()
    z = errors / fit.idata.posterior["sigma"]  # nothing but its own row bounds such a level's fit
    check.mc(z**2, np.ones(10), what="squared errors", source="N(0, σ²)")


def test_an_outlying_predictor_of_the_variance_makes_no_false_mode():
    data = grouped(2000, 2)
    data.loc[0, "z"] = 99_999
    sigma = bda.fit("y ~ x", data, noise=noise.LogVariance("z"), seed=1).idata.posterior["sigma"]
    plain = bda.regress(np.c_[np.ones(2000), data["x"]], data["y"])
    assert sigma.median() == pytest.approx(np.sqrt(plain.s2), rel=0.05)


def test_gibbs_needs_no_common_coefficient():
    data = grouped(600, 100).assign(h=np.arange(600) % 91)
    fit = bda.fit("y ~ 0 + (1 | g) + (1 | h)", data, draws=200, seed=1)
    assert "Gibbs" in fit.sample.algorithm
    assert fit.converged


@pytest.mark.parametrize("errors", [None, noise.AR1("t")])
def test_a_lasso_that_fits_to_within_rounding_is_refused(errors):
    data = grouped(50, 2).assign(y=lambda d: 3 * d["x"] + 1e-9 * d["y"])
    with pytest.raises(bda.ConvergenceError, match="fit y so closely"):
        bda.fit("y ~ x + z", data, noise=errors, priors={("x", "z"): priors.Laplace(1)}, seed=1)
