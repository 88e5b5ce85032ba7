"""Everything that an analysis found. docs/outputs.md describes each table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

import pandas as pd

from cpmkit.analysis.model import Model
from cpmkit.analysis.run import Run
from cpmkit.analysis.verdicts import Audit
from cpmkit.data.atlas import Atlas

TABLES = (
    "scores",
    "fold_scores",
    "predictions",
    "strengths",
    "edges",
    "subnetworks",
    "stability",
    "differences",
    "nulls",
    "subjects",
    "excluded",
    "transfer",
)
TRANSFER_COLUMNS = ["measure", "metric", "value", "ci_low", "ci_high", "p_value", "n"]
SIGN_CODES = {"positive": 1, "negative": -1}  # in the column `selected` of `edges`

Tables = Mapping[str, pd.DataFrame]  # by name


@dataclass(frozen=True, repr=False, eq=False)
class Evidence:
    """What an audit judges. A table that does not apply has its columns, and no rows."""

    scores: pd.DataFrame
    fold_scores: pd.DataFrame
    predictions: pd.DataFrame
    strengths: pd.DataFrame
    edges: pd.DataFrame
    subnetworks: pd.DataFrame
    stability: pd.DataFrame
    differences: pd.DataFrame
    nulls: pd.DataFrame
    subjects: pd.DataFrame
    excluded: pd.DataFrame
    diagnostics: Tables
    record: Run
    atlas: Atlas | None
    transfer: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=TRANSFER_COLUMNS), kw_only=True
    )

    @property
    def run(self) -> dict[str, Any]:
        """The content of run.json."""
        return self.record.as_dict()

    @property
    def headline(self) -> "pd.Series[Any] | None":
        """The row of `scores` that answers the study's question, if there was a target."""
        key = self.record.headline
        if key is None:
            return None
        return self.scores[(self.scores[list(key._fields)] == list(key)).all(axis=1)].iloc[0]


@dataclass(frozen=True, repr=False, eq=False)
class Findings(Evidence):
    verdicts: Audit
    model: Model | None


def extended(evidence: Evidence, diagnostics: Tables, *controls: Tables) -> Evidence:
    """With more diagnostics, and with what control analyses add to the tables."""
    tables: dict[str, Any] = {name: getattr(evidence, name) for name in TABLES}
    for control in controls:
        for name, more in control.items():
            if name == "nulls":  # columns; a test with fewer permutations leaves NaN below
                tables[name] = tables[name].join(more.drop(columns="permutation"))
            else:
                tables[name] = pd.concat([tables[name], more], ignore_index=True)
    return replace(evidence, **tables, diagnostics={**evidence.diagnostics, **diagnostics})


def concluded(evidence: Evidence, verdicts: Audit, model: Model | None, began: float) -> Findings:
    """The end of a run, which began at this `perf_counter`."""
    record = replace(evidence.record, seconds=round(perf_counter() - began, 2))
    return Findings(**vars(replace(evidence, record=record)), verdicts=verdicts, model=model)
