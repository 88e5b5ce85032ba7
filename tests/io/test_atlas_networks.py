import nibabel
import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit import simulate
from cpmkit.cli import main
from cpmkit.errors import InputError
from cpmkit.io import load_atlas

TABLE = pd.DataFrame(
    {
        "name": ["a", "b", "c", "d"],
        "x": [-10, 10, 22, 40],
        "y": 0,
        "z": 0,
        "network": ["one", "one", "two", "two"],
        "Big Lobe": ["front", None, "back", "front"],
    }
)


def image(path, labels, step):
    """Slabs along x, which starts at 20 mm and falls."""
    affine = np.diag([-step, step, step, 1.0])
    affine[:3, 3] = 20, -step, -step
    volume = np.tile(np.array(labels, np.int16)[:, None, None, None], (1, 3, 3, 1))
    nibabel.save(nibabel.Nifti1Image(volume, affine), path)
    return path


@pytest.fixture
def halves(tmp_path):
    return image(tmp_path / "halves.nii.gz", [7] * 10 + [2] * 10, 2)


def test_any_column_gives_the_networks(tmp_path):
    TABLE.to_csv(tmp_path / "atlas.csv", index=False)
    for atlas in (TABLE, tmp_path / "atlas.csv"):
        networks = load_atlas(atlas, networks="big_lobe").regions["network"]
        assert list(networks) == ["front", "Unassigned", "back", "front"]


def test_centres_take_the_nearest_label_within_reach(halves, tmp_path):
    networks = load_atlas(TABLE, networks=halves).regions["network"]
    assert list(networks) == ["Network 2", "Network 7", "Network 7", "Unassigned"]
    (tmp_path / "halves.tsv").write_text("index\tname\n7\tEast\n2\tWest\n")
    assert list(load_atlas(TABLE, networks=halves).regions["network"])[:2] == ["West", "East"]


def test_the_regions_of_an_image_vote_with_their_voxels(tmp_path):
    # Region 1 lies at both ends, so its centre is in the other network.
    atlas = image(tmp_path / "atlas.nii", [1, 1, 5, 5, 5, 5, 5, 5, 1, 1], 4)
    rings = image(tmp_path / "rings.nii", [3] * 4 + [4] * 12 + [3] * 4, 2)
    assert list(load_atlas(atlas, networks=rings).regions["network"]) == ["Network 3", "Network 4"]


def test_networks_that_cannot_serve_are_refused(halves):
    for atlas, networks, cause in [
        (TABLE, "big lobes", "no column 'big lobes'.*Big Lobe"),
        (TABLE, "y", "number 1, and 2 to 60"),
        ([f"r{i}" for i in range(61)], "name", "number 61"),
        (TABLE[["name"]], halves, "no positions"),
        (TABLE, "absent.nii", "no file absent.nii"),
    ]:
        with pytest.raises(InputError, match=cause):
            load_atlas(atlas, networks=networks)


def test_the_flag_reaches_the_result_and_its_settings(halves, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = simulate.cohort(40, 12)
    np.save("edges.npy", data.connectomes)
    pd.DataFrame({"score": data.target}).to_csv("people.csv", index=False)
    TABLE.sample(12, replace=True, random_state=0).to_csv("atlas.csv", index=False)
    command = "run edges.npy --phenotypes people.csv --target score --pair-by-order --no-report "
    command += "--n-permutations 20 --cv 3 --n-repeats 1 --networks halves.nii.gz --out"
    assert main([*command.split(), "lacking"]) != 0
    assert main([*command.split(), "out", "--atlas", "atlas.csv"]) == 0
    tables = cpmkit.load("out").diagnostics
    assert "Network 7" in set(tables["lesions"]["network"]) & set(tables["enrichment"]["network_a"])
    assert str(halves) in (tmp_path / "out" / "study.toml").read_text()
