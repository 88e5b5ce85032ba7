"""How much memory and time a batch of CPM takes."""

from dataclasses import replace

import numpy as np

from cpmkit.kernels.design import TrainingSet
from cpmkit.kernels.moments import tiles_of
from cpmkit.kernels.parallel import thread_count
from cpmkit.kernels.sample import Sample
from cpmkit.kernels.simd import LANES
from cpmkit.kernels.sums import block_length
from cpmkit.methods.base import DOUBLE, SECONDS_PER_SCORED_PREDICTION, Cost
from cpmkit.methods.cpm.rounds import MOST_FOLDS, group_folds, screening_set_of, shares_nothing
from cpmkit.methods.cpm.selection import are_graded, rules_of, survey
from cpmkit.methods.linear import variants_of
from cpmkit.nulls.draws import Null
from cpmkit.options import EDGE_WEIGHING_MODELS, Options
from cpmkit.study.splits import Splits
from cpmkit.transforms import transforms_learn

PROBED_DRAWS, PROBED_RUNS, PROBED_RUN = 32, 40, 16  # runs of edges, which are quick to read

# Rough seconds on one core, for the time that is shown before anything has been measured.
SECONDS_PER_PRODUCT_TERM = 2.8e-11
SECONDS_PER_CANDIDATE = 1e-8
SECONDS_PER_SUMMED_VALUE = 9e-11
SECONDS_PER_PREPARED_VALUE = 4e-9  # reading a subject's edge for a round of folds, in each batch
SECONDS_PER_LINEAR_TERM = 1.2e-9
SCAN_ROWS = 15  # comparing a product with its cut-off costs as much as multiplying so many rows
SECONDS_PER_FIT = {"ridge": 8e-3, "elastic_net": 1e-2, "tree": 1.5e-3, "forest": 0.15, "gam": 5e-3}
SECONDS_PER_USERS_STATISTIC, SECONDS_PER_USERS_AGGREGATED_VALUE = 3e-4, 3e-8

INDEX, RECORD = 4, 16  # bytes
TILE_BYTES, RANKED_TILE_BYTES = 14, 56  # per value of a tile that a thread is screening
SUMMARY_BYTES = 3 * DOUBLE + 1  # per training set and edge: mean, sd, weight and eligibility
DESIGN_COPIES = 4  # of subjects × terms, per training set


def cost_of(
    sample: Sample, splits: Splits, options: Options, null: Null, scores_only: bool
) -> Cost:
    shares, width = _shares(sample, options, null), sample.kind.width
    batch_bytes, row_bytes = _working_bytes(sample, splits, options, shares, scores_only)
    batch_seconds, row_seconds = _seconds(sample, splits, options, shares)
    return Cost(batch_bytes, width * row_bytes, batch_seconds, width * row_seconds)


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
    drawn = sample.kind.responses(null.draw(0, PROBED_DRAWS), everyone)
    passed = survey(few, [everyone], drawn, loosest).candidates.sizes
    excess = passed.sum() / (len(drawn) * len(edges)) - max(nominal)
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
    at_once = max(map(len, group_folds(sample, folds, options))) + 1
    n_variants, (rank, _) = len(variants_of(sample.has_covariates)), _terms(sample)
    candidates = n_edges * max(shares) * (4 if options.sparsity else 1.2)

    tile = n * tiles_of(sample)[0].stop * (RANKED_TILE_BYTES if by_rank else TILE_BYTES)
    lanes = block_length(n_edges) * LANES * sample.values.itemsize
    per_set = SUMMARY_BYTES * n_edges + DESIGN_COPIES * DOUBLE * n * rank
    fixed: float = n_threads * max(tile, lanes) + at_once * per_set
    if transforms_learn(options):
        fixed += DOUBLE * n * n_edges * (n_threads if options.needs_inner_folds else 1)
    if options.model in EDGE_WEIGHING_MODELS:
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


def _seconds(
    sample: Sample, splits: Splits, options: Options, shares: list[float]
) -> tuple[float, float]:
    """Per batch, and per row."""
    n, n_edges, (rank, n_nonzero) = sample.n_subjects, sample.n_edges, _terms(sample)
    folds = [*splits.folds, *(inner for fold in splits.folds for inner in fold.inner)]
    n_fits = len(splits.folds) + (len(folds) - len(splits.folds)) * len(shares)
    separate = options.statistic == "spearman" or shares_nothing(sample, options)
    n_rounds = len(group_folds(sample, splits.folds, options)) + sum(
        bool(f.inner) for f in splits.folds
    )
    n_passes = len(folds) if separate else n_rounds
    rows = sum(len(fold.train if separate else fold.test) + rank + SCAN_ROWS for fold in folds)
    per_edge = rows * SECONDS_PER_PRODUCT_TERM + n_fits * np.mean(shares) * (
        SECONDS_PER_CANDIDATE + n * SECONDS_PER_SUMMED_VALUE
    )
    per_subject = (rank + 5) * SECONDS_PER_LINEAR_TERM + sample.kind.extra_seconds(n_nonzero)
    n_scored = len(variants_of(sample.has_covariates)) * sum(len(fold.test) for fold in folds)
    compiled = (
        n_edges * per_edge + n_fits * n * per_subject + n_scored * SECONDS_PER_SCORED_PREDICTION
    )
    looped = 0.0
    if options.model != "linear":
        per_fit = SECONDS_PER_FIT.get(str(options.model), SECONDS_PER_FIT["gam"])
        looped += n_fits * len(variants_of(sample.has_covariates)) * per_fit * max(n / 500, 0.7)
    if callable(options.statistic):
        looped += len(folds) * n_edges * SECONDS_PER_USERS_STATISTIC
    if callable(options.aggregate):
        looped += n_fits * n * n_edges * np.mean(shares) * SECONDS_PER_USERS_AGGREGATED_VALUE
    n_threads = thread_count(options.n_jobs)
    reading = n_passes * n * n_edges * SECONDS_PER_PREPARED_VALUE
    return reading / n_threads, float(compiled / n_threads + looped)
