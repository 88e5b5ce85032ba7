"""Writing a folder so that a failure leaves what was there, and nothing that looks finished.

Files are written to a hidden folder, and one rename commits them. If the destination is new, that
rename is all. Otherwise the files are then moved in one by one, which whoever comes next can finish
after a crash. A manifest lists our files, and no other file is ever replaced or removed.
"""

import glob
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from cpmkit.errors import InputError
from cpmkit.store.locks import locked

MANIFEST = "cpmkit-files.json"
MARKER = "run.json"  # a folder of results is finished if it has this
STAGING = ".cpmkit-partial-"
INCOMING = ".cpmkit-incoming"


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, for steps that must see it unchanged."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder. Choose another place for the output.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest} is not writable. Choose another place for the output.")
    with locked(folder):
        finish_interrupted(folder)
        yield


def check_destination(
    folder: str | Path, *, overwrite: bool, kind: str = "results", names: Iterable[str] = ()
) -> None:
    """Refuse a folder that cannot or may not be written, or is in use. Call it before long work.

    One `kind` of output, such as "results" or "export", never replaces another's files. `names`
    are the files that will be written, as far as they are known.
    """
    folder = Path(folder)
    with writing(folder):
        if not overwrite and any(folder.glob("[!.]*")):
            raise InputError(
                f"{folder} already has files in it. Choose a new folder, or pass --overwrite "
                "(overwrite=True) to replace the files that cpmkit wrote there."
            )
        ours = own_files(folder, kind)
        for name in names:
            path = folder / name
            if not _is_inside(folder, name) or (os.path.lexists(path) and path not in ours):
                raise InputError(
                    f"{path} is in the way, and is not among the {kind} files that cpmkit wrote, "
                    "so it will not be replaced. Move it, or choose another folder."
                )


def own_files(folder: Path, kind: str) -> list[Path]:
    """The files of this kind that cpmkit wrote in a folder, and that are still there."""
    paths = (folder / name for name in _read_manifest(folder).get(kind, []))
    return [path for path in paths if path.is_file()]


@contextmanager
def staged(
    folder: str | Path, *, overwrite: bool, kind: str = "results", add: bool = False
) -> Iterator[Path]:
    """Give an empty folder to write in, and move its files to `folder` if the block succeeds.

    Earlier files of this `kind` that are not written again are removed, unless `add` is true.
    """
    with writing(Path(folder)):
        check_destination(folder, overwrite=overwrite, kind=kind)
        folder = Path(folder).resolve()
        home, prefix = (
            (folder, STAGING) if folder.exists() else (folder.parent, f".{folder.name}{STAGING}")
        )
        staging = home / f"{prefix}{uuid4().hex[:8]}"
        staging.mkdir(parents=True)
        try:
            yield staging
            check_destination(folder, overwrite=overwrite, kind=kind, names=_files_in(staging))
            _commit(staging, folder, kind, add)
        finally:
            # Ours, and those of runs that were killed while they wrote.
            for leftover in home.glob(glob.escape(prefix) + "*"):
                shutil.rmtree(leftover, ignore_errors=True)


def discard(folder: Path, kind: str) -> None:
    """Remove our files of one kind, and the folder if nothing else is in it."""
    with staged(folder, overwrite=True, kind=kind):
        pass
    if not any(_read_manifest(folder).values()):
        (folder / MANIFEST).unlink()
        with suppress(OSError):  # it still holds other files
            folder.rmdir()


def _commit(staging: Path, folder: Path, kind: str, add: bool) -> None:
    manifest = _read_manifest(folder)
    manifest[kind] = sorted({*_files_in(staging), *(manifest.get(kind, []) if add else [])})
    (staging / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
    for name in _files_in(staging):
        with (staging / name).open("r+b") as file:
            os.fsync(file.fileno())
    try:
        staging.rename(folder / INCOMING if folder.exists() else folder)
        finish_interrupted(folder)
    except KeyboardInterrupt:
        finish_interrupted(folder)
        raise


def finish_interrupted(folder: Path) -> None:
    """Move committed files into place. Safe to repeat, wherever it was stopped before."""
    incoming = folder / INCOMING
    if not incoming.is_dir():
        return
    if (incoming / MANIFEST).exists():
        before, after = (
            {name for names in _read_manifest(place).values() for name in names}
            for place in (folder, incoming)
        )
        if (incoming / MARKER).exists():
            (folder / MARKER).unlink(missing_ok=True)
        for name in before - after:
            (folder / name).unlink(missing_ok=True)
            if (parent := (folder / name).parent) != folder:
                with suppress(OSError):  # it still holds other files
                    parent.rmdir()
    for name in sorted(_files_in(incoming), key=lambda name: (name == MARKER, name == MANIFEST)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (incoming / name).replace(folder / name)
    shutil.rmtree(incoming)


def _files_in(folder: Path) -> list[str]:
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]


def _is_inside(folder: Path, name: str) -> bool:
    parent = (folder / name).parent
    return parent.resolve().is_relative_to(folder.resolve()) and not parent.is_file()


def _read_manifest(folder: Path) -> dict[str, list[str]]:
    path = folder / MANIFEST
    if not path.exists():
        return {}
    try:
        return {
            kind: [name for name in names if _is_inside(folder, name)]
            for kind, names in json.loads(path.read_text(encoding="utf-8")).items()
        }
    except (ValueError, TypeError, AttributeError):
        raise InputError(
            f"{path} is damaged, so cpmkit cannot tell its own files from yours. "
            "Choose a new folder."
        ) from None
