"""IDs from a file of their own, for connectomes that carry none."""

from collections.abc import Sequence
from pathlib import Path

from cpmkit.data.columns import label_text
from cpmkit.data.edge_names import only_count
from cpmkit.data.ids import id_columns, pair_ids
from cpmkit.errors import InputError
from cpmkit.io.connectomes.files import File, stem_of
from cpmkit.io.text import read_lines, reading, separator_of, split_line

BY_NAME = "Write each file's name, a comma and its ID on a line."


def read_ids(path: Path, encoding: str | None = None) -> list[str]:
    """A list of IDs, one on each line."""
    lines = _read_cells(path, encoding)
    if any(len(cells) > 1 for cells in lines):
        raise InputError(f"{path} has several columns. Write just one ID on each line.")
    ids = [cells[0] for cells in lines]
    return ids[1:] if id_columns(ids[:1]) else ids


def name_files(
    files: Sequence[File], labels: Sequence[str], path: Path, encoding: str | None
) -> list[str]:
    """Each file's ID, from lines of a name and an ID, or from a list in the order of the names."""
    lines = _read_cells(path, encoding)
    if lines and all(len(cells) == 2 for cells in lines):
        return _by_name(files, labels, lines, path)
    listed, people = read_ids(path, encoding), list(dict.fromkeys(labels))
    if len(listed) != len(people):
        raise InputError(
            f"There are {len(listed):,} IDs in {path} for {len(people):,} names of files. Give one "
            f"ID for each, in the order of the names. Or: {BY_NAME}"
        )
    id_of = dict(zip(people, listed, strict=True))
    if not only_count(people):
        spelling = pair_ids(people, listed)
        if wrong := [label for label, found in spelling.items() if id_of[label] != found]:
            raise InputError(
                f"The files carry their own IDs, and {path} would give {wrong[0]!r} to "
                f"{id_of[wrong[0]]!r}. Drop ids (--ids). Or: {BY_NAME}"
            )
        if len(spelling) < len(people) and people != sorted(people):
            raise InputError(
                f"Programs sort the files' names differently, so the order of {path} is unclear. "
                f"{BY_NAME}"
            )
    return [id_of[label] for label in labels]


def _read_cells(path: Path, encoding: str | None) -> list[list[str]]:
    with reading(path, "a list of IDs"):
        text = read_lines(path, encoding)
        lines = [split_line(line, separator_of(line).strip() or ",") for line in text]
    return [[label_text(cell) for cell in cells if cell] for cells in lines if any(cells)]


def _by_name(
    files: Sequence[File], labels: Sequence[str], lines: Sequence[Sequence[str]], path: Path
) -> list[str]:
    ids_of: dict[str, set[str]] = {}
    for name, subject in lines:
        ids_of.setdefault(name.replace("\\", "/"), set()).add(subject)
    ids = []
    for file, label in zip(files, labels, strict=True):
        parts = file.path.absolute().parts
        tails = [Path(*parts[start:]).as_posix() for start in range(len(parts))]
        names = (*tails, stem_of(file.path), label)
        found = next((ids_of[name] for name in names if name in ids_of), set())
        if len(found) != 1:
            raise InputError(f"{path} gives {len(found)} IDs for {file.path}. {BY_NAME}")
        ids.append(next(iter(found)))
    return ids
