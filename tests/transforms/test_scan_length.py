"""The scans' lengths, from the time series to the covariates, the audit and the Methods."""

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.cli import main
from tests.transforms.test_spectral import QUICK, scans


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Censoring leaves shorter scans to those who score higher."""
    folder = tmp_path_factory.mktemp("censored")
    (folder / "scans").mkdir()
    series, other = scans(0, n=30, n_volumes=80)
    lengths = np.random.default_rng(1).permutation(np.arange(20, 80, 2))
    for index, (own, length) in enumerate(zip(series, lengths, strict=True)):
        own[length:] = np.nan
        np.save(folder / f"scans/sub-{index:02}.npy", own)
    people = {"participant_id": [f"sub-{i:02}" for i in range(30)], "kept": lengths}
    people = pd.DataFrame(people | {"score": other - lengths / 20})
    people[::-1].to_csv(folder / "people.csv", index=False)
    return folder


def read(folder, **columns):
    paths = folder / "scans", folder / "people.csv"
    return cpmkit.io.read_study(*paths, "score", timeseries=True, **columns)


def test_lengths_after_censoring_are_a_covariate(folder):
    covariates = read(folder, covariates=["n_volumes", "kept"])["covariates"]
    assert covariates["n_volumes"].tolist() == covariates["kept"].tolist()


def test_averaged_runs_add_up_their_volumes(tmp_path):
    for run, own in enumerate(scans(0, n=2)[0]):
        np.save(tmp_path / f"sub-1_run-{run + 1}_timeseries.npy", own[: 30 + 10 * run])
    read = cpmkit.io.read_connectomes(tmp_path, timeseries=True, runs="average")
    assert read.measures["n_volumes"].tolist() == [70]


@pytest.mark.parametrize(
    ("covariates", "codes"), [([], ["length_ignored"]), (["n_volumes"], []), (["kept"], [])]
)
def test_claims_are_withheld_until_the_lengths_are_adjusted_for(folder, covariates, codes):
    result = cpmkit.analyze(**read(folder, covariates=covariates), transform="log", **QUICK)
    assert [reason.code for reason in result.verdicts.finding.withheld] == codes


def test_the_command_line_from_time_series_to_the_methods(folder, tmp_path):
    flags = "--timeseries --target score --transform partial --shrinkage 0.4 --n-permutations 19"
    flags += " --cv 3 --n-repeats 1 --no-report"
    paths = [folder / "scans", "--phenotypes", folder / "people.csv", "--out", tmp_path / "out"]
    assert not main(["run", *map(str, paths), *flags.split()])
    result = cpmkit.load(tmp_path / "out")
    assert result.audit["checks"]["confound_adjustment"]["status"] == "fail"
    assert "--covariates n_volumes" in " ".join(result.summary().split())
    methods = cpmkit.report.methods_paragraph(result)
    assert "partial correlations from the inverse of 0.6 R + 0.4 I" in methods
