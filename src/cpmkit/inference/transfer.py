"""The link between held-out predictions and something that they were not trained for.

The predictions are held fixed and the measure is drawn from its null, as for a model from
elsewhere. But where the measure goes with the target, each pair of subjects counts twice, since
each trains the other's model. So the null and the interval are widened by that much.

benchmarks/transfer.py measures the level and the power.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cpmkit.inference.intervals import few_units, interval, resampling_weights, training_variances
from cpmkit.inference.p_values import p_values
from cpmkit.kernels import measures
from cpmkit.kernels.design import NEGLIGIBLE, TrainingSet
from cpmkit.kernels.parallel import slices
from cpmkit.kernels.sample import Sample
from cpmkit.methods.linear import CONNECTOME, COVARIATES, FULL
from cpmkit.methods.metrics import HeldOut, mean_correlation
from cpmkit.nulls.terms import null_terms
from cpmkit.options import Options

DRAWS_AT_ONCE = 1024


class Link(NamedTuple):
    value: float = np.nan
    ci_low: float = np.nan
    ci_high: float = np.nan
    p_value: float = np.nan


class Trained(NamedTuple):
    """The cross-validation whose models are transferred. Arrays are rows × subjects."""

    added: np.ndarray
    responses: np.ndarray
    variance: float  # that training adds to its own score, over that of testing

    @classmethod
    def of(cls, repeats: Sequence[HeldOut], sample: Sample, target: np.ndarray) -> "Trained":
        n_units = sample.n_subjects if sample.groups is None else len(np.unique(sample.groups))
        variances = training_variances(repeats, n_units)
        return cls(
            added_by_edges(repeats, sample.n_subjects),
            sample.kind.responses(target[None]),
            variances[FULL if sample.has_covariates else CONNECTOME],
        )

    def subset(self, positions: np.ndarray) -> "Trained":
        return Trained(self.added[:, positions], self.responses[:, positions], self.variance)


def added_by_edges(repeats: Sequence[HeldOut], n_subjects: int) -> np.ndarray:
    """Rows × subjects: the prediction less that without edges, as a mean over the repeats.

    NaN for a subject who was never held out.
    """
    total, count = np.zeros((repeats[0].kind.width, n_subjects)), np.zeros(n_subjects)
    for held in repeats:
        by_variant = dict(zip(held.variants, held.predictions, strict=True))
        without = by_variant.get(COVARIATES, held.baseline)
        added = by_variant.get(FULL, by_variant[CONNECTOME]) - without
        total[:, held.subjects] += added * (np.abs(added) > measures.TIE * np.abs(without))
        count[held.subjects] += 1
    return total / np.where(count, count, np.nan)


def link(
    added: np.ndarray, measure: np.ndarray, sample: Sample, trained: Trained, options: Options
) -> Link:
    """The correlation beyond covariates and strata. `sample` has the kind of the measure."""
    kind, seed, terms = sample.kind, options.random_state, null_terms(sample, measure)
    everyone = np.ones((1, sample.n_subjects))

    def partial(a: np.ndarray, b: np.ndarray, weights: np.ndarray = everyone) -> np.ndarray:
        a, b = _residuals(a, terms), _residuals(b, terms)
        return mean_correlation(np.tile(a, (len(b) // len(a), 1)), b, weights, kind.width)

    responses = kind.responses(measure[None])
    [value] = partial(added, responses)
    if np.isnan(value):
        return Link()
    likeness = partial(added, trained.added) * partial(responses, trained.responses)
    widening = np.sqrt(1 + np.nan_to_num(likeness[0]) ** 2 * trained.variance)

    weights = resampling_weights(sample.n_subjects, sample.groups, seed).astype(np.float64)
    resampled = partial(added, responses, weights)
    n_units = sample.n_subjects if sample.groups is None else sample.groups.max() + 1
    # The resamples share one fit of the terms, so they do not show what that fit costs.
    unfitted = np.sqrt(sample.n_subjects / (sample.n_subjects - len(terms.basis) + 1))
    spread = widening * unfitted * few_units(n_units)
    bounds = interval(value, value + spread * (resampled - np.nanmean(resampled)), "r")

    null = kind.null(sample, measure, seed, refitted=False)
    if not options.n_permutations or null.is_too_narrow():
        return Link(value, *bounds)
    parts = slices(options.n_permutations, DRAWS_AT_ONCE)
    drawn = [partial(added, kind.responses(null.draw(part.start, part.stop))) for part in parts]
    widened = widening * np.nan_to_num(np.concatenate(drawn))
    tail = min(float(p_values(value, widened, up)) for up in (True, False))
    return Link(value, *bounds, min(2 * tail, 1.0))


def _residuals(rows: np.ndarray, terms: TrainingSet) -> np.ndarray:
    """Zero for a row that is constant, or that the terms explain up to rounding."""
    centred = rows - rows[:, :1]
    residuals = terms.residuals(centred)
    return residuals * (residuals.var(axis=1) > NEGLIGIBLE * centred.var(axis=1))[:, None]
