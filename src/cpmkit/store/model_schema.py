"""A model as a document of plain values and arrays. docs/outputs.md explains each name.

The saved names are the format, and outlive the classes: after a refactoring, change only the
code's side here. Reading builds nothing but what this module names.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from cpmkit.analysis.model import Model
from cpmkit.analysis.model_signatures import Signatures
from cpmkit.data.covariates import Covariates
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError
from cpmkit.kernels.design import Encoder
from cpmkit.kernels.edge_sets import SIGNS, EdgeSets, spans_of
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.cpm.learners import Additive, Constant, LearnedModels, Trees
from cpmkit.methods.cpm.ridge import AllEdgeModels, RidgeModels
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import LinearModels, Variant
from cpmkit.targets import KINDS, kind_named
from cpmkit.transforms.harmonize import Harmonizer
from cpmkit.transforms.spectral import Spectral

Document = dict[str, Any]


class Part:
    """A class, the saved names that are also its attributes, and others as `saved="attribute"`."""

    def __init__(self, build: type, shared: str, **renamed: str) -> None:
        self.build, self.attributes = build, {name: name for name in shared.split()} | renamed


PARTS = {
    "edges": Part(
        Layout,
        "n_edges n_nodes order node_names feature_names from_table",
        connectomes="connectome_names",
    ),
    "signatures": Part(Signatures, "bands ids", connectomes="hashes"),
    "design": Part(Encoder, "levels knots fill whitening", means="mean", scales="scale"),
    "variant": Part(Variant, "model network"),
    # Edge transforms
    "spectral": Part(Spectral, "function shrinkage n_nodes order"),
    "combat": Part(
        Harmonizer,
        "sites weights kept",
        design="encoder",
        means="mean",
        shifts="shift",
        scales="scale",
    ),
    # Learners
    "linear": Part(LinearModels, "slopes", design_weights="weights"),
    "ridge": Part(RidgeModels, "", weights="edge_weights", design_weights="weights"),
    "all_edges": Part(AllEdgeModels, "", weights="edge_weights", design_weights="weights"),
    "nonlinear": Part(LearnedModels, "", inputs="used", fits="learners"),
    "constant": Part(Constant, "value"),
    "trees": Part(Trees, "roots children feature threshold value"),
    "additive": Part(Additive, "smooth knots weights intercept"),
}


def save_part(value: object) -> Any:
    for kind, part in PARTS.items():
        if isinstance(value, part.build):
            saved = {name: save_part(getattr(value, own)) for name, own in part.attributes.items()}
            return {"kind": kind, **saved}
    if isinstance(value, list | tuple):
        return [save_part(item) for item in value]
    if value is None or isinstance(value, np.ndarray | np.generic | str | int | float):
        return value
    raise InputError(
        "This model holds your own estimator or aggregate function, which only pickle could "
        "store. Save the rest with save(folder, model=False), or use built-in ones."
    )


def load_part(saved: Any) -> Any:
    if isinstance(saved, dict):
        part = PARTS[known_kind(saved, "part of a model", PARTS)]
        return part.build(**{own: load_part(saved[name]) for name, own in part.attributes.items()})
    return tuple(map(load_part, saved)) if isinstance(saved, list) else saved


def known_kind(saved: Document, what: str, kinds: Collection[str]) -> str:
    if saved["kind"] not in kinds:
        raise InputError(
            f"This cpmkit does not know the saved {what} of kind {saved['kind']!r}. Upgrade cpmkit."
        )
    return str(saved["kind"])


def model_document(model: Model) -> Document:
    """Refuses a model that only pickle could store."""
    predictor, covariates = model.predictor, model.covariates
    return {
        "target": {"name": model.target, "kind": model.kind.name, "classes": model.classes},
        "n_subjects": model.n_subjects,
        "options": model.options,
        "edges": save_part(model.layout),
        "covariates": {
            "names": covariates.names,
            "levels": covariates.levels,
            "splines": covariates.splines,
        },
        "design": save_part(predictor.encoder),
        "sites": model.site_names,
        "transforms": save_part(predictor.transforms),
        "variants": save_part(predictor.variants),
        "baseline": predictor.baseline,
        "method": _save_cpm(predictor),
        "signatures": save_part(model.signatures),
    }


def read_model(saved: Document) -> Model:
    target = saved["target"]
    known_kind(target, "target", [kind.name for kind in KINDS])
    known_kind(saved["method"], "method", ["cpm"])
    names, levels, splines = (
        load_part(saved["covariates"][key]) for key in ("names", "levels", "splines")
    )
    return Model(
        predictor=_load_cpm(saved),
        layout=load_part(saved["edges"]),
        covariates=Covariates(np.empty((0, len(names))), names, levels, splines),
        kind=kind_named(target["kind"], target["classes"]),
        site_names=tuple(saved["sites"]),
        n_subjects=saved["n_subjects"],
        options=saved["options"],
        signatures=load_part(saved["signatures"]),
        target=target["name"],
    )


def _save_cpm(predictor: Predictor) -> Document:
    networks = predictor.networks
    return {
        "kind": "cpm",
        "means": networks.mean,
        "sds": networks.sd,
        "standardize": networks.standardize,
        "networks": [
            {sign: networks.selected.members(output, index) for index, sign in enumerate(SIGNS)}
            for output in range(networks.selected.shape[0])
        ],
        "aggregate": save_part(networks.aggregate),
        "adjustment": networks.adjustment,
        "learner": save_part(predictor.learner),
        "shrinkage": predictor.shrinkage,
    }


def _load_cpm(saved: Document) -> Predictor:
    method = saved["method"]
    edges = [networks[sign] for networks in method["networks"] for sign in SIGNS]
    sizes = np.reshape([len(each) for each in edges], (-1, len(SIGNS)))
    return Predictor(
        transforms=load_part(saved["transforms"]),
        encoder=load_part(saved["design"]),
        networks=Networks(
            selected=EdgeSets(np.concatenate(edges), spans_of(sizes)),
            mean=method["means"],
            sd=method["sds"],
            standardize=method["standardize"],
            aggregate=method["aggregate"],
            adjustment=method["adjustment"],
        ),
        learner=load_part(method["learner"]),
        variants=load_part(saved["variants"]),
        baseline=saved["baseline"],
        shrinkage=method["shrinkage"],
    )
