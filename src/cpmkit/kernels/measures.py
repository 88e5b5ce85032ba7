"""Weighted kernels behind the metrics.

Predictions are variants × rows × subjects; other arrays are rows × subjects. An array with one row
serves every row, so the same code scores many permutations, or many resamples of one run.
"""

import numpy as np

from cpmkit.kernels.parallel import kernel
from cpmkit.kernels.ranks import sort_order

TIE = 1e-12  # values this close, relative to their size, are equal but for rounding


@kernel
def correlation(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """NaN where either side is constant."""
    r = np.empty((len(first), max(first.shape[1], len(weights))))
    for variant in range(r.shape[0]):
        for row in range(r.shape[1]):
            a, b = first[variant, row % first.shape[1]], second[row % len(second)]
            w = weights[row % len(weights)]
            total = mean_a = mean_b = aa = ab = bb = 0.0
            for i in range(len(w)):
                total += w[i]
                mean_a += w[i] * a[i]
                mean_b += w[i] * b[i]
            mean_a, mean_b = mean_a / total, mean_b / total
            for i in range(len(w)):
                aa += w[i] * (a[i] - mean_a) ** 2
                ab += w[i] * (a[i] - mean_a) * (b[i] - mean_b)
                bb += w[i] * (b[i] - mean_b) ** 2
            varies = aa > total * (TIE * mean_a) ** 2 and bb > total * (TIE * mean_b) ** 2
            r[variant, row] = (
                min(max(ab / np.sqrt(aa) / np.sqrt(bb), -1.0), 1.0) if varies else np.nan
            )
    return r


@kernel
def centre_within(values: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_subjects = len(cells)
    centred = np.empty((len(values), max(values.shape[1], len(weights)), n_subjects))
    for row in range(centred.shape[1]):
        w = weights[row % len(weights)]
        totals = np.zeros(cells.max() + 1)
        for i in range(n_subjects):
            totals[cells[i]] += w[i]
        for variant in range(len(values)):
            x, means = values[variant, row % values.shape[1]], np.zeros(len(totals))
            for i in range(n_subjects):
                means[cells[i]] += w[i] * x[i]
            for cell in range(len(means)):
                means[cell] /= max(totals[cell], 1e-300)
            for i in range(n_subjects):
                left = x[i] - means[cells[i]]
                centred[variant, row, i] = left if abs(left) > TIE * abs(x[i]) else 0.0
    return centred


def ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Average ranks, as if each subject stood there as often as its weight."""
    return _ranks(values, sort_order(values), weights)


@kernel
def _ranks(values: np.ndarray, orders: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_subjects = values.shape[2]
    ranked = np.empty((len(values), max(values.shape[1], len(weights)), n_subjects))
    for variant in range(len(values)):
        for row in range(ranked.shape[1]):
            x, order = (
                values[variant, row % values.shape[1]],
                orders[variant, row % values.shape[1]],
            )
            w = weights[row % len(weights)]
            tolerance = TIE * abs(x[order[n_subjects // 2]])
            start, below, tied = 0, 0.0, 0.0
            for place in range(n_subjects):
                tied += w[order[place]]
                if place + 1 == n_subjects or x[order[place + 1]] - x[order[place]] > tolerance:
                    while start <= place:
                        ranked[variant, row, order[start]] = below + 0.5 * tied
                        start += 1
                    below, tied = below + tied, 0.0
    return ranked


@kernel
def auc(
    values: np.ndarray,
    orders: np.ndarray,
    observed: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """The share of pairs in the right order, among pairs from one cell. Ties count half."""
    n_subjects = len(cells)
    areas = np.empty((len(values), max(values.shape[1], len(weights))))
    negatives, positives = np.zeros(cells.max() + 1), np.zeros(cells.max() + 1)
    for variant in range(len(values)):
        for row in range(areas.shape[1]):
            x, order = (
                values[variant, row % values.shape[1]],
                orders[variant, row % values.shape[1]],
            )
            y, w = observed[row % len(observed)], weights[row % len(weights)]
            start, twice_right = 0, 0.0
            for place in range(n_subjects):
                i = order[place]
                if place + 1 < n_subjects and x[order[place + 1]] - x[i] <= TIE * x[i]:
                    continue
                if start == place:  # no tie, which is far quicker without the loops below
                    own, positive = np.uint64(cells[i]), w[i] * y[i]
                    twice_right += 2 * positive * negatives[own]
                    negatives[own] += w[i] - positive
                    positives[own] += positive
                    start += 1
                    continue
                # A positive beats the negatives before its run of ties, and half of those in it.
                for tie in range(start, place + 1):
                    i = order[tie]
                    twice_right += w[i] * y[i] * negatives[cells[i]]
                for tie in range(start, place + 1):
                    i = order[tie]
                    negatives[cells[i]] += w[i] * (1 - y[i])
                    positives[cells[i]] += w[i] * y[i]
                for tie in range(start, place + 1):
                    i = order[tie]
                    twice_right += w[i] * y[i] * negatives[cells[i]]
                start = place + 1
            pairs = 0.0
            for cell in range(len(negatives)):
                pairs += negatives[cell] * positives[cell]
                negatives[cell] = positives[cell] = 0.0
            areas[variant, row] = 0.5 * twice_right / pairs
    return areas


@kernel
def regression_errors(
    values: np.ndarray, observed: np.ndarray, baseline: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """q², explained variance, mean squared error and mean absolute error."""
    errors = np.empty((4, len(values), max(values.shape[1], len(weights))))
    for row in range(errors.shape[2]):
        y, base = observed[row % len(observed)], baseline[row % len(baseline)]
        w = weights[row % len(weights)]
        total = mean = variation = naive = 0.0
        for i in range(len(w)):
            total += w[i]
            mean += w[i] * y[i]
            naive += w[i] * (y[i] - base[i]) ** 2
        mean /= total
        for i in range(len(w)):
            variation += w[i] * (y[i] - mean) ** 2
        varies = variation > total * (TIE * mean) ** 2
        for variant in range(len(values)):
            x = values[variant, row % values.shape[1]]
            bias = squared = absolute = 0.0
            for i in range(len(w)):
                bias += w[i] * (y[i] - x[i])
                squared += w[i] * (y[i] - x[i]) ** 2
                absolute += w[i] * abs(y[i] - x[i])
            errors[0, variant, row] = 1 - squared / naive if naive > 0 else np.nan
            errors[1, variant, row] = (
                1 - (squared - bias**2 / total) / variation if varies else np.nan
            )
            errors[2, variant, row] = squared / total
            errors[3, variant, row] = absolute / total
    return errors


@kernel
def classification_rates(
    values: np.ndarray,
    losses: np.ndarray,
    observed: np.ndarray,
    prevalence: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Balanced accuracy, sensitivity, specificity, accuracy, F1 and the mean loss.

    Accuracy cuts at 0.5, and the other rates at the training prevalence.
    """
    rates = np.empty((6, len(values), max(values.shape[1], len(weights))))
    for variant in range(len(values)):
        for row in range(rates.shape[2]):
            x, loss = values[variant, row % values.shape[1]], losses[variant, row % values.shape[1]]
            y, cut = observed[row % len(observed)], prevalence[row % len(prevalence)]
            w = weights[row % len(weights)]
            total = positives = called = hits = correct = lost = 0.0
            for i in range(len(w)):
                call = w[i] if x[i] > cut[i] + 1e-9 else 0.0
                total += w[i]
                positives += w[i] * y[i]
                called += call
                hits += call * y[i]
                correct += w[i] * (y[i] if x[i] > 0.5 + 1e-9 else 1 - y[i])
                lost += w[i] * loss[i]
            sensitivity = hits / positives
            specificity = 1 - (called - hits) / (total - positives)
            rates[0, variant, row] = 0.5 * (sensitivity + specificity)
            rates[1, variant, row] = sensitivity
            rates[2, variant, row] = specificity
            rates[3, variant, row] = correct / total
            rates[4, variant, row] = 2 * hits / (called + positives)
            rates[5, variant, row] = lost / total
    return rates
