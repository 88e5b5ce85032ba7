"""95% intervals for the score that the final model would reach on new subjects.

A score can miss that for three reasons, and its resamples get a term for each:

- Other subjects could have been tested: a bootstrap of subjects, groups or held-out sites.
- Other subjects could have trained the folds, which matters as far as the folds learn noise.
- A bootstrap cannot show an error that the sample lacks, so it gains a subject predicted at chance.

benchmarks/coverage.py measures how often the intervals hold.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from cpmkit.kernels import measures
from cpmkit.kernels.sample import Sample
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.methods.metrics import HeldOut, Key, Scores, mean_correlation, score
from cpmkit.targets import METRICS

N_RESAMPLES = 200
Z_95 = 1.959964
CONSTANT = Variant("constant", "none")
# These three were set by simulation; see `training_variances`.
LEAST_NOISE_VARIANCE, FOLDS_PER_VARIANCE, FADING = 1.5, 3, 40


def describe_bootstrap(sample: Sample, repeats: Sequence[HeldOut] | None = None) -> str:
    """A phrase for Methods. Only a cross-validation has `repeats`."""
    units = "subjects" if sample.groups is None else "whole groups of subjects"
    if repeats is None:
        return f"a bootstrap of {units}"
    if _held_out_sites(repeats, sample) is not None:
        units = "the held-out sites"
    return f"a bootstrap of {units}, widened for the overlap of training sets"


def resampling_weights(n_subjects: int, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Resamples × subjects: how often a bootstrap draws each. One seed pairs all models."""
    units = np.arange(n_subjects) if groups is None else groups
    n_units = units.max() + 1
    drawn = np.random.default_rng([seed, 2]).integers(n_units, size=(N_RESAMPLES, n_units))
    return np.array([np.bincount(row, minlength=n_units) for row in drawn])[:, units]


def resample_cross_validation(
    repeats: Sequence[HeldOut], values: dict[Key, float], sample: Sample, seed: int
) -> Scores:
    """Values that scatter as the final model's true scores might."""
    units, sites = _units(sample), _held_out_sites(repeats, sample)
    by_unit = _deviations(repeats, units, seed)
    testing = by_unit if sites is None else _deviations(repeats, sites, seed)
    variances = training_variances(repeats, _count_tested(repeats, units))

    def training(key: Key) -> np.ndarray:
        if key.model == "increment":
            return np.sqrt(variances[Variant("full", key.network)]) * by_unit[key]
        variant = Variant(*key[:2])
        if variant == CONSTANT:
            return np.zeros(N_RESAMPLES)
        baseline = Key(*_baseline_of(variant), key.metric)
        added = by_unit[key] - np.nan_to_num(by_unit[baseline])
        return np.nan_to_num(training(baseline)) + np.sqrt(variances[variant]) * added

    centres = values | _ranking_scores(repeats)
    # Rolled by one, the same resamples serve as independent ones.
    resampled = {
        key: centres[key] + testing[key] + np.nan_to_num(np.roll(training(key), 1))
        for key in values
    }
    return _with_unseen_errors(resampled, centres, repeats, units, seed)


def count_resampled(repeats: Sequence[HeldOut], sample: Sample) -> int:
    """How many subjects, groups or held-out sites those resamples rest on."""
    sites = _held_out_sites(repeats, sample)
    return _count_tested(repeats, _units(sample) if sites is None else sites)


def resample_fixed(
    bootstrapped: Scores, values: dict[Key, float], held: HeldOut, sample: Sample, seed: int
) -> Scores:
    """The same for a model that was trained elsewhere, given its scores in a bootstrap."""
    units = _units(sample)
    factor = few_units(_count_tested([held], units))
    resampled = {key: value + factor * _centred(bootstrapped[key]) for key, value in values.items()}
    return _with_unseen_errors(resampled, values, [held], units, seed)


