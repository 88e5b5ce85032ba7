"""Transfer inside the folds: to other measures, and to another scan of the same people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import TRANSFER_COLUMNS, Findings
from cpmkit.data.alignment import matching_columns
from cpmkit.data.columns import as_labels, is_missing, is_mostly_numbers
from cpmkit.data.connectomes import Connectomes
from cpmkit.data.pairing import Side, pair, rows_by_label
from cpmkit.errors import InputError
from cpmkit.inference.transfer import Link, Trained, added_by_edges, link
from cpmkit.kernels.parallel import slices, threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Method
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.metrics import pool
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.study.build import MIN_SUBJECTS, Study
from cpmkit.study.sample import sample_of
from cpmkit.study.splits import Fold, make_splits
from cpmkit.targets import Target, code_target

TEST_CONNECTOMES = "test connectomes"
FOLDS_AT_ONCE = 16
BY_ORDER = "If both are in one order, pass both as arrays."


@dataclass(frozen=True)
class Measure:
    name: str
    values: np.ndarray  # per included subject; NaN where missing
    kind: Target | None  # None if too few subjects have it, or it does not vary

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        name, known = str(column.name), ~np.asarray(is_missing(column))
        values = np.where(known, 0.0, np.nan)
        n_values = len(as_labels(column[known])[1])
        if n_values < 2 or known.sum() < MIN_SUBJECTS:
            return cls(name, values, None)
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        if n_values > 2 and (is_category or not is_mostly_numbers(column[known])):
            raise InputError(
                f"also_predict takes numbers or two classes, but {name!r} has {n_values} classes. "
                "Merge some, or leave it out."
            )
        coding = Options(target_type="binary" if n_values == 2 else "continuous")
        values[known], kind = code_target(column[known], coding)
        return cls(name, values, kind)


@dataclass(frozen=True)
class Transfer:
    """What the folds' models are tried on. Making it refuses bad input, before the long work."""

    study: Study
    measures: list[Measure]
    scans: Sample | None  # the test connectomes; a subject without one has row −1
    checksums: dict[str, str]  # of their files

    @classmethod
    def of(cls, study: Study, test_connectomes: Connectomes | None) -> Self:
        if len(study.measures.columns) and study.kind.width > 1:
            raise InputError(
                f"also_predict needs one prediction for each subject, but {study.target_name!r} "
                "has one for each class. Keep two classes, or drop also_predict."
            )
        scans = None if test_connectomes is None else _paired(study, test_connectomes)
        measures = [Measure.of(column) for _, column in study.measures.items()]
        return cls(study, measures, scans, test_connectomes.checksums if test_connectomes else {})

    def added_to(self, findings: Findings, options: Options) -> Findings:
        if not self.measures and self.scans is None:
            return findings
        with threads(options.n_jobs):
            table = self.table(options)
        record = replace(
            findings.record,
            notes=(*findings.record.notes, *self._notes()),
            checksums={**self.checksums, **findings.record.checksums},
        )
        return replace(findings, transfer=table, record=record)

    def table(self, options: Options) -> pd.DataFrame:
        study, targets = self.study, self.study.target[None]
        sample, method = prepare(study, options)
        folds, variants = (
            make_splits(study, method.options).folds,
            method.variants(sample.has_covariates),
        )
        fits = method.fit(sample, folds, targets, variants).fits
        trained = Trained.of(pool(sample, folds, fits, targets, variants), sample, study.target)
        tried = [(measure, trained.added) for measure in self.measures]
        if self.scans is not None:
            predictors = _predictors(method, sample, folds, targets)
            for fold, fit, predictor in zip(folds, fits, predictors, strict=True):
                if (scanned := self.scans.rows[fold.test] >= 0).any():
                    held_out = self.scans.subset(fold.test[scanned])
                    fit.predictions[..., scanned] = predictor.predict(held_out)[1]
            added = added_by_edges(pool(sample, folds, fits, targets, variants), sample.n_subjects)
            added[:, self.scans.rows < 0] = np.nan
            tried.append((Measure(TEST_CONNECTOMES, study.target, study.kind), added))
        metric = "partial_r" if sample.has_covariates or sample.strata is not None else "r"
        rows = []
        for measure, added in tried:
            known, found = np.flatnonzero(~np.isnan(measure.values + added[0])), Link()
            if measure.kind and len(known) >= MIN_SUBJECTS and np.ptp(measure.values[known]):
                part, values = _part(sample, known, measure.kind), measure.values[known]
                found = link(added[:, known], values, part, trained.subset(known), options)
            rows.append((measure.name, metric, *found, len(known)))
        return pd.DataFrame(rows, columns=TRANSFER_COLUMNS)

    def _notes(self) -> list[str]:
        notes = []
        for measure in self.measures:
            if measure.kind is None:
                notes.append(f"{measure.name} has too few values to relate the predictions to.")
            elif len(np.unique(measure.values[~np.isnan(measure.values)])) == 2:
                label = measure.kind.label(1)
                notes.append(f"A positive transfer to {measure.name} points to its class {label}.")
        return notes


