"""The figures and phrases of three or more classes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import listing, metric_name, number
from cpmkit.audit import headline
from cpmkit.report import lookup
from cpmkit.report.drawing import DASHED, Exhibit, labelled_rows, require
from cpmkit.report.style import INK, short, styled
from cpmkit.report.targets import binary
from cpmkit.report.targets.confusion import draw_confusion

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STRATIFIED_BY = ("class",)
FURTHER_COLUMNS = ""
LINEAR_FIT = (
    "a multinomial logistic regression together with those of the other classes (z-scored "
    "predictors, L2 penalty with C = 1)"
)
SCORES_NOTE = f"Each AUC is the mean over the classes, each against the rest. {binary.SCORES_NOTE}"
STRENGTH_READING = f"The target here is being of this class. {binary.STRENGTH_READING}"
NO_CLASSES = "This needs a result that scored three or more classes."
draw, predicted = binary.draw, binary.predicted


def coding(findings: Findings, verb: str) -> str:
    names = listing(f"“{name}”" for name in findings.record.classes or ())
    return (
        f"Each of the classes {names} {verb} set against the rest. "
        "Tests about edges allow for the number of classes."
    )


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    model = lookup.model_name(findings, lookup.fullest_model(findings))
    yield Exhibit(
        "class_scores",
        "prediction",
        plot_class_scores,
        f"Each class against the rest: {model}",
        "The dashed line is chance. These scores describe the result, and are not tested.",
    )
    yield Exhibit(
        "confusion",
        "prediction",
        plot_class_confusion,
        f"Which classes are confused: {model}",
        "A subject is assigned the class whose probability rose most over its share in training, "
        "as for the balanced accuracy. Counts are the mean over repeats.",
    )


def _names(findings: Findings, limit: int) -> list[str]:
    return [short(name, limit) for name in findings.record.classes or ()]


@styled
def plot_class_scores(findings: Findings) -> Figure:
    """The AUC of each of several classes against the rest."""
    table = lookup.diagnostic(findings, "class_scores")
    require(len(table), NO_CLASSES)
    metric = headline.common_metric(findings).replace("log_loss", "roc_auc_pooled")
    values = table.loc[table["metric"] == metric, "value"].to_numpy()
    names = zip(_names(findings, 18), values, strict=True)
    figure, axes = labelled_rows([f"{name} ({number(value)})" for name, value in names])
    axes.axvline(0.5, **DASHED)
    axes.plot(values, range(len(values)), "o", color=INK)
    axes.set(xlim=(-0.02, 1.02), xlabel=metric_name(metric))
    return figure


@styled
def plot_class_confusion(findings: Findings) -> Figure:
    """How many subjects of each of several classes were assigned to each."""
    table, names = lookup.diagnostic(findings, "confusion"), _names(findings, 14)
    require(len(table), NO_CLASSES)
    return draw_confusion(table["n"].to_numpy().reshape(len(names), -1), names)
