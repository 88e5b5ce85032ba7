"""The look that every figure shares, and how a figure becomes a file or part of a page.

Matplotlib is imported on first use, so that a summary needs none of it.
"""

from __future__ import annotations

import base64
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from cpmkit.analysis.wording import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The hues are Okabe and Ito's, which stay apart under the common kinds of colour blindness.
POSITIVE = "#d55e00"
NEGATIVE = "#0072b2"
GREEN = "#009e73"
AMBER = "#e69f00"
INK = "#1f2a37"
SLATE = "#46607a"
MUTED = "#66707d"
NULL = "#c5cbd3"
FAINT = "#e8ebef"
SIGN_COLOURS = {"positive": POSITIVE, "negative": NEGATIVE}

COLUMN_WIDTH = 3.5  # inches: one column of a journal
FONT_SIZE = 8
LONGEST_LABEL = 28
TICK_STEPS = (1, 2, 5, 10)

_SETTINGS: dict[Any, Any] = {
    "font.family": ["sans-serif", "DejaVu Sans"],  # the second fills in missing glyphs
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.color": INK,
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "text.usetex": False,
    "figure.facecolor": "white",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.facecolor": "white",
    "axes.grid": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.labelsize": FONT_SIZE,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": FONT_SIZE,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed place spares a pass over every tick
    "axes.formatter.useoffset": False,
    "axes.formatter.use_mathtext": False,
    "axes.prop_cycle": f"cycler(color={[SLATE, POSITIVE, NEGATIVE, GREEN, AMBER]})",
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": FONT_SIZE - 0.5,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.5,
    **{
        f"{axis}tick.{name}": value
        for axis in "xy"
        for name, value in {
            "color": MUTED,
            "labelcolor": INK,
            "labelsize": FONT_SIZE - 0.5,
            "major.size": 2.5,
            "major.width": 0.6,
        }.items()
    },
    "savefig.bbox": "standard",
    "pdf.fonttype": 42,  # TrueType, as journals ask
    "svg.fonttype": "none",  # text stays editable
    "svg.hashsalt": "cpmkit",  # one result gives one file, byte for byte
    "svg.image_inline": True,
}


@contextmanager
def _shared_style() -> Iterator[None]:
    from matplotlib import rc_context

    with rc_context(_SETTINGS):
        yield


styled = _shared_style()  # decorates what draws, and leaves the user's settings as they were


def panel(
    width: float = COLUMN_WIDTH,
    height: float = 2.7,
    *,
    left: float = 0.58,
    right: float = 0.14,
    bottom: float = 0.44,
    top: float = 0.22,
) -> tuple[Figure, Axes]:
    """A figure with one pair of axes. Margins are in inches, as layout engines are slow."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(width, height))
    box = (left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height)
    axes = figure.add_axes(box)
    axes.locator_params(nbins=6, steps=TICK_STEPS, min_n_ticks=3)
    axes.xaxis.set_label_coords(0.5, -0.25 / (height - bottom - top))
    axes.yaxis.set_label_coords((0.15 - left) / (width - left - right), 0.5)
    return figure, axes


def short(name: object, limit: int = LONGEST_LABEL) -> str:
    """A name as one printable line that fits a figure. Both ends stay, as they tell names apart."""
    text = printable(str(name))
    half = (limit - 1) // 2
    return text if len(text) <= limit else f"{text[:half]}…{text[-half:]}"


def widest(labels: Iterable[str], size: float = FONT_SIZE) -> float:
    """The width in inches of the widest label."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure, font = text_to_path.get_text_width_height_descent, FontProperties(size=size)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        lines = (line for label in labels for line in label.splitlines())
        return max((measure(line, font, False)[0] for line in lines), default=0) / 72


@styled
def save_figure(figure: Figure, target: Path | BinaryIO, kind: str) -> None:
    """Write a figure as "svg" or "pdf", or as "png" at 300 dpi."""
    with warnings.catch_warnings():
        if kind == "svg":  # the reader's fonts draw the text, so a glyph missing here is no loss
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        left_out = {"svg": ["Date", "Creator", "Format", "Type"], "pdf": ["CreationDate"]}
        metadata = dict.fromkeys(left_out.get(kind, ()))
        figure.savefig(target, format=kind, dpi=300, metadata=metadata)


def embed(figure: Figure) -> str:
    """A figure as the address of an `<img>`, where its text can never act as markup."""
    buffer = BytesIO()
    save_figure(figure, buffer, "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
