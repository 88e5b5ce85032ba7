"""Where the final model's edges lie, and which regions the subjects lack."""

import numpy as np
import pandas as pd

from cpmkit.analysis.findings import SIGN_CODES
from cpmkit.data.atlas import Atlas, canonical_networks
from cpmkit.study.build import Study
from cpmkit.study.quality import missing_regions


def anatomy(signs: np.ndarray, study: Study, atlas: Atlas | None) -> dict[str, pd.DataFrame]:
    """`signs` has 1, −1 or 0 for each edge. Several connectomes are counted together."""
    layout = study.connectomes.layout
    pairs, lacking = layout.pairs, missing_regions(study)
    if pairs is None or lacking is None:
        return {}
    names = [""] * len(lacking) if atlas is None else atlas.regions["name"].tolist()
    nodes = pd.DataFrame({"node": np.arange(len(names)) + 1, "name": names})
    degree = {
        network: np.bincount(pairs[signs == sign].ravel(), minlength=len(nodes))
        for network, sign in SIGN_CODES.items()
    }
    tables = {"degree": nodes.assign(**degree)}
    if lacking.any():
        missing = nodes.assign(n_subjects=lacking)[lacking > 0]
        tables["missing_regions"] = missing.reset_index(drop=True)
    ends, networks = canonical_networks(layout, atlas)
    if networks:
        tables["network_pairs"] = _network_pairs(signs, ends, networks)
    return tables


def _network_pairs(signs: np.ndarray, ends: np.ndarray, names: tuple[str, ...]) -> pd.DataFrame:
    edges = pd.DataFrame(np.sort(ends, axis=1), columns=["network_a", "network_b"])
    known, labels, parts = edges["network_a"] >= 0, pd.Index(names), []
    for network, sign in SIGN_CODES.items():
        cells = edges.assign(sign=network, selected=signs == sign)[known].groupby(["sign", *edges])
        parts.append(cells["selected"].agg(n_edges="sum", n_possible="size", share="mean"))
    table = pd.concat(parts).reset_index()
    return table.assign(**{side: labels.take(table[side]) for side in edges})
