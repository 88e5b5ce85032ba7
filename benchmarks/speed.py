"""Time cpmkit beside its first release and beside cccpm 0.7.1, each in its own process.

Beside the release: the whole command with its defaults, and a biobank with audit and report.

Beside cccpm, unless a row says otherwise: 500 subjects, 268 nodes, 3 covariates, both inputs
residualized, Pearson, p < 0.01, 10 folds once, and NBS. An analysis is timed after a warm-up call
on a small cohort, without report, figures or audit. Where cccpm is slowest, both sides run fewer
than 1,000 permutations.

cpmkit is timed before and after the other side, and the mean counts. --permutations sets their
number in every row. Memory is read from /proc, so this needs Linux.
"""

import argparse
import compileall
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from benchmarks.cohorts import Cohort, save_abide, save_multisite
from benchmarks.commands import COMMANDS, RELEASE, Command, release_source, whole_abide
from benchmarks.processes import ROOT, ask, ask_cpmkit, measure, peer_python
from benchmarks.scale import BIOBANK
from benchmarks.tables import duration, header, machine, row

PERMUTATIONS = 1000
COMMAND = str(Path(sys.executable).with_name("cpmkit"))


@dataclass(frozen=True)
class Workload:
    label: str
    goal: int | None  # times as fast as the peer
    options: dict[str, Any] = field(default_factory=dict)
    cohort: Cohort | None = field(default_factory=Cohort)  # None is ABIDE
    permutations: int = PERMUTATIONS


STANDARD = Workload("standard", 100)
SMALLER, SMALLER_NAME = Cohort(371, 219), "371 subjects, 219 nodes"
OPTIONS = {
    "binary": Workload("two classes", 60, cohort=replace(SMALLER, classify=True)),
    "threshold": Workload("threshold 0.05", 60, {"threshold": 0.05}, SMALLER),
    "fdr": Workload("FDR 0.05", 60, {"threshold": 0.05, "correction": "fdr_bh"}, SMALLER),
    "tfce": Workload("TFCE", 60, {"subnetwork_test": "tfce"}, SMALLER),
    "nested": Workload(
        "nested: 3 thresholds, 5 inner folds", 50, {"threshold": [0.001, 0.01, 0.05]}, SMALLER, 200
    ),
}
WORKLOADS = {
    "standard": STANDARD,
    **{
        name: replace(each, label=f"{each.label}; {SMALLER_NAME}") for name, each in OPTIONS.items()
    },
    "spearman": Workload("Spearman", 40, {"statistic": "spearman"}),
    "abide-iq": Workload("ABIDE IQ: missing edges, 22 covariate columns", 30, cohort=None),
    "components": Workload("connected components", None, {"connected_components": True}),
    "small": Workload("small: 120 subjects, 100 nodes", None, cohort=Cohort(120, 100)),
    "loo": Workload("leave-one-out, 200 subjects", None, {"cv": "loo"}, Cohort(200), 200),
}
TABLE = [*COMMANDS, "standard", *OPTIONS, "spearman", "abide-iq", "biobank"]
ALONE = ["floor", "missing", "audit", "help", "compile"]


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch

    @cached_property
    def peer(self) -> str:
        return self.arguments.peer_python or peer_python("cccpm")

    @cached_property
    def release(self) -> Path:
        return release_source(self.arguments.release, self.scratch)

    def compare_defaults(self, command: Command) -> None:
        small = save_multisite(self.scratch, 120, 20)
        count = self.arguments.permutations or (20 if self.arguments.quick else PERMUTATIONS)
        if self.arguments.quick:
            study = small
        elif command.abide:
            study = whole_abide(self.arguments.abide, self.scratch)
        else:
            study = save_multisite(self.scratch)

        def run(source: Path) -> dict[str, float]:
            return command.measure(study, source, self.scratch, "--n-permutations", str(count))

        # The warm-up compiles. Edges past one block need a kernel of their own in the release.
        warm_up = small if self.arguments.quick else save_multisite(self.scratch, 120, 310)
        for source in (ROOT / "src", self.release):
            compileall.compile_dir(source, quiet=1)  # as installing does
            command.measure(warm_up, source, self.scratch, "--n-permutations", "20")
        sides = _around(lambda: run(ROOT / "src"), lambda: run(self.release))
        _comparison(command.label, count, RELEASE, command.goal, *sides, "wall")

    def compare_biobank(self) -> None:
        options = {"audit": True, "max_memory": "4GB"}
        job = self.job(Workload("", None, options, BIOBANK))
        job |= {"mmap": True, "out": f"{mkdtemp(dir=self.scratch)}/out"}
        ours, theirs = (
            ask_cpmkit("analysis", job, PYTHONPATH=str(source))
            for source in (ROOT / "src", self.release)
        )
        label = "40,000 subjects with audit and report; peaks without the mapped input"
        _comparison(label, _count(job), RELEASE, 2, ours, theirs, "seconds", "anonymous")

    def job(self, workload: Workload) -> dict[str, Any]:
        cohort, permutations = workload.cohort, workload.permutations
        if self.arguments.quick:
            cohort, permutations = cohort and replace(cohort, n_subjects=40, n_nodes=20), 20
        data = (
            cohort.save(self.scratch) if cohort else save_abide(self.arguments.abide, self.scratch)
        )
        small = replace(cohort or Cohort(missing=0.005), n_subjects=40, n_nodes=20)
        options = workload.options | {"n_permutations": self.arguments.permutations or permutations}
        return {"data": data, "warm_up": small.save(self.scratch), "options": options}

    def standard_seconds(self) -> float:
        """Timed anew beside whatever it is compared with, since a shared machine drifts."""
        return ask_cpmkit("analysis", self.job(STANDARD))["seconds"]

    def compare(self, workload: Workload) -> None:
        job = self.job(workload)
        sides = _around(
            lambda: ask_cpmkit("analysis", job),
            lambda: ask(self.peer, "peer_cccpm", "analysis", job),
        )
        _comparison(workload.label, _count(job), "cccpm", workload.goal, *sides, "seconds")

    def compare_command(self) -> None:
        job = self.job(STANDARD)
        measure(self._command(job["warm_up"], 20))
        ours = measure(self._command(job["data"], job["options"]["n_permutations"]))
        theirs = ask(self.peer, "peer_cccpm", "whole_run", job)
        label = "whole command with report, no audit"
        _comparison(label, _count(job), "cccpm", None, ours, theirs, "wall")

    def _command(self, data: str, permutations: int) -> list[str]:
        flags = "--edge-order upper --target target --covariates c0,c1,c2 --n-repeats 1 --no-audit"
        return [
            *(COMMAND, "run", f"{data}/edges.npy", "--phenotypes", f"{data}/phenotypes.csv"),
            *("--n-permutations", str(permutations), "--out", f"{mkdtemp(dir=self.scratch)}/out"),
            *flags.split(),
        ]

    def floor(self) -> None:
        job = self.job(STANDARD)
        floor = ask_cpmkit("product", job | {"columns": job["options"]["n_permutations"] + 1})
        ratio = self.standard_seconds() / floor["seconds"]
        label = "floor: one float32 product of subjects × edges × permutations"
        row(label, duration(floor["seconds"]), f"the standard analysis takes {ratio:.1f}× this")

    def missing(self) -> None:
        workload = replace(STANDARD, cohort=Cohort(missing=0.005))
        self._beside_standard("0.5% of the values missing, as whole regions", workload)

    def audit(self) -> None:
        self._beside_standard("with the audit", replace(STANDARD, options={"audit": True}))

    def _beside_standard(self, label: str, workload: Workload) -> None:
        seconds = ask_cpmkit("analysis", self.job(workload))["seconds"]
        ratio = seconds / self.standard_seconds()
        row(label, duration(seconds), f"{ratio:.2f}× the standard analysis")

    def help(self) -> None:
        seconds = statistics.median(measure([COMMAND, "--help"])["wall"] for _ in range(5))
        row("`cpmkit --help`", duration(seconds), "median of 5")

    def compile(self) -> None:
        job = self.job(STANDARD)
        command = [self._command(job["warm_up"], 20) for _ in range(2)]
        cache = mkdtemp(dir=self.scratch)
        cold, warm = (measure(each, NUMBA_CACHE_DIR=cache)["wall"] for each in command)
        row("compiling in the first run", duration(cold - warm), "first less second run")


