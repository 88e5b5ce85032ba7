"""The audit's codes in words."""

from cpmkit.analysis.verdicts import Reasons

SENTENCES = {"saved": "{text}"}


def words(reasons: Reasons) -> str:
    return " ".join(SENTENCES[reason.code].format(**reason.facts) for reason in reasons)
