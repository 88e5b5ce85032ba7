"""Which null a study gets."""

import numpy as np

from cpmkit.kernels.sample import Sample
from cpmkit.nulls.draws import Null, Shuffles
from cpmkit.options import Options

__all__ = ["Null", "Shuffles", "null_of"]


def null_of(sample: Sample, target: np.ndarray, options: Options, refitted: bool = True) -> Null:
    """`refitted` says whether a model is trained on each draw, or only scored against it."""
    if options.null == "shuffle":
        return Shuffles(sample, target, options.random_state)
    return sample.kind.null(sample, target, options.random_state, refitted)
