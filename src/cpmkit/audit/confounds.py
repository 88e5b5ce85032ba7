"""CPM without adjustment, beside the adjusted analysis."""

from dataclasses import replace

import numpy as np
import pandas as pd

from cpmkit.analysis import wording
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.score_tables import (
    BOTH,
    differences_table,
    nulls_table,
    predictions_table,
    scores_table,
)
from cpmkit.analysis.validation import Estimates, Validation, validate
from cpmkit.analysis.wording import ALPHA
from cpmkit.audit.claims import NO_COVARIATES
from cpmkit.audit.headline import common_metric, score_row, unadjusted_model
from cpmkit.audit.tables import add_nulls, extend
from cpmkit.audit.verdicts import Verdict, check, stated
from cpmkit.inference.batches import Runner
from cpmkit.kernels.design import no_covariates
from cpmkit.kernels.sample import Sample
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.methods.metrics import Key
from cpmkit.options import Options
from cpmkit.study.build import Study

RAW = Variant("raw", "both")
SUBSTANTIAL_LINK = 0.2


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
    return replace(sample, covariates=no_covariates(sample.n_subjects), sites=None), raw


def validate_raw(validation: Validation, runner: Runner) -> Validation:
    """The unadjusted run, which may be the main one."""
    test = validation.test
    if not (design := unadjusted(test.sample, test.options)):
        return validation
    sample, raw = design
    stage = "Audit: CPM without adjustment"
    return validate(
        sample, test.null.target, test.splits, raw, runner, stage=stage, variants=(BOTH,)
    )


def add_raw(findings: Findings, study: Study, validation: Validation, raw: Validation) -> None:
    """Put the unadjusted run into the tables, as the model `raw`."""
    main, own = validation.estimates, raw.estimates
    names = {key: key._replace(model=RAW.model) for key in own.values}
    estimates = Estimates(
        [replace(held, variants=(RAW,)) for held in own.repeats],
        {name: own.values[key] for key, name in names.items()},
        {name: own.resampled[key] for key, name in names.items()},
    )
    both = Estimates([], main.values | estimates.values, main.resampled | estimates.resampled)
    extend(
        findings,
        scores=scores_table(estimates, lambda key: raw.score_p_value(Key(*BOTH, key.metric))),
        predictions=predictions_table(study, estimates.repeats),
        differences=differences_table(both, [(RAW, BOTH), (RAW, COVARIATES)]),
    )
    nulls = nulls_table(raw.observed, raw.nulls)
    add_nulls(findings, nulls.rename(columns={str(key): str(name) for key, name in names.items()}))


def adjustment_check(findings: Findings) -> Verdict:
    """Were nuisance variables adjusted fold-wise?"""
    options, n_covariates = findings.run["options"], len(findings.run["covariates"])
    if not n_covariates and options["harmonize"] is None:
        return check("not_run", NO_COVARIATES)
    metric = common_metric(findings)
    raw = score_row(findings, Key(unadjusted_model(findings), "both", metric))["value"]
    key = Key("increment", "both", "partial_r") if n_covariates else Key(*BOTH, metric)
    if findings.run["task"] == "classification":  # a correlation would not compare with an AUC
        key = Key(*BOTH, metric)
    adjusted = score_row(findings, key)["value"]
    figures = {"raw": raw, "adjusted": adjusted}
    beside = f"{stated(metric, raw)} raw, {stated(key.metric, adjusted)} adjusted"
    if not n_covariates:
        summary = f"Sites were harmonised in each training set ({beside}), but nothing else was."
        return check("warn", summary, **figures)

    links = findings.diagnostics["covariate_links"]
    links = links[links["model"] == BOTH.model]
    figures["largest_link"] = links["r_prediction"].abs().max()
    if options["model_input"] == "raw":
        where = "the model's strengths" if options["selection_input"] != "raw" else "CPM at all"
        summary = (
            f"The covariates were not taken out of {where}, so its score may reflect them. "
            "Only the increment controls for them."
        )
        return check("warn", summary, **figures)
    kept = kept_covariates(links)
    if len(kept):
        name, link = kept.iloc[0][["covariate", "r_prediction"]]
        summary = (
            f"Adjusted in each training set ({beside}), yet the predictions still carry "
            f"{name} (r = {wording.number(link)}, given the target)."
        )
        return check("warn", summary, **figures)
    if options["selection_input"] == "raw":
        summary = (
            f"The strengths were adjusted in each training set ({beside}), but the screen was "
            "not, so edges may have been selected for a covariate."
        )
        return check("warn", summary, **figures)
    summary = (
        f"Adjusted in each training set: {beside}. "
        "The adjusted predictions do not clearly carry any covariate."
    )
    return check("pass", summary, **figures)


def kept_covariates(links: pd.DataFrame) -> pd.DataFrame:
    """The covariates that the predictions follow both outright and given the target.

    Either link alone is expected of a sound model. One that tracks the target shares the target's
    links, and one that is free of a covariate gains the opposite link once the target is given.
    """
    given, outright = links["r_prediction"], links["r_outright"]
    size = np.minimum(given.abs(), outright.abs())
    clear = np.maximum(links["p_value"], links["p_outright"]) <= ALPHA / len(links)
    kept = clear & (size >= SUBSTANTIAL_LINK) & (given * outright > 0)
    return links.loc[size[kept].sort_values(ascending=False).index]
