"""The functions that users call. They join the analysis to files and to the report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias, Unpack

import pandas as pd

from cpmkit import io, report
from cpmkit.analysis.classes import by_class
from cpmkit.analysis.findings import Findings
from cpmkit.analysis.many import ManyFindings
from cpmkit.analysis.model import Model
from cpmkit.analysis.wording import printable
from cpmkit.data.atlas import Atlas
from cpmkit.data.connectomes import as_connectomes
from cpmkit.data.given import ConnectomesLike, Values
from cpmkit.data.mapped_file import watch_file
from cpmkit.errors import InputError
from cpmkit.options import Options
from cpmkit.progress import Progress
from cpmkit.report.card import model_card
from cpmkit.report.edge_filters import EdgeFilters
from cpmkit.report.labels import check_labels, columns_of, with_labels
from cpmkit.report.many import overview_text, write_reports
from cpmkit.report.verdicts import in_words
from cpmkit.store.many import is_many, read_many, staged_many, subfolders
from cpmkit.store.replacing import refuse_recorded_inputs, staged_export
from cpmkit.store.results import read_findings, write_findings
from cpmkit.store.shared_model import is_shared_model, read_shared_model, write_shared_model
from cpmkit.study.build import build_study
from cpmkit.workflows.analyze import run_analysis
from cpmkit.workflows.external import (
    Cohort,
    apply_masks,
    apply_model,
    check_option_names,
    validate_externally,
)
from cpmkit.workflows.many import build_studies, run_many
from cpmkit.workflows.transfer import Transfer

if TYPE_CHECKING:
    from distributed import Client

PathOrText = str | PathLike[str]
AtlasLike: TypeAlias = PathOrText | Sequence[str] | pd.DataFrame | Atlas


class Result(Findings):
    """What an analysis found: tables as DataFrames, the `audit`, and the final `model`."""

    @property
    def audit(self) -> dict[str, Any]:
        """The content of audit.json: the finding, the checks and the claims, in words."""
        return in_words(self.verdicts)

    def save(
        self,
        folder: PathOrText,
        *,
        overwrite: bool = False,
        model: bool = True,
        report: bool = True,
    ) -> None:
        """Write the tables, the audit, the settings, the model and the report into a new folder.

        Parameters
        ----------
        folder : path
        overwrite : bool
            Replace an earlier result there, with its exports. Inputs and your own files stay.
        model, report : bool
            False leaves out the final model, or the page.
        """
        write_findings(
            self,
            self.audit,
            Path(folder),
            overwrite=overwrite,
            model=model,
            extras=(lambda staging: self.report(staging / "report.html")) if report else None,
        )

    def report(self, path: PathOrText = "report.html") -> None:
        """Write the report, one page that needs no network."""
        refuse_recorded_inputs(self, [Path(path)])
        report.write_report(self, Path(path))

    def export(
        self, folder: PathOrText, *, overwrite: bool = False, **filters: Unpack[EdgeFilters]
    ) -> None:
        """Write every figure as SVG, PNG and PDF, and the networks for brain viewers.

        `min_frequency`, `significant`, `min_degree` and `max_edges` choose the edges that the
        brain and the circle show. The viewers' files have all.
        """
        with staged_export(self, Path(folder), overwrite=overwrite) as staging:
            io.write_viewer_files(self, staging)
            report.write_figures(self, staging, **filters)

    def export_model(self, folder: PathOrText, *, overwrite: bool = False) -> None:
        """Write the model and a card to publish, without any subject's ID or phenotype."""
        write_shared_model(self, model_card(self), Path(folder), overwrite=overwrite)

    def with_labels(self, labels: Mapping[str, str]) -> Self:
        """A copy whose report and figures use these names, such as `{"DX:1": "autism"}`.

        A key is a column, or a level as "COLUMN:LEVEL". The tables and the model stay as they are.
        """
        check_labels(labels, columns_of(self))
        return with_labels(self, labels)

    def of_class(self, name: object) -> "Result":
        """With three or more classes: one class's networks and predictions, for the plots."""
        parts = by_class(self)
        if str(name) not in parts:
            raise InputError(f"No class {name!r} has networks of its own in this result.")
        return parts[str(name)]

    def summary(self) -> str:
        """The finding, the main scores, the checks and the claims, as plain text."""
        return report.summary_text(self)

    __repr__ = summary

    def _repr_html_(self) -> str:
        return report.summary_html(self)


