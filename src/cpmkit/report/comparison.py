"""A comparison as a page, and as plain text."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from cpmkit.analysis.comparison import Compared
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
from cpmkit.report.drawing import DASHED
from cpmkit.report.page import render
from cpmkit.report.style import SLATE, embed, panel, short, styled, widest
from cpmkit.report.summary import aligned
from cpmkit.report.tables import Table
from cpmkit.targets import METRICS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMALLEST_P = 0.001  # further out, the t distribution is only a guess


def render_comparison(compared: Compared) -> str:
    table, own, figures = compared.table, compared.robustness, {}
    if len(table):
        labels = [f"{short(a)} − {short(b)}" for a, b in table[["a", "b"]].to_numpy()]
        axis = f"Difference in {metric_name(table['metric'][0])}"
        figures["differences"] = embed(_forest(table, "difference", labels, axis, 0))
    if own["metric"].nunique() == 1:
        labels = [f"{short(name)} (n = {n:,})" for name, n in own[["result", "n"]].to_numpy()]
        metric = METRICS[own["metric"][0]]
        figures["own"] = embed(
            _forest(own, "value", labels, metric_name(metric.name), metric.chance)
        )
    return render(
        "comparison.html",
        statement=_statement(compared),
        targets=listing(own["target"].unique()),
        notes=compared.notes,
        figures=figures,
        differences=_differences(table),
        robustness=_robustness(own),
        overlap=_overlap(compared.overlap),
    )


def comparison_text(compared: Compared) -> str:
    tables = _differences(compared.table), _robustness(compared.robustness)
    blocks = ([t.title, *aligned(t)] for t in (*tables, _overlap(compared.overlap)) if t.rows)
    lines = [[_statement(compared)], *blocks, *([note] for note in compared.notes)]
    return "\n\n".join("\n".join(map(printable, block)) for block in lines)


def _statement(compared: Compared) -> str:
    table = compared.table
    if table.empty:
        return f"{count(len(compared.robustness), 'result')} side by side, without a test."
    clear = table[table["p_value"] <= ALPHA].to_dict("records")
    if not clear:
        return f"There is no clear difference between {listing(compared.robustness['result'])}."
    beaten: dict[str, list[str]] = {}
    for row in clear:
        a_wins = (row["difference"] > 0) == METRICS[row["metric"]].larger_is_better
        winner, loser = (row["a"], row["b"]) if a_wins else (row["b"], row["a"])
        beaten.setdefault(winner, []).append(loser)
    return "; ".join(f"{a} predicts better than {listing(b)}" for a, b in beaten.items()) + "."


def _differences(table: pd.DataFrame) -> Table:
    rows = [
        [
            f"{row['a']} − {row['b']}",
            metric_name(row["metric"]),
            f"{row['n']:,}",
            number(row["difference"], signed=True),
            interval(row["ci_low"], row["ci_high"]),
            f"< {SMALLEST_P}" if row["p_value"] < SMALLEST_P else p_value(row["p_value"]),
        ]
        for row in table.to_dict("records")
    ]
    note, p = "The test is two-sided. A large p does not show that two results are equal.", "p"
    if len(rows) > 1:
        note += f" The p-values are corrected for {len(rows)} pairs (Holm); the intervals are not."
        p = "Corrected p"
    columns = ["Pair", "Score", "Shared", "Difference", "95% CI", p]
    return Table("Paired differences", columns, rows, 2, note)


def _robustness(own: pd.DataFrame) -> Table:
    rows = [
        [
            row["result"],
            str(row["target"]),
            metric_name(row["metric"]),
            f"{row['n']:,}",
            f"{row['n_excluded']:,}",
            number(row["value"]),
            interval(row["ci_low"], row["ci_high"]),
            p_value(row["p_value"]),
        ]
        for row in own.to_dict("records")
    ]
    columns = ["Result", "Target", "Score", "n", "Left out", "Value", "95% CI", "p"]
    note = "Each p is that of the result's own test against chance, and is not corrected."
    return Table("Each result on its own subjects", columns, rows, 3, note)


def _overlap(overlap: pd.DataFrame) -> Table:
    rows = [
        [f"{a} and {b}", network, *(f"{n:,}" for n in counts), number(jaccard)]
        for a, b, network, *counts, jaccard in overlap.to_numpy()
    ]
    columns = ["Pair", "Network", "In first", "In second", "In both", "Sign flips", "Jaccard"]
    note = (
        "Edges of the final models. A sign flips where the first has an edge in this network, and "
        "the second in the other. There is no p-value: results from the same people, or of "
        "related targets, share edges even when the connectomes are noise."
    )
    return Table("Overlap of the networks", columns, rows, 2, note)


@styled
def _forest(
    table: pd.DataFrame, column: str, labels: list[str], axis: str, chance: float | None
) -> Figure:
    rows, left = range(len(labels)), widest(labels) + 0.2
    figure, axes = panel(left + 2.6, 0.9 + 0.28 * len(labels), left=left)
    axes.hlines(rows, table["ci_low"], table["ci_high"], color=SLATE)
    axes.plot(table[column], rows, "o", color=SLATE)
    if chance is not None:
        axes.axvline(chance, **DASHED)
    axes.set_yticks(rows, labels)
    axes.set(xlabel=axis, ylim=(len(labels) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return figure
