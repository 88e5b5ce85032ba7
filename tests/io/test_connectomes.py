import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
import xxhash
from scipy.io import savemat

from cpmkit.errors import InputError
from cpmkit.io import read_connectomes
from cpmkit.options import Options
from tests.io.producers import NAMES, UPPER, cells, make_study, save_mat73, save_relmat

STUDY = make_study(8)
R = STUDY.r


def write_tree(folder, scans):
    """Files like XCP-D's for each start of a name, and their motion: 0.1, 0.2 and so on."""
    for index, scan in enumerate(scans):
        func = folder / scan.split("_")[0] / "func"
        save_relmat(func / f"{scan}_seg-A_stat-pearsoncorrelation_relmat.tsv", R[index])
        report = f"mean_fd_post_censoring\tmean_fd\n9\t{(index + 1) / 10}\n"
        (func / f"{scan}_den-91k_desc-linc_qc.tsv").write_text(report)


class TestRuns:
    SCANS = ("sub-1_task-rest_run-1", "sub-1_task-rest_run-2", "sub-2_task-rest_run-1")

    def test_need_a_decision(self, tmp_path):
        write_tree(tmp_path, self.SCANS)
        with pytest.raises(InputError, match=r"sub-1 has 2.*--runs average.*--filter run=1"):
            read_connectomes(tmp_path)

    def test_are_averaged_after_fisher_z(self, tmp_path):
        write_tree(tmp_path, self.SCANS)
        found = read_connectomes(tmp_path, runs="average", options=Options(fisher_z=True))
        assert found.ids == ("sub-1", "sub-2")
        np.testing.assert_allclose(found.values, [STUDY.edges[:2].mean(0), STUDY.edges[2]])
        np.testing.assert_allclose(found.measures["mean_fd"], [0.15, 0.3])

    def test_are_kept(self, tmp_path):
        write_tree(tmp_path, self.SCANS)
        found = read_connectomes(tmp_path, runs="keep")
        assert found.ids == ("sub-1", "sub-1", "sub-2")
        np.testing.assert_allclose(found.measures["mean_fd"], [0.1, 0.2, 0.3])

    def test_are_filtered(self, tmp_path):
        write_tree(tmp_path, self.SCANS)
        found = read_connectomes(tmp_path, filters={"run": "01"})
        np.testing.assert_array_equal(found.values, R[[0, 2]][:, *UPPER])

    def test_a_region_missing_in_one_run_comes_from_the_other(self, tmp_path):
        gappy = R[0].copy()
        gappy[0] = gappy[:, 0] = np.nan
        save_relmat(tmp_path / "p7_run1.tsv", gappy)
        save_relmat(tmp_path / "p7_run2.tsv", R[1])
        found = read_connectomes(tmp_path, runs="average")
        assert found.ids == ("p7",)
        np.testing.assert_allclose(found.values[0], np.nanmean([gappy, R[1]], axis=0)[UPPER])

    def test_concatenated_runs_are_not_counted_twice(self, tmp_path):
        write_tree(tmp_path, [*self.SCANS[:2], "sub-1_task-rest"])
        averaged = read_connectomes(tmp_path, runs="average")
        np.testing.assert_allclose(averaged.values[0], R[:2].mean(0)[UPPER])
        joined = read_connectomes(tmp_path, filters={"run": "none"})
        np.testing.assert_array_equal(joined.values[0], R[2][UPPER])
        np.testing.assert_allclose(joined.measures["mean_fd"], [0.3])

    @pytest.mark.parametrize("runs", [None, "average", "keep"])
    @pytest.mark.parametrize(
        ("names", "message"),
        [
            (("sub-1_task-rest", "sub-1_task-nback"), "task: nback, rest"),
            (("sub-1_seg-A", "sub-2_seg-B"), "seg: A, B"),
            (("sub-1_fc", "sub-1_sc"), "suffix: fc, sc"),
        ],
    )
    def test_other_measurements_are_no_runs(self, tmp_path, runs, names, message):
        for name in names:
            save_relmat(tmp_path / f"{name}.tsv", R[0])
        with pytest.raises(InputError, match=message):
            read_connectomes(tmp_path, runs=runs)

    def test_tasks_that_are_listed_together_may_be_averaged(self, tmp_path):
        write_tree(tmp_path, ["sub-1_task-rest", "sub-1_task-nback", "sub-1_task-faces"])
        found = read_connectomes(tmp_path, runs="average", filters={"task": "rest,nback"})
        np.testing.assert_allclose(found.values[0], R[:2].mean(0)[UPPER])

    @pytest.mark.parametrize(
        ("filters", "message"), [({"tsak": "rest"}, "'task'"), ({"task": "rset"}, "'rest'")]
    )
    def test_a_misspelt_filter_gets_the_nearest(self, tmp_path, filters, message):
        write_tree(tmp_path, self.SCANS)
        with pytest.raises(InputError, match=f"Did you mean {message}"):
            read_connectomes(tmp_path, filters=filters)


