from itertools import permutations

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import softmax
from scipy.stats import skew

from benchmarks.simulation import prepare
from cpmkit.inference.nulls import null_of
from cpmkit.nulls.grouped_fit import GroupedFit
from cpmkit.nulls.terms import lacks_curves, null_terms
from cpmkit.nulls.wild_bootstrap import two_point_weights
from cpmkit.study.sample import sample_of


def null_for(target, covariates=None, **more):
    edges = np.random.default_rng(0).normal(size=(len(target), 3))
    study, _, options = prepare(edges, target, covariates, cv=3, **more)
    return null_of(sample_of(study), study.target, options)


def test_wild_draws_keep_the_curve_and_the_variance_of_the_data():
    rng = np.random.default_rng(1)
    age = rng.uniform(8, 80, 90)
    target = (age / 20 - 2) ** 2 + rng.normal(size=90)
    null = null_for(target, age[:, None])
    drawn = null.draw(0, 20)
    fits = np.polyfit(age, np.vstack([target, drawn]).T, 3, w=1 / null.spread).T
    np.testing.assert_allclose(fits[1:], np.tile(fits[0], (20, 1)), rtol=1e-6)
    squares = ((np.vstack([target, drawn]) / null.spread) ** 2).sum(axis=1)
    np.testing.assert_allclose(squares, squares[0])
    assert abs(drawn - target).mean(axis=1).min() > 0.3


def test_what_is_weighted_is_each_group_s_residual_on_a_generalised_fit_without_it():
    rng = np.random.default_rng(2)
    groups = np.unique(rng.integers(150, size=400), return_inverse=True)[1]
    design = sm.add_constant(rng.normal(size=(400, 2)))
    target = design.sum(axis=1) + rng.normal(size=400) + 2 * rng.normal(size=400)[groups]
    model = GroupedFit(target, np.linalg.qr(design)[0].T, groups)

    half = model.correlate(np.eye(400))
    covariance = half @ half
    related = np.equal.outer(groups, groups) & ~np.eye(400, dtype=bool)
    correlations = (covariance / np.diag(covariance))[related]
    np.testing.assert_allclose(correlations, 4 / 5, atol=0.06)
    flipped = model.correlate(model.left_out())
    for held in (groups == group for group in range(20)):
        fit = sm.GLS(target[~held], design[~held], covariance[np.ix_(~held, ~held)]).fit()
        np.testing.assert_allclose(flipped[held], target[held] - fit.predict(design[held]))


def test_conditional_permutations_keep_what_a_covariate_does_within_families():
    rng = np.random.default_rng(8)
    family, motion = np.arange(1000) // 2, rng.normal(size=1000)
    cases = (motion + rng.normal(size=500)[family] + 0.4 * rng.normal(size=1000) > 0).astype(float)
    drawn = null_for(cases, motion[:, None], groups=family).draw(0, 200)
    within = motion - np.bincount(family, motion)[family] / 2
    for part in (within, motion - within):
        links = drawn @ part
        assert abs(links.mean() - cases @ part) < links.std()


def test_wild_draws_keep_an_interaction():
    rng = np.random.default_rng(6)
    age, sex = rng.normal(size=80), rng.integers(2, size=80)
    target = age * sex + rng.normal(size=80)
    null = null_for(target, np.column_stack([age, sex]), categorical=1)
    product = age * sex / null.spread**2
    np.testing.assert_allclose(null.draw(0, 5) @ product, target @ product)


def test_conditional_permutations_add_little_chance_to_the_link_with_many_covariates():
    rng = np.random.default_rng(9)
    covariates, cases = rng.normal(size=(200, 15)), rng.permutation(200) % 2.0
    drawn = null_for(cases, covariates).draw(0, 100)
    design = sm.add_constant(covariates)
    explained = np.mean([sm.OLS(draw, design).fit().rsquared for draw in drawn])
    # Free draws would add about 15 / 200.
    assert explained - sm.OLS(cases, design).fit().rsquared < 0.025
    assert abs(drawn - cases).mean() > 0.35


def test_long_chains_reach_the_exact_distribution(monkeypatch):
    monkeypatch.setattr("cpmkit.nulls.conditional_permutations.N_SWEEPS", 400)
    rng = np.random.default_rng(10)
    cases, motion = np.array([1.0, 0, 0, 1, 0, 1, 0, 0]), rng.normal(size=8)
    null = null_for(cases, motion[:, None])
    states = np.unique(list(permutations(cases)), axis=0)
    drift = (states - cases[null.hub]) @ null.terms + null.drift
    exact = softmax(-(drift**2).sum(axis=1) / 2)
    np.testing.assert_allclose(null.draw(0, 6400).mean(axis=0), exact @ states, atol=0.025)


