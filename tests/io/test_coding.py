"""What is a category, a class or a missing value: alike from a file and in Python."""

import numpy as np
import pandas as pd
import pytest

import cpmkit
from cpmkit.cli import main
from cpmkit.data.connectomes import as_connectomes
from cpmkit.data.missing_codes import suspected_code
from cpmkit.errors import InputError
from cpmkit.io import read_study
from cpmkit.options import Options
from cpmkit.study.build import build_study

N = 60
RNG = np.random.default_rng(0)
EDGES = RNG.normal(size=(N, 15))
SCORE = EDGES[:, 0] + RNG.normal(size=N)
GROUPS = np.arange(N) % 3 + 1
QUICK = {"cv": 3, "n_repeats": 1, "n_permutations": 0}


def in_python(people, **options):
    options = Options(**options)
    target, covariates = people["score"], people.drop(columns="score")
    data = as_connectomes(EDGES, options)
    return build_study(data, target, covariates, None, None, None, options)


@pytest.fixture
def from_file(tmp_path):
    def read(people, missing_values=(), **options):
        np.save(tmp_path / "edges.npy", EDGES)
        people.to_csv(tmp_path / "people.csv", index=False)
        options = Options(**options)
        data = read_study(
            tmp_path / "edges.npy",
            tmp_path / "people.csv",
            "score",
            covariates=list(people.columns.drop("score")),
            missing_values=missing_values,
            options=options,
        )
        return build_study(**data, options=options)

    return read


@pytest.fixture(params=["Python", "file"])
def study(request, from_file):
    return in_python if request.param == "Python" else from_file


def table(**columns):
    return pd.DataFrame({"score": SCORE} | columns)


@pytest.mark.parametrize("n_groups", [3, 5])
@pytest.mark.parametrize("kind", [int, float])
def test_a_few_whole_numbers_are_regressed_only_on_request(study, n_groups, kind):
    people = table(score=(np.arange(N) % n_groups).astype(kind))
    with pytest.raises(InputError, match=r"groups or a rating.*--target-type continuous"):
        study(people)
    assert list(study(people, target_type="continuous").target) == list(people["score"])
    with pytest.raises(InputError, match=f"{n_groups} classes"):
        study(people, target_type="binary")


@pytest.mark.parametrize("values", [np.arange(N) % 6, GROUPS / 2])
def test_more_values_or_fractions_are_a_measurement(study, values):
    assert list(study(table(score=values)).target) == list(values)


def test_two_values_may_be_a_measurement(study):
    people = table(score=np.arange(N) % 2 * 10)
    assert study(people).kind.classes == study(people, categorical="score").kind.classes == (0, 10)
    found = study(people, target_type="continuous")
    assert (found.kind.classes, set(found.target)) == (None, {0, 10})


def test_a_declared_category_is_never_regressed(study):
    people, target_type = table(score=np.arange(N) % 8), "continuous"
    assert study(people, categorical="score").kind.classes == tuple(range(8))
    with pytest.raises(InputError, match="8 classes"):
        study(people, categorical="score", target_type=target_type)
    with pytest.raises(InputError, match="8 classes"):
        in_python(people.astype("category"), target_type=target_type)


@pytest.mark.parametrize(
    ("name", "n_levels"),
    [
        ("minutes_in_scanner", None),
        ("distance_to_centre", None),
        ("batch_size", None),
        ("SITE_ID", 12),
        ("scanner_model", 12),
    ],
)
def test_a_name_makes_sites_of_whole_numbers_only_if_it_names_a_site(study, name, n_levels):
    (levels,) = study(table(**{name: np.arange(N) % 12 + 20.0})).covariates.levels
    assert (levels and len(levels)) == n_levels


def test_a_name_that_leaves_doubt_stops_the_run(study):
    people = table(scanner_anxiety=GROUPS)
    with pytest.raises(InputError, match="--categorical scanner_anxiety"):
        study(people)
    assert study(people, categorical="scanner_anxiety").covariates.levels == (("1", "2", "3"),)


