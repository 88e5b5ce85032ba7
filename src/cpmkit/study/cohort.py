"""The studies of several targets on one cohort, and the folds that they share."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.splits import OUTER_STREAM, Splits, make_splits


def positions_in(cohort: Study, study: Study) -> np.ndarray:
    return np.searchsorted(cohort.rows, study.rows)


def cohort_splits(cohort: Study, studies: Iterable[Study], options: Options) -> Splits:
    """The folds of everyone who has any target. They share out the classes of every target."""
    splits = make_splits(cohort, options)
    members = [
        positions_in(cohort, study)[codes == code]
        for study in studies
        if (codes := study.kind.spread(study.target)) is not None
        for code in np.unique(codes)
    ]
    if not members or not isinstance(options.cv, int):
        return splits
    rng = np.random.default_rng([options.random_state, OUTER_STREAM])
    dealt = [_deal(options.cv, cohort, members, rng) for _ in range(options.n_repeats)]
    rows = cohort.rows
    given = [(rows[of != fold], rows[of == fold]) for of in dealt for fold in np.unique(of)]
    return replace(make_splits(cohort, replace(options, cv=given)), description=splits.description)


def splits_within(splits: Splits, cohort: Study, study: Study, options: Options) -> Splits:
    """The cohort's folds without the subjects that one study lacks."""
    return replace(splits, folds=make_splits(study, with_splits(options, splits, cohort)).folds)


def with_splits(options: Options, splits: Splits, study: Study) -> Options:
    given = [(study.rows[fold.train], study.rows[fold.test]) for fold in splits.folds]
    return replace(options, cv=given)


def _deal(
    n_folds: int, cohort: Study, classes: list[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Each subject's fold. Rarest class first, a group joins the fold with least of its classes."""
    units = np.arange(len(cohort.rows)) if cohort.groups is None else cohort.groups
    strata = np.zeros_like(units) if cohort.strata is None else cohort.strata
    sets = [*classes, *(np.flatnonzero(strata == stratum) for stratum in np.unique(strata))]
    n_units = units.max() + 1
    brings = np.column_stack([np.bincount(units[own], minlength=n_units) for own in sets])
    shares = brings / brings.sum(axis=0)
    has, fold_of = np.zeros((n_folds, len(sets))), np.empty(n_units, np.int64)
    for unit in np.lexsort([rng.permutation(n_units), -shares[:, : len(classes)].max(axis=1)]):
        fold_of[unit] = fold = np.lexsort([rng.random(n_folds), has @ shares[unit]])[0]
        has[fold] += brings[unit]
    return fold_of[units]
