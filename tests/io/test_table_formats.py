"""Phenotypes as R, Stata, SPSS, MATLAB and Excel save them."""

import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from cpmkit.errors import InputError
from cpmkit.io import read_phenotypes

PEOPLE = pd.DataFrame(
    {"id": ["s07", "s10", "s11"], "score": [1.5, np.nan, -3.25], "site": ["Köln", "Bern", "Köln"]}
)


def save_xls(path):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("people")
    for row, cells in enumerate([list(PEOPLE), *PEOPLE.astype(object).fillna("").to_numpy()]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def save_r(path, frame=PEOPLE):
    rdata = pytest.importorskip("rdata")
    frame = frame.astype({"id": object, "site": object})
    if path.suffix == ".rds":
        rdata.write_rds(path, frame)
    else:
        rdata.write_rda(path, {"people": frame})


WRITERS = {
    "p.csv.gz": lambda path: path.write_bytes(gzip.compress(PEOPLE.to_csv(index=False).encode())),
    "p.dta": lambda path: PEOPLE.to_stata(path, write_index=False, version=118),
    "p.sav": lambda path: pytest.importorskip("pyreadstat").write_sav(PEOPLE, path),
    "p.ods": lambda path: pytest.importorskip("odf") and PEOPLE.to_excel(path, index=False),
    "p.xls": save_xls,
    "p.rds": save_r,
    "p.rda": save_r,
    "p.mat": lambda path: savemat(path, {name: PEOPLE[name].to_numpy() for name in PEOPLE}),
}


def assert_clean(path, **arguments):
    table = read_phenotypes(path, columns=["score", "site"], **arguments)
    assert list(table.index) == list(PEOPLE["id"])
    assert list(table["site"]) == list(PEOPLE["site"])
    np.testing.assert_array_equal(table["score"], PEOPLE["score"])


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_clean_result(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_clean(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "library"), [("p.sav", "pyreadstat"), ("p.rds", "rdata"), ("p.xls", "python_calamine")]
)
def test_an_absent_library_says_how_to_install_it(tmp_path, monkeypatch, name, library):
    WRITERS[name](tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(InputError, match=r"pip install 'cpmkit\[formats\]'"):
        read_phenotypes(tmp_path / name)


def test_a_factor_of_numbers_stays_a_category(tmp_path):
    save_r(
        path := tmp_path / "p.rds", PEOPLE.assign(arm=pd.Categorical(pd.Index([*"123"], object)))
    )
    assert read_phenotypes(path, columns=["arm"])["arm"].dtype == "category"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_and_never_guessed(tmp_path, encoding):
    PEOPLE.to_csv(path := tmp_path / "p.csv", index=False, encoding=encoding)
    with pytest.raises(InputError, match=f"--encoding.*{encoding}"):
        read_phenotypes(path)
    assert_clean(path, encoding=encoding)
    with pytest.raises(InputError, match="no encoding 'excel'"):
        read_phenotypes(path, encoding="excel")


@pytest.mark.parametrize(("separator", "quote"), [(" ", '"'), ("\t", '"'), (",", '"'), ("\t", "")])
def test_r_write_table(tmp_path, separator, quote):
    text = '"id" "score" "site"\n"1" "s07" 1.5 "Köln"\n"2" "s10" NA "Bern"\n"3" "s11" -3.25 "Köln"'
    (path := tmp_path / "p.txt").write_text(
        text.replace(" ", separator).replace('"', quote), "utf8"
    )
    assert_clean(path)


def test_decimal_commas_between_commas_are_not_taken_for_row_names(tmp_path):
    (path := tmp_path / "p.csv").write_text("id,score\n1,10,5\n2,11,25\n3,12,75\n")
    with pytest.raises(InputError, match="has 3 cells"):
        read_phenotypes(path, columns=["score"])


def test_a_row_of_descriptions_is_skipped_but_no_subject(tmp_path):
    described = pd.DataFrame([["Subject ID in the study", "Raw score", "Site"]], columns=[*PEOPLE])
    pd.concat([described, PEOPLE]).to_csv(path := tmp_path / "p.csv", index=False)
    assert_clean(path)
    pd.concat([described.assign(id="s01"), PEOPLE]).to_csv(path, index=False)
    with pytest.raises(InputError, match=r"line 2 .* 'Raw score'"):
        read_phenotypes(path, columns=["score"])


@pytest.mark.parametrize("name", ["design.txt", "design.csv", "design.mat"])
def test_columns_without_a_header_go_by_number(tmp_path, name):
    design, path = np.array([[1, 0, 2.5], [1, 0, 1], [0, 1, 2]]), tmp_path / name
    if path.suffix == ".mat":
        savemat(path, {"design": design})
    else:
        np.savetxt(path, design, "%g", "," if path.suffix == ".csv" else " ")
    table = read_phenotypes(path, columns=["1", "2", "3"])
    np.testing.assert_array_equal(table.to_numpy(float), design)
    with pytest.raises(InputError, match=r"by number|design_1"):
        read_phenotypes(path, columns=["group"])


def test_a_header_may_hold_numbers(tmp_path):
    (path := tmp_path / "p.csv").write_text("id,2019,2020\na,1,2\nb,3,4\n")
    assert list(read_phenotypes(path, columns=["2020"])["2020"]) == [2, 4]
