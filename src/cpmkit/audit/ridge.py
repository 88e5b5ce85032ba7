"""Ridge on all edges beside CPM, both on the same subjects and folds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd

from cpmkit.analysis import wording
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.score_tables import BOTH, differences_table, predictions_table, scores_table
from cpmkit.analysis.validation import Estimates, Validation
from cpmkit.audit.diagnostics.robustness import leading_repeats
from cpmkit.audit.headline import chance, common_metric, is_better
from cpmkit.audit.tables import extend
from cpmkit.audit.verdicts import Verdict, check, stated
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.pipeline import fit_folds
from cpmkit.methods.kernel_ridge import RIDGE, RIDGE_FULL, fit_kernel_ridge, ridge_variants
from cpmkit.methods.linear import COVARIATES, Variant, variants_of
from cpmkit.methods.metrics import HeldOut, Key, pool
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


def ridge_check(findings: Findings, study: Study, validation: Validation) -> Verdict:
    """Does threshold-and-sum cost accuracy? Adds ridge to the tables."""
    test = validation.test
    sample, options = test.sample, test.options
    work = _work_per_fold(min(sample.n_subjects, MOST_SUBJECTS), study, options)
    folds = leading_repeats(test.splits.folds, WORK_FOR_REPEATS // work)
    chosen = _subsample(sample.n_subjects, folds, options.random_state)
    n_repeats = len({fold.repeat for fold in folds})
    scope = (
        "" if n_repeats == len(validation.estimates.repeats) else wording.count(n_repeats, "repeat")
    )
    merge = len(folds) > 3 * MERGED_FOLDS and len(folds) * work > MOST_WORK
    if merge:
        folds, scope = _merged(folds), f"{MERGED_FOLDS} merged folds"
    if len(chosen) < sample.n_subjects:
        folds, scope = _restricted(folds, chosen), f"{len(chosen):,} subjects"
        findings.run["ridge_subjects"] = len(chosen)
        sample = sample.subset(chosen)
        if sample.groups is not None:
            sample = replace(sample, groups=np.unique(sample.groups, return_inverse=True)[1])
    findings.run["ridge_scope"] = scope or None
    target = study.target[chosen]
    if merge or "ridge_subjects" in findings.run:
        cpm = _refitted(sample, folds, target, options)
        findings.run["notes"].append(
            f"To bound its cost, ridge ran on {scope}. Its scores compare with CPM's only through "
            "the paired differences, for which CPM was fitted in the same way."
        )
    else:
        cpm = validation.estimates.repeats[:n_repeats]

    variants = ridge_variants(sample.has_covariates)
    fits = fit_kernel_ridge(sample, folds, target, options)
    ridge = pool(sample, folds, fits, target[None], variants)
    paired = Estimates.of(list(map(_beside, ridge, cpm)), sample, options.random_state)
    own = {key: value for key, value in paired.values.items() if key[:2] in variants}
    in_study = [replace(held, subjects=chosen[held.subjects]) for held in ridge]
    extend(
        findings,
        scores=scores_table(replace(paired, values=own), lambda key: np.nan),
        predictions=predictions_table(study, in_study),
        differences=differences_table(
            paired, [(RIDGE, BOTH), (RIDGE_FULL, FULL), (RIDGE_FULL, COVARIATES)]
        ),
    )
    return _verdict(findings, paired, scope, n_subjects=len(chosen), n_folds=len(folds))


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
    fits = fit_folds(sample, folds, target[None], variants, options).fits
    return pool(sample, folds, fits, target[None], variants)


def _beside(ridge: HeldOut, cpm: HeldOut) -> HeldOut:
    wanted = [index for index, v in enumerate(cpm.variants) if v in (BOTH, FULL, COVARIATES)]
    return replace(
        ridge,
        predictions=np.concatenate([ridge.predictions, cpm.predictions[wanted]]),
        variants=(*ridge.variants, *(cpm.variants[index] for index in wanted)),
    )


def _verdict(findings: Findings, paired: Estimates, scope: str, **sizes: int) -> Verdict:
    """With covariates, the models that include them are compared."""
    metric, adjusted = common_metric(findings), bool(findings.run["covariates"])
    ridge, cpm = (RIDGE_FULL, FULL) if adjusted else (RIDGE, BOTH)

    def contrast(baseline: Variant) -> tuple[float, float, float]:
        table = differences_table(paired, [(ridge, baseline)]).set_index("metric")
        return tuple(table.loc[metric, ["value", "ci_low", "ci_high"]])

    def clearly_better(bounds: Sequence[float], other: float) -> bool:
        return all(is_better(metric, bound, other) for bound in bounds)

    values = [paired.values[Key(*variant, metric)] for variant in (ridge, cpm)]
    difference, low, high = contrast(cpm)
    if adjusted:
        floor, skilled = "the covariates alone", clearly_better(contrast(COVARIATES)[1:], 0)
    else:
        row = findings.scores.query("model == 'ridge' and metric == @metric").iloc[0]
        floor = "guessing"
        skilled = clearly_better(row[["ci_low", "ci_high"]], chance(findings, metric))
    ridge_wins = clearly_better((low, high), 0)
    if np.isnan(low):
        return check("not_run", "These test sets give no interval for ridge against CPM.", **sizes)
    if ridge_wins and skilled:
        status, outcome, finding = "warn", "better", "clearly beats CPM"
    elif ridge_wins:
        status, outcome, finding = (
            "pass",
            "better_without_skill",
            f"beats CPM, but not clearly {floor}",
        )
    elif clearly_better((-low, -high), 0):
        status, outcome, finding = "pass", "worse", "does worse than CPM"
    else:
        status, outcome, finding = "pass", "alike", "does not clearly beat CPM"
    conditions = ["both with the covariates"] if adjusted else []
    if scope:
        conditions.append(f"on {scope}")
    summary = (
        f"Ridge on all edges {finding}: {stated(metric, values[0])} against "
        f"{', '.join([wording.number(values[1]), *conditions])} (difference "
        f"{wording.number(difference, signed=True)}, 95% CI {wording.interval(low, high)})."
    )
    figures = {"ridge": values[0], "cpm": values[1], "difference": difference}
    return check(status, summary, **figures, ci_low=low, ci_high=high, **sizes) | {
        "outcome": outcome
    }
