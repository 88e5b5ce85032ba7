"""Two classes, coded 0 (negative) and 1 (positive), and fitted by logistic regression."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import entr, expit, logit

from cpmkit.data.columns import as_labels, as_numbers, label_text, spelt_like
from cpmkit.errors import InputError
from cpmkit.kernels import measures
from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.logistic import fit_logistic
from cpmkit.kernels.ranks import sort_order
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.conditional_permutations import ConditionalPermutations
from cpmkit.nulls.draws import Null, Shuffles
from cpmkit.options import Options
from cpmkit.targets.base import Label, Predicted, Target
from cpmkit.targets.metric import Metric

SECONDS_PER_SUBJECT, SECONDS_PER_HESSIAN_TERM = 1.3e-7, 1e-9


@dataclass(frozen=True)
class Binary(Target):
    classes: tuple[Label, ...] = (0, 1)

    name, task, single_value = "binary", "classification", "one class"
    metrics = (
        Metric("roc_auc", "proportion", chance=0.5, scale_free=True, pooled="roc_auc_pooled"),
        Metric("roc_auc_pooled", "proportion", chance=0.5, scale_free=True),
        Metric("roc_auc_within", "proportion", chance=0.5, scale_free=True),
        Metric("balanced_accuracy", "proportion", chance=0.5),
        Metric("sensitivity", "proportion", chance=0.5, has_increment=False, is_tested=False),
        Metric("specificity", "proportion", chance=0.5, has_increment=False, is_tested=False),
        Metric("accuracy", "proportion"),
        Metric("f1", "proportion", has_increment=False),
        Metric("log_loss", "loss"),
    )
    # A subgroup has too few pairs within folds for `roc_auc`.
    subgroup_metrics = ("roc_auc_pooled", "balanced_accuracy", "accuracy", "log_loss")

    @classmethod
    def code(cls, column: pd.Series, options: Options) -> tuple[np.ndarray, Self] | None:
        if options.target_type in ("continuous", "survival") or count_values(column) != 2:
            return None
        if pd.api.types.is_numeric_dtype(column):
            as_numbers(column)  # Inf is no class
        codes, _ = as_labels(column)
        first, second = (plain_label(column.iloc[int(np.argmax(codes == code))]) for code in (0, 1))
        as_sorted, wanted = cls((first, second)), options.positive_class
        chosen = 1 if wanted is None else as_sorted._index(wanted)
        if chosen == 1:
            return codes.astype(np.float64), as_sorted
        if chosen == 0:
            return 1.0 - codes, cls((second, first))
        raise InputError(
            f"positive_class is {wanted!r}, which {column.name!r} does not hold. Choose "
            f"{first!r} or {second!r}."
        )

    def recode(self, column: pd.Series, options: Options) -> np.ndarray:
        codes, levels = as_labels(column)
        indices = [self._index(level) for level in levels]
        if None in indices:
            raise InputError(
                f"The target {column.name!r} holds {levels[indices.index(None)]!r}, but the model "
                f"knows the classes {self.classes[0]!r} and {self.classes[1]!r}. Code the target "
                "as in training."
            )
        return np.array(indices, np.float64)[codes]

    def _index(self, given: object) -> int | None:
        """Which of the two classes is meant, in any spelling that leaves no doubt."""
        known = [label_text(label) for label in self.classes]
        (spelling,) = spelt_like([label_text(given)], known)
        return known.index(spelling) if spelling in known else None

    def check_positive_class(self, given: object) -> None:
        if self._index(given) != 1:
            raise InputError(
                f"positive_class is {given!r}, but the model predicts the class "
                f"{self.classes[1]!r}. Drop it."
            )

    def label(self, value: float) -> str:
        return str(self.classes[int(value)])

    def describe(self, values: np.ndarray) -> str:
        n_positive = int(values.sum())
        return (
            f"classification; the positive class is {self.classes[1]} ({n_positive:,}), "
            f"the other is {self.classes[0]} ({len(values) - n_positive:,})"
        )

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values.astype(np.int64)

    def fit(
        self, strengths: np.ndarray, targets: np.ndarray, training: TrainingSet, uses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        design = np.ascontiguousarray(training.design[training.rows].T)
        return fit_logistic(strengths, targets, training.rows, design, uses)

    def from_linear(self, linear: np.ndarray) -> np.ndarray:
        return expit(linear, out=linear)

    def to_linear(self, predictions: np.ndarray) -> np.ndarray:
        return logit(np.clip(predictions, 1e-15, 1 - 1e-15))

    def extra_seconds(self, n_terms: float) -> float:
        return SECONDS_PER_SUBJECT + n_terms**2 * SECONDS_PER_HESSIAN_TERM

    def shrinkage(self, observed: np.ndarray, base: np.ndarray, part: np.ndarray) -> np.ndarray:
        # Newton's method on the log loss, kept inside a bracket that each step narrows.
        shape = base.shape[:2]
        factor, low, high = np.zeros(shape), np.zeros(shape), np.ones(shape)
        for _ in range(50):
            fitted = expit(base + factor[..., None] * part)
            slope = ((observed - fitted) * part).sum(axis=-1)
            low, high = np.where(slope > 0, factor, low), np.where(slope < 0, factor, high)
            curvature = (fitted * (1 - fitted) * part**2).sum(axis=-1) + 1e-300
            proposed = np.clip(factor + slope / curvature, 0, 1)
            inside = (
                (proposed > low) & (proposed < high)
                | (proposed == factor)
                | (proposed == 1) & (high == 1)
            )
            previous, factor = factor, np.where(inside, proposed, (low + high) / 2)
            if np.abs(factor - previous).max() < 1e-12:
                break
        return factor

    def ridge_factor(self, left_out_error: float) -> float:
        """Divided by its error, the fit is the log odds of a discriminant analysis."""
        return 1 / max(left_out_error, 1e-3)

    def penalised_estimator(self) -> Any:
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(solver="newton-cholesky", tol=1e-10)

    def check_estimator(self, estimator: object) -> None:
        if not hasattr(estimator, "predict_proba") and not hasattr(estimator, "decision_function"):
            raise InputError(
                f"model is a {type(estimator).__name__}, but this target needs a classifier with "
                "predict_proba or decision_function."
            )

    def fit_estimator(self, estimator: Any, features: np.ndarray, response: np.ndarray) -> None:
        estimator.fit(features, response.astype(int))

    def ask_estimator(self, estimator: Any, features: np.ndarray) -> np.ndarray:
        if hasattr(estimator, "predict_proba"):
            return estimator.predict_proba(features)[:, 1]
        return expit(estimator.decision_function(features))

    def score(self, held: Predicted, weights: np.ndarray, by_rank: bool) -> dict[str, np.ndarray]:
        predictions, observed = held.predictions, held.observed
        order = sort_order(predictions)

        def auc(cells: np.ndarray) -> np.ndarray:
            return measures.auc(predictions, order, observed, cells, weights)

        scores = {"roc_auc": auc(held.folds), "roc_auc_pooled": auc(np.zeros_like(held.folds))}
        losses = -np.log(np.maximum(np.abs(1 - observed - predictions), np.finfo(float).eps))
        rates = measures.classification_rates(predictions, losses, observed, held.baseline, weights)
        names = ("balanced_accuracy", "sensitivity", "specificity", "accuracy", "f1", "log_loss")
        scores |= dict(zip(names, rates, strict=True))
        if held.strata is not None:
            scores["roc_auc_within"] = auc(held.strata)
        return scores

    def rebase(self, predictions: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        shift = logit(np.clip(new, 1e-9, 1 - 1e-9)) - logit(np.clip(old, 1e-9, 1 - 1e-9))
        moved = predictions * np.exp(shift)
        return moved / (moved + (1 - predictions))

    def chance(self, metric: Metric, observed: np.ndarray) -> float:
        if metric.name == "log_loss":  # of always giving the classes' shares
            return float(entr(observed.mean()) + entr(1 - observed.mean()))
        return super().chance(metric, observed)

    def headline(self, held: Predicted) -> str:
        # The AUC needs most of the rarer class to share a test fold with the other class.
        classes = held.observed[0]
        rarer = classes == (classes.mean() <= 0.5)
        if np.isin(held.folds[rarer], held.folds[~rarer]).sum() * 2 <= rarer.sum():
            return "log_loss"
        return "roc_auc" if held.strata is None else "roc_auc_within"

    def merit(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        auc = scores["roc_auc"]
        return np.where(np.isnan(auc), -scores["log_loss"], auc)  # folds of one hold no pairs

    def count_informative(self, observed: np.ndarray, units: np.ndarray) -> int:
        cases = observed == 1
        return min(len(np.unique(units[side])) for side in (cases, ~cases))

    def null(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> Null:
        if sample.has_covariates:
            return ConditionalPermutations(sample, target, seed)
        return Shuffles(sample, target, seed)


def count_values(column: pd.Series) -> int:
    # Floats are spared being written as labels.
    return column.nunique() if column.dtype.kind == "f" else len(as_labels(column)[1])


def plain_label(value: object) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value).strip()
