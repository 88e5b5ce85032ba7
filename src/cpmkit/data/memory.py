"""The memory that this process may still use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from cpmkit.errors import InputError

WORTH_CHECKING = 50_000_000  # bytes; asking the system takes longer than reading a small file


def available_bytes() -> float:
    """Free memory, or less under the limit of a container, a Slurm job or `ulimit -v`."""
    return _within_limits(psutil.virtual_memory().available)


def _within_limits(n_bytes: float) -> float:
    process = psutil.Process()
    limits = [n_bytes]
    if psutil.LINUX:
        if (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
        used = process.memory_info().rss - process.memory_info().shared
        limits += [limit - used for limit in (*_cgroup_limits(), *_slurm_limits())]
    return max(min(limits), 1)


def _cgroup_limits() -> Iterator[int]:
    with suppress(OSError):  # not every kernel or sandbox has cgroups
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            for folder in (Path(group), *Path(group).parents):
                for name in ("memory.max", "memory.limit_in_bytes"):
                    path = Path(f"/sys/fs/cgroup/{controller}{folder}/{name}")
                    if path.is_file() and (text := path.read_text().strip()).isdigit():
                        yield int(text)


def _slurm_limits() -> Iterator[int]:
    """A cluster without cgroups tells a job its share in the environment, in MiB."""
    per_cpu = slurm_number("SLURM_MEM_PER_CPU") * (slurm_number("SLURM_CPUS_ON_NODE") or 1)
    if mebibytes := slurm_number("SLURM_MEM_PER_NODE") or per_cpu:
        yield mebibytes * 2**20


def slurm_number(name: str) -> int:
    """0 where Slurm sets no such limit."""
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def check_memory(n_bytes: int, what: object) -> None:
    """Refuse, before loading, what could not fit even if other programs made room."""
    if n_bytes < WORTH_CHECKING:
        return
    if n_bytes > (most := _within_limits(psutil.virtual_memory().total)):
        raise InputError(
            f"Reading {what} takes {n_bytes / 1e9:,.1f} GB, but this process may use only "
            f"{most / 1e9:,.1f} GB. Ask for more memory, or save subjects × edges as .npy, "
            "which is memory-mapped."
        )
