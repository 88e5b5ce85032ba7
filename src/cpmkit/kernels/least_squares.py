"""Linear models of the two strengths and a design, for many columns at once."""

import numpy as np

from cpmkit.kernels.design import NEGLIGIBLE
from cpmkit.kernels.parallel import kernel


@kernel
def combine(
    slopes: np.ndarray, strengths: np.ndarray, weights: np.ndarray, design: np.ndarray
) -> np.ndarray:
    n_subjects = design.shape[1]
    linear = np.empty((slopes.shape[0], slopes.shape[1], n_subjects))
    for variant in range(linear.shape[0]):
        for column in range(linear.shape[1]):
            up, down = slopes[variant, column, 0], slopes[variant, column, 1]
            for subject in range(n_subjects):
                linear[variant, column, subject] = (
                    up * strengths[column, 0, subject] + down * strengths[column, 1, subject]
                )
            for term in range(len(design)):
                weight = weights[variant, column, term]
                for subject in range(n_subjects if weight else 0):
                    linear[variant, column, subject] += weight * design[term, subject]
    return linear


@kernel
def least_squares(
    strengths: np.ndarray,
    targets: np.ndarray,
    member: np.ndarray,
    on_strengths: np.ndarray,
    on_targets: np.ndarray,
    uses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes, and weights on the basis, from the cross-products of p(ositive), n(egative) and y."""
    n_columns, _, rank = on_strengths.shape
    slopes = np.zeros((len(uses), n_columns, 2))
    weights = np.zeros((len(uses), n_columns, rank))
    unit = member.sum() ** -0.5
    for column in range(n_columns):
        on_p, on_n, on_y = on_strengths[column, 0], on_strengths[column, 1], on_targets[column]
        mean_p, mean_n, mean_y = on_p[0] * unit, on_n[0] * unit, on_y[0] * unit
        raw_pp = raw_pn = raw_nn = raw_py = raw_ny = 0.0
        for subject in range(len(member)):
            p = (strengths[column, 0, subject] - mean_p) * member[subject]
            n = (strengths[column, 1, subject] - mean_n) * member[subject]
            y = targets[column, subject] - mean_y
            raw_pp += p * p
            raw_pn += p * n
            raw_nn += n * n
            raw_py += p * y
            raw_ny += n * y
        for variant in range(len(uses)):
            pp, pn, nn, py, ny = raw_pp, raw_pn, raw_nn, raw_py, raw_ny
            n_terms = rank if uses[variant, 2] else 1
            for k in range(1, n_terms):
                pp -= on_p[k] * on_p[k]
                pn -= on_p[k] * on_n[k]
                nn -= on_n[k] * on_n[k]
                py -= on_p[k] * on_y[k]
                ny -= on_n[k] * on_y[k]
            # A strength that is constant, or explained by what came before it, drops out.
            has_p = uses[variant, 0] and pp > NEGLIGIBLE * raw_pp + (1e-12 * on_p[0]) ** 2
            n_on_p = pn / pp if has_p else 0.0
            left = nn - n_on_p * pn
            has_n = uses[variant, 1] and left > NEGLIGIBLE * raw_nn + (1e-12 * on_n[0]) ** 2
            down = (ny - n_on_p * py) / left if has_n else 0.0
            up = (py - down * pn) / pp if has_p else 0.0
            slopes[variant, column, 0], slopes[variant, column, 1] = up, down
            for k in range(n_terms):
                weights[variant, column, k] = on_y[k] - up * on_p[k] - down * on_n[k]
    return slopes, weights
