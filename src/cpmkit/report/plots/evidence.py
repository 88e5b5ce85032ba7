"""Figures of scores and of what chance alone would give."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import MEASURES, capital, count, metric_name, number, p_value
from cpmkit.audit import headline
from cpmkit.report import lookup
from cpmkit.report.drawing import (
    DASHED,
    NO_TARGET,
    NothingToPlot,
    labelled_rows,
    legend_above,
    remark,
    require,
)
from cpmkit.report.style import INK, MUTED, NULL, SIGN_COLOURS, SLATE, panel, short, styled

_MARKERS = {"positive": "^", "negative": "v"}


def _null_histogram(findings: Findings, column: str, label: str, p: float) -> Figure:
    require(column in findings.nulls and len(findings.nulls) > 1, "This was not tested.")
    values = findings.nulls[column].to_numpy(float)
    observed, null = values[0], values[1:][np.isfinite(values[1:])]
    require(np.isfinite(observed) and len(null), "The statistic is undefined.")
    figure, axes = panel()
    low, high = min(null.min(), observed), max(null.max(), observed)
    whole = np.array_equal(null, null.round()) and null.min() >= 0 and high > 1
    if whole:  # counts get whole bins
        step = max(1, np.ceil((high - low) / 50))
        bins = np.arange(low - 0.5, high + step, step)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        pad = 0.05 if np.isclose(low, high, rtol=1e-6, atol=1e-12) else 0
        bins = np.linspace(low - pad, high + pad, 51 if len(null) >= 500 else 26)
    counts, _ = np.histogram(null, bins)
    axes.stairs(counts, bins, fill=True, color=NULL)
    top = counts.max()
    axes.plot([observed] * 2, [0, 1.06 * top], color=INK, marker="o", markevery=[1])
    where = (observed - bins[0]) / (bins[-1] - bins[0])
    text = f"observed {number(observed).removesuffix('.00') if whole else number(observed)}"
    axes.text(
        observed,
        1.1 * top,
        f"{text}, p = {p_value(p)}" if np.isfinite(p) else text,
        ha="right" if where > 0.75 else "left" if where < 0.25 else "center",
        va="bottom",
    )
    axes.set(xlabel=label, ylabel="Permutations", ylim=(0, 1.22 * top))
    axes.locator_params(axis="y", integer=True, min_n_ticks=1)
    undefined = len(values) - 1 - len(null)
    drawn = count(len(values) - 1, "permutation")
    remark(axes, f"{drawn}, {undefined:,} undefined" if undefined else drawn)
    return figure


@styled
def plot_null(findings: Findings) -> Figure:
    """The headline score against its permutation null."""
    row = findings.headline
    if row is None:
        raise NothingToPlot(NO_TARGET)
    label = metric_name(row["metric"], row["model"])
    return _null_histogram(findings, lookup.null_column(findings), label, row["p_value"])


@styled
def plot_subnetwork_null(findings: Findings) -> Figure:
    """The largest subnetwork against the largest of each permutation."""
    require("subnetwork" in findings.nulls, "Subnetworks were not tested.")
    require(findings.nulls["subnetwork"].any(), "No run had a subnetwork.")
    options = findings.record.options
    label = f"{capital(options.get('nbs_statistic', ''))} of the largest component"
    if options.get("subnetwork_test") == "tfce":
        label = "Largest TFCE score"
    return _null_histogram(
        findings, "subnetwork", label, float(findings.subnetworks["p_value"].min())
    )


@styled
def plot_scores(findings: Findings, metric: str | None = None) -> Figure:
    """Every model and network on one metric, with 95% intervals."""
    require(findings.record.headline, NO_TARGET)
    metric = metric or headline.common_metric(findings)
    scores = [
        row
        for model in lookup.models(findings)
        for networks in (lookup.WHOLE, ("positive",), ("negative",))
        if model != "increment" and (row := lookup.score(findings, model, metric, networks))
    ]
    require(scores, f"No model has a value of {metric!r}.")
    table = pd.DataFrame(scores)
    whole = table["network"].isin(lookup.WHOLE)
    names = table["model"].map(partial(lookup.model_name, findings))
    figure, axes = labelled_rows(list(names.where(whole, table["network"] + " only")))
    for label, is_whole in zip(axes.texts, whole, strict=True):
        label.set(color=INK if is_whole else MUTED, size=7.5 if is_whole else 6.5)
    for network, part in table.groupby("network"):
        colour, major = SIGN_COLOURS.get(network, INK), network in lookup.WHOLE
        axes.hlines(part.index, part["ci_low"], part["ci_high"], colour, lw=1.3 if major else 0.7)
        marker = _MARKERS.get(network, "o")
        axes.plot(part["value"], part.index, marker, color=colour, ms=4.2 if major else 3)
    if np.isfinite(chance := lookup.chance(findings, metric)):
        axes.axvline(chance, **DASHED)
    axes.set_xlabel(f"Held-out {metric_name(metric)}")
    return figure


@styled
def plot_stability(findings: Findings) -> Figure:
    """Each measure of stability beside the range that it has under the null."""
    table = findings.stability.dropna(subset="value")
    require(len(table), "This result has no measures of stability.")
    if (table["network"] == "both").any():
        table = table[table["network"] == "both"]
    table = table.sort_values("measure", key=lambda names: names.map(list(MEASURES).index))
    labels = [
        MEASURES[measure].replace(", ", ",\n") + ("" if network == "both" else f" ({network})")
        for measure, network in zip(table["measure"], table["network"], strict=True)
    ]
    figure, axes = labelled_rows(labels, top=0.3)
    rows = np.arange(len(table))
    if table["null_low"].notna().any():
        axes.hlines(
            rows,
            table["null_low"] - 0.004,  # a null of no width would vanish
            table["null_high"] + 0.004,
            color=NULL,
            lw=9,
            label="middle 95% of the null",
        )
    axes.hlines(rows, table["ci_low"], table["ci_high"], color=INK, lw=1.3)
    axes.plot(table["value"], rows, "o", color=INK, label="observed")
    lowest = min(0, table[["value", "null_low", "ci_low"]].min(axis=None))
    axes.set(xlim=(lowest - 0.04, 1.04), xlabel="Agreement between fits")
    legend_above(figure, axes, 2)
    return figure


@styled
def plot_selection_frequency(findings: Findings) -> Figure:
    """How many edges were selected in what share of the folds."""
    shares = {sign: findings.edges[f"stability_{sign}"].to_numpy(float) for sign in SIGN_COLOURS}
    require(any((share > 0).any() for share in shares.values()), "No fold selected an edge.")
    figure, axes = panel(top=0.3, left=0.66)
    for (sign, share), shift in zip(shares.items(), (-2, 2), strict=True):
        tenths = np.ceil(np.round(10 * share[share > 0], 4)).astype(int)
        counts = np.bincount(tenths, minlength=11)[1:]
        axes.bar(np.arange(5, 100, 10) + shift, counts, 4, color=SIGN_COLOURS[sign], label=sign)
    axes.locator_params(axis="y", integer=True, min_n_ticks=1)
    axes.set(xlim=(0, 100), xlabel="Folds that selected the edge (%)", ylabel="Edges")
    legend_above(figure, axes, 2)
    return figure


def _headline_variations(
    findings: Findings, name: str, reason: str
) -> tuple[pd.DataFrame, str, float]:
    """A diagnostic that recomputes the headline, with that score's name and its chance level."""
    table = lookup.diagnostic(findings, name)
    require(len(table) and table["value"].notna().any(), reason)
    model, _, metric = headline.headline_key(findings)
    return table, f"Held-out {metric_name(metric, model)}", lookup.chance(findings, metric, model)


