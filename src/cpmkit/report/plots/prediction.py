"""Figures of single subjects: their predictions and their network strengths."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import count, number
from cpmkit.report import lookup
from cpmkit.report.plots.common import DASHED, NO_TARGET, choose, remark, require
from cpmkit.report.style import (
    AMBER,
    GREEN,
    INK,
    SIGN_COLOURS,
    SLATE,
    panel,
    short,
    styled,
    widest,
)

MAX_POINTS = 1500
_MASK_SCORE = "Positive minus negative strength"
_CURVES = {"full": (INK, "-"), "connectome": (GREEN, "-"), "covariates": (AMBER, "--")}


def _first_repeat(table: pd.DataFrame) -> pd.DataFrame:
    # An average over repeats would look better than any prediction that was scored.
    return table[table["repeat"] == table["repeat"].min()]


def _held_out(findings: Findings, model: str) -> pd.DataFrame:
    table = _first_repeat(findings.predictions)
    table = table[(table["model"] == model) & table["network"].isin(lookup.WHOLE)]
    require(len(table), f"This result has no predictions of the model {model!r}.")
    return table


def _target_label(findings: Findings) -> str:
    return short(findings.record.target or "target")


def _sample(findings: Findings, axes: Axes, n: int, limit: int | None = None) -> np.ndarray:
    """The rows to draw, which the figure then states."""
    rows, text = np.arange(n), count(n, "subject")
    if limit and n > limit:
        rows = np.random.default_rng(0).choice(n, limit, replace=False)
        text = f"a random {limit:,} of {text}"
    if (n_repeats := lookup.n_repeats(findings)) > 1:
        text += f", first of {n_repeats} repeats"
    remark(axes, text)
    return rows


def _dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    size, alpha = (3.6, 0.65) if len(x) < 300 else (2.6, 0.42)
    axes.plot(x, y, "o", color=colour, ms=size, mew=0, alpha=alpha)


def _scatter(findings: Findings, axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    rows = _sample(findings, axes, len(x), MAX_POINTS)
    _dots(axes, x[rows], y[rows], colour)
    if np.ptp(x) > 0:
        ends = np.array([x.min(), x.max()])
        slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
        axes.plot(ends, y.mean() + slope * (ends - x.mean()), color=INK)


def _panel_for(values: np.ndarray) -> tuple[Figure, Axes]:
    """A panel whose left margin holds the tick labels of these values."""
    digits = widest([f"−{min(np.abs(values).max(), 999_999):.0f}", "−0.00"])
    return panel(left=digits + (0.3 if np.ptp(values) > 0.1 else 0.46))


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
    require(not lookup.is_classification(findings), "Classes are shown by plot_roc.")
    target = _target_label(findings)
    table = _held_out(findings, "full" if model == "increment" else model)
    observed, predicted = table["observed"].to_numpy(float), table["predicted"].to_numpy(float)
    labels = f"Observed {target}", f"Predicted {target}"
    if model == "increment":
        baseline = _held_out(findings, "covariates")["predicted"].to_numpy(float)
        observed, predicted = observed - baseline, predicted - baseline
        labels = (
            f"{short(target, 16)} minus the covariates’ prediction",
            "What the edges add to the prediction",
        )
    if lookup.is_masks(findings):
        labels = labels[0], _MASK_SCORE
    elif trained := findings.record.trained_target:
        labels = labels[0], f"Predicted {short(trained)}"
    figure, axes = _panel_for(predicted)
    _scatter(findings, axes, observed, predicted, SLATE)
    axes.set(xlabel=labels[0], ylabel=labels[1], xlim=axes.get_xlim(), ylim=axes.get_ylim())
    if lookup.has_scale(findings):
        axes.plot(axes.get_xlim(), axes.get_xlim(), **DASHED)
    return figure


@styled
def plot_prediction_spread(findings: Findings, model: str = "connectome") -> Figure:
    """The distribution of a model's predictions, which needs no target."""
    predicted = _held_out(findings, model)["predicted"].to_numpy(float)
    figure, axes = panel()
    axes.stairs(*np.histogram(predicted, bins="sturges"), fill=True, color=SLATE)
    axes.locator_params(axis="y", integer=True, min_n_ticks=1)
    _sample(findings, axes, len(predicted))
    what = "probability" if lookup.is_classification(findings) else _target_label(findings)
    axes.set(
        xlabel=_MASK_SCORE if lookup.is_masks(findings) else f"Predicted {what}", ylabel="Subjects"
    )
    return figure


def _class_curves(findings: Findings) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    require(findings.record.headline, NO_TARGET)
    require(lookup.is_classification(findings), "A regression is shown by plot_predictions.")
    tables = {m: _held_out(findings, m) for m in _CURVES if m in lookup.models(findings)}
    return {
        model: (table["observed"].to_numpy(float), table["predicted"].to_numpy(float))
        for model, table in tables.items()
    }


def _unit_square(findings: Findings, n: int, xlabel: str, ylabel: str) -> tuple[Figure, Axes]:
    figure, axes = panel(height=3.0, right=0.58)
    axes.plot([0, 1], [0, 1], **DASHED)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=xlabel, ylabel=ylabel)
    _sample(findings, axes, n)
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
    positive = short(findings.record.classes[1], 18)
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


@styled
def plot_strengths(findings: Findings, network: str = "positive") -> Figure:
    """Held-out strength of the "positive" or the "negative" network against the target."""
    choose("network", network, list(SIGN_COLOURS))
    require(findings.record.headline, NO_TARGET)
    table = _first_repeat(findings.strengths)
    table = table[(table["network"] == network) & table["strength"].notna()]
    observed, strength = table["observed"].to_numpy(float), table["strength"].to_numpy(float)
    require(strength.any(), f"The {network} network has no edges.")
    figure, axes = _panel_for(strength)
    colour, target = SIGN_COLOURS[network], _target_label(findings)
    if lookup.is_classification(findings):
        rows = _sample(findings, axes, len(strength), MAX_POINTS)
        jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(rows))
        _dots(axes, observed[rows] + jitter, strength[rows], colour)
        for code in np.unique(observed):
            low, middle, high = np.quantile(strength[observed == code], [0.25, 0.5, 0.75])
            axes.plot([code + 0.3] * 2, [low, high], color=INK)
            axes.plot(code + 0.3, middle, "o", color=INK)
        axes.set_xticks([0, 1], [short(name, 20) for name in findings.record.classes])
        axes.set(xlim=(-0.5, 1.6), xlabel=target)
    else:
        _scatter(findings, axes, observed, strength, colour)
        axes.set_xlabel(f"Observed {target}")
    adjusted = findings.record.options.get("model_input") == "residualized"
    axes.set_ylabel(f"{network.capitalize()} network strength{', adjusted' * adjusted}")
    return figure
