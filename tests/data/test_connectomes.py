import numpy as np
import pandas as pd
import pytest
from nilearn.connectome import sym_matrix_to_vec

from cpmkit.data import connectomes as module
from cpmkit.data.connectomes import align, as_connectomes
from cpmkit.errors import InputError
from cpmkit.options import Options

NAMES = list("abcdef")


def stack(n_subjects=4, n_nodes=6, seed=0):
    half = np.random.default_rng(seed).uniform(-0.4, 0.4, (n_subjects, n_nodes, n_nodes))
    return half + half.transpose(0, 2, 1)


def upper(matrices):
    return np.array([matrix[np.triu_indices(len(matrix), 1)] for matrix in matrices])


def read(connectomes, **options):
    return as_connectomes(connectomes, Options(**options))


def with_diagonal(matrices, value):
    return np.where(np.eye(matrices.shape[1], dtype=bool), value, matrices)


def labelled(matrices, order=range(6)):
    return [pd.DataFrame(m, NAMES, NAMES).iloc[list(order), list(order)] for m in matrices]


SHAPES = {
    "subjects first": lambda m: m,
    "subjects last": lambda m: np.moveaxis(m, 0, 2),
    "list": list,
    "nested lists": lambda m: m.tolist(),
    "lower triangle": np.tril,
    "upper triangle": np.triu,
    "lower triangle, subjects last": lambda m: np.moveaxis(np.tril(m), 0, 2),
    "NaN above": lambda m: np.where(np.tri(6, dtype=bool), m, np.nan),
    "infinite diagonal": lambda m: with_diagonal(m, np.inf),
    "NaN diagonal": lambda m: with_diagonal(m, np.nan),
    "labelled in several orders": lambda m: labelled(m[:1]) + labelled(m[1:], [3, 1, 0, 5, 4, 2]),
    "rows in another order": lambda m: [frame.iloc[::-1] for frame in labelled(m)],
}


@pytest.mark.parametrize("n_subjects", [4, 6])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_of_matrices_gives_the_same_edges(shape, n_subjects):
    matrices = stack(n_subjects)
    found = read(SHAPES[shape](matrices))
    np.testing.assert_array_equal(found.values, upper(matrices))
    assert (found.layout.n_nodes, found.layout.order) == (6, "upper")


@pytest.mark.parametrize("diagonal", [False, True])
def test_nilearn_vectors_land_on_the_right_pairs(diagonal):
    matrices = stack()
    vectors = sym_matrix_to_vec(with_diagonal(matrices, 1), discard_diagonal=not diagonal)
    found = read(vectors, edge_order="lower", diagonal=diagonal)
    first, second = found.layout.pairs.T
    np.testing.assert_array_equal(found.values, matrices[:, first, second])


def test_an_undeclared_diagonal_is_not_taken_for_one_more_node():
    with pytest.raises(InputError, match="diagonal=True"):
        read(sym_matrix_to_vec(with_diagonal(stack(), 1)), edge_order="lower")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mapped_table_is_not_copied(dtype, tmp_path):
    np.save(tmp_path / "edges.npy", upper(stack()).astype(dtype))
    mapped = np.load(tmp_path / "edges.npy", mmap_mode="r")
    found = read(mapped, edge_order="upper")
    assert np.shares_memory(found.values, mapped)
    assert read(found) is found
    assert align(found, found.layout) is found.values


def test_missing_values_are_counted_across_chunks(monkeypatch):
    monkeypatch.setattr(module, "SCAN_BYTES", 200)
    rng = np.random.default_rng(0)
    table = np.where(rng.random((30, 15)) < 0.05, np.nan, 3e38).astype(np.float32)
    by_row, by_edge = read(table).missing
    np.testing.assert_array_equal(by_row, np.isnan(table).sum(axis=1))
    np.testing.assert_array_equal(by_edge, np.isnan(table).sum(axis=0))


def test_large_counts_and_masks_survive():
    assert read(np.full((2, 3), 2**24 + 1)).values[0, 0] == 2**24 + 1
    assert read(np.ma.masked_equal([[1.0, 2, 3], [4, 5, 6]], 5)).missing[0].tolist() == [0, 1]


def test_infinity_names_subject_and_edge():
    matrices = stack()
    matrices[2, 1, 4] = matrices[2, 4, 1] = -np.inf
    with pytest.raises(InputError, match=r"subject 2, .* nodes 2 and 5"):
        read(matrices)
    with pytest.raises(InputError, match=r"subject y, .* nodes 2 and 5"):
        read(pd.DataFrame(upper(matrices), list("wxyz")), edge_order="upper")


def test_asymmetric_matrices_are_averaged_or_kept_on_request():
    matrices = np.random.default_rng(0).normal(size=(4, 6, 6)) * 1e-9
    with pytest.raises(InputError, match=r"average.*keep"):
        read(matrices)
    mean = upper(matrices + matrices.transpose(0, 2, 1)) / 2
    np.testing.assert_array_equal(read(matrices, asymmetric="average").values, mean)
    kept = read(matrices, asymmetric="keep")
    np.testing.assert_array_equal(kept.values, matrices[:, *kept.layout.pairs.T])
    np.testing.assert_array_equal(
        read(np.tril(matrices), asymmetric="average").values, upper(matrices.transpose(0, 2, 1))
    )


