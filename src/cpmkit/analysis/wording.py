"""How numbers and the tables' codes are put into words."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeGuard

ALPHA = 0.05
UNDEFINED = "–"

METRICS = {
    "r": "r",
    "r_within": "r within strata",
    "partial_r": "partial r",
    "spearman": "Spearman ρ",
    "q2": "q²",
    "explained_variance": "explained variance",
    "mse": "MSE",
    "mae": "MAE",
    "roc_auc": "AUC",
    "roc_auc_within": "AUC within strata",
    "roc_auc_pooled": "pooled AUC",
    "balanced_accuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "accuracy": "accuracy",
    "f1": "F1",
    "log_loss": "log loss",
    "concordance": "concordance",
    "concordance_within": "concordance within strata",
    "concordance_pooled": "pooled concordance",
}
MEASURES = {
    "split_half_jaccard": "Jaccard, disjoint halves",
    "split_half_haufe": "Haufe pattern’s r, disjoint halves",
    "jaccard": "Jaccard, between folds",
    "nogueira": "Nogueira index",
}


def defined(value: float | None) -> TypeGuard[float]:
    return value is not None and math.isfinite(value)


def _decimals(size: float) -> int:
    return 0 if size >= 100 else 2 if size >= 0.0995 else 3 if size >= 0.001 else 4


def number(value: float | None, *, signed: bool = False, beside: float = 0) -> str:
    """Two decimals, or more for a small value, or as many as a larger value `beside` it has."""
    if not defined(value):
        return UNDEFINED
    size, sign = abs(value), "+" if signed and value else ""
    if size >= 1e7 or 1e-12 < size < 1e-4:
        text = f"{value:{sign}.1e}"
    elif size <= 1e-12:
        text = "0.00"
    else:
        decimals = _decimals(max(size, abs(beside)))
        if round(size, decimals) == 0:  # on which side of zero a bound lies matters
            decimals = _decimals(size)
        text = f"{value:{sign},.{decimals}f}"
    return text.replace("-", "−")


def p_value(p: float | None) -> str:
    """Three decimals, and more where rounding would show zero or cross the significance level."""
    if not defined(p):
        return UNDEFINED
    decimals = 3
    while decimals < 8 and (p < 0.95 * 10**-decimals or round(p, decimals) <= ALPHA < p):
        decimals += 1
    return f"{p:.{decimals}f}"


def interval(low: float | None, high: float | None) -> str:
    if not (defined(low) and defined(high)):
        return UNDEFINED
    return f"{number(low, beside=high)} to {number(high, beside=low)}"


def percent(share: float | None) -> str:
    return f"{100 * share:.3g}%" if defined(share) else UNDEFINED


def count(n: float, noun: str, plural: str | None = None) -> str:
    return f"{int(n):,} {noun if n == 1 else plural or noun + 's'}"


def listing(items: Iterable[object], last: str = "and") -> str:
    *others, final = [str(item) for item in items] or [""]
    return f"{', '.join(others)} {last} {final}" if others else final


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    # Names come from users' files, and a terminal would obey control characters in them.
    return "".join(c if c.isprintable() else " " for c in text)


def metric_name(metric: str, model: str = "") -> str:
    name = METRICS.get(metric, metric)
    if model != "increment" or metric == "partial_r":
        return name
    return f"Δ {name}" if " " in name else f"Δ{name}"


def estimate(row: Mapping[str, Any], name: str | None = None, *, tested: bool = True) -> str:
    """A score with what is known of it: "r = 0.55, 95% CI 0.50 to 0.59, p = 0.001"."""
    name = name or metric_name(row["metric"], row["model"])
    if not defined(row["value"]):
        return f"{name} undefined"
    parts = [f"{name} = {number(row['value'], signed=name.startswith('Δ'))}"]
    if defined(row["ci_low"]) and defined(row["ci_high"]):
        parts.append(f"95% CI {interval(row['ci_low'], row['ci_high'])}")
    if tested and defined(row.get("p_value")):
        parts.append(f"p = {p_value(row['p_value'])}")
    return ", ".join(parts)
