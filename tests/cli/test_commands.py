import errno
import json
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.analysis.findings import TABLES
from cpmkit.cli import main
from cpmkit.cli.run import checkpoint_folder

QUICK = ("--n-permutations", 19, "--cv", 4, "--n-repeats", 1, "--threshold", 0.05)
BARE = (*QUICK, "--no-audit", "--no-report")
ABIDE = Path(__file__).parents[3] / "shared/data/abide"
needs_abide = pytest.mark.skipif(not ABIDE.exists(), reason="the ABIDE files are not here")


def command(*arguments):
    return main([str(argument) for argument in arguments])


def new_process(*arguments):
    return [sys.executable, "-m", "cpmkit", *map(str, arguments)]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_same_numbers(first, second):
    for name in TABLES:
        assert (first / f"{name}.tsv").read_text() == (second / f"{name}.tsv").read_text(), name


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    design = ("--n-subjects", 80, "--n-nodes", 12, "--n-sites", 2, "--true-r2", 0.5)
    assert command("simulate", "--out", folder, *design) == 0
    people = pd.read_csv(folder / "participants.tsv", sep="\t")
    people["fold"] = [None, *(np.arange(79) % 3)]
    people["hand"] = ["[left]", "=right"] * 40
    people["diagnosis"] = np.where(people["target"] > 0, "patient", "control")
    people.to_csv(folder / "participants.tsv", sep="\t", index=False)
    return folder


@pytest.fixture(scope="module")
def saved(study, tmp_path_factory):
    out = tmp_path_factory.mktemp("saved") / "out"
    flags = ("--errors-by", "hand", "--no-report", *QUICK)
    assert command("run", "--config", study / "study.toml", "--out", out, *flags) == 0
    return out


@pytest.fixture
def run(study, tmp_path):
    return lambda *flags: command(
        "run", "--config", study / "study.toml", "--out", tmp_path / "out", *BARE, *flags
    )


def test_run_gives_what_analyze_gives(study, saved):
    people = pd.read_csv(study / "participants.tsv", sep="\t")
    expected = cpmkit.analyze(
        np.load(study / "edges.npy"),
        people["target"],
        people[["motion", "site"]],
        strata=people["site"],
        edge_order="upper",
        n_permutations=19,
        cv=4,
        n_repeats=1,
        threshold=0.05,
    )
    found = cpmkit.load(saved)
    pd.testing.assert_frame_equal(found.scores, expected.scores)
    assert set(found.diagnostics["errors_by"]["column"]) == {"hand", "motion", "site"}
    assert [path.name for path in saved.parent.iterdir()] == ["out"]


def test_the_saved_settings_repeat_the_run(saved, tmp_path):
    assert command("run", "--config", saved / "study.toml", "--out", tmp_path, "--no-report") == 0
    assert_same_numbers(saved, tmp_path)


def test_a_fold_column_gives_the_folds(study, tmp_path):
    flags = ("--fold-column", "fold", "--n-permutations", 0, "--no-audit", "--no-report")
    assert command("run", "--config", study / "study.toml", "--out", tmp_path, *flags) == 0
    result = cpmkit.load(tmp_path)
    people = pd.read_csv(study / "participants.tsv", sep="\t", dtype={"subject": str})
    given = people.set_index("subject")["fold"][result.predictions["subject"]]
    np.testing.assert_array_equal(result.predictions["fold"], given + 1)
    assert result.excluded["reason"].tolist() == ["missing fold fold"]


def test_several_connectomes_go_into_one_model(run, study, tmp_path):
    np.save(tmp_path / "task.npy", np.load(study / "edges.npy")[::-1])
    assert run(f"rest={study / 'edges.npy'}", f"task={tmp_path / 'task.npy'}") == 0
    edges = cpmkit.load(tmp_path / "out").edges
    assert edges["connectome"].tolist() == ["rest"] * 66 + ["task"] * 66


def test_the_positive_class_can_be_named_and_is_stated(run, tmp_path, capsys):
    assert run("--target", "diagnosis", "--positive-class", "control") == 0
    assert cpmkit.load(tmp_path / "out").run["classes"] == ["patient", "control"]
    assert "control" in capsys.readouterr().out


