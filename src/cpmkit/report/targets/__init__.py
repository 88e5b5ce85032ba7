"""The figures and phrases of each kind of target, in a module with the kind's name."""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

from cpmkit.analysis.findings import Findings
from cpmkit.report.drawing import Exhibit
from cpmkit.targets import kind_named

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from numpy import ndarray


class TargetView(Protocol):
    """What such a module defines."""

    STRATIFIED_BY: tuple[str, ...]  # what the folds share out evenly
    FURTHER_COLUMNS: str  # that scoring needs besides the target, to end a sentence
    LINEAR_FIT: str  # as Methods names it
    SCORES_NOTE: str  # under the table of all scores
    STRENGTH_READING: str  # may use {direction}, which is "rise" or "fall"

    def coding(self, findings: Findings, verb: str) -> str:
        """A sentence on how the target was coded, or nothing. `verb` is "is" or "was"."""

    def predicted(self, findings: Findings) -> str:
        """What a prediction is of, for an axis."""

    def exhibits(self, findings: Findings) -> Iterator[Exhibit]:
        """The figures that set predictions beside what was observed."""

    def draw(self, findings: Findings, axes: Axes, x: ndarray, y: ndarray, colour: str) -> None:
        """Each subject's value y against their target x."""


def target_view(findings: Findings) -> TargetView:
    kind = kind_named(findings.record.task, findings.record.classes)
    return cast(TargetView, import_module(f"{__name__}.{kind.name}"))
