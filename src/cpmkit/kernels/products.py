"""Correlations of every edge with every target column, in many training sets at once.

With H the held-out rows and Q an orthonormal basis of a training set's covariates, that set's
residual cross-product is

    XᵀY − X_Hᵀ Y_H − (QᵀX)ᵀ(QᵀY).

The last two terms are one thin product, the set's block. The products of disjoint held-out rows add
up to the total, so K folds together cost about one n × edges × columns product.

The products are float32 and only propose. Each has an error bound, which covers rounding and the
gap between one fill for missing values and each set's own mean. A correlation within that bound
of a cut-off is computed again in float64, so the selection is that of the float64 definition.
"""

from typing import NamedTuple

import numpy as np

from cpmkit.kernels.design import NEGLIGIBLE
from cpmkit.kernels.moments import Moments
from cpmkit.kernels.simd import COLUMNS

ROUNDING = 1e-5  # of a float32 product of two unit vectors, with room to spare
LONGEST_STEP = 256  # a longer product is added up in parts, so that its rounding stays small
FEWEST_SHARED = 8  # held-out rows: fewer are multiplied again as soon as added to the total


class Demand(NamedTuple):
    """Which correlations to report, and which of them exactly. Arrays are per training set."""

    floors: np.ndarray  # sets × columns: report |r| from here up
    cuts: np.ndarray  # sets × cut-offs: be exact near these
    exact_from: np.ndarray  # be exact from here up; inf if only the cut-offs matter
    peak_only: np.ndarray  # only the largest |r| matters, so raise the floor on the way
    graded: bool = True  # whether |r| is wanted, or just which edges reach the floor

    def of_set(self, index: int) -> "Demand":
        own = slice(index, index + 1)
        arrays = self.floors[own], self.cuts[own], self.exact_from[own], self.peak_only[own]
        return Demand(*arrays, self.graded)


class Step(NamedTuple):
    """A run of `block_rows` to multiply. Block `n_sets` is the total."""

    start: int
    length: int
    block: int
    adding: bool  # to what the block has so far
    to_total: bool  # whether the block is then added to the total


class Targets(NamedTuple):
    """The target side of the products."""

    values: np.ndarray  # columns × subjects, scaled to unit length
    members: np.ndarray  # sets × subjects
    projections: np.ndarray  # sets × columns × rank
    norms: np.ndarray  # sets × columns, of the training residuals; inf if there are none
    steps: np.ndarray  # the products to take, as rows of `Step`
    block_rows: np.ndarray  # a subject, or n_subjects + set × rank + basis row
    blocks: np.ndarray  # float32: groups of columns × `block_rows` × COLUMNS


def prepare_targets(targets: np.ndarray, bases: list[np.ndarray], rank: int) -> Targets:
    """`targets` is columns × subjects, and each basis has up to `rank` rows, 0 where held out."""
    n_sets, (n_columns, n_subjects) = len(bases), targets.shape
    padded = np.zeros((n_sets, rank, n_subjects))
    for own, basis in zip(padded, bases, strict=True):
        own[: len(basis)] = basis
    members = (padded[:, 0] != 0).astype(np.float64)

    values = targets - np.median(targets[:, :5], axis=1, keepdims=True)
    length = np.sqrt(np.einsum("cn,cn->c", values, values))
    values /= np.where(length > 0, length, 1)[:, None]
    flat_projections = values @ padded.reshape(-1, n_subjects).T
    projections = np.ascontiguousarray(flat_projections.reshape(-1, n_sets, rank).swapaxes(0, 1))
    norms = _residual_norms(members @ (values**2).T, (projections**2).sum(axis=-1))

    held_out = [np.flatnonzero(member == 0) for member in members]
    corrections = [n_subjects + index * rank + np.arange(len(b)) for index, b in enumerate(bases)]
    block_rows, steps = _plan_products(held_out, corrections, n_subjects)

    stacked = np.zeros((-(-n_columns // COLUMNS) * COLUMNS, n_subjects + n_sets * rank), np.float32)
    stacked[:n_columns, :n_subjects], stacked[:n_columns, n_subjects:] = values, flat_projections
    blocks = stacked.take(block_rows, axis=1).reshape(-1, COLUMNS, len(block_rows)).swapaxes(1, 2)
    return Targets(values, members, projections, norms, steps, block_rows, blocks.copy())


def _plan_products(
    held_out: list[np.ndarray], corrections: list[np.ndarray], n_subjects: int
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of all blocks, and the steps that multiply them."""
    uncovered, runs = np.ones(n_subjects, dtype=bool), []
    for block, (rows, correction) in enumerate(zip(held_out, corrections, strict=True)):
        if len(rows) >= FEWEST_SHARED and uncovered[rows].all():
            uncovered[rows] = False
            runs += [(rows, block, False, True), (correction, block, True, False)]
        else:
            runs.append((np.concatenate([rows, correction]), block, False, False))
    runs.insert(0, (np.flatnonzero(uncovered), len(held_out), False, False))

    steps, start = [], 0
    for rows, block, adding, to_total in runs:
        parts = np.array_split(rows, len(rows) // LONGEST_STEP + 1)
        for index, part in enumerate(parts):
            last = index == len(parts) - 1
            steps.append(Step(start, len(part), block, adding or index > 0, to_total and last))
            start += len(part)
    return np.concatenate([run[0] for run in runs]), np.array(steps, dtype=np.int64)


class Edges(NamedTuple):
    """The edge side of the products, for the tile of `values[rows]` that begins at `start`."""

    values: np.ndarray
    rows: np.ndarray
    start: int
    shift: np.ndarray
    means: np.ndarray  # sets × edges
    projections: np.ndarray  # sets × rank × edges
    norms: np.ndarray  # sets × edges, of the training residuals; inf if not eligible
    fill: np.ndarray  # per edge, what the float32 product takes for a missing value
    scale: np.ndarray  # per edge, to unit length
    errors: np.ndarray  # sets × edges: the bound, for unit vectors


def prepare_edges(
    values: np.ndarray,
    rows: np.ndarray,
    start: int,
    moments: Moments,
    eligible: np.ndarray,
    largest: float,
) -> Edges:
    """No value of a target, at unit length, exceeds `largest`."""
    projections = moments.projections
    norms = _residual_norms(moments.squares, np.einsum("sqe,sqe->se", projections, projections))
    norms[~eligible] = np.inf
    fill = moments.mean.mean(axis=0)
    squares = moments.all_squares + moments.all_missing * fill**2
    scale = 1 / np.sqrt(np.where(squares > 0, squares, 1))
    over_gaps = np.minimum(np.sqrt(moments.n_missing), moments.n_missing * largest)
    errors = ROUNDING + np.abs(moments.mean - fill) * over_gaps * scale
    return Edges(
        values, rows, start, moments.shift, moments.mean, projections, norms, fill, scale, errors
    )


def _residual_norms(squares: np.ndarray, explained: np.ndarray) -> np.ndarray:
    left = squares - explained
    return np.sqrt(np.where(left > NEGLIGIBLE * squares, left, np.inf))
