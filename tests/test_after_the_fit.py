"""Means, contrasts, residuals, cross-validation and the prior predictive, by independent routes."""

from functools import partial

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import block_diag
from scipy.special import logsumexp
from test_engine import NOISES, dense_model, simulated

import bdalib as bda
from bdalib import check, noise, priors
from bdalib.design.design import Grouping
from bdalib.engine.marginal import Marginal
from bdalib.frame import Frame
from bdalib.model.model import Model
from bdalib.model.variables import parameters, varying_coefficients
from bdalib.results import likelihood, predictive
from bdalib.results.prior import draw_prior
from validation import calibration

EMMEANS = {"source": "emmeans 1.8.4"}


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def moore():
    formula = "conformity ~ fcategory * partner.status + log(fscore)"
    return bda.fit(formula, bda.data.load("carData::Moore"), draws=10_000, seed=0)


def check_against_emmeans(draws, estimates, errors):
    """With flat priors the posterior is t, on 38 df, about the estimate."""
    check.mc(draws, estimates, what="the estimates", **EMMEANS)
    check.mc(draws, np.multiply(errors, np.sqrt(38 / 36)), stat="sd", what="their SEs", **EMMEANS)


def test_means_and_contrasts_of_an_unbalanced_design(moore):
    means, contrasts = moore.means("fcategory"), moore.contrasts("fcategory")
    assert means.dims == ("chain", "draw", "fcategory")
    assert list(contrasts["contrast"]) == ["high - low", "high - medium", "low - medium"]
    check_against_emmeans(means, [12.3565, 12.9384, 10.7701], [1.6458, 2.424, 1.3568])
    check_against_emmeans(contrasts, [-0.5819, 1.5864, 2.1683], [3.6378, 2.0877, 2.8402])
    assert list(az.summary(means).index) == ["mean[high]", "mean[low]", "mean[medium]"]


def test_the_same_by_another_factor_and_at_another_value(moore):
    options = {"by": "partner.status", "at": {"fscore": 30}}
    check_against_emmeans(
        moore.means("fcategory", **options),
        [[12.1066, 12.8837], [17.287, 8.8671], [14.4135, 7.4039]],
        [[2.9993, 3.0097], [2.3492, 1.5015], [1.9599, 2.7629]],
    )
    check_against_emmeans(
        moore.contrasts("fcategory", **options),
        [[-5.1804, 4.0166], [-2.3069, 5.4798], [2.8735, 1.4631]],
        [[4.4588, 3.5964], [2.4807, 3.0187], [3.5196, 3.2943]],
    )


def test_means_average_the_population_s_predictions_over_the_whole_grid():
    data = simulated(120).assign(k=np.arange(120) % 4, flag=np.arange(120) % 5 == 0)
    formula = "log(y + 9) ~ h * bs(x, df=3) + C(k) * flag + k:z + (x | g)"
    fit = bda.fit(formula, data, noise=[noise.Weights("w"), noise.AR1("t", by="g")], seed=0)
    grid = pd.MultiIndex.from_product([[1, 2], list("uvw"), range(4), [False, True]])
    grid = grid.to_frame(index=False, name=["x", "h", "k", "flag"]).assign(z=data["z"].mean())
    lines = fit.predict(grid, groups=False, mean=True).values.reshape(4, -1, 2, 3, 8)
    np.testing.assert_allclose(fit.means("x", "h", {"x": [1, 2]}), lines.mean(axis=-1))
    picked = fit.means("x", at={"x": [1, 2], "h": ["u", "w"]})
    np.testing.assert_allclose(picked, lines[..., ::2, :].mean(axis=(-1, -2)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fscore"], "is a number.*at="),
        (["fcategori"], "not a predictor.*'fcategory'"),
        (["fcategory", "fcategory"], "another predictor"),
        (["fcategory", None, {"age": 3}], "'age' is not a predictor"),
        (["fcategory", None, {"partner.status": "middling"}], "new levels 'middling'"),
        (["fcategory", None, {"fscore": []}], "at least one value"),
    ],
)
def test_means_refuse_with_the_cure(moore, arguments, message):
    with pytest.raises(bda.ModelError, match=message):
        moore.means(*arguments)


