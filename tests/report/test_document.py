import re
from dataclasses import replace

import numpy as np
import pytest

import cpmkit
from cpmkit import report, simulate
from cpmkit.analysis.wording import number
from cpmkit.report.explorer import explorer
from tests.report import studies
from tests.report.studies import page


def visible(html):
    return re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", html, flags=re.DOTALL)


def figure_titles(html):
    return re.findall(r'<img src="[^"]*" alt="([^"]*)"', html)


@pytest.mark.parametrize(
    ("study", "shown", "absent"),
    [
        (
            studies.regression,
            "against observed|edges add|against chance|side by side|Positive network|Agreement|"
            "subnetwork|matrix|pair of networks|between nodes|in the brain|thresholds|left out",
            "ROC",
        ),
        (studies.classification, "ROC|Calibration|matrix", "against observed|brain|between nodes"),
        (studies.features, "against observed|side by side", "matrix|against chance|nodes"),
        (studies.no_edges, "against observed", "Positive network|busiest|How often"),
        (studies.several, "matrix: rest|matrix: task", "brain"),
        (studies.external, "against observed|against chance", "Agreement|How often|subnetwork"),
        (studies.masks, "ROC|against chance|side by side", "Calibration"),
        (studies.unscored, "Predictions|matrix", "observed|chance|side by side"),
    ],
)
def test_the_figures_suit_the_result(study, shown, absent):
    titles = "\n".join(figure_titles(page(study)))
    assert [words for words in shown.split("|") if words not in titles] == []
    assert not re.search(absent, titles)


@pytest.mark.parametrize("study", studies.ALL)
def test_the_page_is_whole(study):
    html = page(study)
    assert len(re.findall(r"<figcaption>\w", html)) == len(figure_titles(html))
    assert not re.search(r"\b(nan|NaN|None|inf)\b", visible(html))
    for anchor in re.findall(r'href="#([^"]*)"', html):
        assert f'id="{anchor}"' in html


@pytest.mark.parametrize("study", studies.ALL)
def test_only_the_family_wise_claim_says_significant(study):
    html = re.sub(r'<li data-claim="significant_edges">.*?</li>', "", page(study), flags=re.DOTALL)
    assert not re.search(r"significant\b", visible(html), re.IGNORECASE)


def test_claims_stand_on_their_side():
    supported, unsupported = page(studies.regression).split('<ul id="unsupported">')
    claims = studies.regression().audit["claims"]
    assert {claim["supported"] for claim in claims.values()} == {True, False}
    for name, claim in claims.items():
        assert f'data-claim="{name}"' in (supported if claim["supported"] else unsupported)


def test_masks_show_their_link_with_a_covariate():
    predicted = studies.masks().predictions.query("network == 'both'")["predicted"]
    r = np.corrcoef(predicted, studies.masks().subjects["motion"])[0, 1]
    assert f"{number(r)} (p " in page(studies.masks)


def test_tuned_values_count_the_folds():
    folds = studies.several().fold_scores.drop_duplicates(["repeat", "fold"])
    text = " ".join(visible(page(studies.several)).replace("(final model)", "").split())
    for threshold in (0.01, 0.05):
        assert f"{threshold} {(folds['threshold'] == threshold).sum()} of 10" in text


@pytest.mark.parametrize("study", [studies.classification, studies.several, studies.unscored])
def test_a_saved_result_gives_the_same_page(study, tmp_path):
    study().save(tmp_path / "out", report=False)
    report.write_report(cpmkit.load(tmp_path / "out"), tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page(study)


def test_400_nodes_fit_in_5_mb_however_many_edges_are_selected():
    data = simulate.cohort(60, 400)
    result = cpmkit.analyze(
        data.connectomes, data.target, atlas=data.regions, cv=3, n_repeats=1, n_permutations=20
    )
    result = replace(result, edges=result.edges.assign(selected=(result.edges["r"] > 0) * 2 - 1))
    html = report.render_report(result)
    assert len(html.encode()) < 5e6
    assert len(explorer(result).data["columns"][0]["codes"]) == 79_800
