"""Labels, and a model that can be shared."""

import json
from dataclasses import replace

import numpy as np
import pytest

import cpmkit
from cpmkit import report, simulate
from cpmkit.cli import main

LABELS = "DX=diagnosis,DX:1=autism,DX:0=control,fd=motion, in mm"
READING = ["--edge-order", "upper", "--n-permutations", "39"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("private-path")
    data = simulate.cohort(120, 12, true_r2=0.6, confound_r2=0.1, n_sites=2, binary=True)
    for name, own in (("old", data), ("new", data.population.draw(60, random_state=1))):
        people = own.phenotypes.rename(columns={"target": "DX", "motion": "fd"})
        people["subject"] = f"{name}-" + people["subject"]
        people.to_csv(home / f"{name}.csv", index=False)
        np.save(home / f"{name}.npy", own.edges)
    data.regions.to_csv(home / "regions.csv", index=False)
    flags = ["--covariates", "fd,site", "--exclude", "old-sub-0007", "--n-repeats", "1"]
    flags += ["--atlas", str(home / "regions.csv"), "--labels", LABELS]
    flags += ["--where", "age<64", "--labels", "age=age in years"]
    assert main(["run", *study(home, "old"), *flags, "--out", str(home / "results")]) == 0
    assert main(["export", str(home / "results"), "--model-only", "--out", str(home / "m")]) == 0
    return home


def study(home, name):
    files = [str(home / f"{name}.npy"), "--phenotypes", str(home / f"{name}.csv")]
    return [*files, "--id", "subject", "--target", "DX", "--no-report", *READING]


def test_labels_reach_the_words_and_leave_the_data(home):
    result = cpmkit.load(home / "results")
    text = report.methods_paragraph(result) + report.results_paragraph(result)
    assert "predicted diagnosis beyond motion, in mm and site" in text
    assert "higher in “autism”" in text
    assert "DX" not in text
    assert "age in years below 64" in text
    axes = report.plots.plot_confusion(report.labelled(result)).axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["control", "autism"]
    assert (result.run["target"], result.model.classes) == ("DX", (0, 1))


@pytest.mark.parametrize("label", ["DXX=diagnosis", "DX:2=autism", "DX"])
def test_a_label_that_names_nothing_stops_the_run(home, tmp_path, capsys, label):
    assert main(["run", *study(home, "old"), "--labels", label, "--out", str(tmp_path / "o")]) == 2
    assert "label" in capsys.readouterr().err
    assert main(["report", str(home / "results"), "--labels", label]) == 2


def test_a_shared_model_has_no_subject_and_no_path(home):
    texts = [path.read_text(encoding="utf-8") for path in (home / "m").glob("*.[jm]*")]
    assert len(texts) == 3
    assert not any(private in "".join(texts) for private in ("sub-0", "private-path", "old.npy"))
    trained = cpmkit.load(home / "results")
    with np.load(home / "m/model.npz") as arrays:
        for array in arrays.values():
            assert len(trained.subjects) not in array.shape or array.dtype == np.uint64
            assert not np.isin(trained.model.signatures.ids, array).any()
            assert not np.isin(trained.subjects["fd"], array).any()
    card = cpmkit.load(home / "m").summary()
    size = f"{len(trained.subjects)} subjects"
    assert all(part in card for part in ("of diagnosis", size, "regions.csv", "`fd`"))


def test_a_shared_model_applies_as_its_results_do(home):
    for source in ("results", "m"):
        out = str(home / f"from-{source}")
        assert main(["apply", str(home / source), *study(home, "new"), "--out", out]) == 0
    expected, actual = (cpmkit.load(home / f"from-{source}") for source in ("results", "m"))
    assert actual.scores.equals(expected.scores)
    assert actual.edges.equals(expected.edges)
    assert "autism" in actual.summary()


def test_a_shared_model_still_knows_its_training_scans(home, tmp_path):
    assert main(["apply", str(home / "m"), *study(home, "old"), "--out", str(tmp_path / "o")]) == 0
    assert cpmkit.load(tmp_path / "o").audit["checks"]["leakage"]["status"] == "fail"


def test_a_shared_model_has_no_report(home, capsys):
    assert main(["report", str(home / "m")]) == 2
    assert "without its results" in capsys.readouterr().err


def test_a_model_is_not_written_among_its_subjects(home):
    result = cpmkit.load(home / "results")
    with pytest.raises(cpmkit.InputError, match="holds results"):
        result.export_model(home / "results", overwrite=True)
    assert "training" not in json.loads((home / "results/model.json").read_text(encoding="utf-8"))


def test_a_category_of_one_subject_is_not_published(home, tmp_path):
    result = cpmkit.load(home / "results")
    sites = result.subjects["site"].astype(object).where(result.subjects.index > 0, "home")
    with pytest.raises(cpmkit.InputError, match="Only one subject"):
        replace(result, subjects=result.subjects.assign(site=sites)).export_model(tmp_path / "m")
