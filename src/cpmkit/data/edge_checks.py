"""What the values of a subjects × edges table say against the way it was described."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cpmkit.data.layout import Layout, diagonal_columns
from cpmkit.errors import InputError

SAMPLE = 60  # subjects that these checks look at
MIN_ROWS = 10  # with fewer, streamline counts could count up by chance
MIN_NODES = 8  # with fewer, one order could fit by chance
# Bounds on the smallest eigenvalue of the mean matrix, which is at least 0 for correlations.
POSSIBLE, IMPOSSIBLE = -0.02, -0.3
WIDEST_SD = 0.6  # of a correlation among subjects
ORDERS = {
    "upper": "upper (12 13 14 23: NumPy's triu_indices, MATLAB's squareform, R's lower.tri)",
    "lower": "lower (12 13 23 14: MATLAB's triu, R's upper.tri, nilearn)",
}

_PANDAS_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|index|level_0")


def row_counters(values: np.ndarray, names: Sequence[str] | None) -> list[int]:
    """The columns that number the rows. In a table sorted by the target, they would predict it."""
    found = {column for column, name in enumerate(names or ()) if _PANDAS_INDEX.fullmatch(name)}
    if len(values) < MIN_ROWS:
        return sorted(found)
    top = np.asarray(values[:MIN_ROWS])
    whole = np.flatnonzero((top == np.round(top)).all(axis=0) & np.isfinite(top).all(axis=0))
    steps = np.diff(top[:, whole], axis=0)
    among_fractions = 10 * len(whole) <= values.shape[1]
    for column in whole[((steps != 0) if among_fractions else (steps == 1)).all(axis=0)]:
        own = np.asarray(values[:, column])
        distinct = (own == np.round(own)).all() and len(np.unique(own)) == len(own)
        if distinct and (np.ptp(own) < 2 * len(own) or (np.diff(own) > 0).all()):
            found.add(int(column))
    return sorted(found)


def refuse_row_counter(values: np.ndarray, names: Sequence[str] | None) -> None:
    if counters := row_counters(values, names):
        name = repr(names[counters[0]]) if names else counters[0] + 1
        raise InputError(
            f"Column {name} of the connectomes numbers the subjects, so it is no edge. Delete it, "
            "or make it the index of a DataFrame if it holds their IDs."
        )


def is_constant(values: np.ndarray) -> bool:
    """Whether all values that are known are the same."""
    known = values[np.isfinite(values)]
    return bool(np.allclose(known, known[:1], rtol=1e-5, atol=0))


def refuse_undeclared_diagonal(values: np.ndarray, layout: Layout) -> None:
    """A triangle with its diagonal is as long as a triangle of one more node without it."""
    if layout.n_nodes is None or layout.n_nodes < 5 or len(values) < 2:
        return
    side = layout.n_nodes - 1
    on_diagonal = diagonal_columns(side, layout.order)
    sample = _sample(values)
    diagonal = sample[:, on_diagonal]
    known = diagonal[np.isfinite(diagonal)]
    # These columns would otherwise join consecutive nodes; zeros there may be a sparse network's.
    if known.size and is_constant(known) and np.mean(sample[:, ~on_diagonal] == known[0]) < 0.01:
        sign = f"all hold {known[0]:g}"
    elif side >= MIN_NODES and _are_covariances(sample, side, layout.order):
        sign = "hold the variances of the others' covariances"
    elif (
        side >= MIN_NODES
        and layout.order == "lower"
        and _are_tangent_vectors(values, sample, on_diagonal)
    ):
        sign = "rise and fall together, as in nilearn's tangent vectors"
    else:
        return
    raise InputError(
        f"The columns where a {side}-node matrix has its diagonal {sign}, so the table seems to "
        "include the diagonal. Declare that with diagonal=True (--diagonal). If it does not, pass "
        "the connectomes as matrices."
    )


def refuse_contradicted_order(values: np.ndarray, layout: Layout) -> None:
    """The mean of correlation matrices is a correlation matrix; in the wrong order it is none."""
    if layout.order is None or (layout.n_nodes or 0) < MIN_NODES or len(values) < 2:
        return
    sample = _sample(values)
    if np.abs(sample).max(where=np.isfinite(sample), initial=0) > 10:  # neither r nor Fisher z
        return
    if np.nanmean(np.diff(sample, axis=0) ** 2) > 2 * WIDEST_SD**2:  # z-scores, say
        return
    other = replace(layout, order="lower" if layout.order == "upper" else "upper")
    known = np.maximum(np.isfinite(sample).sum(axis=0), 1)
    means = [np.nansum(r, axis=0) / known for r in (sample, np.tanh(sample))]
    if any(_exceeds(mean, layout, IMPOSSIBLE) for mean in means):
        return
    if any(_exceeds(mean, other, POSSIBLE) for mean in means):
        raise InputError(
            f"The edges are not in the order {ORDERS[layout.order]}: read so, their mean cannot "
            f"be a matrix of correlations. It can in the order {ORDERS[str(other.order)]}. Pass "
            f"edge_order={other.order!r} (--edge-order {other.order})."
        )


def _sample(values: np.ndarray) -> np.ndarray:
    return np.asarray(values[:: -(-len(values) // SAMPLE)])


def _exceeds(edges: np.ndarray, layout: Layout, bound: float) -> bool:
    """Whether all eigenvalues exceed the bound, in the matrix of these edges with ones between."""
    assert layout.n_nodes is not None and layout.pairs is not None
    matrix = np.eye(layout.n_nodes) * (1 - bound)
    first, second = layout.pairs.T
    matrix[second, first] = edges
    return _is_positive_definite(matrix)


def _is_positive_definite(lower_triangle: np.ndarray) -> bool:
    try:
        return bool(np.isfinite(np.linalg.cholesky(lower_triangle)).all())
    except np.linalg.LinAlgError:
        return False


def _are_covariances(sample: np.ndarray, side: int, order: str | None) -> bool:
    """Weights that fall with distance could pass for covariances, but they have just one sign."""
    rows, columns = np.tril_indices(side) if order == "lower" else np.triu_indices(side)[::-1]
    # nilearn divides the diagonal by √2.
    scale = np.where(rows == columns, np.sqrt(2) if order == "lower" else 1, 1)
    matrix = np.zeros((side, side))
    for edges in sample[:MIN_ROWS]:
        matrix[rows, columns] = edges * scale
        if not _is_positive_definite(matrix):
            return False
    return len(sample) >= MIN_ROWS and bool((sample < 0).any())


def _are_tangent_vectors(values: np.ndarray, sample: np.ndarray, on_diagonal: np.ndarray) -> bool:
    """They are centred on the group, and a subject's whole diagonal is high or low at once."""
    if len(sample) < 20:
        return False
    diagonal = np.flatnonzero(on_diagonal)
    beside = np.flatnonzero(~on_diagonal & np.roll(on_diagonal, -1))
    if not (np.abs(sample.mean(axis=0)) <= sample.std(axis=0)).all():
        return False

    def shared(columns: np.ndarray) -> float:
        """About 1 for independent columns, and their number for identical ones."""
        own = np.asarray(values[:1000, columns], np.float64)
        return float(own.sum(axis=1).var() / (own.var(axis=0).sum() or 1))

    # Many atlases alternate left and right, and those pairs rise together too: every other column.
    first, second = sorted(shared(diagonal[at::2]) for at in (0, 1))
    return shared(diagonal) > 3 * max(shared(beside), 1) and first > 0.6 * second
