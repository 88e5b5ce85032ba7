"""What a tested score shows, as a code. The claims and the report's finding both follow it."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.special import entr

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.validation import Estimates, headline_of
from cpmkit.analysis.wording import ALPHA
from cpmkit.methods.metrics import LOSSES, Key

Outcome = Literal["undefined", "untested", "no_evidence", "no_skill", "associated", "predicts"]
EVIDENCE: tuple[Outcome, ...] = ("associated", "predicts")


def score_row(findings: Findings, key: Key) -> dict[str, Any]:
    """A row of `scores`, with NaN for one that is not there."""
    scores = findings.scores
    keys = list(zip(*(scores[name].tolist() for name in Key._fields), strict=True))
    if key not in keys:
        return dict.fromkeys(("value", "ci_low", "ci_high", "p_value"), np.nan)
    return dict(scores.iloc[keys.index(key)])


def headline_key(findings: Findings) -> Key:
    return Key(**findings.run["headline"])


def common_metric(findings: Findings) -> str:
    """The metric on which models are set side by side."""
    key = headline_key(findings)
    if key.model != "increment":
        return key.metric
    if "common_metric" in findings.run:
        return str(findings.run["common_metric"])
    if findings.run["task"] == "regression":  # saved by version 0.1.0
        return "r"
    return "log_loss" if key.metric == "log_loss" else "roc_auc"


def gain_key(findings: Findings) -> Key:
    """The size of what the edges add. A result without a full model has no such score."""
    metric = common_metric(findings)
    return Key("increment", "both", "q2" if metric == "r" else metric)


def prediction_key(estimates: Estimates) -> Key:
    """The score that would be the headline if there were no covariates."""
    alone = {key: value for key, value in estimates.values.items() if key.model == "connectome"}
    return headline_of(replace(estimates, values=alone))


def record_common_metric(findings: Findings, estimates: Estimates) -> None:
    findings.run["common_metric"] = prediction_key(estimates).metric.removesuffix("_within")


def unadjusted_model(findings: Findings) -> str:
    """`raw` is there only where the main analysis adjusts."""
    return "raw" if (findings.scores["model"] == "raw").any() else "connectome"


def chance(findings: Findings, metric: str, model: str = "") -> float:
    """What guessing scores: for the log loss, always giving the classes' shares."""
    if model == "increment":
        return 0.0
    if metric == "log_loss":
        share = findings.subjects["observed"].mean()
        return float(entr(share) + entr(1 - share))
    return 0.5 if metric.startswith("roc_auc") else 0.0


def is_better(metric: str, value: float, other: float) -> bool:
    """By more than rounding."""
    return (other - value if metric in LOSSES else value - other) > 1e-12


def beats_chance(findings: Findings, key: Key) -> bool:
    value = score_row(findings, key)["value"]
    return is_better(key.metric, value, chance(findings, key.metric, key.model))


def is_two_sided(findings: Findings) -> bool:
    """A model of another target may follow this one in either direction."""
    return bool(findings.run.get("trained_target"))


def outcome(findings: Findings, key: Key) -> Outcome:
    """`associated` is evidence of a link, short of a better prediction of this target."""
    row = score_row(findings, key)
    if np.isnan(row["value"]):
        return "undefined"
    if np.isnan(row["p_value"]):
        return "untested"
    if row["p_value"] > ALPHA:
        return "no_evidence"
    if is_two_sided(findings):
        return "associated"
    gain = gain_key(findings)
    if key != gain and not beats_chance(findings, key):  # version 0.1.0 tested the gain itself
        return "no_skill"
    has_gain = key.model == "increment" and not np.isnan(score_row(findings, gain)["value"])
    return "associated" if has_gain and not beats_chance(findings, gain) else "predicts"
