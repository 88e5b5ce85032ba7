"""The audit's finding in words. Nothing is decided here."""

from dataclasses import dataclass

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import (
    ALPHA,
    count,
    estimate,
    interval,
    listing,
    metric_name,
    number,
    p_value,
)
from cpmkit.audit import headline
from cpmkit.report import lookup
from cpmkit.report.methods import method_view
from cpmkit.report.verdicts import words

_MOST_NAMED = 5


@dataclass(frozen=True)
class Finding:
    statement: str  # without its full stop
    estimate: str  # empty where nothing was scored

    def __str__(self) -> str:
        return f"{self.statement} ({self.estimate})." if self.estimate else f"{self.statement}."


def finding(findings: Findings) -> Finding:
    """The answer to the study's question, with the headline score."""
    row = findings.headline
    if row is None:
        subjects = count(findings.record.n_subjects, "subject")
        return Finding(f"The model made predictions for {subjects}, with no target to score", "")
    score = estimate(dict(row))
    if family := findings.record.family:
        score += f", corrected for {count(family.n_targets, 'target')} p = {p_value(family.p_fwer)}"
    return Finding(_statement(findings), score)


def _statement(findings: Findings) -> str:
    verdict, key = lookup.verdict(findings), headline.headline_key(findings)
    target, trained = lookup.target_name(findings), findings.record.trained_target
    scope = target
    if key.model == "increment":
        scope += f" beyond {covariate_names(findings)}"
    if findings.record.is_external:
        scope += " in new subjects"
    elif key.model != "increment":
        scope += " in held-out subjects"
    question, link = f"connectivity predicts {scope}", f"Connectivity was associated with {scope}"
    association = f"{link}, but prediction did not improve"
    if trained:
        question = f"the model of {trained} is related to {scope}"
        same_way = headline.beats_chance(findings, key)
        direction = "positively" if same_way else "inversely"
        association = f"The model of {trained} was {direction} related to {scope}"
    doubt = ""
    if verdict.interval_includes_chance:
        floor = "zero" if key.model == "increment" else "chance"
        doubt = f", though the interval includes {floor}"
    return {
        "leak": f"The leakage check failed, so these scores cannot show whether {question}",
        "withheld": f"These scores cannot show whether {question}",
        "undefined": f"The headline score is undefined, so it cannot show whether {question}",
        "untested": f"It was not tested whether {question}",
        "no_evidence": f"There is no evidence that {question}",
        "no_skill": f"The score for {target} beat its permutation null, but was no better than "
        "guessing",
        "associated": association + doubt if trained else association,
        "predicts": f"Connectivity predicted {scope}{doubt}",
    }[verdict.outcome]


def covariate_names(findings: Findings) -> str:
    names = [covariate.name for covariate in findings.record.covariates]
    if all(name.startswith("covariate") for name in names):  # an array's columns have no names
        return "the covariates" if len(names) > 1 else "the covariate"
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [count(len(names) - _MOST_NAMED + 1, "other covariate")]
    return listing(names)


def meaning(findings: Findings) -> str:
    """What a reader needs in order to make sense of the headline."""
    row = findings.headline
    if row is None:
        return ""
    sentences = [withheld(findings), confounded(findings), despite_headline(findings)]
    if row["metric"] == "partial_r":
        sentences.append("Partial r relates what the edges predict to what the covariates miss.")
    sentences += [p_beside_interval(findings), gain(findings)]
    if row["metric"].endswith("_within") and (strata := findings.record.strata):
        sentences.append(f"Only subjects with the same {strata.name} are compared.")
    n_sides = 2 if headline.is_two_sided(findings) else 1
    if row["p_value"] * (findings.record.test.n_permutations + 1) < 1.5 * n_sides:
        sentences.append("No permutation did as well, so p is the smallest that they can give.")
    return " ".join(filter(None, [*sentences, method_view(findings).caveat(findings)]))


def p_beside_interval(findings: Findings) -> str:
    """Why the headline's p-value and its interval seem to disagree, where they do."""
    row = findings.headline
    if row is None or row[["ci_low", "ci_high", "p_value"]].isna().any():
        return ""
    chance = headline.chance(findings, row["metric"], row["model"])
    if row["p_value"] <= ALPHA and row["ci_low"] <= chance <= row["ci_high"]:
        return (
            f"The {lookup.sides(findings)} p-value asks whether there is any link. The interval "
            "asks how well the model would predict new subjects, which is less certain, so it can "
            "include chance although p is small."
        )
    bounds = (row["ci_low"], row["ci_high"])
    if row["p_value"] > ALPHA and all(headline.is_better(row["metric"], b, chance) for b in bounds):
        return (
            "The interval excludes chance, yet scores this good were not rare among the "
            "permutations. The interval is an approximation, so the test decides."
        )
    return ""


