"""Figures and a page for a power curve and a learning curve."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cpmkit.analysis.wording import interval, metric_name, number, percent
from cpmkit.errors import InputError
from cpmkit.report.page import render
from cpmkit.report.style import FAINT, MUTED, SLATE, embed, panel, styled
from cpmkit.report.tables import Table

USUAL_POWER = 0.8


@styled
def plot_power_curve(power: pd.DataFrame) -> Figure:
    """Power against sample size, from the table of `cpmkit.planning.power_curve`."""
    figure, axes = _curve(power["n_subjects"], power["power"], "Subjects", "Power")
    axes.fill_between("n_subjects", "power_low", "power_high", data=power, color=FAINT, lw=0)
    axes.axhline(USUAL_POWER, color=MUTED, linewidth=0.6, linestyle="--")
    axes.set_ylim(0, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


@styled
def plot_interval_width(power: pd.DataFrame) -> Figure:
    """The width of the headline's 95% interval against sample size, from the same table."""
    label = f"Width of the interval of {_score_name(power)}"
    figure, axes = _curve(power["n_subjects"], power["interval_width"], "Subjects", label)
    axes.set_ylim(bottom=0)
    return figure


@styled
def plot_learning_curve(learning: pd.DataFrame) -> Figure:
    """The headline against training size, from the table of `cpmkit.planning.learning_curve`."""
    label = f"Held-out {_score_name(learning)}"
    figure, axes = _curve(learning["n_train"], learning["score"], "Training subjects", label)
    axes.fill_between("n_train", "score_low", "score_high", data=learning, color=FAINT, lw=0)
    return figure


def render_plan(power: pd.DataFrame | None = None, learning: pd.DataFrame | None = None) -> str:
    """One offline HTML page that shows a power curve, a learning curve, or both."""
    if power is None and learning is None:
        raise InputError("There is nothing to show. Pass a power curve or a learning curve.")
    return render(
        "planning.html",
        power=None if power is None else _power_section(power),
        learning=None if learning is None else _learning_section(learning),
    )


def _power_section(power: pd.DataFrame) -> dict[str, object]:
    rows = [
        [
            f"{row['n_subjects']:,}",
            percent(row["power"]),
            f"{percent(row['power_low'])} to {percent(row['power_high'])}",
            number(row["score"]),
            number(row["interval_width"]),
        ]
        for row in power.to_dict("records")
    ]
    columns = ["Subjects", "Power", "95% CI", f"Median {_score_name(power)}", "Interval width"]
    return {
        "curve": embed(plot_power_curve(power)),
        "width": embed(plot_interval_width(power)),
        "table": Table("Power by sample size", columns, rows),
    }


def _learning_section(learning: pd.DataFrame) -> dict[str, object]:
    rows = [
        [
            percent(row["fraction"]),
            f"{row['n_train']:,.0f}",
            number(row["score"]),
            interval(row["score_low"], row["score_high"]),
        ]
        for row in learning.to_dict("records")
    ]
    columns = ["Share", "Training subjects", _score_name(learning), "95% CI"]
    return {
        "curve": embed(plot_learning_curve(learning)),
        "table": Table("Score by training size", columns, rows),
    }


def _score_name(table: pd.DataFrame) -> str:
    return metric_name(table["metric"].iloc[0], table["model"].iloc[0])


def _curve(x: pd.Series, y: pd.Series, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure, axes = panel()
    axes.plot(x, y, marker="o", color=SLATE)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=(0, 1.05 * x.max()))
    return figure, axes
