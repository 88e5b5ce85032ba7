"""Text matrices as people and programs save them."""

import numpy as np
import pandas as pd
import pytest

from cpmkit.errors import InputError
from cpmkit.io import read_connectomes

BARE = "1,0.5,-0.25,0.125\n0.5,1,0.75,0.1\n-0.25,0.75,1,0.2\n0.125,0.1,0.2,1\n"
EDGES = [0.5, -0.25, 0.125, 0.75, 0.1, 0.2]
LINES = BARE.splitlines()


def labelled(names="ABCD", corner="Node,"):
    rows = [f"{name},{line}\n" for name, line in zip(names, LINES, strict=True)]
    return "".join([f"{corner}{','.join(names)}\n", *rows])


FORMS = {
    "as it is": lambda text: text,
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "tabs": lambda text: text.replace(",", "\t"),
    "aligned with spaces": lambda text: "  " + text.replace(",", "   ").replace("\n", " \n  "),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": lambda text: text.replace(",", "\t").replace(".", ","),
    "quotes": lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"')[:-1],
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n", 2) + ",,,\n,,,\n",
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "title": lambda text: "Connectivity of subject 7\n\n" + text,
    "padded title": lambda text: "Connectivity,,,\n,,,\n" + text,
    "comments": lambda text: "# made by a script\n" + text + "# the end\n",
    "padded with NUL": lambda text: text.replace("\nB,", "\nB\0,"),
    "real minus signs": lambda text: text.replace("-", "−"),
}


def read(folder, text):
    (folder / "sub-1.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_connectomes(folder)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BARE, None),
        ("A,B,C,D\n" + BARE, "ABCD"),
        ("0,1,2,3\n" + BARE, None),
        (labelled(), "ABCD"),
        (labelled(corner=""), "ABCD"),
        (labelled().split("\n", 1)[1], "ABCD"),
        (labelled("0123", corner=","), None),
        (labelled("2579"), "2579"),
    ],
    ids=["bare", "header", "giga", "labelled", "R", "row labels", "pandas", "region numbers"],
)
def test_every_form_gives_the_clean_result(tmp_path, form, text, names):
    found = read(tmp_path, FORMS[form](text))
    assert found.values.tolist() == [EDGES]
    assert found.layout.node_names == (names and tuple(names))


def test_a_workbook(tmp_path):
    matrix = np.loadtxt(LINES, delimiter=",")
    pd.DataFrame(matrix, [*"ABCD"], [*"ABCD"]).to_excel(tmp_path / "sub-1.xlsx")
    assert read_connectomes(tmp_path).values.tolist() == [EDGES]


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("gap", ["", "n/a", "NaN"])
@pytest.mark.parametrize("region", [0, 2, 5])
def test_a_region_without_values_keeps_its_place(tmp_path, header, index, gap, region):
    matrix = np.corrcoef(np.random.default_rng(0).normal(size=(6, 20)))
    matrix[region] = matrix[:, region] = np.nan
    frame = pd.DataFrame(matrix, [*"ABCDEF"], [*"ABCDEF"])
    text = frame.to_csv(header=header, index=index, na_rep=gap)
    if text.startswith("A,,"):  # which a title looks like too
        with pytest.raises(InputError, match="5 × 6"):
            read(tmp_path, text)
    else:
        np.testing.assert_array_equal(read(tmp_path, text).values[0], matrix[np.triu_indices(6, 1)])


@pytest.mark.parametrize("seed", range(20))
def test_streamline_counts_are_not_taken_for_labels(tmp_path, seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(3, 14)
    counts = np.triu(rng.integers(0, 5000, (size, size)), 1)
    found = read(tmp_path, pd.DataFrame(counts + counts.T).to_csv(header=False, index=False))
    np.testing.assert_array_equal(found.values[0], counts[np.triu_indices(size, 1)])


@pytest.mark.parametrize("corner", ["", "Node"])
def test_counts_under_unsorted_region_numbers(tmp_path, corner):
    found = read(tmp_path, f"{corner},1001,10,49\n1001,0,5,7\n10,5,0,9\n49,7,9,0\n")
    assert (found.values.tolist(), found.layout.node_names) == ([[5, 7, 9]], ("1001", "10", "49"))


def test_rows_in_another_order_than_columns(tmp_path):
    header, *rows = labelled().splitlines()
    assert read(tmp_path, "\n".join([header, *rows[::-1]])).values.tolist() == [EDGES]


def test_numbered_regions_are_put_in_order(tmp_path):
    frame = pd.DataFrame(np.loadtxt(LINES, delimiter=",")).iloc[[2, 0, 3, 1], [2, 0, 3, 1]]
    assert read(tmp_path, frame.to_csv()).values.tolist() == [EDGES]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BARE.replace("0.75", "high", 1), "Line 2, column 3 .* 'high'"),
        (labelled().replace("0.75", "#DIV/0!", 1), "Line 3, column 4 .* '#DIV/0!'"),
        (BARE[:-8], "line 4, has 2 values where the other lines have 4"),
        (labelled() + "Total,1,2,3,4\n", "5 × 4"),
        (labelled().replace("\nB", "\nZ"), "no row is called 'B'"),
        (labelled().replace("\nB", '\n"B\nb"'), "line 3"),
        ("A,B,C\n" + BARE, "Line 1 .* has 3 cells"),
        ("0\t1,234\n1,234\t0\n", "decimals or thousands"),
        ("0;1.234;0,5\n1.234;0;2\n0,5;2;0\n", "one decimal mark"),
        (BARE.encode("utf-16"), "not UTF-8"),
        ("", "no numbers"),
    ],
)
def test_messages_name_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as error:
        read(tmp_path, text)
    assert "sub-1.csv" in str(error.value)


def test_a_matrix_whose_row_labels_are_blank_is_no_wide_table(tmp_path):
    (tmp_path / "c.csv").write_text("\n,".join(["Node,A,B,C,D", *LINES]))
    with pytest.raises(InputError, match="no row is called 'A'"):
        read_connectomes(tmp_path / "c.csv")


def test_a_labelled_matrix_with_a_row_too_many_is_no_wide_table(tmp_path):
    (tmp_path / "c.csv").write_text(labelled() + "Total,1,2,3,4\n")
    with pytest.raises(InputError, match="not one square matrix"):
        read_connectomes(tmp_path / "c.csv")
