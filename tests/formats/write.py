"""Write the examples of a new format version: `python -m tests.formats.write`.

The folders of earlier versions stand for users' saved results, and are never written again.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import cpmkit
from cpmkit import simulate
from cpmkit.store.results import FORMAT_VERSION

COVARIATES = ["motion", "site"]
OPTIONS = {"edge_order": "upper", "threshold": 0.05, "cv": 2, "n_repeats": 1, "n_permutations": 3}
KINDS = {
    "tree": {"model": "tree"},
    "gam": {"model": "gam", "splines": "motion"},
    "ridge": {"model": "ridge", "standardize": True},
    "elastic_net": {"model": "elastic_net", "threshold": 0.2},
    "kernel_ridge": {"model": "kernel_ridge", "threshold": 0.01},
    "harmonized": {"harmonize": "site", "aggregate": "mean"},
    "log": {"transform": "log", "edge_values": "z"},
    "logistic": {"shrink": True, "threshold": 0.2},
    "survival": {"threshold": 0.2},
    "multiclass": {"threshold": 0.2},
    "no_edges": {"model": "tree", "threshold": 1e-30},
}


def main():
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir()
    cohort = simulate.cohort(30, 8, true_r2=0.5, confound_r2=0.1, n_sites=2, n_signal_edges=4)
    edges, people = cohort.edges.astype(float).round(3), cohort.phenotypes.round(3)
    # The first two subjects trained the model. The others have gaps, or an unseen site.
    new = cohort.population.draw(6, random_state=1)
    table = new.phenotypes[COVARIATES].round(3)
    table.loc[2, "motion"], table.loc[3, "site"] = np.nan, "elsewhere"
    new_edges = np.vstack([edges[:2], new.edges[2:].astype(float).round(3)])
    new_edges[4, ::3] = np.nan

    def fit(target, **options):
        return cpmkit.analyze(edges, target, people[COVARIATES], **OPTIONS | options)

    result = fit(people["target"], atlas=cohort.regions.round(1), also_predict=people[["age"]])
    result.save(folder / "result", report=False)
    result.export_model(folder / "published/model")
    table["result"] = result.model.predict(new_edges, table[COVARIATES])
    for kind, options in KINDS.items():
        classes = np.where(people["target"] > 0, "high", "low")
        given = {
            "logistic": {"target": classes},
            "multiclass": {"target": pd.qcut(people["target"], 3, ["low", "middle", "high"])},
            "survival": {"target": np.exp(-people["target"]), "event": np.arange(30) % 3 > 0},
        }.get(kind, {"target": people["target"]})
        result = fit(**given, audit=False, **options)
        table[kind] = result.model.predict(new_edges, table[COVARIATES]).reshape(6, -1)[:, 0]
        (folder / kind).mkdir()
        with TemporaryDirectory() as scratch:
            result.save(Path(scratch, "saved"), report=False)
            for name in ("model.json", "model.npz"):
                shutil.copy(Path(scratch, "saved", name), folder / kind)
    np.save(folder / "edges.npy", new_edges)
    table.to_csv(folder / "expected.tsv", sep="\t", index=False)
    write_many(folder / "many")


def write_many(folder):
    cohort = simulate.cohort(20, 6, true_r2=0.5, n_signal_edges=3)
    targets = cohort.phenotypes[["target", "motion"]].assign(flat=1)
    many = cpmkit.analyze_many(cohort.edges, targets, audit=False, **OPTIONS)
    many.save(folder, report=False, model=False)


if __name__ == "__main__":
    main()