class TestFolders:
    @pytest.mark.parametrize("odd", ["1", "2"])
    def test_a_matrix_of_another_size_is_named_with_both_sizes(self, tmp_path, odd):
        for name in "123":
            np.savetxt(tmp_path / f"s{name}.txt", np.eye(19 if name == odd else 20))
        with pytest.raises(InputError, match=f"s{odd}.txt") as error:
            read_connectomes(tmp_path)
        words = str(error.value).split()
        assert "19" in words and "20" in words

    def test_other_labels_are_refused(self, tmp_path):
        save_relmat(tmp_path / "s1.tsv", R[0])
        save_relmat(tmp_path / "s2.tsv", R[1], [*NAMES[:-1], "Medulla"])
        with pytest.raises(InputError, match=r"s2.tsv.*Medulla"):
            read_connectomes(tmp_path)

    def test_labelled_and_unlabelled_files_do_not_mix(self, tmp_path):
        save_relmat(tmp_path / "s1.tsv", R[0])
        np.savetxt(tmp_path / "s2.tsv", R[1])
        with pytest.raises(InputError, match=r"s1.tsv labels its regions, but .*s2.tsv"):
            read_connectomes(tmp_path)

    def test_asymmetric_matrices(self, tmp_path):
        matrix = np.arange(9.0).reshape(3, 3) / 7
        for name in "12":
            np.savetxt(tmp_path / f"s{name}.txt", matrix)
        with pytest.raises(InputError, match=r"s1.txt is not symmetric.*average.*keep"):
            read_connectomes(tmp_path)
        for choice, expected in (("average", [2, 4, 6]), ("keep", [1, 2, 3, 5, 6, 7])):
            found = read_connectomes(tmp_path, options=Options(asymmetric=choice))
            np.testing.assert_allclose(found.values[0] * 7, expected)

    def test_infinity_counts_only_off_the_diagonal(self, tmp_path):
        matrix = np.where(np.eye(8), np.inf, R[0])
        np.savetxt(tmp_path / "s1.txt", matrix)
        np.testing.assert_array_equal(read_connectomes(tmp_path).values[0], R[0][UPPER])
        matrix[1, 6] = matrix[6, 1] = np.inf
        np.savetxt(tmp_path / "s2.txt", matrix)
        with pytest.raises(InputError, match=r"s2.txt.*nodes 2 and 7"):
            read_connectomes(tmp_path)

    def test_progress_counts_every_file_and_side_files_are_passed_over(self, tmp_path):
        for number in (10, 2, 1):
            np.save(tmp_path / f"s{number}.npy", R[0].astype(np.float32))
        for name in ("README.txt", "._s1.npy", "participants.tsv", "notes.docx"):
            (tmp_path / name).write_text("words")
        calls = []
        found = read_connectomes(tmp_path, progress=lambda *call: calls.append(call[1:3]))
        assert calls == [(1, 3), (2, 3), (3, 3)]
        assert found.ids == ("s1", "s2", "s10")
        assert found.values.dtype == np.float32

    def test_a_label_that_goes_on_after_an_underscore(self, tmp_path):
        for name in ("sub-NYU_001", "sub-NYU_002"):
            np.save(tmp_path / f"{name}.npy", R[0])
        assert read_connectomes(tmp_path).ids == ("sub-NYU_001", "sub-NYU_002")

    def test_nothing_there(self, tmp_path):
        with pytest.raises(InputError, match="no connectome files"):
            read_connectomes(tmp_path)
        with pytest.raises(InputError, match="no file or folder"):
            read_connectomes(tmp_path / "*.csv")


