"""Nothing about the held-out subjects reaches their fold's fit.

One held-out subject, the probe, stays as it is. Its predictions show the fit.
"""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tests.method.cases import OPTIONS, analyze, case, make_folds, random_case

LEARNT = [
    "n_positive_edges",
    "n_negative_edges",
    "threshold",
    "correction",
    "sparsity",
    "shrinkage",
]


def disturb(sample, rows, correlations):
    rng = np.random.default_rng(0)
    edges, target = sample.edges.copy(), sample.target.copy()
    edges[rows] = 30 * rng.standard_normal(edges[rows].shape) + 50
    if correlations:
        edges[rows] = (edges[rows] - 50) / 200
    edges[rows, ::5] = np.nan
    edges[rows, 1::5] = 0
    target[rows] = 1 - target[rows] if sample.classify else 100 - 7 * target[rows]
    covariates = sample.covariates
    if covariates is not None:
        covariates = covariates.copy()
        covariates.loc[rows, "age"] = rng.uniform(200, 900, len(rows))
        if "site" in covariates:
            # A new level that sorts first would change a coding made on everyone.
            covariates.loc[rows, "site"] = np.resize(["A", "c"], len(rows))
    return replace(sample, edges=edges, target=target, covariates=covariates)


def assert_no_leak(sample, options, tables=("strengths", "predictions")):
    folds = make_folds(sample)
    probe, *others = folds[0][1]
    before, after = (
        analyze(data, cv=folds, **options | {"inner_cv": 3, "keep_damaged": "all"})
        for data in (sample, disturb(sample, others, "transform" in options))
    )
    assert_frame_equal(
        *(result.fold_scores.query("fold == 1")[LEARNT] for result in (before, after)), atol=1e-4
    )
    for table in tables:
        column = {"strengths": "strength", "predictions": "predicted"}[table]
        old, new = (getattr(result, table).query("fold == 1") for result in (before, after))
        is_probe = (old["subject"] == probe).to_numpy()
        assert is_probe.any()
        assert_allclose(new[column][is_probe], old[column][is_probe], rtol=1e-4, atol=1e-4)
    assert not np.allclose(before.scores["value"], after.scores["value"], equal_nan=True)


@pytest.mark.parametrize("name", OPTIONS)
def test_each_option(name):
    assert_no_leak(*case(name))


@pytest.mark.parametrize(
    "name", ["defaults", "tuned threshold", "shrink", "stability filter", "ridge", "lasso"]
)
def test_classification(name):
    assert_no_leak(*case(name, classify=True))


@pytest.mark.parametrize("seed", range(100, 108))
def test_random_combinations(seed):
    assert_no_leak(*random_case(seed))