def test_results_are_replaced_only_on_request_and_survive_a_full_disk(
    run, tmp_path, capsys, monkeypatch
):
    assert run() == 0
    (tmp_path / "out/notes.txt").write_text("mine")
    before = contents(tmp_path / "out")
    assert run() == 2
    assert "--overwrite" in capsys.readouterr().err

    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("cpmkit.cli.output.write_config", full)
        assert run("--overwrite", "--random-state", 1) == 1
    assert "No space left" in capsys.readouterr().err
    assert contents(tmp_path / "out") == before
    assert run("--overwrite", "--random-state", 1) == 0
    assert cpmkit.load(tmp_path / "out").run["seed"] == 1
    assert (tmp_path / "out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--target", "targt"), "'target'"),
        (("--target", "[/red]"), "[/red]"),
        (("--target", ""), "--target COLUMN is missing"),
        (("--phenotypes", "nowhere.csv"), "nowhere.csv"),
        (("--config", "nowhere.toml"), "nowhere.toml"),
        (("nowhere.npy",), "nowhere.npy"),
        (("--treshold", "0.1"), "'--threshold'"),
        (("--n-permutations", "many"), "n_permutations cannot be 'many'"),
        (("--fold-column", "fold"), "only one"),
        (("--filter", "rest"), "task=rest"),
    ],
)
def test_bad_input_gets_a_message_and_leaves_nothing(run, flags, message, tmp_path, capsys):
    assert run(*flags) != 0
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [(KeyboardInterrupt, 130, "Interrupted"), (MemoryError, 1, "--max-memory")],
)
def test_other_stops_get_a_message(run, failure, status, message, capsys, monkeypatch):
    def stop(**_):
        raise failure

    monkeypatch.setattr("cpmkit.cli.run.analyze", stop)
    assert run() == status
    assert message in capsys.readouterr().err


def test_a_killed_run_resumes_with_the_identical_result(study, tmp_path, capsys):
    def arguments(out):
        flags = (*BARE, "--n-permutations", 400, "--batch-size", 10)
        return ("run", "--config", study / "study.toml", "--out", tmp_path / out, *flags)

    assert command(*arguments("whole")) == 0
    assert "Permutations: 0 of" in capsys.readouterr().err
    checkpoint = checkpoint_folder(tmp_path / "killed")
    with subprocess.Popen(new_process(*arguments("killed"))) as process:
        while process.poll() is None and not list(checkpoint.glob("*.npz")):
            time.sleep(0.005)
        process.kill()
    assert checkpoint.exists()
    assert not (tmp_path / "killed").exists()
    capsys.readouterr()
    assert command(*arguments("killed")) == 0
    assert "Permutations: 0 of" not in capsys.readouterr().err
    assert_same_numbers(tmp_path / "whole", tmp_path / "killed")
    assert not checkpoint.exists()


def test_a_scheduler_gives_the_same_numbers(run, tmp_path):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        remote = ("--scheduler", cluster.scheduler_address, "--out", tmp_path / "remote")
        assert run(*remote) == 0
        assert cluster.scheduler.n_tasks > 0
    assert run() == 0
    assert_same_numbers(tmp_path / "out", tmp_path / "remote")


def test_check_shows_the_study_and_writes_nothing(study, tmp_path, capsys):
    edges = np.load(study / "edges.npy")
    edges[0], edges[1, :11], edges[2] = np.nan, np.nan, edges[2] * 50
    np.save(tmp_path / "edges.npy", edges)
    flags = ("--config", study / "study.toml", "--out", tmp_path / "out")
    assert command("check", tmp_path / "edges.npy", *flags) == 2
    shown, refusal = capsys.readouterr()
    assert "--exclude sub-0003" in refusal
    first_region = pd.read_csv(study / "atlas.tsv", sep="\t")["name"][0]
    for part in ("80 connectomes of 66 edges", "79 subjects", "site: categorical, 2 levels"):
        assert part in shown
    for part in ("1 for more than half", f"{first_region} (1)", "times the usual", "GB of memory"):
        assert part in shown
    assert [path.name for path in tmp_path.iterdir()] == ["edges.npy"]


def test_apply_takes_its_settings_from_the_saved_run(study, saved, tmp_path, capsys):
    people = pd.read_csv(study / "participants.tsv", sep="\t")
    people.drop(columns="target").to_csv(tmp_path / "unscored.csv", index=False)
    expected = cpmkit.load(saved).model.predict(np.load(study / "edges.npy"), people)
    arguments = ("apply", saved, study / "edges.npy", "--no-report", "--n-permutations", 19)
    for out, table in (("a", study / "participants.tsv"), ("b", tmp_path / "unscored.csv")):
        assert command(*arguments, "--phenotypes", table, "--out", tmp_path / out) == 0
        result = cpmkit.load(tmp_path / out)
        assert (result.run["kind"], result.headline is None) == ("external", out == "b")
        full = result.predictions.query("model == 'full' and network == 'both'")
        np.testing.assert_allclose(full["predicted"], expected)
    assert command(*arguments, "--out", tmp_path / "c") == 2
    assert "motion, site" in capsys.readouterr().err
    assert command(*arguments, "--out", saved, "--overwrite") == 2
    assert "replace the model" in capsys.readouterr().err


def test_a_report_is_rebuilt_and_exported_masks_can_be_applied(study, saved, tmp_path):
    out = shutil.copytree(saved, tmp_path / "out")
    assert command("report", out) == 0
    assert "<html" in (out / "report.html").read_text(encoding="utf-8")
    assert command("export", out) == 0
    assert command("export", out) == 2
    masks = [out / f"export/bioimagesuite_{sign}.csv" for sign in ("positive", "negative")]
    data = (
        study / "edges.npy",
        "--edge-order",
        "upper",
        "--phenotypes",
        study / "participants.tsv",
    )
    flags = ("--target", "target", "--no-report", "--out", tmp_path / "masks")
    assert command("apply", "--masks", *masks, *data, *flags) == 0
    assert cpmkit.load(tmp_path / "masks").headline["value"] > 0.3


