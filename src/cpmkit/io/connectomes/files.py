"""Finding the connectome files, and reading subject and run from their names."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cpmkit.data.ids import loose_key
from cpmkit.errors import InputError, some, suggest
from cpmkit.io.text import PathName
from cpmkit.store.safe_output import MANIFEST

Source = PathName | Sequence[PathName]

TEXT = (".txt", ".csv", ".tsv", ".1d")
BINARY = (".npy", ".npz", ".mat", ".pconn.nii", ".ptseries.nii", ".parquet", ".xlsx")
EXTENSIONS = (*TEXT, *(f"{end}.gz" for end in TEXT), *BINARY)
# Entities that tell one person's scans apart, and entities that change what is measured.
RUN_ENTITIES = ("ses", "run", "dir", "acq")
KIND_ENTITIES = (
    *("task", "condition", "seg", "atlas", "scale", "space"),
    *("stat", "meas", "measure", "desc"),
)
ABSENT = "none"

_RUN_WORD = re.compile(
    r"(?<![a-z])((run|ses|session|scan|visit|rest)[-_]?\d+|(?<=_)(lr|rl|ap|pa))(?![a-z\d])", re.I
)
_SIDE_FILES = re.compile(r"(readme|license|changes|participants\.|subjectids\.|~\$)", re.I)
# What fMRIPrep, XCP-D and BIDS itself keep beside the data of regions.
_SIDE_TABLES = re.compile(
    r"desc-confounds_|_(outliers|motion|design|qc|events|physio|stim|scans|sessions)\.[tc]sv"
)


@dataclass(frozen=True)
class File:
    path: Path
    entities: Mapping[str, str]  # with "suffix" for the words of the name that are no entity


def find_files(
    source: Source, *, timeseries: bool, filters: Mapping[str, str], skip: Collection[Path] = ()
) -> tuple[list[File], list[str]]:
    """The files of one kind of connectome in natural order, and notes on what was passed over."""
    named, scanned = _expand(source)
    skipped = {path.resolve() for path in skip}
    scanned = [path for path in scanned if path.resolve() not in skipped]
    notes = []
    products = r"_(seg|atlas)-.*_timeseries\.tsv$" if timeseries else r"_(relmat|conmat)\.tsv$"
    if derivatives := [path for path in scanned if re.search(products, path.name, re.I)]:
        scanned = derivatives
    elif bids := [file.path for file in _with_entities(scanned) if "sub" in file.entities]:
        if others := sorted(path.name for path in set(scanned) - set(bids)):
            notes.append(f"Files without sub- in their name were not read: {some(others)}.")
        scanned = bids
    paths = sorted(dict.fromkeys([*named, *scanned]), key=_natural_order)
    if not paths:
        raise InputError(
            f"There are no connectome files in {source}. They end in {', '.join(EXTENSIONS)}."
        )
    files = _filtered(_with_entities(paths), filters)
    _refuse_mixture(files, filters)
    single = _without_concatenations(files)
    if len(single) < len(files):
        notes.append(
            f"{len(files) - len(single)} files of concatenated runs were not read, because the "
            f"single runs are there. The filter run={ABSENT} takes them instead."
        )
    return single, notes


def extension_of(path: Path) -> str:
    return next((end for end in EXTENSIONS if path.name.lower().endswith(end)), path.suffix.lower())


def entities_of(path: Path) -> dict[str, str]:
    """The key-value pairs of a BIDS name. Subject and session may be in the folders' names."""
    entities, words = {}, []
    for folder in path.absolute().parts[-4:-1]:
        if found := re.fullmatch(r"(sub|ses)-([^_]+)", folder):
            entities[found[1]] = found[2]
    for word in stem_of(path).split("_"):
        if found := re.fullmatch(r"([a-z]+)-(.+)", word):
            entities[found[1]] = found[2]
        elif found := re.fullmatch(r"Condition(\d+)", word):  # CONN's
            entities["condition"] = found[1]
        elif not _RUN_WORD.search(f"_{word}"):
            words.append(word)
    return entities | ({"suffix": "_".join(words)} if words else {})


def subject_ids(files: Sequence[File], *, merge_runs: bool) -> list[str]:
    """Each file's subject: its `sub-` entity, else the parts of its path that vary."""
    if is_bids(files):
        return [f"sub-{file.entities['sub']}" for file in files]
    root = os.path.commonpath([file.path.absolute().parent for file in files])
    paths = [
        (*file.path.absolute().parent.relative_to(root).parts, stem_of(file.path)) for file in files
    ]
    shared = set.intersection(*map(set, paths)) if len(files) > 1 else set()
    ids = []
    for *folders, stem in paths:
        parts = [part for part in folders if part not in shared and part not in stem]
        label = "_".join([*parts, *([] if stem in shared else [stem])]) or stem
        person = re.sub(r"_{2,}", "_", _RUN_WORD.sub("", label)).strip("_-")
        ids.append(person if merge_runs and person else label)
    return ids