class TestTimeSeries:
    def read(self, path, series):
        np.savetxt(path / "s1.txt", series)
        return read_connectomes(path, timeseries=True, time_axis="rows").values[0]

    def test_a_constant_region_gives_missing_edges(self, tmp_path):
        series = STUDY.series[0].copy()
        series[:, 0] = 0.1  # whose mean is not exactly 0.1
        edges = self.read(tmp_path, series)
        assert np.isnan(edges[:7]).all()
        np.testing.assert_allclose(edges[7:], STUDY.edges[0, 7:])

    def test_gaps(self, tmp_path):
        series = STUDY.series[0].copy()
        series[3] = series[10:14, 2] = np.nan
        expected = np.ma.corrcoef(np.ma.masked_invalid(np.delete(series, np.s_[10:14], 0)).T)
        np.testing.assert_allclose(self.read(tmp_path, series)[1], np.arctanh(expected[0, 2]))

    def test_a_column_of_times_is_no_region(self, tmp_path):
        series = np.column_stack([np.arange(60) * 0.72, STUDY.series[0]])
        np.testing.assert_allclose(self.read(tmp_path, series), STUDY.edges[0])

    def test_named_rows_are_regions(self, tmp_path):
        pd.DataFrame(STUDY.series[0].T, NAMES).to_csv(tmp_path / "s1.csv")
        found = read_connectomes(tmp_path, timeseries=True)
        np.testing.assert_allclose(found.values[0], STUDY.edges[0])

    @pytest.mark.parametrize(
        ("series", "message"),
        [
            (R[0], "symmetric matrix"),
            (STUDY.series[0][:3], "3 time points"),
            (STUDY.series[0][:, [0, 1, 0]], "Regions 1 and 3"),
        ],
    )
    def test_refusals(self, tmp_path, series, message):
        with pytest.raises(InputError, match=message):
            self.read(tmp_path, series)

    def test_need_their_option(self, tmp_path):
        for name in "12":
            np.savetxt(tmp_path / f"s{name}.txt", STUDY.series[0])
        with pytest.raises(InputError, match=r"60 × 8.*--timeseries"):
            read_connectomes(tmp_path)


