"""A method: how edges become predictions. Validation, tests and the final fit know only this."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import FoldFit, fit_covariates
from cpmkit.methods.linear import Variant, variants_of
from cpmkit.nulls.draws import Null
from cpmkit.options import Options
from cpmkit.study.splits import Fold, Splits
from cpmkit.targets import Target

DOUBLE = 8  # bytes
SECONDS_PER_SCORED_PREDICTION = 6e-8


@dataclass(frozen=True)
class Fitted:
    fits: list[FoldFit]  # one per fold; none if no variant was asked for
    peaks: np.ndarray | None  # per row, the largest |r| in the probe

    def first_rows(self, count: int) -> Self:
        """A copy that lets go of the other rows' memory."""
        return replace(self, fits=[fit.first_rows(count) for fit in self.fits], peaks=None)


class Cost(NamedTuple):
    """Roughly what a batch of target columns takes, whatever its size and for each column."""

    bytes_per_batch: float
    bytes_per_column: float
    seconds_per_batch: float
    seconds_per_column: float


@dataclass(frozen=True)
class Method(ABC):
    options: Options  # resolved

    name: ClassVar[str]
    selects_edges: ClassVar[bool] = False  # if so it has strengths, and `fit` gives a `Selected`

    @property
    def loops_in_python(self) -> bool:
        """Whether each column costs a call of its own, so that batches gain nothing from size."""
        return False

    @property
    def weighs_each_edge(self) -> bool:
        """Whether edges have weights of their own, whose pattern is worth a look."""
        return False

    def checked(self, kind: Target) -> Self:
        """Refuse the options and the kinds of target that it cannot serve."""
        return self

    def variants(self, has_covariates: bool) -> tuple[Variant, ...]:
        return variants_of(has_covariates, ("both",))

    @abstractmethod
    def fit(
        self,
        sample: Sample,
        folds: Sequence[Fold],
        targets: np.ndarray,
        variants: tuple[Variant, ...],
        *,
        probe: TrainingSet | None = None,
        n_selections: int | None = None,
    ) -> Fitted:
        """Train and predict in each fold. `targets` is columns × subjects, in float64.

        A fold that tests nobody keeps its predictor. `probe` asks for the peaks. With
        `n_selections`, only so many leading rows keep their selections, which spares memory.
        """

    def fit_covariates(self, sample: Sample, fold: Fold, targets: np.ndarray) -> FoldFit:
        """The `covariates` variant as `fit` gives it, without reading an edge."""
        return fit_covariates(sample, fold, targets, self.options)

    def fit_everyone(
        self,
        sample: Sample,
        whole: Fold,
        target: np.ndarray,
        variants: tuple[Variant, ...],
        validated: Fitted | None = None,
    ) -> Fitted:
        """The final fit, which may draw on the folds' fits."""
        return self.fit(sample, [whole], target[None], variants)

    def cost(self, sample: Sample, splits: Splits, null: Null, scores_only: bool) -> Cost:
        """By default, that of keeping the predictions."""
        n_variants = len(self.variants(sample.has_covariates)) + 1  # and the baseline
        count = n_variants * sample.kind.width * sum(len(fold.test) for fold in splits.folds)
        # What is kept of each fold is there twice while it is joined.
        return Cost(0, 2 * DOUBLE * count, 0, count * SECONDS_PER_SCORED_PREDICTION)
