"""What a linear model makes of each edge: its weight, and its Haufe pattern."""

import numpy as np

from cpmkit.kernels.sample import Sample
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.cpm.ridge import AllEdgeModels, RidgeModels
from cpmkit.methods.linear import CONNECTOME, LinearModels
from cpmkit.methods.subject_kernels import combine
from cpmkit.transforms import apply_transforms


def edge_weights(predictor: Predictor) -> np.ndarray | None:
    """What a unit of each edge adds to the `connectome` model, on the scale where terms add up.

    None unless the model is linear in the edges, and makes one prediction per subject.
    """
    learner, networks = predictor.learner, predictor.networks
    if len(predictor.baseline) > 1 or callable(networks.aggregate):
        return None
    index, [sizes] = predictor.variants.index(CONNECTOME), networks.selected.sizes
    if isinstance(learner, AllEdgeModels):
        return learner.edge_weights[index, 0]
    if isinstance(learner, RidgeModels):
        own = learner.edge_weights[0][index]
    elif isinstance(learner, LinearModels):
        divisors = np.maximum(sizes, 1) if networks.aggregate == "mean" else 1
        own = np.repeat(learner.slopes[index, 0] / divisors, sizes)
    else:
        return None
    weights = np.zeros(len(networks.mean))
    weights[np.concatenate([networks.selected.members(0, sign) for sign in range(2)])] = own
    if networks.standardize:
        weights /= np.where(networks.sd > 0, networks.sd, np.inf)
    return weights if predictor.shrinkage is None else weights * predictor.shrinkage[index, 0]


def haufe_patterns(sample: Sample, mean: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """… × edges: their covariances with predictions (… × subjects). `mean` is theirs."""
    linear = sample.kind.to_linear(predictions)
    linear = linear - linear[..., :1]  # so that a constant prediction gives exactly 0
    centred = linear - linear.mean(axis=-1, keepdims=True)
    return combine(sample, mean, centred / (sample.n_subjects - 1))


def weight_columns(predictor: Predictor, trained_on: Sample) -> dict[str, np.ndarray]:
    """Those of edges.tsv."""
    networks, weights = predictor.networks, edge_weights(predictor)
    if weights is None:
        return dict.fromkeys(("weight", "haufe"), np.full(len(networks.mean), np.nan))
    sample = apply_transforms(trained_on, predictor.transforms)
    predictions = predictor.predict(sample)[1][predictor.variants.index(CONNECTOME), 0]
    return {"weight": weights, "haufe": haufe_patterns(sample, networks.mean, predictions)}
