import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.model_selection import LeavePGroupsOut, ShuffleSplit

import cpmkit
from benchmarks import coverage
from cpmkit.inference.intervals import interval
from cpmkit.simulate import cohort

QUICK = {"n_permutations": 0, "audit": False}


def widths(connectomes, target, **settings):
    scores = cpmkit.analyze(connectomes, target, **QUICK, **settings).scores
    both = scores[scores.network == "both"].set_index("metric")
    return both.ci_high - both.ci_low, both.value


def test_a_strong_effect_gets_about_the_textbook_interval():
    data = cohort(400, 20, true_r2=0.5)
    for cv in (10, ShuffleSplit(40, test_size=0.2, random_state=0)):
        width, value = widths(data.connectomes, data.target, cv=cv)
        textbook = 2 * 1.96 * (1 - value["r"] ** 2) / np.sqrt(400)
        assert 0.95 < width["r"] / textbook < 1.45


def test_without_an_effect_only_the_model_s_part_is_widened():
    data = cohort(400, 20, true_r2=0)
    width, value = widths(data.connectomes, data.target, threshold=0.05)
    assert width["r"] > 1.4 * 2 * 1.96 / np.sqrt(400)
    assert width["mse"] == pytest.approx(2 * 1.96 * value["mse"] * np.sqrt(2 / 400), rel=0.3)


def test_copies_within_a_group_do_not_narrow_the_interval():
    data = cohort(100, 20, true_r2=0.6)
    rows = np.repeat(np.arange(100), 4)
    once, _ = widths(data.connectomes, data.target, sparsity=0.04)
    copied, _ = widths(data.connectomes[rows], data.target[rows], groups=rows, sparsity=0.04)
    assert copied["r"] == pytest.approx(once["r"], rel=0.25)


def sites_study(rng, n_sites, size):
    """The edges' link with the target differs from site to site."""
    site = np.repeat(np.arange(n_sites), size)
    age, trait, noise = rng.standard_normal((3, len(site)))
    edges = rng.standard_normal((len(site), 20))
    edges[:, :10] += trait[:, None]
    target = rng.normal(0.6, 0.5, n_sites)[site] * trait + 0.5 * age + noise
    return edges, target, pd.DataFrame({"age": age}), site


def test_held_out_sites_give_an_interval_for_unseen_sites():
    rng = np.random.default_rng(0)
    edges, target, people, _ = sites_study(rng, 2000, 10)
    truth = np.corrcoef(edges[:, :10].sum(axis=1), target - 0.5 * people["age"])[0, 1]
    covered = []
    for _ in range(30):
        *data, site = sites_study(rng, 6, 170)
        headline = cpmkit.analyze(*data, strata=site, cv="strata", **QUICK).headline
        covered.append(headline["ci_low"] <= truth <= headline["ci_high"])
    assert np.mean(covered) >= 0.85  # a bootstrap of subjects covers about a fifth


def test_sites_are_resampled_however_the_splits_are_spelt():
    edges, target, people, site = sites_study(np.random.default_rng(1), 6, 170)

    def width(covariates=people, **settings):
        headline = cpmkit.analyze(edges, target, covariates, **settings, **QUICK).headline
        return headline["ci_high"] - headline["ci_low"]

    def leaving_out(count):
        return list(LeavePGroupsOut(count).split(edges, groups=site))

    by_site = width(strata=site, cv="strata")
    assert by_site > 2 * width(strata=site)
    assert width(strata=site, cv=leaving_out(1)) == pytest.approx(by_site)
    with_site = people.assign(place=[f"town {code}" for code in site])
    assert width(with_site, cv=leaving_out(1)) == pytest.approx(by_site, rel=0.2)
    assert width(strata=site, cv=leaving_out(2)) == pytest.approx(by_site, rel=0.3)


def separated(seed):
    classes = np.arange(16) % 2
    return np.random.default_rng(seed).standard_normal((16, 20)) + 5 * classes[:, None], classes


def assert_honest_at_the_bound(scores):
    both = scores[scores.network == "both"].set_index("metric")
    exact = binomtest(16, 16).proportion_ci().low
    for metric in ("roc_auc", "accuracy", "balanced_accuracy", "f1"):
        assert both.loc[metric, "value"] == both.loc[metric, "ci_high"] == 1
        assert 0.5 < both.loc[metric, "ci_low"] < exact + 0.03
    assert both.loc["log_loss", "ci_high"] > 0.1


def test_a_perfect_score_in_sixteen_subjects_is_far_from_certain():
    trained = cpmkit.analyze(*separated(0), cv=4, **QUICK)
    assert_honest_at_the_bound(trained.scores)
    assert_honest_at_the_bound(cpmkit.apply(trained, *separated(1), **QUICK).scores)


@pytest.mark.parametrize("hits", [10, 25, 38])
def test_a_proportion_gets_wilson_s_interval(hits):
    share, spread = hits / 40, np.random.default_rng(0).standard_normal(200)
    spread = (spread - spread.mean()) / spread.std(ddof=1) * np.sqrt(share * (1 - share) / 40)
    expected = binomtest(hits, 40).proportion_ci(method="wilson")
    assert interval(share, share + spread, "accuracy") == pytest.approx(tuple(expected))


def test_a_model_without_edges_is_not_surely_worse_than_chance():
    data = cohort(40, 20, true_r2=0)
    result = cpmkit.analyze(data.connectomes, data.target, cv="loo", threshold=1e-9, **QUICK)
    assert result.headline["value"] == pytest.approx(-1)
    assert result.headline["ci_high"] >= 0


def test_bonferroni_selection_of_a_weak_effect_is_covered():
    design = {"edges": "simulated", "subjects": 150, "nodes": 20, "folds": "10"}
    table = coverage.measure(range(50), effect="weak", settings="Bonferroni", **design)
    assert table["covered"].count() >= 30
    assert table["covered"].mean() >= 0.9


def test_random_designs_are_covered_without_needless_width():
    table = coverage.measure(range(60), edges="simulated", subjects=120, nodes=20)
    assert table[["covered", "all scores", "all differences"]].mean().min() >= 0.88
    assert table["width"].median() < 1.3 * 2 * 1.96 * table["error"].std()
