"""From one person's matrix to a row of edges."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.data.alignment import positions_of
from cpmkit.data.columns import label_text
from cpmkit.data.layout import Layout, check_size
from cpmkit.errors import InputError
from cpmkit.options import Options

# As a share of the largest edge. Matrices saved with few decimals are symmetric only this far.
SYMMETRY_TOLERANCE = 1e-3


def as_floats(values: Any, source: str) -> np.ndarray:
    """A float32 or float64 array that loses nothing, without a copy where it already is one."""
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        if isinstance(values, pd.DataFrame) and not all(
            isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in set(values.dtypes)
        ):
            values = values.to_numpy(np.float64, na_value=np.nan)
        array = values if isinstance(values, np.memmap) else np.asarray(values)
        if array.dtype.kind in "cmMV":
            raise TypeError(f"their type is {array.dtype}")
        narrow = array.dtype.kind in "biuf" and np.can_cast(array.dtype, np.float32)
        array = array.astype(np.float32 if narrow else np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Some values of {source} are not real numbers ({error}). Pass numbers only, with NaN "
            "for missing values, and put the IDs of a DataFrame in its index."
        ) from None
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def matrix_layout(
    n_nodes: int, options: Options, node_names: Sequence[str] | None = None
) -> Layout:
    """The layout of the rows that `matrix_to_edges` returns."""
    check_size(n_nodes=n_nodes)
    directed = options.asymmetric == "keep"
    return Layout(
        n_edges=n_nodes * (n_nodes - 1) // (1 if directed else 2),
        n_nodes=n_nodes,
        order="directed" if directed else "upper",
        node_names=None if node_names is None else tuple(node_names),
    )


def matrix_to_edges(matrix: np.ndarray, options: Options, source: str) -> np.ndarray:
    """One square matrix as a row of edges in the order of `matrix_layout`, without its diagonal.

    It is symmetric, has one triangle filled, or is asymmetric if the options allow that. `source`
    is what a message calls it: a file's name, or "subject 7".
    """
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        shape = " × ".join(map(str, matrix.shape)) or "a single value"
        raise InputError(f"The matrix of {source} is {shape}. A connectome must be square.")
    layout = matrix_layout(len(matrix), options)
    if layout.order == "directed":
        edges = matrix[~np.eye(len(matrix), dtype=bool)]
    else:
        edges = _undirected(matrix, options, source)
    refuse_infinite(edges, layout, source)
    return fisher_z(edges, layout, source) if options.fisher_z else edges


def is_undirected(matrix: np.ndarray) -> bool:
    """Whether a square matrix is symmetric, or has only one triangle filled."""
    return _one_direction(*_triangles(matrix)) is not None


def refuse_infinite(edges: np.ndarray, layout: Layout, source: str) -> None:
    infinite = np.isinf(edges)
    if infinite.any():
        raise InputError(
            f"In {source}, {layout.name_edge(int(infinite.argmax()))} is infinite. Set it to NaN "
            "if it is missing. If a subjects × edges table includes the diagonal, declare that "
            "with diagonal=True (--diagonal)."
        )


def fisher_z(edges: np.ndarray, layout: Layout, source: str) -> np.ndarray:
    outside = np.abs(edges) >= 1
    if outside.any():
        edge = int(outside.argmax())
        raise InputError(
            f"fisher_z needs correlations strictly between −1 and 1, but in {source}, "
            f"{layout.name_edge(edge)} is {edges[edge]:g}. Drop fisher_z if the values are already "
            "transformed; otherwise set that edge to NaN."
        )
    return np.arctanh(edges)


def labelled_matrix(frame: pd.DataFrame, source: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """A DataFrame's values with its rows in the order of its columns, and the nodes' names."""
    values = as_floats(frame, source)
    columns, rows = (tuple(map(label_text, axis)) for axis in (frame.columns, frame.index))
    numbered = tuple(map(str, range(len(columns))))
    if sorted(rows) == sorted(columns):
        values = values[positions_of(columns, rows, "nodes", source, "its columns")]
    elif columns == numbered:
        columns = rows
    elif rows != numbered and len(rows) == len(columns):
        positions_of(columns, rows, "nodes", f"the rows of {source}", "its columns")
    return values, None if columns == numbered else columns


@lru_cache(maxsize=1)
def _triangle_positions(n_nodes: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(n_nodes, 1)
    return first * n_nodes + second, second * n_nodes + first


def _triangles(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    flat = np.asarray(matrix).ravel()
    above, below = _triangle_positions(len(matrix))
    return flat.take(above), flat.take(below)


def _disagree(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    scale = np.abs(upper).max(where=np.isfinite(upper), initial=0)
    with np.errstate(invalid="ignore"):
        apart = np.abs(upper - lower) > SYMMETRY_TOLERANCE * scale
    return apart | (np.isnan(upper) != np.isnan(lower))


def _one_direction(upper: np.ndarray, lower: np.ndarray) -> np.ndarray | None:
    if (upper == lower).all() or not _disagree(upper, lower).any():
        return upper
    has_upper, has_lower = (np.abs(upper) > 0).any(), (np.abs(lower) > 0).any()
    if has_upper and has_lower:
        return None
    if not has_upper and not has_lower:
        return upper + lower  # a triangle of NaN beside the filler's zeros is missing
    return upper if has_upper else lower


def _undirected(matrix: np.ndarray, options: Options, source: str) -> np.ndarray:
    upper, lower = _triangles(matrix)
    edges = _one_direction(upper, lower)
    if edges is not None:
        return edges
    layout = matrix_layout(len(matrix), options)
    for triangle in (upper, lower):
        refuse_infinite(triangle, layout, source)
    if options.asymmetric == "average":
        return (upper + lower) / 2
    edge = int(_disagree(upper, lower).argmax())
    raise InputError(
        f"The matrix of {source} is not symmetric: {layout.name_edge(edge)} is {upper[edge]:g} one "
        f"way and {lower[edge]:g} the other. Choose asymmetric='average' (--asymmetric average) to "
        "average the two directions, or asymmetric='keep' to keep both."
    )
