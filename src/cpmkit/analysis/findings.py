"""Everything that an analysis found. docs/outputs.md describes each table."""

from dataclasses import dataclass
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
)
SIGN_CODES = {"positive": 1, "negative": -1}  # in the column `selected` of `edges`


@dataclass(repr=False, eq=False)
class Findings:
    """Tables always have their columns, and no rows where they do not apply."""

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
    diagnostics: dict[str, pd.DataFrame]
    audit: dict[str, Any]
    run: dict[str, Any]
    atlas: Atlas | None
    model: Model | None

    @property
    def record(self) -> Run:
        return Run.from_dict(self.run)

    @property
    def verdicts(self) -> Audit:
        return Audit.from_dict(self.audit)

    @property
    def headline(self) -> "pd.Series[Any] | None":
        """The row of `scores` that answers the study's question, if there was a target."""
        key = self.run["headline"]
        if key is None:
            return None
        return self.scores[(self.scores[list(key)] == pd.Series(key)).all(axis=1)].iloc[0]
