"""No input is replaced, no folder is shared, and nothing stale passes for a result."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.cli import main
from cpmkit.cli.run import checkpoint_folder
from cpmkit.errors import InputError
from cpmkit.store.locks import locked

COHORT = cpmkit.simulate.cohort(60, 10, true_r2=0.5)
OPTIONS = {"n_permutations": 19, "cv": 3, "n_repeats": 1, "threshold": 0.05, "audit": False}
FLAGS = "--n-permutations 19 --cv 3 --n-repeats 1 --threshold 0.05 --no-audit --no-report"
RUN = f"run edges.npy --edge-order upper --phenotypes people.csv --target score {FLAGS}"
SCORE = "edges.npy --edge-order upper --n-permutations 0 --no-report"


def command(line):
    return main(line.split())


def contents(folder="r"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def analyze(edges=COHORT.edges, **more):
    return cpmkit.analyze(edges, COHORT.target, edge_order="upper", **OPTIONS | more)


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    """A study in the working folder, and its results in r."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "cpmkit.report.write_figures", lambda _, folder: (folder / "figure.svg").write_text("old")
    )
    np.save("edges.npy", COHORT.edges)
    pd.DataFrame({"subject": [f"s{n}" for n in range(60)], "score": COHORT.target}).to_csv(
        "people.csv", index=False
    )
    assert command(f"{RUN} --out r") == 0


@pytest.mark.parametrize(
    "line",
    [
        f"{RUN} --phenotypes r/subjects.tsv --target observed",
        f"{RUN} --phenotypes link.tsv --target observed",
        f"{RUN} --atlas r/../r/edges.tsv",
        f"{RUN} --ids r/subjects.tsv",
        f"run r/export/*.csv --phenotypes people.csv --target score {FLAGS}",
        "run --config r/study.toml",
        f"apply {SCORE} --masks r/export/brainnet_positive.edge r/export/brainnet_negative.edge",
    ],
    ids=["phenotypes", "link", "atlas", "ids", "pattern", "config", "masks"],
)
def test_a_command_never_replaces_its_input(line, capsys):
    assert command("export r") == 0
    Path("link.tsv").symlink_to("r/subjects.tsv")
    before = contents()
    assert command(f"{line} --out r --overwrite") == 2
    assert "is an input" in capsys.readouterr().err
    assert contents() == before


def test_a_file_of_the_user_in_the_results_folder_can_be_an_input():
    shutil.copy("people.csv", "r")
    assert command(f"{RUN} --phenotypes r/people.csv --out r --overwrite") == 0
    assert Path("r/people.csv").read_bytes() == Path("people.csv").read_bytes()


def test_python_never_replaces_a_file_that_it_read():
    before = contents()
    options = cpmkit.Options(edge_order="upper")
    study = cpmkit.io.read_study("edges.npy", "r/subjects.tsv", "observed", options=options)
    result = cpmkit.analyze(**study, **OPTIONS)
    with pytest.raises(InputError, match=r"subjects\.tsv is an input"):
        result.save("r", overwrite=True, report=False)
    with pytest.raises(InputError, match=r"subjects\.tsv is an input"):
        result.report("r/subjects.tsv")
    applied = cpmkit.apply(cpmkit.load("r"), COHORT.edges, n_permutations=0)
    with pytest.raises(InputError, match="the applied model comes from"):
        applied.save("r", overwrite=True, report=False)
    assert contents() == before


def test_python_never_replaces_the_ids_or_the_atlas_that_it_read():
    Path("ids.txt").write_text("".join(f"s{n}\n" for n in range(60)))
    options = cpmkit.Options(edge_order="upper")
    edges = cpmkit.io.read_connectomes("edges.npy", ids="ids.txt", options=options)
    with pytest.raises(InputError, match=r"ids\.txt is an input"):
        analyze(edges).report("ids.txt")
    analyze(atlas=COHORT.regions).save("r", overwrite=True, report=False)
    atlas = cpmkit.io.load_atlas("r/atlas.tsv")
    edited = replace(atlas, regions=atlas.regions.assign(network="edited"))
    other = analyze(threshold=0.5)
    for result in (analyze(atlas=edited), cpmkit.apply(other, COHORT.edges, atlas=edited)):
        with pytest.raises(InputError, match=r"atlas\.tsv is an input"):
            result.save("r", overwrite=True, report=False)


def test_an_atlas_that_equals_the_saved_one_lets_a_run_be_repeated():
    analyze(atlas=COHORT.regions).save("r", overwrite=True, report=False)
    shutil.copy("r/atlas.tsv", "atlas.tsv")
    analyze(atlas="atlas.tsv", random_state=5).save("r", overwrite=True, report=False)
    assert cpmkit.load("r").run["checksums"].keys() >= {"atlas.tsv", "connectomes"}


def test_a_result_saved_over_itself_keeps_its_settings_and_exports():
    assert command("export r") == 0
    Path("r/export/cpmkit-source.txt").unlink()  # as version 0.1.0 left it
    before = contents()
    cpmkit.load("r").save("r", overwrite=True, report=False)
    assert contents() == before
    analyze(random_state=1).save("r", overwrite=True, report=False)
    assert not Path("r/study.toml").exists()


