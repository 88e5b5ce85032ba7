"""CPM without adjustment, beside the adjusted analysis."""

from dataclasses import replace

import numpy as np

from cpmkit.analysis.findings import Evidence, Tables
from cpmkit.analysis.score_tables import (
    BOTH,
    differences_table,
    nulls_table,
    predictions_table,
    scores_table,
)
from cpmkit.analysis.validation import Estimates, Validation, validate
from cpmkit.analysis.verdicts import Check, Score, Status, because
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.headline import common_metric, score_row, unadjusted_model
from cpmkit.inference.batches import Runner
from cpmkit.kernels.design import no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.methods.metrics import Key
from cpmkit.options import Options
from cpmkit.study.build import Study

RAW = Variant("raw", "both")
SUBSTANTIAL_LINK = 0.2
MOST_PERMUTATIONS = 199  # of a control analysis, which only decides whether p ≤ 0.05


def unadjusted_options(options: Options) -> Options:
    """Those of the same study without covariates or harmonisation."""
    usual = Options().resolve(has_covariates=False, has_nodes=False)
    null = "shuffle" if options.null == "shuffle" else usual.null
    return replace(options, selection_input="raw", model_input="raw", null=null, harmonize=None)


def unadjusted(sample: Sample, options: Options) -> tuple[Sample, Options] | None:
    """CPM without the covariates and the sites, or None if that is the study."""
    raw = unadjusted_options(options)
    # Tuning picks the candidate that adds most to the covariates, and the null keeps them.
    differs = sample.has_covariates and (raw.tuned or raw.null == "conditional")
    if raw == options and not differs:
        return None
    raw = replace(raw, n_permutations=min(raw.n_permutations, MOST_PERMUTATIONS))
    return replace(sample, covariates=no_covariates(sample.n_subjects), sites=None), raw


def validate_raw(validation: Validation, runner: Runner) -> Validation:
    """The unadjusted run, which may be the main one."""
    test = validation.test
    if not (design := unadjusted(test.sample, test.options)):
        return validation
    sample, raw = design
    stage = "Audit: without adjustment"
    method = replace(test.method, options=raw)
    return validate(
        sample, test.null.target, test.splits, method, runner, stage=stage, variants=(BOTH,)
    )


def raw_rows(study: Study, validation: Validation, raw: Validation) -> Tables:
    """What the unadjusted run adds to the tables, as the model `raw`."""
    main, own = validation.estimates, raw.estimates
    names = {key: key._replace(model=RAW.model) for key in own.values}
    both = Estimates(
        [],
        main.values | {name: own.values[key] for key, name in names.items()},
        main.resampled | {name: own.resampled[key] for key, name in names.items()},
    )
    nulls = nulls_table(raw.observed, raw.nulls)
    return {
        "scores": scores_table(own, raw.score_p_value).assign(model=RAW.model),
        "predictions": predictions_table(study, own.repeats).assign(model=RAW.model),
        "differences": differences_table(both, [(RAW, BOTH), (RAW, COVARIATES)]),
        "nulls": nulls.rename(columns={str(key): str(name) for key, name in names.items()}),
    }


def adjustment_check(evidence: Evidence) -> Check:
    """Were nuisance variables adjusted fold-wise?"""
    options, has_covariates = evidence.record.options, bool(evidence.record.covariates)
    if not has_covariates and options["harmonize"] is None:
        return Check("not_run", because("no_covariates"))
    metric = common_metric(evidence)
    key = Key(*BOTH, metric)
    if has_covariates and metric == "r":  # a partial r would not compare with an AUC
        key = Key("increment", "both", "partial_r")
    raw = score_row(evidence, Key(unadjusted_model(evidence), "both", metric))["value"]
    adjusted = score_row(evidence, key)["value"]
    figures = {"raw": raw, "adjusted": adjusted}
    scores = {"raw": Score(metric, raw), "adjusted": Score(key.metric, adjusted)}
    if not has_covariates:
        return Check("warn", because("harmonized_only", **scores), figures)

    figures["largest_link"], carried = carried_covariate(evidence)
    screen = options["selection_input"] if evidence.record.final_rule else None
    if options["model_input"] == "raw":
        code = "strengths_unadjusted" if screen == "residualized" else "nothing_adjusted"
    elif carried:
        code = "still_carries"
    else:
        code = "screen_unadjusted" if screen == "raw" else "adjusted"
    status: Status = "pass" if code == "adjusted" else "warn"
    return Check(status, because(code, **scores, **carried), figures)


def carried_covariate(evidence: Evidence) -> tuple[float, dict[str, object]]:
    """The predictions' largest link, and which covariate they follow most, if they follow any.

    They must follow it both outright and given the target, since either link alone is expected of
    a sound model. One that tracks the target shares the target's links, and one that is free of a
    covariate gains the opposite link once the target is given.
    """
    links = evidence.diagnostics["covariate_links"]
    links = links[links["model"] == BOTH.model]
    given, outright = links["r_prediction"], links["r_outright"]
    size = np.minimum(given.abs(), outright.abs())
    clear = np.maximum(links["p_value"], links["p_outright"]) <= ALPHA / len(links)
    kept = size[clear & (size >= SUBSTANTIAL_LINK) & (given * outright > 0)]
    largest = float(given.abs().max())
    if kept.empty:
        return largest, {}
    return largest, {"covariate": links["covariate"][kept.idxmax()], "link": given[kept.idxmax()]}
