"""A model as a document of plain values and arrays. docs/outputs.md explains each name.

The saved names are the format, and outlive the classes: after a refactoring, change only the
code's side here. Reading builds nothing but what this module names.
"""

from collections.abc import Collection
from typing import Any, Generic, TypeVar

import numpy as np

from cpmkit.analysis.model import Model
from cpmkit.analysis.model_signatures import Signatures
from cpmkit.data.covariates import Covariates
from cpmkit.data.layout import Layout
from cpmkit.errors import InputError
from cpmkit.kernels.design import Encoder
from cpmkit.kernels.edge_sets import SIGNS, EdgeSets, spans_of
from cpmkit.kernels.sample import EdgeTransform
from cpmkit.methods.cpm.fitting import Predictor
from cpmkit.methods.cpm.learners import Additive, Constant, LearnedModels, Trees
from cpmkit.methods.cpm.ridge import RidgeModels
from cpmkit.methods.cpm.strengths import Networks
from cpmkit.methods.linear import LinearModels, Variant
from cpmkit.targets import KINDS, kind_named
from cpmkit.transforms.harmonize import Harmonizer

Document = dict[str, Any]
Part = TypeVar("Part")

NEEDS_PICKLE = (
    "This model holds your own estimator or aggregate function, which only pickle could "
    "store. Save the rest with save(folder, model=False), or use built-in ones."
)


class Names(Generic[Part]):
    """How a part is saved: the names that its class shares, and others as `saved="attribute"`."""

    def __init__(self, build: type[Part], *shared: str, **renamed: str) -> None:
        self.build, self.attributes = build, {name: name for name in shared} | renamed

    def save(self, part: Part) -> Document:
        return {name: getattr(part, attribute) for name, attribute in self.attributes.items()}

    def load(self, saved: Document, **others: object) -> Part:
        values = {attribute: _frozen(saved[name]) for name, attribute in self.attributes.items()}
        return self.build(**values, **others)


EDGES = Names(
    Layout, "n_edges", "n_nodes", "order", "node_names", "feature_names", "from_table",
    connectomes="connectome_names",
)  # fmt: skip
SIGNATURES = Names(Signatures, "bands", "ids", connectomes="hashes")
DESIGN = Names(Encoder, "levels", "knots", "fill", "whitening", means="mean", scales="scale")
COMBAT = Names(Harmonizer, "sites", "weights", "kept", means="mean", shifts="shift", scales="scale")
FITS: dict[str, Names[Any]] = {
    "constant": Names(Constant, "value"),
    "trees": Names(
        Trees, "roots", "children", features="feature", thresholds="threshold", values="value"
    ),
    "additive": Names(Additive, "smooth", "knots", "weights", "intercept"),
}


def known_kind(saved: Document, what: str, kinds: Collection[str]) -> str:
    if saved["kind"] not in kinds:
        raise InputError(
            f"This cpmkit does not know the saved {what} of kind {saved['kind']!r}. Upgrade cpmkit."
        )
    return str(saved["kind"])


def model_document(model: Model) -> Document:
    """Refuses a model that only pickle could store."""
    predictor, covariates = model.predictor, model.covariates
    codings = zip(covariates.names, covariates.levels, covariates.splines, strict=True)
    return {
        "target": {
            "name": model.target,
            "kind": model.kind.name,
            "classes": model.classes,
        },
        "n_subjects": model.n_subjects,
        "options": model.options,
        "edges": EDGES.save(model.layout),
        "covariates": [{"name": n, "levels": levels, "spline": s} for n, levels, s in codings],
        "design": DESIGN.save(predictor.encoder),
        "sites": model.site_names,
        "transforms": [_save_transform(each) for each in predictor.transforms],
        "variants": [{"model": v.model, "network": v.network} for v in predictor.variants],
        "baseline": predictor.baseline,
        "method": _save_cpm(predictor),
        "signatures": SIGNATURES.save(model.signatures),
    }


