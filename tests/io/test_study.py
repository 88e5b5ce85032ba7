"""From paths to a result, with everyone accounted for."""

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.cli import main
from cpmkit.data import phenotype_rows
from cpmkit.errors import InputError
from cpmkit.io import read_study
from tests.io.producers import NAMES, make_study, save_relmat, wide_table

STUDY = make_study()
QUICK = {"cv": 3, "n_repeats": 1, "n_permutations": 0, "audit": False}


def write_tree(folder, runs=(1,)):
    """Subject k moves by k/100 mm. Subject 2 has no data, 3 lacks a region, and 4 has no files."""
    for subject, r in zip(STUDY.ids, STUDY.r.copy(), strict=True):
        gap = {"002": slice(None), "003": 5}.get(subject, [])
        r[gap] = r[:, gap] = np.nan
        for run in runs if subject != "004" else ():
            start = folder / "xcpd" / f"sub-{subject}" / "func" / f"sub-{subject}_run-{run}"
            save_relmat(start.with_name(f"{start.name}_stat-pearsoncorrelation_relmat.tsv"), r)
            report = start.with_name(f"{start.name}_desc-linc_qc.tsv")
            report.write_text(f"mean_fd\n{int(subject) / 100}\n")
    return folder / "xcpd"


def test_everyone_who_is_left_out_is_listed(tmp_path):
    table = pd.DataFrame({"participant_id": STUDY.ids, "score": STUDY.score}, index=STUDY.ids)
    table.loc["005", "score"] = -9999
    table.drop("006").to_csv(path := tmp_path / "participants.tsv", sep="\t", index=False)
    study = read_study(
        write_tree(tmp_path),
        path,
        "score",
        covariates=["mean_fd"],
        where="mean_fd < 0.3",
        missing_values=[-9999],
    )
    result = cpmkit.analyze(**study, **QUICK)
    reasons = result.excluded.set_index("subject")["reason"]
    assert sorted(reasons.index) == ["002", "004", "005", "030", "sub-006"]
    assert reasons["004"] == "no connectome"
    assert reasons["030"] == "failing the filter mean_fd < 0.3"
    assert reasons["sub-006"] == "not in the phenotypes"
    subjects = result.subjects.set_index("subject")
    assert subjects["missing_edges"]["003"] == len(NAMES) - 1
    assert list(subjects["mean_fd"]) == [int(subject) / 100 for subject in subjects.index]
    assert any("matched by ID" in note for note in result.run["notes"])


def test_kept_runs_share_a_fold(tmp_path):
    tree = write_tree(tmp_path, runs=(1, 2))
    study = read_study(tree, STUDY.write_phenotypes(tmp_path), "score", runs="keep")
    predictions = cpmkit.analyze(**study, **QUICK).predictions.query("network == 'both'")
    folds = predictions.groupby("subject")["fold"]
    assert set(folds.size()) == {2}
    assert set(folds.nunique()) == {1}


def test_runs_that_only_the_phenotypes_reveal(tmp_path):
    np.save(path := tmp_path / "c.npy", STUDY.z[:4])
    (table := tmp_path / "p.csv").write_text("id,score\na,1\na,1\nb,2\nb,2\n")
    assert list(read_study(path, table, "score", runs="keep")["groups"]) == [*"aabb"]
    with pytest.raises(InputError, match="--ids"):
        read_study(path, table, "score", runs="average")


def test_a_memory_mapped_table_is_not_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(phenotype_rows, "SMALL_BYTES", 0)
    np.save(path := tmp_path / "c.npy", STUDY.edges.copy(order="C"))
    (ids := tmp_path / "ids.txt").write_text("\n".join(STUDY.ids[::-1]))
    study = read_study(path, STUDY.write_phenotypes(tmp_path), "score", ids=ids, where="score > 0")
    assert isinstance(study["connectomes"].values, np.memmap)
    np.testing.assert_array_equal(study["target"].fillna(0), STUDY.score[::-1].clip(0))


def test_several_connectomes_are_joined_by_id(tmp_path):
    np.savez(tmp_path / "rest.npz", conn=STUDY.z, ids=STUDY.ids)
    np.savez(tmp_path / "task.npz", conn=2 * STUDY.z[::-1], ids=STUDY.ids[::-1])
    sources = {name: tmp_path / f"{name}.npz" for name in ("rest", "task")}
    found = read_study(sources, STUDY.write_phenotypes(tmp_path), "score")["connectomes"]
    np.testing.assert_array_equal(found.values, np.hstack([STUDY.edges, 2 * STUDY.edges]))


def test_phenotypes_among_the_matrices_and_a_family_column(tmp_path):
    for subject, z in zip(STUDY.ids, STUDY.z, strict=True):
        np.savetxt(tmp_path / f"{subject}.csv", z)
    table = pd.DataFrame(
        {"id": STUDY.ids, "score": STUDY.score, "Family_ID": 7, "family_income": 5}
    )
    table.to_csv(tmp_path / "scores.csv", index=False)
    study = read_study(tmp_path, tmp_path / "scores.csv", "score")
    assert list(study["connectomes"].phenotypes.unnamed) == ["Family_ID"]


def test_people_and_sites_are_kept_for_the_checks_unless_they_have_another_role(tmp_path):
    np.save(tmp_path / "edges.npy", STUDY.edges)
    table = pd.DataFrame({"id": STUDY.ids, "score": STUDY.score, "subject": 1, "Sex": "F"})
    table.assign(site="a", scanner="b", height=170).to_csv(tmp_path / "scans.csv", index=False)
    study = read_study(
        tmp_path / "edges.npy", tmp_path / "scans.csv", "score", id_column="id", strata="site"
    )
    assert list(study["connectomes"].phenotypes.unnamed) == ["subject", "scanner"]


def test_the_target_cannot_be_an_edge(tmp_path):
    wide_table(STUDY).assign(score=STUDY.score).to_csv(path := tmp_path / "all.csv", index=False)
    with pytest.raises(InputError, match="--edge-columns"):
        cpmkit.analyze(**read_study(path, path, "score"))


def test_a_misspelt_column_stops_the_run_before_the_connectomes_are_read(tmp_path):
    with pytest.raises(InputError, match="Did you mean 'score'"):
        read_study(tmp_path / "nowhere", STUDY.write_phenotypes(tmp_path), "scroe")


def test_a_tree_and_a_spreadsheet_on_the_command_line(tmp_path, capsys):
    rows = [
        f"{n};{score:.6f}".replace(".", ",")
        for n, score in zip(STUDY.numbers, STUDY.score, strict=True)
    ]
    sheet = tmp_path / "scores.csv"
    sheet.write_bytes("\r\n".join(["\ufeffWave 2;", ";", "Subject;Score", *rows]).encode())
    command = ["run", str(write_tree(tmp_path, runs=(1, 2))), "--phenotypes", str(sheet)]
    command += ["--target", "score", "--out", str(tmp_path / "out"), "--fisher-z", "--no-report"]
    command += ["--cv", "3", "--n-repeats", "1", "--n-permutations", "0", "--no-audit"]
    assert main(command) == 2
    assert "--runs average" in capsys.readouterr().err
    assert main([*command, "--runs", "average"]) == 0
    result = cpmkit.load(tmp_path / "out")
    observed = result.subjects.set_index("subject")["observed"]
    expected = pd.Series(STUDY.score, map(str, STUDY.numbers)).drop(["2", "4"])
    assert observed.to_dict() == pytest.approx(expected.to_dict(), abs=1e-6)
    best = result.edges.loc[result.edges["r"].idxmax()]
    assert (best["name_a"], best["name_b"]) == ("Insula_R", "Vermis")