def test_a_constant_or_far_off_covariate_adds_no_terms_of_rounding():
    values = np.random.default_rng(7).normal(size=(100, 5))
    covariates = np.column_stack([1e6 + values[:, 4], np.full(100, 0.1)])
    study, _, _ = prepare(values[:, :3], values[:, 3], covariates)
    assert len(null_terms(sample_of(study), study.target).basis) == 5


def test_a_site_of_one_keeps_its_target():
    target = np.random.default_rng(3).normal(size=40)
    sites = np.array(["alone"] + ["a", "b", "c"] * 13)
    drawn = null_for(target, sites[:, None]).draw(0, 10)
    np.testing.assert_allclose(drawn[:, 0], target[0])


def test_conditional_permutations_keep_a_curved_link_with_the_classes():
    rng = np.random.default_rng(4)
    age = rng.uniform(-2, 2, 150)
    cases = (age**2 + rng.normal(size=150) > 1.3).astype(float)
    drawn = null_for(cases, age[:, None]).draw(0, 200)
    assert (drawn.sum(axis=1) == cases.sum()).all()
    links = drawn @ age**2
    assert abs(links.mean() - cases @ age**2) < 0.5 * links.std()


@pytest.mark.parametrize(
    ("n_covariates", "n_terms"), [(2, 10), (5, 31), (7, 50), (20, 50), (55, 56)]
)
def test_curves_give_way_where_covariates_are_many(n_covariates, n_terms):
    values = np.random.default_rng(5).normal(size=(100, n_covariates + 4))
    study, _, _ = prepare(values[:, :3], values[:, 3], values[:, 4:])
    assert len(null_terms(sample_of(study), study.target).basis) == n_terms
    assert lacks_curves(sample_of(study), study.target) == (n_covariates > 24)


@pytest.mark.parametrize("skewness", [0, 1, 2])
def test_the_weights_have_the_moments_that_they_claim(skewness):
    weights = two_point_weights(skewness, (400, 1000), np.random.default_rng(0)).ravel()
    np.testing.assert_allclose(
        [weights.mean(), weights.var(), skew(weights)], [0, 1, skewness], atol=0.02
    )


def test_wild_draws_keep_each_site_s_slope():
    rng = np.random.default_rng(11)
    age, site = rng.normal(size=120), rng.integers(4, size=120)
    target = age * site + rng.normal(size=120)
    null = null_for(target, age[:, None], strata=site)
    drawn, slopes = null.draw(0, 5), (age / null.spread**2)[:, None] * np.eye(4)[site]
    np.testing.assert_allclose(drawn @ slopes, np.tile(target @ slopes, (5, 1)))


def test_without_covariates_noisy_subjects_stay_noisy_and_a_skewed_target_skewed():
    rng = np.random.default_rng(12)
    spread = np.repeat([1, 5], 500)
    drawn = null_for(spread * (rng.exponential(size=1000) - 1)).draw(0, 100)
    assert drawn[:, 500:].std() > 4 * drawn[:, :500].std()
    assert abs(skew(drawn, axis=1)).mean() > 2


def test_repeated_scans_afford_no_more_terms_than_their_people():
    rng = np.random.default_rng(13)
    person, people = np.arange(160) // 4, rng.normal(size=(40, 9))
    study, _, _ = prepare(
        rng.normal(size=(160, 3)), people[person, 0], people[person, 1:], groups=person
    )
    assert len(null_terms(sample_of(study), study.target).basis) == 20


def test_conditional_permutations_keep_a_link_that_counts_once_for_each_person():
    rng = np.random.default_rng(14)
    age = rng.normal(size=1500)
    cases = (age + rng.logistic(size=1500) > 0).astype(float)
    person = np.repeat(np.arange(1500), rng.integers(1, 5, 1500))
    drawn = null_for(cases[person], age[person, None], groups=person).draw(0, 128)
    for weights in (age[person], age[person] / np.bincount(person)[person]):
        links = drawn @ weights
        assert abs(links.mean() - cases[person] @ weights) < 0.5 * links.std()


def test_the_fit_of_the_wild_bootstrap_is_weighted_by_the_spread_that_covariates_predict():
    rng = np.random.default_rng(15)
    motion = rng.normal(size=3000)
    null = null_for(np.exp(0.5 * motion) * rng.normal(size=3000), motion[:, None])
    assert np.polyfit(motion, np.log(null.spread), 1)[0] == pytest.approx(0.5, abs=0.2)
