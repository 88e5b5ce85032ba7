import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.errors import InputError
from cpmkit.io import read_masks, write_viewer_files
from tests.io.producers import NAMES, PLANTED, make_study

STUDY = make_study()
QUICK = {"cv": 3, "n_repeats": 1, "n_permutations": 0, "audit": False, "threshold": 1e-6}
ATLAS = pd.DataFrame(
    {"name": [n.replace("_", " ") for n in NAMES], "x": range(8), "y": -2.5, "z": 3}
).assign(network=[*"AABBCCDD"])
BOTH_WAYS = [list(PLANTED), list(PLANTED[::-1])]


def ones(path, **arguments):
    matrix = np.loadtxt(path, **arguments)
    assert matrix.shape == (8, 8)
    return (np.argwhere(matrix == 1) + 1).tolist()


def test_the_planted_edge_is_in_every_export(tmp_path):
    write_viewer_files(cpmkit.analyze(STUDY.z, STUDY.score, atlas=ATLAS, **QUICK), tmp_path)
    masks = [tmp_path / f"bioimagesuite_{sign}.csv" for sign in ("positive", "negative")]
    assert ones(masks[0], delimiter=",") == ones(tmp_path / "brainnet_positive.edge") == BOTH_WAYS
    assert ones(masks[1], delimiter=",") == ones(tmp_path / "brainnet_negative.edge") == []
    nodes = [
        line.split() for line in (tmp_path / "brainnet_positive.node").read_text().splitlines()
    ]
    assert nodes[:2] == [
        ["0", "-2.5", "3", "1", "0", "Insula_L"],
        ["1", "-2.5", "3", "1", "1", "Insula_R"],
    ]
    assert (np.argwhere(read_masks(*masks)[0]) + 1).tolist() == BOTH_WAYS


def test_each_connectome_gets_its_own_files(tmp_path):
    result = cpmkit.analyze({"rest": STUDY.z, "../n back": -STUDY.z}, STUDY.score, **QUICK)
    paths = write_viewer_files(result, tmp_path)
    assert sorted(paths) == sorted(tmp_path.iterdir())
    assert ones(tmp_path / "1_rest_brainnet_positive.edge") == BOTH_WAYS
    assert ones(tmp_path / "2_-n-back_brainnet_negative.edge") == BOTH_WAYS
    assert ones(tmp_path / "2_-n-back_brainnet_positive.edge") == []


def test_features_without_nodes_have_no_files(tmp_path):
    assert write_viewer_files(cpmkit.analyze(STUDY.edges, STUDY.score, **QUICK), tmp_path) == []


def masks_from(folder, positive, negative):
    for name, text in (("p.txt", positive), ("n.txt", negative)):
        (folder / name).write_text(text.replace("/", "\n"))
    return read_masks(folder / "p.txt", folder / "n.txt")


def test_labelled_masks_meet_the_connectomes_by_label(tmp_path):
    mask = pd.DataFrame(0, NAMES, NAMES)
    mask.to_csv(tmp_path / "n.csv")
    mask.iloc[PLANTED[0] - 1, PLANTED[1] - 1] = 1
    order = np.roll(np.arange(8), 3)
    mask.iloc[order, order].to_csv(tmp_path / "p.csv")
    masks = read_masks(tmp_path / "p.csv", tmp_path / "n.csv")
    edges = cpmkit.apply(masks, [pd.DataFrame(z, NAMES, NAMES) for z in STUDY.z]).edges
    assert edges.query("selected != 0")[["node_a", "node_b"]].to_numpy().tolist() == BOTH_WAYS[:1]


def test_one_triangle_is_enough_and_the_diagonal_is_ignored(tmp_path):
    positive, negative = masks_from(tmp_path, "1 1 0/0 1 0/0 0 1", "nan 0 0/0 0 0/1 0 0")
    assert np.argwhere(positive).tolist() == [[0, 1], [1, 0]]
    assert np.argwhere(negative).tolist() == [[0, 2], [2, 0]]


@pytest.mark.parametrize(
    ("negative", "message"),
    [
        ("0 0/0 0", "3 regions, but .* has 2"),
        ("0 0 0.5/0 0 0/0.5 0 0", "nodes 1 and 3 is 0.5"),
        ("0 1 0/1 0 0/0 0 0", "Both masks hold the edge between nodes 1 and 2"),
        ("0 0 1/0 0 0/0 1 0", "not symmetric"),
    ],
)
def test_bad_masks(tmp_path, negative, message):
    with pytest.raises(InputError, match=message):
        masks_from(tmp_path, "0 1 0/1 0 0/0 0 0", negative)
