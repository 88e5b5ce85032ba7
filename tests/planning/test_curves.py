import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.data.connectomes import as_connectomes
from cpmkit.planning import learning_curve, power_curve
from cpmkit.planning.learning import entry_fractions
from cpmkit.report.planning import plot_learning_curve, plot_power_curve, power_answer, render_plan
from cpmkit.simulate import cohort
from cpmkit.study.build import build_study

QUICK = {"n_permutations": 19, "n_repeats": 1, "cv": 5, "n_jobs": 1}


def test_power_rises_and_intervals_narrow_with_the_sample():
    calls = []
    power = power_curve(
        [300, 30],
        design={"n_nodes": 20, "true_r2": 0.15},
        n_datasets=10,
        progress=lambda *call: calls.append(call[1:3]),
        **QUICK,
    )
    assert list(power.n_subjects) == [30, 300]
    assert power.power[0] <= 0.5 < 0.9 <= power.power[1]
    assert power.interval_width[1] < 0.5 * power.interval_width[0]
    assert power.score[1] == pytest.approx(0.15**0.5, abs=0.08)
    assert power.power.between(power.power_low, power.power_high).all()
    assert calls[-1] == (20, 20)
    assert list(plot_power_curve(power).axes[0].lines[0].get_ydata()) == list(power.power)
    assert render_plan(power=power).count("<img") == 2


def test_a_confound_sites_and_families_alone_give_no_power():
    design = {"true_r2": 0, "confound_r2": 0.5, "n_sites": 3, "family_size": 2, "n_nodes": 20}
    [row] = power_curve([90], design=design, n_datasets=12, **QUICK).to_dict("records")
    assert (row["model"], row["metric"]) == ("increment", "partial_r")
    assert row["power"] <= 0.25


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"design": {"true_r": 0.1}}, "Did you mean 'true_r2'"),
        ({"alpha": 0.001}, "n_permutations to at least 999"),
        ({"sample_sizes": []}, "sample_sizes cannot be"),
        ({"sample_sizes": [8]}, "With 8 simulated subjects"),
    ],
)
def test_impossible_plans_are_refused(settings, message):
    with pytest.raises(cpmkit.InputError, match=message):
        power_curve(**settings)


def test_the_learning_curve_climbs_to_the_headline_of_analyze():
    data = cohort(200, 30, true_r2=0.25, confound_r2=0.2, family_size=2)
    target = data.target
    target[[0, 7]] = np.nan  # exclusions shift the rows that the splits refer to
    inputs = (data.connectomes, target, data.phenotypes[["motion"]], data.phenotypes.family)
    curve = learning_curve(*inputs, fractions=[1, 0.15], n_repeats=2)
    headline = cpmkit.analyze(*inputs, n_repeats=2, n_permutations=0, audit=False).headline
    assert list(curve.n_train) == pytest.approx([0.15 * 178.2, 178.2], abs=2)
    assert curve.score[0] < curve.score[1] - 0.1
    last = curve.loc[1, ["score", "score_low", "score_high"]]
    assert list(last) == pytest.approx(list(headline[["value", "ci_low", "ci_high"]]))
    assert list(plot_learning_curve(curve).axes[0].lines[0].get_ydata()) == list(curve.score)
    assert "Learning curve" in render_plan(learning=curve)
    with pytest.raises(cpmkit.InputError, match=r"leave 0\.01 out of fractions"):
        learning_curve(*inputs, fractions=[0.01, 1])


def test_thinned_training_sets_keep_groups_whole_and_classes_balanced():
    rows = np.arange(200)
    family, cases = rows // 2, rows < 40
    edges, options = cohort(200, 6).connectomes, cpmkit.Options()
    study = build_study(as_connectomes(edges, options), cases, None, family, None, None, options)
    for seed in range(10):
        kept = entry_fractions(study, rows, np.random.default_rng(seed)) < 0.25
        assert np.array_equal(kept[::2], kept[1::2])
        assert kept.sum() == 50
        assert abs(kept[cases].sum() - 10) <= 2


@pytest.mark.parametrize(
    ("powers", "answer"),
    [
        ([0.2, 0.5, 0.9], "between 100 and 200 subjects"),
        ([0.2, 0.3, 0.7], "more than 200 subjects"),
        ([0.85, 0.7, 0.9], "between 100 and 200 subjects"),
        ([0.8, 0.9, 1.0], "50 subjects or fewer"),
    ],
)
def test_the_plan_answers_how_many_subjects(powers, answer):
    table = pd.DataFrame({"n_subjects": [50, 100, 200], "power": powers})
    assert answer in power_answer(table.assign(power_low=0.1, power_high=1))


def test_the_plan_states_given_and_default_assumptions():
    design = {"n_nodes": 12, "n_sites": 2}
    html = render_plan(power_curve([40], design=design, n_datasets=2, n_permutations=19, cv=3))
    for assumed in ("explain 30%", "12 nodes", "2 sites", "cv = 3", "19 permutations"):
        assert assumed in html
