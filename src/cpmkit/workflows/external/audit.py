"""The audit of an external validation, which is the only way to `external_validity`."""

from cpmkit.analysis.findings import Evidence, extended
from cpmkit.analysis.record import prediction_key
from cpmkit.analysis.validation import Estimates
from cpmkit.analysis.verdicts import Audit, Check, Claim, Reasons, because
from cpmkit.audit.claims import increment_claim, score_claim
from cpmkit.audit.conclusion import conclude, judge, unaudited
from cpmkit.audit.confounds import carried_covariate
from cpmkit.audit.diagnostics import describe
from cpmkit.audit.diagnostics.links import covariate_links
from cpmkit.audit.leakage import Ties, find_ties
from cpmkit.audit.sites import why_confounded
from cpmkit.targets import METRICS
from cpmkit.workflows.external.application import Application


def audit_application(
    main: Evidence, application: Application, estimates: Estimates
) -> tuple[Evidence, Audit]:
    """The evidence with the diagnostics in it, and its audit."""
    study, scored = application.study, bool(estimates.values)
    tables = describe(main, study, estimates.repeats if scored else None)
    if not application.has_scale and (errors := tables.get("errors_by")) is not None:
        scale_free = [name for name, metric in METRICS.items() if metric.scale_free]
        tables["errors_by"] = errors[errors["metric"].isin(scale_free)].reset_index(drop=True)
    evidence, not_new = extended(main, tables), _why_not_new(application)
    if not application.options.audit:
        return evidence, unaudited(evidence, not_new or why_confounded(evidence, study))
    if not scored:
        checks = {"leakage": _leakage_check(application, [])}
        return evidence, conclude(evidence, checks, {}, otherwise=because("unscored"))

    evidence = extended(evidence, covariate_links(study, {"connectome": estimates.repeats}))
    ties = find_ties(evidence, study)
    checks = {
        "leakage": _leakage_check(application, ties),
        "confound_adjustment": _adjustment_check(evidence, application),
    }
    who = "fixed" if application.model else "masks"
    prediction = score_claim(evidence, prediction_key(estimates), who)
    valid = increment_claim(evidence) if study.covariates.names else prediction
    if trained := application.trained_target:
        valid = Claim(False, because("other_target", trained=trained, target=study.target_name))
    claims = {"prediction": prediction, "external_validity": valid}
    return evidence, judge(
        evidence, study, ties, checks, claims, withheld=not_new, otherwise=because("of_training")
    )


def _why_not_new(application: Application) -> Reasons:
    """Why this cohort cannot be called new, if it cannot."""
    subjects = application.study.subjects
    if len(scans := subjects[application.known_scans]):
        return because("known_scans", count=len(scans), first=scans[0])
    if len(ids := subjects[application.overlap]):
        return because("known_ids", count=len(ids), first=ids[0])
    if application.can_recognise_scans or application.cohort.is_new:
        return ()
    return because("unknown_origin")


def _leakage_check(application: Application, ties: list[Ties]) -> Check:
    figures = {
        "n_in_training": int(application.known_scans.sum()),
        "n_shared_ids": int(application.shared_ids.sum()),
    }
    if not_new := _why_not_new(application):
        return Check("fail" if application.overlap.any() else "warn", not_new, figures)
    if ties:
        return Check("warn", because("ties_in_cohort", column=ties[0].column), figures)
    seen = application.can_recognise_scans and not application.shared_ids.any()
    return Check("pass", because("seen_new" if seen else "stated_new"), figures)


def _adjustment_check(evidence: Evidence, application: Application) -> Check:
    if not evidence.record.covariates:
        return Check("not_run", because("no_covariates"))
    largest, carried = carried_covariate(evidence)
    figures = {"largest_link": largest}
    if carried:
        return Check("warn", because("fixed_carries", **carried), figures)
    if not application.model or application.model.options["model_input"] == "raw":
        return Check("warn", because("fixed_unadjusted"), figures)
    return Check("pass", because("fixed_adjusted"), figures)
