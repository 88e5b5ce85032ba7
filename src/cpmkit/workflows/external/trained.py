"""A fitted model on a new cohort."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cpmkit.analysis.edge_tables import signs_of
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.model import Model
from cpmkit.data.columns import as_labels, as_table, is_missing
from cpmkit.data.connectomes import as_connectomes
from cpmkit.data.covariates import Covariates, code_covariates, match_by_position, named_columns
from cpmkit.errors import InputError, some
from cpmkit.kernels.parallel import threads
from cpmkit.options import Options
from cpmkit.study.build import Study, build_study
from cpmkit.targets import Target, kind_of
from cpmkit.workflows.external.application import Application, Cohort
from cpmkit.workflows.external.origin import Origin


def apply_model(trained: Findings | Model, cohort: Cohort, given: dict[str, Any]) -> Application:
    target, covariates = cohort.target, cohort.covariates
    model = trained if isinstance(trained, Model) else trained.model
    if model is None:
        raise InputError("This result holds no model. Save it again with the model, or pass masks.")
    options = model.options_for_new_data(given)
    origin = Origin.of(model)
    column = None if target is None else as_table(target, "target").iloc[:, 0]
    if column is not None and not cohort.same_target and origin.has_other_target(str(column.name)):
        kind = _other_kind(column, cohort, model, options)
        # The covariates' part is of the old target.
        variants = tuple(v for v in model.predictor.variants if v.model == "connectome")
    else:
        if options.positive_class is not None:
            model.kind.check_positive_class(options.positive_class)
        kind, variants = model.kind, model.predictor.variants
    coding = model.covariates
    if covariates is not None and target is not None:
        coding = _with_further_columns(coding, covariates, options)
    data = as_connectomes(cohort.connectomes, options)
    study = build_study(
        data, *cohort.columns, options, trained=coding, kind=kind, event=cohort.event
    )
    with threads(options.n_jobs):
        sample, doubts = model.admit(study)
        strengths, predictions = model.predictor.predict(sample)

    return Application(
        replace(study, covariates=_own_categories(study)),
        options,
        model,
        model.layout,
        np.array([signs_of(model.predictor, row) for row in range(model.kind.width)]),
        variants,
        strengths if model.predictor.selects_edges else strengths[:, :0],
        predictions[[model.predictor.variants.index(variant) for variant in variants]],
        [*doubts, *_notes(model, study, given)],
        origin,
        cohort,
    )


def _other_kind(column: pd.Series, cohort: Cohort, model: Model, options: Options) -> Target:
    kind = kind_of(column[~is_missing(column)], cohort.event is not None, options)
    if max(kind.width, model.kind.width) > 1:
        raise InputError(
            f"The model was trained on {model.target}, and three or more classes cannot be set "
            f"beside another target. If {column.name} is the same under another name, state that "
            "with --same-target (same_target=True)."
        )
    return kind


def _with_further_columns(known: Covariates, covariates: Any, options: Options) -> Covariates:
    """The model's covariates, and after them those that only the test will control for."""
    table = as_table(covariates, "covariate")
    names = list(table.columns)
    further = [name for name in names if name not in known.names]
    if not further or (known.names and match_by_position(names, known.names)):
        return known

    def among_further(option: str) -> tuple[str, ...] | None:
        named = named_columns(getattr(options, option), names, option)
        return tuple(name for name in named if name in further) or None

    coded = code_covariates(
        table[further],
        Options(categorical=among_further("categorical"), splines=among_further("splines")),
    )
    return Covariates(
        np.empty((0, len(known.names) + len(further))),
        known.names + coded.names,
        known.levels + coded.levels,
        known.splines + coded.splines,
    )


def _own_categories(study: Study) -> Covariates:
    """To the model, all unseen sites are one. The test has to tell them apart."""
    covariates = study.covariates
    values, levels = covariates.values.copy(), list(covariates.levels)
    for index, name in enumerate(covariates.names):
        if levels[index] is not None:
            codes, levels[index] = as_labels(study.table[name])
            values[:, index] = np.where(codes < 0, np.nan, codes)
    return replace(covariates, values=values, levels=tuple(levels))


def _notes(model: Model, study: Study, given: dict[str, Any]) -> Iterator[str]:
    new, known = study.connectomes.layout, model.layout
    if new.from_table and new.order and "edge_order" not in given:
        yield f"The table was read in {new.order} edge order, as in training."
    data = study.connectomes
    if model.options.get("transform") and not (data.fisher_z or "edge_values" in given):
        yield f"The edges were read as {data.edge_values}, as in training (edge_values)."
    if not (new.node_names and known.node_names) and not (
        new.feature_names and known.feature_names
    ):
        what = "nodes" if known.n_nodes else "columns"
        yield f"The {what} could not be matched by label, so they are taken in the training order."
    elif (new.node_names, new.feature_names) != (known.node_names, known.feature_names):
        yield "The new connectomes were put in the model's order, by their labels."
    if n_incomplete := np.count_nonzero(study.missing_edges):
        yield f"{n_incomplete:,} subjects lack some edges, which took their training means."

    covariates, n_known = study.covariates, len(model.covariates.names)
    for index, name in enumerate(covariates.names[:n_known]):
        if covariates.levels[index] and (unseen := covariates.values[:, index] < 0).any():
            yield (
                f"{unseen.sum():,} subjects have a {name} that training lacked "
                f"({some(as_labels(study.table[name][unseen])[1])}). They got the training "
                "subjects' average effect."
            )
    if sites := [name for name in study.site_names if name not in model.site_names]:
        yield f"Sites that training lacked ({some(sites)}) were not harmonised."
    if further := covariates.names[n_known:]:
        yield f"The model does not use {some(further)}; only the test controls for that."
