"""The same study in every layout gives the same edges, on the same regions and subjects."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from scipy.stats import ttest_ind

import cpmkit
from cpmkit.data.connectomes import align, as_connectomes
from cpmkit.data.ids import pair_ids
from cpmkit.errors import InputError
from cpmkit.io import read_connectomes, read_study
from cpmkit.options import Options
from tests.io.producers import NAMES, PLANTED, PRODUCERS, make_study

DATA = Path(__file__).parents[3] / "shared" / "data"
real_files = pytest.mark.skipif(not DATA.is_dir(), reason="the ABIDE files are not here")
STUDY = make_study()
QUICK = {"cv": 5, "n_repeats": 1, "n_permutations": 0, "audit": False}


def read(name, folder):
    (folder / "in").mkdir()
    source, arguments = PRODUCERS[name](STUDY, folder / "in")
    return read_study(source, STUDY.write_phenotypes(folder), "score", **arguments)


@pytest.mark.parametrize("name", PRODUCERS)
def test_edges_and_subjects(name, tmp_path):
    study = read(name, tmp_path)
    connectomes = study["connectomes"]
    assert list(connectomes.ids) == list(study["target"].index) == STUDY.ids
    np.testing.assert_array_equal(study["target"], STUDY.score)
    edges = align(connectomes, as_connectomes(STUDY.z, Options()).layout)
    np.testing.assert_allclose(edges, STUDY.edges, rtol=0, atol=1e-14)
    assert connectomes.layout.node_names in (None, tuple(NAMES))
    assert len(connectomes.checksums) == (3 if name.endswith("list_of_ids") else 2)


@pytest.mark.parametrize("name", PRODUCERS)
def test_predictions_and_planted_edge(name, tmp_path):
    atlas = pd.DataFrame({"name": NAMES})
    result = cpmkit.analyze(**read(name, tmp_path), atlas=atlas, **QUICK)
    expected = cpmkit.analyze(STUDY.z, pd.Series(STUDY.score, STUDY.ids), **QUICK)
    pd.testing.assert_frame_equal(result.predictions, expected.predictions, rtol=0, atol=1e-12)
    best = result.edges.loc[result.edges["r"].idxmax()]
    assert (best["node_a"], best["node_b"]) == PLANTED
    assert (best["name_a"], best["name_b"], best["selected"]) == ("Insula_R", "Vermis", 1)


@real_files
def test_abide_time_series_reproduce_their_edges():
    participants = DATA / "abide" / "participants.tsv"
    table = pd.read_csv(participants, sep="\t")
    for column in ("SUB_ID", "FILE_ID"):
        study = read_study(
            DATA / "files" / "timeseries", participants, "SEX", id_column=column, timeseries=True
        )
        connectomes = study["connectomes"]
        rows = pd.Index(table[column].astype(str)).get_indexer(list(connectomes.ids))
        assert list(table["SUB_ID"][rows]) == [50003, 50004, 50152]
        expected = np.load(DATA / "abide" / "edges.npy", mmap_mode="r")[rows]
        assert np.isnan(expected[1]).sum() == 115  # a constant region
        np.testing.assert_allclose(connectomes.values, expected, rtol=0, atol=1e-6)
        assert len(connectomes.absent) == len(table) - 3


@real_files
def test_every_abide_file_name_meets_its_subject():
    table = pd.read_csv(DATA / "abide" / "participants.tsv", sep="\t", dtype=str)
    names = list(table["FILE_ID"] + "_rois_aal")
    for column in ("SUB_ID", "FILE_ID"):
        assert pair_ids(names, table[column]) == dict(zip(names, table[column], strict=True))


@real_files
def test_abide_matrices():
    paths = sorted((DATA / "files" / "matrices").iterdir())
    expected = [np.loadtxt(path)[np.triu_indices(116, 1)] for path in paths]
    np.testing.assert_array_equal(read_connectomes(paths[0].parent).values, expected)


@real_files
def test_abide_file_that_is_cut_short():
    folders = [DATA / "files" / name for name in ("timeseries", "truncated")]
    with pytest.raises(InputError, match=r"Pitt_0050060_rois_aal.1D, line 76, has 40 .* 116"):
        read_connectomes(folders, timeseries=True)


@real_files
def test_abide_edges_in_the_wrong_order():
    with pytest.raises(InputError, match="--edge-order upper"):
        read_connectomes(DATA / "abide" / "edges.npy", options=Options(edge_order="matlab"))


@real_files
def test_the_nbs_example_has_its_forty_edges():
    folder = DATA / "files" / "nbs-example"
    study = read_study(folder / "matrices.mat", folder / "designMatrix.txt", "2")
    edges, second = study["connectomes"].values, study["target"].to_numpy(float) == 1
    matrices = loadmat(folder / "matrices.mat")["Mat"]
    np.testing.assert_array_equal(edges, matrices[np.triu_indices(74, 1)].T)
    assert np.sum(ttest_ind(edges[second], edges[~second]).statistic > 3.1) == 40


@real_files
def test_one_r_table_of_phenotypes_and_edges():
    path = DATA / "files" / "published" / "frontal2D.rda"
    study = read_study(path, path, "Group", covariates=["Age"], edge_columns="FAG.FAD:GRG.GRD")
    layout = study["connectomes"].layout
    assert (len(study["target"]), layout.n_nodes, layout.order) == (48, 28, "lower")
    joined = [".".join(layout.node_names[node] for node in pair) for pair in layout.pairs]
    assert joined == list(layout.feature_names)
