"""ComBat (Johnson, Li and Rabinovic 2007): each site's location and scale, by empirical Bayes."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from cpmkit.kernels.design import NEGLIGIBLE, RANK_TOLERANCE, Encoder
from cpmkit.kernels.moments import STRIP, EdgeSummary, deviations
from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.options import Options

MAX_ITERATIONS = 200


@dataclass(frozen=True)
class Harmonizer:
    """An edge becomes expected + (edge − expected − its site's shift) / its site's scale.

    `expected` keeps the effects of the other covariates. A site that training never saw is left
    as it is, since estimating its effect would mean learning from the subjects to be predicted.
    """

    name: ClassVar[str] = "combat"
    learns: ClassVar[bool] = True

    encoder: Encoder
    mean: np.ndarray  # per edge, for missing values
    weights: np.ndarray  # design columns × edges
    sites: np.ndarray  # the codes that training saw
    shift: np.ndarray  # sites × edges
    scale: np.ndarray
    kept: np.ndarray  # per edge; the others become 0, since sites alone would make them vary

    @classmethod
    def is_wanted(cls, options: Options) -> bool:
        return options.harmonize is not None

    @classmethod
    def fit(cls, sample: Sample, train: np.ndarray, options: Options) -> Self:
        sample = sample.subset(train)
        assert sample.sites is not None
        n_train, n_edges = sample.n_subjects, sample.n_edges
        sites, codes, counts = np.unique(sample.sites, return_inverse=True, return_counts=True)
        averager = (codes == np.arange(len(sites))[:, None]) / counts[:, None]
        encoder = Encoder.fit(sample.covariates, np.arange(n_train))
        design = encoder.design(sample.covariates.values)
        # Within sites the site's own dummies vanish, and so does anything that they determine.
        within = design - (averager @ design)[codes]
        left, singular, right = np.linalg.svd(within, full_matrices=False)
        singular[singular < RANK_TOLERANCE * np.sqrt(n_train)] = np.inf
        solver = right.T / singular @ left.T
        solver[0] = 1 / n_train  # the other columns are centred, so the intercept is the grand mean

        summary = EdgeSummary.of(sample, [np.arange(n_train)], options.presence_filter)
        weights, pooled = np.empty((len(solver), n_edges)), np.empty(n_edges)
        offsets, squares = np.empty((2, len(sites), n_edges))

        def measure(columns: slice) -> None:
            values, _ = deviations(sample, columns, summary.mean[0, columns])
            weights[:, columns] = solver @ values
            values -= design @ weights[:, columns]
            offsets[:, columns] = averager @ values
            squares[:, columns] = (averager * counts[:, None]) @ (
                values - offsets[codes, columns]
            ) ** 2
            pooled[columns] = squares[:, columns].sum(axis=0) / n_train

        parallel_map(measure, slices(n_edges, STRIP))
        weights[0] += summary.mean[0]
        varies = (pooled > NEGLIGIBLE * summary.sd[0] ** 2) & (summary.sd[0] > 0)
        shift, scale = np.zeros_like(offsets), np.ones_like(offsets)
        sd = np.sqrt(pooled[varies])
        for site, count in enumerate(counts):
            location, variance = _posterior(
                offsets[site, varies] / sd, squares[site, varies] / sd**2, count
            )
            shift[site, varies], scale[site, varies] = location * sd, np.sqrt(variance)
        return cls(encoder, summary.mean[0], weights, sites, shift, scale, summary.eligible[0])

    def transform(self, sample: Sample) -> Sample:
        assert sample.sites is not None
        design = self.encoder.design(sample.covariates.values)
        matches = sample.sites[:, None] == self.sites
        seen, codes = matches.any(axis=1, keepdims=True), matches.argmax(axis=1)
        harmonized = np.empty((sample.n_subjects, sample.n_edges))

        def adjust(columns: slice) -> None:
            values = sample.values[sample.rows, columns]
            values = np.where(np.isnan(values), self.mean[columns], values)
            expected = design @ self.weights[:, columns]
            deviation = (values - expected - self.shift[codes, columns]) / self.scale[
                codes, columns
            ]
            harmonized[:, columns] = (
                np.where(seen, expected + deviation, values) * self.kept[columns]
            )

        parallel_map(adjust, slices(sample.n_edges, STRIP))
        return replace(sample, values=harmonized, rows=np.arange(sample.n_subjects))


def _posterior(
    offsets: np.ndarray, squares: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """One site's location and variance per edge, under normal and inverse-gamma priors."""
    if len(offsets) < 2:
        return offsets, np.ones_like(offsets)
    centre, spread = offsets.mean(), offsets.var(ddof=1)
    # A single subject says nothing about scale.
    variance = squares / (count - 1) if count > 1 else np.ones_like(offsets)
    typical, scatter = variance.mean(), variance.var(ddof=1)
    location = offsets
    for _ in range(MAX_ITERATIONS):
        previous = location, variance
        location = (spread * count * offsets + variance * centre) / (
            spread * count + variance + 1e-300
        )
        if scatter <= 0:
            return location, np.ones_like(offsets)
        shape, rate = 2 + typical**2 / scatter, typical + typical**3 / scatter
        variance = (0.5 * (squares + count * (offsets - location) ** 2) + rate) / (
            count / 2 + shape - 1
        )
        if max(np.abs(location - previous[0]).max(), np.abs(variance - previous[1]).max()) < 1e-9:
            break
    return location, variance
