import hashlib
import json
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import requests

from cpmkit.errors import InputError
from cpmkit.io import load_atlas
from cpmkit.io.atlases import named as named_atlases

SHARED = Path(__file__).parents[3] / "shared" / "data" / "atlases"
TEXT = "name,x,y,z,network\nInsula L,-35.5,6,3,Salience\nCuneus R,13.25,-79,28,Visual\n"
EXPECTED = {
    "name": ["Insula L", "Cuneus R"],
    "x": [-35.5, 13.25],
    "y": [6, -79],
    "z": [3, 28],
    "network": ["Salience", "Visual"],
}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """No test reaches for a real address, or touches the user's own cache."""

    send = requests.Session.send

    def refuse(session, request, **options):
        if request.url.startswith("http://127.0.0.1:"):  # the `site` below
            return send(session, request, **options | {"proxies": {}})
        raise requests.ConnectionError("offline")

    monkeypatch.setattr(requests.Session, "send", refuse)
    monkeypatch.setattr("time.sleep", lambda _: None)
    monkeypatch.setenv("CPMKIT_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("NILEARN_DATA", str(tmp_path / "nilearn"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def load(folder, text):
    (folder / "atlas.csv").write_bytes(text.encode())
    return load_atlas(folder / "atlas.csv").regions


def save_labels(path, labels=(7, 3)):
    """The first label centred on (-8, -9, -10) mm, and the second on (-4, -4, -4)."""
    volume = np.zeros((4, 4, 4), np.int16)
    volume[:3, :2, 0], volume[3, 3, 3] = labels
    affine = nibabel.affines.from_matvec(2 * np.eye(3), [-10, -10, -10])
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(volume, affine).to_filename(path)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n\r\n"),
        "My atlas\n" + TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace("name,x,y,z,network", "Region , MNI_X,MNI_Y,MNI_Z,Network Name"),
        TEXT.replace("name,x,y,z,network", "label,x.mni,y.mni,z.mni,yeo7").replace(",", "\t"),
        TEXT.replace("name,x,y,z", "ROI Name,R,A,S"),
    ],
)
def test_tables(tmp_path, text):
    assert load(tmp_path, text).to_dict("list") == EXPECTED


def test_frames_and_workbooks(tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    for source in (frame, frame.set_index("name").rename_axis(None), tmp_path / "a.xlsx"):
        assert load_atlas(source).regions.to_dict("list") == EXPECTED


def test_a_plain_list_of_names(tmp_path):
    assert list(load(tmp_path, "Insula L\nCuneus R\n")["name"]) == EXPECTED["name"]


def test_schaefer_labels_name_their_network_and_background_is_no_region(tmp_path):
    text = "ROI Label,ROI Name\n0,Background\n1,7Networks_LH_Vis_1\n2,17Networks_RH_ContA_IPS_2\n"
    regions = load(tmp_path, text)
    assert (list(regions["id"]), list(regions["network"])) == (["1", "2"], ["Vis", "ContA"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT.replace("-79", "far"), "'y', line 3 .* 'far'"),
        (TEXT.replace("-79", ""), "'y', line 3 .* empty"),
        ("#DIV/0!,6,3,\n13,-79,28,\n1,2,3,\n", "'x', line 1 .* '#DIV/0!'"),
        (TEXT.replace(",z,", ",depth,"), "no column z"),
        (TEXT.replace("Visual", "salience"), "'salience'.*'Salience'"),
        (TEXT.split("\n", 1)[1], "no column of region names"),
    ],
)
def test_bad_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_label_image_and_its_table(tmp_path):
    save_labels(path := tmp_path / "atlas_dseg.nii.gz")
    regions = load_atlas(path).regions
    assert regions[["x", "y", "z"]].to_numpy().tolist() == [[-4, -4, -4], [-8, -9, -10]]
    assert list(regions["name"]) == ["3", "7"]
    (tmp_path / "atlas_dseg.tsv").write_text("index\tname\n7\tPons\n3\tVermis\n9\tGone\n")
    assert list(load_atlas(path).regions["name"]) == ["Vermis", "Pons"]


