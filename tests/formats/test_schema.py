"""The saved names stay as they are, and a folder holds what a paired comparison needs."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.errors import InputError
from cpmkit.store import format_1
from cpmkit.store.results import FORMAT_VERSION

FIRST, LATEST = (Path(__file__).parent / f"v{number}" for number in (1, FORMAT_VERSION))
MANUAL = Path(__file__).parents[2] / "docs/outputs.md"


def with_model(model, tmp_path):
    """The other kinds of model are kept as their two files only, and borrow the result's tables."""
    folder = shutil.copytree(model.parent / "result", tmp_path / model.parent.name)
    return shutil.copytree(model, folder, dirs_exist_ok=True)


def names_in(value):
    """Every key and kind, by its place. Options may be added without a new format."""
    if isinstance(value, list):
        return {name for item in value for name in names_in(item)}
    if not isinstance(value, dict):
        return set()
    parts = {key: part for key, part in value.items() if key != "options"}
    inner = {(key, *name) for key, part in parts.items() for name in {(), *names_in(part)}}
    return inner | {("kind", value.get("kind"))}


@pytest.mark.parametrize("name", sorted(path.parent.name for path in FIRST.glob("*/model.json")))
def test_a_migrated_model_is_saved_under_the_names_of_the_latest_example(name, tmp_path):
    cpmkit.load(with_model(FIRST / name, tmp_path)).save(tmp_path / "again", report=False)
    again, example = (
        json.loads((folder / "model.json").read_bytes())
        for folder in (tmp_path / "again", LATEST / name)
    )
    assert names_in(again) == names_in(example)
    manual = MANUAL.read_text(encoding="utf-8")
    assert not [key for key in [*again, *again["method"]] if f"`{key}`" not in manual]


@pytest.mark.parametrize(
    ("file", "kind"),
    [("run.json", "cross_validation")]
    + [("model.json", kind) for kind in ("continuous", "combat", "cpm", "linear")],
)
def test_an_unknown_kind_is_refused_by_name(file, kind, tmp_path):
    path = with_model(LATEST / "harmonized", tmp_path) / file
    path.write_bytes(path.read_bytes().replace(f'"kind": "{kind}"'.encode(), b'"kind": "novel"'))
    with pytest.raises(InputError, match=r"'novel'.*Upgrade"):
        cpmkit.load(path.parent)


@pytest.mark.parametrize("labelled", [True, False])
def test_a_folder_holds_what_a_paired_comparison_needs(labelled, tmp_path):
    cohort = cpmkit.simulate.cohort(60, 8, n_sites=2, family_size=2)
    people = cohort.phenotypes.set_axis([f"{n:03}" for n in range(60)] if labelled else range(60))
    cpmkit.analyze(
        cohort.connectomes,
        people["target"],
        groups=people["family"],
        strata=people["site"],
        cv=3,
        n_repeats=2,
        n_permutations=0,
        audit=False,
        random_state=7,
    ).save(tmp_path, report=False)
    saved = cpmkit.load(tmp_path)
    assert (saved.run["has_ids"], saved.run["seed"]) == (labelled, 7)
    subjects = saved.subjects.set_index("subject")
    for role, column in (("groups", "family"), ("strata", "site")):
        assert subjects[saved.run[role]["name"]].to_dict() == people[column].to_dict()
    for _, fold in saved.predictions.groupby(["repeat", "fold"]):
        np.testing.assert_allclose(fold["baseline"], people["target"].drop(fold["subject"]).mean())


def test_the_migration_restores_the_baselines_behind_the_saved_q2():
    result = cpmkit.load(FIRST / "result")
    both = "model == 'connectome' and network == 'both'"
    held = result.predictions.query(both)
    error, spread = (((held["observed"] - held[c]) ** 2).sum() for c in ("predicted", "baseline"))
    [q2] = result.scores.query(f"{both} and metric == 'q2'")["value"]
    assert 1 - error / spread == pytest.approx(q2)


def upgraded(**changed):
    folder = FIRST / "result"
    tables = {path.stem: pd.read_csv(path, sep="\t") for path in folder.glob("*.tsv")}
    tables |= {name: tables[name].assign(**columns) for name, columns in changed.items()}
    return format_1.upgrade({"run.json": json.loads((folder / "run.json").read_bytes())}, tables)


def test_the_migration_invents_no_baseline_for_splits_that_left_subjects_unused():
    assert upgraded(fold_scores={"n_train": 12})[1]["predictions"]["baseline"].isna().all()


@pytest.mark.parametrize(
    ("subjects", "has_ids", "target_type"),
    [
        ({}, False, None),
        ({"subject": np.arange(30) + 5001}, True, None),
        ({"observed": np.arange(30) % 4}, False, "continuous"),
    ],
)
def test_the_migration_tells_ids_and_ratings(subjects, has_ids, target_type):
    run = upgraded(subjects=subjects)[0]["run.json"]
    assert (run["has_ids"], run["options"]["target_type"]) == (has_ids, target_type)
