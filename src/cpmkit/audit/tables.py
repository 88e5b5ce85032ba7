"""The control analyses join the main analysis's tables."""

import pandas as pd

from cpmkit.analysis.findings import Findings


def extend(findings: Findings, **rows: pd.DataFrame) -> None:
    for name, more in rows.items():
        setattr(findings, name, pd.concat([getattr(findings, name), more], ignore_index=True))


def add_nulls(findings: Findings, nulls: pd.DataFrame) -> None:
    """A test with fewer permutations than the main one leaves NaN in the rest."""
    findings.nulls = findings.nulls.join(nulls.drop(columns="permutation"))
