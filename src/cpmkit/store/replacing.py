"""What goes and what stays when results replace others. An input never goes."""

import filecmp
import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import xxhash

from cpmkit.analysis.findings import Findings
from cpmkit.data.checksums import checksum
from cpmkit.errors import InputError
from cpmkit.store.safe_output import MARKER, discard, own_files, staged

CONFIG = "study.toml"
SOURCE = "cpmkit-source.txt"  # in an export: which results it shows


@contextmanager
def replacing(
    folder: Path, earlier: Findings | None, findings: Findings, overwrite: bool
) -> Iterator[Path]:
    """Stage results. The settings and exports of `earlier` ones stay only if these are the same."""
    with staged(folder, overwrite=overwrite) as staging:
        outdated, replaced = [], []
        if earlier is not None and _identity(earlier) == _identity(findings):
            if folder / CONFIG in own_files(folder, "results"):
                shutil.copyfile(folder / CONFIG, staging / CONFIG)
        else:
            outdated = outdated_exports(folder, earlier, findings)
            replaced = replaced_files(folder, earlier, findings)
            if earlier is not None and _applies_model_of(findings, earlier):
                raise InputError(
                    f"{folder} holds the results that the applied model comes from, and they "
                    "would be lost. Choose another folder."
                )
        yield staging
        # A user's atlas can equal the one that we save, and writing that again loses nothing.
        same = filecmp.cmpfiles(folder, staging, ["atlas.tsv"], shallow=False)[0]
        refuse_recorded_inputs(findings, [path for path in replaced if path.name not in same])
    for place in outdated:
        discard(place, "export")


@contextmanager
def staged_export(findings: Findings, folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """Stage an export. It names its results, so that it can go when they are replaced."""
    with staged(folder, overwrite=overwrite, kind="export") as staging:
        refuse_recorded_inputs(findings, own_files(folder, "export"))
        (staging / SOURCE).write_text(_identity(findings), encoding="utf-8")
        yield staging


def replaced_files(
    folder: Path, earlier: Findings | None, findings: Findings | None = None
) -> list[Path]:
    """All that goes when other results take the place of `earlier` ones."""
    places = outdated_exports(folder, earlier, findings)
    exported = [path for place in places for path in own_files(place, "export")]
    return [*own_files(folder, "results"), *exported]


def refuse_recorded_inputs(findings: Findings, paths: Iterable[Path]) -> None:
    """Stop at a file that has the name and the checksum of one that the analysis read."""
    recorded = {Path(name).name: digest for name, digest in findings.run["checksums"].items()}
    for path in paths:
        if path.name in recorded and path.is_file():
            [digest] = checksum([path]).values()
            if digest == recorded[path.name]:
                raise input_error(path)


def input_error(path: Path) -> InputError:
    return InputError(
        f"{path} is an input of this analysis, and the output would replace it. Write the output "
        "elsewhere, or read a copy of the file."
    )


def outdated_exports(
    folder: Path, earlier: Findings | None, findings: Findings | None
) -> list[Path]:
    """Exports of the earlier results, and any in the usual places that are not of the new ones."""
    if not (folder / MARKER).exists():
        return []
    old, new = (results and _identity(results) for results in (earlier, findings))
    sources = {
        path.parent: path.read_text(encoding="utf-8")
        for depth in ("", "*/", "*/*/")
        for path in folder.glob(depth + SOURCE)
    }
    usual = [folder, folder / "export"]
    places = dict.fromkeys([*usual, *(place for place in sources if sources[place] == old)])
    return [p for p in places if sources.get(p, "") != new and own_files(p, "export")]


def _identity(findings: Findings) -> str:
    """Tells one run from another, and survives saving and loading."""
    run = [findings.run[key] for key in ("checksums", "seed", "seconds")]
    digest = xxhash.xxh3_128(json.dumps(run, sort_keys=True).encode())
    for numbers in (findings.predictions["predicted"], findings.scores["p_value"]):
        digest.update(np.nan_to_num(numbers.to_numpy(np.float64)).tobytes())
    return digest.hexdigest()


def _applies_model_of(findings: Findings, trained: Findings) -> bool:
    """Whether as a model or as exported masks."""
    return (
        findings.run["kind"] == "external"
        and trained.run["kind"] != "external"
        and np.array_equal(findings.edges["selected"], trained.edges["selected"])
    )
