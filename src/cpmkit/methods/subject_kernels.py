"""The products of subjects' connectomes with each other, as each training set would have them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from cpmkit.kernels.moments import EdgeSummary, deviations, tiles_of, typical_values
from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.sums import weighted_sums
from cpmkit.options import Options
from cpmkit.transforms import fit_transforms, transforms_learn

STRIP_WIDTH = 1000
N_RUNS = 4  # partial sums; fixed, so that rounding does not depend on the number of threads
ROWS_AT_ONCE = 500

Kernels = Callable[[int], np.ndarray]  # by the index of a training set


@dataclass(frozen=True)
class PreparedEdges:
    """Everyone's edges, transformed, imputed, centred and scaled by one training set."""

    sample: Sample  # after the transforms
    mean: np.ndarray
    sd: np.ndarray
    scale: np.ndarray  # what a centred edge is divided by

    @classmethod
    def of(cls, sample: Sample, train: np.ndarray, options: Options) -> Self:
        sample = fit_transforms(sample, train, replace(options, presence_filter=False))
        summary = EdgeSummary.of(sample, [train])
        scale = np.where(summary.eligible[0], summary.sd[0] if options.standardize else 1, np.inf)
        return cls(sample, summary.mean[0], summary.sd[0], scale)

    def load(self, columns: slice) -> np.ndarray:
        values, _ = deviations(self.sample, columns, self.mean[columns])
        values /= self.scale[columns]
        return values

    def kernel(self) -> np.ndarray:
        return _gram(self.load, strips_of(self.sample), self.sample.n_subjects)

    def kernel_rows(self, subjects: np.ndarray) -> np.ndarray:
        total = np.zeros((len(subjects), self.sample.n_subjects))

        def add(values: np.ndarray) -> None:
            def add_rows(rows: slice) -> None:
                total[rows] += values[subjects[rows]] @ values.T

            parallel_map(add_rows, slices(len(subjects), ROWS_AT_ONCE))

        for columns in strips_of(self.sample):
            add(self.load(columns))
        return total


def combine(sample: Sample, mean: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """… × edges: the subjects' edges less `mean`, added up with `weights` (… × subjects)."""
    parts = parallel_map(lambda at: weights @ deviations(sample, at, mean[at])[0], tiles_of(sample))
    return np.concatenate(parts, axis=-1)


def strips_of(sample: Sample) -> list[slice]:
    return slices(sample.n_edges, STRIP_WIDTH)


def kernels_of(sample: Sample, options: Options) -> Callable[[list[np.ndarray]], Kernels]:
    """From training sets to the products of all subjects' edges, prepared as each would have them.

    The edges are not centred: projecting out the intercept does that later.
    """
    strips = strips_of(sample)
    if options.standardize or transforms_learn(options):
        return lambda trains: lambda at: PreparedEdges.of(sample, trains[at], options).kernel()
    shift = typical_values(sample.values, sample.rows, 0, sample.n_edges)
    incomplete = {}

    def load(columns: slice) -> np.ndarray:
        values, missing = deviations(sample, columns, shift[columns])
        if missing.any():
            incomplete[columns.start] = np.divmod(np.flatnonzero(missing), missing.shape[1])
        return values

    shared = _gram(load, strips, sample.n_subjects)
    if not incomplete:
        return lambda trains: lambda index: shared
    subjects, edges = np.hstack(
        [(rows, start + at) for start, (rows, at) in sorted(incomplete.items())]
    )
    gaps = csr_array((np.ones(len(edges)), (subjects, edges)), (sample.n_subjects, sample.n_edges))
    return lambda trains: _imputed(shared, sample, trains, gaps, shift)


def _imputed(
    kernel: np.ndarray, sample: Sample, trains: list[np.ndarray], gaps: csr_array, shift: np.ndarray
) -> Kernels:
    """The kernel once its gaps, so far at `shift`, take each training set's means."""
    incomplete = np.flatnonzero(np.diff(gaps.indptr))
    fills = [
        csr_array(gaps[incomplete] * (mean - shift)) for mean in EdgeSummary.of(sample, trains).mean
    ]
    across = weighted_sums(sample, shift, fills)

    def of_set(index: int) -> np.ndarray:
        imputed = kernel.copy()
        imputed[incomplete] += across[index]
        imputed[:, incomplete] += across[index].T
        imputed[np.ix_(incomplete, incomplete)] += (fills[index] @ fills[index].T).toarray()
        return imputed

    return of_set


def _gram(load: Callable[[slice], np.ndarray], strips: list[slice], n_subjects: int) -> np.ndarray:
    def add_up(run: slice) -> np.ndarray:
        total = np.zeros((n_subjects, n_subjects))
        for values in map(load, strips[run]):
            total += values @ values.T
        return total

    total, *others = parallel_map(add_up, slices(len(strips), -(-len(strips) // N_RUNS)))
    for other in others:
        total += other
    return total
