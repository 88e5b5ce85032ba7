import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cpmkit
from cpmkit import simulate
from cpmkit.audit.claims import baseline_check, increment_claim, score_claim
from cpmkit.audit.halves import half_folds
from cpmkit.kernels.design import no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.methods.metrics import Key
from cpmkit.options import Options
from cpmkit.report.methods_text import methods_paragraph
from cpmkit.report.verdicts import words
from cpmkit.targets import Continuous
from tests.method.cases import analyze, case, make_folds, make_sample, noise_sample, score

QUICK = {"n_permutations": 99, "n_repeats": 1}


def supported(result):
    return {name for name, claim in result.audit["claims"].items() if claim["supported"]}


def statuses(result):
    return {name: check["status"] for name, check in result.audit["checks"].items()}


def with_score(result, key, **values):
    scores = result.scores.set_index(list(Key._fields))
    scores.loc[key, list(values)] = list(values.values())
    return replace(result, scores=scores.reset_index())


def test_the_unadjusted_run_is_the_plain_study_with_fewer_permutations():
    data = simulate.block_model(60, 80, confound_x=0.3, confound_y=0.5)
    options = {"cv": 3, "n_repeats": 1, "threshold": 0.1}
    audited = cpmkit.analyze(data.edges, data.target, data.confound, n_permutations=260, **options)
    plain = cpmkit.analyze(data.edges, data.target, n_permutations=199, audit=False, **options)
    np.testing.assert_allclose(
        audited.nulls["raw/both/r"].dropna(), plain.nulls["connectome/both/r"]
    )
    raw = audited.scores.query("model == 'raw'")
    own = plain.scores.query("network == 'both'")
    np.testing.assert_allclose(raw["p_value"], own["p_value"])
    assert audited.nulls["increment/both/partial_r"].count() == 261
    assert "unadjusted analysis was tested against 199 permutations" in methods_paragraph(audited)


@pytest.mark.parametrize("binary", [False, True])
def test_a_confound_predicts_but_adds_nothing(binary):
    data = simulate.block_model(180, 400, confound_x=1.1, confound_y=1.3)
    target = data.target > 0 if binary else data.target
    result = cpmkit.analyze(data.edges, target, data.confound, **QUICK)
    assert not supported(result)
    found = statuses(result)
    assert (found["confound_baseline"], found["claims"]) == ("fail", "fail")
    assert (found["confound_adjustment"], found["stability"]) == ("pass", "fail")
    figures = result.audit["checks"]["confound_baseline"]["figures"]
    assert figures["covariates"] > figures["raw"] > 0.6


@pytest.mark.parametrize("cv", [10, "loo"])
@pytest.mark.parametrize("binary", [False, True])
def test_noise_supports_claims_no_more_than_by_chance(cv, binary):
    """Three claims can be made here, so 8 data sets give 24 chances of at most 5%."""
    n_supported = 0
    for seed in range(8):
        sample = noise_sample(seed, n=30, n_nodes=25)
        sample = replace(sample, target=sample.target > 0) if binary else sample
        result = analyze(sample, audit=True, cv=cv, n_permutations=39)
        assert "stable_network" not in supported(result)
        n_supported += len(supported(result))
    assert n_supported <= stats.binom.ppf(0.99, 24, 0.05)


@pytest.mark.parametrize("binary", [False, True])
def test_a_strong_subnetwork_is_predictive_and_stable(binary):
    cohort = simulate.cohort(300, 40, true_r2=0.5, confound_r2=0.1, binary=binary)
    result = cpmkit.analyze(cohort.connectomes, cohort.target, cohort.phenotypes["motion"], **QUICK)
    assert supported(result) == {
        *("prediction", "beyond_covariates", "stable_network", "significant_edges")
    }
    assert set(statuses(result).values()) == {"pass"}
    assert max(len(check["summary"]) for check in result.audit["checks"].values()) < 180
    assert max(len(claim["reason"]) for claim in result.audit["claims"].values()) < 110


def test_sites_alone_support_nothing():
    cohort = simulate.cohort(200, 30, true_r2=0, n_sites=4, site_effect=1.5)
    result = cpmkit.analyze(
        cohort.connectomes, cohort.target, strata=cohort.phenotypes["site"], **QUICK
    )
    assert score(result, "r") > 0.4
    assert result.audit["checks"]["stability"]["figures"]["jaccard"] > 0.3
    assert not supported(result) & {"prediction", "stable_network"}


