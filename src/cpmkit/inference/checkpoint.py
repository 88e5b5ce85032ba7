"""Finished batches on disk, so that an interrupted run can go on."""

import os
import re
from pathlib import Path
from uuid import uuid4

import numpy as np

from cpmkit.inference.permutation_test import Statistics


class Checkpoint:
    """A file per batch. Its name holds the run's fingerprint, so other runs' files are ignored."""

    def __init__(self, folder: Path, fingerprint: str, stage: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.prefix = "-".join([fingerprint, *re.findall(r"\w+", stage.lower())])

    def load(self) -> dict[tuple[int, int], Statistics]:
        """Finished spans. They may be damaged, or overlap if two runs have shared the folder."""
        paths = {
            (int(found[1]), int(found[2])): path
            for path in self.folder.iterdir()
            if (found := re.fullmatch(rf"{self.prefix}\.(\d+)\.(\d+)\.npz", path.name))
        }
        finished, end = {}, 0
        for span in sorted(paths):
            if span[0] >= end and (statistics := _read(paths[span])):
                finished[span], end = statistics, span[1]
        return finished

    def save(self, span: tuple[int, int], statistics: Statistics) -> None:
        path = self.folder / f"{self.prefix}.{span[0]}.{span[1]}.npz"
        partial = path.with_suffix(f".{uuid4().hex}.partial")
        with partial.open("wb") as file:
            np.savez(file, names=list(statistics), values=list(statistics.values()))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def _read(path: Path) -> Statistics | None:
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(zip(arrays["names"].tolist(), arrays["values"], strict=True))
    except Exception:  # a damaged archive raises many types, and its batch is simply run again
        return None