def _predictors(
    method: Method, sample: Sample, folds: Sequence[Fold], targets: np.ndarray
) -> Iterator[Predictor]:
    """Each fold's model, which only a fold that tests nobody keeps."""
    for part in slices(len(folds), FOLDS_AT_ONCE):
        keeping = [replace(fold, test=fold.test[:0]) for fold in folds[part]]
        for fit in method.fit(
            sample, keeping, targets, method.variants(sample.has_covariates)
        ).fits:
            assert fit.predictor is not None
            yield fit.predictor


def _part(sample: Sample, positions: np.ndarray, kind: Target) -> Sample:
    def from_zero(codes: np.ndarray | None) -> np.ndarray | None:
        return None if codes is None else np.unique(codes, return_inverse=True)[1]

    part = sample.subset(positions)
    return replace(part, kind=kind, groups=from_zero(part.groups), strata=from_zero(part.strata))


def _paired(study: Study, scans: Connectomes) -> Sample:
    own, name = study.connectomes, f"the {TEST_CONNECTOMES}"
    columns = matching_columns(scans.layout, own.layout, name, "the connectomes")
    rows = _rows(study, scans)
    usable = scans.missing[0] <= scans.layout.n_edges / 2
    usable[list(scans.left_out)] = False
    rows = np.where(usable[rows], rows, -1)
    if (count := np.count_nonzero(rows >= 0)) < MIN_SUBJECTS:
        raise InputError(
            f"Only {count} of the subjects have a test connectome, and it takes at least "
            f"{MIN_SUBJECTS}. For other people, use apply."
        )
    values = scans.values if columns is None else scans.values.take(columns, axis=1)
    return replace(sample_of(study), values=values, rows=rows)


def _rows(study: Study, scans: Connectomes) -> np.ndarray:
    """Each included subject's row among the test connectomes, or −1."""

    def side(name: str, connectomes: Connectomes) -> Side | None:
        labels = Side(name, connectomes.ids or (), connectomes.id_source)
        return labels if labels.labels and not labels.counts_rows() else None

    own, theirs = side("the connectomes", study.connectomes), side("the test connectomes", scans)
    n_own, n_theirs = len(study.connectomes.values), len(scans.values)
    if own is None and theirs is None:
        if n_own != n_theirs:
            raise InputError(
                f"There are {n_own:,} connectomes, but {n_theirs:,} test connectomes. Give one "
                "for each, or label both with subject IDs."
            )
        return study.rows
    spelling = pair(own, theirs, BY_ORDER) if own and theirs else None
    if own is None or theirs is None or spelling is None:
        raise InputError(
            f"There are IDs on {own or theirs} only, so the two scans cannot be paired. Label "
            f"both with subject IDs. {BY_ORDER}"
        )
    return rows_by_label(own, theirs, spelling, "Average each person's runs.")[study.rows]