def one_draw(name, terms):
    """A model, one draw of everything, and the dense columns, coefficients and covariances."""
    data, rng = simulated(40), np.random.default_rng(1)
    model = Model.build(f"y ~ x {terms}", data, NOISES[name][0])
    theta = model.start + rng.normal(0, 0.5, len(model.start))
    draw = Marginal(model).draw(theta[:, None], rng)
    parts = [parameters(model, draw)["beta"], *varying_coefficients(model, draw).values()]
    coefficients = np.vstack([part.values for part in parts])[:, 0]
    return data, model, draw, coefficients, *dense_model(name, model, theta, data, 40)


@pytest.mark.parametrize("name", NOISES)
def test_residuals_whitening_and_each_row_given_the_others(name):
    data, model, draw, coefficients, X, Sigma_y, _ = one_draw(name, "+ (x | g)")
    errors = data["y"].to_numpy() - X @ coefficients
    np.testing.assert_allclose(predictive.residuals(model, draw)[:, 0], errors, atol=1e-10)

    parameters = model.noise_parameters(draw.theta.repeat(40, axis=1))
    root = model.noise.standardise(np.eye(40).__getitem__, *parameters)(np.arange(40))[0]
    np.testing.assert_allclose(root @ Sigma_y @ root.T, np.eye(40), atol=1e-9)
    np.testing.assert_allclose(predictive.whitened_residuals(model, draw)[:, 0], root @ errors)

    def log_density(rows):
        return stats.multivariate_normal(cov=Sigma_y[np.ix_(rows, rows)]).logpdf(errors[rows])

    expected = [log_density(range(40)) - log_density(np.delete(range(40), i)) for i in range(40)]
    np.testing.assert_allclose(likelihood.by_row(model, draw)[:, 0], expected, atol=1e-8)


def many_draws(name, terms, count):
    """Draws at scattered θ, too many for one block of rows, or for each to have its own range."""
    data, rng = simulated(40), np.random.default_rng(2)
    model = Model.build(f"y ~ x {terms}", data, NOISES[name][0])
    theta = model.start[:, None] + rng.normal(0, 0.7, (len(model.start), 60))
    return model, Marginal(model).draw(theta, rng).at(np.arange(count) % 60)


@pytest.mark.parametrize("name", NOISES)
def test_a_draw_s_results_do_not_depend_on_the_other_draws(name):
    model, draws = many_draws(name, "+ (x | g)", 15_000)
    new = Frame(simulated(46)[40:].assign(t=[-3, -2, 7, 81, 200, 7], g="a"))
    # A range is interpolated between nodes, to well within Monte Carlo error.
    tolerance = 2e-3 if name.endswith(("spatial", "nugget")) else 1e-9
    for find in (
        predictive.whitened_residuals,
        likelihood.by_row,
        partial(predictive.predict, new=new, rng=np.random.default_rng(0), mean=True),
    ):
        alone = np.hstack([find(model, draws.at([s])) for s in range(10)])
        np.testing.assert_allclose(find(model, draws)[:, :10], alone, tolerance, tolerance)


@pytest.mark.parametrize("name", ["spatial", "nugget"])
def test_sites_that_differ_by_rounding_are_one_site(name):
    (model, draws), new = many_draws(name, "", 60), simulated(40)[:5]
    moved = new.assign(z=np.nextafter(new["z"], 9))
    found = [
        predictive.predict(model, draws, Frame(rows), np.random.default_rng(0))
        for rows in (new, moved)
    ]
    np.testing.assert_allclose(*found)


