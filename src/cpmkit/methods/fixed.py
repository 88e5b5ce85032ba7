"""A model that was trained elsewhere, or a pair of masks: it learns nothing from the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Fitted, Method
from cpmkit.methods.cpm.fitting import FoldFit
from cpmkit.methods.linear import Variant
from cpmkit.study.splits import Fold


@dataclass(frozen=True)
class Fixed(Method):
    predictions: np.ndarray  # variants × the rows of one column × subjects
    baseline: np.ndarray  # per row; NaN where the predictions have no scale

    name = "fixed"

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
        baseline = np.tile(self.baseline, len(targets))
        tested = (self.predictions.take(fold.test, axis=-1) for fold in folds)
        return Fitted([FoldFit(np.tile(own, (len(targets), 1)), baseline) for own in tested], None)