def test_overlap_that_a_loose_threshold_brings_is_not_substantial():
    data = simulate.weighted_edge_model(300, 600, loading=0, n_signal_edges=100, noise_sd=0.5)
    result = cpmkit.analyze(data.edges, data.target, threshold=1, **QUICK)
    check = result.audit["checks"]["stability"]
    assert check["figures"]["jaccard"] > check["figures"]["null_mean"] > 0.3
    assert check["status"] != "pass"


def test_split_half_overlap_is_that_of_separate_screens():
    sample = make_sample(0, n=80, covariates=())
    result = analyze(sample, audit=True, threshold=0.05)
    folds = half_folds(
        Sample(sample.edges, np.arange(80), no_covariates(80), Continuous()), Options()
    )
    overlaps = []
    for first, second in zip(folds[::2], folds[1::2], strict=True):
        assert sorted([*first.train, *second.train]) == list(range(80))
        sets = []
        for rows in (first.train, second.train):
            r, p = stats.pearsonr(sample.edges[rows].astype(float), sample.target[rows, None])
            sets.append({(edge, r[edge] > 0) for edge in np.flatnonzero(p < 0.05)})
        overlaps.append(len(sets[0] & sets[1]) / len(sets[0] | sets[1]))
    values = result.stability.set_index(["measure", "network"])["value"]
    assert values["split_half_jaccard", "both"] == pytest.approx(np.mean(overlaps))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"harmonize": "site"},
        {"selection_input": "raw", "model_input": "raw"},
        {
            "selection_input": "raw",
            "model_input": "raw",
            "null": "shuffle",
            "threshold": [0.001, 0.2],
        },
    ],
)
def test_raw_is_the_analysis_without_covariates(options):
    sample = make_sample(1)
    shared = {
        "cv": make_folds(sample),
        "n_permutations": 19,
        "threshold": options.get("threshold", 0.05),
        "null": options.get("null"),
    }
    result = analyze(sample, audit=True, **shared | options)
    plain = analyze(replace(sample, covariates=None), **shared)
    columns = ["metric", "value", "ci_low", "ci_high", "p_value"]
    pd.testing.assert_frame_equal(
        result.scores.query("model == 'raw'")[columns].reset_index(drop=True),
        plain.scores.query("network == 'both'")[columns].reset_index(drop=True),
    )
    np.testing.assert_allclose(result.nulls["raw/both/r"], plain.nulls["connectome/both/r"])


def test_an_unadjusted_run_serves_as_raw():
    raw = {"selection_input": "raw", "model_input": "raw", "null": "shuffle"}
    result = analyze(make_sample(1), audit=True, n_permutations=39, **raw)
    assert "raw" not in set(result.scores["model"])
    assert "beat its permutation null" in result.audit["claims"]["prediction"]["reason"]
    assert statuses(result)["confound_adjustment"] == "warn"
    assert statuses(result)["confound_baseline"] == "not_run"


def test_predictions_that_keep_a_covariate_are_a_warning():
    """A site that training never saw cannot be adjusted for."""
    rng = np.random.default_rng(0)
    site, signal = np.arange(160) % 4, rng.normal(size=160)
    edges = rng.normal(size=(160, 50)) + (signal + 2 * site)[:, None]
    arguments = edges, signal + rng.normal(size=160), pd.DataFrame({"site": site})
    check = {
        cv: cpmkit.analyze(*arguments, strata=site, cv=cv, n_permutations=0).audit["checks"]
        for cv in (5, "strata")
    }
    assert check[5]["confound_adjustment"]["status"] == "pass"
    assert check["strata"]["confound_adjustment"]["status"] == "warn"
    assert "still carry site" in check["strata"]["confound_adjustment"]["summary"]


@pytest.mark.parametrize(
    ("classify", "cv", "metric", "better"),
    [(False, 3, "q2", 0.1), (True, 3, "roc_auc", 0.1), (True, "loo", "log_loss", -0.1)],
)
def test_the_increments_rule(classify, cv, metric, better):
    result = analyze(make_sample(2, n=40, classify=classify), audit=True, cv=cv, n_permutations=19)
    for partial_r, p, gain, status in [
        (0.2, 0.05, better, "pass"),
        (0.2, 0.05, -better, "warn"),
        (0.2, 0.01, 0, "warn"),
        (0.2, 0.051, better, "fail"),
        (-0.1, 0.01, better, "fail"),
    ]:
        edited = with_score(result, Key(**result.run["headline"]), value=partial_r, p_value=p)
        edited = with_score(edited, Key("increment", "both", metric), value=gain)
        check = baseline_check(edited)
        assert check.status == status
        assert ("but prediction did not improve" in words(check.reasons)) == (status == "warn")
        assert increment_claim(edited).supported == (status != "fail")


