import json

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.analysis.findings import TABLES
from cpmkit.data.atlas import Atlas
from cpmkit.errors import InputError
from cpmkit.simulate import cohort
from cpmkit.store.results import FILES, read_findings, write_findings

DATA = cohort(60, 10, true_r2=0.5, n_sites=2)
IDS = ["007", "NA", "=1+1", *(f"s{number}" for number in range(57))]
PEOPLE = DATA.phenotypes.set_axis(IDS)


@pytest.fixture(scope="module")
def result():
    return cpmkit.analyze(
        DATA.connectomes,
        PEOPLE["target"].mask(PEOPLE.index == "s0"),
        PEOPLE[["motion", "site"]],
        atlas=Atlas("simulated", DATA.regions),
        n_permutations=19,
        n_repeats=1,
        threshold=0.05,
    )


def test_findings_come_back_whole(result, tmp_path, monkeypatch):
    monkeypatch.setitem(
        result.record.options, "odd", {"values": [np.nan, np.float32("-inf"), None]}
    )
    write_findings(result, result.audit, tmp_path)
    loaded = cpmkit.load(tmp_path)
    pairs = [(getattr(loaded, name), getattr(result, name)) for name in TABLES]
    pairs += [(loaded.diagnostics[name], table) for name, table in result.diagnostics.items()]
    for found, expected in [*pairs, (loaded.atlas.regions, result.atlas.regions)]:
        pd.testing.assert_frame_equal(found, expected, check_exact=True)
    np.testing.assert_equal(loaded.audit, result.audit)
    np.testing.assert_equal(loaded.run, result.run | {"format_version": 2})
    np.testing.assert_array_equal(
        *(found.model.predict(DATA.connectomes, PEOPLE) for found in (loaded, result))
    )
    assert set(FILES) <= {path.name for path in tmp_path.iterdir()}
    for path in tmp_path.glob("*.json"):
        json.loads(path.read_text(encoding="utf-8"), parse_constant=pytest.fail)


def test_a_model_that_cannot_be_stored_stops_the_save_before_it_starts(
    result, tmp_path, monkeypatch
):
    def refuse(_):
        raise InputError("no open format")

    monkeypatch.setattr("cpmkit.store.results.model_document", refuse)
    with pytest.raises(InputError, match="no open format"):
        write_findings(result, result.audit, tmp_path / "out")
    assert not list(tmp_path.iterdir())
    write_findings(result, result.audit, tmp_path / "out", model=False)
    assert read_findings(tmp_path / "out").model is None


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("run.json", lambda path: path.unlink(), "no finished results"),
        ("run.json", lambda path: path.write_text('{"format_version": 3}'), "version 3.*Upgrade"),
        ("audit.json", lambda path: path.write_text("{"), "damaged"),
        ("edges.tsv", lambda path: path.unlink(), "damaged"),
        ("scores.tsv", lambda path: path.write_text("model\n"), "damaged"),
        ("model.npz", lambda path: path.write_bytes(path.read_bytes()[:99]), "damaged"),
        ("model.npz", lambda path: np.savez(path, a=np.array([{}])), "damaged"),
    ],
)
def test_a_folder_that_cannot_be_read_is_refused(result, name, damage, message, tmp_path):
    write_findings(result, result.audit, tmp_path)
    damage(tmp_path / name)
    with pytest.raises(InputError, match=message):
        read_findings(tmp_path)