def read_model(saved: Document) -> Model:
    target, method, codings = saved["target"], saved["method"], saved["covariates"]
    known_kind(target, "target", [kind.name for kind in KINDS])
    known_kind(method, "method", ["cpm"])
    return Model(
        predictor=Predictor(
            transforms=tuple(map(_load_transform, saved["transforms"])),
            encoder=DESIGN.load(saved["design"]),
            networks=_load_networks(method),
            learner=_load_learner(method["learner"]),
            variants=tuple(Variant(v["model"], v["network"]) for v in saved["variants"]),
            baseline=saved["baseline"],
            shrinkage=method["shrinkage"],
        ),
        layout=EDGES.load(saved["edges"]),
        covariates=Covariates(
            values=np.empty((0, len(codings))),
            names=tuple(coding["name"] for coding in codings),
            levels=tuple(_frozen(coding["levels"]) for coding in codings),
            splines=tuple(coding["spline"] for coding in codings),
        ),
        kind=kind_named(target["kind"], target["classes"]),
        site_names=tuple(saved["sites"]),
        n_subjects=saved["n_subjects"],
        options=saved["options"],
        signatures=SIGNATURES.load(saved["signatures"]),
        target=target["name"],
    )


def _save_transform(combat: EdgeTransform) -> Document:
    assert isinstance(combat, Harmonizer)
    return {"kind": "combat", "design": DESIGN.save(combat.encoder), **COMBAT.save(combat)}


def _load_transform(saved: Document) -> Harmonizer:
    known_kind(saved, "transform", ["combat"])
    return COMBAT.load(saved, encoder=DESIGN.load(saved["design"]))


def _save_cpm(predictor: Predictor) -> Document:
    networks = predictor.networks
    if callable(networks.aggregate):
        raise InputError(NEEDS_PICKLE)
    return {
        "kind": "cpm",
        "means": networks.mean,
        "sds": networks.sd,
        "standardize": networks.standardize,
        "networks": [
            {"sign": SIGNS[sign], "edges": networks.selected.members(output, sign)}
            for output, sign in np.ndindex(networks.selected.shape)
        ],
        "aggregate": networks.aggregate,
        "adjustment": networks.adjustment,
        "learner": _save_learner(predictor.learner),
        "shrinkage": predictor.shrinkage,
    }


def _load_networks(saved: Document) -> Networks:
    edges = [network["edges"] for network in saved["networks"]]
    sizes = np.reshape([len(each) for each in edges], (-1, len(SIGNS)))
    return Networks(
        selected=EdgeSets(np.concatenate(edges), spans_of(sizes)),
        mean=saved["means"],
        sd=saved["sds"],
        standardize=saved["standardize"],
        aggregate=saved["aggregate"],
        adjustment=saved["adjustment"],
    )


def _save_learner(models: LinearModels | RidgeModels | LearnedModels) -> Document:
    if isinstance(models, LinearModels):
        return {"kind": "linear", "slopes": models.slopes, "design_weights": models.weights}
    if isinstance(models, RidgeModels):
        return {"kind": "ridge", "weights": models.edge_weights, "design_weights": models.weights}
    fits = [[_save_fit(fit) for fit in outputs] for outputs in models.learners]
    return {"kind": "nonlinear", "inputs": models.used, "fits": fits}


def _load_learner(saved: Document) -> LinearModels | RidgeModels | LearnedModels:
    kind = known_kind(saved, "learner", ["linear", "ridge", "nonlinear"])
    if kind == "linear":
        return LinearModels(saved["slopes"], saved["design_weights"])
    if kind == "ridge":
        return RidgeModels(saved["weights"], saved["design_weights"])
    fits = [[_load_fit(fit) for fit in outputs] for outputs in saved["fits"]]
    return LearnedModels(fits, saved["inputs"])


def _save_fit(fit: object) -> Document:
    for kind, names in FITS.items():
        if isinstance(fit, names.build):
            return {"kind": kind, **names.save(fit)}
    raise InputError(NEEDS_PICKLE)


def _load_fit(saved: Document) -> Any:
    kind = known_kind(saved, "fit", FITS)
    return FITS[kind].load(saved)


def _frozen(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
