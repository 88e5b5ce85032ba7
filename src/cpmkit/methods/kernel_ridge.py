"""Ridge regression on all edges, through the subjects × subjects kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from cpmkit.data.memory import available_bytes
from cpmkit.errors import InputError
from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet, no_covariates
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.kernels.parallel import parallel_map, slices, thread_count
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import DOUBLE, Cost, Fitted, Method
from cpmkit.methods.cpm.fitting import FoldFit, Predictor
from cpmkit.methods.cpm.ridge import (
    PENALTIES,
    AllEdgeModels,
    RidgePath,
    Spectrum,
    baseline_weights,
)
from cpmkit.methods.cpm.selection import peak_correlations
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import CONNECTOME, COVARIATES, RIDGE, RIDGE_FULL, Variant
from cpmkit.methods.subject_kernels import PreparedEdges, combine, kernels_of
from cpmkit.nulls.draws import Null
from cpmkit.options import Options, parse_size
from cpmkit.study.splits import Fold, Splits
from cpmkit.targets import Target
from cpmkit.transforms import transforms_learn

# The weights are a sum of training subjects' connectomes: of all, or of this many (Nyström).
MOST_ANCHORS = 4000
STREAM = 204
MOST_FOLDS = 16  # at once
MATRICES_PER_FOLD, ARRAYS_PER_ROW = 9, 6
MOST_BYTES, MOST_KEPT_BYTES = 2e9, 4e9
SECONDS_PER_GRAM_TERM, SECONDS_PER_EIGEN_TERM = 2.5e-11, 2e-10  # roughly, on one core
SELECTING_OPTIONS = (
    *("statistic", "threshold", "correction", "sparsity", "presence_filter"),
    *("connected_components", "stability_threshold", "aggregate", "shrink", "consensus"),
    *("subnetwork_test", "nbs_threshold", "nbs_statistic"),
)


def ridge_variants(has_covariates: bool) -> tuple[Variant, ...]:
    return (RIDGE, RIDGE_FULL) if has_covariates else (RIDGE,)


def seconds_to_decompose(n_subjects: int, n_edges: int, n_folds: int) -> float:
    n_anchors = min(n_subjects, MOST_ANCHORS)
    n_kernels = 1 if n_anchors == n_subjects else 2 * n_folds
    gram = n_kernels * n_anchors * n_subjects * n_edges * SECONDS_PER_GRAM_TERM
    return gram + n_folds * n_anchors**2 * n_subjects * SECONDS_PER_EIGEN_TERM


class Decomposition(NamedTuple):
    """All that ridge needs of a fold, whatever the target."""

    path: RidgePath
    taken_out: TrainingSet  # what the edges were residualized on
    duals: np.ndarray  # components × anchors: each one's edge weights, as a sum of connectomes
    tested: np.ndarray  # components × test subjects: their scores

    @classmethod
    def of(
        cls,
        kernel: np.ndarray,
        anchors: np.ndarray,
        fold: Fold,
        taken_out: TrainingSet,
        groups: np.ndarray | None,
    ) -> Self:
        """`kernel` is anchors × all subjects."""
        train, basis = fold.train, taken_out.basis[:, fold.train]
        block = kernel.take(train, axis=1)
        fit = block @ basis.T
        expected = fit @ (taken_out.design[fold.test] @ taken_out.encoder.whitening).T
        if len(anchors) == len(train):
            total = block.trace()
            block -= fit @ basis
            block -= basis.T @ (basis @ block)
            spectrum = Spectrum.of_kernel(block, block.trace() > NEGLIGIBLE * total)
            duals = spectrum.vectors.T
        else:
            block -= fit @ basis
            spectrum, duals = _within_span(kernel[:, anchors], block)
        path = RidgePath.of(spectrum, basis, None if groups is None else groups[train])
        return cls(path, taken_out, duals, duals @ (kernel.take(fold.test, axis=1) - expected))


def _within_span(among: np.ndarray, across: np.ndarray) -> tuple[Spectrum, np.ndarray]:
    """The spectrum and the duals of the training connectomes, projected on the anchors' span."""
    among -= among.mean(axis=0)
    among -= among.mean(axis=1, keepdims=True)
    vectors, values = Spectrum.of_kernel(among)
    to_axes = (vectors / np.sqrt(values)).T
    features = to_axes @ across
    squares = features @ features.T
    directions, variances = Spectrum.of_kernel(squares, squares.trace() > NEGLIGIBLE * values.sum())
    lengths = np.sqrt(variances)
    spectrum = Spectrum(features.T @ (directions / lengths), variances)
    return spectrum, (directions * lengths).T @ to_axes


