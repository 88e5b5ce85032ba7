"""The audit's codes in words. Nothing is decided here."""

from collections.abc import Callable
from string import Formatter
from typing import Any

from cpmkit.analysis.verdicts import Audit, Reasons, Score
from cpmkit.analysis.wording import (
    ALPHA,
    capital,
    count,
    estimate,
    interval,
    listing,
    metric_name,
    number,
    p_value,
)

_OVERLAP = "Jaccard = {jaccard:number}, null {null_mean:number}, p = {p_value:p}"
_LIKENESS = "r = {r:number}, null {null_mean:number}, p = {p_value:p}"
_ONLY_INCREMENT = "Only the test of the increment controls for"
_LEAVE_OUT = "Leave them out; subjects.tsv marks them as in_training."
_STATE_NEW = "state that with --new-cohort (new_cohort=True)."
# The difference alone: on fewer repeats or subjects, CPM would get a second score on the page.
_RIDGE = (
    "{ridge:change} = {difference:signed}, 95% CI {bounds:interval}"
    "{adjusted:with_covariates}{scope:on}."
)

# A field is one of the reason's facts, and after the colon stands one of STYLES.
SENTENCES = {
    "saved": "{text}",
    # What was not asked
    "unaudited": "The audit was not run.",
    "unscored": "Without a target, the predictions cannot be judged.",
    "one_sample": "Cross-validation stays within one sample. Apply the model to a new one.",
    "of_training": "This concerns the training sample. Nothing was selected or fitted here.",
    "no_selection": "This method selects no edges.",
    "no_covariates": "No covariates were given, so motion, age, sex or site may explain the "
    "result.",
    "no_permutations": "No permutations were run, so nothing was tested.",
    "too_few_permutations": f"Too few permutations: with {{count}}, p cannot reach {ALPHA}.",
    "too_few_distinct": "Too few distinct permutations exist for a test.",
    # Leakage
    "no_leak": "Every step was fitted on training subjects only ({splits}{groups:kept_whole}). "
    "No duplicate or known relative crosses a split.",
    "copies_separated": "The splits separate {sets:separated} ({pairs:first_pair}). Drop the "
    "copies, or pass groups that keep them together.",
    "relatives_separated": "The splits separate {sets:separated}, so training and test are not "
    "independent. Pass groups that keep them together.",
    "ties_kept_together": "The splits keep {column:ties} together, but the permutations and "
    "intervals treat them as independent. Pass them as groups.",
    "ties_in_cohort": "Nothing was fitted on this cohort, but the permutations and intervals treat "
    "{column:ties} as independent. Pass them as groups.",
    "known_scans": "The model was trained on {count:subjects} of this cohort (such as {first}). "
    + _LEAVE_OUT,
    "known_ids": "Training had {count:ids} of this cohort (such as {first}), with other scans. "
    f"{_LEAVE_OUT} If they are other people, {_STATE_NEW}",
    "unknown_origin": "Nothing tells whom these masks were selected on. If it was none of these "
    f"people, {_STATE_NEW}",
    "stated_new": "The model was fixed beforehand, and the cohort was stated to be new to it.",
    "seen_new": "The model was fixed beforehand, and none of these connectomes trained it.",
    # Adjustment
    "site_ignored": "Both the target and the edges differ by {column}, which was not adjusted for. "
    "Add it to the covariates (--covariates {column}).",
    "length_ignored": "Both the target and the edges depend on the scans’ lengths, which were not "
    "adjusted for. Add them to the covariates (--covariates {column}).",
    "harmonized_only": "Sites were harmonised in each training set ({raw:score} raw, "
    "{adjusted:score} adjusted), but nothing else was.",
    "nothing_adjusted": "The covariates were not taken out of the model at all, so its score may "
    "reflect them. Only the increment controls for them.",
    "strengths_unadjusted": "The covariates were not taken out of the model's strengths, so its "
    "score may reflect them. Only the increment controls for them.",
    "screen_unadjusted": "The strengths were adjusted in each training set ({raw:score} raw, "
    "{adjusted:score} adjusted), but the screen was not, so edges may have been selected for a "
    "covariate.",
    "still_carries": "Adjusted in each training set ({raw:score} raw, {adjusted:score} adjusted), "
    "yet the predictions still carry {covariate} (r = {link:number}, given the target).",
    "adjusted": "Adjusted in each training set: {raw:score} raw, {adjusted:score} adjusted. The "
    "adjusted predictions do not clearly carry any covariate.",
    "fixed_carries": "The predictions carry {covariate} (r = {link:number}, given the target). "
    f"{_ONLY_INCREMENT} it.",
    "fixed_unadjusted": "The strengths are not adjusted for the covariates. "
    f"{_ONLY_INCREMENT} them.",
    "fixed_adjusted": "Adjusted as in training. The predictions do not clearly carry any "
    "covariate.",
    # Prediction
    "score_undefined": "{who:Who} has no defined score that could be tested.",
    "score_no_evidence": "{who:Who} did not beat its permutation null ({score:score}).",
    "score_no_skill": "{who:Who} beat its null, but did no better than guessing ({score:score}).",
    "score_associated": "{who:Who} beat its permutation null, tested two-sided ({score:score}).",
    "score_predicts": "{who:Who} beat its permutation null ({score:score}).",
    "only_given_covariates": "Only once the covariates are allowed for.",
    "but_covariates_account": "But the covariates can account for that.",
    "but_not_beyond": "But nothing shows that this is beyond the covariates.",
    "other_target": "The model was trained on {trained}, and {target} cannot validate that.",
    # The increment
    "beside_covariates": "The covariates alone reach {covariates:score}, and {who:who} "
    "{edges:score}.",
    "increment_shuffled": "Shuffles cannot test the increment. The conditional null can.",
    "increment_undefined": "The increment is undefined, so there is no evidence of one.",
    "increment_no_evidence": "There is no evidence that the edges add to the covariates "
    "({score:score}).",
    "increment_no_skill": "The edges beat their null, but did no better than guessing "
    "({score:score}).",
    "increment_associated": "The edges are associated, but prediction did not improve "
    "({score:score}).",
    "increment_predicts": "The edges tell what the covariates miss ({score:score}).",
    # Edges and their stability
    "edges_passed": f"{{count:edges}} passed the family-wise test (p_fwer ≤ {ALPHA}). The claim "
    "covers no other edge.",
    "edges_failed": "No edge passed the family-wise test (smallest p = {smallest:p}).",
    "edges_untested": "No edge passed the family-wise test.",
    "halves_too_small": "There are too few subjects or groups to repeat the selection in two "
    "halves.",
    "halves_empty": "No edge was selected in any half of the sample.",
    "halves_overlap": "Disjoint halves gave Jaccard = {jaccard:number}.",
    "halves_chance": f"Disjoint halves share no more edges than by chance ({_OVERLAP}).",
    "halves_few": f"Disjoint halves share few of their edges ({_OVERLAP}).",
    "halves_many": f"Disjoint halves select many of the same edges ({_OVERLAP}).",
    "do_not_interpret": "Do not interpret the selected edges.",
    "not_substantial": "That beats chance, but a reproducible network takes {needed} beyond it.",
    "pattern_too_small": "There are too few subjects or groups to fit the model in two halves.",
    "pattern_untested": "The Haufe patterns of disjoint halves correlate by r = {r:number}.",
    "pattern_chance": "The Haufe patterns of disjoint halves agree no more than by chance "
    f"({_LIKENESS}). Do not interpret the pattern.",
    "pattern_weak": f"The Haufe patterns of disjoint halves agree only weakly ({_LIKENESS}).",
    "pattern_similar": f"The Haufe patterns of disjoint halves agree ({_LIKENESS}).",
    # Ridge
    "ridge_no_interval": "These test sets give no interval for ridge against CPM.",
    "ridge_better": f"Ridge on all edges clearly beats CPM: {_RIDGE} --model kernel_ridge tests "
    "and saves it; then report that you tried both.",
    "ridge_better_without_skill": "Ridge on all edges beats CPM, but not clearly {adjusted:floor}: "
    + _RIDGE,
    "ridge_worse": f"Ridge on all edges does worse than CPM: {_RIDGE}",
    "ridge_alike": f"Ridge on all edges does not clearly beat CPM: {_RIDGE}",
    # What may be written
    "dependent": "The test takes {column:ties} for independent. Pass them as groups.",
    "curves_missed": "There are too few subjects to rule out a curved effect of so many "
    "covariates. Use fewer covariates, or more subjects.",
    "not_family_wise": "Corrected for the {count} targets that were tested, p = {p_value:p}.",
    "withdrawn": "Withdrawn, because the leakage check failed.",
    "but_withheld": "But this study’s tests support no claim.",
    "claims_leak": "No claim holds until the leak is closed.",
    "claims_none": "No claim is supported. The scores may be reported as they are.",
    "claims_supported": "The evidence supports {supported:claims}.",
    "claims_lesser": "The evidence supports {supported:claims}, but not {main:claims}.",
    "never_mechanism": "Prediction rests on associations. It cannot show that an edge causes "
    "anything.",
    "never_biomarker": "That takes prospective evidence of reliability and clinical use, beyond "
    "any one model.",
}
_CLAIMS = {
    "prediction": "prediction",
    "beyond_covariates": "information beyond the covariates",
    "stable_network": "a reproducible network",
    "significant_edges": "particular edges",
    "external_validity": "validity in new subjects",
}
_WHO = {
    "connectome": "the connectome model",
    "raw": "the unadjusted model",
    "fixed": "the fixed model",
    "masks": "the masks' strength",
}


