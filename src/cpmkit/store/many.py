"""A folder of several targets' results: an overview, and a usual folder for each target."""

import filecmp
import json
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cpmkit.analysis.many import ManyFindings, Packed
from cpmkit.analysis.verdicts import Audit
from cpmkit.errors import InputError
from cpmkit.store.locks import locked
from cpmkit.store.replacing import CONFIG, outdated_exports, refuse_recorded_inputs
from cpmkit.store.results import (
    FORMAT_VERSION,
    SCHEMA,
    findings_in,
    read_findings,
    reading,
    write_files,
)
from cpmkit.store.safe_output import (
    INCOMING,
    MARKER,
    discard,
    finish_interrupted,
    own_files,
    staged,
)
from cpmkit.store.tables import read_table, write_table

KIND, SUBFOLDER = "many_targets", "targets"
TABLES = {"table": "targets.tsv", "likeness": "likeness.tsv", "transfer": "transfer.tsv"}
LONGEST_NAME = 40


def subfolders(many: ManyFindings) -> dict[str, str]:
    """By target. The number tells apart names that a file system would not."""
    places = _places(list(many.table["target"]))
    return {name: places[name] for name in many.analysed}


def _places(targets: list[str]) -> dict[str, str]:
    safe = (re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:LONGEST_NAME] for name in targets)
    places = (f"{SUBFOLDER}/{number:02}-{name}" for number, name in enumerate(safe, 1))
    return dict(zip(targets, places, strict=True))


@contextmanager
def staged_many(
    many: ManyFindings,
    folder: Path,
    in_words: Callable[[Audit], Mapping[str, object]],
    *,
    overwrite: bool,
    model: bool = True,
) -> Iterator[Path]:
    """Save the folder whole or not at all. The block may add files, such as the overview."""
    with staged(folder, overwrite=overwrite) as staging:
        places, seconds = subfolders(many), 0.0
        outdated = (
            outdated_exports(folder, findings_in(folder), None) if not is_many(folder) else []
        )
        for earlier in folder.glob(f"{SUBFOLDER}/*"):
            if earlier.relative_to(folder).as_posix() not in places.values():
                outdated += outdated_exports(earlier, None, None)
        for name, place in places.items():
            findings = many.findings(name)
            seconds += findings.record.seconds
            outdated += outdated_exports(folder / place, None, findings)
            (staging / place).mkdir(parents=True)
            write_files(findings, in_words(findings.verdicts), staging / place, model=model)
        exported = [path for place in outdated for path in own_files(place, "export")]
        refuse_recorded_inputs(findings, [*own_files(folder, "results"), *exported])
        schemas = {
            name: write_table(getattr(many, name), staging / f) for name, f in TABLES.items()
        }
        run = {"kind": KIND, "format_version": FORMAT_VERSION, "failed": many.failed}
        run["seconds"] = round(seconds, 2)  # which also tells one run's marker from another's
        for name, document in {MARKER: run, SCHEMA: {"tables": schemas}}.items():
            (staging / name).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
        _keep_settings(folder, staging, list(places.values()))
        yield staging
    for export in outdated:
        discard(export, "export")


def _keep_settings(folder: Path, staging: Path, places: list[str]) -> None:
    """Results that are saved over themselves still say how to repeat them."""
    markers = [f"{place}/{MARKER}" for place in places]
    if filecmp.cmpfiles(folder, staging, markers, shallow=False)[0] == markers:
        for path in own_files(folder, "results"):
            if path.name == CONFIG:
                shutil.copyfile(path, staging / path.relative_to(folder))


def is_many(folder: Path) -> bool:
    if (folder / INCOMING).is_dir():
        with locked(folder):
            finish_interrupted(folder)
    with suppress(OSError, ValueError, KeyError, TypeError):  # reading it will say what is wrong
        return bool(json.loads((folder / MARKER).read_bytes())["kind"] == KIND)
    return False


def home_of(folder: Path) -> Path:
    """The folder whose manifest lists these results' files."""
    parent = folder.resolve().parent
    return parent.parent if parent.name == SUBFOLDER and is_many(parent.parent) else folder


def read_many(folder: Path) -> ManyFindings:
    with reading(folder):
        marker = (folder / MARKER).read_bytes()
        failed = json.loads(marker)["failed"]
        schemas = json.loads((folder / SCHEMA).read_bytes())["tables"]
        tables = {name: read_table(folder / file, schemas[name]) for name, file in TABLES.items()}
        packed = {
            name: Packed.of(read_findings(folder / place))
            for name, place in _places(list(tables["table"]["target"])).items()
            if name not in failed
        }
        if marker != (folder / MARKER).read_bytes():
            raise InputError(f"The results in {folder} were replaced just now. Load them again.")
    return ManyFindings(**tables, failed=failed, _packed=packed)
