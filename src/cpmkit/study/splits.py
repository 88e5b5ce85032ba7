"""Who trains and who is tested."""

import copy
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.split_checks import (
    Split,
    check_splits,
    check_training_set,
    check_training_size,
    check_volume,
)

OUTER_STREAM, INNER_STREAM = 101, 102  # keep the folds' random numbers apart from the permutations'


@dataclass(frozen=True)
class Fold:
    """Ascending int64 positions among the included subjects."""

    train: np.ndarray
    test: np.ndarray
    repeat: int = 0  # a repeat tests nobody twice; its folds are consecutive
    inner: tuple["Fold", ...] = ()  # splits of `train`, as positions among all included subjects


@dataclass(frozen=True)
class Splits:
    folds: tuple[Fold, ...]
    description: str  # a phrase for the report, such as "10 folds, repeated 5 times"
    follow_target: bool  # whether they may depend on the target: stratified, or made by the user


def make_splits(study: Study, options: Options) -> Splits:
    """The folds that `options.cv` asks for, with inner folds where the options need them."""
    n_subjects = len(study.rows)
    cv: Any = options.cv  # any object with a splitter's methods will do
    classes = study.kind.spread(study.target)
    rng = np.random.default_rng([options.random_state, OUTER_STREAM])
    if isinstance(cv, tuple):
        splits, description = _given_splits(cv, study), "the splits that were given"
    elif len(getattr(cv, "test_fold", ())) == len(study.connectomes.values):
        # A PredefinedSplit is a list of indices too, so it refers to the rows as passed in.
        splits, description = _given_splits(cv.split(), study), "the splits that were given"
    else:
        n_repeats = options.n_repeats if isinstance(cv, int) else 1
        if isinstance(cv, int):
            check_volume(n_subjects, min(cv, n_subjects) * n_repeats)
        labels = study.target if classes is None else classes
        splits = []
        for _ in range(n_repeats):
            splits += _split(cv, "cv", labels, study.groups, study.strata, classes, rng)
        description = _describe(cv, n_repeats, study)
    check_splits(splits, study.groups, n_subjects, "cv")

    folds: list[Fold] = []
    for key, ((train, test), repeat) in enumerate(zip(splits, _repeats(splits), strict=True)):
        check_training_set(train, study, f"Fold {key + 1}")
        inner: tuple[Fold, ...] = ()
        if options.needs_inner_folds:
            inner = inner_folds(train, study.groups, study.strata, options, key)
            check_volume(n_subjects, len(splits) * len(inner))
            smallest = min((fold.train for fold in inner), key=len)
            check_training_size(smallest, study, f"An inner fold of fold {key + 1}")
        folds.append(Fold(train, test, repeat, inner))
    follow_target = classes is not None if isinstance(cv, int) else not isinstance(cv, str)
    return Splits(tuple(folds), description, follow_target)


def inner_folds(
    train: np.ndarray,
    groups: np.ndarray | None,
    strata: np.ndarray | None,
    options: Options,
    key: int,
) -> tuple[Fold, ...]:
    """Splits of a training set, made without the target so that permutations can share them.

    `groups` and `strata` cover all included subjects, and the folds hold positions among them all.
    The result depends only on the training rows, `options.random_state` and `key`.
    """
    rng = np.random.default_rng([options.random_state, INNER_STREAM, key % 2**32])
    groups, strata = (
        None if codes is None else _renumber(codes[train]) for codes in (groups, strata)
    )
    labels = np.zeros(len(train), np.int64) if strata is None else strata
    splits = _split(options.inner_cv, "inner_cv", labels, groups, strata, None, rng)
    check_splits(splits, groups, len(train), "inner_cv")
    return tuple(
        Fold(train[inside], train[outside], repeat)
        for (inside, outside), repeat in zip(splits, _repeats(splits), strict=True)
    )


