"""The first screen tells one story."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.anova import anova_lm

import cpmkit
from cpmkit import report, simulate
from cpmkit.audit.conclusion import conclude
from cpmkit.audit.sites import _adjusted, _p_values
from cpmkit.data.connectomes import as_connectomes
from cpmkit.kernels.design import with_strata
from cpmkit.options import Options
from cpmkit.study.build import build_study
from tests.audit.test_verdicts import QUICK, statuses, supported


def summary(result):
    return " ".join(result.summary().split())


def sited(on_target=1.0, on_edges=1.0, signal=0.0, n=150):
    rng = np.random.default_rng(0)
    site, trait = np.arange(n) % 3, rng.normal(size=n)
    edges = rng.normal(size=(n, 45)) + on_edges * site[:, None]
    edges[:, :10] += signal * trait[:, None]
    noise = trait - pd.Series(trait).groupby(site).transform("mean").to_numpy()
    people = pd.DataFrame({"age": rng.normal(size=n), "scan_site": np.array([*"abc"])[site]})
    return edges, pd.Series(on_target * site + noise, name="score"), people


def test_a_confound_alone_ticks_nothing_and_is_named():
    cohort = simulate.cohort(200, 30, true_r2=0, confound_r2=0.4)
    result = cpmkit.analyze(cohort.connectomes, cohort.target, cohort.phenotypes["motion"], **QUICK)
    assert result.scores.query("model == 'raw' and metric == 'r'")["p_value"].item() == 0.01
    assert not supported(result)
    assert "no evidence that connectivity predicts the target beyond motion" in summary(result)
    for text in (summary(result), report.results_paragraph(result)):
        assert "motion can account for that" in text


@pytest.mark.parametrize("covariates", [[], ["age"]])
def test_a_site_that_is_not_adjusted_for_withholds_the_claims(covariates):
    edges, target, people = sited()
    result = cpmkit.analyze(edges, target, people[covariates], annotations=people, **QUICK)
    assert result.headline["p_value"] == result.edges["p_fwer"].min() == 0.01
    assert not supported(result)
    assert statuses(result)["confound_adjustment"] == "fail"
    assert statuses(result)["confound_baseline"] != "pass"
    assert summary(result).startswith("These scores cannot show")
    assert "--covariates scan_site" in summary(result)
    assert "family-wise" not in report.results_paragraph(result)


@pytest.mark.parametrize("how", ["covariates", "strata", "not on the target", "another name"])
def test_a_site_that_can_do_no_harm_withholds_nothing(how):
    edges, target, people = sited(on_target=how != "not on the target", signal=1)
    if how == "another name":
        people = people.rename(columns={"scan_site": "school"})
    given = {how: people["scan_site"]} if how in ("covariates", "strata") else {}
    result = cpmkit.analyze(edges, target, **given, annotations=people, **QUICK)
    assert {"prediction", "significant_edges"} <= supported(result)


def test_a_site_withholds_external_validity_too():
    edges, target, people = sited()
    trained = cpmkit.analyze(edges[:60], target[:60].to_numpy(), n_permutations=0, audit=False)
    new = edges[60:], target[60:].to_numpy()
    people = people[60:].reset_index(drop=True)
    assert "external_validity" in supported(cpmkit.apply(trained, *new))
    assert not supported(cpmkit.apply(trained, *new, annotations=people))


def test_the_sites_test_is_the_analysis_of_covariance():
    edges, target, people = sited(on_target=0.2)
    options = Options()
    data = as_connectomes(edges, options)
    study = build_study(data, target, people[["age"]], None, None, None, options)
    table = people.assign(score=target)
    fits = (smf.ols(f"score ~ age{more}", table).fit() for more in ("", " + scan_site"))
    found = _p_values(study, with_strata(_adjusted(study), np.arange(150) % 3), study.target[None])
    assert found[0] == pytest.approx(anova_lm(*fits)["Pr(>F)"][1])


def test_a_significant_edge_under_no_evidence_is_explained():
    edges, target, _ = sited(on_target=0, signal=1)
    result = cpmkit.analyze(edges, target, edge_order="upper", **QUICK)
    assert "secondary result" not in summary(result)
    result = replace(result, scores=result.scores.assign(p_value=0.3))
    audit = result.verdicts
    result = replace(result, verdicts=conclude(result, audit.checks, audit.claims))
    for text in (summary(result), report.results_paragraph(result)):
        assert "10 edges and 1 subnetwork passed a test of association with score" in text
        assert "does not show that a person’s value can be predicted" in text


def test_covariates_below_chance_are_not_credited_to_the_edges():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(np.repeat(rng.normal(size=(50, 3)), 2, axis=0), columns=[*"abc"])
    result = cpmkit.analyze(rng.normal(size=(100, 45)), np.arange(100) % 2, people, **QUICK)
    auc = result.scores.query("metric == 'roc_auc' and network in ('both', 'none')")
    auc = auc.set_index("model")["value"]
    assert auc["covariates"] < 0.4
    assert result.audit["checks"]["confound_baseline"]["figures"]["increment"] == pytest.approx(
        auc["full"] - 0.5
    )
    paired = result.differences.query("baseline == 'covariates' and metric == 'roc_auc'")
    assert paired["value"].tolist() == pytest.approx((auc[paired["model"]] - 0.5).tolist())
    assert "gain counts from chance" in summary(result)
    assert "gain counts from chance" in report.results_paragraph(result)
