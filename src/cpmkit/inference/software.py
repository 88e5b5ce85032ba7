"""Which code computes the permutations. Batches from other code are never mixed in."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import xxhash

PACKAGES = ("cpmkit", "numpy", "scipy", "numba", "pandas", "scikit-learn")

# An editable install changes under one version number. Read on import, with the code itself.
SOURCES = xxhash.xxh3_64_hexdigest(
    "".join(
        sorted(path.read_text("utf-8") for path in Path(__file__).parents[1].rglob("[!.]*.py"))
    ).encode()
)


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in PACKAGES}}


def software() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return versions() | {"python": python, "cpmkit's source": SOURCES}
