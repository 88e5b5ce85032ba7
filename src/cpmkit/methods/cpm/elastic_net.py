"""The elastic net on the selected edges, with its penalty tuned on inner folds."""

import numpy as np

from cpmkit.kernels.sample import Sample
from cpmkit.options import Options
from cpmkit.study.splits import inner_folds

# Fractions of the smallest penalty that leaves no edge a weight.
PENALTIES = np.logspace(0, -2, 20)
TUNING_TOLERANCE, TOLERANCE, MOST_ITERATIONS = 1e-4, 1e-8, 100_000


def elastic_net_weights(
    features: np.ndarray,
    target: np.ndarray,
    basis: np.ndarray,
    rows: np.ndarray,
    sample: Sample,
    options: Options,
) -> np.ndarray:
    """A `Solver`. The edges share one scale, so that their unit and the target's do not matter."""
    if not features.size:
        return np.zeros(len(features))
    residual = target - target @ basis.T @ basis
    edge_scale, scale = np.sqrt(np.mean(features**2)), residual.std()
    if not (features @ residual).any():
        return np.zeros(len(features))
    x, y = features.T / edge_scale, residual / scale
    penalties = PENALTIES * np.abs(y @ x).max() / (len(y) * options.l1_ratio)

    order = np.argsort(rows)
    errors = []
    for fold in inner_folds(rows, sample.groups, sample.strata, options, 0):
        train, test = (order[rows.searchsorted(s, sorter=order)] for s in (fold.train, fold.test))
        own_x, own_y = x - x[train].mean(axis=0), y - y[train].mean()
        path = _path(own_x[train], own_y[train], penalties, options.l1_ratio, TUNING_TOLERANCE)
        errors.append(own_y[test, None] - own_x[test] @ path)
    squares = np.mean(np.vstack(errors) ** 2, axis=0)
    best = squares.argmin()
    weights = _path(x, y, penalties[: best + 1], options.l1_ratio, TOLERANCE)[:, -1]
    if best == 0:  # where rounding could leave the strongest edge a trace of a weight
        weights[:] = 0
    return weights * scale / edge_scale * sample.kind.ridge_factor(squares[best] * scale**2)


def _path(
    x: np.ndarray, y: np.ndarray, penalties: np.ndarray, l1_ratio: float, tolerance: float
) -> np.ndarray:
    """Edges × penalties, for centred data."""
    from sklearn.linear_model import enet_path

    x = np.asfortranarray(x)
    tall = len(x) > x.shape[1]
    return enet_path(
        x,
        y,
        l1_ratio=l1_ratio,
        alphas=penalties,
        precompute=x.T @ x if tall else False,
        Xy=y @ x if tall else None,
        check_input=False,
        tol=tolerance,
        max_iter=MOST_ITERATIONS,
    )[1]