def differing(files: Iterable[File]) -> dict[str, list[str]]:
    """The entities that differ between files, with their values."""
    files = list(files)
    keys = dict.fromkeys(key for file in files for key in file.entities)
    values = {key: sorted({file.entities.get(key, ABSENT) for file in files}) for key in keys}
    return {key: found for key, found in values.items() if len(found) > 1}


def stem_of(path: Path) -> str:
    return path.name[: len(path.name) - len(extension_of(path))]


def is_bids(files: Sequence[File]) -> bool:
    if not all("sub" in file.entities for file in files):
        return False
    # In sub-NYU_001 and sub-NYU_002, the label is not the whole ID.
    return not all(re.match(r"\d{2}", file.entities.get("suffix", "")) for file in files) or (
        len({file.entities["suffix"] for file in files}) == 1
    )


def _with_entities(paths: Sequence[Path]) -> list[File]:
    files = [File(path, entities_of(path)) for path in paths]
    varying = differing(files)
    if "sub" in varying or "suffix" not in varying or any("sub-" in p.name for p in paths):
        return files
    # A folder such as sub-study, which holds everybody, is no subject.
    return [File(f.path, {k: v for k, v in f.entities.items() if k != "sub"}) for f in files]


def _expand(source: Source) -> tuple[list[Path], list[Path]]:
    """The files named outright or by a pattern, and those found in folders."""
    named, scanned = [], []
    for entry in [source] if isinstance(source, str | os.PathLike) else source:
        pattern = str(Path(entry).expanduser())
        # Unlike pathlib's, this glob takes absolute patterns and passes over hidden files.
        matches = [pattern] if Path(pattern).exists() else glob.glob(pattern, recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file or folder {entry}. Check the path.")
        for match in map(Path, matches):
            if match.is_dir():
                inside = glob.glob("**", root_dir=match, recursive=True)  # noqa: PTH207
                scanned += _without_results([match / name for name in inside], pattern)
            else:
                named += _without_results([match], pattern)
    return named, [
        path
        for path in scanned
        if extension_of(path) in EXTENSIONS
        and not (_SIDE_FILES.match(path.name) or _SIDE_TABLES.search(path.name))
    ]


def _without_results(paths: Sequence[Path], pattern: str) -> list[Path]:
    """Pass over the folders that cpmkit wrote, except one that the pattern spells out."""
    folders = {folder for path in paths for folder in path.parents}
    folders -= {Path(pattern), *Path(pattern).parents}
    ours = {folder for folder in folders if (folder / MANIFEST).is_file()}
    return [path for path in paths if ours.isdisjoint(path.parents)]


def _filtered(files: list[File], filters: Mapping[str, str]) -> list[File]:
    for key, wanted in filters.items():
        keys = sorted({key for file in files for key in file.entities})
        if key not in keys and wanted != ABSENT:
            raise InputError(f"No file's name has the entity {key!r}. {suggest(key, keys)}")
        values = {loose_key(v): v for v in (file.entities.get(key, ABSENT) for file in files)}
        chosen = set()
        for value in str(wanted).split(","):
            if (loose := loose_key(value.strip().removeprefix(f"{key}-"))) not in values:
                raise InputError(f"No file has {key}={value}. {suggest(value, values.values())}")
            chosen.add(loose)
        files = [file for file in files if loose_key(file.entities.get(key, ABSENT)) in chosen]
    return files


def _by_subject(files: Sequence[File]) -> Iterable[list[File]]:
    people = defaultdict(list)
    for file in files:
        people[file.entities["sub"]].append(file)
    return people.values()


def _refuse_mixture(files: Sequence[File], filters: Mapping[str, str]) -> None:
    """Several atlases, tasks or measures must not pass for runs, or for different people."""
    mixed = {key: values for key, values in differing(files).items() if key in KIND_ENTITIES}
    if is_bids(files):
        for own in _by_subject(files):
            mixed = {k: v for k, v in differing(own).items() if k not in RUN_ENTITIES} | mixed
    mixed = {key: values for key, values in mixed.items() if key not in filters}
    if mixed:
        key, values = next(iter(mixed.items()))
        listing = "; ".join(f"{key}: {some(values)}" for key, values in mixed.items())
        raise InputError(
            f"The files are of several kinds ({listing}). Choose one with filters, as in "
            f"--filter {key}={values[0]}, or list the values that belong together."
        )


def _without_concatenations(files: list[File]) -> list[File]:
    """XCP-D can write a person's runs joined together beside the runs themselves."""
    if not is_bids(files):
        return files
    joined = {
        whole.path
        for own in _by_subject(files)
        for whole in own
        for part in own
        if whole.entities.items() < part.entities.items()
        and part.entities.keys() - whole.entities.keys() <= {"run", "dir"}
    }
    return [file for file in files if file.path not in joined]


def _natural_order(text: object) -> list[tuple[int, str]]:
    """A sort key that puts sub-2 before sub-10."""
    return [(int(n or -1), rest) for n, rest in re.findall(r"(\d+)|(\D+)", str(text))]
