"""Readable names for columns and their levels. They change the words, and no table on disk."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.run import Labels
from cpmkit.data.columns import as_labels, label_text
from cpmkit.errors import InputError, suggest

F = TypeVar("F", bound=Findings)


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
    return [target, *(column for _, column in findings.subjects.items())]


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

    def reason(text: str) -> str:
        start, *column = text.split(" ", 2)[::2]  # as in "missing covariate age"
        return f"missing {name(column[0])}" if start == "missing" and column else text

    diagnostics = dict(findings.diagnostics)
    if (links := diagnostics.get("covariate_links")) is not None:
        diagnostics["covariate_links"] = links.assign(covariate=links["covariate"].map(name))
    if (errors := diagnostics.get("errors_by")) is not None:
        levels = list(map(level, errors["column"], errors["level"]))
        diagnostics["errors_by"] = errors.assign(column=errors["column"].map(name), level=levels)
    covariates = tuple(
        replace(c, name=name(c.name), levels=c.levels and tuple(level(c.name, v) for v in c.levels))
        for c in run.covariates
    )
    site = run.options.get("harmonize")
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
    excluded = findings.excluded.assign(reason=findings.excluded["reason"].map(reason))
    return replace(findings, record=record, diagnostics=diagnostics, excluded=excluded)


def _key(column: object, level: object) -> str:
    return f"{column}:{label_text(level)}"
