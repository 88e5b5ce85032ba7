"""The Methods paragraph, written from what ran."""

from collections.abc import Iterator

from cpmkit.analysis.findings import Findings
from cpmkit.analysis.run import Covariate, Run
from cpmkit.analysis.wording import capital, count, listing, metric_name, percent
from cpmkit.audit import headline
from cpmkit.audit.halves import N_PAIRS
from cpmkit.report import lookup, sample
from cpmkit.report.labels import in_prose, labelled
from cpmkit.report.methods import method_view
from cpmkit.report.targets import target_view
from cpmkit.report.transfer import transfer_methods

_MOST_REASONS = 8
_HEADLINES = {
    "r": "the correlation r between predicted and observed values",
    "r_within": "the correlation between predicted and observed values within strata",
    "q2": "q² (one minus the squared error relative to that of predicting the training mean)",
    "roc_auc": "the area under the ROC curve (AUC)",
    "roc_auc_within": "the area under the ROC curve (AUC) over pairs from the same stratum",
    "partial_r": "the partial correlation of prediction and target, given the covariates",
    "log_loss": "the log loss",
}
_TRANSFORMS = {
    "log": "the off-diagonal entries of the matrix logarithm of",
    "partial": "the partial correlations from the inverse of",
}
# By a word of the method that the run recorded.
_NULL_SOURCES = {
    "Freedman–Lane": "Freedman and Lane, 1983; Winkler et al., 2014",
    "conditional permutations": "Berrett et al., 2020",
}


def methods_paragraph(findings: Findings) -> str:
    """A Methods paragraph for the analysis that ran. `reference_list` gives its sources."""
    findings = labelled(findings)
    parts = (
        (_application, _transform, _subjects, _scoring, _test)
        if findings.record.is_external
        else (
            _aim,
            _transform,
            _subjects,
            _validation,
            _scoring,
            _test,
            _edges,
            _controls,
            transfer_methods,
        )
    )
    return " ".join(sentence for part in parts for sentence in part(findings) if sentence)


def _software(findings: Findings) -> str:
    return f"cpmkit {findings.record.versions['cpmkit']}"


def _data(findings: Findings) -> str:
    run = findings.record
    if not run.n_nodes:
        return count(run.n_edges, "connectivity feature")
    text = f"{count(run.n_edges, 'edge')} between {count(run.n_nodes, 'node')}"
    if run.connectomes:
        text += f" in {count(len(run.connectomes), 'connectome')} ({listing(run.connectomes)})"
    is_z = run.options.get("fisher_z") and not run.options.get("transform")
    return f"{text} after Fisher’s z transform" if is_z else text


def _transform(findings: Findings) -> Iterator[str]:
    options = findings.record.options
    if transform := options.get("transform"):
        share = options["shrinkage"]
        yield (
            f"The edges were {_TRANSFORMS[transform]} {1 - share:g} R + {share:g} I, where R is a "
            "subject’s own matrix of Pearson correlations and I the identity."
        )


def _aim(findings: Findings) -> Iterator[str]:
    method = method_view(findings).CITED
    yield (
        f"We predicted {lookup.target_name(findings)} from {_data(findings)} by {method}, "
        f"using {_software(findings)}."
    )
    if asymmetric := findings.record.options["asymmetric"]:
        handled = "averaged" if asymmetric == "average" else "kept as separate edges"
        yield f"The two directions of a connection were {handled}."


def _application(findings: Findings) -> Iterator[str]:
    training, method = findings.record.training, method_view(findings).CITED
    model = (
        f"a model that had been fitted on {count(training.n_subjects, 'subject')} by {method}"
        if training
        else f"networks that had been defined beforehand for {method}"
    )
    yield f"Using {_software(findings)}, we applied {model} to new data of {_data(findings)}."
    if trained := findings.record.trained_target:
        yield f"The training target was {trained}, and the new one {lookup.target_name(findings)}."
    yield (
        "The model’s edges and coefficients stayed fixed."
        if training
        else "The prediction was the sum of the positive edges minus that of the negative edges."
    )


