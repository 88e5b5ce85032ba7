"""What an author takes from the page: its text and its figures."""

import base64

import pytest

from cpmkit import report
from tests.report import studies
from tests.report.test_browser import browser, pytestmark, visit  # noqa: F401


@pytest.fixture
def tab(visit):  # noqa: F811
    return visit(studies.classification)


def test_copy_puts_each_text_on_the_clipboard(tab):
    tab.context.grant_permissions(["clipboard-read", "clipboard-write"])
    methods = report.methods_paragraph(studies.classification())
    expected = {
        "methods": methods,
        "results": report.results_paragraph(studies.classification()),
        "references": "\n".join(report.reference_list(methods)),
    }
    for name, text in expected.items():
        tab.locator(f"[data-copy={name}]").click()
        tab.locator(f"[data-copy={name}]:text('Copied')").wait_for()
        assert tab.evaluate("navigator.clipboard.readText()").strip() == text
    assert "https://doi.org/10.1038/nprot.2016.178" in expected["references"]


def test_each_figure_downloads_and_is_in_the_page_once(tab):
    assert tab.locator("figure a[download]").count() == tab.locator("figure > img").count() > 5
    with tab.expect_download() as download:
        tab.locator("#figure-confusion").get_by_role("link").click()
    assert download.value.suggested_filename == "confusion.svg"
    content = download.value.path().read_bytes()
    assert b"patient" in content
    assert studies.page(studies.classification).count(base64.b64encode(content).decode()) == 1


def test_a_wide_table_keeps_its_row_names_on_a_phone(tab):
    tab.set_viewport_size({"width": 360, "height": 700})
    table = tab.locator(".table", has_text="All models").locator(".scroll")
    name = table.get_by_role("cell", name="Covariates alone")
    before = name.bounding_box()["x"]
    assert table.evaluate("box => (box.scrollLeft = 300, box.scrollLeft)") == 300
    assert name.bounding_box()["x"] == before
