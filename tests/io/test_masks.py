"""Published masks, as their authors save them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.io import loadmat, savemat

import cpmkit
from cpmkit import InputError
from cpmkit.cli import main
from cpmkit.io import read_masks

SACPM = Path(__file__).parents[3] / "shared/data/files/published/saCPM.mat"
DRAWS = np.triu(np.random.default_rng(0).choice([-1, 0, 0, 1], (8, 8)), 1)
SIGNS = DRAWS + DRAWS.T
UP, DOWN, NEITHER = SIGNS > 0, SIGNS < 0, np.zeros((8, 8), bool)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    savemat("two.mat", {"up": UP, "down": DOWN * 1.0, "fit": [1.0, 2.0]})
    savemat("struct.mat", {"cpm": {"up": UP, "down": DOWN, "n": 30}})
    savemat("one.mat", {"cpm": {"mask": UP, "n": 30}, "fit": [1.0, 2.0]})
    savemat("sparse.mat", {"up": sparse.csc_matrix(UP * 1.0)})
    np.savez("two.npz", up=UP, down=-1 * DOWN)
    np.savetxt("signed.txt", DRAWS)
    np.save("often.npy", np.where(UP, np.float32(0.9), np.float32(0.2)))
    np.save("folds.npy", np.where(DOWN, 10, 8))
    np.save("vector.npy", UP[np.triu_indices(8, 1)][None])


@pytest.mark.parametrize(
    ("sources", "cutoff", "expected"),
    [
        (["two.mat:up", "two.mat:down"], None, [UP, DOWN]),
        (["struct.mat:cpm.up", "struct.mat:cpm.down"], None, [UP, DOWN]),
        (["two.npz:up", "two.npz:down"], None, [UP, DOWN]),
        (["signed.txt"], None, [UP, DOWN]),
        (["one.mat"], None, [UP, NEITHER]),
        (["sparse.mat"], None, [UP, NEITHER]),
        ([None, "two.mat:down"], None, [NEITHER, DOWN]),
        ([None, "two.npz:down"], None, [NEITHER, DOWN]),
        (["often.npy"], 0.9, [UP, NEITHER]),
        ([None, "folds.npy"], 9, [NEITHER, DOWN]),
    ],
)
def test_masks_are_read(sources, cutoff, expected):
    np.testing.assert_array_equal(read_masks(*sources, cutoff=cutoff), expected)


@pytest.mark.parametrize(
    ("sources", "cutoff", "message"),
    [
        (["two.mat"], None, "up, down. Name each mask as two.mat:VARIABLE"),
        (["struct.mat", "struct.mat"], None, "cpm.up, cpm.down"),
        (["two.mat:upp"], None, "Did you mean 'up'"),
        (["often.npy"], None, "--mask-cutoff"),
        (["often.npy"], 90, "largest value is 0.9"),
        (["often.npy"], 0, "above 0"),
        (["two.npz:down", "two.npz:up"], None, "positive mask first"),
        (["two.mat:up", "signed.txt"], None, "both networks alone"),
        (["vector.npy"], None, "1 × 28 numbers. A mask is one square matrix"),
        (["absent.mat:up"], None, "no file absent.mat"),
        ([None, None], None, "no mask"),
    ],
)
def test_unclear_masks_are_refused(sources, cutoff, message):
    with pytest.raises(InputError, match=message):
        read_masks(*sources, cutoff=cutoff)


def strength_by_command(words, n_nodes):
    """The matrices that the command was given, and what it predicted from them."""
    values = np.random.default_rng(1).normal(size=(12, n_nodes, n_nodes))
    np.save("scans.npy", matrices := values + values.swapaxes(1, 2))
    assert main(["apply", *words, "--out", "out", "--no-report"]) == 0
    predictions = cpmkit.load("out").predictions
    return matrices, predictions.query("model == 'connectome' and network == 'both'")["predicted"]


@pytest.mark.parametrize(
    ("words", "signs"),
    [
        ("--masks two.mat:up two.mat:down scans.npy", SIGNS),
        ("scans.npy --masks two.mat:up two.mat:down", SIGNS),
        ("--masks two.mat:up scans.npy", UP),
        ("scans.npy --masks signed.txt", SIGNS),
        ("--masks none folds.npy --mask-cutoff 9 scans.npy", -1 * DOWN),
    ],
)
def test_the_command_line_takes_one_mask_or_two(words, signs):
    matrices, found = strength_by_command(words.split(), 8)
    np.testing.assert_allclose(found, (matrices * signs).sum(axis=(1, 2)) / 2, atol=1e-5)


@pytest.mark.skipif(not SACPM.is_file(), reason="the published model is not here")
def test_the_sustained_attention_model_applies_as_saved():
    names = ["high_attention_mask", "low_attention_mask"]
    matrices, found = strength_by_command(
        ["--masks", *(f"{SACPM}:{name}" for name in names), "scans.npy"], 268
    )
    selected = cpmkit.load("out").edges["selected"]
    assert ((selected == 1).sum(), (selected == -1).sum()) == (757, 630)
    high, low = (loadmat(SACPM)[name].astype(float) for name in names)
    np.testing.assert_allclose(found, np.triu(matrices * (high - low)).sum(axis=(1, 2)), atol=1e-4)


def test_masks_are_externally_valid_only_in_a_cohort_known_to_be_new():
    cohort = cpmkit.simulate.cohort(80, 12, true_r2=0.6)
    trained = cpmkit.analyze(cohort.connectomes, cohort.target, n_permutations=0, audit=False)
    cpmkit.io.write_viewer_files(trained, "export")
    exported = [f"export/bioimagesuite_{sign}.csv" for sign in ("positive", "negative")]
    np.savez("bare.npz", *read_masks(*exported))

    def is_valid(subjects, *words):
        np.save("scans.npy", subjects.connectomes)
        np.savetxt("people.csv", subjects.target, header="target", comments="")
        study = ["scans.npy", "--phenotypes", "people.csv", "--target", "target"]
        flags = ["--out", "out", "--overwrite", "--no-report", "--n-permutations", "99"]
        assert main(["apply", *study, *flags, "--masks", *words]) == 0
        return cpmkit.load("out").audit["claims"]["external_validity"]["supported"]

    new = cohort.population.draw(80, random_state=1)
    assert is_valid(new, *exported)
    assert not is_valid(cohort, *exported)
    assert not is_valid(new, "bare.npz:arr_0", "bare.npz:arr_1")
    assert is_valid(new, "bare.npz:arr_0", "bare.npz:arr_1", "--new-cohort")
