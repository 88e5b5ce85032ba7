"""The reference is itself held against SciPy, statsmodels, scikit-learn and neuroCombat."""

import numpy as np
import pytest
import statsmodels.api as sm
from neuroCombat import neuroCombat
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline
from sklearn import metrics as sk

from tests import reference
from tests.method.cases import make_folds, make_sample
from tests.reference import graphs, prepare, selection, stability
from tests.reference.metrics import HeldOut

EVERYONE = np.arange(72)


@pytest.mark.parametrize("statistic", ["pearson", "spearman"])
def test_the_raw_screen_is_scipys_correlation(statistic):
    sample = make_sample(0, zeros=True)
    edges = sample.edges.astype(float)
    expected = [getattr(stats, statistic + "r")(edge, sample.target) for edge in edges.T]
    actual = selection.screen(edges, sample.target, edges[:, :0], statistic)
    assert_allclose(np.transpose(actual), expected, rtol=1e-8)


def test_the_residualized_screen_is_statsmodels_t_test():
    sample = make_sample(0, n_nodes=6)
    edges, covariates = sample.edges.astype(float), prepare.encode(sample.covariates, EVERYONE, 72)
    r, p = selection.screen(edges, sample.target, covariates)
    base = sm.OLS(sample.target, sm.add_constant(covariates)).fit()
    for k, edge in enumerate(edges.T):
        full = sm.OLS(sample.target, sm.add_constant(np.column_stack([covariates, edge]))).fit()
        assert_allclose([p[k], r[k] ** 2], [full.pvalues[-1], full.rsquared - base.rsquared])
        assert np.sign(r[k]) == np.sign(full.params[-1])


def test_combat_is_neurocombats():
    sample = make_sample(0)
    edges, table = sample.edges.astype(float), sample.covariates
    expected = neuroCombat(edges.T, table, "site", continuous_cols=["age", "motion"])["data"].T
    preserved = table[["age", "motion"]].to_numpy()
    actual = prepare.combat(edges, table["site"].to_numpy(), preserved, EVERYONE)
    assert_allclose(actual, expected, atol=1e-4)


def test_the_spline_basis_spans_scipys_natural_splines():
    knots, x = np.array([-1, 0.2, 0.9, 3]), np.linspace(-1, 3, 72)
    curves = CubicSpline(knots, np.eye(4), bc_type="natural")(x)
    left = prepare.residualize(curves, prepare.natural_spline(x, knots), EVERYONE)
    assert_allclose(left, 0, atol=1e-10)


@pytest.mark.parametrize("classify", [False, True])
def test_metrics_are_scikit_learns(classify):
    sample = make_sample(0, classify=classify)
    fit = reference.fit_fold(sample, *make_folds(sample)[0], reference.Settings())
    held = HeldOut(sample, [fit])
    y, predicted = held.observed, held.predicted(("full", "both"))
    if classify:
        called = predicted > sample.target[fit.train].mean()
        expected = {
            "roc_auc": sk.roc_auc_score(y, predicted),
            "balanced_accuracy": sk.balanced_accuracy_score(y, called),
            "sensitivity": sk.recall_score(y, called),
            "specificity": sk.recall_score(y, called, pos_label=0),
            "f1": sk.f1_score(y, called),
            "log_loss": sk.log_loss(y, predicted),
        }
    else:
        expected = {
            "spearman": stats.spearmanr(y, predicted).statistic,
            "explained_variance": sk.explained_variance_score(y, predicted),
            "mse": sk.mean_squared_error(y, predicted),
            "mae": sk.mean_absolute_error(y, predicted),
        }
    assert_allclose(
        held.scores().sort_index()["full", "both"][list(expected)], list(expected.values())
    )


def test_subnetworks_and_stability_by_hand():
    pairs = np.array([[0, 1], [1, 2], [3, 4], [2, 3]])
    frequency = np.array([0.7, 0.5, 1.0, 0.0])
    assert_allclose(graphs.nbs(frequency, pairs, 0.5, "extent"), [2, 2, 1, np.nan])
    assert_allclose(graphs.nbs(frequency, pairs, 0.5, "intensity"), [0.2, 0.2, 0.5, np.nan])
    shared = 2**0.5 * 0.055
    assert_allclose(graphs.tfce(frequency, pairs), [shared + 0.085, shared, 0.385, 0])

    chosen = np.array([[1, 1, 0, 0], [1, 0, 1, 0]], bool)
    assert stability.jaccard(chosen) == pytest.approx(1 / 3)
    assert stability.nogueira(chosen) == pytest.approx(0)
    assert stability.nogueira(chosen[[0, 0]]) == pytest.approx(1)
