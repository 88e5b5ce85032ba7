"""Questions that several parts of the report ask of the findings."""

import math
from typing import Any

import pandas as pd

from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.verdicts import Conclusion
from cpmkit.analysis.wording import capital, count, defined, number
from cpmkit.audit import headline
from cpmkit.audit.conclusion import concluded
from cpmkit.report.methods import method_view, selects_edges
from cpmkit.targets import METRICS

MODEL_ORDER = ("covariates", "raw", "connectome", "full", "increment", "ridge", "ridge_full")
WHOLE = ("both", "none")  # a model's network when it is not cut down to one sign


def is_masks(findings: Findings) -> bool:
    """Whether networks came without a model, so that predictions only rank the subjects."""
    return findings.record.is_external and not findings.record.training


def has_scale(findings: Findings) -> bool:
    """Whether the predictions are in the target's units."""
    return not is_masks(findings) and not findings.record.trained_target


def is_partial(findings: Findings) -> bool:
    """Whether the covariates entered the test alone, with no model of them to beat."""
    return bool(findings.record.covariates) and "covariates" not in models(findings)


def is_conditional(findings: Findings) -> bool:
    """Whether the null keeps the covariates' link with the target."""
    return bool(findings.record.covariates) and findings.record.test.null == "conditional"


def sides(findings: Findings) -> str:
    return "two-sided" if headline.is_two_sided(findings) else "one-sided"


def verdict(findings: Findings) -> Conclusion:
    """The audit's finding, in codes and figures."""
    conclusion = concluded(findings).finding
    assert conclusion is not None
    return conclusion


def fullest_model(findings: Findings) -> str:
    """The model that uses all that is known of a subject."""
    return "full" if (findings.predictions["model"] == "full").any() else "connectome"


def is_adjusted(findings: Findings) -> bool:
    """Whether the covariates were taken out of the screen or of the strengths."""
    options = findings.record.options
    screen = options.get("selection_input") if selects_edges(findings) else None
    return "residualized" in (screen, options.get("model_input"))


def leaks(findings: Findings) -> bool:
    return findings.verdicts.checks["leakage"].status == "fail"


def was_audited(findings: Findings) -> bool:
    return any(check.status != "not_run" for check in findings.verdicts.checks.values())


def target_name(findings: Findings) -> str:
    name = findings.record.target
    return "the target" if name in (None, "", "target") else str(name)


def model_name(findings: Findings, model: str) -> str:
    method = capital(method_view(findings).NAME)
    adjusted = ", adjusted" if is_adjusted(findings) else ""
    added = f"{method}, given the covariates" if is_partial(findings) else "Added by the edges"
    return {
        "covariates": "Covariates alone",
        "raw": f"{method}, unadjusted",
        "connectome": f"{method}{adjusted}",
        "full": f"{method} + covariates",
        "increment": added,
        "ridge": f"Ridge{adjusted}",
        "ridge_full": "Ridge + covariates",
    }.get(model, model)


def models(findings: Findings) -> list[str]:
    """The models that were scored, in the order in which a reader compares them."""
    present = set(findings.scores["model"])
    return [model for model in MODEL_ORDER if model in present]


def score(
    findings: Findings, model: str, metric: str, networks: tuple[str, ...] = WHOLE
) -> dict[str, Any] | None:
    """A row of `scores`, if it is there and has a value."""
    scores = findings.scores
    wanted = (scores["model"].to_numpy() == model) & (scores["metric"].to_numpy() == metric)
    rows = scores[wanted].to_dict("records")
    return next((r for r in rows if r["network"] in networks and defined(r["value"])), None)


def chance(findings: Findings, metric: str, model: str = "") -> float:
    """What a model without skill scores, or NaN where that is no fixed number."""
    known = model == "increment" or METRICS[metric].chance is not None or metric == "log_loss"
    return headline.chance(findings, metric, model) if known else math.nan


def covariates_lose_to_chance(findings: Findings, metric: str) -> bool:
    row = score(findings, "covariates", metric)
    return row is not None and headline.is_better(metric, chance(findings, metric), row["value"])


def fold_table(findings: Findings) -> pd.DataFrame:
    """One row per fold."""
    return findings.fold_scores.drop_duplicates(["repeat", "fold"])


def network_sizes(findings: Findings) -> str:
    """How many edges of each sign the final model has, or nothing if it has none."""
    positive, negative = ((findings.edges["selected"] == c).sum() for c in SIGN_CODES.values())
    if not positive + negative:
        return ""
    scope = " over the classes" if "class" in findings.edges else ""
    return f"{positive:,} positive and {count(negative, 'negative edge')}{scope}"


def edge_statistic(findings: Findings) -> str:
    """What the column `r` of the edges is."""
    options = findings.record.options
    name = "rank correlation" if options.get("statistic") == "spearman" else "correlation"
    return f"semipartial {name}" if options.get("selection_input") == "residualized" else name


def diagnostic(findings: Findings, name: str) -> pd.DataFrame:
    return findings.diagnostics.get(name, pd.DataFrame())


def candidates(findings: Findings, option: str) -> list[Any]:
    """An option's value, or the values among which it was tuned."""
    value = findings.record.options.get(option)
    return list(value) if isinstance(value, list | tuple) else [value]


def tuned_options(findings: Findings) -> list[str]:
    """The options that had several candidates in this run."""
    return [name for name in findings.record.final_rule or () if candidates(findings, name)[1:]]


def node_name(node: float, name: str | None) -> str:
    """A node's name with its number, since names can repeat."""
    if pd.isna(name) or str(name) in ("", str(int(node))):
        return f"Node {int(node)}"
    return f"{name} ({int(node)})"


def n_halves_permutations(findings: Findings) -> int:
    return int(findings.verdicts.checks["stability"].figures.get("n_permutations", 0))


def scheme(findings: Findings) -> str:
    return findings.record.splits.description if findings.record.splits else "a fixed model"


def n_repeats(findings: Findings) -> int:
    splits = findings.record.splits
    return splits.n_repeats if splits else 1


def ridge_scope(findings: Findings) -> str:
    """A sentence on how the ridge baseline was cut down, if it was."""
    scope, method = findings.record.ridge_scope, method_view(findings).NAME
    return f"To bound its cost, ridge was compared with {method} on {scope}." if scope else ""


def unconditioned_models(findings: Findings) -> str:
    """What is tested without regard to the covariates, where the rest has the conditional null."""
    method = method_view(findings).NAME
    if is_partial(findings):
        return f"{method} by itself"
    if "raw" in models(findings):
        return f"the covariates alone and unadjusted {method}"
    return "the covariates alone"


def null_column(findings: Findings) -> str:
    """The column of `nulls` that tests the headline."""
    return "/".join(headline.headline_key(findings))


def null_differs_from_score(findings: Findings) -> bool:
    """Whether the tested statistic would print differently from the headline score."""
    row, column = findings.headline, null_column(findings)
    if row is None or column not in findings.nulls or findings.nulls.empty:
        return False
    return number(findings.nulls[column].iloc[0]) != number(row["value"])
