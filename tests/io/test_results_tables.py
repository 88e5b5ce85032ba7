import csv

import numpy as np
import pandas as pd
import pytest

from cpmkit.store import tables as results_tables
from cpmkit.store.tables import read_table, write_table

AWKWARD = [
    "007",
    "NA",
    "NaN",
    "",
    "=1+1",
    "+x",
    "-3",
    "@a",
    "'q",
    " =a",
    'a"b',
    "a\tb",
    "a\r\nb",
    "é",
]


def round_trip(table, tmp_path):
    path = tmp_path / "table.tsv"
    return read_table(path, write_table(table, path))


def every_kind():
    rng = np.random.default_rng(0)
    n = len(AWKWARD)
    return pd.DataFrame(
        {
            "text": AWKWARD,
            "=name": pd.Series([None, *AWKWARD[1:]], dtype=object),
            "string": pd.array([None, *AWKWARD[1:]], "string"),
            "gaps": [np.nan, *AWKWARD[1:]],
            "float64": [np.nan, np.inf, -np.inf, 5e-324, *rng.normal(size=n - 4) * 1e-7],
            "float32": rng.normal(size=n).astype(np.float32),
            "int8": np.arange(n, dtype=np.int8) - 3,
            "int64": np.arange(n) + 2**62,
            "Int64": pd.array([None, *range(n - 1)], "Int64"),
            "Float64": pd.array([None, *rng.normal(size=n - 1)], "Float64"),
            "bool": rng.random(n) < 0.5,
            "boolean": pd.array([None, True] * (n // 2), "boolean"),
            "category": pd.Categorical(["b", None] * (n // 2), ["z", "b"], ordered=True),
            "coded": pd.Categorical([-2, 1] * (n // 2)),
            "mixed": pd.Series([True, "a", -2.5, np.nan, *range(2, n - 2)], dtype=object),
            "date": pd.to_datetime(["2020-01-02", None] * (n // 2)),
            "ids": [f"{number:03}" for number in range(n)],
            "nothing": pd.Series([None] * n, dtype=object),
        }
    )


@pytest.mark.parametrize("n_rows", [0, 1, len(AWKWARD)])
def test_every_kind_of_column_comes_back_exactly(n_rows, tmp_path, monkeypatch):
    monkeypatch.setattr(results_tables, "ROWS_AT_ONCE", 5)
    table = every_kind().head(n_rows)
    pd.testing.assert_frame_equal(round_trip(table, tmp_path), table, check_exact=True)


@pytest.mark.parametrize("name", every_kind().columns)
def test_a_column_alone_keeps_its_empty_cells(name, tmp_path):
    table = every_kind()[[name]]
    pd.testing.assert_frame_equal(round_trip(table, tmp_path), table, check_exact=True)


def test_no_text_starts_like_a_formula_and_numbers_stay_numbers(tmp_path):
    write_table(every_kind(), tmp_path / "table.tsv")
    with (tmp_path / "table.tsv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file, delimiter="\t"))
    assert not [cell for row in rows for cell in row[:4] if cell.strip()[:1] in tuple("=+-@")]
    assert rows[1][rows[0].index("int8")] == "-3"


def test_a_table_that_was_cut_short_is_noticed(tmp_path):
    path = tmp_path / "table.tsv"
    schema = write_table(pd.DataFrame({"a": [1, 2, 3]}), path)
    path.write_text("a\n1\n")
    with pytest.raises(ValueError, match="other rows"):
        read_table(path, schema)
