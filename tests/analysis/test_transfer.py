"""Transfer inside the folds, against scikit-learn's interface and plain least squares."""

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.cli import main

QUICK = {"cv": 4, "n_repeats": 1, "n_permutations": 199, "audit": False, "edge_order": "upper"}


@pytest.fixture(scope="module")
def cohort():
    return cpmkit.simulate.cohort(90, 12, true_r2=0.6, confound_r2=0.1, n_signal_edges=10)


def second_scan(cohort):
    noise = np.random.default_rng(0).standard_normal(cohort.edges.shape)
    return cohort.edges + 0.5 * cohort.edges.std(axis=0) * noise


def added(result):
    held = result.predictions.query("network != 'positive' and network != 'negative'")
    by_model = held.pivot_table("predicted", "subject", "model")
    return (by_model["full"] - by_model["covariates"]).to_numpy()


def test_a_measure_gets_the_partial_correlation_of_those_who_have_it(cohort):
    rng, target = np.random.default_rng(1), np.asarray(cohort.target)
    sex = rng.integers(2, size=90)
    opposite = np.where(rng.random(90) < 0.2, np.nan, 3 * sex - target)
    others = pd.DataFrame(
        {"opposite": opposite, "group": np.where(target > 0, "b", "a"), "flat": 1}
    )
    result = cpmkit.analyze(cohort.edges, target, sex, also_predict=others, **QUICK)
    table, known = result.transfer.set_index("measure"), ~np.isnan(opposite)
    pair = pd.DataFrame({"a": added(result), "b": opposite})[known]
    expected = (pair - pair.groupby(sex[known]).transform("mean")).corr().loc["a", "b"]
    assert table.loc["opposite", "value"] == pytest.approx(expected)
    assert table.loc["opposite", "ci_low"] < expected < table.loc["opposite", "ci_high"] < 0
    assert table.loc["opposite", "p_value"] == 0.01
    assert table["n"].tolist() == [known.sum(), 90, 90]
    assert table.loc["group", "value"] > 0.3
    assert np.isnan(table.loc["flat", "value"])
    assert "points to its class b" in result.summary()


def test_another_scan_is_predicted_by_the_model_that_held_its_person_out(cohort):
    scans, target = second_scan(cohort), np.asarray(cohort.target)
    result = cpmkit.analyze(cohort.edges, target, test_connectomes=scans, **QUICK)
    folds = result.predictions.groupby("subject")["fold"].first().to_numpy()
    predicted = np.empty(90)
    for fold in set(folds):
        train = folds != fold
        model = cpmkit.CPMRegressor().fit(cohort.edges[train], target[train])
        predicted[~train] = model.predict(scans[~train]) - target[train].mean()
    assert result.transfer["value"][0] == pytest.approx(np.corrcoef(predicted, target)[0, 1], 1e-5)


def test_scans_are_paired_by_id_or_refused(cohort):
    ids = pd.Index([f"s{k}" for k in range(90)])
    edges, scans = pd.DataFrame(cohort.edges, ids), pd.DataFrame(second_scan(cohort), ids)

    def transfer(scans):
        target = np.asarray(cohort.target)
        return cpmkit.analyze(edges, target, test_connectomes=scans, **QUICK).transfer

    shuffled = transfer(scans[10:].sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled, transfer(scans[10:]))
    assert shuffled["n"][0] == 80
    with pytest.raises(cpmkit.InputError, match="cannot be paired"):
        transfer(scans.to_numpy())
    with pytest.raises(cpmkit.InputError, match="Only 3 of the subjects"):
        transfer(scans[:3])


def test_the_command_pairs_both_scans_and_saves_the_table(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = pd.Index([f"sub-{k:02}" for k in range(90)], name="participant_id")
    people = pd.DataFrame({"y": np.asarray(cohort.target)}, ids).eval("other = -y")
    people[::-1].to_csv("people.csv")
    pd.DataFrame(cohort.edges, ids).add_prefix("e").to_csv("rest.csv")
    scans = pd.DataFrame(cohort.edges, ids).add_prefix("e")
    scans.sample(frac=1, random_state=0).to_csv("task.csv")
    flags = "--also-predict other --test-on task.csv --n-repeats 1 --n-permutations 0 --no-audit"
    assert main(f"run rest.csv --phenotypes people.csv --target y --out o {flags}".split()) == 0
    other, same_scan = cpmkit.load("o").transfer["value"]
    assert same_scan == pytest.approx(-other)
    assert same_scan > 0.4
    assert "test connectomes" in (tmp_path / "o/report.html").read_text(encoding="utf-8")