def test_fisher_z_is_applied_once_and_leaves_the_input_alone():
    matrices, table = with_diagonal(stack(), 1), upper(stack())
    for source in (matrices, table, read(table), {"rest": table}):
        found = read(read(source, fisher_z=True), fisher_z=True)
        np.testing.assert_allclose(found.values, np.arctanh(upper(stack())))


def test_several_connectomes_are_matched_by_subject():
    rest, task = (pd.DataFrame(upper(stack(seed=seed)), list("wxyz")) for seed in (0, 1))
    found = read({"rest": rest, "task": task.loc[["z", "w", "x"]]}, edge_order="upper")
    np.testing.assert_array_equal(found.values[[0, 1, 3]], np.hstack([rest, task])[[0, 1, 3]])
    assert found.left_out == {2: "no task connectome"}
    assert found.layout.connectome_names == ("rest", "task")


@pytest.mark.parametrize(
    ("connectomes", "options", "message"),
    [
        (np.ones((4, 4, 4)), {}, "which axis"),
        (np.ones((3, 4, 5)), {}, "no square"),
        (np.ones(10), {}, "shape"),
        (stack()[0], {}, "single symmetric"),
        ([np.ones((20, 20)), np.ones((19, 19))], {}, "19 nodes in subject 1, but 20"),
        (np.ones((3, 11)), {"edge_order": "upper"}, "11 columns"),
        (np.ones((3, 10)), {"diagonal": True}, "edge_order"),
        (np.full((3, 10), 1.0), {"fisher_z": True}, "between −1 and 1"),
        (pd.DataFrame({"id": ["a", "b"], "edge": [1, 2]}), {}, "index"),
        (np.ones((3, 10), complex), {}, "not real numbers"),
        ([[1, 2], [3]], {}, "not real numbers"),
        ([[[1, 2], [3]]], {}, "not real numbers"),
        ([], {}, "0 subjects"),
        ("edges.npy", {}, "read_connectomes"),
        ({"a": stack(), "b": stack(5)}, {}, "number of subjects"),
        ({"a": stack(), "b": stack(4, 7)}, {}, "7 nodes in 'b', but 6"),
        (np.broadcast_to(0, (10**7, 10**5)), {}, "10,000,000 subjects"),
        (np.broadcast_to(0, (9, 10**5, 10**5)), {}, "100,000 nodes"),
    ],
)
def test_bad_connectomes_are_refused(connectomes, options, message):
    with pytest.raises(InputError, match=message):
        read(connectomes, **options)


@pytest.mark.parametrize("asymmetric", [None, "keep"])
def test_align_reorders_nodes_and_connectomes_by_label(asymmetric):
    rest, task = stack(), stack(seed=1)
    if asymmetric:
        rest = rest + np.tri(6)
    order = [3, 1, 0, 5, 4, 2]
    known = read({"rest": labelled(rest), "task": labelled(task)}, asymmetric=asymmetric)
    new = read({"task": labelled(task, order), "rest": labelled(rest)}, asymmetric=asymmetric)
    np.testing.assert_array_equal(align(new, known.layout), known.values)


def test_align_translates_edge_orders_and_feature_names():
    lower = read(sym_matrix_to_vec(stack(), discard_diagonal=True), edge_order="lower")
    np.testing.assert_array_equal(align(lower, read(stack()).layout), upper(stack()))
    np.testing.assert_array_equal(align(read(stack()), lower.layout), lower.values)
    np.testing.assert_array_equal(align(read(lower.values), lower.layout), lower.values)
    table = pd.DataFrame(stack()[0, :4], columns=NAMES)
    np.testing.assert_array_equal(align(read(table[NAMES[::-1]]), read(table).layout), table)


@pytest.mark.parametrize(
    ("new", "known", "message"),
    [
        (upper(stack()), stack(), "edge_order"),
        (stack(), upper(stack()), "edge_order"),
        (stack(4, 7), stack(), "7 nodes in the new connectomes, but 6"),
        (np.ones((2, 9)), np.ones((2, 8)), "9 edges in the new connectomes, but 8"),
        (
            [labelled(stack())[0].rename(str.upper).rename(columns=str.upper)],
            labelled(stack()),
            "'A'",
        ),
        (stack(), {"rest": stack(), "task": stack()}, "'rest', 'task'"),
    ],
)
def test_align_refuses_other_nodes(new, known, message):
    with pytest.raises(InputError, match=message):
        align(read(new), read(known).layout)


def test_the_chance_means_of_z_scores_contradict_no_edge_order():
    rng = np.random.default_rng(0)
    for _ in range(300):
        scans = rng.normal(size=(60, 435)) + rng.normal(size=(30, 435)).repeat(2, axis=0)
        edges = scans * rng.uniform(0.5, 1)
        assert as_connectomes(edges, Options(edge_order="upper")).layout.n_nodes == 30
