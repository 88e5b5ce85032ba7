"""The engine gives what the slow reference gives."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, LeaveOneOut, ShuffleSplit

from tests import reference
from tests.method.cases import (
    BASE,
    OPTIONS,
    analyze,
    case,
    make_folds,
    make_sample,
    random_case,
    rows_of,
)
from tests.method.judge import TOLERANCE, assert_matches_reference
from tests.reference.pipeline import Training

CLASSIFIED = [
    *("defaults", "no covariates", "both raw", "strata", "missing covariates", "spearman"),
    *("tuned threshold", "tuned without covariates", "shrink", "tree", "gam", "ridge", "estimator"),
    "elastic net",
]


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_in_regression(name):
    sample, options = case(name)
    result = assert_matches_reference(sample, make_folds(sample), options)
    assert result.edges[["stability_positive", "stability_negative"]].to_numpy().any()


@pytest.mark.parametrize("name", CLASSIFIED)
def test_options_in_classification(name):
    sample, options = case(name, classify=True)
    assert_matches_reference(sample, make_folds(sample), options)


@pytest.mark.parametrize("seed", range(16))
def test_random_shapes_and_combinations(seed):
    sample, options = random_case(seed)
    assert_matches_reference(sample, make_folds(sample, 2 + seed % 3, seed), options)


@pytest.mark.parametrize("statistic", ["pearson", "spearman"])
class TestKindsOfSplit:
    def test_leave_one_out(self, statistic):
        sample = make_sample(1, n=24, missing=0.05, covariates=("age",))
        folds = list(LeaveOneOut().split(sample.edges))
        assert_matches_reference(sample, folds, BASE | {"statistic": statistic})

    def test_repeats_are_scored_apart_and_averaged(self, statistic):
        sample = make_sample(2, missing=0.05)
        folds = make_folds(sample, seed=0) + make_folds(sample, seed=1)
        assert_matches_reference(sample, folds, BASE | {"statistic": statistic}, n_repeats=2)

    def test_overlapping_splits_that_leave_subjects_unused(self, statistic):
        sample = make_sample(3, missing=0.05)
        splitter = ShuffleSplit(3, test_size=0.3, train_size=0.6, random_state=0)
        folds = list(splitter.split(sample.edges))
        assert_matches_reference(sample, folds, BASE | {"statistic": statistic}, n_repeats=3)

    def test_a_site_that_training_never_saw(self, statistic):
        sample = make_sample(4, missing=0.05, strata=True)
        folds = list(LeaveOneGroupOut().split(sample.edges, groups=sample.strata))
        assert_matches_reference(sample, folds, BASE | {"statistic": statistic})


def test_harmonizing_leaves_an_unseen_site_unchanged():
    sample = make_sample(5, strata=True)
    folds = list(LeaveOneGroupOut().split(sample.edges, groups=sample.strata))
    assert_matches_reference(sample, folds, BASE | {"harmonize": "site"})


@pytest.mark.parametrize("options", [{"threshold": [0.01, 0.1]}, {"model": "ridge"}], ids=str)
def test_groups_reach_the_inner_folds(options):
    sample = replace(make_sample(6), groups=np.arange(72) // 3)
    folds = list(GroupKFold(3).split(sample.edges, groups=sample.groups))
    assert_matches_reference(sample, folds, BASE | options | {"inner_cv": GroupKFold(3)})


def test_a_tie_goes_to_the_strictest_candidate():
    sample = make_sample(7)
    sample.edges[:, 0] = sample.target + np.random.default_rng(0).standard_normal(72)
    options = BASE | {"threshold": [1e-6, 1e-7], "correction": [None, "fdr_bh", "sidak", "fdr_by"]}
    result = assert_matches_reference(sample, make_folds(sample), options)
    assert set(result.fold_scores["correction"]) == {"sidak"}
    assert set(result.fold_scores["threshold"]) == {1e-7}


def test_sparsity_keeps_every_tie_at_the_cut():
    sample = make_sample(8)
    sample.edges[:, :3] = (sample.target + np.random.default_rng(0).standard_normal(72))[:, None]
    result = assert_matches_reference(sample, make_folds(sample), {"sparsity": 0.03})
    assert set(result.fold_scores["n_positive_edges"]) == {3}


def test_more_edges_than_fit_in_one_tile():
    sample = make_sample(9, n=45, n_nodes=110, missing=0.01)
    assert_matches_reference(sample, make_folds(sample), {})


@pytest.mark.parametrize(
    "options",
    [{}, {"standardize": True}, {"threshold": [0.01, 0.1]}, {"connected_components": True}],
    ids=str,
)
def test_more_edges_than_are_summed_at_once(options, monkeypatch):
    monkeypatch.setattr("cpmkit.kernels.sums.LONGEST_BLOCK", 13)
    sample = make_sample(12, missing=0.05)
    assert_matches_reference(sample, make_folds(sample), BASE | options)


def test_more_folds_than_fit_in_one_word():
    sample = make_sample(10, n=70, covariates=())
    assert_matches_reference(sample, list(LeaveOneOut().split(sample.edges)), BASE)


def assert_final_model_predicts(result, sample, fit):
    new = rows_of(sample, fit.test)
    model = "connectome" if sample.covariates is None else "full"
    assert_allclose(
        result.model.predict(new.edges, new.covariates),
        fit.predictions[model, "both"][fit.test],
        atol=TOLERANCE * sample.target.std(),
    )


@pytest.mark.parametrize(
    "name",
    [
        *("no covariates", "missing covariates", "spearman with ties", "median", "shrink"),
        *("tuned threshold", "splines", "harmonize", "tree", "gam", "ridge"),
    ],
)
def test_the_final_model_predicts_new_subjects(name):
    sample, options = case(name)
    train, test = make_folds(sample)[0]
    result = analyze(rows_of(sample, train), cv=2, **options)
    fit = reference.fit_fold(sample, train, test, reference.Settings(**options))
    assert_final_model_predicts(result, sample, fit)


def test_a_consensus_model_takes_the_edges_of_most_folds():
    sample, settings = make_sample(11), reference.Settings(**BASE)
    train, test = make_folds(sample)[0]
    known = rows_of(sample, train)
    folds = make_folds(known, 5)
    result = analyze(known, cv=folds, consensus=0.8, **BASE)
    votes = sum(fit.selection for fit in reference.cross_validate(known, folds, settings))
    chosen = np.sign(votes) * (np.abs(votes) >= 4)
    assert_array_equal(result.edges["selected"], chosen)
    assert_final_model_predicts(result, sample, Training(sample, train, settings).fit(chosen, test))
