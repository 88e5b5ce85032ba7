"""What the figures of single subjects share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpmkit.analysis.classes import SEVERAL
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import count
from cpmkit.report import lookup
from cpmkit.report.drawing import remark, require
from cpmkit.report.style import panel, short, widest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_POINTS = 1500
MASK_SCORE = "Positive minus negative strength"


def first_repeat(table: pd.DataFrame) -> pd.DataFrame:
    require("class" not in table, SEVERAL)
    # An average over repeats would look better than any prediction that was scored.
    return table[table["repeat"] == table["repeat"].min()]


def held_out(findings: Findings, model: str) -> tuple[np.ndarray, np.ndarray]:
    """What was observed, and what the model predicted."""
    table = first_repeat(findings.predictions)
    table = table[(table["model"] == model) & table["network"].isin(lookup.WHOLE)]
    require(len(table), f"This result has no predictions of the model {model!r}.")
    return table["observed"].to_numpy(float), table["predicted"].to_numpy(float)


def target_label(findings: Findings) -> str:
    return short(findings.record.target or "target")


def sample(findings: Findings, axes: Axes, n: int, limit: int | None = None) -> np.ndarray:
    """The rows to draw, which the figure then states."""
    rows, text = np.arange(n), count(n, "subject")
    if limit and n > limit:
        rows = np.random.default_rng(0).choice(n, limit, replace=False)
        text = f"a random {limit:,} of {text}"
    if (n_repeats := lookup.n_repeats(findings)) > 1:
        text += f", first of {n_repeats} repeats"
    remark(axes, text)
    return rows


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    size, alpha = (3.6, 0.65) if len(x) < 300 else (2.6, 0.42)
    axes.plot(x, y, "o", color=colour, ms=size, mew=0, alpha=alpha)


def panel_for(values: np.ndarray) -> tuple[Figure, Axes]:
    """A panel whose left margin holds the tick labels of these values."""
    digits = widest([f"−{min(np.abs(values).max(), 999_999):.0f}", "−0.00"])
    return panel(left=digits + (0.3 if np.ptp(values) > 0.1 else 0.46))
