"""One story from the checks and the claims: the finding, and no claim that contradicts it."""

from collections.abc import Mapping
from dataclasses import replace

from cpmkit.analysis.findings import Evidence, Findings
from cpmkit.analysis.verdicts import Audit, Check, Claim, Conclusion, Reasons, Status, because
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.claims import baseline_check, increment_claim
from cpmkit.audit.headline import EVIDENCE, chance, common_metric, outcome, score_row
from cpmkit.audit.leakage import Ties
from cpmkit.audit.sites import why_confounded
from cpmkit.methods.linear import COVARIATES
from cpmkit.methods.metrics import Key
from cpmkit.nulls.terms import lacks_curves
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of

Checks = Mapping[str, Check]
Claims = Mapping[str, Claim]

# These pass on the strength of a test, so they fall with it.
TESTED_CHECKS = ("confound_baseline", "stability")
CHECKS = ("leakage", "confound_adjustment", *TESTED_CHECKS, "ridge_baseline", "claims")
NEVER = {name: Claim(False, because(f"never_{name}")) for name in ("mechanism", "biomarker")}
CLAIMS = (
    *("prediction", "beyond_covariates", "stable_network", "significant_edges"),
    *("external_validity", *NEVER),
)


def unaudited(evidence: Evidence, withheld: Reasons = ()) -> Audit:
    checks = dict.fromkeys(CHECKS, Check("not_run", because("unaudited")))
    claims = dict.fromkeys(CLAIMS, Claim(False, because("unaudited")))
    return Audit(checks, claims, _finding(evidence, checks, claims, withheld))


def judge(
    evidence: Evidence,
    study: Study,
    ties: list[Ties],
    checks: Checks,
    claims: Claims,
    *,
    withheld: Reasons = (),
    otherwise: Reasons,
) -> Audit:
    """Conclude from a workflow's own verdicts, and from those that every scored study gets."""
    checks = {**checks, "confound_baseline": baseline_check(evidence)}
    claims = {**claims, "beyond_covariates": increment_claim(evidence)}
    if site := why_confounded(evidence, study):
        checks["confound_adjustment"] = Check("fail", site)
    withheld = withheld or site or _why_null_is_wrong(study, ties)
    return conclude(evidence, checks, claims, withheld=withheld, otherwise=otherwise)


def _why_null_is_wrong(study: Study, ties: list[Ties]) -> Reasons:
    """It may take relatives for strangers or, without curves, a curved confound for signal."""
    if ties:
        return because("dependent", column=ties[0].column)
    return because("curves_missed") if lacks_curves(sample_of(study), study.target) else ()


def conclude(
    evidence: Evidence,
    checks: Checks,
    claims: Claims,
    *,
    withheld: Reasons = (),
    otherwise: Reasons = (),
) -> Audit:
    """The whole audit.

    `withheld` is why this study's tests cannot be trusted, if they cannot. A check or a claim that
    is not given gets `otherwise` as its reason.
    """
    checks = dict.fromkeys(CHECKS, Check("not_run", otherwise)) | dict(checks)
    claims = dict.fromkeys(CLAIMS, Claim(False, otherwise)) | NEVER | dict(claims)
    finding = _finding(evidence, checks, claims, withheld)
    leaks = finding.outcome == "leak"
    if evidence.record.covariates:
        claims["prediction"] = _prediction_given_covariates(claims, finding)
    for name, claim in claims.items():
        if leaks and name not in NEVER:
            claims[name] = Claim(False, because("withdrawn"))
        elif withheld and claim.supported:
            claims[name] = Claim(False, withheld)
    for name in TESTED_CHECKS:
        if checks[name].status == "pass" and (withheld or leaks):
            reasons = checks[name].reasons + because("but_withheld")
            checks[name] = replace(checks[name], status="warn", reasons=reasons)
    checks["claims"] = _claims_check(claims, tested_claim(evidence), finding.outcome)
    return Audit(checks, claims, finding)


def concluded(findings: Findings) -> Audit:
    """The audit with its finding, which a result saved by version 0.1.0 lacks."""
    audit, key = findings.verdicts, findings.record.headline
    if audit.finding:
        return audit
    if all(check.status == "not_run" for check in audit.checks.values()):
        return unaudited(findings)
    main = audit.claims[tested_claim(findings)]
    shown = key and outcome(findings, key) in EVIDENCE
    withheld = main.reasons if shown and not main.supported else ()
    return conclude(findings, audit.checks, audit.claims, withheld=withheld)


def tested_claim(evidence: Evidence) -> str:
    """The claim that the headline score tests."""
    return "beyond_covariates" if evidence.record.covariates else "prediction"


def _finding(evidence: Evidence, checks: Checks, claims: Claims, withheld: Reasons) -> Conclusion:
    found, unsure = "unscored", False
    if key := evidence.record.headline:
        row, found = score_row(evidence, key), outcome(evidence, key)
        unsure = bool(row["ci_low"] <= chance(evidence, key.metric, key.model) <= row["ci_high"])
    explained = (
        found == "no_evidence"
        and claims["prediction"].supported
        and outcome(evidence, Key(*COVARIATES, common_metric(evidence))) in EVIDENCE
    )
    if checks["leakage"].status == "fail":
        found = "leak"
    elif withheld and found in EVIDENCE:
        found = "withheld"
    trusted = not withheld and found != "leak"
    return Conclusion(
        found,
        withheld,
        interval_includes_chance=unsure,
        covariates_account_for_it=explained and trusted,
        n_edges=evidence.edges["edge"][evidence.edges["p_fwer"] <= ALPHA].nunique()
        if trusted
        else 0,
        n_subnetworks=int((evidence.subnetworks["p_value"] <= ALPHA).sum()) if trusted else 0,
    )


def _prediction_given_covariates(claims: Claims, finding: Conclusion) -> Claim:
    """A confound alone lets the edges predict, so that counts only beside the headline's test."""
    alone = claims["prediction"]
    if claims["beyond_covariates"].supported:
        if alone.supported or finding.outcome == "associated":
            return alone
        return Claim(True, because("only_given_covariates") + alone.reasons)
    if not alone.supported:
        return alone
    but = "but_covariates_account" if finding.covariates_account_for_it else "but_not_beyond"
    return Claim(False, alone.reasons + because(but))


def _claims_check(claims: Claims, main: str, found: str) -> Check:
    supported = tuple(name for name, claim in claims.items() if claim.supported)
    status: Status
    if found == "leak":
        status, reasons = "fail", because("claims_leak")
    elif found == "unscored":
        status, reasons = "not_run", claims[main].reasons
    elif not supported:
        status, reasons = "fail", because("claims_none")
    elif main in supported:
        status, reasons = "pass", because("claims_supported", supported=supported)
    else:
        status, reasons = "warn", because("claims_lesser", supported=supported, main=(main,))
    return Check(status, reasons, {"n_supported": len(supported)})
