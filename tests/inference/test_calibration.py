"""Small slices of benchmarks/calibration.py."""

import pandas as pd
import pytest
from scipy.stats import binom

import cpmkit
from benchmarks import calibration
from benchmarks.scenarios import PLANTED_R2


@pytest.mark.parametrize("scenario", ["sites", "twins_confound", "confound_binary"])
def test_the_study_measures_the_p_values_of_analyze(scenario):
    measured = calibration.smallest_p_values(scenario, 0.1, seed=0)
    arguments = calibration.arguments_of(scenario, 0.1, seed=0)
    for name, settings in calibration.SUBNETWORK_TESTS.items():
        result = cpmkit.analyze(**arguments, **settings, audit=False)
        assert measured[name] == result.edges["p_subnetwork"].fillna(1).min()
    assert measured["headline"] == result.headline["p_value"]
    assert measured["p_fwer"] == result.edges["p_fwer"].min()


def test_the_tests_hold_their_level():
    scenarios = ["twins_confound", "motion_noise", "age_squared", "age_squared_binary"]
    rates = pd.DataFrame([calibration.rejection_rates(name, 0, 40) for name in scenarios])
    assert rates.max(axis=None) <= binom.ppf(0.9995, 40, 0.05) / 40
    assert rates.mean().max() <= binom.ppf(0.998, 160, 0.05) / 160


def test_the_conditional_test_finds_a_planted_effect():
    assert calibration.rejection_rates("blocks", PLANTED_R2, 60)["headline"] >= 0.55
