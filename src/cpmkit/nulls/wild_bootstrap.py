"""The conditional null of a measured target: its fit, plus its residuals times random weights.

A weight leaves each subject's noise level in place, which a shuffle would not.
"""

import numpy as np

from cpmkit.kernels.sample import Sample
from cpmkit.nulls.draws import BLOCK, Null
from cpmkit.nulls.terms import null_terms

N_ITERATIONS = 5
HIGHEST_CORRELATION = 0.99
# Weights of skewness 1 keep the residuals' own skewness (Mammen 1993). But each regression takes
# some out, and a sample understates it. Beyond 2, nearly all weights would be alike.
MOST_SKEWNESS = 2.0


class WildBootstrap(Null):
    """Each draw has the fit and the variance of the data. A group shares one weight.

    `refitted` says that a model is trained on each draw, which then does as well on its negative.
    """

    method = "draws of a wild bootstrap of the target's residuals (Mammen)"

    def __init__(self, sample: Sample, target: np.ndarray, seed: int, refitted: bool) -> None:
        super().__init__(target, seed)
        self.refitted = refitted
        self.units = np.arange(len(target)) if sample.groups is None else sample.groups
        self.model = GroupedFit(target, null_terms(sample, target).basis, self.units)
        self.noise = self.model.left_out()  # the full fit hides the noise of extreme subjects
        self.skewness = min(2 * abs(_skewness(self.noise)), MOST_SKEWNESS)

    def _block(self, rng: np.random.Generator) -> np.ndarray:
        weights = two_point_weights(self.skewness, (BLOCK, self.units.max() + 1), rng)
        observed = self.model.residuals
        drawn = self.model.residualize(self.noise * weights[:, self.units])
        lengths, length = np.linalg.norm(drawn, axis=1), np.linalg.norm(observed)
        scales = length / np.where(lengths > 1e-9 * length, lengths, np.inf)
        if self.refitted:
            # An outlier lies partly in the fit. Only the side that points the data's way keeps it
            # whole, and the other side would make the data look exceptional.
            scales = np.copysign(scales, drawn @ observed)
        return self.target + self.model.correlate(drawn * scales[:, None] - observed)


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


class GroupedFit:
    """Generalised least squares, where the members of a group are equally correlated.

    An ordinary fit would err in ways that make a group's residuals less alike than its noise is.
    `basis`, `residuals` and `left_out` are in the space where that correlation is taken out.
    """

    def __init__(self, target: np.ndarray, terms: np.ndarray, units: np.ndarray) -> None:
        self.units, self.sizes = units, np.bincount(units)
        self.order = np.argsort(units, kind="stable")
        self.stretch = np.ones(len(self.sizes))  # the sd along a group's mean, over that across it
        self.basis, self.residuals = terms, target - target @ terms.T @ terms
        for _ in range(N_ITERATIONS if self.sizes.max() > 1 else 0):
            correlation = self._correlation(self.correlate(self.residuals))
            self.stretch = np.sqrt((1 + (self.sizes - 1) * correlation) / (1 - correlation))
            self.basis = np.linalg.qr(self._scale_means(terms, 1 / self.stretch).T)[0].T
            self.residuals = self.residualize(self._scale_means(target, 1 / self.stretch))

    def residualize(self, values: np.ndarray) -> np.ndarray:
        return values - values @ self.basis.T @ self.basis

    def correlate(self, values: np.ndarray) -> np.ndarray:
        """Back to the target's own space."""
        return self._scale_means(values, self.stretch)

    def left_out(self) -> np.ndarray:
        """Each group's residuals on a fit to the others: (I − its block of the hat matrix)⁻¹ e."""
        sizes = self.sizes[self.units[self.order]]
        left_out = self.residuals.copy()
        for size in np.unique(sizes):
            members = self.order[sizes == size].reshape(-1, size)
            directions, singular, _ = np.linalg.svd(self.basis.T[members], full_matrices=False)
            free = 1 - singular**2  # 0 where a group fits itself, like a site of one
            gain = singular**2 / np.where(free > 1e-9, free, np.inf)
            along = np.einsum("umd,um->ud", directions, self.residuals[members])
            left_out[members] += np.einsum("umd,ud->um", directions, gain * along)
        return left_out

    def _scale_means(self, values: np.ndarray, factors: np.ndarray) -> np.ndarray:
        if (factors == 1).all():
            return values
        starts = np.cumsum(self.sizes) - self.sizes
        means = np.add.reduceat(values[..., self.order], starts, axis=-1) / self.sizes
        return values + ((factors - 1) * means)[..., self.units]

    def _correlation(self, residuals: np.ndarray) -> float:
        """Between members of a group: 1 − the variance within groups over that of their members."""
        in_company = residuals[self.sizes[self.units] > 1]
        within = self._scale_means(residuals, np.zeros(len(self.sizes)))
        if not in_company.any():
            return 0.0
        share = within @ within / (self.sizes - 1).sum() / np.mean(in_company**2)
        lowest = -HIGHEST_CORRELATION / (self.sizes.max() - 1)
        return float(np.clip(1 - share, lowest, HIGHEST_CORRELATION))
