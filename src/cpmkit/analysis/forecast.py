"""How much memory and time an analysis takes, and so how many permutations to run at once."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cpmkit.data.memory import available_bytes
from cpmkit.errors import InputError
from cpmkit.inference.nulls import Null
from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.moments import tiles_of
from cpmkit.kernels.parallel import thread_count
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.simd import LANES
from cpmkit.kernels.sums import block_length
from cpmkit.methods.cpm.rounds import MOST_FOLDS, group_folds, screening_set_of
from cpmkit.methods.cpm.selection import are_graded, rules_of, survey
from cpmkit.methods.linear import variants_of
from cpmkit.options import Options, parse_size
from cpmkit.study.splits import Splits

LARGEST_BATCH = 1024  # more columns make the products no faster
ROOMY_BYTES = 600e6  # nor does more memory than this, or than a third of the data
SLOW_BATCH_SECONDS = 10
INTERPRETER_BYTES = 350e6
PROBED_DRAWS, PROBED_RUNS, PROBED_RUN = 32, 40, 16  # runs of edges, which are quick to read

# Rough seconds on one core, for the time that is shown before anything has been measured.
SECONDS_PER_PRODUCT_TERM = 2.8e-11
SECONDS_PER_CANDIDATE = 1e-8
SECONDS_PER_SUMMED_VALUE = 9e-11
SECONDS_PER_PREPARED_VALUE = 4e-9  # reading a subject's edge for a round of folds, in each batch
SECONDS_PER_LINEAR_TERM = 1.2e-9
SECONDS_PER_LOGISTIC_SUBJECT, SECONDS_PER_HESSIAN_TERM = 1.3e-7, 1e-9
SECONDS_PER_SCORED_PREDICTION = 6e-8
SECONDS_PER_GRAM_TERM, SECONDS_PER_EIGEN_TERM = 2.5e-11, 2e-10
SECONDS_TO_START_AND_REPORT = 3
SCAN_ROWS = 15  # comparing a product with its cut-off costs as much as multiplying so many rows
RIDGE_SUBJECTS, RIDGE_FOLDS = 2500, 10  # about what the audit's ridge takes at most
SECONDS_PER_FIT = {"ridge": 8e-3, "tree": 1.5e-3, "forest": 0.15, "gam": 5e-3}

DOUBLE, INDEX, RECORD = 8, 4, 16  # bytes
TILE_BYTES, RANKED_TILE_BYTES = 14, 56  # per value of a tile that a thread is screening
SUMMARY_BYTES = 3 * DOUBLE + 1  # per training set and edge: mean, sd, weight and eligibility
DESIGN_COPIES = 4  # of subjects × terms, per training set


@dataclass(frozen=True)
class Plan:
    batch_size: int
    n_bytes: float  # working memory, without the data
    seconds_per_column: float

    @classmethod
    def of(
        cls,
        sample: Sample,
        splits: Splits,
        options: Options,
        null: Null,
        *,
        scores_only: bool = False,
    ) -> Self:
        """Refuses a study that does not fit even one permutation at a time.

        With `scores_only`, permutations let go of their selections.
        """
        shares = _shares(sample, options, null)
        fixed, per_column = _working_bytes(sample, splits, options, shares, scores_only)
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
        seconds = _seconds_per_column(sample, splits, options, shares, size)
        if has_python_loops(options):  # short batches, so that progress shows and is kept
            size = int(np.clip(SLOW_BATCH_SECONDS // seconds, 1, size))
        size = options.batch_size or size
        return cls(size, fixed + min(size, max(options.n_permutations, 1)) * per_column, seconds)


def seconds_besides_permutations(sample: Sample, splits: Splits, options: Options) -> float:
    """Starting, the final model, the report and, in the audit, ridge and other thresholds."""
    n_passes, ridge = 3, 0.0
    if options.audit:
        n_passes += len(group_folds(splits.folds, options)) + 4
        n = min(sample.n_subjects, RIDGE_SUBJECTS)
        gram = n**2 * sample.n_edges * SECONDS_PER_GRAM_TERM
        ridge = gram + RIDGE_FOLDS * n**3 * SECONDS_PER_EIGEN_TERM
    passes = n_passes * sample.n_subjects * sample.n_edges * SECONDS_PER_PREPARED_VALUE
    return SECONDS_TO_START_AND_REPORT + (passes + ridge) / thread_count(options.n_jobs)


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


def _terms(sample: Sample) -> tuple[int, float]:
    """The design's columns, and how many of them are not zero in a typical subject."""
    terms = TrainingSet.of(sample.covariates, np.arange(sample.n_subjects)).span().terms
    return len(terms), np.count_nonzero(terms) / sample.n_subjects


