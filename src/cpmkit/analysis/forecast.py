"""How much memory and time an analysis takes, and so how many permutations to run at once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cpmkit.data.memory import available_bytes
from cpmkit.data.splits import Splits
from cpmkit.engine.linear import variants_of
from cpmkit.engine.moments import tiles_of
from cpmkit.engine.parallel import thread_count
from cpmkit.engine.rounds import group_folds, screening_set_of
from cpmkit.engine.sample import Sample
from cpmkit.engine.selection import rules_of, survey
from cpmkit.engine.simd import LANES
from cpmkit.engine.sums import block_length
from cpmkit.errors import InputError
from cpmkit.inference.nulls import Null
from cpmkit.options import Options, parse_size

LARGEST_BATCH = 1024  # more columns make the products no faster
ROOMY_BYTES = 600e6  # nor does more memory than this, or than a third of the data
SLOW_BATCH_SECONDS = 10
INTERPRETER_BYTES = 350e6
PROBED_DRAWS, PROBED_RUNS, PROBED_RUN = 32, 40, 16  # runs of edges, which are quick to read

# Rough seconds on one core, for the time that is shown before anything has been measured.
SECONDS_PER_PRODUCT_TERM = 3.5e-11
SECONDS_PER_SUMMED_VALUE = 1.5e-10
SECONDS_PER_PREPARED_VALUE = 6e-10
SECONDS_PER_FIT = {"ridge": 8e-3, "tree": 1.5e-3, "forest": 0.15, "gam": 5e-3}


@dataclass(frozen=True)
class Plan:
    batch_size: int
    n_bytes: float  # working memory, without the data
    seconds_per_column: float

    @classmethod
    def of(cls, sample: Sample, splits: Splits, options: Options, null: Null) -> Self:
        """Refuses a study that does not fit even one permutation at a time."""
        shares = _shares(sample, options, null)
        fixed, per_column = _working_bytes(sample, splits, options, shares)
        allowed = parse_size(options.max_memory or "") or available_bytes() + INTERPRETER_BYTES
        # A small allowance is taken to be for the arrays alone.
        spare = max(0.85 * allowed - INTERPRETER_BYTES, 0.5 * allowed) - fixed
        if spare < per_column:
            raise InputError(
                f"This analysis needs at least {(fixed + per_column) / 5e8:.2g} GB of working "
                f"memory, and max_memory is {allowed / 1e9:.2g} GB. Allow more, or use fewer "
                "threads (n_jobs), folds or repeats."
            )
        room = min(spare, max(ROOMY_BYTES, sample.n_subjects * sample.n_edges * 4 / 3))
        size = int(np.clip(room // per_column, 1, LARGEST_BATCH))
        seconds = _seconds_per_column(sample, splits, options, shares)
        if has_python_loops(options):  # short batches, so that progress shows and is kept
            size = int(np.clip(SLOW_BATCH_SECONDS // seconds, 1, size))
        size = options.batch_size or size
        return cls(size, fixed + min(size, max(options.n_permutations, 1)) * per_column, seconds)


def has_python_loops(options: Options) -> bool:
    """Whether each column costs a call of its own, so that batches gain nothing from size."""
    return options.model != "linear" or callable(options.statistic) or callable(options.aggregate)


def _shares(sample: Sample, options: Options, null: Null) -> list[float]:
    """Per rule, about what share of the edges passes the screen in a permutation.

    A null that keeps site differences, or a confound that the screen ignores, lets far more pass
    than the threshold says. So a few draws are screened on a few edges.
    """
    rules = rules_of(options)
    nominal = [rule.threshold or 2 * (rule.sparsity or 0) for rule in rules]
    if options.sparsity or not options.n_permutations:
        return nominal
    starts = np.linspace(0, sample.n_edges, PROBED_RUNS, endpoint=False, dtype=np.int64)
    edges = np.unique(np.minimum(starts[:, None] + np.arange(PROBED_RUN), sample.n_edges - 1))
    few = replace(sample, values=sample.values.take(edges, axis=1))
    loosest = replace(options, statistic="pearson", threshold=max(nominal), correction=None)
    everyone = screening_set_of(few, np.arange(few.n_subjects), loosest)
    passed = survey(few, [everyone], null.draw(0, PROBED_DRAWS), loosest).candidates.sizes
    excess = passed.sum() / (PROBED_DRAWS * len(edges)) - max(nominal)
    return [share + (excess if excess > max(nominal) / 2 else 0) for share in nominal]


def _working_bytes(
    sample: Sample, splits: Splits, options: Options, shares: list[float]
) -> tuple[float, float]:
    """What is needed whatever the batch, and what each of its columns adds."""
    n, n_edges, n_threads = sample.n_subjects, sample.n_edges, thread_count(options.n_jobs)
    folds = splits.folds
    at_once = max(map(len, group_folds(folds, options))) + 1
    rank = 1 + sum(len(levels or "a") for levels in sample.covariates.levels)
    n_variants = len(variants_of(sample.has_covariates))
    candidates = n_edges * max(shares) * (4 if options.sparsity else 1.2)

    tile = n * tiles_of(sample)[0].stop * (56 if options.statistic == "spearman" else 14)
    lanes = block_length(n_edges) * LANES * sample.values.itemsize
    fixed: float = n_threads * max(tile, lanes) + at_once * (25 * n_edges + 32 * n * rank)
    if options.harmonize is not None:
        fixed += 8 * n * n_edges * (n_threads if options.needs_inner_folds else 1)
    if options.model == "ridge":
        fixed += n_threads * 32 * n * candidates

    screening = at_once * (24 * candidates + (24 * n if options.statistic == "spearman" else 0))
    summing = at_once * (12 * candidates + 16 * n)
    predictions = 16 * (n_variants + 1) * sum(len(fold.test) for fold in folds)
    per_column = (
        max(screening + 40 * n, summing) + predictions + 8 * len(folds) * candidates + 16 * n
    )
    if options.needs_inner_folds:
        inner = min(len(folds[0].inner), 48) * (
            24 * candidates + 8 * n_edges * sum(shares) + 16 * n * len(shares)
        )
        per_column = max(per_column, n_threads * (inner + 48 * n * len(shares) * n_variants / 2))
        if options.stability_threshold is not None:
            per_column += 4 * candidates * sum(len(fold.inner) for fold in folds)
    return fixed, per_column


def _seconds_per_column(
    sample: Sample, splits: Splits, options: Options, shares: list[float]
) -> float:
    n, n_edges = sample.n_subjects, sample.n_edges
    folds = [*splits.folds, *(inner for fold in splits.folds for inner in fold.inner)]
    n_fits = len(splits.folds) + (len(folds) - len(splits.folds)) * len(shares)
    separate = options.statistic == "spearman" or options.harmonize is not None
    rows = sum(len(fold.train if separate else fold.test) + 15 for fold in folds)
    compiled = n_edges * (
        rows * SECONDS_PER_PRODUCT_TERM
        + n_fits * np.mean(shares) * n * SECONDS_PER_SUMMED_VALUE
        + len(folds) * n * SECONDS_PER_PREPARED_VALUE / 500
    ) + n_fits * n * (2e-7 if sample.classify else 2e-8)
    looped = 0.0
    if options.model != "linear":
        per_fit = SECONDS_PER_FIT.get(options.model if isinstance(options.model, str) else "", 5e-3)
        looped += n_fits * len(variants_of(sample.has_covariates)) * per_fit * max(n / 500, 0.7)
    if callable(options.statistic):
        looped += len(folds) * n_edges * 3e-4
    if callable(options.aggregate):
        looped += n_fits * n * n_edges * np.mean(shares) * 3e-8
    return float(compiled / thread_count(options.n_jobs) + looped)
