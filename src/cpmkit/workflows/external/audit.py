"""The audit of an external validation, which is the only way to `external_validity`."""

from cpmkit.analysis import wording
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.validation import Estimates
from cpmkit.audit.claims import (
    NO_COVARIATES,
    baseline_check,
    increment_claim,
    score_claim,
    why_curves_are_missed,
)
from cpmkit.audit.conclusion import conclude, unaudited
from cpmkit.audit.confounds import kept_covariates
from cpmkit.audit.diagnostics import describe
from cpmkit.audit.diagnostics.links import covariate_links
from cpmkit.audit.headline import prediction_key, record_common_metric
from cpmkit.audit.leakage import Ties, find_ties, why_dependent
from cpmkit.audit.sites import why_site_confounds
from cpmkit.audit.verdicts import Verdict, check, claim
from cpmkit.workflows.external.application import Application
from cpmkit.workflows.external.scoring import SCALE_FREE, FixedTest

OF_TRAINING = "This concerns the training sample. Nothing was selected or fitted here."
UNKNOWN_ORIGIN = (
    "Nothing tells whom these masks were selected on. If it was none of these people, state "
    "that with --new-cohort (new_cohort=True)."
)
UNSCORED = "Without a target, the predictions cannot be judged."


def add_external_audit(findings: Findings, test: FixedTest, estimates: Estimates) -> None:
    """Fill in the audit and the diagnostics."""
    application, scored = test.application, bool(estimates.values)
    study = application.study
    if scored:
        record_common_metric(findings, estimates)
    findings.diagnostics |= describe(findings, study, estimates.repeats if scored else None)
    if not application.has_scale and "errors_by" in findings.diagnostics:
        errors = findings.diagnostics["errors_by"]
        errors = errors[errors["metric"].isin(SCALE_FREE)]
        findings.diagnostics["errors_by"] = errors.reset_index(drop=True)
    site = why_site_confounds(findings, study, test.sample) if scored else ""
    not_new = _why_not_new(application)
    if not test.options.audit:
        findings.audit = unaudited(findings, not_new or site)
        return
    if not scored:
        checks = {"leakage": _leakage_check(application, [])}
        findings.audit = conclude(findings, checks, {}, otherwise=UNSCORED)
        return

    ties = find_ties(findings, study)
    if study.covariates.names:
        findings.diagnostics["covariate_links"] = covariate_links(
            study, {"connectome": estimates.repeats}
        )
    checks = {
        "leakage": _leakage_check(application, ties),
        "confound_adjustment": check("fail", site)
        if site
        else _adjustment_check(findings, application),
        "confound_baseline": baseline_check(findings),
    }
    who = "The fixed model" if application.model else "The masks' strength"
    claims = {
        "prediction": score_claim(findings, prediction_key(estimates), who),
        "beyond_covariates": increment_claim(findings),
    }
    if trained := application.trained_target:
        reason = (
            f"The model was trained on {trained}, and {study.target_name} cannot validate that."
        )
        claims["external_validity"] = claim(False, reason)
    else:
        tested = "beyond_covariates" if study.covariates.names else "prediction"
        claims["external_validity"] = dict(claims[tested])
    withheld = (
        not_new
        or site
        or why_dependent(ties)
        or why_curves_are_missed(test.sample, test.application.study.target)
    )
    findings.audit = conclude(findings, checks, claims, withheld=withheld, otherwise=OF_TRAINING)


def _why_not_new(application: Application) -> str:
    """Why this cohort cannot be called new, if it cannot."""
    subjects = application.study.subjects
    if len(scans := subjects[application.known_scans]):
        return (
            f"The model was trained on {wording.count(len(scans), 'subject')} of this cohort "
            f"(such as {scans[0]}). Leave them out; subjects.tsv marks them as in_training."
        )
    if len(ids := subjects[application.overlap]):
        return (
            f"Training had {wording.count(len(ids), 'ID')} of this cohort (such as {ids[0]}), with "
            "other scans. Leave them out; subjects.tsv marks them as in_training. If they are "
            "other people, state that with --new-cohort (new_cohort=True)."
        )
    return "" if application.can_recognise_scans or application.new_cohort else UNKNOWN_ORIGIN


def _leakage_check(application: Application, ties: list[Ties]) -> Verdict:
    if summary := _why_not_new(application):
        status = "fail" if application.overlap.any() else "warn"
    elif ties:
        status = "warn"
        summary = (
            f"Nothing was fitted on this cohort, but the permutations and intervals treat "
            f"{ties[0].what} as independent. Pass them as groups."
        )
    elif not application.can_recognise_scans or application.shared_ids.any():
        status = "pass"
        summary = "The model was fixed beforehand, and the cohort was stated to be new to it."
    else:
        status = "pass"
        summary = "The model was fixed beforehand, and none of these connectomes trained it."
    return check(
        status,
        summary,
        n_in_training=int(application.known_scans.sum()),
        n_shared_ids=int(application.shared_ids.sum()),
    )


def _adjustment_check(findings: Findings, application: Application) -> Verdict:
    if not application.study.covariates.names:
        return check("not_run", NO_COVARIATES)
    links = findings.diagnostics["covariate_links"]
    figures = {"largest_link": links["r_prediction"].abs().max()}
    only = "Only the test of the increment controls for"
    if len(kept := kept_covariates(links)):
        name, link = kept.iloc[0][["covariate", "r_prediction"]]
        summary = f"The predictions carry {name} (r = {wording.number(link)}, given the target)."
        return check("warn", f"{summary} {only} it.", **figures)
    if not application.model or application.model.options["model_input"] == "raw":
        summary = f"The strengths are not adjusted for the covariates. {only} them."
        return check("warn", summary, **figures)
    summary = "Adjusted as in training. The predictions do not clearly carry any covariate."
    return check("pass", summary, **figures)
