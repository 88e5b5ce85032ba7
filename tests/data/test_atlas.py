import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.data.atlas import Atlas, fit_atlas
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError

NAMES = ["Insula_L", "Insula_R", "Vermis"]


def fit(labels, **columns):
    atlas = Atlas("test", pd.DataFrame({**columns, "x": [0, 1, 2]}))
    return fit_atlas(atlas, Layout(3, 3, "upper", labels and tuple(labels))).regions


def test_without_an_atlas_the_labels_are_the_names():
    assert fit_atlas(None, Layout(3, 3, "upper")) is None
    assert list(fit_atlas(None, Layout(3, 3, "upper", tuple(NAMES))).regions["name"]) == NAMES


def test_the_size_must_fit():
    atlas = Atlas("test", pd.DataFrame({"name": NAMES}))
    with pytest.raises(InputError, match=r"3 regions.* have 4"):
        fit_atlas(atlas, Layout(6, 4, "upper"))
    with pytest.raises(InputError, match="edge_order"):
        fit_atlas(atlas, Layout(3))


@pytest.mark.parametrize(
    ("labels", "columns", "rows"),
    [
        (None, {"name": NAMES}, [0, 1, 2]),
        (["vermis", "Insula.L", "INSULA R"], {"name": NAMES}, [2, 0, 1]),
        (["9", "21", "22"], {"name": NAMES, "id": ["21", "22", "9"]}, [2, 0, 1]),
        (["9", "21", "22"], {"name": NAMES}, [0, 1, 2]),
        (["ROI_3", "ROI_1", "ROI_2"], {"name": NAMES}, [2, 0, 1]),
        (["V1", "V2", "V3"], {"name": NAMES, "id": ["3", "1", "2"]}, [1, 2, 0]),
        (
            ["RH_Vis_1", "LH_Vis_1", "Pons"],
            {"name": ["7Networks_LH_Vis_1", "7Networks_RH_Vis_1", "Pons"]},
            [1, 0, 2],
        ),
        (["atlas.Vermis", "atlas.Insula_L", "atlas.Insula_R"], {"name": NAMES}, [2, 0, 1]),
        (["PFC", "PFC", "Pons"], {"name": ["PFC", "PFC", "Pons"]}, [0, 1, 2]),
    ],
)
def test_regions_follow_the_labels(labels, columns, rows):
    regions = fit(labels, **columns)
    assert list(regions["x"]) == rows
    assert list(regions["name"]) == [columns["name"][row] for row in rows]


def test_an_atlas_of_numbers_takes_the_names_of_the_connectomes():
    assert list(fit(NAMES, name=["1", "2", "3"])["name"]) == NAMES


@pytest.mark.parametrize(
    ("labels", "columns", "message"),
    [
        (["Insula_L", "Insula_R", "Pons"], {"name": NAMES}, "'Pons'"),
        (["a", "b", "c"], {"name": NAMES}, "lacks 3"),
        (["21", "22", "23"], {"name": NAMES, "id": ["21", "22", "9"]}, "'23'"),
        (["PFC", "Pons", "PFC"], {"name": ["PFC", "PFC", "Pons"]}, "labels repeat"),
        (None, {"name": NAMES, "id": ["3", "1", "2"]}, "Sort the rows"),
        (None, {"name": NAMES, "id": ["2101", "2001", "9100"]}, "Sort the rows"),
    ],
)
def test_a_mismatch_is_refused(labels, columns, message):
    with pytest.raises(InputError, match=message):
        fit(labels, **columns)


def test_labels_may_be_the_regions_other_names():
    regions = fit(["V_ROI", "L_ROI", "R_ROI"], name=NAMES, alias=["L_ROI", "R_ROI", "V_ROI"])
    assert regions.to_dict("list") == {"name": ["V_ROI", "L_ROI", "R_ROI"], "x": [2, 0, 1]}


def test_a_table_with_its_diagonal_is_told_by_the_atlas():
    atlas = Atlas("test", pd.DataFrame({"name": NAMES}))
    with pytest.raises(InputError, match="--diagonal"):
        fit_atlas(atlas, Layout(6, 4, "lower", from_table=True))


def test_a_saved_model_keeps_the_order_of_its_atlas(tmp_path):
    labels, values = ["ROI_3", "ROI_1", "ROI_2"], np.random.default_rng(0).normal(size=(20, 3, 3))
    matrices = [pd.DataFrame(own + own.T, labels, labels) for own in values]
    quick = {"n_permutations": 0, "audit": False}
    cpmkit.analyze(matrices, values[:, 0, 1], atlas=NAMES, **quick).save(tmp_path, report=False)
    applied = cpmkit.apply(cpmkit.load(tmp_path), matrices, **quick)
    assert list(applied.atlas.regions["name"]) == ["Vermis", "Insula_L", "Insula_R"]
