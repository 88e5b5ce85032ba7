"""A model to publish, without its subjects. Only what is named here is written."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import TABLES, Findings
from cpmkit.analysis.model import Model
from cpmkit.analysis.run import Run
from cpmkit.analysis.verdicts import Audit
from cpmkit.data.atlas import Atlas
from cpmkit.data.columns import as_labels
from cpmkit.errors import InputError, some
from cpmkit.store.model_schema import model_document, read_model
from cpmkit.store.results import FORMAT_VERSION, MARKER, MODEL, read_json, reading, write_json
from cpmkit.store.safe_output import staged

CARD = "README.md"
RECORD = (
    *("kind", "versions", "task", "target", "classes", "n_subjects", "n_edges", "n_nodes"),
    *("connectomes", "covariates", "groups", "strata", "seed", "test", "intervals", "headline"),
    "labels",
)
PRIVATE_OPTIONS = ("exclude", "cv", "inner_cv")  # they can list subjects


def write_shared_model(findings: Findings, card: str, folder: Path, *, overwrite: bool) -> None:
    model, atlas, run = model_to_share(findings), findings.atlas, findings.run
    document = {
        "format_version": FORMAT_VERSION,
        **model_document(model),
        "training": {name: run[name] for name in RECORD if name in run},
        "atlas": atlas and {"name": atlas.name, "regions": atlas.regions.to_dict("list")},
    }
    with staged(folder, overwrite=overwrite, kind="model") as staging:
        if (folder / MARKER).exists():
            raise InputError(f"{folder} holds results, with their subjects. Choose another folder.")
        write_json(document, staging / MODEL)
        (staging / CARD).write_text(card, encoding="utf-8")


def model_to_share(findings: Findings) -> Model:
    model = findings.model
    if model is None:
        raise InputError("This result was saved without its model. Save it again with the model.")
    if findings.record.is_external:
        raise InputError("This result only applied the model. Export the one that trained it.")
    for name, lone in _lone_levels(findings, model):
        if lone:
            raise InputError(
                f"Only one subject has each of these values of {name}: {some(lone, 3)}. The "
                "model's terms for them would give away those people's data. Merge the values "
                "with others, or leave those subjects out, and run again."
            )
    options = model.options | dict.fromkeys(PRIVATE_OPTIONS)
    signatures = replace(model.signatures, ids=np.empty(0, np.uint64))
    return replace(model, options=options, signatures=signatures)


def _lone_levels(findings: Findings, model: Model) -> Iterator[tuple[str, list[str]]]:
    run, subjects = findings.record, findings.subjects
    names = [covariate.name for covariate in run.covariates if covariate.levels]
    if model.site_names and run.strata and run.strata.name:
        names.append(run.strata.name)
    for name in names:
        codes, levels = as_labels(
            subjects[f"{name}_given" if f"{name}_given" in subjects else name]
        )
        yield name, [levels[code] for code in np.flatnonzero(np.bincount(codes[codes >= 0]) == 1)]


def is_shared_model(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (MODEL, CARD)) and not (
        (folder / MARKER).exists()
    )


def read_shared_model(folder: Path) -> tuple[Findings, str]:
    """Findings whose tables are empty, and the card."""
    with reading(folder):
        saved = read_json(folder / MODEL)
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"The model in {folder} has a later format. Upgrade cpmkit.")
        atlas = saved["atlas"]
        findings = Findings(
            **{name: pd.DataFrame() for name in TABLES},
            diagnostics={},
            verdicts=Audit({}, {}, None),
            record=Run.from_dict(
                saved["training"] | {"options": saved["options"], "checksums": {}}
            ),
            atlas=atlas and Atlas(atlas["name"], pd.DataFrame(atlas["regions"])),
            model=read_model(saved),
        )
        return findings, (folder / CARD).read_text(encoding="utf-8")
