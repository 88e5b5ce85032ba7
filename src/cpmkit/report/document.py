"""The report as one page, and its figures as files."""

from collections import defaultdict
from pathlib import Path
from typing import Unpack

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import capital, listing
from cpmkit.report import lookup, sample, tables
from cpmkit.report.drawing import regions
from cpmkit.report.edge_filters import EdgeFilters
from cpmkit.report.enrichment import enrichment_table
from cpmkit.report.explorer import explorer
from cpmkit.report.gallery import gallery
from cpmkit.report.labels import labelled
from cpmkit.report.methods import method_view, selects_edges
from cpmkit.report.methods_text import methods_paragraph
from cpmkit.report.page import render
from cpmkit.report.references import reference_list
from cpmkit.report.results_text import results_paragraph
from cpmkit.report.style import embed, save_figure
from cpmkit.report.summary import overview
from cpmkit.report.transfer import transfer_table

_LONGEST_SETTING = 80


def render_report(findings: Findings) -> str:
    """The report, as one page of HTML that needs no other file and no network."""
    findings = labelled(findings)
    figures = defaultdict(list)
    for exhibit, figure in gallery(findings):
        figures[exhibit.section].append((exhibit, embed(figure)))
    methods, run = methods_paragraph(findings), findings.record
    return render(
        "report.html",
        **overview(findings),
        target=lookup.target_name(findings),
        external=findings.record.is_external,
        method=capital(method_view(findings).NAME),
        selects_edges=selects_edges(findings),
        leaks=lookup.leaks(findings),
        figures=figures,
        all_scores=tables.all_scores(findings),
        differences=tables.differences(findings),
        transfer=transfer_table(findings),
        covariate_links=tables.covariate_links(findings),
        stability=tables.stability(findings),
        subnetworks=tables.subnetworks(findings),
        errors_by=tables.errors_by(findings),
        tuned=tables.tuned_values(findings),
        final_model=_final_model(findings),
        atlas_hint=_atlas_hint(findings),
        enrichment=enrichment_table(findings),
        explorer=explorer(findings),
        census=sample.census(findings),
        sample_tables=sample.tables(findings),
        methods=methods,
        results=results_paragraph(findings),
        references=reference_list(methods),
        settings={
            "Options": {name: _setting(value) for name, value in run.options.items()},
            "Software": run.versions,
            "Checksums of the inputs": run.checksums,
        },
    )


def write_report(findings: Findings, path: str | Path) -> None:
    """Write the report to an HTML file."""
    Path(path).write_text(render_report(findings), encoding="utf-8")


def write_figures(
    findings: Findings, folder: str | Path, **filters: Unpack[EdgeFilters]
) -> list[Path]:
    """Write every figure of the report as SVG, PNG and PDF, and return the files' paths."""
    findings = labelled(findings)
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = []
    for exhibit, figure in gallery(findings, **filters):
        for kind in ("svg", "png", "pdf"):
            paths.append(Path(folder) / f"{exhibit.name}.{kind}")
            save_figure(figure, paths[-1], kind)
    return paths


def _final_model(findings: Findings) -> str:
    model = "The applied model" if findings.record.is_external else "The final model"
    if not (sizes := lookup.network_sizes(findings)):
        return f"{model} has no edges."
    text = f"{model} has {sizes}. Being selected is no evidence for any one of them"
    if findings.verdicts.checks["stability"].status in ("warn", "fail"):
        text += ", and another sample may well select others"
    return f"{text}."


def _atlas_hint(findings: Findings) -> str:
    """What would bring the figures that are left out."""
    if not findings.record.n_nodes:
        return "Figures of nodes need matrices, or edge_order for a table of edges."
    lacking = {}
    if regions(findings, "network") is None:
        lacking["networks"] = "figures by network"
    if regions(findings, "x", "y", "z") is None:
        lacking["coordinates"] = "the glass brain"
    if not lacking or not findings.edges["selected"].any():
        return ""
    return f"An atlas with {listing(lacking)} would add {listing(lacking.values())}."


def _setting(value: object) -> str:
    if isinstance(value, list | tuple):
        text = ", ".join(map(_setting, value))
    else:
        text = str(value).lower() if value is None or isinstance(value, bool) else str(value)
    return text if len(text) <= _LONGEST_SETTING else f"{text[:_LONGEST_SETTING]}…"
