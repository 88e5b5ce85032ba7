"""In a table with a row for each subject, only edges are edges, and each keeps its nodes."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import ConnectivityMeasure

from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError
from cpmkit.io import read_connectomes
from cpmkit.options import Options
from tests.io.producers import NAMES, make_study

STUDY = make_study()
EDGES = pd.DataFrame(STUDY.edges).add_prefix("e")
AGE = np.round(30 + 10 * STUDY.score, 1)


def read(folder, frame, index=False, **how):
    frame.to_csv(folder / "c.csv", index=index)
    return read_connectomes(folder / "c.csv", **how)


def assert_edges(found):
    np.testing.assert_array_equal(found.values, STUDY.edges)


class TestColumns:
    def test_row_names_from_one_are_kept_for_the_pairing(self, tmp_path):
        found = read(tmp_path, EDGES.set_axis(range(1, 31)), index=True)
        assert (found.ids[:2], found.id_source) == (("1", "2"), "rows")
        assert_edges(found)

    @pytest.mark.parametrize("name", ["Unnamed: 0", "X", "e99"])
    @pytest.mark.parametrize("place", [0, 28])
    @pytest.mark.parametrize("numbers", [range(30), range(30, 0, -1), range(5, 95, 3)])
    def test_a_row_counter_is_no_edge(self, tmp_path, name, place, numbers):
        frame = EDGES.copy()
        frame.insert(place, name, numbers)
        assert_edges(read(tmp_path, frame, index=True))
        for table in (frame, frame.to_numpy()):
            with pytest.raises(InputError, match="numbers the subjects"):
                as_connectomes(table, Options())

    def test_streamline_counts_are_no_row_counters(self):
        counts = np.random.default_rng(0).poisson(12, (12, 20_000))
        assert as_connectomes(counts, Options()).values.shape == counts.shape

    def test_a_column_of_the_phenotypes_is_no_edge(self, tmp_path):
        frame = EDGES.assign(id=STUDY.ids, age=AGE)
        for chosen in (None, "*"):
            found = read(tmp_path, frame, phenotype_columns=["id", "Age"], edge_columns=chosen)
            assert_edges(found)
            assert "'age'" in found.notes[0]

    def test_whole_ages_in_the_first_column_are_no_ids(self, tmp_path):
        frame = EDGES.copy()
        frame.insert(0, "age", np.array(STUDY.numbers) + 1)
        with pytest.raises(InputError, match=r"'age'.*--id.*--edge-columns"):
            read(tmp_path, frame, phenotype_columns=["id", "age"])
        assert read(tmp_path, frame, phenotype_columns=["age"], edge_columns="e*").ids is None

    @pytest.mark.parametrize("stray", [AGE, ["f", "m"] * 15])
    def test_a_column_unlike_the_others_needs_a_decision(self, tmp_path, stray):
        with pytest.raises(InputError, match="--edge-columns"):
            read(tmp_path, EDGES.assign(other=stray))

    @pytest.mark.parametrize("chosen", ["e*", "e0:e27", "3:30", "e0:e9, e1?,e2?"])
    @pytest.mark.parametrize("end", ["csv", "csv.gz", "parquet", "xlsx", "dta"])
    def test_one_table_for_both(self, tmp_path, chosen, end):
        people = pd.DataFrame({"group": ["a", "b"] * 15, "age": AGE})
        frame = people.join(EDGES).assign(id=[f"p{i}" for i in STUDY.ids], note="fine")
        path = tmp_path / f"c.{end}"
        if end == "dta":
            frame.to_stata(path, write_index=False)
        else:
            save = {"parquet": frame.to_parquet, "xlsx": frame.to_excel}.get(end, frame.to_csv)
            save(path, index=False)
        found = read_connectomes(path, edge_columns=chosen, phenotype_columns=list(frame))
        np.testing.assert_allclose(found.values, STUDY.edges, atol=1e-15)
        assert list(found.ids) == list(frame["id"])

    @pytest.mark.parametrize("chosen", ["fc_*", "e0:e99", "e9:e0"])
    def test_a_choice_that_fits_no_column(self, tmp_path, chosen):
        with pytest.raises(InputError, match="no column"):
            read(tmp_path, EDGES, edge_columns=chosen)

    @pytest.mark.parametrize("separator", [" ", "\t"])
    def test_r_write_table(self, tmp_path, separator):
        frame = EDGES.assign(id=[f"p{i}" for i in STUDY.ids]).set_axis(list(map(str, range(1, 31))))
        frame.to_csv(path := tmp_path / "c.txt", sep=separator, index_label=False, quoting=2)
        assert_edges(found := read_connectomes(path))
        assert list(found.ids) == list(frame["id"])

    def test_a_row_of_totals_is_no_subject(self, tmp_path):
        with pytest.raises(InputError, match=r"'Total' .* no subject"):
            read(tmp_path, EDGES.assign(id=[*STUDY.ids[1:], "Total"]))

    def test_a_row_of_descriptions(self, tmp_path):
        frame = EDGES.assign(id=STUDY.ids).astype(object)
        described = pd.DataFrame([{name: f"Edge {name}, as Fisher z" for name in frame}])
        assert_edges(read(tmp_path, pd.concat([described, frame])))


PAIRS = list(combinations(range(8), 2))
BY_COLUMN = sorted(PAIRS, key=lambda pair: pair[::-1])
ORDERS = {
    "NumPy": PAIRS,
    "MATLAB": BY_COLUMN,
    "nilearn": [pair[::-1] for pair in BY_COLUMN],
    "alphabetical": sorted(PAIRS, key=lambda pair: [NAMES[node] for node in pair]),
    "with the diagonal": [(a, b) for a in range(8) for b in range(a + 1)],
    "whole": list(product(range(8), repeat=2)),
}


def named(pairs, pattern="{}.{}", nodes=NAMES, matrices=STUDY.z):
    return pd.DataFrame({pattern.format(nodes[a], nodes[b]): matrices[:, a, b] for a, b in pairs})


class TestNames:
    @pytest.mark.parametrize("order", ORDERS)
    @pytest.mark.parametrize("pattern", ["{}.{}", "{}_{}", "fc_rest_{}--{}", "{} to {}"])
    @pytest.mark.parametrize("claimed", [None, "upper"])
    def test_they_settle_the_order(self, tmp_path, order, pattern, claimed):
        frame = named(ORDERS[order], pattern)
        found = read(tmp_path, frame, options=Options(edge_order=claimed))
        nodes = np.array([NAMES.index(name) for name in found.layout.node_names])
        np.testing.assert_array_equal(found.values, STUDY.z[:, *nodes[found.layout.pairs].T])
        np.testing.assert_array_equal(found.values, frame[list(found.layout.feature_names)])
        assert order == "alphabetical" or list(nodes) == list(range(8))

    @pytest.mark.parametrize("pattern", ["{}_{}", "e{}_{}", "X{}.{}", "ROI_{}-ROI_{}"])
    @pytest.mark.parametrize("first", [0, 1])
    def test_numbered_nodes_are_put_in_order(self, pattern, first):
        frame = named(PAIRS, pattern, range(first, 9)).sample(frac=1, axis=1, random_state=0)
        assert_edges(as_connectomes(frame, Options()))

    def test_an_incomplete_set_of_pairs_stays_features(self):
        assert as_connectomes(named(PAIRS[:21]), Options()).layout.n_nodes is None

    def test_abcd_keeps_the_values_within_networks(self, tmp_path):
        networks = ["ad", "cgc", "ca", "dt", "dla", "fo", "n"]
        networks += ["rspltp", "sa", "smh", "smm", "vta", "vs"]
        matrices = np.random.default_rng(0).normal(0, 0.1, (30, 13, 13))
        pairs = product(range(13), repeat=2)
        frame = named(pairs, "rsfmri_c_ngd_{}_ngd_{}", networks, matrices + matrices.mT)
        found = read(tmp_path, frame.assign(src_subject_id=STUDY.ids))
        names = list(found.layout.feature_names)
        assert (len(names), found.layout.n_nodes) == (91, None)
        assert "rsfmri_c_ngd_dt_ngd_dt" in names
        np.testing.assert_array_equal(found.values, frame[names])


def series_in_networks(seed, n_nodes=20, n_subjects=40):
    rng = np.random.default_rng(seed)
    loadings = rng.normal(size=(3, n_nodes))
    return [
        rng.normal(size=(120, 3)) @ loadings + rng.normal(size=(120, n_nodes))
        for _ in range(n_subjects)
    ]


class TestOrder:
    @pytest.mark.parametrize("seed", range(3))
    @pytest.mark.parametrize("scale", [np.positive, np.arctanh])
    @pytest.mark.parametrize("producer", ["numpy", "matlab", "r", "nilearn"])
    def test_each_producer_and_the_wrong_one(self, seed, scale, producer):
        r = np.array([np.corrcoef(own.T) for own in series_in_networks(seed)])
        above = np.triu(np.ones((20, 20), bool), 1)
        walk = "C" if producer == "numpy" else "F"  # MATLAB and R go down the columns
        table = scale([own.ravel(walk)[above.ravel(walk)] for own in r])
        found = as_connectomes(table, Options(edge_order=producer))
        np.testing.assert_allclose(found.values, scale(r[:, *found.layout.pairs.T]))
        wrong = "lower" if producer == "numpy" else "upper"
        with pytest.raises(InputError, match=f"--edge-order {found.layout.order}"):
            as_connectomes(table, Options(edge_order=wrong))

    @pytest.mark.parametrize("kind", ["tangent", "covariance", "precision", "correlation"])
    def test_nilearn_vectors_that_keep_their_diagonal(self, kind):
        series = [own / own.std(axis=0) for own in series_in_networks(0, n_nodes=10)]
        kept, dropped = (
            ConnectivityMeasure(kind=kind, vectorize=True, discard_diagonal=d).fit_transform(series)
            for d in (False, True)
        )
        with pytest.raises(InputError, match=r"10-node.*--diagonal"):
            as_connectomes(kept, Options(edge_order="nilearn"))
        for table, diagonal in ((kept, True), (dropped, False)):
            found = as_connectomes(table, Options(edge_order="nilearn", diagonal=diagonal))
            np.testing.assert_array_equal(found.values, dropped)

    @pytest.mark.parametrize("order", ["upper", "lower"])
    def test_counts_that_fall_with_distance_have_no_diagonal(self, order):
        pairs = np.triu_indices(20, 1) if order == "upper" else np.tril_indices(20, -1)
        means = 5000 * 0.4 ** np.abs(np.subtract(*pairs))
        counts = np.random.default_rng(0).poisson(means, (30, len(means)))
        assert as_connectomes(counts, Options(edge_order=order)).layout.n_nodes == 20
