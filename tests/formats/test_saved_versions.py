"""What any version saved, this one opens. If a change fails here, migrate; do not save again."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.analysis.findings import TABLES
from cpmkit.analysis.verdicts import Audit
from cpmkit.store.results import FORMAT_VERSION

VERSIONS = [Path(__file__).parent / f"v{number}" for number in range(1, FORMAT_VERSION + 1)]
MODELS = [path.parent for folder in VERSIONS for path in sorted(folder.glob("*/model.json"))]


def new_subjects(folder):
    return np.load(folder / "edges.npy"), pd.read_csv(folder / "expected.tsv", sep="\t")


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_saved_result_opens_whole(folder):
    saved = folder / "result"
    result = cpmkit.load(saved)
    tables = {name: getattr(result, name) for name in TABLES} | {"atlas": result.atlas.regions}
    tables |= {f"diagnostics/{name}": table for name, table in result.diagnostics.items()}
    for path in saved.rglob("*.tsv"):
        written = pd.read_csv(path, sep="\t")
        found = tables[path.relative_to(saved).with_suffix("").as_posix()][list(written)]
        numbers = written.select_dtypes("number").columns
        np.testing.assert_allclose(found[numbers].astype(float), written[numbers], rtol=1e-9)
    assert result.audit["claims"] == json.loads((saved / "audit.json").read_bytes())["claims"]
    assert "30 subjects" in result.summary()
    assert "covariates alone" in cpmkit.report.results_paragraph(result)
    assert "motion" in cpmkit.report.methods_paragraph(result)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: f"{model.parent.name}/{model.name}")
def test_a_saved_model_predicts_what_it_did(model, tmp_path):
    # The other kinds are kept as their two files only, so they borrow the result's tables.
    folder = shutil.copytree(model.parent / "result", tmp_path / "saved")
    shutil.copytree(model, folder, dirs_exist_ok=True)
    edges, people = new_subjects(model.parent)
    loaded = cpmkit.load(folder).model
    assert bool(len(loaded.positive_edges)) != (model.name in ("no_edges", "kernel_ridge"))
    predicted = loaded.predict(edges, people).reshape(len(edges), -1)[:, 0]  # of the first class
    np.testing.assert_allclose(predicted, people[model.name], atol=1e-10)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_saved_model_knows_its_training_subjects(folder):
    edges, people = new_subjects(folder)
    result = cpmkit.apply(cpmkit.load(folder / "result"), edges, covariates=people)
    assert result.subjects.query("in_training")["subject"].tolist() == [0, 1]


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_published_model_predicts_what_its_result_did(folder, tmp_path):
    cpmkit.load(folder / "result").export_model(tmp_path / "model")
    edges, people = new_subjects(folder)
    for model in (tmp_path / "model", *folder.glob("published/model")):
        predicted = cpmkit.load(model).model.predict(edges, people)
        np.testing.assert_allclose(predicted, people["result"], atol=1e-10)


def test_a_format_1_result_keeps_its_headline_and_ticks_nothing_against_it(tmp_path):
    result = cpmkit.load(VERSIONS[0] / "result")
    saved = result.audit
    saved["claims"]["prediction"] = {"supported": True, "reason": "It beat its null."}
    result = replace(result, verdicts=Audit.from_dict(saved))
    assert result.summary().startswith(
        "There is no evidence that connectivity predicts the target beyond motion and site "
        "(Δq² = −0.75"
    )
    assert "Supported claims\n  none" in result.summary()
    assert "difference from the covariates alone in q²" in cpmkit.report.methods_paragraph(result)
    result.export(tmp_path / "export")
    assert cpmkit.io.read_masks(*sorted((tmp_path / "export").glob("bioimagesuite_*"))).origin
