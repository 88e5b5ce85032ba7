"""Which null a study gets."""

import numpy as np

from cpmkit.kernels.sample import Sample
from cpmkit.nulls.conditional_permutations import ConditionalPermutations
from cpmkit.nulls.draws import Null, Shuffles
from cpmkit.nulls.wild_bootstrap import WildBootstrap
from cpmkit.options import Options

__all__ = ["Null", "Shuffles", "null_of"]


def null_of(sample: Sample, target: np.ndarray, options: Options, refitted: bool = True) -> Null:
    """`refitted` says whether a model is trained on each draw, or only scored against it."""
    seed = options.random_state
    if options.null == "shuffle" or (sample.classify and not sample.has_covariates):
        return Shuffles(sample, target, seed)
    if sample.classify:
        return ConditionalPermutations(sample, target, seed)
    return WildBootstrap(sample, target, seed, refitted)
