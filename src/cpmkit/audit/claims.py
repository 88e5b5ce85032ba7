"""Verdicts that can be read off the tables of any result."""

from cpmkit.analysis.findings import Evidence
from cpmkit.analysis.run import Run
from cpmkit.analysis.verdicts import Check, Claim, Reasons, Score, Status, because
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
from cpmkit.methods.linear import COVARIATES
from cpmkit.methods.metrics import Key


def why_untested(run: Run) -> Reasons:
    """Why no test of this run could reach significance, if none could."""
    count, n_sides = run.test.n_permutations, 2 if run.trained_target else 1
    if (1 + count) * ALPHA >= n_sides:
        return ()
    if count:
        return because("too_few_permutations", count=count)
    return because("too_few_distinct" if run.options["n_permutations"] else "no_permutations")


def _tested(evidence: Evidence, key: Key) -> Score:
    row = score_row(evidence, key)
    return Score(key.metric, row["value"], row["p_value"], key.model)


def score_claim(evidence: Evidence, key: Key, who: str) -> Claim:
    """That a score beats both its permutations and guessing."""
    if untested := why_untested(evidence.record):
        return Claim(False, untested)
    found = outcome(evidence, key)
    code = "undefined" if found == "untested" else found
    return Claim(found in EVIDENCE, because(f"score_{code}", who=who, score=_tested(evidence, key)))


def _increment(evidence: Evidence) -> tuple[Status, Reasons]:
    """The status of the increment's test, and its reason."""
    run = evidence.record
    if not run.covariates:
        return "not_run", because("no_covariates")
    if untested := why_untested(run):
        return "not_run", untested
    if run.test.null != "conditional":
        return "not_run", because("increment_shuffled")
    key = headline_key(evidence)
    found, score = outcome(evidence, key), _tested(evidence, key)
    if found == "associated" and not is_two_sided(evidence):
        return "warn", because("increment_associated", score=score)
    if found in EVIDENCE:
        return "pass", because("increment_predicts", score=score)
    code = "undefined" if found == "untested" else found
    return "fail", because(f"increment_{code}", score=score)


def increment_claim(evidence: Evidence) -> Claim:
    status, reasons = _increment(evidence)
    return Claim(status in ("pass", "warn"), reasons)


def baseline_check(evidence: Evidence) -> Check:
    """Do the edges add to the covariates alone?"""
    status, reasons = _increment(evidence)
    if not (evidence.scores["model"] == COVARIATES.model).any():
        return Check(status, reasons)
    metric, model = common_metric(evidence), unadjusted_model(evidence)
    alone = Score(metric, score_row(evidence, Key(*COVARIATES, metric))["value"])
    edges = Score(metric, score_row(evidence, Key(model, "both", metric))["value"])
    headline = score_row(evidence, headline_key(evidence))
    figures = {
        "covariates": alone.value,
        model: edges.value,
        "increment": score_row(evidence, gain_key(evidence))["value"],
        "partial_r": headline["value"],
        "p_value": headline["p_value"],
    }
    beside = because("beside_covariates", covariates=alone, who=model, edges=edges)
    return Check(status, beside + reasons, figures)


def edges_claim(evidence: Evidence) -> Claim:
    if untested := why_untested(evidence.record):
        return Claim(False, untested)
    p_fwer = evidence.edges.groupby("edge")["p_fwer"].min().dropna()
    if n_edges := int((p_fwer <= ALPHA).sum()):
        return Claim(True, because("edges_passed", count=n_edges))
    if p_fwer.empty:
        return Claim(False, because("edges_untested"))
    return Claim(False, because("edges_failed", smallest=p_fwer.min()))
