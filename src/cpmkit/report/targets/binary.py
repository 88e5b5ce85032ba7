"""The figures and phrases of two classes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import number
from cpmkit.report import lookup
from cpmkit.report.drawing import BELOW_CHANCE, DASHED, NO_TARGET, Exhibit, require
from cpmkit.report.style import AMBER, GREEN, INK, panel, short, styled
from cpmkit.report.targets import subjects

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LINEAR_FIT = "a logistic regression (z-scored predictors, L2 penalty with C = 1)"
SCORES_NOTE = (
    "AUC compares subjects of the same test fold; pooled AUC mixes folds, which biases it "
    "downwards for a weak model."
)
STRENGTH_READING = "Black marks each class’s median and quartiles."
_CURVES = {"full": (INK, "-"), "connectome": (GREEN, "-"), "covariates": (AMBER, "--")}


def coding(findings: Findings, verb: str) -> str:
    if not findings.record.classes:
        return ""
    negative, positive = findings.record.classes
    return f"The positive class {verb} “{positive}”, against “{negative}”."


def predicted(findings: Findings) -> str:
    return "probability"


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    reading = "The further a curve bows above the diagonal, the better the classes are told apart."
    if not findings.record.is_external:
        reading += (
            " The curves pool the folds, so their areas can differ from the AUC in the tables."
        )
    if lookup.covariates_lose_to_chance(findings, "roc_auc_pooled"):
        reading += f" {BELOW_CHANCE}"
    yield Exhibit("roc", "prediction", plot_roc, "ROC curve", reading)
    yield Exhibit(
        "calibration",
        "prediction",
        plot_calibration,
        "Calibration",
        "Subjects are binned by predicted probability. Dots on the diagonal mean that the "
        "probabilities can be taken at face value. Bars are 95% Wilson intervals, which treat "
        "subjects as independent.",
    )


def draw(findings: Findings, axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    rows = subjects.sample(findings, axes, len(y), subjects.MAX_POINTS)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows))
    subjects.dots(axes, x[rows] + jitter, y[rows], colour)
    for code in np.unique(x):
        low, middle, high = np.quantile(y[x == code], [0.25, 0.5, 0.75])
        axes.plot([code + 0.3] * 2, [low, high], color=INK)
        axes.plot(code + 0.3, middle, "o", color=INK)
    axes.set_xticks([0, 1], _class_names(findings, 20))
    axes.set(xlim=(-0.5, 1.6), xlabel=subjects.target_label(findings))


def _class_names(findings: Findings, limit: int) -> list[str]:
    return [short(name, limit) for name in findings.record.classes or ()]


def _class_curves(findings: Findings) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    require(findings.record.headline, NO_TARGET)
    require(findings.record.task == "classification", "A regression is shown by plot_predictions.")
    return {m: subjects.held_out(findings, m) for m in _CURVES if m in lookup.models(findings)}


def _unit_square(findings: Findings, n: int, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = panel(height=3.0, right=0.58)
    axes.plot([0, 1], [0, 1], **DASHED)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    subjects.sample(findings, axes, n)
    return figure, axes


@styled
def plot_roc(findings: Findings) -> Figure:
    """ROC curves of the held-out probabilities, pooled over folds."""
    curves = _class_curves(findings)
    observed = curves["connectome"][0]
    require(np.ptp(observed) > 0, "An ROC curve needs subjects of both classes.")
    figure, axes = _unit_square(
        findings, len(observed), "False positive rate", "True positive rate"
    )
    for model, (observed, predicted) in curves.items():
        # scikit-learn has this curve, but importing it takes longer than drawing the report.
        _, step = np.unique(-predicted, return_inverse=True)  # ties make one diagonal step
        false, true = (
            np.r_[0, np.bincount(step, weights).cumsum() / weights.sum()]
            for weights in (1 - observed, observed)
        )
        colour, dashes = _CURVES[model]
        area = np.diff(false) @ (true[1:] + true[:-1]) / 2
        label = f"{lookup.model_name(findings, model)} ({number(area)})"
        axes.plot(false, true, color=colour, ls=dashes, label=label)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1.22, 0),
        title="Area under the curve",
        title_fontsize=7.5,
        alignment="left",
    )
    return figure


@styled
def plot_calibration(findings: Findings) -> Figure:
    """The share of the positive class among subjects with similar predicted probability."""
    curves = _class_curves(findings)
    require(lookup.has_scale(findings), "These predictions are no probabilities of this target.")
    model = lookup.fullest_model(findings)
    observed, predicted = curves[model]
    positive = _class_names(findings, 18)[1]
    figure, axes = _unit_square(
        findings, len(observed), f"Predicted probability of “{positive}”", "Observed share"
    )
    cuts = np.quantile(predicted, np.linspace(0, 1, np.clip(len(observed) // 25, 3, 10) + 1)[1:-1])
    _, bins, n = np.unique(np.digitize(predicted, cuts), return_inverse=True, return_counts=True)
    x, share = np.bincount(bins, predicted) / n, np.bincount(bins, observed) / n
    z = 1.96  # Wilson's interval
    centre = (share + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    colour = _CURVES[model][0]
    axes.vlines(x, centre - half, centre + half, color=colour, lw=0.8)
    axes.plot(x, share, "o", color=colour, label=lookup.model_name(findings, model))
    axes.legend(loc="upper left", handletextpad=0.2)
    return figure
