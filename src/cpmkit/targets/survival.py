"""The time to an event, coded negative where it was censored, and fitted by Cox's model.

A prediction is the log of the hazard relative to the average subject in training.
"""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from cpmkit.data.columns import as_labels, as_numbers, label_text, spelt_like
from cpmkit.errors import InputError, some
from cpmkit.kernels.cox import concordance, expected_events, fit_cox
from cpmkit.kernels.design import TrainingSet, dot_rows
from cpmkit.kernels.sample import Sample
from cpmkit.nulls.conditional_permutations import ConditionalPermutations
from cpmkit.nulls.draws import Null, Shuffles
from cpmkit.options import Options
from cpmkit.targets.base import Predicted, Target
from cpmkit.targets.metric import Metric

EARLIEST = 1e-300  # stands for time 0, which has no sign
FEWEST_TO_TRAIN = 2  # events
MEANINGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
SECONDS_PER_SUBJECT, SECONDS_PER_HESSIAN_TERM = 4e-7, 1e-9


class Survival(Target):
    name = task = "survival"
    metrics = (
        Metric("concordance", "proportion", 0.5, scale_free=True, pooled="concordance_pooled"),
        Metric("concordance_pooled", "proportion", 0.5, scale_free=True),
        Metric("concordance_within", "proportion", 0.5, scale_free=True),
    )
    subgroup_metrics = ("concordance_pooled",)
    screens_per_fold = True

    @classmethod
    def code(cls, column: pd.Series, options: Options) -> tuple[np.ndarray, Self] | None:
        """`column` comes from `censored_times`."""
        if options.target_type != cls.name:
            return None
        if not (column > 0).any():
            raise InputError(
                f"Nobody had the event: every {column.name!r} is censored. The event column must "
                "be 1 for those who had it."
            )
        cls().refuse_other_learners(options)
        return column.to_numpy(np.float64), cls()

    def recode(self, column: pd.Series, options: Options) -> np.ndarray:
        return column.to_numpy(np.float64)

    def check_positive_class(self, given: object) -> None:
        """It names a value of the event column, which each cohort may code in its own way."""

    def label(self, value: float) -> str:
        return f"{abs(value) - EARLIEST:.10g}" + (" (censored)" if value < 0 else "")

    def describe(self, values: np.ndarray) -> str:
        times, n_events = np.abs(values) - EARLIEST, np.count_nonzero(values > 0)
        return (
            f"time to an event, from {times.min():.4g} to {times.max():.4g}; {n_events:,} had it, "
            f"and {len(values) - n_events:,} are censored"
        )

    def columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        events = np.where(np.isnan(values), np.nan, values > 0)
        return {"observed": np.abs(values) - EARLIEST, "event": events}

    def spread(self, values: np.ndarray) -> np.ndarray:
        return (values > 0).astype(np.int64)

    def too_little(self, values: np.ndarray) -> str | None:
        if (count := np.count_nonzero(values > 0)) >= FEWEST_TO_TRAIN:
            return None
        return f"{count} with the event, and needs {FEWEST_TO_TRAIN}. Use other splits, or add some"

    def responses(self, targets: np.ndarray, training: TrainingSet | None = None) -> np.ndarray:
        """Martingale residuals given the covariates. Their product with an edge is Cox's score."""
        if training is None:
            return self.residuals(targets, self.guess(targets))
        own, design = targets.take(training.rows, axis=1), training.design[training.rows]
        nothing, responses = np.zeros((len(targets), 2, targets.shape[1])), np.zeros(targets.shape)
        uses = np.array([[False, False, design.shape[1] > 1]])
        [weights] = self.fit(nothing, targets, training, uses)[1]
        responses[:, training.rows] = self.residuals(own, dot_rows(weights, design))
        return responses

    def baseline(self, targets: np.ndarray, training: TrainingSet) -> np.ndarray:
        return np.zeros(len(targets))

    def fit(
        self, strengths: np.ndarray, targets: np.ndarray, training: TrainingSet, uses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        rows = training.rows
        design = np.ascontiguousarray(training.design[rows].T)
        return fit_cox(strengths.take(rows, axis=-1), targets.take(rows, axis=1), design, uses)

    def extra_seconds(self, n_terms: float) -> float:
        return SECONDS_PER_SUBJECT + n_terms**2 * SECONDS_PER_HESSIAN_TERM

    def ridge_factor(self, left_out_error: float) -> float:
        """One step of Newton's method: the residuals' variance estimates the information."""
        return 1 / max(left_out_error, 1e-3)

    def score(self, held: Predicted, weights: np.ndarray, by_rank: bool) -> dict[str, np.ndarray]:
        cells = {"concordance": held.folds, "concordance_pooled": np.zeros_like(held.folds)}
        if held.strata is not None:
            cells["concordance_within"] = held.strata
        shares = concordance(held.predictions, held.observed, list(cells.values()), weights)
        return dict(zip(cells, shares, strict=True))

    def residuals(self, observed: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        """Events, less those that the predictions expect by each subject's time."""
        return (observed > 0) - expected_events(observed, np.nan_to_num(predictions))

    def guess(self, observed: np.ndarray) -> np.ndarray:
        return np.zeros(observed.shape)

    def headline(self, held: Predicted) -> str:
        if held.strata is not None:
            return "concordance_within"
        in_company = np.bincount(held.folds)[held.folds] > 4  # smaller folds hold too few pairs
        return "concordance" if in_company.mean() > 0.5 else "concordance_pooled"

    def merit(self, scores: Mapping[str, np.ndarray]) -> np.ndarray:
        within = scores["concordance"]
        return np.where(np.isnan(within), scores["concordance_pooled"], within)

    def count_informative(self, observed: np.ndarray, units: np.ndarray) -> int:
        return len(np.unique(units[observed > 0]))

    def null(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> Null:
        if not sample.has_covariates:
            return Shuffles(sample, target, seed)
        # What Cox models of the events and of the censoring would both depend on.
        both = np.array([target, -target])
        scores = np.vstack([target > 0, expected_events(both, self.guess(both))])
        return ConditionalPermutations(sample, target, seed, scores, "times and censoring")


def censored_times(time: pd.Series, event: pd.Series, options: Options) -> pd.Series:
    """Two columns without gaps, as one."""
    times = as_numbers(time)
    if (times < 0).any():
        raise InputError(
            f"The time {time.name!r} is {times[times < 0][0]:.10g} for subject "
            f"{time.index[times < 0][0]}. A time cannot be negative: count it from the scan."
        )
    codes, levels = as_labels(event)
    if len(levels) > 2:
        raise InputError(
            f"The event column {event.name!r} has {len(levels):,} values ({some(levels)}). It "
            "takes two: 1 for those who had the event, and 0 for the censored."
        )
    meanings = [MEANINGS.get(level.lower()) for level in levels]
    if options.positive_class is not None:
        [named] = spelt_like([label_text(options.positive_class)], levels)
        meanings = [level == named if named in levels else None for level in levels]
    if None in meanings:
        raise InputError(
            f"The event column {event.name!r} holds {some(levels)}. Name the value that means the "
            "event with positive_class (--positive-class), or code it 1, and censoring 0."
        )
    signs = np.where(np.array(meanings, bool)[codes], 1, -1)
    return pd.Series(signs * np.maximum(times, EARLIEST), time.index, name=time.name)
