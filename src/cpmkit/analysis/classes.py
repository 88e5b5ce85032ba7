"""Findings in which each class has networks of its own."""

from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from cpmkit.analysis.findings import Evidence

Found = TypeVar("Found", bound=Evidence)
TABLES_BY_CLASS = ("predictions", "strengths", "edges", "subnetworks")
SEVERAL = "Each class has networks of its own. Choose one with result.of_class(name)."


def by_class(findings: Found) -> dict[str, Found]:
    """Each class's part of the tables. Where there is one pair of networks, all is under ""."""
    if "class" not in findings.edges:
        return {"": findings}

    def part(label: str) -> Found:
        def own(table: pd.DataFrame) -> pd.DataFrame:
            if "class" not in table:
                return table
            return table[table["class"] == label].drop(columns="class").reset_index(drop=True)

        tables: dict[str, Any] = {name: own(getattr(findings, name)) for name in TABLES_BY_CLASS}
        diagnostics = {name: own(table) for name, table in findings.diagnostics.items()}
        return replace(findings, **tables, diagnostics=diagnostics)

    return {label: part(label) for label in findings.edges["class"].unique()}
