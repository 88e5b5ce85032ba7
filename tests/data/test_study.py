from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cpmkit.data.connectomes import as_connectomes
from cpmkit.data.missing_codes import suspected_code
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.study.build import build_study
from cpmkit.study.quality import missing_regions, outlying_subjects
from cpmkit.targets.binary import Binary
from cpmkit.targets.continuous import Continuous

N = 12
IDS = [f"s{number:02}" for number in range(N)]
EDGES = np.random.default_rng(0).normal(size=(N, 10))
SCORE = np.arange(N) ** 2.0
AGE = np.cos(np.arange(N))
ORDER = np.random.default_rng(1).permutation(N)


def study(edges=EDGES, target=SCORE, covariates=None, groups=None, strata=None, **options):
    applying = {key: options.pop(key) for key in ("trained", "kind") if key in options}
    options = Options(**options)
    connectomes = as_connectomes(edges, options)
    return build_study(connectomes, target, covariates, groups, strata, None, options, **applying)


def reasons(found):
    return dict(found.excluded.to_numpy().tolist())


@pytest.mark.parametrize("index", [IDS, range(N), range(1, N + 1), np.arange(N) * 7.0])
def test_pandas_inputs_are_matched_by_label(index):
    target, age = pd.Series(SCORE, index), pd.Series(AGE, index)
    found = study(pd.DataFrame(EDGES, index), target.iloc[ORDER], age.iloc[::-1])
    np.testing.assert_array_equal(found.target, SCORE)
    np.testing.assert_array_equal(found.covariates.values[:, 0], AGE)


def test_shuffled_connectomes_keep_their_row_numbers_as_labels():
    found = study(pd.DataFrame(EDGES).iloc[ORDER], pd.Series(SCORE))
    np.testing.assert_array_equal(found.target, SCORE[ORDER])


@pytest.mark.parametrize("index", [IDS, range(N)])
def test_beside_an_array_the_target_gives_the_order(index):
    found = study(EDGES, pd.Series(SCORE, index), pd.Series(AGE, index).iloc[ORDER[1:]])
    np.testing.assert_array_equal(found.covariates.values[:, 0], np.delete(AGE, ORDER[0]))
    assert reasons(found) == {index[ORDER[0]]: "no row in the covariates"}


