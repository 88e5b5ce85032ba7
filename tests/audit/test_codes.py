"""The audit speaks in codes, the report has a sentence for each, and a result cannot change."""

import json
import re
from dataclasses import FrozenInstanceError
from pathlib import Path
from string import Formatter

import pytest

import cpmkit
from cpmkit import simulate
from cpmkit.analysis.run import Run
from cpmkit.analysis.verdicts import Audit, because
from cpmkit.methods.base import Fitted, Method
from cpmkit.methods.cpm.method import CPM
from cpmkit.methods.registry import METHODS
from cpmkit.report.verdicts import SENTENCES, STYLES, in_words, words


@pytest.fixture(scope="module")
def result():
    cohort = simulate.cohort(60, 10, true_r2=0.5, n_sites=2)
    covariates = cohort.phenotypes[["motion", "site"]]
    return cpmkit.analyze(cohort.connectomes, cohort.target, covariates, n_permutations=19, cv=3)


def test_every_code_and_style_is_known():
    source = "".join(path.read_text("utf-8") for path in Path(cpmkit.__file__).parent.rglob("*.py"))
    codes = set(re.findall(r'because\(\s*"(\w+)"', source))
    assert "withdrawn" in codes
    assert codes <= set(SENTENCES)
    fields = [field for text in SENTENCES.values() for field in Formatter().parse(text)]
    assert {style for _, name, style, _ in fields if name} == set(STYLES)


def test_a_name_with_braces_stays_text():
    assert "differ by {site:p}, which" in words(because("site_ignored", column="{site:p}"))


def test_a_result_is_frozen_and_its_views_are_copies(result):
    with pytest.raises(FrozenInstanceError):
        result.scores = None
    result.run["options"].clear()
    result.audit["checks"]["leakage"]["figures"].clear()
    assert result.run["options"]["cv"] == 3
    assert result.audit["checks"]["leakage"]["figures"]["n_duplicate_pairs"] == 0


def test_the_views_lose_nothing(result):
    assert Run.from_dict(json.loads(json.dumps(result.run))) == result.record
    assert json.dumps(in_words(Audit.from_dict(result.audit))) == json.dumps(result.audit)


def test_with_strata_alone_the_checks_use_the_headlines_metric():
    cohort = simulate.cohort(60, 10, true_r2=0.5, n_sites=2)
    site = cohort.phenotypes["site"]
    result = cpmkit.analyze(cohort.connectomes, cohort.target, strata=site, n_permutations=0, cv=3)
    assert result.headline["metric"] == "r_within"
    figures = result.audit["checks"]["ridge_baseline"]["figures"]
    assert figures["cpm"] == pytest.approx(result.headline["value"])


class Opaque(Method):
    """Predicts as CPM does, and tells nothing of its edges."""

    name = "opaque"

    def fit(self, *arguments, **named):
        fitted = CPM(self.options).fit(*arguments, **named)
        return Fitted(fitted.fits, fitted.peaks)


@pytest.mark.parametrize("covariates", [[], ["motion"]])
def test_a_method_without_selections_is_audited(monkeypatch, covariates):
    monkeypatch.setitem(METHODS, "linear", Opaque)
    cohort = simulate.cohort(150, 12, true_r2=0.6)
    given = cohort.connectomes, cohort.target, cohort.phenotypes[covariates]
    result = cpmkit.analyze(*given, n_permutations=39, cv=3, n_repeats=1)
    checks, claims = result.audit["checks"], result.audit["claims"]
    assert claims["prediction"]["supported"]
    assert claims["stable_network"] == {"supported": False, "reason": SENTENCES["no_selection"]}
    assert checks["stability"]["status"] == checks["ridge_baseline"]["status"] == "not_run"
    assert result.strengths.empty
    assert result.stability.empty
    assert not result.edges["selected"].any()
    assert result.audit["finding"]["outcome"] == "predicts"
