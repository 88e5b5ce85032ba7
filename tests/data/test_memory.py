import os
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from cpmkit.data.memory import available_bytes, check_memory
from cpmkit.errors import InputError
from cpmkit.kernels.parallel import allowed_cores


@pytest.mark.skipif(not psutil.LINUX, reason="limits are read on Linux only")
def test_a_limit_on_the_process_counts(monkeypatch):
    limit = psutil.Process().memory_info().vms + 10**9
    monkeypatch.setattr(psutil.Process, "rlimit", lambda self, resource: (limit, limit))
    assert available_bytes() < 1.1e9
    with pytest.raises(InputError, match=r"Reading big\.mat takes 2\.0 GB"):
        check_memory(2 * 10**9, "big.mat")


@pytest.mark.skipif(not psutil.LINUX, reason="limits are read on Linux only")
@pytest.mark.parametrize(
    "job",
    [{"SLURM_MEM_PER_NODE": "4096"}, {"SLURM_MEM_PER_CPU": "1024", "SLURM_CPUS_ON_NODE": "4"}],
)
def test_a_slurm_job_without_cgroups_plans_for_its_own_memory(job, monkeypatch):
    def absent(path):
        raise FileNotFoundError(path)

    monkeypatch.setattr(Path, "read_text", absent)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=10**12))
    monkeypatch.setattr(os, "environ", {"SLURM_MEM_PER_NODE": "0"})  # all of the node's
    assert available_bytes() == 10**12
    monkeypatch.setattr(os, "environ", job)
    assert 4 * 2**30 - psutil.Process().memory_info().rss <= available_bytes() < 4 * 2**30


@pytest.mark.parametrize(
    ("job", "cores"),
    [
        ({}, 64),
        ({"SLURM_CPUS_ON_NODE": "8"}, 8),
        ({"SLURM_CPUS_ON_NODE": "8", "SLURM_CPUS_PER_TASK": "2"}, 2),
    ],
)
def test_a_slurm_job_uses_its_own_cores(job, cores, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr(os, "environ", job)
    assert allowed_cores.__wrapped__() == cores
