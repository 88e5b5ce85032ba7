"""Kernel ridge as a method, and the weights and patterns of all linear models."""

import re
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.linear_model import RidgeCV

import cpmkit
from cpmkit.audit import halves as halves_audit
from cpmkit.errors import InputError
from cpmkit.estimators import CPMRegressor
from cpmkit.methods import kernel_ridge
from cpmkit.methods.cpm.ridge import Spectrum
from cpmkit.options import Options
from cpmkit.study.splits import halves
from tests.method.cases import analyze, make_folds, make_sample, rows_of, score
from tests.method.test_no_leak import assert_no_leak
from tests.reference import Settings
from tests.reference.pipeline import Training
from tests.reference.ridge import PENALTIES

KERNEL = {"model": "kernel_ridge"}
CASES = {
    "covariates": ({"missing": 0.05}, {}),
    "raw input": ({"classify": True}, {"model_input": "raw", "standardize": True}),
    "harmonize": ({"missing": 0.03}, {"harmonize": "site"}),
}


def held_out(result, model="connectome", fold=1):
    return result.predictions.query("model == @model and fold == @fold")["predicted"].to_numpy()


def test_kernel_ridge_is_scikit_learns():
    sample = make_sample(0, n_nodes=20, covariates=())
    (train, test), edges = make_folds(sample)[0], sample.edges.astype(float)

    def theirs(rows):
        penalties = PENALTIES * edges[rows].var(axis=0, ddof=1).sum()
        return RidgeCV(penalties).fit(edges[rows], sample.target[rows])

    result = analyze(sample, cv=[(train, test)], **KERNEL)
    assert_allclose(held_out(result), theirs(train).predict(edges[test]), atol=1e-8)
    assert_allclose(result.edges["weight"], theirs(slice(None)).coef_, atol=1e-8)
    estimator = CPMRegressor(**KERNEL).fit(edges[train], sample.target[train])
    assert_allclose(estimator.predict(edges[test]), held_out(result), atol=1e-6)


@pytest.mark.parametrize("anchors", [4000, 30])
@pytest.mark.parametrize("name", CASES)
def test_the_final_model_is_a_fold_and_neither_leaks(name, anchors, monkeypatch):
    monkeypatch.setattr(kernel_ridge, "MOST_ANCHORS", anchors)
    data, options = CASES[name]
    sample, options = make_sample(1, **data), options | KERNEL
    train, test = make_folds(sample)[0]
    validated = analyze(sample, cv=[(train, test)], **options)
    final, new = analyze(rows_of(sample, train), cv=2, **options).model, rows_of(sample, test)
    for model in ("connectome", "covariates", "full"):
        predicted = final.predict(new.edges, new.covariates, model=model)
        assert_allclose(predicted, held_out(validated, model), atol=1e-6)
    assert_no_leak(sample, options, tables=["predictions"])


