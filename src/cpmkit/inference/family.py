"""Tests of several targets, corrected for one another."""

import numpy as np

ROUNDING = 1e-9


def family_wise(statistics: np.ndarray) -> np.ndarray:
    """Each target's step-down p-value, by the largest standardised statistic (Westfall and Young).

    `statistics` is (1 + permutations) × targets. Row 0 is observed, and larger is better. That row
    counts towards the mean and the spread like any other, which keeps the rows exchangeable.
    An undefined statistic counts as an average one.
    """
    known = np.ma.masked_invalid(statistics)
    z = ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)
    weakest_first = np.argsort(z[0])
    peaks = np.maximum.accumulate(z[:, weakest_first], axis=1)
    p_values = (peaks >= peaks[0] - ROUNDING).mean(axis=0)
    corrected = np.empty(len(p_values))
    corrected[weakest_first[::-1]] = np.maximum.accumulate(p_values[::-1])
    return corrected


def false_discovery(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q-values."""
    largest_first = np.argsort(-p_values)
    scaled = p_values[largest_first] * len(p_values) / np.arange(len(p_values), 0, -1)
    q_values = np.empty(len(p_values))
    q_values[largest_first] = np.minimum.accumulate(scaled)
    return q_values
