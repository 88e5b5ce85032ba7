"""Nobody gets another person's scan: the right pairing, or a refusal."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from cpmkit.data.connectomes import as_connectomes
from cpmkit.errors import InputError
from cpmkit.io import read_study
from cpmkit.options import Options
from cpmkit.study.build import build_study

N, NODES = 24, 4
UPPER = np.triu_indices(NODES, 1)
EDGES = np.random.default_rng(0).uniform(-0.5, 0.5, (N, 6)).round(6)
SCORE = EDGES[:, 0] * 10  # so that a pairing can be judged by its values
WITH_GAPS = [number for number in range(3, 60) if number % 4][:N]


def matrix(edges):
    values = np.eye(NODES)
    values[UPPER] = values[UPPER[::-1]] = edges
    return values


def save_each(folder, names, edges=EDGES):
    (folder / "scans").mkdir()
    for name, own in zip(names, edges, strict=True):
        np.savetxt(folder / "scans" / f"{name}.txt", matrix(own))
    return folder / "scans"


def save_people(folder, ids, rows=slice(None), **columns):
    table = pd.DataFrame({"id": ids, "score": SCORE} | columns).iloc[rows]
    table.dropna(axis=1, how="all").to_csv(folder / "people.csv", index=False)
    return folder / "people.csv"


def from_files(*paths, options=None, **arguments):
    data = read_study(*paths, "score", options=options, **arguments)
    return build_study(**data, options=options or Options())


def in_python(edges, target, **options):
    options = Options(**options)
    return build_study(as_connectomes(edges, options), target, None, None, None, None, options)


def assert_paired(study, count=N):
    assert len(study.rows) == count
    np.testing.assert_allclose(study.connectomes.values[study.rows, 0] * 10, study.target, 1e-5)


@pytest.mark.parametrize("pattern", ["person_{:02}_fc", "{}", "subject{:02}", "sub-{:02}"])
@pytest.mark.parametrize("start", [0, 1])
def test_files_numbered_by_position_are_refused_until_the_user_settles_it(tmp_path, pattern, start):
    scans = save_each(tmp_path, [pattern.format(start + row) for row in range(N)])
    people = save_people(tmp_path, WITH_GAPS)
    with pytest.raises(InputError, match=r"merely count.*--ids.*--pair-by-order"):
        from_files(scans, people)
    assert_paired(from_files(scans, people, pair_by_order=True))
    (ids := tmp_path / "ids.txt").write_text("\n".join(map(str, WITH_GAPS)))
    assert_paired(from_files(scans, people, ids=ids))


@pytest.mark.parametrize("n_files", [N, N - 1])
def test_conn_numbers_its_files_by_position(tmp_path, n_files):
    (tmp_path / "conn").mkdir()
    names = np.array([f"atlas.R{node}" for node in range(NODES)], object)
    for row in np.delete(np.arange(N), [5][: N - n_files]):
        path = tmp_path / "conn" / f"resultsROI_Subject{row + 1:03}_Condition001.mat"
        savemat(path, {"Z": matrix(EDGES[row]), "names": names, "names2": names})
    people = save_people(tmp_path, [f"sub-{n:02}" for n in range(1, N + 2) if n != 3])
    with pytest.raises(InputError, match="--ids"):
        from_files(tmp_path / "conn", people)


@pytest.mark.parametrize(
    ("files", "listed", "n_listed"),
    [
        ("person_{:02}_fc", "{}", N),
        ("P{:02}_fc", "P{:02}", N - 5),
        ("sub-{:02}", "{}", N - 5),
        ("sub-{:02}", "sub-{:02}", N - 5),
    ],
)
def test_names_that_count_are_ids_on_evidence(tmp_path, files, listed, n_listed):
    scans = save_each(tmp_path, [files.format(n) for n in range(1, N + 1)])
    rows = np.random.default_rng(0).permutation(N)[:n_listed]
    people = save_people(tmp_path, [listed.format(n) for n in range(1, N + 1)], rows)
    assert_paired(from_files(scans, people), n_listed)


def test_a_table_that_numbers_its_rows_does_not_meet_real_ids(tmp_path):
    scans = save_each(tmp_path, [f"scan_{number}" for number in WITH_GAPS])
    with pytest.raises(InputError, match="--pair-by-order"):
        from_files(scans, save_people(tmp_path, range(1, N + 1)))


def test_row_names_from_one(tmp_path):
    pd.DataFrame(EDGES, range(1, N + 1)).add_prefix("V").to_csv(path := tmp_path / "edges.csv")
    assert_paired(from_files(path, save_people(tmp_path, range(1, N + 1), slice(None, None, -1))))
    assert_paired(from_files(path, save_people(tmp_path, None)))
    with pytest.raises(InputError, match=r"row numbers.*--pair-by-order"):
        from_files(path, save_people(tmp_path, WITH_GAPS))


def test_an_ordered_table_without_ids_is_paired_on_request(tmp_path):
    scans = save_each(tmp_path, [f"subject{n}" for n in range(1, N + 1)])
    people = save_people(tmp_path, None)
    with pytest.raises(InputError, match=r"--id.*--pair-by-order"):
        from_files(scans, people)
    assert_paired(from_files(scans, people, pair_by_order=True))
    with pytest.raises(InputError, match="24 connectomes to pair by order, but 23 rows"):
        from_files(scans, save_people(tmp_path, None, slice(1, None)), pair_by_order=True)


def test_order_does_not_overrule_ids_that_contradict_it(tmp_path):
    ids = [f"sub-{number}" for number in WITH_GAPS]
    people = save_people(tmp_path, ids, slice(None, None, -1))
    with pytest.raises(InputError, match="same IDs in another order"):
        from_files(save_each(tmp_path, ids), people, pair_by_order=True)


@pytest.mark.parametrize("name", [None, "subject"])
@pytest.mark.parametrize("gap", [0, 7, N - 1])
def test_row_numbers_that_dropna_leaves_are_not_ids(name, gap):
    edges = pd.DataFrame(EDGES, pd.RangeIndex(1, N + 1, name=name))
    with pytest.raises(InputError, match="row numbers"):
        in_python(edges, pd.Series(SCORE).drop(gap))
    labelled = pd.Series(SCORE, pd.RangeIndex(1, N + 1, name="subject")).drop(gap + 1)
    assert_paired(in_python(edges.rename_axis("subject"), labelled), N - 1)
    with pytest.raises(InputError, match="row numbers"):
        in_python(pd.DataFrame(EDGES), labelled)


def test_ids_on_one_side_only_are_refused_in_python_as_from_files():
    edges = pd.DataFrame(EDGES, [f"P{number}" for number in WITH_GAPS])
    with pytest.raises(InputError, match=r"only row numbers.*to_numpy"):
        in_python(edges, pd.Series(SCORE))
    assert_paired(in_python(edges, SCORE))


def test_python_meets_the_spellings_that_files_do():
    edges = pd.DataFrame(EDGES, [f"sub-{number:03}" for number in WITH_GAPS])
    assert_paired(in_python(edges, pd.Series(SCORE, pd.Index(WITH_GAPS, name="id"))[::-1]))


def test_a_column_of_the_phenotypes_is_never_an_edge(tmp_path):
    wide = pd.DataFrame(EDGES).add_prefix("e").assign(id=WITH_GAPS, age=SCORE + 30)
    wide.to_csv(path := tmp_path / "edges.csv", index=False)
    study = from_files(path, save_people(tmp_path, WITH_GAPS, age=SCORE + 30))
    np.testing.assert_allclose(study.connectomes.values, EDGES)


@pytest.mark.parametrize("ids", [None, WITH_GAPS])
def test_one_table_for_both(tmp_path, ids):
    edges = {f"e{place}": column for place, column in enumerate(EDGES.T)}
    path = save_people(tmp_path, ids, sex=["f", "m"] * (N // 2), **edges)
    with pytest.raises(InputError, match="--edge-columns"):
        from_files(path, path)
    study = from_files(path, path, edge_columns="e*", covariates=["sex"])
    assert_paired(study)
    assert study.connectomes.values.shape == EDGES.shape


def test_scores_beside_the_matrices_in_one_mat_file(tmp_path):
    stack = np.stack([matrix(edges) for edges in EDGES], axis=-1)
    savemat(path := tmp_path / "study.mat", {"all_mats": stack, "score": SCORE[:, None]})
    assert_paired(from_files(path, path))


def test_each_subject_knows_its_file_and_its_line(tmp_path):
    ids = [f"sub-{number}" for number in WITH_GAPS]
    people = save_people(tmp_path, ids, slice(None, None, -1))
    study = from_files(save_each(tmp_path, ids), people, options=Options(exclude=ids[-1]))
    file, line = study.origin(0)
    assert file.endswith(f"{ids[-2]}.txt")
    assert line == f"line 3 of {people}"


def test_exclude_names_subjects_in_any_spelling_that_leaves_no_doubt():
    edges = pd.DataFrame(EDGES, [f"sub-{number:02}" for number in WITH_GAPS])
    study = in_python(edges, SCORE, exclude=["3", "sub-05"])
    assert study.excluded.to_numpy().tolist() == [
        ["sub-03", "named in exclude"],
        ["sub-05", "named in exclude"],
    ]
    assert_paired(study, N - 2)
    with pytest.raises(InputError, match="exclude names 'sub-04'"):
        in_python(edges, SCORE, exclude="sub-04")


def random_ids(rng):
    """People's numbers, and two spellings of them."""
    numbers = [
        np.arange(N) + 1,
        np.arange(N),
        np.sort(rng.choice(np.arange(1, 2 * N), N, replace=False)),
        np.sort(rng.choice(np.arange(50_000, 50_100), N, replace=False)),
    ][rng.integers(4)]
    spellings = rng.choice(["{}", "{:03}", "sub-{:02}", "P{}"], 2)
    return [[spelling.format(number) for number in numbers] for spelling in spellings]


