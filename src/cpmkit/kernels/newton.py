"""Newton's method for a likelihood of z-scored predictors, with an L2 penalty of ½‖β‖²."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cpmkit.kernels.logistic import CONVERGED, MAX_STEPS, z_scores
from cpmkit.kernels.parallel import slices

MOST_HESSIAN_ENTRIES = 1_000_000  # of the columns that are fitted together
INTERCEPT_PENALTY = 1e-8  # keeps the intercept of an absent class finite


class Fits(NamedTuple):
    """The fits of one variant to many target columns, as a likelihood's kernel sees them."""

    design: np.ndarray  # terms × subjects
    scores: np.ndarray  # columns × strengths × subjects
    beta: np.ndarray  # columns × linear predictors × (terms, then strengths)
    moving: np.ndarray  # the columns whose gradient is wanted
    stale: np.ndarray  # and whose Hessian is
    gradient: np.ndarray  # like `beta`
    hessian: np.ndarray  # columns × flat beta × flat beta, of the negative log likelihood


def fit_variants(
    derive: Callable[[Fits, slice], None],
    strengths: np.ndarray,
    design: np.ndarray,
    intercepts: np.ndarray,
    uses: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Slopes on the raw strengths and weights on `design`: variants × columns × predictors × …

    `derive` fills in the derivatives for a slice of the columns. `strengths`, which is overwritten,
    is columns × (positive and negative in turn) × subjects. `intercepts` fit by themselves.
    """
    scores, mean, scale = z_scores(strengths)
    n_terms, signs = len(design), np.arange(scores.shape[1]) % 2
    constant = np.zeros((*intercepts.shape, n_terms + len(signs)))
    constant[..., 0] = intercepts

    def fit(start: np.ndarray, used: np.ndarray, terms: int, moving: np.ndarray) -> np.ndarray:
        fitted, own = start.copy(), np.r_[:terms, n_terms + used]
        size = intercepts.shape[1] * len(own)
        for part in slices(len(start), max(MOST_HESSIAN_ENTRIES // size**2, 1)):
            beta, still = start[part].take(own, axis=-1), moving[part].copy()
            work = np.zeros_like(beta), np.zeros((len(beta), size, size))
            given = design[:terms], scores[part].take(used, axis=1)
            _newton(derive, Fits(*given, beta, still, still.copy(), *work), part)
            fitted[part][..., own] = beta
        return fitted

    without_edges = [constant]
    if uses[:, 2].any():
        without_edges.append(fit(constant, signs[:0], n_terms, np.ones(len(scores), bool)))
    fits: list[np.ndarray] = []
    known_slopes: dict[tuple[bool, bool], np.ndarray] = {}
    for positive, negative, covariates in uses.tolist():
        used = np.flatnonzero(np.where(signs, negative, positive))
        start = without_edges[covariates].copy()
        start[..., n_terms:] = known_slopes.get((positive, negative), 0)
        # With empty networks, the fit is that without edges to the last bit.
        has_edges = np.count_nonzero(scale[:, used], axis=1) > 0
        fits.append(fit(start, used, n_terms if covariates else 1, has_edges))
        known_slopes[positive, negative] = fits[-1][..., n_terms:]
    weights, slopes = np.split(np.stack(fits), [n_terms], axis=-1)
    slopes = slopes * scale[:, None]
    weights[..., 0] -= (slopes * mean[:, None]).sum(axis=-1)
    return slopes, np.ascontiguousarray(weights)


def _newton(derive: Callable[[Fits, slice], None], fits: Fits, part: slice) -> None:
    """Improve `fits.beta`. A column keeps its Hessian while its steps shrink quickly."""
    beta, gradients = (each.reshape(len(each), -1) for each in (fits.beta, fits.gradient))
    penalty = np.where(np.arange(beta.shape[1]) % fits.beta.shape[2], 1, INTERCEPT_PENALTY)
    last_step, last_decrement = np.zeros_like(beta), np.full(len(beta), np.inf)
    for _ in range(MAX_STEPS):
        if not len(own := np.flatnonzero(fits.moving)):
            return
        derive(fits, part)
        gradient = gradients[own] - penalty * beta[own]
        step = np.linalg.solve(fits.hessian[own] + np.diag(penalty), gradient[..., None])[..., 0]
        decrement, before = (gradient * step).sum(axis=1), last_decrement[own]
        overshot = (gradient * last_step[own]).sum(axis=1) < -0.5 * before  # take back half
        last_step[own] = np.where(overshot[:, None], last_step[own] / 2, step)
        beta[own] += np.where(overshot[:, None], -last_step[own], step)
        last_decrement[own] = np.where(overshot, before / 2, decrement)
        fits.moving[own] = overshot | (decrement >= CONVERGED)
        fits.stale[own] = overshot | (decrement > np.minimum(0.1, 0.01 * before))
