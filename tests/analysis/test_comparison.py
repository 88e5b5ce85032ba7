"""Paired comparisons of saved results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.analysis.comparison import holm
from cpmkit.cli import main

QUICK = {"cv": 4, "n_repeats": 2, "n_permutations": 0, "audit": False, "edge_order": "upper"}
COHORT = cpmkit.simulate.cohort(120, 12, true_r2=0.7, n_signal_edges=10)
IDS = pd.Index([f"sub-{k:03}" for k in range(120)])
EDGES, TARGET = pd.DataFrame(COHORT.edges, IDS), pd.Series(np.asarray(COHORT.target), IDS, name="y")
NOISE = pd.DataFrame(np.random.default_rng(0).standard_normal(EDGES.shape), IDS)


def analyze(edges, target=TARGET, **options):
    return cpmkit.analyze(edges, target, **QUICK | {"threshold": 0.05} | options)


@pytest.fixture(scope="module")
def good():
    return analyze(EDGES)


def r_among(result, subjects):
    held = result.predictions.query("network == 'both' and subject in @subjects")
    return np.mean([own["observed"].corr(own["predicted"]) for _, own in held.groupby("repeat")])


def test_the_difference_is_of_the_shared_subjects_whatever_their_order(good):
    poor = analyze(NOISE[:19:-1], random_state=5)
    comparison = cpmkit.compare(good, poor, names=["good", "poor"])
    [row] = comparison.table.to_dict("records")
    expected = r_among(good, list(IDS[20:])) - r_among(poor, list(IDS[20:]))
    assert (row["difference"], row["n"]) == (pytest.approx(expected), 100)
    assert 0 < row["ci_low"] < expected < row["ci_high"]
    assert comparison.summary().startswith("good predicts better than poor.")
    assert comparison.robustness["n"].tolist() == [120, 100]
    [back] = cpmkit.compare(poor, good).table.to_dict("records")
    assert (-back["ci_high"], back["p_value"]) == pytest.approx((row["ci_low"], row["p_value"]))
    losses = cpmkit.compare(poor, good, names=["poor", "good"], metric="mse")
    assert losses.summary().startswith("good predicts better than poor.")


@pytest.mark.parametrize("target", [TARGET, TARGET > 0], ids=["number", "classes"])
def test_a_result_is_rescored_as_it_was_and_does_not_differ_from_itself(target):
    given = {"covariates": pd.Series(np.arange(120) % 7, IDS), "strata": np.arange(120) % 3}
    a, b = analyze(EDGES, target, **given), analyze(NOISE, target, **given)
    table = cpmkit.compare(a, b, a).table
    assert table["difference"][0] == pytest.approx(a.headline["value"] - b.headline["value"])
    assert table.loc[1, ["difference", "ci_low", "p_value"]].tolist() == [0, 0, 1]


def test_copies_of_a_person_add_no_evidence():
    def width(copies):
        rows = np.repeat(np.arange(60), copies)
        target, options = TARGET.iloc[rows], {"groups": rows, "threshold": None, "sparsity": 0.1}
        results = (analyze(each.iloc[rows], target, **options) for each in (EDGES, NOISE))
        return cpmkit.compare(*results).table.eval("ci_high - ci_low")[0]

    assert width(4) == pytest.approx(width(1), rel=0.25)


def test_holms_correction():
    np.testing.assert_allclose(
        holm(np.array([0.04, np.nan, 0.01, 0.03])), [0.06, np.nan, 0.03, 0.06]
    )


def test_what_cannot_be_paired_is_refused_or_only_set_side_by_side(good):
    opposite, bare = analyze(EDGES, -TARGET), analyze(COHORT.edges, TARGET.to_numpy())
    for a, b, cause in [
        (good, opposite, "other targets"),
        (analyze(EDGES[:60]), analyze(EDGES[60:]), "share no subjects"),
        (good, bare, "row numbers"),
        (bare, analyze(COHORT.edges[:100], TARGET.to_numpy()[:100]), "row numbers"),
    ]:
        with pytest.raises(cpmkit.InputError, match=cause):
            cpmkit.compare(a, b)
    positive = cpmkit.compare(good, opposite, paired=False).overlap.iloc[0]
    assert positive["n_a"] == positive["n_opposite"] == len(good.model.positive_edges) > 0
    assert positive["n_shared"] == 0


def test_the_command_compares_folders_of_any_format(tmp_path):
    old, new = (Path(__file__).parents[1] / f"formats/v{n}/result" for n in (1, 2))
    assert main(["compare", str(old), str(new), "--names=<old>,new", f"--out={tmp_path}"]) == 0
    assert pd.read_csv(tmp_path / "comparison.tsv", sep="\t")["n"].tolist() == [30]
    assert "&lt;old&gt;" in (tmp_path / "comparison.html").read_text(encoding="utf-8")