@styled
def plot_thresholds(findings: Findings) -> Figure:
    """The headline score over a range of screening thresholds."""
    table, label, chance = _headline_variations(findings, "thresholds", "This needs the audit.")
    figure, axes = panel(left=0.66, top=0.4)
    x = np.arange(len(table))
    axes.plot(x, table["value"], "o-", color=SLATE)
    axes.axhline(chance, **DASHED)
    above = partial(
        axes.text, transform=axes.get_xaxis_transform(), ha="center", color=MUTED, size=7
    )
    for place, n_edges in enumerate(table["n_edges"]):
        above(place, 1.03, f"{n_edges:,.0f}")
    above(x.mean(), 1.12, "Edges per fold")
    axes.set_xticks(
        x, [f"{threshold:g}" for threshold in table["threshold"]], size=min(7.5, 56 / len(x))
    )
    axes.margins(0.07, 0.1)
    axes.set(xlabel="Screening threshold (p)", ylabel=label)
    return figure


@styled
def plot_lesions(findings: Findings) -> Figure:
    """The headline score without each canonical network, and with that network alone."""
    reason = "This needs the audit, and an atlas with networks."
    table, label, chance = _headline_variations(findings, "lesions", reason)
    networks = list(dict.fromkeys(table["network"]))
    figure, axes = labelled_rows([short(network, 22) for network in networks], top=0.3)
    for mode, name, fill in (("without", "left out", INK), ("alone", "alone", "white")):
        part = table[table["mode"] == mode]
        rows = [networks.index(network) for network in part["network"]]
        axes.plot(part["value"], rows, "o", color=INK, mfc=fill, mew=0.9, label=name)
    if (intact := findings.headline) is not None:
        axes.axvline(intact["value"], color=SLATE, lw=0.8, zorder=1, label="all networks")
    axes.axvline(chance, **DASHED)
    axes.set_xlabel(label)
    legend_above(figure, axes, 3)
    return figure
