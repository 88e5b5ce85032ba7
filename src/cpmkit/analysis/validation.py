"""One cross-validated analysis: its observed run, its resamples and its permutations."""

from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from cpmkit.analysis.forecast import SLOW_BATCH_SECONDS, Plan
from cpmkit.inference.batches import Runner
from cpmkit.inference.enrichment import NetworkPairs
from cpmkit.inference.intervals import resample_cross_validation
from cpmkit.inference.p_values import p_values
from cpmkit.inference.permutation_test import PermutationTest, Statistics
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Fitted, Method
from cpmkit.methods.cpm.pipeline import Selected, selections_of
from cpmkit.methods.linear import NETWORKS, Variant
from cpmkit.methods.metrics import HeldOut, Key, Scores, pool, score
from cpmkit.study.splits import Splits


@dataclass(frozen=True)
class Estimates:
    """Scores of out-of-fold predictions, and the same scores in each bootstrap resample."""

    repeats: list[HeldOut]
    values: dict[Key, float]
    resampled: Scores

    @classmethod
    def of(cls, repeats: list[HeldOut], sample: Sample, seed: int) -> "Estimates":
        values = {key: float(value[0]) for key, value in score(repeats).items()}
        return cls(repeats, values, resample_cross_validation(repeats, values, sample, seed))


@dataclass(frozen=True)
class Tested:
    """Scores beside their permutations, of a cross-validation or of a fixed model."""

    estimates: Estimates
    observed: Statistics
    nulls: Statistics  # empty if no permutations were run
    n_edges: np.ndarray | None  # selected, by sign; None if the method selects none
    two_sided: bool = field(default=False, kw_only=True)

    def score_p_value(self, key: Key) -> float:
        if str(key) not in self.nulls or np.isnan(self.estimates.values[key]):
            return np.nan
        # Without edges there is no evidence, even if the permutations' edges only did harm.
        if self.n_edges is not None and key.network in NETWORKS:
            uses = Variant("connectome", key.network).uses[:2]
            if not self.n_edges @ uses:
                return 1.0
        value, null = self.observed[str(key)][0], self.nulls[str(key)]
        if self.two_sided:
            return min(2 * min(float(p_values(value, null, up)) for up in (True, False)), 1.0)
        return float(p_values(value, null, key.measure.larger_is_better))


@dataclass(frozen=True)
class Validation(Tested):
    test: PermutationTest  # holds the sample, the splits, the variants and the method
    fitted: Fitted  # the observed run: one column
    plan: Plan

    @property
    def selections(self) -> Selected:
        return selections_of(self.fitted)

    def n_selected(self, network: str) -> np.ndarray:
        """Per fold."""
        return self.selections.selected.sizes.sum(axis=0) @ Variant("connectome", network).uses[:2]


def validate(
    sample: Sample,
    target: np.ndarray,
    splits: Splits,
    method: Method,
    runner: Runner,
    *,
    stage: str = "Permutations",
    variants: tuple[Variant, ...] | None = None,
    scores_only: bool = True,
    network_pairs: NetworkPairs | None = None,
) -> Validation:
    """Unless `scores_only`, also test single edges, subnetworks and stability."""
    options = method.options
    variants = variants or method.variants(sample.has_covariates)
    test = PermutationTest.of(
        sample,
        target,
        splits,
        variants,
        method,
        scores_only=scores_only,
        network_pairs=network_pairs,
    )
    plan = Plan.of(sample, splits, method, test.null, scores_only=scores_only)
    total = 0 if options.n_permutations and test.null.is_too_narrow() else options.n_permutations
    seconds, size = plan.seconds_per_column, plan.batch_size
    observed_runs: list[tuple[Fitted, Statistics]] = []

    def with_observed(start: int, stop: int) -> Statistics:
        """The observed target rides along with a batch, as its column 0."""
        fitted, observed, permuted = test.run(start, stop, with_observed=True)
        observed_runs.append((fitted, observed))
        return permuted

    if method.loops_in_python:  # alone, the observed run tells how long a permutation takes
        runner.report("Cross-validation", 0, 1, seconds * (total + 1))
        began = perf_counter()
        with_observed(0, 0)
        seconds = perf_counter() - began
        size = options.batch_size or int(np.clip(SLOW_BATCH_SECONDS // seconds, 1, size))
        runner.report("Cross-validation", 1, 1, 0)
    first = None if observed_runs else with_observed
    nulls = runner.run(stage, test, total, size, seconds * total, first) if total else {}
    if not observed_runs:
        with_observed(0, 0)
    fitted, observed = observed_runs[0]
    repeats = pool(sample, splits.folds, fitted.fits, target[None], variants)
    estimates = Estimates.of(repeats, sample, options.random_state)
    n_edges = None
    if method.selects_edges:
        n_edges = selections_of(fitted).selected.sizes.sum(axis=(0, 1))
    return Validation(estimates, observed, nulls, n_edges, test, fitted, plan)


def headline_of(estimates: Estimates) -> Key:
    """The score that answers the study's question."""
    beyond_covariates = Key("increment", "both", "partial_r")
    if beyond_covariates in estimates.values:
        return beyond_covariates
    held = estimates.repeats[0]
    return Key("connectome", "both", held.kind.headline(held))