def _working_bytes(
    sample: Sample, splits: Splits, options: Options, shares: list[float], scores_only: bool
) -> tuple[float, float]:
    """What is needed whatever the batch, and what each of its columns adds."""
    n, n_edges, n_threads = sample.n_subjects, sample.n_edges, thread_count(options.n_jobs)
    folds, by_rank = splits.folds, options.statistic == "spearman"
    at_once = max(map(len, group_folds(folds, options))) + 1
    n_variants, (rank, _) = len(variants_of(sample.has_covariates)), _terms(sample)
    candidates = n_edges * max(shares) * (4 if options.sparsity else 1.2)

    tile = n * tiles_of(sample)[0].stop * (RANKED_TILE_BYTES if by_rank else TILE_BYTES)
    lanes = block_length(n_edges) * LANES * sample.values.itemsize
    per_set = SUMMARY_BYTES * n_edges + DESIGN_COPIES * DOUBLE * n * rank
    fixed: float = n_threads * max(tile, lanes) + at_once * per_set
    if options.harmonize is not None:
        fixed += DOUBLE * n * n_edges * (n_threads if options.needs_inner_folds else 1)
    if options.model == "ridge":
        fixed += n_threads * 4 * DOUBLE * n * candidates

    # Per column and training set. Graded candidates have evidence, and a second copy of it while
    # they are screened, or of their indices once they are selected.
    listed = INDEX * candidates * (3 if are_graded(rules_of(options)) else 1)
    screened = listed + RECORD * min(candidates, n_edges / LANES)
    target = DOUBLE * n
    summed = listed + candidates * (INDEX + DOUBLE if options.standardize else INDEX) + 2 * target
    screening = at_once * (screened + (3 * target if by_rank else 0)) + 5 * target
    # What is kept of each fold is there twice while it is joined.
    predictions = 2 * DOUBLE * (n_variants + 1) * sum(len(fold.test) for fold in folds)
    selections = 0 if scores_only else 2 * INDEX * len(folds) * candidates
    per_column = max(screening, at_once * summed) + predictions + selections + 2 * target
    if options.needs_inner_folds:
        by_rule = 2 * INDEX * n_edges * sum(shares) + 2 * target * len(shares)
        inner = min(len(folds[0].inner), MOST_FOLDS) * (screened + by_rule)
        per_column = max(per_column, n_threads * (inner + 3 * target * len(shares) * n_variants))
        if options.stability_threshold is not None:
            per_column += INDEX * candidates * sum(len(fold.inner) for fold in folds)
    return fixed, per_column


def _seconds_per_column(
    sample: Sample, splits: Splits, options: Options, shares: list[float], batch_size: int
) -> float:
    n, n_edges, (rank, n_nonzero) = sample.n_subjects, sample.n_edges, _terms(sample)
    folds = [*splits.folds, *(inner for fold in splits.folds for inner in fold.inner)]
    n_fits = len(splits.folds) + (len(folds) - len(splits.folds)) * len(shares)
    separate = options.statistic == "spearman" or options.harmonize is not None
    n_rounds = len(group_folds(splits.folds, options)) + sum(bool(f.inner) for f in splits.folds)
    n_passes = (len(folds) if separate else n_rounds) / min(batch_size, options.n_permutations + 1)
    rows = sum(len(fold.train if separate else fold.test) + rank + SCAN_ROWS for fold in folds)
    per_edge = (
        rows * SECONDS_PER_PRODUCT_TERM
        + n_fits * np.mean(shares) * (SECONDS_PER_CANDIDATE + n * SECONDS_PER_SUMMED_VALUE)
        + n_passes * n * SECONDS_PER_PREPARED_VALUE
    )
    per_subject = (rank + 5) * SECONDS_PER_LINEAR_TERM
    if sample.classify:
        per_subject += SECONDS_PER_LOGISTIC_SUBJECT + n_nonzero**2 * SECONDS_PER_HESSIAN_TERM
    n_scored = len(variants_of(sample.has_covariates)) * sum(len(fold.test) for fold in folds)
    compiled = (
        n_edges * per_edge + n_fits * n * per_subject + n_scored * SECONDS_PER_SCORED_PREDICTION
    )
    looped = 0.0
    if options.model != "linear":
        per_fit = SECONDS_PER_FIT.get(options.model if isinstance(options.model, str) else "", 5e-3)
        looped += n_fits * len(variants_of(sample.has_covariates)) * per_fit * max(n / 500, 0.7)
    if callable(options.statistic):
        looped += len(folds) * n_edges * 3e-4
    if callable(options.aggregate):
        looped += n_fits * n * n_edges * np.mean(shares) * 3e-8
    return float(compiled / thread_count(options.n_jobs) + looped)