@pytest.mark.parametrize("volume", [np.full((2, 2, 2), 1.5), np.ones((2, 2, 2, 3))])
def test_images_without_labels(tmp_path, volume):
    nibabel.Nifti1Image(volume, np.eye(4)).to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match="label"):
        load_atlas(tmp_path / "a.nii")


def test_shipped_atlases_are_in_nilearns_order():
    from nilearn import datasets

    for name, size, atlas in (
        ("Power", 264, datasets.fetch_coords_power_2011()),
        ("dosenbach", 160, datasets.fetch_coords_dosenbach_2010()),
        ("seitzman", 300, datasets.fetch_coords_seitzman_2018()),
        ("seitzman-published", 300, datasets.fetch_coords_seitzman_2018(ordered_regions=False)),
    ):
        regions = load_atlas(name).regions
        assert len(regions) == size
        np.testing.assert_array_equal(regions[[*"xyz"]], atlas["rois"][[*"xyz"]])
        assert list(regions.get("network", ())) == list(atlas.get("networks", ()))


def test_schaefer_and_aal_come_from_nilearns_folder(tmp_path):
    start = tmp_path / "nilearn" / "schaefer_2018" / "Schaefer2018_200Parcels_17Networks_order"
    save_labels(Path(f"{start}_FSLMNI152_1mm.nii.gz"), (1, 2))
    rows = "1\t17Networks_LH_VisCent_1\t1\t2\t3\t0\n2\t17Networks_RH_DefaultA_1\t4\t5\t6\t0\n"
    Path(f"{start}.txt").write_text(rows)
    regions = load_atlas("schaefer200-17").regions
    assert (list(regions["network"]), list(regions["x"])) == (["VisCent", "DefaultA"], [-8, -4])

    folder = tmp_path / "nilearn" / "aal_SPM12" / "aal" / "atlas"
    save_labels(folder / "AAL.nii", (2002, 2001))
    label = "<label><index>{}</index><name>Precentral_{}</name></label>".format
    (folder / "AAL.xml").write_text(f"<atlas>{label(2001, 'L')}{label(2002, 'R')}</atlas>")
    regions = load_atlas("aal").regions
    assert (list(regions["name"]), list(regions["x"])) == (
        ["Precentral_L", "Precentral_R"],
        [-4, -8],
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [("schaefer100", "could not download"), ("shen268", "CPMKIT_DATA"), ("shenn", "'shen268'")],
)
def test_names_that_cannot_be_had(name, message):
    with pytest.raises(InputError, match=message):
        load_atlas(name)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that a local server offers in place of the Shen atlas's address."""
    (folder := tmp_path / "site" / "atlases").mkdir(parents=True)
    handler = partial(SimpleHTTPRequestHandler, directory=folder.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(named_atlases, "SHEN_URL", f"http://127.0.0.1:{server.server_port}/")
        yield folder.parent
        server.shutdown()


def test_shen_is_verified_and_downloaded_once(site, tmp_path, monkeypatch):
    legend = [{"labels": {"2": "R-Insula"}}, {}, {}, {}, {"labels": {"5": "Motor"}}]
    files = {
        "shen.json": {"rois": [{"x": 1.5, "y": 2, "z": 3, "attr": [2, 0, 0, 0, 5]}]},
        "atlases/humanmni.json": {"labels": {"data": legend}},
    }
    for name, content in files.items():
        (site / name).write_text(json.dumps(content))
    with pytest.raises(InputError, match="does not match the known hash"):
        load_atlas("shen268")
    assert not list((tmp_path / "cache").iterdir())

    digests = {name: hashlib.sha256((site / name).read_bytes()).hexdigest() for name in files}
    monkeypatch.setattr(named_atlases, "SHEN_SHA256", digests)
    expected = [["R-Insula 1", 1.5, 2, 3, "Motor"]]
    assert load_atlas("shen268").regions.to_numpy().tolist() == expected
    (site / "shen.json").unlink()
    (tmp_path / "cache" / "humanmni.json").write_text("damaged")
    assert load_atlas("shen268").regions.to_numpy().tolist() == expected


@pytest.mark.skipif(not SHARED.is_dir(), reason="the Shen atlas is not here")
def test_the_real_shen_files_have_the_pinned_checksums(site):
    for name in named_atlases.SHEN_SHA256:
        (site / name).write_bytes((SHARED / Path(name).name).read_bytes())
    columns = ["x", "y", "z", "network"]
    expected = pd.read_csv(SHARED / "shen268.tsv", sep="\t")[columns]
    assert load_atlas("shen268").regions[columns].to_dict("list") == expected.to_dict("list")


def test_a_list_of_names_is_an_atlas():
    assert load_atlas(np.array(["Insula", "Cuneus"])).regions["name"].tolist() == [
        "Insula",
        "Cuneus",
    ]
    with pytest.raises(InputError, match="list of region names"):
        load_atlas(268)


POSITIONS = {axis: EXPECTED[axis] for axis in "xyz"}
NAMED = {"name": ["Insula_L", "Cuneus_R"], "id": ["1", "2"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-35.5 6 3\n13.25 -79  28\n", {"name": ["1", "2"], **POSITIONS}),
        ("-35,5;6;3\r\n13,25;-79;28\r\n", {"name": ["1", "2"], **POSITIONS}),
        ("# z y x\n3 6 -35.5\n28 -79 13.25\n", {"name": ["1", "2"], **POSITIONS}),
        ("# Region names\nRegion 1\nRegion 2\n", {"name": ["Region 1", "Region 2"]}),
        (
            "Pole\nGyrus, anterior\nVermis 1 2\n",
            {"name": ["Pole", "Gyrus, anterior", "Vermis 1 2"]},
        ),
        ("1\tInsula_L\n2\tCuneus_R\n", NAMED),
        ("#No. Name\tR G B A\n0 Unknown 0 0 0 0\n1 Insula_L 9 8 7 0\n2 Cuneus_R 1 2 3 0", NAMED),
        (
            "# Licence\n\n0 ??? Unknown 0 0 0 0\n1 L.IN Insula_L 9 8 7 255\n"
            "1 L.IN Old_Insula 9 8 7 255\n2 R.CU Cuneus_R 1 2 3 255\n",
            NAMED | {"alias": ["L.IN", "R.CU"]},
        ),
        ("region,roi,index\nCortex,Insula_L,1\nCortex,Cuneus_R,2\n", NAMED),
        (
            ",x,y,z\nInsula L,-35.5,6,3\nCuneus R,13.25,-79,28\n",
            POSITIONS | {"name": EXPECTED["name"]},
        ),
        (
            "label,R,G,B,A,coor.x,coor.y,coor.z,community_yeo\nmedial_wall,,,,,,,,\n"
            "Insula L,1,2,3,0,-35.5,6,3,Salience\nmedial_wall,,,,,,,,\n"
            "Cuneus R,1,2,3,0,13.25,-79,28,Visual\n",
            EXPECTED,
        ),
        (
            "x,y,z,mni_x,mni_y,mni_z\n1,2,3,-35.5,6,3\n4,5,6,13.25,-79,28\n",
            {"name": ["1", "2"], **POSITIONS},
        ),
    ],
)
def test_the_forms_of_other_programs(tmp_path, text, expected):
    assert load(tmp_path, text).to_dict("list") == expected


@pytest.mark.parametrize(
    "text",
    ["1 -35 6 3\n2 13 -79 28\n", "Insula -35 6 3\nCuneus 13 -79 28\n", "-35 6 3\n13 -79\n1 2 3\n"],
)
def test_columns_of_unknown_meaning_never_become_names(tmp_path, text):
    with pytest.raises(InputError, match="no column of region names"):
        load(tmp_path, text)


def test_brainnet_nodes(tmp_path):
    text = "#four\n-1\t2\t3\t1\t.5\tA.L\n4 5 6 1 1 -\n7 8 9 2 1 C\n1 1 1 2 1 D E\n"
    (path := tmp_path / "a.node").write_text(text)
    regions = load_atlas(path).regions
    assert regions.iloc[0].tolist() == ["A.L", -1, 2, 3, "Module 1"]
    assert list(regions["name"]) == ["A.L", "2", "C", "D E"]
    path.write_text(text.replace("9 2", "9 2.5"))
    assert "network" not in load_atlas(path).regions
    path.write_text(text.replace(" C", ""))
    with pytest.raises(InputError, match="Line 4"):
        load_atlas(path)


def test_another_encoding_is_named(tmp_path):
    (path := tmp_path / "a.txt").write_text("Pôle\nCunéus\n", encoding="cp1252")
    with pytest.raises(InputError, match="encoding"):
        load_atlas(path)
    assert list(load_atlas(path, encoding="cp1252").regions["name"]) == ["Pôle", "Cunéus"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda xyz: xyz + 200, "outside a head"),
        (lambda xyz: (xyz + 50) / 2, "count voxels"),
        (lambda xyz: xyz * [-1, -1, 1], "named left have a positive x"),
    ],
)
def test_positions_outside_mni_space(change, message):
    xyz = np.random.default_rng(0).uniform(-40, 40, (20, 3))
    table = pd.DataFrame(xyz, columns=[*"xyz"])
    table["name"] = [f"Area{n}_{'L' if x < 0 else 'R'}" for n, x in enumerate(table["x"])]
    assert len(load_atlas(table).regions) == 20
    table[[*"xyz"]] = change(xyz)
    with pytest.raises(InputError, match=message):
        load_atlas(table)