def test_labelled_inputs_meet_by_label_beside_a_target_that_is_only_numbered():
    age, site = pd.Series(AGE, IDS), pd.Series(np.arange(N) // 6, IDS)
    found = study(EDGES, pd.Series(SCORE), age, strata=site.iloc[ORDER])
    assert found.strata.tolist() == site.tolist()
    assert found.target.tolist() == SCORE.tolist()


def test_ids_from_one_are_not_matched_with_row_numbers_from_zero():
    from_one = range(1, N + 1)
    for edges, target in (
        (pd.DataFrame(EDGES, from_one), pd.Series(SCORE)),
        (pd.DataFrame(EDGES), pd.Series(SCORE, from_one)),
    ):
        found = study(edges, target)
        np.testing.assert_array_equal(found.target, SCORE)
        assert "row order" in found.notes[0]


def test_everyone_left_out_is_listed_with_a_reason():
    edges = pd.DataFrame(EDGES.copy(), IDS)
    edges.iloc[0, :6] = edges.iloc[-1, :5] = np.nan
    people = pd.DataFrame({"iq": SCORE, "age": AGE, "site": ["a", "b"] * 6}, IDS)
    people.loc["s01", "iq"] = people.loc["s02", "age"] = people.loc["s03", "site"] = np.nan
    people = people.rename({"s04": "extra"})
    found = study(edges, people["iq"], people[["age"]], strata=people["site"])
    assert reasons(found) == {
        "s00": "more than half of the edges are missing (60%)",
        "s01": "missing target iq",
        "s02": "missing covariate age",
        "s03": "missing stratum site",
        "s04": "no row in the target",
        "extra": "no connectome",
    }
    assert found.subjects.tolist() == IDS[5:]
    assert found.missing_subjects.tolist() == [1] * 5 + [0] * 5
    assert found.missing_edges.tolist() == [0] * 6 + [5]
    assert list(found.table) == ["age", "site"]
    assert "s02" in study(edges, people["iq"], people["age"], missing_covariates="impute").subjects


def test_rows_left_out_by_the_reader_do_not_count_as_a_class():
    connectomes = replace(as_connectomes(EDGES, Options()), left_out={0: "filtered"})
    found = study(connectomes, ["third", *"ababababab", "a"])
    assert (found.kind.classes, reasons(found)) == (("a", "b"), {0: "filtered"})


@pytest.mark.parametrize(
    "classes", [(0, 1), (-1, 1), (1.0, 2.0), (9, 10), (1, 99), (False, True), ("a", "b")]
)
def test_any_two_values_are_classes(classes):
    truth = np.arange(N) % 3 == 0
    target = [classes[int(value)] for value in truth]
    found = study(target=target)
    assert (found.kind.classes, found.target.tolist()) == (classes, truth.tolist())
    for name in (classes[0], str(classes[0])):
        flipped = study(target=target, positive_class=name)
        assert (flipped.kind.classes, flipped.target.tolist()) == (classes[::-1], (~truth).tolist())


def test_a_class_is_recognised_in_another_spelling_unless_that_is_ambiguous():
    assert study(target=["False", "True"] * 6, positive_class=False).kind.classes == (
        "True",
        "False",
    )
    assert study(target=["a", "A"] * 6, positive_class="A").kind.classes == ("a", "A")
    trained = study(covariates=AGE).covariates
    new = study(EDGES[:2], ["TRUE", "0"], AGE[:2], trained=trained, kind=Binary(("False", "True")))
    assert new.target.tolist() == [1, 0]


def test_a_value_that_looks_like_a_code_can_be_vouched_for():
    age = pd.Series([999, *AGE[1:]], name="age")
    with pytest.raises(InputError, match="'age' holds 999 for subject 0"):
        study(covariates=age)
    age.attrs["codes_checked"] = True
    assert study(covariates=age).covariates.values[0, 0] == 999


def test_long_tails_and_small_batches_are_not_taken_for_codes():
    rng = np.random.default_rng(0)
    for _ in range(300):
        assert suspected_code(np.round(rng.lognormal(2.5, 0.8, 200))) is None
    for ages in ([25, 77], [30, 88, 88], [400, 999], [-9, 3]):
        assert suspected_code(np.array(ages, float)) is None
    assert suspected_code(np.array([25.0, -9999])) == -9999
    assert suspected_code(np.array([*range(18, 36), 99.0])) == 99


def test_subjects_keep_the_ids_that_they_were_given():
    numbers = np.arange(N) + 50_001
    target = pd.Series(SCORE, numbers).rename({50_001: 7})
    found = study(pd.DataFrame(EDGES, numbers), target.iloc[ORDER])
    assert found.subjects.tolist() == numbers[1:].tolist()
    assert reasons(found) == {50_001: "no row in the target", 7: "no connectome"}
    assert study(EDGES, target).subjects.tolist() == target.index.tolist()
    text = [f"{number:03}" for number in range(1, N + 1)]
    assert study(pd.DataFrame(EDGES, text), SCORE).subjects.tolist() == text


@pytest.mark.parametrize("nothing", [[], (), {}, pd.DataFrame(), np.empty((N, 0))])
def test_empty_covariates_are_no_covariates(nothing):
    found = study(covariates=nothing)
    assert (found.covariates.values.shape, len(found.rows)) == ((N, 0), N)


def test_any_byte_order_is_read():
    assert study(target=SCORE.astype(">f8")).target.tolist() == SCORE.tolist()


def test_a_table_that_still_holds_the_target_is_refused():
    table = pd.DataFrame(EDGES).assign(iq=SCORE + AGE)
    with pytest.raises(InputError, match="'iq' is among the edges"):
        study(table, table["iq"])
    assert len(study(table.assign(iq=AGE), table["iq"]).rows) == N  # only the name is the same


def test_harmonize_codes_the_sites():
    sites = np.array(["b", "a"] * 6)
    for found in (study(strata=sites, harmonize="strata"), study(covariates=sites, harmonize=0)):
        assert (found.site_names, found.sites.tolist()) == (("a", "b"), [1, 0] * 6)


def test_a_new_cohort_may_be_small_with_one_class_or_no_target():
    trained = study(covariates=pd.DataFrame({"site": ["a", "b"] * 6})).covariates
    new = pd.DataFrame({"unused": [np.nan, 1], "site": ["c", "b"]})
    found = study(EDGES[:2], [1.0, 1.0], new, trained=trained, kind=Binary((2, 1)))
    assert (found.target.tolist(), found.covariates.values.tolist()) == ([1, 1], [[-1], [1]])
    measured = study(EDGES[:2], [3, 4], new, trained=trained, kind=Continuous())
    assert measured.target.tolist() == [3, 4]
    assert np.isnan(study(EDGES[:2], None, new, trained=trained).target).all()
    with pytest.raises(InputError, match="knows the classes 2 and 1"):
        study(EDGES[:2], [0, 1], new, trained=trained, kind=Binary((2, 1)))


def test_repeated_ids_need_groups_that_keep_them_together():
    edges, target = pd.DataFrame(EDGES, IDS[:6] * 2), pd.Series(SCORE[:6], IDS[:6])
    for groups in (None, np.arange(N)):
        with pytest.raises(InputError, match=r"s00 .* Average .* groups"):
            study(edges, target, groups=groups)
    assert study(edges, target, groups=edges.index).target.tolist() == list(SCORE[:6]) * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": pd.Series(SCORE).iloc[ORDER]}, "sort_index"),
        ({"target": pd.Series(SCORE).iloc[1:]}, "12 connectomes, but 11 rows"),
        ({"covariates": np.ones((3, N))}, "12 connectomes, but 3 rows"),
        (
            {"edges": pd.DataFrame(EDGES, IDS), "target": pd.Series(SCORE, range(21, 33))},
            "same IDs",
        ),
        (
            {"edges": pd.DataFrame(EDGES, IDS), "target": pd.Series(SCORE, IDS[:6] * 2)},
            "several rows",
        ),
        ({"target": np.ones(N)}, "nothing to predict"),
        ({"target": np.ones((N, 2))}, "one column"),
        ({"target": "iq"}, "one row for each"),
        ({"target": [np.inf, *SCORE[1:]]}, "'inf'"),
        ({"target": ["absent", *SCORE[1:]]}, "subject 0 it holds 'absent'"),
        ({"target": [-9999, *SCORE[1:]]}, "code for a missing value"),
        (
            {"target": np.where(SCORE < 5, SCORE, np.nan)},
            "Only 3 subjects .* 9 for 'missing target'",
        ),
        ({"target": [0, 1] * 6, "positive_class": 2}, "Choose 0 or 1"),
        ({"positive_class": 1}, "two values"),
        ({"covariates": 3 - 2 * SCORE}, "target itself"),
        ({"target": [0, 1] * 6, "covariates": ["b", "a"] * 6}, "target itself"),
        ({"harmonize": "strata"}, "needs strata"),
        ({"harmonize": "site", "strata": [0, 1] * 6}, "harmonize='strata'"),
        ({"covariates": pd.DataFrame({"runs": [[1, 2]] * N})}, "'runs' holds lists"),
        ({"splines": "age"}, "splines needs covariates"),
    ],
)
def test_bad_studies_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        study(**arguments)


def test_damaged_connectomes_are_found():
    rng = np.random.default_rng(0)
    matrices = np.triu(rng.normal(size=(20, 20)) + 0.5 * rng.normal(size=(60, 20, 20)))
    assert outlying_subjects(study(matrices, np.arange(60))).empty
    matrices[5] *= 100
    matrices[6] = np.triu(rng.normal(size=(20, 20)))
    matrices[7] = 0
    matrices[8:10, 3] = matrices[8:10, :, 3] = matrices[10, 0, 1:19] = np.nan
    found = study(matrices, np.arange(60))
    assert outlying_subjects(found)["subject"].tolist() == [5, 6, 7]
    assert missing_regions(found).tolist() == [0, 0, 0, 2] + [0] * 16
