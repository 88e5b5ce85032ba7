"""CPM as a method."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Cost, Fitted, Method
from cpmkit.methods.cpm.cost import cost_of
from cpmkit.methods.cpm.pipeline import Selected, fit_folds, selections_of
from cpmkit.methods.linear import Variant, variants_of
from cpmkit.nulls.draws import Null
from cpmkit.options import EDGE_WEIGHING_MODELS
from cpmkit.study.splits import Fold, Splits
from cpmkit.targets import Target


class CPM(Method):
    """Screen the edges, add up those of each sign, and give the strengths to a learner."""

    name, selects_edges = "cpm", True

    @property
    def loops_in_python(self) -> bool:
        options = self.options
        return options.model != "linear" or any(
            map(callable, (options.statistic, options.aggregate))
        )

    @property
    def weighs_each_edge(self) -> bool:
        return self.options.model in EDGE_WEIGHING_MODELS

    def checked(self, kind: Target) -> Self:
        if self.weighs_each_edge:
            kind.ridge_factor(1.0)  # refuses a kind that has none
        return self

    def variants(self, has_covariates: bool) -> tuple[Variant, ...]:
        return variants_of(has_covariates)

    def fit(
        self,
        sample: Sample,
        folds: Sequence[Fold],
        targets: np.ndarray,
        variants: tuple[Variant, ...],
        *,
        probe: TrainingSet | None = None,
        n_selections: int | None = None,
    ) -> Selected:
        return fit_folds(
            sample, folds, targets, variants, self.options, probe=probe, n_selections=n_selections
        )

    def fit_everyone(
        self,
        sample: Sample,
        whole: Fold,
        target: np.ndarray,
        variants: tuple[Variant, ...],
        validated: Fitted | None = None,
    ) -> Selected:
        networks = None
        if self.options.consensus is not None and validated:
            share = selections_of(validated).frequency(sample.n_edges)
            networks = (share >= self.options.consensus - 1e-9) & (share > share[:, ::-1])
        return fit_folds(sample, [whole], target[None], variants, self.options, networks=networks)

    def cost(self, sample: Sample, splits: Splits, null: Null, scores_only: bool) -> Cost:
        return cost_of(sample, splits, self.options, null, scores_only)