@pytest.mark.parametrize(
    ("affine", "message"),
    [(None, "which side is left"), (nibabel.affines.from_matvec(np.eye(3), [180, 216, 0]), "head")],
)
def test_images_outside_mni_space(tmp_path, affine, message):
    nibabel.Nifti1Image(np.ones((2, 2, 2), np.int16), affine).to_filename(tmp_path / "a.nii")
    with pytest.raises(InputError, match=message):
        load_atlas(tmp_path / "a.nii")


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real atlases are not here")
@pytest.mark.parametrize(
    ("name", "size", "first"),
    [
        ("nbs-example/COG.txt", 74, ["1", 38, -6, 50]),
        ("nbs-example/nodeLabels.txt", 74, ["Precentral_L"]),
        ("atlases/fs_default.txt", 84, ["ctx-lh-bankssts"]),
        ("atlases/conn_atlas.txt", 132, ["FP r (Frontal Pole Right)"]),
        ("atlases/Node_AAL90.node", 90, ["PreCG.L", -38.65, -5.68, 50.94, "Module 4"]),
        ("atlases/atlas-Glasser_dseg.tsv", 360, ["Right_V1", "visual"]),
        ("atlases/lut_schaefer-100_mics.csv", 100, ["7Networks_LH_Vis_1", -26, -34, -17, "Vis"]),
    ],
)
def test_real_files(name, size, first):
    regions = load_atlas(SHARED.parent / "files" / name).regions
    assert len(regions) == size
    assert regions.drop(columns=["id", "alias"], errors="ignore").iloc[0].tolist() == first


@pytest.mark.skipif(not SHARED.is_dir(), reason="the real atlases are not here")
def test_a_real_image_outside_mni_space():
    with pytest.raises(InputError, match=r"region 1 lies at \(284, 399, 55\)"):
        load_atlas(SHARED.parent / "files/atlases/shen268_bisweb.nii.gz")


def test_a_row_of_totals_is_no_region(tmp_path):
    path = tmp_path / "regions.csv"
    path.write_text("name\nInsula\nSuM\n")
    assert list(load_atlas(path).regions["name"]) == ["Insula", "SuM"]
    path.write_text("name\nInsula\nSuM\nTotal\n")
    with pytest.raises(InputError, match=r"'Total' .* is no region"):
        load_atlas(path)
