"""Figures of single subjects: their predictions and their network strengths."""

import numpy as np
from matplotlib.figure import Figure

from cpmkit.analysis.findings import Findings
from cpmkit.report import lookup
from cpmkit.report.drawing import NO_TARGET, choose, require
from cpmkit.report.style import SIGN_COLOURS, SLATE, panel, styled
from cpmkit.report.targets import subjects, target_view


@styled
def plot_prediction_spread(findings: Findings, model: str = "connectome") -> Figure:
    """The distribution of a model's predictions, which needs no target."""
    _, predicted = subjects.held_out(findings, model)
    figure, axes = panel()
    axes.stairs(*np.histogram(predicted, bins="sturges"), fill=True, color=SLATE)
    axes.locator_params(axis="y", integer=True, min_n_ticks=1)
    subjects.sample(findings, axes, len(predicted))
    label = f"Predicted {target_view(findings).predicted(findings)}"
    axes.set(xlabel=subjects.MASK_SCORE if lookup.is_masks(findings) else label, ylabel="Subjects")
    return figure


@styled
def plot_strengths(findings: Findings, network: str = "positive") -> Figure:
    """Held-out strength of the "positive" or the "negative" network against the target."""
    choose("network", network, list(SIGN_COLOURS))
    require(findings.record.headline, NO_TARGET)
    table = subjects.first_repeat(findings.strengths)
    table = table[(table["network"] == network) & table["strength"].notna()]
    observed, strength = table["observed"].to_numpy(float), table["strength"].to_numpy(float)
    require(strength.any(), f"The {network} network has no edges.")
    figure, axes = subjects.panel_for(strength)
    target_view(findings).draw(findings, axes, observed, strength, SIGN_COLOURS[network])
    label = f"{network.capitalize()} network strength"
    adjusted = findings.record.options.get("model_input") == "residualized"
    axes.set_ylabel(f"{label}, adjusted" if adjusted else label)
    return figure
