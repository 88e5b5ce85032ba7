"""`cpmkit check`: everything that `run` does before the long work, shown."""

from typing import Any

import numpy as np
import pandas as pd

from cpmkit.cli.inputs import read_inputs
from cpmkit.cli.settings import Settings, gather, require
from cpmkit.cli.terminal import duration, progress_display, say
from cpmkit.data.atlas import Atlas, fit_atlas
from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import some
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.study.build import Study, build_study
from cpmkit.study.quality import missing_regions, outlying_subjects
from cpmkit.study.splits import Splits, make_splits
from cpmkit.workflows.analyze import forecast
from cpmkit.workflows.inspection import (
    duplicate_lines,
    duplicate_scans,
    outlier_lines,
    refuse_damaged,
)
from cpmkit.workflows.many import build_studies
from cpmkit.workflows.transfer import Transfer

N_PAIRINGS = 5


def execute(given: Settings) -> None:
    settings = gather(given)
    require(settings, "connectomes", "phenotypes", "target")
    with progress_display() as progress:
        data, chosen = read_inputs(settings, progress, transfer=True)
    atlas, options = data.pop("atlas"), Options(**chosen)
    data["connectomes"] = as_connectomes(data["connectomes"], options)
    scans = data.pop("test_connectomes", None)
    if isinstance(data["target"], pd.DataFrame):
        data["target"], options = _list_targets(data, options)
    study = build_study(**data, options=options)
    Transfer.of(study, scans)
    sample, method = prepare(study, options)
    options, atlas = method.options, fit_atlas(atlas, study.connectomes.layout)
    splits = make_splits(study, options)
    seconds, n_bytes = forecast(study, sample, splits, method)
    outliers = outlying_subjects(study)
    sections = {
        "Read": _read(study, atlas),
        "Pairings (connectome, ID, target)": _pairings(study),
        "Target": [f"{study.target_name}: {study.kind.describe(study.target)}"],
        "Covariates": _covariates(study),
        "Left out": _left_out(study.excluded),
        "Missing edges": _missing(study, atlas),
        "Damaged subjects": outlier_lines(outliers[outliers["damaged"]]),
        "Outlying subjects (kept in the analysis)": outlier_lines(outliers[~outliers["damaged"]]),
        "Duplicate scans (kept in the analysis)": (
            duplicate_lines(duplicate_scans(study, options))
            if options.audit
            else ["not looked for without the audit"]
        ),
        "Design": _design(study, splits, options),
        "Notes": list(study.notes),
        "Expected": [f"about {duration(seconds)}, and {n_bytes / 1e9:.1f} GB of memory"],
    }
    for title, lines in sections.items():
        say("\n  ".join([title, *(lines or ["none"])]))
    refuse_damaged(study, outliers, options)


def _list_targets(data: dict[str, Any], options: Options) -> tuple[pd.Series, Options]:
    """Show how each is understood, and return the first that can be analysed."""
    others = (data["covariates"], data["groups"], data["strata"], data["annotations"])
    studies = build_studies(data["connectomes"], data["target"], others, options)
    lines = [
        f"{name}: {len(study.rows):,} subjects; {study.kind.describe(study.target)}"
        for name, (study, _) in studies.usable.items()
    ]
    lines += [f"{name}: cannot be analysed. {why}" for name, why in studies.failed.items()]
    first, (_, own) = next(iter(studies.usable.items()))
    say("\n  ".join(["Targets", *lines, f"What follows, the time too, is for {first} alone."]))
    return data["target"][first], own


def _read(study: Study, atlas: Atlas | None) -> list[str]:
    connectomes, layout = study.connectomes, study.connectomes.layout
    nodes = f"between {layout.n_nodes} nodes" if layout.n_nodes else "(--edge-order adds nodes)"
    lines = [f"{len(connectomes.values):,} connectomes of {layout.n_edges:,} edges {nodes}"]
    if layout.connectome_names:
        lines.append(f"kinds: {some(layout.connectome_names)}")
    if atlas is not None:
        lines.append(f"regions, from {atlas.name}: {some(atlas.regions['name'])}")
    return [*lines, f"{len(study.rows):,} subjects matched and complete: {some(study.subjects)}"]


def _pairings(study: Study) -> list[str]:
    """Subjects from the first to the last, as a slip in the order may begin anywhere."""
    lines = []
    for subject in np.unique(np.linspace(0, len(study.rows) - 1, N_PAIRINGS, dtype=int)).tolist():
        file, place = study.origin(subject)
        target = study.kind.label(study.target[subject])
        lines.append(
            f"{file or f'connectome {study.rows[subject] + 1}'}: {study.subjects[subject]}, "
            f"{study.target_name} = {target}" + (f" ({place})" if place else "")
        )
    return lines


def _spread(values: np.ndarray) -> str:
    return f"from {np.nanmin(values):.4g} to {np.nanmax(values):.4g}, mean {np.nanmean(values):.4g}"


def _covariates(study: Study) -> list[str]:
    coded, lines = study.covariates, []
    for name, levels, curved, values in zip(
        coded.names, coded.levels, coded.splines, coded.values.T, strict=True
    ):
        if levels is None:
            coding = f"{'spline' if curved else 'numeric'}, {_spread(values)}"
        else:
            coding = f"categorical, {len(levels)} levels: {some(levels)}"
        n_missing = int(np.isnan(values).sum())
        lines.append(f"{name}: {coding}" + (f"; {n_missing:,} imputed" if n_missing else ""))
    return lines


def _left_out(excluded: pd.DataFrame) -> list[str]:
    by_reason = excluded.groupby("reason", sort=False)["subject"]
    return [f"{len(subjects):,} for {reason}: {some(subjects)}" for reason, subjects in by_reason]


def _missing(study: Study, atlas: Atlas | None) -> list[str]:
    if not study.missing_edges.any():
        return []
    order = np.argsort(-study.missing_edges, kind="stable")[: np.count_nonzero(study.missing_edges)]
    lines = [
        f"{len(order):,} subjects lack some edges, which take the training mean: "
        + some(f"{study.subjects[row]} ({study.missing_edges[row]:,})" for row in order)
    ]
    counts = missing_regions(study)
    if counts is not None and counts.any():
        nodes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        names = [f"node {n + 1}" if atlas is None else atlas.regions["name"][n] for n in nodes]
        lines.append(
            "missing regions, with the number of subjects: "
            + some(f"{name} ({counts[node]})" for name, node in zip(names, nodes, strict=True))
        )
    return lines


def _design(study: Study, splits: Splits, options: Options) -> list[str]:
    sizes = [len(fold.train) for fold in splits.folds]
    span = " to ".join(f"{size:,}" for size in sorted({min(sizes), max(sizes)}))
    lines = [f"{splits.description}, training on {span} subjects"]
    for codes, what, name in (
        (study.groups, "groups", study.group_name),
        (study.strata, "strata", study.strata_name),
    ):
        if codes is not None:
            lines.append(f"{codes.max() + 1:,} {what}, by {name}")
    if not options.n_permutations:
        return [*lines, "no permutations"]
    return [*lines, f"{options.n_permutations:,} permutations under the {options.null} null"]
