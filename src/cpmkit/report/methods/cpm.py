"""The phrases of connectome-based predictive modelling."""

from collections.abc import Iterator

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.wording import count, listing, percent
from cpmkit.methods.cpm.elastic_net import PENALTIES
from cpmkit.report import lookup
from cpmkit.report.targets import target_view

NAME = "CPM"
CITED = "connectome-based predictive modelling (CPM; Finn et al., 2015; Shen et al., 2017)"
_CORRECTIONS = {
    None: "no correction",
    "bonferroni": "Bonferroni correction",
    "sidak": "Šidák correction",
    "holm": "Holm correction",
    "fdr_bh": "Benjamini–Hochberg correction",
    "fdr_by": "Benjamini–Yekutieli correction",
}
_MODELS = {
    "tree": "a decision tree",
    "forest": "a random forest",
    "gam": "an additive spline model",
}


def fitting(findings: Findings) -> Iterator[str]:
    for part in (_screen, _model, _tuning):
        yield from part(findings)


def caveat(findings: Findings) -> str:
    """Why r is negative, where folds without edges made it so."""
    folds, r = lookup.fold_table(findings), lookup.score(findings, "connectome", "r")
    empty = int((folds["n_positive_edges"] + folds["n_negative_edges"] == 0).sum())
    if not (empty and r and r["value"] < 0):
        return ""
    text = (
        f"CPM’s negative r is no inverse effect: in {empty:,} of {count(len(folds), 'fold')} "
        "it had no edges and predicted the training mean, which falls whenever high scorers "
        "are held out."
    )
    return f"{text} Under leave-one-out that gives exactly r = −1." if r["value"] < -0.999 else text


def _screen(findings: Findings) -> Iterator[str]:
    run, options = findings.record, findings.record.options
    if share := options["presence_filter"]:
        yield f"Only edges that were non-zero in at least {percent(share)} of them were eligible."

    statistic = {"pearson": "Pearson correlation", "spearman": "Spearman correlation"}.get(
        options["statistic"], f"a custom statistic ({options['statistic']})"
    )
    if options["selection_input"] == "residualized":
        statistic += ", controlling for the covariates"
    elif run.covariates:
        statistic += ", without controlling for the covariates"
    if options["sparsity"] is not None:
        shares = listing(map(percent, lookup.candidates(findings, "sparsity")), "or")
        kept = f"the strongest {shares} of the edges for each sign"
    else:
        thresholds = listing((f"{p:g}" for p in lookup.candidates(findings, "threshold")), "or")
        kept = f"those with two-sided p < {thresholds}"
        if options["correction"] is not None:
            corrections = (_CORRECTIONS[name] for name in lookup.candidates(findings, "correction"))
            kept += f" after {listing(corrections, 'or')}"
    yield (
        f"Edges were related to the target by {statistic}, and {kept} formed a positive and a "
        "negative network."
    )
    if size := options["connected_components"]:
        yield f"In each, only connected components of at least {count(size, 'edge')} were kept."
    if share := options["stability_threshold"]:
        yield f"An edge also had to be selected in at least {percent(share)} of the inner folds."


def _model(findings: Findings) -> Iterator[str]:
    options = findings.record.options
    steps = ["z-scored"] if options["standardize"] else []
    if options["model_input"] == "residualized":
        steps.append("residualized on the covariates")
    if options["model"] == "ridge":
        yield f"The selected edges were {listing([*steps, 'weighted by ridge regression'])}."
        yield scaling(findings)
    elif options["model"] == "elastic_net":
        yield (
            f"The selected edges were {listing([*steps, 'weighted by an elastic net'])} (L1 ratio "
            f"{options['l1_ratio']:g}), with the best of {len(PENALTIES)} penalties by squared "
            f"error in {_inner_scheme(findings)}."
        )
        yield scaling(findings)
    else:
        steps.append(
            {"sum": "summed", "mean": "averaged"}.get(
                options["aggregate"], f"combined (by {options['aggregate']})"
            )
        )
        linear = target_view(findings).LINEAR_FIT
        fit = (_MODELS | {"linear": linear}).get(options["model"], f"the model {options['model']}")
        yield f"Each network’s edges were {listing(steps)}, and the two strengths entered {fit}."
    if findings.record.covariates:
        yield "We also fitted the covariates alone, and a full model of connectome and covariates."


def scaling(findings: Findings) -> str:
    """How a penalised least-squares fit came to predict classes, if it did."""
    text = (
        "The classes were fitted by least squares, and that fit over its cross-validated error "
        "variance gave the log odds, as in discriminant analysis."
    )
    return text if "log_loss" in set(findings.scores["metric"]) else ""


def _inner_scheme(findings: Findings) -> str:
    inner = findings.record.options["inner_cv"]
    return (
        f"{inner}-fold inner cross-validation"
        if isinstance(inner, int)
        else "inner cross-validation "
        + {"loo": "(leave one out)", "strata": "(leave one stratum out)"}.get(inner, f"({inner})")
    )


def _tuning(findings: Findings) -> Iterator[str]:
    options, scheme = findings.record.options, _inner_scheme(findings)
    if tuned := lookup.tuned_options(findings):
        yield f"We chose the {listing(tuned)} by {scheme}."
    if options["shrink"]:
        yield (
            "The connectome’s part of each prediction was scaled by a factor between 0 and 1, "
            f"fitted by {scheme}."
        )
