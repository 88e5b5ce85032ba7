"""Slices of benchmarks/calibration.py and benchmarks/power.py."""

import numpy as np
import pandas as pd
import pytest

import cpmkit
from benchmarks import calibration, power
from benchmarks.designs import FEATURES, Design, Population
from cpmkit.kernels.parallel import threads


@pytest.mark.parametrize("scenario", ["sites", "twins_confound", "confound_binary"])
def test_the_study_measures_the_p_values_of_analyze(scenario):
    arguments = power.arguments_of(scenario, 0.1, seed=0)
    measured = calibration.smallest_p_values(**arguments)
    for name, settings in calibration.SUBNETWORK_TESTS.items():
        result = cpmkit.analyze(**arguments, **settings, audit=False)
        assert measured[name] == result.edges["p_subnetwork"].fillna(1).min()
    assert measured["headline"] == result.headline["p_value"]
    assert measured["p_fwer"] == result.edges["p_fwer"].min()


def small_null_study(seed):
    rng = np.random.default_rng(seed)
    simulated = [kind for kind in FEATURES["edges"] if kind != "ABIDE"]
    design = Design.draw(
        rng, edges=rng.choice(simulated), subjects=rng.integers(30, 70), nodes=20, folds="10"
    )
    population = Population(design, 0, rng)
    options = population.options() | {"cv": 4, "n_permutations": 39, "random_state": seed}
    try:
        return calibration.smallest_p_values(**population.study(rng), **options)
    except cpmkit.InputError:
        return {}


def test_no_test_s_error_rate_has_doubled():
    with threads(1):
        studies = pd.DataFrame(map(small_null_study, range(1000)))[calibration.TESTS].dropna()
    # Half as much again as the rates in such small studies, where the tests are conservative.
    highest = pd.Series([0.051, 0.06, 0.036, 0.05, 0.05], calibration.TESTS)
    rates = (studies <= 0.05).mean()
    assert len(studies) > 800
    assert (rates <= highest).all(), rates
    assert (2 * rates > highest).all(), "These bounds would let a rate double. Lower them."


def test_the_conditional_test_finds_a_planted_effect():
    with threads(1):
        found = [power.planted("blocks", seed)["headline"] <= 0.05 for seed in range(60)]
    assert np.mean(found) >= 0.55
