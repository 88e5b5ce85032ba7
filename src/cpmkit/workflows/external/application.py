"""What a model or a pair of masks made of a new cohort, before anything is scored."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cpmkit.analysis.model import Model
from cpmkit.data.layout import Layout
from cpmkit.methods.linear import Variant
from cpmkit.study.build import Study
from cpmkit.workflows.external.origin import Origin


@dataclass(frozen=True)
class Application:
    study: Study  # its categories are the cohort's own, whatever training knew
    model: Model | None  # None for masks
    layout: Layout  # of `signs`
    signs: np.ndarray  # per edge: 1 in the positive network, −1 in the negative, else 0
    variants: tuple[Variant, ...]
    strengths: np.ndarray  # sign × subjects
    predictions: np.ndarray  # variants × subjects
    notes: list[str]
    origin: Origin | None  # None for masks that cpmkit did not export
    new_cohort: bool  # the user's word that none of these people trained it
    same_target: bool  # and that the target is training's under another name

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
        return self.known_scans if self.new_cohort else self.known_scans | self.shared_ids

    @property
    def trained_target(self) -> str | None:
        """The name of training's target, where this cohort has another."""
        if self.origin is None or self.same_target:
            return None
        return self.origin.target if self.origin.has_other_target(self.study.target_name) else None

    @property
    def has_scale(self) -> bool:
        """Whether the predictions are in the target's units."""
        return self.model is not None and self.trained_target is None
