"""What the analyses of several targets found. docs/many-targets.md describes the tables."""

import pickle
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from cpmkit.analysis.findings import TABLES, Findings

COLUMNS = ["target", "n", "metric", "value", "ci_low", "ci_high", "p_value", "p_fwer", "q_fdr"]
BULKY = (*TABLES, "diagnostics")


@dataclass(frozen=True, repr=False, eq=False)
class Packed:
    """Findings with their tables compressed, so that dozens fit in memory. Never written out."""

    tables: bytes
    rest: Mapping[str, Any]

    @classmethod
    def of(cls, findings: Findings) -> Self:
        rest = dict(vars(findings))
        tables = {name: rest.pop(name) for name in BULKY}
        return cls(zlib.compress(pickle.dumps(tables), level=1), rest)

    def changed(self, change: Callable[[Findings], Findings]) -> Self:
        """The change must leave the tables as they are."""
        findings = change(self.open())
        return replace(self, rest={name: getattr(findings, name) for name in self.rest})

    def open(self) -> Findings:
        return Findings(**pickle.loads(zlib.decompress(self.tables)), **self.rest)


@dataclass(frozen=True, repr=False, eq=False)
class ManyFindings:
    table: pd.DataFrame  # a row for each target, analysed or not
    likeness: pd.DataFrame  # a, b, r: the correlation of two targets' edge maps
    transfer: pd.DataFrame  # each target's `transfer`, with the column `target`
    failed: Mapping[str, str]  # why a target was not analysed
    _packed: Mapping[str, Packed]

    def findings(self, target: str) -> Findings:
        return self._packed[target].open()

    def changed(self, change: Callable[[Findings], Findings]) -> Self:
        """A copy with a change to each target's record or verdicts."""
        return replace(self, _packed={n: p.changed(change) for n, p in self._packed.items()})

    @property
    def analysed(self) -> list[str]:
        return list(self._packed)

    def outcome(self, target: str) -> str:
        """The code of its finding. See docs/audit.md."""
        return str(self._packed[target].rest["verdicts"].finding.outcome)
