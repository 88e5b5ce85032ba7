"""A kind of target: all that differs between predicting a measurement, a class or anything else.

A target is one float64 per subject, so that subsets and permutations need not know its kind. Many
targets are *columns* × subjects. Each column has `width` *rows*, such as one per class, and each
row has its own screen, networks and prediction. Row k of column c is row c × width + k.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from cpmkit.errors import InputError
from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.least_squares import combine
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.draws import Null
from cpmkit.options import Options
from cpmkit.targets.metric import Metric

Label = str | int | float


@dataclass(frozen=True)
class Predicted:
    """Predictions beside what was observed. The last axis of each array is the tested subjects."""

    subjects: np.ndarray
    folds: np.ndarray  # from 0 within the repeat
    strata: np.ndarray | None
    observed: np.ndarray  # columns × subjects
    baseline: np.ndarray  # rows × subjects: the mean of the training set that predicted them
    predictions: np.ndarray  # variants × rows × subjects


@dataclass(frozen=True)
class Target(ABC):
    classes: tuple[Label, ...] | None = None  # the labels of the values 0, 1, …

    name: ClassVar[str]  # as in `target_type`
    task: ClassVar[str]  # as in run.json
    metrics: ClassVar[tuple[Metric, ...]]
    subgroup_metrics: ClassVar[tuple[str, ...]]  # those that hold up within one site or sex
    single_value: ClassVar[str]  # what a training set has in which the target does not vary
    screens_per_fold: ClassVar[bool] = False  # whether `responses` learns from the training set

    # Coding

    @classmethod
    @abstractmethod
    def code(cls, column: pd.Series, options: Options) -> tuple[np.ndarray, Self] | None:
        """The values of a column without gaps, and their kind. None if it is of another kind."""

    @abstractmethod
    def recode(self, column: pd.Series, options: Options) -> np.ndarray:
        """A new cohort's target, coded like the one that the model was trained on."""

    @abstractmethod
    def check_positive_class(self, given: object) -> None:
        """Refuse a `positive_class` that is not what a model of this target predicts."""

    @abstractmethod
    def label(self, value: float) -> str:
        """One subject's target, as its user knows it."""

    @abstractmethod
    def describe(self, values: np.ndarray) -> str:
        """How the target was understood, for a look before the run."""

    def spread(self, values: np.ndarray) -> np.ndarray | None:
        """Codes from 0 that the folds should share out evenly."""
        return None

    def too_little(self, values: np.ndarray) -> str | None:
        """What follows "would train on", if these subjects cannot train a model."""
        if np.ptp(values):
            return None
        return f"{self.single_value} only. Use other splits, or add subjects who differ"

    def columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """The target as the tables show it."""
        return {"observed": values}

    # Screening and fitting

    @property
    def width(self) -> int:
        return 1

    @property
    def row_labels(self) -> list[dict[str, str]]:
        """Per row, the columns that tell it from the others in a table."""
        return [{}]

    def stack(self, tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
        """A table for each row, as one."""
        parts = [own.assign(**labels) for own, labels in zip(tables, self.row_labels, strict=True)]
        return pd.concat([own for own in parts if len(own)] or parts[:1], ignore_index=True)

    def rows_of(self, columns: np.ndarray) -> np.ndarray:
        return (columns[:, None] * self.width + np.arange(self.width)).ravel()

    def by_column(self, rows: np.ndarray) -> np.ndarray:
        """Rows × … as columns × width × …"""
        return rows.reshape(-1, self.width, *rows.shape[1:])

    def responses(self, targets: np.ndarray, training: TrainingSet | None = None) -> np.ndarray:
        """Rows × subjects: what the edges are screened against. By default everyone trains."""
        return targets

    def baseline(self, targets: np.ndarray, training: TrainingSet) -> np.ndarray:
        """Per row, what a training set predicts of someone of whom nothing is known."""
        return training.mean(self.responses(targets, training))

    @abstractmethod
    def fit(
        self, strengths: np.ndarray, targets: np.ndarray, training: TrainingSet, uses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slopes of the strengths (rows × sign × subjects) and weights of the design, per variant.

        `uses` is variants × (positive strength, negative strength, covariates).
        """

    def predict(
        self, slopes: np.ndarray, weights: np.ndarray, strengths: np.ndarray, design: np.ndarray
    ) -> np.ndarray:
        """Variants × rows × subjects, from what `fit` gave."""
        return self.from_linear(combine(slopes, strengths, weights, np.ascontiguousarray(design.T)))

    def from_linear(self, linear: np.ndarray) -> np.ndarray:
        """Predictions from the scale on which terms add up. May overwrite `linear`."""
        return linear

    def to_linear(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def extra_seconds(self, n_terms: float) -> float:
        """Roughly what `fit` takes per subject beyond least squares, for the forecast."""
        return 0.0

    # Options that a kind may lack

    def shrinkage(self, observed: np.ndarray, base: np.ndarray, part: np.ndarray) -> np.ndarray:
        """Variants × rows: the factor in [0, 1] on `part` with which base + part fits best."""
        raise self._lacks("shrink")

    def ridge_factor(self, left_out_error: float) -> float:
        """What brings a ridge regression of the responses to the linear scale."""
        raise self._lacks("ridge, kernel ridge or the elastic net")

    def penalised_estimator(self) -> Any:
        """The scikit-learn estimator that weighs the splines of an additive model."""
        raise self._lacks("model='gam'")

    def check_estimator(self, estimator: object) -> None:
        """Refuse a user's estimator that does not suit the target."""
        raise self._lacks("an estimator as model")

    def fit_estimator(self, estimator: Any, features: np.ndarray, response: np.ndarray) -> None:
        estimator.fit(features, response)

    def ask_estimator(self, estimator: Any, features: np.ndarray) -> np.ndarray:
        return np.ravel(estimator.predict(features))

    def refuse_other_learners(self, options: Options) -> None:
        """For a kind whose rows cannot be learnt, or shrunk, one by one as numbers."""
        if options.shrink:
            raise self._lacks("shrink")
        if not isinstance(options.model, str) or options.model in ("tree", "forest", "gam"):
            raise self._lacks(f"model={options.model!r}")

    def _lacks(self, what: str) -> InputError:
        return InputError(f"A {self.name} target cannot be fitted with {what}. Drop it.")

    # Scoring and testing

    @abstractmethod
    def score(self, held: Predicted, weights: np.ndarray, by_rank: bool) -> dict[str, np.ndarray]:
        """By metric, variants × columns; or for one column, variants × the rows of `weights`."""

    def diagnostics(self, repeats: Sequence[Predicted]) -> dict[str, pd.DataFrame]:
        """Further tables about the predictions of one variant and one column."""
        return {}

    def residuals(self, observed: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Rows × subjects: what the predictions miss."""
        return self.responses(observed) - predictions

    def guess(self, observed: np.ndarray) -> np.ndarray:
        """Rows × subjects: the best prediction that is the same for everyone."""
        mean = self.responses(observed).mean(axis=1, keepdims=True)
        return np.repeat(mean, observed.shape[1], axis=1)

    def rebase(self, predictions: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
        """The predictions as they would be from another baseline."""
        return predictions - old + new

    def chance(self, metric: Metric, observed: np.ndarray) -> float:
        """What guessing scores on these subjects, for a metric that can be a headline."""
        return metric.chance or 0.0

    @abstractmethod
    def headline(self, held: Predicted) -> str:
        """The metric that answers the question of a study without covariates."""

    @abstractmethod
    def merit(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        """What tuning maximises in a study without covariates."""

    def count_informative(self, observed: np.ndarray, units: np.ndarray) -> int:
        """How many independent units a score rests on."""
        return len(np.unique(units))

    @abstractmethod
    def null(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> Null:
        """Draws that keep the target's link with the covariates, and break that with the edges."""
