"""`cpmkit run` with its defaults on multi-site studies, beside an earlier version of cpmkit."""

import subprocess
import sys
import tarfile
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import pandas as pd

from benchmarks.processes import ROOT, measure

RELEASE = "99caf2d"
TRAITS = {"age": "AGE_AT_SCAN", "autism": "DX_GROUP", "sex": "SEX"}


@dataclass(frozen=True)
class Command:
    trait: str
    abide: bool  # else the simulated study
    goal: int  # times as fast as the release

    @property
    def label(self) -> str:
        study = "ABIDE, 116 nodes" if self.abide else "simulated, 392 nodes"
        return f"default command: {study}, {self.trait}"

    def measure(self, study: Path, source: Path, scratch: Path, *flags: str) -> dict[str, float]:
        """Site, motion and the other demographics are covariates, and sites are strata."""
        target = TRAITS[self.trait]
        covariates = [name for name in ("AGE_AT_SCAN", "SEX", "func_mean_fd") if name != target]
        return measure(
            [
                *(sys.executable, "-m", "cpmkit", "run", str(study / "edges.npy")),
                *("--edge-order", "upper", "--phenotypes", str(study / "participants.tsv")),
                *("--target", target, "--covariates", ",".join([*covariates, "SITE_ID"])),
                *("--strata", "SITE_ID", "--out", f"{mkdtemp(dir=scratch)}/out", *flags),
                *(() if self.trait == "age" else ("--positive-class", "1")),
            ],
            PYTHONPATH=str(source),
        )


COMMANDS = {
    "abide-age": Command("age", True, 2),
    "abide-autism": Command("autism", True, 3),
    "abide-sex": Command("sex", True, 3),
    "multisite-age": Command("age", False, 3),
    "multisite-autism": Command("autism", False, 3),
}


def release_source(checkout: Path | None, scratch: Path) -> Path:
    """The release's `src` folder: in a checkout of it, or else taken from git."""
    if not checkout:
        checkout = scratch / RELEASE
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        with tarfile.open(fileobj=BytesIO(archive)) as files:
            files.extractall(checkout, filter="data")
    source = checkout.resolve() / "src"
    if not (source / "cpmkit").is_dir():  # Python would fall back on the installed version
        raise SystemExit(f"{checkout} is no checkout of cpmkit: it has no src/cpmkit.")
    return source


def whole_abide(source: Path, scratch: Path) -> Path:
    """ABIDE without the subject whose file is cut short, so that both versions take the same."""
    folder = scratch / "abide-whole"
    if not folder.exists():
        folder.mkdir()
        edges = np.load(source / "edges.npy")
        table = pd.read_csv(source / "participants.tsv", sep="\t")
        whole = np.isnan(edges).mean(axis=1) <= 0.5
        np.save(folder / "edges.npy", edges[whole])
        table[whole].to_csv(folder / "participants.tsv", sep="\t", index=False)
    return folder
