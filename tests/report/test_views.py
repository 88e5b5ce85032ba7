"""The report learns of targets and methods from their own modules alone."""

import re
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from types import SimpleNamespace

import pytest

from cpmkit import report
from cpmkit.methods.registry import METHODS
from cpmkit.report.targets import TargetView
from cpmkit.targets import KINDS
from tests.report import studies


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_target_has_its_figures_and_phrases(kind):
    module = import_module(f"cpmkit.report.targets.{kind.name}")
    functions = [name for name in vars(TargetView) if not name.startswith("_")]
    assert {*functions, *TargetView.__annotations__} <= set(vars(module))


def test_phrases_need_no_matplotlib():
    modules = ["methods.cpm", *(f"targets.{kind.name}" for kind in KINDS)]
    imports = ", ".join(f"cpmkit.report.{module}" for module in modules)
    code = f"import sys, {imports}; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_method_without_selected_edges_lacks_their_figures_and_sentences(monkeypatch):
    view = SimpleNamespace(
        NAME="the oracle",
        CITED="an oracle",
        fitting=lambda _: ["The oracle was asked."],
        caveat=lambda _: "",
    )
    monkeypatch.setitem(sys.modules, "cpmkit.report.methods.oracle", view)
    result = studies.analyze(n_permutations=0, audit=False)
    monkeypatch.setitem(METHODS, "oracle", SimpleNamespace(name="oracle", selects_edges=False))
    options = result.record.options | {"model": "oracle"}
    result = replace(
        result,
        record=replace(result.record, options=options),
        scores=result.scores.query("network == 'both'"),
    )
    page = re.sub(r"data:image[^\"]+", "", report.render_report(result))
    assert "The oracle was asked." in page
    assert re.findall(r'id="figure-(\w+)"', page) == ["predictions", "scores", "haufe"]
    assert [words for words in ("CPM", "final model h", "positive network") if words in page] == []


@pytest.mark.parametrize(
    ("study", "kept"), [(studies.plain, "mean"), (studies.regression, "fit on the covariates")]
)
def test_methods_describe_the_wild_bootstrap(study, kept):
    text = report.methods_paragraph(study())
    assert f"wild bootstrap, which kept the target’s {kept} and" in text
    assert "two-point weights (after Mammen, 1993)" in text
