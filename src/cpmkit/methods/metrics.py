"""Scores of pooled out-of-fold predictions, for many columns or many resamples at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from cpmkit.kernels import measures
from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.ranks import sort_order
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import FoldFit
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.study.splits import Fold

CORRELATIONS = ("r", "spearman", "r_within", "partial_r")
LOSSES = ("mse", "mae", "log_loss")
# The difference between two of these is not a value of the same metric.
NO_INCREMENT = (*CORRELATIONS, "f1")
# Chance for the others is the score of the training mean.
CHANCE = {"explained_variance": 0.0, "balanced_accuracy": 0.5} | dict.fromkeys(
    ("roc_auc", "roc_auc_pooled", "roc_auc_within"), 0.5
)
TRAINING_MEAN = Variant("training mean", "none")


class Key(NamedTuple):
    model: str
    network: str
    metric: str

    def __str__(self) -> str:
        return "/".join(self)


Scores = dict[Key, np.ndarray]


@dataclass(frozen=True)
class HeldOut:
    """One repeat's out-of-fold predictions. The last axis of each array is its tested subjects."""

    subjects: np.ndarray
    folds: np.ndarray  # from 0 within the repeat
    strata: np.ndarray | None
    observed: np.ndarray  # columns × subjects
    baseline: np.ndarray  # likewise: the mean of the training set that predicted them
    predictions: np.ndarray  # variants × columns × subjects
    variants: tuple[Variant, ...]
    classify: bool

    def columns(self, which: slice) -> Self:
        return replace(
            self,
            observed=self.observed[which],
            baseline=self.baseline[which],
            predictions=np.ascontiguousarray(self.predictions[:, which]),
        )

    def centred(self) -> Self:
        """As if every training set had the same mean, which stratified folds would give away."""
        overall = np.repeat(self.observed.mean(axis=1, keepdims=True), len(self.subjects), axis=1)
        if not self.classify:
            return replace(
                self, predictions=self.predictions - self.baseline + overall, baseline=overall
            )
        shift = logit(np.clip(overall, 1e-9, 1 - 1e-9)) - logit(
            np.clip(self.baseline, 1e-9, 1 - 1e-9)
        )
        odds = np.exp(shift)
        moved = self.predictions * odds
        return replace(self, predictions=moved / (moved + (1 - self.predictions)), baseline=overall)


def pool(
    sample: Sample,
    folds: Sequence[Fold],
    fits: Sequence[FoldFit],
    targets: np.ndarray,
    variants: tuple[Variant, ...],
) -> list[HeldOut]:
    """Gather the folds of each repeat."""
    repeats = []
    for _, members in groupby(zip(folds, fits, strict=True), key=lambda pair: pair[0].repeat):
        own_folds, own_fits = zip(*members, strict=True)
        subjects = np.concatenate([fold.test for fold in own_folds])
        labels = np.repeat(np.arange(len(own_folds)), [len(fold.test) for fold in own_folds])
        repeats.append(
            HeldOut(
                subjects,
                labels,
                None if sample.strata is None else sample.strata[subjects],
                targets.take(subjects, axis=1),
                np.column_stack([fit.baseline for fit in own_fits]).take(labels, axis=1),
                np.concatenate([fit.predictions for fit in own_fits], axis=-1),
                variants,
                sample.classify,
            )
        )
    return repeats


def score(
    repeats: Sequence[HeldOut],
    weights: np.ndarray | None = None,
    centred: bool = False,
    by_rank: bool = True,
) -> Scores:
    """The mean over repeats: a value per column, or for one column a value per row of `weights`.

    `weights` is resamples × the sample's subjects. Without `by_rank`, Spearman's sort is spared.
    """
    count = len(repeats[0].observed) if weights is None else len(weights)

    def score_part(part: slice) -> Scores:
        each = []
        for held in repeats:
            if weights is None:
                held, own_weights = held.columns(part), np.ones((1, len(held.subjects)))
            else:
                own_weights = weights[part].take(held.subjects, axis=1).astype(np.float64)
            each.append(_score(held.centred() if centred else held, own_weights, by_rank))
        return _with_increments(each[0] if len(each) == 1 else _mean_where_defined(each))

    parts = parallel_map(score_part, slices(count, 64))
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def _mean_where_defined(each: list[Scores]) -> Scores:
    values = np.array([list(scores.values()) for scores in each])
    defined = ~np.isnan(values)
    counts = np.where(defined.any(axis=0), defined.sum(axis=0), np.nan)
    return dict(zip(each[0], np.where(defined, values, 0).sum(axis=0) / counts, strict=True))


