"""Verdicts that can be read off the tables of any result."""

import numpy as np

from cpmkit.analysis import wording
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.headline import (
    EVIDENCE,
    common_metric,
    gain_key,
    headline_key,
    is_two_sided,
    outcome,
    score_row,
    unadjusted_model,
)
from cpmkit.audit.verdicts import Verdict, check, claim, stated, why_untested
from cpmkit.kernels.sample import Sample
from cpmkit.methods.linear import COVARIATES
from cpmkit.methods.metrics import Key
from cpmkit.nulls.terms import lacks_curves

NO_COVARIATES = "No covariates were given, so motion, age, sex or site may explain the result."


def _evidence(findings: Findings, key: Key) -> str:
    row = score_row(findings, key)
    return stated(key.metric, row["value"], row["p_value"], key.model)


def score_claim(findings: Findings, key: Key, who: str) -> Verdict:
    """That a score beats both its permutations and guessing."""
    if reason := why_untested(findings.run):
        return claim(False, reason)
    found, evidence = outcome(findings, key), _evidence(findings, key)
    reason = {
        "no_evidence": f"{who} did not beat its permutation null ({evidence}).",
        "no_skill": f"{who} beat its null, but did no better than guessing ({evidence}).",
        "associated": f"{who} beat its permutation null, tested two-sided ({evidence}).",
        "predicts": f"{who} beat its permutation null ({evidence}).",
    }.get(found, f"{who} has no defined score that could be tested.")
    return claim(found in EVIDENCE, reason)


def _increment(findings: Findings) -> tuple[str, str]:
    """The status of the increment's test, and its reason."""
    if not findings.run["covariates"]:
        return "not_run", NO_COVARIATES
    if reason := why_untested(findings.run):
        return "not_run", reason
    if findings.run["test"]["null"] != "conditional":
        return "not_run", "Shuffles cannot test the increment. The conditional null can."
    key = headline_key(findings)
    found, evidence = outcome(findings, key), _evidence(findings, key)
    if found == "associated" and not is_two_sided(findings):
        return "warn", f"The edges are associated, but prediction did not improve ({evidence})."
    if found in EVIDENCE:
        return "pass", f"The edges tell what the covariates miss ({evidence})."
    if found == "no_evidence":
        return "fail", f"There is no evidence that the edges add to the covariates ({evidence})."
    if found == "no_skill":
        return "fail", f"The edges beat their null, but did no better than guessing ({evidence})."
    return "fail", "The increment is undefined, so there is no evidence of one."


def increment_claim(findings: Findings) -> Verdict:
    status, reason = _increment(findings)
    return claim(status in ("pass", "warn"), reason)


def baseline_check(findings: Findings) -> Verdict:
    """Do the edges add to the covariates alone?"""
    status, reason = _increment(findings)
    if not (findings.scores["model"] == COVARIATES.model).any():
        return check(status, reason)
    metric, model = common_metric(findings), unadjusted_model(findings)
    covariates = score_row(findings, Key(*COVARIATES, metric))["value"]
    edges = score_row(findings, Key(model, "both", metric))["value"]
    headline = score_row(findings, headline_key(findings))
    cpm = "unadjusted CPM" if model == "raw" else "CPM"
    return check(
        status,
        f"The covariates alone reach {stated(metric, covariates)}, and "
        f"{cpm} {stated(metric, edges)}. {reason}",
        covariates=covariates,
        **{model: edges},
        increment=score_row(findings, gain_key(findings))["value"],
        partial_r=headline["value"],
        p_value=headline["p_value"],
    )


def edges_claim(findings: Findings) -> Verdict:
    if reason := why_untested(findings.run):
        return claim(False, reason)
    p_fwer = findings.edges["p_fwer"]
    if n_edges := int((p_fwer <= ALPHA).sum()):
        passed = f"{wording.count(n_edges, 'edge')} passed the family-wise test (p_fwer ≤ {ALPHA})"
        return claim(True, f"{passed}. The claim covers no other edge.")
    smallest = f" (smallest p = {wording.p_value(p_fwer.min())})" if p_fwer.notna().any() else ""
    return claim(False, f"No edge passed the family-wise test{smallest}.")


def why_curves_are_missed(sample: Sample, target: np.ndarray) -> str:
    """A null without curves takes a curved confound for signal."""
    if not lacks_curves(sample, target):
        return ""
    return (
        "There are too few subjects to rule out a curved effect of so many covariates. Use fewer "
        "covariates, or more subjects."
    )
