"""Given each fold's networks: its strengths, its models, and its predictions."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from cpmkit.kernels.design import Encoder, TrainingSet
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import parallel_map
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.sums import network_sums
from cpmkit.methods.cpm.learners import LearnedModels
from cpmkit.methods.cpm.ridge import RidgeModels
from cpmkit.methods.cpm.rounds import Round
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import COVARIATES, LinearModels, Variant
from cpmkit.options import Options
from cpmkit.study.splits import Fold
from cpmkit.transforms.harmonize import Harmonizer


@dataclass(frozen=True)
class Predictor:
    """Everything that one training set taught, for each target column."""

    harmonizer: Harmonizer | None
    encoder: Encoder
    networks: Networks
    models: LinearModels | RidgeModels | LearnedModels
    variants: tuple[Variant, ...]
    baseline: np.ndarray  # per column, the training mean
    shrinkage: np.ndarray | None  # variants × columns

    def predict(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """New subjects' strengths (columns × sign × subjects) and predictions (variants × …)."""
        if self.harmonizer:
            sample = self.harmonizer.transform(sample)
        design = self.encoder.design(sample.covariates.values)
        nobody = np.zeros(sample.n_subjects)
        strengths = self.networks.strengths(sample, design, self.networks.sums(sample), nobody)
        return strengths, self.from_strengths(sample, design, strengths)

    def from_strengths(
        self, sample: Sample, design: np.ndarray, strengths: np.ndarray
    ) -> np.ndarray:
        if isinstance(self.models, RidgeModels):
            predictions = self.models.predict(sample, self.networks, design)
        else:
            predictions = self.models.predict(strengths, design)
        if self.shrinkage is None:
            return predictions
        base, part = connectome_parts(
            predictions, self.baseline[:, None], self.variants, sample.classify
        )
        shrunk = base + self.shrinkage[..., None] * part
        return expit(shrunk) if sample.classify else shrunk


def connectome_parts(
    predictions: np.ndarray, baseline: np.ndarray, variants: tuple[Variant, ...], classify: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each variant's prediction without the edges, and what they add; as log odds for classes."""
    if classify:
        predictions, baseline = (
            logit(np.clip(p, 1e-15, 1 - 1e-15)) for p in (predictions, baseline)
        )
    base = np.empty_like(predictions)
    for index, variant in enumerate(variants):
        base[index] = (
            baseline if variant.model == "connectome" else predictions[variants.index(COVARIATES)]
        )
    part = predictions - base
    return base, np.where(np.abs(part) > 1e-12 * np.abs(base), part, 0.0)


@dataclass(frozen=True)
class FoldFit:
    """What a fold gives for its test subjects. One that tests nobody keeps its predictor."""

    strengths: np.ndarray  # columns × sign × test subjects
    predictions: np.ndarray  # variants × columns × test subjects
    baseline: np.ndarray
    shrinkage: np.ndarray | None
    predictor: Predictor | None


def fit_models(
    round_: Round,
    selected: EdgeSets,
    targets: np.ndarray,
    variants: tuple[Variant, ...],
    options: Options,
    shrinkages: list[np.ndarray | None] | None = None,
    *,
    rough: bool = False,
) -> list[FoldFit]:
    """`selected` is columns × the round's folds × sign."""
    sample, summary = round_.sample, round_.choices.summary
    sums = network_sums(sample, selected, summary.mean, summary.sd, options.standardize, rough)

    def fit(index: int) -> FoldFit:
        fold: Fold = round_.folds[index]
        training = round_.trainings[index]
        networks = Networks(
            selected[:, index],
            summary.mean[index],
            summary.sd[index],
            options.standardize,
            options.aggregate,
        )
        if options.model_input == "residualized":
            networks = networks.adjusted(sample, training, sums[index])
        strengths = networks.strengths(sample, training.design, sums[index], training.member)
        predictor = Predictor(
            round_.harmonizer,
            training.encoder,
            networks,
            _fit(sample, networks, strengths, targets, training, variants, options),
            variants,
            training.mean(targets),
            shrinkages[index] if shrinkages else None,
        )
        tested = strengths.take(fold.test, axis=-1)
        if not len(fold.test):
            predictor = replace(
                predictor, networks=replace(networks, selected=networks.selected.compact())
            )
            nothing = np.empty((len(variants), len(targets), 0))
            return FoldFit(tested, nothing, predictor.baseline, predictor.shrinkage, predictor)
        predictions = predictor.from_strengths(
            sample.subset(fold.test), training.design[fold.test], tested
        )
        return FoldFit(tested, predictions, predictor.baseline, predictor.shrinkage, None)

    return parallel_map(fit, range(len(round_.folds)))


def _fit(
    sample: Sample,
    networks: Networks,
    strengths: np.ndarray,
    targets: np.ndarray,
    training: TrainingSet,
    variants: tuple[Variant, ...],
    options: Options,
) -> LinearModels | RidgeModels | LearnedModels:
    if options.model == "ridge":
        return RidgeModels.fit(sample, networks, targets, training, variants)
    return fit_on_strengths(strengths, targets, training, variants, sample.classify, options)


def fit_on_strengths(
    strengths: np.ndarray,
    targets: np.ndarray,
    training: TrainingSet,
    variants: tuple[Variant, ...],
    classify: bool,
    options: Options,
) -> LinearModels | LearnedModels:
    if options.model in ("linear", "ridge"):
        return LinearModels.fit(strengths, targets, training, variants, classify)
    return LearnedModels.fit(strengths, targets, training, variants, classify, options)


def fit_covariates(sample: Sample, fold: Fold, targets: np.ndarray, options: Options) -> FoldFit:
    """The `covariates` model alone, which needs no edges."""
    training = TrainingSet.of(sample.covariates, fold.train)
    nothing = np.zeros((len(targets), 2, sample.n_subjects))
    models = fit_on_strengths(nothing, targets, training, (COVARIATES,), sample.classify, options)
    tested = np.zeros((len(targets), 2, len(fold.test)))
    predictions = models.predict(tested, training.design[fold.test])
    return FoldFit(tested, predictions, training.mean(targets), None, None)
