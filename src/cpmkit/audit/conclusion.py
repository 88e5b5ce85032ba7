"""One story from the checks and the claims: the finding, and no claim that contradicts it."""

from typing import Any

from cpmkit.analysis import verdicts
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import ALPHA, listing
from cpmkit.audit.headline import (
    EVIDENCE,
    chance,
    common_metric,
    headline_key,
    outcome,
    score_row,
)
from cpmkit.audit.verdicts import CHECKS, CLAIMS, NEVER, Verdict, check, claim
from cpmkit.methods.linear import COVARIATES
from cpmkit.methods.metrics import Key

Audit = dict[str, Any]

# These pass on the strength of a test, so they fall with it.
TESTED_CHECKS = ("confound_baseline", "stability")


def unaudited(findings: Findings, withheld: str = "") -> Audit:
    reason = "The audit was not run."
    checks = {name: check("not_run", reason) for name in CHECKS}
    claims = {name: claim(False, reason) for name in CLAIMS}
    finding = _finding(findings, checks, claims, withheld)
    return {"finding": finding, "checks": checks, "claims": claims}


def conclude(
    findings: Findings,
    checks: dict[str, Verdict],
    claims: dict[str, Verdict],
    *,
    withheld: str = "",
    otherwise: str = "",
) -> Audit:
    """The whole audit.

    `withheld` is why this study's tests cannot be trusted, if they cannot. A check or a claim that
    is not given gets `otherwise` as its reason.
    """
    checks = {name: checks.get(name, check("not_run", otherwise)) for name in CHECKS}
    claims = {name: claims.get(name, claim(False, NEVER.get(name, otherwise))) for name in CLAIMS}
    finding = _finding(findings, checks, claims, withheld)
    if findings.run["covariates"]:
        claims["prediction"] = _prediction_given_covariates(claims, finding)
    if finding["outcome"] == "leak":
        withdrawn = claim(False, "Withdrawn, because the leakage check failed.")
        claims = {name: claims[name] if name in NEVER else dict(withdrawn) for name in CLAIMS}
    elif withheld:
        claims = {
            name: claim(False, withheld) if own["supported"] else own
            for name, own in claims.items()
        }
    for name in TESTED_CHECKS:
        if checks[name]["status"] == "pass" and (withheld or finding["outcome"] == "leak"):
            summary = f"{checks[name]['summary']} But this study’s tests support no claim."
            checks[name] = checks[name] | {"status": "warn", "summary": summary}
    checks["claims"] = _claims_check(findings, claims, finding["outcome"])
    return {"finding": finding, "checks": checks, "claims": claims}


def concluded(findings: Findings) -> verdicts.Audit:
    return verdicts.Audit.from_dict(audit_of(findings))


def audit_of(findings: Findings) -> Audit:
    """The audit with its finding, which a result saved by version 0.1.0 lacks."""
    audit = findings.audit
    if "finding" in audit:
        return audit
    if all(own["status"] == "not_run" for own in audit["checks"].values()):
        return unaudited(findings)
    main = audit["claims"][_tested_claim(findings)]
    shown = findings.run["headline"] and outcome(findings, headline_key(findings)) in EVIDENCE
    withheld = main["reason"] if shown and not main["supported"] else ""
    return conclude(findings, audit["checks"], audit["claims"], withheld=withheld)


def _tested_claim(findings: Findings) -> str:
    return "beyond_covariates" if findings.run["covariates"] else "prediction"


def _finding(
    findings: Findings, checks: dict[str, Verdict], claims: dict[str, Verdict], withheld: str
) -> Verdict:
    """What the report's first sentences say, in codes and figures. docs/audit.md lists them."""
    found, unsure = "unscored", False
    if findings.run["headline"]:
        key = headline_key(findings)
        row, found = score_row(findings, key), outcome(findings, key)
        unsure = bool(row["ci_low"] <= chance(findings, key.metric, key.model) <= row["ci_high"])
    explained = (
        found == "no_evidence"
        and claims["prediction"]["supported"]
        and outcome(findings, Key(*COVARIATES, common_metric(findings))) in EVIDENCE
    )
    if checks["leakage"]["status"] == "fail":
        found = "leak"
    elif withheld and found in EVIDENCE:
        found = "withheld"
    trusted = not withheld and found != "leak"
    return {
        "outcome": found,
        "withheld": withheld,
        "interval_includes_chance": unsure,
        "covariates_account_for_it": explained and trusted,
        "n_edges": int((findings.edges["p_fwer"] <= ALPHA).sum()) if trusted else 0,
        "n_subnetworks": int((findings.subnetworks["p_value"] <= ALPHA).sum()) if trusted else 0,
    }


def _prediction_given_covariates(claims: dict[str, Verdict], finding: Verdict) -> Verdict:
    """A confound alone lets the edges predict, so that counts only beside the headline's test."""
    alone, beyond = claims["prediction"], claims["beyond_covariates"]
    if beyond["supported"]:
        if alone["supported"] or finding["outcome"] == "associated":
            return alone
        return claim(True, f"Only once the covariates are allowed for. {alone['reason']}")
    if not alone["supported"]:
        return alone
    if finding["covariates_account_for_it"]:
        return claim(False, f"{alone['reason']} But the covariates can account for that.")
    return claim(False, f"{alone['reason']} But nothing shows that this is beyond the covariates.")


def _claims_check(findings: Findings, claims: dict[str, Verdict], found: str) -> Verdict:
    supported = [phrase for name, phrase in CLAIMS.items() if claims[name]["supported"]]
    main = _tested_claim(findings)
    if found == "leak":
        status, summary = "fail", "No claim holds until the leak is closed."
    elif found == "unscored":
        status, summary = "not_run", claims[main]["reason"]
    elif not supported:
        status, summary = "fail", "No claim is supported. The scores may be reported as they are."
    elif claims[main]["supported"]:
        status, summary = "pass", f"The evidence supports {listing(supported)}."
    else:
        status = "warn"
        summary = f"The evidence supports {listing(supported)}, but not {CLAIMS[main]}."
    return check(status, summary, n_supported=len(supported))
