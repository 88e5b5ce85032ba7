"""`apply` with a published pair of masks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

import cpmkit
from cpmkit import InputError, simulate


def study(binary=False):
    cohort = simulate.cohort(80, 16, true_r2=0.5, n_sites=2, binary=binary)
    masks = np.zeros((2, 16, 16), dtype=int)
    for edge in cohort.truth.query("kind == 'signal'").itertuples():
        masks[int(edge.sign < 0), edge.node_a - 1, edge.node_b - 1] = 1
    return cohort, masks


def summary_strength(result):
    return result.predictions.query("model == 'connectome' and network == 'both'")["predicted"]


@pytest.mark.parametrize("binary", [False, True])
def test_the_prediction_is_the_positive_less_the_negative_strength(binary):
    cohort, masks = study(binary)
    matrices = cohort.connectomes.round(1) - 5  # ties, and strengths below zero
    strength = np.einsum("sij,ij->s", matrices.astype(float), masks[0] - masks[1])
    result = cpmkit.apply(
        tuple(masks), matrices, cohort.target, annotations=cohort.phenotypes["sex"], new_cohort=True
    )
    np.testing.assert_allclose(summary_strength(result), strength, atol=1e-9)
    if binary:
        expected = roc_auc_score(cohort.target, strength)
    else:
        expected = stats.pearsonr(strength, cohort.target).statistic
    assert result.headline["value"] == pytest.approx(expected)
    defined = {"roc_auc", "roc_auc_pooled"} if binary else {"r", "spearman"}
    assert set(result.scores["metric"]) == defined
    assert set(result.diagnostics["errors_by"]["metric"]) <= defined
    assert result.audit["claims"]["external_validity"]["supported"]
    assert result.model is None


def test_exchanged_masks_predict_in_the_wrong_direction():
    cohort, masks = study()
    result = cpmkit.apply(
        masks[::-1], cohort.connectomes, cohort.target, n_permutations=99, new_cohort=True
    )
    assert (result.scores["value"] < 0).all()
    assert not result.audit["claims"]["external_validity"]["supported"]


def test_masks_and_connectomes_may_take_any_shape():
    cohort, masks = study()
    expected = summary_strength(cpmkit.apply(masks, cohort.connectomes))
    symmetric, lower = masks + masks.swapaxes(1, 2), np.tril_indices(16, -1)
    names = list(cohort.regions["name"])
    for given, connectomes, options in (
        ([masks[0].T.astype(bool), -symmetric[1]], cohort.connectomes, {}),
        (symmetric, cohort.connectomes[:, *lower], {"edge_order": "lower"}),
        (symmetric[:, *lower], cohort.connectomes, {"edge_order": "lower"}),
        (symmetric[:, *lower], cohort.connectomes[:, *lower], {}),
        (
            [pd.DataFrame(mask, names, names).iloc[::-1, ::-1] for mask in symmetric],
            [pd.DataFrame(matrix, names, names) for matrix in cohort.connectomes],
            {},
        ),
    ):
        found = summary_strength(cpmkit.apply(given, connectomes, **options))
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_missing_edge_takes_the_cohorts_mean():
    cohort, masks = study()
    first, second = np.argwhere(masks[0])[0]
    gaps, filled = cohort.connectomes.astype(float), cohort.connectomes.astype(float)
    for pair in ((first, second), (second, first)):
        gaps[0, *pair], filled[0, *pair] = np.nan, filled[1:, *pair].mean()
    found, expected = (summary_strength(cpmkit.apply(masks, values)) for values in (gaps, filled))
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_strength_that_only_follows_a_confound_has_no_external_validity():
    _, masks = study()
    motion = np.random.default_rng(0).normal(size=80)
    matrices = np.multiply.outer(motion, masks[0] + masks[0].T)
    target = motion + np.random.default_rng(1).normal(size=80)
    result = cpmkit.apply(
        masks, matrices, target, pd.DataFrame({"motion": motion}), new_cohort=True
    )
    assert (
        result.scores.query("model == 'connectome' and network == 'both'")["p_value"].max() < 0.01
    )
    assert np.isnan(result.headline["value"])
    assert not result.audit["claims"]["external_validity"]["supported"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda masks: masks[:, 1:, 1:], "15 nodes in the positive mask"),
        (lambda masks: masks * 0.3, "not their weights"),
        (lambda masks: masks * 0, "empty"),
        (lambda masks: masks[[0, 0]], "Both masks hold the edge between nodes"),
        (lambda masks: masks[:, 1:], "positive mask is 15 × 16"),
        (lambda masks: masks[0], "a pair"),
        (lambda masks: ("positive.csv", "negative.csv"), "nodes × nodes"),
    ],
)
def test_bad_masks_are_refused(change, message):
    cohort, masks = study()
    with pytest.raises(InputError, match=message):
        cpmkit.apply(change(masks), cohort.connectomes, cohort.target)


@pytest.mark.parametrize("sign", [0, 1])
def test_one_network_applies_alone(sign):
    cohort, masks = study()
    alone = [mask if index == sign else None for index, mask in enumerate(masks)]
    result = cpmkit.apply(alone, cohort.connectomes, cohort.target, n_permutations=99)
    strength = np.einsum("sij,ij->s", cohort.connectomes.astype(float), masks[sign])
    expected = stats.pearsonr(strength, cohort.target).statistic
    assert result.headline["value"] == pytest.approx(-expected if sign else expected)
    assert result.headline["p_value"] == 0.01
