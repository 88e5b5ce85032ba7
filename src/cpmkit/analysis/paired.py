"""One result's score less another's, on the subjects whom both held out.

Folds are no independent samples. So the two scores get the resamples of their intervals, from one
seed, which pairs them. benchmarks/comparison.py measures the level and the power.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtr, stdtrit

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.run import Labels
from cpmkit.analysis.validation import Estimates
from cpmkit.data.columns import as_labels, label_text
from cpmkit.data.covariates import Covariates
from cpmkit.data.ids import pair_ids
from cpmkit.errors import InputError
from cpmkit.inference.intervals import Z_95, count_resampled, interval
from cpmkit.kernels.sample import Sample
from cpmkit.methods.linear import CONNECTOME, COVARIATES, FULL
from cpmkit.methods.metrics import HeldOut, Key
from cpmkit.study.build import MIN_SUBJECTS
from cpmkit.targets import kind_named

UNPAIRED = "To set them side by side without a test, pass paired=False (--no-paired)."
SEED = 0


class Difference(NamedTuple):
    difference: float
    ci_low: float
    ci_high: float
    p_value: float
    n: int


class Resampled(NamedTuple):
    value: float
    drawn: np.ndarray
    n_units: int

    @classmethod
    def of(cls, repeats: list[HeldOut], sample: Sample, key: Key) -> "Resampled":
        estimates = Estimates.of(repeats, sample, SEED)
        value, drawn = estimates.values[key], estimates.resampled[key]
        if np.isnan(value) and key.measure.scale == "correlation":  # a model without edges
            value, drawn = 0.0, np.zeros_like(drawn)
        return cls(value, drawn, count_resampled(repeats, sample))

    def less(self, other: "Resampled", metric: str) -> tuple[float, float, float, float]:
        """The difference, the bounds of its interval, and its p-value."""
        difference, drawn = self.value - other.value, self.drawn - other.drawn
        low, high = interval(difference, drawn, metric, difference=True)
        n_units = min(self.n_units, other.n_units)
        p = np.nan if np.isnan(low) else _p_value(drawn[np.isfinite(drawn)], n_units)
        return difference, low, high, p


@dataclass(frozen=True)
class Tested:
    """A result's held-out subjects. Both tables are indexed by ID and by the number of the scan."""

    name: str
    findings: Findings
    subjects: pd.DataFrame
    predictions: pd.DataFrame

    @classmethod
    def of(cls, name: str, findings: Findings) -> Self:
        def by_scan(table: pd.DataFrame, *within: str) -> pd.DataFrame:
            scan = table.groupby(["subject", *within], observed=True).cumcount()
            return table.set_index([table["subject"].map(label_text).rename("id"), scan])

        table = findings.predictions
        table = by_scan(table[table["network"].isin(["both", "none"])], "repeat", "model")
        subjects = by_scan(findings.subjects)
        return cls(name, findings, subjects[subjects.index.isin(table.index)], table)

    def spelt_like(self, other: Self) -> Self:
        """With the other's spelling of the IDs, such as sub-007 for 7."""
        ids = (each.subjects.index.unique("id") for each in (self, other))
        spelling = pair_ids(*ids)
        return replace(
            self,
            subjects=self.subjects.rename(index=spelling, level="id"),
            predictions=self.predictions.rename(index=spelling, level="id"),
        )

    def codes(self, labels: Labels | None, shared: pd.Index) -> np.ndarray | None:
        return None if labels is None else as_labels(self.subjects.loc[shared, labels.name])[0]

    def sample(self, shared: pd.Index, groups: np.ndarray) -> Sample:
        """Without edges. Of the covariates it has the categories, which may be held-out sites."""
        run, count = self.findings.record, len(shared)
        names = tuple(each.name for each in run.covariates if each.levels)
        coded = [as_labels(self.subjects.loc[shared, name]) for name in names]
        values = np.reshape([codes for codes, _ in coded], (-1, count)).T.astype(float)
        levels = tuple(levels for _, levels in coded)
        return Sample(
            np.empty((count, 0)),
            np.arange(count),
            Covariates(values, names, levels, (False,) * len(names)),
            kind_named(run.task, run.classes),
            groups=groups,
            strata=self.codes(run.strata, shared),
        )

    def repeats(self, shared: pd.Index, sample: Sample) -> list[HeldOut]:
        variants = (
            (CONNECTOME, COVARIATES, FULL) if self.findings.record.covariates else (CONNECTOME,)
        )
        repeats = []
        for _, rows in self.predictions[self.predictions.index.isin(shared)].groupby("repeat"):
            parts = [rows[rows["model"] == variant.model] for variant in variants]
            first, subjects = parts[0], shared.get_indexer(parts[0].index)
            held = HeldOut(
                subjects,
                np.unique(first["fold"], return_inverse=True)[1],
                None if sample.strata is None else sample.strata[subjects],
                np.array([first["observed"]], float),
                np.array([first["baseline"]], float),
                np.array([[part["predicted"]] for part in parts], float),
                variants,
                sample.kind,
            )
            repeats.append(held)
        return repeats


