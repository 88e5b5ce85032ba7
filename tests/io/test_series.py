"""Time series: the right files, the right axis and the right volumes."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from cpmkit.errors import InputError
from cpmkit.io import read_connectomes
from tests.io.producers import NAMES, UPPER, make_study

SERIES = make_study(8).series


def edges_of(series):
    return [np.arctanh(np.corrcoef(own.T)[np.triu_indices(own.shape[1], 1)]) for own in series]


def read(folder, series, **how):
    for number, own in enumerate(series):
        np.savetxt(folder / f"sub-{number}.csv", own, delimiter=",")
    return read_connectomes(folder, timeseries=True, **how).values


def test_nothing_is_assumed_where_columns_outnumber_rows(tmp_path):
    with pytest.raises(InputError, match=r"8 × 60.*--time-axis"):
        read(tmp_path, SERIES.mT)


@pytest.mark.parametrize("how", [{"time_axis": "columns"}, {"n_nodes": 8}])
def test_the_user_or_the_atlas_tells_the_axis(tmp_path, how):
    np.testing.assert_allclose(read(tmp_path, SERIES.mT, **how), edges_of(SERIES))


@pytest.mark.parametrize("short", [1, 4])
def test_the_axis_that_stays_constant_holds_the_regions(tmp_path, short):
    series = [own[: 50 if row == short else 60] for row, own in enumerate(SERIES)]
    np.testing.assert_allclose(read(tmp_path, [own.T for own in series]), edges_of(series))


def test_a_scan_that_lacks_a_region_does_not_turn_the_axes(tmp_path):
    with pytest.raises(InputError, match="60 × 7 or 60 × 8"):
        read(tmp_path, [SERIES[0][:, 1:], *SERIES[1:]])


def test_more_regions_than_volumes_are_not_taken_for_time(tmp_path):
    slow = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(3, 40, 30)))
    with pytest.raises(InputError, match=r"more smoothly.*--time-axis"):
        read(tmp_path, slow)


def test_a_region_called_sub_holds_no_ids(tmp_path):
    for number, own in enumerate(SERIES):
        frame = pd.DataFrame(own, columns=["Sub", *NAMES[1:]])
        frame.to_csv(tmp_path / f"sub-{number}.csv", index=False)
    np.testing.assert_allclose(read_connectomes(tmp_path, timeseries=True).values, edges_of(SERIES))


def test_a_clock_that_skips_censored_volumes_is_no_region(tmp_path):
    kept = np.delete(np.arange(60), [7, 8, 30])
    series = np.column_stack([kept * 0.8, SERIES[0][kept]])
    np.testing.assert_allclose(read(tmp_path, [series]), edges_of([SERIES[0][kept]]))


def test_confounds_are_not_the_brain(tmp_path):
    confounds = pd.DataFrame(SERIES[0][:, :3], columns=["csf", "trans_x", "rot_x"])
    for number, own in enumerate(SERIES):
        np.savetxt(tmp_path / f"sub-{number}_rois.1D", own)
        name = f"sub-{number}_task-rest_desc-confounds_timeseries.tsv"
        confounds.to_csv(tmp_path / name, sep="\t", index=False)
    np.testing.assert_allclose(read_connectomes(tmp_path, timeseries=True).values, edges_of(SERIES))
    with pytest.raises(InputError, match="holds confounds"):
        read_connectomes(tmp_path / "*_timeseries.tsv", timeseries=True)


class TestXcpD:
    def write(self, folder, run, series, flagged):
        start = f"sub-1_task-rest_run-{run}"
        name = f"{start}_space-fsLR_seg-A_stat-mean_timeseries.tsv"
        pd.DataFrame(series, columns=NAMES).to_csv(folder / name, sep="\t", index=False)
        outliers = pd.DataFrame({"framewise_displacement": flagged.astype(float)})
        outliers.to_csv(folder / f"{start}_outliers.tsv", sep="\t", index=False)

    @pytest.mark.parametrize("interpolated", [True, False])
    def test_each_run_loses_its_own_outliers(self, tmp_path, interpolated):
        flagged = np.random.default_rng(0).random((2, 60)) < 0.3
        for run, own in enumerate(flagged):
            self.write(tmp_path, run, SERIES[run] if interpolated else SERIES[run][~own], own)
        found = read_connectomes(tmp_path, timeseries=True, runs="keep")
        expected = [np.corrcoef(SERIES[run][~own].T)[UPPER] for run, own in enumerate(flagged)]
        np.testing.assert_allclose(found.values, np.arctanh(expected))
        assert "sub-1_task-rest_run-0_outliers.tsv and 1 more" in found.checksums

    def test_outliers_of_another_length(self, tmp_path):
        self.write(tmp_path, 1, SERIES[0], np.arange(64) < 2)
        with pytest.raises(InputError, match=r"60 volumes, but .* lists 64"):
            read_connectomes(tmp_path, timeseries=True)
