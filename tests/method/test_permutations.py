"""A permutation is the whole pipeline run on another target, and p-values count those runs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cpmkit.inference.nulls import Null
from tests import reference
from tests.method.cases import analyze, case, make_sample
from tests.reference import graphs, stability
from tests.reference.prepare import encode
from tests.reference.selection import SIGNS, frequency

LOSSES = ("mse", "mae", "log_loss")
# Under stratified folds the other metrics are tested on centred predictions.
SAME_WHEN_CENTRED = "roc_auc"


@pytest.fixture
def drawn(monkeypatch):
    """The nulls that `analyze` drew from, in the order of their first use."""
    nulls, draw = {}, Null.draw

    def remember(null, start, stop):
        nulls.setdefault(id(null), null)
        return draw(null, start, stop)

    monkeypatch.setattr(Null, "draw", remember)
    return nulls.values()


def folds_of(result):
    everyone = result.subjects["subject"]
    tested = result.predictions.groupby(["repeat", "fold"])["subject"].unique()
    return [(np.setdiff1d(everyone, test), test) for test in tested]


def subnetwork_scores(selections, pairs, settings):
    """Signs × edges."""
    frequencies = [frequency(selections, sign) for sign in SIGNS.values()]
    if settings.subnetwork_test == "tfce":
        return np.array([graphs.tfce(each, pairs) for each in frequencies])
    rule = (settings.nbs_threshold, settings.nbs_statistic)
    return np.array([graphs.nbs(each, pairs, *rule) for each in frequencies])


def whole_sample_t(sample, settings):
    """A rising function of |t|: the partial correlation, given what the null holds fixed."""
    covariates = sample.covariates
    if sample.strata is not None:
        covariates = pd.DataFrame(covariates).assign(stratum=sample.strata.astype(str))
    return reference.whole_sample_partial_r(replace(sample, covariates=covariates), settings)


def statistics(sample, folds, settings):
    fits = reference.cross_validate(sample, folds, settings)
    selections = np.array([fit.selection for fit in fits])
    values = {"/".join(key): value for key, value in reference.scores(sample, fits).items()}
    for network, chosen in (("positive", selections > 0), ("negative", selections < 0)):
        values[f"jaccard/{network}"] = stability.jaccard(chosen)
        values[f"nogueira/{network}"] = stability.nogueira(chosen)
    values["subnetwork"] = np.nan_to_num(
        subnetwork_scores(selections, sample.pairs, settings)
    ).max()
    values["max_abs_r"] = np.nanmax(np.abs(whole_sample_t(sample, settings)))
    return pd.Series(values)


@pytest.mark.parametrize(
    ("name", "classify"),
    [
        ("no covariates", False),
        ("strata", False),
        ("spearman with ties", False),
        ("tuned correction", False),
        ("tuned sparsity", False),
        ("stability filter", False),
        ("two connectomes", False),
        ("shrink", False),
        ("median", False),
        ("harmonize", False),
        ("nbs intensity", False),
        ("tfce", False),
        ("strata", True),
        ("tuned without covariates", True),
    ],
)
def test_a_permutation_reruns_the_whole_pipeline(name, classify, drawn):
    sample, options = case(name, classify)
    result = analyze(sample, cv=3, n_permutations=3, **options)
    assert_reruns(result, sample, options, next(iter(drawn)), [0, 3])


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ({"missing": 0.002}, {}),
        ({"missing": 0.002}, {"statistic": "spearman"}),
        ({"zeros": True}, {"statistic": "spearman", "threshold": 0.05}),
        ({}, {"correction": "fdr_bh", "threshold": 0.9}),
        ({}, {"sparsity": 0.02, "connected_components": 3}),
    ],
    ids=str,
)
def test_so_does_a_late_one_in_a_larger_study(data, options, drawn):
    sample = make_sample(1, n=210, n_nodes=55, **data)
    result = analyze(sample, cv=5, n_permutations=150, **options)
    assert_reruns(result, sample, options, next(iter(drawn)), [77, 150])


def assert_reruns(result, sample, options, null, rows):
    folds, settings = folds_of(result), reference.Settings(**options)
    for row in rows:
        target = null.draw(row - 1, row)[0] if row else sample.target
        expected = statistics(replace(sample, target=target), folds, settings).dropna()
        names = [
            name
            for name in expected.index.intersection(result.nulls.columns)
            if not name.startswith("covariates/")
            and (not sample.classify or name.count("/") < 2 or name.endswith(SAME_WHEN_CENTRED))
        ]
        assert {"subnetwork", "max_abs_r"} < set(names)
        assert any(name.startswith("connectome/both") for name in names)
        actual = result.nulls.loc[row, names]
        pd.testing.assert_series_equal(actual, expected[names], check_names=False, atol=1e-4)


def test_the_covariates_alone_are_tested_by_a_null_without_them(drawn):
    sample, options = case("defaults")
    result = analyze(sample, cv=3, n_permutations=3, **options)
    _, unlinked = drawn
    assert len(unlinked.model.basis) == 1
    target = unlinked.draw(2, 3)[0]
    expected = statistics(replace(sample, target=target), folds_of(result), reference.Settings())
    assert result.nulls.loc[3, "covariates/none/r"] == pytest.approx(expected["covariates/none/r"])


def p_value(observed, null):
    matches = np.asarray(null) >= np.expand_dims(observed, -1) - 1e-6
    return np.where(np.isnan(observed), np.nan, (1 + matches.sum(axis=-1)) / (1 + len(null)))


@pytest.mark.parametrize("name", ["no covariates", "defaults", "nbs intensity", "tfce"])
def test_p_values_count_the_permutations_that_match_or_beat(name):
    sample, options = case(name)
    noise = 8 * np.random.default_rng(0).standard_normal(72)
    sample, options = replace(sample, target=sample.target + noise), options | {"threshold": 0.05}
    result = analyze(sample, cv=5, n_permutations=99, **options)
    observed, null = result.nulls.iloc[0], result.nulls.iloc[1:]

    for row in result.scores.dropna(subset="p_value").itertuples():
        column = f"{row.model}/{row.network}/{row.metric}"
        better = -1 if row.metric in LOSSES else 1
        assert observed[column] == pytest.approx(row.value)
        assert row.p_value == p_value(better * row.value, better * null[column]), column

    settings = reference.Settings(**options)
    strength = np.abs(whole_sample_t(sample, settings))
    assert_allclose(result.edges["p_fwer"], p_value(strength, null["max_abs_r"]))
    fits = reference.cross_validate(sample, folds_of(result), settings)
    sizes = np.fmax(*subnetwork_scores([fit.selection for fit in fits], sample.pairs, settings))
    scored = sizes > 0
    assert scored.any()
    expected = p_value(sizes[scored], null["subnetwork"])
    assert_allclose(result.edges["p_subnetwork"][scored], expected)


@pytest.mark.parametrize(("null", "untested"), [("shuffle", "increment"), ("conditional", "full")])
def test_a_null_gives_p_values_only_where_it_answers_the_question(null, untested):
    result = analyze(case("defaults")[0], cv=3, n_permutations=19, null=null)
    tested = set(result.scores.dropna(subset="p_value")["model"])
    assert tested == {"connectome", "covariates", "full", "increment"} - {untested}


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("name", ["no covariates", "defaults"])
def test_families_move_whole_and_stay_in_their_stratum(name, classify, drawn):
    sample = case(name, classify)[0]
    family = np.repeat(np.arange(36), np.tile([1, 2, 3], 12))
    sample = replace(sample, groups=family, strata=family // 12)
    analyze(sample, cv=3, n_permutations=1, null="shuffle" if name == "no covariates" else None)
    null = next(iter(drawn))
    targets = null.draw(0, 200)
    assert len(np.unique(targets, axis=0)) > 150

    if classify or sample.covariates is None:

        def families(target):
            return sorted((k // 12, sorted(target[family == k])) for k in range(36))

        assert all(families(target) == families(sample.target) for target in targets)
    else:
        # With one sign for each family, the draws vary in as many directions as there are families.
        assert np.linalg.matrix_rank(targets - targets[0], rtol=1e-8) == 36
        kept = np.hstack([encode(sample.covariates, np.arange(72), 72), np.eye(3)[sample.strata]])
        # Every draw has the data's generalised least-squares fit.
        half = null.model.correlate(np.eye(72)) * null.spread
        assert_allclose(
            (targets - sample.target) @ np.linalg.solve(half.T @ half, kept), 0, atol=1e-6
        )
