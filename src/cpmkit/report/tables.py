"""The findings as tables of text, for the page, the notebook and the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.wording import (
    MEASURES,
    METRICS,
    UNDEFINED,
    capital,
    count,
    defined,
    interval,
    metric_name,
    number,
    p_value,
)
from cpmkit.audit import headline
from cpmkit.report import lookup
from cpmkit.report.targets import target_view

MAX_ROWS = 500
FROM_CHANCE = "Where the covariates alone do worse than chance, chance takes their place."


@dataclass(frozen=True)
class Cell:
    text: str
    below: tuple[str, ...] = ()
    strong: bool = False

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    n_text: int = 1  # the columns after these hold numbers
    note: str = ""


def cut_note(total: int, file: str) -> str:
    """What to say of a table that shows its first rows only."""
    return (
        f" The first {MAX_ROWS} of {total:,} are shown; {file} has all." if total > MAX_ROWS else ""
    )


def _counts_from_chance(findings: Findings) -> bool:
    """Version 0.1.0, which tested the gain itself, counted it from any score of the covariates."""
    return headline.headline_key(findings).metric == "partial_r"


def _is_headline(findings: Findings, row: dict[str, Any]) -> bool:
    return (row["model"], row["network"], row["metric"]) == findings.record.headline


def _value(row: dict[str, Any]) -> str:
    return number(row["value"], signed=row["model"] == "increment" and row["metric"] != "partial_r")


def _grouped(rows: Sequence[Sequence[str | Cell]]) -> list[list[str | Cell]]:
    """Rows that share their first cell name it once."""
    return [
        ["" if i and row[0] == rows[i - 1][0] else row[0], *row[1:]] for i, row in enumerate(rows)
    ]


def main_scores(findings: Findings) -> Table:
    """Each model on one metric, and the headline."""
    rows: list[list[str | Cell]] = []
    for model in lookup.models(findings):
        metrics = [headline.common_metric(findings)]
        if model == "increment":
            metrics = ["partial_r", headline.gain_key(findings).metric]
        for row in filter(None, (lookup.score(findings, model, metric) for metric in metrics)):
            rows.append(
                [
                    lookup.model_name(findings, model),
                    metric_name(row["metric"], model),
                    Cell(_value(row), strong=_is_headline(findings, row)),
                    interval(row["ci_low"], row["ci_high"]),
                    p_value(row["p_value"]),
                ]
            )
    return Table("Scores", ["Model", "Metric", "Value", "95% CI", "p"], rows, n_text=2)


def all_scores(findings: Findings) -> Table:
    """Every model, network and metric."""
    records = findings.scores.to_dict("records")
    cells = {(r["model"], r["network"], r["metric"]): r for r in records if defined(r["value"])}
    scored = [metric for _, _, metric in cells]
    metrics = [metric for metric in dict.fromkeys([*METRICS, *scored]) if metric in scored]

    def cell(row: dict[str, Any] | None) -> str | Cell:
        if row is None:
            return UNDEFINED
        below = [interval(row["ci_low"], row["ci_high"])] if defined(row["ci_low"]) else []
        below += [f"p = {p_value(row['p_value'])}"] if defined(row["p_value"]) else []
        return Cell(_value(row), tuple(below), strong=_is_headline(findings, row))

    rows = [
        [
            lookup.model_name(findings, model) if network in lookup.WHOLE else f"· {network} only",
            *(cell(cells.get((model, network, metric))) for metric in metrics),
        ]
        for model in lookup.models(findings)
        for network in (*lookup.WHOLE, *SIGN_CODES)
        if any(key[:2] == (model, network) for key in cells)
    ]
    note = (
        f"Under each value stand its 95% interval and its {lookup.sides(findings)} permutation "
        "p-value, where it has them. The headline is in bold; the other p-values are not corrected "
        "for being many. A p-value tests for any link, and an interval says how well the model "
        "would predict, so they can disagree about a weak one. A dash marks what is undefined. "
    )
    if lookup.has_scale(findings):
        note += target_view(findings).SCORES_NOTE
    if lookup.is_conditional(findings):
        note += (
            f" The p-values of {lookup.unconditioned_models(findings)} ask whether there is any "
            "link; the others ask whether the edges tell more than the covariates."
        )
    if "full" in lookup.models(findings):
        note += (
            f" What the edges add is {lookup.model_name(findings, 'full')} minus the covariates "
            "alone, so for an error or a loss a negative value is better."
        )
        if _counts_from_chance(findings):
            note += f" {FROM_CHANCE}"
    note += f" {lookup.ridge_scope(findings)}"
    columns = ["Model", *map(metric_name, metrics)]
    return Table("All models, networks and metrics", columns, rows, note=note)


def differences(findings: Findings) -> Table:
    """Paired differences between models, on the common metric."""
    table = findings.differences
    if len(table) and (shared := table["metric"] == headline.common_metric(findings)).any():
        table = table[shared]
    rows = [
        [
            lookup.model_name(findings, row["model"])
            + (f", {row['network']} only" if row["network"] in SIGN_CODES else ""),
            lookup.model_name(findings, row["baseline"]),
            metric_name(row["metric"], "increment"),
            number(row["value"], signed=True),
            interval(row["ci_low"], row["ci_high"]),
        ]
        for row in table.to_dict("records")
    ]
    note = "Both models of a pair were scored on the same subjects and folds."
    if "covariates" in set(table["baseline"]) and _counts_from_chance(findings):
        note += f" {FROM_CHANCE}"
    return Table(
        "Paired differences", ["Model", "Minus", "Metric", "Value", "95% CI"], rows, 3, note
    )


def stability(findings: Findings) -> Table:
    rows = [
        [
            name,
            row["network"],
            number(row["value"]),
            interval(row["ci_low"], row["ci_high"]),
            number(row["null_mean"]),
            interval(row["null_low"], row["null_high"]),
            p_value(row["p_value"]),
        ]
        for measure, name in MEASURES.items()
        for row in findings.stability.to_dict("records")
        if row["measure"] == measure and defined(row["value"])
    ]
    columns = ["Measure", "Network", "Value", "95% CI", "Null mean", "Middle 95% of the null", "p"]
    n = lookup.n_halves_permutations(findings)
    note = f"The null of the disjoint halves has {count(n, 'permutation')}." if n else ""
    return Table("Stability beside its null", columns, _grouped(rows), n_text=2, note=note)


def subnetworks(findings: Findings) -> Table:
    table = findings.subnetworks.sort_values(["p_value", "statistic"], ascending=[True, False])
    rows = [
        [
            _with_class(row["subnetwork"], row),
            row["network"],
            f"{row['n_edges']:,}",
            f"{row['n_nodes']:,}",
            number(row["statistic"]).removesuffix(".00"),
            p_value(row["p_value"]),
        ]
        for row in table.head(10).to_dict("records")
    ]
    note = (
        "The p-value is corrected over all components of both signs. It speaks for a component "
        "as a whole, never for an edge in it."
    )
    if len(table) > len(rows):
        note += f" These are the first {len(rows)} of {len(table):,}; subnetworks.tsv has all."
    columns = ["Number", "Sign", "Edges", "Nodes", "Statistic", "p"]
    return Table("Subnetworks", columns, rows, n_text=2, note=note)


def _with_class(name: object, row: dict[Any, Any]) -> str:
    return f"{name} ({row['class']})" if "class" in row else str(name)


def _link(r: float, p: float) -> str:
    test = "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"
    return f"{number(r)} ({test})" if defined(p) else number(r)


def covariate_links(findings: Findings) -> Table:
    links = lookup.diagnostic(findings, "covariate_links").to_dict("records")
    order = [_with_class(row["covariate"], row) for row in links]
    rows = [
        [
            _with_class(row["covariate"], row),
            lookup.model_name(findings, row["model"]),
            number(row["r_target"]),
            _link(row["r_outright"], row["p_outright"]),
            _link(row["r_prediction"], row["p_value"]),
        ]
        for row in sorted(links, key=lambda row: order.index(_with_class(row["covariate"], row)))
    ]
    note = (
        "Predictions carry a covariate when both of the last two columns are far from zero, on the "
        "same side. Either alone is expected of a sound model. A covariate with several categories "
        "has a multiple correlation, which has no sign."
    )
    columns = [
        "Covariate",
        "Model",
        "r with the target",
        "r with the predictions",
        "The same, given the target",
    ]
    return Table("What the predictions keep of each covariate", columns, _grouped(rows), 2, note)


def errors_by(findings: Findings) -> list[Table]:
    """One table for each column that the errors were split by."""
    errors = lookup.diagnostic(findings, "errors_by")
    model, tables = lookup.model_name(findings, lookup.fullest_model(findings)), []
    for column, part in errors.groupby("column", sort=False) if len(errors) else ():
        metrics = list(part["metric"].unique())
        levels: dict[tuple[object, int], dict[str, float]] = {}
        for row in part.to_dict("records"):
            levels.setdefault((row["level"], row["n"]), {})[row["metric"]] = row["value"]
        rows = [
            [str(level), f"{n:,}", *(number(values.get(metric)) for metric in metrics)]
            for (level, n), values in list(levels.items())[:MAX_ROWS]
        ]
        note = f"Of {model}; noisy where n is small."
        if "bias" in metrics:
            note += " Bias is the mean of predicted minus observed."
        note += cut_note(len(levels), "errors_by.tsv")
        columns = [str(column), "n", *map(metric_name, metrics)]
        tables.append(Table(f"Scores by {column}", columns, rows, note=note))
    return sorted(tables, key=lambda table: len(table.rows))  # neighbours are then of a height


def tuned_values(findings: Findings) -> Table:
    """How often the inner cross-validation chose each candidate."""
    folds, options = lookup.fold_table(findings), findings.record.options
    rows, final_rule = [], findings.record.final_rule or {}
    for name in lookup.tuned_options(findings):
        for candidate in options[name]:
            times = sum(_same(value, candidate) for value in folds[name])
            value = str(candidate or "none")
            if _same(final_rule.get(name), candidate) and not options["consensus"]:
                value += " (final model)"
            rows.append([capital(name), value, f"{times:,} of {len(folds):,}"])
    if options.get("shrink") and folds["shrinkage"].notna().any():
        factors = folds["shrinkage"]
        spread = f"median {number(factors.median())}, {interval(factors.min(), factors.max())}"
        rows.append(["Shrinkage", spread, count(len(folds), "fold")])
    note = "Each fold chose from its own training subjects. Scattered choices mean a flat optimum."
    return Table("Tuned values", ["Option", "Value", "Folds"], _grouped(rows), n_text=2, note=note)


def _same(chosen: object, candidate: object) -> bool:
    return (chosen or "none") == (candidate or "none")
