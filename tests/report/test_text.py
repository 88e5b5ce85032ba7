import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cpmkit import report
from cpmkit.analysis.verdicts import because
from cpmkit.report.references import REFERENCES
from tests.report import studies
from tests.report.studies import analyze, with_check, with_headline, with_record


@pytest.mark.parametrize(
    ("study", "headline", "opening"),
    [
        (
            studies.plain,
            (0.4, 0.2, 0.6, 0.01),
            "Connectivity predicted score in held-out subjects (",
        ),
        (studies.plain, (0.4, 0.2, 0.6, 0.0504), "There is no evidence that connectivity predicts"),
        (studies.plain, (0.2, -0.1, 0.4, 0.04), "though the interval includes chance"),
        (studies.plain, (-0.1, -0.3, 0.1, 0.01), "no better than guessing"),
        (studies.plain, (0.4, 0.2, 0.6, np.nan), "It was not tested whether"),
        (studies.plain, (np.nan,) * 4, "The headline score is undefined"),
        (studies.regression, (0.1, 0.05, 0.2, 0.01), "predicted score beyond motion and site ("),
        (studies.regression, (0.01, -0.02, 0.04, 0.01), "though the interval includes zero"),
        (studies.regression, (-0.01, -0.05, 0.02, 0.01), "no better than guessing"),
        (studies.regression, (0.1, 0.05, 0.2, 0.2), "no evidence that connectivity predicts"),
        (studies.masks, (0.4, 0.2, 0.6, 0.01), "the target beyond motion in new subjects"),
        (studies.external, (0.4, 0.2, 0.6, 0.01), "in new subjects ("),
    ],
)
def test_the_finding_follows_the_evidence(study, headline, opening):
    values = dict(zip(["value", "ci_low", "ci_high", "p_value"], headline, strict=True))
    result = with_headline(study(), **values)
    first_line = report.summary_text(result).splitlines()[0]
    assert opening in first_line
    assert report.results_paragraph(result).startswith(first_line)


def test_the_finding_gives_value_interval_and_p():
    result = with_headline(
        studies.plain(), value=0.4321, ci_low=0.21, ci_high=0.6, p_value=1 / 1001
    )
    assert "(r = 0.43, 95% CI 0.21 to 0.60, p = 0.001)." in report.summary_text(result)


@pytest.mark.parametrize(("change", "words"), [(-0.1, "predicted"), (0.1, "did not improve")])
def test_a_smaller_loss_is_the_improvement(change, words):
    result = with_record(studies.classification(), common_metric="log_loss")
    result = replace(result, scores=result.scores.copy())
    result.scores.loc[result.scores.eval("model == 'increment'"), "value"] = change
    result = with_headline(result, value=0.3, p_value=0.01)
    assert words in report.summary_text(result).splitlines()[0]


def test_leakage_withdraws_the_finding():
    result = studies.plain()
    assert "Connectivity predicted" in report.results_paragraph(result)
    reasons = because("saved", text="Two subjects are one.")
    result = with_check(result, "leakage", status="fail", reasons=reasons)
    result = with_headline(result, p_value=0.01)
    text = report.results_paragraph(result)
    assert text.startswith("The leakage check failed")
    assert text.endswith("Two subjects are one.")


def test_the_minus_one_of_an_empty_model_is_explained():
    assert studies.no_edges().headline["value"] == pytest.approx(-1)
    assert "no inverse effect" in " ".join(report.summary_text(studies.no_edges()).split())
    assert "no inverse effect" in studies.page(studies.no_edges)
    assert "no inverse effect" in report.results_paragraph(studies.no_edges())
    assert "inverse effect" not in studies.page(studies.plain)


def test_beating_an_empty_model_is_no_success_for_ridge():
    result = studies.no_edges()
    assert result.verdicts.checks["ridge_baseline"].outcome in ("alike", "better_without_skill")
    result = with_check(result, "ridge_baseline", outcome="better_without_skill")
    assert "but not clearly better than guessing" in report.results_paragraph(result)


def test_the_summary_says_who_and_what_went_in():
    assert "The positive class is “patient”" in report.summary_text(studies.classification())
    text = report.summary_text(studies.odd_names())
    assert f"{studies.FORMULA}: a number" in text
    assert f"{studies.SCRIPT}: 3 categories" in text
    assert "Left out: 3 subjects" in text


def test_the_summary_holds_no_control_characters():
    result = with_record(studies.plain(), target="a\x1b[2Jb", notes=("c\x07d",))
    assert report.summary_text(result).replace("\n", "").isprintable()


def test_the_notebook_view_escapes_names():
    result = with_record(studies.plain(), target=studies.SCRIPT)
    html = report.summary_html(result)
    assert "&lt;script&gt;" in html
    assert "<script" not in html


