from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.model_selection import GroupKFold, ShuffleSplit

import cpmkit
from cpmkit import simulate
from cpmkit.audit import ridge as baseline
from cpmkit.methods import subject_kernels
from tests.method.cases import analyze, make_folds, make_sample, rows_of, score
from tests.reference import Settings
from tests.reference.pipeline import Training
from tests.reference.prepare import zscore
from tests.reference.ridge import PENALTIES, add_ridge

CASES = {
    "plain": ({"covariates": ()}, {}),
    "covariates": ({}, {}),
    "raw model input": ({}, {"model_input": "raw"}),
    "missing edges": ({"missing": 0.1}, {}),
    "standardize": ({"missing": 0.05, "zeros": True}, {"standardize": True}),
    "harmonize": ({"missing": 0.03}, {"harmonize": "site"}),
    "fewer edges than subjects": ({"n_nodes": 6}, {}),
}


@pytest.fixture(autouse=True)
def several_strips(monkeypatch):
    monkeypatch.setattr(subject_kernels, "STRIP_WIDTH", 7)


def predicted(result, model, fold):
    rows = result.predictions
    return rows[(rows["model"] == model) & (rows["fold"] == fold)]["predicted"].to_numpy()


def difference(result, model="ridge", metric="r"):
    return result.differences.set_index(["model", "metric"]).loc[[(model, metric)]].squeeze()