@pytest.mark.parametrize("name", ["weights", "groups, log", "weights, log, ar1 by", "exchangeable"])
def test_groups_sums_from_tables_equal_those_from_the_rows(name):
    model, draws = many_draws(name, "+ (x | h)", 15_000)
    levels, Z = model.effects[0].grouping, model.effects[0].Z
    from_rows = likelihood._from_rows(model, levels, Z, [0], 15_000)(draws)
    np.testing.assert_allclose(likelihood._from_tables(model, levels, Z)(draws), from_rows, 1e-7)


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        ("plain", ""),
        ("power", "+ (x | h)"),
        ("weights", "+ (x | h) + (z | g:h)"),
        ("log", "+ (1 | g * h)"),
        ("weights, log, ar1 by", "+ (x | h) + (1 | g)"),
        ("exchangeable", "+ (0 + x | h)"),
    ],
)
def test_each_group_with_its_own_coefficients_integrated_out(name, terms):
    data, model, draw, coefficients, X, Sigma_y, blocks = one_draw(name, terms)
    pairs = zip(blocks, model.effects, strict=True)
    own = block_diag(np.zeros((2, 2)), *(block * ("h" in x.grouping.by) for block, x in pairs))
    errors = data["y"].to_numpy() - X @ (coefficients * (np.diag(own) == 0))
    V = Sigma_y + X @ own @ X.T
    expected = [
        stats.multivariate_normal(cov=V[np.ix_(rows, rows)]).logpdf(errors[rows])
        for rows in data.groupby("h").indices.values()
    ]
    got = likelihood.by_group(model, draw, Grouping.of(model.design.frame, ("h",)))
    np.testing.assert_allclose(got[:, 0], expected)


@pytest.mark.parametrize(
    ("errors", "message"),
    [(noise.AR1("t"), "correlated between"), (noise.GroupVariances("h"), "its σ")],
)
def test_a_group_that_cannot_be_left_out(errors, message):
    with pytest.raises(bda.ModelError, match=message):
        bda.fit("y ~ x", simulated(40), noise=errors, seed=0).log_likelihood(by="h")


def check_loo(fit, values, place, refitted):
    """Both sides are logs of means of draws. Their tolerance is from the draws' own scatter."""
    ours = az.loo(fit.idata, pointwise=True).elpd_i[place].item()
    errors = [
        np.std(w) / np.mean(w) / np.sqrt(w.size / 3)
        for w in (np.exp(-values[..., place].values), np.exp(refitted))
    ]
    assert ours == pytest.approx(
        logsumexp(refitted, b=1 / refitted.size), abs=4.5 * np.hypot(*errors)
    )


def test_leaving_out_a_group_matches_a_refit():
    sleep, formula = bda.data.load("lme4::sleepstudy"), "Reaction ~ Days + (1 | Subject)"
    given = dict.fromkeys(["sigma", "Subject"], priors.HalfNormal(50))
    fit, left = bda.fit(formula, sleep, priors=given, seed=0), sleep["Subject"] == 333
    values = fit.log_likelihood(by="Subject")
    rest = bda.fit(formula, sleep[~left], priors=given, seed=1)
    means = rest.predict(sleep[left], groups=False, mean=True).values.reshape(-1, 10)
    sigmas, sds = (rest.idata.posterior[name].values.ravel() for name in ("sigma", "sd"))
    refitted = [
        stats.multivariate_normal.logpdf(
            sleep["Reaction"][left], mean, sigma**2 * np.eye(10) + sd**2
        )
        for mean, sigma, sd in zip(means, sigmas, sds, strict=True)
    ]
    check_loo(fit, values, list(values["Subject_level"]).index(333), np.array(refitted))


def test_leaving_out_a_correlated_row_matches_a_refit():
    lake, errors = bda.data.load("datasets::LakeHuron"), noise.AR1("time")
    fit = bda.fit("value ~ time", lake, noise=errors, seed=0)
    rest = bda.fit("value ~ time", lake.drop(50), noise=errors, seed=1)
    mean, (sigma, rho) = (
        rest.predict(lake[50:51], mean=True)[..., 0],
        (rest.idata.posterior[x] for x in ("sigma", "rho")),
    )
    refitted = stats.norm.logpdf(
        lake["value"][50], mean, sigma * np.sqrt((1 - rho**2) / (1 + rho**2))
    )
    check_loo(fit, fit.log_likelihood(), 50, refitted)


