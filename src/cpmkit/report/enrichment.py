"""The test of the pairs of networks, as a table."""

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import ALPHA, p_value
from cpmkit.report import lookup
from cpmkit.report.tables import Cell, Table

MOST_ROWS = 10


def enrichment_table(findings: Findings) -> Table | None:
    table = lookup.diagnostic(findings, "enrichment")
    if table.empty:
        return None
    first = table.sort_values(["p_fwer", "n_edges"], ascending=[True, False]).head(MOST_ROWS)
    rows = [
        [
            f"{row['network_a']} – {row['network_b']}",
            row["sign"],
            f"{row['n_edges']:,.1f}",
            f"{row['null_mean']:,.1f}",
            Cell(p_value(row["p_fwer"]), strong=row["p_fwer"] <= ALPHA),
        ]
        for row in first.to_dict("records")
    ]
    note = (
        "Edges is how many a fold selects on average, and By chance the same in the permutations. "
        f"Of {len(table):,} tests, {(table['p_fwer'] <= ALPHA).sum():,} gave a p of at most "
        f"{ALPHA}, corrected over all pairs and both signs. Such a pair holds more than chance "
        "gives it, which need not be more than other pairs hold. enrichment.tsv has all."
    )
    columns = ["Networks", "Sign", "Edges", "By chance", "Family-wise p"]
    return Table("Pairs of networks against chance", columns, rows, n_text=2, note=note)
