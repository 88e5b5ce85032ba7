from dataclasses import replace
from io import BytesIO
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from scipy.stats import binomtest
from sklearn.metrics import auc, roc_curve

from cpmkit import InputError, report
from cpmkit.report import plots
from cpmkit.report.gallery import gallery
from cpmkit.report.style import save_figure
from tests.report import studies


def held_out(result, model):
    return result.predictions.query(
        "repeat == 1 and model == @model and network in ['both', 'none']"
    )


def svg_texts(figure):
    buffer = BytesIO()
    save_figure(figure, buffer, "svg")
    root = ElementTree.fromstring(buffer.getvalue())
    assert not root.findall(".//{*}script")
    return [element.text or "" for element in root.findall(".//{*}text")]


def test_dots_are_the_held_out_predictions():
    result = studies.plain()
    dots = plots.plot_predictions(result).axes[0].lines[0].get_xydata()
    np.testing.assert_array_equal(dots, held_out(result, "connectome")[["observed", "predicted"]])


def test_the_increment_takes_the_covariates_off_both_axes():
    result = studies.regression()
    full, baseline = held_out(result, "full"), held_out(result, "covariates")
    both = full.merge(baseline, on="subject", suffixes=("", "_baseline"))
    expected = both[["observed", "predicted"]].sub(both["predicted_baseline"], axis=0)
    dots = plots.plot_predictions(result, "increment").axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(dots, expected)


def test_many_subjects_are_subsampled_and_the_figure_says_so():
    result = studies.plain()
    many = replace(result, predictions=pd.concat([held_out(result, "connectome")] * 100))
    figure = plots.plot_predictions(many)
    assert len(figure.axes[0].lines[0].get_xdata()) == 1500
    assert any("a random 1,500 of 12,000 subjects" in text for text in svg_texts(figure))


def test_roc_matches_scikit_learn_with_ties():
    result = studies.classification()
    table = held_out(result, "full").round({"predicted": 1}).assign(fold=1)
    result = replace(result, predictions=table, scores=result.scores.query("model == 'full'"))
    false, true, _ = roc_curve(table["observed"], table["predicted"], drop_intermediate=False)
    x = np.linspace(0.001, 0.999, 200)
    curve = plots.plot_roc(result).axes[0].lines[1].get_data()
    np.testing.assert_allclose(np.interp(x, *curve), np.interp(x, false, true), atol=1e-6)


@pytest.mark.parametrize("study", [studies.classification, studies.masks])
def test_the_roc_curve_has_the_area_that_the_table_gives(study):
    scores = study().scores.query("metric == 'roc_auc' and network in ['both', 'none']")
    scores = scores.set_index("model")["value"].filter(["full", "connectome", "covariates"])
    curves = plots.plot_roc(study()).axes[0].lines[1:]
    areas = [auc(*curve.get_data()) for curve in curves]
    assert areas == pytest.approx(list(scores), abs=1e-6)


def test_the_confusion_matrix_shows_the_tables_sensitivity_and_specificity():
    result = studies.classification()
    scores = result.scores.query("model == 'full' and network == 'both'").set_index("metric")
    shares = plots.plot_confusion(result).axes[0].collections[0].get_array()
    np.testing.assert_allclose(np.diag(shares), scores["value"][["specificity", "sensitivity"]])


def test_calibration_matches_scipy():
    table = held_out(studies.classification(), "full")
    bins = table.groupby(pd.qcut(table["predicted"], 4), observed=True)
    axes = plots.plot_calibration(studies.classification()).axes[0]
    np.testing.assert_allclose(axes.lines[1].get_xydata(), bins[["predicted", "observed"]].mean())
    expected = [
        binomtest(int(part.sum()), len(part)).proportion_ci(method="wilson")
        for _, part in bins["observed"]
    ]
    np.testing.assert_allclose(np.array(axes.collections[0].get_segments())[..., 1], expected, 1e-3)


def test_the_null_holds_every_permutation_and_not_the_observed_run():
    axes = plots.plot_null(studies.plain()).axes[0]
    assert axes.patches[0].get_data().values.sum() == 99
    assert axes.lines[0].get_xdata()[0] == pytest.approx(studies.plain().headline["value"])


def only_edge_2_7(result):
    planted = (result.edges["node_a"] == 2) & (result.edges["node_b"] == 7)
    return replace(result, edges=result.edges.assign(selected=planted.astype(int), r=planted * 0.5))


def test_a_planted_edge_is_that_pair_in_the_matrix():
    axes = plots.plot_matrix(only_edge_2_7(studies.plain())).axes[0]
    assert axes.lines[0].get_xydata().tolist() == [[7, 2]]
    assert (np.argwhere(axes.images[0].get_array().filled(0)) + 1).tolist() == [[7, 2]]


def test_a_planted_edge_is_that_pair_in_the_brain():
    result = only_edge_2_7(studies.regression())
    a, b = result.atlas.regions[["x", "y", "z"]].to_numpy()[[1, 6]]
    axes = plots.plot_glass_brain(result).axes[0]
    lines = [collection.get_paths()[0].vertices for collection in axes.collections]
    expected = [(b - a)[shown] for shown in ([1, 2], [0, 2], [0, 1])]
    np.testing.assert_allclose([end - start for start, end in lines], expected)


