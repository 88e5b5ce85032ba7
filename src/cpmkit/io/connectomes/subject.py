"""One person's file as a row of edges."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cpmkit.data.atlas import label_numbers, label_order, labels_lacking
from cpmkit.data.layout import Layout
from cpmkit.data.matrices import as_floats, matrix_layout, matrix_to_edges
from cpmkit.errors import InputError
from cpmkit.io.connectomes.grids import TITLE_HINT, Grid
from cpmkit.options import Options


def grid_to_edges(grid: Grid, source: Path | str, options: Options) -> tuple[np.ndarray, Layout]:
    """The edges of a matrix or a vector, and their layout."""
    if is_vector(grid):
        names = grid.columns if len(grid.values) == 1 else grid.rows
        edges = as_floats(grid.values, str(source)).ravel()
        return edges, Layout(
            len(edges), feature_names=tuple(names) if names else None, from_table=True
        )
    if grid.fisher_z:
        options = replace(options, fisher_z=False)
    matrix, labels = square_matrix(grid, source)
    layout = matrix_layout(len(matrix), options, labels)
    return matrix_to_edges(matrix, options, str(source)), layout


def is_vector(grid: Grid) -> bool:
    """Whether a file holds one subject's edges as a single row or column."""
    return grid.values.size == max(grid.values.shape, default=0) > 1


def square_matrix(grid: Grid, source: Path | str) -> tuple[np.ndarray, Sequence[str] | None]:
    """A matrix with its rows and columns in one order, and the regions' labels."""
    matrix = as_floats(grid.values, str(source))
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise InputError(
            f"{source} holds {' × '.join(map(str, matrix.shape))} numbers, not one square matrix. "
            "If they are time series, pass timeseries=True (--timeseries). Otherwise look for a "
            f"missing or an extra line. {TITLE_HINT}"
        )
    rows, columns = grid.rows, grid.columns
    labels = columns or rows
    if rows and columns:
        if order := label_order(rows, columns):
            matrix = matrix[order] if rows != columns else matrix
            labels = rows if order == sorted(order) else columns  # R alters a header's names
        elif _just_count(columns):
            labels = rows
        elif not _just_count(rows):
            lacking = labels_lacking(rows, columns)
            cause = f"no row is called {lacking[0]!r}" if lacking else "labels repeat"
            raise InputError(
                f"The rows and the columns of {source} have different labels: {cause}. Give both "
                "the same regions."
            )
    if labels and all(map(str.isdecimal, labels)) and (numbers := label_numbers(labels)):
        order = list(np.argsort(numbers))
        return (matrix if numbers == sorted(numbers) else matrix[np.ix_(order, order)]), None
    return matrix, labels


def _just_count(labels: Sequence[str]) -> bool:
    return label_numbers(labels) == list(range(len(labels)))