def interval(
    value: float, resampled: np.ndarray, metric: str, *, difference: bool = False
) -> tuple[float, float]:
    """From the resamples' mean and spread, within the metric's range, and holding `value`.

    `difference` is for one score less another.
    """
    resampled = resampled[np.isfinite(resampled)]
    if not np.isfinite(value) or len(resampled) < N_RESAMPLES // 2:
        return np.nan, np.nan
    centre, margin = resampled.mean(), Z_95 * resampled.std(ddof=1)
    sides, tiny = np.array([-margin, margin]), 1e-9
    scale = METRICS[metric].scale
    if difference or margin < tiny:
        low, high = centre + sides
    elif scale == "correlation":
        centre = np.clip(centre, tiny - 1, 1 - tiny)
        low, high = np.tanh(np.arctanh(centre) + sides / (1 - centre**2))
    elif scale == "proportion":  # Wilson's, for the number of trials that would give this spread
        centre = np.clip(centre, tiny, 1 - tiny)
        pull = margin**2 / (centre * (1 - centre))
        low, high = (centre + pull / 2 + sides * np.hypot(1, pull / 2 / margin)) / (1 + pull)
    elif scale == "loss":
        low, high = centre * np.exp(sides / centre)
    else:
        low, high = np.minimum(centre + sides, 1)
    return float(min(low, value)), float(max(high, value))


def _units(sample: Sample) -> np.ndarray:
    return np.arange(sample.n_subjects) if sample.groups is None else sample.groups


def _count_tested(repeats: Sequence[HeldOut], units: np.ndarray) -> int:
    return len(np.unique(np.concatenate([units[held.subjects] for held in repeats])))


def few_units(count: int) -> float:
    """Student's t for z, and count − 1 for the count that a bootstrap's variance divides by."""
    df = max(count - 1, 1)
    return float(stdtrit(df, 0.975) / Z_95 * np.sqrt(1 + 1 / df))


def _centred(values: np.ndarray) -> np.ndarray:
    defined = np.isfinite(values)
    return values - values[defined].mean() if defined.any() else values


def _held_out_sites(repeats: Sequence[HeldOut], sample: Sample) -> np.ndarray | None:
    """The coarsest strata or categories that test sets hold whole, however the splits were made."""
    covariates = sample.covariates
    columns = zip(covariates.values.T, covariates.levels, strict=True)
    labels = [sample.strata, sample.sites, *(column for column, levels in columns if levels)]
    codes = [np.unique(each, return_inverse=True)[1] for each in labels if each is not None]
    n_units = _count_tested(repeats, _units(sample))
    whole = [
        sites
        for sites in codes
        if all(_tests_whole(held, sites) for held in repeats)
        and 1 < _count_tested(repeats, sites) < n_units
    ]
    return min(whole, key=np.max, default=None)


def _tests_whole(held: HeldOut, sites: np.ndarray) -> bool:
    fold = np.full(len(sites), -1)
    fold[held.subjects] = held.folds
    fold_of_site = np.empty(sites.max() + 1, int)
    fold_of_site[sites] = fold
    return bool((fold_of_site[sites] == fold).all())


def _baseline_of(variant: Variant) -> Variant:
    return COVARIATES if variant.adds_to_covariates else CONSTANT


def _with_constant(held: HeldOut) -> HeldOut:
    constant = held.kind.guess(held.observed)[None]
    predictions = np.concatenate([held.predictions, constant])
    return replace(held, predictions=predictions, variants=(*held.variants, CONSTANT))


def _deviations(repeats: Sequence[HeldOut], units: np.ndarray, seed: int) -> Scores:
    """How each bootstrap of `units` moves the scores of one repeat. The repeats share them out."""
    used = repeats[:N_RESAMPLES]
    weights = np.array_split(resampling_weights(len(units), units, seed), len(used))
    n_tested = _count_tested(repeats, np.arange(len(units)))
    scores = [
        score([_with_constant(held)], np.vstack([np.ones_like(own[0]), own]))
        for held, own in zip(used, weights, strict=True)
    ]
    # Repeats may each test a part of the sample. One counts for as much as was drawn of its part.
    sizes = [len(own) for own in weights]
    drawn = np.concatenate(
        [own[:, held.subjects].mean(axis=1) for held, own in zip(used, weights, strict=True)]
    )
    scale = np.repeat([np.sqrt(len(held.subjects) / n_tested) for held in used], sizes)
    scale *= few_units(_count_tested(repeats, units))
    deviations = {}
    for key in scores[0]:
        observed = np.repeat([each[key][0] for each in scores], sizes)
        moved = np.concatenate([each[key][1:] for each in scores]) - observed
        change = np.where(drawn > 0, drawn * moved, 0) + (drawn - 1) * _centred(observed)
        deviations[key] = _centred(scale * change)
    if len(repeats) > 1:
        # Reshuffled folds pair everyone in the end; one repeat's few pairs overstate the noise.
        for key in deviations:
            if pooled := key.measure.pooled:
                deviations[key] = deviations[key._replace(metric=pooled)]
    return deviations