def _score(score: Score) -> str:
    return estimate(score._asdict() | {"ci_low": None, "ci_high": None})


def _ties(column: str | None) -> str:
    return f"subjects with the same {column}" if column else "near-identical connectomes"


def _separated(sets: list[tuple[str | None, int]]) -> str:
    return listing(f"{count(n, 'set' if name else 'pair')} of {_ties(name)}" for name, n in sets)


STYLES: dict[str, Callable[[Any], str]] = {
    "": str,
    "number": number,
    "signed": lambda value: number(value, signed=True),
    "interval": lambda bounds: interval(*bounds),
    "p": p_value,
    "score": _score,
    "change": lambda score: metric_name(score.metric, "increment"),
    "edges": lambda n: count(n, "edge"),
    "subjects": lambda n: count(n, "subject"),
    "ids": lambda n: count(n, "ID"),
    "who": _WHO.__getitem__,
    "Who": lambda who: capital(_WHO[who]),
    "claims": lambda names: listing(_CLAIMS[name] for name in names),
    "ties": _ties,
    "separated": _separated,
    "first_pair": lambda pairs: listing(pairs[0]) + (", and more" if pairs[1:] else ""),
    "kept_whole": lambda groups: f", with each {groups.name} kept whole" if groups else "",
    "floor": lambda adjusted: "the covariates alone" if adjusted else "guessing",
    "with_covariates": lambda adjusted: ", both with the covariates" if adjusted else "",
    "on": lambda scope: f", on {scope}" if scope else "",
}


class _Styled(Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        return STYLES[format_spec](value)


def words(reasons: Reasons) -> str:
    return " ".join(_Styled().format(SENTENCES[each.code], **each.facts) for each in reasons)


def in_words(audit: Audit) -> dict[str, Any]:
    """The content of audit.json."""
    checks = {
        name: {"status": own.status, "summary": words(own.reasons), "figures": dict(own.figures)}
        | ({"outcome": own.outcome} if own.outcome else {})
        for name, own in audit.checks.items()
    }
    claims = {
        name: {"supported": own.supported, "reason": words(own.reasons)}
        for name, own in audit.claims.items()
    }
    if audit.finding is None:
        return {"checks": checks, "claims": claims}
    finding = vars(audit.finding) | {"withheld": words(audit.finding.withheld)}
    return {"finding": finding, "checks": checks, "claims": claims}
