"""What several plots share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cpmkit.analysis.classes import SEVERAL
from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.errors import InputError, suggest
from cpmkit.report.edge_filters import EdgeFilters, core_edges, ranked_edges
from cpmkit.report.style import FAINT, FONT_SIZE, MUTED, SIGN_COLOURS, panel, widest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_N_BUNDLES = 30
DASHED: dict[str, Any] = {"color": MUTED, "lw": 0.7, "ls": (0, (4, 3)), "zorder": 1}
NO_TARGET = "This result has no target to compare with."
NO_NODES = "The edges have no nodes. Pass matrices, or give edge_order."
BELOW_CHANCE = (
    "The covariates alone fall short of chance, as matched or unrelated ones do when held out. So "
    "judge the edges against chance, not against them."
)


@dataclass(frozen=True)
class Exhibit:
    name: str  # of its files
    section: str
    plot: Callable[[Findings], Figure]
    title: str
    reading: str
    wide: bool = False


class NothingToPlot(InputError):
    """The result lacks what this figure shows."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise NothingToPlot(reason)


def choose(what: str, value: str, known: Sequence[str]) -> None:
    if value not in known:
        raise InputError(f"There is no {what} {value!r}. {suggest(value, known)}")


def remark(axes: Axes, text: str) -> None:
    """A quiet line above the axes, for what a figure shows only in part."""
    axes.text(1, 1.02, text, transform=axes.transAxes, ha="right", va="bottom", color=MUTED, size=7)


def labelled_rows(
    labels: Sequence[str], *, right: float = 0.14, top: float = 0.22
) -> tuple[Figure, Axes]:
    """Axes with one named row per label, from the top down at y = 0, 1, 2 and so on."""
    height = max(2.7, top + 0.44 + 0.16 * len(labels))
    figure, axes = panel(height=height, left=widest(labels) + 0.16, right=right, top=top)
    axes.set(yticks=[], ylim=(len(labels) - 0.5, -0.5))
    axes.locator_params(axis="x", nbins=5)
    axes.spines["left"].set_visible(False)
    place = axes.get_yaxis_transform()
    for row, label in enumerate(labels):
        axes.text(-0.04, row, label, transform=place, ha="right", va="center", size=FONT_SIZE - 0.5)
    axes.hlines(range(len(labels)), 0, 1, transform=place, color=FAINT, lw=0.6, zorder=0)
    return figure, axes


def legend_above(figure: Figure, axes: Axes, columns: int) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="upper right", ncols=columns, borderaxespad=0, columnspacing=1.2
    )


def edges_of(findings: Findings, connectome: str | None) -> pd.DataFrame:
    """The edges of one connectome, which is the first unless named."""
    require(findings.record.n_nodes, NO_NODES)
    require("class" not in findings.edges, SEVERAL)
    names = findings.record.connectomes
    if connectome is not None:
        choose("connectome", connectome, names)
    if len(names) < 2:
        return findings.edges
    return findings.edges[findings.edges["connectome"] == (connectome or names[0])]


def network_lines(
    findings: Findings, sign: str, connectome: str | None, filters: EdgeFilters
) -> tuple[pd.DataFrame, pd.DataFrame, str]:
    """A network of the final model, the part of it to draw, and which part that is."""
    choose("network", sign, list(SIGN_CODES))
    edges, rule = ranked_edges(edges_of(findings, connectome))
    edges = edges[edges["sign"] == SIGN_CODES[sign]]
    require(len(edges), f"The final model has no {sign} edges.")
    return edges, *core_edges(edges, rule, filters)


def is_directed(edges: pd.DataFrame) -> bool:
    return bool((edges["node_a"] > edges["node_b"]).any())


def regions(findings: Findings, *columns: str) -> pd.DataFrame | None:
    """The atlas's regions, if it knows these things about them."""
    if findings.atlas is None:
        return None
    table = findings.atlas.regions
    known = all(column in table and table[column].notna().any() for column in columns)
    return table.reset_index(drop=True) if known else None


def draw_edges(axes: Axes, points: np.ndarray, sign: str) -> None:
    """Lines or curves, from edges × (two ends, or an end, a bend and an end) × (x, y)."""
    from matplotlib.collections import PathCollection
    from matplotlib.path import Path

    n_edges, n_points, _ = points.shape
    codes = [Path.MOVETO, Path.LINETO] if n_points == 2 else [Path.MOVETO, *[Path.CURVE3] * 2]
    # A path for each edge is slow to write, and within one path crossings do not darken.
    bundles = (points[first::_N_BUNDLES] for first in range(min(n_edges, _N_BUNDLES)))
    lines = PathCollection(
        [Path(bundle.reshape(-1, 2), codes * len(bundle)) for bundle in bundles],
        facecolors="none",
        edgecolors=SIGN_COLOURS[sign],
        linewidths=np.interp(n_edges, [10, 300], [1.1, 0.45]),
        alpha=np.interp(n_edges, [10, 300], [0.8, 0.45]),
        zorder=2,
    )
    axes.add_collection(lines, autolim=False)
