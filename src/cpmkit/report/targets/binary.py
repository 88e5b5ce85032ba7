"""The figures and phrases of two classes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import capital, count, metric_name, number
from cpmkit.audit.headline import common_metric
from cpmkit.report import lookup
from cpmkit.report.drawing import BELOW_CHANCE, DASHED, NO_TARGET, Exhibit, remark, require
from cpmkit.report.finding import rates
from cpmkit.report.methods import selects_edges
from cpmkit.report.style import AMBER, GREEN, INK, panel, short, styled
from cpmkit.report.targets import subjects
from cpmkit.report.targets.confusion import draw_confusion

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STRATIFIED_BY = ("class",)
FURTHER_COLUMNS = ""
LINEAR_FIT = "a logistic regression (z-scored predictors, L2 penalty with C = 1)"
SCORES_NOTE = (
    "AUC compares subjects of the same test fold; pooled AUC mixes folds, which biases it "
    "downwards for a weak model. Accuracy cuts the probability at 0.5; sensitivity, specificity, "
    "balanced accuracy and F1 cut it at the positive class’s share in training."
)
STRENGTH_READING = "Black marks each class’s median and quartiles."
_NO_PROBABILITIES = "These predictions are no probabilities of this target."
_CURVES = {"full": (INK, "-"), "connectome": (GREEN, "-"), "covariates": (AMBER, "--")}


def coding(findings: Findings, verb: str) -> str:
    if not findings.record.classes:
        return ""
    negative, positive = findings.record.classes
    observed = findings.subjects["observed"]
    n_negative, n_positive = (
        f" (n = {(observed == code).sum():,})" if findings.record.headline else ""
        for code in (0, 1)
    )
    text = f"The positive class {verb} “{positive}”{n_positive}, against “{negative}”{n_negative}."
    if selects_edges(findings) and lookup.has_scale(findings):
        text += f" A positive edge {verb} higher in “{positive}”, and a negative edge lower."
    return text


def predicted(findings: Findings) -> str:
    return "probability"


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    reading = "The further a curve bows above the diagonal, the better the classes are told apart."
    if not findings.record.is_external and common_metric(findings) == "roc_auc":
        reading += " Each is the mean of the test folds’ curves, so small folds make coarse steps."
    if lookup.covariates_lose_to_chance(findings, "roc_auc_pooled"):
        reading += f" {BELOW_CHANCE}"
    yield Exhibit("roc", "prediction", plot_roc, "ROC curve", reading)
    reading = "Each cell is a share of its row, with the number of subjects in brackets. "
    yield Exhibit(
        "confusion", "prediction", plot_confusion, "Confusion matrix", reading + rates(findings)
    )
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
    n_classes = len(findings.record.classes or ())
    axes.set_xticks(range(n_classes), _class_names(findings, max(40 // n_classes, 3)))
    axes.set(xlim=(-0.5, n_classes - 0.4), xlabel=subjects.target_label(findings))


def _class_names(findings: Findings, limit: int) -> list[str]:
    return [short(name, limit) for name in findings.record.classes or ()]


def _require_classes(findings: Findings) -> None:
    require(findings.record.headline, NO_TARGET)
    require(findings.record.task == "classification", "A regression is shown by plot_predictions.")


def _predictions(findings: Findings, model: str) -> pd.DataFrame:
    table = findings.predictions
    return table[(table["model"] == model) & table["network"].isin(lookup.WHOLE)]


def _unit_square(xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = panel(height=3.0, right=0.58)
    axes.plot([0, 1], [0, 1], **DASHED)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    return figure, axes


def _remark_on_repeats(findings: Findings, axes: Axes) -> None:
    if (n_repeats := lookup.n_repeats(findings)) > 1:
        remark(axes, f"mean of {count(n_repeats, 'repeat')}")


def _mean_roc(table: pd.DataFrame, within_folds: bool) -> tuple[np.ndarray, np.ndarray]:
    """The test sets' curves, averaged with the weights that make its area the reported AUC."""
    curves, pairs, repeats = [], [], []
    for key, part in table.groupby(["repeat", "fold"] if within_folds else ["repeat"]):
        observed = part["observed"].to_numpy(float)
        if np.ptp(observed):
            # scikit-learn has this curve, but importing it takes longer than drawing the report.
            # Ties make one diagonal step.
            _, step = np.unique(-part["predicted"].round(12), return_inverse=True)
            false, true = (np.bincount(step, own).cumsum() for own in (1 - observed, observed))
            curves.append((np.r_[0, false / false[-1]], np.r_[0, true / true[-1]]))
            pairs.append(false[-1] * true[-1])
            repeats.append(int(key[0]))
    weights = np.array(pairs) / np.bincount(repeats, pairs)[repeats]
    steps = np.unique(np.concatenate([false for false, _ in curves]))
    x = np.sort(np.r_[steps - 1e-9, steps])  # the foot and the top of each step
    return x, np.average([np.interp(x, *curve) for curve in curves], axis=0, weights=weights)


@styled
def plot_roc(findings: Findings) -> Figure:
    """Mean ROC curves of the held-out probabilities. Their areas are the AUCs of `scores`."""
    _require_classes(findings)
    within_folds = common_metric(findings) == "roc_auc"
    metric = "roc_auc" if within_folds else "roc_auc_pooled"
    rows = {model: row for model in _CURVES if (row := lookup.score(findings, model, metric))}
    require(rows, "An ROC curve needs subjects of both classes.")
    figure, axes = _unit_square("1 − specificity", "Sensitivity")
    _remark_on_repeats(findings, axes)
    for model, row in rows.items():
        colour, dashes = _CURVES[model]
        label = f"{lookup.model_name(findings, model)} ({number(row['value'])})"
        curve = _mean_roc(_predictions(findings, model), within_folds)
        axes.plot(*curve, color=colour, ls=dashes, label=label)
    axes.legend(
        loc="lower right",
        bbox_to_anchor=(1.22, 0),
        title=capital(metric_name(metric)),
        title_fontsize=7.5,
        alignment="left",
    )
    return figure


@styled
def plot_confusion(findings: Findings) -> Figure:
    """Observed against predicted classes, at the cut-off of sensitivity and specificity."""
    _require_classes(findings)
    require(lookup.has_scale(findings), _NO_PROBABILITIES)
    table = _predictions(findings, lookup.fullest_model(findings))
    called = table["predicted"] > table["baseline"] + 1e-9
    counts = np.bincount((2 * table["observed"] + called).astype(int), minlength=4).reshape(2, 2)
    figure = draw_confusion(counts / table["repeat"].nunique(), _class_names(findings, 18))
    _remark_on_repeats(findings, figure.axes[0])
    return figure


@styled
def plot_calibration(findings: Findings) -> Figure:
    """The share of the positive class among subjects with similar predicted probability."""
    _require_classes(findings)
    require(lookup.has_scale(findings), _NO_PROBABILITIES)
    model = lookup.fullest_model(findings)
    observed, predicted = subjects.held_out(findings, model)
    positive = _class_names(findings, 18)[1]
    figure, axes = _unit_square(f"Predicted probability of “{positive}”", "Observed share")
    subjects.sample(findings, axes, len(observed))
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
