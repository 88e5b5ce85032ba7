"""The whole of CPM on some folds, for some target columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.edge_sets import EdgeSets, votes_needed
from cpmkit.kernels.parallel import parallel_map
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Fitted
from cpmkit.methods.cpm.fitting import FoldFit, fit_models
from cpmkit.methods.cpm.rounds import screen_in_rounds
from cpmkit.methods.cpm.tuning import Tuning, tune
from cpmkit.methods.linear import Variant
from cpmkit.options import Options
from cpmkit.study.splits import Fold, inner_folds


@dataclass(frozen=True)
class Selected(Fitted):
    """The fits of a method that selects edges."""

    selected: EdgeSets  # rows × folds × sign
    rules: np.ndarray  # columns × folds: the index of the rule that tuning chose

    def first_rows(self, count: int) -> Self:
        return replace(super().first_rows(count), selected=self.selected[:count].compact())

    def frequency(self, n_edges: int) -> np.ndarray:
        """Rows × sign × edges: the share of the folds that selected it."""
        n_rows, n_folds, n_signs = self.selected.shape
        counts = np.empty((n_rows, n_signs, n_edges))
        for row, sign in np.ndindex(n_rows, n_signs):
            edges = self.selected[row, :, sign].compact().edges
            counts[row, sign] = np.bincount(edges, minlength=n_edges)
        return counts / n_folds

    def strengths(self) -> np.ndarray:
        """Rows × sign × the tested subjects of all folds."""
        return np.dstack([fit.strengths for fit in self.fits if fit.strengths is not None])


def selections_of(fitted: Fitted) -> Selected:
    """Only for a method that `selects_edges`."""
    assert isinstance(fitted, Selected)
    return fitted


def fit_folds(
    sample: Sample,
    folds: Sequence[Fold],
    targets: np.ndarray,
    variants: tuple[Variant, ...],
    options: Options,
    *,
    probe: TrainingSet | None = None,
    networks: np.ndarray | None = None,
    n_selections: int | None = None,
) -> Selected:
    """Select edges and fit models in each fold. `targets` is columns × subjects, in float64.

    `options` must be resolved. `networks` (sign × edges, boolean, for each row of a column) takes
    the place of the selection. The other arguments are those of `Method.fit`.
    """
    if options.needs_inner_folds:
        tunings = parallel_map(lambda fold: tune(sample, fold, targets, variants, options), folds)
    else:
        tunings = [Tuning(np.zeros(len(targets), dtype=np.int64))] * len(folds)
    rules = np.column_stack([tuning.rule for tuning in tunings])

    fits: list[FoldFit] = []
    selections, peaks, done = [], None, 0
    for round_ in screen_in_rounds(sample, folds, targets, options, probe):
        own = slice(done, done + len(round_.folds))
        if networks is None:
            selected = round_.choices.select(rules[:, own], sample, options)
            selected = _keep_stable(selected, tunings[own], sample.n_edges, options)
        else:
            given = EdgeSets.from_masks(networks.reshape(-1, 2, sample.n_edges))
            rows = np.tile(np.arange(sample.kind.width), len(targets))
            selected = given[np.column_stack([rows] * len(round_.folds))]
        if variants:
            shrinkages = [tuning.shrinkage for tuning in tunings[own]]
            fits += fit_models(round_, selected, targets, variants, options, shrinkages)
        selected = selected[:n_selections]
        selections.append(selected if len(round_.folds) == len(folds) else selected.compact())
        peaks = round_.choices.peaks if peaks is None else peaks
        done = own.stop
        del round_, selected  # before the next round allocates its own
    return Selected(fits, peaks, EdgeSets.concatenate(selections, axis=1), rules)


def whole_fold(sample: Sample, options: Options) -> Fold:
    """Trains on everyone and tests nobody, so its fit keeps its predictor."""
    everyone = np.arange(sample.n_subjects)
    if not options.needs_inner_folds:
        return Fold(everyone, everyone[:0])
    return Fold(
        everyone,
        everyone[:0],
        inner=inner_folds(everyone, sample.groups, sample.strata, options, -1),
    )


def _keep_stable(
    selected: EdgeSets, tunings: list[Tuning], n_edges: int, options: Options
) -> EdgeSets:
    if options.stability_threshold is None:
        return selected
    stable = []
    for index, tuning in enumerate(tunings):
        assert tuning.inner_selected is not None
        needed = votes_needed(options.stability_threshold, tuning.inner_selected.shape[1])
        stable.append(
            selected[:, index].supported_by(tuning.inner_selected, needed, n_edges)[:, None]
        )
    return EdgeSets.concatenate(stable, axis=1)
