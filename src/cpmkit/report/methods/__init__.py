"""The phrases of each method, in a module with the method's name."""

from collections.abc import Iterator
from importlib import import_module
from typing import Protocol, cast

from cpmkit.analysis.findings import Findings
from cpmkit.methods.base import Method
from cpmkit.methods.cpm.method import CPM
from cpmkit.methods.registry import METHODS


class MethodView(Protocol):
    """What such a module defines."""

    NAME: str  # within a sentence
    CITED: str  # in full, with its sources

    def fitting(self, findings: Findings) -> Iterator[str]:
        """The sentences of Methods on what was learnt from a training set."""

    def caveat(self, findings: Findings) -> str:
        """What a reader would misread in these scores, if anything."""


def method_view(findings: Findings) -> MethodView:
    return cast(MethodView, import_module(f"{__name__}.{_method(findings).name}"))


def selects_edges(findings: Findings) -> bool:
    """Without that, a report has no strengths, stability or anatomy."""
    return _method(findings).selects_edges


def _method(findings: Findings) -> type[Method]:
    return METHODS.get(str(findings.record.options.get("model")), CPM)
