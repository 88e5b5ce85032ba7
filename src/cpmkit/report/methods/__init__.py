"""The phrases of each method, in a module with the method's name."""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from cpmkit.analysis.findings import Findings


class MethodView(Protocol):
    """What such a module defines."""

    NAME: str  # within a sentence
    CITED: str  # in full, with its sources
    SELECTS_EDGES: bool  # without that, a report has no strengths, stability or anatomy

    def fitting(self, findings: Findings) -> Iterator[str]:
        """The sentences of Methods on what was learnt from a training set."""

    def caveat(self, findings: Findings) -> str:
        """What a reader would misread in these scores, if anything."""


def method_view(findings: Findings) -> MethodView:
    name = findings.record.options.get("method", "cpm")
    return cast(MethodView, import_module(f"{__name__}.{name}"))
