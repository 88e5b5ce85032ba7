"""Damaged, outlying and duplicate scans are dealt with before the long work."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit import InputError, Options
from cpmkit.cli import main
from cpmkit.data.connectomes import as_connectomes
from cpmkit.study.build import build_study
from cpmkit.study.quality import outlying_subjects

SHARED = Path(__file__).parents[3] / "shared" / "data"
QUICK = {"n_permutations": 0, "n_repeats": 1, "cv": 4}
IDS = [f"sub-{101 + row}" for row in range(40)]


def cohort():
    rng = np.random.default_rng(0)
    edges = pd.DataFrame(rng.normal(size=190) + 0.5 * rng.normal(size=(40, 190)), IDS)
    return edges, pd.Series(edges.iloc[:, :5].sum(axis=1), name="score")


def damaged(edges):
    data = as_connectomes(edges, Options())
    target = np.arange(len(data.values), dtype=float)
    found = outlying_subjects(build_study(data, target, None, None, None, None, Options()))
    return found.query("damaged").set_index("subject")["reason"].to_dict()


@pytest.mark.parametrize(
    ("factor", "reason"), [(100, "times the usual size"), (0.001, "usual size"), (0, "all 0")]
)
def test_a_damaged_subject_stops_the_run_before_any_work(factor, reason):
    edges, target = cohort()
    edges.iloc[7] = edges.iloc[7].abs() * factor
    stages = []
    with pytest.raises(InputError, match=f"sub-108 .*{reason}.*--exclude sub-108"):
        cpmkit.analyze(edges, target, progress=lambda stage, *_: stages.append(stage), **QUICK)
    assert stages == []


@pytest.mark.parametrize("kept", [["sub-108", "sub-110"], "all"])
def test_damaged_subjects_can_be_kept_on_purpose(kept):
    edges, target = cohort()
    edges.iloc[[7, 9]] *= 100
    with pytest.raises(InputError, match=r"1 subject .*: sub-110"):
        cpmkit.analyze(edges, target, keep_damaged="sub-108", **QUICK)
    result = cpmkit.analyze(edges, target, keep_damaged=kept, audit=False, **QUICK)
    assert len(result.subjects) == 40
    assert "kept on request: sub-108, sub-110" in " ".join(result.run["notes"])


def test_outliers_and_duplicates_are_named_before_the_work_and_in_the_result(caplog):
    edges, target = cohort()
    edges.iloc[3] *= 2
    edges.iloc[5] = np.random.default_rng(1).normal(size=190)
    edges.iloc[20] = edges.iloc[11]
    heard = []
    result = cpmkit.analyze(edges, target, progress=lambda *_: heard.append(caplog.text), **QUICK)
    for named in ("sub-104: its edges spread", "sub-106: its likeness", "sub-112 and sub-121"):
        assert named in heard[0]
    outliers = result.diagnostics["outliers"]
    assert list(outliers["subject"]) == ["sub-104", "sub-106"]
    assert not outliers["damaged"].any()
    assert result.diagnostics["duplicates"].iloc[:, :2].to_numpy().tolist() == [IDS[11:21:9]]


@pytest.mark.parametrize("n_others", [1, 8, 20])
def test_a_whole_site_in_other_units_is_found(n_others):
    edges, _ = cohort()
    edges.iloc[:n_others] *= 100
    assert list(damaged(edges)) == IDS[:n_others]


def test_each_kind_of_connectome_is_judged_by_itself():
    rest, task = cohort()[0], cohort()[0] * 1000
    assert damaged({"rest": rest, "task": task}) == {}
    rest.iloc[2] = 0
    assert damaged({"rest": rest, "task": task}) == {"sub-103": "its edges are all 0 (in rest)"}


def test_a_mapped_file_with_gaps_is_read_in_place(tmp_path):
    edges = cohort()[0].to_numpy(np.float32, copy=True)
    edges[::3, ::7] = np.nan
    edges[6] *= 1000
    np.save(tmp_path / "edges.npy", edges)
    assert list(damaged(np.load(tmp_path / "edges.npy", mmap_mode="r"))) == [6]


@pytest.mark.parametrize("n_subjects", [6, 12, 100])
@pytest.mark.parametrize("n_edges", [3, 15, 300])
def test_skewed_and_tiny_studies_are_not_refused(n_subjects, n_edges):
    rng = np.random.default_rng([n_subjects, n_edges])
    for _ in range(5):
        logs = 2 * rng.normal(size=(n_subjects, n_edges)) + 0.3 * rng.normal(size=(n_subjects, 1))
        for edges in (np.exp(logs), rng.poisson(np.exp(logs)), rng.poisson(np.exp(logs - 3))):
            assert damaged(edges) == {}


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real connectomes are not here")
@pytest.mark.parametrize("name", ["abide", "mouse"])
def test_real_connectomes_are_refused_only_once_damaged(name):
    edges = np.load(SHARED / name / "edges.npy").astype(np.float32)
    assert damaged(edges) == {}
    edges[4] *= 10
    edges[9] = 0
    assert list(damaged(edges)) == [4, 9]


def test_the_command_line_stops_alike(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    edges, target = cohort()
    edges.iloc[7] *= 100
    edges.iloc[20] = edges.iloc[11]
    edges.add_prefix("e").to_csv("edges.csv", index_label="id")
    target.to_csv("people.csv", index_label="id")
    study = ["edges.csv", "--phenotypes", "people.csv", "--target", "score"]
    run = ["run", *study, "--out", "out", "--n-permutations", "0", "--no-report", "--no-audit"]
    for command in (run, ["check", *study]):
        assert main(command) != 0
        shown = capsys.readouterr()
        assert "--exclude sub-108" in shown.err
    assert "sub-112 and sub-121" in shown.out
    assert main([*run, "--keep-damaged", "sub-108"]) == 0
    assert list(cpmkit.load("out").diagnostics["outliers"]["damaged"]) == [True]


def test_check_shows_whose_file_meets_whose_target(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for subject, values in zip(IDS, np.random.default_rng(0).normal(size=(40, 6, 6)), strict=True):
        np.savetxt(f"scans/{subject}.txt", values + values.T)
    pd.DataFrame({"id": IDS, "score": np.arange(40) / 2})[::-1].to_csv("people.csv", index=False)
    assert main(["check", "scans", "--phenotypes", "people.csv", "--target", "score"]) == 0
    shown = capsys.readouterr().out
    assert "sub-101.txt: sub-101, score = 0 (line 41 of people.csv)" in shown
    assert "sub-140.txt: sub-140, score = 19.5 (line 2 of people.csv)" in shown


def test_leaving_out_the_damaged_subject_gives_the_clean_result():
    edges, target = cohort()
    clean = cpmkit.analyze(edges.drop("sub-108"), target.drop("sub-108"), audit=False, **QUICK)
    edges.loc["sub-108"] *= 100
    found = cpmkit.analyze(edges, target, exclude="sub-108", audit=False, **QUICK)
    pd.testing.assert_frame_equal(found.scores, clean.scores)


def test_apply_stops_at_a_damaged_subject():
    edges, target = cohort()
    trained = cpmkit.analyze(edges, target, audit=False, **QUICK)
    edges.loc["sub-108"] = 0
    for model in (trained, (np.arange(190) < 5, None)):
        with pytest.raises(InputError, match=r"sub-108 \(its edges are all 0"):
            cpmkit.apply(model, edges)
