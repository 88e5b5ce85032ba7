"""Splits that would leak, leave too few to train on, or not fit in memory."""

import numpy as np

from cpmkit.errors import InputError
from cpmkit.study.build import Study

MAX_FOLD_ENTRIES = 200_000_000  # subjects × folds; each entry takes 8 bytes
SPLINE_COLUMNS = 3

Split = tuple[np.ndarray, np.ndarray]


def check_volume(n_subjects: int, n_folds: int) -> None:
    if n_subjects * n_folds > MAX_FOLD_ENTRIES:
        raise InputError(
            f"{n_folds:,} folds of {n_subjects:,} subjects are beyond the limit of "
            f"{MAX_FOLD_ENTRIES:,} for their product. Use fewer folds or repeats."
        )


def check_splits(
    splits: list[Split], groups: np.ndarray | None, n_subjects: int, option: str
) -> None:
    if not splits:
        raise InputError(f"{option} gives no split that tests an included subject. Check it.")
    for number, (train, test) in enumerate(splits, 1):
        where = f"Split {number} of {option}"
        if not len(train) or not len(test):
            raise InputError(f"{where} has an empty side. Give each split subjects on both sides.")
        trained = np.zeros(n_subjects, bool)
        trained[train] = True
        if trained[test].any():
            raise InputError(f"{where} tests subjects that it trains on. Keep the sides apart.")
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise InputError(
                f"{where} has members of one group on both sides, which leaks. Give {option} a "
                "number of folds, or splits that keep groups whole, such as GroupKFold's."
            )


def check_training_set(train: np.ndarray, study: Study, where: str) -> None:
    check_training_size(train, study, where)
    if too_little := study.kind.too_little(study.target[train]):
        raise InputError(f"{where} would train on {too_little}.")


def check_training_size(train: np.ndarray, study: Study, where: str) -> None:
    covariates = study.covariates
    width = 0
    for levels, curved, column in zip(
        covariates.levels, covariates.splines, covariates.values.T, strict=True
    ):
        if levels is None:
            width += SPLINE_COLUMNS if curved else 1
        else:
            width += max(len(np.unique(column[train][~np.isnan(column[train])])) - 1, 0)
    needed = width + 4  # the intercept, two strengths and one degree of freedom
    if len(train) < needed:
        raise InputError(
            f"{where} would train on {len(train)} subjects, but "
            + (f"{width} covariate columns need" if width else "a model needs")
            + f" at least {needed}. Use more folds, more subjects or fewer covariates."
        )
