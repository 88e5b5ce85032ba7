"""The parts of an audit: its checks and its claims."""

from typing import Any

from cpmkit.analysis.wording import ALPHA, estimate

Verdict = dict[str, Any]

CHECKS = (
    "leakage",
    "confound_adjustment",
    "confound_baseline",
    "stability",
    "ridge_baseline",
    "claims",
)
CLAIMS = {
    "prediction": "prediction",
    "beyond_covariates": "information beyond the covariates",
    "stable_network": "a reproducible network",
    "significant_edges": "particular edges",
    "external_validity": "validity in new subjects",
    "mechanism": "a mechanism",
    "biomarker": "a biomarker",
}
NEVER = {
    "mechanism": "CPM finds associations. It cannot show that an edge causes anything.",
    "biomarker": "That takes prospective evidence of reliability and clinical use, beyond any CPM.",
}


def check(status: str, summary: str, **figures: float) -> Verdict:
    numbers = {name: v if isinstance(v, int) else float(v) for name, v in figures.items()}
    return {"status": status, "summary": summary, "figures": numbers}


def claim(supported: object, reason: str) -> Verdict:
    return {"supported": bool(supported), "reason": reason}


def stated(metric: str, value: float, p_value: float | None = None, model: str = "") -> str:
    """A score as a sentence gives it: "r = 0.55, p = 0.001"."""
    row = {"model": model, "metric": metric, "value": value, "p_value": p_value}
    return estimate(row | {"ci_low": None, "ci_high": None})


def why_untested(run: dict[str, Any]) -> str | None:
    """Why no test of this run could reach significance, if none could."""
    count = run["test"]["n_permutations"] if run["test"] else 0
    n_sides = 2 if run.get("trained_target") else 1
    if (1 + count) * ALPHA >= n_sides:
        return None
    if count:
        return f"Too few permutations: with {count}, p cannot reach {ALPHA}."
    if run["test"] and run["options"]["n_permutations"]:
        return "Too few distinct permutations exist for a test."
    return "No permutations were run, so nothing was tested."