def test_ridge_is_scikit_learns():
    sample = make_sample(0, n_nodes=20, covariates=())
    folds = make_folds(sample)
    result = analyze(sample, cv=folds, audit=True)
    edges = sample.edges.astype(float)
    for number, (train, test) in enumerate(folds, 1):
        mean_eigenvalue = edges[train].var(axis=0, ddof=1).sum()
        model = RidgeCV(PENALTIES * mean_eigenvalue).fit(edges[train], sample.target[train])
        np.testing.assert_allclose(predicted(result, "ridge", number), model.predict(edges[test]))


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("name", [*CASES, "groups"])
def test_ridge_equals_explicit_refits(name, classify):
    data, options = CASES.get(name, ({}, {}))
    sample = make_sample(1, **{"n": 48, "n_nodes": 10, "classify": classify} | data)
    folds = make_folds(sample)
    if name == "groups":
        sample = replace(sample, groups=np.arange(48) // 3)
        folds = list(GroupKFold(3).split(sample.edges, groups=sample.groups))
    result = analyze(sample, cv=folds, audit=True, **options)

    train, test = folds[1]
    training, y = Training(sample, train, Settings(**options)), sample.target
    edges, covariates = training.model_edges(slice(None)), training.covariates
    taken_out = covariates[:, :0] if "model_input" in options else covariates
    expected = {"ridge": add_ridge(np.full(48, y[train].mean()), edges, taken_out, sample, train)}
    if sample.covariates is not None:
        scores = zscore(covariates, train)
        if classify:
            model = LogisticRegression(solver="newton-cholesky", tol=1e-10)
            base = model.fit(scores[train], y[train]).predict_proba(scores)[:, 1]
        else:
            design = np.column_stack([np.ones(48), scores])
            base = design @ np.linalg.lstsq(design[train], y[train], rcond=None)[0]
        expected["ridge_full"] = add_ridge(base, edges, covariates, sample, train)
    for model, values in expected.items():
        np.testing.assert_allclose(predicted(result, model, 2), values[test], rtol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_other_held_out_subjects_do_not_move_a_prediction(name):
    data, options = CASES[name]
    sample = make_sample(2, **data)
    train, test = np.arange(12, 72), np.arange(12)
    edges, target = sample.edges.copy(), sample.target.copy()
    edges[0] *= 1e4
    edges[1:6] = edges[1:6, ::-1] + 3
    edges[2, ::3] = np.nan
    target[test] = target[test][::-1] * 5
    changed = replace(sample, edges=edges, target=target)
    before, after = (
        analyze(s, cv=[(train, test)], audit=True, keep_damaged="all", **options)
        for s in (sample, changed)
    )
    for model in ("ridge", "ridge_full", "raw"):
        np.testing.assert_allclose(
            predicted(after, model, 1)[6:], predicted(before, model, 1)[6:], rtol=1e-8
        )
    assert not np.allclose(predicted(after, "ridge", 1)[:6], predicted(before, "ridge", 1)[:6])


def test_unequal_weights_are_a_warning():
    rng = np.random.default_rng(0)
    edges = rng.normal(size=(300, 100))
    target = edges @ rng.normal(size=100) + rng.normal(size=300)
    result = cpmkit.analyze(edges, target, n_permutations=0, n_repeats=1)
    assert result.audit["checks"]["ridge_baseline"]["status"] == "warn"
    row = difference(result)
    assert row["value"] == pytest.approx(score(result, "r", "ridge", "none") - score(result, "r"))
    assert 0 < row["ci_low"] < row["value"] < row["ci_high"]


def test_beating_an_empty_model_on_noise_is_no_warning():
    data = simulate.block_model(40, 200)
    result = cpmkit.analyze(data.edges, data.target, cv="loo", threshold=1e-9, n_permutations=0)
    assert score(result, "r") == pytest.approx(-1)
    assert result.audit["checks"]["ridge_baseline"]["status"] == "pass"


def test_the_pair_shares_its_repeats(monkeypatch):
    monkeypatch.setattr(baseline, "WORK_FOR_REPEATS", 0)
    sample = make_sample(3, covariates=())
    several, one = (analyze(sample, audit=True, n_repeats=count) for count in (3, 1))
    assert score(several, "r") != score(one, "r")
    assert difference(several)["value"] == pytest.approx(difference(one)["value"])
    assert "on 1 repeat" in several.audit["checks"]["ridge_baseline"]["summary"]
    overlapping = analyze(sample, audit=True, cv=ShuffleSplit(25, test_size=0.2))
    assert overlapping.audit["checks"]["ridge_baseline"]["figures"]["n_folds"] == 10


def test_a_large_study_compares_both_on_a_subsample(monkeypatch):
    sample = make_sample(4, n=120, covariates=())
    monkeypatch.setattr(baseline, "MOST_SUBJECTS", 70)
    result = analyze(sample, audit=True, cv=4, threshold=0.05)
    assert result.run["ridge_subjects"] == 70
    rows = result.predictions.query("model == 'ridge'")
    fold = rows["fold"].to_numpy()
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(1, 5)]
    alone = analyze(
        rows_of(sample, rows["subject"].to_numpy()), audit=True, cv=folds, threshold=0.05
    )
    assert "ridge_subjects" not in alone.run
    figures = [each.audit["checks"]["ridge_baseline"]["figures"] for each in (result, alone)]
    assert figures[0] == pytest.approx(figures[1])


def test_the_subsample_keeps_a_small_test_set(monkeypatch):
    monkeypatch.setattr(baseline, "MOST_SUBJECTS", 40)
    split = np.arange(6, 200), np.arange(6)
    result = analyze(make_sample(4, n=200, covariates=()), audit=True, cv=[split])
    assert len(predicted(result, "ridge", 1)) == 6


def test_a_costly_leave_one_out_compares_both_on_merged_folds(monkeypatch):
    sample = make_sample(5, n=50)
    fold = np.arange(50) % 10
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(10)]
    monkeypatch.setattr(baseline, "MOST_WORK", 0)
    merged, direct = (analyze(sample, audit=True, cv=cv) for cv in ("loo", folds))
    figures = [each.audit["checks"]["ridge_baseline"]["figures"] for each in (merged, direct)]
    assert figures[0] == pytest.approx(figures[1])
    assert any("10 merged folds" in note for note in merged.run["notes"])
