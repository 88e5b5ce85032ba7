"""The final model, which predicts new people."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cpmkit.analysis.model_likeness import compare_with_training
from cpmkit.analysis.model_signatures import Signatures
from cpmkit.analysis.record import options_as_json
from cpmkit.data.connectomes import align, as_connectomes
from cpmkit.data.covariates import Covariates, site_column
from cpmkit.data.given import ConnectomesLike, Values
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError, some, suggest
from cpmkit.kernels.parallel import threads
from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.linear import COVARIATES, Variant
from cpmkit.options import READING_OPTIONS, TRANSFORM_OPTIONS, Options
from cpmkit.study.build import NO_ROW, Study, build_study
from cpmkit.study.sample import sample_of
from cpmkit.targets import Label, Target
from cpmkit.transforms import apply_transforms


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A model fitted on a whole study. Of its subjects it keeps one-way signatures, and no data.

    Attributes
    ----------
    layout : Layout
        The nodes and the order of the edges that it takes.
    classes : tuple or None
        If it classifies: the negative and the positive class, or all of three or more.
    n_subjects : int
        How many it was fitted on.
    options : dict
        The options that it was fitted with, as in run.json.
    target : str or None
        The name of what it predicts.
    """

    predictor: Predictor
    layout: Layout
    covariates: Covariates  # their coding, without any rows
    kind: Target
    site_names: tuple[str, ...]
    n_subjects: int
    options: dict[str, Any]
    signatures: Signatures
    target: str | None

    @classmethod
    def of(cls, predictor: Predictor, study: Study, options: Options) -> Self:
        return cls(
            predictor,
            study.connectomes.layout,
            replace(study.covariates, values=study.covariates.values[:0].copy()),
            study.kind,
            study.site_names,
            len(study.rows),
            options_as_json(vars(options)),
            Signatures.of(sample_of(study), predictor.networks.mean, study.subjects),
            study.target_name,
        )

    @property
    def classes(self) -> tuple[Label, ...] | None:
        return self.kind.classes

    @property
    def positive_edges(self) -> np.ndarray:
        """Indices of the positive network's edges, from 0. With several classes, of any class."""
        return np.unique(self.predictor.networks.selected[:, 0].compact().edges)

    @property
    def negative_edges(self) -> np.ndarray:
        """Indices of the negative network's edges, from 0. With several classes, of any class."""
        return np.unique(self.predictor.networks.selected[:, 1].compact().edges)

    def predict(
        self,
        connectomes: ConnectomesLike,
        covariates: Values | None = None,
        *,
        strata: Values | None = None,
        model: str | None = None,
        network: str = "both",
        **reading: str | bool | None,
    ) -> np.ndarray:
        """Predict new subjects.

        Parameters
        ----------
        connectomes
            In any shape that `analyze` takes. Missing edges take their training means.
        covariates
            Those that the model was fitted with, in a row for each subject. Missing values take
            their training means.
        strata
            The sites, for a model fitted with ``harmonize="strata"``.
        model : {"full", "connectome", "covariates"}
            By default `full` if there are covariates, else `connectome`.
        network : {"both", "positive", "negative"}
        **reading
            `edge_order`, `diagonal`, `asymmetric`, `fisher_z` or `edge_values`, where they differ
            from training.

        Returns
        -------
        ndarray
            One value per connectome; the positive class's probability when classifying. NaN for a
            subject who lacks more than half of the edges. Three or more classes give subjects ×
            `classes`, and a time to an event gives the log of the relative hazard.
        """
        variants = self.predictor.variants
        model = model or variants[-1].model
        variant = COVARIATES if model == "covariates" else Variant(model, network)
        if variant not in variants:
            known = ["/".join(known) for known in variants]
            raise InputError(
                f"There is no model {model}/{network}. {suggest('/'.join(variant), known)}"
            )
        if covariates is not None and not self.covariates.names:
            raise InputError("The model was fitted without covariates. Leave them out.")
        if name := min(reading.keys() - READING_OPTIONS, default=None):
            raise InputError(f"predict takes no {name!r}. {suggest(name, READING_OPTIONS)}")
        options = self.options_for_new_data(reading | {"missing_covariates": "impute"})
        data = as_connectomes(connectomes, options)
        study = build_study(
            data, None, covariates, None, strata, None, options, trained=self.covariates
        )
        for what in ("covariates", "strata"):
            lacking = study.excluded.loc[study.excluded["reason"] == NO_ROW.format(what), "subject"]
            if len(lacking):
                raise InputError(
                    f"{len(lacking):,} of {len(data.values):,} subjects have no row in the {what} "
                    f"({some(lacking, 3)}). Give each a row, or leave out their connectomes."
                )
        with threads(None):
            sample, notes = self.admit(study)
        for note in notes:
            warnings.warn(note, stacklevel=2)
        with threads(None):
            predictions = self.predictor.predict(sample)[1]
        predicted = np.full((len(data.values), self.kind.width), np.nan)
        predicted[study.rows] = predictions[variants.index(variant)].T
        return predicted if self.kind.width > 1 else predicted[:, 0]

    def options_for_new_data(self, given: Mapping[str, object]) -> Options:
        """New data are read as the training data were, unless `given` says otherwise."""
        names = (*READING_OPTIONS, *TRANSFORM_OPTIONS, "missing_covariates", "target_type")
        inherited = {name: self.options.get(name, getattr(Options, name)) for name in names}
        if changed := [n for n in TRANSFORM_OPTIONS if given.get(n, inherited[n]) != inherited[n]]:
            name = changed[0]
            raise InputError(f"The model was fitted with {name}={inherited[name]!r}. Drop {name}.")
        trained = Options(harmonize=self.options["harmonize"])
        harmonize = site_column(trained, self.covariates.names) or trained.harmonize
        return Options.from_mapping({**inherited, **given, "harmonize": harmonize})

    def admit(self, study: Study) -> tuple[Sample, list[str]]:
        """A new cohort numbered like the model's, and doubts about its connectomes.

        The study's first covariates are the model's, in its coding. The edges go through those
        transforms that need no other subject, since the model remembers nothing earlier of them.
        """
        sites = study.sites
        if sites is not None:
            known = {name: code for code, name in enumerate(self.site_names)}
            sites = np.array([known.get(name, -1) for name in study.site_names])[sites]
        covariates = study.covariates.values[:, : len(self.covariates.names)]
        sample = Sample(
            align(study.connectomes, self.layout),
            study.rows,
            replace(self.covariates, values=covariates),
            self.kind,
            sites=sites,
            edge_values=study.connectomes.edge_values,
            ids=study.subjects,
        )
        sample = apply_transforms(sample, [t for t in self.predictor.transforms if not t.learns])
        from_table = self.layout.from_table or study.connectomes.layout.from_table
        doubts = compare_with_training(
            sample, self.layout, self.predictor.networks, self.n_subjects, from_table
        )
        return sample, list(doubts)

    def __repr__(self) -> str:
        used = f"{len(self.positive_edges)} positive and {len(self.negative_edges)} negative of"
        return (
            f"<cpmkit.Model: {used if self.predictor.selects_edges else 'weights on all'} "
            f"{self.layout.n_edges} edges, {len(self.covariates.names)} covariates>"
        )
