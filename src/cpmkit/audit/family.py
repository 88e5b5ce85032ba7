"""A target's claims, once its test is corrected for the other targets'."""

from dataclasses import replace

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.run import Family
from cpmkit.analysis.verdicts import because
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.claims import why_untested
from cpmkit.audit.conclusion import conclude, unaudited


def in_family(findings: Findings, family: Family) -> Findings:
    """The other tests are corrected for no other target, so they fall with the headline's."""
    findings = replace(findings, record=replace(findings.record, family=family))
    audit = findings.verdicts
    assert audit.finding is not None
    if family.p_fwer <= ALPHA or audit.finding.withheld or why_untested(findings.record):
        return findings
    withheld = because("not_family_wise", count=family.n_targets, p_value=family.p_fwer)
    if not findings.record.options["audit"]:
        return replace(findings, verdicts=unaudited(findings, withheld))
    return replace(
        findings, verdicts=conclude(findings, audit.checks, audit.claims, withheld=withheld)
    )
