"""Least squares for subjects who come in groups."""

import numpy as np

N_ITERATIONS = 5
HIGHEST_CORRELATION = 0.99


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