@dataclass(frozen=True, repr=False, eq=False)
class SharedModel(Result):
    """What `export_model` wrote: the `model` and its `atlas`, with empty tables."""

    card: str = ""

    def summary(self) -> str:
        return "\n".join(map(printable, self.card.splitlines()))

    __repr__ = summary

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.card)}</pre>"

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError("This is a model without its results. Apply it to new subjects.")

    save = report = export = export_model = with_labels = _refuse


class ManyResults(ManyFindings, Mapping[str, Result]):
    """What `analyze_many` found: the `table`, and each target's `Result` by its name."""

    def __getitem__(self, target: str) -> Result:
        if target in self.failed:
            raise KeyError(f"{target} was not analysed. {self.failed[target]}")
        return Result(**vars(self.findings(target)))

    def __iter__(self) -> Iterator[str]:
        return iter(self.analysed)

    def __len__(self) -> int:
        return len(self.analysed)

    def save(
        self,
        folder: PathOrText,
        *,
        overwrite: bool = False,
        model: bool = True,
        report: bool = True,
    ) -> None:
        """Write the overview, and a folder for each target. See `Result.save`."""
        with staged_many(self, Path(folder), in_words, overwrite=overwrite, model=model) as staging:
            if report:
                write_reports(self, staging, subfolders(self))

    def with_labels(self, labels: Mapping[str, str]) -> Self:
        """A copy whose targets' reports use these names. See `Result.with_labels`."""
        check_labels(labels, (column for own in self.values() for column in columns_of(own)))
        return self.changed(lambda findings: with_labels(findings, labels))

    def summary(self) -> str:
        """The finding and the table, as plain text."""
        return overview_text(self)

    __repr__ = summary


def analyze(
    connectomes: ConnectomesLike,
    target: Values,
    covariates: Values | None = None,
    groups: Values | None = None,
    strata: Values | None = None,
    *,
    event: Values | None = None,
    annotations: Values | None = None,
    also_predict: Values | None = None,
    test_connectomes: ConnectomesLike | None = None,
    atlas: AtlasLike | None = None,
    progress: Progress | None = None,
    checkpoint: PathOrText | None = None,
    client: "Client | None" = None,
    **options: object,
) -> Result:
    """Run a cross-validated, permutation-tested and audited CPM analysis.

    Pandas inputs that carry subject labels are matched by label. Nothing is written to disk,
    unless `checkpoint` is given. A damaged connectome stops the analysis before it starts, and
    outlying and duplicate ones are named on the logger `cpmkit`.

    Parameters
    ----------
    connectomes : array, DataFrame, list of matrices, or dict of these
        Subjects × nodes × nodes, nodes × nodes × subjects, or subjects × edges. A dict names
        several connectomes of the same people.
    target : array or Series
        Two distinct values of any type make it a classification, and so do more in text.
    covariates : array or DataFrame, optional
        Confounds to control for. Text columns are categories.
    groups : array or Series, optional
        Families, or one person's sessions. A group is never split between training and test.
    strata : array or Series, optional
        Sites. Folds spread them evenly, and permutations stay inside them.
    event : array or Series, optional
        Makes the target a time: 1 for those who had the event then, and 0 for the censored.
    annotations : DataFrame, optional
        More columns, to break the errors down by and to spot families that the splits ignore.
    also_predict : Series or DataFrame, optional
        Other measures to relate the held-out predictions to, in `result.transfer`.
    test_connectomes : optional
        Another scan of the same people, from which each fold also predicts those it held out.
    atlas : name, path or DataFrame, optional
        The nodes' names, positions and networks.
    progress : callable, optional
        Called with ``(stage, done, total, seconds_left)``.
    checkpoint : path, optional
        A folder for finished permutations. The same call resumes from it.
    client : dask.distributed.Client, optional
        Runs the permutations on a cluster.
    **options
        Any field of `cpmkit.Options`.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        A ValueError that names the cause and the remedy.
    """
    settings = Options.from_mapping(options)
    if target is None:
        raise InputError("analyze needs a target. To predict without one, use a model's predict.")
    regions = None if atlas is None else io.load_atlas(atlas)
    data = as_connectomes(connectomes, settings)
    columns = (target, covariates, groups, strata, annotations)
    study = build_study(data, *columns, settings, also_predict=also_predict, event=event)
    scans = None if test_connectomes is None else as_connectomes(test_connectomes, settings)
    transfer = Transfer.of(study, scans)
    findings = run_analysis(
        study,
        settings,
        atlas=regions,
        progress=progress,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        client=client,
    )
    return Result(**vars(transfer.added_to(findings, settings)))


