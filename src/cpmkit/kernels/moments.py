"""What each training set knows about the edges, a tile of them at a time."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpmkit.kernels.cells import Cells
from cpmkit.kernels.design import NEGLIGIBLE, Span
from cpmkit.kernels.parallel import helper, kernel, parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.simd import LANES, copy_lanes, lowest_bit, missing_lanes, prefetch, sum_products
from cpmkit.kernels.sparse import empty_lanes, multiply

STRIP = 320  # edges that kernels hold in the cache at once
N_PROBES = 5


def tiles_of(sample: Sample) -> list[slice]:
    """A few strips each. Their width depends on the data alone, and so does their rounding."""
    n_strips = min(sample.n_edges // (20 * STRIP), 2_000_000 // (sample.n_subjects * STRIP), 4)
    return slices(sample.n_edges, STRIP * max(n_strips, 1))


@dataclass(frozen=True)
class Moments:
    """Of a tile's edges less their `shift`, after mean imputation. Most are sets × edges."""

    shift: np.ndarray  # per edge: a typical value, so that sums of squares do not cancel
    mean: np.ndarray
    squares: np.ndarray
    n_missing: np.ndarray
    projections: np.ndarray  # sets × basis rows × edges; zero past a set's rank
    all_squares: np.ndarray  # per edge, over all subjects' observed values
    all_missing: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, rows: np.ndarray, columns: slice, cells: Cells) -> Self:
        shift = typical_values(values, rows, columns.start, columns.stop)
        n_sets, n_edges = len(cells.members), len(shift)
        padded = -(-n_edges // LANES) * LANES
        by_set, overall = np.empty((3, n_sets, padded)), np.empty((2, padded))
        projections = np.empty((n_sets, cells.width, padded))
        _sum_cells(
            values, rows[cells.order], columns.start, shift, cells, by_set, projections, overall
        )
        by_set, projections, overall = (
            np.ascontiguousarray(each[..., :n_edges]) for each in (by_set, projections, overall)
        )
        mean, squares, n_missing = by_set
        return cls(shift, mean, squares, n_missing, projections, *overall)


@dataclass(frozen=True)
class EdgeSummary:
    """Training sets × edges: what imputing and standardizing need, and who may be selected."""

    mean: np.ndarray
    sd: np.ndarray
    eligible: np.ndarray

    @classmethod
    def empty(cls, n_sets: int, n_edges: int) -> Self:
        shape = (n_sets, n_edges)
        return cls(np.empty(shape), np.empty(shape), np.empty(shape, dtype=bool))

    @classmethod
    def of(cls, sample: Sample, trains: list[np.ndarray], presence: float | None = None) -> Self:
        cells = Cells.of([Span.of_mean(train, sample.n_subjects) for train in trains])
        summary = cls.empty(len(trains), sample.n_edges)
        parallel_map(
            lambda columns: summary.read(sample, columns, cells, presence), tiles_of(sample)
        )
        return summary

    def read(self, sample: Sample, columns: slice, cells: Cells, presence: float | None) -> Moments:
        """Fill in one tile's columns."""
        moments = Moments.of(sample.values, sample.rows, columns, cells)
        n_train = cells.members.sum(axis=1, keepdims=True)
        variation = moments.squares - moments.projections[:, 0] ** 2
        eligible = variation > NEGLIGIBLE * moments.squares
        if presence:
            present = cells.members @ (np.abs(sample.values[sample.rows, columns]) > 0)
            eligible &= present >= presence * n_train - 1e-9
        self.mean[:, columns] = moments.mean + moments.shift
        self.sd[:, columns] = np.sqrt(np.maximum(variation, 0) / n_train)
        self.eligible[:, columns] = eligible
        return moments


def deviations(sample: Sample, columns: slice, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Subjects × edges less `centre`, with 0 where missing; and where that is."""
    values = sample.values[sample.rows, columns] - centre
    missing = np.isnan(values)
    values[missing] = 0
    return values, missing


@kernel
def typical_values(values: np.ndarray, rows: np.ndarray, start: int, stop: int) -> np.ndarray:
    """The median of each edge's first few observed values, which one wild subject cannot move."""
    typical, probes = np.zeros(stop - start), np.empty(N_PROBES)
    for edge in range(start, stop):
        found = 0
        for row in rows:
            value = np.float64(values[row, edge])
            if np.isnan(value):
                continue
            for place in range(found):
                probes[place], value = min(probes[place], value), max(probes[place], value)
            probes[found] = value
            found += 1
            if found == N_PROBES:
                break
        if found:
            typical[edge - start] = probes[found // 2]
    return typical


@kernel
def _sum_cells(
    values: np.ndarray,
    rows: np.ndarray,
    start: int,
    shift: np.ndarray,
    cells: Cells,
    by_set: np.ndarray,
    projections: np.ndarray,
    overall: np.ndarray,
) -> None:
    """Fill in the fields of `Moments`, LANES edges at a time. `rows` is in the cells' order."""
    (n_sets, width, padded), starts = projections.shape, cells.starts
    observed, gaps = empty_lanes(len(rows), np.float64), empty_lanes(len(rows), np.float64)
    in_cells = empty_lanes(len(cells.within_cells.starts) - 1, np.float64)
    sums, of_gaps = empty_lanes(n_sets * width, np.float64), empty_lanes(n_sets * width, np.float64)
    cell_squares, squares = np.empty((len(starts) - 1, LANES)), np.empty((n_sets, LANES))
    n_train = np.array([member.sum() for member in cells.members])
    for first in range(0, len(shift), LANES):
        incomplete = _read_lanes(
            values, rows, start + first, shift[first : first + LANES], observed, gaps
        )
        for cell in range(len(cell_squares)):
            own = observed[starts[cell] : starts[cell + 1]]
            sum_products(own, own, len(own), cell_squares[cell])
        multiply(cells.trains, cell_squares, squares)
        multiply(cells.within_cells, observed, in_cells)
        multiply(cells.over_cells, in_cells, sums)
        if incomplete:
            multiply(cells.within_cells, gaps, in_cells)
            multiply(cells.over_cells, in_cells, of_gaps)
        else:
            in_cells[: len(cell_squares)], of_gaps[:] = 0, 0
        for lane in range(LANES):  # the first sums in the cells are the constant's
            overall[0, first + lane] = cell_squares[:, lane].sum()
            overall[1, first + lane] = in_cells[: len(cell_squares), lane].sum()
        for index in range(n_sets):
            mean = by_set[0, index, first : first + LANES]
            for lane in range(LANES):
                by_set[2, index, first + lane] = n_missing = of_gaps[index * width, lane]
                mean[lane] = sums[index * width, lane] / max(n_train[index] - n_missing, 1)
                by_set[1, index, first + lane] = squares[index, lane] + n_missing * mean[lane] ** 2
            for term in range(index * width, (index + 1) * width if incomplete else 0):
                for lane in range(len(mean)):
                    sums[np.uint64(term), lane] += mean[lane] * of_gaps[np.uint64(term), lane]
        on_basis = of_gaps
        multiply(cells.to_basis, sums, on_basis)
        for row in range(len(on_basis)):
            copy_lanes(on_basis, row * LANES, projections, row * padded + first)


@helper
def _read_lanes(
    values: np.ndarray,
    rows: np.ndarray,
    start: int,
    shift: np.ndarray,
    observed: np.ndarray,
    gaps: np.ndarray,
) -> bool:
    """The edges less `shift`, with 0 where missing. If any is, `gaps` gets a 1 in its place."""
    if len(shift) < LANES:
        observed[:] = 0
    incomplete = False
    for subject in range(len(rows)):
        row = np.uint64(rows[subject])
        for ahead in range(2 * LANES, 3 * LANES, 64 // values.itemsize):
            prefetch(values, rows[subject] * values.shape[1] + start + ahead)
        for lane in range(np.uint64(len(shift))):
            observed[subject, lane] = values[row, np.uint64(start) + lane] - shift[lane]
        missing = missing_lanes(observed, subject * LANES)
        if missing and not incomplete:
            gaps[:] = 0
            incomplete = True
        while missing:
            gap = lowest_bit(missing)
            observed[subject, gap], gaps[subject, gap] = 0, 1
            missing &= missing - np.uint64(1)
    return incomplete
