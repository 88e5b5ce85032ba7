"""Digests of the input files, for the record of a run."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import xxhash


def checksum(paths: Sequence[Path]) -> dict[str, str]:
    """One entry for a file, or for several files' bytes in turn. `xxh128sum` gives the same."""
    if not paths:
        return {}
    digest = xxhash.xxh3_128()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)  # type: ignore[arg-type,return-value]
    name = paths[0].name + (f" and {len(paths) - 1:,} more" if len(paths) > 1 else "")
    return {name: f"xxh128:{digest.hexdigest()}"}
