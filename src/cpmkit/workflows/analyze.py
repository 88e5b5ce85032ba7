"""From a study to its findings."""

from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cpmkit.analysis.edge_tables import edge_tables, stability_table
from cpmkit.analysis.findings import Evidence, Findings, concluded
from cpmkit.analysis.forecast import INTERPRETER_BYTES, Plan, seconds_besides_permutations
from cpmkit.analysis.model import Model
from cpmkit.analysis.notes import notes_on
from cpmkit.analysis.record import describe_run, fingerprint
from cpmkit.analysis.run import Folds, Permutations
from cpmkit.analysis.score_tables import (
    common_tables,
    fold_scores_table,
)
from cpmkit.analysis.validation import Validation, validate
from cpmkit.audit import audit_cross_validation
from cpmkit.audit.confounds import MOST_PERMUTATIONS, unadjusted
from cpmkit.data.atlas import Atlas, fit_atlas
from cpmkit.data.mapped_file import watch_file
from cpmkit.inference.batches import Runner
from cpmkit.inference.enrichment import NetworkPairs
from cpmkit.inference.nulls import null_of
from cpmkit.kernels.parallel import on_compiling, threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.base import Fitted, Method
from cpmkit.methods.cpm.pipeline import selections_of, whole_fold
from cpmkit.methods.cpm.selection import rules_of
from cpmkit.methods.registry import prepare
from cpmkit.options import Options
from cpmkit.progress import Progress
from cpmkit.study.build import Study
from cpmkit.study.splits import Splits, make_splits
from cpmkit.workflows.inspection import Inspection, inspect_subjects

if TYPE_CHECKING:
    from distributed import Client

COMPILING = "Compiling kernels (each only once)"


class Prepared(NamedTuple):
    """All that is settled before the long work."""

    sample: Sample
    method: Method
    splits: Splits
    inspection: Inspection


def run_analysis(
    study: Study,
    options: Options,
    *,
    atlas: Atlas | None = None,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
    client: "Client | None" = None,
    inspect: bool = True,
    prepared: Prepared | None = None,
) -> Findings:
    """Cross-validate, test, fit the final model and audit.

    Only a run without an audit, on subjects known to be sound, can do without `inspect`.
    """
    began = perf_counter()
    check_inputs = watch_file(study.connectomes)
    sample, method, splits, inspection = prepared or _prepare(study, options, inspect)
    options, atlas = method.options, fit_atlas(atlas, study.connectomes.layout)
    whole = whole_fold(sample, options)
    runner = Runner(progress, client, check_inputs=check_inputs)
    if checkpoint:
        runner = replace(
            runner, checkpoint=checkpoint, fingerprint=fingerprint(study, splits, options, atlas)
        )
    has_two_networks = method.selects_edges and sample.kind.width == 1
    pairs = NetworkPairs.of(study.connectomes.layout, atlas) if has_two_networks else None

    with threads(options.n_jobs), on_compiling(lambda: runner.report(COMPILING, 1, 1)):
        validation = validate(
            sample, study.target, splits, method, runner, scores_only=False, network_pairs=pairs
        )
        variants = validation.test.variants
        refit = method.fit_everyone(sample, whole, study.target, variants, validation.fitted)
        main = _evidence(study, validation, refit, atlas, inspection)
        evidence, verdicts = audit_cross_validation(main, study, validation, runner)
    check_inputs()
    assert refit.fits[0].predictor is not None
    return concluded(evidence, verdicts, Model.of(refit.fits[0].predictor, study, options), began)


def _prepare(study: Study, options: Options, inspect: bool) -> Prepared:
    sample, method = prepare(study, options)
    splits = make_splits(study, method.options)
    inspection = inspect_subjects(study, method.options) if inspect else Inspection({}, [])
    return Prepared(sample, method, splits, inspection)


def forecast(study: Study, sample: Sample, splits: Splits, method: Method) -> tuple[float, float]:
    """Rough seconds and bytes that `run_analysis` would take."""
    options = method.options
    plans = [Plan.of(sample, splits, method, null_of(sample, study.target, options))]
    n_controls = min(options.n_permutations, MOST_PERMUTATIONS) + 1 if options.audit else 0
    # A permutation of the halves takes about as long as one of the main test.
    seconds = plans[0].seconds_per_column * (options.n_permutations + 1 + n_controls)
    if options.audit and (design := unadjusted(sample, options)):
        bare, raw = design
        null = null_of(bare, study.target, raw)
        plans.append(Plan.of(bare, splits, replace(method, options=raw), null, scores_only=True))
        seconds += plans[1].seconds_per_column * n_controls
    values = study.connectomes.values
    held = 0 if isinstance(values, np.memmap) else values.nbytes
    n_bytes = INTERPRETER_BYTES + held + max(plan.n_bytes for plan in plans)
    return seconds + seconds_besides_permutations(sample, splits, options), n_bytes


def _evidence(
    study: Study, validation: Validation, refit: Fitted, atlas: Atlas | None, inspection: Inspection
) -> Evidence:
    test, estimates, final = validation.test, validation.estimates, refit.fits[0].predictor
    assert final is not None
    edges, subnetworks = edge_tables(validation, final, study.connectomes.layout, atlas)
    strengths, rule = np.empty((study.kind.width, 0, 0)), None
    if test.method.selects_edges:
        strengths = validation.selections.strengths()
        rule = rules_of(test.options)[selections_of(refit).rules[0, 0]]._asdict()
    n_permutations = test.options.n_permutations if validation.nulls else 0
    permutations = Permutations(test.options.null, test.null.method, n_permutations)
    record = replace(
        describe_run(study, test.options, estimates, permutations, atlas),
        splits=Folds(test.splits.description, len(test.splits.folds), len(estimates.repeats)),
        final_rule=rule,
        notes=(*notes_on(study, validation), *inspection.notes),
    )
    diagnostics = dict(inspection.tables)
    if test.network_pairs and validation.nulls:
        diagnostics["enrichment"] = test.network_pairs.table(validation.observed, validation.nulls)
    return Evidence(
        **common_tables(study, validation, strengths),
        fold_scores=fold_scores_table(validation),
        edges=edges,
        subnetworks=subnetworks,
        stability=stability_table(validation),
        diagnostics=diagnostics,
        record=record,
        atlas=atlas,
    )
