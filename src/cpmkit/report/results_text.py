"""The Results paragraph, written from what was found."""

from collections.abc import Iterator

from cpmkit.analysis.findings import SIGN_CODES, Findings
from cpmkit.analysis.wording import (
    ALPHA,
    capital,
    count,
    defined,
    estimate,
    metric_name,
    number,
    p_value,
)
from cpmkit.audit import headline
from cpmkit.report import finding, lookup
from cpmkit.report.labels import labelled
from cpmkit.report.methods import method_view, selects_edges
from cpmkit.report.verdicts import words

_RIDGE_OUTCOMES = {
    "better": "did better than",
    "better_without_skill": "did better than",
    "worse": "did worse than",
    "alike": "did not clearly differ from",
}


def results_paragraph(findings: Findings) -> str:
    """A Results paragraph that claims no more than the tests and the audit support."""
    findings = labelled(findings)
    sentences, method = [str(finding.finding(findings))], method_view(findings)
    if lookup.leaks(findings):
        sentences.append(words(findings.verdicts.checks["leakage"].reasons))
    elif findings.headline is not None:
        sentences += [finding.withheld(findings), finding.confounded(findings)]
        sentences += [*_scores(findings), finding.rates(findings), method.caveat(findings)]
        if not findings.record.is_external:
            sentences += _ridge(findings)
            if selects_edges(findings):
                sentences += _network(findings)
            sentences += _pattern(findings)
            if not lookup.verdict(findings).withheld:
                sentences += [*_subnetworks(findings), *_single_edges(findings)]
                sentences.append(finding.despite_headline(findings))
            sentences.append("The model was not tested on an independent sample in this analysis.")
    if not lookup.was_audited(findings):
        sentences.append("Checks for duplicate subjects and the control analyses were not run.")
    return " ".join(filter(None, sentences))


def _scores(findings: Findings) -> Iterator[str]:
    metric = headline.common_metric(findings)
    if lookup.is_partial(findings):
        if row := lookup.score(findings, "connectome", metric):
            yield f"Without that adjustment they gave {estimate(row)}."
        return
    if headline.headline_key(findings).model != "increment":
        signs = [lookup.score(findings, "connectome", metric, (sign,)) for sign in SIGN_CODES]
        if all(signs) and (findings.edges["selected"] != 0).any():
            positive, negative = (number(row["value"]) for row in signs if row)
            yield (
                f"By itself the positive network gave {metric_name(metric)} = {positive}, "
                f"and the negative network {negative}."
            )
        return
    for model, subject in (
        ("covariates", "The covariates alone"),
        ("raw", f"{capital(method_view(findings).NAME)} without adjustment"),
        ("full", "The full model"),
    ):
        if row := lookup.score(findings, model, metric):
            yield f"{subject} gave {estimate(row, tested=False)}."
    yield finding.gain(findings)


def _ridge(findings: Findings) -> Iterator[str]:
    """The pair of models that the audit judged."""
    check = findings.verdicts.checks["ridge_baseline"]
    if check.status == "not_run":
        return
    if check.outcome is None:  # saved by version 0.1.0
        yield words(check.reasons)
        return
    adjusted, figures = bool(findings.record.covariates), check.figures
    name = metric_name(headline.common_metric(findings), "increment")
    difference = estimate({**figures, "value": figures["difference"]}, name)
    floor = "the covariates alone" if adjusted else "guessing"
    opening = "With the covariates in both, ridge" if adjusted else "Ridge"
    text = f"{_RIDGE_OUTCOMES[check.outcome]} {method_view(findings).NAME} ({difference})"
    if check.outcome == "better_without_skill":
        text += f", but not clearly better than {floor}"
    yield f"{opening} regression on all edges {text}."


def _network(findings: Findings) -> Iterator[str]:
    yield f"The final model held {lookup.network_sizes(findings) or 'no edges'}."
    for row in findings.stability.to_dict("records"):
        halves = row["measure"] == "split_half_jaccard" and row["network"] == "both"
        if halves and defined(row["value"]):
            text = (
                "Edge sets selected in disjoint halves of the sample had a Jaccard overlap of "
                f"{number(row['value'])}"
            )
            if defined(row["p_value"]):
                text += (
                    f" ({number(row['null_mean'])} under the null, p = {p_value(row['p_value'])})"
                )
            if findings.verdicts.claims["stable_network"].supported:
                text += ", which supports a reproducible network"
            elif findings.verdicts.checks["stability"].status != "not_run":
                text += ", which does not establish a reproducible network"
            yield f"{text}."


def _pattern(findings: Findings) -> Iterator[str]:
    for row in findings.stability.query("measure == 'split_half_haufe'").to_dict("records"):
        text = f"The Haufe patterns of disjoint halves correlated by r = {number(row['value'])}"
        if defined(row["p_value"]):
            text += f" ({number(row['null_mean'])} under the null, p = {p_value(row['p_value'])})"
        yield f"{text}."


def _subnetworks(findings: Findings) -> Iterator[str]:
    tested = findings.subnetworks.dropna(subset="p_value")
    if n_passed := lookup.verdict(findings).n_subnetworks:
        best = tested.sort_values(["p_value", "statistic"], ascending=[True, False]).iloc[0]
        size = "the strongest: " if n_passed > 1 else ""
        size += count(best["n_edges"], f"{best['network']} edge")
        yield (
            f"The permutation null was exceeded by {count(n_passed, 'subnetwork')} ({size}, "
            f"corrected p = {p_value(best['p_value'])})."
        )
    elif len(tested):
        smallest = p_value(tested["p_value"].min())
        yield f"No subnetwork exceeded the permutation null (smallest corrected p = {smallest})."


def _single_edges(findings: Findings) -> Iterator[str]:
    if findings.edges["p_fwer"].isna().all():
        return
    n = lookup.verdict(findings).n_edges
    yield (
        f"In the whole sample, {count(n, 'edge') if n else 'no single edge'} "
        f"{'were' if n > 1 else 'was'} associated with {lookup.target_name(findings)} after "
        f"family-wise correction (p ≤ {ALPHA})."
    )
