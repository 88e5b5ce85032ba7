"""The figures and phrases of a time to an event."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import count
from cpmkit.report import lookup
from cpmkit.report.drawing import NO_TARGET, Exhibit, legend_above, require
from cpmkit.report.style import AMBER, GREEN, INK, panel, styled
from cpmkit.report.targets import subjects

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

STRATIFIED_BY = ("event status",)
FURTHER_COLUMNS = ", and its event column (--event)"
LINEAR_FIT = (
    "a Cox regression (Breslow’s rule for ties, z-scored predictors, L2 penalty with C = 1)"
)
SCORES_NOTE = (
    "Concordance is Harrell’s C: the share of pairs in which the earlier event had the higher "
    "predicted risk. It compares subjects of the same test fold; pooled concordance mixes folds."
)
STRENGTH_READING = (
    "The target here is the risk, so early events (dots) should {direction} against late ones. "
    "Crosses are censored."
)
_THIRDS = {"Low": (GREEN, "-"), "Middle": (INK, ":"), "High": (AMBER, "--")}


def coding(findings: Findings, verb: str) -> str:
    if findings.record.headline is None:
        return "A prediction is the log of the hazard relative to the average training subject."
    events = count(findings.subjects["event"].sum(), "event")
    return (
        f"The target {verb} the time to an event ({events}; the others censored). Edges are "
        "related to it through its martingale residuals, as in Cox’s score test."
    )


def predicted(findings: Findings) -> str:
    return "log relative hazard"


def exhibits(findings: Findings) -> Iterator[Exhibit]:
    for model in dict.fromkeys([lookup.fullest_model(findings), "connectome"]):
        reading = (
            "Kaplan–Meier curves of the thirds with the lowest, middle and highest held-out risk. "
            "The further apart, the better. Few are left at the right, so it is uncertain."
        )
        if model == "full":
            reading += " This includes what the covariates predict by themselves."
        title = f"Time to the event by predicted risk: {lookup.model_name(findings, model)}"
        plot = partial(plot_survival, model=model)
        yield Exhibit(f"survival_{model}", "prediction", plot, title, reading)


def draw(findings: Findings, axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    """`x` follows the first repeat's subjects, as every model's predictions do."""
    rows = subjects.sample(findings, axes, len(x), subjects.MAX_POINTS)
    had = _events(findings)[rows]
    axes.plot(x[rows[~had]], y[rows[~had]], "+", color=INK, ms=3, mew=0.5, alpha=0.5)
    subjects.dots(axes, x[rows[had]], y[rows[had]], colour)
    axes.set_xlabel(subjects.target_label(findings))


def _events(findings: Findings) -> np.ndarray:
    table = subjects.first_repeat(findings.predictions)
    own = (table["model"] == "connectome") & (table["network"] == "both")
    return table.loc[own, "event"].to_numpy() == 1


def kaplan_meier(times: np.ndarray, events: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From time 0, each distinct time and the share without an event after it."""
    steps, step, leaving = np.unique(times, return_inverse=True, return_counts=True)
    hazard = np.bincount(step, events) / leaving[::-1].cumsum()[::-1]
    return np.r_[0, steps], np.r_[1, np.cumprod(1 - hazard)]


@styled
def plot_survival(findings: Findings, model: str = "connectome") -> Figure:
    """Kaplan–Meier curves of the thirds of a model's held-out risk."""
    require(findings.record.headline, NO_TARGET)
    require("event" in findings.predictions, "This result has no time to an event.")
    (times, risks), events = subjects.held_out(findings, model), _events(findings)
    require(np.ptp(risks) > 0 and len(risks) == len(events), "This model did not rank everyone.")
    thirds = np.digitize(risks, np.quantile(risks, [1 / 3, 2 / 3]), right=True)
    figure, axes = panel(top=0.44)
    for third, (name, (colour, dashes)) in enumerate(_THIRDS.items()):
        if (own := thirds == third).any():
            curve, label = kaplan_meier(times[own], events[own]), f"{name} ({own.sum():,})"
            axes.step(*curve, where="post", color=colour, ls=dashes, label=label)
    axes.set(ylim=(0, 1.02), xlabel=subjects.target_label(findings), ylabel="Share without event")
    subjects.sample(findings, axes, len(times))
    legend_above(figure, axes, 3)
    return figure
