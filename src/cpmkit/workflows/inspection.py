"""A look at the subjects before the long work: damaged, outlying and duplicate scans."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpmkit.analysis import wording
from cpmkit.audit.duplicates import find_duplicates
from cpmkit.data.ids import find_subjects
from cpmkit.errors import InputError, some
from cpmkit.kernels.parallel import threads
from cpmkit.options import Options, as_tuple
from cpmkit.study.build import Study
from cpmkit.study.quality import outlying_subjects
from cpmkit.study.sample import sample_of

EVERYONE = "all"  # in place of the IDs of `keep_damaged`
logger = logging.getLogger("cpmkit")


class Inspection(NamedTuple):
    tables: dict[str, pd.DataFrame]  # `outliers` and, with the audit, `duplicates`
    notes: list[str]

    def among(self, study: Study, positions: np.ndarray) -> "Inspection":
        """For a study of only some of the inspected subjects, who stood at these positions."""
        outliers = self.tables["outliers"]
        tables = {"outliers": outliers[outliers["subject"].isin(study.subjects)]}
        if (pairs := self.tables.get("duplicates")) is not None:
            rows = {
                side: pd.Index(positions).get_indexer(pairs[side]) for side in ("row_a", "row_b")
            }
            tables["duplicates"] = pairs.assign(**rows)[np.minimum(*rows.values()) >= 0]
        tables = {name: table.reset_index(drop=True) for name, table in tables.items()}
        return Inspection(tables, list(_notes(tables["outliers"])))


def inspect_subjects(study: Study, options: Options) -> Inspection:
    """Stop at a damaged subject. Name the outliers and the duplicates now, and for the result."""
    outliers = outlying_subjects(study)
    refuse_damaged(study, outliers, options)
    tables = {"outliers": outliers}
    _announce("Outlying subjects, kept in the analysis:", outlier_lines(outliers))
    if options.audit:
        tables["duplicates"] = duplicate_scans(study, options)
        _announce("Duplicate scans, kept in the analysis:", duplicate_lines(tables["duplicates"]))
    return Inspection(tables, list(_notes(outliers)))


def refuse_damaged(study: Study, outliers: pd.DataFrame, options: Options) -> None:
    if EVERYONE in (named := as_tuple(options.keep_damaged or ())):
        return
    kept = find_subjects(named, [*study.subjects, *study.excluded["subject"]], "keep_damaged")
    damaged = outliers[outliers["damaged"] & ~outliers["subject"].astype(str).isin(kept)]
    if damaged.empty:
        return
    described = (f"{row.subject} ({row.reason})" for row in damaged.itertuples())
    ids = ",".join(dict.fromkeys(map(str, damaged["subject"])))
    raise InputError(
        f"The connectome of {wording.count(len(damaged), 'subject')} is damaged, or in other "
        f"units than the rest: {some(described)}. Correct it, or leave it out with exclude "
        f"(--exclude {ids}). If it is right as it is, name it in keep_damaged (--keep-damaged)."
    )


def duplicate_scans(study: Study, options: Options) -> pd.DataFrame:
    """Pairs of near-identical connectomes that no group holds together."""
    with threads(options.n_jobs):
        pairs, similarity = find_duplicates(sample_of(study), options.random_state)
    groups = np.arange(len(study.rows)) if study.groups is None else study.groups
    apart = np.not_equal(*groups[pairs.T])
    first, second = pairs[apart].T
    subjects = pd.Index(study.subjects.tolist())
    return pd.DataFrame(
        {
            "subject_a": subjects.take(first),
            "subject_b": subjects.take(second),
            "similarity": similarity[apart],
            "row_a": first,
            "row_b": second,
        }
    )


def outlier_lines(outliers: pd.DataFrame) -> list[str]:
    return [f"{row.subject}: {row.reason}" for row in outliers.itertuples()]


def duplicate_lines(duplicates: pd.DataFrame) -> list[str]:
    return [
        f"{row.subject_a} and {row.subject_b}: similarity {row.similarity:.2f}"
        for row in duplicates.itertuples()
    ]


def _announce(title: str, lines: list[str]) -> None:
    if lines:
        # IDs come from users' files, and may hold what a terminal would obey.
        printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
        logger.warning("\n  ".join([title, *printable]))


def _notes(outliers: pd.DataFrame) -> Iterator[str]:
    if len(damaged := outliers["subject"][outliers["damaged"]]):
        yield f"Connectomes that look damaged were kept on request: {some(damaged)}."
    if len(unusual := outliers["subject"][~outliers["damaged"]]):
        count = wording.count(len(unusual), "outlying subject")
        yield f"The analysis includes {count}: {some(unusual)}."