def random_study(rng, folder):
    """The study in some layout, with some people missing on either side.

    Returns how to read it, and how many people have both a scan and a score.
    """
    own, theirs = random_ids(rng)
    layout = rng.choice(["files", "positions", "wide", "row names", "npz", "array", "pandas"])
    is_ordered = layout in ("positions", "array")  # these are right only in the table's order
    scanned, listed = (rng.permutation(N)[: N - rng.choice([0, 0, 1, 4])] for _ in range(2))
    if rng.random() < 0.5:
        scanned = np.sort(scanned)
    if is_ordered:
        scanned = listed = np.sort(listed)
    score = np.where(rng.random(N) < rng.choice([0, 0.1]), np.nan, SCORE)
    complete = sum(not np.isnan(score[person]) for person in set(scanned) & set(listed))
    people = pd.DataFrame({"id": theirs, "score": score}).iloc[listed]
    edges = pd.DataFrame(EDGES, own).add_prefix("e").iloc[scanned]
    if layout == "pandas":
        if rng.random() < 0.5 and all(map(str.isdecimal, own + theirs)):
            edges.index, people["id"] = edges.index.astype(int), people["id"].astype(int)
        target = people.set_index("id")["score"].dropna()
        return lambda: in_python(edges, target), complete
    people.to_csv(table := folder / "people.csv", sep=rng.choice([*",;\t"]), index=False)
    source = folder / "edges.csv"
    if layout == "files":
        pattern = rng.choice(["{}", "{}_fc", "conn_{}"])
        source = save_each(folder, map(pattern.format, edges.index), edges.to_numpy())
    elif layout == "positions":
        numbers = np.arange(len(edges)) + rng.integers(2)
        source = save_each(folder, map("scan{:02}".format, numbers), edges.to_numpy())
    elif layout == "npz":
        np.savez(source := folder / "edges.npz", edges=edges, ids=list(edges.index))
    elif layout == "array":
        np.save(source := folder / "edges.npy", edges)
    else:
        edges.to_csv(source, index_label="id" if layout == "wide" else None)
    return lambda: from_files(source, table), complete


def test_any_layout_gives_the_clean_result_or_a_refusal(tmp_path):
    n_studies, n_refused = 220, 0
    for seed in range(n_studies):
        (folder := tmp_path / str(seed)).mkdir()
        read, complete = random_study(np.random.default_rng(seed), folder)
        try:
            study = read()
        except InputError:
            n_refused += 1
        else:
            assert_paired(study, complete)
    assert n_refused < n_studies / 2


@pytest.mark.parametrize("name", ["design.txt", "design.mat"])
def test_a_design_without_a_header_beside_numbered_files(tmp_path, name):
    design, path = np.column_stack([np.ones(N), SCORE]), tmp_path / name
    if path.suffix == ".mat":
        savemat(path, {"design": design})
    else:
        np.savetxt(path, design)
    scans = save_each(tmp_path, [f"subject{n:02}" for n in range(1, N + 1)])
    study = build_study(**read_study(scans, path, "2", pair_by_order=True), options=Options())
    assert_paired(study)
    assert study.target_name == "column 2"