def test_the_audits_baseline_is_the_same_model():
    sample = replace(make_sample(2, missing=0.05), groups=np.arange(72) // 2)
    own, audited = analyze(sample, cv=3, **KERNEL), analyze(sample, cv=3, audit=True)
    assert_allclose(held_out(own), held_out(audited, "ridge"))
    assert_allclose(held_out(own, "full"), held_out(audited, "ridge_full"))


def test_anchors_that_span_the_edges_lose_nothing(monkeypatch):
    sample = make_sample(3, n=120, n_nodes=8, missing=0.03)
    exact = analyze(sample, cv=3, **KERNEL)
    monkeypatch.setattr(kernel_ridge, "MOST_ANCHORS", 40)
    bounded = analyze(sample, cv=3, **KERNEL)
    assert_allclose(bounded.predictions["predicted"], exact.predictions["predicted"], atol=1e-7)
    assert_allclose(bounded.edges["weight"], exact.edges["weight"], atol=1e-7)


def test_batches_share_their_decompositions(monkeypatch):
    sample, calls, decompose = make_sample(4), [], Spectrum.of_kernel
    monkeypatch.setattr(Spectrum, "of_kernel", lambda *given: calls.append(1) or decompose(*given))
    whole, parts = (
        analyze(sample, cv=3, n_permutations=19, batch_size=size, **KERNEL) for size in (19, 4)
    )
    assert len(calls) == 2 * (3 + 1)  # the folds and the final model
    assert_allclose(parts.nulls, whole.nulls, atol=1e-10)
    assert score(whole, "partial_r", "increment", column="p_value") == 1 / 20


def test_a_saved_kernel_ridge_applies_to_new_people(tmp_path):
    sample = make_sample(5, n=110)
    old, new = rows_of(sample, np.arange(70)), rows_of(sample, np.arange(70, 110))
    result = analyze(old, cv=3, **KERNEL)
    result.save(tmp_path / "saved", report=False)
    loaded = cpmkit.load(tmp_path / "saved")
    applied = cpmkit.apply(loaded, new.edges, new.target, new.covariates, n_permutations=39)
    assert_allclose(held_out(applied, "full"), result.model.predict(new.edges, new.covariates))
    assert applied.headline["p_value"] == 1 / 40
    assert applied.strengths.empty


@pytest.mark.parametrize(
    "options",
    [
        {"aggregate": "mean", "standardize": True, "shrink": True},
        {"model": "ridge", "standardize": True},
        {"model": "elastic_net", "l1_ratio": 1},
        KERNEL | {"standardize": True},
    ],
    ids=lambda options: options.get("model", "linear"),
)
@pytest.mark.parametrize("classify", [False, True])
def test_weights_give_the_prediction_and_haufe_its_covariances(options, classify):
    sample = make_sample(6, classify=classify, missing=0.04)
    result = analyze(sample, cv=2, **options)
    edges = Training(sample, np.arange(72), Settings()).model_edges(slice(None))
    predicted = result.model.predict(sample.edges, sample.covariates, model="connectome")
    linear = logit(predicted) if classify else predicted
    assert linear.std() > 0.1
    assert_allclose(edges @ result.edges["weight"], linear - linear.mean(), atol=1e-5)
    assert_allclose(result.edges["haufe"], np.cov(edges.T, linear)[-1, :-1], atol=1e-5)


def test_a_tree_has_no_weights():
    edges = analyze(make_sample(7), cv=2, model="tree").edges
    assert edges[["weight", "haufe"]].isna().all(axis=None)


@pytest.mark.parametrize("options", [{"threshold": 0.05}, {"shrink": True}, {"consensus": 0.5}])
def test_options_without_an_effect_are_refused(options):
    with pytest.raises(InputError, match=f"takes no {next(iter(options))}"):
        analyze(make_sample(8), **KERNEL | options)
    with pytest.raises(InputError, match="l1_ratio belongs"):
        Options(l1_ratio=1, **options)


def test_the_agreement_of_halves_is_that_of_their_own_analyses():
    sample = make_sample(9, missing=0.03)
    result = analyze(sample, cv=2, audit=True, n_permutations=19, **KERNEL)
    rng = np.random.default_rng([0, halves_audit.STREAM])
    patterns = [
        [analyze(rows_of(sample, half), cv=2, **KERNEL).edges["haufe"] for half in pair]
        for pair in (halves(72, None, None, rng) for _ in range(halves_audit.N_PAIRS))
    ]
    check = result.audit["checks"]["stability"]
    assert check["figures"]["r"] == pytest.approx(np.mean([a.corr(b) for a, b in patterns]))
    assert (check["status"], check["figures"]["p_value"]) == ("warn", 1 / 20)
    assert 0 < check["figures"]["beyond_null"] < 0.5
    assert not result.audit["claims"]["stable_network"]["supported"]

    page = re.sub(r"data:image[^\"]+", "", cpmkit.report.render_report(result))
    assert 'id="figure-haufe"' in page
    assert "Haufe S, Meinecke F" in page
    untrue = ("CPM", "positive network", "selected edges", "subnetworks were", "Jaccard")
    assert [words for words in untrue if words in page] == []


def test_halves_with_too_few_groups_for_the_elastic_net_are_left_out():
    sample = replace(make_sample(10), groups=np.arange(72) // 9)
    result = analyze(sample, cv=4, audit=True, model="elastic_net")
    assert set(result.stability["measure"]) == {"jaccard", "nogueira", "split_half_jaccard"}