def rates(findings: Findings) -> str:
    """Sensitivity and specificity with their cut-off, where the result has them."""
    model = lookup.fullest_model(findings)
    rows = [lookup.score(findings, model, metric) for metric in ("sensitivity", "specificity")]
    phrases = [
        f"a {row['metric']} of {number(row['value'])} "
        f"(95% CI {interval(row['ci_low'], row['ci_high'])})"
        for row in filter(None, rows)
    ]
    if not phrases:
        return ""
    return (
        f"{lookup.model_name(findings, model)} had {listing(phrases)}. The cut-off on the "
        "predicted probability was the positive class’s share in training (on average "
        f"{number(findings.predictions['baseline'].mean())})."
    )


def withheld(findings: Findings) -> str:
    """Why the tests support no claim, whatever their p-values."""
    reason = words(lookup.verdict(findings).withheld)
    return f"This supports no claim. {reason}" if reason else ""


def confounded(findings: Findings) -> str:
    if not lookup.verdict(findings).covariates_account_for_it:
        return ""
    return (
        f"Without adjustment the edges do predict {lookup.target_name(findings)}, but "
        f"{covariate_names(findings)} can account for that."
    )


def despite_headline(findings: Findings) -> str:
    """What significant edges or subnetworks mean, where the headline shows nothing."""
    verdict = lookup.verdict(findings)
    counts = {"edge": verdict.n_edges, "subnetwork": verdict.n_subnetworks}
    found = listing(count(n, noun) for noun, n in counts.items() if n)
    if not found or verdict.outcome not in ("no_evidence", "no_skill", "undefined"):
        return ""
    return (
        f"Even so, {found} passed a test of association with {lookup.target_name(findings)}. That "
        "does not show that a person’s value can be predicted. These tests are not corrected for "
        "one another, so report this as a secondary result."
    )


def gain(findings: Findings) -> str:
    """The size of what the edges add, which is no test."""
    if headline.headline_key(findings).model != "increment":
        return ""
    key = headline.gain_key(findings)
    row = lookup.score(findings, key.model, key.metric)
    if row is None:
        return ""
    size = estimate(row, tested=False)
    if key == headline.headline_key(findings):  # version 0.1.0 counted from the covariates
        if not lookup.covariates_lose_to_chance(findings, key.metric):
            return f"That is the change in {metric_name(key.metric)} when the edges are added."
        return "The covariates alone did worse than chance, so that overstates what the edges add."
    doubt = ""
    if row["ci_low"] <= 0 <= row["ci_high"] and lookup.verdict(findings).outcome == "predicts":
        doubt = " That interval includes zero: the test shows a link, but the gain may be small."
    full, alone = (lookup.score(findings, model, key.metric) for model in ("full", "covariates"))
    difference = full["value"] - alone["value"] if full and alone else row["value"]
    if headline.is_better(key.metric, difference, row["value"]):
        return (
            f"The covariates alone did worse than chance, so the gain counts from chance: {size}."
            + doubt
        )
    return f"Adding the edges to the covariates gave {size}.{doubt}"


def comparison(findings: Findings) -> str:
    """The other models on one metric, which tells how much the headline means."""
    if findings.headline is None:
        return ""
    metric, method = headline.common_metric(findings), method_view(findings).NAME
    phrases = {
        "covariates": "the covariates alone",
        "raw": f"unadjusted {method}",
        "connectome": f"adjusted {method}" if lookup.is_adjusted(findings) else method,
        "full": f"{method} with the covariates",
    }
    parts = [
        f"{number(row['value'])} for {phrase}"
        for model, phrase in phrases.items()
        if (row := lookup.score(findings, model, metric))
    ]
    return f"Held-out {metric_name(metric)} was {listing(parts)}." if len(parts) > 1 else ""


def design(findings: Findings) -> list[str]:
    """The size and shape of the study, as short phrases."""
    run = findings.record
    phrases = [count(run.n_subjects, "subject")]
    if run.groups:
        phrases.append(count(run.groups.count, "group"))
    if run.strata:
        phrases.append(count(run.strata.count, "stratum", "strata"))
    if run.connectomes:
        phrases.append(count(len(run.connectomes), "connectome"))
    if run.n_nodes:
        phrases.append(count(run.n_nodes, "node"))
    phrases.append(count(run.n_edges, "edge" if run.n_nodes else "feature"))
    phrases.append(lookup.scheme(findings))
    n_permutations = findings.record.test.n_permutations
    phrases.append(count(n_permutations, "permutation") if n_permutations else "no permutations")
    return phrases
