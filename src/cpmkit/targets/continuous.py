"""A measurement, fitted by least squares."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from cpmkit.data.columns import as_labels, as_numbers, is_mostly_numbers, label_text
from cpmkit.errors import InputError, some
from cpmkit.kernels import measures
from cpmkit.kernels.design import TrainingSet, dot_rows
from cpmkit.kernels.least_squares import least_squares
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.draws import Null
from cpmkit.nulls.wild_bootstrap import WildBootstrap
from cpmkit.options import Options
from cpmkit.targets.base import Predicted, Target
from cpmkit.targets.metric import Metric, correlation

MOST_GROUPS = 5  # up to this many whole numbers could be groups


class Continuous(Target):
    name, task, single_value = "continuous", "regression", "one value of the target"
    metrics = (
        *map(correlation, ("r", "spearman", "r_within")),
        Metric("q2", "share", chance=0.0),
        Metric("explained_variance", "share", chance=0.0),
        Metric("mse", "loss"),
        Metric("mae", "loss"),
    )
    subgroup_metrics = ("r", "q2", "mae")

    @classmethod
    def code(cls, column: pd.Series, options: Options) -> tuple[np.ndarray, Self]:
        numbers = _measurement(column, options)
        if options.positive_class is not None:
            raise InputError(
                f"positive_class needs a target with two values as classes, but {column.name!r} "
                "is a measurement. Drop the option."
            )
        return numbers, cls()

    def recode(self, column: pd.Series, options: Options) -> np.ndarray:
        return _measurement(column, options) if len(column) > MOST_GROUPS else as_numbers(column)

    def check_positive_class(self, given: object) -> None:
        raise InputError(f"positive_class is {given!r}, but the model predicts a number. Drop it.")

    def label(self, value: float) -> str:
        return f"{value:.10g}"

    def describe(self, values: np.ndarray) -> str:
        return (
            f"regression, from {values.min():.4g} to {values.max():.4g}, mean {values.mean():.4g}"
        )

    def fit(
        self, strengths: np.ndarray, targets: np.ndarray, training: TrainingSet, uses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        on_strengths, on_targets = (dot_rows(each, training.basis) for each in (strengths, targets))
        slopes, on_basis = least_squares(
            strengths, targets, training.member, on_strengths, on_targets, uses
        )
        return slopes, dot_rows(on_basis, training.encoder.whitening)

    def shrinkage(self, observed: np.ndarray, base: np.ndarray, part: np.ndarray) -> np.ndarray:
        squares = (part**2).sum(axis=-1)
        slope = ((observed - base) * part).sum(axis=-1) / np.where(squares > 0, squares, 1)
        return np.clip(slope, 0, 1)

    def ridge_factor(self, left_out_error: float) -> float:
        return 1.0

    def penalised_estimator(self) -> Any:
        from sklearn.linear_model import Ridge

        return Ridge()

    def check_estimator(self, estimator: object) -> None:
        if hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function"):
            name = type(estimator).__name__
            raise InputError(f"model is a {name}, but this target needs a regressor.")

    def score(self, held: Predicted, weights: np.ndarray, by_rank: bool) -> dict[str, np.ndarray]:
        predictions, observed = held.predictions, held.observed
        scores = {"r": measures.correlation(predictions, observed, weights)}
        if by_rank:
            scores["spearman"] = measures.correlation(
                measures.ranks(predictions, weights),
                measures.ranks(observed[None], weights)[0],
                weights,
            )
        errors = measures.regression_errors(predictions, observed, held.baseline, weights)
        scores |= dict(zip(("q2", "explained_variance", "mse", "mae"), errors, strict=True))
        if held.strata is not None:
            scores["r_within"] = measures.correlation(
                measures.centre_within(predictions, held.strata, weights),
                measures.centre_within(observed[None], held.strata, weights)[0],
                weights,
            )
        return scores

    def headline(self, held: Predicted) -> str:
        return "r" if held.strata is None else "r_within"

    def merit(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        return scores["r"]

    def null(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> Null:
        return WildBootstrap(sample, target, seed, refitted)


def _measurement(column: pd.Series, options: Options) -> np.ndarray:
    """The target as numbers, unless it is or could be several groups."""
    declared = isinstance(column.dtype, pd.CategoricalDtype)
    if declared or options.target_type == "binary" or not is_mostly_numbers(column):
        levels = as_labels(column)[1]
        if len(levels) > 2:
            raise InputError(
                f"The target {column.name!r} has {len(levels)} classes ({some(levels)}). To "
                "predict them, pass target_type='multiclass' (--target-type multiclass)."
                + (" If it is a measurement, do not declare it categorical." if declared else "")
            )
    numbers = as_numbers(column)
    distinct = np.unique(numbers)
    could_be_groups = 2 < len(distinct) <= MOST_GROUPS and (distinct % 1 == 0).all()
    if could_be_groups and options.target_type is None:
        raise InputError(
            f"The target {column.name!r} holds only {some(map(label_text, distinct))}, which could "
            "be groups or a rating. If it is a rating or a count, pass target_type='continuous' "
            "(--target-type continuous). For groups, pass target_type='multiclass'."
        )
    return numbers
