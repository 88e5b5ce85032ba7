"""Three or more classes, coded 0, 1, 2, …: networks for each against the rest, and one fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import entr, softmax

from cpmkit.data.columns import as_labels, as_numbers, is_mostly_numbers, label_text, spelt_like
from cpmkit.errors import InputError, some
from cpmkit.kernels import measures
from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.multinomial import fit_multinomial
from cpmkit.kernels.parallel import plain_doubles
from cpmkit.kernels.ranks import sort_order
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.conditional_permutations import ConditionalPermutations
from cpmkit.nulls.draws import Null, Shuffles
from cpmkit.options import Options
from cpmkit.targets.base import Label, Predicted, Target
from cpmkit.targets.binary import Binary, count_values, plain_label
from cpmkit.targets.metric import Metric

MOST_CLASSES = 20
FEWEST_TO_TRAIN = 2  # of each class


@dataclass(frozen=True)
class Multiclass(Target):
    classes: tuple[Label, ...] = (0, 1, 2)

    name = task = "multiclass"
    metrics = tuple(metric for metric in Binary.metrics if metric.name != "f1")
    subgroup_metrics = Binary.subgroup_metrics

    @classmethod
    def code(cls, column: pd.Series, options: Options) -> tuple[np.ndarray, Self] | None:
        labelled = isinstance(column.dtype, pd.CategoricalDtype) or not is_mostly_numbers(column)
        wanted = options.target_type == cls.name or (options.target_type is None and labelled)
        if not wanted or count_values(column) < 3:
            return None
        if pd.api.types.is_numeric_dtype(column):
            as_numbers(column)  # Inf is no class
        codes, levels = as_labels(column)
        if len(levels) > MOST_CLASSES:
            raise InputError(
                f"The target {column.name!r} has {len(levels):,} classes ({some(levels)}), and the "
                f"limit is {MOST_CLASSES}. Merge some, or give a measurement as plain numbers."
            )
        firsts = np.unique(codes, return_index=True)[1]
        kind = cls(tuple(map(plain_label, column.iloc[firsts])))
        if options.positive_class is not None:
            kind.check_positive_class(options.positive_class)
        kind.refuse_other_learners(options)
        return codes.astype(np.float64), kind

    def recode(self, column: pd.Series, options: Options) -> np.ndarray:
        codes, levels = as_labels(column)
        known = [label_text(label) for label in self.classes]
        spellings = spelt_like(levels, known)
        if unknown := [level for level in spellings if level not in known]:
            raise InputError(
                f"The target {column.name!r} holds {unknown[0]!r}, but the model knows the classes "
                f"{some(known)}. Code the target as in training."
            )
        return np.array([known.index(level) for level in spellings], np.float64)[codes]

    def check_positive_class(self, given: object) -> None:
        raise InputError(
            f"positive_class is {given!r}, but each of the {self.width} classes is set against "
            "the rest in turn. Drop it."
        )

    def label(self, value: float) -> str:
        return str(self.classes[int(value)])

    def describe(self, values: np.ndarray) -> str:
        sizes = zip(self.classes, self._sizes(values), strict=True)
        return f"{self.width} classes: " + ", ".join(f"{name} ({n:,})" for name, n in sizes)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values.astype(np.int64)

    def too_little(self, values: np.ndarray) -> str | None:
        sizes = self._sizes(values)
        if sizes.min() >= FEWEST_TO_TRAIN:
            return None
        return (
            f"{sizes.min()} of the class {self.classes[sizes.argmin()]!r}, and each class needs "
            f"{FEWEST_TO_TRAIN}. Merge it with another, leave it out (--where), or use other splits"
        )

    def _sizes(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.spread(values), minlength=self.width)

    @property
    def width(self) -> int:
        return len(self.classes)

    @property
    def row_labels(self) -> list[dict[str, str]]:
        return [{"class": str(label)} for label in self.classes]

    def responses(self, targets: np.ndarray, training: TrainingSet | None = None) -> np.ndarray:
        members = targets[:, None] == np.arange(self.width)[:, None]
        return plain_doubles(members.reshape(-1, targets.shape[1]))

    def fit(
        self, strengths: np.ndarray, targets: np.ndarray, training: TrainingSet, uses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each class has a slope for the strengths of every class."""
        rows = training.rows
        slopes, weights = fit_multinomial(
            strengths.take(rows, axis=-1).reshape(len(targets), -1, len(rows)),
            self.by_column(self.responses(targets.take(rows, axis=1))),
            np.ascontiguousarray(training.design[rows].T),
            uses,
        )
        shape = (len(uses), len(strengths), -1)
        return slopes.reshape(shape), weights.reshape(shape)

    def predict(
        self, slopes: np.ndarray, weights: np.ndarray, strengths: np.ndarray, design: np.ndarray
    ) -> np.ndarray:
        together = strengths.reshape(-1, 2 * self.width, len(design))
        linear = self._by_class(slopes) @ together + self._by_class(weights) @ design.T
        return self.from_linear(linear.reshape(len(slopes), -1, len(design)))

    def _by_class(self, rows: np.ndarray) -> np.ndarray:
        """… × rows × n as … × columns × classes × n."""
        return rows.reshape(*rows.shape[:-2], rows.shape[-2] // self.width, self.width, -1)

    def from_linear(self, linear: np.ndarray) -> np.ndarray:
        return softmax(self._by_class(linear), axis=-2).reshape(linear.shape)

    def to_linear(self, predictions: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(predictions, 1e-300))

    def extra_seconds(self, n_terms: float) -> float:
        return Binary().extra_seconds(n_terms + 2 * self.width)

    def ridge_factor(self, left_out_error: float) -> float:
        """As for two classes, but a class's odds also rise as those of the others fall."""
        return (1 - 1 / self.width) * Binary().ridge_factor(left_out_error)

    def score(self, held: Predicted, weights: np.ndarray, by_rank: bool) -> dict[str, np.ndarray]:
        scores = {name: _mean_defined(each) for name, each in self._aucs(held, weights).items()}
        fitted, observed = self._by_class(held.predictions), held.observed
        members = self.by_column(self.responses(observed))
        counted = members * weights[:, None]
        hits = np.einsum("...n,...kn->k...", self.calls(held) == observed, counted)
        with np.errstate(invalid="ignore"):
            scores["balanced_accuracy"] = _mean_defined(hits / counted.sum(axis=-1).T[:, None])
            own = (fitted * members).sum(axis=-2)
            for name, each in (
                ("accuracy", _first_largest(fitted) == observed),
                ("log_loss", -np.log(np.maximum(own, np.finfo(float).eps))),
            ):
                scores[name] = (each * weights).sum(axis=-1) / weights.sum(axis=-1)
        return scores

    def calls(self, held: Predicted) -> np.ndarray:
        """Variants × columns × subjects: the class that gained most over its share in training."""
        return _first_largest(self._by_class(held.predictions / np.maximum(held.baseline, 1e-3)))

    def _aucs(self, held: Predicted, weights: np.ndarray) -> dict[str, np.ndarray]:
        """By metric, classes × variants × columns: each class against the rest."""
        cells = {"roc_auc": held.folds, "roc_auc_pooled": np.zeros_like(held.folds)}
        if held.strata is not None:
            cells["roc_auc_within"] = held.strata
        areas = []
        for k in range(self.width):
            own = plain_doubles(held.predictions[:, k :: self.width])
            order, members = sort_order(own), plain_doubles(held.observed == k)
            areas.append([measures.auc(own, order, members, c, weights) for c in cells.values()])
        return dict(zip(cells, np.swapaxes(areas, 0, 1), strict=True))

    def diagnostics(self, repeats: Sequence[Predicted]) -> dict[str, pd.DataFrame]:
        names = [str(label) for label in self.classes]
        areas = [self._aucs(held, np.ones((1, len(held.folds)))) for held in repeats]
        rows = [
            (name, metric, value)
            for metric in areas[0]
            for name, value in zip(
                names, _mean_defined(np.array([a[metric].ravel() for a in areas])), strict=True
            )
        ]
        counts = np.zeros((self.width, self.width))
        for held in repeats:
            np.add.at(counts, (self.spread(held.observed[0]), self.calls(held).ravel()), 1)
        pairs = pd.MultiIndex.from_product([names, names], names=["observed", "predicted"])
        return {
            "class_scores": pd.DataFrame(rows, columns=["class", "metric", "value"]),
            "confusion": pairs.to_frame(index=False).assign(n=counts.ravel() / len(repeats)),
        }

    def rebase(self, predictions: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        moved = self._by_class(predictions * (np.maximum(new, 1e-9) / np.maximum(old, 1e-9)))
        return (moved / moved.sum(axis=-2, keepdims=True)).reshape(predictions.shape)

    def chance(self, metric: Metric, observed: np.ndarray) -> float:
        sizes = self._sizes(observed)
        if metric.name == "log_loss":
            return float(entr(sizes / sizes.sum()).sum())
        if metric.name == "balanced_accuracy":
            return 1 / np.count_nonzero(sizes)
        return super().chance(metric, observed)

    def headline(self, held: Predicted) -> str:
        # The AUC needs most subjects to share a test fold with another class.
        mixed = pd.Series(held.observed[0]).groupby(held.folds).transform("nunique") > 1
        if mixed.mean() <= 0.5:
            return "log_loss"
        return "roc_auc" if held.strata is None else "roc_auc_within"

    def merit(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        return Binary().merit(scores)

    def count_informative(self, observed: np.ndarray, units: np.ndarray) -> int:
        return min(len(np.unique(units[observed == code])) for code in np.unique(observed))

    def null(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> Null:
        if sample.has_covariates:
            return ConditionalPermutations(sample, target, seed, self.responses(target[None]))
        return Shuffles(sample, target, seed)


def _first_largest(values: np.ndarray) -> np.ndarray:
    """Over the classes. Rounding breaks no tie."""
    return (values >= values.max(axis=-2, keepdims=True) - 1e-6).argmax(axis=-2)


def _mean_defined(values: np.ndarray) -> np.ndarray:
    """Over the first axis. A class that the tested subjects lack does not count."""
    counts = (~np.isnan(values)).sum(axis=0)
    return np.nansum(values, axis=0) / np.where(counts, counts, np.nan)
