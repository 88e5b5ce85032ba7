import shutil

import pytest

from tests.report import studies

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a study's report, and fails the test on any error, dialog or request."""
    tab, path, trouble = browser.new_page(), tmp_path / "report.html", []
    for event in ("console", "pageerror"):
        tab.on(event, trouble.append)
    tab.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    tab.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_report(study):
        path.write_text(studies.page(study), encoding="utf-8")
        tab.goto(path.as_uri())
        return tab

    yield open_report
    tab.close()
    assert trouble == []


@pytest.mark.parametrize("study", [*studies.ALL, studies.odd_names])
def test_the_page_loads_offline_and_fits_a_phone(visit, study):
    tab = visit(study)
    assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert tab.locator("#checks li").count() == (0 if study is studies.features else 6)
    for width in (1366, 360):
        tab.set_viewport_size({"width": width, "height": 768})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_the_verdict_fits_the_first_screen(visit):
    tab = visit(studies.regression)
    tab.set_viewport_size({"width": 1366, "height": 768})
    box = tab.locator(".verdict").bounding_box()
    assert box["y"] + box["height"] <= 768


def test_names_stay_text(visit):
    tab = visit(studies.odd_names)
    assert tab.locator("script").count() == 2
    assert studies.DOLLARS in tab.locator("h1").inner_text()
    for part in ("#explorer table", "#sample", "#methods"):
        text = tab.locator(part).inner_text()
        assert all(name in text for name in (studies.SCRIPT, studies.DOLLARS, studies.FORMULA))
