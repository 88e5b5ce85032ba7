"""A new kind of target, method or edge transform runs through the pipeline as it is."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from cpmkit import transforms
from cpmkit.analysis.score_tables import scores_table
from cpmkit.analysis.validation import headline_of, validate
from cpmkit.data.connectomes import as_connectomes
from cpmkit.inference.batches import Runner
from cpmkit.methods.cpm.pipeline import whole_fold
from cpmkit.methods.kernel_ridge import KernelRidge
from cpmkit.methods.registry import prepare
from cpmkit.nulls.draws import Shuffles
from cpmkit.options import Options
from cpmkit.study.build import build_study
from cpmkit.study.splits import make_splits
from cpmkit.targets import Continuous

RNG = np.random.default_rng(0)
CLASSES = RNG.permutation(np.arange(90) % 3).astype(float)
INDICATORS = (np.arange(3)[:, None] == CLASSES).astype(float)
EDGES = RNG.standard_normal((90, 66)) + np.repeat(INDICATORS.T, 22, axis=1) * RNG.random(66)
AGE = RNG.standard_normal(90) + CLASSES
BASE = {"cv": 3, "n_repeats": 1, "inner_cv": 3, "n_permutations": 19, "target_type": "continuous"}


class ThreeClasses(Continuous):
    """A regression of each class against the rest, which three separate runs can judge."""

    width = 3

    def responses(self, targets, training=None):
        return (targets[:, None] == np.arange(3)[:, None]).reshape(-1, targets.shape[1]) * 1.0

    def fit(self, strengths, targets, training, uses):
        return super().fit(strengths, self.responses(targets), training, uses)

    def shrinkage(self, observed, base, part):
        return super().shrinkage(self.responses(observed), base, part)

    def score(self, held, weights, by_rank):
        observed, each = self.responses(held.observed), []
        for k in range(3):
            own = replace(
                held,
                observed=observed[k::3].copy(),
                baseline=held.baseline[k::3].copy(),
                predictions=held.predictions[:, k::3].copy(),
            )
            each.append(super().score(own, weights, by_rank))
        return {name: np.mean([own[name] for own in each], axis=0) for name in each[0]}

    def null(self, sample, target, seed, refitted):
        return Shuffles(sample, target, seed)


class RanksInTraining(Continuous):
    """Screens against something that each training set defines anew, as survival must."""

    screens_per_fold = True

    def responses(self, targets, training=None):
        known = targets if training is None else targets[:, training.rows]
        return (targets[:, :, None] > known[:, None]).mean(axis=2)


@dataclass(frozen=True)
class Cubed:
    name, learns = "cubed", False

    @classmethod
    def is_wanted(cls, options):
        return True

    @classmethod
    def fit(cls, sample, train, options):
        return cls()

    def transform(self, sample):
        return replace(sample, values=sample.values**3)


def run(target, kind=None, edges=EDGES, build=None, **given):
    options = Options(**BASE | given)
    study = build_study(as_connectomes(edges, options), target, AGE, None, None, None, options)
    study = replace(study, kind=kind or study.kind)
    sample, method = prepare(study, options)
    splits = make_splits(study, method.options)
    method = build(method.options) if build else method
    return validate(sample, study.target, splits, method, Runner(), scores_only=False)


def predicted(validation):
    return validation.estimates.repeats[0].predictions


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"shrink": True, "stability_threshold": 0.6},
        {"model": "ridge", "n_permutations": 0},
        {"build": KernelRidge},
    ],
)
def test_a_kind_with_three_rows_equals_three_runs(given):
    together = run(CLASSES, ThreeClasses(), **given)
    apart = [run(indicator, **given | {"n_permutations": 0}) for indicator in INDICATORS]
    np.testing.assert_allclose(predicted(together), np.hstack([*map(predicted, apart)]), atol=1e-9)
    key = headline_of(together.estimates)
    mean = np.nansum([each.estimates.values[key] for each in apart]) / 3
    assert together.estimates.values[key] == pytest.approx(mean)
    peak = max(each.observed["max_abs_r"][0] for each in apart)
    assert together.observed["max_abs_r"] == pytest.approx([peak])
    assert all(len(values) == 19 for values in together.nulls.values())
    table = scores_table(together.estimates, together.score_p_value)
    row = table.iloc[list(together.estimates.values).index(key)]
    assert row["ci_low"] < row["value"] < row["ci_high"]


def test_the_rows_of_a_column_share_its_tuned_rule_whatever_the_batch():
    thresholds = [0.001, 0.02, 0.3]
    tuned = run(CLASSES, ThreeClasses(), threshold=thresholds)
    for fold, rule in enumerate(tuned.selections.rules[0]):
        fixed = run(CLASSES, ThreeClasses(), threshold=thresholds[rule], n_permutations=0)
        np.testing.assert_allclose(*(v.fitted.fits[fold].predictions for v in (tuned, fixed)))
    one_by_one = run(CLASSES, ThreeClasses(), threshold=thresholds, batch_size=1)
    for name, values in tuned.nulls.items():
        np.testing.assert_allclose(values, one_by_one.nulls[name], atol=1e-6)


def test_responses_that_learn_see_no_held_out_subject():
    target = EDGES[:, :10].sum(axis=1)
    before = run(target, RanksInTraining(), threshold=0.3, n_permutations=0)
    for index, fold in enumerate(before.test.splits.folds):
        changed = target.copy()
        changed[fold.test] = np.median(target)
        after = run(changed, RanksInTraining(), threshold=0.3, n_permutations=0)
        np.testing.assert_allclose(*(v.fitted.fits[index].predictions for v in (before, after)))


def test_a_method_without_selections_is_tested_too():
    validation = run(EDGES.sum(axis=1), build=KernelRidge)
    assert validation.score_p_value(headline_of(validation.estimates)) == 1 / 20
    assert not {"subnetwork", "jaccard/both"} & validation.nulls.keys()
    assert all(fit.strengths is None for fit in validation.fitted.fits)


def test_a_transform_per_subject_runs_once_and_travels_with_the_predictor(monkeypatch):
    target = EDGES[:, :10].sum(axis=1)

    def final_predictions(edges):
        test = run(target, edges=edges, n_permutations=0).test
        whole = whole_fold(test.sample, test.options)
        [fit] = test.method.fit_everyone(test.sample, whole, target, test.variants).fits
        return fit.predictor.predict(replace(test.sample, values=edges, transforms=()))[1]

    by_hand = final_predictions(EDGES**3)
    monkeypatch.setattr(transforms, "TRANSFORMS", (Cubed, *transforms.TRANSFORMS))
    np.testing.assert_allclose(final_predictions(EDGES), by_hand, atol=1e-5)