def test_ages_stored_as_text_do_not_become_categories():
    with pytest.raises(InputError, match="store it as numbers"):
        in_python(table(age=(np.arange(N) % 20 + 18).astype(str)))


def test_a_level_na_is_asked_about(study, from_file):
    people = table(region=["NA", "EU", "ASIA"] * (N // 3))
    with pytest.raises(InputError, match="'NA', which may be a category or a missing value"):
        study(people)
    real = from_file(people, "region="), in_python(people.astype({"region": "category"}))
    assert [found.covariates.levels for found in real] == [(("ASIA", "EU", "NA"),)] * 2
    assert len(from_file(people, "NA").rows) == N - N // 3


@pytest.mark.parametrize("mark", ["NA", "null", ".", "#N/A"])
def test_marks_among_numbers_are_missing(study, mark):
    assert len(study(table(age=[mark, *range(20, 19 + N)])).rows) == N - 1


def test_na_is_missing_in_a_file_that_writes_it_for_missing_numbers(from_file):
    people = table(age=["NA", *range(20, 19 + N)], sex=["f", "NA", *["f", "m"] * (N // 2 - 1)])
    assert len(from_file(people).rows) == N - 2


@pytest.mark.parametrize("code", [77, 97, 99])
def test_a_lone_code_is_accepted_where_a_long_tail_makes_it_plausible(study, code):
    counts = [*np.arange(N - 11) % 5, 6, 7, 8, 9, 11, 13, 16, 20, 26, 35, code]
    assert study(table(score=counts)).target[-1] == code
    with pytest.raises(InputError, match=f"holds {code}"):
        study(table(score=[*np.arange(N - 1) % 28, code]))


def test_a_code_in_a_bounded_scale_is_still_caught():
    rng = np.random.default_rng(1)
    scales = (np.append(rng.binomial(27, rng.beta(2, 5, 150)), 99.0) for _ in range(200))
    assert all(suspected_code(scale) == 99 for scale in scales)


def test_predict_needs_a_row_of_covariates_for_everyone():
    ids = [f"s{number}" for number in range(N)]
    edges, people = pd.DataFrame(EDGES, ids), table(age=RNG.normal(size=N)).set_axis(ids)
    model = cpmkit.analyze(edges, people["score"], people[["age"]], audit=False, **QUICK).model
    with pytest.raises(InputError, match="50 of 60 subjects have no row in the covariates"):
        model.predict(edges, people[["age"]][:10])
    assert np.isfinite(model.predict(edges, people[["age"]].mask(people[["age"]] > 1))).all()


def test_results_hold_only_the_columns_that_were_named(tmp_path):
    np.save(tmp_path / "edges.npy", EDGES)
    secret = {
        "patient": [f"Zyxw{row}" for row in range(N)],
        "mother": [f"Zyxw{row // 2}" for row in range(N)],
        "site": ["ZyxwA", "ZyxwB"] * (N // 2),
        "sex": ["ZyxwF"] * (N // 2) + ["ZyxwM"] * (N // 2),
        "notes": "Zyxw",
    }
    people = table(id=range(100, 100 + N), arm=["a", "b", "c"] * (N // 3), **secret)
    people.to_csv(tmp_path / "people.csv", index=False)
    command = f"--target score --errors-by arm --cv 3 --n-permutations 19 --out {tmp_path}/out"
    files = [str(tmp_path / "edges.npy"), "--phenotypes", str(tmp_path / "people.csv")]
    assert main(["run", *files, *command.split()]) == 0
    result = cpmkit.load(tmp_path / "out")
    assert list(result.subjects) == ["subject", "observed", "missing_edges", "arm"]
    assert "mother" in str(result.audit["checks"]["leakage"])
    written = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert "report.html" in [path.name for path in written]
    for path in written:
        assert not any(f"Zyxw{end}".encode() in path.read_bytes() for end in ("10", "A", "F"))
