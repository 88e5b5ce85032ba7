"""Run batches of permutations: here or on a cluster, with progress, and resumably."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar, Protocol

import numpy as np

from cpmkit.inference.checkpoint import Checkpoint
from cpmkit.inference.cluster import Cluster
from cpmkit.inference.permutation_test import Statistics
from cpmkit.kernels.sample import Sample
from cpmkit.progress import Progress

Span = tuple[int, int]
NO_CHECKPOINT = "No checkpoint is kept: an option holds code that may change between runs"


class Batch(Protocol):
    """A dataclass that, when called, runs permutations `start` to `stop` − 1 on its sample."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def sample(self) -> Sample: ...

    def __call__(self, start: int, stop: int) -> Statistics: ...


@dataclass(frozen=True)
class Runner:
    progress: Progress | None = None
    client: Any = None  # a dask.distributed.Client
    checkpoint: Path | None = None
    fingerprint: str | None = None  # of all that shapes the batches; None if that cannot be told
    check_inputs: Callable[[], None] = lambda: None  # raises if they have changed meanwhile

    def report(self, stage: str, done: int, total: int, seconds_left: float | None = None) -> None:
        if self.progress:
            self.progress(stage, done, total, seconds_left)

    def run(
        self,
        stage: str,
        batch: Batch,
        total: int,
        size: int,
        expected_seconds: float | None = None,
        first: Callable[[int, int], Statistics] | None = None,
    ) -> Statistics:
        """The statistics of permutations 0 to `total` − 1. `stage` names them, also on disk.

        `first` stands in for `batch` on the first span that is run in this process.
        """
        store = self._store(stage)
        finished = store.load() if store else {}
        done = resumed = sum(stop - start for start, stop in finished)
        if resumed:
            stage += f" (resumed after {resumed})"
        if self.client:
            size = min(size, -(-total // self._cluster.ready_threads()))
        spans = _remaining(sorted(finished), total, size)
        self.report(stage, done, total, expected_seconds and expected_seconds * (1 - done / total))
        began = perf_counter()
        here = ((span, (first if first and span == spans[0] else batch)(*span)) for span in spans)
        results = self._cluster.run(batch, spans) if self.client else here
        for span, statistics in results:
            self.check_inputs()
            finished[span] = statistics
            if store:
                store.save(span, statistics)
            done += span[1] - span[0]
            self.report(
                stage, done, total, (perf_counter() - began) * (total - done) / (done - resumed)
            )
        ordered = [finished[span] for span in sorted(finished)]
        return {name: np.concatenate([part[name] for part in ordered]) for name in ordered[0]}

    @cached_property
    def _cluster(self) -> Cluster:
        return Cluster(self.client, lambda stage: self.report(stage, 0, 1))

    def _store(self, stage: str) -> Checkpoint | None:
        if self.checkpoint is None:
            return None
        if self.fingerprint is None:
            self.report(NO_CHECKPOINT, 1, 1)
            return None
        return Checkpoint(self.checkpoint, self.fingerprint, stage)


def _remaining(finished: list[Span], total: int, size: int) -> list[Span]:
    """The gaps between finished spans, each cut into even batches of at most `size`."""
    spans: list[Span] = []
    start = 0
    for stop, resume in [*finished, (total, total)]:
        bounds = (
            np.linspace(start, stop, -(-(stop - start) // size) + 1).round().astype(int).tolist()
        )
        spans += pairwise(bounds)
        start = resume
    return spans
