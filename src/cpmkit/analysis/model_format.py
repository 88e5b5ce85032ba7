"""A model's parts as JSON and named arrays. Reading one builds only the kinds listed here.

These kinds and their fields are part of the saved format: changing one takes a migration.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from cpmkit.analysis.model_signatures import Signatures
from cpmkit.data.covariates import Covariates
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError
from cpmkit.kernels.design import Encoder
from cpmkit.kernels.edge_sets import EdgeSets
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.cpm.learners import Additive, Constant, LearnedModels, Trees
from cpmkit.methods.cpm.ridge import RidgeModels
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import LinearModels, Variant
from cpmkit.transforms.harmonize import Harmonizer

KINDS: dict[str, type] = {
    "additive": Additive,
    "constant": Constant,
    "covariates": Covariates,
    "edge_sets": EdgeSets,
    "encoder": Encoder,
    "harmonizer": Harmonizer,
    "layout": Layout,
    "learned_models": LearnedModels,
    "linear_models": LinearModels,
    "networks": Networks,
    "predictor": Predictor,
    "ridge_models": RidgeModels,
    "signatures": Signatures,
    "trees": Trees,
    "variant": Variant,
}
NAMES = {kind: name for name, kind in KINDS.items()}


def encode(value: Any, path: str, arrays: dict[str, np.ndarray]) -> Any:
    """The value as JSON. Its arrays go into `arrays`, named by their path."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"kind": "array", "name": path}
    if type(value) in NAMES or isinstance(value, dict):
        if is_dataclass(value):
            parts = {field.name: getattr(value, field.name) for field in fields(value)}
        else:
            parts = value if isinstance(value, dict) else value._asdict()
        encoded = {name: encode(part, f"{path}.{name}", arrays) for name, part in parts.items()}
        return {"kind": NAMES.get(type(value), "mapping"), **encoded}
    if isinstance(value, list | tuple):
        return [encode(item, f"{path}.{index}", arrays) for index, item in enumerate(value)]
    raise InputError(
        "This model holds your own estimator or aggregate function, which only pickle could "
        "store. Save the rest with save(folder, model=False), or use built-in ones."
    )


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return tuple(decode(item, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if value["kind"] == "array":
        return arrays[value["name"]]
    parts = {name: decode(part, arrays) for name, part in value.items() if name != "kind"}
    return parts if value["kind"] == "mapping" else KINDS[value["kind"]](**parts)
