"""Where the selected edges lie: the matrix, pairs of networks, and the busiest nodes."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle

from cpmkit.analysis.classes import SEVERAL
from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.wording import ALPHA
from cpmkit.report import lookup
from cpmkit.report.drawing import (
    NO_NODES,
    choose,
    edges_of,
    is_directed,
    labelled_rows,
    legend_above,
    regions,
    require,
)
from cpmkit.report.style import (
    COLUMN_WIDTH,
    FAINT,
    INK,
    MUTED,
    NEGATIVE,
    POSITIVE,
    SIGN_COLOURS,
    panel,
    short,
    styled,
    widest,
)

MAX_NODES_LISTED = 15
MAX_DOTS = 3000
_LABEL_SIZE = 6.5
_DARK = {"positive": "#6e2c00", "negative": "#00334f"}


def node_networks(findings: Findings) -> pd.Series | None:
    table = regions(findings, "network")
    return None if table is None else table["network"].astype(object).fillna("unassigned").map(str)


def _square(labels: list[str]) -> tuple[Figure, Axes]:
    """Square axes with room for these labels at the left and, slanted, below."""
    width = widest(labels, _LABEL_SIZE)
    left, bottom = (width + 0.12, 0.72 * width + 0.2) if labels else (0.52, 0.44)
    side = COLUMN_WIDTH - left - 0.08
    figure, axes = panel(
        height=side + bottom + 0.46, left=left, right=0.08, bottom=bottom, top=0.46
    )
    return figure, axes


def _name_both_axes(axes: Axes, places: np.ndarray, labels: list[str], size: float) -> None:
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
    write = partial(axes.text, ha="right", va="center", size=size, rotation_mode="anchor")
    for place, label in zip(places, labels, strict=True):
        write(-0.015, place, label, transform=axes.get_yaxis_transform())
        write(place, -0.025, label, transform=axes.get_xaxis_transform(), rotation=45)


def _colour_key(figure: Figure, image: AxesImage, label: str) -> None:
    height = figure.get_figheight()
    bar = figure.add_axes((0.68, 1 - 0.17 / height, 0.27, 0.07 / height))
    low, high = image.get_clim()
    bar.imshow([np.linspace(0, 1, 64)], image.get_cmap(), aspect="auto", extent=(low, high, 0, 1))
    bar.set_axis_off()
    for value in sorted({low, 0, high}):
        text = f"{float(f'{value:.2g}'):g}".replace("-", "−")
        bar.text(value, -0.5, text, ha="center", va="top", size=_LABEL_SIZE)
    figure.text(0.65, 1 - 0.135 / height, label, ha="right", va="center", size=7)


@styled
def plot_matrix(findings: Findings, connectome: str | None = None) -> Figure:
    """Every edge's correlation with the target, and the final model's edges as dots.

    Parameters
    ----------
    findings : Result
    connectome : str, optional
        Which of several connectomes; the first by default.
    """
    edges = edges_of(findings, connectome)
    r, chosen = edges["r"].to_numpy(float), edges["selected"].to_numpy()
    require(np.isfinite(r).any() or chosen.any(), "There are no edges to show.")
    return _matrix(findings, edges, r, chosen, "r with the target")


@styled
def plot_haufe(findings: Findings, connectome: str | None = None) -> Figure:
    """Every edge's covariance with the final model's prediction.

    Parameters
    ----------
    findings : Result
    connectome : str, optional
        Which of several connectomes; the first by default.
    """
    edges = edges_of(findings, connectome)
    require("haufe" in edges and edges["haufe"].any(), "This model has no Haufe pattern.")
    pattern = edges["haufe"].to_numpy(float)
    return _matrix(findings, edges, pattern, None, "covariance with the prediction")


def _matrix(
    findings: Findings, edges: pd.DataFrame, values: np.ndarray, chosen: np.ndarray | None, key: str
) -> Figure:
    """Without `chosen` edges to put there, the values fill the upper triangle too."""
    n = findings.record.n_nodes or 0
    networks = node_networks(findings)
    codes, names = (np.zeros(n, int), []) if networks is None else pd.factorize(networks, sort=True)
    place = np.argsort(np.argsort(codes, kind="stable")) + 1
    a, b = (place[edges[column].to_numpy(int) - 1] for column in ("node_a", "node_b"))
    directed = is_directed(edges)
    rows, columns = (a, b) if directed else (np.minimum(a, b), np.maximum(a, b))

    labels = [short(name, 18) for name in names]
    figure, axes = _square(labels)
    matrix = np.full((n, n), np.nan)
    if directed or chosen is None:
        matrix[rows - 1, columns - 1] = values
    if not directed:
        matrix[columns - 1, rows - 1] = values
    limit = float(np.abs(np.nan_to_num(values)).max()) or 1
    shades = [_DARK["negative"], NEGATIVE, "#ffffff", POSITIVE, _DARK["positive"]]
    colours = LinearSegmentedColormap.from_list(
        "signed", list(zip((0, 0.2, 0.5, 0.8, 1), shades, strict=True)), 65
    )
    extent = (0.5, n + 0.5, n + 0.5, 0.5)
    image = axes.imshow(
        matrix, colours, vmin=-limit, vmax=limit, extent=extent, interpolation="none"
    )
    if np.isfinite(values).any():
        _colour_key(figure, image, key)
    for sign, colour in () if chosen is None else SIGN_COLOURS.items():
        mine = chosen == SIGN_CODES[sign]
        axes.plot(
            columns[mine],
            rows[mine],
            "s",
            color=INK if directed else colour,
            ms=max(1, (60 if directed else 160) / n),
            mew=0,
            rasterized=bool(np.count_nonzero(mine) > MAX_DOTS),
            scalex=False,
            scaley=False,
        )
    axes.plot(extent[:2], extent[:2], color=MUTED, lw=0.5, scalex=False, scaley=False)
    bounds = np.r_[0, np.bincount(codes).cumsum()] + 0.5
    axes.hlines(bounds, 0.5, n + 0.5, color=MUTED, lw=0.3, clip_on=False)
    axes.vlines(bounds, 0.5, n + 0.5, color=MUTED, lw=0.3, clip_on=False)
    if labels:
        _name_both_axes(
            axes, _spread((bounds[1:] + bounds[:-1]) / 2, n), labels, _label_size(labels)
        )
    else:
        axes.locator_params(integer=True)
        axes.set(xlabel="Node", ylabel="Node")
    return figure


def _label_size(labels: list[str]) -> float:
    return min(_LABEL_SIZE, 120 / len(labels))


def _spread(places: np.ndarray, length: float) -> np.ndarray:
    """Move the labels of small networks apart, so that none overlaps its neighbour."""
    steps = np.arange(len(places)) * length * min(0.05, 1 / len(places))
    upward = np.maximum.accumulate(places - steps)
    downward = np.minimum.accumulate((places - steps)[::-1])[::-1]
    return (upward + downward) / 2 + steps


@styled
def plot_network_pairs(findings: Findings, network: str = "positive") -> Figure:
    """For each pair of canonical networks, the share of its edges in the final model.

    Pairs that pass the enrichment test are outlined.
    """
    choose("network", network, list(SIGN_COLOURS))
    table = lookup.diagnostic(findings, "network_pairs")
    require("class" not in table, SEVERAL)
    require(len(table), "Pairs of networks need an atlas with networks.")
    highest = 100 * table["share"].max()  # one scale for both signs
    table = table[table["sign"] == network]
    require(table["n_edges"].any(), f"The final model has no {network} edges.")
    ends = table[["network_a", "network_b"]].astype(str).to_numpy()
    names, codes = np.unique(ends, return_inverse=True)
    columns, rows = np.sort(codes.reshape(-1, 2), axis=1).T
    shares = np.where(np.tri(len(names)), 0.0, np.nan)
    shares[rows, columns] = 100 * table["share"].fillna(0)

    labels = [short(name, 18) for name in names]
    figure, axes = _square(labels)
    colours = LinearSegmentedColormap.from_list(
        network, [(0, FAINT), (0.7, SIGN_COLOURS[network]), (1, _DARK[network])]
    )
    image = axes.imshow(shares, colours, vmin=0, vmax=highest, interpolation="none")
    lines = np.arange(len(names) - 1) + 0.5
    axes.hlines(lines, -0.5, len(names) - 0.5, color="white", lw=0.8)
    axes.vlines(lines, -0.5, len(names) - 0.5, color="white", lw=0.8)
    size = min(7, 75 / len(names))
    for row, column, n_edges in zip(rows, columns, table["n_edges"], strict=True):
        if n_edges and size > 4:
            colour = "white" if shares[row, column] > 0.55 * highest else INK
            axes.text(
                column, row, f"{n_edges:.0f}", ha="center", va="center", size=size, color=colour
            )
    for pair in lookup.diagnostic(findings, "enrichment").to_dict("records"):
        if pair["sign"] == network and pair["p_fwer"] <= ALPHA:
            corner = np.searchsorted(names, sorted([pair["network_a"], pair["network_b"]])) - 0.45
            axes.add_artist(
                Rectangle(tuple(corner), 0.9, 0.9, fill=False, lw=0.8, ec=INK, zorder=3)
            )
    _name_both_axes(axes, np.arange(len(names)), labels, _label_size(labels))
    _colour_key(figure, image, "% of the pair’s edges")
    return figure


@styled
def plot_degree(findings: Findings) -> Figure:
    """The nodes with the most edges in the final model."""
    table = lookup.diagnostic(findings, "degree")
    require("class" not in table, SEVERAL)
    require(len(table), NO_NODES)
    table = table.assign(total=table["positive"] + table["negative"])
    table = table[table["total"] > 0].nlargest(MAX_NODES_LISTED, "total")
    require(len(table), "The final model has no edges.")
    names = map(lookup.node_name, table["node"], table["name"])
    figure, axes = labelled_rows([short(name) for name in names], top=0.3)
    start = np.zeros(len(table))
    for sign, colour in SIGN_COLOURS.items():
        axes.barh(np.arange(len(table)), table[sign], 0.62, start, color=colour, label=sign)
        start = start + table[sign].to_numpy()
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    axes.set(xlabel="Edges in the final model", xlim=(0, 1.04 * start.max()))
    legend_above(figure, axes, 2)
    return figure
