"""The chord diagram."""

import re
from functools import partial
from typing import Unpack

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from cpmkit.analysis.findings import Findings
from cpmkit.report.drawing import NothingToPlot, draw_edges, network_lines, regions
from cpmkit.report.edge_filters import EdgeFilters
from cpmkit.report.plots.anatomy import node_networks
from cpmkit.report.style import COLUMN_WIDTH, MUTED, NULL, SLATE, short, styled, widest

_LABEL_SIZE = 6.5
_ROOM_FOR_NAMES = 12  # of two lines each


@styled
def plot_chord(
    findings: Findings,
    network: str = "positive",
    connectome: str | None = None,
    **filters: Unpack[EdgeFilters],
) -> Figure:
    """The final model's "positive" or "negative" edges, between nodes on a circle.

    Nodes are grouped by canonical network. An atlas without networks gives the two hemispheres,
    with the front of the brain at the top, and the busiest nodes by name.
    `min_frequency`, `significant`, `min_degree` and `max_edges` choose the edges that are drawn.
    """
    _, drawn, which = network_lines(findings, network, connectome, filters)
    groups, angles = ring(findings)
    if (networks := node_networks(findings)) is not None:
        names = np.unique(networks)
        write = _two_lines if len(names) <= _ROOM_FOR_NAMES else partial(short, limit=18)
        labels = {angles[groups == code].mean(): write(name) for code, name in enumerate(names)}
    elif (positions := regions(findings, "x", "y")) is not None:
        labels = _busiest(drawn, angles, positions["name"])
    else:
        raise NothingToPlot("A chord diagram needs an atlas with networks or coordinates.")

    figure = Figure(figsize=(COLUMN_WIDTH, COLUMN_WIDTH))
    axes = figure.add_axes((0, 0, 1, 1))
    half = COLUMN_WIDTH / 2
    # The ring is as large as its labels allow, and those that point at a corner have more room.
    rims = [
        (half - 0.06) / np.abs(_points(np.array(angle))).max() - widest([label], _LABEL_SIZE)
        for angle, label in labels.items()
    ]
    reach = 1.1 * half / min([*rims, 0.8 * half])
    axes.set(xlim=(-reach, reach), ylim=(-reach, reach))
    axes.set_axis_off()
    step = np.pi / len(angles) * 0.8
    arcs = [
        1.04 * _points(np.linspace(part.min() - step, part.max() + step, 40))
        for part in (angles[groups == code] for code in np.unique(groups))
    ]
    axes.add_collection(LineCollection(arcs, colors=[SLATE, NULL], linewidths=3, capstyle="butt"))

    a, b = (_points(angles[drawn[end].to_numpy(int) - 1]) for end in ("node_a", "node_b"))
    # Neighbours are joined near the rim, and distant nodes through the middle.
    bends = (a + b) / 2 * 0.75 * (1 - np.linalg.norm(a - b, axis=1, keepdims=True) / 2)
    draw_edges(axes, np.stack([a, bends, b], axis=1), network)
    for angle, label in labels.items():
        _spoke(axes, angle, label)
    figure.text(0.01, 0.01, which, color=MUTED, size=7, va="bottom", wrap=True)
    if networks is None:
        figure.text(0.01, 0.96, "Left", color=MUTED)
        figure.text(0.99, 0.96, "Right", color=MUTED, ha="right")
    return figure


def ring(findings: Findings) -> tuple[np.ndarray, np.ndarray]:
    """Each node's group and angle: by network, or else by hemisphere, or else just in order."""
    within = np.arange(findings.record.n_nodes or 0, dtype=float)
    groups = np.zeros(len(within), int)
    if (networks := node_networks(findings)) is not None:
        groups, _ = pd.factorize(networks, sort=True)
    elif (positions := regions(findings, "x", "y")) is not None:
        groups = (positions["x"] < 0).to_numpy(int)
        within = np.where(groups, 1, -1) * positions["y"].to_numpy(float)
    return groups, _angles(groups, within)


def _two_lines(name: str) -> str:
    """A long name, broken after the separator nearest to its middle."""
    text = short(name, 26)
    breaks = [match.end() for match in re.finditer(r"[ _-]", text)]
    if len(text) <= 12 or not breaks:
        return short(name, 18)
    middle = min(breaks, key=lambda place: abs(place - len(text) / 2))
    return f"{text[:middle].rstrip()}\n{text[middle:]}"


def _angles(groups: np.ndarray, within: np.ndarray) -> np.ndarray:
    """Each node's angle, clockwise from the top, with a gap between groups."""
    n, n_groups = len(groups), groups.max() + 1
    gap = n * min(0.012, 0.2 / n_groups)
    rank = np.argsort(np.lexsort((within, groups)))
    return 2 * np.pi * (rank + 0.5 + gap * (groups + 0.5)) / (n + gap * n_groups)


def _points(angles: np.ndarray) -> np.ndarray:
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1)


def _busiest(edges: pd.DataFrame, angles: np.ndarray, names: pd.Series) -> dict[float, str]:
    labels: dict[float, str] = {}
    for node in pd.concat([edges["node_a"], edges["node_b"]]).value_counts().index.astype(int) - 1:
        if len(labels) < _ROOM_FOR_NAMES and all(abs(angles[node] - a) > 0.22 for a in labels):
            labels[angles[node]] = _two_lines(names[node])
    return labels


def _spoke(axes: Axes, angle: float, label: str) -> None:
    on_left = angle > np.pi
    axes.text(
        1.1 * np.sin(angle),
        1.1 * np.cos(angle),
        label,
        rotation=(270 if on_left else 90) - np.degrees(angle),
        rotation_mode="anchor",
        ha="right" if on_left else "left",
        va="center",
        size=_LABEL_SIZE,
        linespacing=1,
    )
