"""Cox's model with Breslow's rule for ties, and Harrell's concordance.

A target is the time, negative if censored. Whoever is censored at a time was still at risk then.
"""

import numpy as np

from cpmkit.kernels.measures import ranks
from cpmkit.kernels.newton import Fits, fit_variants
from cpmkit.kernels.parallel import helper, kernel, plain_doubles


def fit_cox(
    strengths: np.ndarray, targets: np.ndarray, design: np.ndarray, uses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `fit_variants`, for the log hazard relative to the average subject."""
    orders = np.argsort(np.abs(targets))

    def derive(fits: Fits, part: slice) -> None:
        _derivatives(fits, targets[part], orders[part])

    slopes, weights = fit_variants(derive, strengths, design, np.zeros((len(targets), 1)), uses)
    return slopes[:, :, 0], weights[:, :, 0]


def expected_events(targets: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Each subject's cumulative hazard at their time, given log hazards of the same shape."""
    risks = np.exp(np.maximum(linear - linear.max(axis=1, keepdims=True), -300))
    return _expected(plain_doubles(targets), np.argsort(np.abs(targets)), plain_doubles(risks))


@kernel
def _expected(targets: np.ndarray, orders: np.ndarray, risks: np.ndarray) -> np.ndarray:
    expected = np.empty(targets.shape)
    for column in range(len(targets)):
        _breslow(targets[column], orders[column], risks[column], expected[column])
    return expected


@helper
def _breslow(
    target: np.ndarray, order: np.ndarray, risk: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `expected`. Returns, at the first place of each time, its events and the total risk."""
    n = len(order)
    events, at_risk = np.zeros(n), np.empty(n)
    total = count = hazard = 0.0
    for place in range(n - 1, -1, -1):
        total += risk[order[place]]
        count += target[order[place]] > 0
        at_risk[place] = total
        if place == 0 or abs(target[order[place - 1]]) < abs(target[order[place]]):
            events[place], count = count, 0.0
    for place in range(n):
        hazard += events[place] / at_risk[place]
        expected[order[place]] = hazard * risk[order[place]]
    return events, at_risk


@kernel
def _derivatives(fits: Fits, targets: np.ndarray, orders: np.ndarray) -> None:
    (n_terms, n), size = fits.design.shape, fits.beta.shape[2]
    x, weighted, means = np.zeros((n, size)), np.empty((n, size)), np.empty((n, size))
    expected, missed = np.empty(n), np.empty(n)
    for term in range(1, n_terms):  # the intercept cancels
        for i in range(n):
            x[i, term] = fits.design[term, i]
    for column in np.flatnonzero(fits.moving):
        target, order = targets[column], orders[column]
        for term in range(n_terms, size):
            for i in range(n):
                x[i, term] = fits.scores[column, term - n_terms, i]
        risk = np.dot(x, fits.beta[column, 0])
        largest = risk.max()
        for i in range(n):
            risk[i] = np.exp(max(risk[i] - largest, -300.0))
        events, at_risk = _breslow(target, order, risk, expected)
        for i in range(n):
            missed[i] = (target[i] > 0) - expected[i]
        np.dot(missed, x, fits.gradient[column, 0])
        if not fits.stale[column]:
            continue
        # Over the events, the second moments of those at risk less the squares of their means.
        sums, n_times = np.zeros(size), 0
        for place in range(n - 1, -1, -1):
            i, factor = order[place], np.sqrt(events[place]) / at_risk[place]
            for term in range(size):
                sums[term] += risk[i] * x[i, term]
                weighted[i, term] = expected[i] * x[i, term]
                means[n_times, term] = factor * sums[term]
            n_times += events[place] > 0
        moments, squares = np.dot(weighted.T, x), np.dot(means[:n_times].T, means[:n_times])
        for row in range(size):
            for term in range(size):
                fits.hessian[column, row, term] = moments[row, term] - squares[row, term]


def concordance(
    risks: np.ndarray, targets: np.ndarray, cells: list[np.ndarray], weights: np.ndarray
) -> list[np.ndarray]:
    """For each way to put subjects in cells, among pairs from one cell: the share in which the
    earlier event had the higher risk. Ties in risk count half. Shapes are those of `measures`.
    """
    places = ranks(risks, np.ones_like(weights[:1])).astype(np.int64) + 1
    latest_first = np.lexsort([targets > 0, -np.abs(targets)])
    orders = (
        np.take_along_axis(latest_first, np.argsort(each[latest_first], kind="stable"), axis=1)
        for each in cells
    )
    return [
        _concordance(places, order, targets, each, weights)
        for each, order in zip(cells, orders, strict=True)
    ]


@kernel
def _concordance(
    places: np.ndarray,
    orders: np.ndarray,
    targets: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """A Fenwick tree over the places of the risks holds those who outlasted the subject in turn."""
    n = len(cells)
    shares = np.empty((len(places), max(places.shape[1], len(weights))))
    tree, tied = np.zeros(n + 2), np.zeros(n + 2)
    for variant in range(len(places)):
        for row in range(shares.shape[1]):
            place, w = places[variant, row % places.shape[1]], weights[row % len(weights)]
            y, order = targets[row % len(targets)], orders[row % len(orders)]
            right = pairs = later = 0.0
            entered = 0
            for turn in range(n):
                i = order[turn]
                if turn == 0 or cells[i] != cells[order[turn - 1]]:
                    tree[:], tied[:], later, entered = 0.0, 0.0, 0.0, turn
                if y[i] < 0:
                    continue
                while y[order[entered]] != y[i]:
                    at, weight = place[order[entered]], w[order[entered]]
                    tied[at] += weight
                    later += weight
                    while at < len(tree):
                        tree[at] += weight
                        at += at & -at
                    entered += 1
                at, below = place[i] - 1, 0.5 * tied[place[i]]
                while at:
                    below += tree[at]
                    at -= at & -at
                right += w[i] * below
                pairs += w[i] * later
            shares[variant, row] = right / pairs
    return shares
