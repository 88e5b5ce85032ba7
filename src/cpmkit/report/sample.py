"""Tables of who and what went into the analysis."""

import re

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.run import Covariate
from cpmkit.analysis.wording import count
from cpmkit.errors import some
from cpmkit.report import lookup
from cpmkit.report.tables import MAX_ROWS, Table, cut_note


def coding(covariate: Covariate) -> str:
    if levels := covariate.levels:
        return f"{count(len(levels), 'category', 'categories')} ({some(levels, 4)})"
    return {"numeric": "a number", "spline": "a natural cubic spline"}[covariate.coding]


def exclusions(findings: Findings) -> dict[str, list[str]]:
    """The subjects left out, by reason."""
    by_reason: dict[str, list[str]] = {}
    for row in findings.excluded.to_dict("records"):
        reason = re.sub(r" \(\d+%\)$", "", row["reason"])  # each subject has their own share
        by_reason.setdefault(reason, []).append(str(row["subject"]))
    return dict(sorted(by_reason.items(), key=lambda item: -len(item[1])))


def census(findings: Findings) -> str:
    """How many subjects are in, out and incomplete."""
    left_out, missing = len(findings.excluded), findings.subjects["missing_edges"]
    text = (
        f"The analysis includes {count(findings.record.n_subjects, 'subject')} and leaves out "
        f"{f'{left_out:,}' if left_out else 'nobody'}. Of those included, "
    )
    if not missing.any():
        return f"{text}none lacked an edge."
    return (
        f"{text}{(missing > 0).sum():,} lacked some edges (at most {missing.max():,} of "
        f"{findings.record.n_edges:,}), which took their training means."
    )


def tables(findings: Findings) -> list[Table]:
    parts = (_duplicates, _outliers, _excluded, _covariates, _missing_regions)
    return [part(findings) for part in parts]


def _covariates(findings: Findings) -> Table:
    imputed = findings.record.options.get("missing_covariates") == "impute"
    given = findings.record.covariates
    columns = ["Name", "Coded as"]
    rows = [[str(covariate.name), coding(covariate)] for covariate in given]
    note = "Anyone who lacks a covariate is left out and listed."
    if imputed:
        columns.append("Missing")
        rows = [[*row, f"{own.n_missing:,}"] for row, own in zip(rows, given, strict=True)]
        note = "Missing values took the training mean."
    return Table("Covariates", columns, rows, n_text=2, note=note)


def _excluded(findings: Findings) -> Table:
    by_reason = exclusions(findings)
    rows = [
        [reason, some(subjects, 24), f"{len(subjects):,}"]
        for reason, subjects in list(by_reason.items())[:MAX_ROWS]
    ]
    note = "excluded.tsv lists each of them."
    return Table("Who was left out", ["Reason", "Subjects", "n"], rows, n_text=2, note=note)


def _missing_regions(findings: Findings) -> Table:
    table = lookup.diagnostic(findings, "missing_regions")
    records = sorted(table.to_dict("records"), key=lambda row: -row["n_subjects"])
    rows = [[lookup.node_name(r["node"], r["name"]), f"{r['n_subjects']:,}"] for r in records]
    note = "Subjects who lack every edge of a region." + cut_note(len(rows), "missing_regions.tsv")
    return Table("Missing regions", ["Region", "Subjects"], rows[:MAX_ROWS], note=note)


def _duplicates(findings: Findings) -> Table:
    table = lookup.diagnostic(findings, "duplicates")
    rows = [
        [str(row["subject_a"]), str(row["subject_b"]), f"{row['similarity']:.3f}"]
        for row in table.to_dict("records")
    ]
    note = "Such a pair leaks when the splits separate it. Drop one, or pass both as one group."
    return Table("Near-identical connectomes", ["Subject", "Subject", "Similarity"], rows, 2, note)


def _outliers(findings: Findings) -> Table:
    rows = [
        [
            str(row["subject"]),
            row["reason"],
            "damaged, kept on request" if row["damaged"] else "kept",
        ]
        for row in lookup.diagnostic(findings, "outliers").to_dict("records")
    ]
    note = "They are in the analysis. To see what they change, run it again with --exclude."
    return Table("Outlying subjects", ["Subject", "How they differ", "Status"], rows, 3, note)
