"""Ridge regression on all edges, through the subjects × subjects kernel."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet, no_covariates
from cpmkit.kernels.moments import EdgeSummary, deviations, typical_values
from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.sums import weighted_sums
from cpmkit.methods.cpm.fitting import FoldFit
from cpmkit.methods.cpm.ridge import Spectrum, baseline_weights, ridge_duals
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.options import Options, parse_size
from cpmkit.study.splits import Fold
from cpmkit.transforms.harmonize import Harmonizer

RIDGE, RIDGE_FULL = Variant("ridge", "none"), Variant("ridge_full", "none")
STRIP_WIDTH = 1000
N_RUNS = 4  # partial sums; fixed, so that rounding does not depend on the number of threads
MATRICES_PER_FOLD = 9
MOST_BYTES = 2e9

Kernels = Callable[[int], np.ndarray]  # by the index of a training set


def ridge_variants(has_covariates: bool) -> tuple[Variant, ...]:
    return (RIDGE, RIDGE_FULL) if has_covariates else (RIDGE,)


def fit_kernel_ridge(
    sample: Sample, folds: Sequence[Fold], target: np.ndarray, options: Options
) -> list[FoldFit]:
    """Each fold's predictions by `ridge_variants`, from edges prepared as CPM's models get them."""
    kernels_for = _kernels(sample, options)
    room = min((parse_size(options.max_memory or "") or np.inf) / 2, MOST_BYTES)
    at_once = max(int(room // (8 * MATRICES_PER_FOLD * sample.n_subjects**2)), 1)
    if options.harmonize is not None:  # each fold holds its own copy of the edges
        at_once = 1

    def fit_together(group: Sequence[Fold]) -> list[FoldFit]:
        kernel_of = kernels_for([fold.train for fold in group])
        return parallel_map(
            lambda index: _fit(kernel_of(index), sample, group[index], target, options),
            range(len(group)),
        )

    return [fit for group in slices(len(folds), at_once) for fit in fit_together(folds[group])]


def _fit(
    kernel: np.ndarray, sample: Sample, fold: Fold, target: np.ndarray, options: Options
) -> FoldFit:
    train, test = fold.train, fold.test
    groups = None if sample.groups is None else sample.groups[train]

    def edges_part(taken_out: TrainingSet) -> np.ndarray:
        basis = taken_out.basis[:, train]
        block = kernel[np.ix_(train, train)]
        total = block.trace()
        block -= basis.T @ (basis @ block)
        block -= (block @ basis.T) @ basis
        if block.trace() <= NEGLIGIBLE * total:
            return np.zeros(len(test))
        duals = np.zeros(sample.n_subjects)
        duals[train] = ridge_duals(
            Spectrum.of_kernel(block), basis, target[train], groups, sample.classify
        )
        return taken_out.residuals(kernel @ duals)[test]

    training = TrainingSet.of(sample.covariates, train)
    parts = [edges_part(training)]
    bases = (Variant("connectome", "both"), COVARIATES)[: 1 + sample.has_covariates]
    if sample.has_covariates and options.model_input == "raw":
        parts.insert(0, edges_part(TrainingSet.of(no_covariates(sample.n_subjects), train)))
    weights = baseline_weights(target[None], training, bases, sample.classify)
    linear = weights @ training.design[test].T + np.array(parts)[:, None]
    return FoldFit(
        np.zeros((1, 2, len(test))),
        expit(linear) if sample.classify else linear,
        target[train].mean(keepdims=True),
        None,
        None,
    )


def _kernels(sample: Sample, options: Options) -> Callable[[list[np.ndarray]], Kernels]:
    """From training sets to the products of all subjects' edges, prepared as each would have them.

    The edges are not centred: projecting out the intercept does that later.
    """
    strips = slices(sample.n_edges, STRIP_WIDTH)
    if options.standardize or options.harmonize is not None:
        return lambda trains: lambda index: _own_kernel(sample, trains[index], strips, options)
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


def _own_kernel(
    sample: Sample, train: np.ndarray, strips: list[slice], options: Options
) -> np.ndarray:
    if options.harmonize is not None:
        sample = Harmonizer.fit(sample, train, None).transform(sample)
    summary = EdgeSummary.of(sample, [train])

    def load(columns: slice) -> np.ndarray:
        values, _ = deviations(sample, columns, summary.mean[0, columns])
        if options.standardize:
            values /= np.where(summary.eligible[0, columns], summary.sd[0, columns], np.inf)
        return values

    return _gram(load, strips, sample.n_subjects)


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
