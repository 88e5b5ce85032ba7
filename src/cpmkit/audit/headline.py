"""What a tested score shows, as a code. The claims and the report's finding both follow it."""

from typing import Literal

import numpy as np

from cpmkit.analysis.findings import Evidence
from cpmkit.analysis.wording import ALPHA
from cpmkit.methods.metrics import Key
from cpmkit.targets import METRICS, kind_named

Outcome = Literal["undefined", "untested", "no_evidence", "no_skill", "associated", "predicts"]
EVIDENCE: tuple[Outcome, ...] = ("associated", "predicts")
FIGURES = ("value", "ci_low", "ci_high", "p_value")


def score_row(evidence: Evidence, key: Key) -> dict[str, float]:
    """A row of `scores`, with NaN for one that is not there."""
    scores = evidence.scores
    keys = list(zip(*(scores[name].tolist() for name in Key._fields), strict=True))
    if key not in keys:
        return dict.fromkeys(FIGURES, np.nan)
    return {name: float(scores[name].iloc[keys.index(key)]) for name in FIGURES}


def headline_key(evidence: Evidence) -> Key:
    assert evidence.record.headline is not None
    return evidence.record.headline


def common_metric(evidence: Evidence) -> str:
    """The metric on which models are set side by side."""
    if (key := headline_key(evidence)).model != "increment":
        return key.metric
    assert evidence.record.common_metric is not None
    return evidence.record.common_metric


def gain_key(evidence: Evidence) -> Key:
    """The size of what the edges add. A result without a full model has no such score."""
    metric = common_metric(evidence)
    return Key("increment", "both", "q2" if metric == "r" else metric)


def unadjusted_model(evidence: Evidence) -> str:
    """`raw` is there only where the main analysis adjusts."""
    return "raw" if (evidence.scores["model"] == "raw").any() else "connectome"


def chance(evidence: Evidence, metric: str, model: str = "") -> float:
    """What guessing scores on these subjects."""
    if model == "increment":
        return 0.0
    kind = kind_named(evidence.record.task, evidence.record.classes)
    return kind.chance(METRICS[metric], evidence.subjects["observed"].to_numpy())


def is_better(metric: str, value: float, other: float) -> bool:
    """By more than rounding."""
    return (value - other if METRICS[metric].larger_is_better else other - value) > 1e-12


def beats_chance(evidence: Evidence, key: Key) -> bool:
    value = score_row(evidence, key)["value"]
    return is_better(key.metric, value, chance(evidence, key.metric, key.model))


def is_two_sided(evidence: Evidence) -> bool:
    """A model of another target may follow this one in either direction."""
    return bool(evidence.record.trained_target)


def outcome(evidence: Evidence, key: Key) -> Outcome:
    """`associated` is evidence of a link, short of a better prediction of this target."""
    row = score_row(evidence, key)
    if np.isnan(row["value"]):
        return "undefined"
    if np.isnan(row["p_value"]):
        return "untested"
    if row["p_value"] > ALPHA:
        return "no_evidence"
    if is_two_sided(evidence):
        return "associated"
    gain = gain_key(evidence)
    if key != gain and not beats_chance(evidence, key):  # version 0.1.0 tested the gain itself
        return "no_skill"
    has_gain = key.model == "increment" and not np.isnan(score_row(evidence, gain)["value"])
    return "associated" if has_gain and not beats_chance(evidence, gain) else "predicts"
