"""A reviewer's six questions, answered from evidence. docs/audit.md gives the rules."""

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.validation import Validation
from cpmkit.audit.claims import (
    baseline_check,
    edges_claim,
    increment_claim,
    score_claim,
    why_curves_are_missed,
)
from cpmkit.audit.conclusion import conclude, unaudited
from cpmkit.audit.confounds import RAW, add_raw, adjustment_check, validate_raw
from cpmkit.audit.diagnostics import describe
from cpmkit.audit.diagnostics.links import covariate_links
from cpmkit.audit.diagnostics.robustness import robustness
from cpmkit.audit.halves import judge_stability
from cpmkit.audit.headline import prediction_key, record_common_metric
from cpmkit.audit.leakage import find_ties, leakage_check, why_dependent
from cpmkit.audit.ridge import ridge_check
from cpmkit.audit.sites import why_site_confounds
from cpmkit.audit.verdicts import check
from cpmkit.inference.batches import Runner
from cpmkit.study.build import Study

STAGE = "Audit: ridge and other thresholds"


def add_audit(findings: Findings, study: Study, validation: Validation, runner: Runner) -> None:
    """Fill in the audit and the diagnostics, and add the control analyses to the tables."""
    test = validation.test
    record_common_metric(findings, validation.estimates)
    findings.diagnostics |= describe(findings, study, validation.estimates.repeats)
    site = why_site_confounds(findings, study, test.sample)
    if not test.options.audit:
        findings.audit = unaudited(findings, site)
        return

    raw = validate_raw(validation, runner)
    prediction, who = prediction_key(raw.estimates), "CPM"
    runs = {"connectome": validation.estimates.repeats}
    if raw is not validation:
        add_raw(findings, study, validation, raw)
        runs = {RAW.model: raw.estimates.repeats} | runs
        prediction, who = prediction._replace(model=RAW.model), "Unadjusted CPM"
    if test.sample.has_covariates:
        findings.diagnostics["covariate_links"] = covariate_links(study, runs)
    stability, stable_network = judge_stability(findings, validation, runner)

    runner.report(STAGE, 0, 2)
    ridge = ridge_check(findings, study, validation)
    runner.report(STAGE, 1, 2)
    layout, correction = study.connectomes.layout, findings.run["final_rule"]["correction"]
    findings.diagnostics |= robustness(validation, layout, findings.atlas, correction)
    runner.report(STAGE, 2, 2, 0)

    ties = find_ties(findings, study)
    checks = {
        "leakage": leakage_check(findings, study, test.splits, ties),
        "confound_adjustment": check("fail", site) if site else adjustment_check(findings),
        "confound_baseline": baseline_check(findings),
        "stability": stability,
        "ridge_baseline": ridge,
    }
    claims = {
        "prediction": score_claim(findings, prediction, who),
        "beyond_covariates": increment_claim(findings),
        "stable_network": stable_network,
        "significant_edges": edges_claim(findings),
    }
    findings.audit = conclude(
        findings,
        checks,
        claims,
        withheld=site
        or why_dependent(ties)
        or why_curves_are_missed(test.sample, test.null.target),
        otherwise="Cross-validation stays within one sample. Apply the model to a new one.",
    )
