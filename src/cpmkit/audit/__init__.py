"""A reviewer's six questions, answered from evidence. docs/audit.md gives the rules."""

from dataclasses import replace

from cpmkit.analysis.findings import Evidence, extended
from cpmkit.analysis.notes import ridge_notes
from cpmkit.analysis.record import prediction_key
from cpmkit.analysis.validation import Validation
from cpmkit.analysis.verdicts import Audit, Check, Claim, because
from cpmkit.audit.claims import edges_claim, score_claim
from cpmkit.audit.conclusion import judge, unaudited
from cpmkit.audit.confounds import RAW, adjustment_check, raw_rows, validate_raw
from cpmkit.audit.diagnostics import describe
from cpmkit.audit.diagnostics.links import covariate_links
from cpmkit.audit.diagnostics.robustness import robustness
from cpmkit.audit.halves import halves_rows, judge_stability
from cpmkit.audit.leakage import find_ties, leakage_check
from cpmkit.audit.patterns import pattern_check, pattern_rows
from cpmkit.audit.ridge import compare_ridge
from cpmkit.audit.sites import why_confounded
from cpmkit.inference.batches import Runner
from cpmkit.study.build import Study

STAGE = "Audit: ridge and other thresholds"


def audit_cross_validation(
    main: Evidence, study: Study, validation: Validation, runner: Runner
) -> tuple[Evidence, Audit]:
    """The evidence with the control analyses and the diagnostics in it, and its audit."""
    diagnostics = describe(main, study, validation.estimates.repeats)
    if not validation.test.options.audit:
        return extended(main, diagnostics), unaudited(main, why_confounded(main, study))

    raw = validate_raw(validation, runner)
    prediction = prediction_key(raw.estimates)
    runs = {"connectome": validation.estimates.repeats}
    controls = []
    if raw is not validation:
        controls.append(raw_rows(study, validation, raw))
        runs = {RAW.model: raw.estimates.repeats} | runs
        prediction = prediction._replace(model=RAW.model)
    diagnostics |= covariate_links(study, runs)
    evidence = extended(main, diagnostics, *controls)

    stability = ridge = Check("not_run", because("no_selection"))
    stable_network = Claim(False, stability.reasons)
    method = validation.test.method
    if method.selects_edges:
        evidence, ridge = _vary_selection(evidence, study, validation, runner)
        stability, stable_network = judge_stability(evidence)
    if method.weighs_each_edge:
        rows = pattern_rows(validation, evidence.record.test.n_permutations, runner)
        evidence = extended(evidence, {}, rows)
    if method.weighs_each_edge and not method.selects_edges:
        stability = pattern_check(evidence)
    ties = find_ties(evidence, study)
    checks = {
        "leakage": leakage_check(evidence, study, validation.test.splits, ties),
        "confound_adjustment": adjustment_check(evidence),
        "stability": stability,
        "ridge_baseline": ridge,
    }
    claims = {
        "prediction": score_claim(evidence, prediction, prediction.model),
        "stable_network": stable_network,
        "significant_edges": edges_claim(evidence),
    }
    return evidence, judge(evidence, study, ties, checks, claims, otherwise=because("one_sample"))


def _vary_selection(
    evidence: Evidence, study: Study, validation: Validation, runner: Runner
) -> tuple[Evidence, Check]:
    """Select in halves, not at all (ridge, whose check this returns), and at other thresholds."""
    halves = halves_rows(validation, evidence.record.test.n_permutations, runner)
    runner.report(STAGE, 0, 2)
    ridge = compare_ridge(evidence, study, validation)
    runner.report(STAGE, 1, 2)
    diagnostics = robustness(validation, study.connectomes.layout, evidence)
    runner.report(STAGE, 2, 2, 0)
    record = replace(
        evidence.record,
        ridge_scope=ridge.scope,
        ridge_subjects=ridge.n_subjects,
        notes=(*evidence.record.notes, *ridge_notes(ridge.scope, ridge.refitted)),
    )
    return extended(replace(evidence, record=record), diagnostics, halves, ridge.rows), ridge.check