@pytest.mark.parametrize(
    "name",
    [
        "spatial",
        "log variance",
        "horseshoe",
        "lasso",
        "constraints",
        "grid, correlated normal",
        "marginal, LKJ",
        "marginal, inverse-Wishart",
        "marginal, scaled inverse-Wishart",
        "marginal, crossed",
    ],
)
def test_the_prior_predictive_matches_scipy_s_samplers(name):
    case, rng = calibration.CASES[name], np.random.default_rng(0)
    sets = [case.simulate(rng) for _ in range(400)]
    fit = case.fitted(sets[0][0], rng)
    theirs = np.array([data["y"] for data, _ in sets])
    ours = fit.replicate(prior=True, seed=1).values[0]
    assert "prior_predictive" in fit.idata.children
    for summary in (lambda y: y[:, 0], lambda y: np.diff(y).std(axis=1)):
        assert stats.ks_2samp(summary(ours), summary(theirs)).pvalue > 1e-4
    labels, values = calibration.flatten(
        parameters(
            fit.model,
            draw_prior(fit.model, fit.constraints, 4000, rng)._replace(tau=np.ones((1, 4000))),
        )
    )
    for label in set(labels) - {"tau"}:
        truths = [truth[label] for _, truth in sets]
        assert stats.ks_2samp(values[labels.index(label)], truths).pvalue > 1e-4, label


def test_an_improper_prior_is_named():
    given = {"x": priors.Normal(0, 1), "g": priors.Flat(), "sigma": priors.LogFlat()}
    with pytest.raises(bda.ModelError, match=r"'Intercept', 'sigma', 'Intercept\|g'\."):
        bda.fit("y ~ x + (1 | g)", simulated(40), priors=given, seed=0).replicate(prior=True)


def test_the_lag_plot_shows_a_correlation_until_it_is_modelled():
    lake = bda.data.load("datasets::LakeHuron")
    plain = bda.plots.residuals(bda.fit("value ~ time", lake, seed=0), time="time")
    mended = bda.plots.residuals(bda.fit("value ~ time", lake, noise=noise.AR1("time"), seed=0))
    first = [np.mean([line.get_ydata()[0] for line in axes[2].lines]) for axes in (plain, mended)]
    errors = lake["value"] - np.polyval(np.polyfit(lake["time"], lake["value"], 1), lake["time"])
    assert first[0] == pytest.approx(errors.autocorr(), abs=0.03)
    assert abs(first[1]) < 0.25
    assert len(bda.plots.residuals(bda.fit("value ~ time", lake, seed=0))) == 2


def test_effects_and_forests_draw_the_draws_and_keep_labels_as_text():
    labels = {"u": "$5 to $9", "v": "_b", "w": r"\alpha$x^$"}
    data = simulated(60).assign(h=lambda d: d["h"].map(labels)).rename(columns={"x": "$x^$"})
    fit = bda.fit("y ~ `$x^$` * h + (1 | g)", data, seed=0)
    curves, points = bda.plots.effect(fit, "$x^$", by="h"), bda.plots.effect(fit, "h")
    forest = bda.plots.forest(fit)
    for ax in (curves, points, forest):
        ax.figure.draw_without_rendering()
    assert {text.get_text().strip() for text in curves.get_legend().get_texts()} == {
        *labels.values()
    }
    line = next(line for line in curves.lines if line.get_gid())
    new = {"$x^$": line.get_xdata(), "h": "$5 to $9"}
    expected = fit.predict(new, mean=True, groups=False).median(["chain", "draw"])
    np.testing.assert_allclose(line.get_ydata(), expected)
    np.testing.assert_allclose(
        points.lines[-1].get_ydata(), fit.means("h").median(["chain", "draw"])
    )
    names = [text.get_text() for text in forest.get_yticklabels()]
    np.testing.assert_allclose(forest.lines[0].get_xdata(), fit.summary()["median"][names])
