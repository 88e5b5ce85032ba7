"""Given each fold's networks: its strengths, its models, and its predictions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cpmkit.kernels.design import Encoder, TrainingSet
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import parallel_map
from cpmkit.kernels.sample import EdgeTransform, Sample
from cpmkit.kernels.sums import network_sums
from cpmkit.methods.cpm.elastic_net import elastic_net_weights
from cpmkit.methods.cpm.learners import LearnedModels
from cpmkit.methods.cpm.ridge import AllEdgeModels, RidgeModels, ridge_weights
from cpmkit.methods.cpm.rounds import Round
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import COVARIATES, LinearModels, Variant
from cpmkit.options import Options
from cpmkit.study.splits import Fold
from cpmkit.targets import Target
from cpmkit.transforms import apply_transforms


@dataclass(frozen=True)
class Predictor:
    """Everything that one training set taught, for each target column."""

    transforms: tuple[EdgeTransform, ...]
    encoder: Encoder
    networks: Networks
    learner: LinearModels | RidgeModels | AllEdgeModels | LearnedModels
    variants: tuple[Variant, ...]
    baseline: np.ndarray  # per row, the training mean
    shrinkage: np.ndarray | None  # variants × rows

    @property
    def selects_edges(self) -> bool:
        """If not, its networks are empty and it has no strengths."""
        return not isinstance(self.learner, AllEdgeModels)

    def predict(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """New subjects' strengths (rows × sign × subjects) and predictions (variants × …)."""
        sample = apply_transforms(sample, self.transforms)
        design = self.encoder.design(sample.covariates.values)
        nobody = np.zeros(sample.n_subjects)
        strengths = self.networks.strengths(sample, design, self.networks.sums(sample), nobody)
        return strengths, self.from_strengths(sample, design, strengths)

    def from_strengths(
        self, sample: Sample, design: np.ndarray, strengths: np.ndarray
    ) -> np.ndarray:
        if isinstance(self.learner, RidgeModels | AllEdgeModels):
            predictions = self.learner.predict(sample, self.networks, design)
        else:
            predictions = self.learner.predict(strengths, design, sample.kind)
        if self.shrinkage is None:
            return predictions
        base, part = connectome_parts(
            predictions, self.baseline[:, None], self.variants, sample.kind
        )
        return sample.kind.from_linear(base + self.shrinkage[..., None] * part)


def connectome_parts(
    predictions: np.ndarray, baseline: np.ndarray, variants: tuple[Variant, ...], kind: Target
) -> tuple[np.ndarray, np.ndarray]:
    """Each variant's prediction without the edges, and what they add, on the linear scale."""
    predictions, baseline = kind.to_linear(predictions), kind.to_linear(baseline)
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

    predictions: np.ndarray  # variants × rows × test subjects
    baseline: np.ndarray
    strengths: np.ndarray | None = None  # rows × sign × test subjects
    shrinkage: np.ndarray | None = None
    predictor: Predictor | None = None

    def first_rows(self, count: int) -> "FoldFit":
        return FoldFit(
            self.predictions[:, :count].copy(),
            self.baseline[:count],
            None if self.strengths is None else self.strengths[:count].copy(),
            None if self.shrinkage is None else self.shrinkage[:, :count],
        )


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
    """`selected` is rows × the round's folds × sign."""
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
            sample.transforms,
            training.encoder,
            networks,
            _fit(sample, networks, strengths, targets, training, variants, options),
            variants,
            sample.kind.baseline(targets, training),
            shrinkages[index] if shrinkages else None,
        )
        tested = strengths.take(fold.test, axis=-1)
        if not len(fold.test):
            predictor = replace(
                predictor, networks=replace(networks, selected=networks.selected.compact())
            )
            nothing = np.empty((len(variants), len(tested), 0))
            return FoldFit(nothing, predictor.baseline, tested, predictor.shrinkage, predictor)
        predictions = predictor.from_strengths(
            sample.subset(fold.test), training.design[fold.test], tested
        )
        return FoldFit(predictions, predictor.baseline, tested, predictor.shrinkage)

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
        return RidgeModels.fit(sample, networks, targets, training, variants, ridge_weights)
    if options.model == "elastic_net":
        solve = partial(elastic_net_weights, options=options)
        return RidgeModels.fit(sample, networks, targets, training, variants, solve)
    return fit_on_strengths(strengths, targets, training, variants, sample.kind, options)


def fit_on_strengths(
    strengths: np.ndarray,
    targets: np.ndarray,
    training: TrainingSet,
    variants: tuple[Variant, ...],
    kind: Target,
    options: Options,
) -> LinearModels | LearnedModels:
    if not isinstance(options.model, str) or options.model in ("tree", "forest", "gam"):
        return LearnedModels.fit(strengths, targets, training, variants, kind, options)
    return LinearModels.fit(strengths, targets, training, variants, kind)


def fit_covariates(sample: Sample, fold: Fold, targets: np.ndarray, options: Options) -> FoldFit:
    """The `covariates` variant alone, which needs no edges."""
    training = TrainingSet.of(sample.covariates, fold.train)
    nothing = np.zeros((len(targets) * sample.kind.width, 2, sample.n_subjects))
    learner = fit_on_strengths(nothing, targets, training, (COVARIATES,), sample.kind, options)
    tested = np.zeros((len(nothing), 2, len(fold.test)))
    predictions = learner.predict(tested, training.design[fold.test], sample.kind)
    return FoldFit(predictions, sample.kind.baseline(targets, training))
