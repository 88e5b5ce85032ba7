"""What a conditional null keeps of the target: its link with the covariates and the strata.

Whatever these terms miss of a confound counts as signal, so they are as many as the sample affords.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from cpmkit.data.covariates import Covariates
from cpmkit.engine.design import TrainingSet, with_strata
from cpmkit.engine.sample import Sample

MOST_FURTHER_TERMS = 200  # more would cost more time than the analysis


def null_terms(sample: Sample, target: np.ndarray) -> TrainingSet:
    """The covariates and the strata, then curves and products, up to half as many as subjects."""
    covariates, plain, room = _plain_terms(sample, target)
    further = list(islice(_further_terms(covariates, plain), room))
    if not further:
        return plain
    columns = np.column_stack([*plain.basis[1:], *further])
    width = columns.shape[1]
    terms = Covariates(columns, ("",) * width, (None,) * width, (False,) * width)
    return TrainingSet.of(terms, plain.rows)


def lacks_curves(sample: Sample, target: np.ndarray) -> bool:
    """Whether the sample is too small for even the squares of the covariates that need one."""
    covariates, _, room = _plain_terms(sample, target)
    return len(_straight_columns(covariates)) > room


def _plain_terms(sample: Sample, target: np.ndarray) -> tuple[Covariates, TrainingSet, int]:
    """The covariates as given, and how many more terms the sample affords."""
    covariates = with_strata(sample.covariates, sample.strata)
    plain = TrainingSet.of(covariates, np.arange(sample.n_subjects))
    n_values = len(target)
    if sample.groups is not None:  # scans that repeat one person's target tell no more about it
        n_values = len(np.unique(np.column_stack([sample.groups, target]), axis=0))
    return covariates, plain, int(np.clip(n_values // 2 - len(plain.basis), 0, MOST_FURTHER_TERMS))


def _straight_columns(covariates: Covariates) -> list[int]:
    """The covariates that could act in a curve, and have no spline yet."""
    return [
        index
        for index, column in enumerate(covariates.values.T)
        if covariates.levels[index] is None
        and not covariates.splines[index]
        and _count_values(column) > 2
    ]


def _further_terms(covariates: Covariates, plain: TrainingSet) -> Iterator[np.ndarray]:
    """The likeliest first: squares, cubes, products, slopes by category, and finer curves."""
    centred = np.nan_to_num(covariates.values - plain.encoder.fill).T
    straight = centred[_straight_columns(covariates)]
    yield from straight**2
    yield from straight**3

    numbers, members = [], {}
    for index, column in enumerate(covariates.values.T):
        if covariates.levels[index] is None or _count_values(column) <= 2:
            numbers.append(centred[index])
        else:  # keyed by who belongs, since the sites are often both strata and a covariate
            members |= {(column == code).tobytes(): column == code for code in np.unique(column)}
    yield from (first * second for first, second in combinations(numbers, 2))
    yield from (number * member for number in numbers for member in members.values())

    n_knots = max(round(len(plain.rows) ** (1 / 3) / 2) - 1, 0)
    for share in np.arange(1, n_knots + 1) / (n_knots + 1):
        yield from (np.maximum(number - np.quantile(number, share), 0) ** 3 for number in straight)


def _count_values(column: np.ndarray) -> int:
    return len(np.unique(column[~np.isnan(column)]))
