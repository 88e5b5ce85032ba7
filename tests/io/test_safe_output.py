import errno
import itertools
import json
from pathlib import Path

import pytest

from cpmkit.errors import InputError
from cpmkit.store.safe_output import MANIFEST, check_destination, finish_interrupted, staged

OLD = {"run.json": "old", "a.tsv": "old", "gone/b.tsv": "old"}
NEW = {"run.json": "new", "a.tsv": "new", "more/c.tsv": "new"}


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def save(folder, files, **settings):
    with staged(folder, **{"overwrite": True} | settings) as staging:
        fill(staging, files)


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and p.name != MANIFEST)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def test_a_folder_with_files_is_not_used_unasked(tmp_path):
    save(tmp_path / "deep/out", OLD, overwrite=False)
    with pytest.raises(InputError, match="--overwrite"):
        save(tmp_path / "deep/out", NEW, overwrite=False)
    assert contents(tmp_path / "deep/out") == OLD


def test_overwriting_replaces_our_files_and_no_others(tmp_path):
    save(tmp_path, OLD)
    mine = {"notes.txt": "mine", "gone/plot.png": "mine"}
    fill(tmp_path, mine)
    save(tmp_path, NEW)
    assert contents(tmp_path) == NEW | mine


def test_a_file_of_the_user_with_one_of_our_names_is_refused(tmp_path):
    fill(tmp_path, {"a.tsv": "mine"})
    with pytest.raises(InputError, match=r"a\.tsv is in the way"):
        check_destination(tmp_path, overwrite=True, names=NEW)
    with pytest.raises(InputError, match=r"a\.tsv is in the way"):
        save(tmp_path, NEW)
    assert contents(tmp_path) == {"a.tsv": "mine"}


def test_an_export_or_an_added_file_leaves_the_results(tmp_path):
    save(tmp_path, OLD)
    save(tmp_path, {"mask.csv": "1"}, kind="export")
    save(tmp_path, {"report.html": "page"}, add=True)
    assert contents(tmp_path) == OLD | {"mask.csv": "1", "report.html": "page"}
    save(tmp_path, NEW)
    assert contents(tmp_path) == NEW | {"mask.csv": "1"}


def test_a_manifest_cannot_claim_files_outside_its_folder(tmp_path):
    fill(
        tmp_path, {"mine.txt": "mine", f"out/{MANIFEST}": json.dumps({"results": ["../mine.txt"]})}
    )
    save(tmp_path / "out", NEW)
    assert (tmp_path / "mine.txt").read_text() == "mine"


def test_a_file_where_the_folder_should_be_is_refused(tmp_path):
    (tmp_path / "out").write_text("mine")
    for folder in ("out", "out/inner"):
        with pytest.raises(InputError, match="not a folder"):
            check_destination(tmp_path / folder, overwrite=True)


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "full")])
@pytest.mark.parametrize("before", [OLD, {}])
def test_a_failure_while_writing_changes_nothing(failure, before, tmp_path):
    if before:
        save(tmp_path / "out", before)
    with pytest.raises(type(failure)), staged(tmp_path / "out", overwrite=True) as staging:
        fill(staging, NEW)
        raise failure
    assert contents(tmp_path) == {f"out/{name}": text for name, text in before.items()}
    assert (tmp_path / "out").exists() == bool(before)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("failure", [Killed, KeyboardInterrupt])
@pytest.mark.parametrize("step", range(len(NEW) + 1))
def test_a_stop_while_moving_files_never_leaves_a_mixture_that_looks_finished(
    step, failure, tmp_path, monkeypatch
):
    save(tmp_path, OLD)
    calls, replace = itertools.count(), Path.replace

    def dying(path, target):
        if next(calls) == step:
            raise failure
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", dying)
    with pytest.raises(failure):
        save(tmp_path, NEW)
    if failure is Killed:
        assert not (tmp_path / "run.json").exists()
        finish_interrupted(tmp_path)
    assert contents(tmp_path) == NEW
