"""What a model or a pair of masks made of a new cohort, before anything is scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpmkit.analysis.model import Model
from cpmkit.data.layout import Layout
from cpmkit.methods.linear import Variant
from cpmkit.options import Options
from cpmkit.study.build import Study
from cpmkit.workflows.external.origin import Origin


@dataclass(frozen=True)
class Cohort:
    """The new subjects, as the user gave them."""

    connectomes: object
    target: object
    covariates: object
    groups: object
    strata: object
    annotations: object
    is_new: bool  # the user's word that none of these people trained the model
    same_target: bool  # and that the target is training's under another name
    event: object = None

    @property
    def columns(self) -> tuple[object, object, object, object, object]:
        return self.target, self.covariates, self.groups, self.strata, self.annotations


@dataclass(frozen=True)
class Application:
    study: Study  # its categories are the cohort's own, whatever training knew
    options: Options
    model: Model | None  # None for masks
    layout: Layout  # of `signs`
    signs: np.ndarray  # rows × edges: 1 in the positive network, −1 in the negative, else 0
    variants: tuple[Variant, ...]
    strengths: np.ndarray  # rows × sign × subjects
    predictions: np.ndarray  # variants × rows × subjects
    notes: list[str]
    origin: Origin | None  # None for masks that cpmkit did not export
    cohort: Cohort

    @cached_property
    def can_recognise_scans(self) -> bool:
        return self.origin is not None and self.origin.can_read(self.study.connectomes.layout)

    @cached_property
    def known_scans(self) -> np.ndarray:
        """Per subject, whether training had their connectome."""
        if self.origin is None or not self.can_recognise_scans:
            return np.zeros(len(self.study.rows), bool)
        return self.origin.recognise(self.study)

    @cached_property
    def shared_ids(self) -> np.ndarray:
        """Per subject, whether training had their ID."""
        if self.origin is None:
            return np.zeros(len(self.study.rows), bool)
        return self.origin.signatures.knows_ids(self.study.subjects)

    @property
    def overlap(self) -> np.ndarray:
        """Per subject, whether they count as trained on. The user's word outweighs an ID only."""
        return self.known_scans if self.cohort.is_new else self.known_scans | self.shared_ids

    @property
    def trained_target(self) -> str | None:
        """The name of training's target, where this cohort has another."""
        if self.origin is None or self.cohort.same_target:
            return None
        return self.origin.target if self.origin.has_other_target(self.study.target_name) else None

    @property
    def has_scale(self) -> bool:
        """Whether the predictions are in the target's units."""
        return self.model is not None and self.trained_target is None
