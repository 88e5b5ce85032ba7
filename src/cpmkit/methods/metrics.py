"""Scores of pooled out-of-fold predictions, for many columns or many resamples at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from cpmkit.kernels import measures
from cpmkit.kernels.parallel import parallel_map, plain_doubles, slices
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import FoldFit
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.study.splits import Fold
from cpmkit.targets import METRICS, Metric, Target
from cpmkit.targets.base import Predicted

TRAINING_MEAN = Variant("training mean", "none")


class Key(NamedTuple):
    model: str
    network: str
    metric: str

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def measure(self) -> Metric:
        return METRICS[self.metric]


Scores = dict[Key, np.ndarray]


@dataclass(frozen=True)
class HeldOut(Predicted):
    """One repeat's out-of-fold predictions."""

    variants: tuple[Variant, ...]
    kind: Target

    def columns(self, which: slice) -> Self:
        rows = slice(which.start * self.kind.width, which.stop * self.kind.width)
        return replace(
            self,
            observed=self.observed[which],
            baseline=self.baseline[rows],
            predictions=np.ascontiguousarray(self.predictions[:, rows]),
        )

    def centred(self) -> Self:
        """As if every training set had the same mean, which stratified folds would give away."""
        overall = self.kind.guess(self.observed)
        predictions = self.kind.rebase(self.predictions, self.baseline, overall)
        return replace(self, predictions=predictions, baseline=overall)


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
                sample.kind,
            )
        )
    return repeats


def score(
    repeats: Sequence[HeldOut],
    weights: np.ndarray | None = None,
    centred: bool = False,
    by_rank: bool = True,
    only: tuple[Variant, ...] | None = None,
) -> Scores:
    """The mean over repeats: a value per column, or for one column a value per row of `weights`.

    `weights` is resamples × the sample's subjects. Without `by_rank`, Spearman's sort is spared.
    With `only`, just these variants are scored, and of the increments just `partial_r`.
    """
    count = len(repeats[0].observed) if weights is None else len(weights)

    def score_part(part: slice) -> Scores:
        each = []
        for held in repeats:
            if weights is None:
                held, own_weights = held.columns(part), np.ones((1, len(held.subjects)))
            else:
                own_weights = weights[part].take(held.subjects, axis=1).astype(np.float64)
            each.append(_score(held.centred() if centred else held, own_weights, by_rank, only))
        mean = each[0] if len(each) == 1 else _mean_where_defined(each)
        return mean if only else _with_increments(mean)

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
            for own, full in scores.items():
                if own[:2] == ("full", key.network) and (metric := own.measure).has_increment:
                    guessed = scores[Key(*TRAINING_MEAN, metric.name)]
                    chance = guessed if metric.chance is None else metric.chance
                    better = np.maximum if metric.larger_is_better else np.minimum
                    baseline = better(scores[Key(*COVARIATES, metric.name)], chance)
                    kept[key._replace(metric=metric.name)] = full - baseline
        if key.model != TRAINING_MEAN.model:
            kept[key] = values
    return kept


def _score(
    held: HeldOut, weights: np.ndarray, by_rank: bool, only: tuple[Variant, ...] | None
) -> Scores:
    scored = held
    if only:
        predictions = held.predictions[[held.variants.index(variant) for variant in only]]
        scored = replace(held, predictions=predictions, variants=only)
    elif COVARIATES in held.variants:
        predictions = np.concatenate([held.predictions, held.baseline[None]])
        scored = replace(held, predictions=predictions, variants=(*held.variants, TRAINING_MEAN))
    metrics = held.kind.score(scored, weights, by_rank)
    scores = {
        Key(*variant, metric): values[index]
        for index, variant in enumerate(scored.variants)
        for metric, values in metrics.items()
    }
    if COVARIATES not in held.variants:
        return scores
    expected = held.predictions[held.variants.index(COVARIATES)]
    missed = held.kind.residuals(held.observed, expected)
    for index, (model, network) in enumerate(held.variants):
        if model != "full":
            continue
        added = held.predictions[index] - expected
        added[np.abs(added) <= measures.TIE * np.abs(expected)] = 0
        scores[Key("increment", network, "partial_r")] = mean_correlation(
            added, missed, weights, held.kind.width
        )
    return scores


def mean_correlation(a: np.ndarray, b: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
    """Of two arrays of rows × subjects, averaged over each column's rows.

    A constant row counts as 0, unless all are.
    """
    pairs = ((plain_doubles(a[k::width]), plain_doubles(b[k::width])) for k in range(width))
    r = np.array([measures.correlation(x[None], y, weights)[0] for x, y in pairs])
    return np.where(np.isnan(r).all(axis=0), np.nan, np.nansum(r, axis=0) / width)
