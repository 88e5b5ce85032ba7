"""Folds are screened a few at a time: enough to share a product, few enough to bound memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cpmkit.kernels.design import TrainingSet, no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.screen import screening_set
from cpmkit.methods.cpm.selection import Choices, peak_correlations, survey
from cpmkit.options import Options
from cpmkit.study.splits import Fold
from cpmkit.transforms import fit_transforms, transforms_learn

ENOUGH_FOLDS = 10  # a round ends with the repeat that reaches this many
MOST_FOLDS = 48


@dataclass(frozen=True)
class Round:
    folds: Sequence[Fold]
    trainings: list[TrainingSet]  # with the covariates as the models take them
    sample: Sample  # after the edge transforms
    choices: Choices


def shares_nothing(sample: Sample, options: Options) -> bool:
    """Whether each training set has edges or responses of its own, and so its own product."""
    return transforms_learn(options) or sample.kind.screens_per_fold


def group_folds(sample: Sample, folds: Sequence[Fold], options: Options) -> list[list[Fold]]:
    most = 1 if shares_nothing(sample, options) else MOST_FOLDS
    groups: list[list[Fold]] = [[]]
    for fold in folds:
        last = groups[-1]
        if len(last) >= most or (len(last) >= ENOUGH_FOLDS and fold.repeat != last[-1].repeat):
            groups.append([])
        groups[-1].append(fold)
    return groups


def screen_in_rounds(
    sample: Sample,
    folds: Sequence[Fold],
    targets: np.ndarray,
    options: Options,
    probe: TrainingSet | None = None,
) -> Iterator[Round]:
    """The first round's choices carry the peak correlations in `probe`."""
    kind = sample.kind
    # A transform that learns applies the presence filter itself.
    settings = replace(options, presence_filter=False) if transforms_learn(options) else options
    for group in group_folds(sample, folds, options):
        view = fit_transforms(sample, group[0].train, options)
        trainings = [TrainingSet.of(sample.covariates, fold.train) for fold in group]
        as_fitted = options.selection_input == "residualized" and options.statistic != "spearman"
        if as_fitted or not sample.has_covariates:
            sets = trainings
        else:
            sets = [screening_set_of(sample, fold.train, options) for fold in group]
        shared = None if shares_nothing(sample, options) or callable(options.statistic) else probe
        choices = survey(view, sets, kind.responses(targets, sets[0]), settings, shared)
        if probe and not shared:
            peaks = peak_correlations(sample, probe, kind.responses(targets, probe), options)
            choices = replace(choices, peaks=peaks)
        probe = None
        yield Round(group, trainings, view, choices)
        del choices, view  # before the next round allocates its own


def screening_set_of(sample: Sample, rows: np.ndarray, options: Options) -> TrainingSet:
    adjusted = options.selection_input == "residualized"
    return screening_set(
        sample.covariates if adjusted else no_covariates(sample.n_subjects), rows, options
    )