@pytest.mark.parametrize("place", ["r/export", "r", "r/paper/figures"])
def test_exports_go_with_the_results_that_they_show(place):
    assert command(f"export r --out {place} --overwrite") == 0
    Path(place, "mine.txt").write_text("mine")
    analyze(random_state=2).export("r/of_another_run")
    assert command(f"{RUN} --random-state 1 --out r --overwrite") == 0
    assert list(Path("r").rglob("*.svg")) == [Path("r/of_another_run/figure.svg")]
    assert Path(place, "mine.txt").exists()
    assert cpmkit.load("r").run["seed"] == 1


def test_an_export_that_names_no_results_goes_from_the_usual_place():
    assert command("export r") == 0
    Path("r/export/cpmkit-source.txt").unlink()
    analyze(random_state=1).save("r", overwrite=True, report=False)
    assert not Path("r/export").exists()


def test_an_export_of_the_new_results_stays():
    result = analyze(random_state=1)
    result.export("r/export")
    result.save("r", overwrite=True, report=False)
    assert Path("r/export/figure.svg").exists()


def test_a_second_run_is_refused_at_its_start_and_the_first_finishes(monkeypatch):
    second = []

    def progress(stage, done, total, seconds_left):
        if stage == "Permutations" and done and not second:
            line = [sys.executable, "-m", "cpmkit", *RUN.split(), "--out", "./both"]
            second.append(subprocess.run(line, capture_output=True, text=True))
            assert list(checkpoint_folder(Path("both")).glob("*.npz"))

    monkeypatch.setattr("cpmkit.cli.run.progress_display", lambda: nullcontext(progress))
    assert command(f"{RUN} --batch-size 5 --out both") == 0
    assert second[0].returncode == 2
    assert second[0].stderr.startswith("cpmkit: Another run of cpmkit is using")
    pd.testing.assert_frame_equal(cpmkit.load("both").nulls, cpmkit.load("r").nulls)
    assert not list(Path().rglob(".*cpmkit*"))


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} --out r --overwrite" for name in ("demo", "simulate", "pitfalls", "plan")),
        f"apply {SCORE} --masks a.csv b.csv --out r --overwrite",
        "export r --out r --overwrite",
        "report r",
    ],
    ids=lambda line: line.split()[0],
)
def test_every_command_keeps_out_of_a_folder_in_use(line, capsys):
    with locked(Path("r")), ThreadPoolExecutor(1) as other:
        assert other.submit(command, line).result() == 2
    assert "Another run" in capsys.readouterr().err


def test_python_keeps_out_of_a_folder_in_use_but_may_read_it():
    with locked(Path("r")), ThreadPoolExecutor(1) as other:
        result = other.submit(cpmkit.load, "r").result()
        with pytest.raises(InputError, match="Another run"):
            other.submit(result.save, "r", overwrite=True).result()


def saving_again(at_stage, after):
    def progress(stage, done, total, seconds_left):
        if stage.startswith(at_stage) and done >= after:
            np.save("edges.npy", COHORT.edges[::-1])

    return progress


@pytest.mark.parametrize("after", [5, 19], ids=["midway", "after the last batch"])
def test_edges_saved_again_during_a_run_stop_it_and_spoil_no_checkpoint(after):
    edges, progress = np.load("edges.npy", mmap_mode="r"), saving_again("Permutations", after)
    with pytest.raises(InputError, match=r"edges\.npy was written to"):
        analyze(edges, batch_size=5, checkpoint="checkpoint", progress=progress)
    assert list(Path("checkpoint").glob("*.npz"))
    pd.testing.assert_frame_equal(analyze(checkpoint="checkpoint").nulls, analyze().nulls)


@pytest.mark.parametrize("line", [RUN, f"apply r {SCORE} --phenotypes people.csv --target score"])
def test_a_command_saves_nothing_if_its_edges_were_saved_again(line, monkeypatch, capsys):
    display = nullcontext(saving_again("Permutations", 1))
    monkeypatch.setattr(f"cpmkit.cli.{line.split()[0]}.progress_display", lambda: display)
    assert command(f"{line} --n-permutations 19 --out new") == 2
    assert "edges.npy was written to" in capsys.readouterr().err
    assert not Path("new").exists()


def test_edges_saved_again_between_reading_and_analysing_are_refused():
    connectomes = cpmkit.io.read_connectomes("edges.npy")
    np.save("edges.npy", COHORT.edges[::-1])
    with pytest.raises(InputError, match=r"edges\.npy was written to"):
        cpmkit.analyze(connectomes, COHORT.target, **OPTIONS)


def test_a_file_moved_onto_the_name_leaves_the_run_on_its_own_data():
    def progress(*_):
        np.save("other.npy", COHORT.edges[::-1])
        Path("other.npy").replace("edges.npy")

    found = analyze(np.load("edges.npy", mmap_mode="r"), batch_size=5, progress=progress)
    pd.testing.assert_frame_equal(found.scores, analyze().scores)


@pytest.mark.parametrize("lost", [1, 3])
@pytest.mark.parametrize("folder", ["r", Path(__file__).parents[1] / "formats/v1/result"])
def test_a_table_that_lacks_its_last_bytes_is_refused(folder, lost):
    copy = shutil.copytree(folder, Path("copy"))
    for table in copy.rglob("*.tsv"):
        whole = table.read_bytes()
        table.write_bytes(whole[:-lost])
        with pytest.raises(InputError, match=f"{table.name} is cut off"):
            cpmkit.load(copy)
        table.write_bytes(whole)
