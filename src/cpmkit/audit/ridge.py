"""Ridge on all edges beside CPM, both on the same subjects and folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd

from cpmkit.analysis import wording
from cpmkit.analysis.findings import Evidence, Tables
from cpmkit.analysis.score_tables import BOTH, differences_table, predictions_table, scores_table
from cpmkit.analysis.validation import Estimates, Validation
from cpmkit.analysis.verdicts import Check, Score, because
from cpmkit.audit.diagnostics.robustness import leading_repeats
from cpmkit.audit.headline import chance, common_metric, is_better
from cpmkit.kernels.sample import Sample
from cpmkit.methods.kernel_ridge import KernelRidge, ridge_variants
from cpmkit.methods.linear import COVARIATES, RIDGE, RIDGE_FULL, Variant, variants_of
from cpmkit.methods.metrics import HeldOut, Key, pool
from cpmkit.methods.registry import method_of
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.study.splits import Fold, inner_folds

FULL = Variant("full", "both")
MOST_SUBJECTS = 2500
MERGED_FOLDS = 10
# Work is counted in subjects³, as a decomposition costs.
WORK_FOR_REPEATS = 50 * 250**3
MOST_WORK = 500 * 500**3
STREAM = 203


class Comparison(NamedTuple):
    rows: Tables
    check: Check
    scope: str | None  # as run.json has it, where ridge ran on less than the whole design
    n_subjects: int | None  # of a subsample
    refitted: bool  # whether CPM had to be fitted again to match


def compare_ridge(evidence: Evidence, study: Study, validation: Validation) -> Comparison:
    """Does threshold-and-sum cost accuracy?"""
    test = validation.test
    sample, options = test.sample, test.options
    work = _work_per_fold(min(sample.n_subjects, MOST_SUBJECTS), study, options)
    folds = leading_repeats(test.splits.folds, WORK_FOR_REPEATS // work)
    chosen = _subsample(sample.n_subjects, folds, options.random_state)
    n_repeats = len({fold.repeat for fold in folds})
    scope = None
    if n_repeats < len(validation.estimates.repeats):
        scope = wording.count(n_repeats, "repeat")
    merge = len(folds) > 3 * MERGED_FOLDS and len(folds) * work > MOST_WORK
    if merge:
        folds, scope = _merged(folds), f"{MERGED_FOLDS} merged folds"
    if subsampled := len(chosen) < sample.n_subjects:
        folds, scope = _restricted(folds, chosen), f"{len(chosen):,} subjects"
        sample = sample.subset(chosen)
        if sample.groups is not None:
            sample = replace(sample, groups=np.unique(sample.groups, return_inverse=True)[1])
    target = study.target[chosen]
    if refitted := merge or subsampled:
        cpm = _refitted(sample, folds, target, options)
    else:
        cpm = validation.estimates.repeats[:n_repeats]

    variants = ridge_variants(sample.has_covariates)
    fits = KernelRidge(options).fit(sample, folds, target[None], variants).fits
    ridge = pool(sample, folds, fits, target[None], variants)
    paired = Estimates.of(list(map(_beside, ridge, cpm)), sample, options.random_state)
    own = {key: value for key, value in paired.values.items() if key[:2] in variants}
    in_study = [replace(held, subjects=chosen[held.subjects]) for held in ridge]
    pairs = [(RIDGE, BOTH), (RIDGE_FULL, FULL), (RIDGE_FULL, COVARIATES)]
    rows = {
        "scores": scores_table(replace(paired, values=own), lambda key: np.nan),
        "predictions": predictions_table(study, in_study),
        "differences": differences_table(paired, pairs),
    }
    sizes = {"n_subjects": len(chosen), "n_folds": len(folds)}
    check = _check(evidence, paired, rows, scope, sizes)
    return Comparison(rows, check, scope, len(chosen) if subsampled else None, refitted)


def _subsample(n_subjects: int, folds: Sequence[Fold], seed: int) -> np.ndarray:
    """At random, but a small training or test side gets up to a fifth of the places first."""
    order = np.random.default_rng([seed, STREAM]).permutation(n_subjects)
    sides = (np.concatenate([fold.test for fold in folds]), min((f.train for f in folds), key=len))
    first = [order[np.isin(order, side)][: MOST_SUBJECTS // 5] for side in sides]
    return np.sort(pd.unique(np.concatenate([*first, order]))[:MOST_SUBJECTS])


def _work_per_fold(n_subjects: int, study: Study, options: Options) -> float:
    """A decomposition, and whatever part of the kernel depends on the training set."""
    if options.standardize or options.harmonize is not None:
        rows = n_subjects + 200.0  # reading an edge costs about as much as this many products
    else:
        rows = (2 * n_subjects * (study.missing_edges > 0).mean() + 200) * study.missing_edges.any()
    return n_subjects**3 + rows * n_subjects * study.connectomes.layout.n_edges / 8


def _merged(folds: Sequence[Fold]) -> list[Fold]:
    parts = [folds[start::MERGED_FOLDS] for start in range(MERGED_FOLDS)]
    return [
        Fold(
            reduce(np.intersect1d, (fold.train for fold in part)),
            reduce(np.union1d, (fold.test for fold in part)),
        )
        for part in parts
    ]


def _restricted(folds: Sequence[Fold], chosen: np.ndarray) -> list[Fold]:
    """The folds as positions among the chosen subjects."""

    def among(side: np.ndarray) -> np.ndarray:
        return np.flatnonzero(np.isin(chosen, side))

    within = [Fold(among(fold.train), among(fold.test), fold.repeat) for fold in folds]
    return [fold for fold in within if len(fold.test)]


def _refitted(
    sample: Sample, folds: Sequence[Fold], target: np.ndarray, options: Options
) -> list[HeldOut]:
    if options.needs_inner_folds:
        folds = [
            replace(fold, inner=inner_folds(fold.train, sample.groups, sample.strata, options, key))
            for key, fold in enumerate(folds)
        ]
    variants = variants_of(sample.has_covariates, ("both",))
    fits = method_of(options).fit(sample, folds, target[None], variants).fits
    return pool(sample, folds, fits, target[None], variants)


def _beside(ridge: HeldOut, cpm: HeldOut) -> HeldOut:
    wanted = [index for index, v in enumerate(cpm.variants) if v in (BOTH, FULL, COVARIATES)]
    return replace(
        ridge,
        predictions=np.concatenate([ridge.predictions, cpm.predictions[wanted]]),
        variants=(*ridge.variants, *(cpm.variants[index] for index in wanted)),
    )


def _check(
    evidence: Evidence, paired: Estimates, rows: Tables, scope: str | None, sizes: dict[str, int]
) -> Check:
    """With covariates, the models that include them are compared."""
    metric, adjusted = common_metric(evidence), bool(evidence.record.covariates)
    ridge, cpm = (RIDGE_FULL, FULL) if adjusted else (RIDGE, BOTH)

    def estimate(table: str, **labels: str) -> list[float]:
        wanted = pd.Series({"model": ridge.model, "metric": metric, **labels})
        found = rows[table][(rows[table][wanted.index] == wanted).all(axis=1)]
        return [float(found[name].iloc[0]) for name in ("value", "ci_low", "ci_high")]

    def clearly_better(bounds: Sequence[float], other: float) -> bool:
        return all(is_better(metric, bound, other) for bound in bounds)

    difference, low, high = estimate("differences", baseline=cpm.model)
    if np.isnan(low):
        return Check("not_run", because("ridge_no_interval"), sizes)
    if adjusted:
        skilled = clearly_better(estimate("differences", baseline=COVARIATES.model)[1:], 0)
    else:
        skilled = clearly_better(estimate("scores")[1:], chance(evidence, metric))
    if clearly_better((low, high), 0):
        outcome = "better" if skilled else "better_without_skill"
    else:
        outcome = "worse" if clearly_better((-low, -high), 0) else "alike"
    own, other = (paired.values[Key(*variant, metric)] for variant in (ridge, cpm))
    figures = {"ridge": own, "cpm": other, "difference": difference, "ci_low": low, "ci_high": high}
    facts = {**figures, "ridge": Score(metric, own), "bounds": (low, high)}
    reasons = because(f"ridge_{outcome}", **facts, adjusted=adjusted, scope=scope)
    return Check("warn" if outcome == "better" else "pass", reasons, figures | sizes, outcome)
