"""The explorer in a browser. All tests share one tab."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import cpmkit
from cpmkit import report, simulate
from cpmkit.cli import main
from cpmkit.errors import InputError
from cpmkit.report import plots
from cpmkit.report.explorer import explorer
from cpmkit.report.page import render
from tests.report import studies
from tests.report.test_browser import browser, pytestmark  # noqa: F401


@cache
def study():
    """More edges than the table lists at once, with names that share words."""
    data = simulate.cohort(100, 40, true_r2=0.6)
    names = [
        f"{lobe}_{side}" for lobe in ("Frontal", "Insula", "Précuneus", "Pole") for side in "LR"
    ]
    atlas = data.regions.assign(name=names * 5, network=np.repeat(["visual", "default"], 20))
    options = studies.QUICK | {"threshold": 0.3, "audit": False}
    return cpmkit.analyze(data.connectomes, data.target, atlas=atlas, **options)


def model():
    edges = study().edges.query("selected != 0")
    return edges.assign(folds=edges[["stability_positive", "stability_negative"]].max(axis=1))


def pairs(edges):
    return sorted(zip(edges["node_a"], edges["node_b"], strict=True))


@pytest.fixture(scope="module")
def shared(browser, tmp_path_factory):  # noqa: F811
    tab, path, trouble = browser.new_page(), tmp_path_factory.mktemp("page") / "report.html", []
    for event in ("console", "pageerror"):
        tab.on(event, trouble.append)
    report.write_report(study(), path)
    yield tab, path.as_uri()
    assert trouble == []


@pytest.fixture
def tab(shared):
    tab, address = shared
    if tab.url != address:
        tab.goto(address)
    tab.get_by_role("button", name="Clear").click()
    tab.wait_for_selector("#explorer [role=status]:not(:has-text(':'))")
    return tab


def cells(tab):
    """Every row that would be printed."""
    return tab.evaluate("""() => {
        dispatchEvent(new Event("beforeprint"));
        const rows = [...document.querySelectorAll("#explorer tbody tr")];
        dispatchEvent(new Event("afterprint"));
        return rows.map(row => [...row.cells].map(cell => cell.firstChild.textContent));
    }""")


def listed(tab):
    rows = cells(tab)
    assert tab.get_by_role("status").inner_text().startswith(f"{len(rows)} of {len(model())} edges")
    return sorted(tuple(int(re.search(r"\((\d+)\)", cell)[1]) for cell in row[:2]) for row in rows)


@pytest.mark.parametrize(
    ("words", "patterns"),
    [
        ("INSULA", ["Insula"]),
        (" precuneus  frontal_r default", ["Précuneus", "Frontal_R", "default"]),
        ("pole l", ["Pole", "_L"]),
        ("3", ["#3#"]),
    ],
)
def test_the_search_finds_every_edge_with_all_the_words(tab, words, patterns):
    edges = model()
    text = edges.apply(
        "{0.name_a}{0.name_b}{0.network_a}{0.network_b}#{0.node_a}#{0.node_b}#".format, 1
    )
    expected = edges[[all(pattern in each for pattern in patterns) for each in text]]
    tab.get_by_label("Search").fill(words)
    assert 0 < len(expected) < len(edges)
    assert listed(tab) == pairs(expected)


def test_the_search_survives_back(tab):
    tab.get_by_label("Search").fill("insula")
    tab.locator("[name=sign]").select_option("negative")
    tab.locator("#explorer td button").first.click()
    before = listed(tab)
    tab.get_by_role("link", name="Settings").click()
    tab.goto("about:blank")
    for _ in range(2):
        tab.go_back()
        assert tab.get_by_label("Search").input_value() == "insula"
        assert listed(tab) == before != pairs(model())


def test_a_click_on_a_region_lights_its_edges_in_every_view(tab):
    node = model()["node_a"].mode()[0]
    own = model().query("node_a == @node or node_b == @node")
    region = study().atlas.regions.iloc[node - 1]
    tab.locator(f"#explorer .circle [data-node='{node - 1}']").click()
    assert listed(tab) == pairs(own)
    place = ", ".join(str(round(region[axis])) for axis in "xyz").replace("-", "−")
    assert f"({node}) · {region['network']} · MNI {place}" in tab.get_by_role("status").inner_text()
    for sign, code in (("positive", 1), ("negative", -1)):
        assert tab.locator(f".lines .{sign}").count() == 4 * (own["selected"] == code).sum()

    tab.locator("#explorer tbody tr").first.hover()
    strongest = own.loc[own["r"].abs().idxmax(), ["node_a", "node_b"]].to_numpy(int) - 1
    x, y, z = study().atlas.regions[[*"xyz"]].to_numpy()[strongest].T
    for view, expected in {"side": (y, -z), "back": (x, -z), "top": (x, -y)}.items():
        line = tab.locator(f"svg.{view} .pointed path").get_attribute("d")
        ends = np.array(re.findall(r"-?[\d.]+", line), float).reshape(2, 2)
        np.testing.assert_allclose(ends.T, expected, atol=0.06)
    tab.locator(f"#explorer td [data-node='{node - 1}']").first.click()
    assert listed(tab) == pairs(model())


def test_the_filters_agree_with_the_table_and_with_the_static_figures(tab):
    edges = model().query("selected == 1")
    passing, stable = edges.query("p_fwer <= 0.05"), edges.query("folds >= 0.9")
    tab.locator("[name=sign]").select_option("positive")
    assert listed(tab) == pairs(edges)
    tab.locator("[name=test]").select_option("p_fwer")
    assert listed(tab) == pairs(passing) != []
    tab.locator("[name=test]").select_option("")
    tab.get_by_label("Least % of folds").fill("90")
    assert listed(tab) == pairs(stable) != pairs(edges)
    tab.get_by_label("Least degree").fill("6")
    degree = stable[["node_a", "node_b"]].stack().value_counts()
    hubs = stable[stable[["node_a", "node_b"]].isin(list(degree.index[degree >= 6])).any(axis=1)]
    assert 0 < len(hubs) < len(stable)
    assert listed(tab) == pairs(hubs)

    xy = study().atlas.regions[["x", "y"]].to_numpy()
    for expected, filters, rule in [
        (edges.nlargest(50, "r"), {}, "largest |r|"),
        (passing, {"significant": "edge"}, "family-wise p ≤ 0.05"),
        (
            hubs,
            {"min_frequency": 0.9, "min_degree": 6, "max_edges": None},
            "in ≥ 90% of folds, a node of degree ≥ 6",
        ),
    ]:
        figure = plots.plot_glass_brain(study(), **filters)
        ends = np.vstack([path.vertices for path in figure.axes[0].collections[2].get_paths()])
        steps = xy[expected["node_b"] - 1] - xy[expected["node_a"] - 1]
        np.testing.assert_allclose(np.sort(ends[1::2] - ends[::2], 0), np.sort(steps, 0), atol=1e-9)
        assert figure.texts[0].get_text() == f"{len(expected)} of {len(edges)} edges: {rule}"


def test_filters_that_leave_nothing_say_so_and_wrong_ones_are_refused():
    for plot in (plots.plot_chord, plots.plot_glass_brain):
        assert plot(study(), min_degree=99).texts[0].get_text().startswith("0 of ")
    for wrong in ({"min_frequency": 90}, {"significant": True}, {"max_edges": 0}, {"degree": 1}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            plots.plot_chord(study(), **wrong)


def test_a_heading_sorts_by_value(tab):
    for ascending in (True, False):
        tab.get_by_role("button", name=re.compile(r"^r\b")).click()
        values = [float(row[3].replace("−", "-")) for row in cells(tab)]
        assert values == pytest.approx(
            list(model()["r"].sort_values(ascending=ascending)), abs=0.005
        )


def test_print_has_every_row_under_headings(tab):
    assert tab.locator("#explorer tbody tr").count() < len(model())
    tab.evaluate("""addEventListener("beforeprint", () => {
        window.printed = document.querySelectorAll("#explorer tbody tr").length;
    }, { once: true })""")
    tab.pdf(page_ranges="1")
    assert tab.evaluate("printed") == len(model())
    tab.emulate_media(media="print")
    box = tab.locator("#explorer .scroll").evaluate("box => [box.clientHeight, box.scrollHeight]")
    headings = tab.locator("#explorer thead").inner_text().split("\t")
    tab.emulate_media(media="screen")
    assert box[0] == box[1]
    assert headings[:5] == ["Node A", "Node B", "In the model", "r", "Folds"]


def visit_alone(tab, result, folder):
    page = folder / "explorer.html"
    html = '<meta charset="utf-8">' + render("explorer.html", explorer=explorer(result))
    page.write_text(html, encoding="utf-8")
    tab.goto(page.as_uri())


def test_a_model_that_weighs_every_edge_lists_them_by_its_pattern(tab, tmp_path):
    weight, haufe = np.random.default_rng(0).normal(size=(2, len(study().edges)))
    edges = study().edges.assign(selected=0, weight=weight, haufe=haufe)
    visit_alone(tab, replace(study(), edges=edges), tmp_path)
    tab.locator("[name=sign]").select_option("negative")
    shown = [float(row[3].replace("−", "-")) for row in cells(tab)]
    assert shown == pytest.approx(np.sort(haufe[haufe < 0]), abs=0.005)


def test_one_of_several_connectomes_can_be_chosen_and_names_stay_text(tab, tmp_path):
    odd = f"'\"><!--{studies.SCRIPT}"
    edges = study().edges.assign(connectome=np.resize(["rest", odd], len(study().edges)))
    visit_alone(tab, replace(study(), edges=edges), tmp_path)
    tab.locator("[name=connectome]").select_option(odd)
    expected = len(edges.query("selected != 0 and connectome == @odd"))
    assert [row[0] for row in cells(tab)] == [odd] * expected


def test_export_passes_its_flags_to_the_figures(tmp_path, monkeypatch):
    def write_texts(figure, path, kind):
        path.write_text(" ".join(text.get_text() for text in figure.texts), encoding="utf-8")

    monkeypatch.setattr("cpmkit.report.document.save_figure", write_texts)
    study().save(tmp_path / "out", report=False)
    assert main(["export", str(tmp_path / "out"), "--min-frequency", "1", "--max-edges", "7"]) == 0
    text = (tmp_path / "out" / "export" / "chord_positive.svg").read_text(encoding="utf-8")
    assert re.fullmatch(r"7 of \d+ edges: in ≥ 100% of folds, largest \|r\|", text)