Parts = tuple[Decomposition, ...]  # given the covariates; then, if that differs, without them


@dataclass(frozen=True)
class KernelRidge(Method):
    """Its edges are prepared as CPM's learners get them."""

    # For later batches, by the identities of a sample and a fold. Holding both keeps those unique.
    _kept: dict[tuple[int, int], tuple[Sample, Fold, Parts]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    name = "kernel_ridge"

    @property
    def weighs_each_edge(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_kept": {}}

    def checked(self, kind: Target) -> Self:
        options, usual = self.options, Options()
        unused = [
            name
            for name in SELECTING_OPTIONS
            if getattr(options, name) not in (getattr(usual, name), None)
        ]
        if unused:
            raise InputError(
                f"model='kernel_ridge' uses all edges, so it takes no {unused[0]}. Drop it, or "
                "take model='ridge' for ridge on the selected edges."
            )
        kind.ridge_factor(1.0)  # refuses a kind that has none
        return replace(self, options=replace(options, subnetwork_test=None))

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
        def fit_fold(decomposed: tuple[Fold, Parts]) -> FoldFit:
            return self._fit(sample, *decomposed, targets, variants)

        more_to_come = 1 < len(targets) < self.options.n_permutations
        fits = []
        for group in self._decomposed(sample, folds, self._n_kept(sample) if more_to_come else 0):
            fits += parallel_map(fit_fold, group)
            del group  # before the next is allocated
        if probe is None:
            return Fitted(fits, None)
        responses = sample.kind.responses(targets, probe)
        return Fitted(fits, peak_correlations(sample, probe, responses, self.options))

    def fit_everyone(
        self,
        sample: Sample,
        whole: Fold,
        target: np.ndarray,
        variants: tuple[Variant, ...],
        validated: Fitted | None = None,
    ) -> Fitted:
        self._kept.clear()
        edges = PreparedEdges.of(sample, whole.train, self.options)
        anchors = self._anchors(whole)
        kernel = edges.kernel_rows(anchors) if len(anchors) < sample.n_subjects else edges.kernel()
        parts = self._decompose(kernel, sample, whole)
        training = parts[0].taken_out
        responses = sample.kind.responses(target[None], training)
        weights = _baselines(target[None], training, variants, sample.kind)
        edge_weights = np.zeros((len(variants), len(responses), sample.n_edges))
        for part, served in zip(parts, _served(parts, variants), strict=True):
            duals = np.zeros(responses.shape)
            duals[:, anchors] = part.path.solve(responses[:, whole.train], sample.kind) @ part.duals
            edge_weights[served] = combine(edges.sample, edges.mean, duals) / edges.scale**2
            # The edges were residualized, or at least centred; the design takes that over.
            taken_out = part.taken_out.regress(duals[:, anchors] @ kernel)
            weights[served, :, : taken_out.shape[1]] -= taken_out
        nothing = EdgeSets.from_masks(np.zeros((len(responses), 2, sample.n_edges), bool))
        predictor = Predictor(
            edges.sample.transforms,
            training.encoder,
            Networks(nothing, edges.mean, edges.sd, False, "sum"),
            AllEdgeModels(edge_weights, weights),
            variants,
            sample.kind.baseline(target[None], training),
            None,
        )
        untested = np.empty((len(variants), len(responses), 0))
        return Fitted([FoldFit(untested, predictor.baseline, predictor=predictor)], None)

    def cost(self, sample: Sample, splits: Splits, null: Null, scores_only: bool) -> Cost:
        n_folds, n_threads = len(splits.folds), thread_count(self.options.n_jobs)
        at_once, kept = (
            min(self._folds_at_once(sample), n_folds),
            min(self._n_kept(sample), n_folds),
        )
        keeping, width = super().cost(sample, splits, null, scores_only), sample.kind.width
        working = min(at_once, n_threads) * ARRAYS_PER_ROW * DOUBLE * sample.n_subjects * width
        terms = 2 * (len(PENALTIES) + 1) * n_folds * _kernel_size(sample) * width
        return Cost(
            DOUBLE * _kernel_size(sample) * (at_once * MATRICES_PER_FOLD + kept * 2),
            keeping.bytes_per_column + working,
            seconds_to_decompose(sample.n_subjects, sample.n_edges, n_folds) / n_threads,
            keeping.seconds_per_column + terms * SECONDS_PER_GRAM_TERM / n_threads,
        )

    def _decomposed(
        self, sample: Sample, folds: Sequence[Fold], n_kept: int
    ) -> Iterator[list[tuple[Fold, Parts]]]:
        """A few folds at a time. Up to `n_kept` are remembered."""
        kernels_for = None

        def decompose(group: Sequence[Fold]) -> list[Parts]:
            nonlocal kernels_for
            if sample.n_subjects > MOST_ANCHORS:
                return [self._decompose(self._own_rows(sample, f), sample, f) for f in group]
            kernels_for = kernels_for or kernels_of(sample, self.options)
            kernel_of = kernels_for([fold.train for fold in group])
            return parallel_map(
                lambda at: self._decompose(kernel_of(at)[group[at].train], sample, group[at]),
                range(len(group)),
            )

        def recall(group: Sequence[Fold]) -> list[tuple[Fold, Parts]]:
            known = [self._kept.get((id(sample), id(fold))) for fold in group]
            if all(known):
                return [entry[1:] for entry in known if entry]
            found = list(zip(group, decompose(group), strict=True))
            if len(self._kept) + len(group) <= n_kept:
                self._kept.update({(id(sample), id(f)): (sample, f, parts) for f, parts in found})
            return found

        return (recall(folds[span]) for span in slices(len(folds), self._folds_at_once(sample)))

    def _anchors(self, fold: Fold) -> np.ndarray:
        if len(fold.train) <= MOST_ANCHORS:
            return fold.train
        rng = np.random.default_rng([self.options.random_state, STREAM])
        return np.sort(rng.choice(fold.train, MOST_ANCHORS, replace=False))

    def _own_rows(self, sample: Sample, fold: Fold) -> np.ndarray:
        return PreparedEdges.of(sample, fold.train, self.options).kernel_rows(self._anchors(fold))

    def _decompose(self, kernel: np.ndarray, sample: Sample, fold: Fold) -> Parts:
        adjustments = [sample.covariates]
        if sample.has_covariates and self.options.model_input == "raw":
            adjustments.append(no_covariates(sample.n_subjects))
        sets, anchors = (TrainingSet.of(c, fold.train) for c in adjustments), self._anchors(fold)
        return tuple(Decomposition.of(kernel, anchors, fold, s, sample.groups) for s in sets)

    def _fit(
        self,
        sample: Sample,
        fold: Fold,
        parts: Parts,
        targets: np.ndarray,
        variants: tuple[Variant, ...],
    ) -> FoldFit:
        kind, training = sample.kind, parts[0].taken_out
        responses = kind.responses(targets, training)
        linear = _baselines(targets, training, variants, kind) @ training.design[fold.test].T
        for part, served in zip(parts, _served(parts, variants), strict=True):
            linear[served] += part.path.solve(responses[:, fold.train], kind) @ part.tested
        return FoldFit(kind.from_linear(linear), kind.baseline(targets, training))

    def _room(self, most: float) -> float:
        """How many numbers fit in a quarter of the allowed memory, or in `most` bytes."""
        allowed = parse_size(self.options.max_memory or "") or available_bytes()
        return min(allowed / 4, most) / DOUBLE

    def _folds_at_once(self, sample: Sample) -> int:
        if transforms_learn(self.options) or sample.n_subjects > MOST_ANCHORS:
            return 1  # each fold holds its own copy of the edges, or shares out its own product
        fitting = self._room(MOST_BYTES) // (MATRICES_PER_FOLD * _kernel_size(sample))
        return int(np.clip(fitting, 1, MOST_FOLDS))

    def _n_kept(self, sample: Sample) -> int:
        return int(self._room(MOST_KEPT_BYTES) // (2 * _kernel_size(sample)))


def _kernel_size(sample: Sample) -> int:
    return sample.n_subjects * min(sample.n_subjects, MOST_ANCHORS)


def _served(parts: Parts, variants: tuple[Variant, ...]) -> list[np.ndarray]:
    """Per part, which of the variants take it."""
    taken = np.array([0 if v.adds_to_covariates else len(parts) - 1 for v in variants])
    has_edges = np.array([variant != COVARIATES for variant in variants])
    return [has_edges & (taken == index) for index in range(len(parts))]


def _baselines(
    targets: np.ndarray, training: TrainingSet, variants: tuple[Variant, ...], kind: Target
) -> np.ndarray:
    """As `baseline_weights`, with one fit for all the variants that have the covariates."""
    given = [int(variant == COVARIATES or variant.adds_to_covariates) for variant in variants]
    return baseline_weights(targets, training, (CONNECTOME, COVARIATES), kind)[given]