class TestOneFile:
    def test_a_table_of_edges_is_memory_mapped_and_has_a_checksum(self, tmp_path):
        np.save(path := tmp_path / "c.npy", STUDY.edges.copy(order="C"))
        found = read_connectomes(path)
        assert isinstance(found.values, np.memmap)
        assert found.layout.n_nodes is None  # the order of the edges is never guessed
        digest = xxhash.xxh3_128_hexdigest(path.read_bytes())
        assert found.checksums == {"c.npy": f"xxh128:{digest}"}

    @pytest.mark.parametrize("subjects_axis", [0, 2])
    def test_as_many_subjects_as_nodes(self, tmp_path, subjects_axis):
        savemat(tmp_path / "c.mat", {"conn": np.moveaxis(STUDY.z, 0, subjects_axis)})
        np.testing.assert_array_equal(read_connectomes(tmp_path / "c.mat").values, STUDY.edges)

    def test_several_variables_need_a_choice(self, tmp_path):
        np.savez(path := tmp_path / "c.npz", rest=R, task=R)
        with pytest.raises(InputError, match=r"rest, task.*--variable"):
            read_connectomes(path)
        with pytest.raises(InputError, match="Did you mean 'rest'"):
            read_connectomes(path, variable="rst")

    def test_ids_must_fit(self, tmp_path):
        savemat(path := tmp_path / "c.mat", {"conn": R[:5], "subjects": cells(STUDY.ids[:4])})
        with pytest.raises(InputError, match="'subjects' has 4"):
            read_connectomes(path)
        np.save(path := tmp_path / "c.npy", R[:5])
        (tmp_path / "ids.txt").write_text("subject\na\nb\n")
        with pytest.raises(InputError, match="2 IDs for the 5"):
            read_connectomes(path, ids=tmp_path / "ids.txt")

    def test_conn_keeps_a_subject_without_data_and_refuses_an_unknown_source(self, tmp_path):
        z = np.moveaxis(STUDY.z, 0, 2).copy()
        z[:, :, 3] = np.nan
        savemat(path := tmp_path / "r.mat", {"Z": z, "names": cells(NAMES), "names2": cells(NAMES)})
        found = read_connectomes(path)
        assert found.ids is None
        assert list(np.flatnonzero(np.isnan(found.values).all(axis=1))) == [3]
        savemat(path, {"Z": z, "names": cells(NAMES), "names2": cells([*NAMES[1:], "CSF"])})
        with pytest.raises(InputError, match="'Insula_L'"):
            read_connectomes(path)

    def test_a_row_counter_is_neither_an_id_nor_an_edge(self, tmp_path):
        frame = pd.DataFrame(STUDY.edges).add_prefix("e")
        frame.to_csv(path := tmp_path / "c.csv")
        assert read_connectomes(path).id_source == "rows"
        frame.assign(subject=STUDY.ids).to_csv(path)
        found = read_connectomes(path)
        assert list(found.ids) == STUDY.ids
        np.testing.assert_array_equal(found.values, STUDY.edges)

    def test_a_triangle_of_square_length_is_no_netmat(self, tmp_path):
        np.savetxt(path := tmp_path / "c.txt", np.random.default_rng(0).normal(size=(5, 36)))
        assert read_connectomes(path, options=Options(edge_order="upper")).layout.n_nodes == 9

    @pytest.mark.parametrize("name", ["c.npy", "c.npz", "c.pkl"])
    def test_nothing_is_unpickled(self, tmp_path, name, monkeypatch):
        objects = np.array([R[0], None], object)
        save = {"c.npy": np.save, "c.npz": np.savez, "c.pkl": lambda p, x: x.dump(p)}[name]
        save(tmp_path / name, objects)
        monkeypatch.setattr(pickle, "load", lambda *_, **__: pytest.fail("unpickled"))
        with pytest.raises(InputError, match="pickle"):
            read_connectomes(tmp_path / name)

    @pytest.mark.parametrize("end", ["npy", "npz", "mat", "pconn.nii", "parquet", "xlsx", "csv"])
    @pytest.mark.parametrize("content", [b"", b"\x93\xff damaged" * 40])
    def test_a_damaged_file_is_named(self, tmp_path, end, content):
        (tmp_path / f"c.{end}").write_bytes(content)
        with pytest.raises(InputError, match=f"c.{end}"):
            read_connectomes(tmp_path / f"c.{end}")

    @pytest.mark.parametrize(
        ("shape", "message"),
        [((9, 91282, 91282), "91,282 nodes"), ((91282, 91282, 9), "91,282 nodes"),
         ((91282, 91282), "91,282 nodes"), ((10**8, 45), "100,000,000 subjects")],
    )  # fmt: skip
    def test_limits_are_checked_from_the_header(self, tmp_path, shape, message):
        with (tmp_path / "c.npy").open("wb") as file:
            header = {"shape": shape, "fortran_order": False, "descr": "<f8"}
            np.lib.format.write_array_header_1_0(file, header)
        save_mat73(tmp_path / "c.mat")
        with h5py.File(tmp_path / "c.mat", "r+") as file:
            huge = file.create_dataset("conn", shape[::-1], "f8", chunks=True)
            huge.attrs["MATLAB_class"] = np.bytes_("double")
        for name in ("c.npy", "c.mat"):
            with pytest.raises(InputError, match=message):
                read_connectomes(tmp_path / name)
