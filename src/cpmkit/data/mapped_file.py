"""Noticing that memory-mapped connectomes were saved again while they were in use."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from cpmkit.data.checksums import checksum
from cpmkit.errors import InputError


def watch_file(connectomes: object) -> Callable[[], None]:
    """A quick check that refuses once the file behind the connectomes, if any, has changed."""
    path = mapped_path(getattr(connectomes, "values", connectomes))
    if path is None or not path.is_file():
        return lambda: None
    changed = InputError(
        f"{path} was written to after cpmkit opened it, so the numbers could mix its old and new "
        "content. No result was saved. Run again, and leave the file as it is until the end."
    )
    before = path.stat()
    recorded = getattr(connectomes, "checksums", {}).get(path.name)
    if recorded and recorded != checksum([path])[path.name]:
        raise changed

    def check() -> None:
        # A file that was deleted, or had another moved onto its name, stays mapped as it was.
        with suppress(FileNotFoundError):
            now = path.stat()
            written = (now.st_mtime_ns, now.st_size) != (before.st_mtime_ns, before.st_size)
            if written and now.st_ino == before.st_ino:
                raise changed

    return check


def mapped_path(values: object) -> Path | None:
    while isinstance(values, np.ndarray):
        if isinstance(values, np.memmap) and values.filename:
            return Path(values.filename)
        values = values.base
    return None
