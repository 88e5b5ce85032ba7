"""What a conditional null keeps of the target: its link with the covariates and the strata.

Whatever these terms miss of a confound counts as signal, so they are as many as the sample affords.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from cpmkit.data.covariates import Covariates
from cpmkit.kernels.design import TrainingSet, with_strata
from cpmkit.kernels.sample import Sample

MOST_FURTHER_TERMS = 200  # more would cost more time than the analysis


def null_terms(sample: Sample, target: np.ndarray) -> TrainingSet:
    """The covariates and the strata, then curves and products.

    Each term takes two values of the target, or four where half of them are the same, as classes
    are: the data would then soon be the only draw. Squares matter most, and always take two.
    """
    covariates, plain = with_strata(sample.covariates, sample.strata), plain_terms(sample)
    values = _distinct_values(sample, target)
    coarse = 2 * np.unique(values, return_counts=True)[1].max() >= len(values)
    n_afforded = len(values) // (4 if coarse else 2) - len(plain.basis)
    n_squares = min(len(_straight_columns(covariates)), len(values) // 2 - len(plain.basis))
    n_further = min(max(n_afforded, n_squares), MOST_FURTHER_TERMS)
    further = list(islice(_further_terms(covariates, plain), max(n_further, 0)))
    if not further:
        return plain
    columns = np.column_stack([*plain.basis[1:], *further])
    width = columns.shape[1]
    terms = Covariates(columns, ("",) * width, (None,) * width, (False,) * width)
    return TrainingSet.of(terms, plain.rows)


def lacks_curves(sample: Sample, target: np.ndarray) -> bool:
    """Whether the sample is too small for even the squares of the covariates that need one."""
    room = len(_distinct_values(sample, target)) // 2 - len(plain_terms(sample).basis)
    return len(_straight_columns(sample.covariates)) > max(room, 0)


def plain_terms(sample: Sample) -> TrainingSet:
    covariates = with_strata(sample.covariates, sample.strata)
    return TrainingSet.of(covariates, np.arange(sample.n_subjects))


def _distinct_values(sample: Sample, target: np.ndarray) -> np.ndarray:
    """The target without the scans that only repeat their person's value."""
    if sample.groups is None:
        return target
    return np.unique(np.column_stack([sample.groups, target]), axis=0)[:, 1]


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
    """The likeliest first: squares, products, cubes, slopes by category, and finer curves."""
    centred = np.nan_to_num(covariates.values - plain.encoder.fill).T
    straight = centred[_straight_columns(covariates)]
    yield from straight**2

    numbers = []
    members: dict[bytes, np.ndarray] = {}
    for index, column in enumerate(covariates.values.T):
        if covariates.levels[index] is None or _count_values(column) <= 2:
            numbers.append(centred[index])
        else:  # keyed by who belongs, since the sites are often both strata and a covariate
            members |= {(column == code).tobytes(): column == code for code in np.unique(column)}
    yield from (first * second for first, second in combinations(numbers, 2))
    yield from straight**3
    yield from (number * member for number in numbers for member in members.values())

    n_knots = max(round(len(plain.rows) ** (1 / 3) / 2) - 1, 0)
    for share in np.arange(1, n_knots + 1) / (n_knots + 1):
        yield from (np.maximum(number - np.quantile(number, share), 0) ** 3 for number in straight)


def _count_values(column: np.ndarray) -> int:
    return len(np.unique(column[~np.isnan(column)]))
