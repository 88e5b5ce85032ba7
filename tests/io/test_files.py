"""Which files are read, and whose they are."""

import numpy as np
import pytest
from scipy.io import savemat

from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError
from cpmkit.io import read_connectomes
from cpmkit.options import Options
from cpmkit.store.safe_output import MANIFEST
from tests.io.producers import make_study

STUDY = make_study(12)
PEOPLE = tuple(f"p{number}" for number in STUDY.numbers)


def save_each(folder, names):
    folder.mkdir(exist_ok=True)
    for name, z in zip(names, STUDY.z, strict=True):
        np.savetxt(folder / f"{name}.txt", z)


def read_with(folder, lines):
    (folder / "ids.txt").write_text("\n".join(lines))
    return read_connectomes(folder, ids=folder / "ids.txt")


class TestIds:
    def test_they_name_files_that_count(self, tmp_path):
        save_each(tmp_path, [f"person_{n}_fc" for n in range(12)])
        assert read_connectomes(tmp_path).id_source == "files"
        found = read_with(tmp_path, PEOPLE)
        assert (found.ids, found.id_source) == (PEOPLE, "stated")
        assert found.files[10].endswith("person_10_fc.txt")
        np.testing.assert_array_equal(found.values, STUDY.edges)

    def test_other_files_are_named_one_by_one(self, tmp_path):
        names = [f"scan{5 * n + 900}x{7 * n}" for n in range(15, 27)]
        save_each(tmp_path, names)
        with pytest.raises(InputError, match=r"order .* is unclear"):
            read_with(tmp_path, PEOPLE)
        lines = [f"{name}.txt,{person}" for name, person in zip(names, PEOPLE, strict=True)]
        assert read_with(tmp_path, ["file,id", *lines[::-1]]).ids == PEOPLE
        with pytest.raises(InputError, match=f"0 IDs for .*{names[0]}"):
            read_with(tmp_path, lines[1:])

    def test_they_may_not_contradict_the_names(self, tmp_path):
        names = [f"P{700 + n}" for n in range(12)]
        save_each(tmp_path, names)
        with pytest.raises(InputError, match="carry their own IDs"):
            read_with(tmp_path, names[::-1])

    def test_they_beat_the_list_beside_netmats(self, tmp_path):
        np.savetxt(path := tmp_path / "netmats1.txt", STUDY.z.reshape(12, -1))
        (tmp_path / "subjectIDs.txt").write_text("\n".join([*STUDY.ids, "999"]))
        (listing := tmp_path / "subjectIDs_recon2.txt").write_text("\n".join(PEOPLE))
        assert read_connectomes(path, ids=listing).ids == PEOPLE

    def test_two_sets_of_numbered_files_must_hold_the_same_numbers(self, tmp_path):
        save_each(tmp_path, [f"person{n}" for n in range(12)])
        rest = read_connectomes(tmp_path)
        (tmp_path / "person11.txt").unlink()
        with pytest.raises(InputError, match="one number may mean two people"):
            as_connectomes({"rest": rest, "task": read_connectomes(tmp_path)}, Options())


def test_a_folder_called_sub_study_is_no_subject(tmp_path):
    save_each(folder := tmp_path / "sub-study", PEOPLE)
    assert sorted(read_connectomes(folder).ids) == sorted(PEOPLE)
    np.save(folder / "edges.npy", STUDY.edges)
    np.testing.assert_array_equal(read_connectomes(folder / "edges.npy").values, STUDY.edges)


@pytest.mark.parametrize("pattern", ["", "**/*.txt"])
def test_our_own_results_are_no_input(tmp_path, pattern):
    save_each(tmp_path, PEOPLE)
    (tmp_path / "out" / "export").mkdir(parents=True)
    for name in (MANIFEST, "summary.txt", "export/positive.txt"):
        (tmp_path / "out" / name).write_text("1 2\n2 1\n")
    assert sorted(read_connectomes(tmp_path / pattern).ids) == sorted(PEOPLE)


def test_conditions_of_conn_are_no_people(tmp_path):
    save_each(tmp_path, [f"resultsROI_Subject00{s}_Condition00{c}" for s in "123456" for c in "12"])
    with pytest.raises(InputError, match="--filter condition=001"):
        read_connectomes(tmp_path)
    found = read_connectomes(tmp_path, filters={"condition": "2"})
    np.testing.assert_array_equal(found.values, STUDY.edges[1::2])


def test_four_axes_get_the_form_that_works(tmp_path):
    savemat(tmp_path / "c.mat", {"tasks": np.stack([STUDY.z, STUDY.z], -1)})
    with pytest.raises(InputError, match=r"four axes.*rest=FILE task=FILE"):
        read_connectomes(tmp_path / "c.mat")


def test_an_empty_entry_of_a_struct_array_is_named(tmp_path):
    people = np.array([(z,) for z in (STUDY.z[0], np.zeros((0, 0)), STUDY.z[2])], [("fc", object)])
    savemat(tmp_path / "c.mat", {"people": people})
    with pytest.raises(InputError, match="number 2"):
        read_connectomes(tmp_path / "c.mat")
