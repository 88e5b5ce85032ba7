"""What is done to the edges before a method sees them. A new step is an entry in `TRANSFORMS`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cpmkit.kernels.sample import EdgeTransform, Sample
from cpmkit.options import Options
from cpmkit.transforms.harmonize import Harmonizer
from cpmkit.transforms.spectral import Spectral

# In the order in which they act. Those that need no other subject come first.
TRANSFORMS: tuple[type[EdgeTransform], ...] = (Spectral, Harmonizer)


def transforms_learn(options: Options) -> bool:
    """Whether each training set has edges of its own."""
    return any(step.learns and step.is_wanted(options) for step in TRANSFORMS)


def fit_transforms(sample: Sample, train: np.ndarray | None, options: Options) -> Sample:
    """The sample after the steps that it still lacks. Without `train`, those per subject only."""
    wanted = [step for step in TRANSFORMS if step.is_wanted(options)]
    for step in wanted[len(sample.transforms) :]:
        if train is None and step.learns:
            break
        fitted = step.fit(sample, np.arange(0) if train is None else train, options)
        sample = apply_transforms(sample, (*sample.transforms, fitted))
    return sample


def apply_transforms(sample: Sample, fitted: Sequence[EdgeTransform]) -> Sample:
    """The sample after those of the fitted steps that it still lacks."""
    for step in fitted[len(sample.transforms) :]:
        sample = replace(step.transform(sample), transforms=(*sample.transforms, step))
    return sample
