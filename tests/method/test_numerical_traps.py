"""Data that break float32 sums, or the subtraction of a held-out block from a total."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tests.method.cases import BASE, analyze, make_folds, make_sample
from tests.method.judge import assert_matches_reference

FOLDS = make_folds(make_sample(0))
TRAIN, TEST = FOLDS[0]
SELECTION = ["stability_positive", "stability_negative", "selected"]
# A correction counts the eligible edges, so it shows an edge that is wrongly counted.
COUNTING = [{"threshold": 1, "correction": "fdr_bh"}, {"threshold": 0.01, "sparsity": 0.25}]
both_statistics = pytest.mark.parametrize("statistic", ["pearson", "spearman"])


@pytest.mark.parametrize("unit", [1e-4, 1e-20, 1e20])
@pytest.mark.parametrize("what", ["edges", "target", "covariates"])
def test_units_change_nothing(what, unit):
    sample = make_sample(0, missing=0.02, covariates=("age", "motion"))
    scaled = replace(sample, **{what: getattr(sample, what) * unit})
    options = {"cv": FOLDS, "n_permutations": 19, "threshold": [0.01, 0.05], "shrink": True}
    expected, actual = analyze(sample, **options), analyze(scaled, **options)
    with_units = ["weight", "haufe"]
    assert_frame_equal(
        *(each.edges.drop(columns=with_units) for each in (actual, expected)), atol=1e-5
    )
    weight_unit = {"edges": 1 / unit, "target": unit, "covariates": 1}[what]
    assert_allclose(actual.edges["weight"] / weight_unit, expected.edges["weight"], atol=1e-5)
    predicted = actual.predictions["predicted"] / (unit if what == "target" else 1)
    assert_allclose(predicted, expected.predictions["predicted"], atol=1e-3)
    assert_allclose(actual.scores["p_value"], expected.scores["p_value"])


@pytest.mark.parametrize("factor", [1e2, 1e4, 1e7])
@pytest.mark.parametrize("what", ["edges", "target", "age"])
def test_a_huge_held_out_subject_leaves_the_selection_alone(what, factor):
    sample = make_sample(0, n_nodes=40, missing=0.01)
    before = analyze(sample, cv=FOLDS).fold_scores.query("fold == 1").iloc[0]
    alone = analyze(sample, cv=FOLDS[:1]).edges[SELECTION[:2]]
    if what == "age":
        sample.covariates.loc[TEST[0], "age"] *= factor
    else:
        getattr(sample, what)[TEST[0]] *= factor
    after = analyze(sample, cv=FOLDS, keep_damaged="all").fold_scores.query("fold == 1").iloc[0]
    counts = ["n_positive_edges", "n_negative_edges"]
    assert after[counts].tolist() == before[counts].tolist()
    assert_frame_equal(
        analyze(sample, cv=FOLDS[:1], keep_damaged="all").edges[SELECTION[:2]], alone
    )


@pytest.mark.parametrize("classify", [False, True])
def test_brain_volume_beside_dummies(classify):
    sample = make_sample(0, classify=classify)
    sample.covariates["age"] = 1.2e6 + 1e4 * sample.covariates["age"]
    sample.covariates["scanned"] = 1.7e9 + np.arange(72.0)
    assert_matches_reference(sample, FOLDS, BASE)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("missing", [0, 0.05])
def test_edges_far_from_zero(dtype, missing):
    sample = make_sample(0, missing=missing)
    assert_matches_reference(replace(sample, edges=sample.edges.astype(dtype) + 1e4), FOLDS, BASE)


def test_a_target_far_from_zero():
    sample = make_sample(0)
    assert_matches_reference(replace(sample, target=sample.target + 1e6), FOLDS, BASE)


@both_statistics
@pytest.mark.parametrize("options", COUNTING, ids=["fdr", "sparsity"])
class TestEdgesThatAreNotEligible:
    def test_constant_in_one_training_set(self, statistic, options):
        sample = make_sample(0)
        sample.edges[TRAIN, :10] = 0
        sample.edges[TRAIN, 10:20] = 0.1
        sample.edges[:, 20:25] = 0.7
        assert_matches_reference(sample, FOLDS, options | {"statistic": statistic})

    def test_observed_once_or_never_in_one_training_set(self, statistic, options):
        sample = make_sample(0)
        sample.edges[TRAIN, :8] = sample.edges[TRAIN[1:], 8:16] = sample.edges[:, 16] = np.nan
        assert_matches_reference(sample, FOLDS, options | {"statistic": statistic})

    def test_wholly_explained_by_the_covariates(self, statistic, options):
        sample = make_sample(0)
        sample.edges[:, :8] = np.outer(sample.covariates["age"], np.linspace(0.1, 3, 8))
        sample.edges[TRAIN, 8:16] = (sample.covariates[["site"]] == "b").to_numpy()[TRAIN]
        assert_matches_reference(sample, FOLDS, options | {"statistic": statistic})


@both_statistics
@pytest.mark.parametrize("classify", [False, True])
def test_a_covariate_that_is_constant_in_one_training_set(statistic, classify):
    sample = make_sample(0, classify=classify)
    sample.covariates.loc[TRAIN, "motion"] = 0.3
    assert_matches_reference(sample, FOLDS, BASE | {"statistic": statistic})


def test_classes_that_separate_keep_finite_probabilities():
    sample = make_sample(0, classify=True)
    sample.edges[:, :20] += 50 * sample.target[:, None]
    result = assert_matches_reference(sample, FOLDS, BASE)
    assert result.predictions["predicted"].between(0, 1, inclusive="neither").all()


@both_statistics
@pytest.mark.parametrize("kind", ["heavy tails", "mostly missing", "mixed units", "small sites"])
def test_awkward_data(kind, statistic):
    sample, rng = make_sample(3, n_nodes=25), np.random.default_rng(0)
    if kind == "heavy tails":
        sample.edges[:] /= rng.standard_normal(sample.edges.shape) ** 2
    elif kind == "mostly missing":
        sample.edges[:, :100][rng.random((72, 100)) < 0.93] = np.nan
    elif kind == "mixed units":
        sample.edges[:] *= 10 ** rng.uniform(-8, 8, 300)
    else:
        sample.covariates["site"] = rng.integers(20, size=72).astype(str)
    assert_matches_reference(sample, FOLDS, BASE | {"statistic": statistic})
