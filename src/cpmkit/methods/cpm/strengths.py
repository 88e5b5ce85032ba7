"""A subject's strength in a network: impute, standardize, residualize, aggregate."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import kernel
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.sums import network_sums


@dataclass(frozen=True)
class Networks:
    """One training set's networks, columns × sign, and how they turn edges into strengths."""

    selected: EdgeSets
    mean: np.ndarray
    sd: np.ndarray
    standardize: bool
    aggregate: Any
    # Weights on the design that residualizing takes away: per strength, or per edge for a function.
    adjustment: np.ndarray | None = None

    def edge_values(self, sample: Sample, edges: np.ndarray) -> np.ndarray:
        """Edges × subjects, imputed and, if asked, standardized."""
        values = sample.values[np.ix_(sample.rows, edges)].T.astype(np.float64, order="C")
        mean = self.mean[edges, None]
        values = np.where(np.isnan(values), mean, values)
        sd = self.sd[edges, None]
        return (values - mean) / np.where(sd > 0, sd, np.inf) if self.standardize else values

    def adjusted(self, sample: Sample, training: TrainingSet, sums: np.ndarray) -> Self:
        """Learn to residualize. For sums and means, doing so to the strength is the same thing."""
        if not callable(self.aggregate):
            return replace(self, adjustment=training.regress(sums))
        edges = np.unique(self.selected.compact().edges)
        adjustment = np.zeros((sample.n_edges, training.design.shape[1]))
        adjustment[edges] = training.regress(self.edge_values(sample, edges))
        return replace(self, adjustment=adjustment)

    def sums(self, sample: Sample) -> np.ndarray:
        only_set = self.selected[:, None]
        return network_sums(sample, only_set, self.mean[None], self.sd[None], self.standardize)[0]

    def strengths(
        self, sample: Sample, design: np.ndarray, sums: np.ndarray, member: np.ndarray
    ) -> np.ndarray:
        """Columns × sign × subjects, in place of `sums`; 0 for an empty network.

        `member` is 1.0 for the subjects that a model is about to be fitted on.
        """
        if callable(self.aggregate):
            return self._aggregated(sample, design)
        if self.adjustment is not None:
            _subtract_fit(sums, self.adjustment, np.ascontiguousarray(design.T), member)
        if self.aggregate == "mean":
            sums /= np.maximum(self.selected.sizes, 1)[..., None]
        return sums

    def _aggregated(self, sample: Sample, design: np.ndarray) -> np.ndarray:
        strengths = np.zeros((*self.selected.shape, sample.n_subjects))
        for index in zip(*np.nonzero(self.selected.sizes), strict=True):
            edges = self.selected.members(*index)
            values = self.edge_values(sample, edges)
            if self.adjustment is not None:
                values -= self.adjustment[edges] @ design.T
            strengths[index] = self.aggregate(values.T, axis=1)
        return strengths


@kernel
def _subtract_fit(
    sums: np.ndarray, weights: np.ndarray, design: np.ndarray, member: np.ndarray
) -> None:
    n_subjects, n_train = design.shape[1], member.sum()
    for column in range(len(sums)):
        for sign in range(2):
            values = sums[column, sign]
            for term in range(len(design)):
                weight = weights[column, sign, term]
                for subject in range(n_subjects):
                    values[subject] -= weight * design[term, subject]
            # What is left of a strength that the covariates explain is rounding, not a predictor.
            explained = 0.0
            for term in range(1, len(design)):  # z-scores, so a weight's square is a variance
                explained += weights[column, sign, term] ** 2
            left = 0.0
            for subject in range(n_subjects):
                left += values[subject] ** 2 * member[subject]
            if left <= NEGLIGIBLE * explained * n_train:
                for subject in range(n_subjects):
                    values[subject] *= 1 - member[subject]