def training_variances(repeats: Sequence[HeldOut], n_units: int) -> dict[Variant, float]:
    """Per model, the variance that training adds, over the bootstrap's of the model's own part.

    Where folds learn noise, each pair of subjects counts twice, since each trains the other's
    model, and a hard threshold on the edges adds more. That grows with the root of the number of
    folds, unless repeats smooth it. It fades as the model's evidence grows, which is Fisher's z of
    its held-out correlation, in standard errors.
    """
    folds_per_repeats = (repeats[0].folds.max() + 1) / len(repeats)
    on_noise = max(LEAST_NOISE_VARIANCE, np.sqrt(folds_per_repeats / FOLDS_PER_VARIANCE))
    r = np.mean([_added_correlations(held) for held in repeats], axis=0)
    evidence = np.arctanh(np.clip(r, 0, 0.999)) * np.sqrt(n_units)
    variances = on_noise / (1 + evidence**2 / (FADING * on_noise))
    return dict(zip(repeats[0].variants, variances, strict=True))


def _added_correlations(held: HeldOut) -> np.ndarray:
    """Per model, within strata: r of what it adds to its baseline with what that one misses."""
    everyone = np.ones((1, len(held.subjects)))
    strata = np.zeros_like(held.folds) if held.strata is None else held.strata
    r = np.zeros(len(held.variants))
    for index, variant in enumerate(held.variants):
        baseline = held.baseline
        if _baseline_of(variant) == COVARIATES:
            baseline = held.predictions[held.variants.index(COVARIATES)]
        pair = np.array(
            [held.predictions[index] - baseline, held.kind.residuals(held.observed, baseline)]
        )
        added, left = measures.centre_within(pair, strata, everyone)
        r[index] = mean_correlation(added, left, everyone, held.kind.width)[0]
    return np.nan_to_num(r)


def _ranking_scores(repeats: Sequence[HeldOut]) -> dict[Key, float]:
    """Correlations and AUCs as if the folds had one training mean, as the final model has.

    A fold's training mean runs against its test set's, so a model without edges scores below
    chance: r = −1 under leave-one-out.
    """
    return {
        key: float(np.nan_to_num(value[0]))
        for key, value in score(repeats, centred=True).items()
        if key.measure.scale_free and key.model != "increment"
    }


def _with_unseen_errors(
    resampled: Scores,
    values: dict[Key, float],
    repeats: Sequence[HeldOut],
    units: np.ndarray,
    seed: int,
) -> Scores:
    """Give each model one more subject, of the rarer class, whom it predicts at chance.

    Its weight is exponential, as in a Bayesian bootstrap. It matters only near a perfect score.
    """
    held = repeats[0]
    tested = np.concatenate([units[each.subjects] for each in repeats])
    observed = np.concatenate([each.observed[0] for each in repeats])
    count = held.kind.count_informative(observed, tested)
    constant = held.kind.guess(held.observed)[None]
    guessing = score([replace(held, predictions=constant, variants=(CONSTANT,))])
    chance = {key.metric: np.nan_to_num(value[0]) for key, value in guessing.items()}
    # A constant calls everyone alike, which is perfect on one side of a trade-off. A coin is not.
    chance |= {name: own.chance for name, own in METRICS.items() if not own.is_tested}
    weights = np.random.default_rng([seed, 3]).exponential(1 / (count + 1), N_RESAMPLES)
    shares = {  # seeded by name, so that an interval does not depend on which other models ran
        variant: np.random.default_rng([seed, *"/".join(variant).encode()]).permutation(weights)
        for variant in {key[:2] for key in values}
    }

    def change(key: Key) -> np.ndarray:
        if key.model == "increment" and key.metric != "partial_r":
            return change(key._replace(model="full")) - change(Key(*COVARIATES, key.metric))
        return shares[key[:2]] * (chance.get(key.metric, 0) - values[key])

    return {key: resampled[key] + change(key) for key in values}