def halves(
    n_subjects: int, groups: np.ndarray | None, strata: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Two disjoint halves of the subjects, with groups whole and strata spread evenly."""
    side = _deal(2, n_subjects, groups, [] if strata is None else [strata], rng)
    return np.flatnonzero(side == 0), np.flatnonzero(side == 1)


def _renumber(codes: np.ndarray) -> np.ndarray:
    """Codes by first appearance, so that they do not depend on who else was in the sample."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def _split(
    cv: Any,
    option: str,
    labels: np.ndarray,
    groups: np.ndarray | None,
    strata: np.ndarray | None,
    classes: np.ndarray | None,
    rng: np.random.Generator,
) -> list[Split]:
    """One round of splits. `labels` is what a scikit-learn splitter gets as `y`."""
    n_subjects = len(labels)
    units = np.arange(n_subjects) if groups is None else groups
    if isinstance(cv, int):
        if cv > (count := int(units.max()) + 1):
            raise InputError(
                f"{option} asks for {cv} folds, but there are only {count} "
                f"{'subjects' if groups is None else 'groups'} to split. Lower {option}."
            )
        spread = [codes for codes in (strata, classes) if codes is not None]
        fold_of = _deal(cv, n_subjects, groups, spread, rng)
    elif not isinstance(cv, str):
        return _run_splitter(cv, option, labels, groups, rng)
    elif cv == "loo":
        fold_of = units
    elif strata is None or not strata.any():
        raise InputError(
            f"{option}='strata' needs at least two strata to split. Pass the sites as strata "
            f"(--strata), or give {option} a number of folds."
        )
    else:
        fold_of = strata
    check_volume(n_subjects, int(fold_of.max()) + 1)
    return [
        (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for fold in range(fold_of.max() + 1)
    ]


def _deal(
    n_folds: int,
    n_subjects: int,
    groups: np.ndarray | None,
    spread: list[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Each subject's fold, at random but with every code in `spread` shared out evenly."""
    if groups is None:
        fold_of = np.empty(n_subjects, np.int64)
        order = np.lexsort([rng.permutation(n_subjects), *spread])
        fold_of[order] = rng.permutation(n_folds)[np.arange(n_subjects) % n_folds]
        return fold_of
    # Largest first, each group joins the fold that has least of what the group brings.
    n_groups = groups.max() + 1
    sizes = np.bincount(groups)
    parts = [sizes[:, None].astype(float)]
    for codes in spread:
        parts.append(np.zeros((n_groups, codes.max() + 1)))
        np.add.at(parts[-1], (groups, codes), 1)
    brings = np.hstack(parts)
    brings /= np.sqrt(np.maximum(brings.sum(axis=0), 1))
    has = np.zeros((n_folds, brings.shape[1]))
    fold_of = np.empty(n_groups, np.int64)
    for group in np.lexsort([rng.permutation(n_groups), -sizes]):
        fold_of[group] = fold = (has @ brings[group]).argmin()
        has[fold] += brings[group]
    return fold_of[groups]


def _run_splitter(
    splitter: Any, option: str, y: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> list[Split]:
    splitter = copy.deepcopy(splitter)
    if getattr(splitter, "random_state", 0) is None and getattr(splitter, "shuffle", True):
        splitter.random_state = int(rng.integers(2**31))
    splits = []
    try:
        with warnings.catch_warnings():
            # Whether groups hold is checked on the splits themselves.
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            for train, test in splitter.split(np.zeros((len(y), 1)), y, groups):
                splits.append((_positions(train, len(y), option), _positions(test, len(y), option)))
                check_volume(len(y), len(splits))
    except ValueError as error:
        raise InputError(
            f"The splitter in {option} cannot split these subjects: {str(error).rstrip('.')}. "
            f"Give {option} a number of folds, or another splitter."
        ) from None
    return splits


def _given_splits(splits: Iterable[Any], study: Study) -> list[Split]:
    n_rows = len(study.connectomes.values)
    position = np.full(n_rows, -1)
    position[study.rows] = np.arange(len(study.rows))
    kept = []
    for split in splits:
        train, test = (position[_positions(side, n_rows, "cv")] for side in split)
        if test.size == 0 or (test >= 0).any():  # a fold of excluded subjects tests nobody
            kept.append((train[train >= 0], test[test >= 0]))
    return kept


def _positions(side: Any, n_rows: int, option: str) -> np.ndarray:
    side = np.asarray(side)
    if side.dtype == bool and side.shape == (n_rows,):
        return np.flatnonzero(side)
    if side.size == 0:
        return np.empty(0, np.int64)
    if side.ndim == 1 and side.dtype.kind in "iu":
        rows = np.unique(side).astype(np.int64)
        if len(rows) == len(side) and rows[0] >= 0 and rows[-1] < n_rows:
            return rows
    raise InputError(
        f"Each side of a split in {option} must be distinct row numbers from 0 to {n_rows - 1}, "
        f"or a mask of {n_rows} booleans. One is {np.array2string(side, threshold=8)}."
    )


def _repeats(splits: list[Split]) -> list[int]:
    """Runs of disjoint test sets are repeats if all test the same people; else each split is."""
    tested: list[set[int]] = [set()]
    repeats = []
    for _, test in splits:
        if not tested[-1].isdisjoint(people := test.tolist()):
            tested.append(set())
        tested[-1].update(people)
        repeats.append(len(tested) - 1)
    return repeats if all(run == tested[0] for run in tested) else list(range(len(splits)))


def _describe(cv: Any, n_repeats: int, study: Study) -> str:
    if isinstance(cv, int):
        return f"{cv} folds" + (f", repeated {n_repeats} times" if n_repeats > 1 else "")
    if isinstance(cv, str):
        unit = "stratum " if cv == "strata" else "" if study.groups is None else "group "
        return f"leave one {unit}out"
    return f"the splits of {type(cv).__name__}"
