"""What an audit decided, in codes and figures. report/verdicts.py has the words for the codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

Status = Literal["pass", "warn", "fail", "not_run"]


class Score(NamedTuple):
    """A score as a reason cites it."""

    metric: str
    value: float
    p_value: float | None = None
    model: str = ""


@dataclass(frozen=True)
class Reason:
    """One sentence's worth: a code, and the figures and names that the sentence cites."""

    code: str
    facts: Mapping[str, object] = field(default_factory=dict)


Reasons = tuple[Reason, ...]


def because(code: str, **facts: object) -> Reasons:
    """Reasons are joined with +, and an empty one is false."""
    return (Reason(code, facts),)


@dataclass(frozen=True)
class Check:
    status: Status
    reasons: Reasons
    figures: Mapping[str, float] = field(default_factory=dict)
    outcome: str | None = None  # of the ridge baseline


@dataclass(frozen=True)
class Claim:
    supported: bool
    reasons: Reasons


@dataclass(frozen=True)
class Conclusion:
    """What the report's first sentences say. docs/audit.md lists the outcomes."""

    outcome: str
    withheld: Reasons  # why the tests support no claim, whatever their p-values
    interval_includes_chance: bool
    covariates_account_for_it: bool
    n_edges: int
    n_subnetworks: int


@dataclass(frozen=True)
class Audit:
    checks: Mapping[str, Check]
    claims: Mapping[str, Claim]
    finding: Conclusion | None  # version 0.1.0 saved none

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Self:
        """From audit.json. A saved result keeps the words that it was saved with."""
        checks = {
            name: Check(own["status"], _saved(own["summary"]), own["figures"], own.get("outcome"))
            for name, own in saved["checks"].items()
        }
        claims = {
            name: Claim(own["supported"], _saved(own["reason"]))
            for name, own in saved["claims"].items()
        }
        if finding := saved.get("finding"):
            finding = Conclusion(**finding | {"withheld": _saved(finding["withheld"])})
        return cls(checks, claims, finding)


def _saved(text: str) -> Reasons:
    return because("saved", text=text) if text else ()
