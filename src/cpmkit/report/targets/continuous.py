"""The figures and phrases of a measured target."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import estimate
from cpmkit.report import lookup
from cpmkit.report.drawing import DASHED, NO_TARGET, Exhibit, require
from cpmkit.report.methods import method_view
from cpmkit.report.style import INK, SLATE, short, styled
from cpmkit.report.targets import subjects

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STRATIFIED_BY = ()
FURTHER_COLUMNS = ""
LINEAR_FIT = "a least-squares regression"
SCORES_NOTE = (
    "q² is the share of squared error saved over predicting the training mean, and is "
    "negative where the model does worse than that."
)
STRENGTH_READING = "If that carries over to unseen subjects, the line {direction}s."


def coding(findings: Findings, verb: str) -> str:
    return ""


def predicted(findings: Findings) -> str:
    return subjects.target_label(findings)


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    model = lookup.fullest_model(findings)
    lines = "The solid line is the trend" + (
        ", and the dashed line is perfect prediction." if lookup.has_scale(findings) else "."
    )
    reading = f"Each dot is a subject. {lines}"
    reading += _scored(findings, model, "r")
    if model == "full":
        reading += " This includes what the covariates predict by themselves."
    elif explanation := method_view(findings).caveat(findings):
        reading += f" {explanation}"
    elif lookup.is_partial(findings):
        reading += " The covariates are not taken out here, as they are in the headline."
    elif findings.record.strata:
        reading += " Differences between strata count here, but not in the headline."
    title = f"Predicted against observed: {lookup.model_name(findings, model)}"
    plot = partial(plot_predictions, model=model)
    yield Exhibit("predictions", "prediction", plot, title, reading)
    if model == "full":
        partial_r = _scored(findings, "increment", "partial_r")
        if findings.record.is_external:
            partial_r = " The headline also takes out what the covariates do in this cohort."
        yield Exhibit(
            "increment",
            "prediction",
            partial(plot_predictions, model="increment"),
            "What the edges add",
            "The covariates’ prediction is taken off both axes. A rising line means that the edges "
            "predict what the covariates missed." + partial_r,
        )


def _scored(findings: Findings, model: str, metric: str) -> str:
    row = lookup.score(findings, model, metric)
    if row is None:
        return ""
    scope = "Over all repeats" if lookup.n_repeats(findings) > 1 else "Over all subjects"
    return f" {scope}, {estimate(row, tested=False)}."


def draw(findings: Findings, axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    rows = subjects.sample(findings, axes, len(x), subjects.MAX_POINTS)
    subjects.dots(axes, x[rows], y[rows], colour)
    if np.ptp(x) > 0:
        ends = np.array([x.min(), x.max()])
        slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
        axes.plot(ends, y.mean() + slope * (ends - x.mean()), color=INK)
    axes.set_xlabel(f"Observed {subjects.target_label(findings)}")


@styled
def plot_predictions(findings: Findings, model: str = "connectome") -> Figure:
    """Held-out predictions against observed values, for a regression.

    Parameters
    ----------
    findings : Result
    model : str
        A model of `predictions`, or "increment": what the full model adds to the covariates'
        prediction, against what that prediction missed.
    """
    require(findings.record.headline, NO_TARGET)
    require(findings.record.task == "regression", "Classes are shown by plot_roc.")
    x, y = subjects.held_out(findings, "full" if model == "increment" else model)
    target = subjects.target_label(findings)
    x_label, y_label = f"Observed {target}", f"Predicted {target}"
    if model == "increment":
        _, baseline = subjects.held_out(findings, "covariates")
        x, y = x - baseline, y - baseline
        x_label = f"{short(target, 16)} minus the covariates’ prediction"
        y_label = "What the edges add to the prediction"
    if lookup.is_masks(findings):
        y_label = subjects.MASK_SCORE
    elif trained := findings.record.trained_target:
        y_label = f"Predicted {short(trained)}"
    figure, axes = subjects.panel_for(y)
    draw(findings, axes, x, y, SLATE)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if lookup.has_scale(findings):
        axes.plot(axes.get_xlim(), axes.get_xlim(), **DASHED)
    return figure
