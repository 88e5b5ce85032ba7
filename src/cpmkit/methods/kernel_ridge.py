"""Ridge regression on all edges, through the subjects × subjects kernel."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet, no_covariates
from cpmkit.kernels.moments import EdgeSummary, deviations, typical_values
from cpmkit.kernels.parallel import parallel_map, slices
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.sums import weighted_sums
from cpmkit.methods.base import DOUBLE, Cost, Fitted, Method
from cpmkit.methods.cpm.fitting import FoldFit
from cpmkit.methods.cpm.ridge import Spectrum, baseline_weights, ridge_duals
from cpmkit.methods.cpm.selection import peak_correlations
from cpmkit.methods.linear import CONNECTOME, COVARIATES, RIDGE, RIDGE_FULL, Variant
from cpmkit.nulls.draws import Null
from cpmkit.options import Options, parse_size
from cpmkit.study.splits import Fold, Splits
from cpmkit.transforms import fit_transforms, transforms_learn

STRIP_WIDTH = 1000
N_RUNS = 4  # partial sums; fixed, so that rounding does not depend on the number of threads
MATRICES_PER_FOLD = 9
MOST_BYTES = 2e9
SECONDS_PER_GRAM_TERM, SECONDS_PER_EIGEN_TERM = 2.5e-11, 2e-10  # roughly, on one core

Kernels = Callable[[int], np.ndarray]  # by the index of a training set


def ridge_variants(has_covariates: bool) -> tuple[Variant, ...]:
    return (RIDGE, RIDGE_FULL) if has_covariates else (RIDGE,)


def seconds_to_decompose(n_subjects: int, n_edges: int, n_folds: int) -> float:
    gram = n_subjects**2 * n_edges * SECONDS_PER_GRAM_TERM
    return gram + n_folds * n_subjects**3 * SECONDS_PER_EIGEN_TERM


class KernelRidge(Method):
    """Its edges are prepared as CPM's learners get them. It keeps no predictor."""

    name = "kernel_ridge"

    def fit(
        self,
        sample: Sample,
        folds: Sequence[Fold],
        targets: np.ndarray,
        variants: tuple[Variant, ...],
        *,
        probe: TrainingSet | None = None,
        n_selections: int | None = None,
    ) -> Fitted:
        options, kernels_for = self.options, _kernels(sample, self.options)

        def fit_together(group: Sequence[Fold]) -> list[FoldFit]:
            kernel_of = kernels_for([fold.train for fold in group])
            return parallel_map(
                lambda at: _fit(kernel_of(at), sample, group[at], targets, variants, options),
                range(len(group)),
            )

        groups = slices(len(folds), self._folds_at_once(sample))
        fits = [fit for group in groups for fit in fit_together(folds[group])]
        if probe is None:
            return Fitted(fits, None)
        responses = sample.kind.responses(targets, probe)
        return Fitted(fits, peak_correlations(sample, probe, responses, options))

    def cost(self, sample: Sample, splits: Splits, null: Null, scores_only: bool) -> Cost:
        at_once = min(self._folds_at_once(sample), len(splits.folds))
        seconds = seconds_to_decompose(sample.n_subjects, sample.n_edges, len(splits.folds))
        keeping = super().cost(sample, splits, null, scores_only)
        return keeping._replace(
            bytes_per_batch=at_once * _fold_bytes(sample), seconds_per_batch=seconds
        )

    def _folds_at_once(self, sample: Sample) -> int:
        if transforms_learn(self.options):  # each fold holds its own copy of the edges
            return 1
        room = min((parse_size(self.options.max_memory or "") or np.inf) / 2, MOST_BYTES)
        return max(int(room // _fold_bytes(sample)), 1)


def _fold_bytes(sample: Sample) -> int:
    return DOUBLE * MATRICES_PER_FOLD * sample.n_subjects**2


def _fit(
    kernel: np.ndarray,
    sample: Sample,
    fold: Fold,
    targets: np.ndarray,
    variants: tuple[Variant, ...],
    options: Options,
) -> FoldFit:
    train, test, kind = fold.train, fold.test, sample.kind
    groups = None if sample.groups is None else sample.groups[train]
    training = TrainingSet.of(sample.covariates, train)
    responses = kind.responses(targets, training)

    def edges_part(taken_out: TrainingSet) -> np.ndarray:
        basis = taken_out.basis[:, train]
        block = kernel[np.ix_(train, train)]
        total = block.trace()
        block -= basis.T @ (basis @ block)
        block -= (block @ basis.T) @ basis
        if block.trace() <= NEGLIGIBLE * total:
            return np.zeros((len(responses), len(test)))
        spectrum, duals = Spectrum.of_kernel(block), np.zeros(responses.shape)
        duals[:, train] = [ridge_duals(spectrum, basis, y[train], groups, kind) for y in responses]
        return taken_out.residuals(duals @ kernel)[:, test]

    adjusted = alone = edges_part(training)
    if sample.has_covariates and options.model_input == "raw":
        alone = edges_part(TrainingSet.of(no_covariates(sample.n_subjects), train))
    bases = tuple(
        COVARIATES if v == COVARIATES or v.adds_to_covariates else CONNECTOME for v in variants
    )
    linear = baseline_weights(targets, training, bases, kind) @ training.design[test].T
    for own, variant in zip(linear, variants, strict=True):
        if variant != COVARIATES:
            own += adjusted if variant.adds_to_covariates else alone
    return FoldFit(kind.from_linear(linear), training.mean(responses))


def _kernels(sample: Sample, options: Options) -> Callable[[list[np.ndarray]], Kernels]:
    """From training sets to the products of all subjects' edges, prepared as each would have them.

    The edges are not centred: projecting out the intercept does that later.
    """
    strips = slices(sample.n_edges, STRIP_WIDTH)
    if options.standardize or transforms_learn(options):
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
    sample = fit_transforms(sample, train, replace(options, presence_filter=False))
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
