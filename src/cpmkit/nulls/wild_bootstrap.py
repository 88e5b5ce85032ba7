"""The conditional null of a measured target: its fit, plus its residuals times random weights.

A weight leaves each subject's noise level in place, which a shuffle would not.
"""

import numpy as np

from cpmkit.kernels.sample import Sample, SharedDraws
from cpmkit.nulls.draws import BLOCK, Null
from cpmkit.nulls.grouped_fit import GroupedFit
from cpmkit.nulls.terms import null_terms, plain_terms


class WildBootstrap(Null):
    """Each draw has the fit and the variance of the data. A group shares one weight.

    The fit is weighted by each subject's expected spread. Otherwise much of a noisy subject's noise
    would pass for fit, and cancel in half of the draws, which would then be calmer than the data.
    `refitted` says that a model is trained on each draw, which then does as well on its negative.
    """

    method = "draws of a wild bootstrap of the target's residuals (Mammen)"

    def __init__(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> None:
        super().__init__(target, seed)
        self.refitted = refitted
        self.units = np.arange(len(target)) if sample.groups is None else sample.groups
        # One uniform number a unit serves all targets, so their draws correlate as they do.
        self.shared = sample.shared or SharedDraws(self.units, self.units.max() + 1, seed)
        terms = null_terms(sample, target).basis
        unweighted = GroupedFit(target, terms, self.units)
        self.spread = _expected_spread(unweighted.correlate(unweighted.left_out()), sample)
        weighted_terms = np.linalg.qr((terms / self.spread).T)[0].T
        self.model = GroupedFit(target / self.spread, weighted_terms, self.units)
        self.noise = self.model.left_out()  # the full fit hides the noise of extreme subjects
        # Weights of skewness 1 keep that of the residuals (Mammen 1993). Where there is little to
        # keep, they would only cost power.
        self.skewness = min(2 * abs(_skewness(self.noise * self.spread)), 1.0)

    def _block(self, rng: np.random.Generator) -> np.ndarray:
        weights = two_point_weights(self.skewness, (BLOCK, self.shared.n_units), rng)
        observed = self.model.residuals
        drawn = self.model.residualize(self.noise * weights[:, self.shared.units])
        lengths, length = np.linalg.norm(drawn, axis=1), np.linalg.norm(observed)
        scales = length / np.where(lengths > 1e-9 * length, lengths, np.inf)
        if self.refitted:
            # An outlier lies partly in the fit. Only the side that points the data's way keeps it
            # whole, and the other side would make the data look exceptional.
            scales = np.copysign(scales, drawn @ observed)
        return self.target + self.spread * self.model.correlate(drawn * scales[:, None] - observed)


def _expected_spread(residuals: np.ndarray, sample: Sample) -> np.ndarray:
    """Around 1: a log-linear fit of the residuals' size on the covariates and the strata."""
    sizes = np.abs(residuals)
    if not sizes.any():
        return np.ones(len(sizes))
    logs = np.log(sizes + 0.3 * np.median(sizes[sizes > 0]))  # one near 0 must not rule the fit
    slopes = plain_terms(sample).basis[1:]
    return np.exp(logs @ slopes.T @ slopes).clip(0.1, 10)


def two_point_weights(
    skewness: float, shape: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Mean 0 and variance 1. Without skewness they are random signs."""
    gap = np.hypot(skewness, 2)
    high, low = (skewness + gap) / 2, (skewness - gap) / 2
    return np.where(rng.random(shape, np.float32) < -low / gap, high, low)


def _skewness(values: np.ndarray) -> float:
    spread = values.std()
    return float(np.mean(((values - values.mean()) / spread) ** 3)) if spread else 0.0
