"""Compiled kernels, and the threads that run them."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import joblib
import numba
import numpy as np
import scipy.linalg  # noqa: F401  Numba multiplies with SciPy's BLAS; load it so it can be limited.
from numba.core import event
from threadpoolctl import ThreadpoolController

from cpmkit.data.memory import slurm_number
from cpmkit.kernels.cache import KernelCache

Item = TypeVar("Item")
Output = TypeVar("Output")

# Worker threads do not inherit this, so work that they share out again simply runs in line.
_pool: ContextVar[ThreadPoolExecutor | None] = ContextVar("pool", default=None)


# Sums may be reordered for SIMD, while NaN keeps its meaning.
_SETTINGS: Any = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile for kernels to call. Leaving out the way in from Python halves the compile time."""
    return numba.njit(**_SETTINGS | {"no_cpython_wrapper": True})(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile to run without the GIL, and cache on disk."""
    compiled = numba.njit(nogil=True, **_SETTINGS)(function)
    if numba.extending.is_jitted(compiled):  # not under NUMBA_DISABLE_JIT
        with suppress(RuntimeError):  # neither the package nor the user's cache can be written
            compiled._cache = KernelCache(compiled)  # type: ignore[attr-defined]
    return compiled


def plain_doubles(values: np.ndarray) -> np.ndarray:
    """C-ordered, writeable float64. A kernel compiles anew for any other kind of array."""
    return np.require(values, np.float64, ["C", "W"])


@contextmanager
def on_compiling(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, when a kernel first turns out not to be in the cache."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._pending = [announce]

    def on_start(self, event: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, event: event.Event) -> None:
        """Only the start matters."""


@cache
def allowed_cores() -> int:
    """The cores that CPU affinity, cgroup limits and Slurm leave to this process."""
    granted = slurm_number("SLURM_CPUS_PER_TASK") or slurm_number("SLURM_CPUS_ON_NODE")
    return min(filter(None, [joblib.cpu_count(), granted]))


def thread_count(n_jobs: int | None) -> int:
    return allowed_cores() if n_jobs in (None, -1) else n_jobs


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Let `parallel_map` use this many threads, each with a single-threaded BLAS."""
    count = thread_count(n_jobs)
    with _libraries().limit(limits=1), ThreadPoolExecutor(count) as pool:
        token = _pool.set(pool if count > 1 else None)
        try:
            yield
        finally:
            _pool.reset(token)


def parallel_map(function: Callable[[Item], Output], items: Sequence[Item]) -> list[Output]:
    pool = _pool.get()
    return list(pool.map(function, items) if pool and len(items) > 1 else map(function, items))


def slices(length: int, width: int) -> list[slice]:
    return [slice(start, min(start + width, length)) for start in range(0, length, width)]
