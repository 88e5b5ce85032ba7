"""Signs that the splits put one person, or one family, on both sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpmkit.analysis import wording
from cpmkit.analysis.findings import Findings
from cpmkit.audit.verdicts import Verdict, check
from cpmkit.data.columns import as_labels
from cpmkit.data.names import names_relatives
from cpmkit.study.build import Study
from cpmkit.study.splits import Fold, Splits

COPIES = "near-identical connectomes"
FEWEST_FAMILIES, LARGEST_FAMILY = 4, 10


class Ties(NamedTuple):
    """Sets of subjects who belong on one side of a split."""

    unit: str
    what: str
    subjects: np.ndarray
    labels: np.ndarray  # beside `subjects`: their set


def find_ties(findings: Findings, study: Study) -> list[Ties]:
    """Duplicates, then relatives, whom no group holds together."""
    groups = np.arange(len(study.rows)) if study.groups is None else study.groups
    members = findings.diagnostics["duplicates"][["row_a", "row_b"]].to_numpy().ravel()
    ties = [Ties("pair", COPIES, members, np.arange(len(members)) // 2)]
    for name, codes in _relatives_in(study.all_columns).items():
        subjects = np.flatnonzero(codes >= 0)
        n_groups = pd.Series(groups[subjects]).groupby(codes[subjects]).transform("nunique")
        subjects = subjects[n_groups.to_numpy() > 1]
        ties.append(Ties("set", f"subjects with the same {name}", subjects, codes[subjects]))
    return [each for each in ties if len(each.subjects)]


def why_dependent(ties: list[Ties]) -> str:
    """A test that takes related subjects for strangers supports nothing."""
    return f"The test takes {ties[0].what} for independent. Pass them as groups." if ties else ""


def leakage_check(findings: Findings, study: Study, splits: Splits, ties: list[Ties]) -> Verdict:
    """Did every learnt step stay inside training?"""
    duplicates = findings.diagnostics["duplicates"]
    counts = {each.what: _n_separated(each, splits.folds, len(study.rows)) for each in ties}
    figures = {"n_duplicate_pairs": len(duplicates), "n_sets_separated": sum(counts.values())}
    separated = [
        f"{wording.count(counts[each.what], each.unit)} of {each.what}"
        for each in ties
        if counts[each.what]
    ]
    if separated:
        summary = f"The splits separate {wording.listing(separated[:2])}"
        if counts.get(COPIES):
            first, second = duplicates.astype(str).iloc[0, :2]
            others = ", and more" if len(duplicates) > 1 else ""
            summary += f" ({first} and {second}{others}). Drop the copies, or pass"
        else:
            summary += ", so training and test are not independent. Pass"
        return check("fail", f"{summary} groups that keep them together.", **figures)
    if ties:
        summary = (
            f"The splits keep {ties[0].what} together, but the permutations and intervals treat "
            "them as independent. Pass them as groups."
        )
        return check("warn", summary, **figures)
    whole = "" if study.groups is None else f", with each {study.group_name} kept whole"
    summary = (
        f"Every step was fitted on training subjects only ({splits.description}{whole}). "
        "No duplicate or known relative crosses a split."
    )
    return check("pass", summary, **figures)


def _n_separated(ties: Ties, folds: Sequence[Fold], n_subjects: int) -> int:
    """How many of the sets have, in some fold, members in training and in test."""
    separated = np.zeros(ties.labels.max() + 1, bool)
    for fold in folds:
        sides = np.zeros((2, n_subjects))
        sides[0, fold.train] = sides[1, fold.test] = 1
        trained, tested = (np.bincount(ties.labels, side[ties.subjects]) > 0 for side in sides)
        separated |= trained & tested
    return int(separated.sum())


def _relatives_in(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """The columns that name people or families, as codes with −1 where missing."""
    found = {}
    for name in filter(names_relatives, table.columns):
        codes, levels = as_labels(table[name])
        # A column called just "twin" or "patient" may as well say whether someone is one.
        sizes = np.bincount(codes[codes >= 0])
        many_small = len(levels) >= FEWEST_FAMILIES and np.median(sizes) <= LARGEST_FAMILY
        if many_small or name.lower().endswith("id"):
            found[name] = codes
    return found
