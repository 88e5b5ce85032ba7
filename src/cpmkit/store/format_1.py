"""The one migration from format 1, which cpmkit 0.1.0 wrote."""

from typing import Any

import numpy as np
import pandas as pd

from cpmkit.analysis.model_signatures import hash_ids
from cpmkit.store.model_schema import Document

# Format 1 named a model's parts after the code's classes: each one's kind now, and its new names.
PARTS = {
    "layout": ("edges", {"connectome_names": "connectomes"}),
    "signatures": ("signatures", {"hashes": "connectomes"}),
    "encoder": ("design", {"mean": "means", "scale": "scales"}),
    "harmonizer": (
        "combat",
        {"encoder": "design", "mean": "means", "shift": "shifts", "scale": "scales"},
    ),
    "networks": ("cpm", {"mean": "means", "sd": "sds"}),
    "linear_models": ("linear", {"weights": "design_weights"}),
    "ridge_models": ("ridge", {"weights": "design_weights", "edge_weights": "weights"}),
    "learned_models": ("nonlinear", {"learners": "fits", "used": "inputs"}),
}


def upgrade(
    documents: dict[str, Document], tables: dict[str, pd.DataFrame]
) -> tuple[dict[str, Document], dict[str, pd.DataFrame]]:
    """A folder's content as format 2 has it. The documents hold their arrays."""
    run, subjects = documents["run.json"], tables["subjects"]
    # It took any target with over two values as a measurement, which a rating must now declare.
    is_rating = run["task"] == "regression" and 0 < subjects["observed"].nunique() <= 5
    target_type = "continuous" if is_rating else None
    added = {"target_type": target_type, "exclude": None, "keep_damaged": None}
    row_numbers = range(len(subjects) + len(tables["excluded"]))
    run = run | {
        "format_version": 2,
        "options": run["options"] | added,
        "has_ids": not subjects["subject"].isin(row_numbers).all(),
        "common_metric": _common_metric(run),
    }
    documents = documents | {"run.json": run}
    if "model.json" in documents:
        documents["model.json"] = _model(documents["model.json"], run, subjects, added)
    baseline = _baseline(tables, run, documents.get("model.json"))
    return documents, tables | {"predictions": tables["predictions"].assign(baseline=baseline)}


def _common_metric(run: Document) -> str | None:
    headline = run["headline"]
    if headline is None:
        return None
    if headline["model"] != "increment" or headline["metric"] == "log_loss":
        return str(headline["metric"])
    return "r" if run["task"] == "regression" else "roc_auc"


def _baseline(
    tables: dict[str, pd.DataFrame], run: Document, model: Document | None
) -> np.ndarray | float:
    """Each prediction's training mean. Known where a fold trained on everyone it did not test."""
    if run["kind"] == "external":
        return float(model["baseline"][0]) if model else np.nan
    fold, everyone = ["repeat", "fold"], tables["subjects"]["observed"]
    tested = tables["predictions"].groupby([*fold, "model", "network"])["observed"]
    n_others = len(everyone) - tested.transform("size")
    n_train = tables["fold_scores"].groupby(fold)["n_train"].first()
    known = n_others == tables["predictions"].join(n_train, on=fold)["n_train"]
    return ((everyone.sum() - tested.transform("sum")) / n_others).where(known).to_numpy()


def _model(old: Document, run: Document, subjects: pd.DataFrame, options: Document) -> Document:
    model = _renamed(old)
    predictor, method = model["predictor"], model["predictor"]["networks"]
    selected = method.pop("selected")
    positive, negative = (selected["edges"][start:stop] for start, stop in selected["spans"][0])
    # It knew neither its target's name nor the IDs, but the run that trained it does.
    trained_here = run["kind"] != "external"
    ids = subjects["subject"] if trained_here and run["has_ids"] else []
    return {
        "target": {
            "name": run["target"] if trained_here else None,
            "kind": "continuous" if model["classes"] is None else "binary",
            "classes": model["classes"],
        },
        "n_subjects": model["n_subjects"],
        "options": {k: v for k, v in model["options"].items() if k != "kind"} | options,
        "edges": model["layout"],
        "covariates": model["covariates"],
        "design": predictor["encoder"],
        "sites": model["site_names"],
        "transforms": [predictor["harmonizer"]] if predictor["harmonizer"] else [],
        "variants": predictor["variants"],
        "baseline": predictor["baseline"],
        "method": {
            **method,
            "networks": [{"positive": positive, "negative": negative}],
            "learner": predictor["models"],
            "shrinkage": predictor["shrinkage"],
        },
        "signatures": model["signatures"] | {"ids": hash_ids(np.array(ids, object))},
    }


def _renamed(part: Any) -> Any:
    if isinstance(part, list):
        return [_renamed(item) for item in part]
    if not isinstance(part, dict):
        return part
    kind, names = PARTS.get(part.get("kind", ""), (part.get("kind"), {}))
    return {names.get(name, name): _renamed(value) for name, value in part.items()} | {"kind": kind}