def _with_increments(scores: Scores) -> Scores:
    """What `full` gains over the covariates, or over chance where the covariates do worse."""
    kept = {}
    for key, values in scores.items():
        if key.model == "increment":
            for (model, network, metric), full in scores.items():
                if (model, network) == ("full", key.network) and metric not in NO_INCREMENT:
                    chance = CHANCE.get(metric, scores[Key(*TRAINING_MEAN, metric)])
                    better = np.minimum if metric in LOSSES else np.maximum
                    baseline = better(scores[Key(*COVARIATES, metric)], chance)
                    kept[key._replace(metric=metric)] = full - baseline
        if key.model != TRAINING_MEAN.model:
            kept[key] = values
    return kept


def _score(held: HeldOut, weights: np.ndarray, by_rank: bool) -> Scores:
    if COVARIATES in held.variants:
        predictions = np.concatenate([held.predictions, held.baseline[None]])
        held = replace(held, predictions=predictions, variants=(*held.variants, TRAINING_MEAN))
    metrics = (
        _classification(held, weights) if held.classify else _regression(held, weights, by_rank)
    )
    scores = {
        Key(*variant, metric): values[index]
        for index, variant in enumerate(held.variants)
        for metric, values in metrics.items()
    }
    if COVARIATES not in held.variants:
        return scores
    expected = held.predictions[held.variants.index(COVARIATES)]
    for index, (model, network) in enumerate(held.variants):
        if model != "full":
            continue
        added = held.predictions[index] - expected
        added[np.abs(added) <= measures.TIE * np.abs(expected)] = 0
        partial_r = measures.correlation(added[None], held.observed - expected, weights)
        scores[Key("increment", network, "partial_r")] = partial_r[0]
    return scores


def _regression(held: HeldOut, weights: np.ndarray, by_rank: bool) -> dict[str, np.ndarray]:
    predictions, observed = held.predictions, held.observed
    metrics = {"r": measures.correlation(predictions, observed, weights)}
    if by_rank:
        metrics["spearman"] = measures.correlation(
            measures.ranks(predictions, weights),
            measures.ranks(observed[None], weights)[0],
            weights,
        )
    errors = measures.regression_errors(predictions, observed, held.baseline, weights)
    metrics |= dict(zip(("q2", "explained_variance", "mse", "mae"), errors, strict=True))
    if held.strata is not None:
        metrics["r_within"] = measures.correlation(
            measures.centre_within(predictions, held.strata, weights),
            measures.centre_within(observed[None], held.strata, weights)[0],
            weights,
        )
    return metrics


def _classification(held: HeldOut, weights: np.ndarray) -> dict[str, np.ndarray]:
    predictions, observed = held.predictions, held.observed
    order = sort_order(predictions)

    def auc(cells: np.ndarray) -> np.ndarray:
        return measures.auc(predictions, order, observed, cells, weights)

    metrics = {"roc_auc": auc(held.folds), "roc_auc_pooled": auc(np.zeros_like(held.folds))}
    losses = -np.log(np.maximum(np.abs(1 - observed - predictions), np.finfo(float).eps))
    rates = measures.classification_rates(predictions, losses, observed, held.baseline, weights)
    metrics |= dict(zip(("balanced_accuracy", "accuracy", "f1", "log_loss"), rates, strict=True))
    if held.strata is not None:
        metrics["roc_auc_within"] = auc(held.strata)
    return metrics