@pytest.mark.parametrize(
    ("metric", "skilled", "unskilled"),
    [("r", 0.1, -0.1), ("roc_auc", 0.6, 0.5), ("log_loss", 0.6, 0.7)],
)
def test_prediction_must_beat_the_null_and_guessing(metric, skilled, unskilled):
    sample = make_sample(3, covariates=(), classify=metric != "r")
    result, key = analyze(sample, n_permutations=19), Key("connectome", "both", metric)
    for value, p, expected in [
        (skilled, 0.05, True),
        (skilled, 0.06, False),
        (unskilled, 0.01, False),
    ]:
        edited = with_score(result, key, value=value, p_value=p)
        assert score_claim(edited, key, "connectome").supported is expected


@pytest.mark.parametrize(
    ("count", "reason"), [(0, "No permutations"), (18, "Too few permutations")]
)
def test_without_enough_permutations_nothing_is_supported(count, reason):
    result = analyze(make_sample(4, n=150), audit=True, n_permutations=count)
    assert supported(result) == set()
    for name in ("prediction", "beyond_covariates", "stable_network", "significant_edges"):
        assert reason in result.audit["claims"][name]["reason"]
    assert statuses(result)["stability"] == statuses(result)["confound_baseline"] == "not_run"


def test_the_audit_changes_nothing_of_the_main_analysis():
    sample = make_sample(5)
    off, on = (analyze(sample, audit=audit, n_permutations=19) for audit in (False, True))
    assert set(statuses(off).values()) == {"not_run"} and supported(off) == set()
    for name in ("scores", "predictions", "stability", "differences", "nulls", "edges"):
        table = getattr(off, name)
        pd.testing.assert_frame_equal(getattr(on, name)[table.columns].head(len(table)), table)


def test_threads_and_batches_do_not_change_the_audit():
    sample = make_sample(6, missing=0.02)
    first, second = (
        analyze(sample, audit=True, n_permutations=30, **how)
        for how in ({"n_jobs": 1}, {"n_jobs": 3, "batch_size": 7})
    )
    pd.testing.assert_frame_equal(first.nulls, second.nulls, rtol=1e-9)
    for name, check in first.audit["checks"].items():
        assert check["figures"] == pytest.approx(second.audit["checks"][name]["figures"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("missing covariates", "spearman with ties", "callable statistic", "holm", "tree"),
        *("tuned sparsity", "tuned correction", "stability filter", "shrink", "median", "ridge"),
        *("harmonize strata", "two connectomes"),
    ],
)
def test_every_check_runs_under_other_options(name, classify):
    sample, options = case(name, classify)
    count = 0 if name in ("callable statistic", "tree") else 19
    result = analyze(sample, audit=True, cv=3, n_permutations=count, **options)
    skipped = {name for name, status in statuses(result).items() if status == "not_run"}
    assert skipped <= (set() if count else {"stability", "confound_baseline"})
    assert np.isfinite(result.diagnostics["thresholds"].query("n_edges > 0")["value"]).all()
    json.dumps(result.audit)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n", "n_edges"), [(6, 1), (7, 30), (15, 2)])
def test_tiny_studies_are_audited(n, n_edges):
    rng = np.random.default_rng(0)
    result = cpmkit.analyze(rng.normal(size=(n, n_edges)), rng.normal(size=n), cv="loo", **QUICK)
    assert (statuses(result)["leakage"], statuses(result)["stability"]) == ("pass", "not_run")


def test_the_audits_permutations_resume_from_a_checkpoint(tmp_path):
    sample, stages = make_sample(7), set()
    settings = {"audit": True, "n_permutations": 19, "checkpoint": tmp_path}
    first = analyze(sample, **settings)
    second = analyze(sample, **settings, progress=lambda stage, *_: stages.add(stage))
    assert sum(stage.startswith("Audit") and "resumed" in stage for stage in stages) == 2
    pd.testing.assert_frame_equal(first.nulls, second.nulls, check_exact=True)


@pytest.mark.parametrize(("n_covariates", "supported"), [(3, True), (16, False)])
def test_claims_are_withheld_where_the_null_cannot_afford_curves(n_covariates, supported):
    data = cpmkit.simulate.cohort(60, 15, true_r2=0.8)
    covariates = np.random.default_rng(0).normal(size=(60, n_covariates))
    result = cpmkit.analyze(data.edges, data.target, covariates, n_repeats=1, n_permutations=39)
    claims = result.audit["claims"]
    assert result.headline["p_value"] <= 0.05
    assert claims["prediction"]["supported"] == supported
    assert claims["beyond_covariates"]["supported"] == supported
    assert claims["significant_edges"]["supported"] == supported
    assert ("supports no claim" in cpmkit.report.results_paragraph(result)) != supported
