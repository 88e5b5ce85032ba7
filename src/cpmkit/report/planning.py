"""Figures and a page for a power curve and a learning curve."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from cpmkit.analysis.record import options_as_json
from cpmkit.analysis.wording import count, interval, listing, metric_name, number, percent
from cpmkit.audit.headline import is_better
from cpmkit.errors import InputError
from cpmkit.options import EXECUTION_OPTIONS, Options
from cpmkit.planning.power import FIXED
from cpmkit.report.page import render
from cpmkit.report.style import FAINT, MUTED, SLATE, embed, panel, styled
from cpmkit.report.tables import Table

USUAL_POWER = 0.8
_RECODINGS = {  # by the simulation's argument
    "binary": "The target is then cut into two classes, with {prevalence:.0%} in the positive one.",
    "n_classes": "The target is then made into {n_classes} classes.",
    "survival": "The target is then made into a censored time to an event.",
}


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


def power_answer(power: pd.DataFrame) -> str:
    """How many subjects, in a sentence. Only sizes that were simulated are named."""
    power = power.sort_values("n_subjects")
    rows, goal = power.to_dict("records"), f"{percent(USUAL_POWER)} power"

    def gave(row: int) -> str:
        own = rows[row]
        bounds = f"{own['power_low']:.0%} to {own['power_high']:.0%}"
        return f"{own['n_subjects']:,} gave {own['power']:.0%} (95% CI {bounds})"

    short = [index for index, row in enumerate(rows) if row["power"] < USUAL_POWER]
    if not short:
        return f"{rows[0]['n_subjects']:,} subjects or fewer give {goal}: {gave(0)}."
    last = short[-1]
    n_short = f"{rows[last]['n_subjects']:,}"
    if last == len(rows) - 1:
        return f"{goal} takes more than {n_short} subjects: {gave(last)}."
    return (
        f"{goal} takes between {n_short} and {rows[last + 1]['n_subjects']:,} subjects: "
        f"{gave(last)}, and {gave(last + 1)}."
    )


def learning_answer(learning: pd.DataFrame) -> str:
    """What the last step of the curve gained, in a sentence."""
    steps = [
        f"{number(row['score'])} with {row['n_train']:,.0f}"
        for row in learning.to_dict("records")[-2:]
    ]
    text = f"Held-out {_score_name(learning)} was {listing(steps)} training subjects"
    if len(steps) < 2:
        return f"{text}; one size cannot tell whether more would help."
    before, last = learning.iloc[-2], learning.iloc[-1]
    if is_better(last["metric"], last["score"], before["score"]):
        return f"{text}, so more subjects may still improve the model."
    return f"{text}, so the last subjects added did not improve the model."


def power_assumptions(power: pd.DataFrame) -> Iterator[str]:
    """Nothing for a table that has lost its `attrs`, as one read from a file has."""
    if not power.attrs:
        return
    design, settings = power.attrs["design"], power.attrs["settings"]
    yield (
        f"The edges explain {percent(design['true_r2'])} of the target’s variance. That is the "
        "best that any model could do; CPM reaches less."
    )
    yield from (text.format(**design) for flag, text in _RECODINGS.items() if design[flag])
    yield (
        f"There are {count(design['n_nodes'], 'node')}, and "
        f"{count(design['n_signal_edges'] or design['n_nodes'], 'edge')} carry the signal equally. "
        "More nodes, or unequal edges, may take more subjects."
    )
    if design["counts"]:
        yield f"The edges are counts, of which {percent(design['zero_fraction'])} are zero."
    motion = f"Head motion explains {percent(design['confound_r2'])}, and is a covariate"
    if design["spurious_share"] is not None:
        motion += f"; the edges owe it {percent(design['spurious_share'])} of their apparent R²"
    yield f"{motion}." if design["confound_r2"] else "Nothing confounds the target."
    yield (
        f"The means of {design['n_sites']} sites spread by {design['site_effect']:g} SD."
        if design["n_sites"] > 1
        else "All subjects are from one site."
    )
    yield (
        f"Families of {design['family_size']} share {percent(design['family_share'])} of the "
        "variance."
        if design["family_size"] > 1
        else "No subjects are related."
    )
    usual = options_as_json(vars(Options()))
    unsaid = {*FIXED, *EXECUTION_OPTIONS, "n_permutations", "random_state"}
    changed = [
        f"{name} = {settings[name]}"
        for name, value in usual.items()
        if name not in unsaid and settings[name] != value
    ]
    yield (
        f"Of each size, {count(settings['n_datasets'], 'cohort')} were analysed with "
        f"{listing(changed) or 'the default options'}. An effect counts as found at one-sided "
        f"p ≤ {settings['alpha']:g}, from {count(settings['n_permutations'], 'permutation')}."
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
        "answer": power_answer(power),
        "assumptions": list(power_assumptions(power)),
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
        "answer": learning_answer(learning),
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
