"""Readable names for columns and their levels. They change the words, and no table on disk."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import pandas as pd

from cpmkit.analysis.classes import TABLES_BY_CLASS
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.run import Labels
from cpmkit.analysis.wording import listing
from cpmkit.data.columns import as_labels, label_text
from cpmkit.data.filters import parse_conditions
from cpmkit.errors import InputError, suggest

F = TypeVar("F", bound=Findings)
_NAMES_OF_COLUMNS = ("covariate", "column", "measure")  # in the tables
_FILTER = " the filter "
_RELATIONS = {
    "==": "equal to",
    "=": "equal to",
    "!=": "other than",
    "<": "below",
    "<=": "at most",
    ">": "above",
    ">=": "at least",
    "in": "among",
    "not in": "not among",
}


def check_labels(labels: Mapping[str, str], columns: Iterable[pd.Series]) -> None:
    """Refuse a label that would name nothing. A key is COLUMN or COLUMN:LEVEL."""
    known = []
    for column in columns:
        known.append(str(column.name))
        if any(str(key).startswith(f"{column.name}:") for key in labels):
            known += [_key(column.name, level) for level in as_labels(column)[1]]
    for key, label in labels.items():
        if key not in known:
            raise InputError(
                f"The label for {key!r} names no column of this analysis, and no level as "
                f"COLUMN:LEVEL. {suggest(str(key), known)}"
            )
        if not isinstance(label, str) or not label.strip():
            raise InputError(f"The label for {key!r} is {label!r}. Give it some text.")


def with_labels(findings: F, labels: Mapping[str, str]) -> F:
    """The same findings, with more labels in their record. Nothing is checked."""
    run = findings.record
    return replace(findings, record=replace(run, labels={**run.labels, **labels}))


def columns_of(findings: Findings) -> list[pd.Series]:
    run = findings.record
    target = pd.Series(list(run.classes or ()), name=run.target, dtype=object)
    filters = (reason.partition(_FILTER)[2] for reason in findings.excluded["reason"].unique())
    return [
        target,
        *(column for _, column in findings.subjects.items()),
        *(pd.Series(name=measure) for measure in findings.transfer["measure"]),
        *filtered_columns(filter(None, filters)),
    ]


def filtered_columns(where: Iterable[str]) -> list[pd.Series]:
    """The columns that conditions name, with the values that they name."""
    return [pd.Series(list(own.values), name=own.column) for own in parse_conditions(where)]


def labelled(findings: F) -> F:
    """A copy to show, in which the result's labels stand for its columns and levels."""
    run, labels = findings.record, findings.record.labels
    if not labels:
        return findings

    def name(column: str) -> str:
        return labels.get(column, column)

    def level(column: object, value: object) -> str:
        return labels.get(_key(column, value), label_text(value))

    def role(given: Labels | None) -> Labels | None:
        return given and replace(given, name=given.name and name(given.name))

    def relabel(table: pd.DataFrame) -> pd.DataFrame:
        changed: dict[str, Any] = {
            column: table[column].map(name) for column in _NAMES_OF_COLUMNS if column in table
        }
        if "level" in table and "column" in table:
            changed["level"] = list(map(level, table["column"], table["level"]))
        if "class" in table:
            changed["class"] = table["class"].map(partial(level, run.target))
        return table.assign(**changed)

    covariates = tuple(
        replace(c, name=name(c.name), levels=c.levels and tuple(level(c.name, v) for v in c.levels))
        for c in run.covariates
    )
    site = str(run.options.get("harmonize"))
    record = replace(
        run,
        target=run.target and name(run.target),
        trained_target=run.trained_target and name(run.trained_target),
        classes=run.classes and tuple(level(run.target, value) for value in run.classes),
        covariates=covariates,
        groups=role(run.groups),
        strata=role(run.strata),
        options={**run.options, "harmonize": name(site)} if site in labels else run.options,
        labels={},
    )
    tables: dict[str, Any] = {
        own: relabel(getattr(findings, own)) for own in (*TABLES_BY_CLASS, "transfer")
    }
    reasons = findings.excluded["reason"].map(partial(in_prose, labels=labels))
    return replace(
        findings,
        **tables,
        record=record,
        diagnostics={own: relabel(table) for own, table in findings.diagnostics.items()},
        excluded=findings.excluded.assign(reason=reasons),
    )


def in_prose(reason: str, labels: Mapping[str, str]) -> str:
    """A reason for leaving subjects out, without the syntax of `where` and `exclude`."""
    if lacking := re.fullmatch("missing (?:target|covariate) (.+)", reason):
        return f"missing {labels[lacking[1]]}" if lacking[1] in labels else reason
    how, _, text = reason.partition(_FILTER)
    if not text:
        return "chosen by the authors" if reason == "named in exclude" else reason
    condition = parse_conditions(text)[0]
    column = labels.get(condition.column, condition.column)
    if how != "failing":
        return f"missing {column}"
    values = listing(labels.get(_key(condition.column, own), own) for own in condition.values)
    return f"failing the criterion of {column} {_RELATIONS[condition.relation]} {values}"


def _key(column: object, level: object) -> str:
    return f"{column}:{label_text(level)}"
