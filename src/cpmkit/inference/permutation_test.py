"""One batch of permutations, from drawing its targets to the statistics that are kept."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cpmkit.inference.enrichment import NetworkPairs
from cpmkit.inference.nulls import Null, null_of
from cpmkit.inference.stability import agreement
from cpmkit.inference.subnetworks import score_edges
from cpmkit.kernels.design import TrainingSet, no_covariates, with_strata
from cpmkit.kernels.parallel import parallel_map
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Fitted, Method
from cpmkit.methods.cpm.pipeline import selections_of
from cpmkit.methods.cpm.screen import screening_set
from cpmkit.methods.linear import COVARIATES, NETWORKS, Variant
from cpmkit.methods.metrics import HeldOut, Scores, pool, score
from cpmkit.options import Options
from cpmkit.study.splits import Splits

Statistics = dict[str, np.ndarray]  # by name, one value per column


@dataclass(frozen=True)
class PermutationTest:
    """Calling it runs a batch. It holds all that a batch needs, so a cluster can run it too."""

    sample: Sample
    splits: Splits
    variants: tuple[Variant, ...]
    method: Method
    null: Null
    unlinked: Null | None  # for the `covariates` model, where `null` keeps their link
    probe: TrainingSet | None  # the whole sample, for `p_fwer`; None to test the scores alone
    network_pairs: NetworkPairs | None = None

    @classmethod
    def of(
        cls,
        sample: Sample,
        target: np.ndarray,
        splits: Splits,
        variants: tuple[Variant, ...],
        method: Method,
        *,
        scores_only: bool = False,
        network_pairs: NetworkPairs | None = None,
    ) -> Self:
        options = method.options
        conditional = options.null == "conditional"
        unlinked = probe = None
        if conditional and COVARIATES in variants:
            without = replace(sample, covariates=no_covariates(sample.n_subjects))
            unlinked = null_of(without, target, options)
        if not scores_only:
            kept = sample.covariates if conditional else no_covariates(sample.n_subjects)
            probe = screening_set(
                with_strata(kept, sample.strata), np.arange(sample.n_subjects), options
            )
        null = null_of(sample, target, options)
        return cls(sample, splits, variants, method, null, unlinked, probe, network_pairs)

    @property
    def options(self) -> Options:
        return self.method.options

    def __call__(self, start: int, stop: int) -> Statistics:
        return self.run(start, stop, with_observed=False)[2]

    def run(
        self, start: int, stop: int, *, with_observed: bool
    ) -> tuple[Fitted, Statistics, Statistics]:
        """The observed target's fit and statistics, if asked for; and the permutations'."""
        sample, folds, method = self.sample, self.splits.folds, self.method
        lead = int(with_observed)
        lead_rows = lead * sample.kind.width
        targets = np.vstack([self.null.target[None][:lead], self.null.draw(start, stop)])
        kept = None if self.probe else lead_rows  # only the tests of edges need every selection
        fitted = method.fit(
            sample, folds, targets, self.variants, probe=self.probe, n_selections=kept
        )
        statistics = self.statistics(fitted, targets)
        fitted = fitted.first_rows(lead_rows)
        permuted = {name: values[lead:] for name, values in statistics.items()}
        if self.unlinked and stop > start:
            drawn = self.unlinked.draw(start, stop)
            fits = parallel_map(lambda fold: method.fit_covariates(sample, fold, drawn), folds)
            repeats = pool(sample, folds, fits, drawn, (COVARIATES,))
            permuted |= self._scores(repeats)
        return fitted, {name: values[:lead] for name, values in statistics.items()}, permuted

    def statistics(self, fitted: Fitted, targets: np.ndarray) -> Statistics:
        """Reduce a run, observed or permuted, to what is tested."""
        sample, folds = self.sample, self.splits.folds
        repeats = pool(sample, folds, fitted.fits, targets, self.variants)
        statistics = self._scores(repeats)
        if fitted.peaks is None:
            return statistics
        # The largest of a column's rows corrects over them too.
        by_column = sample.kind.by_column
        statistics["max_abs_r"] = by_column(fitted.peaks).max(axis=1)
        if not self.method.selects_edges:
            return statistics
        counted, measures = agreement(selections_of(fitted).selected, sample.n_edges)
        for measure, values in measures.items():
            for network, own in zip(NETWORKS, by_column(values).mean(axis=1).T, strict=True):
                statistics[f"{measure}/{network}"] = own
        if self.network_pairs:
            statistics |= self.network_pairs.statistics(counted, len(folds))
        if self.options.subnetwork_test and sample.graph is not None:
            scored = score_edges(counted, len(folds), sample.graph, self.options)
            statistics["subnetwork"] = by_column(scored.strongest()).max(axis=(1, 2))
        return statistics

    def _scores(self, repeats: list[HeldOut]) -> Statistics:
        only = tuple(v for v in repeats[0].variants if v.model != _untested_model(self.options))
        scores = score(repeats, centred=self.splits.follow_target, only=only)
        return tested_scores(scores, self.options)


def _untested_model(options: Options) -> str:
    return "full" if options.null == "conditional" else "increment"


def tested_scores(scores: Scores, options: Options) -> Statistics:
    """The scores that the null speaks to. A constant prediction has no link with the target."""
    # The increment's other scores are sizes: they would test how the covariates fare, too.
    return {
        str(key): np.nan_to_num(values) if key.measure.scale == "correlation" else values
        for key, values in scores.items()
        if key.measure.is_tested
        and key.model != _untested_model(options)
        and (key.model != "increment" or key.metric == "partial_r")
    }
