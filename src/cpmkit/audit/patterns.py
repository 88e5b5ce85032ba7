"""How far the Haufe patterns of models fitted on disjoint halves of the sample agree."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from cpmkit.analysis.edge_tables import STABILITY_COLUMNS, stability_row
from cpmkit.analysis.findings import Evidence, Tables
from cpmkit.analysis.score_tables import nulls_table
from cpmkit.analysis.validation import Validation
from cpmkit.analysis.verdicts import Check, Status, because
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.claims import why_untested
from cpmkit.audit.halves import MOST_PERMUTATIONS, half_folds
from cpmkit.errors import InputError
from cpmkit.inference.batches import Runner
from cpmkit.inference.nulls import Null
from cpmkit.inference.permutation_test import Statistics
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Method
from cpmkit.methods.linear import CONNECTOME
from cpmkit.methods.patterns import haufe_patterns
from cpmkit.methods.subject_kernels import PreparedEdges
from cpmkit.study.splits import Fold

MEASURE = "split_half_haufe"
NAME = f"{MEASURE}/both"
SUBSTANTIAL = 0.5
VALUES_PER_BATCH = 1e7


@dataclass(frozen=True)
class PatternTest:
    """Calling it runs a batch of permutations."""

    sample: Sample
    folds: tuple[Fold, ...]  # each pair of halves in turn; a half predicts itself
    method: Method
    null: Null

    def __call__(self, start: int, stop: int) -> Statistics:
        return self.agreement(self.null.draw(start, stop))

    def agreement(self, targets: np.ndarray) -> Statistics:
        """The mean correlation over the pairs. A model without weights agrees with nothing."""
        fits = self.method.fit(self.sample, self.folds, targets, (CONNECTOME,)).fits
        patterns = map(self._unit_patterns, self.folds, (fit.predictions[0] for fit in fits))
        r = [(first * second).sum(axis=1) for first, second in zip(patterns, patterns, strict=True)]
        return {NAME: self.sample.kind.by_column(np.mean(r, axis=0)).mean(axis=1)}

    def _unit_patterns(self, fold: Fold, predictions: np.ndarray) -> np.ndarray:
        edges = PreparedEdges.of(self.sample, fold.train, self.method.options)
        patterns = haufe_patterns(edges.sample.subset(fold.train), edges.mean, predictions)
        patterns -= patterns.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(patterns, axis=1, keepdims=True)
        return patterns / np.where(lengths > 0, lengths, np.inf)


def pattern_rows(validation: Validation, n_permutations: int, runner: Runner) -> Tables:
    """What the agreement of halves adds to the tables."""
    main = validation.test
    count = min(n_permutations, MOST_PERMUTATIONS)
    options = replace(main.options, shrink=False, n_permutations=count)
    folds = tuple(replace(fold, test=fold.train) for fold in half_folds(main.sample, options))
    if not folds:
        return {}
    test = PatternTest(main.sample, folds, replace(main.method, options=options), main.null)
    try:
        observed = test.agreement(main.null.target[None])
    except InputError:  # a half has too few groups or strata for the inner folds
        return {}
    size = int(np.clip(VALUES_PER_BATCH // main.sample.n_edges, 1, validation.plan.batch_size))
    stage = "Audit: patterns in disjoint halves"
    nulls = runner.run(stage, test, count, size) if count else {}
    null = nulls.get(NAME, np.empty(0))
    row = stability_row(MEASURE, "both", observed[NAME][0], null, (np.nan, np.nan))
    table = pd.DataFrame([row], columns=STABILITY_COLUMNS)
    return {"stability": table, "nulls": nulls_table(observed, nulls)}


def pattern_check(evidence: Evidence) -> Check:
    """Is the pattern reproducible?"""
    rows = evidence.stability[evidence.stability["measure"] == MEASURE]
    if rows.empty:
        return Check("not_run", because("pattern_too_small"))
    r, expected, p = map(float, rows.iloc[0][["value", "null_mean", "p_value"]])
    # Strong strata make any two halves agree, and that part does not count.
    beyond = (r - expected) / (1 - expected) if expected < 1 else np.nan
    figures = {"r": r, "null_mean": expected, "beyond_null": beyond, "p_value": p}
    figures["n_permutations"] = min(evidence.record.test.n_permutations, MOST_PERMUTATIONS)
    untested = why_untested(evidence.record)
    status: Status
    if untested:
        status, reasons = "not_run", untested + because("pattern_untested", **figures)
    elif p > ALPHA:
        status, reasons = "fail", because("pattern_chance", **figures)
    elif beyond >= SUBSTANTIAL:
        status, reasons = "pass", because("pattern_similar", **figures)
    else:
        status, reasons = "warn", because("pattern_weak", **figures)
    return Check(status, because("no_selection") + reasons, figures)
