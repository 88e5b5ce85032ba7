"""From fixed predictions to the findings of an external validation."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from time import perf_counter

import numpy as np
import pandas as pd

from cpmkit.analysis.edge_tables import STABILITY_COLUMNS, SUBNETWORK_COLUMNS, edge_labels
from cpmkit.analysis.findings import Evidence, Findings
from cpmkit.analysis.notes import notes_on_test
from cpmkit.analysis.record import describe_run, options_as_json
from cpmkit.analysis.run import Permutations, Run, Training
from cpmkit.analysis.score_tables import (
    differences_table,
    nulls_table,
    predictions_table,
    scores_table,
    strengths_table,
    subjects_table,
)
from cpmkit.analysis.validation import Estimates
from cpmkit.data.atlas import Atlas, fit_atlas
from cpmkit.errors import InputError, suggest
from cpmkit.inference.batches import Runner
from cpmkit.inference.p_values import p_values
from cpmkit.inference.permutation_test import Statistics
from cpmkit.kernels.parallel import threads
from cpmkit.methods.linear import NETWORKS, Variant
from cpmkit.methods.metrics import Key
from cpmkit.options import APPLY_OPTIONS, Options
from cpmkit.progress import Progress
from cpmkit.study.sample import sample_of
from cpmkit.workflows.external.application import Application
from cpmkit.workflows.external.audit import audit_application
from cpmkit.workflows.external.scoring import FixedTest
from cpmkit.workflows.inspection import inspect_subjects

FOLD_COLUMNS = [
    *("repeat", "fold", "model", "network", "metric", "value", "n_train", "n_test"),
    *("n_positive_edges", "n_negative_edges", "threshold", "correction", "sparsity", "shrinkage"),
]
EDGE_STATISTICS = ("r", "p_fwer", "stability_positive", "stability_negative")
VALUES_PER_BATCH = 500_000  # subjects × permutations


def check_option_names(names: Iterable[str]) -> None:
    for name in names:
        if name in APPLY_OPTIONS:
            continue
        if name in {option.name for option in fields(Options)}:
            raise InputError(f"{name} concerns training, and apply fits nothing. Drop it.")
        raise InputError(f"There is no option {name!r}. {suggest(name, APPLY_OPTIONS)}")


def validate_externally(
    application: Application, atlas: Atlas | None, progress: Progress | None
) -> Findings:
    """Score, test and audit the predictions, if there is a target."""
    began, study = perf_counter(), application.study
    has_covariates = bool(study.covariates.names)
    options = application.options.resolve(has_covariates=has_covariates, has_nodes=False)
    atlas = fit_atlas(atlas, application.layout)
    inspection = inspect_subjects(study, options)
    test = FixedTest(application, sample_of(study), options)
    estimates = Estimates([test.held_out(study.target[None])], {}, {})
    observed: Statistics = {}
    nulls: Statistics = {}
    if not np.isnan(study.target).all():
        with threads(options.n_jobs):
            estimates, observed = test.estimates(), test.observed()
            if options.n_permutations and np.ptp(study.target) and not test.null.is_too_narrow():
                size = options.batch_size or max(VALUES_PER_BATCH // len(study.rows), 1)
                nulls = Runner(progress).run("Permutations", test, options.n_permutations, size)

    def p_value(key: Key) -> float:
        if str(key) not in nulls or np.isnan(estimates.values[key]):
            return np.nan
        if key.network in NETWORKS and not _has_edges(application, key.network):
            return 1.0
        value, null = observed[str(key)][0], nulls[str(key)]
        if application.trained_target:
            return min(2 * min(float(p_values(value, null, up)) for up in (True, False)), 1.0)
        return float(p_values(value, null, key.measure.larger_is_better))

    subjects = subjects_table(study)
    if application.overlap.any():
        subjects["in_training"] = application.overlap
    main = Evidence(
        scores=scores_table(estimates, p_value),
        fold_scores=pd.DataFrame(columns=FOLD_COLUMNS),
        predictions=predictions_table(study, estimates.repeats),
        strengths=strengths_table(study, estimates.repeats, application.strengths),
        edges=edge_labels(application.layout, atlas).assign(
            **dict.fromkeys(EDGE_STATISTICS, np.nan),
            selected=application.signs,
            p_subnetwork=np.nan,
            subnetwork=np.nan,
        ),
        subnetworks=pd.DataFrame(columns=SUBNETWORK_COLUMNS),
        stability=pd.DataFrame(columns=STABILITY_COLUMNS),
        differences=differences_table(estimates),
        nulls=nulls_table(observed, nulls),
        subjects=subjects,
        excluded=study.excluded,
        diagnostics=inspection.tables,
        record=_describe(test, estimates, bool(nulls), inspection.notes, atlas),
        atlas=atlas,
    )
    with threads(options.n_jobs):
        evidence, verdicts = audit_application(main, application, estimates)
    return Findings.of(evidence, verdicts, application.model, began)


def _has_edges(application: Application, network: str) -> bool:
    signs = np.array([1, -1])[list(Variant("connectome", network).uses[:2])]
    return bool(np.isin(application.signs, signs).any())


def _describe(
    test: FixedTest, estimates: Estimates, tested: bool, more_notes: list[str], atlas: Atlas | None
) -> Run:
    application, options, model = test.application, test.options, test.application.model
    permutations = Permutations(options.null, None, 0)
    if tested:
        permutations = Permutations(options.null, test.null.method, options.n_permutations)
    run = describe_run(application.study, options, estimates, permutations, atlas)
    trained = options_as_json(model.options if model else {})
    on_test = notes_on_test(application.study, options, tested=tested) if run.headline else ()
    return replace(
        run,
        kind="external",
        n_nodes=application.layout.n_nodes,
        connectomes=application.layout.connectome_names,
        options=trained | {name: run.options[name] for name in APPLY_OPTIONS},
        training=Training(model.n_subjects) if model else None,
        trained_target=application.trained_target,
        intervals="a bootstrap of subjects or groups",
        notes=(*_notes(application), *on_test, *more_notes),
    )


def _notes(application: Application) -> Iterator[str]:
    yield from application.study.notes
    yield from application.notes
    if not application.options.audit and (n_known := application.overlap.sum()):
        yield f"{n_known:,} of these subjects were in the training sample."
    if trained := application.trained_target:
        yield (
            f"The model was trained on {trained}, so its link with {application.study.target_name} "
            "is tested two-sided, and no score compares their units. If they are one measure, "
            "state that with --same-target (same_target=True)."
        )
