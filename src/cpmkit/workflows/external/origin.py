"""What is known of the sample that a model or a pair of masks was trained on."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from cpmkit.analysis.model import Model
from cpmkit.analysis.model_signatures import Signatures
from cpmkit.data.alignment import matching_columns
from cpmkit.data.connectomes import align
from cpmkit.data.layout import Layout
from cpmkit.data.names import name_key
from cpmkit.errors import InputError
from cpmkit.options import TRANSFORM_OPTIONS
from cpmkit.study.build import Study
from cpmkit.study.sample import sample_of

UNNAMED = ("", "target")


@dataclass(frozen=True)
class Origin:
    layout: Layout
    signatures: Signatures
    target: str | None
    transform: dict[str, object] = field(default_factory=dict)  # its options, if there was one

    @classmethod
    def of(cls, model: Model) -> Self:
        names = TRANSFORM_OPTIONS if model.options.get("transform") else ()
        transform = {name: model.options[name] for name in names}
        return cls(model.layout, model.signatures, model.target, transform)

    def can_read(self, layout: Layout) -> bool:
        """Masks, unlike a model, also apply to connectomes with other edges than training had."""
        try:
            matching_columns(layout, self.layout, "the new connectomes", "the training sample")
        except InputError:
            return False
        return True

    def recognise(self, study: Study) -> np.ndarray:
        """For each subject, whether training had their connectome."""
        sample = replace(sample_of(study), values=align(study.connectomes, self.layout))
        return self.signatures.recognise(sample)

    def has_other_target(self, name: str) -> bool:
        """Only two different names are evidence of two targets."""
        known, new = name_key(self.target or ""), name_key(name)
        return known != new and known not in UNNAMED and new not in UNNAMED
