"""The phrases of ridge regression on all edges."""

from collections.abc import Iterator

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import listing
from cpmkit.methods.cpm.ridge import PENALTIES
from cpmkit.methods.kernel_ridge import MOST_ANCHORS
from cpmkit.report.methods.cpm import scaling

NAME = "kernel ridge"
CITED = "ridge regression on all edges (kernel ridge regression with a linear kernel)"


def fitting(findings: Findings) -> Iterator[str]:
    run, options = findings.record, findings.record.options
    steps = ["z-scored" if options["standardize"] else "centred"]
    if options["model_input"] == "residualized":
        steps.append("residualized on the covariates")
    yield (
        f"All edges were {listing(steps)}, without selection. Of {len(PENALTIES)} penalties we "
        "took that with the smallest squared error in leaving out each "
        f"{run.groups.name if run.groups else 'subject'} in turn."
    )
    if run.n_subjects > MOST_ANCHORS:
        yield (
            f"With more than {MOST_ANCHORS:,} training subjects, the weights were fitted on all of "
            f"them within the span of {MOST_ANCHORS:,} random ones’ connectomes (the Nyström "
            "approximation)."
        )
    yield scaling(findings)
    if run.covariates:
        yield "We also fitted the covariates alone, and a full model of connectome and covariates."


def caveat(findings: Findings) -> str:
    return ""
