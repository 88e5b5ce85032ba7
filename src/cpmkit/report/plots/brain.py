"""The glass brain."""

import json
from collections import defaultdict
from functools import cache
from importlib.metadata import distribution
from typing import Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from cpmkit.analysis.findings import Findings
from cpmkit.report.drawing import NothingToPlot, draw_edges, network_lines, regions
from cpmkit.report.edge_filters import EdgeFilters
from cpmkit.report.style import COLUMN_WIDTH, INK, MUTED, styled

# nilearn's name for a view: the coordinates that it shows, and what lies at its left and right.
_VIEWS = {"side": ((1, 2), "P", "A"), "back": ((0, 2), "L", "R"), "top": ((0, 1), "L", "R")}
# How nilearn places each drawing on the MNI template.
_TO_MILLIMETRES = {
    "side": Affine2D().scale(0.38).translate(-108, -70),
    "back": Affine2D().scale(0.39).translate(-73, -73),
    "top": Affine2D().scale(0.36, 0.37).translate(-71, -107),
}
_CODE_BY_N_POINTS = {2: Path.LINETO, 3: Path.CURVE3, 4: Path.CURVE4}
_HEIGHT = 2.7


@cache
def _outline(view: str) -> tuple[dict[float, Path], np.ndarray]:
    """nilearn's drawing in millimetres, as one path for each line width, and its two corners."""
    # Read as data, because nilearn.plotting takes seconds to import.
    file = f"nilearn/plotting/glass_brain_files/brain_schematics_{view}.json"
    drawing = json.loads(distribution("nilearn").locate_file(file).read_text())
    vertices: dict[float, list[list[float]]] = defaultdict(list)
    codes: dict[float, list[np.uint8]] = defaultdict(list)
    for stroke in drawing["paths"]:
        width = stroke["linewidth"]
        for points in (item["pts"] for item in stroke["items"]):
            vertices[width] += points
            codes[width] += [Path.MOVETO] + [_CODE_BY_N_POINTS[len(points)]] * (len(points) - 1)
    place = _TO_MILLIMETRES[view].transform
    corners = place(np.reshape(drawing["metadata"]["bounds"], (2, 2)).T)
    margin = 0.025 * (corners[1] - corners[0]) + 0.1
    paths = {width: Path(place(vertices[width]), codes[width]) for width in vertices}
    return paths, np.array([corners[0] - margin, corners[1] + margin])


def outlines() -> list[dict[str, object]]:
    """The three views for an SVG, whose y points down."""
    letters = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}

    def commands(path: Path) -> str:
        return "".join(
            letters[code] + " ".join(f"{mm:.1f}" for mm in points)
            for points, code in path.iter_segments(Affine2D().scale(1, -1), simplify=False)
        )

    views: list[dict[str, object]] = []
    for view, (shown, *sides) in _VIEWS.items():
        strokes, ((left, bottom), (right, top)) = _outline(view)
        box = np.round([left, -top, right - left, top - bottom]).tolist()
        paths = [(round(0.35 * width, 2), commands(path)) for width, path in strokes.items()]
        views.append({"name": view, "axes": shown, "sides": sides, "box": box, "strokes": paths})
    return views


@styled
def plot_glass_brain(
    findings: Findings,
    network: str = "positive",
    connectome: str | None = None,
    **filters: Unpack[EdgeFilters],
) -> Figure:
    """The final model's "positive" or "negative" edges in nilearn's glass brain.

    Each of the three views shows the edges of both hemispheres. Coordinates are taken as MNI.
    `min_frequency`, `significant`, `min_degree` and `max_edges` choose the edges that are drawn.
    """
    edges, drawn, which = network_lines(findings, network, connectome, filters)
    table = regions(findings, "x", "y", "z")
    if table is None:
        raise NothingToPlot("A glass brain needs an atlas with coordinates.")
    xyz = table[["x", "y", "z"]].to_numpy(float)
    ends = drawn[["node_a", "node_b"]].to_numpy(int) - 1
    degree = np.bincount(edges[["node_a", "node_b"]].to_numpy(int).ravel() - 1, minlength=len(xyz))
    nodes = np.unique(ends)

    figure = Figure(figsize=(2 * COLUMN_WIDTH, _HEIGHT))
    axes = figure.add_axes((0, 0.06, 1, 0.94))
    axes.set_axis_off()
    x_end = 0.0
    for view, (shown, *sides) in _VIEWS.items():
        strokes, ((left, bottom), (right, top)) = _outline(view)
        shift = np.array([x_end - left + 6, -(bottom + top) / 2])
        for width, path in strokes.items():
            moved = Path(path.vertices + shift, path.codes)
            axes.add_artist(PathPatch(moved, fill=False, color="#aab1ba", lw=0.35 * width))
        points = xyz[:, shown] + shift
        draw_edges(axes, points[ends], network)
        for n_edges in np.unique(degree[nodes]):  # markers of one size are written only once
            size = np.sqrt(2 + 26 * n_edges / max(degree.max(), 5))
            alike = points[nodes[degree[nodes] == n_edges]]
            axes.plot(*alike.T, "o", color=INK, ms=size, mec="white", mew=0.3, zorder=3)
        for x, side in zip((left + 8, right - 8), sides, strict=True):
            axes.text(x + shift[0], 72, side, ha="center", color=MUTED)
        x_end += right - left + 12
    reach = x_end / 2 * 0.94 * _HEIGHT / figure.get_figwidth()
    axes.set(xlim=(0, x_end), ylim=(-reach, reach))
    figure.text(0.01, 0.02, which, color=MUTED, size=7)
    return figure
