"""Multinomial logistic regression on z-scored predictors, with an L2 penalty (C = 1)."""

import numpy as np
from scipy.linalg import helmert

from cpmkit.kernels.design import dot_rows
from cpmkit.kernels.newton import Fits, fit_variants
from cpmkit.kernels.parallel import helper, kernel


def fit_multinomial(
    strengths: np.ndarray, indicators: np.ndarray, design: np.ndarray, uses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_variants`, with a predictor per class. `indicators`: columns × classes × subjects."""
    # The penalty makes the classes' weights add up to zero, so orthonormal contrasts lose nothing.
    contrasts = np.ascontiguousarray(helmert(indicators.shape[1]))
    intercepts = dot_rows(np.log(indicators.sum(axis=-1) + 1e-6), contrasts)

    def derive(fits: Fits, part: slice) -> None:
        _derivatives(fits, indicators[part], contrasts)

    slopes, weights = (
        np.ascontiguousarray(dot_rows(each.swapaxes(2, 3), contrasts.T).swapaxes(2, 3))
        for each in fit_variants(derive, strengths, design, intercepts, uses)
    )
    return slopes, weights


@kernel
def _derivatives(fits: Fits, indicators: np.ndarray, contrasts: np.ndarray) -> None:
    (n_contrasts, n_classes), (n_terms, n) = contrasts.shape, fits.design.shape
    size = fits.beta.shape[2]
    x, weighted, spread = np.empty((size, n)), np.empty((size, n)), np.empty(n)
    _copy(fits.design, x)
    for column in np.flatnonzero(fits.moving):
        _copy(fits.scores[column], x[n_terms:])
        fitted = np.dot(np.dot(contrasts.T, fits.beta[column]), x)
        _softmax(fitted)
        expected, missed = np.dot(contrasts, fitted), np.dot(contrasts, indicators[column])
        for a in range(n_contrasts):
            for i in range(n):
                missed[a, i] -= expected[a, i]
        np.dot(missed, x.T, fits.gradient[column])
        for a in range(n_contrasts if fits.stale[column] else 0):
            for b in range(a + 1):
                for i in range(n):
                    spread[i] = -expected[a, i] * expected[b, i]
                for k in range(n_classes):
                    factor = contrasts[a, k] * contrasts[b, k]
                    for i in range(n):
                        spread[i] += factor * fitted[k, i]
                for term in range(size):
                    for i in range(n):
                        weighted[term, i] = spread[i] * x[term, i]
                block = np.dot(weighted, x.T)
                _copy(block, fits.hessian[column, a * size :, b * size :])
                _copy(block, fits.hessian[column, b * size :, a * size :])


@helper
def _copy(source: np.ndarray, corner: np.ndarray) -> None:
    for row in range(len(source)):
        for at in range(source.shape[1]):
            corner[row, at] = source[row, at]


@helper
def _softmax(values: np.ndarray) -> None:
    """In place, over the first axis. exp is a Padé fraction to the 16th power, for SIMD's sake."""
    n_classes, n = values.shape
    largest, total = values[0].copy(), np.zeros(n)
    for k in range(1, n_classes):
        for i in range(n):
            largest[i] = max(largest[i], values[k, i])
    for k in range(n_classes):
        for i in range(n):
            u = max(values[k, i] - largest[i], -36.0) * (1 / 16)
            even = 1 + u * u * (1 / 9 + u * u * (1 / 1008))
            odd = u * (1 / 2 + u * u * (1 / 72 + u * u * (1 / 30240)))
            root = (even + odd) / (even - odd)
            for _ in range(4):
                root *= root
            values[k, i] = root
            total[i] += root
    for k in range(n_classes):
        for i in range(n):
            values[k, i] /= total[i]
