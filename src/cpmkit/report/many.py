"""The overview of several targets, as a page and as text."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cpmkit import report
from cpmkit.analysis.many import ManyFindings
from cpmkit.analysis.wording import (
    ALPHA,
    count,
    interval,
    listing,
    metric_name,
    number,
    p_value,
    printable,
)
from cpmkit.audit.headline import EVIDENCE
from cpmkit.progress import Progress, reporting
from cpmkit.report.page import render
from cpmkit.report.style import MUTED, NULL, SLATE, embed, panel, short, styled, widest
from cpmkit.report.summary import WIDTH
from cpmkit.targets import METRICS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAGE = "report.html"
MOST_NAMED = 6
MOST_NUMBERED = 12  # targets in a matrix whose cells still have room for their values
FINDINGS = {
    "predicts": "predicted",
    "associated": "associated only",
    "no_evidence": "no evidence",
    "no_skill": "no better than guessing",
    "withheld": "no claim",
    "leak": "leak",
    "untested": "not tested",
    "undefined": "undefined",
}


def statement(many: ManyFindings) -> str:
    n_tested = int(many.table["p_fwer"].notna().sum())
    if not n_tested:
        return f"{count(len(many.analysed), 'target was', 'targets were')} scored, but not tested."
    names = _supported(many)
    tested = f"of {count(n_tested, 'target')}, corrected for their number"
    if not names:
        return f"The evidence supports a link of connectivity with none {tested}."
    named = f": {listing(names)}" if len(names) <= MOST_NAMED else ""
    return f"Connectivity was linked with {len(names)} {tested}{named}."


def _supported(many: ManyFindings) -> list[str]:
    return [name for name in many.analysed if many.outcome(name) in EVIDENCE]


def _cells(many: ManyFindings) -> pd.DataFrame:
    def finding(row: pd.Series) -> str:
        if row["target"] in many.failed:
            return "not analysed"
        outcome = many.outcome(row["target"])
        is_lost = outcome == "withheld" and row["p_fwer"] > ALPHA
        return "lost in correction" if is_lost else FINDINGS[outcome]

    table = many.table
    return pd.DataFrame(
        {
            "Target": table["target"].map(printable),
            "Finding": [finding(row) for _, row in table.iterrows()],
            "Score": table["metric"].fillna("").map(metric_name),
            "Subjects": table["n"].map("{:,}".format),
            "Value": table["value"].map(number),
            "95% CI": list(map(interval, table["ci_low"], table["ci_high"])),
            "p": table["p_value"].map(p_value),
            "Corrected p": table["p_fwer"].map(p_value),
            "FDR q": table["q_fdr"].map(p_value),
        }
    )


def overview_text(many: ManyFindings) -> str:
    failures = [f"{name} was not analysed. {reason}" for name, reason in many.failed.items()]
    first, *others = (textwrap.fill(printable(t), WIDTH) for t in (statement(many), *failures))
    return "\n\n".join([first, _cells(many).to_string(index=False), *others])


def write_reports(
    many: ManyFindings, folder: Path, places: Mapping[str, str], progress: Progress | None = None
) -> None:
    """The overview, and each target's own report in its subfolder."""
    for name in reporting(list(places), "Drawing the reports", progress):
        (folder / places[name]).mkdir(parents=True, exist_ok=True)
        report.write_report(many.findings(name), folder / places[name] / PAGE)
    links = {name: f"{place}/{PAGE}" for name, place in places.items()}
    (folder / PAGE).write_text(render_overview(many, links), encoding="utf-8")


def render_overview(many: ManyFindings, links: Mapping[str, str]) -> str:
    """One page. `links` are the addresses of the targets' own reports."""
    cells, table, supported = _cells(many), many.table, _supported(many)
    # Scores that share a scale and a chance level can share an axis.
    chance = table["metric"].map(lambda name: METRICS[name].chance, na_action="ignore")
    forests = [
        embed(_forest(rows, supported))
        for _, rows in table.groupby(chance, dropna=False, sort=False)
        if rows["value"].notna().any()
    ]
    return render(
        "many.html",
        statement=statement(many),
        columns=list(cells),
        rows=zip(map(links.get, table["target"]), cells.to_numpy().tolist(), strict=True),
        failed=many.failed,
        forests=forests,
        likeness=embed(_likeness(many)) if many.likeness["r"].notna().any() else None,
        transfer=embed(_transfer(many.transfer)) if many.transfer["value"].notna().any() else None,
        wide=len(many.analysed) > MOST_NUMBERED,
        alpha=ALPHA,
    )


@styled
def _forest(rows: pd.DataFrame, supported: list[str]) -> Figure:
    rows = rows.dropna(subset="value").sort_values("value")
    labels, y = [short(name) for name in rows["target"]], np.arange(len(rows))
    figure, axes = panel(height=0.7 + 0.18 * len(rows), left=widest(labels) + 0.2, top=0.1)
    holds = rows["target"].isin(supported).to_numpy()
    axes.hlines(y, rows["ci_low"], rows["ci_high"], np.where(holds, SLATE, NULL).tolist())
    axes.scatter(rows["value"], y, 18, np.where(holds, SLATE, "white"), edgecolors=SLATE, zorder=3)
    if (chance := METRICS[rows["metric"].iloc[0]].chance) is not None:
        axes.axvline(chance, color=MUTED, linewidth=0.6, linestyle="--")
    names = listing(map(metric_name, rows["metric"].unique()), "or")
    axes.set(xlabel=f"Held-out {names}", ylim=(-0.6, len(rows) - 0.4))
    axes.set_yticks(y, labels)
    return figure


def _likeness(many: ManyFindings) -> Figure:
    names = many.analysed
    matrix = np.full((len(names), len(names)), np.nan)
    first, second = (pd.Index(names).get_indexer(pd.Index(many.likeness[side])) for side in "ab")
    matrix[second, first] = many.likeness["r"]
    return _heatmap(pd.DataFrame(matrix, names, names).iloc[1:, :-1], "r between edge maps", 1)


def _transfer(cells: pd.DataFrame) -> Figure:
    matrix = cells.pivot_table("value", "target", "measure", sort=False)
    order = [name for name in matrix.index if name in matrix]  # so that the diagonal is one
    matrix = matrix[list(dict.fromkeys([*order, *matrix]))]
    return _heatmap(matrix, "Held-out correlation", cells["value"].abs().max())


@styled
def _heatmap(matrix: pd.DataFrame, label: str, limit: float) -> Figure:
    rows, columns = ([short(name) for name in names] for names in matrix.axes)
    left, bottom = widest(rows) + 0.2, widest(columns) + 0.2
    cell = 0.36 if max(matrix.shape) <= MOST_NUMBERED else 0.13
    width, height = (max(cell * size, 1.6) for size in (len(columns), len(rows)))
    figure, axes = panel(left + width + 0.9, bottom + height + 0.1, left=left, bottom=bottom,
                         right=0.9, top=0.1)  # fmt: skip
    image = axes.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    axes.set_xticks(range(len(columns)), columns, rotation=90)
    axes.set_yticks(range(len(rows)), rows)
    axes.spines[:].set_visible(False)
    for (row, column), value in np.ndenumerate(matrix.to_numpy()):
        if max(matrix.shape) <= MOST_NUMBERED and not np.isnan(value):
            colour = "white" if abs(value) > 0.6 * limit else None
            text = f"{value:.2f}".replace("-", "−")
            axes.text(column, row, text, ha="center", va="center", size=7, color=colour)
    figure.colorbar(image, axes.inset_axes((1 + 0.12 / width, 0, 0.1 / width, 1)), label=label)
    return figure
