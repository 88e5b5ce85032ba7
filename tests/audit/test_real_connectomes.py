from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cpmkit
from tests.method.cases import score

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the real connectomes are not here")


@pytest.fixture(scope="module")
def abide():
    people = pd.read_csv(DATA / "abide" / "participants.tsv", sep="\t", na_values=[-9999])
    return np.load(DATA / "abide" / "edges.npy"), people


def test_ridge_clearly_beats_cpm_for_age_and_two_scans_are_there_twice(abide):
    edges, people = abide
    result = cpmkit.analyze(edges, people["AGE_AT_SCAN"], n_repeats=1, n_permutations=0)
    assert score(result, "r") == pytest.approx(0.55, abs=0.03)
    assert score(result, "r", "ridge", "none") == pytest.approx(0.72, abs=0.03)
    assert result.audit["checks"]["ridge_baseline"]["status"] == "warn"

    # The phenotypes confirm them: only these pairs have the very same head motion.
    motion = people.groupby(["func_mean_fd", "func_perc_fd"]).groups.values()
    twice = sorted(list(rows) for rows in motion if len(rows) > 1)
    found = result.diagnostics["duplicates"][["subject_a", "subject_b"]]
    assert found.to_numpy().tolist() == twice and len(twice) == 2


def test_covariates_do_as_well_as_raw_cpm_for_iq(abide):
    edges, people = abide
    kept = ~people["SUB_ID"].isin([50286, 50602])
    edges, people = edges[kept], people[kept].reset_index(drop=True)
    covariates = people[["AGE_AT_SCAN", "SEX", "func_mean_fd", "SITE_ID"]]
    result = cpmkit.analyze(edges, people["FIQ"], covariates, n_repeats=1, n_permutations=399)
    assert result.audit["checks"]["leakage"]["status"] == "pass"
    assert not result.audit["claims"]["prediction"]["supported"]
    row = result.differences.query("model == 'raw' and baseline == 'covariates' and metric == 'r'")
    assert row["ci_low"].item() < 0 < row["ci_high"].item()
    assert abs(row["value"].item()) < 0.07


def test_inbred_mice_are_not_duplicates():
    edges = np.load(DATA / "mouse" / "edges.npy")[:, ::5]
    result = cpmkit.analyze(edges, np.arange(32) % 2, cv=4, n_repeats=1, n_permutations=0)
    assert result.audit["checks"]["leakage"]["status"] == "pass"