def _subjects(findings: Findings) -> Iterator[str]:
    run, reasons = findings.record, sample.exclusions(findings)
    text = f"The analysis included {count(run.n_subjects, 'subject')}"
    if reasons:
        shown = [
            f"{in_prose(reason, {})}: {len(subjects):,}" for reason, subjects in reasons.items()
        ]
        text += f", after {len(findings.excluded):,} had been left out"
        if len(shown) <= _MOST_REASONS:
            text += f" ({'; '.join(shown)})"
    yield f"{text}."
    yield target_view(findings).coding(findings, "was")
    if findings.subjects["missing_edges"].any():
        source = "this sample" if lookup.is_masks(findings) else "the training subjects"
        yield f"Missing edge values took the edge’s mean in {source}."
    if run.covariates:
        subject = "covariates were" if len(run.covariates) > 1 else "covariate was"
        yield f"The {subject} {listing(map(_covariate, run.covariates))}."
        imputed = run.options.get("missing_covariates") == "impute"
        if imputed and any(covariate.n_missing for covariate in run.covariates):
            yield "Missing covariates took their training means."


def _covariate(covariate: Covariate) -> str:
    if covariate.levels:
        return f"{covariate.name} ({count(len(covariate.levels), 'category', 'categories')})"
    if covariate.coding == "spline":
        return f"{covariate.name} (natural cubic spline)"
    return covariate.name


def _validation(findings: Findings) -> Iterator[str]:
    run, options = findings.record, findings.record.options
    text = f"We used cross-validation ({lookup.scheme(findings)})"
    spread = [*target_view(findings).STRATIFIED_BY, *([run.strata.name] if run.strata else [])]
    if spread and isinstance(options["cv"], int):
        text += f" with folds stratified by {listing(spread)}"
    if run.groups:
        text += f", in which subjects with the same {run.groups.name} stayed together"
    yield f"{text}, and learnt each of the following steps from the training subjects alone."
    if options["harmonize"] is not None:
        site = options["harmonize"]
        if site == "strata" and run.strata:
            site = run.strata.name
        elif isinstance(site, int):
            site = run.covariates[site].name
        yield f"Edges were harmonized across {site} with ComBat (Johnson et al., 2007)."
    yield from method_view(findings).fitting(findings)


def _spelt_out(metric: str) -> str:
    return _HEADLINES.get(metric, metric_name(metric))


def _scoring(findings: Findings) -> Iterator[str]:
    key, external = findings.record.headline, findings.record.is_external
    if key is None:
        yield "No target was given, so the predictions were not scored."
        return
    score = _spelt_out(key.metric)
    if key.metric == "roc_auc" and not external:
        score += " over pairs from the same test fold"
    if key.metric.endswith("_within") and (strata := findings.record.strata):
        score += f" of {strata.name}"
    if key.metric == "partial_r" and not external:
        score = (
            "the correlation between what the edges added to the covariates’ prediction and what "
            "that prediction missed (partial r)"
        )
    elif key.model == "increment" and key.metric != "partial_r":
        score = f"the full model’s difference from the covariates alone in {score}"
    if not external:
        score += ", computed on the held-out predictions"
        if lookup.n_repeats(findings) > 1:
            score += " of each repeat and averaged over repeats"
    yield f"The main outcome was {score}."
    if key.metric == "partial_r" and not lookup.is_partial(findings):
        gain = _spelt_out(headline.gain_key(findings).metric)
        yield (
            f"The size of the gain was the full model’s difference in {gain} from "
            "the covariates alone, or from chance if they did worse than that. It was not tested."
        )
    if findings.scores["ci_low"].notna().any():
        yield f"The 95% intervals came from {findings.record.intervals}."


