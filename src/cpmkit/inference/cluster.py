"""Batches of permutations on a Dask cluster whose workers may come and go."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cpmkit.errors import InputError
from cpmkit.inference.permutation_test import Statistics
from cpmkit.inference.software import software
from cpmkit.kernels.parallel import threads

if TYPE_CHECKING:
    from distributed import Client, Future

    from cpmkit.inference.batches import Batch, Span

WAITING = "Waiting for a Dask worker"
MOST_FRUITLESS_TRIES = 3
SAME_SOFTWARE = "Install the same versions on every worker as here, and restart the workers."


class Cluster:
    def __init__(self, client: "Client", announce: Callable[[str], None]) -> None:
        self._client, self._announce = client, announce
        # By address and shape. The array is kept too, so that no other takes its place.
        self._sent: dict[object, tuple[Future, np.ndarray]] = {}

    def ready_threads(self) -> int:
        """Wait until there is a worker, check the workers' software, and count their threads."""
        while not (counts := self._client.nthreads()):
            self._announce(WAITING)
            self._client.wait_for_workers(1)
        try:
            with suppress(OSError):  # one has just died; each batch checks its worker again
                self._client.run(_refuse_other_software, software())
        except ImportError as error:
            raise InputError(f"A Dask worker lacks code ({error}). {SAME_SOFTWARE}") from None
        return sum(counts.values())

    def run(self, batch: "Batch", spans: list["Span"]) -> Iterator[tuple["Span", Statistics]]:
        """Dask reruns a dead worker's batches, but cancels them if the edges died with it."""
        from distributed import KilledWorker

        left, fruitless = list(spans), 0
        while left and fruitless < MOST_FRUITLESS_TRIES:
            fruitless += 1
            try:
                for span, statistics in self._submit(batch, left):
                    left.remove(span)
                    fruitless = 0
                    yield span, statistics
            except (CancelledError, KilledWorker, TimeoutError):
                self._sent.clear()
                self.ready_threads()
        if left:
            raise InputError(
                "The Dask workers keep dying or losing their data before a batch is done. Their "
                "logs say why. If it is memory, give them more, or lower max_memory."
            )

    def _submit(self, batch: "Batch", spans: list["Span"]) -> Iterator[tuple["Span", Statistics]]:
        from distributed import as_completed

        client, values = self._client, batch.sample.values
        place = (values.ctypes.data, values.shape)
        if place not in self._sent:
            self._sent[place] = client.scatter([values], broadcast=True, hash=False)[0], values
        light = replace(batch, sample=replace(batch.sample, values=values[:0]))
        [shared] = client.scatter([light], broadcast=True, hash=False)
        arguments = software(), shared, self._sent[place][0]
        futures = {client.submit(_run_alone, *arguments, *span, pure=False): span for span in spans}
        try:
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            client.cancel([*futures, shared])


def _refuse_other_software(expected: Mapping[str, str]) -> None:
    for name, own in software().items():
        if own != expected.get(name):
            raise InputError(
                f"A Dask worker has {name} {own}, but this process has {expected.get(name)}. "
                f"{SAME_SOFTWARE}"
            )


def _run_alone(
    expected: Mapping[str, str], batch: "Batch", values: np.ndarray, start: int, stop: int
) -> Statistics:
    _refuse_other_software(expected)  # a worker may have joined since the start
    batch = replace(batch, sample=replace(batch.sample, values=values))
    with threads(1):  # the worker's own threads run the other batches
        return batch(start, stop)