def test_summaries_do_not_import_matplotlib():
    code = (
        "import sys; from cpmkit.report import summary_html, summary_text;"
        "sys.exit('matplotlib' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("study", studies.ALL)
def test_texts_are_whole_and_cite_what_they_list(study):
    methods = report.methods_paragraph(study())
    for text in (methods, report.results_paragraph(study()), report.summary_text(study())):
        assert not re.search(r"\b(nan|None|NaN)\b|[{}]", text)
    cited = set(re.findall(r"[A-Z]\w+(?: et al\.| and [A-Z]\w+)?, \d{4}", methods))
    assert cited
    assert sorted(REFERENCES[citation] for citation in cited) == report.reference_list(methods)


@pytest.mark.parametrize(
    ("study", "said", "unsaid"),
    [
        (
            studies.plain,
            ["from 99 permutations", "halves were tested against 99"],
            ["covariates alone", "Berrett"],
        ),
        (studies.regression, ["motion and site (3 categories)", "residuals"], ["Berrett"]),
        (studies.classification, ["logistic regression", "Berrett"], ["Freedman", "least-squares"]),
        (studies.features, ["No permutation test"], ["Zalesky", "family-wise", "ridge", "nodes"]),
        (studies.several, ["p < 0.01 or 0.05", "chose the threshold", "2 connectomes"], []),
        (studies.external, ["fitted on 120 subjects"], ["cross-validation", "whole analysis"]),
        (studies.masks, ["minus that of the negative", "partial correlation"], ["full model"]),
        (studies.unscored, ["not scored"], ["permutation", "outcome"]),
    ],
)
def test_methods_describe_what_ran(study, said, unsaid):
    text = report.methods_paragraph(study())
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"statistic": "spearman"}, "Spearman correlation"),
        ({"sparsity": 0.05}, "strongest 5% of the edges"),
        ({"correction": "fdr_bh"}, "Benjamini–Hochberg"),
        ({"presence_filter": True}, "non-zero in at least 50%"),
        ({"connected_components": 3}, "at least 3 edges"),
        ({"stability_threshold": 0.8}, "80% of the inner folds"),
        ({"standardize": True, "aggregate": "mean"}, "z-scored and averaged"),
        ({"aggregate": np.median}, "median"),
        ({"model": "ridge"}, "weighted by ridge regression"),
        ({"shrink": True}, "factor between 0 and 1"),
        ({"consensus": 0.9}, "90% of the folds"),
        ({"subnetwork_test": "tfce", "n_permutations": 20}, "Smith and Nichols"),
    ],
)
def test_methods_name_each_option(options, words):
    result = analyze(**{"n_permutations": 0, "audit": False} | options)
    assert words in report.methods_paragraph(result)
    assert words not in report.methods_paragraph(studies.plain())


@pytest.mark.parametrize(
    ("outcome", "words"),
    [("better", "did better than"), ("worse", "did worse than"), ("alike", "not clearly")],
)
def test_ridge_is_worded_as_the_audit_judged_it(outcome, words):
    result = with_check(studies.plain(), "ridge_baseline", outcome=outcome)
    assert words in report.results_paragraph(result)


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("shuffles of the target", "They were shuffles of the target."),
        ("sign flips of the residuals (Freedman–Lane)", "residuals (Freedman and Lane, 1983;"),
    ],
)
def test_methods_give_the_null_that_was_recorded(method, words):
    result = with_record(studies.plain(), test=replace(studies.plain().record.test, method=method))
    assert words in report.methods_paragraph(result)


def test_every_outlier_and_duplicate_is_named():
    names = [f"person{number}" for number in range(600)]
    outliers = pd.DataFrame({"subject": names[:40], "reason": "odd", "damaged": False})
    duplicates = pd.DataFrame({"subject_a": names[40:], "subject_b": "copy", "similarity": 1.0})
    tables = {"outliers": outliers, "duplicates": duplicates}
    page = report.render_report(replace(studies.features(), diagnostics=tables))
    assert set(re.findall(r"person\d+", page)) == set(names)


def test_a_classification_gives_its_counts_rates_and_direction():
    result = studies.classification()
    n_patients = int(studies.cohort(binary=True).target.sum())
    methods = report.methods_paragraph(result)
    assert f"“patient” (n = {n_patients}), against “control” (n = {120 - n_patients})" in methods
    assert "A positive edge was higher in “patient”" in methods
    assert "folds stratified by class" in methods
    assert "group" not in methods
    assert "sensitivity of 0." in report.results_paragraph(result)
    assert not result.nulls.columns.str.contains("sensitivity|specificity").any()


@pytest.mark.parametrize(
    ("low", "p", "explained"),
    [(-0.1, 0.01, "although p is small"), (0.1, 0.2, "the test decides"), (0.1, 0.01, None)],
)
def test_a_p_value_at_odds_with_its_interval_is_explained(low, p, explained):
    result = studies.with_headline(studies.plain(), ci_low=low, p_value=p)
    text = " ".join(report.summary_text(result).split())
    assert explained in text if explained else "The interval" not in text


@pytest.mark.parametrize(
    ("reason", "prose"),
    [
        ("failing the filter fd<=0.2", "fd at most 0.2: 1"),
        ("failing the filter site not in ['A', 'B']", "site not among A and B: 1"),
        ("no value for the filter qc == OK", "missing qc: 1"),
        ("named in exclude", "chosen by the authors: 1"),
    ],
)
def test_methods_have_no_command_syntax(reason, prose):
    result = replace(studies.plain(), excluded=pd.DataFrame({"subject": [1], "reason": [reason]}))
    assert prose in report.methods_paragraph(result)
