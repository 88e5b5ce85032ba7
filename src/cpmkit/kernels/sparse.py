"""Sparse matrices, and their products with LANES columns at a time."""

from typing import NamedTuple, Self

import numpy as np

from cpmkit.kernels.parallel import helper
from cpmkit.kernels.simd import LANES, sum_rows


class SparseRows(NamedTuple):
    starts: np.ndarray  # where each row's entries start, and where the last row's end
    columns: np.ndarray  # int32
    values: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray) -> Self:
        rows, columns = np.nonzero(matrix)
        return cls.from_entries(rows, columns, matrix[rows, columns], len(matrix))

    @classmethod
    def from_entries(
        cls, rows: np.ndarray, columns: np.ndarray, values: np.ndarray, n_rows: int
    ) -> Self:
        """`rows` is ascending."""
        starts = rows.searchsorted(np.arange(n_rows + 1))
        return cls(starts, columns.astype(np.int32), values.astype(np.float64))


def medians(rows: np.ndarray) -> np.ndarray:
    """A middle value of each row. Without it, an indicator is mostly zero."""
    middle = rows.shape[1] // 2
    return np.partition(rows, middle, axis=1)[:, middle]


@helper
def multiply(matrix: SparseRows, lanes: np.ndarray, out: np.ndarray) -> None:
    """The first rows of `out` become matrix @ lanes."""
    starts, columns, values = matrix
    for row in range(len(starts) - 1):
        sum_rows(lanes, columns, values, 1, starts[row], starts[row + 1], out, row * LANES, 0)


@helper
def empty_lanes(n_rows: int, dtype: type) -> np.ndarray:
    """Rows × lanes, starting where a cache line does."""
    buffer: np.ndarray = np.empty((n_rows + 1) * LANES, dtype=dtype)
    skip = -np.int64(buffer.ctypes.data) % 64 // buffer.itemsize
    return buffer[skip : skip + n_rows * LANES].reshape(n_rows, LANES)