def _test(findings: Findings) -> Iterator[str]:
    run, n = findings.record, findings.record.test.n_permutations
    if not n:
        yield "No permutation test was run." if run.headline else ""
        return
    rerun = "" if findings.record.is_external else ", repeating the whole analysis for each"
    sides = capital(lookup.sides(findings))
    yield f"{sides} p-values came from {count(n, 'permutation')}{rerun}. They were {_null(run)}."
    if run.family:
        yield (
            f"The headline’s p-value was corrected for {count(run.family.n_targets, 'target')} by "
            "the step-down maximum of their standardised scores. A subject had the same fold for "
            "all of them."
        )
    if lookup.is_conditional(findings):
        yield "That null model took curved and product terms as far as the sample size allowed."
    if run.groups:
        yield f"Subjects with the same {run.groups.name} were redrawn as one unit."
    if run.strata and "residuals" in str(run.test.method):
        yield f"The null model included {run.strata.name}."
    elif run.strata:
        yield f"Permutations stayed within {run.strata.name}."
    if lookup.is_conditional(findings):
        yield f"The null of {lookup.unconditioned_models(findings)} ignored the covariates."


def _null(run: Run) -> str:
    method = str(run.test.method)
    if "wild bootstrap" in method:
        kept = "fit on the covariates" if run.covariates else "mean"
        return (
            f"draws of a wild bootstrap, which kept the target’s {kept} and multiplied its "
            "residuals by random two-point weights (after Mammen, 1993)"
        )
    for word, sources in _NULL_SOURCES.items():
        if word in method:
            return f"{method.removesuffix(f' ({word})')} ({sources})"
    return method


def _edges(findings: Findings) -> Iterator[str]:
    options = findings.record.options
    yield (
        f"The final model used the edges selected in at least {percent(options['consensus'])} of "
        "the folds."
        if options["consensus"]
        else "The final model was refitted on all subjects."
    )
    if findings.edges["p_fwer"].notna().any():
        yield (
            "Single edges were tested in the whole sample against the permutation distribution "
            "of the largest |t|, which controls the family-wise error (Nichols and Holmes, 2002)."
        )
    if "subnetwork" in findings.nulls and findings.record.test.n_permutations:
        yield (
            "Subnetworks were tested by threshold-free cluster enhancement (Smith and Nichols, "
            "2009) of the edges’ selection frequency."
            if options["subnetwork_test"] == "tfce"
            else f"Components of edges selected in at least {percent(options['nbs_threshold'])} of "
            f"the folds were tested by their {options['nbs_statistic']} with the network-based "
            "statistic (Zalesky et al., 2010)."
        )
    if "enrichment" in findings.diagnostics:
        yield (
            "For each sign and pair of canonical networks, the mean number of edges selected per "
            "fold was tested against the permutations, with the largest standardised square root "
            "of these counts controlling the family-wise error."
        )
    measures = {
        "jaccard": "the mean Jaccard overlap between folds",
        "nogueira": "a chance-corrected index (Nogueira et al., 2018)",
        "split_half_jaccard": f"the overlap within {N_PAIRS} random pairs of disjoint halves",
    }
    measured = set(findings.stability.dropna(subset="value")["measure"])
    if phrases := [phrase for measure, phrase in measures.items() if measure in measured]:
        yield f"The selection’s stability was described by {listing(phrases)}."
    if "split_half_haufe" in measured:
        yield (
            "The model was interpreted by each edge’s covariance with its prediction (Haufe et "
            f"al., 2014), a pattern that we correlated within {N_PAIRS} random pairs of disjoint "
            "halves."
        )
    if n := lookup.n_halves_permutations(findings):
        yield f"The halves were tested against {count(n, 'permutation')}."


def _controls(findings: Findings) -> Iterator[str]:
    models, controls = lookup.models(findings), []
    if "raw" in models:
        controls.append(f"{method_view(findings).NAME} without adjustment")
    if "ridge" in models:
        controls.append("ridge regression on all edges with its penalty tuned in training")
    if controls:
        yield f"For comparison we ran {listing(controls)}, with matched folds."
    n_raw = max(findings.nulls.filter(regex="^raw/").count(), default=0) - 1
    if 0 < n_raw < findings.record.test.n_permutations:
        yield f"The unadjusted analysis was tested against {count(n_raw, 'permutation')}."
    yield lookup.ridge_scope(findings)
