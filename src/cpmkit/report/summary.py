"""The short summary, for a terminal and for a notebook."""

import textwrap
from collections.abc import Sequence

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import count, printable
from cpmkit.audit.conclusion import concluded
from cpmkit.errors import some
from cpmkit.report import finding, lookup, sample, tables
from cpmkit.report.labels import labelled
from cpmkit.report.page import render
from cpmkit.report.targets import target_view
from cpmkit.report.transfer import transfer_table
from cpmkit.report.verdicts import words

WIDTH = 96
MAX_REASONS = 6
CHECKS = {
    "leakage": "Did every learnt step stay inside training?",
    "confound_adjustment": "Were nuisance variables adjusted fold-wise?",
    "confound_baseline": "Do the edges add to the covariates alone?",
    "stability": "Is the edge set reproducible?",
    "ridge_baseline": "Does threshold-and-sum cost accuracy?",
    "claims": "What may be written?",
}
STATUSES = {"pass": "Pass", "warn": "Caution", "fail": "Fail", "not_run": "Not run"}
CLAIMS = {
    "prediction": "Connectivity predicts the target",
    "beyond_covariates": "It tells more than the covariates",
    "stable_network": "The network is reproducible",
    "significant_edges": "Particular edges are significant",
    "external_validity": "The model holds in new subjects",
    "mechanism": "The edges are a mechanism",
    "biomarker": "The model is a biomarker",
}


def overview(findings: Findings) -> dict[str, object]:
    """What the first screen of the report and the notebook view both show."""
    audit = concluded(findings)
    return {
        "finding": finding.finding(findings),
        "meaning": finding.meaning(findings),
        "comparison": finding.comparison(findings),
        "positive_class": target_view(findings).coding(findings, "is"),
        "design": finding.design(findings),
        "checks": [(question, audit.checks[key]) for key, question in CHECKS.items()],
        "claims": {key: audit.claims[key] for key in CLAIMS},
        "claim_texts": CLAIMS,
        "labels": STATUSES,
        "words": words,
        "notes": findings.record.notes,
        "audited": lookup.was_audited(findings),
    }


def summary_html(findings: Findings) -> str:
    """A compact view of a result, as a fragment of HTML for a notebook."""
    findings = labelled(findings)
    return render("summary.html", scores=tables.main_scores(findings), **overview(findings))


def summary_text(findings: Findings) -> str:
    """The finding, the scores, the sample, the checks and the claims, as plain text."""
    findings = labelled(findings)
    blocks = [
        [
            printable(str(finding.finding(findings))),
            *_wrap(finding.meaning(findings)),
            *_wrap(target_view(findings).coding(findings, "is")),
            *_wrap(", ".join(finding.design(findings)) + "."),
        ],
        aligned(tables.main_scores(findings)),
        aligned(transfer_table(findings)),
        _block("Covariates", [f"{c.name}: {sample.coding(c)}" for c in findings.record.covariates]),
        _block(f"Left out: {count(len(findings.excluded), 'subject')}", _left_out(findings)),
        *_audit(findings),
        _block("Notes", findings.record.notes),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _wrap(text: str, first: str = "", hanging: int = 0) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _block(title: str, items: Sequence[str]) -> list[str]:
    return [title, *(line for item in items for line in _wrap(item, "  ", 4))] if items else []


def aligned(table: tables.Table) -> list[str]:
    rows = [[str(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if i < table.n_text else cell.rjust(width)
            for i, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
        if table.rows
    ]


def _left_out(findings: Findings) -> list[str]:
    lines = [
        f"{reason}: {some(subjects, 4)}" for reason, subjects in sample.exclusions(findings).items()
    ]
    if len(lines) > MAX_REASONS:
        lines[MAX_REASONS:] = ["The table `excluded` has the others."]
    return lines


def _audit(findings: Findings) -> list[list[str]]:
    audit = concluded(findings)
    if not lookup.was_audited(findings):
        return [["The audit was not run, so no claim is supported."]]
    verdicts = ["Checks"]
    for name, check in audit.checks.items():
        status = check.status.replace("_", " ")
        verdicts += _wrap(f"{name}: {words(check.reasons)}", f"  {status:9}", 11)
    supported = [
        f"{name}: {words(claim.reasons)}" for name, claim in audit.claims.items() if claim.supported
    ]
    unsupported = [name for name, claim in audit.claims.items() if not claim.supported]
    return [
        verdicts,
        _block("Supported claims", supported or ["none"])
        + _block("Unsupported claims", [", ".join(unsupported)]),
    ]