def analyze_many(
    connectomes: ConnectomesLike,
    targets: pd.DataFrame,
    covariates: Values | None = None,
    groups: Values | None = None,
    strata: Values | None = None,
    *,
    event: pd.DataFrame | None = None,
    annotations: Values | None = None,
    also_predict: Values | None = None,
    test_connectomes: ConnectomesLike | None = None,
    atlas: AtlasLike | None = None,
    progress: Progress | None = None,
    checkpoint: PathOrText | None = None,
    client: "Client | None" = None,
    **options: object,
) -> ManyResults:
    """Analyse each column of `targets` in the same folds, and correct for their number.

    The targets may be of different kinds, and lack different subjects. One that cannot be analysed
    is named in `failed`, and the others go on. `event` has a column, of the same name, for each
    target that is a time. The other arguments are those of `analyze`.
    """
    settings = Options.from_mapping(options)
    if not isinstance(targets, pd.DataFrame) or targets.columns.empty:
        raise InputError("analyze_many needs a DataFrame with a column for each target.")
    regions = None if atlas is None else io.load_atlas(atlas)
    data = as_connectomes(connectomes, settings)
    scans = None if test_connectomes is None else as_connectomes(test_connectomes, settings)
    others = (covariates, groups, strata, annotations)
    findings = run_many(
        build_studies(data, targets, others, settings, also_predict, event),
        test_connectomes=scans,
        atlas=regions,
        progress=progress,
        checkpoint=None if checkpoint is None else Path(checkpoint),
        client=client,
    )
    return ManyResults(**vars(findings))


def apply(
    model: Result | Model | tuple[Values | None, Values | None],
    connectomes: ConnectomesLike,
    target: Values | None = None,
    covariates: Values | None = None,
    groups: Values | None = None,
    strata: Values | None = None,
    *,
    event: Values | None = None,
    annotations: Values | None = None,
    atlas: AtlasLike | None = None,
    progress: Progress | None = None,
    new_cohort: bool = False,
    same_target: bool = False,
    **options: object,
) -> Result:
    """Predict a new cohort with a fixed model and, given a target, score and test it.

    Parameters
    ----------
    model : Result, Model, or (positive mask, negative mask)
        Masks are nodes × nodes, one entry per edge, or None for a network that the model lacks.
        They have no slopes, so their prediction is the positive less the negative strength,
        scored by correlation or AUC only.
    connectomes, target, groups, strata, event, annotations, atlas, progress
        As for `analyze`. Nodes are matched to the model's by label, where both have labels.
    covariates : array or DataFrame, optional
        Those that the model was fitted with. The test also controls for any further columns.
    new_cohort : bool
        State that none of these people trained the model. Needed for masks that cpmkit did not
        export, and where two cohorts happen to use the same IDs.
    same_target : bool
        State that the target is the training target under another name. Otherwise a target of
        another name gets correlations only, and a two-sided test.
    **options
        Those that concern reading and testing: `edge_order`, `diagonal`, `asymmetric`, `fisher_z`
        and `missing_covariates` (as in training, unless given), `categorical`, `splines`,
        `positive_class`, `exclude`, `keep_damaged`, `n_permutations`, `null`, `audit`,
        `random_state`, `n_jobs`, `max_memory` and `batch_size`.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        A ValueError that names the cause and the remedy.
    """
    check_option_names(options)
    check_inputs = watch_file(connectomes)
    regions = None if atlas is None else io.load_atlas(atlas)
    columns = (target, covariates, groups, strata, annotations)
    cohort = Cohort(connectomes, *columns, is_new=new_cohort, same_target=same_target, event=event)
    if regions is None and isinstance(model, Result) and model.atlas and model.model:
        regions = replace(model.atlas, fitted_to=model.model.layout.node_names)
    if isinstance(model, Result | Model):
        application = apply_model(model, cohort, options)
    else:
        application = apply_masks(model, cohort, options)
    findings = validate_externally(application, regions, progress)
    if isinstance(model, Result):
        findings = with_labels(findings, model.record.labels)
    check_inputs()
    return Result(**vars(findings))


def load(folder: PathOrText) -> Result | ManyResults:
    """Open results that `save` or the command line wrote, or a model from `export_model`."""
    return (
        ManyResults(**vars(read_many(Path(folder)))) if is_many(Path(folder)) else load_one(folder)
    )


def load_one(folder: PathOrText) -> Result:
    if is_many(Path(folder)):
        raise InputError(
            f"{folder} holds several targets. Name the folder of one, in {Path(folder, 'targets')}."
        )
    if is_shared_model(Path(folder)):
        findings, card = read_shared_model(Path(folder))
        return SharedModel(**vars(findings), card=card)
    return Result(**vars(read_findings(Path(folder))))
