"""Logistic regression on z-scored predictors, with an L2 penalty of ½‖β‖² (C = 1).

Newton's method runs on LANES target columns side by side. They share the design, and skip its
zeros: less their commonest value, a hundred site indicators cost about as much as one number.
"""

import numpy as np

from cpmkit.kernels.parallel import helper, kernel, slices
from cpmkit.kernels.simd import LANES, sum_products, sum_rows
from cpmkit.kernels.sparse import SparseRows, empty_lanes, medians, multiply

MAX_STEPS = 100
CONVERGED = 1e-9  # the Newton decrement, squared


def fit_logistic(
    strengths: np.ndarray,
    targets: np.ndarray,
    train: np.ndarray,
    design: np.ndarray,
    uses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes on the raw strengths, and weights on `design` (terms × training subjects).

    `uses` is variants × (positive strength, negative strength, covariates).
    """
    # The intercept has no penalty, so it takes up any shift of the other terms.
    shift = medians(design)
    shift[0] = 0
    shifted = design - shift[:, None]
    designs = [(SparseRows.of(terms), SparseRows.of(terms.T)) for terms in (shifted[:1], shifted)]
    slopes = np.zeros((len(uses), len(targets), 2))
    weights = np.zeros((len(uses), len(targets), len(design)))
    for columns in slices(len(targets), LANES):
        scores, mean, scale = z_scores(strengths[columns].take(train, axis=-1))
        y = targets[columns].take(train, axis=-1)
        fits = _fit_variants(designs, scores, scale > 0, y, uses)
        fits = fits[..., : len(y)].swapaxes(1, 2)
        weights[:, columns], slopes[:, columns] = fits[..., :-2], fits[..., -2:] * scale
        weights[:, columns, 0] -= (slopes[:, columns] * mean).sum(axis=-1)
    weights[..., 0] -= (weights * shift).sum(axis=-1)
    return slopes, weights


def z_scores(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """In place, with the means and the factors. A constant becomes zero."""
    mean = values.mean(axis=-1)
    values -= mean[..., None]
    sd = np.sqrt(np.einsum("csn,csn->cs", values, values) / values.shape[-1])
    scale = 1 / np.where(sd > 1e-12 * np.abs(mean), sd, np.inf)
    values *= scale[..., None]
    return values, mean, scale


def _as_lanes(values: np.ndarray) -> np.ndarray:
    """The first axis becomes the last, padded with zeros."""
    lanes = np.zeros((values[0].size, LANES), dtype=values.dtype)
    lanes[:, : len(values)] = values.reshape(len(values), -1).T
    return lanes.reshape(*values.shape[1:], LANES)


def _fit_variants(
    designs: list[tuple[SparseRows, SparseRows]],
    scores: np.ndarray,
    varies: np.ndarray,
    y: np.ndarray,
    uses: np.ndarray,
) -> np.ndarray:
    """Variants × (the terms, then two slopes) × lanes. Each fit starts from simpler ones."""
    n_terms, wanted = len(designs[1][0].starts) - 1, np.arange(LANES) < len(y)
    positives = _as_lanes(y.sum(axis=1))
    scores, varies, y = map(_as_lanes, (scores, varies, y))

    def fit(start: np.ndarray, signs: slice, covariates: bool, moving: np.ndarray) -> np.ndarray:
        by_term, by_subject = designs[covariates]
        fitted, own = start.copy(), len(by_term.starts) - 1
        beta = np.concatenate([start[:own], start[n_terms:][signs]])
        _newton(by_term, by_subject, scores[signs], y, beta, moving)
        fitted[:own], fitted[n_terms:][signs] = beta[:own], beta[own:]
        return fitted

    constant = np.zeros((n_terms + 2, LANES))
    constant[0] = np.log((positives + 1e-9) / (len(y) - positives + 1e-9))
    without_edges = [constant]
    if uses[:, 2].any():
        without_edges.append(fit(constant, slice(0), True, wanted))
    fits: list[np.ndarray] = []
    known_slopes: dict[tuple[bool, bool], np.ndarray] = {}
    for positive, negative, covariates in uses.tolist():
        signs, start = slice(1 - positive, 1 + negative), without_edges[covariates].copy()
        start[n_terms:] = known_slopes.get((positive, negative), 0)
        # With empty networks, the fit is that without edges to the last bit.
        fits.append(fit(start, signs, covariates, np.asarray(varies[signs].any(axis=0))))
        known_slopes[positive, negative] = fits[-1][n_terms:]
    return np.stack(fits)


@kernel
def _newton(
    by_term: SparseRows,
    by_subject: SparseRows,
    scores: np.ndarray,
    y: np.ndarray,
    beta: np.ndarray,
    moving: np.ndarray,
) -> None:
    """Improve `beta`, (terms, then scores) × lanes, in each lane until it stops `moving`.

    A lane keeps its Hessian while its steps are short and shrink quickly.
    """
    size = len(beta)
    work = empty_lanes(3 * len(y), np.float64).reshape(3, len(y), LANES)
    residuals, variances, scratch = work[0], work[1], work[2]
    fresh, factors = np.empty((size, size, LANES)), np.zeros((size, size, LANES))
    gradient, step, last_step = np.empty_like(beta), np.empty_like(beta), np.zeros(beta.shape)
    last_decrement, stale = np.full(LANES, np.inf), moving.copy()
    for _ in range(MAX_STEPS):
        if not moving.any():
            return
        _evaluate(by_subject, scores, y, beta, residuals, variances)
        _cross_products(by_term, scores, residuals, gradient)
        for place in range(1, size):
            for lane in range(LANES):
                gradient[place, lane] -= beta[place, lane]
        if stale.any():
            _fill_hessian(by_term, scores, variances, scratch, fresh)
            _factor(fresh, stale, factors)
        _solve(factors, gradient, step)
        for lane in range(LANES):
            if not moving[lane]:
                continue
            decrement = along_last = 0.0
            for place in range(size):
                decrement += gradient[place, lane] * step[place, lane]
                along_last += gradient[place, lane] * last_step[place, lane]
            if along_last < -0.5 * last_decrement[lane]:  # it overshot: take back half
                for place in range(size):
                    last_step[place, lane] *= 0.5
                    beta[place, lane] -= last_step[place, lane]
                last_decrement[lane] *= 0.5
                stale[lane] = True
                continue
            for place in range(size):
                last_step[place, lane] = step[place, lane]
                beta[place, lane] += step[place, lane]
            moving[lane] = decrement >= CONVERGED
            stale[lane] = moving[lane] and decrement > min(0.1, 0.01 * last_decrement[lane])
            last_decrement[lane] = decrement


@helper
def _evaluate(
    by_subject: SparseRows,
    scores: np.ndarray,
    y: np.ndarray,
    beta: np.ndarray,
    residuals: np.ndarray,
    variances: np.ndarray,
) -> None:
    linear = residuals
    multiply(by_subject, beta, linear)
    for index in range(len(scores)):
        slope, score = beta[len(beta) - len(scores) + index], scores[index]
        for subject in range(len(y)):
            for lane in range(y.shape[1]):
                linear[subject, lane] += slope[lane] * score[subject, lane]
    flat, flat_y, flat_variances = linear.ravel(), y.ravel(), variances.ravel()
    for at in range(len(flat)):
        fitted = _sigmoid(flat[at])
        flat[at], flat_variances[at] = flat_y[at] - fitted, fitted * (1 - fitted)


@helper
def _sigmoid(x: float) -> float:
    """With exp(x) as a Padé fraction to the 16th power, which SIMD can do and libm cannot."""
    u = min(max(x, -36.0), 36.0) * (1 / 16)
    square = u * u
    even = 1 + square * (1 / 9 + square * (1 / 1008))
    odd = u * (1 / 2 + square * (1 / 72 + square * (1 / 30240)))
    above, below = even + odd, even - odd
    for _ in range(4):
        above, below = above * above, below * below
    return above / (above + below)


@helper
def _cross_products(
    by_term: SparseRows, scores: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    """The sum over subjects of `values` times each term, and then times each score."""
    multiply(by_term, values, out)
    for index in range(len(scores)):
        sum_products(values, scores[index], len(values), out[len(by_term.starts) - 1 + index])


@helper
def _fill_hessian(
    by_term: SparseRows,
    scores: np.ndarray,
    variances: np.ndarray,
    scratch: np.ndarray,
    hessian: np.ndarray,
) -> None:
    """Its lower triangle, without the penalty."""
    starts, subjects, values = by_term
    n_terms, sizes = len(starts) - 1, starts[1:] - starts[:-1]
    shared, products = np.empty(len(variances), dtype=np.int32), np.empty(len(variances))
    for term in range(n_terms):
        dense = np.zeros(len(variances))
        for entry in range(starts[term], starts[term + 1]):
            dense[subjects[entry]] = values[entry]
        for other in range(n_terms):
            if (sizes[other], other) > (sizes[term], term):  # each pair once, along its sparser
                continue
            count = np.uint64(0)
            for entry in range(np.uint64(starts[other]), np.uint64(starts[other + 1])):
                shared[count] = subject = np.uint32(subjects[entry])
                products[count] = values[entry] * dense[subject]
                count += np.uint64(dense[subject] != 0)
            at_pair = (max(term, other) * len(hessian) + min(term, other)) * LANES
            sum_rows(variances, shared, products, 1, 0, count, hessian, at_pair, 0)
    weighted, flat_variances = scratch.ravel(), variances.ravel()
    for index in range(len(scores)):
        score = scores[index].ravel()
        for at in range(len(score)):
            weighted[at] = flat_variances[at] * score[at]
        _cross_products(by_term, scores[: index + 1], scratch, hessian[n_terms + index])


@helper
def _factor(hessian: np.ndarray, stale: np.ndarray, factors: np.ndarray) -> None:
    """Penalise `hessian`, and write its lower Cholesky factor to the `stale` lanes of `factors`."""
    size, _, n_lanes = hessian.shape
    for row in range(size):
        for column in range(row + 1):
            entry = hessian[row, column]
            for inner in range(column):
                for lane in range(n_lanes):
                    entry[lane] -= hessian[row, inner, lane] * hessian[column, inner, lane]
            for lane in range(n_lanes):
                if column < row:
                    entry[lane] /= hessian[column, column, lane]
                else:
                    entry[lane] = np.sqrt(entry[lane] + (1.0 if row else 1e-12))
                if stale[lane]:
                    factors[row, column, lane] = entry[lane]


@helper
def _solve(factors: np.ndarray, gradient: np.ndarray, step: np.ndarray) -> None:
    size, n_lanes = step.shape
    for row in range(size):
        for lane in range(n_lanes):
            step[row, lane] = gradient[row, lane]
        for column in range(row):
            for lane in range(n_lanes):
                step[row, lane] -= factors[row, column, lane] * step[column, lane]
        for lane in range(n_lanes):
            step[row, lane] /= factors[row, row, lane]
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            for lane in range(n_lanes):
                step[row, lane] -= factors[column, row, lane] * step[column, lane]
        for lane in range(n_lanes):
            step[row, lane] /= factors[row, row, lane]
