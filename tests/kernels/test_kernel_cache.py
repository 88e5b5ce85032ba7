"""The cache leans on Numba's internals. If these fail after an upgrade, see kernel_cache.py."""

import errno
import importlib
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import cpmkit
from cpmkit.kernels import cache as kernel_cache

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

SOURCES = {
    "__init__": "",
    "constants": "SCALE = 2\nSHIFT = 0\nUNUSED = 0\n",
    "shapes": "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')\n",
    "helpers": """
from numba.extending import intrinsic
from cpmkit.kernels.parallel import helper
from toy.constants import SCALE

@intrinsic
def combine(context, a, b):
    return a(a, b), lambda context, builder, signature, values: builder.add(*values)

@helper
def scaled(x, extra=0):
    return combine(x * SCALE, 1) + extra
""",
    "main": """
from cpmkit.kernels.parallel import kernel
from toy import constants
from toy.helpers import scaled

@kernel
def answer(pair):
    return scaled(pair.a) + constants.SHIFT
""",
}


class Toy:
    """A package with one kernel, imported afresh for each call."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        for name, text in SOURCES.items():
            (folder / f"{name}.py").write_text(text)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        path.write_text(path.read_text().replace(old, new))

    def load(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "toy"]:
            del sys.modules[name]
        pair = importlib.import_module("toy.shapes").Pair(a=10, b=100)
        return importlib.import_module("toy.main").answer, pair

    def call(self):
        """The kernel's answer, and whether it came from the cache."""
        answer, pair = self.load()
        return answer(pair), bool(answer.stats.cache_hits)

    def entries(self):
        return list(Path(self.load()[0].stats.cache_path).glob("*.nbc"))


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    package = Toy(tmp_path / "toy")
    monkeypatch.syspath_prepend(tmp_path)
    assert package.call() == (21, False)
    return package


def test_numba_still_uses_our_cache(toy):
    moved = "Numba's caching has changed: adapt cpmkit.kernels.cache"
    assert [path.name.partition("-")[0] for path in toy.entries()] == ["answer"], moved
    assert toy.call() == (21, True), moved


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("helpers", "SCALE, 1", "SCALE, 5"), 25),
        (("helpers", "extra=0", "extra=7"), 28),
        (("helpers", "builder.add", "builder.sub"), 19),
        (("constants", "SCALE = 2", "SCALE = 3"), 31),
        (("constants", "SHIFT = 0", "SHIFT = 1"), 22),
        (("shapes", "a b", "b a"), 21),
    ],
    ids=["helper", "default", "intrinsic", "constant", "attribute", "fields"],
)
def test_an_edit_in_another_file_reaches_the_kernel(toy, edit, expected):
    toy.edit(*edit)
    assert toy.call() == (expected, False)


def test_an_edit_that_the_kernel_does_not_see_costs_no_compilation(toy):
    toy.edit("constants", "UNUSED = 0", "UNUSED = 1")
    toy.edit("main", "@kernel", "# A comment.\n@kernel")
    assert toy.call() == (21, True)


def test_code_imported_before_an_edit_is_not_stored_as_the_new_code(toy):
    toy.edit("helpers", "SCALE, 1", "SCALE, 2")
    answer, pair = toy.load()
    toy.edit("helpers", "SCALE, 2", "SCALE, 3")
    assert answer(pair) == 22
    assert toy.call() == (23, False)


@pytest.mark.parametrize("kept", [0, 10, -1])
def test_a_cut_off_entry_is_replaced(toy, kept):
    [entry] = toy.entries()
    entry.write_bytes(entry.read_bytes()[:kept])
    assert [toy.call(), toy.call()] == [(21, False), (21, True)]


def test_kernels_run_on_a_full_disk(toy, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    toy.edit("constants", "SCALE = 2", "SCALE = 3")
    monkeypatch.setattr(Path, "write_bytes", full)
    assert toy.call() == (31, False)


def test_the_oldest_entries_make_room(toy, monkeypatch):
    monkeypatch.setattr(kernel_cache, "MOST_FILES", 1)
    os.utime(toy.entries()[0], (0, 0))
    toy.edit("constants", "SCALE = 2", "SCALE = 3")
    assert [toy.call(), toy.call()] == [(31, False), (31, True)]
    assert len(toy.entries()) == 1


def entry_names():
    for package in ("kernels", "methods", "nulls", "inference"):
        folder = Path(cpmkit.__file__).parent / package
        for module in pkgutil.walk_packages([str(folder)], f"cpmkit.{package}."):
            for value in vars(importlib.import_module(module.name)).values():
                if isinstance(cache := getattr(value, "_cache", None), kernel_cache.KernelCache):
                    yield cache._path((), value.targetctx.codegen()).name


def test_another_process_finds_the_entries_of_every_kernel():
    script = f"import runpy; print(*runpy.run_path({__file__!r})['entry_names']())"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert len(output.split()) > 20
    assert output.split() == list(entry_names())