def test_every_edge_is_drawn_once_in_the_brain():
    result = studies.regression()
    result = replace(result, edges=result.edges.assign(selected=1))
    xy = result.atlas.regions[["x", "y"]].to_numpy()
    expected = xy[result.edges["node_b"] - 1] - xy[result.edges["node_a"] - 1]
    paths = plots.plot_glass_brain(result, max_edges=None).axes[0].collections[2].get_paths()
    ends = np.vstack([path.vertices for path in paths])
    np.testing.assert_allclose(np.sort(ends[1::2] - ends[::2], 0), np.sort(expected, 0), atol=1e-9)


def test_the_brain_outline_is_in_mni_millimetres():
    result = only_edge_2_7(studies.regression())
    axes = plots.plot_glass_brain(result).axes[0]
    start = axes.collections[0].get_paths()[0].vertices[0]
    origin = start - result.atlas.regions[["y", "z"]].iloc[1]
    side_view = [patch.get_path().vertices for patch in axes.patches]
    outline = np.vstack([v for v in side_view if v[:, 0].max() < 200]) - origin.to_numpy()
    # The template brain reaches from y = −107 to 73 mm, and from z = −72 to 82 mm.
    np.testing.assert_allclose([outline.min(0), outline.max(0)], [[-107, -72], [73, 82]], atol=10)


def test_a_planted_edge_is_that_pair_in_the_chord_diagram():
    result = only_edge_2_7(studies.regression())
    regions = result.atlas.regions.drop(columns="network")
    result = replace(result, atlas=type(result.atlas)("no networks", regions))
    axes = plots.plot_chord(result).axes[0]
    ends = axes.collections[1].get_paths()[0].vertices[[0, 2]]
    labels = {
        " ".join(text.get_text().split()): np.array(text.get_position()) for text in axes.texts
    }
    np.testing.assert_allclose([labels[name] / 1.1 for name in regions["name"].iloc[[1, 6]]], ends)
    np.testing.assert_array_equal(ends[:, 0] < 0, regions["x"].iloc[[1, 6]] < 0)


def test_each_connectome_has_its_own_matrix():
    result = studies.several()
    for name, edges in result.edges.groupby("connectome"):
        dots = plots.plot_matrix(result, name).axes[0].lines[0].get_xydata()
        np.testing.assert_array_equal(dots, edges.query("selected == 1")[["node_b", "node_a"]])
    with pytest.raises(InputError, match="Did you mean 'rest'"):
        plots.plot_matrix(result, "rst")


@pytest.mark.parametrize(
    ("plot", "study", "reason"),
    [
        (plots.plot_roc, studies.plain, "plot_predictions"),
        (plots.plot_glass_brain, studies.plain, "atlas with coordinates"),
        (plots.plot_matrix, studies.features, "edge_order"),
        (plots.plot_null, studies.features, "not tested"),
        (plots.plot_scores, studies.unscored, "no target"),
    ],
)
def test_a_plot_that_does_not_apply_says_why(plot, study, reason):
    with pytest.raises(plots.NothingToPlot, match=reason):
        plot(study())


def test_names_stay_text_in_figures_and_nothing_is_cut_off():
    texts = []
    for exhibit, figure in gallery(studies.odd_names()):
        texts += svg_texts(figure)
        drawn = figure.get_tightbbox(FigureCanvasAgg(figure).get_renderer())
        assert figure.bbox_inches.padded(0.01).contains(drawn.x0, drawn.y0), exhibit.name
        assert figure.bbox_inches.padded(0.01).contains(drawn.x1, drawn.y1), exhibit.name
    for name in (studies.SCRIPT, studies.DOLLARS, studies.FORMULA):
        assert any(name in text for text in texts)


def test_plots_leave_matplotlib_as_it_was():
    with mpl.rc_context({"font.size": 31}):
        before = dict(mpl.rcParams)
        figure = plots.plot_scores(studies.plain())
        assert dict(mpl.rcParams) == before
    assert figure.canvas.manager is None


def test_every_figure_is_written_in_each_format(tmp_path):
    paths = report.write_figures(studies.several(), tmp_path / "figures")
    assert sorted(paths) == sorted((tmp_path / "figures").iterdir())
    assert len(paths) == 3 * studies.page(studies.several).count("<img ")
    assert {"matrix_1.svg", "matrix_2.png", "null.pdf"} <= {path.name for path in paths}
    for path in paths:
        start = {".png": b"\x89PNG", ".pdf": b"%PDF", ".svg": b"<?xml"}[path.suffix]
        assert path.read_bytes().startswith(start)


def test_a_pair_of_networks_that_passes_its_test_is_outlined():
    result = studies.regression()
    table = result.diagnostics["enrichment"].assign(p_fwer=1.0)
    table.loc[1, "p_fwer"] = 0.05  # positive, between the first two networks
    result = replace(result, diagnostics={**result.diagnostics, "enrichment": table})
    [outline] = plots.plot_network_pairs(result).axes[0].patches
    assert tuple(outline.get_center()) == pytest.approx((0, 1))
    assert not plots.plot_network_pairs(result, "negative").axes[0].patches
