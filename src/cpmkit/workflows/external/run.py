"""From fixed predictions to the findings of an external validation."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, replace
from time import perf_counter

import numpy as np
import pandas as pd

from cpmkit.analysis.edge_tables import STABILITY_COLUMNS, SUBNETWORK_COLUMNS, edge_labels
from cpmkit.analysis.findings import Evidence, Findings, concluded
from cpmkit.analysis.notes import notes_on_test
from cpmkit.analysis.record import describe_run, options_as_json
from cpmkit.analysis.run import Permutations, Run, Training
from cpmkit.analysis.score_tables import (
    FOLD_COLUMNS,
    common_tables,
)
from cpmkit.analysis.validation import Estimates, Tested
from cpmkit.data.atlas import Atlas, fit_atlas
from cpmkit.errors import InputError, suggest
from cpmkit.inference.batches import Runner
from cpmkit.inference.intervals import describe_bootstrap
from cpmkit.inference.permutation_test import Statistics
from cpmkit.kernels.parallel import threads
from cpmkit.methods.patterns import edge_weights
from cpmkit.options import APPLY_OPTIONS, Options
from cpmkit.progress import Progress
from cpmkit.study.sample import sample_of
from cpmkit.workflows.external.application import Application
from cpmkit.workflows.external.audit import audit_application
from cpmkit.workflows.external.scoring import FixedTest
from cpmkit.workflows.inspection import inspect_subjects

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
    with threads(options.n_jobs):
        tested = _run(test, progress)
    tables = common_tables(study, tested, application.strengths)
    if application.overlap.any():
        tables["subjects"]["in_training"] = application.overlap
    weights = edge_weights(application.model.predictor) if application.model else None
    main = Evidence(
        **tables,
        fold_scores=pd.DataFrame(columns=FOLD_COLUMNS),
        edges=study.kind.stack(
            edge_labels(application.layout, atlas).assign(
                **dict.fromkeys(EDGE_STATISTICS, np.nan),
                selected=signs,
                p_subnetwork=np.nan,
                subnetwork=np.nan,
                weight=np.nan if weights is None else weights,
                haufe=np.nan,
            )
            for signs in application.signs
        ),
        subnetworks=pd.DataFrame(columns=SUBNETWORK_COLUMNS),
        stability=pd.DataFrame(columns=STABILITY_COLUMNS),
        diagnostics=inspection.tables,
        record=_describe(test, tested.estimates, bool(tested.nulls), inspection.notes, atlas),
        atlas=atlas,
    )
    with threads(options.n_jobs):
        evidence, verdicts = audit_application(main, application, tested.estimates)
    return concluded(evidence, verdicts, application.model, began)


def _run(test: FixedTest, progress: Progress | None) -> Tested:
    application, options, target = test.application, test.options, test.application.study.target
    if np.isnan(target).all():
        return Tested(Estimates([test.held_out(target[None])], {}, {}), {}, {}, None)
    nulls: Statistics = {}
    if options.n_permutations and np.ptp(target) and not test.null.is_too_narrow():
        size = options.batch_size or max(VALUES_PER_BATCH // len(target), 1)
        nulls = Runner(progress).run("Permutations", test, options.n_permutations, size)
    n_edges = np.array([(application.signs > 0).sum(), (application.signs < 0).sum()])
    selected = n_edges if application.strengths.size else None
    two_sided = bool(application.trained_target)
    return Tested(test.estimates(), test.observed(), nulls, selected, two_sided=two_sided)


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
        intervals=describe_bootstrap(test.sample),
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
