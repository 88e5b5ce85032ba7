"""How far the edges selected in disjoint halves of the sample agree."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cpmkit.analysis.edge_tables import STABILITY_COLUMNS, stability_row
from cpmkit.analysis.findings import Evidence, Tables
from cpmkit.analysis.score_tables import nulls_table
from cpmkit.analysis.validation import Validation
from cpmkit.analysis.verdicts import Check, Claim, Reasons, Status, because
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.claims import why_untested
from cpmkit.audit.confounds import MOST_PERMUTATIONS
from cpmkit.errors import InputError
from cpmkit.inference.batches import Runner
from cpmkit.inference.nulls import Null
from cpmkit.inference.permutation_test import Statistics
from cpmkit.inference.stability import agreement
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.pipeline import fit_folds
from cpmkit.methods.linear import NETWORKS
from cpmkit.options import Options
from cpmkit.study.splits import Fold, halves, inner_folds

MEASURE = "split_half_jaccard"
N_PAIRS = 5
SMALLEST_HALF = 8
SUBSTANTIAL = 0.3
STREAM = 201


@dataclass(frozen=True)
class HalvesTest:
    """Calling it runs a batch of permutations."""

    sample: Sample
    folds: tuple[Fold, ...]  # each pair of halves in turn
    options: Options
    null: Null

    def __call__(self, start: int, stop: int) -> Statistics:
        return self.overlap(self.null.draw(start, stop))

    def overlap(self, targets: np.ndarray) -> Statistics:
        """The mean over the pairs. One that selects nothing counts as 0, unless all do."""
        selected = fit_folds(self.sample, self.folds, targets, (), self.options).selected
        pairs = replace(selected, spans=selected.spans.reshape(-1, 2, 2, 2))
        jaccard = agreement(pairs, self.sample.n_edges)[1]["jaccard"].reshape(len(targets), -1, 3)
        means = np.where(np.isnan(jaccard).all(axis=1), np.nan, np.nan_to_num(jaccard).mean(axis=1))
        return {f"{MEASURE}/{network}": means[:, i] for i, network in enumerate(NETWORKS)}


def half_folds(sample: Sample, options: Options) -> tuple[Fold, ...]:
    """Made without the target, so that permutations can share them. Empty if they are too small."""
    rng = np.random.default_rng([options.random_state, STREAM])
    folds: list[Fold] = []
    for _ in range(N_PAIRS):
        first, second = halves(sample.n_subjects, sample.groups, sample.strata, rng)
        if min(len(first), len(second)) < SMALLEST_HALF:
            return ()
        folds += [Fold(first, second), Fold(second, first)]
    if not options.needs_inner_folds:
        return tuple(folds)
    try:
        return tuple(
            replace(fold, inner=inner_folds(fold.train, sample.groups, sample.strata, options, key))
            for key, fold in enumerate(folds)
        )
    except InputError:  # a half has too few groups or strata for the inner folds
        return ()


def halves_rows(validation: Validation, n_permutations: int, runner: Runner) -> Tables:
    """What the overlap of halves adds to the tables."""
    main = validation.test
    options = replace(main.options, shrink=False)
    folds = half_folds(main.sample, options)
    if not folds:
        return {}
    test = HalvesTest(main.sample, folds, options, main.null)
    observed = test.overlap(main.null.target[None])
    nulls: Statistics = {}
    if count := min(n_permutations, MOST_PERMUTATIONS):
        # The main run is known to fit in memory, and may have had fewer folds at a time.
        size = validation.plan.batch_size
        size = max(size * min(len(main.splits.folds), len(folds)) // len(folds), 1)
        nulls = runner.run("Audit: disjoint halves", test, count, size)
        # As in the test, a permutation that selects nothing agrees on nothing.
        nulls = {name: np.nan_to_num(values) for name, values in nulls.items()}
    rows = [
        stability_row(MEASURE, network, value[0], nulls.get(name, np.empty(0)), (np.nan, np.nan))
        for network, (name, value) in zip(NETWORKS, observed.items(), strict=True)
    ]
    table = pd.DataFrame(rows, columns=STABILITY_COLUMNS)
    return {"stability": table, "nulls": nulls_table(observed, nulls)}


def judge_stability(evidence: Evidence) -> tuple[Check, Claim]:
    """Is the edge set reproducible?"""
    table, untested = evidence.stability, why_untested(evidence.record)
    rows = table[(table["measure"] == MEASURE) & (table["network"] == "both")]
    if rows.empty:
        reasons = because("halves_too_small")
        return Check("not_run", reasons), Claim(False, reasons)
    jaccard, expected, p = map(float, rows.iloc[0][["value", "null_mean", "p_value"]])
    # Loose thresholds and strong strata make any two halves overlap, and that part does not count.
    beyond = (jaccard - expected) / (1 - expected) if expected < 1 else np.nan
    figures = {"jaccard": jaccard, "null_mean": expected, "beyond_null": beyond, "p_value": p}
    figures["n_permutations"] = min(evidence.record.test.n_permutations, MOST_PERMUTATIONS)
    status: Status
    advice: Reasons = ()
    if np.isnan(jaccard):
        status, reasons = "fail", because("halves_empty")
    elif untested:
        status, reasons, advice = "not_run", untested, because("halves_overlap", **figures)
    elif p > ALPHA:
        status, reasons = "fail", because("halves_chance", **figures)
        advice = because("do_not_interpret")
    elif beyond < SUBSTANTIAL:
        status, reasons = "warn", because("halves_few", **figures)
        advice = because("not_substantial", needed=SUBSTANTIAL)
    else:
        status, reasons = "pass", because("halves_many", **figures)
    return Check(status, reasons + advice, figures), Claim(status == "pass", untested or reasons)
