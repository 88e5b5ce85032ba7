"""The confusion matrix, of any number of classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cpmkit.analysis.wording import number
from cpmkit.report.style import INK, SLATE, panel, short, widest

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_confusion(counts: np.ndarray, names: Sequence[object]) -> Figure:
    """`counts` is observed × predicted. It may be a mean over repeats."""
    from matplotlib.colors import LinearSegmentedColormap

    totals = counts.sum(axis=1)
    shares = counts / np.where(totals > 0, totals, np.nan)[:, None]
    rows = [f"{short(name, 14)}\nn = {n:,.0f}" for name, n in zip(names, totals, strict=True)]
    figure, axes = panel(left=widest(rows) + 0.34)
    colours = LinearSegmentedColormap.from_list("share", ["white", SLATE])
    axes.pcolormesh(shares, cmap=colours, vmin=0, vmax=1, edgecolors="white", linewidth=2)
    for (row, column), share in np.ndenumerate(shares):
        n = f"{counts[row, column]:,.1f}".removesuffix(".0")
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{number(share)}\n({n})",
            ha="center",
            va="center",
            size=min(9, 36 / len(names)),
            color="white" if share > 0.7 else INK,
        )
    middles = np.arange(len(names)) + 0.5
    axes.set_xticks(middles, [short(name, max(36 // len(names), 5)) for name in names])
    axes.set_yticks(middles, rows)
    axes.set(xlabel="Predicted", ylabel="Observed", ylim=(len(names), 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure
