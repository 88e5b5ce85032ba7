"""The sortable table of edges."""

from collections.abc import Callable, Sequence

import pandas as pd

from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.wording import ALPHA, UNDEFINED, defined, number, p_value, percent
from cpmkit.report import lookup
from cpmkit.report.tables import MAX_ROWS, Cell, Table

_SIGNS = {code: sign for sign, code in SIGN_CODES.items()}


def edge_table(findings: Findings) -> Table:
    """The edges of the final model and any that pass the family-wise test, strongest first."""
    edges = findings.edges
    edges = edges[(edges["selected"] != 0) | (edges["p_fwer"] <= ALPHA)]
    total = len(edges)
    edges = edges.sort_values("r", key=abs, ascending=False, kind="stable").head(MAX_ROWS)
    frequency = edges["stability_positive"].where(
        (edges["selected"] == 1) | ((edges["selected"] == 0) & (edges["r"] > 0)),
        edges["stability_negative"],
    )

    text = _names(findings, edges)
    text["In the model"] = [_SIGNS.get(code, "no") for code in edges["selected"]]
    numbers = {
        "r": _cells(edges["r"], number),
        "Folds": [] if findings.record.is_external else _cells(frequency, percent),
        "Family-wise p": _cells(edges["p_fwer"], p_value, lambda p: p <= ALPHA),
        "Subnetwork p": _cells(edges["p_subnetwork"], p_value),
    }
    numbers = {name: cells for name, cells in numbers.items() if cells}
    readings = {
        "r": f"r is the edge’s {lookup.edge_statistic(findings)} with the target in the whole "
        "sample, which selection inflates.",
        "Folds": "Folds is how often it was selected with that sign.",
        "Family-wise p": f"Only a family-wise p of at most {ALPHA}, in bold, is evidence for a "
        "single edge.",
        "Subnetwork p": "The subnetwork p belongs to the whole component.",
    }
    note = [readings[name] for name in numbers]
    if total > MAX_ROWS:
        which = "strongest" if "r" in numbers else "first"
        note.append(f"The {MAX_ROWS} {which} of {total:,} are shown, and edges.tsv has all.")
    title = "Edges in the final model"
    if (edges["selected"] == 0).any():
        title += " or passing the family-wise test"
    rows = list(zip(*text.values(), *numbers.values(), strict=True))
    return Table(title, [*text, *numbers], rows, len(text), " ".join(note))


def _names(findings: Findings, edges: pd.DataFrame) -> dict[str, Sequence[str | Cell]]:
    records = edges.to_dict("records")
    columns: dict[str, Sequence[str | Cell]] = {}
    if "connectome" in edges:
        columns["Connectome"] = [str(row["connectome"]) for row in records]
    if not findings.record.n_nodes:
        return columns | {"Feature": [str(row.get("feature", row["edge"])) for row in records]}
    for end in "ab":
        columns[f"Node {end.upper()}"] = [
            Cell(
                lookup.node_name(row[f"node_{end}"], row.get(f"name_{end}")),
                () if pd.isna(network := row.get(f"network_{end}")) else (str(network),),
            )
            for row in records
        ]
    return columns


def _cells(
    values: pd.Series,
    write: Callable[[float], str],
    stands_out: Callable[[float], bool] = lambda _: False,
) -> list[Cell]:
    """A column of numbers, or nothing if it has none."""
    if values.isna().all():
        return []
    return [
        Cell(write(value), order=round(value, 7), strong=stands_out(value))
        if defined(value)
        else Cell(UNDEFINED)
        for value in values.to_numpy(float).tolist()
    ]
