"""Transfer to other measures and to another scan, as a table and in words."""

from collections.abc import Iterator

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import interval, listing, metric_name, number, p_value, printable
from cpmkit.report.tables import Table


def transfer_table(findings: Findings) -> Table:
    rows = [
        [
            printable(row["measure"]),
            metric_name(row["metric"]),
            f"{row['n']:,}",
            number(row["value"]),
            interval(row["ci_low"], row["ci_high"]),
            p_value(row["p_value"]),
        ]
        for row in findings.transfer.to_dict("records")
    ]
    note = (
        "How what the edges add to the held-out predictions goes with another measure, beyond any "
        "covariates and strata. For test connectomes, how the predictions from them go with the "
        "target. The p-values are two-sided, and not corrected for the number of rows."
    )
    return Table("Transfer", ["Transfer to", "Score", "n", "Value", "95% CI", "p"], rows, 2, note)


def transfer_methods(findings: Findings) -> Iterator[str]:
    if len(findings.transfer):
        yield (
            f"Transfer ({listing(findings.transfer['measure'])}) was measured with each fold's "
            "model, as the correlation of its held-out predictions, averaged over any repeats, "
            "beyond any covariates and strata. The two-sided test held the predictions fixed, and "
            "its null was widened for the overlap of training and test sets."
        )
