"""The engine's kernels against plain NumPy and scikit-learn, on shapes that cross their blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

from cpmkit.data.covariates import Covariates
from cpmkit.kernels.cells import Cells
from cpmkit.kernels.design import TrainingSet, no_covariates
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.logistic import fit_logistic
from cpmkit.kernels.moments import Moments
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.sums import network_sums
from cpmkit.methods.cpm.screen import critical_r
from cpmkit.methods.cpm.selection import survey
from cpmkit.methods.linear import variants_of
from cpmkit.options import Options
from cpmkit.targets import Continuous


def make_sample(rng, n_subjects, n_edges, missing):
    """With a far-off number, a spline, missing covariates and a site of one."""
    values = rng.standard_normal((n_subjects, n_edges), np.float32)
    values[rng.random(values.shape) < missing] = np.nan
    site = np.append(rng.integers(4, size=n_subjects - 1), 4)
    columns = np.column_stack([2000 + rng.random(n_subjects), rng.random(n_subjects), site])
    columns[:3, 0], columns[3:6, 2] = np.nan, -1
    levels = (None, None, tuple("abcde"))
    covariates = Covariates(columns, ("year", "age", "site"), levels, (False, True, False))
    return Sample(values, np.arange(n_subjects), covariates, Continuous())


def training_sets(sample, n_folds):
    fold = np.arange(sample.n_subjects) % n_folds
    return [TrainingSet.of(sample.covariates, np.flatnonzero(fold != k)) for k in range(n_folds)]


def imputed(sample, rows):
    values = sample.values.astype(np.float64)
    return np.where(np.isnan(values), np.nanmean(values[rows], axis=0), values)


@pytest.mark.parametrize("missing", [0, 0.0005, 0.1])
def test_moments_are_each_training_sets_own(missing):
    sample = make_sample(np.random.default_rng(0), 70, 100, missing)
    sets = training_sets(sample, 4)
    cells = Cells.of([training.span() for training in sets])
    moments = Moments.of(sample.values, sample.rows, slice(0, 100), cells)
    for index, training in enumerate(sets):
        values, rank = imputed(sample, training.rows) - moments.shift, len(training.basis)
        assert_allclose(moments.projections[index, :rank], training.basis @ values, atol=1e-9)
        assert not moments.projections[index, rank:].any()
        assert_allclose(moments.squares[index], (values[training.rows] ** 2).sum(axis=0))
    assert_array_equal(moments.all_missing, np.isnan(sample.values).sum(axis=0))


@pytest.mark.parametrize("threshold", [0.3, [0.01, 0.3]], ids=str)
@pytest.mark.parametrize(("n_subjects", "n_folds"), [(900, 3), (60, 12)])
def test_the_screen_selects_as_float64_does(n_subjects, n_folds, threshold):
    rng = np.random.default_rng(1)
    sample = make_sample(rng, n_subjects, 700, 0.003)
    sets, targets = training_sets(sample, n_folds), rng.standard_normal((50, n_subjects))
    options = Options(threshold=threshold)
    loosest = np.full((50, n_folds), np.size(threshold) - 1)
    masks = survey(sample, sets, targets, options).select(loosest, sample, options).masks(700)
    for index, training in enumerate(sets):
        both = np.vstack([targets, imputed(sample, training.rows).T])
        r = np.corrcoef(training.residuals(both)[:, training.rows])[:50, 50:]
        cut = critical_r(0.3, training)
        assert_array_equal(masks[:, index], np.stack([r > cut, r < -cut], axis=1))


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("n_folds", "share"), [(10, 0.9), (13, 0.05), (48, 0.001)])
def test_networks_that_overlap_are_summed_as_each_alone(n_folds, share, standardize):
    rng = np.random.default_rng(2)
    values = rng.standard_normal((40, 7000), np.float32)
    values[35:][rng.random((5, 7000)) < 0.1] = np.nan
    sample = Sample(values, np.arange(40), no_covariates(40), Continuous())
    masks = (rng.random((3, 1, 2, 7000)) < share) & (rng.random((3, n_folds, 2, 7000)) < 0.8)
    mean, sd = rng.random((2, n_folds, 7000)) + 0.5
    sums = network_sums(sample, EdgeSets.from_masks(masks), mean, sd, standardize)
    for fold in range(n_folds):
        filled = np.where(np.isnan(values), mean[fold], values)
        scores = (filled - mean[fold]) / sd[fold] if standardize else filled
        assert_allclose(sums[fold], masks[:, fold] @ scores.T, atol=1e-8)


@pytest.mark.parametrize("link", [0.3, 10], ids=["weak", "separated"])
def test_logistic_fits_are_scikit_learns_whatever_the_batch(link):
    rng = np.random.default_rng(3)
    training = training_sets(make_sample(rng, 120, 1, 0), 4)[0]
    rows, design = training.rows, training.design[training.rows]
    targets = (rng.random((35, 120)) < 0.3).astype(np.float64)
    strengths = 50 + rng.standard_normal((35, 2, 120)) + link * targets[:, None]
    strengths[33] = 0
    uses = np.array([variant.uses for variant in variants_of(True)])
    slopes, weights = fit_logistic(strengths, targets, rows, design.T, uses)

    alone = fit_logistic(strengths[34:], targets[34:], rows, design.T, uses)
    assert_allclose(alone[1], weights[:, 34:], rtol=1e-12, atol=1e-12)
    assert_array_equal(weights[-1, 33], weights[3, 33])  # empty networks add nothing
    own = strengths[34][:, rows].T
    features = np.hstack([(own - own.mean(axis=0)) / own.std(axis=0), design[:, 1:]])
    for variant, used in enumerate(np.repeat(uses, [1, 1, design.shape[1] - 1], axis=1)):
        judge = LogisticRegression(solver="newton-cholesky", tol=1e-12)
        judge.fit(features[:, used], targets[34, rows])
        linear = own @ slopes[variant, 34] + design @ weights[variant, 34]
        assert_allclose(linear, judge.decision_function(features[:, used]), atol=2e-5)
