"""How much memory and time an analysis takes, and so how many permutations to run at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cpmkit.data.memory import available_bytes
from cpmkit.errors import InputError
from cpmkit.inference.nulls import Null
from cpmkit.kernels.parallel import thread_count
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Method
from cpmkit.methods.cpm.cost import SECONDS_PER_PREPARED_VALUE
from cpmkit.methods.cpm.rounds import group_folds
from cpmkit.methods.kernel_ridge import seconds_to_decompose
from cpmkit.options import Options, parse_size
from cpmkit.study.splits import Splits

LARGEST_BATCH = 1024  # more columns make the products no faster
ROOMY_BYTES = 600e6  # nor does more memory than this, or than a third of the data
SLOW_BATCH_SECONDS = 10
INTERPRETER_BYTES = 350e6

# Rough seconds on one core.
SECONDS_TO_START_AND_REPORT = 3
RIDGE_SUBJECTS, RIDGE_FOLDS = 2500, 10  # about what the audit's ridge takes at most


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
        method: Method,
        null: Null,
        *,
        scores_only: bool = False,
    ) -> Self:
        """Refuses a study that does not fit even one permutation at a time.

        With `scores_only`, permutations let go of their selections.
        """
        options, cost = method.options, method.cost(sample, splits, null, scores_only)
        fixed, per_column = cost.bytes_per_batch, cost.bytes_per_column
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
        seconds = cost.seconds_per_column + cost.seconds_per_batch / min(
            size, options.n_permutations + 1
        )
        if method.loops_in_python:  # short batches, so that progress shows and is kept
            size = int(np.clip(SLOW_BATCH_SECONDS // seconds, 1, size))
        size = options.batch_size or size
        return cls(size, fixed + min(size, max(options.n_permutations, 1)) * per_column, seconds)


def seconds_besides_permutations(sample: Sample, splits: Splits, options: Options) -> float:
    """Starting, the final model, the report and, in the audit, ridge and other thresholds."""
    n_passes, ridge = 3, 0.0
    if options.audit:
        n_passes += len(group_folds(sample, splits.folds, options)) + 4
        n_subjects = min(sample.n_subjects, RIDGE_SUBJECTS)
        ridge = seconds_to_decompose(n_subjects, sample.n_edges, RIDGE_FOLDS)
    passes = n_passes * sample.n_subjects * sample.n_edges * SECONDS_PER_PREPARED_VALUE
    return SECONDS_TO_START_AND_REPORT + (passes + ridge) / thread_count(options.n_jobs)
