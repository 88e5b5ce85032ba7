"""Signs that the splits put one person, or one family, on both sides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import Evidence
from cpmkit.analysis.verdicts import Check, because
from cpmkit.data.columns import as_labels
from cpmkit.data.names import names_relatives
from cpmkit.study.build import Study
from cpmkit.study.splits import Fold, Splits

FEWEST_FAMILIES, LARGEST_FAMILY = 4, 10


class Ties(NamedTuple):
    """Sets of subjects who belong on one side of a split."""

    column: str | None  # that names them; None for near-identical connectomes
    subjects: np.ndarray
    labels: np.ndarray  # beside `subjects`: their set


def find_ties(evidence: Evidence, study: Study) -> list[Ties]:
    """Duplicates, then relatives, whom no group holds together."""
    groups = np.arange(len(study.rows)) if study.groups is None else study.groups
    members = evidence.diagnostics["duplicates"][["row_a", "row_b"]].to_numpy().ravel()
    ties = [Ties(None, members, np.arange(len(members)) // 2)]
    for name, codes in _relatives_in(study.all_columns).items():
        subjects = np.flatnonzero(codes >= 0)
        n_groups = pd.Series(groups[subjects]).groupby(codes[subjects]).transform("nunique")
        subjects = subjects[n_groups.to_numpy() > 1]
        ties.append(Ties(name, subjects, codes[subjects]))
    return [each for each in ties if len(each.subjects)]


def leakage_check(evidence: Evidence, study: Study, splits: Splits, ties: list[Ties]) -> Check:
    """Did every learnt step stay inside training?"""
    pairs = evidence.diagnostics["duplicates"][["subject_a", "subject_b"]].to_numpy()
    counts = {each.column: _n_separated(each, splits.folds, len(study.rows)) for each in ties}
    figures = {"n_duplicate_pairs": len(pairs), "n_sets_separated": sum(counts.values())}
    if separated := [(column, count) for column, count in counts.items() if count]:
        code = "copies_separated" if counts.get(None) else "relatives_separated"
        return Check("fail", because(code, sets=separated[:2], pairs=pairs[:2].tolist()), figures)
    if ties:
        return Check("warn", because("ties_kept_together", column=ties[0].column), figures)
    reasons = because("no_leak", splits=splits.description, groups=evidence.record.groups)
    return Check("pass", reasons, figures)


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
