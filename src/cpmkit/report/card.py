"""The card that goes with a published model. It names no subject and no file."""

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import capital, count, listing
from cpmkit.options import READING_OPTIONS
from cpmkit.report import finding, lookup, sample
from cpmkit.report.labels import labelled
from cpmkit.report.methods import method_view
from cpmkit.report.page import render
from cpmkit.report.targets import target_view


def model_card(findings: Findings) -> str:
    """As Markdown."""
    run, shown = findings.record, labelled(findings)
    atlas = findings.atlas.name if findings.atlas else None
    given = {name: run.options.get(name) for name in READING_OPTIONS}
    reading = [f"`{name}={value!r}`" for name, value in given.items() if value]
    sizes, classes = lookup.network_sizes(findings), listing(run.classes or ())
    described = [
        f"{listing(finding.design(shown))}.",
        target_view(shown).coding(shown, "is"),
        f"{capital(method_view(findings).CITED)}{f', with {sizes}' if sizes else ''}.",
        "" if lookup.was_audited(findings) else "The audit was not run.",
    ]
    inputs = [
        f"{count(run.n_edges, 'edge')}, in the training order.",
        f"Atlas: {atlas or 'not recorded'}." + (" model.json lists its regions." if atlas else ""),
        f"The connectomes {listing(run.connectomes)}." if run.connectomes else "",
        f"Read with {listing(reading)}, unless you say otherwise." if reading else "",
        *(f"The covariate `{c.name}`, as {sample.coding(c)}." for c in run.covariates),
        f"To score it, the target `{run.target}`{target_view(findings).FURTHER_COLUMNS}.",
        classes and f"Its classes are coded as {classes}.",
    ]
    return render(
        "card.md",
        target=lookup.target_name(shown),
        finding=finding.finding(shown),
        sample=filter(None, described),
        inputs=filter(None, inputs),
        covariates=run.covariates,
    )