def test_the_demo_finds_its_planted_effect(tmp_path):
    assert command("demo", "--out", tmp_path) == 0
    claims = json.loads((tmp_path / "audit.json").read_text(encoding="utf-8"))["claims"]
    assert claims["beyond_covariates"]["supported"]
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize("design", [("block", "--signal", "1,1"), ("weighted",)])
def test_block_designs_are_ready_to_run(design, tmp_path):
    assert command("simulate", *design, "--n-sites", 2, "--out", tmp_path / "data") == 2
    assert command("simulate", *design, "--n-edges", 200, "--out", tmp_path / "data") == 0
    config = tmp_path / "data/study.toml"
    assert command("run", "--config", config, "--out", tmp_path / "out", *BARE) == 0
    assert cpmkit.load(tmp_path / "out").headline["value"] > 0.3


def test_pitfalls_writes_its_page_and_tables(tmp_path, monkeypatch):
    few = partial(cpmkit.planning.simulate_pitfalls, n_datasets=2)
    monkeypatch.setattr("cpmkit.cli.pitfalls.simulate_pitfalls", few)
    assert command("pitfalls", "--out", tmp_path) == 0
    assert pd.read_csv(tmp_path / "summary.tsv", sep="\t")["pitfall"].nunique() == 5
    assert "<html" in (tmp_path / "pitfalls.html").read_text(encoding="utf-8")
    assert command("pitfalls", "--out", tmp_path) == 2


def test_plan_gives_power_and_a_learning_curve(study, tmp_path):
    design = ("--n-nodes", 10, "--true-r2", 0.5, "--sample-sizes", "40,60", "--n-datasets", 2)
    assert command("plan", *design, *QUICK, "--out", tmp_path / "power") == 0
    assert pd.read_csv(tmp_path / "power/power.tsv", sep="\t")["n_subjects"].tolist() == [40, 60]
    flags = ("--config", study / "study.toml", "--fractions", "0.5,1")
    assert command("plan", *flags, *QUICK, "--out", tmp_path / "curve") == 0
    assert pd.read_csv(tmp_path / "curve/learning.tsv", sep="\t")["fraction"].tolist() == [0.5, 1]
    assert command("plan", *flags, *design) == 2


@needs_abide
def test_a_model_of_some_abide_sites_predicts_the_others_alike_in_a_new_process(tmp_path):
    people = pd.read_csv(ABIDE / "participants.tsv", sep="\t", na_values=-9999, index_col="SUB_ID")
    edges = pd.DataFrame(np.load(ABIDE / "edges.npy"), people.index)
    covariates, new = ["AGE_AT_SCAN", "SEX", "SITE_ID"], people["SITE_ID"].isin(["NYU", "USM"])
    quick = {"edge_order": "upper", "n_permutations": 0, "n_repeats": 1, "audit": False}
    result = cpmkit.analyze(edges[~new], people["FIQ"][~new], people[covariates][~new], **quick)
    result.save(tmp_path / "model", report=False)
    files = (ABIDE / "edges.npy", "--phenotypes", ABIDE / "participants.tsv", "--id", "SUB_ID")
    flags = ("--missing-values=-9999", "--where", "SITE_ID in NYU,USM", "--no-report")
    arguments = ("apply", tmp_path / "model", *files, *flags, "--out", tmp_path / "out")
    subprocess.run(new_process(*arguments), check=True)
    found = cpmkit.load(tmp_path / "out").predictions.query("model == 'full' and network == 'both'")
    scored = new & people["FIQ"].notna()
    assert found["subject"].tolist() == people.index[scored].astype(str).tolist()
    expected = result.model.predict(edges[scored], people[covariates][scored])
    np.testing.assert_array_equal(found["predicted"], expected)


def test_columns_that_are_no_covariates_can_be_harmonized_or_declared_categorical(run, tmp_path):
    flags = ("--covariates", "motion", "--harmonize", "site", "--target", "diagnosis")
    assert run(*flags, "--categorical", "site,diagnosis") == 0
    found = cpmkit.load(tmp_path / "out").run
    assert (found["options"]["harmonize"], found["classes"]) == ("strata", ["control", "patient"])


def test_a_list_written_with_spaces_is_explained(run, study, capsys):
    assert run(study / "edges.npy", "--covariates", "motion", "age") == 2
    assert "write a list as a,b" in capsys.readouterr().err


def test_apply_does_not_need_the_id_column_of_training(saved, study, tmp_path):
    people = pd.read_csv(study / "participants.tsv", sep="\t")
    people.rename(columns={"subject": "participant_id"}).to_csv(tmp_path / "new.csv", index=False)
    flags = ("--phenotypes", tmp_path / "new.csv", "--n-permutations", 0, "--no-report")
    assert command("apply", saved, study / "edges.npy", *flags, "--out", tmp_path / "out") == 0
    assert cpmkit.load(tmp_path / "out").subjects["subject"].tolist() == people["subject"].tolist()
