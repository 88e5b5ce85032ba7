from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cpmkit.data.connectomes import Connectomes
from cpmkit.data.ids import pair_ids
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError
from cpmkit.io import match_subjects

TABLE = pd.DataFrame(
    {
        "subject": ["01", "02", "03", "04"],
        "fd": [0.1, 0.3, np.nan, 0.15],
        "dx": [1, 2, 1, 2],
        "site name": ["NYU", "PITT", "UCLA", "NYU"],
    }
)


def numbered(ids, n_rows=None):
    """Connectomes whose one edge is the row that they were read into."""
    values = np.arange(n_rows or len(ids), dtype=float)[:, None]
    return Connectomes(values, Layout(1), ids and tuple(ids))


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["sub-01", "sub-02"], ["01", "02"]),
        (["sub-01", "sub-10"], ["1", "10"]),
        (["1", "2"], ["sub-001", "sub-002"]),
        (["sub-01", "sub-1"], ["01", "1"]),
        (["sub-NDARINV0A1", "sub-NDARINV0B2"], ["NDAR_INV0A1", "NDAR_INV0B2"]),
        (["Pitt_0050003_rois_aal", "UM_1_0050272_rois_aal"], ["50003", "50272"]),
        (["Pitt_0050003_rois_aal", "Pitt_0050004_rois_aal"], ["Pitt_0050003", "Pitt_0050004"]),
        (["50003", "50272"], ["Pitt_0050003", "UM_1_0050272"]),
        (["conn7matrix", "conn12matrix"], ["7", "12"]),
        (["S5_schaefer_100", "S100_schaefer_100"], ["5", "100"]),
        (["1_23", "12_3"], ["1-23", "12-3"]),
    ],
)
def test_spellings_that_meet(files, rows):
    assert pair_ids(files, rows[::-1]) == dict(zip(files, rows, strict=True))


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["sub-11", "sub-21"], ["1", "2"]),
        (["sub-01b", "sub-02c"], ["1", "2"]),
        (["sub-P01", "sub-P02"], ["C01", "C02"]),
        (["S5_schaefer_100", "S6_schaefer_100"], ["100"]),
        (["Pitt_01", "Pitt_02"], ["Yale_01", "Yale_02"]),
        (["S1_T1", "S2_T1"], ["S1_T2", "S2_T2"]),
    ],
)
def test_spellings_that_do_not(files, rows):
    assert pair_ids(files, rows) == {}


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        (["sub-001"], ["01", "1"]),
        (["Pitt_01", "Yale_01", "Yale_02"], ["1", "2"]),
        (["1", "2"], ["Pitt_01", "Yale_01", "Yale_02"]),
        (["A_1_7", "B_2_8"], ["1", "7"]),
        (["07_run1", "07_run2", "08_run1"], ["7", "8"]),
    ],
)
def test_doubt_is_an_error(files, rows):
    with pytest.raises(InputError, match="could"):
        pair_ids(files, rows)


@pytest.mark.parametrize("end", ["", "_conn"])
def test_a_relative_does_not_take_the_place_of_someone_without_a_file(end):
    files = [name + end for name in ("1001", "1002", "1003_2")]
    assert list(pair_ids(files, ["1001", "1002", "1003"]).values()) == ["1001", "1002"]
    assert pair_ids(files, ["1001", "1002", "1003", "1003_2"])[files[2]] == "1003_2"


def test_those_without_a_partner_are_listed():
    found, table = match_subjects(numbered(["sub-09", "sub-04", "sub-01"]), TABLE)
    assert found.ids == tuple(table.index) == ("01", "04", "sub-09")
    assert list(found.values[:, 0]) == [2, 1, 0]
    assert list(table["dx"]) == [1, 2, pd.NA]
    assert found.left_out == {2: "not in the phenotypes"}
    assert found.absent == (("02", "no connectome"), ("03", "no connectome"))


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("seed", range(10))
def test_every_connectome_keeps_its_person(copy, seed):
    rng = np.random.default_rng(seed)
    people, listed = rng.permutation(40)[:30], rng.permutation(40)[:30]
    connectomes = replace(numbered([f"sub-{p:03}" for p in people]), values=people[:, None] * 1.0)
    found, table = match_subjects(connectomes, pd.DataFrame({"id": listed, "v": listed}), copy=copy)
    kept = table["v"].notna().to_numpy()
    assert (
        list(found.values[kept, 0]) == list(table["v"][kept]) == [p for p in listed if p in people]
    )
    assert sorted(found.values[:, 0]) == sorted(people)
    assert np.shares_memory(found.values, connectomes.values) != copy


def test_row_order_is_announced_and_survives_a_filter():
    found, table = match_subjects(numbered(None, 4), TABLE, where="dx == 2")
    assert "row order" in found.notes[-1]
    assert found.ids == ("01", "02", "03", "04")
    assert list(table["fd"].fillna(0)) == [0, 0.3, 0, 0.15]
    assert found.left_out == dict.fromkeys([0, 2], "failing the filter dx == 2")


@pytest.mark.parametrize(
    ("connectomes", "table", "message"),
    [
        (numbered(None, 5), TABLE, "5 connectomes without IDs, but 4 rows"),
        (numbered("abcd"), TABLE, "No ID of the connectomes"),
        (numbered("0123"), TABLE.drop(columns="subject")[::-1], "--id"),
        (numbered("12"), TABLE.assign(subject=["1", "1", "2", "3"]), "Subject 1 has 2 rows"),
    ],
)
def test_row_order_is_never_a_fallback(connectomes, table, message):
    with pytest.raises(InputError, match=message):
        match_subjects(connectomes, table)


def test_repeated_rows_are_told_apart_by_session_or_filter():
    table = pd.DataFrame({"id": [1, 1, 2, 2], "session_id": ["ses-2", "ses-1"] * 2, "v": range(4)})
    sessions = {"session": np.array(["01", "02", "01"], object)}
    scans = replace(numbered(["sub-1", "sub-1", "sub-2"]), measures=sessions)
    found, matched = match_subjects(scans, table)
    assert dict(zip(found.values[:, 0], matched["v"], strict=True)) == {0: 1, 1: 0, 2: 3}
    _, matched = match_subjects(numbered("12"), table, where="session_id == ses-1")
    assert list(matched["v"]) == [1, 3]


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("fd < 0.2", [0, 3]),
        ("FD>=0.15", [1, 3]),
        ("fd != 0.1", [1, 3]),
        ("dx = 1.0", [0, 2]),
        ("site name in NYU,pitt", [0, 1, 3]),
        ("site_name not in ['NYU', 'PITT']", [2]),
        ("'site name' == \"NYU\" and dx == 2", [3]),
        (["dx == 1", "fd <= 1"], [0]),
        ("subject != sub-2", [0, 2, 3]),
    ],
)
def test_filters(where, kept):
    found, _ = match_subjects(numbered(TABLE["subject"].tolist()), TABLE, where=where)
    assert [row for row in range(4) if row not in found.left_out] == kept


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("print('x')", "cannot be read"),
        ("fd < 0.1 + 0.1", "needs a number"),
        ("0 < fd < 1", "cannot be read"),
        ("dx == 1 or dx == 2", "cannot be read"),
        ("fd < 0,2", "decimal point"),
        ("fdd < 1", "Did you mean 'fd'"),
        ("site name < 3", "compares numbers"),
        ("site name != NYO", "Did you mean 'NYU'"),
        ("fd > 5", "Every subject is left out"),
    ],
)
def test_bad_filters(where, message):
    with pytest.raises(InputError, match=message):
        match_subjects(numbered(None, 4), TABLE, where=where)
