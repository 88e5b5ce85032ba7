"""What the page's edge explorer is given. templates/explorer.js does the rest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import ALPHA, capital, number, p_value, percent
from cpmkit.report import lookup
from cpmkit.report.drawing import regions
from cpmkit.report.edge_filters import SIZES, ranked_edges, size_column
from cpmkit.report.plots.anatomy import node_networks
from cpmkit.report.plots.brain import outlines
from cpmkit.report.plots.chord import ring

MOST_EDGES = 100_000  # which keeps the page under 5 MB
_SIGNS = {1: "positive", -1: "negative", 0: "no"}


@dataclass(frozen=True)
class Explorer:
    title: str
    note: str
    columns: list[str]  # the keys of those that this result has
    data: dict[str, object]


def explorer(findings: Findings) -> Explorer | None:
    edges, rule = ranked_edges(findings.edges)
    if edges.empty:
        return None
    total, edges, n_nodes = len(edges), edges.head(MOST_EDGES), findings.record.n_nodes
    columns = _columns(edges, bool(n_nodes), size_column(findings.edges))
    readings = {
        "haufe": "The Haufe pattern is the edge’s covariance with the model’s prediction.",
        "weight": "A weight can be large only to cancel noise, so it is no measure of importance.",
        "r": f"r is the edge’s {lookup.edge_statistic(findings)} with the target in the whole "
        "sample, which is inflated for edges that were picked for their size.",
        "frequency": "Folds is how often it was selected with that sign.",
        "p_fwer": f"Only a family-wise p of at most {ALPHA}, in bold, is evidence for a single "
        "edge.",
        "p_subnetwork": "The subnetwork p belongs to the whole component.",
    }
    note = [text for key, text in readings.items() if key in columns]
    if total > MOST_EDGES:
        note.append(f"Of {total:,} edges, these have the {rule}; edges.tsv has all.")
    title = "Edges in the final model"
    if (edges["sign"] == 0).any():
        title += " or passing the family-wise test"
    data: dict[str, object] = {"columns": list(columns.values()), "rule": rule, "alpha": ALPHA}
    if n_nodes:
        data |= _anatomy(findings, n_nodes)
    return Explorer(title, " ".join(note), list(columns), data)


def _columns(
    edges: pd.DataFrame, has_nodes: bool, size: str | None
) -> dict[str, dict[str, object]]:
    """Each column as codes into its distinct texts, which are few. A node's code is its row."""
    columns: dict[str, dict[str, object]] = {}

    def add(key: str, title: str, values: pd.Series, write: Callable[[float], str] | None) -> None:
        if values.isna().all():
            return
        codes, distinct = pd.factorize(values, sort=write is not None, use_na_sentinel=False)
        column: dict[str, object] = {"key": key, "title": title}
        texts = list(map(write or str, distinct.tolist()))
        if write:  # numbers that print alike share a code, and the codes rise with the numbers
            merged, once = pd.factorize(np.array(texts, object))
            codes, texts = merged[codes], once.tolist()
            firsts = distinct[np.unique(merged, return_index=True)[1]].tolist()
            column["values"] = [None if np.isnan(value) else value for value in firsts]
        columns[key] = column | {"codes": codes.tolist(), "texts": texts}

    for key in ("class", "connectome"):
        if key in edges:
            add(key, capital(key), edges[key], None)
    if has_nodes:
        for end in "ab":
            codes = (edges[f"node_{end}"].to_numpy(int) - 1).tolist()
            columns[end] = {"key": end, "title": f"Node {end.upper()}", "codes": codes}
    else:
        add("feature", "Feature", edges.get("feature", edges["edge"]), None)
    add("sign", "Sign" if size else "In the model", edges["sign"].map(_SIGNS), None)
    if size:
        add(size, capital(SIZES[size]), edges[size], number)
    for key, title, write in (
        ("r", "r", number),
        ("frequency", "Folds", percent),
        ("p_fwer", "Family-wise p", p_value),
        ("p_subnetwork", "Subnetwork p", p_value),
    ):
        add(key, title, edges[key], write)
    return columns


def _anatomy(findings: Findings, n_nodes: int) -> dict[str, object]:
    named, placed = regions(findings, "name"), regions(findings, "x", "y", "z")
    networks = node_networks(findings)
    names = [None] * n_nodes if named is None else named["name"]
    groups, angles = ring(findings)
    nodes = pd.DataFrame(
        {
            "name": map(lookup.node_name, range(1, n_nodes + 1), names),
            "network": "" if networks is None else networks,
            "group": groups,
            "angle": angles.round(4),
        }
    )
    if placed is None:
        return {"nodes": nodes.to_dict("records"), "views": []}
    nodes["xyz"] = placed[["x", "y", "z"]].to_numpy(float).round(1).tolist()
    return {"nodes": nodes.to_dict("records"), "views": outlines()}
