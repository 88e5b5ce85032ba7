"""`cpmkit simulate`."""

import shlex
from collections.abc import Callable
from inspect import signature
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from cpmkit.cli.settings import Settings, flag
from cpmkit.cli.terminal import say
from cpmkit.errors import InputError, suggest
from cpmkit.simulate import BlockData, Cohort, block_model, cohort, weighted_edge_model
from cpmkit.store.safe_output import staged
from cpmkit.store.tables import write_table

DESIGNS: dict[str, Callable[..., Cohort | BlockData]] = {
    "cohort": cohort,
    "block": block_model,
    "weighted": weighted_edge_model,
}


def execute(given: Settings) -> None:
    name, folder = given.pop("design", "cohort"), Path(given.pop("out", "cpmkit-simulated"))
    overwrite = given.pop("overwrite", False)
    if name not in DESIGNS:
        raise InputError(f"There is no design {name!r}. {suggest(name, DESIGNS)}")
    unknown = given.keys() - signature(DESIGNS[name]).parameters.keys()
    if parameter := min(unknown, default=None):
        raise InputError(f"The {name} design takes no {flag(parameter)}. Drop it.")
    with staged(folder, overwrite=overwrite, kind="simulation") as staging:
        data = DESIGNS[name](**given)
        tables, config = _cohort(data) if isinstance(data, Cohort) else _blocks(data)
        np.save(staging / "edges.npy", data.edges)
        for table_name, table in tables.items():
            write_table(table, staging / f"{table_name}.tsv")
        files = {"connectomes": "edges.npy", "phenotypes": "participants.tsv"}
        text = tomli_w.dumps(files | {"id": "subject", "target": "target"} | config)
        (staging / "study.toml").write_text(text, encoding="utf-8")
    n_subjects, n_edges = data.edges.shape
    say(f"Simulated {n_subjects:,} subjects with {n_edges:,} edges in {folder}.")
    say("truth.tsv says which edges carry signal. To analyse them:")
    say(f"  cpmkit run --config {shlex.quote(str(folder / 'study.toml'))} --out results")


def _cohort(data: Cohort) -> tuple[dict[str, pd.DataFrame], Settings]:
    people = data.phenotypes
    config: Settings = {"edge_order": "upper", "atlas": "atlas.tsv", "covariates": ["motion"]}
    if people["site"].nunique() > 1:
        config |= {"covariates": ["motion", "site"], "strata": "site"}
    if "event" in people:
        config["event"] = "event"
    if people["family"].duplicated().any():
        config["groups"] = "family"
    return {"participants": people, "atlas": data.regions, "truth": data.truth}, config


def _blocks(data: BlockData) -> tuple[dict[str, pd.DataFrame], Settings]:
    n_subjects, n_edges = data.edges.shape
    people = {
        "subject": np.arange(n_subjects) + 1,
        "target": data.target,
        "confound": data.confound,
    }
    truth = {"edge": np.arange(n_edges) + 1, "block": data.block + 1, "kind": data.edge_kind}
    confounded = np.isin(data.edge_kind, ["confound", "both"]).any()
    config = {"covariates": ["confound"]} if confounded else {}
    return {"participants": pd.DataFrame(people), "truth": pd.DataFrame(truth)}, config