def paired_difference(a: Tested, b: Tested, key: Key) -> Difference:
    _check_numbering(a, b)
    b = b.spelt_like(a)
    shared = _shared(a, b)
    groups = _joined([each.codes(each.findings.record.groups, shared) for each in (a, b)], shared)
    samples = a.sample(shared, groups), b.sample(shared, groups)
    first, second = (
        Resampled.of(each.repeats(shared, sample), sample, key)
        for each, sample in zip((a, b), samples, strict=True)
    )
    return Difference(*first.less(second, key.metric), len(shared))


def _p_value(resampled: np.ndarray, n_units: int) -> float:
    """Two-sided, and 0.05 where the interval ends at zero."""
    if abs(resampled.mean()) < 1e-9:
        return 1.0
    df = max(n_units - 1, 1)
    error = resampled.std(ddof=1) * Z_95 / stdtrit(df, 0.975)  # the resamples were widened by t
    return float(2 * stdtr(df, -abs(resampled.mean()) / max(error, 1e-12)))


def _check_numbering(a: Tested, b: Tested) -> None:
    """Row numbers pair two results only if both count the rows of one table."""

    def numbering(findings: Findings) -> int | None:
        return None if findings.record.has_ids else len(findings.subjects) + len(findings.excluded)

    if numbering(a.findings) != numbering(b.findings):
        unlabelled = b.name if a.findings.record.has_ids else a.name
        raise InputError(
            f"The subjects of {unlabelled} go by row numbers, which cannot be paired unless both "
            f"{a.name} and {b.name} count the same rows. Run both with subject IDs, or on one "
            f"table with exclude (--exclude, --where) to leave people out. {UNPAIRED}"
        )


def _shared(a: Tested, b: Tested) -> pd.Index:
    shared = a.subjects.index.intersection(b.subjects.index).sort_values()
    if len(shared) < MIN_SUBJECTS:
        raise InputError(
            f"{a.name} and {b.name} share {len(shared) or 'no'} subjects, and a paired comparison "
            f"takes at least {MIN_SUBJECTS}. {UNPAIRED}"
        )
    runs = a.findings.record, b.findings.record
    first, second = (each.subjects.loc[shared, "observed"].to_numpy() for each in (a, b))
    differs = np.abs(first - second) > 1e-5 * np.std(first) + 1e-6 * np.abs(first)
    if differs.any() or len({run.task for run in runs}) > 1:
        order = "" if runs[0].has_ids else " Without IDs, the rows may also be in another order."
        raise InputError(
            f"{a.name} and {b.name} predict other targets ({runs[0].target} and {runs[1].target}): "
            f"their kinds or their values differ, as for subject {shared[differs.argmax()][0]}."
            f"{order} {UNPAIRED}"
        )
    return shared


def _joined(groupings: list[np.ndarray | None], shared: pd.Index) -> np.ndarray:
    """Codes from 0 that keep together whoever is together in either result."""
    rows = np.arange(len(shared))
    codes = [rows if each is None else each for each in groupings]
    links = coo_array((np.ones(len(rows)), (codes[0], codes[1] + len(rows))), (2 * len(rows),) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][codes[0]])[0]