def _count(job: dict[str, Any]) -> int:
    return job["options"]["n_permutations"]


def _around(ours: Callable[[], dict], theirs: Callable[[], dict]) -> tuple[dict, dict]:
    """The mean of our side before and after theirs, since a shared machine drifts."""
    before, between, after = ours(), theirs(), ours()
    return {name: (before[name] + after[name]) / 2 for name in before}, between


def _comparison(
    label: str,
    permutations: int,
    against: str,
    goal: int | None,
    ours: dict,
    theirs: dict,
    clock: str,
    memory: str = "peak",
) -> None:
    ratio = theirs[clock] / ours[clock]
    row(
        label,
        f"{permutations:,}",
        against,
        *(duration(side[clock]) for side in (ours, theirs)),
        f"{ratio:.1f}×",
        f"{goal}×, {'met' if ratio >= goal else 'missed'}" if goal else "",
        *(f"{side[memory]:.2f} GB" for side in (ours, theirs)),
    )


def main() -> None:
    names = [*COMMANDS, *WORKLOADS, "command", "biobank", *ALONE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=names, default=TABLE, help="rows; by default those with a goal"
    )
    parser.add_argument("--release", type=Path, help=f"a checkout of {RELEASE}; else git makes one")
    parser.add_argument("--peer-python", help="a Python that has cccpm; else one is set up")
    parser.add_argument("--abide", type=Path, help="folder of edges.npy and participants.tsv")
    parser.add_argument("--scratch", type=Path, help="keeps the inputs: 13 GB with the biobank")
    parser.add_argument("--permutations", type=int, help="this many in every row, on both sides")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    arguments = parser.parse_args()

    print(machine())
    with TemporaryDirectory() as temporary:
        scratch = (arguments.scratch or Path(temporary)).resolve()
        scratch.mkdir(exist_ok=True)
        bench = Bench(arguments, scratch)
        compared = [name for name in arguments.only if name not in ALONE]
        if compared:
            times = ("cpmkit", "the other", "ratio", "goal")
            header("work", "permutations", "against", *times, "cpmkit peak", "the other's")
        for name in compared:
            if name.startswith("abide") and not arguments.abide:
                row((COMMANDS | WORKLOADS)[name].label, "not run: give --abide", *[""] * 7)
            elif name in COMMANDS:
                bench.compare_defaults(COMMANDS[name])
            elif name in WORKLOADS:
                bench.compare(WORKLOADS[name])
            else:
                getattr(bench, f"compare_{name}")()
        if alone := [name for name in ALONE if name in arguments.only]:
            header("cpmkit alone", "time", "note")
        for name in alone:
            getattr(bench, name)()


if __name__ == "__main__":
    main()
